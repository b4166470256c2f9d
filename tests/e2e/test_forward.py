"""chipq forward. What every engine must do is in conformance/test_interactive.py."""

import contextlib
import os
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

from api import call
from harness import FOREVER, PYTHON, until
from interactive import fetch, forward

# Each connection gets back what it sends, and after its end a last word.
ECHO = """
import socket, socketserver, sys

class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye")

class Server(socketserver.ThreadingTCPServer):
    request_queue_size = 512

server = Server(("127.0.0.1", 0), Echo)
print("port", server.server_address[1], flush=True)
server.serve_forever()
"""


def serving(q, *command):
    """Returns the job, and the port that it names."""
    job = q.submit(*command)
    q.await_log(job, "port ")
    return job, q.logs(job).split("port ")[1].split()[0]


def connect(url):
    return socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))


def exchange(connection, data):
    def send():
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    with connection, connection.makefile("rb") as answer, ThreadPoolExecutor(1) as sender:
        sender.submit(send)
        return answer.read()


def test_many_connections_pass_every_byte_beside_one_that_is_not_read(q):
    job, port = serving(q, PYTHON, "-c", ECHO)
    client, url = forward(q, job, port)
    with connect(url) as stuck:
        stuck.settimeout(0.3)
        with contextlib.suppress(TimeoutError):
            while True:
                stuck.sendall(bytes(1 << 20))
        # More than are carried at once, so the last ones wait.
        connections = [connect(url) for _ in range(300)]
        sent = [os.urandom(3 << 20 if i % 100 == 0 else i) for i in range(300)]
        with ThreadPoolExecutor(16) as pool:
            assert list(pool.map(exchange, connections, sent)) == [each + b"bye" for each in sent]
    descriptors = f"/proc/{client.pid}/fd"
    until(lambda: len(os.listdir(descriptors)) < 10, "the connections to be closed")
    q("stop", job)
    assert ("has ended" in client.stderr.read(), client.wait()) == (True, 0)


def test_a_connection_stays_open_for_talk_both_ways(q):
    job, port = serving(q, PYTHON, "-c", ECHO)
    with connect(forward(q, job, port)[1]) as connection:
        for word in (b"a", b"\0\xff", b"\n"):
            connection.sendall(word)
            assert connection.recv(10) == word


def test_it_waits_for_the_job_and_says_that_nothing_listens(q):
    job = q.submit("--hold", *FOREVER)
    with socket.socket() as deaf, socket.socket() as chosen:
        deaf.bind(("127.0.0.1", 0))
        # Nobody else is given this port, and chipq can still listen on it.
        chosen.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        chosen.bind(("127.0.0.1", 0))
        local, port = chosen.getsockname()[1], deaf.getsockname()[1]
        client = q.start("forward", job, f"{local}:{port}")
        assert "waiting for job" in client.stderr.readline()
        q("release", job)
        url = client.stdout.readline().strip()
        assert url == f"http://127.0.0.1:{local}"
        assert exchange(connect(url), b"") == b""
        assert any("nothing in the job listens" in line for line in client.stderr)
        assert "cannot listen on port" in q.refused("forward", job, f"{local}:{port}")
        assert "may need port" in q.refused("forward", job, f"{port}:{port}")
    for ports in ("0", "65536", "http", "1:2:3", ":80"):
        assert "is not a port" in q.refused("forward", job, ports)
    q("stop", job)
    assert "has ended" in q.refused("forward", job, port)


def test_only_the_owner_gets_through(lab):
    lab.first.write({"page": "private"})
    job, port = serving(lab.first, PYTHON, "-um", "http.server", "--bind=127.0.0.1", "0")
    url = forward(lab.first, job, port)[1]
    for other in (lab.second, lab.admin):
        assert "only its owner" in other.refused("forward", job, port)
        assert fetch(other, f"{url}/page").returncode == 1
    assert fetch(lab.first, f"{url}/page").stdout == b"private"
    lab.first.await_log(job, "GET /page")
    assert lab.first.logs(job).count("GET /page") == 1


def test_another_users_server_on_the_jobs_port_gets_nothing(lab):
    theirs, port = serving(lab.second, PYTHON, "-um", "http.server", "0")
    client, url = forward(lab.first, lab.first.submit(*FOREVER), port)
    assert fetch(lab.first, f"{url}/?token=secret").returncode == 1
    assert any(f"another user has port {port}" in line for line in client.stderr)
    assert "secret" not in lab.second.logs(theirs)


def test_the_address_outlasts_an_attempt_and_the_server(q):
    with socket.socket() as kept:
        # The port stays ours between the attempts.
        kept.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        kept.bind(("127.0.0.1", 0))
        port = kept.getsockname()[1]
        job, _ = serving(q, PYTHON, "-um", "http.server", "--bind=127.0.0.1", port)
        q.write({"page": "there"})
        client, url = forward(q, job, port)
        q.kill_server()
        assert fetch(q, f"{url}/page").stdout == b"there"
        q("requeue", job)
        assert any("again" in line and "port leads" in line for line in client.stderr)
        until(lambda: fetch(q, f"{url}/page").stdout == b"there", "the second attempt's server")
    assert len(q.show(job)["attempts"]) == 2
    q("stop", job)
    q("rm", job)
    assert client.wait() == 0


def test_through_the_api(q):
    def packet(kind, data=b""):
        return struct.pack("<II", 1, kind << 24 | len(data)) + data

    def answers(stream):
        while True:
            _, word = struct.unpack("<II", stream.read(8))
            data = stream.read(word & 0xFFFFFF)
            if word >> 24 == 1:
                yield data

    job, port = serving(q, PYTHON, "-c", ECHO)
    argv = call(q.home, "POST", f"/v1/jobs/{job}/exec", {"port": int(port)})[1]["argv"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay:
        relay.stdin.write(packet(0) + packet(1, b"hello ") + packet(1))
        relay.stdin.flush()
        assert b"".join(iter(answers(relay.stdout).__next__, b"")) == b"hello bye"
    assert relay.returncode == 0


def test_into_a_container_without_a_network(q, runtime):
    script = (
        "echo inside > /tmp/page; httpd -p 127.0.0.1:8888 -h /tmp; echo port 8888; sleep 100000"
    )
    image = runtime.image("busybox")
    job, port = serving(q, "--image", image, "--network=none", "sh", "-c", script)
    assert fetch(q, forward(q, job, port)[1] + "/page").stdout == b"inside\n"
