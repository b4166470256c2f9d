"""`scripts/test hardware`, on stand-ins: it passes what works, and fails what is broken."""

import contextlib
import json
import re
import signal
import socket
import subprocess
from pathlib import Path

import hardware
import pytest
from harness import BUILD, FOREVER, ROOT, until

RUNTIMES = "tests/stand_ins/runtimes"
CHECKS = ["discovery", "disjoint devices", "a job without devices"]
CHECKS += ["an outside holder", "a stopped job", "hand-over"]


class Machine:
    """The queue of the test is the user's own."""

    def __init__(self, q):
        self.q = q
        self.tmp = q.dir / "tmp"
        self.tmp.mkdir()
        self.env = q.env | {
            "PATH": f"{q.dir}/tools:{ROOT}/{RUNTIMES}:{q.env['PATH']}",
            "LD_LIBRARY_PATH": f"{BUILD}/tests:{BUILD}/{RUNTIMES}",
            "ROCM_PATH": str(q.dir / "rocm"),
            "CHIPQ_BUILD": str(BUILD),
            "TMPDIR": str(self.tmp),
        }
        for name in ("apt-get", "dpkg-query", "sudo"):
            self.script(f"tools/{name}", f"touch {q.dir}/installed")

    def script(self, path, text):
        self.q.write({path: f"#!/bin/sh\n{text}\n"})
        (self.q.dir / path).chmod(0o755)

    def tool(self, name, arguments, output):
        self.script(f"tools/{name}", f"[ \"$*\" = '{arguments}' ] && cat <<'END'\n{output}\nEND")

    def alter_chipq(self, script):
        """The script comes before each command, and may change the arguments."""
        self.script("altered/chipq", f'{script}\nexec {BUILD}/chipq "$@"')
        self.env["CHIPQ_BUILD"] = str(self.q.dir / "altered")

    def start(self):
        command = [ROOT / "scripts/test", "hardware"]
        return subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True)

    def check(self):
        """Returns each result that is not a pass, by the check's name."""
        process = self.start()
        self.report = process.communicate()[0]
        print(self.report)
        lines = re.findall(r"^  (passed|FAILED|not checked) +([^:]+): ", self.report, re.M)
        assert [name for _, name in lines] in (CHECKS, [])
        assert process.returncode == any(result == "FAILED" for result, _ in lines)
        assert lines or "nothing was checked" in self.report
        assert not re.search(rf"chipq-test-|aaaa-bbbb|\b{socket.gethostname()}\b", self.report)
        self.assert_tidy()
        return {name: result for result, name in lines if result != "passed"}

    def assert_tidy(self):
        def is_left(path):
            with contextlib.suppress(OSError):
                return f"CHIPQ_HOME={self.tmp}".encode() in path.read_bytes()

        until(
            lambda: not any(map(is_left, Path("/proc").glob("*/environ"))), "its processes to end"
        )
        assert list(self.tmp.iterdir()) == []
        assert not (self.q.dir / "installed").exists()

    def users_of(self, card):
        return [path.name for path in self.q.sysroot.glob(f"nvml/{card}/processes/*")]


@pytest.fixture
def machine(q):
    return Machine(q)


def test_with_no_device_nothing_is_checked(machine, q):
    assert machine.check() == {}
    assert "No GPU, TPU or IPU was found" in machine.report
    assert not (q.home / "queue.db").exists()


def test_cards_of_which_the_last_is_the_fastest_pass(machine, q):
    hardware.nvidia(q, 3)
    hardware.write(q, "nvml/2/speed", 9)
    hardware.write(q, "nvml/2/name", "NVIDIA H100 PCIe")
    assert machine.check() == {}
    for words in ("driver 550.127.05", "gpu 2: NVIDIA H100 PCIe", "gpu 0 and gpu 1 and gpu 2"):
        assert words in machine.report
    assert "16084 before it, 15060 while it ran, 16084 in the next job" in machine.report


def test_mig_slices_beside_a_whole_card_pass(machine, q):
    hardware.nvidia(q, 2)
    hardware.split(q, 0, [0, 3])
    assert machine.check() == {}
    assert "chipq has 3 of the 3" in machine.report


def test_devices_that_are_somebodys_are_left_alone(machine, q):
    hardware.nvidia(q, 4)
    job = q.submit("--gpus=1", *FOREVER)
    q.await_state(job, "running")
    hardware.gpu_process(q, 1, q.server_pid())
    machine.env["CUDA_VISIBLE_DEVICES"] = "0,1,2"
    assert machine.check() == {}
    assert [machine.users_of(card) for card in (0, 1, 3)] == [[], [str(q.server_pid())], []]
    assert "a job on each of gpu 2 saw only that, and one more waited" in machine.report
    assert q.states() == ["running"]
    assert q.json("status")["drains"] == []


def test_what_cannot_be_checked_is_not_passed(machine, q):
    hardware.nvidia(q, 1)
    hardware.gpu_process(q, 0, 1)
    machine.script("tools/nvidia-smi", f"echo no such file: {q.dir}/x on $(uname -n); exit 9")
    assert machine.check() == {name: "not checked" for name in CHECKS if "without" not in name}


@pytest.mark.parametrize(
    ("faults", "failed"),
    [
        ("unfiltered", ["disjoint devices", "a job without devices", "a stopped job"]),
        ("unlisted leaky", ["an outside holder", "a stopped job"]),
    ],
)
def test_a_fault_of_the_driver_fails_its_check(machine, q, faults, failed):
    hardware.nvidia(q, 2)
    for fault in faults.split():
        hardware.write(q, f"nvml/faults/{fault}")
    assert machine.check() == dict.fromkeys(failed, "FAILED")


def test_a_job_that_is_shown_somebody_elses_card_does_not_touch_it(machine, q):
    hardware.nvidia(q, 2)
    hardware.write(q, "nvml/1/speed", 9)
    hardware.write(q, "nvml/faults/unordered")
    hardware.gpu_process(q, 1, 1)
    assert machine.check()["disjoint devices"] == "FAILED"
    assert "a job was given gpu 0, and sees gpu 1" in machine.report
    assert machine.users_of(1) == ["1"]


def test_a_card_that_chipq_misses_and_a_slow_hand_over_fail(machine, q):
    hardware.nvidia(q, 2)
    hardware.write(q, "nvml/1/error", 999)
    slow = "shift; set -- submit --setup 'sleep 0.4' \"$@\""
    machine.alter_chipq(f'case "$*" in submit*--gpus=1\\ date*) {slow};; esac')
    assert machine.check() == {"discovery": "FAILED", "hand-over": "FAILED"}
    assert "only nvidia-smi has 1 NVIDIA Stand-in GPU-0000..." in machine.report


def test_a_stop_that_leaves_a_process_fails_and_a_missing_tool_is_no_pass(machine, q):
    hardware.ipus(q, 1)
    machine.alter_chipq(f'[ "$1 $#" = "stop 2" ] && mkdir {q.dir}/once 2>/dev/null && exit')
    results = machine.check()
    assert (results["a stopped job"], results["discovery"]) == ("FAILED", "not checked")
    assert "gc-monitor is not installed" in machine.report
    assert "is left after `chipq stop`" in machine.report


def test_an_interrupted_check_leaves_nothing(machine, q):
    hardware.nvidia(q, 1)
    process = machine.start()
    until(lambda: machine.users_of(0), "a job to take the card")
    process.terminate()
    process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    machine.assert_tidy()


@pytest.mark.parametrize("tool", ["amd-smi", "rocm-smi"])
def test_amd_cards_pass_unless_the_tool_has_more(machine, q, tool):
    hardware.amd(q, [7, 0])
    kfd = q.sysroot / "sys/class/kfd/kfd"
    (kfd / "proc").mkdir(exist_ok=True)
    for node, bus in ((1, 0x0C), (2, 0xC3)):
        path = kfd / f"topology/nodes/{node}/properties"
        kept = re.sub(r"location_id \d+\n", "", path.read_text())
        path.write_text(f"{kept}location_id {bus << 8}\n")
    if tool == "amd-smi":
        cards = [{"gpu": n, "bdf": f"0000:{bus}:00.0"} for n, bus in enumerate(["0c", "c3"])]
        machine.tool(tool, "list --json", json.dumps(cards, indent=4))
        assert machine.check() == {}
    else:
        cards = {
            f"card{n}": {"PCI Bus": f"0000:{b}:00.0"} for n, b in enumerate(["0C", "C3", "D1"])
        }
        machine.tool(tool, "--showbus --json", f"WARNING: low power state\n\n{json.dumps(cards)}")
        assert machine.check() == {"discovery": "FAILED"}
        assert "discovery: only rocm-smi has 0000:d1:00\n" in machine.report


def test_tpu_chips_pass(machine, q):
    hardware.tpus(q, 4, device="0x005e", vfio=False)
    rows = "".join(f"│ /dev/accel{n} │ TPU v4 chip │ 1       │ None │\n" for n in range(4))
    machine.tool("tpu-info", "", f"TPU Chips\n┃ Chip ┃ Type ┃ Devices ┃ PID ┃\n{rows}")
    assert machine.check() == {}


def test_tpu_chips_in_vfio_groups_are_those_of_the_tool(machine, q):
    [node] = hardware.tpus(q, 1)
    machine.tool("tpu-info", "", f"| /dev/vfio/{node.name} | TPU v5e chip | 1       | N/A |")
    assert machine.check() == {}


def test_ipus_pass(machine, q):
    hardware.ipus(q, 2)
    cards = [{"ipus": [{"ID": "0"}, {"ID": "1"}]}, {"IPU-M": "10.1.5.1", "ipus": [{"ID": "2"}]}]
    machine.tool("gc-monitor", "-j", json.dumps({"cards": cards}))
    assert machine.check() == {"a job without devices": "not checked"}
