"""shell and forward from a laptop."""

import signal

import pytest
from harness import PYTHON, until
from interactive import Session, fetch, forward


def test_a_terminal_waits_its_turn_and_gives_its_exit_code(q, laptop):
    script = "echo first $(stty size) $TERM; exec sh"
    with Session(laptop, "run", "-it", "--hold", "sh", "-c", script) as session:
        session.expect("held")
        q("release", 1)
        session.expect("first 31 97 vt100")
        session.resize(40, 120)
        resized = "until stty size | grep 120; do sleep 0.05; done"
        session.type(f"sh -c '{resized}; exec sleep 100000'\n", "40 120")
        session.type("\x03", "^C")
        session.type("exit 255\n")
        assert session.wait() == 255
    assert q.states() == ["failed"]


@pytest.mark.parametrize("is_running", [False, True])
@pytest.mark.parametrize("ending", ["client", "link"])
def test_the_job_ends_with_its_client_or_the_link(q, laptop, sshd, ending, is_running):
    with Session(laptop, "shell", "--hold", "--grace=1h") as session:
        session.expect("held")
        if is_running:
            q("release", 1)
            session.type("echo $((6 * 7))-is\n", "42-is")
        if ending == "client":
            session.chipq.kill()
        else:
            sshd.cut()
            assert session.wait() != 0
        assert q.ended(1)["state"] == "stopped"


def test_a_signal_right_after_submission_leaves_no_job_in_line(q, laptop, sshd):
    gate = q.gate()
    # The first login that finds the job is the one by which the server would know of its user.
    sshd.on_login(
        f'if [ ! -e paused ] && [ -n "$({q.chipq} ls -q </dev/null)" ]; then '
        f"touch paused; {gate.script}; fi"
    )
    with Session(laptop, "shell", "--hold") as session:
        until((q.dir / "paused").exists, "the login after the submission")
        session.chipq.terminate()
        gate.open()
        assert session.wait() == 128 + signal.SIGTERM
        assert q.ended(1)["state"] == "stopped"


def test_forward(q, laptop, sshd):
    q.write({"page": "there"})
    job = q.submit(PYTHON, "-um", "http.server", "--bind=127.0.0.1", "0")
    q.await_log(job, "port ")
    client, url = forward(laptop, job, q.logs(job).split("port ")[1].split()[0])
    assert fetch(laptop, f"{url}/page").stdout == b"there"
    sshd.cut()
    assert any("port leads to job 1 again" in line for line in client.stderr)
    assert fetch(laptop, f"{url}/page").stdout == b"there"
    q("stop", job)
    assert client.wait() == 0
