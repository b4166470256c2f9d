"""A queue in a temporary directory, which shares nothing with the user's own."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any, Iterator

from outcome import FailedError, run, scrub, until

COUNTER = "counter"
INTERRUPTS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Queue:
    def __init__(self, chipq: Path, directory: str) -> None:
        self.chipq = str(chipq)
        self.dir = directory
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("CHIPQ_") or name == "CHIPQ_SYSROOT"
        }
        self.env["CHIPQ_HOME"] = os.path.join(directory, "home")

    def __call__(self, *words: object) -> str:
        return run([self.chipq, *map(str, words)], self.env, self.dir)

    def submit(self, *words: str) -> int:
        return int(self("submit", "--grace=200ms", *words))

    def show(self, job: int) -> Any:
        return json.loads(self("show", "--json", job))

    def status(self) -> Any:
        return json.loads(self("status", "--json"))

    def devices(self, resource: str) -> list[Any]:
        return list(self.status()["resources"].get(resource, {}).get("devices", []))

    def await_line(self, job: int, start: str = "") -> str:
        """The job's first whole line that starts so."""

        def find() -> str | None:
            shown = self.show(job)
            log = self("logs", job) if shown["attempts"] else ""
            lines = [line for line in log.split("\n")[:-1] if line.startswith(start)]
            if shown["ended_at"] and not lines:
                raise FailedError(f"a job ended too soon: {scrub(shown['reason'] + ' ' + log)}")
            return lines[0] if lines else None

        return until(find, "a job to start and report")

    def stop_jobs(self) -> None:
        jobs = [job["id"] for job in json.loads(self("ls", "--json")) if not job["ended_at"]]
        if jobs:
            self("stop", *jobs)


@contextlib.contextmanager
def private_queue(chipq: Path) -> Iterator[Queue]:
    for number in INTERRUPTS:
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    queue = Queue(chipq, tempfile.mkdtemp(prefix="chipq-hardware-"))
    try:
        queue("server", "start", f"--resource={COUNTER}=1")
        yield queue
    finally:
        for number in INTERRUPTS:
            signal.signal(number, signal.SIG_IGN)
        try:
            queue.stop_jobs()
        finally:
            try:
                queue("server", "stop")
            finally:
                shutil.rmtree(queue.dir, ignore_errors=True)


def ask_users_queue(chipq: Path) -> set[str]:
    """
    The ids of the devices that it has drained, or given to jobs that may not have opened them yet.
    No server is started for this. If the check itself runs as a job, it may use that job's.
    """
    env = {name: value for name, value in os.environ.items() if name != "CHIPQ_HOST"}
    try:
        run([str(chipq), "server", "status"], env)
    except FailedError:
        return set()
    resources = json.loads(run([str(chipq), "status", "--json"], env))["resources"]
    return {
        device["id"]
        for resource in resources.values()
        for device in resource["devices"]
        if device.get("drained")
        or (device["job_id"] and str(device["job_id"]) != env.get("CHIPQ_JOB_ID"))
    }
