#!/usr/bin/python3
"""Measures the dashboard in Chromium, on a queue of 100,000 jobs and a log of a million lines.

docs/performance.md explains the figures.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import shutil
import sqlite3
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import Chipq

LINES = 1_000_000
LINE = r"\033[32mINFO\033[0m step %d loss=2.3026 lr=3.0e-04 grad_norm=0.98 tokens/s=412345\n"
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1440,900",
]
# Gives the page's own clock, which starts with the navigation, after the first frame in which an
# element has the text.
SHOWN = """
window.shown = (selector, text) => new Promise(function look(resolve) {
  const all = [...document.querySelectorAll(selector)];
  if (all.some((e) => e.textContent.includes(text))) setTimeout(() => resolve(performance.now()));
  else requestAnimationFrame(() => look(resolve));
});
"""
TYPE = """
const input = document.querySelector("input");
input.value = {};
input.dispatchEvent(new Event("input"));
"""


class Browser:
    def __init__(self, url: str) -> None:
        # By name, since selenium has types in some releases and not in others.
        webdriver = importlib.import_module("selenium.webdriver")
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
        self.driver = webdriver.Chrome(service=service, options=options)
        self.url = url

    def close(self) -> None:
        self.driver.quit()

    def devtools(self, command: str, **parameters: object) -> Any:
        return self.driver.execute_cdp_cmd(command, parameters)

    def open(self, link: str, selector: str, text: str) -> float:
        """From the start of the navigation, with an empty cache."""
        self.driver.get("about:blank")
        self.devtools("Network.clearBrowserCache")
        source = f"{SHOWN} window.opened = shown(...{json.dumps([selector, text])});"
        script = self.devtools("Page.addScriptToEvaluateOnNewDocument", source=source)
        self.driver.get(f"{self.url}/{link}")
        self.devtools("Page.removeScriptToEvaluateOnNewDocument", **script)
        return float(self.driver.execute_script("return opened"))

    def act(self, action: str, selector: str, text: str) -> float:
        script = f"const at = performance.now(); {action}; return await shown(...arguments) - at"
        return float(self.driver.execute_script(script, selector, text))

    def heap_mib(self) -> float:
        self.devtools("HeapProfiler.collectGarbage")
        usage = self.devtools("Runtime.getHeapUsage")
        # The decoded text is outside the heap proper.
        return float(usage["usedSize"] + usage["backingStorageSize"]) / (1 << 20)


def copy_job(db: sqlite3.Connection, job: str, times: int) -> None:
    db.execute("CREATE TEMP TABLE job AS SELECT * FROM jobs WHERE id = ?", [job])
    db.execute("CREATE TEMP TABLE attempt AS SELECT * FROM attempts WHERE job = ?", [job])
    [last] = db.execute("SELECT max(id) FROM jobs").fetchone()
    for copy in range(last + 1, last + 1 + times):
        db.execute(
            "UPDATE job SET id = ?1, turn = ?1, token = NULL, ended_ms = ended_ms + (ended_ms > 0)",
            [copy],
        )
        db.execute("UPDATE attempt SET job = ?", [copy])
        db.execute("INSERT INTO jobs SELECT * FROM job")
        db.execute("INSERT INTO attempts SELECT * FROM attempt")
    db.executescript("DROP TABLE job; DROP TABLE attempt")


def fill(chipq: Chipq, jobs: int, queued: int) -> None:
    """The one job called "needle" is the oldest, so that a search has to look at all."""
    chipq("server", "start", "--resource=tpu=1")
    chipq("run", "--name=needle", "true")
    program = f'BEGIN {{ for (n = 1; n <= {LINES}; n++) printf "{LINE}", n }}'
    chipq("wait", chipq("submit", "--name=long", "awk", program))
    ended = chipq("submit", "--name=sweep", "true", "train.py", "--config=base.yaml", "--lr=3e-4")
    chipq("wait", ended)
    chipq("submit", "--name=holder", "--tpus=1", "sleep", "100000")
    waiting = chipq("submit", "--name=waiting", "--tpus=1", "true")
    chipq("server", "stop")
    with contextlib.closing(sqlite3.connect(chipq.home / "queue.db")) as db:
        copy_job(db, ended, jobs - queued - 4)
        copy_job(db, waiting, queued - 1)


def empty(chipq: Chipq) -> None:
    """The line goes first, or it would start when its holder is stopped."""
    chipq("server", "stop")
    with contextlib.closing(sqlite3.connect(chipq.home / "queue.db")) as db, db:
        db.execute("DELETE FROM jobs WHERE state = 'queued'")
    chipq("stop", "holder")
    chipq("server", "stop")


def report(figure: str, rounds: int, sample: Callable[[], float]) -> None:
    samples = [sample() for _ in range(rounds)]
    print(f"{figure}: {statistics.median(samples):.0f} ms", end="")
    print(f" ({min(samples):.0f} to {max(samples):.0f})")


def measure(browser: Browser, rounds: int) -> None:
    def history() -> float:
        return browser.open("#/history", ".job-link", "sweep")

    def search() -> float:
        history()
        return browser.act(TYPE.format('"needle"'), ".job-link", "needle")

    def tail() -> float:
        return browser.open("#/jobs/long", ".row", f"step {LINES} ")

    def whole() -> float:
        tail()
        load = "document.querySelector('.foot button').click()"
        return browser.act(load, ".extent", f"{LINES:,} lines")

    def find() -> float:
        browser.act(TYPE.format('""'), "body", "")
        browser.act("await new Promise(requestAnimationFrame)", "body", "")
        return browser.act(TYPE.format('"step 123456 "'), "mark", "step 123456")

    report("open the overview", rounds, lambda: browser.open("#/", ".job-link", "waiting"))
    report("open the history", rounds, history)
    report("open all jobs", rounds, lambda: browser.open("#/jobs", ".job-link", "waiting"))
    report("search for the oldest job, from the last key", rounds, search)
    report("open a job on the end of a million lines", rounds, tail)
    report("load all of them", rounds, whole)
    report("find one of them", rounds, find)
    print(f"the page's objects and text then: {browser.heap_mib():.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chipq", help="the chipq program to measure")
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--queued", type=int, default=10_000, help="how many of them wait")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--dir", default="/var/tmp", help="a real disk")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.dir) as name, contextlib.ExitStack() as stack:
        chipq = Chipq(os.path.abspath(options.chipq), Path(name) / "home")
        stack.callback(empty, chipq)
        fill(chipq, options.jobs, options.queued)
        chipq("server", "start", "--listen", "127.0.0.1:0")
        browser = Browser(json.loads(chipq("server", "status", "--json"))["url"])
        stack.callback(browser.close)
        print(f"jobs: {json.loads(chipq('status', '--json'))['jobs']}")
        measure(browser, options.rounds)


if __name__ == "__main__":
    main()
