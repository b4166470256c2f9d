"""Buckets, through real FUSE, rclone and gcsfuse."""

import contextlib
import os
import signal

import pytest
from harness import FOREVER, is_alive, kill, until
from rigs.buckets import TOOLS
from rigs.runtimes import on

SAVE = "cd $CHIPQ_JOB_DIR; echo one > new; echo two >> new; mv new model"


@pytest.fixture(autouse=True)
def nothing_stays_mounted(q, sandbox, bucket_user):
    yield
    q.close()
    assert [point for point in sandbox.mounts() if point.startswith(str(q.dir))] == []
    assert f"{q.home}/mounts" not in sandbox.run("ps", "-eww", "-o", "args").stdout


def only_tool(q, *names):
    (q.dir / "tools").mkdir()
    for name in names:
        (q.dir / "tools" / name).symlink_to(f"{TOOLS}/{name}")
    q.env["PATH"] = q.env["PATH"].replace(TOOLS, str(q.dir / "tools"))


def mounter(q, job):
    return int(q.read(f"home/mounts/{job}/job/pid"))


def test_a_user_who_is_not_root_writes_to_a_mounted_bucket(q, runtime, bucket):
    bucket.put("set/in", b"data")
    script = (
        "cat /in/in; touch /in/x 2>&- && exit 1; mkdir /out/a; head -c 5000000 /dev/zero > /out/a/b"
    )
    mounts = ["--mount", f"{bucket.url}/set:/in:ro", "--mount", f"{bucket.url}/runs/1:/out"]
    options = ["--image", runtime.image("busybox"), "--user=5001", "--docker-arg=--cap-drop=ALL"]
    if runtime.name == "docker-group":
        told = q("run", *options, *mounts, "true", code=125).stderr
        assert "add the line user_allow_other to /etc/fuse.conf" in told
        with runtime.sandbox.user_allow_other():
            assert q("run", *options, *mounts, "--shell", script).stdout == "data"
    else:
        assert q("run", *options, *mounts, "--shell", script).stdout == "data"
    assert bucket.get("runs/1/a/b") == bytes(5000000)
    assert [key for key in bucket.keys() if not key.endswith("/")] == ["runs/1/a/b", "set/in"]  # noqa: SIM118
    assert os.listdir(q.home / "mounts") == []


def test_a_folder_that_another_queue_has_written_to_is_not_this_jobs(q, bucket):
    bucket.put("jobs/1/model", b"theirs")
    script = "ls $CHIPQ_JOB_DIR; echo ours > $CHIPQ_JOB_DIR/model"
    assert q("run", "--job-dir", bucket.url + "/jobs/{{job_id}}", "--shell", script).stdout == ""
    folder = q.show(1)["job_dir"].removeprefix(f"{bucket.url}/")
    assert (bucket.get("jobs/1/model"), bucket.get(f"{folder}/model")) == (b"theirs", b"ours\n")


def test_a_job_dir_in_a_bucket_is_shared_by_ranks_and_attempts(q, bucket):
    url = f"{bucket.url}/jobs/{{{{job_id}}}}"
    script = "echo $CHIPQ_ATTEMPT >> {{job_dir}}/rank$CHIPQ_RANK"
    job = q.submit("--job-dir", url, "--hosts=2", "--shell", script)
    q("wait", job)
    q("retry", "--force", job)
    assert q.ended(job)["job_dir"] == f"{bucket.url}/jobs/1"
    assert [bucket.get(f"jobs/1/rank{rank}") for rank in range(2)] == [b"1\n2\n"] * 2
    assert bucket.url in q.refused("cp", "1:rank0", ".")
    assert "still in" in q("rm", "--purge", job).stderr
    assert bucket.get("jobs/1/rank0")


@on("rootless")
def test_a_containers_job_dir_in_a_bucket(q, runtime, s3):
    endpoint = q.env.pop("AWS_ENDPOINT_URL")
    options = ["--image", runtime.image("busybox"), "--job-dir", s3.url]
    variables = [f"--env=AWS_ENDPOINT_URL={endpoint}", "--env=HOME=/tmp", "--env=PATH=/bin"]
    q("run", *options, *variables, "--shell", SAVE)
    assert s3.get("model") == b"one\ntwo\n"


def test_rclone_serves_google_where_there_is_no_gcsfuse(q, gcs):
    only_tool(q, "rclone")
    q("run", "--job-dir", gcs.url, "--shell", SAVE)
    assert gcs.get("model") == b"one\ntwo\n"


def test_a_missing_tool_is_named_before_any_attempt(q, gcs):
    only_tool(q)
    assert "neither gcsfuse nor rclone" in q("run", "--job-dir", gcs.url, "true", code=125).stderr
    assert "rclone is not on the PATH" in q("run", "--job-dir=s3://b", "true", code=125).stderr
    assert [job["attempts"] for job in q.json("ls")] == [[], []]


@on("rootless")
def test_a_missing_bucket_is_named_before_any_attempt(q, runtime, bucket):
    options = ["--image", runtime.image("busybox"), "--job-dir", f"{bucket.url}-absent/x"]
    told = q("run", *options, "true", code=125).stderr
    assert f"cannot mount {bucket.url}-absent/x" in told
    assert "check the bucket's name" in told
    assert q.show(1)["attempts"] == []


@on("podman")
def test_a_bucket_that_cannot_be_written_needs_ro(q, runtime, s3):
    s3.put("in", b"data")

    def run(mount, code):
        options = ["--image", runtime.image("busybox"), "--mount", mount]
        return q("run", *options, "cat", "/d/in", env=s3.reader_env, code=code)

    told = run(f"{s3.url}:/d", 125).stderr
    assert "cannot be written to" in told
    assert "add :ro" in told
    assert run(f"{s3.url}:/d:ro", 0).stdout == "data"
    assert "nothing in it" in run(f"{s3.url}/misspelt:/d:ro", 125).stderr


def after_gate(q, bucket, script):
    """A job that has its bucket mounted, and the gate that lets it go on."""
    gate = q.gate()
    job = q.submit("--job-dir", bucket.url, "--shell", f"echo ready; {gate.script}; {script}")
    q.await_log(job, "ready")
    return job, gate


def test_a_job_is_not_finished_until_its_uploads_are(q, s3):
    job, gate = after_gate(q, s3, SAVE)
    follower = q.submit("--after", job, "true")
    s3.hold_writes()
    gate.open()
    s3.await_held()
    q.await_reason(job, f"uploading what it wrote to {s3.url}")
    assert q.states() == ["running", "queued"]
    kill(q.server_pid(), *q.supervisors(job, "worker"))
    assert q.states() == ["running", "queued"]
    s3.release()
    q("wait", follower)
    assert s3.get("model") == b"one\ntwo\n"


@pytest.mark.parametrize("code", [0, 1])
def test_a_failed_flush_is_reported_and_hides_no_exit_code(q, bucket, code):
    job, gate = after_gate(q, bucket, f"echo weights > $CHIPQ_JOB_DIR/model || :; exit {code}")
    bucket.refuse_writes()
    gate.open()
    told = q("wait", job, code=code or 125).stderr
    ended = q.show(job)
    assert (ended["state"], ended["exit_code"]) == ("failed", code)
    assert ended["cause"] == ("exit" if code else "flush")
    assert f"not all that it wrote has reached {bucket.url}" in told


def test_what_could_not_be_uploaded_is_kept_for_a_retry(q, s3):
    job, gate = after_gate(q, s3, "[ $CHIPQ_ATTEMPT = 2 ] || echo weights > $CHIPQ_JOB_DIR/model")
    s3.refuse_writes()
    gate.open()
    kept = q.home / "mounts/1/job/cache/vfs"
    assert str(kept) in q.ended(job)["remedy"]
    assert [path.read_text() for path in kept.rglob("model")] == ["weights\n"]
    assert "could not upload" in q.refused("cp", "1:model", ".")
    s3.accept_writes()
    q("retry", job)
    gate.open()
    q("wait", job)
    assert s3.get("model") == b"weights\n"


def test_the_exit_code_outlasts_a_clean_unmount(q, bucket):
    q("run", "--job-dir", bucket.url, "--shell", f"{SAVE}; exit 1", code=1)
    assert bucket.get("model") == b"one\ntwo\n"


def test_a_checkpoint_that_is_saved_on_a_stop_reaches_the_bucket(q, s3):
    script = f"trap '{SAVE}; exit' TERM; echo ready; sleep 100000 & wait"
    job = q.submit("--job-dir", s3.url, "--shell", script)
    q.await_log(job, "ready")
    q("stop", job)
    assert s3.get("model") == b"one\ntwo\n"


def test_a_mounter_that_is_killed_loses_nothing_that_was_written(q, s3):
    job, gate = after_gate(q, s3, f"{SAVE}; cd /; echo written; {' '.join(FOREVER)}")
    s3.hold_writes()
    gate.open()
    q.await_log(job, "written")
    s3.await_held()
    pid = mounter(q, job)
    kill(pid)
    s3.release()
    q("stop", job)
    until(lambda: not is_alive(pid))
    assert s3.get("model") == b"one\ntwo\n"


def test_what_is_written_after_an_unmount_is_kept_and_reported(q, bucket):
    job, gate = after_gate(q, bucket, "echo weights > $CHIPQ_JOB_DIR/model")
    pid = mounter(q, job)
    os.kill(pid, signal.SIGTERM)
    until(lambda: not is_alive(pid))
    gate.open()
    assert "it was unmounted while the job ran" in q("wait", job, code=125).stderr
    assert f"could not upload is still in {q.home}/mounts/1" in q("rm", job).stderr
    assert [path.read_text() for path in (q.home / "mounts").rglob("model")] == ["weights\n"]


def test_a_reader_outside_the_job_does_not_hold_up_its_end(q, sandbox, s3):
    gate = q.gate()
    script = f"exec 3> $CHIPQ_JOB_DIR/events; echo loss >&3; echo ready; {gate.script}"
    job = q.submit("--job-dir", s3.url, "--shell", script, env={"RCLONE_LOG_FILE": "/dev/null"})
    q.await_log(job, "ready")
    reader = os.open(sandbox.path(q.home / "mounts/1/job/point/events"), os.O_RDONLY)
    gate.open()
    q("wait", job)
    with contextlib.suppress(OSError):
        os.close(reader)
    assert s3.get("events") == b"loss\n"


def test_a_purge_during_the_check_leaves_no_mount(q, sandbox, s3):
    s3.hold_writes()
    job = q.submit("--job-dir", s3.url, "true")
    s3.await_held()
    assert "warning" not in q("rm", "--purge", job).stderr
    s3.release()
    until(lambda: os.listdir(q.home / "mounts") == [], "the check to be given up")
