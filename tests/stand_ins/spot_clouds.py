"""Stand in for the metadata servers of AWS and Azure, as far as notices go."""

import json
import secrets
import time
from email.utils import formatdate


def text(body, status=200):
    return status, {"Content-Type": "text/plain"}, body.encode()


class Aws:
    """The public attributes are switches, to be set at any time."""

    def __init__(self):
        self.life_cycle = "spot"
        self.requires_token = True
        # As behind the hop limit, which only the reply with a token is subject to.
        self.loses_tokens = False
        self.tokens = set()
        # "terminate", "stop" or "hibernate"
        self.action = None

    def serve(self, request):
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            lifetime = int(request.headers.get("X-aws-ec2-metadata-token-ttl-seconds", 0))
            if not 0 < lifetime <= 21600 or "Content-Length" not in request.headers:
                return text("", 400)
            self.tokens.add(token := f"AQAE{secrets.token_urlsafe(38)}==")
            return None if self.loses_tokens else text(token)
        token = request.headers.get("X-aws-ec2-metadata-token")
        if token not in self.tokens and (token is not None or self.requires_token):
            return text("", 401)
        if request.path == "/latest/meta-data/instance-life-cycle":
            return text(self.life_cycle)
        if request.path == "/latest/meta-data/spot/instance-action" and self.action:
            when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 120))
            return text(json.dumps({"action": self.action, "time": when}))
        return text("<html><head><title>404 - Not Found</title></head></html>", 404)


class Azure:
    """One VM of a scale set, which hears of the others' events too."""

    def __init__(self):
        self.name = "trainers_1"
        self.priority = "Spot"
        self.events = []
        # How many of the next requests are over the rate limit.
        self.refusals = 0

    def schedule(self, kind, seconds, names=None):
        """With None for the seconds, it has started."""
        started = seconds is None
        event = {
            "EventId": secrets.token_hex(16),
            "Description": 'Not a "Preempt" of ["trainers_1"]}, whatever it says.',
            "EventStatus": "Started" if started else "Scheduled",
            "EventType": kind,
            "ResourceType": "VirtualMachine",
            "Resources": names or ["trainers_0", self.name],
            "NotBefore": "" if started else formatdate(time.time() + seconds, usegmt=True),
            "EventSource": "Platform",
            "DurationInSeconds": -1,
        }
        self.events = [*self.events, event]

    def serve(self, request):
        if request.headers.get("Metadata") != "true" or "api-version" not in request.query:
            return text('{"error": "Bad request."}', 400)
        if self.refusals:
            self.refusals -= 1
            return text('{"error": "Too many requests."}', 429)
        if request.path == "/metadata/scheduledevents":
            document = {"DocumentIncarnation": len(self.events), "Events": self.events}
            return 200, {"Content-Type": "application/json"}, json.dumps(document).encode()
        leaf = request.path.removeprefix("/metadata/instance/compute/")
        if leaf not in ("name", "priority"):
            return text('{"error": "Not found"}', 404)
        return text(getattr(self, leaf)) if request.query.get("format") == "text" else text("", 400)
