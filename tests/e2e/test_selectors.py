"""Many jobs at once: the selectors, and the commands and routes that take them."""

import json
import os
import signal
import subprocess

import pytest
from api import call
from harness import FOREVER, until
from manual.screen import Screen

ODD_FAILS = ["--shell", "[ $CHIPQ_ATTEMPT = 2 ] || exit $(( {{n}} % 2 ))"]


def ids(q, *words):
    return [int(line) for line in q("ls", "-q", *words).stdout.splitlines()]


def states(q, *words):
    return [job["state"] for job in q.json("ls", *words)]


def post(q, path, **body):
    return call(q.home, "POST", f"/v1/{path}", body)


@pytest.fixture
def mixed(q):
    """One job in each state, with the ids 1 to 5."""
    q("run", "--name=train-a", "true")
    q("run", "--name=train-b", "--shell", "[ $CHIPQ_ATTEMPT = 2 ]", code=1)
    q("stop", q.submit("--name=eval-a", "--hold", "true"))
    q.submit("--name=eval-b", "--hold", "true")
    q.await_state(q.submit("--name=serve", *FOREVER), "running")
    return q


@pytest.fixture
def screen():
    screen = Screen(120)
    yield screen
    screen.close()


def ask(q, screen, *words):
    command = q.start(*words, stdin=screen.slave, stderr=screen.slave)
    screen.expect("[y/N] ")
    return command


def test_selectors_narrow_each_other_and_repeats_widen(mixed):
    q = mixed
    assert ids(q) == ids(q, "--all") == ids(q, "--older-than=0") == [1, 2, 3, 4, 5]
    assert ids(q, "--state=failed,stopped") == ids(q, "--state=stopped", "--state=failed") == [2, 3]
    assert ids(q, "--state=running") == [5]
    assert ids(q, "--name=*-a") == [1, 3]
    assert ids(q, "--name=eval-[ab]", "--name=serve") == [3, 4, 5]
    assert ids(q, "--name=train*", "--state=failed", "--all") == [2]
    assert ids(q, "--name=train") == ids(q, "--name=") == ids(q, "--older-than=1h") == []
    assert q.json("ls", "--state=failed") == q.json("ls")[1:2]
    assert q.json("ls", "-q", "--name=eval*") == [3, 4]


def test_each_command_takes_what_it_can_and_leaves_the_rest(mixed):
    q = mixed
    assert "hold takes only queued jobs" in q("hold", "--name=train*").stderr
    assert "unless you add --force" in q("retry", "--state=succeeded").stderr
    assert "no job matches" in q("stop", "--name=nothing").stderr
    assert [job["id"] for job in q.json("retry", "--all")] == [2, 3]
    assert [job["id"] for job in q.json("release", "--all")] == [4]
    assert [job["id"] for job in q.json("wait", "--name=*-?")] == [1, 2, 3, 4]
    assert "leaving out 1 job (5)" in q("rm", "--all").stderr
    assert [job["state"] for job in q.json("stop", "--all")] == states(q) == ["stopped"]
    q("wait", "--all", code=143)


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("rm", "needs JOB... or a selector"),
        ("wait --timeout=1", "needs JOB... or a selector"),
        ("rm --state=faild", "did you mean failed?"),
        ("rm --state=", "no job is ''"),
        ("rm --older-than=", "is not a duration"),
        ("rm --older-than=30", "write 30d for days"),
        ("stop --where=lr", "such as lr=0.1"),
        ("rm --state=removed", "rm --purge --state removed"),
        ("rm --all 7", "no job has the id or name '7'"),
        ("wait --timeout=soon 1", "--timeout: 'soon' is not a duration"),
    ],
)
def test_a_slip_selects_nothing(q, words, told):
    q.submit("--hold", "true")
    assert told in q.refused(*words.split())
    assert states(q) == ["queued"]


def test_age_counts_from_the_end_of_a_job_that_has_one(q):
    first, second = (q.submit("--hold", "true") for _ in range(2))
    until(lambda: ids(q, "--older-than=1s") == [first, second], "both to be a second old")
    [ended] = q.json("stop", first)
    selected = ids(q, "--older-than=1s")
    since = q.show(q.submit("--hold", "true"))["submitted_at"] - ended["ended_at"]
    assert selected == [second] or since >= 1


def test_members_are_selected_by_their_values_and_states(q):
    q("run", "--name=grid", "--sweep=lr=0.1,0.10", "--sweep=n=1,2", *ODD_FAILS, code=1)
    q("run", "--name=other", "--sweep=n=2,4", *ODD_FAILS)
    assert ids(q) == [1, 6]
    assert ids(q, "grid") == [2, 3, 4, 5]
    assert ids(q, "--where=n=2") == [3, 5, 7]
    assert ids(q, "grid", "--where=n=2", "--where=lr=0.1") == ids(q, "--name=grid[1]") == [3]
    assert ids(q, "--where=n=1", "--where=n=4") == [2, 4, 8]
    assert ids(q, "--state=succeeded") == [3, 5, 6]
    assert q("ls", "grid", "--state=failed").stdout.split()[:3] == ["ID", "lr", "n"]
    assert "lr=0.10 n=1" in q("ls", "--state=failed").stdout
    assert "only some members match" in q("rm", "--purge", "--state=failed").stderr
    q("retry", "--where=lr=0.1")
    q("wait", "--where=lr=0.1")
    assert states(q, "grid") == ["succeeded", "succeeded", "failed", "succeeded"]
    q("rm", "--state=succeeded")
    assert ids(q) == [1]
    assert [job["id"] for job in q.json("retry", "--all")] == [1]
    q("wait", "grid")
    assert [job["id"] for job in q.json("retry", "--all", "--force")] == [2, 3, 4, 5]


def test_what_runs_of_a_sweep_outlasts_a_stop_of_what_waits(q):
    q.submit("--sweep=n=1..4", "--max-running=1", "--shell", "sleep 100000 #{{n}}")
    q.await_state(2, "running")
    assert "leaving out 1 job (1)" in q("rm", "--all").stderr
    q("hold", "--where=n=2")
    q("hold", "--all")
    assert [job["id"] for job in q.json("release", "--all")] == [1, 3]
    q("stop", "--state=queued")
    assert states(q, 1) == ["running"] + ["stopped"] * 3


def test_on_a_terminal_it_asks_and_acts_on_no_more_than_it_showed(q, screen):
    for name in ("first", "second"):
        q("stop", q.submit("--hold", "--name", name, *FOREVER))
    for answer in ("\n", "n\n", "\x04"):
        rm = ask(q, screen, "rm", "--state=stopped")
        assert b"first" in screen.seen and b"second" in screen.seen
        screen.type(answer)
        assert rm.wait() == 1
        screen.expect("nothing was changed")
    rm = ask(q, screen, "rm", "--state=stopped")
    q("stop", q.submit("--hold", "true"))
    q("retry", 2)
    screen.type("y\n")
    assert rm.wait() == 0
    screen.expect("1 more had changed by then")
    assert ids(q) == [2, 3]
    stop = ask(q, screen, "stop", "--all")
    screen.type("YES\n")
    assert stop.wait() == 0
    for words in (["retry", "--all"], ["stop", 2, 3], ["rm", "--all", "--yes"]):
        q(*words, stdin=screen.slave, stderr=screen.slave)
    assert ids(q) == []


def test_a_job_that_is_refused_is_named_and_unchanged_and_the_others_go_on(q):
    q.counts(licence=2)
    for need in (1, 2, 1):
        q("stop", q.submit("--hold", f"--resource=licence={need}", "true"))
    q.counts(licence=1)
    result = q("retry", "--all", "--json", code=125)
    assert [job["id"] for job in json.loads(result.stdout)] == [1, 3]
    assert "cannot retry job 2" in result.stderr
    q("wait", 1, 3)
    assert states(q) == ["succeeded", "stopped", "succeeded"]


def test_a_chain_is_stopped_and_retried_whole(q):
    q.submit("--hold", "true")
    for earlier in (1, 2):
        q.submit("--after", earlier, "true")
    q("stop", "--all")
    assert states(q) == ["stopped"] * 3
    q("retry", "--all")
    q("wait", "--all")


def test_what_du_lists_of_removed_jobs_is_purged_only_when_asked_for(q):
    for name in ("old", "older", "new"):
        q("run", "--name", name, "--shell", "echo weights > $CHIPQ_JOB_DIR/model")
    q("rm", "--name=old*")
    q("rm", "--purge", "--all")
    assert [(row["id"], row["state"]) for row in q.json("du")] == [(1, "removed"), (2, "removed")]
    assert q("ls", "--state=removed").stdout.splitlines()[1].split()[:3] == ["1", "old", "removed"]
    q("rm", "--purge", "--state=removed", "--name=older")
    assert [path.name for path in (q.home / "jobs").iterdir()] == ["1"]


def test_more_jobs_than_one_request_takes(q):
    q.submit("--hold", "--sweep=half=a,b", "--sweep=n=1..600", "echo", "{{half}}{{n}}")
    told = q("stop", "--where=half=b").stderr
    assert "stopping 600 jobs" in told and len(told.splitlines()) == 1
    assert states(q, 1) == ["queued"] * 600 + ["stopped"] * 600
    assert "580 more have not succeeded" in q("wait", "--state=stopped", code=143).stderr
    assert len(q.json("retry", "--state=stopped")) == 600
    assert ids(q, "--state=queued") == [1]


def test_wait_gives_up_at_its_timeout_and_the_jobs_go_on(q):
    gate = q.gate()
    q("run", "false", code=1)
    q.await_state(q.submit(*gate.command), "running")
    result = q("wait", "--json", "--timeout=100ms", 1, 2, code=124)
    assert [job["state"] for job in json.loads(result.stdout)] == ["failed", "running"]
    q("wait", "--timeout=0", "--all", code=124)
    q("wait", "--timeout=0", 1, code=1)
    waiter = q.start("wait", "--timeout=1h", 2, stdout=subprocess.DEVNULL)
    gate.open()
    assert waiter.wait() == 0


def test_wait_keeps_to_its_timeout_while_the_server_is_suspended(q):
    job = q.submit("--hold", "true")
    server = q.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        result = q("wait", "--json", "--timeout=100ms", job, code=124)
    finally:
        os.kill(server, signal.SIGCONT)
    assert f"kill -CONT {server}" in result.stderr
    assert "does not answer" in json.loads(result.stdout)["error"]["message"]


def test_the_api_has_the_selectors(mixed):
    q = mixed
    _, found = post(q, "select", select={"name": "*"}, action="remove", limit=1)
    assert (found["ids"], found["unfit"], len(found["jobs"])) == ([1, 2, 3, 4], [5], 1)
    for select in ({}, [], {"all": False}, {"state": []}, {"name": None}, {"nmae": "x"}, None):
        assert post(q, "actions/remove", select=select)[0] == 400
    assert post(q, "actions/remove", select={"all": True}, jobs=[])[1]["ids"] == []
    _, reply = post(q, "actions/remove", select={"name": "train*"}, jobs=[2, 3, 99], brief=True)
    assert (reply["ids"], reply["jobs"]) == ([2], [])
    _, reply = post(q, "actions/priority", select={"state": ["queued", "failed"]}, priority=3)
    assert [(job["id"], job["priority"]) for job in reply["jobs"]] == [(4, 3)]
    q.submit("--hold", "--sweep=half=a,b", "--sweep=n=1..5001", "echo", "{{half}}{{n}}")
    q("stop", 7)
    status, reply = post(q, "actions/stop", select={"state": "queued"})
    assert (status, reply["error"]["code"]) == (413, "too_large")


def test_on_a_shared_queue_a_selector_takes_only_ones_own(lab):
    theirs = lab.first.submit("--hold", "true")
    own = lab.second.submit("--hold", "true")
    lab.first.submit("--hold", "true")
    assert ids(lab.second) == ids(lab.second, "--state=queued") == [own]
    assert f"job {own} " in lab.second("logs").stderr
    for user in (lab.admin, lab.root, lab.second):
        user("stop", "--all")
    assert "which is first's" in lab.second.refused("stop", theirs, "--state=queued")
    assert lab.first.states() == ["queued", "stopped", "queued"]
    lab.admin("stop", theirs, "--state=queued")
    assert lab.first.states() == ["stopped", "stopped", "queued"]
