"""Hosts that have a real sshd and nothing of chipq's. On the login machine, `ssh h1` works.

Every test gets them freshly installed. `lab["h1"]` is a Host.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import BUILD, ENVIRONMENTS, PYTHON, ROOT, STRANGER, Queue, is_alive, until

from rigs.nodes import LOGIN_ADDRESS, NETWORK, Node, Nodes
from rigs.sandbox import PATH, USERS, as_user, need
from rigs.sshd import make_key

OWNER, COLLEAGUE = "owner", "alice"
NOBODY_S_MAC = "02:00:00:00:ff:ff"
SSHD_SETTINGS = [
    "HostKey /etc/ssh/host_key",
    "PasswordAuthentication no",
    "KbdInteractiveAuthentication no",
    "UsePAM no",
    "PrintMotd no",
]
# It takes half the time of the default.
QUICK_LOGIN = "KexAlgorithms curve25519-sha256"
# A job takes a copy of the directory that it is submitted from.
NOT_THE_JOBS = "/bin\n/home\n/sysroot\n/colleague\n/.chipqignore\n"


def lines(*texts):
    return "".join(f"{text}\n" for text in texts)


def write_as(user, path, text):
    for directory in reversed(path.parents):
        if not directory.exists():
            directory.mkdir(0o700)
            os.chown(directory, USERS[user], USERS[user])
    path.write_text(text)
    path.chmod(0o600)
    os.chown(path, USERS[user], USERS[user])


def empty(directory):
    for path in directory.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


class Host(Node):
    """It passes for `q` with the functions of hardware.py, as in `nvidia(lab["h1"], 4)`."""

    def __init__(self, name, number, sandbox, *args):
        super().__init__(name, number, sandbox, *args)
        self.sysroot = sandbox.mkdir(f"sysroot-{name}")
        # Closed, since every host has the directory that it is in.
        self._disk = sandbox.mkdir(f"disk-{name}")
        self._disk.chmod(0o700)
        self._own_key = self._disk / "host_key"
        make_key(self._own_key)
        self.public_key = self._own_key.with_suffix(".pub").read_text()
        self.home = self.disk(f"/home/{OWNER}")
        self._is_cut = False

    def disk(self, path):
        """Where the tests reach /home, /var/tmp and /usr/local/bin, also while the host is off."""
        return Path(f"{self._disk}/root{path}")

    def install(self, env, authorized_key):
        """Gives the host, which is off, a new disk. `env` is what sshd sets for each login."""
        self.env = env | {"CHIPQ_SYSROOT": str(self.sysroot)}
        self._authorized_key = authorized_key
        self.sshd_prefix = []
        shutil.rmtree(self.disk(""), ignore_errors=True)
        empty(self.sysroot)
        for path in ["/etc/ssh", "/usr/local/bin", "/var/tmp", "/home"]:
            self.disk(path).mkdir(parents=True)
        self.disk("/var/tmp").chmod(0o1777)
        self.disk("/etc/machine-id").write_text(lines(uuid.uuid4().hex))
        self.disk("/sshd.log").touch()
        for user, uid in USERS.items():
            self.disk(f"/home/{user}").mkdir()
            os.chown(self.disk(f"/home/{user}"), uid, uid)
        self.restore_login()

    def power_on(self):
        """With a new boot id, and an empty /tmp, /run and /dev/shm."""
        super().power_on()
        self._is_cut = False
        hidden = [path for path in (BUILD, ROOT) if not self._sandbox.dir.is_relative_to(path)]
        script = self._sandbox.dir / "ssh-host.sh"
        self.run(script, self.disk(""), ENVIRONMENTS.resolve(), *hidden, user="root")
        self.start_sshd()

    def reboot(self):
        self.power_off()
        self.power_on()

    def _command(self, user):
        env = self.env | {"HOME": f"/home/{user}"}
        become = [] if user == "root" else as_user(USERS[user])
        return [*self.prefix, *become, "env", *(f"{name}={value}" for name, value in env.items())]

    def run(self, *command, user=OWNER, **options):
        """Not through ssh. The user may also be COLLEAGUE or "root"."""
        return self._sandbox.run(*self._command(user), *command, **options)

    def sh(self, script, **options):
        return self.run("sh", "-ec", script, **options).stdout

    def spawn(self, *command, user=OWNER):
        """Returns the pid that it has on the host. It lasts until the test ends."""
        script = '"$@" </dev/null >/dev/null 2>&1 & echo $!'
        return int(self.run("sh", "-c", script, "sh", *command, user=user).stdout)

    def write(self, files, user=OWNER):
        """Text by path in the user's home, such as .bashrc."""
        for name, text in files.items():
            write_as(user, self.disk(f"/home/{user}") / name, text)

    def processes(self, user=OWNER):
        """The words of each of the user's processes, by the pid that it has on the host."""
        found = {}
        for entry in self.path("/proc").glob("[0-9]*") if self.is_on else ():
            with contextlib.suppress(OSError):
                words = os.fsdecode((entry / "cmdline").read_bytes()).split("\0")[:-1]
                if words and f"\nUid:\t{USERS[user]}\t" in (entry / "status").read_text():
                    found[int(entry.name)] = words
        return found

    def add_program(self, name, text):
        """A script, which comes before the machine's own programs on the PATH."""
        path = self.disk(f"/usr/local/bin/{name}")
        path.write_text(text)
        path.chmod(0o755)

    def start_sshd(self):
        sshd = [shutil.which("sshd", path=PATH), "-E", self.disk("/sshd.log")]
        self.run(*self.sshd_prefix, *sshd, user="root")
        pid_file = self.path("/run/sshd.pid")
        until(lambda: pid_file.exists() and pid_file.read_text(), f"sshd on {self.name}")

    def stop_sshd(self):
        """New connections are refused. Those that are open go on."""
        pid_file = self.path("/run/sshd.pid")
        if pid_file.exists():
            pid = pid_file.read_text().strip()
            self.sh(f"kill {pid}", user="root")
            until(lambda: not self.path(f"/proc/{pid}/exe").exists(), "sshd to end")

    def configure_sshd(self, *settings):
        """These lines of sshd_config replace those of an earlier call, for new connections."""
        env = " ".join(f"{name}={value}" for name, value in self.env.items())
        self.disk("/etc/ssh/sshd_config").write_text(
            lines(*settings, *SSHD_SETTINGS, f"SetEnv {env}")
        )
        self.restart_sshd()

    def restart_sshd(self):
        if self.is_on:
            self.stop_sshd()
            self.start_sshd()

    def change_key(self):
        """To one that the login machine does not know."""
        for old in self.disk("/etc/ssh").glob("host_key*"):
            old.unlink()
        make_key(self.disk("/etc/ssh/host_key"))
        self.restart_sshd()

    def set_shell(self, shell):
        # The password * matches nothing, but unlike ! it does not lock the account.
        self.disk("/etc/passwd").write_text(
            lines(
                "root:*:0:0::/root:/bin/sh",
                "sshd:*:102:65534::/run/sshd:/usr/sbin/nologin",
                *(f"{name}:*:{uid}:{uid}::/home/{name}:{shell}" for name, uid in USERS.items()),
            )
        )

    def restore_login(self):
        """Undoes whatever would keep a user out."""
        self.set_shell("/bin/bash")
        for user in USERS:
            self.write({".ssh/authorized_keys": self._authorized_key}, user)
            for name in (".bashrc", ".profile", ".bash_profile"):
                self.disk(f"/home/{user}/{name}").unlink(missing_ok=True)
        shutil.copy(self._own_key, self.disk("/etc/ssh/host_key"))
        self.disk("/etc/ssh/host_key.pub").unlink(missing_ok=True)
        self.configure_sshd()

    def cut(self, from_everybody=False):
        """Packets between it and the login machine are lost, and neither is told."""
        self._is_cut = True
        misdirect = ["lladdr", NOBODY_S_MAC, "nud", "permanent"]
        self._sandbox.run("ip", "neighbour", "replace", self.address, "dev", "lan", *misdirect)
        self.run(
            "ip", "neighbour", "replace", LOGIN_ADDRESS, "dev", "eth0", *misdirect, user="root"
        )
        if from_everybody:
            self._sandbox.run("ip", "link", "set", self.name, "nomaster")

    def mend(self):
        if self._is_cut:
            self._is_cut = False
            self._sandbox.run("ip", "link", "set", self.name, "master", "lan")
            self.run("ip", "neighbour", "delete", LOGIN_ADDRESS, "dev", "eth0", user="root")
            self._sandbox.run("ip", "neighbour", "delete", self.address, "dev", "lan")

    def power_off(self):
        """As in a power cut. That also mends a cut, once the host is on again."""
        super().power_off()
        if self._is_cut:
            self._is_cut = False
            self._sandbox.run("ip", "neighbour", "delete", self.address, "dev", "lan")

    def drop_connections(self):
        """Ends the user's connections, and the client is told at once."""
        for pid, words in self.processes().items():
            if words[0].startswith("sshd"):
                self.run("sh", "-c", f"kill -KILL {pid}", check=False)

    def logins(self):
        """How many connections sshd has let in during this test."""
        return self.disk("/sshd.log").read_text().count("Accepted ")

    def traffic(self):
        """The bytes that the host has received and sent since it was powered on."""
        listing = self._sandbox.run("ip", "-json", "-statistics", "link", "show", self.name)
        [port] = json.loads(listing.stdout)
        return port["stats64"]["tx"]["bytes"], port["stats64"]["rx"]["bytes"]


class SshHosts(Nodes):
    pool = "lab"
    own_tmp = True
    node_type = Host

    def __init__(self, count=3, quick=True):
        need("openssh-server", "sshd", "ssh")
        self.nodes = tuple(f"h{number}" for number in range(1, count + 1))
        self._ssh_settings = ["Host *", QUICK_LOGIN] if quick else []
        self._colleague = None

    def __getitem__(self, name):
        return self.machines[name]

    def __iter__(self):
        return iter(self.machines.values())

    def _power_on(self):
        """That is left to each test."""

    def _start(self):
        for script in ("ssh-host.sh", "delay.py"):
            shutil.copy(Path(__file__).with_name(script), self.dir)
        # A directory that every host has, as from a file server. Nothing of chipq's needs one.
        self.shared = self.sandbox.mkdir("shared", STRANGER)
        # On the PATH of every login shell.
        self.tools = self.sandbox.mkdir("tools")
        empty(self.sandbox.path("/etc/profile.d"))
        self.sandbox.path("/etc/profile.d/tools.sh").write_text(f"PATH=$PATH:{self.tools}\n")
        self._libraries = self.sandbox.mkdir("libraries")
        for library in (BUILD / "tests").glob("*.so*"):
            if library.is_file():
                shutil.copy(library, self._libraries)
        make_key(self.dir / "key")
        self.sandbox.path("/etc/ssh/ssh_config").write_text("")
        self.sandbox.path("/etc/ssh/ssh_known_hosts").unlink(missing_ok=True)
        self.sandbox.path("/etc/machine-id").touch()

    def ssh_directory(self, user=OWNER):
        """On the login machine. ssh finds it through /etc/passwd, and not through HOME."""
        [home] = self.dir.glob(f"{user}-*")
        return home / ".ssh"

    def configure_ssh(self, *settings):
        """These lines of ~/.ssh/config replace those of an earlier call."""
        known = lines(*(f"{host.name},{host.address} {host.public_key.strip()}" for host in self))
        files = {
            "config": lines(*settings, *self._ssh_settings),
            "known_hosts": known,
            "id_ed25519": (self.dir / "key").read_text(),
        }
        for user in USERS:
            for name, text in files.items():
                write_as(user, self.ssh_directory(user) / name, text)

    def ssh(self, *args, **options):
        """Plain ssh, as the user on the login machine."""
        return self.run_as_user("ssh", *args, **options)

    def _each(self, function):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(function, self))

    def _install(self, host):
        env = self._podman | {"LD_LIBRARY_PATH": str(self._libraries)}
        host.install(env, (self.dir / "key.pub").read_text())
        host.power_on()

    def _introduce(self, q):
        q.write({".chipqignore": NOT_THE_JOBS})
        self.configure_ssh()
        self._each(self._install)

    def _pool_settings(self):
        return {"engine": "ssh", "hosts": list(self.nodes)}

    def configure(self, **settings):
        """Replaces the pool's settings. It has all hosts, unless `hosts` is given, or is None."""
        settings = self._pool_settings() | settings
        self._q.configure_pool(self.pool, {k: v for k, v in settings.items() if v is not None})

    def colleague(self):
        """The queue of a second user, with the pool as it is now. It is closed with the test."""
        directory = self._q.dir / "colleague"
        directory.mkdir()
        self._q.dir.chmod(0o711)
        other = self._colleague = Queue(directory)
        for path in (other.dir, other.home):
            os.chown(path, USERS[COLLEAGUE], USERS[COLLEAGUE])
        other.chipq = self._q.chipq
        other.prefix = [*self.sandbox.prefix, *as_user(USERS[COLLEAGUE])]
        other.write({".chipqignore": NOT_THE_JOBS})
        other.config["default_pool"] = self.pool
        other.configure_pool(self.pool, self._q.config["pools"][self.pool])
        return other

    @contextlib.contextmanager
    def delay(self, seconds):
        """Until the block ends, a round trip from the login machine takes that much longer."""
        command = [*self.sandbox.prefix, PYTHON, self.dir / "delay.py", str(seconds)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=self.sandbox.env, cwd="/", **pipes) as line:
            assert line.stdout.readline()
            # These win over the bridge's own route, and go with the device.
            routes = [
                f"route add {NETWORK}.{half}/25 dev slow src {LOGIN_ADDRESS}" for half in (0, 128)
            ]
            self.sandbox.run("sh", "-c", "echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter")
            self.sandbox.run("ip", "-batch", "-", input=lines(*routes))
            yield

    def restore_node(self, node):
        host = self[node]
        if self.jobs(host):
            self.configure_ssh()
            host.restore_login()
        host.mend()
        if not host.is_on:
            host.power_on()

    def jobs(self, *hosts):
        """The processes that jobs have on these hosts, or on all."""
        found = []
        for host in hosts or self:
            for pid, words in host.processes().items():
                with contextlib.suppress(OSError):
                    if b"CHIPQ_JOB_ID=" in host.path(f"/proc/{pid}/environ").read_bytes():
                        found.append((host.name, words))
        return found

    def login_processes(self):
        """The pids of the users' processes on the login machine."""
        network = os.readlink(f"/proc/{self.sandbox.pid}/ns/net")
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(entry / "ns/net") == network and entry.stat().st_uid:
                    found.append(int(entry.name))
        return found

    def _clear(self):
        try:
            if self._colleague:
                self._colleague.close()
            for host in self if self._images else ():
                host.run("podman", "rm", "--all", "--force", "--time=0", check=False)
        finally:
            self._colleague = None
            self._end_connections()
            self._each(Host.power_off)
            empty(self.shared)

    def _end_connections(self):
        """They outlast the queue that made them."""
        while pids := self.login_processes():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            until(lambda: not any(map(is_alive, pids)), "the connections to end")


@pytest.fixture(scope="session")
def ssh_hosts():
    with SshHosts() as hosts:
        yield hosts


@pytest.fixture
def ssh_pool(q, ssh_hosts):
    with ssh_hosts.serving(q):
        yield ssh_hosts
