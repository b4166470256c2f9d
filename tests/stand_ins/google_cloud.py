"""Stands in for a VM's metadata server, Google's token service and the Cloud TPU API.

Of Compute Engine and OS Login it has what `gcloud compute tpus tpu-vm ssh` uses.
"""

import base64
import hashlib
import itertools
import json
import re
import secrets
import threading
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl

PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
PLACE = "projects/([^/]+)/locations/([^/]+)"
ROUTES = [
    ("GET", f"/v2/{PLACE}/nodes", "list_nodes", "nodes.list"),
    ("POST", f"/v2/{PLACE}/nodes", "create_node", "nodes.create"),
    ("GET", f"/v2/{PLACE}/nodes/([^/]+)", "get_node", "nodes.get"),
    ("PATCH", f"/v2/{PLACE}/nodes/([^/]+)", "update_node", "nodes.update"),
    ("POST", f"/v2/{PLACE}/nodes/([^/]+):getGuestAttributes", "get_attributes", "nodes.get"),
    ("DELETE", f"/v2/{PLACE}/nodes/([^/]+)", "delete_node", "nodes.delete"),
    ("GET", f"/v2/{PLACE}/queuedResources", "list_queued", "nodes.list"),
    ("GET", f"/v2/{PLACE}/operations/([^/]+)", "get_operation", "operations.get"),
    ("GET", f"/v1/{PLACE}/nodes/([^/]+)", "get_old_node", "nodes.get"),
]
OTHER_ROUTES = [
    ("GET", "/compute/v1/projects/([^/]+)", "get_project", "compute"),
    ("GET", "/v1/users/([^/]+)/loginProfile", "get_profile", "oslogin"),
    ("POST", "/v1/users/([^/]+):importSshPublicKey", "import_key", "oslogin"),
]
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
# What says "SHA-256" in a PKCS #1 signature.
SHA256_PREFIX = bytes.fromhex("3031300d060960864801650304020105000420")


def answer(value, status=200):
    return status, {"Content-Type": "application/json"}, json.dumps(value).encode()


def page(status, text):
    return status, {"Content-Type": "text/html"}, f"<!DOCTYPE html>\n<p>{text}</p>\n".encode()


def error(status, message, reason=None):
    body = {"code": status, "message": message, "status": STATUSES[status]}
    if reason:
        kind = "type.googleapis.com/google.rpc.ErrorInfo"
        body["details"] = [{"@type": kind, "reason": reason, "domain": "googleapis.com"}]
    return answer({"error": body}, status)


def decode(text):
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


class Google:
    """One project with one VM. The public attributes are switches, to be set at any time."""

    def __init__(self):
        self.project = "lab-project"
        self.zone = "us-central2-b"
        self.zones = {self.zone, "us-central1-a", "europe-west4-a"}
        self.unreachable = []
        self.vm = "trainer-vm"
        # The VM's. None is a VM without one.
        self.service_account = "trainer@lab-project.iam.gserviceaccount.com"
        self.scopes = [PLATFORM]
        # The accounts that have no role in the project.
        self.denied = set()
        self.api_enabled = True
        self.token_lifetime_s = 3599
        self.page_size = 100
        # The state in which nodes.create leaves a node.
        self.created_state = "READY"
        # The accounts that may look at TPUs, and change none.
        self.viewers = set()
        # Of "compute" and "oslogin".
        self.disabled_services = set()
        self.project_metadata = {}
        # By a node's name: each worker's guest attributes, as {"NAMESPACE/KEY": value}.
        self.guest_attributes = {}
        # The organisation policy compute.disableGuestAttributesAccess.
        self.hides_guest_attributes = False
        # How often an update is asked about before it is done.
        self.update_looks = 2
        # By account, as the API gives them.
        self.login_profiles = {}
        self.posix_user = "ada_example_com"
        # Called when a key has been added.
        self.on_keys_changed = lambda: None
        self.changed = threading.Condition()
        self._closed = False
        self._values = {"instance/preempted": "FALSE", "instance/maintenance-event": "NONE"}
        self._tokens = {}
        self._refresh_tokens = {}
        self._keys = {}
        self._nodes = {}
        self._queued = {}
        self._operations = {}
        self._updates = {}
        self._ids = itertools.count(7_000_000_000_000_000_001)

    def close(self):
        with self.changed:
            self._closed = True
            self.changed.notify_all()

    # Accounts

    def token(self, account="ada@example.com", scopes=(PLATFORM,)):
        token = f"ya29.{secrets.token_urlsafe(24)}"
        expiry = time.monotonic() + self.token_lifetime_s
        self._tokens[token] = SimpleNamespace(account=account, scopes=scopes, expiry=expiry)
        return token

    def revoke_tokens(self):
        self._tokens.clear()

    def login(self, account="ada@example.com"):
        """What gcloud would save as the application default credentials."""
        refresh_token = f"1//{secrets.token_urlsafe(24)}+&="
        self._refresh_tokens[refresh_token] = account
        client = {"client_id": "client.example", "client_secret": "client-secret"}
        return {"type": "authorized_user", "refresh_token": refresh_token, **client}

    def trust_key(self, account, modulus, exponent=65537):
        self._keys[account] = (modulus, exponent)

    def account_of(self, headers):
        grant = self._grant(headers)
        return grant and grant.account

    def _grant(self, headers):
        grant = self._tokens.get(headers.get("Authorization", "").removeprefix("Bearer "))
        return grant if grant and grant.expiry > time.monotonic() else None

    def _issue(self, account, scopes):
        lifetime = {"expires_in": self.token_lifetime_s, "token_type": "Bearer"}
        return {"access_token": self.token(account, scopes), **lifetime}

    def _verify(self, assertion, audiences):
        signed, _, signature = assertion.rpartition(".")
        header, claims = (json.loads(decode(part)) for part in signed.split("."))
        if header["alg"] != "RS256" or claims["iss"] not in self._keys:
            return None
        modulus, exponent = self._keys[claims["iss"]]
        size = (modulus.bit_length() + 7) // 8
        digest = b"\0" + SHA256_PREFIX + hashlib.sha256(signed.encode()).digest()
        padded = b"\0\1" + digest.rjust(size - 2, b"\xff")
        opened = pow(int.from_bytes(decode(signature), "big"), exponent, modulus)
        is_current = claims["iat"] - 60 < time.time() < claims["exp"] <= claims["iat"] + 3600
        is_signed = opened.to_bytes(size, "big") == padded
        return claims if is_signed and is_current and claims["aud"] in audiences else None

    def exchange(self, request):
        form = dict(parse_qsl(request.body.decode()))
        grant = form.get("grant_type")
        account = self._refresh_tokens.get(form.get("refresh_token"))
        if grant == "refresh_token" and account and form.get("client_secret") == "client-secret":
            return answer(self._issue(account, [PLATFORM]))
        audiences = ["https://oauth2.googleapis.com/token", f"{request.root}token"]
        if grant == "urn:ietf:params:oauth:grant-type:jwt-bearer" and (
            claims := self._verify(form["assertion"], audiences)
        ):
            return answer(self._issue(claims["iss"], claims["scope"].split()))
        return answer({"error": "invalid_grant", "error_description": "Not recognised."}, 400)

    def token_info(self, request):
        grant = self._tokens.get(dict(parse_qsl(request.body.decode())).get("access_token"))
        if not grant:
            return answer({"error": "invalid_token", "error_description": "Invalid Value"}, 400)
        return answer({"email": grant.account, "scope": " ".join(grant.scopes)})

    # The metadata server

    def set_metadata(self, path, value):
        """A path such as "instance/preempted". None takes it away."""
        with self.changed:
            self._values[path] = value
            self.changed.notify_all()

    def become_tpu_vm(self, name, type="v4-8", worker=0, peers=("10.0.0.2",), bare=False):
        """`bare` lists the peers as plain host names, which newer TPUs do."""
        endpoints = peers if bare else [f"unknown:unknown:{peer}" for peer in peers]
        env = {"ACCELERATOR_TYPE": type, "NODE_ID": name, "WORKER_ID": worker, "ZONE": self.zone}
        self.vm = f"t1v-n-5f3a9c1e-w-{worker}"
        for key, value in {
            "accelerator-type": type,
            "instance-id": name,
            "agent-worker-number": str(worker),
            "worker-network-endpoints": ",".join(endpoints),
            "tpu-env": "".join(f"{key}: '{value}'\n" for key, value in env.items()),
        }.items():
            self.set_metadata(f"instance/attributes/{key}", value)

    def _value(self, path):
        if path in self._values:
            return self._values[path]
        if path == "instance/service-accounts/":
            return f"{self.service_account}/\ndefault/\n" if self.service_account else ""
        if found := re.fullmatch("instance/service-accounts/([^/]+)/(.*)", path):
            return self._account_value(*found.groups())
        return {
            "project/project-id": self.project,
            "project/numeric-project-id": "123456789012",
            "instance/name": self.vm,
            "instance/zone": f"projects/123456789012/zones/{self.zone}",
            "instance/network-interfaces/0/ip": "10.0.0.2",
        }.get(path)

    def _account_value(self, account, key):
        email = self.service_account
        if not email or account not in ("default", email):
            return None
        if key == "token":
            return self._issue(email, list(self.scopes))
        return {
            "": {"aliases": ["default"], "email": email, "scopes": self.scopes},
            "email": email,
            "scopes": "".join(f"{scope}\n" for scope in self.scopes),
        }.get(key)

    def _etag(self, path):
        return hashlib.sha256(repr(self._values.get(path)).encode()).hexdigest()[:16]

    def _look_up(self, request):
        if request.path == "/":
            return 200, {"Content-Type": "application/text"}, b"computeMetadata/\n"
        if request.headers.get("Metadata-Flavor") != "Google":
            return page(403, "The Metadata-Flavor header is missing.")
        if "X-Forwarded-For" in request.headers:
            return page(403, "The request came through a proxy.")
        path = request.path.removeprefix("/computeMetadata/v1/")
        if request.query.get("wait_for_change", "").lower() == "true":
            seen = request.query.get("last_etag", self._etag(path))
            patience = float(request.query.get("timeout_sec", 0)) or None
            self.changed.wait_for(lambda: self._closed or self._etag(path) != seen, patience)
        value = self._value(path)
        if value is None:
            return page(404, "There is no such key.")
        if not isinstance(value, str):
            return answer(value)
        return 200, {"Content-Type": "application/text", "ETag": self._etag(path)}, value.encode()

    def serve_metadata(self, request):
        with self.changed:
            status, headers, body = self._look_up(request)
        return status, headers | {"Metadata-Flavor": "Google"}, body

    # The Cloud TPU API

    def _path(self, zone, kind, name):
        return f"projects/{self.project}/locations/{zone}/{kind}/{name}"

    def add_tpu(self, name, state="READY", type="v3-8", endpoints=None, zone=None, **fields):
        """Endpoints are "ADDRESS:PORT" or "ADDRESS". Other fields are the API's own."""
        zone = zone or self.zone
        places = [place.partition(":") for place in endpoints or ["10.0.0.2:8470"]]
        with self.changed:
            self.zones.add(zone)
            self._nodes[zone, name] = {
                "name": self._path(zone, "nodes", name),
                "id": str(next(self._ids)),
                "state": state,
                "health": "HEALTHY",
                "acceleratorType": type,
                "runtimeVersion": "tpu-vm-tf-2.19.0",
                "networkEndpoints": [
                    {"ipAddress": address} | ({"port": int(port)} if port else {})
                    for address, _, port in places
                ],
                **fields,
            }
            return self._nodes[zone, name]

    def tpu(self, name, zone=None):
        """The node, which may be changed in place; or None."""
        return self._nodes.get((zone or self.zone, name))

    def set_state(self, name, state, zone=None):
        self.tpu(name, zone)["state"] = state

    def delete_tpu(self, name, zone=None):
        with self.changed:
            del self._nodes[zone or self.zone, name]

    def queue_tpu(self, name, state="WAITING_FOR_RESOURCES", type="v3-8", slices=0, failure=None):
        """A queued resource, NAME-request, for the node NAME or for NAME-0 and the next slices."""
        multislice = {"multisliceParams": {"nodeCount": slices, "nodeIdPrefix": name}}
        node = {"acceleratorType": type, "runtimeVersion": "tpu-vm-tf-2.19.0"}
        spec = {"node": node} | (multislice if slices else {"nodeId": name})
        failed = {"failedData": {"error": {"code": 8, "message": failure}}} if failure else {}
        with self.changed:
            self._queued[self.zone, name] = {
                "name": self._path(self.zone, "queuedResources", f"{name}-request"),
                "tpu": {"nodeSpec": [spec]},
                "spot": {},
                "state": {"state": state, **failed},
            }
            return self._queued[self.zone, name]

    def _page(self, request, key, items, zone):
        found = [item for place, item in sorted(items.items()) if zone in ("-", place[0])]
        token = request.query.get("pageToken", "+/&0=")
        if not (start := re.fullmatch(r"\+/&(\d+)=", token)):
            return error(400, "The page token is not valid.")
        first = int(start[1])
        end = first + min(int(request.query.get("pageSize", 0)) or self.page_size, self.page_size)
        reply = {
            key: found[first:end],
            "nextPageToken": end < len(found) and f"+/&{end}=",
            "unreachable": zone == "-" and self.unreachable,
        }
        return answer({key: value for key, value in reply.items() if value})

    def list_nodes(self, request, zone):
        return self._page(request, "nodes", self._nodes, zone)

    def list_queued(self, request, zone):
        return self._page(request, "queuedResources", self._queued, zone)

    def _missing(self, zone, kind, name):
        return error(404, f"Resource '{self._path(zone, kind, name)}' was not found")

    def get_node(self, _, zone, name):
        node = self.tpu(name, zone)
        return answer(node) if node else self._missing(zone, "nodes", name)

    def get_old_node(self, _, zone, name):
        if not (node := self.tpu(name, zone)):
            return self._missing(zone, "nodes", name)
        kept = ["name", "state", "health", "acceleratorType", "networkEndpoints"]
        version = {"tensorflowVersion": node["runtimeVersion"]}
        return answer({key: node[key] for key in kept if key in node} | version)

    def _operation(self, zone, response):
        name = f"operation-{next(self._ids)}"
        path = self._path(zone, "operations", name)
        self._operations[name] = {"name": path, "done": True, "response": response}
        return answer(self._operations[name])

    def get_operation(self, _, zone, name):
        operation = self._operations.get(name)
        if update := self._updates.get(name):
            update.looks -= 1
            if update.looks <= 0:
                self._finish_update(name)
        return answer(operation) if operation else self._missing(zone, "operations", name)

    def create_node(self, request, zone):
        name, fields = request.query.get("nodeId"), json.loads(request.body or "{}")
        if not name or "runtimeVersion" not in fields:
            return error(400, "A node needs a nodeId and a runtimeVersion.")
        if self.tpu(name, zone):
            return error(409, f"Resource '{self._path(zone, 'nodes', name)}' already exists")
        return self._operation(zone, self.add_tpu(name, self.created_state, zone=zone, **fields))

    def get_attributes(self, _, zone, name):
        if not self.tpu(name, zone):
            return self._missing(zone, "nodes", name)
        if self.hides_guest_attributes:
            return error(
                400, "Constraint constraints/compute.disableGuestAttributesAccess violated"
            )
        entries = []
        for attributes in self.guest_attributes.get(name, []):
            items = [
                dict(zip(("namespace", "key", "value"), (*path.split("/"), value), strict=True))
                for path, value in attributes.items()
            ]
            entries.append({"queryValue": {"items": items} if items else {}})
        return answer({"guestAttributes": entries} if entries else {})

    def update_node(self, request, zone, name):
        """Nothing changes until the operation is done. Then the whole map is replaced."""
        if not (node := self.tpu(name, zone)):
            return self._missing(zone, "nodes", name)
        if request.query.get("updateMask") != "metadata":
            return error(400, "The update mask is not valid.")
        if request.headers.get("Content-Type") != "application/json":
            return error(400, "Invalid JSON payload received.")
        if any(update.node is node for update in self._updates.values()):
            return error(409, "The node has another operation in progress.")
        key = f"operation-{next(self._ids)}"
        metadata = json.loads(request.body).get("metadata", {})
        self._updates[key] = SimpleNamespace(node=node, metadata=metadata, looks=self.update_looks)
        self._operations[key] = {"name": self._path(zone, "operations", key), "done": False}
        return answer(self._operations[key])

    def _finish_update(self, key):
        update = self._updates.pop(key)
        update.node["metadata"] = update.metadata
        self._operations[key] |= {"done": True, "response": update.node}
        self.on_keys_changed()

    def delete_node(self, _, zone, name):
        if not self._nodes.pop((zone, name), None):
            return self._missing(zone, "nodes", name)
        return self._operation(zone, {})

    def _refusal(self, request, permission, project, zone):
        if not (grant := self._grant(request.headers)):
            return error(401, "Request had invalid authentication credentials.")
        if PLATFORM not in grant.scopes:
            message = "Request had insufficient authentication scopes."
            return error(403, message, "ACCESS_TOKEN_SCOPE_INSUFFICIENT")
        if project != self.project:
            message = f"Permission denied on resource project {project}."
            return error(403, message, "CONSUMER_INVALID")
        if not self.api_enabled:
            message = f"Cloud TPU API has not been used in project {project} or it is disabled."
            return error(403, message, "SERVICE_DISABLED")
        is_change = not permission.endswith((".get", ".list"))
        if grant.account in self.denied or (is_change and grant.account in self.viewers):
            message = f"Permission 'tpu.{permission}' denied on '{request.path[4:]}'"
            return error(403, message, "IAM_PERMISSION_DENIED")
        if zone != "-" and zone not in self.zones:
            message = f"Location {zone} is not found or access is unauthorized."
            return error(403, message, "LOCATION_POLICY_VIOLATED")
        return None

    # Compute Engine and OS Login

    def get_project(self, _, project):
        if project != self.project:
            return error(404, f"The resource 'projects/{project}' was not found")
        items = [{"key": key, "value": value} for key, value in self.project_metadata.items()]
        metadata = {"kind": "compute#metadata"} | ({"items": items} if items else {})
        return answer({"name": project, "commonInstanceMetadata": metadata})

    def get_profile(self, request, account):
        if account != self.account_of(request.headers):
            return error(403, "End user credentials must match the user specified in the request.")
        return answer({"name": "1001"} | self.login_profiles.get(account, {}))

    def import_key(self, request, account):
        """The account gets its POSIX user with its first key."""
        if account != self.account_of(request.headers):
            return self.get_profile(request, account)
        key = json.loads(request.body)
        fingerprint = hashlib.sha256(key["key"].encode()).hexdigest()
        profile = self.login_profiles.setdefault(account, {})
        profile.setdefault("posixAccounts", [{"primary": True, "username": self.posix_user}])
        profile.setdefault("sshPublicKeys", {})[fingerprint] = key | {"fingerprint": fingerprint}
        self.on_keys_changed()
        return answer({"loginProfile": {"name": "1001"} | profile})

    def _serve_other(self, request, handler, service, subject):
        if not self._grant(request.headers):
            return error(401, "Request had invalid authentication credentials.")
        if service in self.disabled_services:
            message = f"The API has not been used in project {self.project} or it is disabled."
            return error(403, message, "SERVICE_DISABLED")
        return getattr(self, handler)(request, subject)

    def logins(self, name):
        """The (user, key) pairs that the node's hosts let in, as its guest agent works them out."""
        own = self.tpu(name).get("metadata", {})
        if (self.project_metadata | own).get("enable-oslogin", "").lower() == "true":
            return [
                (account["username"], key["key"])
                for profile in self.login_profiles.values()
                for account in profile.get("posixAccounts", [])
                for key in profile.get("sshPublicKeys", {}).values()
                if int(key.get("expirationTimeUsec", 2**63)) > time.time() * 1e6
            ]
        common = {} if own.get("block-project-ssh-keys") == "true" else self.project_metadata
        lines = [line for each in (own, common) for line in each.get("ssh-keys", "").splitlines()]
        return [tuple(line.split(":", 1)) for line in lines if ":" in line]

    def serve_api(self, request):
        if found := re.fullmatch("/discovery/tpu/(v[12])", request.path):
            return answer(discovery_document(request.root, found[1]))
        with self.changed:
            if (request.method, request.path) == ("POST", "/token"):
                return self.exchange(request)
            if (request.method, request.path) == ("POST", "/tokeninfo"):
                return self.token_info(request)
            for method, pattern, handler, service in OTHER_ROUTES:
                if method == request.method and (found := re.fullmatch(pattern, request.path)):
                    return self._serve_other(request, handler, service, found[1])
            for method, pattern, handler, permission in ROUTES:
                if method == request.method and (found := re.fullmatch(pattern, request.path)):
                    project, zone, *name = found.groups()
                    refusal = self._refusal(request, permission, project, zone)
                    return refusal or getattr(self, handler)(request, zone, *name)
        return page(404, "There is no such route.")


def discovery_document(root, version):
    """Only nodes.get, which is all that TensorFlow calls."""
    resource = {
        "methods": {
            "get": {
                "id": "tpu.projects.locations.nodes.get",
                "httpMethod": "GET",
                "path": version + "/{+name}",
                "parameters": {"name": {"type": "string", "location": "path", "required": True}},
                "response": {"$ref": "Node"},
            }
        }
    }
    for name in ("nodes", "locations", "projects"):
        resource = {"resources": {name: resource}}
    schemas = {"Node": {"id": "Node", "type": "object"}}
    about = {"name": "tpu", "version": version, "rootUrl": root, "servicePath": ""}
    return about | {"schemas": schemas} | resource
