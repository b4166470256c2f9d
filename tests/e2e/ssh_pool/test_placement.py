"""Which hosts and devices a job gets, and what `why` says while it waits for them."""

from contextlib import suppress
from pathlib import Path

from hardware import gpu_process, nvidia, write
from harness import until


def equip(q, lab, *counts):
    """Gives each host that many GPUs, and waits until all have answered."""
    for host, count in zip(lab, counts, strict=True):
        nvidia(host, count)
    q("run", "--hosts", 3, "true")


def hold(lab, name):
    """A script that goes on once the test has made that file in lab.shared."""
    return f"until [ -e {lab.shared}/{name} ]; do sleep 0.05; done"


def hosts_of(q, job):
    return [attempt["cluster"]["hosts"] for attempt in q.show(job)["attempts"]]


def start(q, lab, *options):
    """A job that runs until the file `end-ID` is made. Returns its id and its hosts."""
    job = q.submit(*options, "--shell", hold(lab, "end-$CHIPQ_JOB_ID"))
    q.await_state(job, "running")
    return job, *hosts_of(q, job)[0]


def finish(q, lab, *jobs):
    for job in jobs:
        (lab.shared / f"end-{job}").touch()
    q("wait", *jobs)


def test_a_sweep_fills_three_hosts(q, lab):
    equip(q, lab, 2, 2, 2)
    script = f"""card={lab.shared}/$(hostname)-$CUDA_VISIBLE_DEVICES; mkdir $card
        {hold(lab, "go")}; rmdir $card"""
    sweep = q.submit("--gpus", 1, "--sweep", "n=1..9", "--shell", script)
    cards = {f"{host.name}-{card}" for host in lab for card in (0, 1)}
    until(lambda: {path.name for path in lab.shared.iterdir()} == cards, "every card to be used")
    members = range(sweep + 1, sweep + 10)
    waiting, _, _ = (job for job in members if q.show(job)["state"] == "queued")

    # The next server must know who has what, or a second mkdir would fail.
    q.kill_server()
    q.await_reason(waiting, "waiting for gpu on h1, held by job ")
    (lab.shared / "go").touch()
    q("wait", sweep)
    assert [len(hosts_of(q, job)) for job in members] == [1] * 9


def test_small_jobs_are_packed_and_do_not_starve_a_gang(q, lab):
    equip(q, lab, 2, 2, 2)
    first, *hosts = start(q, lab, "--gpus", 0.5, "--node", "h3")
    assert hosts == ["h3"]
    second, *hosts = start(q, lab, "--gpus", 0.5)
    assert hosts == ["h3"]
    third, *hosts = start(q, lab, "--gpus", 2, "--timeout", "1h")
    assert hosts == ["h1"]

    gang = q.submit("--hosts", 2, "--gpus", 2, "--shell", "echo $NODE_RANK $(hostname)")
    small = q.submit("--gpus", 1, "true")
    q.await_reason(small, f"kept for the earlier job {gang}")
    assert q.show(gang)["reason"] == (
        f"waiting for gpu on h3, held by job {first} (until) and job {second} (until); "
        "or for another host"
    )
    why = q("why", gang).stdout
    assert "gpu on h1: needs 2, with 0 of 2 free" in why
    assert "expected start: within " in why
    q("run", "true")

    finish(q, lab, third)
    q("wait", gang, small)
    assert [q.logs(gang, "--rank", rank) for rank in (0, 1)] == ["0 h1\n", "1 h2\n"]
    finish(q, lab, first, second)


def test_models_outsiders_and_all_gpus(q, lab):
    write(lab["h2"], "nvml/0/name", "Tesla T4")
    equip(q, lab, 2, 1, 3)
    say = "--shell", "echo $(hostname) $CUDA_VISIBLE_DEVICES"
    assert q("run", "--gpus", "T4:1", *say).stdout == "h2 0\n"
    assert q("run", "--gpus", "all", *say).stdout == "h3 0,1,2\n"
    assert q.json("submit", "--dry-run", "--gpus=all", "--hosts=2", "true")["spec"]["gpus"] == 2

    assert "no host of the pool lab would do: the job needs 4 gpu, but h3 has 3" in q.refused(
        "submit", "--gpus", 4, "true"
    )
    assert "but the pool lab has 3" in q.refused("submit", "--hosts", 4, "true")

    outsider = gpu_process(lab["h2"], 0, lab["h2"].spawn("sleep", "100000"))
    job = q.submit("--gpus", "T4:1", "true")
    q.await_reason(job, "on h2, held by ")
    assert "h1 would not do: the job needs 1 gpu (T4), but h1 has 0" in q("why", job).stdout
    outsider.unlink()
    q("wait", job)


def test_node_pins_a_job(q, lab):
    assert "no host called 'h22'\n  hint: did you mean h2?" in q.refused(
        "submit", "--node", "h22", "true"
    )
    assert "names h1 twice" in q.refused("submit", "--node", "h1,h1", "true")
    assert "but --hosts gives 3" in q.refused("submit", "--node", "h1", "--hosts", 3, "true")
    assert "the local engine cannot honour --node" in q.refused(
        "submit", "--pool", "local", "--node", "h1", "true"
    )
    job = q.submit("--node", "h3", "--node", "h2", "hostname")
    q("wait", job)
    assert [q.logs(job, "--rank", rank) for rank in (0, 1)] == ["h2\n", "h3\n"]


def test_a_retry_avoids_the_host_that_failed(q, lab):
    equip(q, lab, 0, 0, 0)
    script = f"[ $(hostname) != h2 ]; [ $CHIPQ_ATTEMPT != 1 ] || {hold(lab, 'never')}"
    job = q.submit("--hosts", 2, "--retries", 1, "--shell", script)
    q("wait", job)
    assert hosts_of(q, job) == [["h1", "h2"], ["h1", "h3"]]


def test_a_host_that_is_down_or_drained_delays_only_what_needs_it(q, lab):
    lab["h1"].stop_sshd()
    gang = q.submit("--hosts", 3, "true")
    q.await_reason(gang, "waiting for 1 of its 3 hosts, since h1 is down: ")
    pair = q.submit("--hosts", 2, "true")
    q("wait", pair)
    assert hosts_of(q, pair) == [["h2", "h3"]]

    q("drain", "h2", "--reason", "a new fan")
    pinned = q.submit("--node", "h2", "true")
    q.await_reason(pinned, "waiting for its host, since h2 is drained by owner: a new fan")
    assert "`chipq undrain h2`" in q.show(pinned)["remedy"]
    assert "h2 is drained" in q("why", gang).stdout
    q("undrain", "h2")
    q("wait", pinned)
    lab["h1"].start_sshd()
    q("status")
    q("wait", gang)
    assert len(hosts_of(q, gang)) == 1


def test_a_job_whose_host_has_just_gone_starts_on_another_and_uses_no_retry(q, lab):
    def ssh_clients():
        names = [Path(f"/proc/{pid}/comm") for pid in lab.login_processes()]
        with suppress(OSError):
            return sum(name.read_text() == "ssh\n" for name in names)

    equip(q, lab, 0, 0, 0)
    lab["h1"].stop_sshd()
    lab["h1"].drop_connections()
    until(lambda: ssh_clients() == 2, "ssh to notice")
    job = q.submit("true")
    q("wait", job)
    assert hosts_of(q, job) == [["h2"]]


def test_counted_resources_are_for_each_host(q, lab):
    lab.configure(hosts=["h1", "h2"], resources={"licence": 1})
    jobs = [start(q, lab, "--resource", "licence=1") for _ in range(2)]
    assert sorted(host for _, host in jobs) == ["h1", "h2"]
    assert "under the pool's resources in config.yaml" in q.refused(
        "submit", "--resource", "licence=2", "true"
    )
    # Its standby is made for the host of the older job, and must not take it there.
    waiting = q.submit("--resource", "licence=1", "hostname")
    q.await_reason(waiting, "waiting for licence on h1")
    finish(q, lab, jobs[1][0])
    assert q.logs(waiting, "-f") == f"{jobs[1][1]}\n"
    finish(q, lab, jobs[0][0])
