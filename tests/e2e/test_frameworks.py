"""Unmodified programs form one world, with real CPU builds of each framework."""

import os
import re
import shutil
import signal

import pytest
from harness import ENVIRONMENTS, ROOT
from rigs.frameworks import TRAINERS, activate, assert_world, torch_image
from rigs.runtimes import on

pytestmark = pytest.mark.frameworks


@on("podman", "docker")
def test_a_uid_with_no_passwd_entry_loads_data_with_pytorch(q, runtime):
    output = q("run", *torch_image(runtime), "--user=5001", "python", "/trainers/torch_loader.py")
    assert output.stdout.splitlines()[-1] == "RESULT user=uid5001 home=True bytes=268435456"


@on("podman")
def test_pytorch_across_containers(q, runtime):
    job = ["--user=5001", "--hosts=2", "python", "/trainers/torch_sum.py"]
    assert_world(q("run", *torch_image(runtime), *job).stdout, 2)


def test_a_real_conda_environment_is_activated_with_its_scripts(q):
    activate(q, "torch")
    q.env["PATH"] = q.env["PATH"].partition(":")[2]
    prefix = ENVIRONMENTS / "torch"
    [env] = q.env_of("--conda-env", prefix)
    assert env["PATH"].startswith(f"{prefix}/bin:")
    assert str(prefix) in env["XML_CATALOG_FILES"]


def test_pytorch_by_env(q):
    activate(q, "torch")
    assert_world(q("run", "--hosts", 2, "python", TRAINERS / "torch_sum.py").stdout, 2)


@pytest.mark.parametrize(("hosts", "gpus", "world"), [(2, 0, 2), (1, 2, 2), (2, 2, 4)])
def test_pytorch_under_a_bare_torchrun(q, hosts, gpus, world):
    activate(q, "torch")
    q.counts(gpu=4)
    result = q("run", "--hosts", hosts, "--gpus", gpus, "torchrun", TRAINERS / "torch_sum.py")
    assert_world(result.stdout, world)


def test_two_worlds_at_once_do_not_meet(q):
    activate(q, "torch")
    jobs = [q.submit("--hosts", 2, "python", TRAINERS / "torch_sum.py") for _ in range(2)]
    q("wait", *jobs)
    for job in jobs:
        assert_world(q.logs(job), 2)


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize("framework", ["jax", "tensorflow"])
def test_jax_and_tensorflow_need_no_arguments(q, framework, hosts):
    activate(q, framework)
    script = TRAINERS / f"{framework}_sum.py"
    result = q("run", "--hosts", hosts, "--framework", framework, "python", script)
    assert_world(result.stdout, hosts)


@pytest.mark.parametrize(("hosts", "each"), [(1, 1), (1, 2), (2, 1), (2, 2)])
def test_lightning(q, hosts, each):
    activate(q, "torch")
    q.counts(gpu=4)
    script = TRAINERS / "lightning_sum.py"
    result = q("run", "--hosts", hosts, "--gpus", each, "python", script, hosts, each)
    assert_world(result.stdout, hosts * each)


@pytest.mark.parametrize("hosts", [1, 2])
@pytest.mark.parametrize("launcher", ["python", "torchrun", "accelerate launch"])
def test_accelerate(q, hosts, launcher):
    activate(q, "torch")
    result = q("run", "--hosts", hosts, *launcher.split(), TRAINERS / "accelerate_sum.py")
    assert_world(result.stdout, hosts)


def test_an_installed_chipq_trains_a_model_on_two_hosts(q):
    q.install()
    activate(q, "torch")
    shutil.copy(ROOT / "examples/train.py", q.dir)
    log = q("run", "--hosts", 2, "--", "python", "train.py").stdout
    first, second = re.findall(r"accuracy (\S+), sum of weights (\S+)", log)
    assert "[rank 1] rank 1 of 2" in log
    assert first == second
    assert float(first[0]) > 0.95


def test_a_preempted_training_run_resumes_from_its_checkpoint(q):
    activate(q, "torch")
    script = f"echo $PPID > init$CHIPQ_RANK; exec python {ROOT}/examples/train.py --steps 1000000"
    job = q.submit("--hosts", 2, "--shell", script)
    q.await_log(job, "step 100:")
    os.kill(q.await_pid("init1"), signal.SIGTERM)
    q.await_log(job, "resuming after step")
    assert [attempt["cause"] for attempt in q.show(job)["attempts"]] == ["preemption", None]
