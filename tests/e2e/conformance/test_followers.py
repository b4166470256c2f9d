"""A follower reads what its prerequisites have saved."""

import pytest

from conformance.engines import ENGINES, SlurmPodman, SshPodman, cases


@pytest.mark.parametrize("engine", cases([*ENGINES, SlurmPodman, SshPodman]), indirect=True)
def test_a_follower_reads_the_job_directories_of_its_prerequisites(q, engine):
    script = "mkdir $CHIPQ_JOB_DIR/best; echo weights > $CHIPQ_JOB_DIR/best/model; exit 1"
    first = engine.submit("--shell", script)
    q("run", "--pool=local", "--job-dir=my data", "--shell", 'echo rows > "$CHIPQ_JOB_DIR/data"')
    never = q.submit("--pool=local", "--hold", "true")
    q("stop", never)
    script = """
        echo $CHIPQ_AFTER_IDS $CHIPQ_AFTER_STATES
        cat "$CHIPQ_AFTER_DIR/data" "$(echo "$CHIPQ_AFTER_DIRS" | sed -n 2p)/best/model"
        echo score > $CHIPQ_JOB_DIR/report
    """
    follows = ["--after=2", "--after-any", first, "--after-any", never]
    told = engine.run(*follows, "--shell", script).stdout
    assert told == "2 1 3 succeeded failed stopped\nrows\nweights\n"
    q("cp", "4:", "home-again")
    assert [path.name for path in (q.dir / "home-again").iterdir()] == ["report"]
