"""What `ls` and `logs` show of several jobs, and the JSON of a refusal."""

import json

import pytest
from harness import PYTHON

BARS = """
import sys
for epoch in range(30):
    steps = "".join(f"\\repoch {epoch}: step {step}" for step in range(10001))
    sys.stdout.write(f"{steps}\\nloss {epoch}\\r\\n")
sys.stdout.write("\\rsaving 1\\rsaving 2")
"""


def test_ls_tells_runs_of_one_script_apart(q):
    q.write({"train.py": ""})
    for options in ("--lr 0.1 --wd 0", "--lr 0 --wd 0.1", "--lr 0.1 --wd 0 --amp"):
        q("run", "sh", "train.py", "--data", "cifar", *options.split())
    heading, *rows = q("ls").stdout.splitlines()
    assert heading.split()[-2:] == ["SUBMITTED", "ARGUMENTS"]
    differences = [row[heading.index("ARGUMENTS") :] for row in rows]
    assert differences == ["--lr 0.1 --wd 0", "--lr 0 --wd 0.1", "--lr 0.1 --wd 0 --amp"]
    q("run", "false", code=1)
    table = q("ls").stdout
    assert "exited with code 1" in table and "code 0" not in table and "POOL" not in table
    q.configure_pool("hpc", {"engine": "slurm"})
    q.submit("--hold", "--pool=hpc", "true")
    heading, *rows = q("ls").stdout.splitlines()
    assert [row[heading.index("POOL") :].split()[0] for row in rows] == ["local"] * 4 + ["hpc"]


def test_logs_without_a_job_is_of_the_last(q):
    assert "you have no job" in q.refused("logs")
    q("run", "echo", "one")
    q("run", "--sweep=n=1,2", "echo", "{{n}}")
    assert q("logs").stdout == "[n=1] 1\n[n=2] 2\n"
    q("rm", 2)
    assert q("logs", "-f").stdout == "one\n"


def test_a_tail_leaves_out_what_was_drawn_over(q):
    whole = q("run", PYTHON, "-c", BARS, text=False).stdout
    shown = "".join(f"epoch {n}: step 10000\nloss {n}\r\n" for n in (28, 29)) + "saving 2"
    assert q("logs", "--tail=5", 1, text=False).stdout == shown.encode()
    assert q("logs", 1, text=False).stdout == whole


def test_a_bar_below_another_is_one_line_of_a_tail(q):
    """The bytes are those of tqdm's second bar."""
    script = "echo old; echo loss; printf '\\repoch 1'; printf '\\n\\rbatch %s\\033[A' $(seq 30000)"
    q("run", "--shell", f"echo older; {script}; false", code=1)
    assert q("logs", "--tail=4", 1, text=False).stdout == b"old\nloss\nepoch 1\nbatch 30000\033[A"
    assert q.json("why", 1)["last_lines"][-1].startswith("batch 30000")


def test_a_job_is_named_for_what_its_wrappers_run(q):
    for line, name in {
        "uv run --extra gpu train --lr 1": "train",
        "uv run python -m pdb -m curve.train": "curve.train",
        "python3 -m torch.distributed.run --nnodes 1 fit.py": "fit.py",
        "python3 -m pytest -m slow": "pytest",
        "env A=1 nice -n 5 conda run -n lab ./bin/fit": "fit",
        "uv sync": "uv",
        "python3 -c pass": "python3",
        "env -0": "env",
        "git commit -m done": "git",
    }.items():
        assert q.show(q.submit("--hold", *line.split()))["name"] == name, line
    assert q.show(q.submit("--hold", "--shell", "SEED=1 poetry run fit | tee log"))["name"] == "fit"


def test_a_tail_has_every_byte_of_long_and_many_lines(q):
    script = "seq 50000; head -c 200000 /dev/zero; echo; seq 50000 | sed 's/^/old\\r/'"
    whole = q("run", "--shell", script, text=False).stdout
    assert q("logs", "--tail=999999", 1, text=False).stdout == whole.replace(b"old\r", b"")


@pytest.mark.parametrize("restarts", [False, True])
def test_following_a_sweep_shows_all_members_that_run(q, restarts):
    gates = {n: q.gate(f"gate{n}") for n in (1, 2, 3)}
    script = "echo old; echo up; cat gate{{n}}; echo down; exit $(( {{n}} == 2 ))"
    sweep = q.submit("--sweep=n=1..3", "--max-running=2", "--shell", script)
    for member in (2, 3):
        q.await_log(member, "up")
    logs = q.start("logs", "-f", "--tail=1", sweep)

    def read(count):
        return sorted(logs.stdout.readline().rstrip() for _ in range(count))

    assert read(2) == ["[n=1] up", "[n=2] up"]
    gates[2].open()
    assert read(3) == ["[n=2] down", "[n=3] old", "[n=3] up"]
    if restarts:
        q.kill_server()
    gates[3].open()
    assert read(1) == ["[n=3] down"]
    q("retry", 3)
    assert read(2) == ["[n=2] old", "[n=2] up"]
    gates[1].open()
    gates[2].open()
    assert sorted(logs.stdout.read().splitlines()) == ["[n=1] down", "[n=2] down"]
    assert logs.wait() == 0
    told = logs.stderr.read()
    assert "job 3 (n=2) failed" in told and "2 of 3 succeeded" in told


def test_following_a_sweep_that_has_ended_names_members_and_ranks(q):
    q("run", "--sweep=n=1,2", "--hosts=2", "printf", "{{n}}")
    lines = [f"[n={n}] [rank {rank}] {n}" for n in (1, 2) for rank in (0, 1)]
    assert q.logs(1, "-f").splitlines() == lines
    assert q.logs(1, "-f", "--rank=1") == "[n=1] 1\n[n=2] 2\n"


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("show --json 7", "not_found"),
        ("submit --json --cpus 9 true", "invalid"),
        ("submit --memory 4X --json true", "invalid"),
        ("ls --frobnicate --json", "invalid"),
    ],
)
def test_a_refusal_is_json_when_that_was_asked_for(q, words, code):
    result = q(*words.split(), code=125)
    error = json.loads(result.stdout)["error"]
    assert error["code"] == code
    assert result.stderr == f"chipq: {error['message']}\n  hint: {error['remedy']}\n"


def test_the_json_option_of_a_jobs_command_is_not_chipqs(q):
    q.refused("submit", "--memory", "4X", "echo", "--json")
    q.refused("submit", "--cpus=9", "--", "echo", "--json")


def test_stopping_the_server_names_the_way_to_pause(q):
    q("ls")
    assert "`chipq drain`" in q("server", "stop").stderr
