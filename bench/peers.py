"""Queues with one slot each, started for as long as a `with` lasts."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from common import Chipq

TESTS = Path(__file__).resolve().parent.parent / "tests/e2e"
sys.path.insert(0, str(TESTS))

from harness import ENVIRONMENTS, until  # noqa: E402
from rigs.slurm import Slurm  # noqa: E402

TORCH_PYTHON = ENVIRONMENTS / "torch/bin/python"


@dataclass
class Peer:
    submit: Callable[[str], object]  # takes a line for the shell
    mark: str  # is in the environment of each of its daemons
    # It works in steps of this many seconds, with which the samples must not fall in.
    period_s: float = 0


def caller(**variables: str) -> Callable[..., object]:
    env = {**os.environ, **variables}
    return lambda *argv: subprocess.run(argv, env=env, capture_output=True, check=True)


def stand_in_gpus(directory: Path, program: str, cards: int) -> dict[str, str]:
    """The variables for a machine whose driver takes half a second to open. Needs a build."""
    nvml = directory / "sysroot/nvml"
    for card in range(cards):
        (nvml / str(card)).mkdir(parents=True)
        (nvml / f"{card}/uuid").write_text(f"GPU-{card:08x}-aaaa-bbbb-cccc-000000000000")
        (nvml / f"{card}/nvlinks").write_text(str(card ^ 1 if cards > 1 else ""))
    (nvml / "init_ms").write_text("500")
    library = Path(program).parent / "tests"
    return {"CHIPQ_SYSROOT": str(nvml.parent), "LD_LIBRARY_PATH": str(library)}


@contextlib.contextmanager
def chipq(
    directory: Path, program: str, *options: str, cards: int = 1, is_counted: bool = False
) -> Iterator[Peer]:
    """Its jobs have those options, or take the one GPU."""
    queue = Chipq(program, directory / "home")
    machine = stand_in_gpus(directory, program, cards)
    counts = [f"--resource=gpu={cards}"] if is_counted else []
    caller(CHIPQ_HOME=str(queue.home), **machine)(program, "server", "start", *counts)
    call = caller(CHIPQ_HOME=str(queue.home))
    submit = [program, "submit", *(options or ["--gpus=1"]), "sh", "-c"]
    try:
        yield Peer(lambda line: call(*submit, line), queue.mark)
    finally:
        call(program, "server", "stop")


@contextlib.contextmanager
def task_spooler(directory: Path, slots: int = 1) -> Iterator[Peer]:
    call = caller(TS_SOCKET=f"{directory}/socket", TMPDIR=str(directory))
    call("tsp", "-S", str(slots))
    try:
        yield Peer(lambda line: call("tsp", "sh", "-c", line), f"TMPDIR={directory}")
    finally:
        call("tsp", "-K")


@contextlib.contextmanager
def pueue(directory: Path) -> Iterator[Peer]:
    """Its default group has one slot."""
    programs = ENVIRONMENTS / "pueue/bin"
    env = {"PATH": os.environ["PATH"], "HOME": str(directory), "XDG_RUNTIME_DIR": str(directory)}

    def call(*words: str, check: bool = True) -> int:
        argv = [programs / "pueue", *words]
        return subprocess.run(argv, env=env, capture_output=True, check=check).returncode

    with subprocess.Popen([programs / "pueued"], env=env, stdout=subprocess.DEVNULL) as daemon:
        try:
            until(lambda: call("status", check=False) == 0, "pueued")
            yield Peer(lambda line: call("add", "--", line), f"HOME={directory}", period_s=0.3)
        finally:
            daemon.terminate()


@contextlib.contextmanager
def slurm(_: Path) -> Iterator[Peer]:
    """With its default scheduling."""
    sbatch = ["sbatch", "--nodelist=n1", "--gres=licence:1", "--output=/dev/null", "--wrap"]
    with Slurm(quick=False) as cluster:
        mark = f"SLURM_CONF={cluster.env['SLURM_CONF']}"
        yield Peer(lambda line: cluster.run_as_user(*sbatch, line), mark, period_s=1)


def enter_ray_rig() -> None:
    """Runs this program again beside a Ray head, unless it is already."""
    if "BENCH_RAY" not in os.environ:
        rig = TESTS / "rigs/ray-head.sh"
        argv = [rig, ENVIRONMENTS / "ray-2.54/bin", sys.executable, *sys.argv]
        os.execve(rig, argv, {**os.environ, "BENCH_RAY": "1"})


@contextlib.contextmanager
def ray(_: Path) -> Iterator[Peer]:
    """Through its HTTP API, which spares it the start of its client."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def submit(line: str) -> None:
        body = json.dumps({"entrypoint": line, "entrypoint_resources": {"tpu": 1}}).encode()
        opener.open("http://127.0.0.1:8265/api/jobs/", body).close()

    yield Peer(submit, "CHIPQ_RIG=ray", period_s=1)


RIVALS: dict[str, Callable[[Path], contextlib.AbstractContextManager[Peer]]] = {
    "task-spooler": task_spooler,
    "pueue": pueue,
    "Slurm": slurm,
    "Ray": ray,
}
