"""A person at a terminal, and a browser behind `chipq forward`."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import time

from harness import PATIENCE_S, PYTHON

FETCH = "import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen(sys.argv[1]).read())"


class Session:
    """A chipq on a controlling terminal of 31 by 97, which gets Ctrl-C and resizes as any does."""

    def __init__(self, machine, *args, **env):
        self.master, self.slave = os.openpty()
        self.resize(31, 97)
        self.text = ""
        usual, machine.prefix = machine.prefix, ["setsid", "--ctty", *machine.prefix]
        files = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        self.chipq = machine.start(*args, env={"TERM": "vt100", **env}, **files)
        machine.prefix = usual

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        os.close(self.slave)

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
        self.master = None

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def _read(self, timeout):
        if not select.select([self.master], [], [], timeout)[0]:
            return False
        self.text += os.read(self.master, 65536).decode(errors="replace")
        return True

    def expect(self, answer):
        for _ in iter(lambda: answer in self.text, True):
            has_ended = self.chipq.poll() is not None
            assert self._read(1 if has_ended else PATIENCE_S), f"no {answer!r} in {self.text!r}"

    def type(self, keys, answer=""):
        self.text = ""
        os.write(self.master, keys.encode())
        self.expect(answer)

    def wait(self):
        """Reads to the end, and returns the exit code. The terminal must be as it was."""
        deadline = time.monotonic() + PATIENCE_S
        while self.chipq.poll() is None:
            assert time.monotonic() < deadline, f"it has not ended, after {self.text[-2000:]!r}"
            self._read(0.02)
        while self._read(0):
            continue
        assert termios.tcgetattr(self.master)[3] & termios.ICANON
        return self.chipq.returncode


def forward(machine, *args):
    """Returns the client and its URL."""
    client = machine.start("forward", *args)
    url = client.stdout.readline().strip()
    assert url.startswith("http://127.0.0.1:"), client.stderr.read()
    return client, url


def fetch(machine, url):
    """As the machine's user and from its network."""
    return subprocess.run(
        [*machine.prefix, PYTHON, "-c", FETCH, url], env=machine.env, cwd="/", capture_output=True
    )
