"""Launchers get their job's ports, ranks and cards, and no job chooses another's cards."""

import re
import shlex

import hardware
import pytest
from harness import FOREVER, ROOT
from rigs.frameworks import TRAINERS, activate, assert_world
from rigs.runtimes import on

CARDS = TRAINERS / "torch_cards.py"
PORT = "--main_process_port=${MASTER_PORT}"
ALLOCATION = {
    "SLURM_JOB_ID": "77",
    "SLURM_JOB_NAME": "outer",
    "SLURM_NTASKS": "1",
    "SLURM_PROCID": "0",
    "SLURM_LOCALID": "0",
    "SLURM_NODEID": "0",
    "SLURM_STEP_NODELIST": "localhost",
    "SLURMD_NODENAME": "localhost",
    "PMIX_RANK": "0",
}


def planned(q, *args):
    return q.json("run", "--dry-run", *args)["ranks"][0]["argv"]


def echoing(q, *names):
    """Programs that print their arguments, and then any hostfile."""
    script = '#!/bin/sh\necho "$@"\nfor a; do case $a in --hostfile=*) cat "${a#*=}";; esac; done\n'
    q.write({f"bin/{name}": script for name in names})
    for name in names:
        (q.dir / "bin" / name).chmod(0o755)
    q.env["PATH"] = f"{q.dir}/bin:{q.env['PATH']}"


@pytest.mark.parametrize(
    "launcher",
    [
        "accelerate launch",
        "/opt/venv/bin/accelerate launch",
        "accelerate-launch",
        "python -m accelerate.commands.launch",
        "python3.12 -u -X utf8 -m accelerate.commands.accelerate_cli launch",
        "uv run accelerate launch",
        "uv run --frozen --extra deepspeed -- accelerate launch",
        "conda run -n deepspeed --no-capture-output accelerate launch",
        "env -u B A=1 nice -n 5 timeout 2h accelerate launch",
    ],
)
def test_a_launcher_is_found_however_it_is_started(q, launcher):
    rest = ["--config_file", "a.yaml", "train.py", "--main_process_port", "${MASTER_PORT}"]
    assert planned(q, "--", *launcher.split(), *rest) == [*launcher.split(), PORT, *rest]


@pytest.mark.parametrize(
    "command",
    [
        "accelerate config default",
        "accelerate launch --help",
        "pip install deepspeed torch",
        "python -m pip install deepspeed torch",
        "uv add deepspeed torch",
        "uv run --with deepspeed python train.py",
        "python train.py deepspeed a",
        "python 01_train.py deepspeed a",
        "./run deepspeed a.yaml",
        "echo accelerate launch train.py",
        "accelerate launch --main-process-port 1234 train.py",
        "accelerate launch --num_machines 2 --main_process_ip other train.py",
        "deepspeed --master_p=1234 train.py",
    ],
)
def test_other_commands_and_the_users_own_flags_stay_as_typed(q, command):
    assert planned(q, "--", *command.split()) == command.split()


def test_without_a_framework_a_launcher_gets_no_world(q):
    assert planned(q, "--framework=none", "deepspeed", "a.py") == ["deepspeed", "a.py"]


def test_only_the_commands_of_a_script_are_given_flags(q):
    script = """\
packages=(
  deepspeed torch
)
cat <<END
deepspeed a.py
END
echo 'deepspeed a.py' # deepspeed a.py
cd . && A=1 deepspeed{0} \\
  a.py "$@" 2>&1 | tee log
sh -c 'deepspeed{0} b.py'
"""
    flag = ' "--master_port=${MASTER_PORT}"'
    assert planned(q, "--shell", script.format(""))[-1] == script.format(flag)


@pytest.mark.parametrize(
    "command",
    [
        ["accelerate", "launch", "--num_processes=9", "a.py"],
        ["--setup=true", "accelerate", "launch", "--num_processes=9", "a.py"],
        ["--shell", "accelerate launch --num_processes=9 a.py"],
        ["sh", "-c", "accelerate launch --num_processes=9 a.py"],
    ],
)
def test_each_rank_gets_its_own_values_in_the_flags(q, command):
    echoing(q, "accelerate")
    log = q("run", "--hosts=2", "--env=MASTER_PORT=1234", *command).stdout
    assert sorted(log.splitlines()) == [
        f"[rank {rank}] launch --main_process_port=1234 --main_process_ip=127.0.0.1 "
        f"--num_machines=2 --machine_rank={rank} --deepspeed_multinode_launcher=standard "
        "--num_processes=9 a.py"
        for rank in range(2)
    ]


def test_the_users_arguments_are_never_expanded(q):
    echoing(q, "deepspeed")
    log = q("run", "deepspeed", "a.py", "--master_port=${MASTER_PORT}").stdout
    assert re.fullmatch(r"--master_port=2\d{4} a.py --master_port=\${MASTER_PORT}\n", log)


@pytest.mark.parametrize("options", [[], ["--shell"], ["--setup=true"]])
@pytest.mark.parametrize(("counted", "cards"), [(False, "2,3"), (True, "0,1")])
def test_deepspeed_on_several_hosts_is_given_a_hostfile(q, options, counted, cards):
    hardware.nvidia(q, 4)
    echoing(q, "deepspeed")
    if counted:
        q.counts(gpu=4)
    job = q.submit("--hosts=2", "--gpus=2", "--env=MASTER_PORT=1", *options, "deepspeed", "a.py")
    q("wait", job)
    assert q.logs(job, "--rank", 1).splitlines() == [
        "--master_port=1 --master_addr=127.0.0.1 --node_rank=1 --no_ssh --hostfile=/dev/fd/18 "
        f"--include=rank0:{cards}@rank1:{cards} a.py",
        "rank0 slots=2",
        "rank1 slots=2",
    ]


@pytest.mark.parametrize(
    ("command", "works"),
    [
        ("deepspeed --num_gpus 2 a.py --num_gpus 2", "deepspeed a.py --num_gpus 2"),
        ("deepspeed --num_gpu=2 --num_nodes 1 'a b.py'", "deepspeed 'a b.py'"),
        ("deepspeed --no_local_rank -i localhost:0,1 a.py", "deepspeed --no_local_rank a.py"),
        ("uv run deepspeed --exclude=localhost:3 a.py", "uv run deepspeed a.py"),
        ("time -p deepspeed --num_gpus 2 a.py", "time -p deepspeed a.py"),
        ("--shell 'echo $CUDA_VISIBLE_DEVICES; CUDA_VISIBLE_DEVICES=$i a'", "a"),
        ("deepspeed -H hosts --module a", "deepspeed --module a"),
        ("accelerate launch --multi_gpu --gpu-ids 0,1 a.py", "accelerate launch --multi_gpu a.py"),
        ("env CUDA_VISIBLE_DEVICES=0 python a.py", "env python a.py"),
        ("env -u CUDA_VISIBLE_DEVICES python a.py", "env python a.py"),
        ("bash -c 'cd a; HIP_VISIBLE_DEVICES=0 python a.py'", "python a.py"),
        ("--shell 'for i in 0 1; do CUDA_VISIBLE_DEVICES=$i a $i & done'", "a $i"),
    ],
)
def test_a_command_that_chooses_cards_is_refused_with_one_that_works(q, command, works):
    hardware.nvidia(q, 4)
    message = q.refused("submit", "--gpus=2", *shlex.split(command))
    assert "would put the job on GPUs that other jobs may hold" in message
    assert message.endswith(f"run it as: {works}\n")
    planned(q, "--gpus=2", "--shell", works)


@pytest.mark.parametrize(
    ("options", "cause", "gpus"),
    [
        ("--env CUDA_VISIBLE_DEVICES=0,1 true", "--env CUDA_VISIBLE_DEVICES=0,1", 2),
        ("--env ROCR_VISIBLE_DEVICES=1 true", "--env ROCR_VISIBLE_DEVICES=1", 1),
        ("--sweep CUDA_VISIBLE_DEVICES=0..3 true", "a sweep over CUDA_VISIBLE_DEVICES", 1),
        ("--sweep n=0,1 --env CUDA_VISIBLE_DEVICES={{n}} true", "DEVICES={{n}}", 1),
        ("--setup 'export A=1 CUDA_VISIBLE_DEVICES=1' true", "CUDA_VISIBLE_DEVICES=1", 1),
        ("--shell 'CUDA_VISIBLE_DEVICES=1,2; a'", "CUDA_VISIBLE_DEVICES=1,2", 2),
        ("--shell 'unset CUDA_VISIBLE_DEVICES; a'", "unset CUDA_VISIBLE_DEVICES", 1),
        ("--shell 'CUDA_VISIBLE_DEVICES=${CUDA_VISIBLE_DEVICES:-0} a'", ":-0}", 1),
        ("deepspeed --num_gpus 3 a.py", "--num_gpus 3", 3),
        ("deepspeed a.py", "deepspeed without --gpus", 1),
    ],
)
def test_a_job_that_chooses_cards_and_asks_for_none_is_told_how_many(q, options, cause, gpus):
    hardware.nvidia(q, 4)
    message = q.refused("submit", *shlex.split(options))
    assert f"{cause} would put the job on GPUs" in message
    assert f"ask for GPUs with --gpus {gpus}," in message


@pytest.mark.parametrize(
    "options",
    [
        "--env CUDA_VISIBLE_DEVICES= true",
        "env CUDA_VISIBLE_DEVICES=-1 true",
        "echo CUDA_VISIBLE_DEVICES=0",
        "accelerate launch --gpu_ids all a.py --gpu_ids 0",
        "deepspeed --hostfile /dev/null a.py",
        "--shell 'for i in ${CUDA_VISIBLE_DEVICES//,/ }; do CUDA_VISIBLE_DEVICES=$i a & done'",
        "--shell 'deepspeed --include localhost:$CHIPQ_GPUS a.py'",
        "--shell 'cat <<END\nexport CUDA_VISIBLE_DEVICES=0\nEND'",
        "--gpus=4 --env CUDA_VISIBLE_DEVICES=3 deepspeed --num_gpus 4 a.py",
        "--gpus=all deepspeed --num_gpus 4 a.py",
    ],
)
def test_what_cannot_reach_anothers_cards_is_accepted(q, options):
    hardware.nvidia(q, 4)
    assert q.submit("--hold", "--gpus=2", *shlex.split(options)) == 1


def test_all_of_the_servers_gpus_may_not_be_all_of_the_machines(q):
    hardware.nvidia(q, 4)
    q("server", "start", env={"CUDA_VISIBLE_DEVICES": "0,1"})
    assert "may hold" in q.refused("submit", "--gpus=2", "--env=CUDA_VISIBLE_DEVICES=3", "true")


def test_a_cluster_assigns_gpus_too(q):
    q.configure_pool("cluster", {"engine": "slurm"})
    message = q.refused(
        "submit", "--pool=cluster", "--gpus=1", "env", "CUDA_VISIBLE_DEVICES=0", "a"
    )
    assert "run it as: env a" in message


@on("podman")
def test_in_a_container_cards_are_the_jobs_own_and_any_user_can_read_the_hostfile(q, runtime):
    hardware.nvidia(q, 4)
    echoing(q, "deepspeed")
    job = ["--image", runtime.image("busybox"), "--user=5001", f"--mount={q.dir}/bin:/mine:ro"]
    job += ["--env=CUDA_VISIBLE_DEVICES=0", "--hosts=2"]
    log = q("run", *job, "/mine/deepspeed", "a.py").stdout
    assert "[rank 1] rank1 slots=1" in log
    assert "--node_rank=1 " in log
    assert "other jobs may hold" in q.refused("submit", *job, "--privileged", "true")


def test_with_a_count_of_gpus_the_choice_is_the_users(q):
    hardware.nvidia(q, 4)
    q.counts(gpu=4)
    [env] = q.env_of("--gpus=1", "--env=CUDA_VISIBLE_DEVICES=3")
    assert env["CUDA_VISIBLE_DEVICES"] == "3"
    assert "--gpu_ids=all" not in planned(q, "--gpus=1", "accelerate", "launch", "a.py")


def test_each_rank_with_a_gpu_has_a_port_for_nccls_status(q):
    q.counts(gpu=2)
    ranks = q.env_of("--hosts=2", "--gpus=1")
    ports = {re.fullmatch(r"localhost:(2\d{4})", env["NCCL_RAS_ADDR"])[1] for env in ranks}
    assert len(ports - {ranks[0]["MASTER_PORT"], ranks[0]["CHIPQ_PORT"]}) == 2
    assert q.env_of("--gpus=0.5", env={"NCCL_RAS_ADDR": "a:1"})[0]["NCCL_RAS_ADDR"] == "a:1"
    assert "NCCL_RAS_ADDR" not in q.env_of()[0]


def test_a_local_job_inherits_no_allocation(q):
    kept = {"SLURM_CONF": "/etc/a.conf", "SLURM_TMPDIR": "/scratch"}
    [env] = q.env_of("--env=SLURM_JOB_ID", env=ALLOCATION | kept)
    assert {name: env[name] for name in ALLOCATION | kept if name in env} == kept | {
        "SLURM_JOB_ID": "77"
    }


def test_a_job_with_all_of_a_hosts_chips_is_left_to_jaxs_detector(q):
    hardware.tpus(q, 8, device="0x006f")
    [env] = q.env_of("--tpus=8", "--framework=jax")
    assert not [name for name in env if name.startswith(("OMPI_", "JAX_COORDINATOR"))]


def with_cards(q, framework, count=4):
    hardware.nvidia(q, count)
    activate(q, framework)
    # DeepSpeed imports hjson for its configuration, which no launcher reads. conda-forge has none.
    q.write({"modules/hjson.py": ""})
    q.env["PYTHONPATH"] = f"{ROOT}/tests/stand_ins/cuda:{q.dir}/modules"


def places(log):
    """Each rank's card, and the one port of them all."""
    found = sorted(re.findall(r"PLACE rank=(\d) card=(\S+) port=(\d+)", log))
    [port] = {int(port) for _, _, port in found}
    assert 20000 <= port < 29000
    return [card for _, card, _ in found], port


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("framework", "launcher"),
    [("torch", "accelerate launch --multi_gpu"), ("deepspeed", "deepspeed")],
)
def test_two_launchers_at_once_have_their_own_ports_and_cards(q, framework, launcher):
    with_cards(q, framework)
    jobs = [q.submit("--gpus=2", *launcher.split(), CARDS, 4) for _ in range(2)]
    q("wait", *jobs)
    (first, one), (second, other) = (places(q.logs(job)) for job in jobs)
    assert (first, second) == (["0", "1"], ["2", "3"])
    assert one != other
    for job in jobs:
        assert_world(q.logs(job), 2)


CONFIG = """\
distributed_type: MULTI_GPU
gpu_ids: 0,1
machine_rank: 0
num_machines: 1
num_processes: 2
main_process_port: 29500
"""


@pytest.mark.frameworks
def test_the_gpu_ids_in_accelerates_file_give_way_to_the_jobs_cards(q):
    with_cards(q, "torch")
    q.write({".cache/huggingface/accelerate/default_config.yaml": CONFIG})
    q.await_state(q.submit("--gpus=2", *FOREVER), "running")
    log = q("run", "--gpus=2", "python", "-m", "accelerate.commands.launch", CARDS, 0).stdout
    assert places(log)[0] == ["2", "3"]


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("gpus", "launcher"),
    [
        (1, "accelerate-launch"),
        (2, "accelerate launch --multi_gpu"),
        (2, "--shell accelerate launch --config_file a.yaml"),
    ],
)
def test_accelerate_makes_one_world_of_two_hosts(q, gpus, launcher):
    with_cards(q, "torch")
    q.write({"a.yaml": CONFIG})
    log = q("run", "--hosts=2", "--gpus", gpus, *launcher.split(), CARDS, 0).stdout
    assert_world(log, 2 * gpus)
    assert places(log)[0] == [str(card) for card in range(2 * gpus)]


@pytest.mark.frameworks
def test_deepspeed_makes_one_world_of_two_hosts_or_says_that_it_is_too_old(q):
    """Before 0.15.2 it can reach other hosts only through ssh."""
    with_cards(q, "deepspeed")
    is_old = "--node_rank" not in q("run", "deepspeed", "--help").stdout
    log = q("run", "--hosts=2", "--gpus=2", "deepspeed", CARDS, 0, code=2 if is_old else 0).stdout
    if is_old:
        assert "unrecognized arguments: --node_rank" in log
        assert "0.15.2" in q("why", 2).stdout
        return
    assert_world(log, 4)
    assert places(log)[0] == ["0", "1", "2", "3"]


@pytest.mark.frameworks
def test_lightning_starts_its_processes_inside_an_allocation(q):
    activate(q, "torch")
    q.counts(gpu=2)
    result = q("run", "--gpus=2", "python", TRAINERS / "lightning_sum.py", 1, 2, env=ALLOCATION)
    assert_world(result.stdout, 2)


@pytest.mark.frameworks
@pytest.mark.parametrize("options", [[], ["--framework=jax"]])
def test_two_shares_of_a_tpu_host_have_a_jax_coordinator_each(q, options):
    hardware.tpus(q, 8, device="0x006f")
    activate(q, "jax")
    script = TRAINERS / "jax_on_tpu_vm.py"
    jobs = [q.submit("--tpus=4", *options, "python", script, 2) for _ in range(2)]
    q("wait", *jobs)
    ports = {re.search(r"COORDINATOR \S+:(\d+) process=0/1", q.logs(job))[1] for job in jobs}
    assert len(ports) == 2


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("trainer", "world"),
    [
        ("python accelerate_sum.py", 1),
        ("python lightning_sum.py 1 2", 2),
        ("torchrun --nproc-per-node=2 accelerate_sum.py", 2),
    ],
)
def test_pytorch_on_a_share_is_not_misled_by_what_is_there_for_jax(q, trainer, world):
    hardware.tpus(q, 8, device="0x006f")
    activate(q, "torch")
    words = [TRAINERS / word if word.endswith(".py") else word for word in trainer.split()]
    assert_world(q("run", "--tpus=4", "--framework=torch", *words).stdout, world)
