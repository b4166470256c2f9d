"""A job that is displaced or requeued is warned, and goes on from what it saved."""

from conformance.engines import Kubernetes, Pool, Ssh

TRAINER = """
    if [ -e $CHIPQ_JOB_DIR/checkpoint ]; then cat $CHIPQ_JOB_DIR/checkpoint; exit; fi
    trap 'echo saved > $CHIPQ_JOB_DIR/checkpoint; exit 0' TERM
    echo training; sleep 100000 & wait
"""


def make_scarce(request, q, engine):
    """Returns an option with which the pool has room for two jobs."""
    if isinstance(engine, Kubernetes):
        request.getfixturevalue("namespace").configure(min_run=0)
        return "--gpus=2"
    if isinstance(engine, Ssh):
        settings = {"hosts": ["h1", "h2"], "resources": {"licence": 1}}
        request.getfixturevalue(engine.fixture).configure(min_run=0, **settings)
    elif isinstance(engine, Pool):
        request.getfixturevalue(engine.fixture).configure(min_run=0)
    else:
        q.configure(**q.config["pools"].get("local", {}), min_run=0)
        q.counts(licence=2)
    return "--resource=licence=1"


def test_one_job_gives_way_to_an_urgent_one_and_the_other_on_request(request, q, engine):
    scarce = make_scarce(request, q, engine)
    lowest, low = (
        engine.submit(scarce, "--preemptible", f"--priority={priority}", "--shell", TRAINER)
        for priority in (-1, 0)
    )
    for job in (lowest, low):
        q.await_log(job, "training")
    engine.run(scarce, "--priority=1", "--name=urgent", "true")
    assert [attempt["phase"] for attempt in q.show(low)["attempts"]] == ["running"]
    q("requeue", low)
    q("wait", lowest, low)
    reasons = ["was displaced by the higher priority of job 3 (urgent)", "was requeued on request"]
    for job, reason in zip((lowest, low), reasons, strict=True):
        shown = q.show(job)
        assert (q.logs(job), shown["attempts"][0]["reason"]) == ("training\nsaved\n", reason)
        assert (len(shown["attempts"]), shown["retries_used"], shown["preemptions"]) == (2, 0, 0)
