"""Displacement and followers, where chipq chooses the hosts."""

from hardware import nvidia
from harness import FOREVER, until

from ssh_pool.test_host_files import root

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


def test_large_directories_are_sent_only_to_a_follower_that_names_them(q, lab):
    lab.configure(results_limit="4G")
    q("run", "--pool=local", "--shell", "truncate -s 2G $CHIPQ_JOB_DIR/model")
    told = q("run", "--after=1", "--shell", "ls $(printenv CHIPQ_AFTER_''DIR)")
    assert told.stdout == "" and "command or --env names CHIPQ_AFTER_DIR" in told.stderr
    lab.configure(results_limit="1M")
    told = q("run", "--after=1", "--shell", "ls $CHIPQ_AFTER_DIR")
    assert told.stdout == "" and "raise the pool's results_limit" in told.stderr


def test_a_job_dir_on_the_hosts_is_used_where_it_is(q, lab):
    on_h1 = ["--node=h1", "--job-dir=/var/tmp/first"]
    q("run", *on_h1, "--shell", "echo weights > $CHIPQ_JOB_DIR/model")
    script = "echo $CHIPQ_AFTER_DIR; cat $CHIPQ_AFTER_DIR/model"
    assert (
        q("run", "--node=h1", "--after=1", "--shell", script).stdout == "/var/tmp/first\nweights\n"
    )


def test_a_gang_with_no_results_to_bring_home_is_sent_them_too(q, lab):
    q("run", "--pool=local", "--shell", "echo rows > $CHIPQ_JOB_DIR/data")
    options = [
        "--hosts=2",
        "--after=1",
        "--job-dir=/var/tmp/second",
        "--image",
        lab.image("busybox"),
    ]
    told = q("run", *options, "sh", "-c", "cat $CHIPQ_AFTER_DIR/data").stdout
    assert sorted(told.splitlines()) == ["[rank 0] rows", "[rank 1] rows"]


def test_a_job_that_had_succeeded_unseen_does_not_run_again(q, lab):
    script = "echo up; until [ -e ~/go ]; do sleep 0.05; done; date +%N > $CHIPQ_JOB_DIR/model"
    job = q.submit("--node=h1", "sh", "-c", script)
    q.await_log(job, "up")
    lab["h1"].cut()
    lab["h1"].write({"go": ""})
    until(lambda: list(root(lab["h1"]).glob("*/0.results")), "the job to end")
    q("requeue", job)
    lab["h1"].mend()
    q("wait", job)
    assert [attempt["cause"] for attempt in q.show(job)["attempts"]] == ["exit"]
    assert q.read("home/jobs/1/model")


def test_a_job_whose_last_checkpoint_stays_on_its_host_does_not_start_afresh(q, lab):
    lab.configure(results_limit="1M")
    job = q.submit("--shell", TRAINER.replace("echo saved >", "truncate -s 2M"))
    q.await_log(job, "training")
    q("requeue", job)
    shown = q.ended(job)
    assert [attempt["cause"] for attempt in shown["attempts"]] == ["fetch"]
    assert "gave way, but" in shown["reason"] and "They are still in" in shown["reason"]


def test_a_job_whose_results_are_not_coming_home_does_not_give_way(q, lab):
    lab.configure(hosts=["h1"], resources={"cpu": 1}, results_limit="1M", min_run=0)
    low = q.submit("--preemptible", "--shell", f"truncate -s 2M $CHIPQ_JOB_DIR/model; {TRAINER}")
    until(lambda: "are not coming home" in q("show", low).stdout, "the first fetch")
    q.await_reason(q.submit("--priority=1", "true"), "cpu")
    assert "would lack them" in q.refused("requeue", low)
    assert [attempt["phase"] for attempt in q.show(low)["attempts"]] == ["running"]
