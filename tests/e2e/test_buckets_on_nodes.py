"""Buckets on the nodes of Slurm, Ray and the ssh pool, through real FUSE, rclone and gcsfuse."""

import contextlib

import pytest
from harness import STRANGER, until
from rigs.buckets import NO_METADATA
from rigs.gcs import GcsBucket
from rigs.nodes import LOGIN_ADDRESS
from rigs.sandbox import need


@contextlib.contextmanager
def bucket_for(q, cluster, tools, *names):
    """The nodes find these tools in that directory. Afterwards nothing may be mounted on them."""
    need("fuse3", "fusermount3")
    links = [tools / name for name in names]
    for link in links:
        link.symlink_to(cluster.environment("buckets") / "bin" / link.name)
    with GcsBucket().served_to(q, cluster.sandbox, LOGIN_ADDRESS) as bucket:
        bucket.scratch = cluster.sandbox.mkdir("scratch", STRANGER)
        bucket.options = [
            f"--env={name}={text}" for name, text in (bucket.env | NO_METADATA).items()
        ]
        cluster.configure(scratch_dir=str(bucket.scratch), container_runtime="podman")
        try:
            yield bucket
        finally:
            for link in links:
                link.unlink()
    for node in cluster.nodes:
        assert str(bucket.scratch) not in cluster.run("cat", "/proc/mounts", node=node).stdout


@pytest.fixture
def tools(q, slurm):
    directory = slurm.sandbox.mkdir("tools")
    q.env["PATH"] = f"{directory}:{q.env['PATH']}"
    return directory


@pytest.mark.parametrize("tool", ["gcsfuse", "rclone"])
def test_a_preempted_gang_saves_to_its_bucket_and_resumes(q, slurm, tools, tool):
    # These nodes have no cgroups, by which a real Slurm would find and signal the mounter too.
    script = """cd $CHIPQ_JOB_DIR; [ $CHIPQ_ATTEMPT = 1 ] || exec cat saved$CHIPQ_RANK
        cd /; mounter=$(cat $CHIPQ_JOB_DIR/../pid); file=$CHIPQ_JOB_DIR/saved$CHIPQ_RANK
        trap 'trap "" TERM; kill -TERM -$mounter || exit; sleep 0.5;
            echo weights > $file; exit' TERM
        echo training; while :; do sleep 1 & wait; done"""
    with bucket_for(q, slurm, tools, tool) as bucket:
        options = [*bucket.options, "--hosts=2", "--retries=1", f"--job-dir={bucket.url}/run"]
        job = q.submit(*options, "--shell", script)
        until(lambda: q.logs(job).count("training") == 2, "both ranks to train")
        # As at a preemption, but with all the time that a slow machine needs.
        slurm.run("scancel", "--signal=TERM", slurm.jobs()[0]["id"])
        q("wait", job)
        assert q.logs(job, "--attempt=2").count("weights") == 2
        assert bucket.get("run/saved1") == b"weights\n"
        assert list(bucket.scratch.iterdir()) == []


@pytest.fixture(
    params=[
        pytest.param("slurm", marks=pytest.mark.slurm),
        pytest.param("ssh_pool", marks=pytest.mark.ssh_pool),
    ]
)
def pool(request):
    """The cluster, and the directory in which its nodes look for tools."""
    cluster = request.getfixturevalue(request.param)
    return cluster, request.getfixturevalue("tools") if request.param == "slurm" else cluster.tools


def test_a_container_on_a_node_has_its_buckets(q, pool):
    with bucket_for(q, *pool, "rclone") as bucket:
        bucket.put("set/in", b"data")
        mounts = [f"--mount={bucket.url}/set:/in:ro", f"--job-dir={bucket.url}/run"]
        script = "touch /in/x 2>&- && exit 1; cp /in/in $CHIPQ_JOB_DIR/out"
        q("run", *bucket.options, *mounts, "--image", pool[0].image("busybox"), "--shell", script)
        assert bucket.get("run/out") == b"data"


def test_what_cannot_work_fails_before_the_command_and_names_its_node(q, pool):
    with bucket_for(q, *pool, "gcsfuse") as bucket:

        def refusal(url):
            return q("run", *bucket.options, "--job-dir", url, "touch", "ran", code=125).stderr

        assert "rclone is not on the PATH" in refusal("s3://bucket")
        bucket.put("jobs/2/model", b"theirs")
        assert "it has files already" in refusal(bucket.url + "/jobs/{{job_id}}")
        bucket.refuse_writes()
        told = refusal(bucket.url)
        assert any(f"mount {bucket.url} on its host, {node}" in told for node in pool[0].nodes)
        assert "cannot be written to" in told
        assert not [*q.dir.rglob("ran")]
        # An ssh pool keeps its init there, and has a directory for the queue.
        if pool[0].pool == "lab":
            until(lambda: not [*bucket.scratch.glob("*/*/")], "the host to be tidied")
        else:
            assert list(bucket.scratch.iterdir()) == []


def test_what_a_node_could_not_upload_is_no_success_and_stays_there(q, pool):
    with bucket_for(q, *pool, "rclone") as bucket:
        go = pool[0].sandbox.mkdir("gate") / "go"
        script = f"echo ready; until [ -e {go} ]; do sleep 0.1; done; echo w > $CHIPQ_JOB_DIR/model"
        job = q.submit(*bucket.options, f"--job-dir={bucket.url}", "--shell", script)
        q.await_log(job, "ready")
        bucket.refuse_writes()
        go.touch()
        ended = q.ended(job)
        assert (ended["state"], ended["cause"], ended["exit_code"]) == ("failed", "flush", 0)
        [kept] = bucket.scratch.glob("**/job/cache/vfs")
        assert any(f"{kept} on {node}" in ended["remedy"] for node in pool[0].nodes)
        assert [path.read_text() for path in kept.rglob("model")] == ["w\n"]


def test_a_node_that_is_lost_while_it_uploads_is_no_success(q, slurm, tools):
    with bucket_for(q, slurm, tools, "rclone") as bucket:
        slurm.configure(scratch_dir=str(bucket.scratch), lease="3s")
        script = "hostname; until [ -e go ]; do sleep 0.1; done; echo w > $CHIPQ_JOB_DIR/model"
        job = q.submit(*bucket.options, "--grace=1s", f"--job-dir={bucket.url}", "--shell", script)
        q.await_log(job, "\n")
        bucket.hold_writes()
        q.write({"go": ""})
        q.await_reason(job, "uploading what it wrote")
        node = q.logs(job).strip()
        slurm.kill_node(node)
        slurm.restore_node(node)
        assert q.ended(job)["cause"] == "flush"


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("ray", marks=pytest.mark.ray_pool),
        pytest.param("ssh_pool", marks=pytest.mark.ssh_pool),
    ],
)
def test_a_gang_writes_to_its_pools_bucket(q, request, kind):
    cluster = request.getfixturevalue(kind)
    with bucket_for(q, cluster, cluster.tools, "rclone") as bucket:
        cluster.configure(scratch_dir=str(bucket.scratch), job_dir=f"{bucket.url}/runs")
        q("run", *bucket.options, "--hosts=2", "--shell", "echo w > $CHIPQ_JOB_DIR/$CHIPQ_RANK")
        folder = q.show(1)["job_dir"].removeprefix(f"{bucket.url}/")
        assert [bucket.get(f"{folder}/{rank}") for rank in range(2)] == [b"w\n"] * 2
