"""How a check ends other than by passing, and what of its words may be shown to strangers."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import subprocess
import time
from typing import Callable, Mapping, Sequence, TypeVar

T = TypeVar("T")
PATIENCE_S = 120
# What a tool whose output has changed leads to.
MISREAD = (LookupError, TypeError, ValueError, AttributeError)


class FailedError(Exception):
    pass


class NotCheckedError(Exception):
    pass


def shorten(text: str) -> str:
    """Leaves four digits of each UUID or serial number."""
    pattern = r"\b([0-9a-f]{4})(?:[0-9a-f]{4}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{12})\b"
    return re.sub(pattern, r"\1...", text, flags=re.I)


def scrub(text: str) -> str:
    """For what another program has said."""
    text = re.sub(r"pid \d+ \(.*\)", "another process", " ".join(text.split()))
    text = re.sub(r"(?<![\w/])(?!/dev/)/[^\s'\":,]+", "PATH", shorten(text))
    names = {os.uname().nodename: "HOST", os.uname().nodename.partition(".")[0]: "HOST"}
    with contextlib.suppress(KeyError):
        names[pwd.getpwuid(os.geteuid()).pw_name] = "USER"
    for name, word in names.items():
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", word, text) if name else text
    return text[:300]


def run(command: Sequence[str], env: Mapping[str, str], cwd: str | None = None) -> str:
    """Returns the output of a program that must succeed."""
    name = os.path.basename(command[0])
    try:
        result = subprocess.run(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=PATIENCE_S,
        )
    except subprocess.TimeoutExpired:
        raise FailedError(f"{name} gave no answer in {PATIENCE_S} s") from None
    except OSError as error:
        raise FailedError(f"{name} cannot be run: {error.strerror}") from None
    if result.returncode:
        said = scrub(result.stderr or result.stdout)
        raise FailedError(f"{name} exited with {result.returncode}: {said}")
    return result.stdout


def until(condition: Callable[[], T | None], what: str) -> T:
    """Returns the condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        if waited > PATIENCE_S:
            raise FailedError(f"waited {PATIENCE_S} s for {what}")
        time.sleep(min(0.01 + waited / 8, 0.2))
    return value
