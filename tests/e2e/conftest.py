import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from harness import Queue
from rigs.buckets import bucket, bucket_tools, bucket_user  # noqa: F401
from rigs.cloud import ask, cloud  # noqa: F401
from rigs.cluster import cluster  # noqa: F401
from rigs.disk import disk  # noqa: F401
from rigs.gateway import gateway  # noqa: F401
from rigs.gcs import gcs  # noqa: F401
from rigs.island import island  # noqa: F401
from rigs.lab import lab  # noqa: F401
from rigs.namespace import namespace  # noqa: F401
from rigs.ray_cluster import ray, ray_cluster  # noqa: F401
from rigs.registry import registry  # noqa: F401
from rigs.runtimes import docker_store, podman_stores, runtime  # noqa: F401
from rigs.s3 import s3, s3_server  # noqa: F401
from rigs.sandbox import sandbox, sandboxed  # noqa: F401
from rigs.slurm import slurm, slurm_cluster  # noqa: F401
from rigs.slurm_site import site_cluster  # noqa: F401
from rigs.ssh_hosts import ssh_hosts, ssh_pool  # noqa: F401
from rigs.tpu_slice import pod  # noqa: F401


def pytest_configure():
    # After `nohup` or `&` these are ignored, which chipq would inherit. A handler is not inherited.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def q():
    # Not tmp_path, which is closed to the other users that some tests run as.
    directory = Path(tempfile.mkdtemp(prefix="chipq-test-")).resolve()
    queue = Queue(directory)
    yield queue
    queue.close()
    shutil.rmtree(directory)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "sandbox" in item.fixturenames:
            item.add_marker("containers")
        if "sshd" in item.fixturenames:
            item.add_marker("ssh")
        if "cluster" in item.fixturenames:
            item.add_marker("kubernetes")
        if "slurm_cluster" in item.fixturenames:
            item.add_marker("slurm")
        if "site_cluster" in item.fixturenames:
            item.add_marker("slurm")
            item.add_marker(pytest.mark.xdist_group("site"))
        if "ray_cluster" in item.fixturenames:
            item.add_marker("ray_pool")
        if "ssh_hosts" in item.fixturenames:
            item.add_marker("ssh_pool")
    # One worker has all of these, so it must not get them last.
    items.sort(key=lambda item: "site_cluster" not in item.fixturenames)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure under CI=true: {report.longrepr[2]}"
