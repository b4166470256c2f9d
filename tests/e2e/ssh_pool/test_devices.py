"""The devices of an ssh pool's hosts. They and nvidia-smi are stand-ins."""

import json
import os
import stat
import subprocess
from urllib.parse import unquote

import hardware
import pytest
from harness import BUILD, FOREVER, until
from rigs.images import Image
from rigs.ssh_hosts import COLLEAGUE, OWNER

DEVICE_VARIABLES = ("CUDA_", "ROCR_", "HIP_", "TPU_", "CHIPQ_GPUS", "CHIPQ_TPUS", "JAX_", "ALLOW_")
FACT_NVIDIA_SMI = 14


def device_variables(env):
    """But for those with a port, an address or a path."""
    return {
        name: value
        for name, value in env.items()
        if name.startswith(DEVICE_VARIABLES)
        and not any(word in name for word in ("PORT", "ADDRESS", "HOSTNAMES", "DIR", "HOME"))
    }


def linked_gpus(machine):
    hardware.nvidia(machine, 4)
    hardware.write(machine, "nvml/1/nvlinks", "3 3")
    hardware.write(machine, "nvml/3/nvlinks", "1 1")


def split_gpu(machine):
    hardware.nvidia(machine, 1)
    hardware.split(machine, 0, [0, 2])


def lost_gpu(machine):
    hardware.nvidia(machine, 3)
    hardware.write(machine, "nvml/0/error", 15)


def amd_gpus(machine):
    hardware.amd(machine, [0xA, 0xB, 0xC], xgmi={(0, 2): 100000})


@pytest.mark.parametrize(
    ("machines", "expected"),
    [
        (
            [(linked_gpus, "--gpus=2"), (split_gpu, "--gpus=1g.5gb:1"), (lost_gpu, "--gpus=2")],
            [("CUDA_VISIBLE_DEVICES", start) for start in ("1,3", "MIG-", "GPU-00000001")],
        ),
        (
            [(amd_gpus, "--gpus=2"), (lambda machine: hardware.tpus(machine, 8), "--tpus=4")],
            [("CHIPQ_GPUS", "0,2"), ("TPU_CHIPS_PER_PROCESS_BOUNDS", "2,2,1")],
        ),
    ],
    ids=["nvidia", "others"],
)
def test_a_job_is_told_what_the_local_pool_would_tell_it(q, lab, machines, expected):
    for host, (equip, _) in zip(lab, machines, strict=False):
        equip(host)
    for host, (_, option), (name, start) in zip(lab, machines, expected, strict=False):
        q.env |= {
            "CHIPQ_SYSROOT": str(host.sysroot),
            "LD_LIBRARY_PATH": host.env["LD_LIBRARY_PATH"],
        }
        q("server", "start")
        for options in ([option], []):
            [there] = q.env_of(f"--node={host.name}", *options)
            [here] = q.env_of("--pool=local", *options)
            assert device_variables(there) == device_variables(here) != {}
            assert there.get(name, "").startswith(start) == bool(options)
        q("server", "stop")


def test_each_rank_has_the_free_cards_of_its_own_host(q, lab):
    for host in (lab["h1"], lab["h2"]):
        hardware.nvidia(host, 2)
    lab["h2"].write({".bashrc": "export CUDA_VISIBLE_DEVICES=1\n"})
    hardware.gpu_process(lab["h1"], 1, lab["h1"].spawn(*FOREVER, user=COLLEAGUE))
    hardware.gpu_process(lab["h1"], 0, lab["h1"].spawn(*FOREVER), "C+G", mib=300)
    ranks = q.env_of("--hosts=2", "--gpus=1")
    assert {
        env["CHIPQ_HOSTS"].split(",")[rank]: env["CUDA_VISIBLE_DEVICES"]
        for rank, env in enumerate(ranks)
    } == {
        lab["h1"].address: "0",
        lab["h2"].address: "1",
    }


def test_a_job_waits_for_a_process_on_its_slice(q, lab):
    host = lab["h1"]
    hardware.nvidia(host, 1)
    slices = hardware.split(host, 0, [0, 1])
    pid = host.spawn("sleep", "1000", user=COLLEAGUE)
    hardware.gpu_process(host, "0/0", pid)
    first = q.submit("--gpus=1", "--shell", "echo $CUDA_VISIBLE_DEVICES; sleep 1000")
    q.await_log(first, slices[1])
    second = q.submit("--gpus=1", "printenv", "CUDA_VISIBLE_DEVICES")
    q.await_reason(second, f"pid {pid} (sleep 1000, user {COLLEAGUE})")
    host.sh(f"kill {pid}", user=COLLEAGUE)
    q("wait", second)
    assert q.logs(second) == f"{slices[0]}\n"


def test_a_colleagues_job_has_its_card_before_it_uses_it(q, lab):
    hardware.nvidia(lab["h1"], 1)
    other = lab.colleague()
    halves = [other.submit("--gpus=0.5", *FOREVER) for _ in range(2)]
    for half in halves:
        other.await_state(half, "running")
    other("stop", halves[0])
    other.ended(halves[0])
    job = q.submit("--gpus=0.5", "true")
    q.await_reason(job, f"chipq job {halves[1]} (user {COLLEAGUE}")
    assert q.json("status")["pools"][-1]["hosts"][0]["state"] == "busy"
    other("stop", halves[1])
    assert q.ended(job)["state"] == "succeeded"


def test_a_machine_under_two_names_counts_once(q, lab):
    hardware.nvidia(lab["h1"], 1)
    lab.configure(hosts=["h1", lab["h1"].address])
    said = q("status").stdout
    assert said.count("is the same machine as") == 1
    job = q.submit("--hosts=2", "--gpus=1", "true")
    q.await_reason(job, "is the same machine as")
    q("run", "--gpus=1", "true")


def test_the_loser_of_a_race_has_not_run_and_keeps_its_place(q, lab):
    host = lab["h1"]
    hardware.nvidia(host, 1)
    other = lab.colleague()
    # While the file is there, our surveys are held up after they have looked for claims.
    pause = "while test -e ~/pause; do touch ~/paused; sleep 0.05; done"
    wrapper = f'#!/bin/sh\n{pause}\nexec /usr/local/bin/nvidia-smi "$@"\n'
    host.write({"bin/nvidia-smi": wrapper, ".profile": "PATH=~/bin:$PATH\n"})
    (host.home / "bin/nvidia-smi").chmod(0o700)
    first = q.submit("--gpus=1", *FOREVER)
    q.await_state(first, "running")
    job, later = q.submit("--gpus=1", *FOREVER), q.submit("--gpus=1", "true")
    host.write({"pause": ""})
    q("stop", first)
    until((host.home / "paused").exists, "a survey")
    theirs = other.submit("--gpus=1", *FOREVER)
    other.await_state(theirs, "running")
    (host.home / "pause").unlink()
    q.await_reason(job, f"chipq job {theirs} (user {COLLEAGUE}")
    other("stop", theirs)
    q.await_state(job, "running")
    assert (len(q.show(job)["attempts"]), q.show(later)["state"]) == (1, "queued")


def test_a_rank_that_is_given_up_for_lost_keeps_its_card_while_it_lives(q, lab):
    host = lab["h2"]
    for each in (lab["h1"], host):
        hardware.nvidia(each, 1)
    lab.configure(hosts=["h1", "h2"], lease="2s")
    job = q.submit("--hosts=2", "--gpus=1", "--grace=0", *FOREVER)
    until(lambda: lab.jobs(host), "its command")
    frozen = " ".join(str(pid) for pid, words in host.processes().items() if "agent" in words)
    host.sh(f"kill -STOP {frozen}")
    try:
        host.cut()
        q.await_state(job, "queued")
        host.mend()
        q.await_reason(job, f"chipq job {job} (user {OWNER}")
    finally:
        host.mend()
        host.run("sh", "-c", f"kill -CONT {frozen}", check=False)
    q.await_state(job, "running")


def test_a_stale_lock_of_libtpu_is_skipped_and_memory_may_be_pinned(q, lab):
    hardware.tpus(lab["h1"], 4)
    hardware.write(lab["h1"], "tmp/libtpu_lockfile")
    lab["h1"].write({".bashrc": "ulimit -Sl 0\n"})
    script = 'test $(ulimit -Sl) = $(ulimit -Hl) -a -d "$TPU_LOG_DIR"'
    script += "; printenv ALLOW_MULTIPLE_LIBTPU_LOAD"
    result = q("run", "--tpus=4", "--shell", script)
    assert result.stdout == "1\n"
    assert "libtpu_lockfile is stale" in result.stderr


def test_a_container_has_only_its_own_chips_and_needs_no_runtime_to_be_named(q, lab):
    host = lab["h1"]
    lab.configure(hosts=["h1"], container_runtime=None)
    for node in [*hardware.tpus(host, 4), hardware.write(host, "dev/vfio/vfio")]:
        node.unlink()
        os.mknod(node, stat.S_IFCHR, os.stat("/dev/null").st_rdev)
        node.chmod(0o666)
    q.await_state(q.submit("--tpus=2", *FOREVER), "running")
    command = ["--image", lab.image(Image()), "--shell", "find /dev -path '*vfio/*' | sort | xargs"]
    assert q("run", "--tpus=2", *command).stdout == "/dev/vfio/12 /dev/vfio/9 /dev/vfio/vfio\n"
    assert q("run", *command).stdout == "\n"


@pytest.mark.parametrize("by_uuid", [True, False])
def test_podman_is_given_its_card_by_the_name_that_the_host_has_for_it(q, lab, by_uuid):
    host = lab["h1"]
    lab.configure(hosts=["h1"], container_runtime=None)
    uuids = hardware.nvidia(host, 2)
    names = uuids if by_uuid else ["0", "1"]
    devices = [
        {
            "name": name,
            "containerEdits": {
                "env": [f"CARD={card}"],
                "deviceNodes": [{"path": f"/dev/nvidia{card}"}],
            },
        }
        for card, name in enumerate(names)
    ]
    spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}
    path = hardware.write(host, "etc/cdi/nvidia.json", json.dumps(spec))
    host.sh(f"mkdir -p /run/cdi; cp {path} /run/cdi", user="root")
    q.await_state(q.submit("--gpus=1", *FOREVER), "running")
    script = "echo $CARD $CHIPQ_GPUS $CUDA_VISIBLE_DEVICES /dev/nvidia*"
    with lab.sandbox.devices("/dev/nvidia0", "/dev/nvidia1"):
        result = q("run", "--gpus=1", "--image", lab.image(Image()), "--shell", script)
    assert result.stdout == "1 1 0 /dev/nvidia1\n"


def ask(q, kind, subject="", limit_ms=60000, **env):
    """One question to the far end of a survey."""
    answer = subprocess.run(
        [BUILD / "chipq-init", "survey", str(limit_ms)],
        input=f"ask kind={kind} subject={subject}\nanswer\n",
        env=q.env | {"PATH": f"{hardware.NVIDIA_SMI.parent}:{q.env['PATH']}"} | env,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    return {key: unquote(value) for key, value in (word.split("=") for word in answer.split()[1:])}


def test_an_nvidia_smi_that_hangs_is_given_up(q):
    hardware.nvidia(q, 1)
    hardware.write(q, "nvml/hang")
    assert ask(q, FACT_NVIDIA_SMI, "-L", limit_ms=50)["late"] == "1"


def test_a_host_behind_a_tunnel_has_its_own_address(q, lab):
    host = lab["h1"]
    lab.configure(hosts=["h1", "h2"])
    lab.configure_ssh(
        "Host h1", "HostName 127.0.0.1", "HostKeyAlias h1", "ProxyJump " + host.address
    )
    [first, _] = q.env_of("--hosts=2")
    assert host.address in first["CHIPQ_HOSTS"].split(",")
