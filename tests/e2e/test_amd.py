"""AMD's GPUs, on stand-ins for the files of the kernel's compute driver."""

import hardware
import pytest
from harness import FOREVER
from rigs.frameworks import activate
from rigs.runtimes import on

RYZEN, RYZEN_AI, RADEON, MI300 = 100306, 110501, 110000, 90402
LISTS = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"]
ASK_RAY = """import ray
from ray._private.accelerators import AMDGPUAcceleratorManager as amd
print(amd.get_current_process_visible_accelerator_ids())"""


def models(q):
    return [gpu["model"] for gpu in q.json("status")["resources"]["gpu"]["devices"]]


def occupy(q, gpus=1):
    q.await_state(q.submit("--gpus", gpus, *FOREVER), "running")


def lists(q, *options, **more):
    [env] = q.env_of(*options, **more)
    return [env[name] for name in LISTS]


def test_hip_counts_within_what_rocm_shows(q):
    hardware.amd(q, [0, 0, 0])
    occupy(q)
    assert lists(q, "--gpus=2") == ["1,2", "0,1"]
    assert lists(q) == ["", ""]
    stale = {"CUDA_VISIBLE_DEVICES": "0,1,2", "GPU_DEVICE_ORDINAL": "2"}
    assert not set(stale) & set(q.env_of("--gpus=1", env=stale)[0])


@pytest.mark.ray
@pytest.mark.parametrize(("gpus", "seen"), [(0, []), (2, ["0", "1"])])
def test_real_ray_can_be_imported_and_sees_the_jobs_gpus(q, gpus, seen):
    hardware.amd(q, [0xA1, 0xB2, 0xC3])
    activate(q, "ray-2.54")
    occupy(q)
    assert q("run", "--gpus", gpus, "python", "-c", ASK_RAY).stdout == f"{seen}\n"


@pytest.mark.parametrize("integrated", [RYZEN, RYZEN_AI])
def test_an_integrated_gpu_is_passed_over_but_still_counted(q, integrated):
    hardware.amd(q, [0, 0, 0], targets=[RADEON, integrated, RADEON])
    assert models(q) == ["AMD gfx1100"] * 2
    assert lists(q, "--gpus=2") == ["0,2", "0,1"]
    assert "this machine has 2" in q.refused("run", "--gpus=3", "true")


def test_an_integrated_gpu_alone_is_used(q):
    hardware.amd(q, [0], targets=[RYZEN_AI])
    assert models(q) == ["AMD gfx1151"]
    assert lists(q, "--gpus=1") == ["0", "0"]


def test_an_mi300a_is_no_mere_integrated_gpu_and_cards_have_their_names(q):
    names = ["AMD Instinct MI300A", "", "AMD Instinct MI210"]
    hardware.amd(q, [1, 2, 3], targets=[MI300, 90010, 90010], names=names)
    assert models(q) == ["AMD Instinct MI300A", "AMD gfx90a", "AMD Instinct MI210"]


def test_partitions_that_share_a_uuid_go_by_number(q):
    """ROCm takes such a UUID for none of them."""
    names = ["AMD Instinct MI300X"] * 3
    hardware.amd(q, [7, 7, 8], targets=[MI300] * 3, names=names, buses=[5, 5, 6])
    assert models(q) == names
    assert lists(q, "--gpus=2") == ["0,1", "0,1"]
    assert lists(q, "--gpus=1") == ["GPU-0000000000000008", "0"]
    occupy(q, 1)
    assert lists(q, "--gpus=1") == ["0", "0"]


def test_a_card_without_its_file_is_not_counted(q):
    """As in a container that was given only some, while sysfs shows all."""
    hardware.amd(q, [0, 0, 0])
    (q.sysroot / "dev/dri/renderD128").unlink()
    assert len(models(q)) == 2
    assert lists(q, "--gpus=2") == ["0,1", "0,1"]


@on("podman")
def test_a_container_is_shown_its_own_cards_privileged_or_not(q, runtime):
    hardware.amd(q, [0, 0])
    hardware.make_real(sorted(q.sysroot.glob("dev/dri/*")))
    occupy(q)
    job = ["--image", runtime.image("busybox")]
    assert lists(q, *job, "--gpus=1") == ["0", "0"]
    with runtime.sandbox.devices("/dev/dri/renderD128", "/dev/dri/renderD129"):
        assert lists(q, *job, "--gpus=1", "--privileged") == ["1", "0"]
        assert lists(q, *job, "--privileged") == ["", ""]


@pytest.mark.parametrize(("xgmi", "pair"), [(None, "0,2"), ({(1, 3): 200000}, "1,3")])
def test_a_job_gets_the_best_connected_pair(q, xgmi, pair):
    hardware.amd(q, [0] * 4, sockets=[0, 1, 0, 1], xgmi=xgmi)
    assert q.env_of("--gpus=2")[0]["ROCR_VISIBLE_DEVICES"] == pair
