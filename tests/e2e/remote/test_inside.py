"""exec, cp and dashboard from a laptop."""

import json
import os
import re
import signal
import subprocess
import termios
import urllib.request

import pytest
from harness import PYTHON, STRANGER, is_alive, needs_root, until

from remote.terminal import Terminal

GUEST = ["sh", "-c", "echo $$ > pid; exec sleep 100000"]


@pytest.fixture
def job(q):
    job = q.submit("--shell", "echo ready; exec sleep 100000")
    q.await_log(job, "ready")
    return job


def test_exec_passes_words_bytes_and_exit_codes_exactly(laptop, sshd, job):
    sshd.on_login("echo welcome; echo warning >&2")
    words = [b"", b"a  b", b"$HOME `id` !! ~ *", b'it\'s "so" \\\n', b"\xff", b"--help"]
    data = bytes(range(256)) * 4096 + b"\n~.\n"
    script = r'printf "%s\0" "$@" >&2; cat; exit 255'
    visit = laptop.start(
        "exec", job, "sh", "-c", script, "sh", *words, stdin=subprocess.PIPE, text=False
    )
    assert visit.communicate(data) == (data, b"\0".join([*words, b""]))
    assert visit.returncode == 255
    assert all(re.fullmatch(r"[\w /+=]+", command) for command in sshd.commands())
    laptop("exec", job, "no-such-program", code=127)
    assert "no job has the id" in laptop.refused("exec", 7, "true")
    assert "too long" in laptop.refused("exec", job, "echo", "x" * 100000)


def test_exec_waits_for_the_setup(q, laptop):
    gate = q.gate()
    job = q.submit(f"--setup=echo begun; {gate.script}; export MADE=yes", "sleep", "100000")
    q.await_log(job, "begun")
    q.await_state(job, "running")
    waiting = laptop.start("exec", job, "printenv", "MADE")
    assert "waiting for the job's set-up" in waiting.stderr.readline()
    laptop("exec", "--no-wait", job, "printenv", "MADE", code=1)
    gate.open()
    assert (waiting.stdout.read(), waiting.wait()) == ("yes\n", 0)


def test_exec_with_a_terminal(laptop, job):
    with Terminal(laptop, "exec", job, "sh") as terminal:
        terminal.type("echo $TERM $(test -t 0; echo $?)\n", "vt100 0")
        terminal.type("sh -c 'echo $((3 * 4)); exec sleep 100000'\n", "12")
        terminal.type("\x03", "^C")
        terminal.type("echo $((6 * 7)); exit 3\n", "42")
        assert terminal.chipq.wait() == 3
        assert termios.tcgetattr(terminal.master)[3] & termios.ICANON


def test_a_terminal_is_put_back_when_exec_is_ended(q, laptop, job):
    with Terminal(laptop, "exec", job, *GUEST) as terminal:
        guest = q.await_pid("pid")
        until(lambda: not termios.tcgetattr(terminal.master)[3] & termios.ICANON, "raw mode")
        terminal.chipq.terminate()
        assert terminal.chipq.wait() == 128 + signal.SIGTERM
        assert termios.tcgetattr(terminal.master)[3] & termios.ICANON
        until(lambda: not is_alive(guest))


@pytest.mark.parametrize("ending", ["visitor", "link"])
def test_a_guest_does_not_outlive_its_visitor_or_the_link(q, laptop, sshd, job, ending):
    visitor = laptop.start("exec", job, *GUEST)
    guest = q.await_pid("pid")
    if ending == "visitor":
        visitor.kill()
    else:
        sshd.cut()
        assert "connection to gpubox was lost" in visitor.stderr.read()
        assert visitor.wait() == 125
    until(lambda: not is_alive(guest))


def test_cp_brings_files_and_directories_home(q, laptop):
    script = "cd $CHIPQ_JOB_DIR; mkdir d; seq 500000 > 'd/a b'; ln -s 'a b' d/link; ln -s /etc out"
    laptop("run", "--name=a:b", "--shell", f"echo made > here; {script}")
    numbers = q.read("home/jobs/1/d/a b")
    laptop("cp", "a:b:d", "new/")
    assert laptop.read("project/new/d/a b") == numbers
    assert os.readlink(laptop.project / "new/d/link") == "a b"
    laptop("cp", "1:", "all")
    assert sorted(os.listdir(laptop.project / "all")) == ["d", "out"]
    assert laptop("cp", "1:here", "-").stdout == "made\n"
    assert "has no 'nothing'" in laptop.refused("cp", "1:nothing", ".")
    assert "leads out of" in laptop.refused("cp", "1:out/hostname", ".")
    assert "cannot write" in laptop.refused("cp", "1:d", "no/such/place")


def test_a_copy_that_is_cut_leaves_no_part_of_a_file(laptop, sshd):
    laptop("run", "--shell", "seq 500000 > $CHIPQ_JOB_DIR/numbers")
    sshd.on_login("$command | dd bs=4k count=99 status=none; exit")
    assert "cut short" in laptop.refused("cp", "1:numbers", ".")
    assert os.listdir(laptop.project) == []


def test_the_dashboard_is_brought_to_a_free_port_of_the_laptop(q, laptop, sshd, job):
    there = q.json("server", "start", "--listen=0")["url"]
    page = laptop.json("dashboard", job)
    here, _, fragment = page["url"].partition("/#")
    assert (fragment, page["tunnel"]) == (f"/jobs/{job}", None)
    assert here != there
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with browser.open(f"{here}/v1/jobs/{job}") as reply:
        assert json.load(reply)["state"] == "running"
    assert laptop("dashboard").stdout == f"{here}/\n"
    assert len(sshd.connections) == 1


def test_a_host_that_forwards_no_ports_is_explained(q, laptop, sshd):
    sshd.configure("AllowTcpForwarding no")
    q("server", "start", "--listen=0")
    assert "AllowTcpForwarding" in laptop.refused("dashboard")


@needs_root
def test_the_tunnel_lets_in_only_its_owner_and_ends_with_the_connection(q, laptop, sshd):
    q("server", "start", "--listen=0")
    url = laptop("dashboard").stdout.strip()
    fetch = [PYTHON, "-c", f"import urllib.request as r; r.urlopen('{url}v1/status')"]
    as_stranger = ["setpriv", f"--reuid={STRANGER}", "--regid=0", "--clear-groups"]
    subprocess.run(fetch, env={}, check=True)
    assert (
        subprocess.run([*as_stranger, *fetch], env={}, cwd="/", capture_output=True).returncode == 1
    )
    sshd.cut()
    until(lambda: b"refused" in subprocess.run(fetch, env={}, capture_output=True).stderr)
    assert laptop("dashboard").stdout.strip() == url
    subprocess.run(fetch, env={}, check=True)


def test_cp_overwrites_only_when_told_to(q, laptop):
    q("run", "--shell", "cd $CHIPQ_JOB_DIR; mkdir d; echo theirs > d/notes")
    laptop.write({"project/d/notes": "mine"})
    assert "d/notes is there already" in laptop.refused("cp", "1:", ".")
    assert laptop.read("project/d/notes") == "mine"
    with Terminal(laptop, "cp", "1:", ".") as terminal:
        terminal.expect("overwrite")
        os.write(terminal.master, b"y\n")
        assert terminal.chipq.wait() == 0
    assert laptop.read("project/d/notes") == "theirs\n"
    laptop("cp", "--force", "1:", ".")
