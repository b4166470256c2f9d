"""Finding devices, sharing them out, and leaving alone those that others hold."""

import fcntl
import os

import hardware
import pytest
from harness import FOREVER, Queue, needs_root, until


def devices(q, resource):
    return q.json("status")["resources"].get(resource, {"devices": []})["devices"]


def start_printing(q, variables, *options):
    """Starts a job that stays, and returns what it has in those variables."""
    job = q.submit(*options, "--shell", f'echo "{variables}"; exec sleep 1000')
    q.await_log(job, "\n")
    return q.logs(job).strip()


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        ("TPU v2", {"device": "0x0027", "subsystem": "0x004e", "vfio": False}),
        ("TPU v3", {"device": "0x0027", "subsystem": "0x004f", "vfio": False}),
        ("TPU v4", {"device": "0x005e", "vfio": False}),
        ("TPU v5p", {"device": "0x0062"}),
        ("TPU v5e", {"device": "0x0063"}),
        ("TPU v6e", {"device": "0x006f"}),
        ("TPU 7x", {"device": "0x0076", "functions": 2}),
        ("TPU 8i", {"device": "0x0083", "functions": 2}),
        ("TPU 8t", {"device": "0x007c"}),
    ],
)
def test_tpus_are_found_by_pci_id_with_their_device_files(q, model, layout):
    nodes = hardware.tpus(q, 4, **layout)
    with nodes[-1].open():
        found = devices(q, "tpu")
    assert [(chip["model"], bool(chip["outside"])) for chip in found] == [
        *[(model, False)] * 3,
        (model, True),
    ]


def test_other_cards_under_vfio_are_not_tpus(q):
    hardware.tpus(q, 0)
    hardware.pci_function(q, "0000:00:09.0", "0x10de", "0x0063")
    hardware.write(q, "dev/vfio/7")
    assert set(q.json("status")["resources"]) == {"cpu", "memory"}


def test_jobs_share_a_tpu_host_in_aligned_blocks_with_their_own_ports(q):
    hardware.tpus(q, 8)
    variables = "$TPU_VISIBLE_CHIPS $TPU_CHIPS_PER_PROCESS_BOUNDS $TPU_PROCESS_PORT"
    jobs = [start_printing(q, variables, "--tpus", chips).split() for chips in (1, 2, 4, 1)]
    assert [job[:2] for job in jobs] == [
        ["5", "1,1,1"],
        ["3,6", "1,2,1"],
        ["0,1,4,7", "2,2,1"],
        ["2", "1,1,1"],
    ]
    assert len({int(job[2]) for job in jobs}) == 4
    assert [chip["job_id"] for chip in devices(q, "tpu")] == [1, 4, 2, 2, 3, 3, 3, 3]
    assert "1, 2, 4 or 8" in q.refused("run", "--tpus", 3, "true")


def test_a_whole_tpu_host_keeps_the_platforms_description(q):
    hardware.tpus(q, 4)
    [env] = q.env_of("--tpus", 4, env={"TPU_WORKER_ID": "3", "TPU_VISIBLE_CHIPS": "0"})
    assert (env["TPU_WORKER_ID"], env["PJRT_DEVICE"]) == ("3", "TPU")
    assert not {"TPU_VISIBLE_CHIPS", "TPU_PROCESS_BOUNDS"} & set(env)
    assert os.path.isdir(env["TPU_LOG_DIR"])
    assert q.env_of()[0]["JAX_PLATFORMS"] == "cpu"


def test_gpus_are_given_out_by_number_and_never_twice(q):
    hardware.nvidia(q, 4)
    given = [start_printing(q, "$CUDA_VISIBLE_DEVICES", "--gpus", n) for n in (1, 2, 1)]
    assert given == ["0", "1,2", "3"]
    q.kill_server()
    waiting = q.submit("--gpus", 2, "printenv", "CUDA_VISIBLE_DEVICES")
    q("stop", 1, 3)
    assert q.logs(waiting, "-f") == "0,3\n"


def test_a_job_without_gpus_sees_none_and_ranks_see_their_own(q):
    hardware.nvidia(q, 4)
    q("server", "start")
    assert q.env_of(env={"CUDA_VISIBLE_DEVICES": "0"})[0]["CUDA_VISIBLE_DEVICES"] == ""
    ranks = q.env_of("--gpus", 2, "--hosts", 2)
    assert [env["CUDA_VISIBLE_DEVICES"] for env in ranks] == ["0,1", "2,3"]
    assert {env["CUDA_DEVICE_ORDER"] for env in ranks} == {"PCI_BUS_ID"}


def test_fractions_of_a_gpu_share_one_and_do_not_starve_a_whole(q):
    hardware.nvidia(q, 2)
    script = "echo card $CUDA_VISIBLE_DEVICES; exec sleep 100000"
    jobs = [q.submit("--gpus", n, "--shell", script) for n in (0.5, 0.75, 0.25, 0.5, 1, 0.1)]
    for job, card in zip(jobs, (0, 1, 1, 0), strict=False):
        q.await_log(job, f"card {card}")
    q("stop", jobs[0])
    assert [q.show(job)["state"] for job in jobs[4:]] == ["queued", "queued"]
    q("stop", jobs[1], jobs[2])
    q.await_log(jobs[4], "card 1")
    q.await_log(jobs[5], "card 0")
    assert q.json("status")["resources"]["gpu"]["free"] == 0.4

    hardware.tpus(q, 4)
    for options in (["--gpus=1.5"], ["--gpus=0.5", "--hosts=2"], ["--tpus=0.5"]):
        assert "whole" in q.refused("run", *options, "true")


def test_mig_slices_count_as_gpus(q):
    [_, whole] = hardware.nvidia(q, 2)
    for number in (0, 2):
        hardware.write(q, f"nvml/0/{number}/uuid", f"MIG-{number}")
    assert [gpu["id"] for gpu in devices(q, "gpu")] == ["MIG-0", "MIG-2", whole]


def test_a_broken_driver_is_explained_and_its_repair_is_noticed(q):
    hardware.nvidia(q, 1)
    error = hardware.write(q, "nvml/init_error", 18)
    assert "different versions" in q.refused("run", "--gpus", 1, "true")
    assert "different versions" in q("status").stdout
    error.unlink()
    q("run", "--gpus", 1, "true")


def test_a_gpu_that_fell_off_the_bus_is_left_out(q):
    uuids = hardware.nvidia(q, 2)
    q("server", "start")
    hardware.write(q, "nvml/0/error", 15)
    assert q.env_of("--gpus", 1)[0]["CUDA_VISIBLE_DEVICES"] == uuids[1]
    assert "fallen off the bus" in q.refused("run", "--gpus", 2, "true")


def test_a_configured_count_replaces_discovery(q):
    hardware.nvidia(q, 2)
    assert "now only counted" in q("server", "start", "--resource", "gpu=5").stderr
    assert "CUDA_VISIBLE_DEVICES" not in q.env_of("--gpus", 4.5)[0]
    assert q.show(1)["limits"] == {"gpu": "counted"}


@pytest.mark.parametrize(
    ("unique_ids", "second"), [([0xA1, 0xB2], "GPU-00000000000000b2"), ([0, 0], "1")]
)
def test_amd_gpus_are_found_through_kfd(q, unique_ids, second):
    hardware.amd(q, unique_ids)
    hardware.write(q, f"sys/class/kfd/kfd/proc/{os.getpid()}/vram_1001", 4096)
    hardware.write(q, f"sys/class/kfd/kfd/proc/{os.getpid()}/vram_1002", 0)
    q("server", "start")
    [env] = q.env_of("--gpus", 1, env={"HIP_VISIBLE_DEVICES": "1"})
    assert (env["ROCR_VISIBLE_DEVICES"], env.get("HIP_VISIBLE_DEVICES")) == (second, "0")
    assert f"pid {os.getpid()}" in devices(q, "gpu")[0]["outside"]


def test_ipus_are_found_and_given_out(q):
    nodes = hardware.ipus(q, 12)
    with nodes[1].open():
        assert q.env_of("--ipus", 11)[0]["CHIPQ_IPUS"] == "0,2,3,4,5,6,7,8,9,10,11"


def test_a_device_held_outside_is_not_given_out_and_why_names_the_process(q):
    [node] = hardware.tpus(q, 1)
    q("server", "start")
    with node.open():
        job = q.submit("--tpus", 1, "true")
        assert f"tpu 0 is held outside chipq by pid {os.getpid()} (" in q("why", job).stdout
        follower = q.start("logs", "-f", job)
        assert f"pid {os.getpid()}" in follower.stderr.readline()
    assert follower.wait() == 0
    assert q.show(job)["state"] == "succeeded"


def test_an_outsider_that_takes_a_gpu_during_a_job_is_seen_at_the_hand_over(q):
    hardware.nvidia(q, 1)
    first = q.submit("--gpus", 1, *FOREVER)
    second = q.submit("--gpus", 1, "true")
    q.await_state(first, "running")
    holder = hardware.gpu_process(q, 0, os.getpid())
    q("stop", first)
    until(lambda: f"pid {os.getpid()}" in q.show(second)["reason"])
    assert q.show(second)["attempts"] == []
    holder.unlink()
    q("wait", second)


def test_chipqs_own_job_is_no_outsider(q):
    [node] = hardware.tpus(q, 1)
    first = q.submit("--tpus", 1, "--shell", f"exec 3< {node}; echo open; sleep 1000")
    q.await_log(first, "open")
    second = q.submit("--tpus", 1, "true")
    assert "outside" not in q("why", second).stdout + q("status").stdout
    q("stop", first)
    q("wait", second)


def test_a_live_holder_of_libtpus_lock_is_named(q):
    hardware.tpus(q, 4)
    with hardware.write(q, "tmp/libtpu_lockfile").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        job = q.submit("--tpus", 4, "true")
        reason = q.show(job)["reason"]
        assert f"pid {os.getpid()}" in reason
        assert "libtpu_lockfile" in reason
    q("wait", job)


@needs_root
@pytest.mark.parametrize("may_remove", [True, False])
def test_another_users_stale_libtpu_lock_is_named_and_holds_nobody_up(q, may_remove):
    hardware.tpus(q, 4)
    lock = hardware.write(q, "tmp/libtpu_lockfile")
    lock.parent.chmod(0o1777)
    os.chown(lock, 12345, 12345)
    if not may_remove:
        q.become_another_user()
    result = q("run", "--tpus", 4, "--shell", "echo skip=$ALLOW_MULTIPLE_LIBTPU_LOAD")
    assert all(word in result.stderr for word in ("stale", str(lock), "uid 12345"))
    assert (result.stdout, lock.exists()) == (
        ("skip=\n", False) if may_remove else ("skip=1\n", True)
    )


@needs_root
@pytest.mark.parametrize("options", [[], ["--working-dir=code"]])
def test_a_lock_that_goes_stale_while_a_job_is_first_in_line_is_removed(q, options):
    hardware.tpus(q, 4)
    q.write({"code/train.py": ""})
    gate = q.gate()
    q.await_state(q.submit("--tpus", 4, *gate.command), "running")
    job = q.submit("--tpus", 4, *options, "true")
    until((q.home / f"records/{job}.1").exists, "it to be prepared")
    lock = hardware.write(q, "tmp/libtpu_lockfile")
    os.chown(lock, 12345, 12345)
    gate.open()
    q("wait", job)
    assert not lock.exists()


@pytest.fixture
def other(q):
    """A second queue on the same machine."""
    (q.dir / "other").mkdir()
    other = Queue(q.dir / "other")
    other.env["CHIPQ_SYSROOT"] = str(q.sysroot)
    yield other
    other.close()


def test_another_queues_job_has_its_card_before_it_uses_it(q, other):
    hardware.nvidia(q, 1)
    theirs = other.submit("--gpus=1", *FOREVER)
    other.await_state(theirs, "running")
    job = q.submit("--gpus=1", "true")
    q.await_reason(job, f"chipq job {theirs} (")
    other("stop", theirs)
    assert q.ended(job)["state"] == "succeeded"


def test_two_queues_that_race_for_a_card_take_turns(q, other):
    hardware.nvidia(q, 1)
    script = f"mkdir {q.dir}/card; sleep 0.01; rmdir {q.dir}/card"
    words = ["submit", "--gpus=1", "--shell", script]
    for child in [each.start(*words) for each in (q, other) * 8]:
        assert child.wait() == 0
    for each in (q, other):
        ends = [each.ended(job) for job in range(1, 9)]
        assert {(end["state"], len(end["attempts"])) for end in ends} == {("succeeded", 1)}


def test_a_job_may_run_a_queue_of_its_own_on_its_cards(q):
    hardware.nvidia(q, 1)
    script = f"{q.chipq} run --gpus=1 touch ran; {q.chipq} server stop"
    q("run", "--gpus=1", f"--env=CHIPQ_HOME={q.dir}/inner", "--shell", script)
    assert (q.dir / "ran").exists()
