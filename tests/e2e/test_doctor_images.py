"""`chipq doctor` inside a job's image, as its user."""

import os

import hardware
from findings import doctor
from rigs.images import VENDOR, Directory, File, Image, Link
from rigs.runtimes import on
from test_container_devices import make_nodes

LAB = Image(
    {
        "/app": Directory(),
        "/app/train": File("#!/opt/python\n", 0o755),
        "/private": Directory(0o700),
        "/private/tool": File("#!/bin/sh\n", 0o755),
    },
    env={"HOME": "/private", "PATH": "/bin:/private"},
    cmd=["./train"],
    workdir="/app",
)


def test_a_sound_job_is_seen_from_inside_and_leaves_nothing(q, runtime):
    q.write({"p/go": "#!/bin/sh\ntouch /chipq/job/ran"})
    (q.dir / "p/go").chmod(0o755)
    q.write({"out/x": ""})
    (q.dir / "out/x").unlink()
    owner = (q.dir / "out").stat().st_uid
    options = ["--image", runtime.image(LAB), "--user=5001", "--working-dir=p", "--job-dir=out"]
    found = doctor(q, *options, "./go")
    assert found.having("failed", "unchecked") == []
    assert "uid 5001" in found("runtime")["summary"]
    assert "/chipq/work, and may write" in found("directory")["summary"]
    assert "cannot write to the image's HOME" in found("note")["summary"]
    assert found("home")["status"] == found("shm")["status"] == "ok"
    assert ((q.dir / "out").stat().st_uid, os.listdir(q.dir / "out")) == (owner, [])
    assert not runtime.containers()
    assert [*q.home.glob("cache/doctor*"), *q.home.glob("snapshots/*")] == []


@on("podman")
def test_what_is_wrong_in_an_image(q, runtime):
    options = ["--image", runtime.image(LAB), "--user=5001"]
    found = doctor(q, *options, "--shm-size=64M")
    assert "interpreter /opt/python is not found" in found.only_failure()["summary"]
    assert found.having("warning") == ["directory", "shm"]
    closed = doctor(q, *options, "--docker-arg=--read-only", "tool")
    assert "/private belongs to 0:0" in closed.only_failure()["evidence"]
    assert "/dev/absent" in doctor(q, *options, "--device=/dev/absent").only_failure()["evidence"]
    absent = doctor(q, "--image=localhost/absent:1", "true")
    assert absent.having("failed", "unchecked") == ["image", "inside"]
    assert absent("image")["cure"].endswith(" pull localhost/absent:1")


@on("rootless", "docker")
def test_the_way_is_opened_and_the_account_made_as_for_the_job(q, runtime):
    options = ["--image", runtime.image(VENDOR), "--user=carol"]
    found = doctor(q, *options, "--conda-env=pytorch", "python")
    assert found.having("failed", "unchecked") == []
    assert "as the user carol" in found("runtime")["summary"]
    assert "/root is closed to carol in the image" in found("note")["summary"]
    assert found("program")["summary"] == "/root/anaconda3/envs/pytorch/bin/python can be run"
    linked = Image(VENDOR.files | {"/bin/linked": Link("/root/anaconda3/bin/python")})
    options[1] = runtime.image(linked)
    assert doctor(q, *options, "linked")("program")["status"] == "ok"


@on("podman")
def test_chips_and_their_limit_in_a_container(q, runtime):
    hardware.tpus(q, 4)
    hardware.write(q, "dev/vfio/vfio")
    make_nodes(q)
    found = doctor(q, "--image", runtime.image("busybox"), "--user=5001", "--tpus=2", "true")
    assert {"devices", "program", "tpu-logs", "tpu-lock", "memlock"} <= set(found.having("ok"))


@on("podman")
def test_a_bucket_is_tried_and_left_as_it_was(q, runtime, bucket, sandbox):
    bucket.put("set/in", b"data")
    options = ["--image", runtime.image("busybox"), "--job-dir", f"{bucket.url}/runs"]
    found = doctor(q, *options, "--mount", f"{bucket.url}/set:/in:ro", "true")
    assert found.having("ok").count("buckets") == 2
    assert found("program")["status"] == "ok"
    found = doctor(q, *options, "--mount", f"{bucket.url}/sat:/in:ro", "true")
    assert "there is nothing in it" in found.only_failure()["evidence"]
    assert found("program")["status"] == "ok"
    assert [key for key in bucket.keys() if not key.endswith("/")] == ["set/in"]  # noqa: SIM118
    assert [point for point in sandbox.mounts() if point.startswith(str(q.dir))] == []
