#!/usr/bin/python3
"""Measures what recording the code adds to a submission, and whether members wait for their copies.

docs/performance.md explains the figures.
"""

from __future__ import annotations

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common import REST_S, Chipq, Stamps, absolute, alternate, figure, report, spread, timed

FILES = 10_000
AIM_MS = 5


def git(tree: Path, *args: str) -> None:
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    subprocess.run(["git", *identity, *args], cwd=tree, check=True, stdout=subprocess.DEVNULL)


def make_repository(tree: Path) -> None:
    dice = random.Random(1)
    for n in range(FILES):
        path = tree / f"package{n // 100}" / f"module{n}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dice.randbytes(dice.randint(50, 4000)).hex("\n", 32) + "\n")
    (tree / ".gitignore").write_text("data/\n")
    (tree / "data").mkdir()
    (tree / "data/train").write_text("")
    # git reads a file again for as long as it is no older than the index.
    time.sleep(1)
    git(tree, "init", "-q")
    git(tree, "add", ".")
    git(tree, "commit", "-qm", "all")
    git(tree, "gc", "-q")
    os.sync()


def sample(directory: Path, action: Callable[[], object]) -> Callable[[], list[float]]:
    def take() -> list[float]:
        os.chdir(directory)
        time.sleep(REST_S)
        return [timed(action)]

    return take


def recording(chipq: Chipq, tree: Path, title: str, rounds: int) -> None:
    def submit() -> None:
        chipq("submit", "--hold", "true")

    ways = (
        sample(tree, submit),
        sample(tree.parent, submit),
        sample(tree, lambda: git(tree, "status")),
    )
    inside, outside, status = alternate(rounds, *ways)
    added = [ours - plain for ours, plain in zip(inside, outside, strict=True)]
    report(f"Added to a submission, {title}, beside git status", added, status)
    beyond = statistics.median(added) - statistics.median(status)
    print(f"    beyond git status: {beyond:.1f} ms; the aim is {AIM_MS}")


def hand_overs(
    chipq: Chipq, stamps: Stamps, options: list[str], members: int, job_s: float
) -> list[float]:
    script = f"{stamps.command}; sleep {job_s}; {stamps.command}"
    sweep = chipq("submit", f"--sweep=N=0..{members}", *options, "--shell", script, quiet=True)
    times = [stamps.read_ms() for _ in range(2 * (members + 1))]
    chipq("wait", sweep, quiet=True)
    chipq("rm", "--purge", sweep, quiet=True)
    return [start - end for end, start in zip(times[1:-1:2], times[2::2], strict=True)]


def first_member(chipq: Chipq, stamps: Stamps, rounds: int) -> None:
    accepted, started = [], []
    for _ in range(rounds):
        before = time.time_ns() / 1e6
        sweep = chipq("submit", "--sweep=N=1", "--shell", stamps.command, quiet=True)
        accepted.append(time.time_ns() / 1e6 - before)
        started.append(stamps.read_ms() - before)
        chipq("wait", sweep, quiet=True)
        chipq("rm", "--purge", sweep, quiet=True)
    print(f"A sweep is accepted after {spread(accepted)}, and starts after {spread(started)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chipq", type=absolute, help="the chipq program to measure")
    parser.add_argument("--rounds", type=int, default=51, help="for submissions")
    parser.add_argument("--members", type=int, default=8, help="the hand-overs in each sweep")
    parser.add_argument("--work", type=float, default=3, help="the seconds that a member lasts")
    parser.add_argument("--dir", default="/var/tmp", help="a real disk, outside any work tree")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.dir) as name:
        tree, chipq = Path(name) / "lab/project", Chipq(options.chipq, Path(name) / "home")
        stamps = Stamps(Path(name))
        make_repository(tree)
        chipq("server", "start")
        (chipq.home / "config.yaml").write_text("pools: {local: {resources: {slot: 1}}}")
        chipq("server", "stop", quiet=True)
        try:
            print("Milliseconds: median (quartiles) of chipq and of the other, and their ratio")
            recording(chipq, tree, "clean", options.rounds)
            for n in range(5):
                with (tree / f"package{n}/module{n * 100}.py").open("a") as file:
                    file.write("edited\n")
            (tree / "notes").mkdir()
            for path in ("new.py", "notes/todo.md"):
                (tree / path).write_text("new\n")
            recording(chipq, tree, "edited", options.rounds)
            first_member(chipq, stamps, 5)
            for limit in ("--resource=slot=1", "--max-running=1"):
                size = options.members, options.work
                copied = hand_overs(chipq, stamps, [limit], *size)
                in_place = hand_overs(chipq, stamps, [limit, "--in-place"], *size)
                report(f"Hand-over with {limit}, beside --in-place", copied, in_place)
                print(f"    the slowest: {figure(max(copied))}, beside {figure(max(in_place))}")
        finally:
            chipq("server", "stop", quiet=True)


if __name__ == "__main__":
    main()
