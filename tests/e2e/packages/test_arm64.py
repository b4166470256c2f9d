"""The init for arm64. A script starts it under qemu-user, so no binfmt handler is needed."""

import pytest
from harness import copy_programs, is_alive, parent_of
from rigs.arm64 import ARM64_INIT, QEMU

from packages.root import NORMAL_PRIORITY, provided

pytestmark = pytest.mark.packages


@pytest.fixture(autouse=True)
def emulated_init(q):
    script = f'#!/bin/sh\nexec {provided(QEMU)} {provided(ARM64_INIT)} "$@"\n'
    programs = copy_programs(q.dir / "bin")
    (programs / "chipq-init").write_text(script)
    q.chipq = programs / "chipq"
    q.prefix = NORMAL_PRIORITY


def test_a_gang_meets_and_its_output_and_failure_are_exact(q):
    script = "readlink /proc/$PPID/exe; printf '\\377%s' $RANK/$WORLD_SIZE"
    job = q.submit("--hosts", 3, "--shell", script)
    q("wait", job)
    for rank in range(3):
        log = q("logs", "--rank", rank, job, text=False).stdout
        assert log == bytes(QEMU.resolve()) + b"\n\xff%d/3" % rank

    failure = q("run", "--hosts", 2, "--shell", "[ $RANK = 0 ] || exit 7; sleep 100000", code=7)
    assert "rank 1" in failure.stderr


def test_a_job_is_entered_and_its_orphan_is_adopted_and_stopped(q):
    job = q.submit("--shell", "(setsid sleep 100000 & echo $! >orphan); echo ready; sleep 100000")
    q.await_log(job, "ready")
    orphan = q.await_pid("orphan")
    assert [parent_of(orphan)] == q.supervisors(job, "rank")
    assert q("exec", job, "--", "printenv", "CHIPQ_JOB_ID").stdout == f"{job}\n"

    q("stop", job)
    assert q.ended(job)["state"] == "stopped"
    assert not is_alive(orphan)
