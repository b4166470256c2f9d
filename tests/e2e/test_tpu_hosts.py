"""What libtpu and the frameworks are told of a TPU host's chips, and when those are free."""

import ctypes
import os
import struct

import hardware
import pytest
from harness import BUILD, FOREVER
from rigs.frameworks import activate
from rigs.runtimes import on

IN_OPEN = 0x20
V4, V5E, V6E, TPU7X = "0x005e", "0x0063", "0x006f", "0x0076"
BOUNDS = ["TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_PROCESS_BOUNDS"]
OLD_BOUNDS = ["TPU_CHIPS_PER_HOST_BOUNDS", "TPU_HOST_BOUNDS"]
PEERS = ["10.0.0.2", "10.0.0.3", "10.0.0.4", "10.0.0.5"]
ASK_JAX = """from jax._src.clusters.cloud_tpu_cluster import GkeTpuCluster as tpu
print("RESULT", tpu.is_env_present(), tpu.get_process_id(), tpu.get_process_count())"""
# The detector would otherwise look for chips in the real /sys, and ask the metadata server.
ON_A_TPU = {"JAX_FORCE_TPU_INIT": "1", "MEGASCALE_NUM_SLICES": "1", "MEGASCALE_SLICE_ID": "0"}


def occupy(q, chips):
    q.await_state(q.submit("--tpus", chips, *FOREVER), "running")


def chips(q):
    return q.json("status")["resources"]["tpu"]["devices"]


def values(env, names):
    return [env.get(name) for name in names]


@pytest.mark.parametrize("count", [1, 2, 4])
def test_libtpus_numbers_lead_to_the_files_of_the_jobs_own_chips(q, count):
    nodes = hardware.tpus(q, 8, V6E)
    hardware.write(q, "dev/vfio/vfio")
    as_libtpu_counts = sorted(nodes, key=lambda node: int(node.name))
    ranks = q.env_of("--tpus", count, "--hosts", 8 // count, "--framework=jax")
    for rank, env in enumerate(ranks):
        block = range(rank * count, (rank + 1) * count)
        opened = {as_libtpu_counts[int(n)] for n in env["TPU_VISIBLE_CHIPS"].split(",")}
        assert opened == {nodes[chip] for chip in block}
        assert env["CHIPQ_TPUS"] == ",".join(map(str, block))


def test_chips_with_accel_files_go_by_those(q):
    hardware.tpus(q, 4, V4, vfio=False)
    for slot, number in enumerate([2, 3, 1, 0], 4):
        hardware.write(q, f"sys/bus/pci/devices/0000:00:{slot:02x}.0/accel/accel{number}/dev")
    assert q.env_of("--tpus=2")[0]["TPU_VISIBLE_CHIPS"] == "2,3"


def test_7x_goes_by_numa_node_and_then_by_slot(q):
    hardware.tpus(q, 4, TPU7X, functions=2)
    assert [chip["id"][-2:] for chip in chips(q)] == ["05", "07", "04", "06"]
    ranks = q.env_of("--tpus=2", "--hosts=2", "--framework=jax")
    assert [env["TPU_VISIBLE_CHIPS"] for env in ranks] == ["0,1", "2,3"]
    assert len(ranks[0]["TPU_RUNTIME_METRICS_PORTS"].split(",")) == 4


@pytest.mark.parametrize(
    ("device", "eight"),
    [(V5E, {1: "4,2,1", 2: "4,1,1", 4: "2,1,1"}), (V6E, {1: "4,2,1", 2: "2,2,1", 4: "1,2,1"})],
)
def test_ranks_lie_as_in_the_tests_of_jax(q, device, eight):
    hardware.tpus(q, 8, device)
    blocks = {1: "1,1,1", 2: "1,2,1", 4: "2,2,1"}
    layouts = {(2, 1): "1,2,1", (4, 1): "2,2,1", (2, 2): "2,1,1"}
    layouts |= {(8 // each, each): bounds for each, bounds in eight.items()}
    for (hosts, each), bounds in layouts.items():
        env = q.env_of("--hosts", hosts, "--tpus", each, "--framework=jax")[-1]
        assert values(env, BOUNDS) == values(env, OLD_BOUNDS) == [blocks[each], bounds]


@pytest.mark.frameworks
def test_real_jax_finds_the_ranks_of_a_host(q):
    hardware.tpus(q, 4)
    activate(q, "jax")
    job = ["--tpus=2", "--hosts=2", "--framework=jax", "python", "-c", ASK_JAX]
    output = q("run", *job, env=ON_A_TPU).stdout
    assert "RESULT True 0 2" in output
    assert "RESULT True 1 2" in output


def test_pytorch_xla_is_refused_several_ranks_on_one_host(q):
    hardware.tpus(q, 4)
    for framework in ([], ["--framework=torch-xla"]):
        told = q.refused("run", "--hosts=2", "--tpus=1", *framework, "true")
        assert "PyTorch/XLA cannot have 2 ranks" in told
    assert "one rank with --tpus 2" in told
    assert values(q.env_of("--tpus=2")[0], BOUNDS) == ["1,2,1", "1,1,1"]
    for framework in ("jax", "none"):
        assert f"--framework {framework}" in told
        q("run", "--hosts=2", "--tpus=1", "--framework", framework, "true")
    q.counts(tpu=4)
    q("run", "--hosts=2", "--tpus=1", "true")


def test_shares_have_their_own_port_for_the_store_of_pytorch_xla(q):
    hardware.tpus(q, 4)
    jobs = [q.submit("--tpus=2", "--shell", "echo $MASTER_PORT; exec sleep 1000") for _ in "ab"]
    for job in jobs:
        q.await_log(job, "\n")
    assert len({int(q.logs(job)) for job in jobs}) == 2


@pytest.mark.parametrize("name", ["TPU_PROCESS_BOUNDS", "TPU_HOST_BOUNDS"])
def test_a_job_that_keeps_to_one_host_of_a_pod_has_all_its_chips(q, cloud, name):
    """PyTorch/XLA fills in one chip, and the pod's addresses, for whatever is not set."""
    cloud.become_tpu_vm("pod", "v4-32", 2, PEERS)
    hardware.tpus(q, 4, V4, vfio=False)
    assert "--env TPU_PROCESS_BOUNDS=1,1,1" in q("submit", "--tpus=4", "true").stderr
    [env] = q.env_of("--tpus=4", f"--env={name}=1,1,1")
    assert values(env, BOUNDS) == values(env, OLD_BOUNDS) == ["2,2,1", "1,1,1"]
    assert env["TPU_VISIBLE_CHIPS"] == "0,1,2,3"
    assert values(env, ["CLOUD_TPU_TASK_ID", "TPU_WORKER_ID"]) == ["0", "0"]
    assert env["TPU_PROCESS_ADDRESSES"] == f"127.0.0.1:{env['TPU_PROCESS_PORT']}"


def test_a_layout_of_the_users_own_is_left_alone(q):
    hardware.tpus(q, 4)
    for own in (
        {"TPU_PROCESS_BOUNDS": "1,1,2"},
        {"TPU_HOST_BOUNDS": "1,1,1", "TPU_CHIPS_PER_HOST_BOUNDS": "1,1,1"},
    ):
        [env] = q.env_of("--tpus=4", *(f"--env={name}={value}" for name, value in own.items()))
        assert {name for name in env if "BOUNDS" in name or "VISIBLE" in name} == set(own)


@on("podman")
def test_only_a_container_that_has_every_chip_gets_the_hosts_numbers(q, runtime):
    nodes = hardware.make_real(hardware.tpus(q, 4), ["/dev/null"] * 4)
    occupy(q, 2)

    def visible(*options):
        [env] = q.env_of("--image", runtime.image("busybox"), "--tpus=2", *options)
        return env.get("TPU_VISIBLE_CHIPS")

    assert visible() is None
    assert visible("--framework=torch-xla") == "0,1"
    with runtime.sandbox.devices(*(f"/dev/vfio/{node.name}" for node in nodes)):
        assert visible("--privileged") == "1,3"


def test_a_fence_changes_no_number(lab):
    hardware.make_real(hardware.tpus(lab.q, 2))
    assert lab.first.env_of("--tpus=1")[0]["TPU_VISIBLE_CHIPS"] == "1"


@pytest.mark.parametrize("layout", [{}, {"device": TPU7X, "functions": 2}])
def test_the_next_job_waits_until_a_group_can_be_opened(q, layout):
    node = hardware.tpus(q, 1, **layout)[-1]
    preloaded = {
        "LD_PRELOAD": str(BUILD / "tests/libvfio.so"),
        "ASAN_OPTIONS": q.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    }
    q("server", "start", env=preloaded)
    gate = q.gate()
    first = q.submit("--tpus=1", "--shell", f"{gate.script}; echo busy > {node}")
    second = q.submit("--tpus=1", "true")
    gate.open()
    q("wait", first)
    q.await_reason(second, f"a process that is still exiting, or another user's ({node} is busy)")
    assert q.show(second)["attempts"] == []
    node.write_text("")
    q("wait", second)


def test_the_group_of_a_running_job_is_never_opened(q):
    """The job might be about to open it, and would find it busy."""
    nodes = hardware.tpus(q, 2)
    q.await_state(q.submit("--tpus=1", *FOREVER), "running")
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
        _, free = (libc.inotify_add_watch(events.fileno(), bytes(node), IN_OPEN) for node in nodes)
        q("status")
        q("doctor", code=None)
        q("run", "--tpus=1", "true")
        assert {watch for watch, *_ in struct.iter_unpack("iIII", events.read())} == {free}
