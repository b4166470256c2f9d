"""Waiting in Slurm's queue, and for Slurm itself."""

import time
from pathlib import Path

from conformance.engines import PAUSE
from harness import FOREVER, kill, until

from slurm.wrap import calls, wrap

WHOLE = ["--hosts=2", "--cpus=4"]


def test_a_wait_is_told_in_words_with_slurms_estimate(q, slurm):
    first = q.submit(*WHOLE, "--timeout=1h", *FOREVER)
    second = q.submit(*WHOLE, "echo", "second")
    q.await_reason(second, "waits for nodes to come free; Slurm expects it to start by")
    assert "is pending in main: Resources" in q("why", second).stdout
    assert q.show(second)["state"] == "starting"
    q("stop", first)
    q("wait", second)


def test_a_drained_node_is_waited_for_and_a_stopped_waiter_never_runs(q, slurm):
    slurm.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=repair")
    stopped, kept = (q.submit("--hosts=2", "touch", name) for name in ("stopped", "kept"))
    q.await_reason(stopped, "down, drained or reserved")
    q("stop", stopped)
    slurm.restore_node("n2")
    q("wait", kept)
    assert [(q.dir / name).exists() for name in ("stopped", "kept")] == [False, True]


def test_a_job_of_higher_priority_goes_before_one_that_slurm_has(q, slurm):
    slurm.configure(max_unplaced=1)
    first = q.submit(*WHOLE, *FOREVER)
    low = q.submit(*WHOLE, "--shell", "echo low >> order")
    q.await_reason(low, "nodes to come free")
    high = q.submit(*WHOLE, "--priority=1", "--shell", "echo high >> order")
    q.await_reason(high, "nodes to come free")
    q("stop", first)
    q("wait", low, high)
    assert sorted(q.read("order").split(), key=q.read("order").index) == ["high"] * 2 + ["low"] * 2
    assert len(q.show(low)["attempts"]) == 1


def test_jobs_wait_in_slurm_together_and_a_held_one_blocks_none(q, slurm):
    for _ in range(3):
        q.submit("--sbatch-arg=--hold", "true")
    q("run", "true")
    until(lambda: [job["state"] for job in slurm.jobs()] == ["PENDING"] * 3, "all to be pending")


def test_one_query_serves_all_jobs(q, slurm):
    wrap(q)
    began = time.monotonic()
    jobs = [q.submit("--sbatch-arg=--hold", "true") for _ in range(8)]
    for job in jobs:
        q.await_reason(job, "held in Slurm")
    assert calls(q, "squeue") <= time.monotonic() - began


def test_without_the_controller_a_job_waits_and_others_go_on(q, slurm):
    running = q.submit("--shell", f"echo before; {PAUSE}; echo after; exit 3")
    q.await_log(running, "before")
    with slurm.controller_down():
        waiting = q.submit("--shell", "echo ran >> count")
        q("run", "--pool=local", "true")
        Path(q.show(running)["job_dir"], "go0").touch()
        assert q("logs", "-f", running).stdout == "before\nafter\n"
        q("wait", running, code=3)
        q.await_reason(waiting, "cannot reach Slurm's controller")
        assert "see whether `squeue` works" in q("why", waiting).stdout
    q("wait", waiting)
    assert q.read("count") == "ran\n"
    slurm.clear_lost_jobs()


def test_a_refused_credential_is_named_and_waited_out(q, slurm):
    socket = slurm.dir / "munge/socket"
    socket.chmod(0o700)
    try:
        job = q.submit("true")
        q.await_reason(job, "does not accept this machine's credential")
    finally:
        socket.chmod(0o777)
    q("wait", job)


def test_an_sbatch_whose_answer_is_lost_runs_the_job_once(q, slurm):
    lost = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
    # Twice, as if a first try had got through late.
    wrap(q, sbatch=f'script=$(cat); for _ in 1 2; do echo "$script" | $real "$@"; done; {lost}')
    q("run", "--shell", "echo ran >> count")
    until(lambda: not slurm.jobs(), "both to end")
    assert (q.read("count"), calls(q, "sbatch")) == ("ran\n", 1)


def test_a_worker_that_is_killed_before_sbatch_is_replaced(q, slurm):
    wrap(q, sbatch=f'[ -e {q.dir}/pid ] && exec $real "$@"; echo $$ > {q.dir}/pid; exec sleep 999')
    job = q.submit("--shell", "echo ran >> count")
    kill(q.await_pid("pid"), *q.supervisors(job, "worker"))
    q("wait", job)
    assert (q.read("count"), len(q.show(job)["attempts"])) == ("ran\n", 1)


def test_a_limit_on_submitted_jobs_is_waited_out(q, slurm):
    lines = ["QOSMaxSubmitJobPerUserLimit", "Job violates accounting/QOS policy (job submit limit)"]
    refuse = "".join(f"echo 'sbatch: error: {line}' >&2; " for line in lines)
    wrap(q, sbatch=f'[ -e {q.dir}/room ] && exec $real "$@"; {refuse}exit 1')
    job = q.submit("true")
    q.await_reason(job, "takes no more of your jobs just now: QOSMaxSubmitJobPerUserLimit; Job")
    q.write({"room": ""})
    q("wait", job)


def test_a_job_that_the_site_renames_is_still_followed(q, slurm):
    wrap(q, sbatch='exec $real "$@" --job-name=renamed')
    job = q.submit("--sbatch-arg=--hold", "true")
    q.await_reason(job, "held in Slurm")
    kill(*q.supervisors(job, "worker"))
    q("stop", job)
    assert (calls(q, "sbatch"), slurm.jobs()) == (1, [])


def test_the_members_of_a_sweep_wait_in_slurm_together_and_count_as_one(q, slurm):
    slurm.configure(max_unplaced=1)
    first = q.submit(*WHOLE, *FOREVER)
    q.await_state(first, "running")
    sweep = q.submit("--sweep=n=1..6", "--cpus=2", "echo", "{{n}}")
    later = q.submit("true")
    until(lambda: [job["state"] for job in slurm.jobs()].count("PENDING") == 6, "all to be pending")
    assert "to place job" in q.show(later)["reason"]
    assert q.json("status")["pools"][-1]["unplaced"] == 1
    q("stop", first)
    q("wait", sweep, later)
    assert q.logs(sweep) == "".join(f"[n={n}] {n}\n" for n in range(1, 7))


def test_no_more_of_a_sweep_wait_in_slurm_than_its_window(q, slurm):
    slurm.configure(max_unplaced=2)
    q.submit("--sweep=n=1..140", "--sbatch-arg=--hold", "echo", "{{n}}")
    until(lambda: len(slurm.jobs()) >= 128, "the window to fill")
    assert q.json("status")["jobs"]["queued"] == 12


def test_an_sbatch_that_takes_longer_than_a_lease_loses_no_rank(q, slurm):
    slurm.configure(lease="2s")
    busy = "echo 'Socket timed out' >&2; exit 1"
    wrap(q, sbatch=f'mkdir {q.dir}/once 2>/dev/null && {{ {busy}; }}; sleep 4; exec $real "$@"')
    assert q("run", "--grace=1s", "echo", "ran").stdout == "ran\n"


def test_a_job_or_a_sweep_that_waits_in_slurm_can_be_updated(q, slurm):
    holder = q.submit("--hosts=2", "--cpus=3", *FOREVER)
    q.await_state(holder, "running")
    job = q.submit("--cpus=4", "echo", "old")
    sweep = q.submit("--cpus=4", "--sweep=a=1,2", "echo", "{{a}}")
    for waiting in (job, sweep + 1, sweep + 2):
        until(lambda id=waiting: "is pending in" in q("why", id).stdout, "it to be pending")
    handed = q.show(job)["attempts"][0]["cluster"]["id"]

    assert "settled at submission" in q.refused("update", job, "--sweep=b=1,2")
    assert "taken back" not in q("update", job, "--retries=1").stderr
    assert q.show(job)["attempts"][0]["cluster"]["id"] == handed

    assert "taken back" in q("update", job, "--cpus=1", "--timeout=1h", "--", "echo", "new").stderr
    q("update", sweep, "--cpus=1")
    q("wait", job, sweep)
    assert (q.logs(job), len(q.show(job)["attempts"])) == ("new\n", 1)
    assert q.show(holder)["state"] == "running"
