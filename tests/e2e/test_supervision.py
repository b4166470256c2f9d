"""Stopped means gone, and every end has the right cause."""

import ctypes
import os
import signal

import pytest
from harness import (
    PYTHON,
    STRANGER,
    is_alive,
    kill,
    needs_root,
    parent_of,
    until,
)

# Each of its children escapes in another way, and all share one lock on the "device".
ESCAPERS = """
import fcntl, os, signal, time
device = open("device", "w")
fcntl.flock(device, fcntl.LOCK_EX)
for forks, new_session, clean in [(1, False, False), (1, True, False), (2, True, True)]:
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if new_session:
            os.setsid()
        if forks == 2 and os.fork():
            os._exit(0)
        os.write(1, b"escaped\\n")
        os.set_inheritable(device.fileno(), True)
        os.execve("/bin/sleep", ["sleep", "1000"], {} if clean else os.environ)
time.sleep(1000)
"""
TAKE_DEVICE = ["flock", "--nonblock", "device", "true"]


def start_escapers(q):
    q.counts(tpu=1)
    job = q.submit(
        *("--tpus", 1, "--grace", "200ms", "sh", "-c", 'echo $$ > pid; exec "$@"', "sh"),
        *(PYTHON, "-c", ESCAPERS),
    )
    q.await_log(job, "escaped\n" * 3)
    return job, q.submit("--tpus", 1, *TAKE_DEVICE)


@pytest.mark.parametrize("cgroups", [True, False])
def test_stop_reaches_children_that_escape_before_the_next_job_starts(q, cgroups):
    q.configure(cgroups=cgroups)
    job, following = start_escapers(q)
    q("stop", job)
    assert q.show(job)["state"] == "stopped"
    q("wait", following)


@pytest.mark.parametrize("cgroups", [True, False])
@pytest.mark.parametrize("victim", ["command", "init"])
def test_children_do_not_outlive_a_killed_command_or_init(q, victim, cgroups):
    q.configure(cgroups=cgroups)
    job, following = start_escapers(q)
    pid = q.await_pid("pid")
    kill(pid if victim == "command" else parent_of(pid))
    q("wait", following)
    assert q.show(job)["cause"] == ("signal" if victim == "command" else "lost_host")


@needs_root
def test_a_cgroup_finds_children_after_every_supervisor_is_killed(q):
    job, following = start_escapers(q)
    init = parent_of(q.await_pid("pid"))
    kill(q.server_pid(), parent_of(init), init)
    q("wait", following)
    assert "supervisors vanished" in q.show(job)["reason"]


def test_a_job_can_be_stopped_after_its_worker_is_killed(q):
    job, following = start_escapers(q)
    kill(parent_of(parent_of(q.await_pid("pid"))))
    q("stop", job)
    assert q.show(job)["cause"] == "stop"
    q("wait", following)


@pytest.mark.parametrize("is_released", [False, True])
def test_a_device_is_withheld_while_a_process_survives_sigkill(q, is_released):
    """A tracer can hold a dying process, as a stuck driver does."""
    ptrace_seize, ptrace_detach, trace_exit, set_ptracer = 0x4206, 17, 0x40, 0x59616D61
    libc = ctypes.CDLL(None)
    q.counts(tpu=1)
    script = (
        f"import ctypes, os, time; ctypes.CDLL(None).prctl({set_ptracer}, {os.getpid()}, 0, 0, 0);"
        "open('pid', 'w').write(str(os.getpid())); time.sleep(1000)"
    )
    job = q.submit("--tpus", 1, "--grace", "0", PYTHON, "-c", script)
    following = q.submit("--tpus", 1, "true")
    pid = q.await_pid("pid")
    assert libc.ptrace(ptrace_seize, pid, 0, trace_exit) == 0
    stopper = q.start("stop", job)
    line = stopper.stderr.readline()
    assert f"pid {pid}" in line
    assert "survived SIGKILL" in line
    assert q.show(following)["reason"].startswith("waiting for tpu, held by job 1")
    if is_released:
        q("stop", "--abandon", job)
        q("wait", following)
        assert f"released while pid {pid}" in q.show(job)["attempts"][0]["notes"][0]
    libc.ptrace(ptrace_detach, pid, 0, 0)
    q("wait", following)
    assert stopper.wait() == 0


SAVER = """
import os, signal, sys, time
def save(*_):
    print("saved")
    sys.exit(0)
signal.signal(signal.SIGTERM, save)
print("training", os.environ["CHIPQ_ATTEMPT"])
open("pid", "w").write(str(os.getpid()))
if os.environ["CHIPQ_ATTEMPT"] == "1":
    time.sleep(1000)
"""


def test_stop_without_waiting_shows_the_job_as_stopping(q):
    gate = q.gate()
    job = q.submit(
        "--shell", f"trap '{gate.script}; exit 0' TERM; echo $$ > pid; sleep 1000 & wait"
    )
    q.await_pid("pid")
    q("stop", "--no-wait", job)
    assert q.show(job)["attempts"][0]["phase"] == "stopping"
    gate.open()
    q("wait", job, code=128 + signal.SIGTERM)
    assert (q.show(job)["state"], q.show(job)["exit_code"]) == ("stopped", 0)


@pytest.mark.parametrize("told", ["init", "worker", "all"])
def test_a_preempted_trainer_that_saves_and_exits_0_runs_again(q, told):
    job = q.submit(PYTHON, "-c", SAVER)
    trainer = q.await_pid("pid")
    init = parent_of(trainer)
    worker = parent_of(init)
    for pid in {"init": [init], "worker": [worker], "all": [worker, init, trainer]}[told]:
        if is_alive(pid):
            os.kill(pid, signal.SIGTERM)
    ended = q.ended(job)
    assert [attempt["cause"] for attempt in ended["attempts"]] == ["preemption", "exit"]
    assert (ended["state"], ended["retries_used"]) == ("succeeded", 0)
    assert q.logs(job).endswith("saved\ntraining 2\n")


def test_timeout_holds_without_the_daemon(q):
    q.submit("--timeout", "2s", "--shell", "echo $$ > pid; exec sleep 1000")
    pid = q.await_pid("pid")
    q.kill_server()
    until(lambda: not is_alive(pid))
    assert q.ended(1)["cause"] == "timeout"


GLUTTON = [PYTHON, "-c", "x = b'x' * 300_000_000"]


@needs_root
def test_memory_is_enforced_where_there_is_a_cgroup(q):
    result = q("run", "--memory", "100M", *GLUTTON, code=128 + signal.SIGKILL)
    assert "ran out of memory (limit 100M)" in result.stderr
    assert q.show(1)["limits"] == {"cpu": "counted", "memory": "enforced"}
    q("run", "--memory", "600M", *GLUTTON)


def test_memory_that_is_only_counted_says_so(q):
    q.configure(cgroups=False)
    assert "counted but not enforced" in q("run", "--memory", "100M", *GLUTTON).stderr
    assert "memory=100M (counted)" in q("show", 1).stdout
    assert q.json("status")["resources"]["memory"]["limit"] == "counted"


@needs_root
def test_everything_works_for_a_user_without_rights_or_a_name(q):
    q.become_another_user()
    job, following = start_escapers(q)
    q("stop", job)
    q("wait", following)
    assert q("run", "id", "-u").stdout == f"{STRANGER}\n"
    assert q.show(job)["owner"] == STRANGER
    q.prefix, as_user = [], q.prefix
    assert "belongs to another user" in q.refused("ls")
    q.prefix = as_user
