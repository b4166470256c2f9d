"""Order on a cluster, and why a job waits or is refused there."""

import time

import pytest
from harness import FOREVER, until
from rigs.namespace import manifest


def quota(namespace, **hard):
    namespace.create(manifest("v1", "ResourceQuota", "quota", spec={"hard": hard}))
    until(lambda: namespace.get("quota", "quota")["status"], "the quota to count")


def test_jobs_wait_for_chips_in_order_and_an_earlier_one_takes_the_turn(q, gke):
    holder = gke.submit("--tpu=v4-16", *FOREVER)
    q.await_state(holder, "running")
    first = gke.submit("--tpus=4", "true")
    small = gke.submit("true")
    q.await_reason(first, "waiting for a node with enough free TPU chips: each host needs 4")
    assert q.show(first)["attempts"][0]["phase"] == "placing"
    assert "Insufficient google.com/tpu" in q("why", first).stdout
    assert f"waiting for the pool gke to place job {first}" in q.show(small)["reason"]
    assert q("run", "--pool=local", "echo", "here").stdout == "here\n"

    urgent = gke.submit("--tpu=v4-16", "--priority=1", "true")
    q.await_reason(urgent, "TPU chips")
    assert (q.show(first)["state"], q.show(first)["attempts"]) == ("queued", [])
    q("stop", holder)
    q("wait", urgent, first, small)
    starts = [q.show(job)["attempts"][0]["started_at"] for job in (urgent, first, small)]
    assert starts == sorted(starts)


def test_max_unplaced_lets_a_job_past_one_that_no_node_matches(q, gke, namespace):
    namespace.configure(max_unplaced=2)
    run = q.start("run", *gke.options(), "--tpu=v5p-8", "true")
    assert any("no node matches" in line and "tpu-v5p-slice" in line for line in run.stderr)
    gke.run("true")
    assert [pool.get("unplaced") for pool in q.json("status")["pools"]] == [None, 1]
    q("stop", 1)
    assert q.show(1)["state"] == "stopped"


def test_a_partly_placed_gang_gives_its_nodes_back_and_keeps_its_place(q, gke, namespace):
    namespace.configure(placement_timeout="1s")
    holder = gke.submit("--tpus=4", *FOREVER)
    q.await_state(holder, "running")
    gang = gke.submit("--tpu=v4-16", "sh", "-c", "echo attempt $CHIPQ_ATTEMPT")
    q.await_reason(gang, "1 of 2 hosts placed; waiting for a node with enough free TPU chips")
    later = gke.submit("true")

    # Another user's pod, which can start only on the node that the gang is holding.
    main = {"name": "c", "image": gke.publish("busybox"), "command": ["true"]}
    main["resources"] = {"limits": {"google.com/tpu": 4}}
    spec = {"containers": [main], "restartPolicy": "Never"}
    namespace.create(manifest("v1", "Pod", "other", spec=spec))
    until(lambda: namespace.get("pod", "other")["status"]["phase"] == "Succeeded", "the other pod")
    namespace.kubectl("delete", "pod", "other")
    assert q.show(later)["state"] == "queued"

    namespace.configure()
    q("status")
    q("stop", holder)
    q("wait", gang, later)
    assert sorted(q.logs(gang).splitlines()) == ["[rank 0] attempt 1", "[rank 1] attempt 1"]
    assert q.show(gang)["preemptions"] == 0


def test_a_full_quota_is_waited_out(q, gke, namespace):
    quota(namespace, pods="0")
    job = gke.submit("true")
    q.await_reason(job, "waiting for the namespace's quota")
    assert "limited: pods=0" in q("why", job).stdout
    namespace.kubectl("delete", "quota", "quota")
    q("wait", job)


def test_what_can_never_start_fails_with_its_cause(q, cluster, gke, namespace):
    absent = ["--image", f"{cluster.registry}/absent:1", "true"]
    assert "manifest unknown" in q("run", *absent, code=125).stderr
    pull = q("run", "--entrypoint=", *absent, code=125).stderr
    assert f"the node cannot pull {cluster.registry}/absent:1" in pull
    assert "not found" in pull

    namespace.configure(pod_patch={"spec": {"hostIPCC": True}})
    assert 'unknown field "spec.template.spec.hostIPCC"' in gke.run("true", code=125).stderr
    namespace.configure(service_account="nobody")
    assert 'serviceaccount "nobody" not found' in gke.run("true", code=125).stderr
    q.configure_pool("gke", {"engine": "kubernetes", "namespace": "default"})
    assert "kubernetes-role.yaml" in gke.run("true", code=125).stderr


def test_a_missing_claim_and_a_missing_driver_are_named(q, gke, namespace):
    namespace.configure(max_unplaced=2)
    claim = gke.submit("--mount=pvc://absent:/data", "true")
    bucket = gke.submit("--mount=gs://bucket:/data", "true")
    q.await_reason(claim, "waiting for a volume claim")
    q.await_reason(bucket, "no Cloud Storage FUSE driver")
    assert "GcsFuseCsiDriver" in q.show(bucket)["remedy"]


def announce(namespace, pod, reason, at):
    """As an autoscaler does."""
    about = {"kind": "Pod", "namespace": namespace.name, "name": pod}
    event = {"involvedObject": about, "reason": reason, "message": reason}
    stamp = f"2030-01-01T00:00:0{at}Z"
    namespace.create(manifest("v1", "Event", f"{pod}.{at}", lastTimestamp=stamp, **event))


@pytest.mark.parametrize("reason", ["TriggeredScaleUp", "Nominated"])
def test_a_gang_keeps_its_nodes_while_the_cluster_adds_the_rest(q, gke, namespace, reason):
    def unplaced():
        pods = namespace.get("pods", "--field-selector=spec.nodeName=")
        stuck = [pod for pod in pods if pod["status"].get("conditions")]
        return stuck[0]["metadata"]["name"] if stuck else None

    def outlasts_both_timeouts():
        """A slow machine may tell a gang too late, and then tells the next."""
        pod = until(unplaced, "a pod without a node")
        if pod not in told:
            announce(namespace, pod, reason, 1)
            told[pod] = time.monotonic()
        return time.monotonic() - told[pod] > 9 and pod

    told = {}
    holder = gke.submit("--tpus=4", *FOREVER)
    q.await_state(holder, "running")
    namespace.configure(placement_timeout="4s", gather_timeout="4s", lease="1m")
    gang = gke.submit("--tpu=v4-16", "true")
    pod = until(outlasts_both_timeouts, "a gang that keeps its node")
    if reason == "TriggeredScaleUp":
        announce(namespace, pod, "FailedScaleUp", 2)
        until(lambda: unplaced() != pod, "the gang to give its node back")
    q("stop", holder)
    q("wait", gang)


def test_a_job_that_no_node_matches_can_be_updated(q, gke):
    job = gke.submit("--node-selector=pool=misspelt", "true")
    q.await_reason(job, "no node matches")
    q("update", job, "--unset=node-selector")
    q("wait", job)
    assert len(q.show(job)["attempts"]) == 1
