"""Displacement, where chipq chooses the hosts."""

from hardware import nvidia
from harness import FOREVER

TRAINER = """
    if [ -e $CHIPQ_JOB_DIR/checkpoint ]; then cat $CHIPQ_JOB_DIR/checkpoint; exit; fi
    trap 'echo saved > $CHIPQ_JOB_DIR/checkpoint; exit 0' TERM
    echo training; sleep 100000 & wait
"""


def test_the_host_that_can_be_emptied_goes_to_the_urgent_job(q, lab):
    lab.configure(min_run=0)
    nvidia(lab["h1"], 2)
    nvidia(lab["h2"], 2)
    q.await_state(q.submit("--gpus=1", "--node=h1", *FOREVER), "running")
    hosts = ["h1", "h2", "h2"]
    low = [q.submit("--gpus=1", "--preemptible", "--node", h, "--shell", TRAINER) for h in hosts]
    for job in low:
        q.await_log(job, "training")
    high = q.submit("--gpus=2", "--priority=1", "true")
    q("wait", high, *low[1:])
    assert q.show(high)["attempts"][0]["cluster"]["hosts"] == ["h2"]
    assert [q.logs(job) for job in low] == ["training\n", *["training\nsaved\n"] * 2]
    assert [len(q.show(job)["attempts"]) for job in low] == [1, 2, 2]
