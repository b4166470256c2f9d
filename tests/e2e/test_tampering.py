"""Whatever is done to the state directory or to chipq's processes, no outcome changes."""

import os
import shutil
import signal
import subprocess

import pytest
from harness import FOREVER, children_of, is_alive, until


def test_an_emptied_log_gives_out_no_id_or_device_twice(q):
    q.counts(tpu=1)
    q("run", "echo", "first")
    gate = q.gate()
    q.submit("--tpus=1", *gate.command)
    last = q.submit("--hold", "true")
    q.await_state(2, "running")
    [worker] = q.supervisors(2, "worker")
    q.kill_server()
    (q.home / "queue.db-wal").write_text("")
    told = q.refused("submit", "--tpus=1", "true")
    assert "job 2 still runs" in told and f"kill {worker}" in told
    gate.open()
    until(lambda: not is_alive(worker), "the job to end")
    result = q("submit", "echo", "new")
    assert "has lost its latest changes" in result.stderr
    assert int(result.stdout) > last
    assert q.read("home/logs/1.1.0.log") == "first\n"
    q("server", "stop")
    assert q("ls").stderr == ""


def test_a_job_whose_run_was_forgotten_does_not_run_again_by_itself(q):
    job = q.submit("--hold", "--shell", "echo attempt $CHIPQ_ATTEMPT; echo >> ran")
    q("server", "stop")
    q("release", job)
    q("wait", job)
    q.kill_server()
    (q.home / "queue.db-wal").write_text("")
    assert "has lost" in q("ls").stderr
    q("run", "true")
    assert (q.show(job)["held"], q.read("ran")) == (True, "\n")
    q("release", job)
    q("wait", job)
    assert q.logs(job) == "attempt 1\nattempt 2\n"


@pytest.mark.parametrize("old", ["moved", "deleted"])
def test_the_state_can_be_copied_elsewhere_and_linked_while_a_job_runs(q, old):
    q.counts(slot=1)
    gate = q.gate()
    q.submit("--resource=slot=1", "--shell", f"echo before; {gate.script}; echo after; exit 3")
    q.submit("--resource=slot=1", "--shell", "echo >> ran")
    doomed = q.submit(*FOREVER)
    q.await_log(1, "before")
    q.await_state(doomed, "running")
    server = q.server_pid()
    subprocess.run(["cp", "-a", q.home, q.dir / "larger"], check=True)
    subprocess.run(["mv", "home", "old"] if old == "moved" else ["rm", "-r", "home"], cwd=q.dir)
    q.home.symlink_to("larger")
    until(lambda: not is_alive(server), "the old server to leave")
    q("stop", doomed)
    gate.open()
    q("wait", 1, code=3)
    q("wait", 2)
    assert (q.logs(1), q.read("ran")) == ("before\nafter\n", "\n")
    assert q.show(doomed)["state"] == "stopped"


@pytest.mark.parametrize("names", ["chipqd.sock chipqd.lock", "chipqd.sock", "queue.db-wal"])
def test_there_are_never_two_servers(q, names):
    gate = q.gate()
    job = q.submit(*gate.command)
    server = q.server_pid()
    for name in names.split():
        (q.home / name).unlink()
    assert "lost" not in q("run", "true").stderr
    assert not is_alive(server)
    gate.open()
    q("wait", job)


def test_a_server_that_cannot_notice_still_keeps_a_second_out(q):
    q("run", "true")
    server = q.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        for name in ("chipqd.sock", "chipqd.lock"):
            (q.home / name).unlink()
        assert "another server is using" in q.refused("ls")
    finally:
        os.kill(server, signal.SIGCONT)
    assert q.states() == ["succeeded"]


@pytest.mark.parametrize("place", ["logs", "env", "work", "snapshots", "jobs", "sockets", "trash"])
def test_a_deleted_directory_is_made_again(q, place):
    q.write({"project/file": "text"})
    q("run", "--working-dir=project", "true")
    server = q.server_pid()
    shutil.rmtree(q.home / place)
    gate = q.gate()
    run = q.start("run", "--working-dir=project", "--shell", f"cat file; echo; {gate.script}")
    assert run.stdout.readline() == "text\n"
    q("exec", 2, "true")
    gate.open()
    assert run.wait() == 0
    assert "warning" not in q("rm", "--purge", 1, 2).stderr
    assert q.server_pid() == server


def test_a_client_says_that_the_server_is_stopped(q):
    job = q.submit(*FOREVER)
    server = q.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        stop = q.start("stop", job)
        assert f"kill -CONT {server}" in stop.stderr.readline()
    finally:
        os.kill(server, signal.SIGCONT)
    assert stop.wait() == 0


@pytest.mark.parametrize("kind", ["worker", "rank"])
def test_a_stop_reaches_a_job_whose_supervisor_is_stopped(q, kind):
    job = q.submit("--shell", "trap 'echo saved; exit' TERM; echo up; sleep 1000 & wait")
    q.await_log(job, "up")
    os.kill(*q.supervisors(job, kind), signal.SIGSTOP)
    q("stop", job)
    assert q.logs(job) == "up\nsaved\n"


def test_a_job_ends_although_its_worker_is_stopped(q):
    gate = q.gate()
    job = q.submit(*gate.command)
    q.await_state(job, "running")
    os.kill(*q.supervisors(job, "worker"), signal.SIGSTOP)
    gate.open()
    q("wait", job)


def spare_worker(q):
    q("server", "start")
    [spare] = until(lambda: (found := children_of(q.server_pid())) and len(found) == 1 and found)
    return spare


@pytest.mark.parametrize("request_", [["run", "true"], ["run", "--dry-run", "true"], ["status"]])
def test_a_spare_worker_that_is_stopped_is_continued(q, request_):
    os.kill(spare_worker(q), signal.SIGSTOP)
    q(*request_)


def test_a_worker_that_never_answers_is_given_up(q):
    """A tracer holds it at its next call, where no signal but SIGKILL reaches it."""
    spare = spare_worker(q)
    hold = ["strace", "-o", "/dev/null", "-e", "inject=lseek:delay_enter=1000s", "-p", str(spare)]
    with subprocess.Popen(hold, stderr=subprocess.PIPE, text=True) as tracer:
        try:
            assert "attached" in tracer.stderr.readline()
            told = q.refused("run", "--dry-run", "true")
        finally:
            tracer.kill()
    assert "waiting for the server's answer" in told
    assert f"pid {spare}, did not answer in time" in told
    q("run", "--dry-run", "true")
