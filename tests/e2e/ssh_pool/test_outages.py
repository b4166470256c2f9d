"""Connections that break, and hosts and agents that die."""

import fcntl

import pytest
from harness import kill, until

pytestmark = pytest.mark.ssh_pool

# Each start leaves a line where no reboot takes it, and saves the attempt's number.
TRAINER = """echo $CHIPQ_ATTEMPT >> ~/starts
echo "resumes from $(cat $CHIPQ_JOB_DIR/saved 2>/dev/null)"
[ $CHIPQ_RANK != 0 ] || echo $CHIPQ_ATTEMPT > $CHIPQ_JOB_DIR/saved
echo up $CHIPQ_ATTEMPT
until [ -e ~/go ]; do sleep 0.05; done
echo over"""


@pytest.fixture
def h1(lab):
    lab.configure(hosts=["h1"], lease="3s", resources={"cpu": 1})
    return lab["h1"]


def train(q, *options):
    job = q.submit("--grace", "1s", *options, "sh", "-c", TRAINER)
    q.await_log(job, "up 1")
    return job


def starts(host):
    return (host.home / "starts").read_text().split()


def saved(q, job):
    return q("cp", f"{job}:saved", "-").stdout


def pids(host, *words):
    return [pid for pid, argv in host.processes().items() if argv[1 : 1 + len(words)] == [*words]]


def test_a_job_outlasts_a_cut_and_keeps_its_host_until_it_is_seen_to_end(q, h1):
    job = train(q)
    second = q.submit("true")
    h1.cut()
    q.await_reason(job, "cannot reach h1")
    assert f"chipq stop --abandon {job}" in q("why", job).stdout
    h1.write({"go": ""})
    until(lambda: not pids(h1, "-c", TRAINER), "the job to end")
    assert q.states() == ["running", "queued"]

    h1.mend()
    q("wait", job, second)
    assert q.logs(job) == "resumes from \nup 1\nover\n"
    assert (starts(h1), saved(q, job)) == (["1"], "1\n")


def test_a_job_that_ends_unwatched_leaves_no_process_and_is_collected_after_a_reboot(q, h1):
    job = train(q)
    kill(q.server_pid(), *q.supervisors(job, "worker"))
    h1.write({"go": ""})
    until(lambda: not pids(h1, "agent"), "the agent to end")
    h1.reboot()
    q("wait", job)
    assert q.logs(job).endswith("over\n")
    assert (starts(h1), saved(q, job)) == (["1"], "1\n")


def test_after_a_reboot_it_goes_on_from_what_had_not_come_home_and_uses_no_retry(q, h1):
    job = train(q)
    h1.cut()
    h1.sh("for job in /var/tmp/chipq-*/1/job; do echo later > $job/saved; done")
    h1.reboot()
    q.await_log(job, "up 2")
    h1.write({"go": ""})
    q("wait", job)
    assert "resumes from later\nup 2\n" in q.logs(job)
    assert "its host, h1, was rebooted" in q("show", job).stdout


@pytest.mark.parametrize("name", ["0.record", "0.plan"])
def test_a_reboot_that_loses_the_end_of_its_files(q, h1, name):
    job = train(q)
    h1.power_off()
    [file] = h1.disk("/var/tmp").glob(f"chipq-*/chipq-*/{name}")
    file.write_bytes(b"\0" * 20)
    h1.power_on()
    q.await_log(job, "up 2")


def test_an_agent_that_can_never_take_over_is_a_reason(q, h1):
    job = train(q)
    h1.power_off()
    [plan] = h1.disk("/var/tmp").glob("chipq-*/chipq-*/0.plan")
    plan.write_text("damaged")
    h1.power_on()
    q.await_reason(job, "cannot use its files")
    q("stop", "--abandon", job)


def test_a_host_that_comes_back_with_an_empty_disk(q, h1):
    job = train(q)
    until(lambda: q.read(f"home/jobs/{job}/saved"), "the checkpoint to come home")
    h1.cut()
    h1.sh("mv /var/tmp/chipq-* /var/tmp/lost")
    h1.reboot()
    q.await_log(job, "up 2")
    assert "resumes from 1\nup 2\n" in q.logs(job)


def test_a_gang_that_loses_a_host_goes_on_with_another(q, lab):
    lab.configure(lease="2s")
    job = train(q, "--hosts", 2)
    until(lambda: q.read(f"home/jobs/{job}/saved"), "the checkpoint to come home")
    # A new pool gives a job the hosts that answer first.
    kept, lost = (lab[name] for name in q.show(job)["attempts"][0]["cluster"]["hosts"])
    [spare] = set(lab) - {kept, lost}
    lost.cut(from_everybody=True)
    q.await_log(job, "up 2")
    assert lab.jobs(lost) == []
    for host in lab:
        host.write({"go": ""})
    q("wait", job)
    assert [starts(host) for host in (kept, lost, spare)] == [["1", "2"], ["1"], ["2"]]


def test_a_gang_is_not_held_for_a_host_that_is_lost_while_it_gets_its_snapshot(q, lab):
    lab.configure(hosts=["h1", "h2"])
    h1, h2 = lab["h1"], lab["h2"]
    q.write({"project/code": ""})
    gang = ["--working-dir", "project", "--hosts", 2, "true"]
    q("run", *gang)
    until(lambda: not pids(h1, "take-snapshot") + pids(h2, "take-snapshot"), "them to be stored")

    def hold_up(host):
        """As another job does, while it brings the same snapshot."""
        [snapshot] = host.disk("/var/tmp").glob("chipq-*/snapshots/*")
        part = snapshot.rename(snapshot.with_suffix(".part")).open()
        fcntl.flock(part, fcntl.LOCK_EX)
        return part

    with hold_up(h2):
        with hold_up(h1):
            job = q.submit(*gang)
            until(lambda: pids(h1, "take-snapshot") and pids(h2, "take-snapshot"), "both to ask")
            h2.stop_sshd()
            h2.drop_connections()
        until(lambda: list(h1.disk("/var/tmp").glob(f"chipq-*/{job}/**/code")), "h1 to go on")
    h2.start_sshd()
    q("wait", job)


def test_no_command_starts_twice_while_connections_keep_dropping(q, lab, h1):
    lab.configure(hosts=["h1"], resources={"cpu": 2})
    count = 30
    sweep = q.submit("--sweep", f"n=1..{count}", "sh", "-c", "echo {{n}} >> ~/starts; echo {{n}}")
    for seen in range(1, count, 5):
        until(lambda n=seen: (h1.home / "starts").exists() and len(starts(h1)) >= n, "a start")
        h1.drop_connections()
    q("wait", sweep)
    assert sorted(map(int, starts(h1))) == [*range(1, count + 1)]
    assert [q.logs(sweep + n) for n in range(1, count + 1)] == [
        f"{n}\n" for n in range(1, count + 1)
    ]


def test_what_a_killed_agent_and_supervisor_leave_is_gone_before_the_next_job(q, h1):
    job = q.submit("sh", "-c", "setsid sleep 100000 & echo up; wait")
    q.await_log(job, "up")
    second = q.submit("sh", "-c", "! grep -qs 10000[0] /proc/[0-9]*/cmdline")
    victims = " ".join(map(str, pids(h1, "agent")))
    h1.sh(f"kill -STOP {victims}; kill -KILL {victims}")
    assert q.ended(job)["state"] == "failed"
    q("wait", second)


def test_a_stop_waits_for_the_host_and_abandon_does_not(q, h1):
    job = train(q)
    h1.cut()
    q.await_reason(job, "cannot reach h1")
    stop = q.start("stop", job)
    until(lambda: "it is stopped once" in q("why", job).stdout, "the stop to be known")
    h1.mend()
    assert stop.wait() == 0
    assert not pids(h1, "-c", TRAINER)

    job = train(q)
    h1.power_off()
    q("stop", "--abandon", job)
    assert q.show(job)["state"] == "stopped"
