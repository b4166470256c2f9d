"""The hosts of an ssh pool. One is a real sshd on loopback, and the others cannot be reached."""

import os

import hardware
import pytest
from harness import FOREVER, until
from rigs.sshd import ALIAS

pytestmark = pytest.mark.dashboard


@pytest.fixture
def make_pool(q, sshd, laptop):
    """It stops the server, so a test asks for it before the page, which is then closed first."""

    def make(*dead):
        q.configure_pool(
            "lab", {"engine": "ssh", "hosts": [ALIAS, *dead], "scratch_dir": str(laptop.dir)}
        )

    sshd.on_login('exec sh -c "$command"')
    laptop.configure_ssh("Host dead*", "ProxyCommand false", "Host *")
    q.env["PATH"] = laptop.env["PATH"]
    yield make
    q.stop_everything()


def test_each_host_shows_its_devices_jobs_and_trouble(q, laptop, make_pool, page):
    make_pool("dead")
    chips = hardware.tpus(q, 4)
    job = q.submit("--pool=lab", "--name=pair", "--tpus=2", *FOREVER, cwd=laptop.project)
    q.await_state(job, "running")
    host = f'[data-card="lab"] [data-host="{ALIAS}"]'
    with chips[3].open():
        page.open()
        page.await_text(f'{host} .tile[data-use="outside"]', f"pid {os.getpid()}")
        assert ["pair" in tile for tile in page.texts(f"{host} .tile")] == [
            True,
            True,
            False,
            False,
        ]
    page.await_text(host, "2 of 4 TPU")
    page.await_text('[data-card="lab"] .summary', "1 busy, 1 down")
    page.await_text('[data-host="dead"] .remedy', "ssh dead true")
    page.await_text(f'[data-job="{job}"]', f"on {ALIAS}")
    page.open(f"#/jobs/{job}")
    page.await_text(".attempts", f"Hosts{ALIAS}")


def test_a_large_pool_is_summed_up(q, make_pool, page):
    make_pool(*(f"dead{number}" for number in range(1, 20)))
    told = [" idle ", "dead[1-19]  down", "and 16 more, in `chipq status --all`"]
    until(lambda: all(map(q("status").stdout.__contains__, told)))
    assert "dead19" in q("status", "--all").stdout
    page.open()
    page.await_text('[data-card="lab"] .summary', "1 idle, 19 down")
    assert (len(page.texts(".squares li")), len(page.texts(".pool-host"))) == (20, 3)
    page.await_text('[data-card="lab"]', "and 16 more hosts")
