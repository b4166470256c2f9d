"""What a job has on its host: conda, secrets, and its cloud's notices."""

import subprocess

from conformance.engines import PAUSE, Ssh
from harness import FOREVER, until
from rigs.cloud import Cloud
from test_setup import conda_files

SAVER = """[ $CHIPQ_ATTEMPT = 1 ] || exec cat $CHIPQ_JOB_DIR/saved$CHIPQ_RANK
    trap 'echo weights > $CHIPQ_JOB_DIR/saved$CHIPQ_RANK; exit 0' TERM
    echo training; sleep 100000 & wait"""


def test_a_conda_environment_is_found_by_name_on_each_host(q, lab):
    lab.configure(hosts=["h1", "h2"])
    for name, root in {"h1": "miniforge3", "h2": ".conda"}.items():
        lab[name].write(conda_files(f"{root}/envs/train"))
        (lab[name].home / root / "envs/train/bin/trainer").chmod(0o755)
    q("run", "--hosts=2", "--conda-env=train", "--shell", "trainer; echo $FROM_PACKAGE")
    assert q.logs(1, "--rank=0") == "miniforge3/envs/train\nyes\n"
    assert q.logs(1, "--rank=1") == ".conda/envs/train\nyes\n"
    told = q("run", "--conda-env=trian", "true", code=125).stderr
    assert "there is no conda environment trian" in told


def test_a_program_that_only_this_machine_has_is_looked_for_on_the_host(q, lab):
    told = q("run", "chipq", env={"PATH": f"{q.chipq.parent}:{q.env['PATH']}"}, code=127).stderr
    assert "the PATH of your login on that host" in told


def files_with(text, *directories):
    """A host may be deleting them meanwhile."""
    command = ["grep", "--recursive", "--files-with-matches", "--no-messages", text, *directories]
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


def test_a_secret_is_on_no_command_line_and_not_on_the_host_s_disk(q, lab):
    secret, host = "hunter2hunter2", lab["h1"]
    script = f"echo ${{#TOKEN}}; {PAUSE}"
    job = q.submit("--node=h1", "--secret=TOKEN", "--shell", script, env={"TOKEN": secret})
    q.await_log(job, f"{len(secret)}\n")
    assert secret not in repr(host.processes())
    Ssh(q).let_go(job)
    q("wait", job)
    assert files_with("ssh-ed25519", host.disk("")) != []
    assert files_with(secret, host.disk(""), host.path("/dev/shm"), host.path("/run/user")) == []


def test_a_notice_on_one_host_preempts_the_gang_which_goes_on_from_what_it_saved(q, lab):
    lab.configure(hosts=["h1", "h2"])
    with Cloud(network_of=lab["h2"].pid) as cloud:
        metadata = f"--env=GCE_METADATA_HOST={cloud.metadata_host}"
        job = q.submit("--hosts=2", metadata, "--shell", SAVER)
        until(lambda: q.logs(job).count("training") == 2, "both ranks to train")
        cloud.set_metadata("instance/preempted", "TRUE")
        q.await_reason(job, "has notice")
        assert "the host of rank 1 got a preemption" in q.show(job)["attempts"][0]["reason"]
        cloud.set_metadata("instance/preempted", "FALSE")
        q("wait", job)
    assert q.logs(job, "--attempt=2").count("weights") == 2
    assert (q.show(job)["preemptions"], q.show(job)["retries_used"]) == (1, 0)


def test_a_job_that_changes_nothing_on_its_host_is_not_requeued_for_ever(q, lab):
    told = q("run", "--requeue-on-timeout", "--timeout=50ms", *FOREVER, code=143).stderr
    assert "its last 3 attempts reached their time limit with its results unchanged" in told
