"""What users are told when their job has run on another machine than they had in mind."""

import os

import pytest
from harness import FOREVER, PYTHON, until

pytestmark = pytest.mark.ssh_pool


def test_a_failure_names_its_host_and_a_file_that_was_not_sent(q, lab):
    q.write({"project/.gitignore": "data\n", "project/data": ""})
    read = [PYTHON, "-c", "open('data')"]
    told = q("run", "--node=h2", *read, cwd=q.dir / "project", code=1).stderr
    assert "\n  host: h2\n" in told
    assert "`!PATH` in .chipqignore" in told
    assert q.show(1)["diagnosis"]["kind"] == "left-out"
    q.write({"project/.chipqignore": "!data\n"})
    q("run", "--node=h2", *read, cwd=q.dir / "project")

    q("run", "--node=h2,h3", "--shell", "[ $CHIPQ_RANK = 0 ]", code=1)
    assert "\n  hosts: h2, h3; rank 1 was on h3\n" in q("why", 3).stdout

    elsewhere = f"open('{q.dir}/project/data')"
    q("run", "--node=h2", PYTHON, "-c", elsewhere, cwd=q.dir / "project", code=1)
    assert q.show(4)["diagnosis"]["kind"] == "missing-file"


def told_on_a_terminal(q, *args):
    ours, theirs = os.openpty()
    q(*args, stderr=theirs, cwd=q.dir / "project")
    os.write(theirs, b"\0")
    told = b""
    while not told.endswith(b"\0"):
        told += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return told.decode()


def test_a_person_is_told_where_the_results_are(q, lab):
    lab.configure(hosts=["h1"])
    q.write({"project/train.py": ""})
    assert f"is in {q.home}/work/1;" in told_on_a_terminal(q, "run", "touch", "model.pt")
    assert (q.home / "work/1/model.pt").exists()
    assert "chipq cp" not in told_on_a_terminal(q, "run", "true")

    told = q("run", "--job-dir=.", "true", cwd=q.dir / "project").stderr
    assert "will be on the job's host, and does not come home" in told
    assert "copy it from h1" in q.refused("cp", "3:", "saved")


def test_a_mistyped_host(q, lab):
    lab.configure(hosts=["h1", "hh2"])
    assert "check its spelling in the pool's hosts" in q("doctor", "--pool=lab", code=1).stdout
    assert "write a host as h1, and its device as h1:gpu:0" in q.refused("drain", "gpu:0")


def test_an_ssh_pool_is_not_called_a_cluster(q, lab):
    lab.configure(hosts=["h1"])
    job = q.submit(*FOREVER)
    q.await_state(job, "running")
    lab["h1"].stop_sshd()
    lab["h1"].drop_connections()
    q("stop", "--no-wait", job)
    until(lambda: "it is stopped once its host answers" in q("why", job).stdout)
    lab["h1"].start_sshd()
    assert q.ended(job)["state"] == "stopped"
    del q.config["default_pool"]
    lab.configure()
    assert "on the ssh hosts, add --pool lab" in q.refused("submit", "--gpus=1", "true")
