#!/usr/bin/python3
"""Measures the ssh pool on the tests' hosts, beside plain ssh, pdsh and the local pool.

It needs root, pdsh, and what `scripts/test ssh_pool` installs. It measures build/, or $CHIPQ_BUILD.
docs/performance.md explains the figures.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/e2e"))

import api
from common import MIB, REST_S, SETTLE_S, Stamps, alternate, report, spread, timed, total_of
from harness import Queue
from rigs.ssh_hosts import SshHosts

DELAY_S = 0.05
Way = Callable[[], list[float]]


@dataclass
class Bench:
    q: Any
    lab: Any
    stamps: Stamps
    project: Path

    def run(self, *args: str) -> None:
        self.q("run", *args, cwd=self.project)

    def submit(self, *args: str) -> int:
        return int(self.q.submit(*args, cwd=self.project))

    def sh(self, script: str) -> None:
        """As the user on the login machine."""
        self.lab.run_as_user("bash", "-eo", "pipefail", "-c", script, cwd=self.project)


@contextlib.contextmanager
def bench_with(hosts: int) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as directory, SshHosts(hosts, quick=False) as lab:
        q = Queue(Path(directory))
        with lab.serving(q):
            q.write({"project/train.py": "print()\n"})
            yield Bench(q, lab, Stamps(lab.shared), q.dir / "project")


def after_a_rest(action: Callable[..., object], *args: str) -> Way:
    def take() -> list[float]:
        time.sleep(REST_S)
        return [timed(action, *args)]

    return take


def gang(options: argparse.Namespace) -> None:
    with bench_with(3) as bench:
        names = bench.lab.nodes
        ways = [
            after_a_rest(bench.run, "--hosts=3", "true"),
            after_a_rest(bench.sh, f"pdsh -S -R ssh -w {','.join(names)} true"),
            after_a_rest(bench.sh, f"printf '%s\\n' {' '.join(names)} | xargs -P3 -I@ ssh @ true"),
        ]
        [[cold], *_] = alternate(1, *ways)
        ours, pdsh, fresh = alternate(4 * options.rounds, *ways)
    report("A gang of 3, to its end: warm pool, pdsh (ms)", ours, pdsh)
    report("The same: warm pool, fresh ssh (ms)", ours, fresh)
    report("The same: first job, fresh ssh (ms)", [cold], fresh)


def hand_over(options: argparse.Namespace) -> None:
    with bench_with(1) as bench:
        bench.q.configure(resources={"slot": 1})
        bench.lab.configure(resources={"slot": 1})

        def on(pool: str) -> Way:
            def submit(line: str) -> None:
                bench.submit(f"--pool={pool}", "--resource=slot=1", "--shell", line)

            return lambda: bench.stamps.hand_over(submit, 10, REST_S)

        samples = alternate(options.rounds, on("lab"), on("local"))
        report("Hand-over: on a host, on the local pool (ms)", *samples)
        with bench.lab.delay(DELAY_S):
            samples = alternate(options.rounds, on("lab"), on("local"))
        report("The same, with 50 ms of delay (ms)", *samples)


def through_api(options: argparse.Namespace) -> None:
    with bench_with(1) as bench:
        q = bench.q
        origin = {"directory": str(bench.project), "env": [*map("=".join, q.env.items())]}

        def post(spec: dict[str, object]) -> int:
            # A private queue answers only its owner.
            os.seteuid(q.home.stat().st_uid)
            try:
                _, job = api.call(q.home, "POST", "/v1/jobs", {"spec": spec, "origin": origin})
            finally:
                os.seteuid(0)
            return int(job.get("id") or sys.exit(f"the job was refused: {job}"))

        def on(pool: str) -> Way:
            def take() -> list[float]:
                time.sleep(REST_S)
                before = time.time_ns() / 1e6
                job = post({"pool": pool, "command": ["sh", "-c", bench.stamps.command]})
                started = bench.stamps.read_ms()
                q("wait", job)
                return [started - before]

            return take

        bench.run("true")
        samples = alternate(4 * options.rounds, on("lab"), on("local"))
    report("API, submit-to-start: on a host, on the local pool (ms)", *samples)


def many_hosts(options: argparse.Namespace) -> None:
    count = options.hosts
    with bench_with(count) as bench, bench.lab.delay(DELAY_S):

        def megabytes_a_host() -> float:
            time.sleep(SETTLE_S)
            processes = [Path(f"/proc/{pid}") for pid in bench.lab.login_processes()]
            return float(total_of(processes, "smaps_rollup", "Pss") * 1024 / 1e6 / count)

        def release(then: str) -> tuple[int, float]:
            before = time.time_ns() / 1e6
            job = bench.submit(f"--hosts={count}", "--shell", f"{bench.stamps.command}; {then}")
            return job, max(bench.stamps.read_ms() for _ in range(count)) - before

        times = []
        for _ in range(options.rounds + 1):
            job, taken = release("true")
            bench.q("wait", job)
            times.append(taken)
            time.sleep(1)
        idle = megabytes_a_host()
        release("sleep 1000")
        busy = megabytes_a_host()
    print(f"{count} hosts, 50 ms of delay, until all are released (ms): {spread(times[1:])}")
    print(f"The same, for the first job (ms): {spread(times[:1])}")
    print(f"PSS on this machine for each host (MB): {idle:.2f} idle, {busy:.2f} with a gang")


def snapshot(options: argparse.Namespace) -> None:
    with bench_with(1) as bench:
        bench.run("true")
        first, second, bare = [], [], []
        for _ in range(options.rounds):
            files = {f"project/data/{n}": os.urandom(MIB // 8) for n in range(1600)}
            bench.q.write(files)
            os.sync()
            first.append(timed(bench.run, "--working-dir=.", "true"))
            second.append(timed(bench.run, "--working-dir=.", "true"))
            bare.append(timed(bench.sh, "tar -c . | ssh h1 tar -x"))
            bench.lab["h1"].sh("rm -r ~/data")
    report("Snapshot of 200 MiB: first job, tar over ssh (ms)", first, bare)
    report("The same: second job, tar over ssh (ms)", second, bare)


def results(options: argparse.Namespace) -> None:
    with bench_with(1) as bench:
        q, stamps = bench.q, bench.stamps
        # The files are moved into the job directory only at the end, so none is fetched before.
        script = f"""mkdir /var/tmp/out; cd /var/tmp/out
            for n in 1 2 3 4; do head -c {options.mib * MIB // 4} /dev/urandom > $n; done
            {stamps.command}; cat {stamps.gate}
            mv /var/tmp/out $CHIPQ_JOB_DIR; {stamps.command}"""
        ours, bare = [], []
        for _ in range(options.rounds):
            job = bench.submit("--shell", script)
            stamps.read_ms()
            os.sync()
            bare.append(timed(bench.sh, "ssh h1 tar -cC /var/tmp out | tar -xC .."))
            bench.sh("rm -r ../out")
            os.sync()
            stamps.gate.write_text("")
            command_ended = stamps.read_ms()
            q("wait", job)
            ours.append(time.time_ns() / 1e6 - command_ended)
            files = Path(q.show(job)["job_dir"], "out").iterdir()
            assert sum(path.stat().st_size for path in files) == options.mib * MIB
            q("rm", "--purge", job)
    report(f"{options.mib} MiB of results: chipq, tar over ssh (ms)", ours, bare)


def main() -> None:
    parts = {
        "gang": gang,
        "hand-over": hand_over,
        "api": through_api,
        "many-hosts": many_hosts,
        "snapshot": snapshot,
        "results": results,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--hosts", type=int, default=64, help="for many-hosts; at most 250")
    parser.add_argument("--mib", type=int, default=1024, help="of results")
    options = parser.parse_args()

    for part in options.only:
        parts[part](options)


if __name__ == "__main__":
    main()
