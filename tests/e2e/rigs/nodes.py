"""What Slurm, Ray and the ssh pool share: nodes on a bridge, in a sandbox as the login machine.

A node is a process that owns network, UTS, IPC, mount and PID namespaces. None has a route out.
"""

import contextlib
import os
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ENVIRONMENTS, STRANGER, children_of, until

from rigs import images
from rigs.runtimes import podman_env
from rigs.sandbox import Sandbox, as_user, need

NETWORK = "10.78.0"
LOGIN_ADDRESS = f"{NETWORK}.254"
NAMESPACES = ["--net", "--uts", "--ipc", "--mount", "--pid"]
USER = as_user(STRANGER)


class Node:
    def __init__(self, name, number, sandbox, store, own_tmp):
        self.name = name
        self.address = f"{NETWORK}.{number}"
        # It is the same after a restart, or the neighbours' caches would be wrong for a while.
        self._mac = f"02:00:00:00:00:{number:02x}"
        self._sandbox = sandbox
        self._arguments = [name, str(STRANGER), sandbox.mkdir(name, STRANGER), store]
        self._arguments += [sandbox.dir, ENVIRONMENTS.resolve()] if own_tmp else []
        self._keeper = None

    @property
    def is_on(self):
        return self._keeper is not None

    def power_on(self):
        unshare = ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
        # The keeper's input ends with this process, so the node goes even if pytest is killed.
        self._keeper = subprocess.Popen(
            [*self._sandbox.prefix, *unshare, self._sandbox.dir / "node.sh", *self._arguments],
            cwd="/",
            env=self._sandbox.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._keeper.stdout.readline(), self._keeper.stderr.read()
        [self.pid] = children_of(self._keeper.pid)
        plug = f"""link add {self.name} type veth peer eth0 address {self._mac} netns {self.pid}
            link set {self.name} master lan up\n"""
        self._sandbox.run("ip", "-batch", "-", input=plug)
        configure = f"address add {self.address}/24 dev eth0\nlink set eth0 up\n"
        self._sandbox.run(*self.prefix, "ip", "-batch", "-", input=configure)

    def power_off(self):
        if self.is_on:
            # The cable goes first, so that no peer is told that its connections have ended.
            self._sandbox.run("ip", "link", "delete", self.name, check=False)
            os.kill(self.pid, signal.SIGKILL)
            self._keeper.communicate()
            self._keeper = None

    @property
    def prefix(self):
        """For a command that is already in the sandbox."""
        assert self.is_on, f"{self.name} is off"
        return ["nsenter", f"--target={self.pid}", *NAMESPACES, f"--wdns={self._sandbox.dir}"]

    def path(self, path):
        """Where the tests reach the file that has this path on the node."""
        return Path(f"/proc/{self.pid}/root{path}")


class Nodes:
    """A context manager. Subclasses give `pool`, `nodes` and the methods that are empty here."""

    pool = ""
    nodes = ()
    other_machines = ()
    own_tmp = False
    node_type = Node

    def _start(self):
        """Starts the cluster's software."""

    def _introduce(self, q):
        """Gives the queue what a user of the cluster has."""

    def _pool_settings(self):
        """Those without which the pool would not be this cluster's."""

    def restore_node(self, node):
        """Undoes whatever a test may have done to the node."""

    def _cancel(self, jobs):
        """Takes what `jobs` returned."""

    def jobs(self):
        """Those that have not ended."""

    def __enter__(self):
        need("iproute2", "ip")
        if os.geteuid() != 0 or subprocess.run(["unshare", *NAMESPACES, "true"]).returncode:
            pytest.skip("needs root, to make namespaces")
        with contextlib.ExitStack() as cleanup:
            self.dir = Path(tempfile.mkdtemp(prefix=f"chipq-{self.pool}-")).resolve()
            cleanup.callback(shutil.rmtree, self.dir)
            self.dir.chmod(0o755)
            self.sandbox = Sandbox(self.dir, cleanup)
            self._make_machines(cleanup)
            self._start()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def _make_machines(self, cleanup):
        self._images = {}
        self._podman = podman_env(self.sandbox, STRANGER)
        self.env = {**self._podman, "HOME": str(self.sandbox.mkdir("home", STRANGER))}
        # Podman's variables are the same everywhere, but each node has its own store at that path.
        store = Path(self._podman["CONTAINERS_CONF"]).with_name("store")
        store.mkdir()
        os.chown(store, STRANGER, STRANGER)
        self.machines = {
            name: self.node_type(name, number, self.sandbox, store, self.own_tmp)
            for number, name in enumerate([*self.nodes, *self.other_machines], 1)
        }
        shutil.copy(Path(__file__).with_name("node.sh"), self.dir)
        self._open_environments()
        self._make_network()
        for machine in self.machines.values():
            cleanup.callback(machine.power_off)
        self._power_on()

    def _power_on(self):
        for machine in self.machines.values():
            machine.power_on()

    def _open_environments(self):
        """They work only at the path where they were made, which may be in root's closed home."""
        path = ENVIRONMENTS.resolve()
        if not path.exists():
            return
        closed = [each for each in path.parents if not each.stat().st_mode & stat.S_IXOTH]
        if closed:
            script = """mount --bind --mkdir "$0" /run/environments
                mount -t tmpfs -o mode=755 tmpfs "$1"
                mount --bind --mkdir /run/environments "$0" """
            self.sandbox.run("sh", "-ec", script, path, closed[-1])

    def _make_network(self):
        hosts = ["127.0.0.1 localhost", f"{LOGIN_ADDRESS} login {socket.gethostname()}"]
        hosts += [f"{machine.address} {name}" for name, machine in self.machines.items()]
        # Names never come from DNS.
        files = {
            "/etc/hosts": "\n".join([*hosts, ""]),
            "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "/etc/resolv.conf": "",
        }
        for path, text in files.items():
            # A link would be followed out of the sandbox.
            self.sandbox.path(path).unlink(missing_ok=True)
            self.sandbox.path(path).write_text(text)
        # A bridge without an address of its own borrows one from a port, and ports come and go.
        bridge = f"""link add lan address 02:00:00:00:00:fe type bridge
            address add {LOGIN_ADDRESS}/24 dev lan
            link set lan up\n"""
        self.sandbox.run("ip", "-batch", "-", input=bridge)

    def address_of(self, node):
        return self.machines[node].address

    def path(self, node, path):
        """Where the tests reach the file that has this path on the node."""
        return self.machines[node].path(path)

    def run(self, *command, node=None, env=None, **options):
        """As root, on the node or else on the login machine."""
        prefix = self.machines[node].prefix if node else []
        return self.sandbox.run(*prefix, *command, env=self.env | (env or {}), **options)

    def run_as_user(self, *command, **options):
        return self.run(*USER, *command, **options)

    def kill_node(self, node):
        """As in a power cut."""
        self.machines[node].power_off()

    def environment(self, name):
        """The prefix of one of ENVIRONMENTS, which the user can reach on every machine."""
        prefix = ENVIRONMENTS.resolve() / name
        if not prefix.exists():
            pytest.skip(f"needs the environment {name} from conda-forge; see scripts/test")
        return prefix

    def image(self, image):
        """Loads a key of IMAGES or an Image into the user's podman on each node, and names it."""
        need("podman", "podman")
        need("runc", "runc")
        need("uidmap", "newuidmap")
        image = images.definition(image)
        if repr(image) not in self._images:
            name, archive = images.build(image, self.dir)
            for node in self.nodes:
                self.run_as_user("podman", "load", "--input", archive, node=node)
            self._images[repr(image)] = name
        return self._images[repr(image)]

    def containers(self, node):
        listing = self.run_as_user("podman", "ps", "--all", "--format={{.Names}}", node=node)
        return listing.stdout.split()

    def configure(self, **settings):
        """Replaces the pool's settings other than those that lead to this cluster."""
        self._q.configure_pool(self.pool, self._pool_settings() | settings)

    @contextlib.contextmanager
    def serving(self, q):
        """Puts the queue on the login machine as an ordinary user, and makes this its pool."""
        self._q = q
        q.become_another_user()
        q.prefix = [*self.sandbox.prefix, *USER]
        q.config["default_pool"] = self.pool
        self._introduce(q)
        self.configure()
        try:
            yield self
        finally:
            try:
                # A queue cannot stop its jobs on a cluster that does not answer.
                for node in self.nodes:
                    self.restore_node(node)
                # The test may have left settings with which no server starts.
                self.configure()
                q.close()
                try:
                    until(lambda: not self.jobs())
                except AssertionError:
                    pytest.fail(f"left behind in the cluster: {self.jobs()}")
            finally:
                self._clear()

    def _clear(self):
        """What a failed test leaves would hold the nodes' devices against the next one."""
        if jobs := self.jobs():
            self._cancel(jobs)
            until(lambda: not self.jobs(), "the cluster's jobs to end")
        for node in self.nodes if self._images else ():
            self.run_as_user("podman", "rm", "--all", "--force", "--time=0", node=node, check=False)
