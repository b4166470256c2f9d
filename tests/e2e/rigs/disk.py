"""A queue on a small disk of its own, which a test can fill."""

import subprocess
from pathlib import Path

import pytest


class Disk:
    """The mount is in a namespace, and `path` is the way to it from outside."""

    def __init__(self, q, keeper):
        self.path = Path(f"/proc/{keeper.pid}/root{q.dir}/disk")
        q.prefix = ["nsenter", "-t", str(keeper.pid), "-m", f"--wd={q.dir}"]
        q.env["CHIPQ_HOME"] = str(q.dir / "disk")
        (self.path / "config.yaml").write_text((q.home / "config.yaml").read_text())

    def fill(self, but=0):
        filler = self.path / "filler"
        subprocess.run(["dd", "if=/dev/zero", f"of={filler}", "bs=4k"], capture_output=True)
        with filler.open("r+b") as file:
            file.truncate(filler.stat().st_size - but)

    def free(self):
        (self.path / "filler").unlink()


@pytest.fixture
def disk(q):
    (q.dir / "disk").mkdir()
    script = f"mount -t tmpfs -o size=16m tmpfs {q.dir}/disk && echo && exec sleep 1000"
    with subprocess.Popen(["unshare", "-m", "sh", "-c", script], stdout=subprocess.PIPE) as keeper:
        try:
            if not keeper.stdout.readline():
                pytest.skip("needs root")
            yield Disk(q, keeper)
            q.stop_everything()
        finally:
            keeper.kill()
            q.prefix = []
