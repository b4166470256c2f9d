"""The commands that list and change jobs, and --notify."""

import json
import os
import pty
import signal
import subprocess

import pytest
from harness import FOREVER, is_alive, until

FIXED_MEMBERS = {"id", "name", "state", "exit_code", "reason", "attempts", "failed_rank"}


def test_ls_and_show_have_the_fixed_members_in_every_state(q):
    q("run", "true")
    q("run", "false", code=1)
    q("stop", q.submit("--hold", "true"))
    q.submit("--hold", "true")
    q.await_state(q.submit(*FOREVER), "running")
    listed = q.json("ls")
    assert [(job["state"], job["exit_code"], job["failed_rank"]) for job in listed] == [
        ("succeeded", 0, None),
        ("failed", 1, 0),
        ("stopped", None, None),
        ("queued", None, None),
        ("running", None, None),
    ]
    for job in listed:
        assert set(job) >= FIXED_MEMBERS
        assert job.items() <= q.show(job["id"]).items()
        assert job["reason"] in q("show", job["id"]).stdout


def test_ls_shortens_a_long_queue_and_says_so(q):
    for _ in range(503):
        q.submit("--hold", "true")
    short = q("ls")
    assert len(short.stdout.splitlines()) == 1 + 100
    assert "403 more with --all" in short.stderr
    assert len(q("ls", "--all").stdout.splitlines()) == 1 + 503
    assert [job["id"] for job in q.json("ls")] == list(range(1, 504))


def test_a_name_means_the_newest_job_and_defaults_to_the_script(q):
    for _ in range(2):
        q.submit("--hold", "python3", "-u", "src/train.py", "--lr", "1")
    assert q.show("train.py")["id"] == 2
    q("rm", "train.py", "train.py")
    assert q.show("train.py")["id"] == 1
    assert q.show(q.submit("--hold", "python", "-m", "pkg.fit"))["name"] == "pkg.fit"


def test_a_name_that_may_not_mean_what_was_thought_is_warned_of(q):
    for _ in range(3):
        q.submit("--hold", "--name", "sweep", "true")
    assert "others of that name have not ended: 1 2" in q("stop", "sweep").stderr
    assert "warning" not in q("stop", 2).stderr
    assert "job with that id" in q("submit", "--name", 1, "true").stderr


def test_wait_waits_for_all_and_exits_as_the_first_failure(q):
    gate = q.gate()
    jobs = [q.submit("true"), q.submit("--shell", "exit 7"), q.submit("--shell", "exit 8")]
    waiter = q.start("wait", "--json", *jobs, q.submit(*gate.command))
    gate.open()
    assert [job["exit_code"] for job in json.loads(waiter.communicate()[0])] == [0, 7, 8, 0]
    assert waiter.returncode == 7


def test_rm_deletes_logs_and_keeps_what_the_job_saved(q):
    q("run", "--shell", "echo weights | tee $CHIPQ_JOB_DIR/model")
    q("run", "true")
    assert f"still in {q.home}/jobs/1" in q("rm", 1, 2).stderr
    assert q.read("home/jobs/1/model") == "weights\n"
    assert (os.listdir(q.home / "logs"), os.listdir(q.home / "jobs")) == ([], ["1"])
    assert q.submit("true") == 3


def test_a_command_changes_all_of_its_jobs_or_none(q):
    held = q.submit("--hold", "true")
    running = q.submit(*FOREVER)
    assert "chipq stop 2" in q.refused("rm", held, running)
    assert "99" in q.refused("release", held, 99)
    assert "only a queued job" in q.refused("hold", running)
    assert "is still queued" in q.refused("retry", held)
    assert q.show(held)["held"]


def test_a_follower_hears_that_its_job_was_removed(q):
    run = q.start("run", "--hold", "true")
    assert "held" in run.stderr.readline()
    q("rm", 1)
    assert "job 1 has been removed" in run.stderr.read()
    assert run.wait() == 125


@pytest.mark.parametrize("verb", ["rm", "retry"])
def test_a_slow_reader_gets_the_whole_log_and_the_result_that_it_waited_for(q, verb):
    gate = q.gate()
    script = f"[ $CHIPQ_ATTEMPT = 1 ] || exit 0; echo; {gate.script}; yes | head -c 5000000; exit 3"
    run = q.start("run", "--shell", script)
    run.stdout.readline()
    gate.open()
    q("wait", 1, code=3)
    q(verb, 1)
    assert (len(run.stdout.read()), run.wait()) == (5_000_000, 3)


def test_run_says_that_its_job_goes_on_when_its_pipe_is_closed(q):
    run = q.start("run", "--shell", "while :; do echo more; sleep 0.01; done")
    run.stdout.readline()
    run.stdout.close()
    assert "chipq stop 1" in run.stderr.read()
    assert run.wait() == 125


def test_a_second_ctrl_c_gets_out_of_a_run_that_is_stuck(q):
    run = q.start("run", "head", "-c", "5000000", "/dev/zero")
    q.await_state(until(lambda: q.json("ls"))[0]["id"], "succeeded")
    until(lambda: run.send_signal(signal.SIGINT) or run.poll())
    assert run.returncode == 130


def test_a_job_can_submit_another(q):
    q("run", q.chipq, "submit", "--after", "{{job_id}}", "--name", "next", "true")
    q("wait", "next")


def test_ctrl_c_without_a_terminal_stops_the_job(q):
    run = q.start("run", "--shell", "echo $$; exec sleep 1000")
    pid = int(run.stdout.readline())
    run.send_signal(signal.SIGINT)
    assert run.wait() == 128 + signal.SIGTERM
    assert q.show(1)["state"] == "stopped"
    assert not is_alive(pid)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("keys", "code", "state"),
    [(b"d", 130, "running"), (b"xS", 143, "stopped"), (b"\x03", 130, "running")],
)
def test_ctrl_c_on_a_terminal_asks(q, keys, code, state, piped):
    ours, theirs = pty.openpty()
    seen = bytearray()

    def await_text(text):
        while text not in seen:
            seen.extend(os.read(ours, 4096))
        seen.clear()

    output = subprocess.PIPE if piped else theirs
    q.prefix = ["setsid", "--ctty"]
    run = q.start(
        "run", "--shell", "echo on; sleep 1000", stdin=theirs, stdout=output, stderr=output
    )
    q.prefix = []
    if piped:
        run.stdout.readline()
    else:
        await_text(b"on\r\n")
    os.write(ours, b"\x03")
    await_text(b"[d]etach from job 1, [s]top it")
    os.write(ours, keys)
    assert run.wait() == code
    q.await_state(1, state)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_losing_the_client_leaves_the_job_running(q, number):
    gate = q.gate()
    run = q.start("run", "--shell", f"echo before; {gate.script}; echo after")
    run.stdout.readline()
    run.send_signal(number)
    run.wait()
    gate.open()
    q("wait", 1)
    assert q.logs(1) == "before\nafter\n"


NOTIFY = 'echo "$CHIPQ_JOB_ID|$CHIPQ_JOB_NAME|$CHIPQ_STATE|$CHIPQ_EXIT_CODE|$HOOK" >> told'


def await_notification(q, job):
    return until(lambda: (told := q.show(job)["notification"])["done"] and told)


def test_notify_runs_once_after_the_last_attempt_and_again_after_a_retry(q):
    options = ["--notify", NOTIFY, "--retries", 2, "--name", "$(touch owned)"]
    q("run", *options, "--shell", "exit 3", code=3, env={"HOOK": "url"})
    await_notification(q, 1)
    assert q.read("told") == "1|$(touch owned)|failed|3|url\n"
    q("retry", 1)
    await_notification(q, 1)
    assert len(q.read("told").splitlines()) == 2
    assert not (q.dir / "owned").exists()


def test_notify_runs_for_jobs_that_never_started(q):
    jobs = [q.submit("--hold", "--notify", NOTIFY, "true") for _ in range(9)]
    q("stop", *jobs)
    for job in jobs:
        await_notification(q, job)
    assert sorted(q.read("told").split()) == [f"{job}|true|stopped||" for job in jobs]


def test_notify_is_not_repeated_by_a_crash_and_holds_no_resource(q):
    q.counts(tpu=1)
    gate = q.gate()
    q("run", "--tpus", 1, "--notify", f"echo sent >> told; {gate.script}", "true")
    until(lambda: q.read("told"))
    q("run", "--tpus", 1, "true")
    q.kill_server()
    assert "missed its result" in await_notification(q, 1)["error"]
    gate.open()
    assert q.read("told") == "sent\n"


def test_a_notification_that_waits_its_turn_is_not_lost_to_a_retry(q):
    gate = q.gate()
    slow = [q.submit("--hold", "--notify", gate.script, "true") for _ in range(8)]
    q("stop", *slow)
    q("run", "--notify", NOTIFY, "--shell", "[ $CHIPQ_ATTEMPT = 2 ]", code=1)
    q("retry", 9)
    assert until(lambda: q.read("told")) == "9|[|failed|1|\n"
    gate.open()


def test_a_failed_notify_is_shown_and_leaves_the_job_alone(q):
    q("run", "--notify", "echo no route >&2; exit 6", "true")
    told = await_notification(q, 1)
    assert told["error"] == "it exited with code 6"
    assert "no route" in q.read(told["log"])
    assert "it exited with code 6" in q("show", 1).stdout
    assert q.show(1)["state"] == "succeeded"
