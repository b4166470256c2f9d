"""What the server knows of a pool's hosts, how it shows that, and how a host is drained."""

import contextlib
import time
from pathlib import Path

import hardware
from harness import FOREVER, children_of, kill, until
from rigs.ssh_hosts import COLLEAGUE


def hosts(q):
    [pool] = [pool for pool in q.json("status")["pools"] if pool["name"] == "lab"]
    return {host["name"]: host for host in pool["hosts"]}


def states(q):
    return {name: host["state"] for name, host in hosts(q).items()}


def place(job):
    return job["attempts"][-1]["cluster"]["hosts"]


def get(q, lab, path):
    command = ["curl", "-sf", "--unix-socket", q.home / "chipqd.sock", f"http://localhost{path}"]
    return lab.run_as_user(*command).stdout


def submit_and_hear(q, told, *args):
    """A first submission waits for the hosts' answers, though for no more than ten seconds."""
    began = time.monotonic()
    result = q("submit", *args, code=None)
    assert told in result.stderr or time.monotonic() - began >= 10
    return result


def test_status_names_each_host_with_its_devices_jobs_and_outsiders(q, lab):
    hardware.nvidia(lab["h2"], 2)
    outsider = lab["h2"].spawn("sleep", "1000", user=COLLEAGUE)
    hardware.gpu_process(lab["h2"], 0, outsider)
    lab["h3"].stop_sshd()
    job = q.submit("--name=train", "--gpus=1", *FOREVER)
    q.await_state(job, "running")
    until(lambda: states(q) == {"h1": "idle", "h2": "busy", "h3": "down"})

    found = hosts(q)
    held, ours = found["h2"]["resources"]["gpu"]["devices"]
    assert f"pid {outsider}" in held["outside"]
    assert (ours["job_id"], found["h2"]["jobs"]) == (job, [{"id": job, "name": "train"}])
    assert found["h2"]["address"] == lab["h2"].address
    assert found["h3"]["trouble"]["code"] == "busy"

    text = q("status").stdout
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert any(r.startswith("h2 busy gpu=1/2") and r.endswith("job 1 (train)") for r in rows)
    assert any(r.startswith("h2 gpu 0") and "outside chipq: pid" in r for r in rows)
    assert found["h3"]["trouble"]["message"] in text
    assert f"hint: {found['h3']['trouble']['remedy']}" in text
    assert "gpu=1 on h2" in q("ls").stdout
    assert "hosts h2" in " ".join(q("show", job).stdout.split())

    metrics = get(q, lab, "/metrics")
    assert 'chipq_host_state{pool="lab",host="h3",state="down"} 1\n' in metrics
    assert 'chipq_host_resource_used{pool="lab",host="h2",resource="gpu"} 1\n' in metrics
    assert 'chipq_host_devices_outside{pool="lab",host="h2",resource="gpu"} 1\n' in metrics


def test_a_holder_who_came_after_the_last_look_is_seen_and_waited_for(q, lab):
    lab.configure(hosts=["h1"])
    hardware.nvidia(lab["h1"], 1)
    submit_and_hear(q, "but h1 has 1", "--hold", "--gpus=2", "true")
    listed = hardware.gpu_process(lab["h1"], 0, lab["h1"].spawn("sleep", "1000", user=COLLEAGUE))
    job = q.submit("--gpus=1", "true")
    until(lambda: "sleep 1000" in q("why", job).stdout)
    assert q.show(job)["attempts"] == []
    listed.unlink()
    q("wait", job)


def test_a_host_that_hangs_delays_only_its_own_jobs_and_is_used_once_it_is_back(q, lab):
    lab["h1"].cut()
    lab["h3"].stop_sshd()
    assert q("run", "hostname").stdout == "h2\n"
    job = q.submit("--node=h3", "hostname")
    q.await_reason(job, "h3 is down")
    lab["h3"].start_sshd()
    q("wait", job)


def test_a_host_that_has_gone_since_the_last_look_costs_a_job_nothing(q, lab):
    lab.configure(hosts=["h1", "h2"], resources={"gpu": 1})
    until(lambda: states(q) == {"h1": "idle", "h2": "idle"})
    lab["h1"].stop_sshd()
    lab["h1"].drop_connections()
    until(lambda: not any(words[0].startswith("sshd") for words in lab["h1"].processes().values()))
    job = q.ended(q.submit("--gpus=1", "true"))
    assert (job["state"], place(job), job["retries_used"]) == ("succeeded", ["h2"], 0)
    assert 'host="h1",state="down"' in get(q, lab, "/metrics")


def test_a_refused_login_is_told_at_once_and_tried_again_with_the_askers_agent(q, lab):
    lab.configure(hosts=["h1"])
    key = lab.ssh_directory() / "id_ed25519"
    hidden = key.rename(key.with_name("elsewhere"))
    submitted = submit_and_hear(q, "cannot log in to h1", "true")
    until(lambda: "`chipq status` tries it again" in q("why", int(submitted.stdout)).stdout)

    def logins_tried():
        return lab["h1"].disk("/sshd.log").read_text().count("authenticating user")

    tried = until(logins_tried)
    assert "unauthenticated" in get(q, lab, "/v1/status")
    assert logins_tried() == tried

    socket = q.home / "agent"
    lab.run_as_user("ssh-agent", "-a", socket)
    lab.run_as_user("env", f"SSH_AUTH_SOCK={socket}", "ssh-add", hidden)
    q("status", env={"SSH_AUTH_SOCK": str(socket)})
    q("wait", int(submitted.stdout))


def test_the_pool_follows_its_configuration_and_outlives_its_monitor(q, lab):
    lab.configure(hosts=["h1"])
    assert q("run", "hostname").stdout == "h1\n"
    lab.configure(hosts="owner@h2, ssh://owner@h3:22")
    assert q("run", "hostname").stdout in ("h2\n", "h3\n")
    until(lambda: states(q) == {"h2": "idle", "h3": "idle"})
    for pid in children_of(q.server_pid()):
        with contextlib.suppress(OSError):
            if "chipq-worker-ssh" in Path(f"/proc/{pid}/cmdline").read_text():
                kill(pid)
    until(lambda: states(q) == {"h2": "idle", "h3": "idle"})
    assert q("run", "--node=h3", "hostname").stdout == "h3\n"


def test_a_host_or_one_of_its_devices_is_drained_and_put_back(q, lab):
    lab.configure(hosts=["h1", "h2"])
    hardware.nvidia(lab["h1"], 2)
    uuids = hardware.nvidia(lab["h2"], 2)
    hardware.nvidia(q, 2)
    q("drain", "--reason=a new fan", "h1")
    until(lambda: states(q) == {"h1": "drained", "h2": "idle"})
    q("drain", "h2:gpu:0")
    assert "it has gpu, gpu:0, gpu:1" in q.refused("drain", "h2:gpu:7")
    assert "chipq status" in q.refused("drain", "h9")
    q("undrain", "gpu")
    q("server", "stop")

    status = q.json("status")
    assert [(d["target"], d["host"]) for d in status["drains"]] == [
        ("h1", "h1"),
        ("h2:gpu:0", "h2"),
    ]
    assert status["resources"]["gpu"]["free"] == 2
    single = q.ended(q.submit("--gpus=1", "true"))
    assert (place(single), single["attempts"][0]["devices"]) == (["h2"], [uuids[1]])

    pair = q.submit("--gpus=2", "true")
    until(lambda: "a new fan" in q("why", pair).stdout)
    q("undrain", "h1")
    assert place(q.ended(pair)) == ["h1"]
    q("undrain", "h2")
    assert q.json("status")["drains"] == []


def test_a_host_on_which_jobs_fail_that_succeed_elsewhere_is_drained(q, lab):
    lab.configure(hosts=["h1", "h2"])
    broken = ["sh", "-c", '[ "$(hostname)" != h1 ] || exit 7']
    bug = [q.submit(f"--node={host}", "false") for host in ("h1", "h1", "h1", "h2")]
    failed = [q.submit("--node=h1", *broken) for _ in range(3)]
    q("wait", *bug, *failed, code=None)
    assert q.json("status")["drains"] == []

    sound = q.submit("--node=h2", *broken)
    [drain] = until(lambda: q.json("status")["drains"])
    assert (drain["host"], drain["by"]) == ("h1", "chipq")
    for job in failed:
        evidence = f"job {job} (exited with code 7) is like job {sound}, which succeeded on h2"
        assert evidence in drain["reason"]
    assert "`chipq undrain h1`" in q("status").stdout

    # It starts with a clean slate.
    q("undrain", "h1")
    q("run", "--node=h2", *broken)
    assert q.json("status")["drains"] == []


def test_the_last_usable_host_is_not_drained(q, lab):
    lab.configure(hosts=["h1", "h2"])
    script = f'[ "$(hostname)" != h1 ] && until [ -e {lab.shared}/go ]; do sleep 0.05; done'
    sound = q.submit("--node=h2", "sh", "-c", script)
    q.await_state(sound, "running")
    q("drain", "h2")
    q("wait", *(q.submit("sh", "-c", script) for _ in range(3)), code=1)
    (lab.shared / "go").touch()
    q("wait", sound)
    assert [drain["host"] for drain in q.json("status")["drains"]] == ["h2"]
    q("undrain", "h2")
    q("run", "--node=h2", "true")
    until(lambda: states(q) == {"h1": "drained", "h2": "idle"})
