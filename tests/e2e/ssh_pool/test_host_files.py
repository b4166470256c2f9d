"""What chipq puts on a host, and when it takes that away again."""

import contextlib
import fcntl
import os
import random

import pytest
from harness import FOREVER, kill, until
from rigs.ssh_hosts import COLLEAGUE

pytestmark = pytest.mark.ssh_pool

MIB = 1 << 20
COPY = ["--working-dir", "project"]


@pytest.fixture
def h1(lab):
    lab.configure(hosts=["h1"])
    return lab["h1"]


def root(host):
    [found] = host.disk("/var/tmp").glob("chipq-*")
    return found


def kinds(host):
    return {path.name.split("-")[0] for path in root(host).iterdir()}


def test_a_sweep_sends_its_snapshot_once_to_each_host(q, lab):
    lab.configure(resources={"cpu": 2})
    q.write({"project/data": random.Random(1).randbytes(8 * MIB)})
    q(
        "run",
        *COPY,
        "--sweep",
        "n=1..12",
        "sh",
        "-c",
        f"test $(wc -c < data) = {8 * MIB} # {{{{n}}}}",
    )
    q("run", *COPY, "--hosts", 3, "true")
    assert [host.traffic()[0] // (8 * MIB) for host in lab] == [1, 1, 1]


def test_nothing_of_a_job_stays_and_only_so_many_snapshots(q, lab, h1):
    for number in range(18):
        q.write({"project/version": str(number)})
        q("run", *COPY, "sh", "-c", "mkdir -p cache/x; touch cache/x/y; chmod -R a-w cache")
    until(lambda: kinds(h1) == {"init", "link", "lock", "snapshots"}, "the spools to go")
    assert len(list((root(h1) / "snapshots").iterdir())) == 16
    assert root(h1).stat().st_mode & 0o777 == 0o700
    q("server", "stop")
    until(lambda: not h1.processes() and not lab.login_processes(), "chipq to leave the host")


def test_its_directories_have_the_same_paths_on_each_host_and_in_each_attempt(q, lab):
    q.write({"project/code": ""})
    script = 'echo "$PWD $CHIPQ_JOB_DIR" >> ~/paths; test $CHIPQ_ATTEMPT = 2'
    q("run", *COPY, "--hosts", 3, "--retries", 1, "sh", "-c", script)
    paths = [line for host in lab for line in (host.home / "paths").read_text().splitlines()]
    assert len(paths) > 3
    assert len(set(paths)) == 1


def test_hosts_may_share_the_scratch_directory(q, lab):
    lab.configure(scratch_dir=str(lab.shared))
    q.write({"project/code": "same\n"})
    job = q.submit(*COPY, "--hosts", 3, "sh", "-c", "cp code $CHIPQ_JOB_DIR/$CHIPQ_RANK")
    q("wait", job)
    assert [q.read(f"home/jobs/{job}/{rank}") for rank in range(3)] == ["same\n"] * 3
    until(lambda: not list(lab.shared.glob("chipq-*/chipq-*")), "the spool to go")


def test_results_that_are_refused_stay_where_it_says_until_their_time_is_up(q, lab, h1):
    lab.configure(hosts=["h1"], results_limit="1M")
    job = q.submit("sh", "-c", "head -c 2000000 /dev/zero > $CHIPQ_JOB_DIR/model")
    assert q.ended(job)["state"] == "failed"
    [model] = until(lambda: list(root(h1).glob("chipq-*/files/job/model")), "it to be put away")
    assert f"{model.parents[2].name} on h1" in q("show", job).stdout
    assert not list(root(h1).glob("*/*.plan"))

    lab.configure(hosts=["h1"], keep_results="1s")
    q("server", "stop")
    until(lambda: not h1.processes(), "the connection to end")
    q.write({"project/code": ""})
    running = q.submit(*COPY, *FOREVER)
    q.await_state(running, "running")
    until(lambda: not model.parents[2].exists(), "them to be deleted")
    until(lambda: not list(root(h1).glob("snapshots/*")), "another round")
    assert q("exec", running, "ls").stdout == "code\n"


def test_an_attempt_that_is_old_is_collected_and_not_tidied_away(q, h1):
    script = "echo up; until [ -e ~/go ]; do sleep 0.05; done; echo kept > $CHIPQ_JOB_DIR/model"
    job = q.submit("sh", "-c", script)
    q.await_log(job, "up")
    kill(q.server_pid(), *q.supervisors(job, "worker"))
    h1.write({"go": ""})
    until(lambda: list(root(h1).glob("*/0.results")), "the job to end")
    h1.power_off()
    for path in root(h1).iterdir():
        os.utime(path, (0, 0))
    h1.power_on()
    q("wait", job)
    assert q.read(f"home/jobs/{job}/model") == "kept\n"


def test_a_directory_that_is_another_users_is_not_used(q, h1):
    q("run", "true")
    name = root(h1).name
    q("server", "stop")
    h1.reboot()
    h1.sh(f"mv /var/tmp/{name} /var/tmp/old")
    h1.sh(f"mkdir -m 777 /var/tmp/{name}", user=COLLEAGUE)
    job = q.submit("true")
    q.await_reason(job, f"/var/tmp/{name} belongs to another user")
    assert list(root(h1).iterdir()) == []


@pytest.mark.parametrize("options", ["noexec", "size=64k"])
def test_a_disk_that_will_not_do_is_named_with_the_cure(q, lab, h1, options):
    h1.sh(f"mount -t tmpfs -o {options} tmpfs /var/tmp", user="root")
    job = q.submit("true")
    q.await_reason(job, "cannot start chipq on h1")
    assert "scratch_dir" in q("why", job).stdout
    lab.configure(hosts=["h1"], scratch_dir="/home/owner/scratch")
    q("run", "true")
    q("wait", job)


def test_a_snapshot_that_does_not_fit_fails_its_job_and_leaves_nothing(q, h1):
    h1.sh("mount -t tmpfs -o size=4m tmpfs /var/tmp", user="root")
    q.write({"project/data": random.Random(1).randbytes(8 * MIB)})
    job = q.submit(*COPY, "true")
    assert q.ended(job)["state"] == "failed"
    assert "No space left on device" in q("why", job).stdout
    q.write({"project/data": ""})
    q("run", *COPY, "true")


@pytest.mark.parametrize("room", [0, 12])
def test_a_job_on_a_full_disk_fails_and_says_so(q, h1, room):
    h1.sh("mount -t tmpfs -o size=4m,nr_inodes=60 tmpfs /var/tmp", user="root")
    q("run", "true")
    until(lambda: "/chipq-1-" not in h1.sh("find /var/tmp"), "the spool to go")
    h1.sh(f"cat /dev/zero > /var/tmp/full || truncate -s -{room}K /var/tmp/full")
    if not room:
        h1.sh("! touch $(seq -f /var/tmp/%g 60)")
    job = q.submit("true")
    assert q.ended(job)["state"] == "failed"
    assert "No space left on device" in q("why", job).stdout


def test_the_directory_may_be_deleted_while_the_connection_is_open(q, h1):
    q("run", "true")
    until(lambda: kinds(h1) == {"init", "link", "lock"}, "the spool to go")
    h1.sh("rm -r /var/tmp/chipq-*")
    assert q("run", "echo", "again").stdout == "again\n"


def test_a_job_whose_files_are_deleted_does_not_run_on_unseen(q, lab, h1):
    job = q.submit("sh", "-c", "echo up; exec sleep 100000")
    q.await_log(job, "up")
    h1.sh("mv /var/tmp/chipq-* /var/tmp/trash")
    assert q.ended(job)["state"] == "failed"
    assert "its files on h1 have been deleted" in q("why", job).stdout
    h1.sh("rm -r /var/tmp/trash")
    until(lambda: not lab.jobs(h1), "the job to stop")


def test_a_host_that_is_lost_has_no_secret_on_its_disk(q, h1):
    job = q.submit(
        "--secret",
        "TOKEN",
        "sh",
        "-c",
        "echo ${#TOKEN} letters; sleep 100000",
        env={"TOKEN": "hunter2hunter2"},
    )
    q.await_log(job, "14 letters")
    h1.power_off()
    files = [path for path in root(h1).rglob("*") if path.is_file()]
    assert "0.plan" in [path.name for path in files]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []
    q("stop", "--abandon", job)


def test_the_next_job_does_not_wait_for_results_to_come_home_but_the_one_after_does(q, lab, h1):
    lab.configure(hosts=["h1"], resources={"gpu": 1})
    # A fetch waits for the lock, as it does for an earlier one.
    script = "echo up; until [ -e ~/go$CHIPQ_JOB_ID ]; do sleep 0.05; done; echo > $CHIPQ_JOB_DIR/a"
    jobs = [q.submit("--gpus", 1, "sh", "-c", script) for _ in range(3)]
    with contextlib.ExitStack() as locks:
        for job in jobs[:2]:
            q.await_log(job, "up")
            [status] = root(h1).glob(f"chipq-{job}-*/0.status")
            fcntl.flock(locks.enter_context(status.open()), fcntl.LOCK_EX)
            h1.write({f"go{job}": ""})
            q.await_reason(job, "fetching its results")
        assert q.states() == ["running", "running", "queued"]
        h1.write({f"go{jobs[2]}": ""})
    q("wait", *jobs)
    assert [q.read(f"home/jobs/{job}/a") for job in jobs] == ["\n"] * 3
