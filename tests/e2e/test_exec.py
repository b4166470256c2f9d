"""chipq exec, into plain processes and containers alike."""

import fcntl
import os
import signal
import struct
import termios

import pytest
from harness import is_alive, until
from rigs.images import Directory, Image

WAIT = "echo ready; sleep 100000"
REPORT = "id; pwd; umask; env | grep -v -e ^_= -e ^SHLVL= | sort"


def running(q, *options, script=WAIT, **more):
    job = q.submit(*options, "--shell", script, **more)
    q.await_log(job, "ready")
    return job


class Terminal:
    def __init__(self, q, *args):
        self.master, slave = os.openpty()
        self.resize(31, 97)
        self.text = ""
        files = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
        self.chipq = q.start(*args, env={"TERM": "vt100"}, start_new_session=True, **files)
        os.close(slave)

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys, answer):
        self.text = ""
        os.write(self.master, keys.encode())
        while answer not in self.text:
            self.text += os.read(self.master, 4096).decode()


def check_terminal(q, job):
    terminal = Terminal(q, "exec", job, "sh")
    terminal.type("echo $(stty size) $TERM $(test -w $(tty); echo $?)\n", "31 97 vt100 0")
    terminal.resize(40, 120)
    os.killpg(terminal.chipq.pid, signal.SIGWINCH)
    resized = "until stty size | grep 120; do :; done"
    terminal.type(f"sh -c '{resized}; exec sleep 100000'\n", "40 120")
    terminal.type("\x03", "^C")
    terminal.type("echo $((6 * 7)); exit 3\n", "42")
    assert terminal.chipq.wait() == 3
    assert termios.tcgetattr(terminal.master)[3] & termios.ICANON
    os.close(terminal.master)


def test_it_has_the_jobs_environment_and_directory_as_the_setup_left_them(q):
    setup = "mkdir sub; cd sub; export MADE='by setup'"
    options = ["--env=A=b c", "--setup", setup]
    job = running(q, *options, script=f"{REPORT}; {WAIT}", env={"SUBMITTER": "1"}, umask=0o027)
    report = q("exec", job, "--", "sh", "-c", REPORT, env={"VISITOR": "1"}, cwd="/").stdout
    assert report + "ready\n" == q.logs(job)
    assert "MADE=by setup" in report


def test_with_a_terminal(q):
    check_terminal(q, running(q))


def setting_up(q, gate, then):
    job = q.submit("--setup", f"echo begun; {gate.script}; {then}", "--shell", WAIT)
    q.await_log(job, "begun")
    q.await_state(job, "running")
    return job


def waiting(q, job, *command):
    visitor = q.start("exec", job, *command)
    assert "waiting for the job's set-up" in visitor.stderr.readline()
    return visitor


@pytest.mark.parametrize("is_stopped", [False, True])
def test_one_that_waits_is_told_if_the_setup_never_ends(q, is_stopped):
    gate = q.gate()
    job = setting_up(q, gate, "exit 3")
    visitor = waiting(q, job, "touch", "entered")
    if is_stopped:
        q("stop", job)
    else:
        gate.open()
    words = "ended during its set-up" if is_stopped else "--setup ended with code 3"
    assert words in visitor.stderr.read()
    assert (visitor.wait(), (q.dir / "entered").exists()) == (125, False)


def test_one_that_gives_up_waiting_runs_nothing(q):
    gate = q.gate()
    job = setting_up(q, gate, "true")
    visitor = waiting(q, job, "touch", "entered")
    visitor.kill()
    assert visitor.stdout.read() == ""  # which ends when the init has let go of it too
    gate.open()
    q("exec", job, "test", "!", "-e", "entered")


def test_a_terminal_during_the_setup(q):
    gate = q.gate()
    job = setting_up(q, gate, "export MADE=yes")
    report = ["sh", "-c", "test -t 0 && echo made=${MADE-no}; read -r _"]
    early, late = Terminal(q, "exec", "--no-wait", job, *report), Terminal(q, "exec", job, *report)
    early.type("", "made=no")
    late.type("", "--no-wait")
    gate.open()
    late.type("", "made=yes")


@pytest.mark.parametrize("ending", ["job", "visitor"])
def test_a_guest_does_not_outlive_the_job_or_its_visitor(q, ending):
    job = running(q)
    visitor = q.start("exec", job, "sh", "-c", "trap '' TERM; echo $$ > pid; exec sleep 100000")
    guest = q.await_pid("pid")
    if ending == "job":
        q("stop", job)
        assert not is_alive(guest)
        assert visitor.wait() == 129
    else:
        visitor.kill()
        until(lambda: not is_alive(guest))
        assert q.show(job)["state"] == "running"


def test_a_job_that_is_not_running_is_refused(q):
    q("run", "true")
    assert "has ended" in q.refused("exec", 1, "true")
    assert "not running yet" in q.refused("exec", "--no-wait", q.submit("--hold", "true"), "true")
    assert "needs JOB" in q.refused("exec", 1)
    assert os.listdir(q.home / "sockets") == []


def test_a_job_that_waits_is_waited_for(q):
    options = ["--hold", "--name=big", "--shell", WAIT]
    job, doomed = q.submit(*options), q.submit("--hold", "true")
    visitors = [q.start("exec", each, "printenv", "CHIPQ_JOB_ID") for each in ("big", doomed)]
    impatient = q.start("exec", job, "true")
    for visitor in (*visitors, impatient):
        assert "waiting for job" in visitor.stderr.readline()
        assert "held" in visitor.stderr.readline()
    impatient.kill()
    q.submit(*options)  # which takes the name
    q.kill_server()
    q("release", job)
    q("stop", doomed)
    assert (visitors[0].stdout.read(), visitors[0].wait()) == (f"{job}\n", 0)
    assert "has ended" in visitors[1].stderr.read()
    assert visitors[1].wait() == 125


def test_into_a_container(q, runtime):
    image = runtime.image(Image({"/app": Directory()}, env={"SPACED": " a  b"}, workdir="/app"))
    job = running(q, "--image", image, "--user=alice", script=f"{REPORT}; {WAIT}")
    report = q("exec", job, "sh", "-c", REPORT).stdout
    assert report + "ready\n" == q.logs(job)
    assert report.startswith("uid=1500(alice)")
    check_terminal(q, job)
