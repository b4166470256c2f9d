"""A TPU slice: hosts of the ssh rig, which the stand-in for Google's API lists and lets users into.

A host takes a key only once the API has it, and is known only by the key that the API gives.
"""

import json

import pytest
from hardware import tpus
from harness import PYTHON

from rigs.cloud import Cloud, Gcloud
from rigs.sandbox import USERS
from rigs.ssh_hosts import OWNER, empty, lines

NAME = "my-tpu"
ACCOUNT = "ada@example.com"
# Of the hosts' own network, to which the login machine has no route.
INSIDE = "10.128.0"
V4_CHIP = "0x005e"
# IAP's part. An instance's name ends with that of its host.
TUNNEL = f"""#!{PYTHON}
import os, select, socket, sys
far = socket.create_connection((sys.argv[1].rpartition("-")[2], int(sys.argv[2]))).detach()
while data := os.read(source := select.select([0, far], [], [])[0][0], 65536):
    while data:
        data = data[os.write(1 if source else far, data) :]
"""


class Slice:
    """It is the default pool, `pod`, of a queue that is not on Google Cloud."""

    def __init__(self, q, lab, cloud):
        self._q, self.lab, self.cloud = q, lab, cloud
        self.hosts = []
        # While this is set, the hosts do not learn of new keys.
        self.lags = False
        self.gcloud = Gcloud(q, cloud)
        self.key = q.dir / ".ssh/google_compute_engine"
        cloud.on_keys_changed = lambda: self.lags or self.learn_keys()
        login = json.dumps(cloud.login(ACCOUNT))
        q.write(
            {".config/gcloud/application_default_credentials.json": login, "gcloud/tunnel": TUNNEL}
        )
        (self.gcloud.directory / "tunnel").chmod(0o755)
        q.env |= {name: value for name, value in cloud.env.items() if "METADATA" not in name}
        q.env |= {"LOGNAME": OWNER, "PATH": f"{self.gcloud.directory}:{q.env['PATH']}"}
        q.config["default_pool"] = "pod"
        q.config["pools"].pop(lab.pool)
        self.configure()

    def configure(self, **settings):
        place = {"tpu_name": NAME, "project": self.cloud.project, "zone": self.cloud.zone}
        self._q.configure_pool("pod", {"engine": "ssh", "tpu_poll": "0.3s"} | place | settings)

    @staticmethod
    def inside(host):
        return f"{INSIDE}.{host.address.rpartition('.')[2]}"

    def _prepare(self, host):
        if not host.is_on:
            for path in ("/var/tmp", f"/home/{OWNER}"):
                empty(host.disk(path))
            host.power_on()
        empty(host.sysroot)
        tpus(host, 4, V4_CHIP, vfio=False)
        script = f'ip address replace {self.inside(host)}/24 dev eth0 && exec "$@"'
        host.sshd_prefix = ["sh", "-c", script, "sh"]
        host.change_key()

    def _endpoint(self, host, reach):
        if reach == "internal":
            return {"ipAddress": host.address, "accessConfig": {}}
        access = {"externalIp": host.address} if reach == "external" else {}
        return {"ipAddress": self.inside(host), "port": 8470, "accessConfig": access}

    def create(self, hosts=("h2", "h1"), reach="external", networks=1, **fields):
        """`reach` is the one way in that works: "external", "internal" or "iap"."""
        self.hosts = [self.lab[name] for name in hosts]
        endpoints = []
        for host in self.hosts:
            self._prepare(host)
            others = [{"ipAddress": f"10.{net}.0.9"} for net in range(1, networks)]
            endpoints += [self._endpoint(host, reach), *others]
        if networks > 1:
            fields["networkConfigs"] = [{"network": f"net{net}"} for net in range(networks)]
        with self.cloud.changed:
            self.publish_keys()
            self.node = self.cloud.add_tpu(
                NAME, type=f"v4-{8 * len(hosts)}", networkEndpoints=endpoints, **fields
            )
            self.learn_keys()

    def publish_keys(self):
        self.cloud.guest_attributes[NAME] = [
            {
                "deviceInfo/hostname": f"t1v-n-5f3a9c1e-{host.name}",
                "hostkeys/ssh-ed25519": host.disk("/etc/ssh/host_key.pub").read_text().split()[1],
            }
            for host in self.hosts
        ]

    def learn_keys(self):
        logins = self.cloud.logins(NAME)
        for host in self.hosts:
            for user in USERS:
                keys = [key for name, key in logins if name == user]
                host.write({".ssh/authorized_keys": lines(*keys)}, user)

    def preempt(self):
        """With no notice to its jobs, but ssh is told. What was on its hosts' disks is lost."""
        for host in self.hosts:
            host.stop_sshd()
            host.drop_connections()
        for host in self.hosts:
            host.power_off()
        self.cloud.set_state(NAME, "PREEMPTED")

    def changes(self):
        """The requests that have changed something at Google."""
        asked = self.cloud.requests
        return [r for r in asked if r.method == "PATCH" or r.path.endswith(":importSshPublicKey")]


@pytest.fixture
def pod(q, ssh_hosts):
    """The slice has yet to be created. Google outlasts the queue, whose last jobs may ask it."""
    with Cloud(network_of=ssh_hosts.sandbox.pid) as cloud, ssh_hosts.serving(q):
        yield Slice(q, ssh_hosts, cloud)
