"""Each known failure gets its own cause, and a cure that fits the job."""

import re
import socket

import pytest
from harness import FOREVER, PYTHON, ROOT, STRANGER, needs_root
from rigs.runtimes import on

from .messages import CUDA_OOM, MESSAGES, ONLY_WHEN_HUNG, raised

PROVOKED = {"memory-limit", "peer-failed", "missing-file", "left-out", "outside-copy"}


def test_every_kind_has_a_case_and_is_in_the_manual():
    table = (ROOT / "src/diagnosis/failures.c").read_text()
    kinds = re.findall(r'^    \{?"([a-z-]+)",', table, re.M)
    manual = (ROOT / "docs/failures.md").read_text().partition("## Kinds")[2]
    assert sorted(kinds) == sorted({*MESSAGES, *ONLY_WHEN_HUNG, *PROVOKED})
    assert sorted(kinds) == sorted(re.findall(r"`([a-z][a-z-]+)`", manual))


def test_every_message_is_known(q, fail_with):
    wrong = []
    for kind, logs in MESSAGES.items():
        for log in logs:
            found = q.show(fail_with(f"starting\n{log}"))["diagnosis"]
            if not found or found["kind"] != kind:
                wrong.append((kind, found))
                continue
            assert found["line"] in map(str.strip, log.replace("[rank0]:", "").splitlines())
            assert not re.search("[{}]", found["cause"] + found["cure"])
    assert wrong == []


def test_every_report_gives_the_cause_the_line_and_the_cure(q):
    q.write({"log": raised(CUDA_OOM)})
    closing = q("run", "--shell", "cat log; exit 1", code=1).stderr
    found = q.json("why", 1)["diagnosis"]
    words = f"  cause: {found['cause']}\n  shown by: {CUDA_OOM}\n  cure: {found['cure']}\n"
    assert closing == f"chipq: job 1 (cat), failed: exited with code 1\n{words}"
    assert q("why", 1).stdout.endswith(f"  | {CUDA_OOM}\n{words}")
    assert words in q("show", 1).stdout
    assert words in q("wait", 1, code=1).stderr
    assert (found["rank"], q.show(1)["remedy"]) == (0, "see `chipq logs 1`")


def test_tpu_look_ups_are_answered_with_the_name_and_zone_of_the_log(q, fail_with):
    def why(kind):
        return q("why", fail_with(MESSAGES[kind][0])).stdout

    answer = why("tpu-no-service-account")
    assert "name, zone and version are not the cause" in answer
    assert "TPUClusterResolver(tpu=NAME), overrides the endpoints" in answer
    assert "`chipq doctor --tpu-name slice --zone us-central1-b --project lab`" in why(
        "tpu-not-found"
    )
    assert "add-iam-policy-binding lab " in why("tpu-missing-permission")
    assert "the TPU is CREATING" in why("tpu-not-ready")


def test_a_cure_fits_what_the_job_asked_for(q, fail_with):
    def cure(kind, *options):
        return q.show(fail_with(MESSAGES[kind][0], *options))["diagnosis"]["cure"]

    q.counts(gpu=1)
    assert cure("gpu-absent") == "submit it with `--gpus 1`"
    assert "chipq doctor" in cure("gpu-absent", "--gpus=1")
    assert "--hosts N" in cure("rendezvous-timeout")
    assert "--hosts N" not in cure("rendezvous-timeout", "--hosts=2")
    assert "--shm-size" not in cure("shared-memory")


@on("podman")
def test_a_container_is_cured_with_its_own_options(q, runtime):
    def cure(kind, *options):
        script = ["sh", "-c", 'echo "$0"; exit 1', MESSAGES[kind][0]]
        job = q.submit("--image", runtime.image("busybox"), *options, *script)
        return q.ended(job)["diagnosis"]["cure"]

    assert "--shm-size" in cure("shared-memory")
    assert "--shm-size" not in cure("shared-memory", "--ipc=host")
    assert "--mount gs://" in cure("fuse-device")


@pytest.mark.parametrize(
    "signal, kind",
    [("KILL", "killed"), ("BUS", "bus-error"), ("SEGV", "segmentation-fault"), ("USR1", None)],
)
def test_a_signal_needs_no_line(q, fail_with, signal, kind):
    found = q.show(fail_with("", end=f"ulimit -c 0; kill -{signal} $$"))["diagnosis"]
    assert (found and (found["kind"], found["line"])) == (kind and (kind, None))


def test_a_hang_is_matched_only_with_what_can_hang(q):
    logs = {
        "tpu-slice-incomplete": ONLY_WHEN_HUNG["tpu-slice-incomplete"],
        "shared-memory": MESSAGES["shared-memory"][0],
        None: raised(CUDA_OOM),
    }
    q.write({str(kind): log for kind, log in logs.items()})
    script = "cat {}; exec " + " ".join(FOREVER)
    jobs = {kind: q.submit("--timeout=2s", "--shell", script.format(kind)) for kind in logs}
    for kind, job in jobs.items():
        found = q.ended(job)["diagnosis"]
        assert (found and found["kind"]) == kind
        assert "hint: to go on" in q("why", job).stdout


def test_a_hang_of_several_slices_names_the_hosts_that_megascale_suspects(q, fail_with):
    report = MESSAGES["tpu-hang"][0] + "Full error digest:\n" + "  TPU states: ...\n" * 40
    q.write({"rank0": report, "rank1": MESSAGES["megascale-timeout"][-1]})
    script = "cat rank$CHIPQ_RANK; exec " + " ".join(FOREVER)
    hung = q.submit("--hosts=2", "--timeout=2s", "--shell", script)
    crashed = fail_with(report + MESSAGES["megascale-timeout"][-1])
    for job in (crashed, hung):
        found = q.ended(job)["diagnosis"]
        assert found["cause"].endswith("Megascale suspects 'w-3, w-7'")
        assert "caused by bad TPU chips" in found["line"]


def provoked(q, code, *options):
    return q.ended(q.submit(*options, PYTHON, "-c", code))["diagnosis"]["kind"]


def test_a_port_that_is_really_in_use(q):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        code = f"import socket; socket.create_server({holder.getsockname()})"
        assert provoked(q, code) == "port-in-use"


def test_a_device_that_is_really_full(q):
    assert provoked(q, "open('/dev/full', 'wb', 0).write(b'x')") == "disk-full"


def test_the_cure_for_too_many_files_works(q):
    code = "files = [open('/dev/null') for _ in range(100)]"
    few = "--setup=ulimit -Sn 50"
    assert provoked(q, code, few) == "open-files"
    [setup] = re.findall(r"`--setup '(.*)'`", q.show(1)["diagnosis"]["cure"])
    q("run", few, "--setup", setup, PYTHON, "-c", code)


@needs_root
def test_a_uid_that_is_really_unknown_and_its_cure(q):
    q.become_another_user()
    code = "import getpass; getpass.getuser()"
    assert provoked(q, code) == "unknown-uid"
    assert str(STRANGER) in q.logs(1) and "`--env USER=NAME`" in q("why", 1).stdout
    q("run", "--env", "USER=NAME", PYTHON, "-c", code)


@needs_root
def test_a_real_kill_at_the_memory_limit_outweighs_the_log(q):
    code = f"print({CUDA_OOM!r}); b'x' * 2**29"
    assert provoked(q, code, "--memory=100M") == "memory-limit"
