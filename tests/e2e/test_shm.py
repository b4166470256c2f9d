"""What a job leaves in /dev/shm. Each queue has one of its own."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from findings import doctor
from harness import ENVIRONMENTS, FOREVER, PYTHON, ROOT, is_alive, kill, until
from rigs.frameworks import STAY_HOME, TRAINERS, torch_image
from rigs.runtimes import on

NCCL = [PYTHON, str(ROOT / "tests/stand_ins/nccl_segment.py")]
LOADER = f"{ENVIRONMENTS}/torch/bin/python {TRAINERS}/torch_shared_files.py"
MOUNT = "mount -t tmpfs -o mode=1777 shm /dev/shm"


class Shm:
    def __init__(self, q):
        server = q.server_pid()
        self.path = Path(f"/proc/{server}/root/dev/shm")
        self.enter = ["nsenter", f"--target={server}", "--mount"]

    def names(self, prefix=("nccl-", "torch_")):
        return {path.name for path in self.path.iterdir() if path.name.startswith(prefix)}

    def put(self, name, mode=0o600):
        (self.path / name).write_bytes(bytes(1 << 20))
        (self.path / name).chmod(mode)
        return name


@pytest.fixture
def shm(q, island):
    q.prefix = ["unshare", "--mount", "sh", "-c", f'{MOUNT} && exec "$@"', "sh"]
    q("server", "start")
    q.prefix = []
    q.env |= STAY_HOME
    return Shm(q)


def segment_of(q, job):
    return until(lambda: re.search(r"/dev/shm/(nccl-\w+)\n", q.logs(job)), "its segment")[1]


def await_looks(q, job):
    """Only a look at the job can have found it idle."""
    until(lambda: (q.show(job)["activity"] or {}).get("working") is False, "it to be idle")


@pytest.mark.parametrize("how", ["stop", "kill", "exit"])
def test_nccls_segment_goes_with_its_job_and_nothing_else_does(q, shm, how):
    gate = q.gate()
    script = f"""echo data > /dev/shm/dataset; install -m 600 /dev/shm/dataset /dev/shm/nccl-traces
        {" ".join(NCCL)} & echo $! > pid; {gate.script if how == "exit" else "wait"}"""
    job, other = q.submit("--shell", script), q.submit(*NCCL, "closed")
    own, others = segment_of(q, job), segment_of(q, other)
    # As a process outside the job leaves them, while the job runs. A container has its own pids.
    strays = {shm.put("nccl-Ab3dE9"), shm.put(f"torch_{q.await_pid('pid')}_12345_0")}
    assert own in shm.names()
    if how == "stop":
        q("stop", job)
    elif how == "kill":
        await_looks(q, job)
        kill(q.await_pid("pid"))
    else:
        gate.open()
    q.ended(job)
    assert shm.names("") == {"dataset", "nccl-traces", others, *strays}
    q("stop", other)
    q.ended(other)
    assert shm.names("") == {"dataset", "nccl-traces", *strays}


def test_a_segment_that_a_process_outside_the_job_has_open_stays(q, shm):
    job = q.submit(*NCCL)
    name = segment_of(q, job)
    with (shm.path / name).open():
        q("stop", job)
        q.ended(job)
    assert shm.names() == {name}


def test_doctor_names_what_is_left_and_its_cure_removes_only_that(q, shm):
    assert "shm-leftovers" not in [check["name"] for check in doctor(q, "true")]
    with subprocess.Popen([*shm.enter, *NCCL], stdout=subprocess.PIPE, text=True) as dead:
        name = Path(dead.stdout.readline().strip()).name
        dead.kill()
    shm.put(f"torch_{dead.pid}_12345_0")
    shm.put(f"torch_{dead.pid}_678_1")
    live = segment_of(q, q.submit(*NCCL, "closed"))
    staged = {shm.put("nccl-traces", 0o644), shm.put("torch_2_model.pt"), shm.put("nccl-2.21.5")}
    on_its_way = shm.put(f"torch_{os.getpid()}_12345_0")

    check = doctor(q, "true")("shm-leftovers")
    assert check["status"] == "warning"
    assert "22M" in check["summary"] and "3 segments" in check["summary"]
    assert name in check["cure"]
    subprocess.run([*shm.enter, "sh", "-ec", check["cure"].partition(": ")[2]], check=True)
    assert shm.names("") == {live, on_its_way, *staged}


def test_a_manager_with_nothing_to_free_is_not_waited_for_and_none_is_for_long(q, shm):
    (q.dir / "torch_shm_manager").symlink_to("/bin/sleep")
    script = """setsid ./torch_shm_manager 100000 & echo $! > pid
        until grep -q torch_shm /proc/$!/comm; do :; done"""
    leave = "; sh -c 'install -m 600 pid /dev/shm/torch_$$_1_0'"
    for rest, is_awaited in [("", False), (leave, True)]:
        [attempt] = q.ended(q.submit("--shell", script + rest))["attempts"]
        assert (attempt["ended_at"] - attempt["started_at"] >= 4) == is_awaited
        assert not is_alive(q.await_pid("pid"))


def load(q, shm, *options, command=LOADER):
    """Returns once one batch has arrived and four are on their way."""
    before = shm.names()
    job = q.submit(*options, "--shell", f"{' '.join(FOREVER)} | {command}")
    trainer = until(lambda: re.search(r"trainer (\d+)", q.logs(job)), "a batch")[1]
    until(lambda: len(shm.names() - before) >= 5, "the next batches")
    return job, int(trainer)


@pytest.mark.frameworks
@pytest.mark.parametrize("how", ["stop", "grace", "signal-all", "kill"])
def test_a_killed_data_loaders_segments_are_freed_and_another_jobs_are_not(q, shm, how):
    if not (ENVIRONMENTS / "torch/bin/python").exists():
        pytest.skip("needs torch from conda-forge; scripts/test installs it with micromamba")
    gate = q.gate()
    other = q.submit("--shell", f"{gate.script} | {LOADER}")
    q.await_log(other, "has a batch")
    others = until(lambda: len(names := shm.names()) == 5 and names, "the other job's batches")
    options = {"grace": ["--grace=1s"], "signal-all": ["--signal-all"]}.get(how, [])
    job, trainer = load(q, shm, *options, command=LOADER + " stubborn" * (how == "grace"))
    if how == "kill":
        os.killpg(os.getpgid(trainer), signal.SIGKILL)
    else:
        q("stop", job)
    q.ended(job)
    assert shm.names() == others
    gate.open()
    q("wait", other)
    assert "mean 1.0\n" in q.logs(other)
    assert shm.names() == set()


@pytest.mark.frameworks
@on("podman")
def test_a_container_with_the_hosts_shm_frees_its_own(q, runtime):
    q("server", "start")
    shm = Shm(q)
    before = shm.names()
    options = [*torch_image(runtime), "--ipc=host", "--user=4321", f"--mount={NCCL[1]}:/nccl.py:ro"]
    command = "(python /nccl.py & python /trainers/torch_shared_files.py)"
    job, _ = load(q, shm, *options, command=command)
    assert segment_of(q, job) in shm.names()
    q("stop", job)
    q.ended(job)
    assert shm.names() <= before
