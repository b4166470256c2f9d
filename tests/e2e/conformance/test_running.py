"""logs -f, exec and cp, while the job runs."""

from conformance.engines import PAUSE


def test_follow_gives_part_of_a_line_at_once_and_then_the_rest(q, engine):
    job = engine.submit("--shell", f"printf '10%%\\r'; {PAUSE}; echo 100%")
    follower = q.start("logs", "-f", job, text=False)
    assert follower.stdout.read(4) == b"10%\r"
    engine.let_go(job)
    assert (follower.stdout.read(), follower.wait()) == (b"100%\n", 0)


def test_exec_enters_a_rank_and_passes_files_and_exit_codes(q, engine):
    options = ["--hosts=2", "--env=A=b $(HOME)", "--setup=cd /bin; export MADE=yes"]
    job = engine.submit(*options, "sleep", "100000")
    q.await_state(job, "running")
    report = ["sh", "-c", 'echo "$CHIPQ_RANK|$A|$MADE|$PWD|$0|$1"', "", "$(A) 'x'"]
    assert q("exec", "--rank=1", job, *report).stdout == "1|b $(HOME)|yes|/bin||$(A) 'x'\n"
    assert "no rank 2" in q.refused("exec", "--rank=2", job, "true")
    q.write({"in": b"a\r\n\0\xff"})
    with (q.dir / "in").open() as file:
        script = "cat; echo apart >&2; exit 9"
        result = q("exec", job, "sh", "-c", script, stdin=file, text=False, code=9)
    assert (result.stdout, result.stderr) == (b"a\r\n\0\xff", b"apart\n")
    q("exec", job, "sh", "-c", "kill -KILL $$", code=137)
    assert "command not found: absent" in q("exec", job, "absent", code=127).stderr
    assert (q.show(job)["state"], q.logs(job)) == ("running", "")


def test_exec_waits_for_the_setup_unless_it_is_told_not_to(q, engine):
    job = engine.submit(f"--setup=echo begun; {PAUSE}; export MADE=yes", "sleep", "100000")
    q.await_log(job, "begun")
    q.await_state(job, "running")
    report = ["sh", "-c", 'echo "${MADE-no}"']
    waiting = q.start("exec", job, *report)
    told = waiting.stderr.readline()
    assert "waiting for the job's set-up" in told
    assert "--no-wait" in told
    at_once = q("exec", "--no-wait", job, *report)
    assert (at_once.stdout, at_once.stderr) == ("no\n", "")
    engine.let_go(job)
    assert (waiting.stdout.read(), waiting.wait()) == ("yes\n", 0)


def test_cp_takes_from_the_job_directory_and_the_copy(q, engine):
    q.write({"p/code": "code"})
    script = rf"""cd "$CHIPQ_JOB_DIR"; mkdir 'at 12'; printf 'a\r\n\0\377' > 'at 12/weights'
        ln -s 'at 12' latest; echo ready; {PAUSE}"""
    job = engine.submit("--working-dir=p", "--shell", script)
    q.await_log(job, "ready")
    q("cp", f"{job}:latest", "fetched")
    assert (q.dir / "fetched/weights").read_bytes() == b"a\r\n\0\xff"
    assert q("cp", f"{job}:code", "-").stdout == "code"
    assert "has no 'absent'" in q.refused("cp", f"{job}:absent", ".")
