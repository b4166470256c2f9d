"""A pool that is a TPU slice. Its hosts and their sshd are real; Google and the chips are not."""

import json
import re
import shlex

import pytest
from harness import FOREVER, ROOT, until
from rigs.frameworks import STAY_HOME
from rigs.ssh_hosts import COLLEAGUE, OWNER, empty
from rigs.tpu_slice import NAME

WHERE = ["sh", "-c", "echo $CHIPQ_RANK $(hostname) $(id -un)"]


def whereabouts(q, *options):
    job = q.submit(*options, *WHERE)
    assert q.ended(job)["state"] == "succeeded"
    return [q.logs(job, "--rank", rank).strip() for rank in range(q.show(job)["hosts"])]


def test_a_job_takes_the_whole_slice_in_the_order_of_its_workers(q, pod):
    pod.create(["h2", "h1"], networks=2)
    assert whereabouts(q) == [f"0 h2 {OWNER}", f"1 h1 {OWNER}"]
    assert pod.key.stat().st_mode & 0o777 == 0o600

    inside = ",".join(map(pod.inside, pod.hosts))
    for rank, env in enumerate(q.env_of()):
        assert env["TPU_WORKER_ID"] == env["CHIPQ_TPU_WORKER"] == str(rank)
        assert env["TPU_WORKER_HOSTNAMES"] == env["CHIPQ_TPU_PEERS"] == inside
        assert (env["TPU_ACCELERATOR_TYPE"], env["PJRT_DEVICE"]) == ("v4-16", "TPU")
        assert env["JAX_COORDINATOR_ADDRESS"].startswith(f"{pod.inside(pod.hosts[0])}:")
        assert env["CHIPQ_TPUS"] == "0,1,2,3"
        assert not {"TPU_PROCESS_BOUNDS", "TPU_VISIBLE_CHIPS", "MASTER_ADDR"} & set(env)

    # Another listing changes nothing at Google, and needs no other connection.
    logins = [host.logins() for host in pod.hosts]
    q.kill_server()
    assert len(whereabouts(q, "--tpu=v4-16")) == 2
    assert len(pod.changes()) == 1
    assert [host.logins() for host in pod.hosts] == logins


def test_chips_that_are_not_recognised_are_counted_by_googles_word(q, pod):
    pod.create()
    for host in pod.hosts:
        empty(host.sysroot)
    first = q.submit(*FOREVER)
    q.await_state(first, "running")
    second = q.submit("printenv", "TPU_WORKER_ID")
    q.await_reason(second, f"job {first}")
    q("stop", first)
    q("wait", second)
    assert [q.logs(second, "--rank", rank) for rank in (0, 1)] == ["0\n", "1\n"]


def test_a_job_on_one_host_stands_alone_and_other_parts_are_refused(q, pod):
    pod.create(["h1", "h2", "h3"])
    for options, chips in [
        ("--hosts=1", "2,2,1"),
        (f"--node={NAME}-w2", "2,2,1"),
        ("--tpus=1", "1,1,1"),
    ]:
        [env] = q.env_of(options)
        assert (env["TPU_PROCESS_BOUNDS"], env["TPU_CHIPS_PER_PROCESS_BOUNDS"]) == ("1,1,1", chips)
        assert env["TPU_WORKER_ID"] == "0" and "," not in env["TPU_WORKER_HOSTNAMES"]
    assert [env["JAX_PLATFORMS"] for env in q.env_of("--hosts=2", "--tpus=0")] == ["cpu"] * 2

    # Several hosts, each by itself.
    for env in q.env_of("--hosts=2", "--env=TPU_PROCESS_BOUNDS=1,1,1"):
        assert (env["TPU_WORKER_ID"], env["TPU_WORKER_HOSTNAMES"]) == ("0", "localhost")

    assert "would hang unless it had them all" in q.refused("submit", "--hosts=2", "true")
    assert "would hang" in q.refused("submit", "--hosts=3", "--tpus=2", "true")
    assert "is a v4-24, not a v4-32" in q.refused("submit", "--tpu=v4-32", "true")


def test_os_login_takes_the_key_that_is_there_and_is_waited_for(q, pod):
    pod.cloud.project_metadata["enable-oslogin"] = "TRUE"
    pod.cloud.posix_user = COLLEAGUE
    pod.lags = True
    pod.create()
    key = (pod.lab.dir / "key").read_text()
    q.write({".ssh/google_compute_engine": key})
    pod.key.chmod(0o600)

    run = q.start("run", *WHERE)
    until(lambda: "authenticating user" in pod.hosts[0].disk("/sshd.log").read_text(), "a refusal")
    pod.learn_keys()
    assert run.wait() == 0
    assert q.logs(1, "--rank", 1) == f"1 h1 {COLLEAGUE}\n"
    assert "cannot log in" not in q.read("home/chipqd.log")
    assert pod.key.read_text() == key
    assert [request.method for request in pod.changes()] == ["POST"]


def test_hosts_without_external_addresses_are_reached_through_iap(q, pod):
    pod.create(reach="iap")
    assert len(whereabouts(q)) == 2
    place = f"--project={pod.cloud.project} --zone={pod.cloud.zone} --verbosity=warning"
    assert set(pod.gcloud.calls) == {
        f"compute start-iap-tunnel t1v-n-5f3a9c1e-{name} 22 --listen-on-stdin {place}"
        for name in ("h1", "h2")
    }


def test_the_pool_may_say_how_its_hosts_are_reached(q, pod):
    pod.create(["h1"], reach="internal")
    # ssh would split the path of a key there, and expand the %d.
    q.write({"my 100%d home/.profile": ""})
    q.env |= {"CLOUDSDK_CONFIG": f"{q.dir}/.config/gcloud", "HOME": f"{q.dir}/my 100%d home"}
    pod.configure(connect="external")
    job = q.submit(*WHERE)
    until(lambda: "has no external addresses" in q("why", job).stdout, "the reason")
    pod.configure(connect="internal")
    assert len(whereabouts(q)) == 1
    assert q.ended(job)["state"] == "succeeded"
    assert pod.gcloud.calls == []


def test_a_host_with_another_key_than_google_gives_is_refused(q, pod):
    pod.create(["h1"])
    whereabouts(q)
    pod.hosts[0].change_key()
    pod.hosts[0].drop_connections()
    job = q.submit(*WHERE)
    until(lambda: "host key has changed" in q("why", job).stdout, "the reason")
    assert pod.hosts[0].logins() == 1
    pod.publish_keys()
    assert q.ended(job)["state"] == "succeeded"


def test_without_guest_attributes_the_user_has_to_accept_the_key(q, pod):
    pod.cloud.hides_guest_attributes = True
    pod.create(["h1"])
    job = q.submit(*WHERE)
    cure = until(lambda: re.search("yourself: ssh (.*)", q("why", job).stdout), "the cure")
    assert "compute.disableGuestAttributesAccess violated" in cure.string
    assert pod.hosts[0].logins() == 0
    # In place of the user's "yes".
    pod.lab.ssh("-oStrictHostKeyChecking=accept-new", *shlex.split(cure[1]))
    assert q.ended(job)["state"] == "succeeded"


def test_the_default_holds_while_the_slice_is_away(q, pod):
    message = q.refused("submit", *WHERE)
    assert f"there is no TPU named {NAME}" in message and "--tpu v4-32" in message
    misfit = q.submit("--tpu=v4-8", *WHERE)

    pod.cloud.queue_tpu(NAME, type="v4-16")
    queued = q.submit(*WHERE)
    q.await_reason(queued, "is queued, and waits for capacity")
    pod.cloud.add_tpu(NAME, "PREEMPTED", "v4-16")
    q.await_reason(misfit, f"waiting for the TPU {NAME}, which was preempted")
    preempted = q.submit(*WHERE)

    q("server", "stop")
    pod.cloud.api_enabled = False
    remembered = q.submit(*WHERE)
    pod.create()
    pod.cloud.api_enabled = True
    for job in map(q.ended, (queued, preempted, remembered)):
        assert (job["state"], job["hosts"]) == ("succeeded", 2)
    assert "is a v4-16, not a v4-8" in q.ended(misfit)["reason"]
    assert "cannot start jobs" not in q.read("home/chipqd.log")


RESUME = """
cd "$CHIPQ_JOB_DIR"
if [ -e checkpoint ]; then echo "$(hostname) resumes from $(cat checkpoint)"; exit; fi
[ "$CHIPQ_RANK" != 0 ] || echo "step 7" > checkpoint
sleep 600
"""


def test_a_preempted_slice_is_recovered_and_the_job_goes_on_from_its_checkpoint(q, pod):
    gate = q.gate()
    pod.configure(recover=f"echo $CHIPQ_TPU_STATE $CHIPQ_TPU_TYPE > asked; {gate.script}")
    pod.create(["h2", "h1"])
    job = q.submit("sh", "-c", RESUME)
    until(lambda: q.read(f"home/jobs/{job}/checkpoint"), "the checkpoint to come home")

    pod.preempt()
    assert until(lambda: q.read("asked"), "recover") == "PREEMPTED v4-16\n"
    pod.create(["h3", "h2"])
    q.await_reason(job, "on which `recover` is still at work")
    gate.open()

    ended = q.ended(job)
    assert (ended["state"], ended["preemptions"]) == ("succeeded", 1)
    assert f"lost the TPU {NAME}, which was preempted" in json.dumps(ended)
    assert [q.logs(job, "--rank", rank).splitlines()[-1] for rank in range(2)] == [
        f"{name} resumes from step 7" for name in ("h3", "h2")
    ]
    [known_hosts] = (q.home / "known_hosts").iterdir()
    assert set(re.findall(r"^tpu\.(\d+)", known_hosts.read_text(), re.M)) == {pod.node["id"]}


def test_a_slice_that_was_made_anew_or_repaired_unseen_is_a_preemption_too(q, pod):
    pod.configure(lease="3s")
    pod.create(["h1"])
    job = q.submit("sh", "-c", 'echo on $(hostname); [ "$CHIPQ_ATTEMPT" -gt 2 ] || sleep 600')
    q.await_log(job, "on h1")
    # Google is asked only once the host is silent.
    pod.create(["h2"])
    pod.lab["h1"].power_off()
    q.await_log(job, "on h2")
    pod.create(["h3"], id=pod.node["id"])
    pod.lab["h2"].stop_sshd()
    pod.lab["h2"].drop_connections()
    pod.lab["h2"].power_off()

    ended = q.ended(job)
    assert (ended["state"], ended["preemptions"]) == ("succeeded", 2)
    for fate in ("was made anew", "was restarted on other hosts"):
        assert f"lost the TPU {NAME}, which {fate}" in json.dumps(ended)
    assert "on h3" in q.logs(job)


@pytest.mark.frameworks
@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_training_outlasts_a_killed_server_a_cut_link_and_a_reboot(q, pod, framework):
    gates = pod.lab.shared
    path = f"{pod.lab.environment(framework)}/bin:$PATH"
    # The chips are stand-ins, so the hosts compute on their CPUs.
    login = STAY_HOME | {"GATES": gates, "PATH": path, "JAX_PLATFORMS": "cpu"}
    pod.create(["h2", "h1"])
    for host in pod.hosts:
        host.write({".profile": "".join(f"export {k}={v}\n" for k, v in login.items())})
    trainers = ROOT / "tests/trainers"
    q.write({"project/train.py": (trainers / f"{framework}_on_slice.py").read_text()})
    q.write({"project/slice_steps.py": (trainers / "slice_steps.py").read_text()})
    results = q.home / "jobs/1"

    def take_step(step):
        (gates / str(step)).touch()
        until(lambda: len(list(gates.glob(f"done.*.{step}"))) == 2 or run.poll(), f"step {step}")
        assert not run.returncode, run.communicate()

    run = q.start("run", "--pool", "pod", "--", "python", "train.py", cwd=q.dir / "project")
    take_step(1)
    q.kill_server()
    take_step(2)
    q.await_log(1, "has done step 2")

    pod.hosts[0].cut()
    take_step(3)
    pod.hosts[0].drop_connections()
    pod.hosts[0].mend()
    until(lambda: '"step": 3' in q.read(results / "checkpoint.json"), "the checkpoint")
    until(lambda: q.logs(1).count("has done step 3") == 2, "both logs")
    assert len(q.show(1)["attempts"]) == 1

    pod.hosts[1].reboot()
    until(lambda: len(q.show(1)["attempts"]) == 2, "the second attempt")
    take_step(4)
    output, errors = run.communicate()
    assert run.returncode == 0, output + errors
    assert output.count("begins after step 0") == output.count("begins after step 3") == 2
    assert output.count("has done step") == 2 * 4
    # Each step halves the distance to the mean of the two ranks' targets.
    assert json.loads(q.read(results / "model.json")) == {"step": 4, "weight": 4 - 4 / 2**4}
