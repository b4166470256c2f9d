"""run -it and shell. What every engine must do is in conformance/test_interactive.py."""

import contextlib
import json
import os
import re
import signal
import subprocess

import pytest
from api import call, connect
from harness import FOREVER, PYTHON, is_alive, until
from interactive import Session
from rigs.images import Image
from rigs.sandbox import need

PROMPT = "(Pdb) "
SAVER = """
import signal, sys, time

def save(*_):
    time.sleep(0.2)
    print("saved", file=open("checkpoint", "w"))
    sys.exit("saved")

signal.signal(signal.SIGTERM, save)
print("training", flush=True)
while True:
    time.sleep(0.05)  # a signal just before one long sleep would be handled only after it
"""


def test_pdb_waits_its_turn_and_takes_ctrl_c(q):
    q.counts(gpu=1)
    gate = q.gate()
    q.submit("--gpus=1", *gate.command)
    q.write({"train.py": "loss = 41\nprint('training', flush=True)\nwhile True:\n    pass\n"})
    with Session(q, "run", "-it", "--gpus=1", PYTHON, "-m", "pdb", "train.py") as session:
        session.expect("waiting for gpu")
        session.type("p 'typed' + ' ahead'\n")
        gate.open()
        session.expect("'typed ahead'")
        session.type("continue\n", "training")
        session.type("\x03", PROMPT)
        session.type("p loss + 1\n", "42")
        assert q.show(2)["state"] == "running"
        session.type("quit\n")
        assert session.wait() == 0
    assert "Program interrupted" in q.logs(2)
    assert q.states() == ["succeeded", "succeeded"]


@pytest.mark.parametrize("flags", ["-ti", "-i -t", "--tty"])
def test_a_command_that_ends_at_once_is_seen_whole(q, flags):
    script = "stty size; seq 40000; exit 7"
    with Session(q, "run", *flags.split(), "--setup=echo first", "sh", "-c", script) as session:
        assert session.wait() == 7
    shown = "".join(f"{line}\r\n" for line in ["first", "31 97", *range(1, 40001)])
    assert session.text.count(shown) == 1
    assert q.logs(1).split() == shown.split()


def test_a_terminal_that_is_not_read_holds_up_neither_exec_nor_stop(q):
    with Session(q, "run", "-it", "yes") as session:
        session.expect("y\r\n")
        q("exec", 1, "true")
        q("stop", 1)
        assert session.wait() != 0
    assert "was stopped" in session.text


def test_a_command_that_cannot_start_is_explained(q):
    with Session(q, "run", "-it", "no-such-program") as session:
        assert session.wait() in (125, 127)
    assert "command not found" in session.text


@pytest.mark.parametrize(("shell", "program"), [("/bin/dash", "dash"), ("/no/such", "bash")])
def test_shell_is_the_users_own_and_ends_promptly_when_stopped(q, shell, program):
    q.counts(gpu=1)
    q.write({"job.yaml": "command: [train]\ngpus: 1\nretries: 3\n"})
    with Session(q, "shell", "-f", "job.yaml", "--grace=1h", SHELL=shell) as session:
        session.type("echo is-$(cat /proc/$$/comm)\n", f"is-{program}")
        assert q.show(1)["resources"]["gpu"] == 1
        q("stop", 1)
        session.wait()
    assert q.states() == ["stopped"]


def leave(session, how):
    if how == "hang up":
        session.hang_up()
    elif how == "Ctrl-C":
        session.type("\x03", "you have left")
    elif how == "SIGTERM":
        session.chipq.terminate()
        assert session.wait() == 128 + signal.SIGTERM
    else:
        os.killpg(session.chipq.pid, signal.SIGKILL)


@pytest.mark.parametrize("how", ["hang up", "Ctrl-C", "SIGKILL"])
def test_whoever_leaves_the_line_loses_their_place(q, how):
    q.counts(gpu=1)
    q.submit("--gpus=1", *FOREVER)
    with Session(q, "shell", "--gpus=1") as session:
        session.expect("waiting for gpu")
        leave(session, how)
        assert (q.ended(2)["state"], q.show(2)["attempts"]) == ("stopped", [])


@pytest.mark.parametrize("how", ["hang up", "SIGTERM", "SIGKILL"])
def test_leaving_frees_the_device_and_a_trainer_saves_first(q, how):
    q.counts(gpu=1)
    q.write({"train.py": SAVER})
    with Session(q, "shell", "--gpus=1", "--grace=1h") as session:
        session.type(f"nohup sleep 100000 & echo $! > pid; {PYTHON} train.py\n", "training")
        leave(session, how)
        assert q("run", "--gpus=1", "cat", "checkpoint").stdout == "saved\n"
    assert not is_alive(q.await_pid("pid"))
    assert q.show(1)["state"] == "stopped"
    assert "saved" in q.logs(1)


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh", "fish"])
def test_no_shell_spoils_the_save_or_goes_on_to_its_next_command(q, shell):
    need(shell, f"/usr/bin/{shell}")
    q.write({"train.py": SAVER, "train.sh": f"{PYTHON} train.py; exit", ".zshrc": ""})
    with Session(q, "shell", "--grace=1h", SHELL=shell) as session:
        session.type("sh train.sh; touch next\n", "training")
        leave(session, "hang up")
        assert q.ended(1)["state"] == "stopped"
    assert (q.read("checkpoint"), (q.dir / "next").exists()) == ("saved\n", False)


@pytest.mark.parametrize("options", [[], ["--signal-all"]])
def test_a_script_on_the_terminal_outlasts_the_save(q, options):
    q.write({"train.py": SAVER})
    script = f"{PYTHON} train.py; touch next"
    with Session(q, "run", "-it", "--grace=1h", *options, "--shell", script) as session:
        session.expect("training")
        q("stop", 1)
        assert session.wait() == 128 + signal.SIGTERM
    assert "saved" in session.text
    assert (q.read("checkpoint"), (q.dir / "next").exists()) == ("saved\n", False)


def test_a_shell_that_misses_the_first_hangup_gets_another(q):
    script = "trap 'trap - HUP' HUP; echo ready; while :; do read line; done"
    with Session(q, "run", "-it", "--grace=1h", "dash", "-ic", script) as session:
        session.expect("ready")
        leave(session, "hang up")
        assert q.ended(1)["state"] == "stopped"


def test_ctrl_z_is_the_shells_and_a_suspended_trainer_still_saves(q):
    q.write({"train.py": SAVER})
    with Session(q, "shell", "--grace=1h", SHELL="bash") as session:
        session.type(f"{PYTHON} train.py\n", "training")
        session.type("\x1a", "Stopped")
        leave(session, "hang up")
        q.ended(1)
    assert q.read("checkpoint") == "saved\n"


def test_keys_edit_a_line_and_without_a_shell_ctrl_z_suspends_nothing(q):
    script = "print('ready'); print(ascii(input())); import readline; print(input('> ').upper())"
    with Session(q, "run", "-it", PYTHON, "-c", script, LC_ALL="C.UTF-8") as session:
        session.expect("ready")
        session.type("\x1a", "^Z")
        session.type("aé\x7fb\n", "> ")
        assert "'ab'" in session.text
        session.type("yz\x01x\n", "XYZ")
        assert session.wait() == 0


def test_a_long_paste_arrives_whole(q):
    pasted = "".join(f"{n}\n" for n in range(30000))
    with Session(q, "run", "-it", "sh", "-c", "stty -echo; echo ready; cat > pasted") as session:
        session.expect("ready")
        session.type(pasted + "\x04")
        assert session.wait() == 0
    assert q.read("pasted") == pasted


def test_json_has_standard_output_to_itself(q):
    q.prefix = ["sh", "-c", '"$@" > job.json', "sh"]
    with Session(q, "run", "-it", "--json", "echo", "shown") as session:
        q.prefix = []
        assert session.wait() == 0
    assert "shown" in session.text
    assert json.loads(q.read("job.json"))["state"] == "succeeded"


def test_what_a_file_says_for_unattended_runs_is_left_out(q):
    q.write({"job.yaml": "command: [train]\nstall_timeout: 1m\npreemptible: true\ntimeout: 1h\n"})
    with Session(q, "shell", "-f", "job.yaml", "--hold") as session:
        session.expect("held")
        spec = q.show(1)["spec"]
    assert (spec["stall_timeout"], spec["preemptible"], spec["timeout"]) == (0, False, 3600)


def test_an_images_own_shell_and_an_image_whose_entrypoint_is_the_trainer(q, runtime):
    bare, trainer = runtime.image(Image(cmd=["sh"])), runtime.image(Image(entrypoint=["false"]))
    for words in (["run", "-it", "--image", bare], ["shell", "--image", trainer]):
        with Session(q, *words) as session:
            session.type("test -O $(tty) && exit 7\n")
            assert session.wait() == 7


@pytest.mark.parametrize("code", ["same", "current"])
def test_a_failed_job_is_run_again_under_pdb(q, code):
    q.write({"project/train.py": "loss = 41\nraise ValueError\n"})
    q("run", "--working-dir=project", "--preemptible", PYTHON, "train.py", code=1)
    command = [PYTHON, "-m", "pdb", "-c", "continue", "train.py"]
    with Session(q, "rerun", 1, "-it", "--code", code, "--", *command) as session:
        session.expect(PROMPT)
        session.type("p loss + 1\n", "42")
        leave(session, "hang up")
        assert q.ended(2)["state"] == "stopped"
    assert "add -it" in q.refused("rerun", 2)
    assert "write -it" in q.refused("rerun", 1, "-i")


def test_after_a_preemption_the_terminal_has_the_next_attempt(q):
    script = "echo attempt $CHIPQ_ATTEMPT; read code; exit $code"
    with Session(q, "run", "-it", "sh", "-c", script) as session:
        session.expect("attempt 1")
        os.kill(*q.supervisors(1, "rank"), signal.SIGTERM)
        session.expect("attempt 2")
        session.type("5\n")
        assert session.wait() == 5


def test_through_the_api(q):
    q("server", "start")
    spec = {"command": ["sh", "-c", "read code; exit $code"], "tty": True}
    origin = {"directory": str(q.dir), "env": ["PATH=/usr/bin"]}
    call(q.home, "POST", "/v1/jobs", {"spec": spec, "origin": origin})
    with contextlib.closing(connect(q.home)) as presence:
        presence.request("POST", "/v1/jobs/1/exec", json.dumps({"attach": True, "wait": True}))
        assert json.loads(presence.getresponse().readline()) == {"event": "ready"}
        argv = call(q.home, "POST", "/v1/jobs/1/exec", {"attach": True})[1]["argv"]
        master, slave = os.openpty()
        with open(master, "wb", buffering=0) as keyboard, open(slave) as terminal:
            keyboard.write(b"9\n")
            subprocess.run(argv, stdin=terminal, stdout=terminal, check=True)
    assert q.ended(1)["exit_code"] == 9
    rerun = {"rerun": {"job": 1}, "spec": {}, "origin": origin}
    assert "nobody would be" in str(call(q.home, "POST", "/v1/jobs", rerun))


def test_a_job_whose_user_never_comes_leaves_the_line(q):
    with Session(q, "shell", "--hold") as session:
        session.expect("held")
        spec = {"command": ["sh"], "tty": True, "hold": True}
        origin = {"directory": str(q.dir), "env": ["PATH=/usr/bin"]}
        assert call(q.home, "POST", "/v1/jobs", {"spec": spec, "origin": origin})[1]["id"] == 2
        q.ended(2)
        assert q.states() == ["queued", "stopped"]


def test_in_the_background_the_command_starts_only_after_fg(q):
    q.prefix = ["sh", "-mc", '"$@" & wait; echo suspended; read go; touch fg; fg', "sh"]
    with Session(q, "run", "-it", "test", "-e", "fg") as session:
        q.prefix = []
        session.expect("suspended")
        assert "type fg" in session.text
        session.type("\n")
        assert session.wait() == 0


def test_it_outlives_the_server_and_ends_without_it(q):
    with Session(q, "shell", "--hold") as session:
        session.expect("held")
        q("server", "stop")
        session.expect("the server was stopped")
        q("release", 1)
        session.type("echo $$ > pid\n")
        shell = q.await_pid("pid")
        q("server", "stop")
        session.type("echo $((6 * 7))\n", "42")
        leave(session, "SIGKILL")
        until(lambda: not is_alive(shell))
    assert q.ended(1)["state"] == "stopped"


def test_what_makes_no_sense_is_refused_by_name(q):
    assert "needs a terminal" in q.refused("run", "-it", "bash")
    assert "needs a terminal" in q.refused("shell")
    assert "chipq run -it" in q.refused("submit", "-it", "bash")
    for option in ["--hosts=2", "--sweep=n=1,2", "--retries=1", "--preemptible"]:
        refusal = q.refused("shell", "--dry-run", option)
        assert re.search(f"cannot go with .*{option[2:].split('=')[0]}", refusal)
    assert q.states() == []
    with Session(q, "run", "-it", "false") as session:
        assert session.wait() == 1
    assert "was interactive" in q.refused("retry", 1)
    with Session(q, "run", "-it", "--timeout=1s", *FOREVER) as session:
        session.wait()
    assert "start another with a longer --timeout" in session.text


def test_on_a_shared_queue(lab):
    with Session(lab.first, "shell") as session:
        session.type("echo $(id -un)-$(stat -c %U $(tty))\n", "first-first")
        for user in (lab.second, lab.admin):
            assert "only its owner" in user.refused("exec", "--attach", 1)
        leave(session, "SIGKILL")
        assert lab.first.ended(1)["state"] == "stopped"
