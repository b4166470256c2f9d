"""Displacement, where Slurm has a queue of its own and does not say what is free."""

from harness import FOREVER, until

# n1 has two, and nothing else has any.
A100 = "--gpus=a100_80gb:{}"
SLOW = "trap 'while [ -e slow ]; do sleep 0.02; done; exit' TERM; echo up; sleep 100000 & wait"


def await_why(q, job, words):
    until(lambda: words in q("why", job).stdout, f"`why` to say: {words}")


def test_a_preemptible_sweep_lets_an_urgent_job_past_also_across_a_restart(q, slurm):
    slurm.configure(min_run=0)
    q.write({"slow": ""})
    q.submit(A100.format(1), "--preemptible", "--sweep=n=1..4", "--shell", SLOW)
    members = range(2, 6)

    def in_state(state):
        return [job for job in members if q.show(job)["state"] == state]

    until(lambda: len(in_state("running")) == 2 and len(slurm.jobs()) == 4, "two to run")
    running = in_state("running")
    for job in running:
        q.await_log(job, "up")
    urgent = q.submit(A100.format(1), "--priority=1", *FOREVER)
    await_why(q, urgent, "preemptible jobs were told to give way")
    q.kill_server()
    (q.dir / "slow").unlink()
    q.await_state(urgent, "running")
    causes = [q.show(job)["attempts"][0]["cause"] for job in running]
    assert sorted(causes, key=str) == [None, "preemption"]
    assert all(len(q.show(job)["attempts"]) <= 1 for job in members if job not in running)


def test_why_says_what_keeps_a_job_from_displacing_others(q, slurm):
    low = q.submit(A100.format(1), "--preemptible", *FOREVER)
    fixed = q.submit(A100.format(1), *FOREVER)
    for job in (low, fixed):
        q.await_state(job, "running")
    large = q.submit(A100.format(2), "--priority=1", "true")
    await_why(q, large, "your preemptible jobs hold less gpu than it needs")
    q("stop", large)

    earlier = q.submit(A100.format(1), *FOREVER)
    q.await_reason(earlier, "nodes to come free")
    urgent = q.submit(A100.format(1), "--priority=1", "true")
    await_why(q, urgent, f"chipq requeue {earlier}")
    q("requeue", earlier)
    await_why(q, urgent, "once they have had the pool's min_run")
    assert len(q.show(low)["attempts"]) == 1
    slurm.configure(min_run=0)
    q("run", "--pool=local", "true")
    q("wait", urgent)
    assert (q.show(earlier)["retries_used"], len(q.show(fixed)["attempts"])) == (0, 1)
