"""Nothing succeeds by doing nothing, or goes on when its user thinks that it has ended."""

import os
import shutil
import signal
import subprocess

import pytest
from harness import FOREVER, until
from remote.terminal import Terminal
from rigs.runtimes import on


def with_input(q, text, *args, **options):
    q.write({"input": text})
    with (q.dir / "input").open() as file:
        return q(*args, stdin=file, **options)


def test_input_is_given_only_when_it_is_asked_for(q):
    assert with_input(q, "echo ran; exit 3", "run", "-i", "bash", code=3).stdout == "ran\n"
    q.write({"input": "unread"})
    with (q.dir / "input").open() as file:
        assert q("run", "cat", stdin=file).stdout == ""
        assert file.read() == "unread"


def test_every_attempt_and_member_gets_it_and_rm_deletes_it(q):
    options = ["-i", "--retries=1", "--sweep=n=1..2", "--hold"]
    with_input(q, "echo piped $n; [ $CHIPQ_ATTEMPT = 2 ]", "submit", *options, "sh")
    q.kill_server()
    q("release", 1)
    q("wait", 1)
    assert q.logs(3) == "piped 2\n" * 2
    q("rm", 1)
    assert os.listdir(q.home / "env") == []


def test_input_has_a_limit(q):
    assert with_input(q, bytes(4 << 20), "run", "-i", "wc", "-c").stdout == f"{4 << 20}\n"
    with open("/dev/zero") as endless:
        assert "larger than 4 MiB" in q.refused("run", "-i", "cat", stdin=endless)


BARE = ["bash", "/bin/sh -e", "bash -s word", "python3", "python3.11 -u", "python - word", "node"]


@pytest.mark.parametrize("line", BARE)
def test_a_bare_interpreter_is_refused(q, line):
    for words in (line.split(), ["--shell", line], ["-i", *line.split()]):
        assert "chipq run -i -- bash" in q.refused("run", *words)
    assert q.json("ls") == []


@pytest.mark.parametrize("line", ["bash --version", "sh -ec true", "python3 -V", "cat"])
def test_one_that_has_something_to_do_is_not(q, line):
    q("run", *line.split())


@pytest.mark.parametrize("script", ["python3 - <<END\nprint(7)\nEND", "bash -s word < script"])
def test_nor_is_one_that_a_script_gives_an_input(q, script):
    q.write({"script": "echo 7"})
    assert q("run", "--shell", script).stdout == "7\n"


@on("podman")
def test_so_is_an_image_whose_own_command_is_one(q, runtime):
    options = ["--image", runtime.image("busybox"), "--entrypoint=sh"]
    assert "has no script and no input" in q("run", *options, code=125).stderr
    assert with_input(q, "echo ran", "run", "-i", *options).stdout == "ran\n"


def start_run(q):
    q("server", "start")
    run = q.start("run", "--shell", "echo up; sleep 1000")
    assert run.stdout.readline() == "up\n"
    return run


def test_sigterm_stops_the_job_of_a_run_without_a_terminal(q):
    run = start_run(q)
    run.terminate()
    assert (run.wait(), q.show(1)["state"]) == (143, "stopped")


def test_so_does_timeout(q):
    q("server", "start")
    q.prefix = ["timeout", "1h"]
    run = start_run(q)
    q.prefix = []
    run.send_signal(signal.SIGALRM)
    run.wait()
    assert q.show(1)["state"] == "stopped"


@pytest.mark.parametrize("case", ["nohup", "systemd", "terminal"])
def test_other_sigterms_leave_it_running(q, case):
    if case == "terminal":
        with Terminal(q, "run", "--shell", "echo up; sleep 1000") as terminal:
            terminal.expect("up")
            terminal.chipq.terminate()
            terminal.chipq.wait()
    else:
        q.prefix = ["nohup"] if case == "nohup" else []
        run = start_run(q)
        sender = shutil.copy("/bin/sh", q.dir / "systemd") if case == "systemd" else "sh"
        script = f"kill {run.pid}; read end"
        with subprocess.Popen([sender, "-c", script], stdin=subprocess.PIPE):
            run.wait()
    assert q.show(1)["attempts"][0]["phase"] == "running"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_nor_does_one_from_process_1(q):
    q("server", "start")
    script = '"$@" > out & until grep -q up out; do sleep 0.05; done; kill $!; wait $!'
    q.prefix = ["unshare", "--pid", "--fork", "sh", "-c", script, "sh"]
    q("run", "--shell", "echo up; sleep 1000", code=143)
    q.prefix = []
    assert q.show(1)["attempts"][0]["phase"] == "running"


def test_a_script_has_bash_and_no_start_up_file(q):
    q.write({"venv/bin/activate": "export ACTIVE=yes", ".bashrc": "echo chatter"})
    script = "source venv/bin/activate; [[ $ACTIVE ]] && echo $ACTIVE"
    through_ssh = {"SSH_CLIENT": "10.0.0.1 1 22"}
    for options in ([], ["--setup=true"]):
        assert q("run", *options, "--shell", script, env=through_ssh).stdout == "yes\n"


def test_a_job_that_asks_only_for_memory_takes_a_cpu(q):
    q.configure(resources={"cpu": 2})
    sweep = q.submit("--memory=100M", "--sweep=s=1..9", *FOREVER)
    q.await_reason(sweep + 3, "waiting for cpu")
    assert q.show(sweep)["sweep"]["counts"]["running"] == 2
    q("run", "--memory=100M", "--cpus=0", "true")


def test_a_job_does_not_pass_on_what_chipq_set_for_it(q):
    script = f"{q.chipq} submit --framework=none --name=child env"
    q("run", "--cpus=3", "--env=GIVEN=1", "--sweep=n=1", "--shell", script, env={"MINE": "1"})
    until(lambda: q.show("child")["ended_at"])
    env = dict(line.split("=", 1) for line in q.logs("child").splitlines())
    assert not env.keys() & {"OMP_NUM_THREADS", "MASTER_PORT", "CHIPQ_SWEEP_ID", "PET_NNODES"}
    assert (env["GIVEN"], env["MINE"], env["CHIPQ_JOB_NAME"]) == ("1", "1", "child")


@pytest.mark.parametrize("by", ["submitter", "job"])
def test_what_the_user_has_set_is_passed_on(q, by):
    script = f"{q.chipq} run printenv OMP_NUM_THREADS"
    if by == "job":
        result = q("run", "--cpus=3", "--shell", f"OMP_NUM_THREADS=5 {script}")
    else:
        result = q("run", "--cpus=5", "--shell", script, env={"OMP_NUM_THREADS": "5"})
    assert result.stdout == "5\n"
