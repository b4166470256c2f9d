"""A sweep's copies of its work tree, and the links that lead from a copy to the original."""

import os
import re
from pathlib import Path

import pytest
from harness import ENVIRONMENTS, PYTHON, until
from projects import Project

LARGE = bytes(11 << 20)
UV = ENVIRONMENTS / "torch/bin/uv"


def member_logs(q, sweep):
    q("wait", sweep)
    return [q.logs(sweep + 1 + n) for n in range(q.show(sweep)["sweep"]["size"])]


def test_a_sweep_runs_the_code_as_submitted_unless_it_is_in_place(q):
    p = Project(q, {"train.sh": "echo main"})
    p.write({"extra": " new"})
    script = ["--hold", "--sweep=a=1,2", "--shell", "sh train.sh; ls"]
    copied, in_place = p.submit(*script), p.submit("--in-place", *script)
    p.git("checkout", "-qb", "other")
    p.commit({"train.sh": "echo other", "later": ""})
    q("release", copied, in_place)
    assert member_logs(q, copied) == ["main\nextra\ntrain.sh\n"] * 2
    assert member_logs(q, in_place) == ["other\nextra\nlater\ntrain.sh\n"] * 2
    assert "changed since submission" in q("show", in_place + 1).stdout


def test_all_that_a_member_could_read_in_place_is_there(q):
    tracked = {".gitignore": "data/\n*.pt\n", ".chipqignore": "docs\n", "docs/a": "docs "}
    p = Project(q, tracked | {"exp/run": "", "weights": LARGE, "data/x": "data ", "m.pt": "m "})
    p.write({".env": "key ", "__pycache__/a.pyc": ""} | {f"raw/{n}": "raw " for n in range(1000)})
    q.write({"lab/shared/x": "beside ", "top": "above"})
    os.mkfifo(p.dir / "pipe")
    script = """cat ../data/x ../m.pt ../docs/a ../.env ../raw/7 ../../shared/x ../../../top
        test -p ../pipe; test -s ../weights"""
    sweep = p.submit("--sweep=a=1", "--shell", script, cwd=p.dir / "exp")
    assert member_logs(q, sweep) == ["data m docs key raw beside above"]
    top = Path(q.show(sweep + 1)["directory"]).parent
    links = sorted(path.name for path in top.iterdir() if path.is_symlink())
    assert links == [".env", "data", "m.pt", "pipe", "raw", "weights"]
    assert not (top / "__pycache__").exists()


def test_the_limit_on_snapshots_does_not_stop_a_sweep(q):
    q.configure(snapshot_limit="1M")
    p = Project(q, {f"table{n}": bytes(500_000) for n in range(4)})
    sweep = p.submit("--sweep=a=1", "--shell", "cat table* | wc -c")
    assert member_logs(q, sweep) == ["2000000\n"]


def test_members_get_what_their_prerequisite_has_made(q):
    p = Project(q, {".gitignore": "data/\n"})
    prepare = "mkdir data ../cache; echo 1 > data/x; echo 2 > vocabulary; echo 3 > ../cache/x"
    first = p.submit("--hold", "--shell", prepare)
    sweep = p.submit("--after", first, "--sweep=a=1", "cat", "data/x", "vocabulary", "../cache/x")
    q("release", first)
    assert member_logs(q, sweep) == ["1\n2\n3\n"]


def test_what_a_member_writes_is_its_own_and_no_deletion_follows_a_link(q):
    rules = "data/\n.cache/\nenv/\nlogs/\n"
    kept = {"data/x": "", ".cache/x": "", "env/pyvenv.cfg": "", "env/bin/python": "", "logs/0": ""}
    p = Project(q, {".gitignore": rules, "a.py": "", "big": LARGE} | kept)
    q.write({"lab/beside/x": "kept"})
    script = "echo {{a}} > model; echo {{a}} > logs/{{a}}; ln -s ../beside mine"
    told = p("run", "--sweep=a=1,2", "--shell", script).stderr
    places = [Path(q.show(job)["directory"]) for job in (2, 3)]
    assert f"job 2's in {places[0]}." in told
    assert re.search(r"reach the original: .*\blogs\b", told)
    assert [q("cp", f"{job}:model", "-").stdout for job in (2, 3)] == ["1\n", "2\n"]
    assert q("cp", "3:logs/2", "-").stdout == q.read("lab/p/logs/2") == "2\n"
    assert not (p.dir / "model").exists()

    before = p.contents()
    q("rm", 1)
    left = [Path(top, name) for top, a, b in os.walk(q.home / "work/2") for name in a + b]
    assert sorted(path.name for path in left) == ["lab", "mine", "model", "p"]
    q("rm", "--purge", 1)
    assert list((q.home / "work").iterdir()) == []
    assert (p.contents(), q.read("lab/beside/x")) == (before, "kept")


def test_a_sweep_from_outside_the_code_runs_in_place(q):
    p = Project(q, {".gitignore": "scratch/\n", "scratch/a": ""})
    told = p("run", "--sweep=a=1", "touch", "here", cwd=p.dir / "scratch").stderr
    assert "runs in place" in told
    q("run", "--sweep=a=1", "touch", "here")
    assert (p.dir / "scratch/here").exists() and (q.dir / "here").exists()


def test_a_members_copy_is_ready_before_its_turn(q):
    p = Project(q, {"a": ""})
    gate = q.gate()
    sweep = p.submit("--sweep=a=1..3", "--max-running=1", *gate.command)
    for member in (sweep + 1, sweep + 2):
        q.await_state(member, "running")
        until((q.home / f"work/{member + 1}").exists, "the next member's copy")
        gate.open()
    gate.open()
    q("wait", sweep)


def test_ignored_links_are_there_and_link_adds_more(q):
    p = Project(q, {".gitignore": "store\ndata\n", "data/train/x": "x ", "data/test/y": ""})
    q.write({"disk/z": "z"})
    (p.dir / "store").symlink_to("../../disk")
    script = "ls data; cat data/train/x store/z"
    told = p("run", "--working-dir=.", "--link=data/train", "--shell", script)
    assert told.stdout == "train\nx z" and "warning" not in told.stderr
    p("run", "--working-dir=.", "--link", p.dir / "data/", "cat", "data/test/y")
    for path in ("..", "../../disk", ".git", "."):
        assert "is not among the files" in q.refused(
            "submit", "--working-dir", p.dir, "--link", path, "true"
        )
    assert "No such file" in q.refused("submit", "--working-dir", p.dir, "--link=absent", "true")


@pytest.mark.parametrize(
    "command, path",
    [
        ([PYTHON, "-c", "open('data/x')"], "data"),
        ([PYTHON, "-c", "import os; open(os.path.abspath('data/x'))"], "data"),
        ([PYTHON, "-c", "import conf.local"], "conf/local.py"),
        (["cat", "./data/x"], "data"),
        (["data/tool"], "data"),
    ],
)
def test_a_job_that_lacks_a_file_is_told_the_cure(q, command, path):
    files = {".gitignore": "data\nlocal.py\n", "data/x": "", "conf/a": "", "conf/local.py": ""}
    p = Project(q, files | {"data/tool": "#!/bin/sh\n"})
    (p.dir / "data/tool").chmod(0o755)
    told = p("run", "--working-dir=.", *command, code=None).stderr
    assert f"cause: {path} was left out" in told
    p("run", "--working-dir=.", *re.search(r"`(--link .*?)`", told)[1].split(), *command)


def test_a_file_that_the_original_lacks_too_is_not_blamed_on_the_copy(q):
    p = Project(q, {".gitignore": "data\n", "data/x": ""})
    for path in ("/absent/data/x", "metadata/x"):
        job = p.submit("--working-dir=.", PYTHON, "-c", f"print('no data yet'); open('{path}')")
        assert q.ended(job)["diagnosis"] is None


def run_both_ways(p, *commands, **options):
    """Each must print the submitted version of the package, and leave the original as it is."""
    q = p.q
    script = ["--hold", "--shell", "; ".join(commands)]
    job = p.submit("--working-dir=.", *script, **options)
    sweep = p.submit("--sweep=a=1,2", *script, **options)
    [source] = p.dir.glob("**/pkg/__init__.py")
    source.write_text("def main(): print('edited')")
    before = p.contents()
    q("release", job, sweep)
    q("wait", job)
    assert [q.logs(job), *member_logs(q, sweep)] == ["submitted\n" * len(commands)] * 3
    assert p.contents().items() >= before.items()
    assert not [path for path in (q.home / "work").glob("**/.venv") if not path.is_symlink()]


PACKAGE = "def main(): print('submitted')"
CALL = {"tools/train.py": "import pkg; pkg.main()"}


@pytest.mark.parametrize("place", ["src/pkg", "pkg"])
def test_an_editable_install_imports_the_copy(q, place):
    metadata = """[project]\nname = "pkg"\nversion = "1"\nscripts = {train = "pkg:main"}\n"""
    files = {"pyproject.toml": metadata, f"{place}/__init__.py": PACKAGE, **CALL}
    p = Project(q, files | {".gitignore": ".venv\n*.egg-info\n"})
    p.run(PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", ".venv")
    offline = ["--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check"]
    p.run(".venv/bin/python", "-m", "pip", "install", *offline, "-e", ".")
    run_both_ways(p, ".venv/bin/python tools/train.py", ".venv/bin/train")


@pytest.mark.frameworks
@pytest.mark.skipif(not UV.exists(), reason="needs uv")
def test_uv_runs_the_copy_in_the_projects_environment(q):
    env = {"PATH": f"{q.env['PATH']}:{UV.parent}", "UV_OFFLINE": "1", "UV_PYTHON": PYTHON}
    p = Project(q, CALL)
    p.run(UV, "init", "--package", "--name=pkg", env=q.env | env)
    p.write({"src/pkg/__init__.py": PACKAGE})
    p.run(UV, "sync", env=q.env | env)
    run_both_ways(p, "uv run tools/train.py", "uv run pkg", ".venv/bin/pkg", env=env)

    before = p.contents()
    p("run", "--working-dir=.", "--setup=uv sync", "uv", "run", "pkg", env=env)
    assert p.contents() == before
