"""A requeued job is warned, and goes on from what it saved."""

TRAINER = """
    if [ -e $CHIPQ_JOB_DIR/checkpoint ]; then cat $CHIPQ_JOB_DIR/checkpoint; exit; fi
    trap 'echo saved > $CHIPQ_JOB_DIR/checkpoint; exit 0' TERM
    echo training; sleep 100000 & wait
"""


def test_a_requeued_job_saves_and_goes_on_without_a_retry(q, engine):
    job = engine.submit("--shell", TRAINER)
    q.await_log(job, "training")
    q("requeue", job)
    q("wait", job)
    shown = q.show(job)
    assert q.logs(job) == "saved\n"
    assert shown["attempts"][0]["reason"] == "was requeued on request"
    assert (len(shown["attempts"]), shown["retries_used"], shown["preemptions"]) == (2, 0, 0)
