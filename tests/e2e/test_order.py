"""Who goes when, and what those who wait are told."""

import random
import re

from harness import FOREVER, until

NOTE = ["--shell", "echo $CHIPQ_JOB_NAME >> order"]


def blocker(q, *options):
    """A job that holds the one TPU until its gate is opened."""
    q.counts(tpu=1)
    gate = q.gate()
    q.submit("--tpus", 1, "--name", "blocker", *options, *gate.command)
    return gate


def noting(q, name, *options):
    return q.submit("--tpus", 1, "--name", name, *options, *NOTE)


def test_200_jobs_for_one_device_start_in_order_whatever_cpus_they_want(q):
    gate = blocker(q)
    cpus = random.Random(1).choices([0, 0.5, 1, 2, 3, 5, 8], k=200)
    jobs = [noting(q, f"n{i}", "--cpus", amount) for i, amount in enumerate(cpus)]
    gate.open()
    q("wait", jobs[-1])
    assert q.read("order").split() == [f"n{i}" for i in range(200)]


def test_priority_goes_first_and_can_be_changed(q):
    gate = blocker(q)
    jobs = [
        noting(q, "plain"),
        noting(q, "urgent", "--priority", 5),
        noting(q, "idle", "--priority", -1),
        noting(q, "promoted"),
        noting(q, "demoted", "--priority=9"),
    ]
    q("priority", "promoted", 6)
    q("priority", "demoted", -2)
    assert [q.show(job)["place"] for job in jobs] == [3, 2, 4, 1, 5]
    gate.open()
    q("wait", *jobs)
    assert q.read("order").split() == ["promoted", "urgent", "plain", "idle", "demoted"]


def test_a_small_job_does_not_overtake_a_large_one(q):
    q.counts(gpu=4)
    gate = q.gate()
    q.submit("--gpus", 2, *gate.command)
    q.submit("--gpus", 4, "--name", "large", *NOTE)
    small = q.submit("--gpus", 1, "--name", "small", *NOTE)
    assert "kept for the earlier job 2 (large)" in q.show(small)["reason"]
    gate.open()
    q("wait", small)
    assert q.read("order").split() == ["large", "small"]


def test_a_job_for_other_resources_is_not_held_up(q):
    blocker(q)
    noting(q, "waiting", "--cpus", 8)
    assert q("run", "echo", "free").stdout == "free\n"
    assert q.states() == ["running", "queued", "succeeded"]


def test_fractions_share_a_counted_resource(q):
    q.counts(licence=1)
    jobs = [q.submit("--resource", "licence=0.25", *FOREVER) for _ in range(5)]
    until(lambda: q.states() == ["running"] * 4 + ["queued"])
    q("stop", jobs[0])
    q.await_state(jobs[4], "running")


def test_a_held_job_blocks_nobody_and_keeps_its_place(q):
    gate = blocker(q)
    held = noting(q, "held")
    passing = noting(q, "passing")
    second = q.gate("second")
    q.submit("--tpus", 1, *second.command)
    last = noting(q, "last")
    q("hold", held)
    assert f"chipq release {held}" in q("why", held).stdout
    gate.open()
    q("wait", passing)
    q("release", held)
    second.open()
    q("wait", last)
    assert q.read("order").split() == ["passing", "held", "last"]


def test_after_waits_for_success_and_blocks_nobody(q):
    q.counts(tpu=1)
    gate = q.gate()
    q.submit("--name", "prepare", *gate.command)
    train = noting(q, "train", "--after", "prepare")
    assert q.show(train)["reason"] == "waiting for job 1 (prepare) to succeed"
    q("wait", noting(q, "other"))
    gate.open()
    q("wait", train)
    assert q.read("order").split() == ["other", "train"]


def test_a_failure_passes_down_a_chain_and_its_hint_mends_it(q):
    first = q.submit("--hold", "--name", "first", "test", "-e", "mended")
    second = q.submit("--after", first, "--name", "second", "true")
    third = q.submit("--after", second, "true")
    q("release", first)
    assert "it was to follow job 2 (second), which failed" in q("wait", third, code=125).stderr
    assert "nothing can follow it" in q.refused("submit", "--after", first, "true")
    assert "chipq retry 1 2 3" in q("why", third).stdout
    (q.dir / "mended").touch()
    q("retry", first, second, third)
    q("wait", third)


def test_stopping_a_whole_chain_fails_none_of_it(q):
    q.submit("--hold", "true")
    q("stop", 1, q.submit("--after", 1, "true"), q.submit("--after", 2, "true"))
    assert q.states() == ["stopped"] * 3


def test_nine_of_eight_is_refused_with_both_numbers_and_blocks_nobody(q):
    q.counts(gpu=8)
    assert "needs 9 gpu, but this machine has 8" in q.refused("submit", "--gpus", 9, "true")
    assert "at most 4 on each" in q.refused("run", "--gpus", 5, "--hosts", 2, "true")
    assert q.json("ls") == []
    q("run", "--gpus", 8, "true")


def test_a_job_that_no_longer_fits_waits_and_blocks_nobody(q):
    q.counts(gpu=2)
    large = q.submit("--gpus", 2, "--hold", "true")
    q.counts(gpu=1)
    q("release", large)
    assert "no longer fits" in q.show(large)["reason"]
    q("run", "--gpus", 1, "true")
    q.counts(gpu=2)
    q("wait", large)


def test_why_gives_the_place_the_shortage_the_holder_and_for_how_long(q):
    blocker(q)
    noting(q, "second")
    third = noting(q, "third")
    text = q("why", third).stdout
    assert "waiting for tpu, held by job 1 (blocker)" in text
    assert "place in line: 2" in text
    assert "tpu: needs 1, with 0 of 1 free" in text
    assert re.search(r"job 1 \(blocker\) has held 1 for [\d.]+s", text)
    [shortage] = q.json("why", third)["shortages"]
    assert (shortage["resource"], shortage["holders"][0]["name"]) == ("tpu", "blocker")


def test_the_hint_on_going_first_looks_only_at_the_same_line(q):
    q.counts(gpu=1)
    blocker(q, "--gpus", 1)
    q.submit("--gpus", 1, "--priority", 1000, "true")
    noting(q, "second", "--priority", 4)
    assert q.show(noting(q, "third"))["remedy"].endswith("chipq priority 4 5")


def test_a_waiting_run_says_why_by_itself(q):
    gate = blocker(q)
    run = q.start("run", "--tpus", 1, "echo", "my turn")
    assert "waiting for tpu, held by job 1 (blocker)" in run.stderr.readline()
    assert "place in line: 1" in run.stderr.readline()
    gate.open()
    assert run.stdout.read() == "my turn\n"
    assert run.wait() == 0


def test_status_shows_used_and_total(q):
    blocker(q, "--cpus", 2.5)
    noting(q, "waiting")
    status = q.json("status")
    counts = {name: (one["used"], one["total"]) for name, one in status["resources"].items()}
    assert (counts["tpu"], counts["cpu"]) == ((1, 1), (2.5, 8))
    assert (status["jobs"]["running"], status["jobs"]["queued"]) == (1, 1)
    assert re.search(r"^cpu +2.5 +8 +configured +counted$", q("status").stdout, re.MULTILINE)


def test_a_job_that_asks_for_nothing_takes_one_cpu(q):
    q.counts(cpu=2)
    for _ in range(3):
        q.submit(*FOREVER)
    until(lambda: q.states() == ["running", "running", "queued"])


def test_retries_keep_their_place_and_share_the_job_directory(q):
    gate = blocker(q)
    script = "echo try$CHIPQ_ATTEMPT | tee -a order >> $CHIPQ_JOB_DIR/n; [ $CHIPQ_ATTEMPT = 3 ]"
    flaky = q.submit("--tpus", 1, "--retries", 5, "--shell", script)
    last = noting(q, "last")
    gate.open()
    q("wait", flaky, last)
    assert q.read("order").split() == ["try1", "try2", "try3", "last"]
    assert q.read(f"home/jobs/{flaky}/n").split() == ["try1", "try2", "try3"]
    assert [attempt["exit_code"] for attempt in q.show(flaky)["attempts"]] == [1, 1, 0]


def test_retry_goes_to_the_back_of_the_line_with_the_same_id(q):
    q.counts(tpu=1)
    q("wait", noting(q, "again"))
    gate = blocker(q)
    noting(q, "waiting")
    q("retry", "--force", "again")
    gate.open()
    q("wait", 1)
    assert q.read("order").split() == ["again", "waiting", "again"]
    assert len(q.show(1)["attempts"]) == 2
