"""The tutorial, typed line by line into a real shell, with the real git and uv."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ENVIRONMENTS, PYTHON, ROOT
from interactive import Session

from manual import markdown

UV = ENVIRONMENTS / "torch/bin/uv"
LINES = [
    line
    for page, script in markdown.blocks("sh")
    if page == markdown.TUTORIAL
    for line in script.splitlines()
]
PROMPT = " is the status> "
CTRL_C = "\x03"
# For each line that needs its user, in order: what is awaited, and what is then typed.
DIALOGUES = [
    (
        "-m pdb",
        [
            ("(Pdb) ", "b curve/model.py:24\n"),
            ("(Pdb) ", "c\n"),
            ("(Pdb) ", "p len(batch)\n"),
            ("32\r\n(Pdb) ", "q\n"),
        ],
    ),
    ("logs -f long", [("step 150 loss", CTRL_C)]),
    ("logs -f long", [("displaced", ""), ("from step", CTRL_C)]),
    ("rm --purge", [("[y/N]", "y\n")]),
]


def open_shell(q):
    q.write({".gitconfig": "[user]\nname = test\nemail = test@localhost\n"})
    (q.dir / "examples").symlink_to(ROOT / "examples")
    (q.dir / "bin").mkdir()
    for program in (UV, BUILD / "chipq"):
        (q.dir / "bin" / program.name).symlink_to(program)
    env = {"PATH": f"{q.dir}/bin:{q.env['PATH']}", "PS1": f"$?{PROMPT}", "GIT_PAGER": "cat"}
    env |= {"UV_OFFLINE": "1", "UV_PYTHON": PYTHON}
    chipq, q.chipq = q.chipq, "bash"
    shell = Session(q, "--norc", "--noediting", "-i", **env)
    q.chipq = chipq
    shell.expect(PROMPT)
    return shell


def type_all(shell):
    """Returns each line with what the terminal has shown for it."""
    dialogues, shown = list(DIALOGUES), []
    for line in LINES:
        dialogue = dialogues.pop(0)[1] if dialogues and dialogues[0][0] in line else []
        text = ""
        shell.type(line + "\n")
        for awaited, keys in dialogue:
            shell.expect(awaited)
            before, _, shell.text = shell.text.partition(awaited)
            text += before + awaited
            if keys:
                shell.type(keys)
        shell.expect(PROMPT)
        text += shell.text
        status = 130 if dialogue and dialogue[-1][1] == CTRL_C else 0
        assert re.search(r"(\d+)" + PROMPT, text)[1] == str(status), text
        shown.append((line, text.replace("\r", "")))
    assert dialogues == []
    return shown


@pytest.mark.frameworks
@pytest.mark.skipif(not UV.exists(), reason="needs uv from conda-forge")
def test_a_week_of_work(q):
    with open_shell(q) as shell:
        q.home = q.dir / "practice"
        q.env["CHIPQ_HOME"] = str(q.home)
        shown = type_all(shell)
    project = q.dir / "curve"

    def said(start):
        return next(text for line, text in shown if line.startswith(start))

    def git(*args):
        return subprocess.check_output(["git", *args], cwd=project, text=True).strip()

    assert re.findall(r"degree \d", said("chipq logs lr")) == ["degree 3"] * 3
    assert f"commit {git('rev-parse', 'main')[:12]} on main" in said("chipq show")
    losses = [float(q.logs(f"lr[{at}]").split("loss ")[-1].split()[0]) for at in range(3)]
    assert min(losses) == losses[2]

    long, urgent = q.show("long"), q.show("urgent")
    first, second = (q.logs("long", "--attempt", number).splitlines() for number in (1, 2))
    assert first[0] == "degree 3, from step 100"
    assert second[0] == f"degree 3, from step {first[-1].removeprefix('saved at step ')}"
    assert "displaced" in long["attempts"][0]["reason"]
    assert (len(long["attempts"]), long["retries_used"], long["state"]) == (2, 0, "stopped")
    assert (long["code"]["branch"], urgent["code"]["branch"]) == ("main", "idea")
    assert "degree 11" in said("chipq run --name urgent")

    best = json.loads(q.read("best.json"))
    loss, step = re.search(r"test loss (\S+) at step (\d+)", said("chipq wait score")).groups()
    assert (float(loss) < 0.05, int(step)) == (True, best["step"])

    assert "the loss has diverged" in said("chipq wait wild")
    wild = re.search(r"^(\d+)$", said("chipq submit --name wild"), re.M)[1]
    assert "wild" in said("chipq du") and "wild" not in said("chipq ls")
    assert not (Path(urgent["job_dir"]).parent / wild).exists()
    assert Path(urgent["job_dir"], "model.json").exists()
    assert git("status", "--porcelain") == ""
    assert sorted(path.name for path in (project / "data").iterdir()) == ["test.json", "train.json"]
    environments = [path for path in q.dir.rglob("pyvenv.cfg") if "cache" not in str(path)]
    assert environments == [project / ".venv/pyvenv.cfg"]
