"""No secret stays where the user would not look for it."""

from pathlib import Path
from urllib.parse import urlsplit

import pytest
from api import call
from harness import children_of
from port.client import Port

TOKEN = {"HF_TOKEN": "hf_unseen"}


def places_with_token(q):
    server = q.server_pid()
    environs = [Path(f"/proc/{pid}/environ") for pid in (server, *children_of(server))]
    return [path for path in (*environs, *q.home.rglob("*")) if b"hf_unseen" in content_of(path)]


def content_of(path):
    try:
        return path.read_bytes()
    except OSError:
        return b""


@pytest.mark.parametrize("first", [["ls"], ["dashboard"], ["server", "start"]])
def test_the_environment_of_whoever_starts_the_server_is_not_kept(q, island, first):
    q(*first, env=TOKEN)
    q("run", "--env=HF_TOKEN", "--shell", '[ "$HF_TOKEN" ]', env=TOKEN)
    q("rm", "--purge", 1)
    assert places_with_token(q) == []
    q("server", "stop")
    q("server", "start", env=TOKEN)
    assert places_with_token(q) == []


def test_the_port_keeps_one_only_for_rays_api(q):
    port = Port(q)
    q("server", "start", "--listen=0", env=TOKEN)
    assert places_with_token(q) == [q.home / "port.json"]
    q("server", "start", "--listen=off")
    assert places_with_token(q) == []
    call(
        q.home,
        "PUT",
        "/v1/server/settings",
        {"listen": urlsplit(port.url).netloc},
    )
    refusal = port("POST", "/api/jobs/", {"entrypoint": "true"})
    assert refusal.status == 409
    q(*refusal.text.rpartition("chipq ")[2].split())
    assert port.output("echo ran") == "ran\n"
