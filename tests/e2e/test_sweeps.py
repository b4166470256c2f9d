"""One job for a whole grid."""

import contextlib
import json
import os
import signal
import sqlite3

import pytest
from api import call
from harness import FOREVER, until

FAILS_FIRST = "echo {{n}} >> ran; [ $((n % 3)) != 0 ] || [ $CHIPQ_ATTEMPT = 2 ] || exit $n"


def members(q, sweep, key="state"):
    return [member[key] for member in q.json("ls", sweep)]


def values(q, *options):
    sweep = q.submit("--hold", *options, "true")
    return [member["values"] for member in members(q, sweep, "member")]


def test_a_grid_runs_as_one_job_whose_lines_are_labelled(q):
    result = q("run", "--sweep=lr=0.1,0.10", "--sweep=seed=1..2", "echo", "{{lr}}/{{seed}}")
    grid = [(lr, seed) for lr in ("0.1", "0.10") for seed in (1, 2)]
    assert result.stdout == "".join(f"[lr={lr} seed={seed}] {lr}/{seed}\n" for lr, seed in grid)
    [sweep] = q.json("ls")
    assert (sweep["state"], sweep["exit_code"], sweep["sweep"]["size"]) == ("succeeded", 0, 4)
    assert len(q("ls").stdout.splitlines()) == 2
    assert q.logs(1) == result.stdout
    assert q.logs("echo[2]") == q.logs(4) == "0.10/1\n"
    assert q.json("status")["jobs"]["succeeded"] == 4
    assert q.submit("true") == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a, b ,no,010,3.10", ["a", "b", "no", "010", "3.10"]),
        ("1..3,10", ["1", "2", "3", "10"]),
        ("08..10", ["08", "09", "10"]),
        ("2..-1", ["2", "1", "0", "-1"]),
        ("0..10:4", ["0", "4", "8"]),
        ("0.1..0.3:0.1", ["0.1", "0.2", "0.3"]),
        ("-0.5..0.5..0.5", ["-0.5", "0", "0.5"]),
        (r"[1\,2],(0),..", ["[1,2]", "(0)", ".."]),
        (r'"",a\,b,1.\.2,../x,C:\dir,k=v', ["", "a,b", "1..2", "../x", r"C:\dir", "k=v"]),
    ],
)
def test_lists_and_ranges(q, text, expected):
    assert [each["v"] for each in values(q, f"--sweep=v={text}")] == expected


@pytest.mark.parametrize(
    "text",
    [
        'model,note\nsmall,"a, ""b"""\nbig,\n',
        '\ufeffmodel,note\r\nsmall,"a, ""b"""\r\n\r\nbig,""',
        '# runs\n\nmodel ; note ;\rsmall ; "a, ""b""" ;\r;;\rbig;;\r',
        'sep=\t\n"model"\t"note"\nsmall\ta, "b"\nbig\t\n',
        ',model,note\n0,small,"a, ""b"""\n1,big,\n',
    ],
)
def test_rows_of_a_csv_file_as_it_is_really_saved_are_crossed_with_lists(q, text):
    q.write({"rows.csv": text})
    assert values(q, "--sweep=rows.csv", "--sweep=seed=1,2") == [
        {"model": model, "note": note, "seed": seed}
        for model, note in [("small", 'a, "b"'), ("big", "")]
        for seed in "12"
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--sweep=a=1,"], "a value missing"),
        (["--sweep=a=1", "--sweep=a=2"], "twice"),
        (["--sweep=job_id=1"], "chipq's own"),
        (["--sweep=a b=1"], "cannot name a parameter"),
        (["--sweep=a=0..1:0"], "needs a step"),
        (["--sweep=a=0.1..0.5"], "needs a step"),
        (["--sweep=a=1e-3..1e-1"], "not a range"),
        (["--sweep=a=0..1:.25"], "not a range"),
        (["--sweep=a=1..10000000000"], "not a range"),
        (["--sweep=a=[0.1, 0.01]"], "leave the brackets out"),
        (["--sweep=a=1..999999999"], "999999999 members"),
        (["--sweep=a=1..1000", "--sweep=b=1..1000"], "1000000 members"),
        (["--sweep=lr"], "NAME=A,B"),
        (["--sweep=short.csv"], "short.csv: line 3: it has no cell for b"),
        (["--sweep=long.csv"], "line 2: '3' has no name"),
        (["--sweep=open.csv"], "quote"),
        (["--sweep=latin.csv"], "UTF-8"),
        (["--sweep=/dev/zero"], "larger than"),
        (["--max-running=2"], "no --sweep"),
    ],
)
def test_what_is_no_grid_is_refused(q, options, words):
    q.write({"short.csv": "a,b\n1,2\n3\n", "long.csv": "a,b\n1,2,3", "open.csv": 'a\n"1\n2'})
    q.write({"latin.csv": b"a\n\xe9\n"})
    assert words in q.refused("submit", *options, "true")
    assert q.json("ls") == []


def test_a_value_stays_text_in_a_script_a_word_and_a_variable(q):
    value = "it's $(touch hit) {{job_id}}"
    script = 'printf "%s|" {{v}} "$v" "$W" $CHIPQ_SWEEP_ID $CHIPQ_SWEEP_INDEX'
    q("run", f"--sweep=v=x,{value}", "--env=W=<{{v}}>", "--shell", script)
    assert q.logs(3) == f"{value}|{value}|<{value}>|1|1|"
    assert not (q.dir / "hit").exists()
    assert "no parameter 'w'" in q("submit", "--sweep=v=1", "echo", "{{w}}{{job_id}}").stderr


@pytest.mark.parametrize(
    "script",
    [
        'printf %s "<{{v}}>"',
        "printf %s '<{{v}}>'",
        "printf %s $'<{{v}}>'",
        'printf %s "<$(printf %s {{v}})>"',
        'printf %s "$(printf %s "<{{v}}>")"',
        "# don't {{v}}\nprintf %s \\<{{v}}\\>",
        ": \\' \"\\\"'\" a#b $((1 << 2)) <<< x\nprintf '<%s>' {{v}}",
        "cat <<END\n<$(printf %s {{v}})>\nEND",
        "cat <<END\n$(:)${none:-}<{{v}}>\nEND",
        'printf "<%s>" "$(case a in a) printf %s {{v}};; esac)"',
        ': "$(echo case a; case a in (a) :;; esac)"; printf %s "<{{v}}>"',
        'printf "<%s>" "${none:-{{v}}}"',
        'printf "<%s>" "${none:-"{{v}}"}"',
        ': "${none:-{{v}}}" ${#none}; printf "<%s>" ${none:-{{v}}}',
        "cat <<END # it's\n<{{v}}>\nEND",
        "cat <<-'END'\n\t<{{v}}>\n\tEND",
        ": <<A <<B\nit's\nA\n\"\nB\nprintf '<%s>' {{v}}",
    ],
)
def test_a_value_stays_text_wherever_it_stands_in_a_script(q, script):
    value = 'it\'s  "a" $(touch hit) `touch hit` \\n } *'
    q.write({"job.json": json.dumps({"command": script, "sweep": {"v": [value]}})})
    q("run", "-f", "job.json")
    assert (q.logs(2).rstrip("\n"), (q.dir / "hit").exists()) == (f"<{value}>", False)


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (["--sweep=RANK=4,8", "true"], "replaces the variable $RANK"),
        (["--sweep=PATH=a,b", "true"], "replaces the variable $PATH"),
        (["--sweep=n=1,2", "--name=x{{n}}", "true"], "stays as it is in --name"),
    ],
)
def test_a_likely_slip_is_warned_of(q, options, told):
    assert told in q("submit", "--hold", *options).stderr


def test_a_plain_sweep_gets_no_warning_and_its_members_are_listed_by_state(q):
    result = q("submit", "--sweep=n=1..3", "--max-running=1", "--shell", "echo {{n}}; sleep 1000")
    assert "warning" not in result.stderr
    until(lambda: members(q, 1)[0] == "running")
    for state, ids in {"running": [2], "queued": [3, 4], "failed": []}.items():
        status, page = call(q.home, "GET", f"/v1/jobs/1/members?state={state}")
        assert (status, [job["id"] for job in page["jobs"]]) == (200, ids)


def test_members_share_a_snapshot_but_no_directory(q):
    q.write({"project/data": "old"})
    script = "cat data; echo {{n}} > data; cp data $CHIPQ_JOB_DIR"
    options = ["--sweep=n=1..3", "--working-dir=project", "--job-dir=out", "--hold"]
    sweep = q.submit(*options, "--shell", script)
    q.write({"project/data": "new"})
    q("release", sweep)
    q("wait", sweep)
    assert q.logs(sweep) == "[n=1] old\n[n=2] old\n[n=3] old\n"
    assert [q.read(f"out/{index}/data") for index in range(3)] == ["1\n", "2\n", "3\n"]
    assert len(list((q.home / "snapshots").iterdir())) == 1
    q("rm", sweep)
    assert [q.read(f"home/work/{sweep + n}/data") for n in (1, 2, 3)] == ["1\n", "2\n", "3\n"]
    q("rm", "--purge", sweep)
    assert [list((q.home / place).iterdir()) for place in ("snapshots", "work", "logs")] == [[]] * 3


def test_the_cap_holds_across_a_restart_and_blocks_nobody(q):
    gates = [q.gate(f"gate{n}") for n in range(4)]
    sweep = q.submit("--sweep=n=0..3", "--max-running=2", "cat", "gate{{n}}")
    until(lambda: members(q, sweep) == ["running"] * 2 + ["queued"] * 2, "two to run")
    q("run", "true")
    assert q.show(sweep)["reason"] == "0 of 4 succeeded, 2 running"
    assert "runs 2 at a time" in q.show(sweep + 4)["reason"]
    assert q("ls").stdout.count("cat") == 1
    q("priority", sweep + 4, 1)
    q.kill_server()
    gates[1].open()
    until(lambda: members(q, sweep) == ["running", "succeeded", "queued", "running"], "the next")
    for n in (0, 2, 3):
        gates[n].open()
    q("wait", sweep)


def test_outcomes_are_tabulated_and_a_retry_runs_only_the_failures(q):
    options = ["--sweep=size=s,l", "--sweep=n=2..3", "--notify=echo $CHIPQ_REASON >> told"]
    result = q("run", *options, "--shell", FAILS_FIRST, code=3)
    assert "2 of 4 succeeded, 2 failed" in result.stderr
    assert "chipq retry 1" in result.stderr
    rows = [line.split() for line in q("show", 1).stdout.splitlines()]
    assert ["n=3", "0", "2", "0", "0", "0"] in rows
    assert ["size=l", "1", "1", "0", "0", "0"] in rows
    assert ["5", "l", "3", "failed"] in [row[:4] for row in rows]
    until(lambda: q.read("told"), "the notification")

    q("retry", 1)
    q("wait", 1)
    assert sorted(q.read("ran").split()) == ["2", "2", "3", "3", "3", "3"]
    until(lambda: q.read("told") == "2 of 4 succeeded, 2 failed\n4 of 4 succeeded\n", "the second")
    assert "no member" in q.refused("retry", 1)
    q("retry", "--force", 2)
    q("wait", 1)
    assert q.read("ran").split().count("2") == 3


def test_each_member_has_its_own_retries_and_an_attempt_is_read_from_those_that_made_it(q):
    q("run", "--sweep=n=2..4", "--retries=1", "--shell", f"echo $CHIPQ_ATTEMPT; {FAILS_FIRST}")
    assert members(q, 1, "retries_used") == [0, 1, 0]
    assert q.logs(1, "--attempt=2") == "[n=3] 2\n"


def test_a_job_follows_a_whole_sweep_and_a_sweep_follows_a_job(q):
    gate = q.gate()
    first = q.submit(*gate.command)
    sweep = q.submit("--after", first, "--sweep=n=1..3", "--shell", FAILS_FIRST)
    one = q.submit("--after", sweep + 1, "true")
    last = q.submit("--after", sweep, "--sweep=m=1..2", "true")
    assert q.show(sweep)["reason"] == "0 of 3 succeeded; waiting for job 1 (cat) to succeed"
    assert q.read("ran") == ""
    gate.open()
    q("wait", one)
    q("wait", last, code=125)
    assert "was to follow job 2" in q("why", last).stdout
    q("retry", sweep, last)
    q("wait", last)


def test_a_stop_ends_all_members_and_fails_what_follows_any(q):
    sweep = q.submit("--sweep=n=1..5", "--max-running=2", *FOREVER)
    follower = q.submit("--after", sweep + 5, "true")
    until(lambda: members(q, sweep)[:2] == ["running"] * 2, "two to run")
    assert "stop it first" in q.refused("rm", sweep)
    assert f"chipq rm {sweep}" in q.refused("rm", sweep + 3)
    assert "is a sweep" in q.refused("exec", sweep, "true")
    assert "is a sweep" in q.refused("cp", f"{sweep}:", "out")
    assert members(q, sweep)[2:] == ["queued"] * 3
    q("stop", sweep)
    assert members(q, sweep) == ["stopped"] * 5
    assert q.states() == ["stopped", "failed"]
    q("wait", sweep, code=128 + signal.SIGTERM)
    q("rm", "--purge", sweep, follower)
    with contextlib.closing(sqlite3.connect(q.home / "queue.db")) as database:
        for table in ("jobs", "attempts", "dependencies", "grids"):
            assert database.execute(f"SELECT * FROM {table}").fetchall() == []


def test_a_held_sweep_lets_its_running_members_finish(q):
    gate = q.gate()
    sweep = q.submit("--sweep=n=1..3", "--cpus=8", "--shell", f"[ $n != 1 ] || {gate.script}")
    q.await_state(sweep + 1, "running")
    q("hold", sweep)
    assert q.show(sweep)["reason"] == "0 of 3 succeeded, 1 running; the rest are held"
    gate.open()
    q.await_reason(sweep, "1 of 3 succeeded; held")
    q("run", "true")
    q("hold", sweep + 2)
    q("release", sweep)
    until(lambda: members(q, sweep) == ["succeeded", "queued", "succeeded"], "the last")
    q("release", sweep + 2)
    q("wait", sweep)


def test_an_interrupt_stops_the_whole_sweep(q):
    run = q.start("run", "--sweep=n=1..3", "--hosts=2", "--shell", "echo up; sleep 100000")
    assert run.stdout.readline().startswith("[n=1] [rank ")
    run.send_signal(signal.SIGINT)
    assert run.wait() == 128 + signal.SIGTERM
    assert members(q, 1) == ["stopped"] * 3


def test_a_preempted_member_keeps_its_turn_and_is_followed_through_a_restart(q):
    gate = q.gate()
    waits = f"case $n$CHIPQ_ATTEMPT in 11) sleep 100000;; 21) {gate.script};; esac"
    script = f"echo $CHIPQ_ATTEMPT; {waits}"
    run = q.start("run", "--sweep=n=1..3", "--max-running=1", "--shell", script)
    assert run.stdout.readline() == "[n=1] 1\n"
    os.kill(*q.supervisors(2, "rank"), signal.SIGTERM)
    assert [run.stdout.readline() for _ in range(2)] == ["[n=1] 2\n", "[n=2] 1\n"]
    q.kill_server()
    gate.open()
    q("wait", 1)
    assert (run.stdout.read(), run.wait()) == ("[n=3] 1\n", 0)


def test_a_rehearsal_and_the_doctor_look_at_the_first_member(q):
    plan = json.loads(q("run", "--dry-run", "--json", "--sweep=p=echo,x", "{{p}}").stdout)
    assert (plan["members"], plan["ranks"][0]["argv"]) == (2, ["echo"])
    q("doctor", "--sweep=p=echo,x", "{{p}}")
    assert q.json("ls") == []


def test_ten_thousand_members_are_one_row_and_come_in_pages(q):
    sweep = q.submit("--hold", "--sweep=a=1..100", "--sweep=b=1..100", "true")
    q.kill_server()
    assert [job["sweep"]["counts"]["queued"] for job in q.json("ls")] == [10_000]
    assert q.show(sweep + 10_000)["member"] == {
        "sweep": sweep,
        "index": 9999,
        "values": {"a": "100", "b": "100"},
    }
    assert len(q("ls", sweep).stdout.splitlines()) == 10_001
    assert "9950 more" in q("show", sweep).stdout
