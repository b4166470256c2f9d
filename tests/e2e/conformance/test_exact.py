"""Arguments, variables, exit codes and log bytes are the same on every engine."""

import json
import os
import signal
from base64 import b64encode

from conformance.engines import PAUSE

AWKWARD = [
    *(b"", b" a  b ", b"'\"`x`\\", b"one\ntwo\r\n", b"\xff\xfe\x80", "é😀".encode()),
    *(b"$HOME", b"${SET}", b"$(SET)", b"$$(SET)", b"$$", b"{x}", b"{{other}}"),
    *(b"--name", b"%s%41", b"a,b=c;*", b"$(SET) \xe9\n" * 11_000),
]
NAME = "-Fine-Tune: LLaMA_7B / lr=3e-4, $(SET) 'Try' #2 é " + "Long." * 10


def test_every_rank_gets_the_input_byte_for_byte(q, engine):
    q.write({"input": bytes(range(256)) * 40})
    with (q.dir / "input").open() as file:
        job = engine.submit("-i", "--hosts=2", "cat", stdin=file)
    q("wait", job)
    for rank in range(2):
        assert q("logs", "--rank", rank, job, text=False).stdout == bytes(range(256)) * 40


def test_a_value_that_was_not_typed_is_not_shown(q, engine):
    words = ["--env=TOKEN", "--env=TOKEN", "sh", "-c", "echo $TOKEN"]
    token = {"TOKEN": "hf_unseen"}
    for form in (["--dry-run"], ["--dry-run", "--json"]):
        plan = engine.run(*form, *words, env=token).stdout
        assert "TOKEN" in plan and "hf_unseen" not in plan
    assert engine.run(*words, env=token).stdout == "hf_unseen\n"
    assert q.show(1)["spec"]["env"] == {"TOKEN": None}
    assert "TOKEN (your value)" in q("show", 1).stdout


def test_arguments_variables_and_the_name_arrive_byte_for_byte(q, engine):
    variables = [b"--env=V%d=%s" % pair for pair in enumerate(AWKWARD)]
    values = " ".join(f'"${{V{n}?}}"' for n in range(len(AWKWARD)))
    script = f'printf "%s\\0" "$@" {values} "$PASSED" "$CHIPQ_JOB_NAME"'
    result = engine.run(
        *(f"--name={NAME}", "--env=SET=expanded", "--env=PASSED", *variables),
        *("sh", "-c", script, "sh", *AWKWARD),
        env={"PASSED": os.fsdecode(b"\x80\t ")},
        text=False,
    )
    assert result.stdout.split(b"\0")[:-1] == [*AWKWARD, *AWKWARD, b"\x80\t ", NAME.encode()]
    assert q.show(1)["name"] == NAME


def test_run_and_wait_exit_as_the_job_did(q, engine):
    endings = [
        ("exit 255", 255, "exited with code 255"),
        ("exit 137", 137, "exited with code 137"),
        ("kill -KILL $$", 128 + signal.SIGKILL, "was killed by SIGKILL"),
        ("kill -USR1 $$", 128 + signal.SIGUSR1, "was killed by SIGUSR1"),
    ]
    runs = [
        q.start("run", *engine.options(), f"--name=code{n}", "sh", "-c", script)
        for n, (script, _, _) in enumerate(endings)
    ]
    for n, (_, code, reason) in enumerate(endings):
        assert reason in runs[n].communicate()[1]
        assert runs[n].returncode == code
        q("wait", f"code{n}", code=code)
        job = q.show(f"code{n}")
        assert (job["state"], job["exit_code"], job["reason"]) == ("failed", code, reason)


def test_a_command_that_cannot_run_is_named(q, engine):
    codes = {"no-such-program": 127, "/etc/passwd": 126}
    jobs = {command: engine.submit(command) for command in codes}
    for command, job in jobs.items():
        assert command in q("wait", job, code=codes[command]).stderr
        assert (q.show(job)["cause"], q.logs(job)) == ("setup", "")


def test_the_log_is_the_jobs_bytes(q, engine):
    every_byte = "".join(f"\\{byte:03o}" for byte in range(256))
    script = rf"""printf 'crlf\r\nbare\rnul\0\n\n'; printf 'stderr\r\n\377\303' >&2
        printf '{every_byte}'; head -c 70000 /dev/zero | tr '\0' x; seq 600000; printf 'end\r'"""
    expected = b"crlf\r\nbare\rnul\0\n\nstderr\r\n\xff\xc3" + bytes(range(256)) + b"x" * 70000
    expected += b"".join(b"%d\n" % n for n in range(1, 600001)) + b"end\r"
    assert engine.run("--shell", script, text=False).stdout == expected
    assert q("logs", 1, text=False).stdout == expected


def encodings(secret):
    """Itself, and what base64 makes of it at each offset in a longer text."""
    return [secret, *(b64encode(secret[n:].encode())[:12].decode() for n in range(3))]


def test_a_secret_reaches_the_job_and_shows_nowhere(q, engine):
    secret = "hunter2hunter2"
    env = {"TOKEN": f"{secret} $(HOME)\n'é"}
    job = engine.submit("--secret=TOKEN", "--shell", f'echo "$TOKEN"; {PAUSE}', env=env)
    q.await_log(job, env["TOKEN"] + "\n")
    dry_run = ["--secret=TOKEN", "--dry-run"]
    shown = [
        q("show", job).stdout,
        json.dumps(q.show(job)),
        engine.run(*dry_run, "true", env=env).stdout,
        engine.run(*dry_run, "--json", "true", env=env).stdout,
        *(path.read_text("latin-1") for path in q.home.glob("queue.db*")),
    ]
    assert "TOKEN" in shown[0]
    assert [text for text in shown if any(form in text for form in encodings(secret))] == []


def test_an_ended_job_has_its_hosts_and_its_hours(q, engine):
    engine.run("--hosts=2", "sleep", "0.1")
    job = q.show(1)
    where = job["attempts"][0]["cluster"] or {}
    places = [name for key in ("nodes", "pods", "hosts") for name in where.get(key, [])]
    assert len(places) == (2 if job["remote"] else 0)
    [row] = q.json("usage")
    assert (row["pool"], row["resource"], row["hours"] > 0) == (job["pool"], "cpu", True)
