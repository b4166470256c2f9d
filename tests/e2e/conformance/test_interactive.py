"""A terminal and a forwarded port, or on Ray their refusal by name."""

import os
import re
import signal

from interactive import Session, fetch, forward

from conformance.engines import Ray

SERVE = (
    'cd "$CHIPQ_JOB_DIR"; seq 200000 > page; port=$((20000 + $$ % 10000)); '
    "until busybox httpd -p 127.0.0.1:$port; do port=$((port + 1)); done; "
    'trap "sleep 0.2; echo saved-$((1 + 1)); exit" TERM; '
    "sleep 100000 & echo $port is-$((1 + 1)); while :; do wait; sleep 1; done"
)


def test_a_terminal_from_its_first_byte_to_its_last(q, engine):
    script = 'echo "first $(stty size) $TERM"; PS1="ready> " sh; seq 3000; exit 3'
    with Session(q, "run", "-it", *engine.options(), "sh", "-c", script) as session:
        if isinstance(engine, Ray):
            assert session.wait() == 125
            assert "--tty" in session.text
            return
        session.expect("first 31 97 vt100")
        session.expect("ready> ")
        session.resize(40, 120)
        resized = "until stty size | grep 120; do sleep 0.05; done"
        session.type(f"sh -c '{resized}; exec sleep 100000'\n", "40 120")
        session.type("\x03", "ready> ")
        session.type("exit\n")
        assert session.wait() == 3
    assert "".join(f"{n}\r\n" for n in range(1, 3001)) + "chipq: job 1" in session.text
    assert q.show(1)["state"] == "failed"
    assert "first 31 97" in q.logs(1)


def test_a_forwarded_port_and_a_user_who_is_killed(q, engine):
    if isinstance(engine, Ray):
        job = engine.submit("--hold", "true")
        assert "Ray pool cannot forward" in q.refused("forward", job, 8888)
        return
    with Session(q, "shell", "--grace=1h", *engine.options()) as session:
        session.expect("submitted")
        q.await_state(1, "running")
        session.type(f"sh -c '{SERVE}'; echo next-$((1 + 1))\n", " is-2")
        client, url = forward(q, 1, re.search(r"(\d+) is-2", session.text)[1])
        assert fetch(q, f"{url}/page").stdout.split() == [b"%d" % n for n in range(1, 200001)]
        os.killpg(session.chipq.pid, signal.SIGKILL)
        assert q.ended(1)["state"] == "stopped"
    assert re.findall(r"saved-2|next-2", q.logs(1)) == ["saved-2"]
    assert (client.communicate()[1].splitlines()[-1], client.wait()) == (
        "chipq: job 1 has ended",
        0,
    )
