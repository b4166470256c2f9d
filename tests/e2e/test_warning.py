"""The warning reaches the trainer, once, and spares its helpers."""

import os
import re
import shlex
import signal
import subprocess

import pytest
from harness import PYTHON, is_alive, needs_root, process_stat, until
from rigs.frameworks import TRAINERS, activate, torch_image
from rigs.runtimes import on

PLAIN = f"{PYTHON} {TRAINERS}/warned.py"
TORCH = f"{TRAINERS}/torch_warned.py"
TORCHRUN = f"torchrun --nproc-per-node=2 {TORCH}"
# A job that waited for even half of this would outlast the test's patience.
LONG_GRACE = "--grace=1h"
USR1 = ["--signal=USR1", "--env=WARNING=USR1"]


def python(script):
    return f"{PYTHON} -c {shlex.quote('import os, signal, subprocess, sys, time; ' + script)}"


def forwarding(command, name="TERM"):
    trap = f"kill -{name} $pid; wait $pid || :; echo trap finished; exit"
    return f"trap '{trap}' {name}; {command} & pid=$!; wait"


LAUNCHER = python("sys.exit(subprocess.call(sys.argv[1:]))")
SWALLOWER = python("signal.signal(15, lambda *_: None); subprocess.call(sys.argv[1:])")
FORWARDER = python(
    "signal.signal(15, lambda *_: child.terminate()); child = subprocess.Popen(sys.argv[1:]);"
    "child.wait()"
)
# A helper that catches the signal and stays, for as long as its parent does.
STAYER = python(
    "signal.signal(15, lambda *_: None); print('training', flush=True); sys.stdin.read()"
)


def start(q, script, *options, ranks=1):
    job = q.submit(LONG_GRACE, *options, "--shell", script)
    await_training(q, job, ranks)
    return job


def await_training(q, job, ranks):
    until(lambda: len(re.findall(r"training$", q.logs(job), re.M)) == ranks, "the training")


def signals_of(q, job):
    """How many each trainer has had by the end of its save."""
    return [int(count) for count in re.findall(r"saved after (\d+) signals", q.logs(job))]


def stop(q, script, *options, ranks=1):
    """Returns the log of a job of which every trainer must save, after one signal."""
    job = start(q, script, *options, ranks=ranks)
    q("stop", job)
    log = q.logs(job)
    assert signals_of(q, job) == [1] * ranks, log
    assert "never" not in log.split()
    return log


WRAPPINGS = {
    "plain": "{}",
    "sh": "sh -c '{}; echo never'",
    "tee": "{} | tee copy",
    "shell-filter": "{} | while read -r line; do echo $line; done",
    "timeout": "timeout 1h {}",
    "timeout-in-a-script": "timeout 1h {}; echo never",
    "forwarding-trap": forwarding("{}"),
    "foreground-trap": "trap 'echo trap finished; exit' TERM; {}; echo never",
    "exit-trap": "trap 'echo trap finished' EXIT; timeout 1h {}; echo never",
    "launcher": f"{LAUNCHER} {{}}",
    "wrapper-that-swallows": f"{SWALLOWER} {{}}",
    "wrapper-that-forwards": f"{FORWARDER} {{}}",
    "sidecar": "sleep 100000 & {}",
}


@pytest.mark.parametrize("name", WRAPPINGS)
def test_whatever_wraps_a_trainer(q, name):
    log = stop(q, WRAPPINGS[name].format(PLAIN))
    assert ("trap finished" in log) == ("trap" in name)


@needs_root
def test_su_is_spared_since_it_kills_after_two_seconds(q):
    stop(q, f"su -c '{PLAIN}'", "--env=SAVE_S=2.5")


def test_a_spared_launcher_ends_with_its_trainers_code(q):
    stop(q, f"exec {LAUNCHER} {PLAIN}")
    assert q.show(1)["exit_code"] == 0


def test_a_launcher_does_not_get_to_run_its_next_trainer(q):
    loop = python("[subprocess.call(sys.argv[1:]) for _ in range(100000)]")
    job = start(q, f"{loop} {PLAIN}")
    q("stop", job)
    assert signals_of(q, job)[0] == 1


@pytest.mark.parametrize("name", ["plain", "tee", "timeout", "launcher", "wrapper-that-swallows"])
def test_a_trainer_without_a_handler_is_gone_at_once(q, name):
    job = start(q, WRAPPINGS[name].format(f"{PLAIN} --no-handler"))
    q("stop", job)
    assert signals_of(q, job) == []


def test_a_wrapper_that_hides_an_unknown_trainer_has_half_of_the_grace(q):
    stop(q, f"{SWALLOWER} {PLAIN} --no-loader", "--grace=6s")


def deaf_trainer(work):
    helper = f"subprocess.Popen({STAYER!r}, shell=True, stdin=subprocess.PIPE)"
    return "exec " + python(f"helper = {helper}\nwhile True: {work}")


@pytest.mark.parametrize(("work", "grace"), [("pass", "1h"), ("time.sleep(1)", "5s")])
def test_a_trainer_without_a_handler_is_not_spared_for_a_helper_that_has_one(q, work, grace):
    job = start(q, deaf_trainer(work), f"--grace={grace}")
    q("stop", job)
    assert q.show(job)["signal"] == signal.SIGTERM


def test_a_save_may_take_more_than_half_of_the_grace(q):
    script = f"exec {LAUNCHER} sh -c 'exec {PLAIN}' > >(tee copy)"
    stop(q, script, "--grace=10s", "--env=SAVE_S=5.5")
    assert q.show(1)["exit_code"] == 0


@pytest.mark.parametrize("waiting", ["signal.sigwait([15])", "await_pending()"])
def test_a_signal_that_is_blocked_and_waited_for_counts_as_caught(q, waiting):
    script = f"""if True:
        import os, signal, subprocess, time
        def await_pending():
            while not signal.sigpending():
                time.sleep(0.01)
        helper = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        signal.pthread_sigmask(signal.SIG_BLOCK, [15])
        print("training")
        {waiting}
        helper.communicate()
        print("helper ended with", helper.returncode)"""
    job = q.submit(LONG_GRACE, PYTHON, "-c", script)
    await_training(q, job, 1)
    q("stop", job)
    assert q.logs(job).endswith("helper ended with 0\n")


def test_a_process_that_ignores_the_signal_hides_no_trainer(q):
    stop(q, f"trap '' TERM; {PLAIN}; :")


def test_a_stopped_trainer_is_woken_to_save(q):
    job = start(q, f"{PLAIN} | cat")
    trainer = q.await_pid("trainer")
    os.kill(trainer, signal.SIGSTOP)
    until(lambda: process_stat(trainer)[0] == "T")
    q("stop", job)
    assert signals_of(q, job) == [1]


def test_what_a_trap_starts_is_left_to_finish(q):
    gate = q.gate()
    upload = python(f"signal.signal(15, lambda *_: sys.exit(1)); open('{gate.path}').read()")
    q.write({"upload": f"{upload} && echo uploaded"})
    script = f"sleep 100000 & echo $! > sidecar; trap 'sh upload; exit' TERM; {PLAIN}"
    job = start(q, f"exec > >(tee copy); {script}")
    q("stop", "--no-wait", job)
    until(lambda: not is_alive(q.await_pid("sidecar")), "the round after the save")
    gate.open()
    q.ended(job)
    assert q.logs(job).endswith("saved after 1 signals\nuploaded\n")


def test_nothing_is_spared_for_a_guest(q):
    job = start(q, "echo training; sleep 100000")
    script = "signal.signal(1, signal.SIG_IGN); signal.signal(15, lambda *_: print('told'));"
    guest = python(script + "print('in'); sys.stdin.read()")
    visitor = q.start("exec", job, "sh", "-c", f"exec {guest}", stdin=-1)
    assert visitor.stdout.readline() == "in\n"
    q("stop", "--no-wait", job)
    assert visitor.stdout.readline() == "told\n"
    until(lambda: q.show(job)["attempts"][0]["phase"] == "cleaning", "the command to end")
    assert visitor.communicate()[0] == ""


def test_what_a_command_leaves_behind_is_signalled_all_at_once(q):
    gate = q.gate()
    daemon = python(
        "signal.signal(15, lambda *_: None); child = subprocess.Popen(['sleep', '100000'])\n"
        "while time.process_time() < 1.2: pass\n"
        "print('training'); child.wait()"
    )
    job = start(q, f"{daemon} & {gate.script}")
    gate.open()
    q("wait", job)


def test_a_trainer_that_a_failed_script_leaves_behind_saves(q):
    gate = q.gate()
    job = start(q, f"{PLAIN} & {gate.script}; exit 3")
    gate.open()
    q("wait", job, code=3)
    assert signals_of(q, job) == [1]


@pytest.mark.parametrize("name", ["plain", "sh", "tee", "timeout", "launcher"])
def test_another_signal(q, name):
    stop(q, WRAPPINGS[name].format(PLAIN), *USR1)


def test_another_signal_leaves_the_shell_until_the_save_is_over(q):
    gate = q.gate()
    trainer = python(
        f"signal.signal(10, lambda *_: print('warned')); print('training');"
        f"open('{gate.path}').read()"
    )
    job = start(q, f"echo $$ > shell; {trainer}; echo never", *USR1)
    q("stop", "--no-wait", job)
    q.await_log(job, "warned")
    assert is_alive(q.await_pid("shell"))
    gate.open()
    assert q.ended(job)["signal"] == signal.SIGTERM
    assert "never" not in q.logs(job)


def test_another_signal_reaches_a_trap(q):
    assert "trap finished" in stop(q, forwarding(PLAIN, "USR1"), *USR1)
    job = start(q, "trap 'echo told; exit' USR1; echo training; sleep 100000 & wait", *USR1)
    q("stop", job)
    assert q.logs(job).endswith("told\n")


def test_where_nothing_catches_another_signal_the_job_ends_as_usual(q):
    stop(q, PLAIN, "--signal=USR1")
    job = start(q, "echo training; sleep 100000", "--signal=USR1")
    q("stop", job)
    assert q.show(job)["signal"] == signal.SIGTERM


@pytest.mark.parametrize("name", ["TERM", "USR1"])
def test_signal_all_spares_nothing(q, name):
    script = python(
        f"signal.signal(signal.SIG{name}, lambda *_: None);"
        "code = subprocess.call('echo training; exec sleep 100000', shell=True);"
        "print('helper ended with', code)"
    )
    job = start(q, script, "--signal-all", f"--signal={name}")
    q("stop", job)
    assert q.logs(job).endswith(f"helper ended with -{signal.Signals['SIG' + name].value}\n")


def test_torchrun_is_told_of_a_grace_longer_than_its_own(q):
    name = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
    assert name not in q.env_of()[0]
    assert q.env_of("--grace=2m")[0][name] == "120"
    assert q.env_of("--grace=2m", env={name: "5"})[0][name] == "5"


def assert_ended_itself(q, *job):
    told = q("run", *job, code=128 + signal.SIGTERM).stderr
    assert "one of its processes sent SIGTERM to its supervisor" in told
    shown = q.json("ls")[-1]
    assert (shown["state"], shown["cause"], shown["preemptions"]) == ("failed", "signal", 0)
    assert len(q.show(shown["id"])["attempts"]) == 1


@pytest.mark.parametrize(
    "script",
    [
        "kill $PPID; sleep 1",
        "kill $PPID",
        "kill -- -$PPID; sleep 100000",
        'setsid sh -c "kill $PPID; sleep 100000" & wait',
        # The sender has been reaped by the time that the init can look.
        'kill -STOP $PPID; sh -c "kill $PPID"; kill -CONT $PPID; sleep 100000',
    ],
)
def test_a_signal_from_the_job_itself_is_its_own_failure(q, script):
    assert_ended_itself(q, "--shell", script)


@needs_root
def test_a_job_that_signals_every_process_runs_once(q):
    """The server and the job are in a pid namespace of their own, and the job makes sure of it."""
    outside = os.readlink("/proc/self/ns/pid")
    q.write(
        {
            "job": f"""[ "$(readlink /proc/self/ns/pid)" != '{outside}' ] || exit 9
                trap : TERM; [ $CHIPQ_ATTEMPT != 1 ] || {{ kill -TERM -1; sleep 1; }}""",
            "inside": f"""{q.chipq} submit sh job
                until {q.chipq} show 1 | grep -q 'failed\\|succeeded'; do sleep 0.1; done
                {q.chipq} server stop""",
        }
    )
    q.prefix = ["unshare", "--pid", "--kill-child", "--mount-proc", "sh", "inside"]
    q()
    q.prefix = []
    assert [attempt["cause"] for attempt in q.show(1)["attempts"]] == ["signal"]


def test_a_brief_sender_that_signals_the_worker_too_is_a_shutdown(q):
    job = start(q, "[ $CHIPQ_ATTEMPT = 1 ] || exit 0; /bin/true; echo training; sleep 100000; :")
    supervisors = [*q.supervisors(job, "worker"), *q.supervisors(job, "rank")]
    for pid in supervisors:
        os.kill(pid, signal.SIGSTOP)
    until(lambda: all(process_stat(pid)[0] == "T" for pid in supervisors))
    subprocess.run(["sh", "-c", 'kill "$@"', "sh", *map(str, supervisors)], check=True)
    os.kill(supervisors[1], signal.SIGCONT)
    until(lambda: not is_alive(supervisors[1]), "the init to end")
    os.kill(supervisors[0], signal.SIGCONT)
    assert [attempt["cause"] for attempt in q.ended(job)["attempts"]] == ["preemption", "exit"]


@on("podman", "docker")
def test_a_signal_from_inside_a_container_is_the_jobs_own_failure(q, runtime):
    image = ["--image", runtime.image("busybox"), "--user=0"]
    assert_ended_itself(q, *image, "--shell", "sh -c 'kill 1'; sleep 100000")


@pytest.mark.frameworks
class TestPyTorch:
    @pytest.fixture(autouse=True)
    def _torch(self, q):
        activate(q, "torch")
        q.env["OMP_NUM_THREADS"] = "1"

    def test_whatever_wraps_it(self, q):
        """In one job, so that the ranks start side by side."""
        names = ["plain", "sh", "tee", "timeout", "forwarding-trap", "wrapper-that-swallows"]
        lines = [WRAPPINGS[name].format(f"python {TORCH}") for name in names]
        lines.append(f"uv run --no-project --offline python {TORCH}")
        cases = "".join(f"{rank}) {line};;\n" for rank, line in enumerate(lines))
        options = [f"--hosts={len(lines)}", "--framework=none"]
        stop(q, f"case $CHIPQ_RANK in\n{cases}esac", *options, ranks=len(lines))

    @pytest.mark.parametrize(
        ("script", "ranks"),
        [
            pytest.param(f"accelerate launch --cpu {TORCH}", 1, id="accelerate"),
            pytest.param(f"python {TORCH} --spawn spawn", 2, id="spawn"),
            pytest.param(f"python {TRAINERS}/lightning_warned.py", 2, id="lightning"),
            pytest.param(forwarding(TORCHRUN), 2, id="trap-that-forwards-to-torchrun"),
            pytest.param(f"trap : EXIT TERM; {TORCHRUN} --new-group", 2, id="torchruns-store"),
        ],
    )
    def test_launchers(self, q, script, ranks):
        stop(q, script, ranks=ranks)

    def test_a_save_outlasts_torchruns_own_timer(self, q):
        options = ["--grace=2m", "--env=SAVE_S=36", "--env=TORCH_ELASTIC_SHUTDOWN_TIMEOUT=30"]
        stop(q, TORCHRUN, *options, ranks=2)
        assert q.show(1)["exit_code"] == 0

    def test_another_signal_under_torchrun(self, q):
        stop(q, f"{TORCHRUN} | tee copy; echo never", *USR1, ranks=2)

    def test_without_a_handler_it_is_gone_at_once(self, q):
        job = start(q, f"{TORCHRUN} --no-handler", ranks=2)
        q("stop", job)
        assert signals_of(q, job) == []

    def test_signal_all_reaches_the_loaders(self, q):
        job = start(q, f"python {TORCH}", "--signal-all", "--env=SAVE_S=1000")
        q("stop", job)
        assert (q.show(job)["exit_code"], signals_of(q, job)) == (1, [])
        # How it learns of their death depends on whether it is fetching a batch just then.
        assert re.search("DataLoader worker|in rebuild_storage_fd", q.logs(job))


CAUSES = {
    "timeout": ["--timeout=5s"],
    "stall": ["--stall-timeout=1s"],
    "exit": [],
    "preemption": [],
}


def assert_saves_at(q, cause, trainer, options):
    gate = q.gate()
    script = f"""[ $CHIPQ_ATTEMPT = 1 ] || exit 0
        [ $CHIPQ_RANK = 0 ] || {{ {gate.script}; exit 3; }}
        {trainer} | tee copy"""
    job = start(q, script, "--hosts=2", *options)
    if cause == "exit":
        gate.open()
    elif cause == "preemption":
        os.kill(q.supervisors(job, "rank")[1], signal.SIGTERM)
    assert q.ended(job)["attempts"][0]["cause"] == cause
    assert signals_of(q, job) == [1]


@pytest.mark.parametrize("cause", CAUSES)
def test_every_cause_gives_the_same_warning(q, cause):
    assert_saves_at(q, cause, PLAIN, CAUSES[cause])


@pytest.mark.frameworks
@pytest.mark.parametrize("cause", CAUSES)
def test_so_it_does_with_pytorchs_loaders(q, cause):
    activate(q, "torch")
    # The limits leave PyTorch the time to load.
    limits = {"timeout": ["--timeout=25s"], "stall": ["--stall-timeout=5s"]}
    trainer = f"python {TORCH} {'--idle' if cause == 'stall' else ''}"
    assert_saves_at(q, cause, trainer, limits.get(cause, []))


@pytest.mark.frameworks
@on("podman")
def test_torchrun_in_a_container_as_another_user(q, runtime):
    script = "python -m torch.distributed.run --nproc-per-node=2 /trainers/torch_warned.py | tee"
    stop(q, script, *torch_image(runtime), "--user=5001", ranks=2)
