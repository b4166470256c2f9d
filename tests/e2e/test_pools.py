"""One unchanged job trains on every kind of pool, and outlasts a killed daemon and node."""

import os
import re

import pytest
from harness import ROOT, until
from rigs.frameworks import STAY_HOME

pytestmark = pytest.mark.frameworks

PROGRAMS = {"torch": "train.py", "jax": "train_jax.py"}
STEPS = 200


def results_of(q, job):
    lines = re.findall(r"accuracy (.*), sum of weights (.*)", q.logs(job))
    assert len(lines) == 2
    [(accuracy, weights)] = set(lines)
    assert float(accuracy) > 0.9
    return weights


@pytest.mark.parametrize("framework", PROGRAMS)
@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("slurm", marks=pytest.mark.slurm),
        pytest.param("ray", marks=pytest.mark.ray_pool),
        pytest.param("ssh_pool", marks=pytest.mark.ssh_pool),
    ],
)
def test_the_same_weights_as_on_this_machine(q, request, kind, framework):
    cluster = request.getfixturevalue(kind)
    settings = {} if kind == "slurm" else {"job_dir": str(cluster.shared)}
    if kind == "ssh_pool":
        settings["hosts"] = cluster.nodes[:2]
    cluster.configure(lease="5s", **settings)
    source = (ROOT / "examples" / PROGRAMS[framework]).read_text()
    # Rank 0 stays at its first checkpoint, if the job directory has this file.
    pause = 'print(f"step {step}'
    assert pause in source
    hook = "os.system('! [ -e \"$CHIPQ_JOB_DIR/pause\" ] || { echo paused; sleep 1000; }'); "
    q.write({"p/train.py": source.replace(pause, hook + pause)})
    options = [
        *("--hosts=2", "--cpus=1", "--grace=1s", "--working-dir=p", f"--framework={framework}"),
        *("--conda-env", cluster.environment(framework)),
        *(f"--env={name}={value}" for name, value in STAY_HOME.items()),
    ]
    command = ["python", "train.py", f"--steps={STEPS}"]
    rehearsal = q.submit("--pool=local", *options, *command)
    q("wait", rehearsal)

    job = q.submit(f"--pool={cluster.pool}", "--hold", *options, *command)
    job_dir = q.dir / q.show(job)["job_dir"]
    job_dir.mkdir()
    os.chown(job_dir, q.home.stat().st_uid, -1)
    (job_dir / "pause").touch()
    q("release", job)
    q.await_log(job, "paused")
    q.kill_server()
    (job_dir / "pause").unlink()
    cluster.kill_node(cluster.nodes[1])
    until(lambda: q.show(job)["preemptions"], "the loss to be noticed")
    cluster.restore_node(cluster.nodes[1])
    q("wait", job)

    lost, last = q.show(job)["attempts"]
    assert (lost["cause"], last["cause"]) == ("preemption", "exit")
    assert "was lost" in lost["reason"]
    assert "resuming after step 100" in q.logs(job)
    assert results_of(q, job) == results_of(q, rehearsal)
