"""Notices that leave time, and those of AWS and Azure."""

import importlib.util
import subprocess
import threading
import time

import pytest
from harness import ROOT, until
from rigs.cloud import Cloud, Handler, Server
from rigs.sandbox import PATH

spec = importlib.util.spec_from_file_location("spot", ROOT / "tests/stand_ins/spot_clouds.py")
spot = importlib.util.module_from_spec(spec)
spec.loader.exec_module(spot)

TRAINER = """[ $CHIPQ_ATTEMPT = 1 ] || exit 0
    trap 'echo saved; exit 0' TERM; echo training; sleep 100000 & wait"""
MAINTENANCE = "instance/maintenance-event"
TERMINATE = "TERMINATE_ON_HOST_MAINTENANCE"
USUAL_ADDRESS = "169.254.169.254"
AZURE_TAG = "7783-7084-3265-9085-8269-3286-77"


def train(q, *options):
    job = q.submit(*options, "--shell", TRAINER)
    q.await_log(job, "training")
    return job


def await_preemption(q, job, words):
    q.await_reason(job, "nothing starts")
    shown = q.show(job)
    [attempt] = shown["attempts"]
    assert (attempt["cause"], shown["retries_used"]) == ("preemption", 0)
    assert words in attempt["reason"]
    assert "saved" in q.logs(job)


@pytest.fixture
def gpu_vm(q, cloud):
    for slot, vendor in {"03": "0x1af4", "04": "0x10de"}.items():
        q.write({f"sysroot/sys/bus/pci/devices/0000:00:{slot}.0/vendor": f"{vendor}\n"})
    return cloud


def test_a_job_works_on_through_a_gpu_vms_hour_while_nothing_new_starts(q, gpu_vm):
    gate = q.gate()
    job = q.submit("--shell", f"echo training; {gate.script}")
    q.await_log(job, "training")
    gpu_vm.set_metadata(MAINTENANCE, TERMINATE)
    q.await_reason(job, "UTC, since its host will shut down for maintenance")
    later = q.submit("true")
    q.await_reason(later, "nothing starts")
    gate.open()
    shown = q.ended(job)
    assert (shown["state"], len(shown["attempts"])) == ("succeeded", 1)
    assert q.show(later)["attempts"] == []
    gpu_vm.set_metadata(MAINTENANCE, "NONE")
    q("wait", later)


def test_each_job_is_stopped_in_time_for_its_own_grace(q, gpu_vm):
    began = time.monotonic()
    # Two of the sixty minutes are a margin.
    slow, quick = train(q, "--grace=57m54s"), train(q, "--grace=50m")
    gpu_vm.set_metadata(MAINTENANCE, TERMINATE)
    await_preemption(q, slow, "for maintenance")
    assert time.monotonic() - began >= 6
    assert "running until" in q.show(quick)["reason"]


def test_a_notice_that_is_withdrawn_stops_nothing(q, gpu_vm):
    kept = train(q, "--grace=57m50s")
    gpu_vm.set_metadata(MAINTENANCE, TERMINATE)
    q.await_reason(kept, "running until")
    gpu_vm.set_metadata(MAINTENANCE, "NONE")
    q.await_reason(kept, "running attempt 1")
    # The end of a later job, whose notice stands, shows that the time has passed.
    with Cloud() as other:
        witness = train(q, "--grace=57m50s", f"--env=GCE_METADATA_HOST={other.metadata_host}")
        other.set_metadata(MAINTENANCE, TERMINATE)
        await_preemption(q, witness, "for maintenance")
        assert q.show(kept)["reason"] == "running attempt 1"


def test_a_preemption_does_not_wait_for_the_hour(q, gpu_vm):
    job = train(q)
    gpu_vm.set_metadata(MAINTENANCE, TERMINATE)
    q.await_reason(job, "running until")
    gpu_vm.set_metadata("instance/preempted", "TRUE")
    await_preemption(q, job, "a preemption notice")


def test_a_notice_of_unknown_age_is_heeded_at_once(q, gpu_vm):
    q("server", "start")
    gpu_vm.set_metadata(MAINTENANCE, TERMINATE)
    gpu_vm.inject("hang", service="metadata", path=MAINTENANCE)
    await_preemption(q, train(q), "for maintenance")


class AwsHandler(Handler):
    do_PUT = Handler.respond


class Service:
    """Serves a stand-in. The caller is on an island, where no address leads anywhere else."""

    def __init__(self, vm, address, port):
        self.vm, self.paths = vm, []
        self.server = Server((address, port), AwsHandler)
        self.server.cloud, self.server.service = self, "metadata"
        self.server.host = f"{address}:{self.server.server_address[1]}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def respond(self, request):
        reply = self.vm.serve(request)
        self.paths.append(request.path)
        return reply

    def await_polls(self, ending):
        """By the third, the present state has been heard and acted on."""
        first = len(self.paths)
        until(lambda: sum(p.endswith(ending) for p in self.paths[first:]) > 2, "three more polls")


@pytest.fixture
def serve(q, island):
    subprocess.run(
        ["ip", "address", "add", f"{USUAL_ADDRESS}/32", "dev", "lo"], env={"PATH": PATH}, check=True
    )
    services = []

    def start(vm, address=USUAL_ADDRESS, port=80, **firmware):
        q.write({f"sysroot/sys/class/dmi/id/{key}": f"{text}\n" for key, text in firmware.items()})
        services.append(Service(vm, address, port))
        return services[-1]

    yield start
    for service in services:
        service.server.shutdown()
        service.server.server_close()


@pytest.mark.parametrize(
    "firmware",
    [{"sys_vendor": "Amazon EC2"}, {"sys_vendor": "Xen", "bios_version": "4.11.amazon"}],
    ids=["nitro", "xen"],
)
def test_a_spot_vm_of_aws(q, serve, firmware):
    aws = serve(spot.Aws(), **firmware)
    job = train(q)
    aws.vm.tokens.clear()  # as after six hours
    aws.await_polls("instance-action")
    assert q.show(job)["reason"] == "running attempt 1"
    aws.vm.action = "terminate"
    await_preemption(q, job, "a preemption notice")
    aws.vm.action = None
    q("wait", job)


def test_aws_is_asked_where_its_variable_says_and_without_a_token_if_none_comes(q, serve):
    usual = serve(spot.Aws(), sys_vendor="Amazon EC2")
    aws = serve(spot.Aws(), "127.0.0.1", 0)
    aws.vm.loses_tokens, aws.vm.requires_token = True, False
    q.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = f"http://{aws.server.host}/"
    job = train(q)
    aws.vm.action = "stop"
    await_preemption(q, job, "a preemption notice")
    assert usual.paths == []


@pytest.mark.parametrize(
    ("firmware", "env"),
    [
        ({"sys_vendor": "Amazon EC2"}, {"AWS_EC2_METADATA_DISABLED": "True"}),
        ({"sys_vendor": "Xen"}, {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{USUAL_ADDRESS}"}),
        ({"sys_vendor": "Microsoft Corporation", "product_name": "Virtual Machine"}, {}),
    ],
    ids=["disabled", "xen", "hyper-v"],
)
def test_nothing_is_asked_elsewhere(q, serve, firmware, env):
    service = serve(spot.Aws(), **firmware)
    q("run", "true", env=env)
    assert service.paths == []


def test_a_vm_that_is_not_spot_is_asked_only_that(q, serve):
    service = serve(spot.Aws(), sys_vendor="Amazon EC2")
    service.vm.life_cycle = "on-demand"
    q("run", "sleep", "1.5")
    assert service.paths == ["/latest/api/token", "/latest/meta-data/instance-life-cycle"]

    q.write({"sysroot/sys/class/dmi/id/sys_vendor": "Microsoft Corporation\n"})
    q.write({"sysroot/sys/class/dmi/id/chassis_asset_tag": f"{AZURE_TAG}\n"})
    service.vm, service.paths = spot.Azure(), []
    service.vm.priority = "Regular"
    q("run", "sleep", "1.5")
    assert service.paths == ["/metadata/instance/compute/priority"]


def test_a_spot_vm_of_azure_heeds_only_its_own_end(q, serve):
    azure = serve(spot.Azure(), chassis_asset_tag=AZURE_TAG)
    azure.vm.refusals = 1
    azure.vm.schedule("Preempt", 30, names=["trainers_10", "trainers_"])
    azure.vm.schedule("Freeze", 10)
    azure.vm.schedule("Redeploy", 7 * 86400)
    job = train(q)
    azure.await_polls("scheduledevents")
    assert q.show(job)["reason"] == "running attempt 1"
    azure.vm.schedule("Preempt", 30)
    await_preemption(q, job, "a preemption notice")
    azure.vm.events = []
    q("wait", job)


@pytest.mark.parametrize("seconds", [None, 153], ids=["started", "due"])
def test_azures_maintenance_stops_a_job_only_in_time_for_its_grace(q, serve, seconds):
    azure = serve(spot.Azure(), chassis_asset_tag=AZURE_TAG)
    job = train(q)
    azure.vm.schedule("Reboot", 900)
    q.await_reason(job, "running until")
    azure.vm.schedule("Terminate", seconds)
    await_preemption(q, job, "for maintenance")
