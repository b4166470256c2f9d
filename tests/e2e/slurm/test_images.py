"""Images on Slurm's nodes, beyond what the conformance suite checks under podman."""

from conformance.sleepers import Sleepers
from harness import FOREVER, STRANGER, until
from rigs.images import File, Image
from rigs.sshd import write_script

GREETER = Image(
    {"/app/greet": File('#!/bin/sh\nprintf "[%s]" "$GREETING" "$@"; id -u\n', 0o755)},
    env={"GREETING": "good  day"},
    entrypoint=["/app/greet", "first"],
    cmd=["default"],
)


def test_a_gang_under_podman_has_its_mounts_and_gpus_and_leaves_the_users_files(q, slurm):
    slurm.configure(container_runtime="podman")
    q.write({"data/in": "data"})
    script = 'echo $(cat /data/in) $CUDA_VISIBLE_DEVICES $HOME > "$CHIPQ_JOB_DIR/$CHIPQ_RANK"'
    options = ["--hosts=2", "--gpus=1", "--mount=data:/data:ro", "--image", slurm.image("busybox")]
    q("run", *options, "--shell", script)
    for rank in range(2):
        result = q.dir / q.show(1)["job_dir"] / str(rank)
        assert (result.read_text(), result.stat().st_uid) == ("data 0 /chipq/home\n", STRANGER)


def test_preemption_reaches_a_container_with_its_grace_and_leaves_none(q, slurm):
    slurm.configure(container_runtime="podman")
    script = """[ $CHIPQ_ATTEMPT = 1 ] || exit 0
        trap 'trap "" TERM; sleep 1; echo saved; exit 0' TERM; echo training
        while :; do sleep 1 & wait; done"""
    job = q.submit("--hosts=2", "--cpus=4", "--image", slurm.image("busybox"), "--shell", script)
    until(lambda: q.logs(job).count("training") == 2, "both ranks to train")
    assert (
        q("exec", "--rank=1", job, "sh", "-c", "echo $CHIPQ_RANK; ls /usr", code=1).stdout == "1\n"
    )
    slurm.run("sbatch", "--partition=urgent", "--nodes=2", "--output=/dev/null", "--wrap=true")
    q("wait", job)
    assert (q.show(job)["preemptions"], q.logs(job).count("saved")) == (1, 2)
    until(lambda: not any(map(slurm.containers, slurm.nodes)), "the containers to go")


def test_a_missing_image_or_runtime_is_named(q, slurm):
    slurm.configure(container_runtime="podman")
    slurm.image("busybox")
    told = q("run", "--hosts=2", "--image=localhost/absent", "true", code=125).stderr
    assert "cannot pull its image" in told
    assert "connection refused" in told
    slurm.configure(container_runtime="/opt/podman")
    assert "cannot start /opt/podman on its host" in q("run", "--image=a", "true", code=125).stderr


def test_apptainer_keeps_the_entrypoint_the_arguments_and_the_variables(q, slurm):
    slurm.configure(container_runtime="apptainer")
    image = ["--image", slurm.sif(GREETER)]
    assert q("run", *image).stdout == f"[good  day][first][default]{STRANGER}\n"
    output = q("run", *image, "--env=GREETING=$(id) `x`", "--", "$HOME", "a 'b'\n", "").stdout
    assert output == f"[$(id) `x`][first][$HOME][a 'b'\n][]{STRANGER}\n"
    assert "Apptainer cannot honour --user" in q.refused("run", *image, "--user=0")


def test_a_gang_under_apptainer_has_its_copy_and_is_stopped_whole(q, slurm):
    slurm.configure(container_runtime="apptainer")
    sleepers = Sleepers()
    q.write({"p/code": "code\n", "data/in": "data\n"})
    script = "cat code /data/in; echo ${OUTER-unset}; trap '' TERM; "
    script += f"setsid {sleepers.command} & wait"
    options = ["--hosts=2", "--grace=200ms", "--working-dir=p", "--mount=data:/data:ro"]
    job = q.submit(*options, "--image", slurm.sif("busybox"), "--shell", script, env={"OUTER": "1"})
    until(lambda: sleepers.count() == 2, "the ranks to sleep")
    q("stop", job)
    assert (sleepers.count(), q.logs(job, "--rank=1")) == (0, "code\ndata\nunset\n")


def test_a_container_gets_only_its_own_gpus(q, slurm):
    # It stands in for podman with NVIDIA's CDI spec, and only tells what it is asked for.
    script = (
        '[ $1 = run ] || exec /usr/bin/podman "$@"; printf "%s\\n" "$@" | grep gpu= >&2; exit 1'
    )
    write_script(q.dir / "stand-in/podman", script)
    slurm.configure(container_runtime=f"{q.dir}/stand-in/podman")
    options = ["--gpus=1", "--sbatch-arg=--nodelist=n1"]
    q.await_state(q.submit(*options, *FOREVER), "running")
    with slurm.sandbox.devices("/dev/nvidiactl"):
        told = q("run", *options, "--image", slurm.image("busybox"), "true", code=125).stderr
    assert "--device=nvidia.com/gpu=1" in told


def test_a_new_name_is_the_owner_in_a_mount(q, slurm):
    slurm.configure(container_runtime="podman")
    options = ["--user=carol", "--mount=.:/mine", "--image", slurm.image("busybox")]
    output = q("run", *options, "--shell", "id; touch /mine/made").stdout
    assert output.startswith(f"uid={STRANGER}(carol) ")
    assert (q.dir / "made").stat().st_uid == STRANGER


def test_podman_under_the_name_of_docker_is_still_podman_on_a_node(q, slurm):
    write_script(q.dir / "bin/docker", 'exec /usr/bin/podman "$@"')
    slurm.configure(container_runtime=f"{q.dir}/bin/docker")
    q("run", "--mount=.:/mine", "--image", slurm.image("busybox"), "touch", "/mine/made")
    assert (q.dir / "made").stat().st_uid == STRANGER


def test_a_gpu_job_gets_the_amd_cards_that_it_may_open_and_rdmas_devices(q, slurm):
    slurm.configure(container_runtime="podman")
    nodes = ["/dev/dri/renderD129", "/dev/infiniband/uverbs0", "/dev/kfd"]
    script = "find /dev -type c | grep -E 'kfd|dri|infini' | sort"
    with slurm.sandbox.devices("/dev/dri/renderD128", *nodes):
        # Slurm's cgroup closes another job's card, but these nodes have no cgroups.
        slurm.sandbox.path("/dev/dri/renderD128").chmod(0o600)
        slurm.sandbox.path("/dev/infiniband/by-path").mkdir(exist_ok=True)
        found = q("run", "--gpus=1", "--image", slurm.image("busybox"), "--shell", script).stdout
    assert found.split() == nodes


def test_ipus_of_a_pod_get_their_settings_on_a_node(q, slurm):
    slurm.configure(container_runtime="podman")
    q.write({".ipuof.conf.d/p.conf": "partition "})
    script = "cat /etc/ipuof.conf.d/*; echo $IPUOF_VIPU_API_HOST; ls /dev/infiniband"
    options = ["--ipus=1", "--image", slurm.image("busybox"), "--shell", script]
    with slurm.sandbox.devices("/dev/infiniband/uverbs0"):
        found = q("run", *options, env={"IPUOF_VIPU_API_HOST": "controller"}).stdout
    assert found.split() == ["partition", "controller", "uverbs0"]
