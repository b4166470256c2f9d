"""Jobs that follow others: --after-any, what they are told, and how they come back."""

from harness import until
from interactive import Session

MENDED = ["test", "-e", "mended"]


def fail_held(q, *jobs):
    q("release", *jobs)
    q("wait", *jobs, code=None)


def test_after_any_starts_however_the_other_has_ended(q):
    for command in ("true", "false", "true"):
        q.submit("--hold", command)
    tidy = q.submit(
        "--after-any=1", "--after-any=2", "--after-any=3", "printenv", "CHIPQ_AFTER_STATES"
    )
    assert q.show(tidy)["reason"] == "waiting for job 1 (true) and 2 more to end"
    fail_held(q, 1, 2)
    assert q.show(tidy)["state"] == "queued"
    q("stop", 3)
    q("wait", tidy)
    assert q.logs(tidy) == "succeeded failed stopped\n"
    q("run", "--after-any=2", "true")
    assert "--after-any: no job" in q.refused("submit", "--after-any=99", "true")
    q("rm", 2)
    assert q.show(tidy + 1)["retry_warning"].startswith("has succeeded")


def test_a_follower_is_told_the_directories_of_jobs_and_of_members(q):
    first = q.submit("--job-dir", q.dir / "my runs", "true")
    sweep = q.submit("--sweep=n=1,2", "true")
    [env] = q.env_of("--after-any", sweep, "--after", first)
    dirs = [q.show(job)["job_dir"] for job in (1, 3, 4)]
    assert env["CHIPQ_AFTER_IDS"] == "1 3 4"
    assert (env["CHIPQ_AFTER_DIR"], env["CHIPQ_AFTER_DIRS"]) == (dirs[0], "\n".join(dirs))
    [other] = q.env_of(
        env={name: env[name] for name in env if name.startswith(("CHIPQ_AFTER", "CHIPQ_OWN"))}
    )
    assert "CHIPQ_AFTER_DIR" not in other


def test_the_results_that_a_sweep_follows_outlast_rm_and_are_not_purged(q):
    q("run", "--shell", "echo weights > $CHIPQ_JOB_DIR/model")
    q("run", "--job-dir", q.dir / "data", "--shell", "echo rows > $CHIPQ_JOB_DIR/model")
    script = 'for dir in $CHIPQ_AFTER_DIRS; do cat "$dir/model"; done'
    sweep = q.submit("--hold", "--after=1", "--after=2", "--sweep=n=1,2", "--shell", script)
    assert "uses its directory" in q.refused("rm", "--purge", 1)
    q("rm", 1, 2)
    q("release", sweep)
    q("wait", sweep)
    assert q.logs(sweep + 2) == "weights\nrows\n"


def test_a_sweep_with_a_job_dir_is_kept_until_its_follower_has_been_told_of_it(q):
    q("run", "--sweep=n=1,2", "--job-dir", q.dir / "runs", "true")
    follower = q.submit("--hold", "--after=1", "printenv", "CHIPQ_AFTER_DIRS")
    dirs = [q.show(job)["job_dir"] for job in (2, 3)]
    assert f"chipq stop {follower}" in q.refused("rm", 1)
    fail_held(q, follower)
    assert q.logs(follower).splitlines() == dirs
    q("rm", 1)


def test_the_directory_of_a_purged_job_is_never_an_empty_word(q):
    q("run", "true")
    q("run", "--after=1", "--shell", "echo $CHIPQ_AFTER_DIR/tmp; exit 1", code=1)
    q("rm", "--purge", 1)
    q("retry", 2)
    q.await_log(2, "\n/nonexistent/1/tmp\n")


def test_a_follower_that_was_stopped_or_resumed_after_it_failed_is_not_brought_back(q):
    first = q.submit("--shell", "[ $CHIPQ_ATTEMPT = 1 ] || sleep 100000")
    plain, stopped, resumed = followers = [q.submit("--after", first, "false") for _ in range(3)]
    for job in followers:
        q.ended(job)
    q("retry", "--force", first, *followers)
    q.await_state(first, "running")
    q("stop", first)
    q("stop", stopped)
    q("rerun", resumed, "--resume", "--unset=after", "--hold")
    assert f"queued again too: {plain}\n" in q("retry", first).stderr


def test_a_retry_brings_back_what_failed_only_because_of_it(q):
    first, other = q.submit("--hold", *MENDED), q.submit("--hold", *MENDED)
    second = q.submit("--after", first, "--notify", "echo $CHIPQ_STATE >> told", "true")
    sweep = q.submit("--after", second, "--sweep=n=1,2", "true")
    last = q.submit("--after", sweep + 1, "true")
    both = q.submit("--after", first, "--after", other, "true")
    held = q.submit("--after", first, "--hold", "true")
    stopped = q.submit("--after", first, "true")
    tidy = q.submit("--after-any", second, "true")
    q("stop", stopped)
    fail_held(q, first, other)
    q("wait", tidy)
    until(lambda: q.show(second)["notification"]["done"])
    q.write({"mended": ""})
    assert f"queued again too: {second} {held} {sweep} {last}\n" in q("retry", first).stderr
    q("wait", second, sweep, last)
    assert [q.show(job)["state"] for job in (both, stopped)] == ["failed", "stopped"]
    assert (q.show(held)["reason"], len(q.show(tidy)["attempts"])) == ("held", 1)
    until(lambda: q.read("told") == "failed\nsucceeded\n", "the second notification")
    q("retry", other)
    q("wait", both)


def test_a_follower_that_failed_by_itself_stays_failed(q):
    q("run", "true")
    q("run", "--after=1", "false", code=1)
    q("retry", "--force", 1)
    q("wait", 1)
    assert (q.show(2)["state"], len(q.show(2)["attempts"])) == ("failed", 1)


def test_the_retry_of_one_member_brings_back_what_follows_its_sweep(q):
    sweep = q.submit("--hold", "--sweep=n=1,2", "--shell", "[ $n = 1 ] || [ -e mended ]")
    report = q.submit("--after", sweep, "true")
    fail_held(q, sweep)
    assert q.show(report)["state"] == "failed"
    q.write({"mended": ""})
    q("retry", sweep + 2)
    q("wait", report)


def test_the_hint_for_the_end_of_a_failed_chain_goes_back_to_its_start(q):
    first = q.submit("--hold", *MENDED)
    last = q.submit("--after", q.submit("--after", first, "true"), "true")
    fail_held(q, first)
    q.write({"mended": ""})
    assert q.refused("retry", last).endswith("chipq retry 1 2\n")
    q("retry", 1, 2)
    q("wait", last)


def test_no_retry_is_offered_for_a_job_that_was_interactive(q):
    with Session(q, "run", "-it", "false") as session:
        assert session.wait() == 1
    for words in (["submit", "--after=1", "true"], ["requeue", 1], ["priority", 1, 0]):
        assert q.refused(*words).endswith("chipq rerun 1 -it\n")
    with Session(q, "rerun", 1, "-it") as session:
        assert session.wait() == 1


def test_a_job_that_would_read_more_prerequisites_than_fit_is_not_run(q):
    sweep = q.submit("--hold", "--sweep=n=1..1025", "true")
    q("stop", sweep)
    q("run", "--after-any", sweep, "true")
    told = q("run", "--after-any", sweep, "--shell", "echo $CHIPQ_AFTER_DIRS", code=None)
    assert told.returncode != 0 and "it follows too many jobs" in told.stderr
