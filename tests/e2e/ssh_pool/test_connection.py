"""The one connection to each host: logging in, what may get in its way, and what it carries."""

import os
import shutil

import pytest
from harness import FOREVER, until
from test_exec import check_terminal

pytestmark = pytest.mark.ssh_pool


@pytest.fixture
def h1(lab):
    lab.configure(hosts=["h1"])
    return lab["h1"]


def complaint(q):
    """What a user who submits a job is told, at once or while it waits."""
    result = q("submit", "true", code=None)
    if result.returncode:
        return result.stderr
    return until(lambda: "hint" in (why := q("why", result.stdout.strip()).stdout) and why)


def test_more_jobs_than_sshd_has_sessions_share_one_connection(q, lab, h1):
    h1.configure_sshd("MaxSessions 1", "DisableForwarding yes", "PermitTTY no")
    lab.configure(hosts=["h1"], resources={"cpu": 12})
    jobs = [q.submit("sh", "-c", "echo up; exec sleep 100000") for _ in range(12)]
    for job in jobs:
        q.await_log(job, "up")
    assert q("exec", jobs[-1], "hostname").stdout == "h1\n"
    check_terminal(q, jobs[0])
    assert h1.logins() == 1


def test_the_init_is_sent_once_and_again_only_if_it_is_damaged(q, h1):
    q("run", "true")
    [init] = h1.disk("/var/tmp").glob("chipq-*/init-*")
    whole, before = init.read_bytes(), h1.traffic()[0]
    h1.drop_connections()
    q("run", "true")
    assert h1.logins() == 2
    assert h1.traffic()[0] - before < len(whole) / 2

    h1.power_off()
    os.truncate(init, 1000)
    h1.power_on()
    q("run", "true")
    assert init.read_bytes() == whole


@pytest.mark.parametrize("setting", ["ask", "no", "accept-new"])
def test_an_unknown_host_key_is_never_accepted(q, lab, h1, setting):
    lab.configure_ssh(f"StrictHostKeyChecking {setting}")
    (lab.ssh_directory() / "known_hosts").write_text("")
    said = complaint(q)
    assert "cannot log in to h1: its host key is not known" in said
    assert "`ssh h1 true`" in said
    assert h1.logins() == 0


def test_a_changed_host_key_is_named(q, h1):
    h1.change_key()
    assert "cannot log in to h1: its host key has changed" in complaint(q)


def test_a_password_prompt_is_a_reason_and_the_job_runs_once_the_key_is_there(q, h1):
    h1.write({".ssh/authorized_keys": ""})
    h1.configure_sshd("PasswordAuthentication yes")
    said = complaint(q)
    assert "Permission denied" in said
    assert "ssh-copy-id h1" in said
    h1.restore_login()
    assert q("run", "echo", "in").stdout == "in\n"


def test_a_master_that_the_user_has_opened_is_used(q, lab, h1):
    """That is the way onto a host that wants a second factor."""
    lab.configure_ssh("ControlPath ~/.ssh/master-%h")
    lab.run_as_user("sh", "-c", "ssh -fNM h1 >/dev/null 2>&1")
    h1.write({".ssh/authorized_keys": ""})
    assert q("run", "hostname").stdout == "h1\n"


def test_the_users_configuration_names_the_host_and_its_way_there(q, lab):
    lab.configure_ssh(
        *("Host inner", "HostName h2", "ProxyJump h1"),
        *("RemoteCommand tmux attach", "RequestTTY force", "LocalForward 8888 localhost:8888"),
    )
    lab.configure(hosts=["inner"])
    assert q("run", "hostname").stdout == "h2\n"


TALKATIVE = """printf 'Welcome, with no end of line'; echo 'a warning' >&2; read answer
case $- in *i*) export FOUND=interactively;; esac"""


def test_start_up_files_may_talk_and_read_and_a_job_has_what_they_set(q, h1):
    h1.write({".bashrc": TALKATIVE, ".profile": ". ~/.bashrc; PATH=$HOME/bin:$PATH"})
    [env] = q.env_of(env={"ONLY_HERE": "1"})
    assert env["FOUND"] == "interactively"
    assert env["PATH"].startswith("/home/owner/bin:")
    assert "ONLY_HERE" not in env
    assert not [name for name in env if name.startswith("SSH_")]


def test_an_interactive_shell_that_never_gets_to_its_command_is_left_out(q, h1):
    h1.write({".profile": "export FOUND=at-login; case $- in *i*) exec sh;; esac"})
    assert q("run", "printenv", "FOUND").stdout == "at-login\n"


@pytest.mark.parametrize(
    ("shell", "file", "text"),
    [
        ("dash", ".profile", "export FOUND=yes"),
        ("tcsh", ".login", "setenv FOUND yes"),
        ("zsh", ".zshrc", "export FOUND=yes"),
        ("fish", ".config/fish/config.fish", "status is-login; and set -x FOUND yes"),
    ],
)
def test_any_login_shell(q, lab, h1, shell, file, text):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    lab.configure(hosts=["h1"], scratch_dir="/var/tmp/it's a [disk] $HOME!")
    h1.set_shell(shutil.which(shell))
    h1.write({file: text + "\n"})
    assert q("run", "printenv", "FOUND").stdout == "yes\n"


def test_a_reader_that_stalls_holds_up_no_other_call(q, h1):
    job = q.submit(*FOREVER)
    q.await_state(job, "running")
    size = 32 << 20
    stalled = q.start("exec", job, "head", "-c", size, "/dev/zero", text=False)
    assert stalled.stdout.read(1) == b"\0"
    assert q("run", "echo", "beside").stdout == "beside\n"
    assert len(stalled.stdout.read()) == size - 1
    assert stalled.wait() == 0
