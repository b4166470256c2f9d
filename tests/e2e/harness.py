"""Drives the real programs, each test with a queue of its own."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CHIPQ_BUILD", ROOT / "build")).resolve()
PROGRAMS = ["chipq", "chipqd", "chipq-*"]
ENVIRONMENTS = Path(os.environ.get("CHIPQ_TEST_ENVS", Path.home() / ".cache/chipq"))
PYTHON = "/usr/bin/python3"
FOREVER = ["sleep", "100000"]
PATIENCE_S = 120
STRANGER = 54321
# What the leak checker leaves if its process is killed during the check. That is no finding.
KILLED_AT_EXIT = re.compile(r"(==\d+==Unable to get registers from thread \d+\.\n)*")

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def until(condition, what="the condition"):
    """Returns the condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < PATIENCE_S, f"gave up waiting for {what}"
        # Most conditions start a program, which takes a core from what they are waiting for.
        time.sleep(min(0.01 + waited / 8, 0.2))
    return value


def process_stat(pid):
    """The fields of /proc/PID/stat from the state on, or None."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None


def is_alive(pid):
    stat = process_stat(pid)
    return stat is not None and stat[0] not in "ZX"


def parent_of(pid):
    return int(process_stat(pid)[1])


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def kill(*pids):
    """All are frozen first, so that none can react to another's death."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            os.kill(pid, number)
    until(lambda: not any(map(is_alive, pids)), "the processes to die")


def copy_programs(directory):
    directory.mkdir()
    for name in PROGRAMS:
        for program in BUILD.glob(name):
            if program.is_file():
                shutil.copy(program, directory)
    return directory


class Gate:
    """A job runs `command` and stays there until the test opens the gate."""

    def __init__(self, path):
        os.mkfifo(path)
        self.path = path
        self.script = f"cat {path}"
        self.command = ["cat", str(path)]

    def open(self):
        self.path.write_text("")


class Queue:
    def __init__(self, directory):
        self.dir = directory
        self.home = directory / "home"
        self.home.mkdir()
        self.sysroot = directory / "sysroot"
        self.sysroot.mkdir()
        self.chipq = BUILD / "chipq"
        self.prefix = []
        self.children = []
        reports = f"log_path={directory}/sanitizer"
        self.env = {
            "PATH": "/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(directory),
            "CHIPQ_HOME": str(self.home),
            # Whatever this machine has, the tests see only the devices that they make.
            "CHIPQ_SYSROOT": str(self.sysroot),
            "DOCKER_HOST": f"unix://{directory}/no-docker.sock",
            # Should a test ever reach a real gcloud, that must not look for a metadata server.
            "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
            "LD_LIBRARY_PATH": str(BUILD / "tests"),
            # The command line is soon gone, and a leak check would double the time of each call.
            "ASAN_OPTIONS": f"{reports}:include_if_exists={ROOT}/tests/e2e/asan_options/%b",
            "UBSAN_OPTIONS": f"{reports}:print_stacktrace=1",
            "G_DEBUG": "fatal-criticals",
            "G_SLICE": "always-malloc",
        }
        self.config = {"pools": {}}
        self.configure(resources={"cpu": 8})

    def configure(self, **pool):
        """Replaces the settings of the local pool."""
        self.configure_pool("local", pool)

    def configure_pool(self, name, settings):
        self.config["pools"][name] = settings
        (self.home / "config.yaml").write_text(json.dumps(self.config))

    def counts(self, **counts):
        self("server", "start", *(f"--resource={name}={n}" for name, n in counts.items()))

    def install(self):
        """Uses an installed chipq from now on, and returns its prefix."""
        command = ["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet"]
        subprocess.run([*command, "--destdir", self.dir / "root"], check=True)
        [self.chipq] = (self.dir / "root").rglob("bin/chipq")
        return self.chipq.parent.parent

    def become_another_user(self):
        """One without rights or a passwd entry, for whom the checkout may be closed."""
        self.chipq = copy_programs(self.dir / "bin") / "chipq"
        for path in (self.dir, self.home):
            os.chown(path, STRANGER, STRANGER)
        self.prefix = ["setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups"]

    def start(self, *args, env=None, **options):
        """A chipq in the background."""
        defaults = {
            "cwd": self.dir,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        words = [word if isinstance(word, bytes) else str(word) for word in args]
        child = subprocess.Popen(
            [*self.prefix, self.chipq, *words],
            env={**self.env, **(env or {})},
            **{**defaults, **options},
        )
        self.children = [*(c for c in self.children if c.returncode is None), child]
        return child

    def __call__(self, *args, code=0, **options):
        """A chipq that must exit with that code, or with any for None."""
        child = self.start(*args, **options)
        out, err = child.communicate()
        assert code in (None, child.returncode), f"{args} gave {child.returncode}: {out}{err}"
        return subprocess.CompletedProcess(args, child.returncode, out, err)

    def refused(self, *args, **options):
        """Returns the message, which must come with a remedy."""
        result = self(*args, code=125, **options)
        assert result.stdout == ""
        assert "\n  hint: " in result.stderr
        return result.stderr

    def json(self, *args):
        words = 2 if args[0] in ("server", "tpu") else 1
        return json.loads(self(*args[:words], "--json", *args[words:]).stdout)

    def submit(self, *args, **options):
        return int(self("submit", *args, **options).stdout)

    def show(self, job):
        return self.json("show", job)

    def states(self):
        return [job["state"] for job in self.json("ls")]

    def logs(self, job, *args):
        return self("logs", *args, job).stdout

    def await_state(self, job, state):
        until(lambda: self.show(job)["state"] == state, f"job {job} to be {state}")

    def await_log(self, job, text):
        until(lambda: text in self.logs(job), f"job {job} to print {text!r}")

    def ended(self, job):
        self("wait", job, code=None)
        return self.show(job)

    def env_of(self, *args, **options):
        """The environment of each rank of a job with these options."""
        job = self.submit(*args, "env", "-0", **options)
        self("wait", job)
        return [
            dict(entry.split("=", 1) for entry in self.logs(job, "--rank", rank).split("\0")[:-1])
            for rank in range(self.show(job)["hosts"])
        ]

    def gate(self, name="gate"):
        return Gate(self.dir / name)

    def read(self, name):
        path = self.dir / name
        return path.read_text() if path.exists() else ""

    def write(self, files):
        """Text by path. The files belong to the queue's user."""
        owner = self.home.stat().st_uid
        for name, text in files.items():
            path = self.dir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
            inside = path.relative_to(self.dir)
            for part in [inside, *inside.parents[:-1]]:
                os.chown(self.dir / part, owner, owner)

    def await_reason(self, job, text):
        until(lambda: text in self.show(job)["reason"], f"job {job} to say {text!r}")

    def supervisors(self, job, kind):
        """The pids that a job's record has for its "worker", "rank" or "container"."""
        [record] = (self.home / "records").glob(f"{job}.*")
        return [int(pid) for pid in re.findall(rf"^{kind} .*pid=(\d+)", record.read_text(), re.M)]

    def await_pid(self, name):
        """Of a job that has run `echo $$ > NAME`."""
        return int(until(lambda: self.read(name), f"the file {name}"))

    def server_pid(self):
        return self.json("server", "status")["pid"]

    def kill_server(self):
        kill(self.server_pid())

    def stop_everything(self):
        listing = self("ls", "--json", code=None)
        listed = json.loads(listing.stdout) if listing.returncode == 0 else []
        jobs = [job["id"] for job in listed if not job["ended_at"]]
        if jobs:
            self("stop", *jobs)
        self("server", "stop")

    def close(self):
        for child in self.children:
            child.kill()
            child.communicate()
        if (self.home / "queue.db").exists():
            self.configure()
            self.stop_everything()
        reports = [path.read_text() for path in self.dir.glob("sanitizer*")]
        assert [report for report in reports if not KILLED_AT_EXIT.fullmatch(report)] == []
        assert not re.search("CRITICAL|ERROR|runtime error", self.read("home/chipqd.log"))
