"""Which code a job ran: its record, and git in its copy."""

import re
import stat
from pathlib import Path

import pytest
from harness import FOREVER, until
from projects import VERSION, Project


def code_of(q, job):
    return {key: q.show(job)["code"][key] for key in ("commit", "branch", "dirty")}


def test_commit_branch_and_changes_are_recorded(q):
    p = Project(q, {"train.py": "one\n", ".gitignore": "data\n", "data": ""})
    commit = p.git("rev-parse", "HEAD")
    p.write({"__pycache__/train.pyc": ""})
    clean = p.submit("--hold", "true")
    p.write({"train.py": "two\n"})
    p.git("checkout", "-q", "--detach")
    dirty = p.submit("--hold", "true")
    assert code_of(q, clean) == {"commit": commit, "branch": "main", "dirty": False}
    assert code_of(q, dirty) == {"commit": commit, "branch": None, "dirty": True}
    assert f"commit {commit[:12]}, with uncommitted changes to train.py" in q("show", dirty).stdout
    assert q.show(q.submit("true"))["code"] is None
    assert "no code is recorded" in q.refused("show", "--patch", 3)


def test_the_patch_brings_the_changes_back(q):
    old = {"a.py": "one\n", "gone": "x\n", "blob": b"\0\1", "moved": "m\n", "*": "star\n"}
    p = Project(q, old)
    p.git("mv", "moved", "there")
    (p.dir / "gone").unlink()
    new = {"new/deep/b.py": "b\n\nc", 'é "\n.txt': b"\xff\n", "empty": "", "blank": "\n"}
    p.write({"a.py": "two\n", "blob": b"\0\2", **new})
    (p.dir / "new/deep/b.py").chmod(0o755)
    job = p.submit("--hold", "-i", "cat")
    told = q("show", "--patch", job, text=False)
    assert told.stderr == b""
    (q.dir / "patch").write_bytes(told.stdout)
    p.git("add", "-A")
    submitted = p.git("write-tree")
    p.git("reset", "-q", "--hard")
    p.git("apply", "--index", q.dir / "patch")
    assert p.git("write-tree") == submitted


def test_the_patch_is_bounded_and_has_no_keys_or_ignored_files(q):
    p = Project(q, {".gitignore": "local\n", "key.pem": "old\n", "table": "", "z.py": ""})
    p.write(dict.fromkeys(["local", "key.pem", ".env", "conf/id_rsa"], "hunter2\n"))
    p.write({"table": "row\n" * 100_000, "z.py": "wanted\n"})
    p.write({f"out/{n}.txt": "x" * 60_000 for n in range(10)})
    told = q("show", "--patch", p.submit("--hold", "true"))
    assert "+wanted" in told.stdout and len(told.stdout) <= 256 << 10
    assert "lacks some changes" in told.stderr
    kept = {path: path.read_bytes() for path in q.home.rglob("*") if path.is_file()}
    assert not any(b"hunter2" in content for content in kept.values())
    [holder] = [path for path, content in kept.items() if b"+wanted" in content]
    assert (holder.parent.name, stat.S_IMODE(holder.stat().st_mode)) == ("env", 0o600)


def test_a_job_in_place_says_when_its_code_has_changed(q):
    p = Project(q, {"train.py": "one\n"})
    p.write({"helper.py": "new\n"})
    same, edited, switched = (p.submit("--hold", "true") for _ in range(3))

    def notes_of(job):
        q("release", job)
        return q.ended(job)["attempts"][0]["notes"]

    p.write({"output.txt": "of another job"})
    assert "code now" not in q("show", same).stdout
    assert notes_of(same) == []

    p.write({"helper.py": "edited\n"})
    assert "changed since submission" in q("show", edited).stdout
    [note] = notes_of(edited)
    patch = Path(re.search(r"kept in (\S+)\)", note)[1])
    assert "+edited" in patch.read_text()
    q("rm", edited)
    assert not patch.exists()

    p.git("checkout", "-qb", "other")
    commit = p.commit()
    [note] = notes_of(switched)
    assert f"has got commit {commit[:12]} on other;" in note
    ran = {"commit": commit, "branch": "other", "dirty": False, "changed": True}
    assert q.show(switched)["attempts"][0]["code"] == ran
    assert q.show(same)["attempts"][0]["code"] == code_of(q, same) | {"changed": False}


@pytest.mark.parametrize("options", [[], ["--working-dir=."]])
def test_an_attempt_has_its_code_while_it_runs(q, options):
    job = Project(q, {"a": ""}).submit(*options, *FOREVER)
    q.await_state(job, "running")
    until(lambda: q.show(job)["attempts"][0]["code"], "the attempt's code")
    assert q.show(job)["attempts"][0]["code"] == code_of(q, job) | {"changed": False}


def test_the_code_of_a_job_in_place_is_brought_back(q):
    script = "cat a gone/deep/b turned new.py data/x; ls . lib; git describe --always --dirty"
    old = {"a": "1 ", "gone/deep/b": "b ", "turned": "file ", "lib/c": "", "deleted": ""}
    p = Project(q, old | {".gitignore": "data\n", "data/x": "x\n", "train.sh": script})
    (p.dir / "deleted").unlink()
    p.write({"a": "2 ", "new.py": "new ", "model.bin": b"\0"})
    expected = p("run", "sh", "train.sh").stdout
    unchanged = int(q("rerun", 1, "--code=same").stdout)
    assert q.ended(unchanged)["snapshot"] is None

    p.git("checkout", "-qb", "other")
    p.git("rm", "-qr", "gone", "turned")
    p.commit({"a": "3 ", "new.py": "newer ", "turned/x": "", "lib/d": "", "deleted": "back"})
    p.git("rm", "-q", "--cached", "model.bin")
    p.write({"lib/e.py": "", "train.sh": "exit 1"})
    before = p.contents()
    job = int(q("rerun", 1, "--code=same").stdout)
    q("wait", job)
    assert q.logs(job) == expected
    assert q.show(job)["code"] == q.show(1)["code"]
    assert p.contents() == before


def test_code_that_cannot_be_brought_back_is_refused(q):
    q("run", "true")
    assert "outside a git work tree" in q.refused("rerun", 1, "--code=same")
    p = Project(q, {"table": ""})
    p.write({"table": "row\n" * 100_000})
    p("run", "true")
    p.commit()
    assert "change to table was not recorded" in q.refused("rerun", 2, "--code=same")
    p("run", "true")
    p.git("reset", "-q", "--hard", "HEAD~")
    p.git("reflog", "expire", "--expire=now", "--all")
    p.git("gc", "-q", "--prune=now")
    assert "no longer has commit" in q.refused("rerun", 3, "--code=same")
    assert len(q.states()) == 3


def test_retry_says_when_its_code_is_older_than_the_directorys(q):
    p = Project(q, {"train.sh": "exit 1"})
    p("run", "--working-dir=.", "sh", "train.sh", code=1)
    assert "older" not in q("retry", 1).stderr
    q("wait", 1, code=1)
    p.write({"train.sh": "exit 0"})
    told = q("retry", 1).stderr
    assert "older than the directory's" in told and "chipq rerun 1 --code current" in told
    q("wait", 1, code=1)


@pytest.mark.parametrize("how", ["--working-dir=.", "--sweep=a=1"])
def test_setuptools_scm_finds_the_version_in_a_copy(q, how):
    p = Project(q, {"a.py": "", "large": bytes(11 << 20), "docs/a": "", ".chipqignore": "docs\n"})
    (p.dir / "outer").symlink_to("..")
    p.commit()
    p.git("tag", "-am", "first", "v1.2")
    p.commit()
    for change in ({}, {"docs/a": "edited"}):
        p.write(change)
        job = p.submit(how, *VERSION)
        q("wait", job)
        assert q.logs(job + ("sweep" in how)).strip() == p.run(*VERSION)
        assert re.fullmatch(r"1\.3\.dev1\+g\w+" + (r"\.d\d+" if change else ""), p.run(*VERSION))


def test_a_copy_keeps_its_commit_when_the_original_forgets_it(q):
    p = Project(q, {"a": "1"})
    p.git("tag", "v1")
    p.commit({"a": "2"})
    expected = p.git("describe", "--tags", "--dirty")
    job = p.submit("--hold", "--working-dir=.", "git", "describe", "--tags", "--dirty")
    p.git("reset", "-q", "--hard", "v1")
    p.git("reflog", "expire", "--expire=now", "--all")
    p.git("gc", "-q", "--prune=now")
    q("release", job)
    q("wait", job)
    assert q.logs(job).strip() == expected


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_passes_over_leaves_a_copy_clean(q, flag):
    p = Project(q, {"paths": "theirs"})
    p.git("update-index", flag, "paths")
    p.write({"paths": "mine"})
    assert p("run", "--working-dir=.", "--shell", "git status -s; cat paths").stdout == "mine"


@pytest.mark.parametrize("shape", ["worktree", "shallow", "subdirectory"])
def test_git_is_right_in_a_copy_of_any_checkout(q, shape):
    p = Project(q, {"sub/a": "1"})
    p.commit()
    p.git("tag", "v1")
    p.commit({"sub/a": "2"})
    place = p.dir / "sub" if shape == "subdirectory" else q.dir / "other"
    if shape == "worktree":
        p.git("worktree", "add", "-qb", "side", place)
    elif shape == "shallow":
        p.git("clone", "-q", "--depth=2", f"file://{p.dir}", place)
    script = "git describe --tags --dirty; git rev-list --count HEAD; git branch --show-current"
    told = q("run", "--working-dir", place, "--shell", script)
    assert told.stdout.strip() == p.run("sh", "-c", script, cwd=place)


@pytest.mark.parametrize("how", ["--working-dir=.", "--sweep=a=1"])
def test_nothing_that_a_job_does_with_git_reaches_the_repository(q, how):
    p = Project(q, {"a": "1", ".gitignore": "data/\n", "data/x": "kept"})
    p.git("remote", "add", "origin", p.dir)
    p.write({"a": "2"})
    before = p.contents()
    script = """git config --global user.name job; git config --global user.email job@localhost
        git stash -q; git stash pop -q; git commit -qam mine; git tag mine; git checkout -qb side
        git branch -D main; if git push -q origin side; then exit 1; fi
        git gc -q --prune=now; git clean -qfdx; git rm -qr ."""
    hook = {"GIT_DIR": str(p.dir / ".git"), "GIT_WORK_TREE": str(p.dir)}
    p("run", how, "--shell", script, env=hook)
    assert p.contents() == before


def test_git_in_a_copy_is_no_result_and_can_be_left_out(q):
    p = Project(q, {"a": "1"})
    p.git("remote", "add", "origin", "https://me:hunter2@example.invalid/p.git")
    script = "git status -s; git config remote.origin.url"
    told = p("run", "--working-dir=.", "--shell", script)
    assert told.stdout == "https://example.invalid/p.git\n"
    q("rm", 1)
    assert list((q.home / "work").iterdir()) == []
    p.write({".chipqignore": ".git\n"})
    assert p("run", "--working-dir=.", "ls", "-A").stdout.split() == [".chipqignore", "a"]
