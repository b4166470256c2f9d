"""A full disk changes no outcome, and the user can always stop a job and free space."""

import os
import subprocess

import pytest
from harness import FOREVER, is_alive, until

# It takes back at once whatever is freed.
GLUTTON = "echo $$ > pid; while :; do printf %4096s >> $CHIPQ_JOB_DIR/junk || :; done 2>/dev/null"


def is_full(disk):
    return os.statvfs(disk.path).f_bfree == 0


def test_submissions_are_refused_and_nothing_is_lost(q, disk):
    gate = q.gate()
    q.counts(slot=1)
    q.submit("--resource=slot=1", "--shell", f"{gate.script}; exit 3")
    q.submit("--after", 1, "true")
    q.submit("--resource=slot=1", "echo", "waited")
    q.await_state(1, "running")
    disk.fill()
    assert "disk is full" in q.refused("submit", "true")
    assert "disk is full" in q.json("status")["trouble"]
    gate.open()
    q("wait", 1, code=3)
    q.await_reason(3, "disk is full")
    disk.free()
    q("wait", 3)
    assert (q.states(), q.logs(3)) == (["failed", "failed", "succeeded"], "waited\n")


@pytest.mark.parametrize("server", ["stays", "is stopped", "is killed"])
def test_the_job_that_filled_it_can_be_stopped_and_purged(q, disk, server):
    script = GLUTTON if server == "stays" else "cat /dev/zero > $CHIPQ_JOB_DIR/junk || :"
    gate = q.gate()
    q("run", "--shell", "echo old > $CHIPQ_JOB_DIR/model")
    job = q.submit("--shell", f"echo $$ > pid; {gate.script}; {script}; sleep 1000")
    pid = q.await_pid("pid")
    if server != "stays":
        q("server", "stop") if server == "is stopped" else q.kill_server()
    gate.open()
    until(lambda: is_full(disk), "the disk to fill")
    assert max(q.json("du"), key=lambda row: row["results"])["id"] == job
    q("rm", "--purge", 1)
    q("stop", job)
    assert not is_alive(pid) and q.show(job)["state"] == "stopped"
    q("rm", "--purge", job)
    assert q("run", "echo", "again").stdout == "again\n"


def test_the_reserve_is_small(q):
    q("run", "true")
    for _ in ("running", "stopped"):
        used = subprocess.check_output(["du", "-sk", q.home], text=True)
        assert 4096 < int(used.split()[0]) < 16384
        q("server", "stop")


@pytest.mark.parametrize("hosts", [17, 18, 64])
def test_a_gang_that_exits_with_0_has_succeeded(q, disk, hosts):
    job = q.submit(f"--hosts={hosts}", "--shell", "until [ -e go ]; do sleep 0.2; done; echo done")
    q.await_state(job, "running")
    disk.fill()
    q.write({"go": ""})
    q("wait", job)


def test_an_outcome_waits_for_room_where_none_was_kept(q, disk):
    """As on a file system that cannot reserve any: the record ends at the end of its last page."""
    gate = q.gate()
    job = q.submit("--shell", f"echo $$ > pid; {gate.script}; exit 3")
    q.await_state(job, "running")
    with (disk.path / "records/1.1").open("ab", buffering=0) as record:
        record.write(b" " * (4096 - 20 - record.tell()) + b"\n")
        record.truncate(record.tell())
    disk.fill()
    gate.open()
    until(lambda: (disk.path / "records/1.1").stat().st_size == 4096, "half a line")
    assert q.show(job)["state"] == "running"
    disk.free()
    q("wait", job, code=3)


def test_members_that_need_a_copy_wait_for_room(q, disk):
    q.write({"project/data": "x" * 500_000})
    q.counts(slot=1)
    blocker = q.submit("--resource=slot=1", *FOREVER)
    options = ["--resource=slot=1", "--working-dir=project", "--sweep=n=1..24", "--hold"]
    sweep = q.submit(*options, "--shell", "wc -c < data; rm data")
    disk.fill(but=200_000)
    q("release", sweep)
    until(lambda: "No space left" in q("why", sweep + 1).stdout, "the reason")
    q("stop", blocker)
    assert q.show(sweep)["sweep"]["counts"]["queued"] == 24
    disk.free()
    q("wait", sweep)
    assert q.logs(sweep).count("500000") == 24
