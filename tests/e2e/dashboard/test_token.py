"""A server that wants a token, in a network namespace that only the browser has a way into."""

import contextlib
import ctypes
import select
import socket
import socketserver
import threading

import pytest
from harness import needs_root

from .browser import ENTER

pytestmark = [pytest.mark.dashboard, needs_root]

ISOLATED = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]
PORT = 8265


class Tunnel(socketserver.BaseRequestHandler):
    """Each connection has a thread, and only that thread enters the namespace."""

    def handle(self):
        assert ctypes.CDLL(None).setns(self.server.namespace.fileno(), 0) == 0
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", PORT)) as inner:
            other = {inner: self.request, self.request: inner}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def guarded(q, page):
    q.prefix = ISOLATED
    q("server", "start", "--listen", f"0.0.0.0:{PORT}", "--no-tls")
    with (
        open(f"/proc/{q.server_pid()}/ns/net") as namespace,
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as tunnel,
    ):
        tunnel.namespace = namespace
        tunnel.daemon_threads = True
        threading.Thread(target=tunnel.serve_forever, args=[0.01]).start()
        page.url = f"http://127.0.0.1:{tunnel.server_address[1]}"
        page.allow_failed_requests(" 40[13] ")
        yield
        tunnel.shutdown()


def test_the_token_is_asked_for_once(q, page, guarded):
    job = q.submit("echo", "private")
    page.open(f"#/jobs/{job}", shows="form.token")
    assert page.texts(".alert") == []
    page.find("input").send_keys("guess", ENTER)
    page.await_text(".token .alert", "the token is wrong")
    page.find("input").clear()
    page.find("input").send_keys(f" {q('server', 'token').stdout.strip()} ", ENTER)
    page.await_rows(["private"])
    page.open()
    page.await_jobs("Recently ended", [job])
    page.click("Retry")
    page.click("Retry job", "dialog")
    page.await_text(".notice", "Queued again")
