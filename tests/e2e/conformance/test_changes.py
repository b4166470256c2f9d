"""A job can be run again with a change, and given more time."""

from conformance.engines import PAUSE, Slurm


def test_a_rerun_goes_on_from_the_job_directory_and_from_what_was_saved_in_the_copy(q, engine):
    script = """set -e; mkdir -p out; echo $1 >> $CHIPQ_JOB_DIR/steps; echo $1 >> out/steps
        cat $CHIPQ_JOB_DIR/steps out/steps"""
    q.write({"p/train.sh": script})
    engine.run("--working-dir=p", "sh", "train.sh", "one")
    q.write({"p/train.sh": "exit 1"})
    job = int(q("rerun", 1, "--resume", "--", "sh", "train.sh", "two").stdout)
    q("wait", job)
    assert q.logs(job) == "one\ntwo\none\ntwo\n"
    assert q("cp", f"{job}:steps", "-").stdout == "one\ntwo\n"
    assert q("cp", "1:out/steps", "-").stdout == "one\n"


def test_every_rank_takes_a_longer_time_limit(q, engine):
    """The command succeeds only once each supervisor has answered."""
    job = engine.submit("--hosts=2", "--timeout=10m", "--shell", PAUSE)
    q.await_state(job, "running")
    if isinstance(engine, Slurm):
        assert "Slurm lets no user extend" in q.refused("update", job, "--timeout=20m")
    else:
        q("update", job, "--timeout=20m")
        assert q.show(job)["spec"]["timeout"] == 20 * 60
