"""NVIDIA's cards as real machines have them: lost, split, mixed, linked, and with a desktop."""

import json
import os
import shutil

import hardware
import pytest
from harness import FOREVER, until
from rigs.frameworks import activate
from test_devices import devices, start_printing

SEEN = "$CUDA_VISIBLE_DEVICES"
A100 = "NVIDIA A100-SXM4-80GB"
ASK_RAY = """import os, ray
ray.init(num_cpus=2, object_store_memory=80 << 20, include_dashboard=False)

@ray.remote(num_gpus=1)
class Trainer:
    def card(self):
        return os.environ["CUDA_VISIBLE_DEVICES"]

trainers = [Trainer.remote() for _ in range(int(ray.cluster_resources()["GPU"]))]
print("RESULT", *sorted(ray.get([trainer.card.remote() for trainer in trainers])))"""


def name_cards(q, *models):
    uuids = hardware.nvidia(q, len(models))
    for card, model in enumerate(models):
        hardware.write(q, f"nvml/{card}/name", model)
    return uuids


def run_as(q, name):
    """The pid of a process of that name, which ends with the test."""
    program = shutil.copy("/usr/bin/sleep", q.dir / name)
    chipq, q.chipq = q.chipq, program
    child = q.start(100000)
    q.chipq = chipq
    return child.pid


@pytest.mark.parametrize("noticed_by", ["error", "late_error"])
def test_a_lost_card_renumbers_no_other(q, noticed_by):
    uuids = hardware.nvidia(q, 4)
    hardware.write(q, f"nvml/1/{noticed_by}", 15)
    assert [gpu["number"] for gpu in devices(q, "gpu")] == ["0", "2", "3"]
    q("drain", "gpu:2")
    [env] = q.env_of("--gpus", 2)
    assert (env["CHIPQ_GPUS"], env["CUDA_VISIBLE_DEVICES"]) == ("0,3", f"{uuids[0]},{uuids[3]}")
    assert "GPU 1 is left out: it has fallen off the bus" in q("status").stdout


def test_a_job_that_waits_for_a_lost_card_starts_when_that_is_back(q):
    hardware.nvidia(q, 2)
    gate = q.gate()
    q.submit("--gpus", 1, *gate.command)
    q.await_state(1, "running")
    both = q.submit("--gpus", 2, "printenv", "CUDA_VISIBLE_DEVICES")
    lost = hardware.write(q, "nvml/1/error", 15)
    gate.open()
    q.await_reason(both, "no longer fits")
    lost.unlink()
    assert q.logs(both, "-f") == "0,1\n"


def test_a_card_that_is_lost_under_a_job_is_noticed_and_costs_no_other(q):
    uuids = hardware.nvidia(q, 2)
    q.await_state(q.submit("--gpus", 1, *FOREVER), "running")
    hardware.write(q, "nvml/0/late_error", 15)
    assert q.env_of("--gpus", 1)[0]["CUDA_VISIBLE_DEVICES"] == uuids[1]
    assert "GPU 0 is left out" in q("status").stdout


def test_cards_that_the_server_may_not_open_are_not_counted_by_cuda_either(q):
    hardware.nvidia(q, 3)
    hardware.write(q, "nvml/0/error", 4)
    [env] = q.env_of("--gpus", 2)
    assert (env["CHIPQ_GPUS"], env["CUDA_VISIBLE_DEVICES"]) == ("1,2", "0,1")


def test_cards_that_are_not_in_the_order_of_the_bus_go_by_uuid(q):
    uuids = hardware.nvidia(q, 2)
    hardware.write(q, "nvml/0/bus", 200)
    assert start_printing(q, SEEN, "--gpus", 1) == uuids[0]


def test_a_split_card_keeps_its_number_and_is_not_given_for_several(q):
    uuids = hardware.nvidia(q, 4)
    slices = hardware.split(q, 0, [0, 1, 2])
    assert [gpu["number"] for gpu in devices(q, "gpu")] == ["0:0", "0:1", "0:2", "1", "2", "3"]
    assert "only one MIG slice" in q.refused("run", "--gpus", 4, "true")
    assert start_printing(q, f"$CHIPQ_GPUS {SEEN}", "--gpus", 2) == f"1,2 {uuids[1]},{uuids[2]}"

    waiting = q.submit("--gpus", 2, "true")
    assert q.show(waiting)["reason"].startswith("waiting for gpu (whole cards), held by job 1 ")
    assert start_printing(q, f"$CHIPQ_GPUS {SEEN}", "--gpus", 1) == f"0:0 {slices[0]}"
    q("drain", "gpu:0:1")
    assert [gpu["drained"] for gpu in devices(q, "gpu")][:4] == [False, True, False, False]
    q("drain", "gpu:0")
    assert [gpu["drained"] for gpu in devices(q, "gpu")][:4] == [True, True, True, False]
    assert q.json("undrain", "gpu:0", "gpu:0:1")["drains"] == []


def test_a_slice_is_asked_for_by_its_profile(q):
    uuids = name_cards(q, *["NVIDIA A100-SXM4-40GB"] * 2)
    slices = hardware.split(q, 0, [0, 1])
    assert start_printing(q, SEEN, "--gpus", "A100:1") == uuids[1]
    ranks = q.env_of("--gpus", "1g.5gb:1", "--hosts", 2)
    assert [env["CUDA_VISIBLE_DEVICES"] for env in ranks] == slices
    assert "only one" in q.refused("run", "--gpus", "1g.5gb:2", "true")
    ranks = q.env_of("--gpus", 1, "--hosts", 2)
    assert [env["CUDA_VISIBLE_DEVICES"] for env in ranks] == slices
    q("stop", 1)
    assert q.env_of("--gpus=all")[0]["CUDA_VISIBLE_DEVICES"] == uuids[1]
    told = q.refused("run", "--gpus", 1, "true", env={"CUDA_VISIBLE_DEVICES": slices[1]})
    assert "only some of a card's MIG slices" in told


def test_a_desktop_holds_no_card_but_a_trainer_that_renders_does(q):
    hardware.nvidia(q, 1)
    hardware.gpu_process(q, 0, run_as(q, "Xorg"), "G", 273)
    hardware.gpu_process(q, 0, run_as(q, "gnome-remote-desktop-daemon"), "C+G", 596)
    q("run", "--gpus", 1, "true")
    hardware.gpu_process(q, 0, run_as(q, "simulator"), "C+G", 9000)
    assert "(simulator 100000, " in devices(q, "gpu")[0]["outside"]


def test_the_clients_of_mps_hold_a_card_and_its_server_does_not(q):
    hardware.nvidia(q, 1)
    hardware.gpu_process(q, 0, run_as(q, "nvidia-cuda-mps-server"), "C", 30)
    q("run", "--gpus", 1, "true")
    hardware.gpu_process(q, 0, run_as(q, "client"), "M+C", 400)
    assert "(client 100000, " in devices(q, "gpu")[0]["outside"]


def test_a_holder_is_found_among_a_hundred_that_do_not_count(q):
    hardware.nvidia(q, 1)
    for number in range(100):
        hardware.gpu_process(q, 0, run_as(q, f"tab{number}"), "C+G", 10)
    hardware.gpu_process(q, 0, os.getpid())
    assert f"pid {os.getpid()} " in devices(q, "gpu")[0]["outside"]


def test_a_pool_names_more_programs_that_hold_nothing(q):
    hardware.nvidia(q, 1)
    hardware.gpu_process(q, 0, run_as(q, "ollama"))
    job = q.submit("--gpus", 1, "true")
    q.await_reason(job, "(ollama 100000, ")
    q.configure(ignore_processes="/usr/bin/ollama")
    assert "not the name of a program" in q.refused("status")
    q.configure(ignore_processes=["llama", "ollama"])
    q("status")
    q("wait", job)


def test_a_server_in_an_allocation_keeps_to_its_cards(q):
    hardware.nvidia(q, 4)
    q.env["CUDA_VISIBLE_DEVICES"] = "2,3"
    assert "has started with CUDA_VISIBLE_DEVICES=2,3" in q("ls").stderr
    assert [start_printing(q, SEEN, "--gpus", 1) for _ in range(2)] == ["2", "3"]
    said = "the server was started with CUDA_VISIBLE_DEVICES=2,3, so it uses 2 of the 4 GPUs"
    assert said in q.refused("run", "--gpus", 3, "true")
    assert said in q("why", q.submit("--gpus", 1, "true")).stdout
    q("stop", 3)
    [note] = [line for line in q("status").stdout.splitlines() if said in line]

    q.env["PATH"] += f":{q.chipq.parent}"
    chipq, q.chipq = q.chipq, "/bin/sh"
    q("-ec", note.partition("for all of them: ")[2])
    q.chipq = chipq
    assert [gpu["job_id"] for gpu in devices(q, "gpu")] == [None, None, 1, 2]


def test_a_server_that_is_shown_no_card_shows_its_jobs_none(q):
    hardware.nvidia(q, 2)
    q("server", "start", env={"CUDA_VISIBLE_DEVICES": ""})
    assert q.env_of()[0]["CUDA_VISIBLE_DEVICES"] == ""
    assert "uses 0 of the 2 GPUs" in q.refused("run", "--gpus", 1, "true")


def test_one_command_that_hides_the_cards_does_not_hide_them_from_the_server_it_starts(q):
    hardware.nvidia(q, 2)
    q("run", "true", env={"CUDA_VISIBLE_DEVICES": ""})
    q("run", "--gpus", 2, "true")


def test_a_submitters_narrower_list_is_honoured(q):
    uuids = hardware.nvidia(q, 4)
    q("server", "start")
    script = f"echo {SEEN}; exec sleep 1000"
    for job, listed in enumerate(["3, 2,-1,0", uuids[3][:12]], 1):
        q.submit("--gpus", 1, "--shell", script, env={"CUDA_VISIBLE_DEVICES": listed})
        q.await_log(job, f"{job + 1}\n")
    waiting = q.submit("--gpus", 1, "--shell", script, env={"CUDA_VISIBLE_DEVICES": "2,3"})
    assert start_printing(q, SEEN, "--gpus", 1) == "0"
    q("server", "stop")
    reason = q.show(waiting)["reason"]
    assert reason.startswith("waiting for gpu (number 2 or 3), held by job 1 ")
    assert "job 4" not in reason
    q("stop", 2)
    q.await_log(waiting, "3\n")

    for listed in ("", "-1", "7"):
        told = q.refused("run", "--gpus", 1, "true", env={"CUDA_VISIBLE_DEVICES": listed})
        assert "unset CUDA_VISIBLE_DEVICES" in told
    told = q.refused("run", "--gpus", 2, "true", env={"CUDA_VISIBLE_DEVICES": "1"})
    assert "needs 2 gpu (number 1), but this machine has 1 of those" in told


def test_a_job_that_submits_another_does_not_keep_it_to_its_own_cards(q):
    hardware.nvidia(q, 2)
    inner = [q.chipq, "run", "--gpus", 1, "printenv", "CUDA_VISIBLE_DEVICES"]
    assert q("run", "--gpus", 1, *inner).stdout.splitlines()[-1] == "1"
    assert q("run", *inner).stdout.splitlines()[-1] == "0"


def test_status_shows_every_job_that_shares_a_card(q):
    hardware.nvidia(q, 1)
    for share, name in [(0.5, "a"), (0.25, "b")]:
        q.await_state(q.submit("--gpus", share, "--name", name, *FOREVER), "running")
    assert "job 1 (a) has 0.5, job 2 (b) has 0.25\n" in q("status").stdout
    assert devices(q, "gpu")[0]["jobs"] == [
        {"id": 1, "name": "a", "share": 0.5},
        {"id": 2, "name": "b", "share": 0.25},
    ]


def test_a_model_is_waited_for_without_holding_up_the_others(q):
    name_cards(q, "NVIDIA A10", A100, "NVIDIA GeForce RTX 4090", A100)
    assert start_printing(q, SEEN, "--gpus", "a100:2") == "1,3"
    waiting = q.submit("--gpus", "A100-80GB:1", "printenv", "CUDA_VISIBLE_DEVICES")
    assert start_printing(q, SEEN, "--gpus", "RTX4090:0.5") == "2"
    assert start_printing(q, SEEN, "--gpus", 1) == "0"
    told = q("why", waiting).stdout
    assert "waiting for gpu (A100-80GB), held by job 1 (echo)\n" in told
    q("stop", 1)
    assert q.logs(waiting, "-f") == "1\n"

    told = q.refused("run", "--gpus", "A10:2", "true")
    assert "needs 2 gpu (A10), but this machine has 1 of those" in told
    assert f"it has 1 x NVIDIA A10, 2 x {A100}, 1 x NVIDIA GeForce RTX 4090" in told
    q.counts(gpu=4)
    assert "only counted" in q.refused("run", "--gpus", "A100:1", "true")


@pytest.mark.parametrize(("limit", "state"), [([], "queued"), (["--timeout=5h"], "running")])
def test_backfill_looks_only_at_the_jobs_that_want_the_same_cards(q, limit, state):
    name_cards(q, A100, A100, "Tesla T4")
    q.configure(resources={"cpu": 8}, backfill=True)
    q.await_state(q.submit("--gpus=A100:1", *limit, *FOREVER), "running")
    other_limit = "--timeout=10m" if limit else "--timeout=5h"
    q.await_state(q.submit("--gpus=T4:1", other_limit, *FOREVER), "running")
    q.submit("--gpus=T4:1", "true")
    q.submit("--gpus=A100:2", "true")
    jobs = [q.submit(f"--gpus={gpus}", "--timeout=4h", *FOREVER) for gpus in ("A100:1", 1)]
    q("status")
    q.await_state(jobs[0], state)
    assert q.show(jobs[1])["state"] == "queued"


def test_all_is_counted_at_submission(q):
    assert "has 0" in q.refused("run", "--gpus", "all", "true")
    name_cards(q, "Tesla T4", A100, A100, "Tesla T4")
    for options, seen in [
        (["--gpus=all"], ["0,1,2,3"]),
        (["--gpus=A100:all"], ["1,2"]),
        (["--gpus=all", "--hosts=2"], ["0,1", "2,3"]),
    ]:
        assert [env["CUDA_VISIBLE_DEVICES"] for env in q.env_of(*options)] == seen
    assert [job["resources"]["gpu"] for job in q.json("ls")] == [4, 2, 4]
    [env] = q.env_of("--gpus=all", env={"CUDA_VISIBLE_DEVICES": "0,2"})
    assert (env["CUDA_VISIBLE_DEVICES"], env["PET_NPROC_PER_NODE"]) == ("0,2", "2")
    q.counts(gpu=3)
    assert q.env_of("--gpus=all")[0]["PET_NPROC_PER_NODE"] == "3"


def test_a_job_gets_cards_that_are_linked_and_single_jobs_leave_a_pair_whole(q):
    hardware.nvidia(q, 6)
    for card, peer in enumerate([3, 4, 5, 0, 1, 2]):
        hardware.write(q, f"nvml/{card}/nvlinks", f"{peer} " * 4)
    given = [start_printing(q, SEEN, "--gpus", n) for n in (2, 1, 1, 2)]
    assert given == ["0,3", "1", "4", "2,5"]


def on_two_sockets(q):
    """Four cards. Returns the cores of each socket."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2 or len(cores) < os.cpu_count():
        pytest.skip("needs two cores or more, and no taskset")
    sockets = [cores[: len(cores) // 2], cores[len(cores) // 2 :]]
    hardware.nvidia(q, 4)
    for card in range(4):
        hardware.on_socket(q, card, card // 2, sockets[card // 2])
    return sockets


def cores_and_threads(q, *options, **more):
    script = """import json, os
print(json.dumps([sorted(os.sched_getaffinity(0)), os.getenv("OMP_NUM_THREADS")]))"""
    return json.loads(q("run", *options, "/usr/bin/python3", "-c", script, **more).stdout)


def test_a_job_gets_cards_of_one_socket_and_runs_on_its_cores(q):
    first, second = on_two_sockets(q)
    q.configure()
    every = first + second
    assert cores_and_threads(q, "--gpus", 4) == [every, None]
    q.await_state(q.submit("--gpus", 1, *FOREVER), "running")
    assert start_printing(q, SEEN, "--gpus", 2) == "2,3"
    q("stop", 3)
    assert cores_and_threads(q, "--gpus", 2) == [second, str(max(len(every) // 4, 1))]
    assert cores_and_threads(q, "--gpus", 2, "--cpus", len(every))[0] == every


def test_the_users_own_cores_and_threads_win(q):
    _, second = on_two_sockets(q)
    q("server", "start")
    assert cores_and_threads(q, "--gpus", 1, "--env", "OMP_NUM_THREADS=7")[1] == "7"
    q.prefix = ["taskset", "-c", str(second[0])]
    assert cores_and_threads(q, "--gpus", 1, env={"OMP_NUM_THREADS": "5"}) == [second[:1], "5"]


def test_threads_follow_a_share_of_counted_devices_too(q):
    q.configure(resources={"tpu": 2})
    cores = q.json("status")["resources"]["cpu"]["total"]
    assert q.env_of("--tpus", 1)[0]["OMP_NUM_THREADS"] == str(max(int(cores) // 2, 1))
    assert "OMP_NUM_THREADS" not in q.env_of("--tpus", 2)[0] | q.env_of()[0]


def test_a_dead_job_that_the_driver_still_lists_is_waited_out(q):
    hardware.nvidia(q, 1)
    gate = q.gate()
    q.await_state(q.submit("--gpus", 1, *gate.command), "running")
    job = q.submit("--gpus", 1, "touch", "ran")
    entry = hardware.gpu_process(q, 0, os.getpid())
    gate.open()
    q.await_reason(job, f"pid {os.getpid()}")
    entry.unlink()
    until((q.dir / "ran").exists, "it to start with nobody asking")


@pytest.mark.ray
def test_real_ray_in_a_job_shares_out_only_the_jobs_cards(q):
    hardware.nvidia(q, 4)
    activate(q, "ray-2.54")
    q.await_state(q.submit("--gpus", 1, *FOREVER), "running")
    assert "RESULT 1 2\n" in q("run", "--gpus", 2, "python", "-c", ASK_RAY).stdout


@pytest.mark.frameworks
@pytest.mark.parametrize("has_lost_card", [False, True])
def test_real_pytorch_counts_the_jobs_cards(q, has_lost_card):
    hardware.nvidia(q, 4)
    activate(q, "torch")
    hardware.write(q, "nvml/0/late_error", 15 if has_lost_card else 0)
    q("drain", "gpu:1")
    script = "import torch; print(torch.cuda._device_count_nvml())"
    assert q("run", "--gpus", 2, "python", "-c", script).stdout == "2\n"
