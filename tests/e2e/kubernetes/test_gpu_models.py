"""--gpus MODEL:N as the labels of GKE and of GPU feature discovery."""

import pytest

GKE = "cloud.google.com/gke-accelerator"
PRODUCT = "nvidia.com/gpu.product"


@pytest.fixture
def labelled(cluster):
    cluster.kubectl("label", "node", "node1", f"{GKE}=nvidia-tesla-a100")
    cluster.kubectl("label", "node", "node2", f"{PRODUCT}=NVIDIA-A10")
    yield
    cluster.kubectl("label", "nodes", "--all", f"{GKE}-", f"{PRODUCT}-")


def node_of(q, gke, cluster, model):
    job = gke.submit(f"--gpus={model}:1", "sleep", "100000")
    q.await_state(job, "running")
    name = q.show(job)["attempts"][0]["cluster"]["job"]
    [pod] = cluster.get("pods", "--all-namespaces", f"--selector=job-name={name}")
    q("stop", job)
    return pod["spec"]["nodeName"]


def test_a_model_chooses_the_node_by_either_label(q, gke, cluster, labelled):
    for model, node in {"A100-40GB": "node1", "nvidia-tesla-a100": "node1", "a10": "node2"}.items():
        assert node_of(q, gke, cluster, model) == node
    cluster.kubectl("label", "--overwrite", "node", "node2", f"{PRODUCT}=NVIDIA-H100-80GB-HBM3")
    assert node_of(q, gke, cluster, "H100") == "node2"
    q.await_reason(gke.submit("--gpus=A100-80GB:1", "true"), "a label for the GPU A100-80GB")


def test_the_pools_own_affinity_holds_as_well(q, gke, cluster, namespace, labelled):
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node2"]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    namespace.configure(pod_patch={"spec": {"affinity": {"nodeAffinity": required}}})
    assert node_of(q, gke, cluster, "A10") == "node2"
    q.await_reason(gke.submit("--gpus=A100:1", "true"), "no node matches")


def test_gkes_own_name_is_a_plain_selector_and_the_rest_is_refused(q):
    q.env["PATH"] = str(q.dir / "nothing")
    q.configure_pool("gke", {"engine": "kubernetes", "namespace": "research"})
    job = ["run", "--dry-run", "--pool=gke", "--image=busybox"]
    pod = q.json(*job, "--gpus=nvidia-l4:1", "true")["manifests"][0]["spec"]["template"]["spec"]
    assert (pod["nodeSelector"][GKE], pod.get("affinity")) == ("nvidia-l4", None)
    assert "cannot honour --gpus all" in q.refused(*job, "--gpus=all", "true")
    assert "--resource nvidia.com/mig-1g.5gb=1" in q.refused(*job, "--gpus=1g.5gb:1", "true")
