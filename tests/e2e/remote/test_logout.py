"""The server outlives a logout, or says how it can. The cgroups are real, and logind is not."""

import os
import pwd
import signal
from pathlib import Path

import pytest
from harness import FOREVER, is_alive, until
from rigs import cgroups
from rigs.sshd import write_script

from remote.terminal import Terminal

SESSION = "session-7.scope"
MANAGER = "user@1000.service/run-1.scope"
ME = f'as 1 "{pwd.getpwuid(os.geteuid()).pw_name}"'
OTHERS = 'as 1 "somebody"'


class Logind:
    def __init__(self, q, top):
        self._q = q
        self._top = top
        for name in (SESSION, MANAGER):
            (top / name).mkdir(parents=True)
        q.env |= {"PATH": f"{q.dir}/bin:{q.env['PATH']}", "XDG_RUNTIME_DIR": str(q.dir)}
        q.prefix = ["sh", "-ec", f'{self.joining(SESSION)} exec "$@"', "sh"]
        skip_options = 'while [ "$1" != -- ]; do shift; done; shift'
        self.stand_in("systemd-run", f'{self.joining(MANAGER)} {skip_options}; exec "$@"')
        self.configure()

    def joining(self, name):
        return cgroups.join_script([self._top / name])

    def stand_in(self, name, script):
        write_script(self._q.dir / "bin" / name, script)

    def configure(self, kills="b true", only="as 0", excluded=OTHERS, linger="no", allows=False):
        self.stand_in("busctl", f"printf '%s\\n' '{kills}' '{only}' '{excluded}'")
        state = self._q.dir / "linger"
        state.write_text(f"Linger={linger}\n")
        enable = f"echo Linger=yes > {state}" if allows else "echo Access denied >&2; exit 1"
        self.stand_in("loginctl", f'case "$*" in *enable-linger) {enable};; *) cat {state};; esac')

    def end_session(self):
        cgroups.remove(self._top / SESSION)
        (self._top / SESSION).mkdir()


@pytest.fixture
def logind(q):
    unified = [own for _, kind, _, own in cgroups.hierarchies() if kind == "cgroup2"]
    if not unified or not os.access(unified[0], os.W_OK):
        pytest.skip("needs root, to make cgroups")
    top = cgroups.make(unified[0] / q.dir.name)
    yield Logind(q, top)
    q.prefix = []
    q.close()
    cgroups.remove(top)


def test_the_server_and_its_jobs_outlive_the_terminal_that_started_them(q):
    with Terminal(q, "run", "--shell", "echo $$ > pid; echo on; exec sleep 100000") as terminal:
        terminal.expect("on\r\n")
        server = q.server_pid()
    assert terminal.chipq.wait() == -signal.SIGHUP
    q("run", "true")
    assert (q.server_pid(), q.states()) == (server, ["running", "succeeded"])
    assert is_alive(q.await_pid("pid"))


def test_they_outlive_the_connection_that_started_them(q, laptop, sshd):
    job = laptop.submit(*FOREVER)
    server = q.server_pid()
    q.await_state(job, "running")
    sshd.cut()
    until(lambda: sshd.connections[0].poll())
    assert (laptop.server_pid(), laptop.states()) == (server, ["running"])


def test_the_server_leaves_a_session_that_is_to_be_killed(q, logind):
    logind.configure(linger="yes")
    assert q("submit", "--shell", "echo $$ > pid; exec sleep 100000").stderr == ""
    server, command = q.json("server", "status"), q.await_pid("pid")
    logind.end_session()
    assert (is_alive(server["pid"]), is_alive(command), server["logout"]) == (True, True, None)


def test_a_user_is_made_to_linger_and_may_undo_that(q, logind):
    logind.configure(allows=True)
    assert "loginctl disable-linger" in q("ls").stderr
    assert (q.read("linger"), q.json("server", "status")["logout"]) == ("Linger=yes\n", None)
    logind.configure(allows=True)
    q("server", "stop")
    assert "at your last logout" in q("ls").stderr
    assert q.read("linger") == "Linger=no\n"


def test_a_user_who_may_not_linger_unasked_is_told_how_to(q, logind, laptop, sshd):
    sshd.on_login(f"PATH={q.dir}/bin:$PATH; {logind.joining(SESSION)}")
    assert "loginctl enable-linger" in laptop("ls").stderr
    assert laptop("ls").stderr == ""
    assert "at your last logout" in q("server", "status").stdout
    logind.configure(linger="yes")
    assert "logout" not in q("server", "status").stdout


def test_a_server_that_cannot_leave_starts_all_the_same_and_says_so(q, logind):
    logind.stand_in("systemd-run", "exit 1")
    assert "ended with the login" in q("run", "true").stderr


@pytest.mark.parametrize(
    ("settings", "place"),
    [
        ({"kills": "b false"}, SESSION),
        ({"excluded": ME}, SESSION),
        ({"only": OTHERS}, SESSION),
        ({"kills": "b false", "only": ME}, MANAGER),
    ],
)
def test_it_stays_in_a_session_that_logind_leaves_alone(q, logind, settings, place):
    logind.configure(**settings)
    assert ("enable-linger" in q("ls").stderr) == (place == MANAGER)
    assert place in Path(f"/proc/{q.server_pid()}/cgroup").read_text()
