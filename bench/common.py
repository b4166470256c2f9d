"""What the benchmarks share."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec

P = ParamSpec("P")
MIB = 1 << 20
# A pause before each sample, as from a person: the queue is then at rest.
REST_S = 0.05
# Longer than the server waits before it gives memory back.
SETTLE_S = 3


@dataclass
class Chipq:
    program: str
    home: Path

    @property
    def env(self) -> dict[str, str]:
        return {**os.environ, "CHIPQ_HOME": str(self.home)}

    @property
    def mark(self) -> str:
        """Is in the environment of the server and of all that it starts."""
        return f"CHIPQ_HOME={self.home}"

    def __call__(self, *args: str, quiet: bool = False) -> str:
        argv, stderr = [self.program, *args], subprocess.DEVNULL if quiet else None
        return subprocess.check_output(argv, env=self.env, text=True, stderr=stderr).strip()


class Stamps:
    """A pipe to which jobs write the time, and a gate at which they can wait."""

    def __init__(self, directory: Path) -> None:
        self.path, self.gate = directory / "stamps", directory / "gate"
        for path in (self.path, self.gate):
            os.mkfifo(path)
            path.chmod(0o666)
        self.file = os.fdopen(os.open(self.path, os.O_RDWR))
        self.command = f"date +%s%N > {self.path}"

    def read_ms(self) -> float:
        return int(self.file.readline()) / 1e6

    def submit_to_start(self, submit: Callable[[str], object]) -> float:
        before = time.time_ns() / 1e6
        submit(self.command)
        return self.read_ms() - before

    def hand_over(self, submit: Callable[[str], object], count: int, job_s: float) -> list[float]:
        """From one job's last act to the next one's first."""
        submit(f"{self.command}; cat {self.gate}")
        self.read_ms()
        for _ in range(count + 1):
            submit(f"{self.command}; sleep {job_s}; {self.command}")
        self.gate.write_text("")
        times = [self.read_ms() for _ in range(2 * (count + 1))]
        return [start - end for end, start in zip(times[1:-1:2], times[2::2], strict=True)]


def absolute(path: str) -> str:
    return os.path.abspath(path)


def timed(action: Callable[P, object], *args: P.args, **options: P.kwargs) -> float:
    """In milliseconds."""
    before = time.perf_counter()
    action(*args, **options)
    return (time.perf_counter() - before) * 1000


def spread(samples: Sequence[float]) -> str:
    """The median, and the quartiles between which half of the samples lie."""
    if len(samples) == 1:
        return figure(samples[0])
    low, median, high = map(figure, statistics.quantiles(samples, method="inclusive"))
    return f"{median} ({low} to {high})"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return statistics.median(ours) / statistics.median(theirs)


def alternate(rounds: int, *ways: Callable[[], list[float]]) -> list[list[float]]:
    samples: list[list[float]] = [[] for _ in ways]
    for _ in range(rounds):
        for taken, way in zip(samples, ways, strict=True):
            taken += way()
    return samples


def report(title: str, ours: list[float], theirs: list[float]) -> None:
    print(f"{title:56}{spread(ours):>24}{spread(theirs):>24}{figure(ratio(ours, theirs)):>8}")


def processes_with(env_entry: str) -> Iterator[Path]:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if env_entry.encode() in (process / "environ").read_bytes().split(b"\0"):
                yield process


def total_of(processes: Iterable[Path], file: str, *fields: str) -> int:
    """Sums those lines of a file that each process has in /proc."""
    total = 0
    for process in processes:
        with contextlib.suppress(OSError):
            lines = (line.split() for line in (process / file).read_text().splitlines())
            total += sum(int(words[1]) for words in lines if words[0].rstrip(":") in fields)
    return total


def memory_mib(env_entry: str, kind: str) -> float:
    """Of every process with that entry in its environment: a server and all that it keeps."""
    return total_of(processes_with(env_entry), "smaps_rollup", kind) / 1024
