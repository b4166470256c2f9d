"""--image under real podman and Docker: what the command is given, and how it ends."""

import contextlib
import json
import os
import resource
import shutil
import signal
import sqlite3

import pytest
from harness import FOREVER, is_alive, kill, until
from rigs.images import Directory, File, Image
from rigs.runtimes import on

AWKWARD = ["", "two words", "$HOME", "it's", '"', "a\nb", "--flag", "{{other}}", "é"]
TRAINER = Image(
    {"/app/train": File('#!/bin/sh\npwd\nprintf "[%s]" "$@"\n', 0o755)},
    entrypoint=["./train", "--fixed"],
    cmd=["default"],
    workdir="/app",
)


@pytest.fixture
def busybox(runtime):
    return ["--image", runtime.image("busybox")]


def sh(q, options, script, **more):
    return q("run", *options, "--shell", script, **more).stdout


def running(q, *args, script="sleep 100000"):
    job = q.submit(*args, "--shell", f"echo ready; {script}")
    q.await_log(job, "ready")
    return job


@on("rootless", "docker", "docker-group")
def test_arguments_reach_the_entrypoint_in_its_workdir(q, runtime):
    image = ["--image", runtime.image(TRAINER)]
    quoted = "".join(f"[{word}]" for word in AWKWARD[1:] + AWKWARD[:1])
    assert q("run", *image, "--", *AWKWARD[1:], "").stdout == f"/app\n[--fixed]{quoted}"
    assert q("run", *image).stdout == "/app\n[--fixed][default]"


@on("podman", "docker")
def test_entrypoint_replaces_the_images_own_and_its_cmd(q, runtime):
    def run(entrypoint, *args, code=0):
        image = runtime.image(TRAINER)
        return q("run", "--image", image, "--entrypoint", entrypoint, "--", *args, code=code)

    assert run("echo").stdout == "\n"
    assert run("", "echo", "plain").stdout == "plain\n"
    assert run('["echo", "a  b"]', "c").stdout == "a  b c\n"
    assert run("ls /chipq/init; echo", "a  b").stdout == "/chipq/init\na  b\n"
    assert "no ENTRYPOINT or CMD" in run("", code=125).stderr


@on("rootless", "docker")
def test_two_commands_joined_by_a_semicolon_both_run_inside(q, busybox):
    assert sh(q, busybox, "ls /chipq/init; ls /chipq/init") == "/chipq/init\n" * 2


def test_it_has_the_images_environment_and_none_of_the_submitters(q, runtime):
    image = runtime.image(Image(env={"KEPT": "from image", "OVER": "image"}))
    [env] = q.env_of("--image", image, "--env", "OVER=$(x) y", env={"MINE": "1"})
    assert (env["KEPT"], env["OVER"]) == ("from image", "$(x) y")
    assert (env["PATH"], env["CHIPQ_JOB_DIR"]) == ("/usr/local/bin:/usr/bin:/bin", "/chipq/job")
    assert not {"MINE", "CHIPQ_HOME", "DOCKER_HOST"} & set(env)


@on("rootless", "docker")
def test_exit_codes_signals_and_log_bytes_are_exact(q, busybox):
    result = q("run", *busybox, "--shell", r"printf 'a\r\n\377\0b' >&2; exit 7", code=7, text=False)
    assert result.stdout == b"a\r\n\xff\0b"
    q("run", *busybox, "--shell", "kill -SEGV $$", code=139)
    assert "the image's PATH" in q("run", *busybox, "python", "a.py", code=127).stderr


@on("rootless", "docker", "docker-group")
def test_an_image_needs_no_shell_and_no_etc(q, runtime):
    bare = ["--image", runtime.image("bare")]
    assert q("run", *bare, "--user", 5001, "/busybox", "id").stdout.startswith("uid=5001(uid5001)")
    assert "has a shell" in q("run", *bare, "--shell", "true", code=127).stderr


def test_a_data_loader_can_write_256_mb_to_dev_shm(q, busybox):
    script = "dd if=/dev/zero of=/dev/shm/batch bs=1M count=256 2>/dev/null; stat -c %s /dev/shm/*"
    assert sh(q, busybox, script) == f"{256 << 20}\n"


def test_memlock_is_as_high_as_allowed(q, busybox):
    _, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    assert sh(q, busybox, "ulimit -l").strip() in ("unlimited", str(hard // 1024))


def test_each_option_has_its_effect(q, busybox):
    options = ["--shm-size=100M", "--ulimit=nofile=512:1024", "--ulimit=memlock=65536"]
    options += ["--network=none", "--cap-add=sys_nice", "--device=/dev/zero:/dev/other"]
    options += ["--docker-arg", "--hostname=box", "--docker-arg", "-e EXTRA=a b"]
    script = """df -k /dev/shm | awk 'NR == 2 {print $2}'; ulimit -n; ulimit -Hn; ulimit -l
        head -c3 /dev/other | wc -c; hostname; echo "$EXTRA"
        awk '/CapEff/ {print $2}' /proc/self/status; readlink /proc/self/ns/net"""
    *lines, capabilities, network = sh(q, [*busybox, "--user=5001", *options], script).splitlines()
    assert lines == ["102400", "512", "1024", "64", "3", "box", "a b"]
    assert int(capabilities, 16) == 1 << 23
    assert network + "\n" != q("run", "readlink", "/proc/self/ns/net").stdout


def test_the_network_is_the_hosts_and_ipc_can_be(q, busybox):
    script = "readlink /proc/self/ns/net; readlink /proc/self/ns/ipc"
    network, ipc = sh(q, [], script).split()
    assert sh(q, [*busybox, "--ipc=host"], script).split() == [network, ipc]
    inside = sh(q, busybox, script).split()
    assert inside[0] == network
    assert inside[1] != ipc


@on("rootless")
def test_ipc_host_works_on_a_machine_without_dev_mqueue(q, runtime, busybox):
    runtime.sandbox.run("sh", "-ec", "umount /dev/mqueue; rmdir /dev/mqueue")
    try:
        sh(q, [*busybox, "--ipc=host"], "true")
    finally:
        runtime.sandbox.run("mount", "--mkdir", "-t", "mqueue", "mqueue", "/dev/mqueue")


@on("docker")
def test_publishing_a_port_takes_the_runtimes_own_network(q, busybox):
    script = "readlink /proc/self/ns/net"
    assert sh(q, [*busybox, "--docker-arg=-p", "--docker-arg=6006:6006"], script) != sh(
        q, [], script
    )


@on("rootless")
def test_privileged_reaches_a_user_who_is_not_root(q, busybox):
    script = "mkdir /tmp/m; mount -t tmpfs none /tmp/m"
    sh(q, [*busybox, "--privileged"], script)
    assert q("run", *busybox, "--shell", script, code=None).returncode != 0


@on("podman", "docker")
def test_a_locked_down_container_still_gets_its_user(q, busybox):
    locked = [*busybox, "--docker-arg=--cap-drop=ALL", "--docker-arg=--read-only"]
    script = "touch $HOME/a $TMPDIR/b; id -u; awk '/CapEff/ {print $2}' /proc/self/status"
    for user in ("5001", "0"):
        assert sh(q, [*locked, "--user", user], script).split() == [user, "0" * 16]


def test_mounts_take_any_path_and_can_be_read_only(q, runtime, busybox):
    odd = 'a, "b": c'
    q.write({f"{odd}/in": "data", "out/.keep": ""})
    mounts = ["--mount", f"{odd}:/da ta,x:ro", "--mount", "out:/out"]
    sh(q, [*busybox, *mounts], "cp '/da ta,x/in' /out/copy; ! touch '/da ta,x/new'")
    assert q.read("out/copy") == "data"
    assert (q.dir / "out/copy").stat().st_uid == runtime.uid


@on("podman", "docker")
def test_memory_is_enforced_by_the_runtime(q, busybox):
    job = q.submit(*busybox, "--memory", "32M", "--shell", "x=$(yes | head -c 200000000)")
    ended = q.ended(job)
    assert "ran out of memory (limit 32M)" in ended["reason"]
    assert ended["limits"] == {"cpu": "counted", "memory": "enforced"}


@on("rootless")
def test_memory_that_the_runtime_would_ignore_is_said_to_be_only_counted(q, busybox):
    # The rig delegates no cgroup to its user.
    assert "counted but not enforced" in q("run", *busybox, "--memory", "32M", "true").stderr
    assert q.show(1)["limits"] == {"cpu": "counted", "memory": "counted"}


def test_a_gang_of_containers_meets_and_fails_together(q, runtime, busybox):
    # A listener that had no input would hang up, and the caller could leave before it had spoken.
    script = """if [ $CHIPQ_RANK = 0 ]; then
            nc -l -p $CHIPQ_PORT -e sh -c 'read word; echo $word >$CHIPQ_JOB_DIR/heard'
        else until echo hello | nc $MASTER_ADDR $CHIPQ_PORT; do sleep 0.05; done; fi 2>/dev/null"""
    sh(q, [*busybox, "--hosts=2"], script)
    assert q.read("home/jobs/1/heard") == "hello\n"
    sh(q, [*busybox, "--hosts=3"], "[ $CHIPQ_RANK = 2 ] && exit 4; sleep 100000", code=4)
    assert q.show(2)["failed_rank"] == 2
    assert runtime.containers() == []


def test_a_stop_gives_the_grace_and_leaves_nothing(q, runtime, busybox):
    script = """setsid sh -c 'trap "" TERM; while :; do sleep 1; done' &
        trap 'echo saved > $CHIPQ_JOB_DIR/checkpoint; exit' TERM; echo armed; sleep 100000 & wait"""
    job = running(q, *busybox, "--grace=1s", script=script)
    q.await_log(job, "armed")
    [init] = q.supervisors(job, "rank")
    q("stop", job)
    assert (q.show(job)["state"], q.read("home/jobs/1/checkpoint")) == ("stopped", "saved\n")
    assert not is_alive(init)
    assert runtime.containers() == []
    assert os.listdir(q.home / "sockets") == []


@on("rootless", "docker")
def test_a_stop_at_any_moment_of_the_start_leaves_nothing(q, runtime, busybox):
    q("run", *busybox, "true")
    for kind in ("worker", "container", "rank"):
        job = q.submit(*busybox, *FOREVER)
        until(lambda: any((q.home / "records").glob(f"{job}.*")) and q.supervisors(job, kind))  # noqa: B023
        q("stop", job)
        assert q.show(job)["state"] == "stopped"
        assert runtime.containers() == []


@on("rootless", "docker-group")
def test_a_timeout_ends_it(q, busybox):
    assert "timeout" in q("run", *busybox, "--timeout=200ms", *FOREVER, code=143).stderr


def test_a_running_container_is_adopted_when_all_above_it_is_killed(q, runtime, busybox):
    script = "until [ -e $CHIPQ_JOB_DIR/go ]; do sleep 0.05; done; echo after; exit 5"
    job = running(q, *busybox, script=script)
    kill(q.server_pid(), *q.supervisors(job, "worker"), *q.supervisors(job, "container"))
    assert q.show(job)["state"] == "running"
    q("exec", job, "touch", "/chipq/job/go")
    q("wait", job, code=5)
    assert q.logs(job) == "ready\nafter\n"
    assert runtime.containers() == []


@on("rootless", "docker-group")
def test_an_adopted_container_can_be_stopped(q, runtime, busybox):
    job = running(q, *busybox)
    kill(q.server_pid(), *q.supervisors(job, "worker"))
    q("stop", job)
    assert (q.show(job)["state"], q.show(job)["signal"]) == ("stopped", 15)
    assert runtime.containers() == []


@on("podman", "docker")
def test_a_container_that_is_killed_from_outside_says_so(q, runtime, busybox):
    job = running(q, *busybox)
    runtime("kill", *runtime.containers())
    assert "its container was killed" in q("wait", job, code=125).stderr
    assert runtime.containers() == []


@on("docker")
def test_a_runtime_that_stops_its_containers_preempts_them(q, runtime, busybox):
    job = running(q, *busybox, script="[ $CHIPQ_ATTEMPT = 2 ] || sleep 100000")
    runtime("stop", *runtime.containers())
    assert (q.ended(job)["state"], q.show(job)["preemptions"]) == ("succeeded", 1)


@on("podman", "docker")
def test_the_signals_of_a_shutdown_leave_the_command_its_grace(q, busybox):
    script = """[ $CHIPQ_ATTEMPT = 1 ] || exit 0
        trap 'echo saving; until [ -e /chipq/job/go ]; do sleep 0.05; done; echo saved; exit' TERM
        echo armed; sleep 100000 & wait"""
    job = running(q, *busybox, script=script)
    q.await_log(job, "armed")
    for pid in [*q.supervisors(job, "container"), *q.supervisors(job, "worker")]:
        os.kill(pid, signal.SIGTERM)
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGHUP)
    q.await_log(job, "saving")
    (q.home / "jobs/1/go").touch()
    assert (q.ended(job)["state"], q.show(job)["preemptions"]) == ("succeeded", 1)
    assert "saved" in q.logs(job)


@on("podman")
def test_what_a_reboot_leaves_of_a_container_is_removed(q, runtime, busybox):
    job = running(q, *busybox)
    [name] = runtime.containers()
    conmon = int(runtime("inspect", "--format={{.State.ConmonPid}}", name).stdout)
    kinds = ("worker", "container", "rank")
    kill(q.server_pid(), conmon, *(pid for kind in kinds for pid in q.supervisors(job, kind)))
    with sqlite3.connect(q.home / "queue.db") as database:
        database.execute("UPDATE attempts SET boot_id = 'the boot before'")
    database.close()
    assert runtime.containers() == [name]
    assert "rebooted" in q("wait", job, code=125).stderr
    assert runtime.containers() == []


@on("rootless")
def test_one_jobs_end_leaves_anothers_container_and_podmans_helper_alone(q, runtime, busybox):
    runtime("system", "migrate")
    first, second = running(q, *busybox), running(q, *busybox)
    q("stop", first)
    assert q("exec", second, "echo", "alive").stdout == "alive\n"
    runtime("exec", *runtime.containers(), "true")


def test_a_secret_reaches_the_job_and_shows_nowhere(q, runtime, busybox):
    value = "hunter2 $x\n'y"
    env = {"TOKEN": value, "https_proxy": "http://hunter2@127.0.0.1:9"}
    options = [*busybox, "--secret", "TOKEN", "--secret", "https_proxy"]
    job = q.submit(*options, "--shell", "echo ready; sleep 100000", env=env)
    q.await_log(job, "ready")
    assert q("exec", job, "sh", "-c", 'echo "$TOKEN"').stdout == value + "\n"
    shown = [
        q("show", job).stdout,
        json.dumps(q.show(job)),
        q("run", *options, "--dry-run", "true", env=env).stdout,
        q("run", *options, "--dry-run", "--json", "true", env=env).stdout,
        runtime("inspect", *runtime.containers()).stdout,
        runtime.sandbox.run("ps", "-eww", "-o", "args").stdout,
        *(path.read_text("latin-1") for path in q.home.glob("queue.db*")),
        *(path.read_text() for path in [*q.home.glob("records/*"), *q.home.glob("cache/*")]),
    ]
    assert "TOKEN" in shown[0]
    assert [text for text in shown if "hunter2" in text] == []


@on("docker")
def test_a_dry_run_shows_the_runtimes_command_line_and_pulls_nothing(q, runtime, registry):
    [rank] = q.json("run", "--dry-run", "--image", runtime.image(TRAINER), "--ipc=host")["ranks"]
    assert rank["argv"] == ["./train", "--fixed", "default"]
    assert rank["container"][:2] == [shutil.which("docker", path=q.env["PATH"]), "run"]
    assert "--ipc=host" in rank["container"]
    absent = registry.publish()
    assert "would be pulled" in q("run", "--dry-run", "--image", absent, "true").stderr
    assert registry.blob_requests(absent) == 0
    assert q.states() == []


@on("rootless", "docker-group")
def test_a_snapshot_is_the_working_directory_of_any_user(q, runtime):
    image = runtime.image(Image({"/app": Directory()}, workdir="/app"))
    q.write({"project/data/in": "submitted"})
    script = "pwd; cat data/in; mkdir -m 700 out; echo result > out/file; echo more >> data/in"
    script += "; ln -s $PWD/out latest"
    options = ["--image", image, "--working-dir=project", "--user=5001"]
    assert sh(q, options, script) == "/chipq/work\nsubmitted"
    q("cp", "1:/chipq/work/latest", "fetched")
    assert (q.read("fetched/file"), q.read("project/data/in")) == ("result\n", "submitted")
    assert q("rm", "--purge", 1).stderr == f"chipq: deleted what job 1 saved in {q.home}/work/1\n"
    assert [*q.home.glob("work/*"), *q.home.glob("trash/*")] == []
