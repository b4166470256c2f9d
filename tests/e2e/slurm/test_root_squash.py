"""Docker on a node whose file server keeps root out of the state directory."""

from types import SimpleNamespace

import pytest
from harness import STRANGER, until
from rigs import images
from rigs.nodes import USER
from rigs.runtimes import start_docker
from rigs.sandbox import need


def close_to_root(slurm, directory):
    """A view of n1 in which FUSE stands in for NFS: it lets in only the user who has mounted it."""
    need("bindfs", "bindfs")
    node = slurm.machines["n1"]
    own_view = ["unshare", "--mount", "--propagation=slave"]
    note_pid = ["sh", "-c", 'echo $$ > /run/view.new; mv /run/view.new /run/view; exec "$@"', "sh"]
    bindfs = [*USER, "bindfs", "-f", "--no-allow-other", "-o", "nonempty", directory, directory]
    pid = node.path("/run/view")
    slurm.sandbox.start(*node.prefix, *own_view, *note_pid, *bindfs, ready=pid.exists)
    prefix = [*node.prefix, "nsenter", f"--target={int(pid.read_text())}", "--mount"]
    until(lambda: slurm.sandbox.run(*prefix, "ls", directory, check=False).returncode, "the mount")
    return SimpleNamespace(prefix=prefix, path=node.path)


@pytest.fixture
def options(q, slurm):
    env = start_docker(slurm.sandbox, f"--group={STRANGER}", machine=close_to_root(slurm, q.home))
    name, archive = images.build(images.definition("busybox"), slurm.dir)
    slurm.run("docker", "load", "--input", archive, node="n1", env=env)
    q.env |= env
    yield ["--sbatch-arg=--nodelist=n1", f"--image={name}"]
    q.close()
    until(lambda: not slurm.jobs(), "the jobs to end")
    slurm.kill_node("n1")


def test_what_docker_cannot_bind_lies_on_the_node_and_comes_back(q, slurm, options):
    scratch = slurm.sandbox.mkdir("scratch", STRANGER)
    slurm.configure(container_runtime="docker", scratch_dir=str(scratch))
    q.write({"p/code": "code\n"})
    script = """cat code; echo log > made; cd $CHIPQ_JOB_DIR
        [ $CHIPQ_ATTEMPT = 1 ] || { cat old/weights; rm -r old; echo second > new; exit; }
        mkdir old; echo first > old/weights; exit 1"""
    job = q.submit(*options, "--retries=1", "--working-dir=p", "--shell", script)
    q("wait", job)
    assert q.logs(job, "--attempt=2") == "code\nfirst\n"
    results = q.dir / q.show(job)["job_dir"]
    assert {path.name: path.read_text() for path in results.iterdir()} == {"new": "second\n"}
    q("cp", f"{job}:made", "made")
    assert (q.read("made"), list(scratch.iterdir())) == ("log\n", [])

    # One that root may enter is bound as it is, so that ranks share it.
    shared = slurm.sandbox.mkdir("results", STRANGER)
    q("run", *options, "--user=carol", f"--job-dir={shared}", "touch", "/chipq/job/model")
    assert ((shared / "model").exists(), q.show(2)["attempts"][0]["notes"]) == (True, [])

    # A follower starts all the same.
    told = q("run", *options, "--after", job, "--shell", "test ! -e $CHIPQ_AFTER_DIR").stderr
    assert "so it has no /chipq/after" in told
