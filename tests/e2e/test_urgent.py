"""A preemptible job gives way to a higher priority, and any job can be requeued by hand."""

import os

import hardware
import pytest
from harness import FOREVER, until

# It saves when it is warned, once there is no file `slow-ID`, and ends when there is a file `done`.
TRAINER = """
    save() {
        while [ -e slow-$CHIPQ_JOB_ID ]; do sleep 0.02; done
        echo saved $CHIPQ_ATTEMPT >> $CHIPQ_JOB_DIR/checkpoint; exit 0
    }
    trap save TERM
    echo $CHIPQ_JOB_ID >> order; echo training $CHIPQ_ATTEMPT
    until [ -e done ]; do sleep 0.05; done
"""


def configure(q, gpus, min_run=0, **counts):
    q.configure(resources={"cpu": 8, "gpu": gpus, **counts}, min_run=min_run)


def train(q, *options, slow=False):
    job = q.submit(*options, "--shell", TRAINER)
    q.await_log(job, "training")
    if slow:
        q.write({f"slow-{job}": ""})
    return job


def urgent(q, *options):
    return q.submit("--priority=5", "--name=urgent", *options, "--shell", TRAINER)


def is_left_alone(q, job):
    return [attempt["phase"] for attempt in q.show(job)["attempts"]] == ["running"]


def test_a_displaced_job_saves_keeps_its_place_and_pays_nothing(q):
    configure(q, 1)
    low = train(q, "--gpus=1", "--preemptible", "--name=low", slow=True)
    later = q.submit("--gpus=1", "--shell", TRAINER)
    high = urgent(q, "--gpus=1")
    assert "preemptible job 1 (low) to save and give way" in q("why", high).stdout
    assert "is being displaced by the higher priority of job 3" in q("why", low).stdout
    (q.dir / "slow-1").unlink()
    q.await_log(high, "training")
    assert "was displaced by the higher priority of job 3 (urgent)" in q("why", low).stdout
    q.write({"done": ""})
    q("wait", low, later, high)
    assert q.read("order").split() == ["1", "3", "1", "2"]
    assert q.read("home/jobs/1/checkpoint") == "saved 1\n"
    shown = q.show(low)
    assert [attempt["cause"] for attempt in shown["attempts"]] == ["preemption", "exit"]
    assert (shown["retries_used"], shown["preemptions"]) == (0, 0)


def test_a_job_that_keeps_being_displaced_never_pauses(q):
    configure(q, 1)
    low = train(q, "--gpus=1", "--preemptible")
    for attempt in range(2, 6):
        q("run", "--gpus=1", "--priority=1", "true")
        assert len(q.show(low)["attempts"]) == attempt
        q.await_log(low, f"training {attempt}")


def test_only_what_is_needed_gives_way_and_the_lowest_priority_first(q):
    hardware.nvidia(q, 4)
    q.configure(resources={"cpu": 8}, min_run=0)
    train(q, "--gpus=1", "--preemptible", "--priority=-1")
    spared = [train(q, "--gpus=1", "--preemptible"), train(q, "--gpus=1")]
    spared.append(train(q, "--cpus=1", "--preemptible", "--priority=-9"))
    q.await_log(urgent(q, "--gpus=2"), "training")
    assert q.show(1)["state"] == "queued"
    hopeless = urgent(q, "--gpus=2")
    assert "would not let this job start" in q("why", hopeless).stdout
    assert all(is_left_alone(q, job) for job in spared)


def test_an_equal_priority_displaces_nobody_until_it_is_raised(q):
    configure(q, 1)
    low = train(q, "--gpus=1", "--preemptible")
    other = q.submit("--gpus=1", "true")
    assert "gives way to a priority above 0" in q("why", other).stdout
    assert is_left_alone(q, low)
    q("priority", other, 1)
    q("wait", other)


def test_the_members_of_an_urgent_sweep_make_room_together(q):
    configure(q, 3)
    low = [train(q, "--gpus=1", "--preemptible", slow=True) for _ in range(3)]
    q.submit("--gpus=1", "--priority=1", "--sweep=n=1,2", *FOREVER)
    assert [q.show(job)["attempts"][0]["phase"] for job in low] == ["running", *["stopping"] * 2]
    for job in low:
        (q.dir / f"slow-{job}").unlink()


def test_every_rank_of_a_gang_saves_and_a_displaced_member_goes_before_the_others(q):
    configure(q, 2)
    script = TRAINER.replace("checkpoint", "checkpoint$CHIPQ_RANK")
    gang = ["--hosts=2", "--gpus=1", "--preemptible", "--shell", script]
    sweep = q.submit("--sweep=n=1,2", *gang)
    for rank in (0, 1):
        q.await_log(sweep + 1, f"[rank {rank}] training")
    q("run", "--gpus=1", "--priority=1", "true")
    q.await_log(sweep + 1, "training 2")
    assert q.show(sweep + 2)["attempts"] == []
    assert [q.read(f"home/jobs/2/checkpoint{rank}") for rank in (0, 1)] == ["saved 1\n"] * 2


def test_a_job_that_does_not_heed_the_warning_is_killed_and_still_pays_nothing(q):
    configure(q, 1)
    script = "trap '' TERM; echo deaf $CHIPQ_ATTEMPT; sleep 100000"
    low = q.submit("--gpus=1", "--preemptible", "--grace=100ms", "--shell", script)
    q.await_log(low, "deaf 1")
    q("run", "--gpus=1", "--priority=1", "true")
    q.await_log(low, "deaf 2")
    assert "and killed when its grace ran out" in q.show(low)["attempts"][0]["reason"]


def test_a_named_tpu_is_given_up_too(q, cloud):
    q.configure(min_run=0)
    cloud.add_tpu("mine", endpoints=["10.0.0.2:8470"])
    low = train(q, "--tpu-name=mine", "--preemptible")
    q("run", "--tpu-name=mine", "--priority=1", "true")
    q.await_log(low, "training 2")


def test_cores_that_were_freed_are_not_taken_back_while_a_device_is_awaited(q):
    configure(q, 1, cpu=2)
    slow = train(q, "--gpus=1", "--preemptible", slow=True)
    quick = train(q, "--cpus=2", "--preemptible")
    high = urgent(q, "--gpus=1", "--cpus=2")
    q.await_reason(quick, "room is made")
    (q.dir / f"slow-{slow}").unlink()
    q.await_log(high, "training")
    assert q.read("order").split() == ["1", "2", "3"]


def test_nobody_gives_way_for_what_a_stopped_job_is_about_to_free(q):
    configure(q, 2)
    low = train(q, "--gpus=1", "--preemptible")
    stopped = train(q, "--gpus=1", slow=True)
    q("stop", "--no-wait", stopped)
    high = urgent(q, "--gpus=1")
    (q.dir / f"slow-{stopped}").unlink()
    q.await_log(high, "training")
    assert is_left_alone(q, low)


def test_min_run_passes_first(q):
    configure(q, 1, min_run="1s")
    low = q.submit("--gpus=1", "--preemptible", *FOREVER)
    q("run", "--gpus=1", "--priority=1", "true")
    first = q.show(low)["attempts"][0]
    assert first["ended_at"] - first["started_at"] > 0.99


def test_requeue_waits_for_no_min_run_and_takes_any_job(q):
    q.configure(resources={"gpu": 2})
    low, fixed = train(q, "--gpus=1", "--preemptible"), train(q, "--gpus=1")
    high = urgent(q, "--gpus=2")
    assert "by the pool's min_run; `chipq requeue 1`" in q("why", high).stdout
    q("requeue", low, fixed)
    q.await_log(high, "training")
    assert "was requeued on request" in q("why", fixed).stdout
    assert "is not running" in q.refused("requeue", low)
    q("stop", low)
    assert "chipq retry 1" in q.refused("requeue", low)


def test_requeue_takes_the_running_members_of_a_sweep(q):
    configure(q, 1)
    sweep = q.submit("--gpus=1", "--sweep=n=1,2", "--shell", TRAINER)
    q.await_log(sweep + 1, "training 1")
    q("requeue", sweep)
    q.await_log(sweep + 1, "training 2")
    assert q.show(sweep + 2)["attempts"] == []


def test_requeue_takes_selectors_and_leaves_what_waits_alone(q):
    configure(q, 2)
    sweep = q.submit("--gpus=1", "--sweep=n=1,2,3", "--shell", TRAINER)
    for member in (sweep + 1, sweep + 2):
        q.await_log(member, "training 1")
    assert "requeueing 2 jobs (2 3)" in q("requeue", "--all").stderr
    for member in (sweep + 1, sweep + 2):
        q.await_log(member, "training 2")


@pytest.mark.parametrize("then", ["restart", "stop"])
def test_a_displacement_outlasts_the_server_but_not_a_stop(q, then):
    configure(q, 1)
    low = train(q, "--gpus=1", "--preemptible", slow=True)
    high = urgent(q, "--gpus=1")
    if then == "restart":
        q.kill_server()
    else:
        q("stop", "--no-wait", low)
    (q.dir / "slow-1").unlink()
    q.await_log(high, "training")
    shown = q.show(low)
    assert shown["state"] == ("queued" if then == "restart" else "stopped")
    assert (shown["retries_used"], shown["preemptions"]) == (0, 0)


def test_the_cards_beside_an_outsider_are_used_after_the_stated_time(q):
    hardware.nvidia(q, 4)
    holder = hardware.gpu_process(q, 3, os.getpid())
    large, small = q.submit("--gpus=4", "true"), q.submit("--gpus=1", "true")
    q.await_reason(small, "kept for the earlier job 1")
    assert "once that has lasted for 1m" in q("why", small).stdout
    q.configure(outsider_wait="200ms")
    q("run", "--gpus=3", "true")
    assert "later jobs may use the other devices" in q("why", large).stdout
    holder.unlink()
    q("wait", small, large)


def test_the_wait_for_an_outsider_runs_out_by_itself(q):
    hardware.nvidia(q, 4)
    q.configure(outsider_wait="500ms")
    hardware.gpu_process(q, 3, os.getpid())
    q.submit("--gpus=4", "true")
    q.submit("--gpus=1", "touch", "ran")
    until((q.dir / "ran").exists, "the small job to run, with no request to prompt that")


def test_the_retries_of_a_command_that_fails_at_once_are_spread_out(q):
    job = q.submit("--retries=20", "false")
    until(lambda: len(q.show(job)["attempts"]) >= 4, "the first pause to pass")
    told = until(lambda: "keeps failing" in (why := q("why", job).stdout) and why)
    assert "have failed in the same way and got no further" in told
    third, fourth = q.show(job)["attempts"][2:4]
    assert fourth["started_at"] - third["ended_at"] > 0.99


@pytest.mark.parametrize(
    ("script", "is_stuck"),
    [("exit 1", True), ("exit $CHIPQ_ATTEMPT", False), ("echo >> $CHIPQ_JOB_DIR/n; exit 1", False)],
)
def test_only_attempts_that_fail_alike_and_save_nothing_get_no_further(q, script, is_stuck):
    q("run", "--retries=2", "--shell", script, code=None)
    assert ("its last 3 attempts have failed in the same way" in q("why", 1).stdout) == is_stuck


def test_on_a_shared_queue_only_who_may_have_the_higher_priority_displaces(lab):
    lab.q.configure(resources={"gpu": 1}, min_run=0)
    low = lab.first.submit("--gpus=1", "--preemptible", *FOREVER)
    lab.first.await_state(low, "running")
    assert "ask admin" in lab.second.refused("submit", "--gpus=1", "--priority=1", "true")
    assert "which is first's" in lab.second.refused("requeue", low)
    script = 'echo "$CHIPQ_AFTER_STATES [$CHIPQ_AFTER_DIR]"'
    follower = lab.second.submit("--after-any", low, "--shell", script)
    other = lab.second.submit("--gpus=1", "true")
    assert is_left_alone(lab.first, low)
    lab.admin("priority", other, 1)
    lab.second("wait", other)
    lab.first("stop", low)
    assert lab.second("logs", "-f", follower).stdout == "stopped [/nonexistent/1]\n"
