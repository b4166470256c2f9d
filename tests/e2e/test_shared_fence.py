"""The cgroups of a shared queue's jobs. All are made below the sandbox's own."""

import signal

import hardware
import pytest
from harness import FOREVER, STRANGER, is_alive, kill, until
from rigs.runtimes import Runtime

# Prints how the opening of each file goes.
OPEN = """for node; do
    case $( (: < $node) 2>&1 ) in "") echo open;; *permitted) echo denied;; *) echo other;; esac
done"""
GLUTTON = ["dd", "if=/dev/zero", "of=/dev/null", "bs=48M", "count=1"]


def opening(*nodes):
    return ["sh", "-c", OPEN, "sh", *nodes]


def two_ipus(lab):
    return hardware.make_real(hardware.ipus(lab.q, 2))


def test_a_job_opens_its_own_devices_alone_whatever_becomes_of_its_supervisors(lab):
    nodes = two_ipus(lab)
    job = lab.first.submit("--ipus=1", *FOREVER)
    lab.first.await_state(job, "running")
    assert "assigned and fenced" in lab.first("status").stdout
    assert lab.second("run", "--ipus=1", *opening(*nodes)).stdout.split() == ["denied", "open"]
    common = ["/dev/null", "/dev/urandom", "/dev/ptmx", "/dev/fuse"]
    told = lab.third("run", *opening(*nodes, *common)).stdout.split()
    assert told == ["denied"] * 2 + ["open"] * 4
    lab.stop()
    kill(*lab.first.supervisors(job, "worker"))
    lab.start()
    assert lab.first("exec", job, "--", *opening(*nodes)).stdout.split() == ["open", "denied"]
    lab.first("stop", job)
    assert lab.first("run", "--ipus=2", *opening(*nodes)).stdout.split() == ["open", "open"]
    until(lambda: not lab.cgroups(), "the cgroups to go")


def test_a_job_can_neither_move_to_its_owners_other_job_nor_change_its_cgroup(lab):
    nodes = two_ipus(lab)
    lab.first.await_state(lab.first.submit("--ipus=1", *FOREVER), "running")
    script = """
        find /sys/fs/cgroup -writable ! -type l ! -name cgroup.procs ! -name cgroup.event_control
        for procs in $(find /sys/fs/cgroup -name cgroup.procs -writable); do
            (echo $$ > $procs) 2> /dev/null; "$@"
        done"""
    options = ["--ipus=1", "--memory=100M"]
    told = lab.first("run", *options, "sh", "-c", script, "sh", *opening(nodes[0])).stdout.split()
    assert set(told) == {"denied"} and len(told) >= 4


def test_each_ranks_memory_is_limited(lab):
    result = lab.first("run", "--memory=32M", "--hosts=2", *GLUTTON, code=128 + signal.SIGKILL)
    assert "ran out of memory (limit 32M)" in result.stderr
    assert lab.first.show(1)["limits"] == {"cpu": "counted", "memory": "enforced"}
    lab.first("run", "--memory=80M", "--hosts=2", *GLUTTON)
    until(lambda: not lab.cgroups(), "the cgroups to go")


def test_a_child_that_only_the_cgroup_knows_is_found(lab):
    orphan = "(env -i setsid sh -c 'echo $$ > pid; exec sleep 100000' &); touch parted"
    job = lab.first.submit("--shell", f"{orphan}; exec sleep 100000")
    pid = lab.first.await_pid("pid")
    until((lab.first.dir / "parted").exists)
    kill(*lab.first.supervisors(job, "worker"), *lab.first.supervisors(job, "rank"))
    assert lab.first.ended(job)["cause"] == "lost_host"
    assert not is_alive(pid)


def test_a_rootless_container_stays_inside_the_fence(lab, podman_stores):
    """--privileged brings in all of the machine's devices, and runc itself opens /dev/random."""
    (lab.q.sysroot / "dev").symlink_to("/dev")
    nodes = ["/dev/ipu0", "/dev/ipu1"]
    podman = Runtime("rootless", lab.sandbox, podman_stores[STRANGER])
    lab.owner.env |= podman.env
    options = [f"--image={podman.image('busybox')}", "--privileged", "--user=0", "--ipus=1"]
    with lab.sandbox.devices(*nodes):
        twins = ["/dev/full", lab.sandbox.path("/dev/net/tun")]
        hardware.make_real([lab.sandbox.path(node) for node in nodes], twins)
        assert lab.owner("run", *options, *opening(*nodes)).stdout.split() == ["open", "denied"]


def test_amd_cards_without_serial_numbers_are_counted_within_the_fence(lab):
    hardware.amd(lab.q, [0, 0])
    hardware.make_real(sorted(lab.q.sysroot.glob("dev/dri/*")))
    lab.first.submit("--gpus=1", *FOREVER)
    [env] = lab.second.env_of("--gpus=1")
    assert (env["CHIPQ_GPUS"], env["ROCR_VISIBLE_DEVICES"]) == ("1", "0")


@pytest.mark.parametrize("freed", [0, 1])
def test_nvidia_cards_are_counted_within_the_fence_whichever_comes_free(lab, freed):
    hardware.nvidia(lab.q, 2)
    nodes = hardware.make_real([hardware.write(lab.q, f"dev/nvidia{card}") for card in range(2)])
    holders = [lab.first.submit("--gpus=1", *FOREVER) for _ in nodes]
    lab.first.await_state(holders[1], "running")
    script = f"echo $CHIPQ_GPUS $CUDA_VISIBLE_DEVICES; : <{nodes[freed]}; ! cat {nodes[1 - freed]}"
    job = lab.second.submit("--gpus=1", "--shell", script)
    lab.first("stop", holders[freed])
    lab.second("wait", job)
    assert lab.second.logs(job).startswith(f"{freed} 0\n")


def test_without_cgroups_jobs_run_and_the_status_says_so(lab):
    nodes = two_ipus(lab)

    def check():
        lab.restart()
        assert "assigned, not fenced" in lab.first("status").stdout
        result = lab.first("run", "--ipus=1", "--memory=1G", *opening(*nodes))
        assert result.stdout.split() == ["open", "open"]
        assert "counted but not enforced" in result.stderr

    lab.q.configure(cgroups=False)
    check()
    lab.q.configure()
    hide = 'mount -t tmpfs tmpfs /sys/fs/cgroup && exec "$@"'
    lab.prefix = [*lab.prefix, "unshare", "--mount", "sh", "-c", hide, "sh"]
    check()
    assert "jobs get no cgroup" in lab.q.read("home/chipqd.log")
