#!/usr/bin/python3
"""Measures what discovered GPUs cost, and what two jobs side by side get done.

The GPUs are the tests' stand-in, whose driver takes half a second to open.
docs/performance.md explains the figures, and says what to install.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import peers
from common import REST_S, SETTLE_S, Chipq, Stamps, absolute, alternate, report

STEPS = Path(__file__).resolve().parent / "steps.py"
SHAPES = {
    "1 GPU of 1": (1, ["--gpus=1"]),
    "8 GPUs of 8": (8, ["--gpus=8"]),
    "4 hosts with 2 of 8 each": (8, ["--gpus=2", "--hosts=4"]),
}


def hand_over(top: Path, program: str, stamps: Stamps, shape: str, rounds: int) -> None:
    cards, options = SHAPES[shape]

    def on(peer: peers.Peer) -> Callable[[], list[float]]:
        def submit(line: str) -> None:
            peer.submit(f'[ "$CHIPQ_RANK" = 0 ] || exit 0; {line}')

        return lambda: stamps.hand_over(submit, 20, REST_S)

    with (
        peers.chipq(top / shape / "a", program, *options, cards=cards) as found,
        peers.chipq(top / shape / "b", program, *options, cards=cards, is_counted=True) as counted,
    ):
        samples = alternate(rounds, on(found), on(counted))
    report(f"Hand-over, {shape}: discovered, counted (ms)", *samples)


def behind_driver(top: Path, program: str, stamps: Stamps, rounds: int) -> None:
    """Both follow a job that is submitted just before and does not start: one is held."""
    queue = Chipq(program, top / "behind/home")

    def after(peer: peers.Peer, *options: str) -> Callable[[], list[float]]:
        def take() -> list[float]:
            time.sleep(SETTLE_S)  # for the driver to be closed
            first = queue("submit", "--gpus=1", *options, "true")
            samples = []
            for _ in range(5):
                time.sleep(REST_S)
                samples.append(stamps.submit_to_start(peer.submit))
            jobs = {str(job["id"]): job for job in json.loads(queue("ls", "--json"))}
            if jobs[first]["state"] != "queued":
                raise SystemExit("the driver answered before the samples were taken")
            queue("stop", first, quiet=True)
            return samples

        return take

    with peers.chipq(top / "behind", program, "--cpus=1") as peer:
        samples = alternate(2 * rounds, after(peer), after(peer, "--hold"))
    report("No GPU: behind the driver, alone (ms to start)", *samples)


def side_by_side(top: Path, program: str, stamps: Stamps, rounds: int) -> None:
    def on(peer: peers.Peer) -> Callable[[], list[float]]:
        def take() -> list[float]:
            begin = time.time() + 8  # when both have imported PyTorch
            for _ in range(2):
                peer.submit(f"{peers.TORCH_PYTHON} {STEPS} {begin} 10 > {stamps.path}")
            return [sum(int(stamps.file.readline()) for _ in range(2))]

        return take

    (top / "tsp").mkdir()
    with (
        peers.chipq(top / "halves", program, cards=2) as ours,
        peers.task_spooler(top / "tsp", slots=2) as theirs,
    ):
        samples = alternate(rounds, on(ours), on(theirs))
    report("Two PyTorch jobs: chipq, task-spooler (steps in 10 s)", *samples)


def main() -> None:
    parts = ["hand-over", "behind", "side-by-side"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chipq", type=absolute, help="the chipq program in a build directory")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dir", default="/var/tmp", help="for the queues: a real disk, to be fair")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=options.dir)))
        stamps = Stamps(top)
        for shape in SHAPES if "hand-over" in options.only else []:
            hand_over(top, options.chipq, stamps, shape, options.rounds)
        if "behind" in options.only:
            behind_driver(top, options.chipq, stamps, options.rounds)
        if "side-by-side" in options.only:
            side_by_side(top, options.chipq, stamps, options.rounds)


if __name__ == "__main__":
    main()
