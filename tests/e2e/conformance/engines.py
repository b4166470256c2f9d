"""One adapter for each engine. A job may share no files with the test, and has only busybox."""

import contextlib
import subprocess

import pytest
from rigs.images import BUSYBOX
from rigs.runtimes import using_runtime
from rigs.sandbox import need

# A script stays here until the test calls let_go(), which makes a pipe, since a file is a result.
GO = '"$CHIPQ_JOB_DIR/go$CHIPQ_RANK"'
PAUSE = f"until [ -e {GO} ]; do sleep 0.05; done"


class Engine:
    """Subclasses give `set_up`, which points the queue's default pool at the engine."""

    marks = ()
    has_images = False

    def __init__(self, q):
        self.q = q

    def options(self, image="busybox"):
        # The rigs have few cores.
        return ["--cpus=0.05", *(["--image", self.publish(image)] if self.has_images else [])]

    def run(self, *args, image="busybox", **more):
        return self.q("run", *self.options(image), *args, **more)

    def submit(self, *args, image="busybox", **more):
        return self.q.submit(*self.options(image), *args, **more)

    def visit(self, job, script, rank=0):
        """Returns a `chipq exec` that is inside the job, and runs the script on a line of input."""
        command = ["sh", "-c", f"echo inside; read line; {script}"]
        visitor = self.q.start(
            "exec", "--no-wait", "--rank", rank, job, *command, stdin=subprocess.PIPE
        )
        assert visitor.stdout.readline() == "inside\n", visitor.stderr.read()
        return visitor

    def let_go(self, job, rank=0):
        # Its exit code says nothing, since the job may end first and take it along.
        self.visit(job, f"mkfifo {GO}", rank).communicate("\n")

    def workers(self, job):
        return self.q.supervisors(job, "worker")


class Local(Engine):
    @contextlib.contextmanager
    def set_up(self, request):
        need("busybox-static", BUSYBOX)
        yield self


class Podman(Engine):
    marks = (pytest.mark.containers,)
    has_images = True

    @contextlib.contextmanager
    def set_up(self, request):
        with using_runtime("podman", request) as runtime:
            self.publish = runtime.image
            yield self


class Kubernetes(Engine):
    marks = (pytest.mark.kubernetes,)
    has_images = True

    @contextlib.contextmanager
    def set_up(self, request):
        self.publish = request.getfixturevalue("cluster").image
        request.getfixturevalue("namespace")
        yield self


class Pool(Engine):
    """A cluster of rigs/nodes.py, from the fixture that is named."""

    fixture = ""

    @contextlib.contextmanager
    def set_up(self, request):
        need("busybox-static", BUSYBOX)
        cluster = request.getfixturevalue(self.fixture)
        if self.has_images:
            cluster.configure(container_runtime="podman")
            self.publish = cluster.image
        yield self


class Slurm(Pool):
    marks = (pytest.mark.slurm,)
    fixture = "slurm"


class SlurmPodman(Slurm):
    has_images = True


class Ray(Pool):
    marks = (pytest.mark.ray_pool,)
    fixture = "ray"


class RayPodman(Ray):
    has_images = True


class Ssh(Pool):
    marks = (pytest.mark.ssh_pool,)
    fixture = "ssh_pool"


class SshPodman(Ssh):
    has_images = True


ENGINES = [Local, Podman, Kubernetes, Slurm, Ray, Ssh]
# What does not depend on an image is left to their plain forms, to save time.
ONLY_WITH_IMAGES = [SlurmPodman, RayPodman, SshPodman]


def cases(engines):
    return [pytest.param(each, id=each.__name__.lower(), marks=each.marks) for each in engines]


with_images = pytest.mark.parametrize(
    "engine", cases(each for each in ENGINES + ONLY_WITH_IMAGES if each.has_images), indirect=True
)
