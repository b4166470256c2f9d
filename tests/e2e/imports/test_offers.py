"""The commands and options that an importer's refusal or note offers do what it says."""

import json
import re
import shlex
import subprocess

import pytest
from harness import FOREVER, ROOT
from rigs.namespace import manifest
from rigs.runtimes import on
from rigs.sandbox import need

from imports.test_gcloud import CUSTOM, IN_IMAGE, SEARCH
from imports.test_kubernetes import job, limits, save, with_volume

ECHO = {"command": ["echo", "ran"]}
POLYAXON = {"version": 1, "kind": "experiment", "run": {"cmd": "echo ran"}}
# Each is run by a test below.
QUOTED_COMMANDS = {
    "chipq exec",
    "chipq exec JOB -- bash",
    "chipq gcloud",
    "chipq gcloud --help",
    "chipq release",
    "chipq retry",
    "chipq rm",
    "chipq run --image",
    "chipq why",
    "kubectl create job NAME --from=cronjob/NAME --dry-run=client -o yaml",
}


def told(q, *args):
    """The refusal, or the notes."""
    result = q(*args, code=None)
    return result.stdout + result.stderr


def echoing(workload):
    workload["spec"]["template"]["spec"]["containers"][0] |= ECHO
    return workload


def test_no_quoted_command_is_without_a_test():
    quoted = set()
    for path in (ROOT / "src/job/import").rglob("*.[ch]"):
        code = re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
        quoted |= set(re.findall(r"`((?:chipq|kubectl) [^`]*)`", re.sub(r'"[\s\\]*"', "", code)))
    assert quoted == QUOTED_COMMANDS


# A file, the words of the offer, and the options that follow it.
OFFERS = {
    "nfs": (echoing(with_volume({"nfs": {}})), "give --mount SOURCE:/data", "--mount .:/data"),
    "a claim": (
        echoing(with_volume({"persistentVolumeClaim": {"claimName": "disk"}})),
        "give --mount PATH:/data",
        "--mount .:/data",
    ),
    "a selector": (
        job(pod={"nodeSelector": {"disk": "ssd"}}, **ECHO),
        "give --unset node-selector",
        "--unset node-selector",
    ),
    "a secret": (
        job(envFrom=[{"secretRef": {"name": "s"}}], **ECHO),
        "give --secret for each",
        "--secret HOME",
    ),
    "a config map": (
        job(envFrom=[{"configMapRef": {"name": "c"}}], **ECHO),
        "give --env for each",
        "--env A=1",
    ),
    "retries": (job({"backoffLimit": None}, **ECHO), "--retries 6", "--retries 6"),
    "a probe": (job(livenessProbe={"exec": {}}, **ECHO), "--stall-timeout", "--stall-timeout 1h"),
    "horovod": (
        POLYAXON | {"environment": {"horovod": {"n_workers": 2}}},
        "give --hosts 1",
        "--hosts 1",
    ),
    "replicas": (
        POLYAXON | {"environment": {"replicas": {"n_workers": 2}}},
        "or give --hosts",
        "--hosts 1",
    ),
    "a dockerfile": (POLYAXON | {"build": {"dockerfile": "D"}}, "name the result with --image", ""),
    "data": (
        POLYAXON | {"environment": {"data_refs": ["sets"]}},
        "unless you give --mount",
        "--mount .:/data",
    ),
}


@pytest.mark.parametrize("case", OFFERS)
@on("podman")
def test_the_file_runs_with_the_options_that_are_offered(q, runtime, case):
    given, offer, options = OFFERS[case]
    q.write({"p/job.yaml": json.dumps(given)})
    assert offer in told(q, "convert", "-f", "p/job.yaml")
    image = ["--image", runtime.image("busybox")]
    assert q("run", "-f", "p/job.yaml", *image, *options.split()).stdout == "ran\n"


@pytest.mark.parametrize(
    ("resource", "options", "in_pod"),
    [
        ("amd.com/gpu", "--gpus 0 --resource amd.com/gpu=8", "amd.com/gpu"),
        (
            "cloud-tpus.google.com/preemptible-v3",
            "--node-selector cloud.google.com/gke-spot=true",
            "cloud.google.com/gke-spot",
        ),
        ("cloud-tpus.google.com/v2", "--tpu v3-8", "tpu-v3"),
    ],
)
def test_the_options_that_are_offered_for_gke_reach_the_pod(q, resource, options, in_pod):
    """The rig has no such nodes. A dry run asks no cluster, and without skopeo no registry."""
    q.env["PATH"] = str(q.dir)
    q.configure_pool("gke", {"engine": "kubernetes", "namespace": "research"})
    file = save(q, echoing(limits(**{resource: 8})))
    assert options in told(q, "convert", *file)
    manifests = q("run", "--dry-run", "--pool=gke", *file, *options.split()).stdout
    assert in_pod in manifests
    assert "nvidia.com" not in manifests


@on("podman")
def test_the_commands_that_stand_in_for_a_jobs_fields(q, runtime):
    spec = {"suspend": True, "ttlSecondsAfterFinished": 1}
    script = f"echo ready; {shlex.join(FOREVER)}"
    file = save(q, job(spec, tty=True, terminationMessagePath="/a", command=["sh", "-c", script]))
    notes = q("submit", *file, "--image", runtime.image("busybox")).stderr
    assert all(f"`chipq {verb}`" in notes for verb in ("release", "exec", "why", "rm"))
    q("release", "train")
    q.await_log("train", "ready")
    assert q("exec", "train", "echo", "inside").stdout == "inside\n"
    q("stop", "train")
    q.ended("train")
    assert "stopped" in q("why", "train").stdout
    q("rm", "train")


@on("podman")
def test_a_template_runs_through_envsubst(q, runtime):
    need("gettext-base", "envsubst")
    assert "envsubst into `-f -`" in told(q, "convert", *save(q, job(image="${IMAGE}", **ECHO)))
    env = q.env | {"IMAGE": runtime.image("busybox")}
    with (q.dir / "job.yaml").open() as template:
        envsubst = subprocess.Popen(["envsubst"], stdin=template, stdout=subprocess.PIPE, env=env)
    with envsubst:
        assert q("run", "-f", "-", stdin=envsubst.stdout).stdout == "ran\n"


def test_the_job_of_a_cron_job_runs(q, cluster, namespace):
    inner = job(pod={"restartPolicy": "Never"}, image=cluster.image("busybox"), **ECHO)
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": inner["spec"]}}
    cron = manifest("batch/v1", "CronJob", "nightly", spec=spec)
    namespace.create(cron)
    [offer] = re.findall("`kubectl (.*)`", q.refused("run", *save(q, cron)))
    q.write({"job.yaml": namespace.kubectl(*offer.replace("NAME", "nightly").split()).stdout})
    assert q("run", "-f", "job.yaml", "--cpus=0.05").stdout == "ran\n"


@on("podman")
def test_what_is_offered_for_polyaxons_searches_and_newer_files(q, runtime):
    newer = {"version": 1.1, "kind": "component", "run": {"kind": "job"}}
    assert "`chipq run --image`" in q.refused("run", *save(q, newer))
    assert q("run", "--image", runtime.image("busybox"), "echo", "ran").stdout == "ran\n"

    matrix = {"x": {"uniform": "0:9"}, "y": {"values": ["a b", "c"]}}
    tuning = {"matrix": matrix, "random_search": {"n_experiments": 1}}
    run = {"cmd": 'echo "{{ x }}/{{ y }}" $POLYAXON_PARAMS'}
    group = POLYAXON | {"kind": "group", "hptuning": tuning, "run": run}
    q.write({"p/job.yaml": json.dumps(group), "rows.csv": "x,y\n7,a b\n"})
    assert "--sweep ROWS.csv" in q.refused("run", "-f", "p/job.yaml")
    q("run", "-f", "p/job.yaml", "--sweep", "rows.csv")
    assert q.logs(3) == '7/a b {"x": 7, "y": "a b"}\n'


@on("podman")
def test_what_is_offered_for_gclouds_lines(q, runtime):
    assert "`chipq gcloud --help`" in q.refused(*IN_IMAGE, "--args=a")
    assert "custom-jobs create" in q("gcloud", "--help").stdout

    line = [*CUSTOM, f"--worker-pool-spec=container-image-uri={runtime.image('busybox')}"]
    line += [
        "--command=sh",
        f"--args=-c,echo /gcs/sets; {shlex.join(FOREVER)}",
        "--enable-web-access",
    ]
    notes = told(q, *line, "--convert")
    assert "`chipq gcloud` takes others, or none, as --gcs=" in notes
    [offer] = re.findall("`chipq (exec .*)`", notes)
    q(*line, "--gcs=")
    q.await_log("run_1", "/gcs/sets")
    # The image has sh in place of bash.
    q(*shlex.split(offer.replace("JOB", "run_1").replace("bash", "sh")))
    assert "chipq stop JOB" in q.refused("gcloud", "ai-platform", "jobs", "cancel", "run_1")
    q("stop", "run_1")


@on("podman")
def test_env_overrides_a_value_that_the_file_leaves_until_the_start(q, runtime):
    env = [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
    options = ["--image", runtime.image("busybox"), "--env=A=mine"]
    file = save(q, job(env=env, command=["sh", "-c", "echo $A"]))
    assert q("run", *file, *options).stdout == "mine\n"
    steps = {"build": {"env_vars": [["A", "$HOME/a"]]}, "run": {"cmd": "echo $A"}}
    q.write({"p/job.yaml": json.dumps(POLYAXON | steps)})
    assert q("run", "-f", "p/job.yaml", *options).stdout == "mine\n"


@on("podman")
def test_a_search_is_resumed_with_retry(q, runtime):
    q.write({"config.yaml": f"{SEARCH}    resumePreviousJobId: run_0\n"})
    line = [*IN_IMAGE, "--config=config.yaml", "--image", runtime.image("busybox")]
    notes = q(*line, "--entrypoint", '["sh", "-c", "[ $CHIPQ_ATTEMPT = 2 ]"]').stderr
    assert "`chipq retry`" in notes
    assert q.ended(1)["state"] == "failed"
    q("retry", 1)
    q("wait", 1)
