"""The stand-ins for Google Cloud, served over HTTP by threads of the test."""

import contextlib
import ctypes
import importlib.util
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from harness import BUILD, ROOT

from rigs.island import CLONE_NEWNET

spec = importlib.util.spec_from_file_location("stand_in", ROOT / "tests/stand_ins/google_cloud.py")
stand_in = importlib.util.module_from_spec(spec)
spec.loader.exec_module(stand_in)

GCLOUD = """#!/bin/sh
here=${0%/*}
echo "$*" >> "$here/calls"
[ "$2" != start-iap-tunnel ] || exec "$here/tunnel" "$3" "$4"
[ -e "$here/token" ] && read -r token < "$here/token" && echo "$token" && exit
echo "ERROR: (gcloud.auth.print-access-token) No account is selected." >&2
exit 1
"""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        url = urlsplit(self.path)
        request = SimpleNamespace(
            service=self.server.service,
            root=f"http://{self.server.host}/",
            method=self.command,
            path=unquote(url.path),
            query=dict(parse_qsl(url.query)),
            headers=self.headers,
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
        )
        if not (reply := self.server.cloud.respond(request)):
            self.close_connection = True
            return
        status, headers, body = reply
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = do_DELETE = respond

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    # HTTPServer's own would ask DNS for the address's name.
    server_bind = TCPServer.server_bind


class Cloud(stand_in.Google):
    """
    Listens on an address of the caller's network namespace, or of the one that the process
    `network_of` is in. Each item of `requests` has a service ("metadata" or "api"), method, path,
    query, headers, body and account, and is there before it is answered.
    """

    def __init__(self, address="127.0.0.1", network_of=None):
        super().__init__()
        self.requests = []
        self._faults = []
        self._servers = []
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._listen, address, network_of).result()
        self.metadata_host, api_host = (server.host for server in self._servers)
        self.api_url = f"http://{api_host}/"
        self.env = {
            **{f"GCE_METADATA_{name}": self.metadata_host for name in ("HOST", "IP", "ROOT")},
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": self.api_url,
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{self.api_url}compute/v1/",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_OSLOGIN": self.api_url,
            "CLOUDSDK_AUTH_TOKEN_HOST": f"{self.api_url}token",
            "TPU_API_DISCOVERY_URL": self.api_url + "discovery/{api}/{apiVersion}",
        }

    def _listen(self, address, network_of):
        if network_of:
            with open(f"/proc/{network_of}/ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), CLONE_NEWNET) == 0
        for service in ("metadata", "api"):
            server = Server((address, 0), Handler)
            server.cloud, server.service = self, service
            server.host = f"{address}:{server.server_address[1]}"
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            self._servers.append(server)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Nothing answers from now on."""
        super().close()
        while self._servers:
            server = self._servers.pop()
            server.shutdown()
            server.server_close()

    def make_key(self, account="robot@lab-project.iam.gserviceaccount.com"):
        """The content of a service account's key file."""
        pem = subprocess.check_output(["openssl", "genrsa", "2048"], text=True)
        command = ["openssl", "rsa", "-noout", "-modulus"]
        modulus = subprocess.check_output(command, input=pem, text=True).partition("=")[2]
        self.trust_key(account, int(modulus, 16))
        return {
            "type": "service_account",
            "client_email": account,
            "private_key_id": "0123abcd",
            "private_key": pem,
            "token_uri": f"{self.api_url}token",
        }

    def inject(self, *faults, service="api", path=""):
        """
        The next requests whose paths contain `path` get these, one each: an HTTP status with a body
        that is not JSON, "reset", "hang", or a whole (status, headers, body).
        """
        with self.changed:
            self._faults += [(service, path, fault) for fault in faults]

    def asked(self, service, path=""):
        return [r for r in self.requests if r.service == service and path in r.path]

    def _take_fault(self, request):
        for index, (service, path, _) in enumerate(self._faults):
            if service == request.service and path in request.path:
                return self._faults.pop(index)[2]
        return None

    def respond(self, request):
        with self.changed:
            request.account = self.account_of(request.headers)
            self.requests.append(request)
            fault = self._take_fault(request)
            if fault == "hang":
                self.changed.wait_for(lambda: self._closed)
            if fault in ("hang", "reset") or self._closed:
                return None
        if fault:
            return stand_in.page(fault, "Something broke.") if isinstance(fault, int) else fault
        serve = self.serve_metadata if request.service == "metadata" else self.serve_api
        return serve(request)


class Asker:
    """Runs chipq-cloud in the queue's environment, as a worker does."""

    def __init__(self, q):
        self.q = q

    def run(self, verb, **options):
        flags = [f"--{name}={value}" for name, value in options.items()]
        command = [BUILD / "chipq-cloud", verb, *flags]
        result = subprocess.run(command, env=self.q.env, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        assert "ya29." not in result.stdout
        return json.loads(result.stdout)

    def __call__(self, verb, **options):
        reply = self.run(verb, **options)
        assert "error" not in reply
        return reply

    def fails(self, code, verb, **options):
        """Returns the message and the remedy."""
        reply = self.run(verb, **options)
        assert "error" in reply
        message, remedy = reply["error"]["message"], reply["error"]["remedy"]
        assert reply["error"]["code"] == code, message
        assert len(message.encode()) <= 500 and 0 < len(remedy.encode()) <= 500
        return message, remedy

    def examine(self, **options):
        return {check["name"]: check for check in self("doctor", **options)["checks"]}

    def leave_google(self):
        """The API is still the stand-in, but this is no longer a VM."""
        del self.q.env["GCE_METADATA_HOST"]


@pytest.fixture
def ask(q, cloud):
    return Asker(q)


class Gcloud:
    """A stand-in that hides any real gcloud. It prints tokens, once it has a login."""

    def __init__(self, q, cloud):
        self._q, self._cloud = q, cloud
        self.directory = q.dir / "gcloud"
        q.write({"gcloud/gcloud": GCLOUD, "gcloud/calls": ""})
        (self.directory / "gcloud").chmod(0o755)
        (self.directory / "calls").chmod(0o666)

    def log_in(self, account="ada@example.com"):
        token = self._cloud.token(account)
        settings = f"[core]\naccount = {account}\n"
        self._q.write(
            {"gcloud/token": f"{token}\n", ".config/gcloud/configurations/config_default": settings}
        )
        return token

    @property
    def calls(self):
        return self._q.read("gcloud/calls").splitlines()


@pytest.fixture
def cloud(q, request):
    """The queue is on a VM there. If the test has an island, this is on it."""
    if "island" in request.fixturenames:
        request.getfixturevalue("island")
    with Cloud() as cloud:
        cloud.gcloud = Gcloud(q, cloud)
        q.env |= cloud.env | {"PATH": f"{cloud.gcloud.directory}:{q.env['PATH']}"}
        yield cloud
