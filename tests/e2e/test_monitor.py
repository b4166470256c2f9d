"""The one process that has the drivers open, and what happens when a driver misbehaves."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import hardware
import pytest
from harness import BUILD, FOREVER, PYTHON, children_of, is_alive, kill, parent_of, until


def openings(q):
    """The pid of each process that has started NVIDIA's library."""
    return [int(pid) for pid in q.read("sysroot/nvml/opened").split()]


def hold_gpu(q, *options, name="gate"):
    gate = q.gate(name)
    q.await_state(q.submit("--gpus=1", *options, *gate.command), "running")
    return gate


def own_library(q):
    library = q.dir / "lib/libnvidia-ml.so.1"
    library.parent.mkdir()
    shutil.copy(BUILD / "tests" / library.name, library)
    q.env["LD_LIBRARY_PATH"] = str(library.parent)
    return library


def stays_asleep(pids):
    def wakings():
        files = [file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/status")]
        return re.findall(r"ctxt_switches:\s+(\d+)", "".join(file.read_text() for file in files))

    before = wakings()
    subprocess.run(["sleep", "2.5"], check=True)  # it is about what does not happen
    return wakings() == before


def test_the_driver_is_opened_once_for_a_queue_of_jobs_and_let_go_after_it(q):
    hardware.nvidia(q, 2)
    hardware.write(q, "nvml/init_ms", 500)
    gate = hold_gpu(q, "--gpus=2")
    sweep = q.submit("--gpus=1", "--sweep=n=1..20", "true")
    [monitor] = openings(q)
    server = q.server_pid()
    until(lambda: stays_asleep([server, monitor]), "a quiet spell")
    gate.open()
    q("wait", sweep)
    assert openings(q) == [monitor]
    until(lambda: not is_alive(monitor), "the monitor to go")
    until(lambda: stays_asleep([server]), "a quiet spell")
    assert openings(q) == [monitor]


def test_a_drained_card_is_let_go_so_that_it_can_be_reset(q):
    hardware.nvidia(q, 1)
    q("drain", "gpu")
    job = q.submit("--gpus=1", "true")
    until(lambda: not any(map(is_alive, openings(q))), "the monitor to go")
    q("undrain", "gpu")
    q("wait", job)


def test_the_monitor_does_not_outlive_its_server(q):
    hardware.nvidia(q, 1)
    hardware.write(q, "nvml/hang")
    q("server", "start")
    q.kill_server()
    until(lambda: not is_alive(openings(q)[0]), "the monitor to go")


@pytest.mark.parametrize(
    ("fault", "words"),
    [("hang", "has not answered yet"), ("crash", "has crashed chipq's device monitor")],
)
@pytest.mark.parametrize("when", ["from the start", "at a hand-over"])
def test_a_driver_that_fails_delays_only_the_jobs_that_need_it(q, fault, words, when):
    hardware.nvidia(q, 1)
    hardware.tpus(q, 1)
    gate = hold_gpu(q) if when == "at a hand-over" else None
    broken = hardware.write(q, f"nvml/{fault}")
    job = q.submit("--gpus=1", "--cpus=8", "printenv", "CUDA_VISIBLE_DEVICES")
    if gate:
        gate.open()
    q.await_reason(job, f"waiting, since the GPU driver {words}")
    assert "nvidia-smi" in q("why", job).stdout

    assert q.env_of("--cpus=8")[0]["CUDA_VISIBLE_DEVICES"] == ""
    assert q.env_of("--tpus=1")[0]["CHIPQ_TPUS"] == "0"
    assert q.json("status")["problems"] == {"gpu": f"the GPU driver {words}"}
    assert q.show(job)["attempts"] == []
    broken.unlink()
    assert q.logs(job, "-f") == "0\n"


@pytest.mark.parametrize("slow", ["init_ms", "scan_ms"])
def test_a_job_keeps_its_cores_while_a_driver_is_only_slow(q, slow):
    hardware.nvidia(q, 1)
    q.await_state(q.submit("--cpus=8", "sh", "-c", "echo $$ > pid; exec sleep 1000"), "running")
    first = q.submit("--gpus=1", "--cpus=4", "true")
    later = q.submit("--cpus=8", *FOREVER)
    blocker = q.await_pid("pid")
    q("server", "stop")
    kill(blocker)
    hardware.write(q, f"nvml/{slow}", 700)
    q("wait", first)
    q.await_state(later, "running")


def test_a_job_with_two_kinds_of_device_starts_although_their_drivers_answer_at_other_times(q):
    hardware.nvidia(q, 1)
    hardware.tpus(q, 1)
    hardware.write(q, "nvml/scan_ms", 50)
    # Open files make the search for a TPU's holder slow.
    hoard = "import os, signal; [os.dup(0) for _ in range(900)]; print(flush=True); signal.pause()"
    for _ in range(10):
        q.children.append(subprocess.Popen([PYTHON, "-c", hoard], stdout=subprocess.PIPE))
        q.children[-1].stdout.readline()
    q("run", "--gpus=1", "--tpus=1", "true")


@pytest.mark.parametrize("then", ["crash", "no library"])
def test_a_job_whose_card_is_missing_starts_by_itself_whatever_else_goes_wrong(q, then):
    hardware.nvidia(q, 1)
    library = own_library(q)
    gate = hold_gpu(q)
    job = q.submit("--gpus=1", "touch", "ran")
    lost = hardware.write(q, "nvml/0/error", 15)
    gate.open()
    q.await_reason(job, "no longer fits")
    if then == "crash":
        crash = hardware.write(q, "nvml/crash")
        q.await_reason(job, "crashed")
        crash.unlink()
    else:
        away = library.rename(q.dir / "away")
        until(lambda: "fallen" not in q.show(job)["remedy"])
        away.rename(library)
    lost.unlink()
    until((q.dir / "ran").exists, "it to start with nobody asking")


def test_what_cannot_wait_for_the_drivers_first_answer_is_refused(q):
    hardware.nvidia(q, 1)
    hardware.write(q, "nvml/crash")
    for command in ("run --gpus=all true", "run --gpus=0.5 --hosts=2 true", "drain gpu:0"):
        assert "the GPU driver has crashed" in q.refused(*command.split())
    assert "not known yet whether the job fits" in q("run", "--dry-run", "--gpus=1", "true").stderr


def test_counted_gpus_need_no_driver(q):
    hardware.nvidia(q, 1)
    hardware.write(q, "nvml/hang")
    q.configure(resources={"gpu": 2})
    assert "CUDA_VISIBLE_DEVICES" not in q.env_of("--gpus=2")[0]


def test_a_monitor_that_is_killed_is_replaced_before_it_is_needed(q):
    hardware.nvidia(q, 1)
    gate = hold_gpu(q)
    job = q.submit("--gpus=1", "true")
    kill(openings(q)[-1])
    until(lambda: is_alive(openings(q)[-1]), "another")
    gate.open()
    q("wait", job)
    assert "crashed" not in q.read("home/chipqd.log")


def test_an_upgrade_of_the_driver_makes_jobs_wait_and_not_fail(q):
    """A library that is already open goes on working, while no new process can use the cards."""
    hardware.nvidia(q, 1)
    library = own_library(q)
    gate = hold_gpu(q)
    job = q.submit("--gpus=1", "true")
    os.replace(shutil.copy(library, q.dir / "newer"), library)
    mismatch = hardware.write(q, "nvml/init_error", 18)
    gate.open()
    until(lambda: "different versions" in (q.show(job)["remedy"] or ""))
    assert "crashed" not in q.read("home/chipqd.log")
    mismatch.unlink()
    q("wait", job)


def waiting_inits(q, count):
    """Those of a worker whose command has not started."""
    server = q.server_pid()

    def find():
        inits = [init for worker in children_of(server) for init in children_of(worker)]
        waiting = [init for init in inits if not children_of(init)]
        return len(waiting) == count and waiting

    return until(find, "the inits of the first job in line")


@pytest.mark.parametrize("freed", [0, 1])
def test_a_job_is_prepared_before_it_is_known_which_card_it_gets(q, freed):
    hardware.nvidia(q, 2)
    gates = [hold_gpu(q, name=f"gate{card}") for card in range(2)]
    job = q.submit("--gpus=1", "sh", "-c", "echo $PPID $CUDA_VISIBLE_DEVICES $CHIPQ_GPUS")
    [init] = waiting_inits(q, 1)
    gates[freed].open()
    assert q.logs(job, "-f") == f"{init} {freed} {freed}\n"
    assert q.show(job)["attempts"][0]["devices"] == [f"GPU-{freed:08x}-aaaa-bbbb-cccc-{0:012}"]


def test_a_gang_is_prepared_while_it_waits(q):
    hardware.nvidia(q, 3)
    gates = [hold_gpu(q, name=f"gate{card}") for card in range(3)]
    script = "echo $PPID $RANK $CUDA_VISIBLE_DEVICES"
    job = q.submit("--gpus=1", "--hosts=2", "sh", "-c", script)
    inits = waiting_inits(q, 2)
    assert parent_of(inits[0]) == parent_of(inits[1])
    gates[0].open()
    gates[2].open()
    q("wait", job)
    assert [q.logs(job, "--rank", rank) for rank in (0, 1)] == [
        f"{inits[0]} 0 0\n",
        f"{inits[1]} 1 2\n",
    ]


def test_an_outsider_is_seen_although_the_job_was_prepared(q):
    hardware.nvidia(q, 2)
    q.await_state(q.submit("--gpus=1", *FOREVER), "running")
    gate = hold_gpu(q)
    job = q.submit("--gpus=1", "printenv", "CUDA_VISIBLE_DEVICES")
    waiting_inits(q, 1)
    hardware.gpu_process(q, 1, os.getpid())
    gate.open()
    q.await_reason(job, f"pid {os.getpid()}")
    q("stop", 1)
    assert q.logs(job, "-f") == "0\n"
