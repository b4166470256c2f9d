"""Checks the chipq in a build directory on this machine's devices. See docs/hardware-check.md."""

from __future__ import annotations

import contextlib
import platform
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Callable

from checks import Checks
from outcome import MISREAD, FailedError, NotCheckedError, run, scrub
from private_queue import Queue, ask_users_queue, private_queue
from vendors import VENDORS, Vendor, read

PASSED, FAILED, NOT_CHECKED = "passed", "FAILED", "not checked"


def print_versions(queue: Queue) -> None:
    commit = ""
    with contextlib.suppress(FailedError):
        here = str(Path(__file__).parent)
        commit = ", commit " + run(["git", "rev-parse", "--short", "HEAD"], queue.env, here).strip()
    system = re.search(r'^PRETTY_NAME="?([^"\n]*)', read(Path("/etc/os-release")), re.M)
    print(f"{queue('--version').strip()}{commit}")
    print(
        f"{system[1] if system else 'Linux'}, kernel {platform.release()}, {platform.machine()}, "
        f"Python {platform.python_version()}"
    )


def has_devices(vendor: Vendor) -> bool:
    with contextlib.suppress(NotCheckedError, *MISREAD):
        return bool(vendor.devices or vendor.list_devices())
    return False


def find_vendors(queue: Queue) -> list[Vendor]:
    """chipq gives out the GPUs of only one vendor, so it misses nothing if it has any."""
    listed = {kind.resource: queue.devices(kind.resource) for kind in VENDORS}
    vendors = [kind(listed[kind.resource]) for kind in VENDORS]
    return [
        each
        for each in vendors
        if (each.devices or not listed[each.resource]) and has_devices(each)
    ]


def report(queue: Queue, title: str, check: Callable[[], str]) -> str:
    try:
        result, evidence = PASSED, check()
    except FailedError as error:
        result, evidence = FAILED, str(error)
    except NotCheckedError as error:
        result, evidence = NOT_CHECKED, str(error)
    except MISREAD as error:
        result, evidence = FAILED, f"an answer was not understood: {scrub(repr(error))}"
    print(f"  {result:<12} {title}: {evidence}", flush=True)
    queue.stop_jobs()
    return result


def check_vendor(queue: Queue, vendor: Vendor, taken: set[str]) -> list[str]:
    checks = Checks(queue, vendor)
    left_out = checks.choose_devices(taken)
    print(f"\n{vendor.title}, driver {vendor.driver()}")
    for device in vendor.devices:
        why = f" (left alone: {left_out[device.id]})" if device.id in left_out else ""
        print(f"  {vendor.resource} {device.number}: {device.model}{why}")
    titled = {
        "discovery": checks.discovery,
        "disjoint devices": checks.disjoint_devices,
        "a job without devices": checks.job_without_devices,
        "an outside holder": checks.outside_holder,
        "a stopped job": checks.stopped_job,
        "hand-over": checks.hand_over,
    }
    return [report(queue, title, check) for title, check in titled.items()]


def check_all(chipq: Path) -> int:
    results: Counter[str] = Counter()
    with private_queue(chipq) as queue:
        print_versions(queue)
        for resource, problem in (queue.status()["problems"] or {}).items():
            print(f"chipq says of {resource}: {scrub(problem)}")
        for vendor in find_vendors(queue):
            results.update(check_vendor(queue, vendor, ask_users_queue(chipq)))
    if results:
        print(f"\n{results[PASSED]} passed, {results[FAILED]} failed, ", end="")
        print(f"{results[NOT_CHECKED]} not checked")
    else:
        print("\nNo GPU, TPU or IPU was found, so nothing was checked.")
    return 1 if results[FAILED] else 0


if __name__ == "__main__":
    try:
        sys.exit(check_all(Path(sys.argv[1], "chipq").resolve()))
    except FailedError as failure:
        sys.exit(f"{FAILED}: {failure}")
