"""A sweep's copies of its work tree, and the links that lead from a copy to the original."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import ENVIRONMENTS, FOREVER, PYTHON, until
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
    assert links == [".env", "data", "pipe", "raw", "weights"]
    assert not (top / "__pycache__").exists()


def test_an_ignored_script_runs_the_copys_code(q):
    climb = "import sys; sys.path.append(sys.path[0] + '/../..'); import lib"
    scripts = {"local.py": "import lib", "scratch/a/try.py": climb, "scratch/data/x": ""}
    p = Project(q, {".gitignore": "local.py\nscratch/\n", "lib.py": "print('old')", **scripts})
    p.write({"run.sh": f"{PYTHON} local.py; {PYTHON} scratch/a/try.py; test -L scratch/data"})
    sweep = p.submit("--hold", "--sweep=a=1", "sh", "run.sh")
    p.write({"lib.py": "print('edited')"})
    q("release", sweep)
    assert member_logs(q, sweep) == ["old\nold\n"]


def test_a_link_among_earlier_outputs_still_leads_out_of_the_work_tree(q):
    p = Project(q, {".gitignore": "ckpt\n", "ckpt/a": ""}, "deep/in/lab/p")
    q.write({"disk/model": "weights"})
    (p.dir / "ckpt/best").symlink_to("../../../../../disk/model")
    assert member_logs(q, p.submit("--sweep=a=1", "cat", "ckpt/best")) == ["weights"]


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


def test_a_member_gets_data_that_appears_after_its_copy_was_made(q):
    p = Project(q, {".gitignore": "data\nlabels\n", "a/b/c": ""})
    q.counts(slot=1)
    gate = q.gate()
    q.submit("--resource=slot=1", *gate.command)
    sweep = p.submit("--resource=slot=1", "--sweep=a=1", "cat", "data/x", "a/b/labels")
    until((q.home / f"work/{sweep + 1}").exists, "the member's copy")
    p.write({"data/x": "x "})
    gate.open()
    q("wait", sweep, code=1)
    assert q.logs(sweep + 1).startswith("x cat:")
    p.write({"a/b/labels": "labels"})
    q("retry", sweep)
    q("wait", sweep)
    assert q.logs(sweep + 1, "--attempt=2") == "x labels"


def test_a_member_reads_the_outputs_that_are_there_when_it_starts(q):
    old = {"a/b/ckpt/best": "old ", "a/b/ckpt/1": "", "a/b/ckpt/2": LARGE, "a/b/ckpt/mine": ""}
    p = Project(q, {".gitignore": "ckpt\n", "a/b/c": "", **old})
    for folder in (p.dir.parent, p.dir, p.dir / "a"):
        os.utime(folder, (0, 0))
    q.counts(slot=1)
    gate = q.gate()
    q.submit("--resource=slot=1", *gate.command)
    script = "cd a/b/ckpt; cat best mine; echo *; printf 'own ' > mine; false"
    sweep = p.submit("--resource=slot=1", "--sweep=a=1", "--shell", script)
    until((q.home / f"work/{sweep + 1}").exists, "the member's copy")
    p.write({"a/b/ckpt/best": "new ", "a/b/ckpt/3": ""})
    for name in "12":
        (p.dir / "a/b/ckpt" / name).unlink()
    gate.open()
    q("wait", sweep, code=1)
    assert q.logs(sweep + 1) == "new 3 best mine\n"
    p.write({"a/b/ckpt/best": "newer ", "a/b/ckpt/mine": "theirs "})
    q("retry", sweep)
    q("wait", sweep, code=1)
    assert q.logs(sweep + 1, "--attempt=2") == "newer own 3 best mine\n"


def files_in(top):
    return sorted(
        str(Path(at, name).relative_to(top)) for at, _, names in os.walk(top) for name in names
    )


def test_what_a_member_writes_is_its_own_and_what_is_linked_is_shared(q):
    earlier = {"outputs/model": "0", "outputs/old/x": "old", "last.pt": "0", "logs/.gitkeep": ""}
    rules = "data/\noutputs/\n*.pt\nlogs/*\n!.gitkeep\nwandb\n"
    p = Project(q, {".gitignore": rules, "data/x": "", "logs/0": "", "wandb/a": "", **earlier})
    (p.dir / "outputs/latest").symlink_to("model")
    before = p.contents()
    own = ["new", "outputs/latest", "outputs/old/y", "last.pt", "logs/0"]
    script = (
        f"cat outputs/old/x outputs/model; echo {{{{a}}}} | tee data/$a wandb/$a {' '.join(own)}"
    )
    told = p("run", "--sweep=a=1,2", "--link=wandb", "--shell", script).stderr
    assert member_logs(q, 1) == ["old01\n", "old02\n"]
    assert f"job 2's in {q.show(2)['directory']}." in told
    assert "reach the original: data, wandb\n" in told
    for path in [*own, "outputs/model"]:
        assert [q("cp", f"{job}:{path}", "-").stdout for job in (2, 3)] == ["1\n", "2\n"]
    assert q("cp", "3:data/2", "-").stdout == "2\n"
    shared = {f"{top}/{n}": b"%d\n" % n for top in ("data", "wandb") for n in (1, 2)}
    assert p.contents() == before | shared

    q("rm", 1)
    left = ["last.pt", "logs/0", "new", "outputs/model", "outputs/old/y"]
    assert files_in(q.home / "work/2") == [f"lab/p/{path}" for path in left]


def test_large_outputs_and_job_directories_are_linked(q):
    many = {f"results/all/{n}": "" for n in range(2001)}
    p = Project(q, {".gitignore": "results\nruns\n", "results/big": LARGE, "runs/x": "", **many})
    script = "test -L results/big; test -L results/all; touch results/mine runs/0/mine"
    told = p("run", "--sweep=a=1", "--job-dir=runs", "--shell", script).stderr
    assert re.search("warning: .* may replace your file.*: results\n", told)
    assert (p.dir / "runs/0/mine").exists() and not (p.dir / "results/mine").exists()


def test_a_small_folder_of_outputs_is_a_members_own_or_else_it_is_warned(q):
    rules = "wandb\nresults\n*.pt\n"
    p = Project(q, {".gitignore": rules, "results/a/score": "kept"})
    p.write({f"wandb/{n}": "" for n in range(1999)})
    told = p("run", "--sweep=a=1", "--shell", "echo lost > results/a/score").stderr
    assert (p.dir / "results/a/score").read_text() == "kept"
    assert re.search("may replace your file.*: wandb\n", told)
    p.write({f"{n}.pt": bytes(9 << 20) for n in range(4)})
    assert re.search(r"may replace your file.*3\.pt", p("run", "--sweep=a=1", "true").stderr)


@pytest.mark.parametrize("how", ["rm", "purge", "retention", "again"])
def test_no_deletion_follows_a_link(q, how):
    rules = "data/\n.cache/\nenv/\nlogs/\n"
    kept = {"data/x": "", ".cache/x": "", "env/pyvenv.cfg": "", "env/bin/python": ""}
    p = Project(q, {".gitignore": rules, "a.py": "", "big": LARGE, "logs/big": LARGE} | kept)
    q.write({"lab/beside/x": "kept"})
    before = p.contents()
    script = "touch model; ln -s ../beside mine; mkdir __pycache__; ln -s ../data __pycache__/x"
    if how == "again":
        # A copy that no attempt has used is deleted and made anew by the next server.
        q.counts(slot=1)
        first = q.submit("--resource=slot=1", *FOREVER)
        q.await_state(first, "running")
        sweep = p.submit("--resource=slot=1", "--sweep=a=1", "--shell", script)
        until((q.home / f"work/{sweep + 1}").exists, "the member's copy")
        q("server", "stop")
        q("stop", first)
        q("wait", sweep)
    else:
        p("run", "--sweep=a=1", "--shell", script)
    if how == "rm":
        q("rm", 1)
        assert files_in(q.home / "work/2") == ["lab/p/mine", "lab/p/model"]
    elif how != "again":
        if how == "purge":
            q("rm", "--purge", 1)
        else:
            q.config["retention"] = {"age": "1s", "purge": True}
            q.configure()
            q("status")
        until(lambda: not any((q.home / "work").iterdir()), "the copy to go")
    until(lambda: not any((q.home / "trash").iterdir()), "the trash to be emptied")
    assert (p.contents(), q.read("lab/beside/x")) == (before, "kept")


def test_a_sweep_runs_in_a_linked_work_tree_with_a_submodule(q):
    library = Project(q, {"lib.sh": "echo lib", ".gitignore": "built\nlogs\n"}, "library")
    p = Project(
        q, {"train.sh": "sh lib/lib.sh; cat lib/built lib/logs/x; git describe --always --dirty"}
    )
    local = ["-c", "protocol.file.allow=always", "submodule"]
    p.git(*local, "add", "-q", library.dir, "lib")
    p.commit()
    side = q.dir / "side"
    p.git("worktree", "add", "-qb", "side", side)
    p.git(*local, "update", "-q", "--init", cwd=side)
    q.write({"side/lib/built": "built ", "side/lib/logs/x": "log "})
    sweep = p.submit("--hold", "--sweep=a=1", "sh", "train.sh", cwd=side)
    expected = p.run("sh", "train.sh", cwd=side)
    q.write({"side/lib/lib.sh": "echo edited"})
    q("release", sweep)
    assert member_logs(q, sweep) == [expected + "\n"]


def test_a_sweep_runs_before_the_first_commit(q):
    q.write({"p/staged": "old ", "p/new": "old "})
    subprocess.run("git init -q; git add staged", shell=True, cwd=q.dir / "p", check=True)
    script = """cat staged new; echo ${CHIPQ_GIT_COMMIT-none}
        git rev-parse --show-toplevel; git status -s"""
    told = q("submit", "--hold", "--sweep=a=1", "--shell", script, cwd=q.dir / "p")
    assert "warning: git" not in told.stderr
    q.write({"p/staged": "edited", "p/new": "edited"})
    q("release", 1)
    assert member_logs(q, 1) == [f"old old none\n{q.show(2)['directory']}\nA  staged\n?? new\n"]


@pytest.mark.parametrize("code", ["same", "current"])
def test_a_resumed_member_starts_with_what_it_wrote(q, code):
    p = Project(
        q, {".gitignore": "ckpt\nstate\n", "ckpt/last": "debug\n", "exp/train.sh": "echo v1"}
    )
    save = """echo $a > ../ckpt/last; mkdir ../state ../empty; echo $a > ../state/x
        touch -d @1000 ../state/x; ln -s $PWD/../state/x ../link; ln -s ${PWD%/*}/state/x ../best"""
    p("run", "--sweep=a=1,2", "--shell", save, cwd=p.dir / "exp")
    p.write({"exp/train.sh": "echo v2", "state/x": "mine"})
    before = p.contents()
    # Its copy stands for more directories than the old one did.
    load = """sh train.sh; cat ../ckpt/last ../best; stat -c %Y ../state/x; ls -d ../empty
        echo more | tee ../best ../link ../ckpt/last; test -d ../../../"""
    job = int(q("rerun", 3, "--resume", "--hold", f"--code={code}", "--shell", "--", load).stdout)
    assert f"job {job}" in q.refused("rm", "--purge", 1)
    q("release", job)
    q("wait", job)
    assert q.logs(job) == f"{'v1' if code == 'same' else 'v2'}\n2\n2\n1000\n../empty\nmore\n"
    old = Path(q.show(3)["directory"]).parent
    assert (old / "state/x").read_text() == (old / "ckpt/last").read_text() == "2\n"
    assert p.contents() == before


def test_a_job_is_resumed_after_the_old_one_was_removed(q):
    p = Project(q, {"train.sh": "echo v1; touch saved"})
    p("run", "--working-dir=.", "--job-dir", q.dir / "runs", "sh", "train.sh")
    p.write({"train.sh": "echo v2; ls saved"})
    job = int(q("rerun", 1, "--resume", "--hold", "--code=current").stdout)
    assert f"job {job}" in q.refused("rm", "--purge", 1)
    q("rm", 1)
    q("release", job)
    q("wait", job)
    assert q.logs(job) == "v2\nsaved\n"
    q("rm", job)
    assert list((q.home / "snapshots").iterdir()) == []


def test_a_sweep_from_outside_the_code_runs_in_place(q):
    p = Project(q, {".gitignore": "scratch/\n", "scratch/a": ""})
    told = p("run", "--sweep=a=1", "touch", "here", cwd=p.dir / "scratch").stderr
    assert "runs in place" in told
    q("run", "--sweep=a=1", "touch", "here")
    assert (p.dir / "scratch/here").exists() and (q.dir / "here").exists()


def test_a_members_copy_is_ready_before_its_turn(q):
    p = Project(q, {"a": ""})
    gates = [q.gate(f"gate{n}") for n in range(3)]
    sweep = p.submit("--sweep=a=0..2", "--max-running=1", "cat", q.dir / "gate{{a}}")
    for member, gate in enumerate(gates[:2], sweep + 1):
        q.await_state(member, "running")
        until((q.home / f"work/{member + 1}").exists, "the next member's copy")
        gate.open()
    gates[2].open()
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


def test_a_job_that_lacks_what_is_beside_its_directory_is_told_so(q):
    q.write({"p/a": "", "data/x": ""})
    told = q("run", "--working-dir=p", "cat", "../data/x", code=1).stderr
    assert "cause: ../data is beside the directory" in told and "absolute path" in told


def test_a_file_that_the_original_lacks_too_is_not_blamed_on_the_copy(q):
    p = Project(q, {".gitignore": "data\n", "data/x": ""})
    for path in ("/absent/data/x", "metadata/x", "../data/x"):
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
    assert any(p.dir.glob(".venv/**/__editable__*finder.py")) == (place == "pkg")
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
    p.write({"setup.sh": "# No echo here.\necho start; uv sync"})
    p("run", "--sweep=a=1", "sh", "setup.sh", env=env)
    assert p.contents().items() >= before.items()
    p.write({"check.sh": "test -L .venv || echo 'run uv sync first'"})
    assert p("run", "--sweep=a=1", "sh", "check.sh", env=env).stdout == ""


def test_a_link_into_a_container_is_refused(q):
    q.write({"p/data/x": ""})
    assert "--mount" in q.refused(
        "submit", "--image=none", "--working-dir=p", "--link=data", "true"
    )
