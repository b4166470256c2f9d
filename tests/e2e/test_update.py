"""Other options for a job that is in the queue."""

from harness import FOREVER


def test_a_waiting_job_keeps_its_id_its_place_and_its_followers(q):
    q.counts(slot=2)
    blocker = q.submit("--resource=slot=1", *FOREVER)
    big = q.submit("--resource=slot=2", "--env=A=1", "--env=B=1", "--shell", "echo $A$B >> order")
    later = q.submit("--resource=slot=1", "--shell", "echo later >> order")
    follower = q.submit(f"--after={big}", "true")
    q.await_state(blocker, "running")

    q("update", big, "--env=B=2", "--name=small")
    assert (q.show("small")["id"], q.show(big)["place"], q.show(later)["place"]) == (big, 1, 2)
    q("update", big, "--resource=slot=1")
    q("wait", big, later, follower)
    assert q.read("order") == "12\nlater\n"
    assert q.show(blocker)["state"] == "running"


def test_a_start_that_was_prepared_has_the_new_command(q):
    q.counts(slot=1)
    q.write({"p/file": "text"})
    for options in ([], ["--working-dir=p"]):
        blocker = q.submit("--resource=slot=1", *FOREVER)
        job = q.submit("--resource=slot=1", *options, "echo", "old")
        q.await_state(blocker, "running")
        q.await_reason(job, "slot")
        q("update", job, "--job-dir=runs/{{job_id}}", "--", "sh", "-c", "echo $CHIPQ_JOB_DIR")
        q("stop", blocker)
        q("wait", job)
        assert q.logs(job) == f"{q.dir}/runs/{job}\n"


def test_a_refused_change_leaves_the_job_as_it_was(q):
    q.write({"p/file": ""})
    job = q.submit("--hold", "true")
    newer = q.submit("--hold", "true")
    before = q.show(job)
    for options, said in [
        (["--cpus=100000"], "cpu"),
        (["--sweep=a=1,2"], "settled at submission"),
        (["--working-dir=p"], "settled at submission"),
        ([f"--after={newer}"], "only older jobs"),
        (["--hold=false"], f"chipq release {job}"),
        (["--pool=none"], "none"),
        ([], "no option"),
    ]:
        assert said in q.refused("update", job, *options)
    assert q.show(job) == before
    q("stop", job)
    assert f"chipq rerun {job}" in q.refused("update", job, "--retries=1")


def test_prerequisites_can_be_replaced(q):
    first, second = q.submit("--hold", "true"), q.submit("--hold", "true")
    job = q.submit(f"--after={first}", "true")
    q("update", job, f"--after={second}")
    q("stop", first)
    assert f"job {second}" in q.show(job)["reason"]
    q("update", job, "--unset=after")
    q("wait", job)


def test_a_running_job_gets_more_time_and_keeps_it_past_a_restart(q):
    """The witness was started later with the same limit, so that has passed when it ends."""
    job = q.submit("--hosts=2", "--timeout=5s", "--cpus=0.1", *FOREVER)
    q.await_state(job, "running")
    q("update", job, "--timeout=1h", "--retries=2")
    witness = q.submit("--timeout=5s", "--cpus=0.1", *FOREVER)
    q.kill_server()
    assert q.ended(witness)["cause"] == "timeout"
    shown = q.show(job)
    assert (shown["state"], len(shown["attempts"])) == ("running", 1)
    assert (shown["spec"]["timeout"], shown["spec"]["retries"]) == (3600, 2)
    assert "only be extended" in q.refused("update", job, "--timeout=10m")
    assert "cannot change --cpus of job 1 (sleep): it has started" in q.refused(
        "update", job, "--cpus=0.2"
    )


def test_a_sweep_is_changed_as_a_whole(q):
    q.counts(slot=3)
    sweep = q.submit("--sweep=a=1..3", "--max-running=1", "--resource=slot=1", "--hold", *FOREVER)
    q("update", sweep, "--resource=slot=1.5", "--name=renamed")
    assert q.show("renamed[2]")["resources"] == {"slot": 1.5}
    q("release", sweep)
    q.await_state(sweep + 1, "running")
    q("update", sweep, "--max-running=3")
    q.await_state(sweep + 2, "running")
    q.await_reason(sweep + 3, "slot")
    assert "it has started" in q.refused("update", sweep, "--resource=slot=1")
    assert f"chipq update {sweep}" in q.refused("update", sweep + 3, "--retries=1")

    q("hold", sweep)
    q("stop", sweep + 1, sweep + 2)
    used = q.json("usage")
    assert "all are to be alike" in q.refused("update", sweep, "--", "true")
    q("update", sweep, "--resource=slot=3")
    assert q.json("usage") == used
    q("release", sweep)
    q.await_state(sweep + 3, "running")
    assert q.json("status")["resources"]["slot"]["used"] == 3
