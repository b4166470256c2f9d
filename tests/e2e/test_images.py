"""Finding a runtime, pulling, and all else that is done before a job holds anything."""

import re
import shutil
import time

import pytest
from harness import FOREVER, until
from rigs.images import File, Image
from rigs.runtimes import on


def test_a_pull_shows_progress_and_holds_no_device(q, runtime, registry):
    q.configure(container_runtime=runtime.program)
    q.counts(gpu=1)
    image = registry.publish()
    with registry.holding():
        run = q.start("run", "--gpus=1", "--image", image, "echo", "pulled")
        registry.await_held()
        assert f"pulling {image}" in run.stderr.readline()
        until(lambda: re.search(r": [\d.]+[KM] of [45][\d.]*M$", q.show(1)["reason"]), "the sizes")
        assert (q.show(1)["state"], q.json("status")["resources"]["gpu"]["used"]) == ("queued", 0)
    assert run.communicate()[0] == "pulled\n"
    assert q.show(1)["attempts"][0]["image_id"]


@on("podman")
def test_an_image_is_pulled_and_a_snapshot_unpacked_while_the_job_waits(q, runtime, registry):
    q.counts(gpu=1)
    q.write({"project/train": "code"})
    image = registry.publish()
    holder = q.submit("--gpus=1", *FOREVER)
    jobs = [q.submit("--gpus=1", "--image", image, "--working-dir=project", "true") for _ in "ab"]
    until(lambda: all(q.read(f"home/work/{job}/train") for job in jobs), "the copies")
    assert runtime("image", "exists", image).returncode == 0
    assert q.states() == ["running", "queued", "queued"]
    q("stop", holder)
    q("wait", *jobs)
    assert registry.blob_requests(image) == 1


@on("podman")
def test_a_job_that_is_pulling_keeps_its_place_and_no_more(q, runtime, registry):
    q.counts(gpu=2)
    with registry.holding():
        slow = q.submit("--gpus=1", "--image", registry.publish(), "true")
        registry.await_held()
        beside, behind = q.submit("--gpus=1", *FOREVER), q.submit("--gpus=1", "true")
        q.await_state(beside, "running")
        assert f"kept for the earlier job {slow}" in q.show(behind)["reason"]
        assert q.show(behind)["place"] == 2
    q("wait", slow, behind)
    assert q.show(slow)["ended_at"] <= q.show(behind)["attempts"][0]["started_at"]


@on("podman", "docker")
def test_a_stop_cancels_a_pull_and_a_new_server_takes_one_up(q, runtime, registry):
    q.configure(container_runtime=runtime.program)
    image = registry.publish()

    def pulls():
        return runtime.sandbox.run("ps", "-eww", "-o", "args").stdout.count(f"pull {image}")

    with registry.holding():
        job = q.submit("--image", image, "true")
        registry.await_held()
        assert pulls() == 1
        q("stop", job)
        until(lambda: not pulls(), "the pull to end")
        q("retry", job)
        until(pulls, "another pull")
        q.kill_server()
        until(lambda: not pulls(), "the pull to end")
    q("wait", job)


@on("rootless", "docker")
def test_a_missing_image_fails_without_waiting_for_a_device(q, runtime, registry):
    q.configure(container_runtime=runtime.program)
    q.counts(gpu=1)
    q.submit("--gpus=1", *FOREVER)
    told = q("run", "--gpus=1", "--image", f"{registry.address}/absent", "true", code=125).stderr
    assert f"/absent is not on this machine, and {runtime.program} cannot pull it" in told
    assert "hint: check its name and tag" in told
    assert (q.show(2)["cause"], q.show(2)["attempts"]) == ("setup", [])


@on("rootless", "docker")
def test_a_tag_that_has_moved_is_followed(q, runtime):
    for version in ("one", "two"):
        runtime("tag", runtime.image(Image({"/version": File(version)})), "localhost/moving")
        assert q("run", "--image=localhost/moving", "cat", "/version").stdout == version


@on("rootless", "docker")
def test_a_switch_that_the_runtime_refuses_fails_before_any_attempt(q, runtime):
    image = runtime.image("busybox")
    told = q("run", "--image", image, "--docker-arg=--no-such-flag", "true", code=125).stderr
    assert "unknown flag: --no-such-flag" in told
    assert q.show(1)["attempts"] == []


@on("docker")
def test_a_start_that_fails_gives_the_runtimes_own_words(q, runtime):
    q.write({"file": ""})
    told = q("run", "--image", runtime.image("busybox"), "--mount=file:/bin", "true", code=125)
    assert "docker cannot start the container" in told.stderr
    assert "not a directory" in told.stderr


@on("podman")
def test_podman_is_switched_to_runc_where_its_crun_does_not_work(q, runtime):
    runc = shutil.which("runc", path=q.env["PATH"])
    q.write(
        {
            "crun": f'#!/bin/sh\ncase "$*" in *create*) exit 1; esac; exec {runc} "$@"',
            "conf": f'[engine]\nruntime = "crun"\n[engine.runtimes]\ncrun = ["{q.dir}/crun"]\n',
        }
    )
    (q.dir / "crun").chmod(0o755)
    q.env["CONTAINERS_CONF"] = str(q.dir / "conf")
    image = runtime.image("busybox")
    assert q("run", "--image", image, "echo", "ran").stdout == "ran\n"
    assert "--runtime=runc" in q("run", "--dry-run", "--image", image, "true").stdout
    q.configure(container_runtime=["podman"])
    assert "podman cannot run the image" in q("run", "--image", image, "true", code=125).stderr


@on("podman")
def test_podman_under_the_name_of_docker_is_still_podman(q, runtime):
    q.write({"bin/docker": '#!/bin/sh\nexec podman "$@"'})
    (q.dir / "bin/docker").chmod(0o755)
    q.configure(container_runtime=f"{q.dir}/bin/docker --log-level error")
    [rank] = q.json("run", "--dry-run", "--image", runtime.image("busybox"), "true")["ranks"]
    assert rank["container"][1:4] == ["--log-level", "error", "run"]
    assert "--passwd=false" in rank["container"]


@on("docker")
def test_a_docker_that_cannot_be_reached_is_named(q, runtime):
    q.configure(container_runtime="docker")
    env = {"DOCKER_HOST": f"unix://{q.dir}/absent.sock"}
    told = q("run", "--image=any", "true", env=env, code=125).stderr
    assert "Cannot connect to the Docker daemon" in told
    assert "hint: start Docker" in told


@on("podman")
def test_a_mount_source_that_goes_missing_while_the_job_is_held(q, runtime):
    job = q.submit("--image", runtime.image("busybox"), "--mount=absent:/data", "--hold", "true")
    q("release", job)
    assert f"cannot mount {q.dir}/absent" in q("wait", job, code=125).stderr
    assert q.show(job)["attempts"] == []


@on("docker")
def test_jobs_that_are_in_line_wait_out_an_outage(q, runtime):
    link = q.dir / "docker.sock"
    q.configure(container_runtime="docker", resources={"cpu": 3})
    options = ["--image", runtime.image("busybox"), "--hold", "true"]
    jobs = [q.submit(*options, env={"DOCKER_HOST": f"unix://{link}"}) for _ in range(3)]
    q("server", "stop")
    q("release", *jobs)
    for job in jobs:
        q.await_reason(job, "will be prepared again, since: --image needs a container runtime")
    link.symlink_to(q.env["DOCKER_HOST"].removeprefix("unix://"))
    q("wait", *jobs)


@on("rootless", "docker")
def test_an_image_that_is_rebuilt_while_the_job_waits(q, runtime):
    def tag(version):
        image = runtime.image(Image({"/version": File(version)}))
        runtime("tag", image, "localhost/rebuilt")

    tag("old")
    q.counts(gpu=1)
    q.write({"project/file": ""})
    holder = q.submit("--gpus=1", *FOREVER)
    job = q.submit(
        "--gpus=1", "--image=localhost/rebuilt", "--working-dir=project", "cat", "/version"
    )
    until((q.home / f"work/{job}").exists, "the job to be staged")
    tag("new")
    # What was looked up within the last second is trusted.
    until(lambda: time.time() > (q.home / f"work/{job}").stat().st_ctime + 1)
    q("stop", holder)
    assert (len(q.ended(job)["attempts"]), q.logs(job)) == (1, "new")


@on("docker")
def test_the_image_of_a_job_that_follows_another_is_pulled_meanwhile(q, runtime, registry):
    gate, image = q.gate(), registry.publish()
    first = q.submit(*gate.command)
    pulled = q.submit("--after", first, "--image", image, "true")
    built = q.submit("--after", first, "--image", f"{registry.address}/built", "true")
    until(lambda: runtime("image", "inspect", image, check=False).returncode == 0, "the pull")
    runtime("tag", image, f"{registry.address}/built")
    gate.open()
    q("wait", pulled, built)
    assert q.show(pulled)["attempts"][0]["runtime"] == "docker"


@on("docker")
def test_options_that_docker_reads_only_at_the_start_are_tried_too(q, runtime):
    told = q("run", "--image", runtime.image("busybox"), "--network=hots", "true", code=125).stderr
    assert "network hots not found" in told
    assert q.show(1)["attempts"] == []


@on("podman", "docker")
def test_the_paths_of_a_docker_arg_start_where_the_job_was_submitted(q, runtime):
    q.write({"variables": "A=from the file"})
    options = ["--image", runtime.image("busybox"), "--docker-arg=--env-file=variables"]
    assert q("run", *options, "--shell", "echo $A").stdout == "from the file\n"


def test_without_a_runtime_the_job_says_what_to_install(q):
    told = q("run", "--image=any", "true", env={"PATH": str(q.dir)}, code=125).stderr
    assert "podman: it is not on the PATH; docker: it is not on the PATH" in told
    assert "hint: install podman or docker" in told


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--ipc=host --shm-size=1G", "--shm-size would have no effect beside --ipc host"),
        ("--docker-arg=--ipc=host --shm-size=1G", "no effect"),
        ("--ipc=host --docker-arg=--ipc=private", "both by itself and in --docker-arg"),
        ("--hosts=2 --network=bridge", "meet on the host's network"),
        ("--network=host --docker-arg=-p --docker-arg=1:1", "would be ignored"),
        ("--network=host --docker-arg=-p1:1", "would be ignored"),
        ("--docker-arg=-idt", "cannot pass -d"),
        ("--docker-arg -p", "lacks its value"),
        ("--volume /a:/b", "use -v or --mount"),
        ("--job-dir=s3:/bucket", "not a bucket"),
        ("--job-dir=runs/{job_id}", "write {{job_id}}, {{name}} or a parameter"),
        ("--docker-arg=--gpus=all", "use chipq's --gpus N"),
        ("--docker-arg --user --docker-arg 1", "use chipq's --user"),
        ("--mount=absent:/data", "/absent: No such file"),
        ("--mount=/tmp:data", "write SOURCE:/TARGET"),
        ("--mount=gs://bucket", "write SOURCE:/TARGET"),
        ("--mount=az://bucket:/data", "not a bucket that chipq can mount"),
        ("--mount=s3://-x:/data", "not a bucket"),
        ("--mount=/tmp:/a --mount=/etc:/a/", "two things are to be mounted at /a"),
        ("--mount=/tmp:/chipq/job", "chipq's own"),
        ("--job-dir=http://host/x", "not a bucket"),
        ("--cap-add=SYS_ADMN", "did you mean SYS_ADMIN?"),
        ("--ulimit=memlock", "NAME=SOFT[:HARD]"),
        ("--device=fuse", "/dev/NAME"),
        ("--user=a:b:c", "is not a user"),
        ("--shm-size=0", "zero"),
        ("--image=--privileged", "not the name of an image"),
    ],
)
def test_bad_and_conflicting_options_are_refused_at_submission(q, options, complaint):
    assert complaint in q.refused("submit", "--image=any", *options.split(), "true")
    assert q.states() == []


@pytest.mark.parametrize("option", ["--user=1", "--mount=/tmp", "--privileged", "--entrypoint="])
def test_a_container_option_needs_an_image(q, option):
    assert f"{option.split('=')[0]} is for a container" in q.refused("submit", option, "true")
