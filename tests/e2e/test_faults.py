"""Faults of the host and of the state directory. See docs/reliability.md."""

import contextlib
import os
import random
import re
import resource
import shlex
import shutil
import signal
import socket
import sqlite3
import subprocess
import time

import pytest
from harness import (
    BUILD,
    FOREVER,
    PATIENCE_S,
    copy_programs,
    is_alive,
    kill,
    needs_root,
    until,
)

NOTE_RUN = "echo $CHIPQ_JOB_ID.$CHIPQ_ATTEMPT >> ran"
PAGE = 4096


def line_up(q):
    """Job 1 has the only device, and exits with 3 once the gate opens. Jobs 2 and 3 wait for it."""
    q.counts(tpu=1)
    gate = q.gate()
    script = f"{NOTE_RUN}; echo before; echo $$ > pid; {gate.script}; echo after; exit 3"
    for command in (script, NOTE_RUN, NOTE_RUN):
        q.submit("--tpus", 1, "--shell", f"exec 9> device; flock -n 9 || exit 99; {command}")
    q.await_pid("pid")
    q.await_log(1, "before")
    q.await_state(1, "running")
    return gate


def assert_each_ran_once_in_order(q, first_code=3):
    q("wait", 3)
    assert q.read("ran").split() == ["1.1", "2.1", "3.1"]
    assert [q.show(job)["exit_code"] for job in (1, 2, 3)] == [first_code, 0, 0]
    assert q.logs(1) == "before\nafter\n"


def stored(q):
    """The files that a refusal must not change. SQLite rebuilds its -shm at will."""
    paths = [*q.home.glob("queue.db"), *q.home.glob("queue.db-wal"), *q.home.glob("records/*")]
    return {path.name: path.read_bytes() for path in paths if path.stat().st_size}


# The host


@needs_root
def test_a_read_only_state_directory_refuses_and_loses_nothing(q):
    gate = line_up(q)
    q("server", "stop")
    before = stored(q)
    mount = f'mount --bind -o ro {q.home} {q.home} && exec "$@"'
    q.prefix = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    told = q.refused("submit", "true")
    q.prefix = []
    assert "Read-only file system" in told and str(q.home) in told
    assert stored(q) == before
    gate.open()
    assert_each_ran_once_in_order(q)


@needs_root
def test_a_state_directory_that_turns_read_only_holds_the_queue_until_it_is_writable(q):
    """Files that are open stay writable. test_connections.py has a commit that fails."""
    q.prefix = ["unshare", "--mount"]
    q("server", "start")
    q.prefix = []
    gate = line_up(q)
    pid = q.server_pid()
    inside = ["nsenter", f"--target={pid}", "--mount"]
    subprocess.run([*inside, "mount", "--bind", "-o", "ro", q.home, q.home], check=True)
    try:
        assert "Read-only file system" in q("submit", "--env=NEW=1", "true", code=125).stderr
        gate.open()
        q("wait", 1, code=3)
        q.await_reason(2, "Read-only file system")
        assert q.states() == ["failed", "queued", "queued"]
    finally:
        subprocess.run([*inside, "umount", "--lazy", q.home], check=True)
    assert_each_ran_once_in_order(q)
    assert q.server_pid() == pid


def test_a_daemon_without_descriptors_waits_and_loses_nothing(q):
    gate = line_up(q)
    pid = q.server_pid()
    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    # Fewer than it has open, but not than it polls, which poll() would refuse.
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (12, hard))
    try:
        late = q.start("submit", "--tpus", 1, "true")
        gate.open()
        until(lambda: "Too many open files" in q.read("home/chipqd.log"), "the daemon to run out")
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))
    acknowledged, refusal = late.communicate(timeout=PATIENCE_S)
    assert_each_ran_once_in_order(q)
    # That depends on whether a descriptor was left for its connection.
    if acknowledged:
        q("wait", 4)
    else:
        assert "Too many open files" in refusal
        assert len(q.states()) == 3
    assert q.server_pid() == pid


@pytest.mark.parametrize("days", [-400, 400])
def test_a_clock_that_jumps_changes_no_order_and_ends_no_job(q, days):
    """Only the daemon and its workers see the jump."""
    shifted = {
        "LD_PRELOAD": str(BUILD / "tests/libclock.so"),
        "ASAN_OPTIONS": q.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    }
    q("server", "start", env=shifted)
    gate = line_up(q)
    timed = q.submit("--timeout=1h", "--hosts=2", *FOREVER)
    q.await_state(timed, "running")
    q.write({"offset": str(days * 86400)})
    late = q.submit("--tpus", 1, "--shell", "grep -c . ran")
    assert q.show(late)["submitted_at"] == pytest.approx(time.time() + days * 86400, abs=3600)
    gate.open()
    assert_each_ran_once_in_order(q)
    q("wait", late)
    assert (q.logs(late), q.show(timed)["state"]) == ("3\n", "running")
    for command in (["ls"], ["show", 1], ["why", 1], ["show", late]):
        assert not re.search(r"\s-\d+[dhms]", q(*command).stdout)


# Records


def truncate_record(q, seed, name="1.1"):
    """Even seeds cut before the line that says that the attempt has begun, and odd ones after."""
    record = q.home / "records" / name
    text = record.read_bytes()
    begun = text.index(b"begun\n")
    first = text.index(b"\n") + 1
    lengths = range(begun + 6, len(text)) if seed % 2 else range(first, begun + 1)
    os.truncate(record, random.Random(seed).choice(lengths))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("daemon", ["running", "stopped"])
def test_a_job_outlives_the_truncation_of_its_record(q, daemon, seed):
    gate = line_up(q)
    if daemon == "stopped":
        q("server", "stop")
    truncate_record(q, seed)
    assert q.states()[1:] == ["queued", "queued"]
    gate.open()
    assert_each_ran_once_in_order(q)


@pytest.mark.parametrize("seed", [2, 3])
def test_an_attempt_with_a_truncated_record_and_no_supervisor_does_not_run_again(q, seed):
    q.configure(cgroups=False)
    line_up(q)
    kill(q.server_pid(), *q.supervisors(1, "worker"), *q.supervisors(1, "rank"))
    truncate_record(q, seed)
    q("wait", 3)
    assert q.read("ran").split() == ["1.1", "2.1", "3.1"]
    assert (q.show(1)["state"], q.show(1)["cause"]) == ("failed", "lost_host")
    assert not is_alive(q.await_pid("pid"))


def test_a_record_that_is_truncated_under_its_adopter_repeats_no_attempt(q):
    gate = line_up(q)
    kill(*q.supervisors(1, "worker"))
    until(lambda: len(q.supervisors(1, "worker")) == 2, "the adopter")
    truncate_record(q, seed=2)
    gate.open()
    until(lambda: len(q.read("ran").split()) > 1, "the next attempt")
    assert q.read("ran").split()[:2] == ["1.1", "2.1"]


def test_a_server_that_saw_an_attempt_begin_tells_the_worker_that_adopts_it(q):
    line_up(q)
    supervisors = [*q.supervisors(1, "worker"), *q.supervisors(1, "rank")]
    truncate_record(q, seed=2)
    kill(*supervisors)
    until(lambda: len(q.read("ran").split()) > 1, "the next attempt")
    assert q.read("ran").split()[:2] == ["1.1", "2.1"]
    assert (q.show(1)["state"], q.show(1)["cause"]) == ("failed", "lost_host")


# The database


def salvage(q):
    """Does what the refusal says, and checks that the damaged file is kept as it was."""
    before = stored(q)
    told = q.refused("submit", "true")
    assert "queue.db" in told and stored(q) == before
    for command in re.search("`(chipq .*?)`", told)[1].split(";"):
        q(*shlex.split(command)[1:])
    [kept] = q.home.glob("damaged-*")
    for name in before.keys() & {"queue.db", "queue.db-wal"}:
        assert (kept / name).read_bytes() == before[name]


def spoil_page(q, marker, seed):
    """Fills the pages that have the marker with noise, and returns what they held."""
    data = bytearray((q.home / "queue.db").read_bytes())
    lost = b""
    for start in range(0, len(data), PAGE):
        if marker in data[start : start + PAGE]:
            lost += data[start : start + PAGE]
            data[start : start + PAGE] = random.Random(seed).randbytes(PAGE)
    (q.home / "queue.db").write_bytes(data)
    return lost


def submit_held(q, count):
    """Each takes up much of a page."""
    return [q.submit("--hold", "echo", f"<{n}>", "x" * 1500) for n in range(count)]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_damaged_database_is_kept_and_all_but_the_bad_page_is_salvaged(q, seed):
    gate = line_up(q)
    held = submit_held(q, 12)
    victim = random.Random(seed).randrange(3, 9)
    follower = q.submit("--after", held[victim], "true")
    assert "while the server runs" in q.refused("server", "start", "--salvage")
    q("server", "stop")
    lost = spoil_page(q, f"<{victim}>".encode(), seed)
    salvage(q)
    kept = [job for n, job in enumerate(held) if f"<{n}>".encode() not in lost]
    assert [job["id"] for job in q.json("ls")] == [1, 2, 3, *kept, follower]
    assert q.states()[:3] == ["running", "queued", "queued"] and q.show(follower)["held"]
    gate.open()
    assert_each_ran_once_in_order(q)
    q("release", kept[-1], follower)
    q("wait", kept[-1], follower)
    assert q.submit("true") == follower + 1


def test_a_salvage_waits_for_a_running_job_that_it_would_forget(q):
    line_up(q)
    q("server", "stop")
    spoil_page(q, b"SQLite format 3", seed=1)
    before = stored(q)
    told = q.refused("server", "start", "--salvage")
    assert "job 1 still runs" in told and stored(q) == before
    [worker] = q.supervisors(1, "worker")
    assert f"`kill {worker}`" in told
    os.kill(worker, signal.SIGTERM)
    until(lambda: not is_alive(worker))
    salvage(q)
    assert q.json("ls") == [] and not is_alive(q.await_pid("pid"))
    assert q.submit("true") > 1


def test_a_salvage_reads_the_log_that_a_killed_daemon_left(q):
    held = submit_held(q, 8)
    q("server", "stop")
    late = q.submit("--hold", "true")
    q.kill_server()
    spoil_page(q, b"<3>", seed=1)
    salvage(q)
    assert {held[0], held[-1], late} <= {job["id"] for job in q.json("ls")}


# Other releases


def test_jobs_run_on_while_the_programs_are_replaced(q):
    programs = copy_programs(q.dir / "bin")
    q.chipq = programs / "chipq"
    gate = line_up(q)
    [worker] = q.supervisors(1, "worker")
    shutil.rmtree(programs)
    copy_programs(programs)
    assert os.readlink(f"/proc/{worker}/exe").endswith("(deleted)")
    q("server", "stop")
    q("server", "start")
    assert q.supervisors(1, "worker") == [worker]
    gate.open()
    assert_each_ran_once_in_order(q)


def test_a_newer_record_is_refused_untouched(q):
    gate = line_up(q)
    q("server", "stop")
    record = q.home / "records/1.1"
    text = record.read_text()
    record.write_text(text.replace("version=1", "version=9"))
    before = stored(q)
    assert "records/1.1 has format 9" in q.refused("ls")
    assert stored(q) == before
    record.write_text(text)
    gate.open()
    assert_each_ran_once_in_order(q)


def test_a_newer_database_is_refused_with_its_log_untouched(q):
    q("run", "true")
    with contextlib.closing(sqlite3.connect(q.home / "queue.db")) as database:
        database.execute("PRAGMA user_version = 99")
    q.kill_server()
    before = stored(q)
    assert "queue.db-wal" in before
    assert "format 99" in q.refused("ls")
    assert "format 99" in q.refused("server", "start", "--salvage")
    assert stored(q) == before


def test_a_worker_refuses_a_newer_order(q):
    order = b'{"version": 99, "task": 0}'
    ours, theirs = socket.socketpair()
    with ours, theirs, open(os.memfd_create("order"), "w+b", buffering=0) as document:
        document.write(order)
        document.seek(0)
        socket.send_fds(ours, [b"."], [document.fileno()])
        worker = ["sh", "-c", 'exec "$0" 3<&0', BUILD / "chipq-worker-local"]
        ended = subprocess.run(worker, stdin=theirs, env=q.env, capture_output=True)
        assert ended.returncode == 1
        assert b"from another release" in ours.recv(PAGE)


# Terminals


def test_no_text_of_a_job_steers_a_terminal(q):
    evil = "\x1b[2J\x1b]0;title\x07\x9b31m\x08\x7f\u202e"
    q.counts(tpu=1)
    (q.dir / evil).mkdir()
    q.write({"log": f"RuntimeError: {evil}\n".encode() + b"\x9b1m raw\rover\n"})
    named = ("--name", evil, "--env", f"A={evil}", "--tpus", 1)
    jobs = [
        q.submit(*named, "sh", "-c", "cat ../log; exit 1", evil, cwd=q.dir / evil),
        q.submit(*named, f"./{evil}"),
        q.submit(*named, "sh", "-c", "cat log; exec sleep 1000"),
        q.submit(*named, "true"),
        q.submit("--after", 4, "true"),
        q.submit("--sweep", f"a={evil},b", "--tpus", 1, "echo", "{{a}}"),
    ]
    until(lambda: b"raw" in q("logs", 3, text=False).stdout)
    views = [(view, job) for view in ("show", "why") for job in (*jobs, jobs[-1] + 1)]
    for command in (["ls"], ["status"], *views):
        told = q(*command, text=False)
        text = (told.stdout + told.stderr).decode()
        assert text and not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text), command
    assert "RuntimeError: " in q("why", 1).stdout
