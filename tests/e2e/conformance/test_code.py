"""--working-dir and --setup."""

import hashlib
import os

from projects import VERSION, Project

NAMES = [
    "-dash",
    "new\nline",
    "sp ace",
    "é$(HOME)",
    os.fsdecode(b"\xff"),
    "d" * 200 + "/" + "f" * 200,
]


def test_the_submitted_version_runs_on_retries_too(q, engine):
    q.write({"p/train.sh": "echo submitted $CHIPQ_ATTEMPT; [ $CHIPQ_ATTEMPT = 3 ]"})
    job = engine.submit("--working-dir=p", "--hold", "--retries=1", "sh", "train.sh")
    q.write({"p/train.sh": "echo edited"})
    q("release", job)
    q("wait", job, code=1)
    assert q.show(job)["retries_used"] == 1
    (q.dir / "p/train.sh").unlink()
    q("retry", job)
    q("wait", job)
    assert q.logs(job) == "submitted 1\nsubmitted 2\nsubmitted 3\n"


def test_a_copy_keeps_names_modes_and_links_and_is_writable(q, engine):
    script = """#!/bin/sh -e
        cat -- "$@"; echo; stat -c %a run private empty; readlink sub/link
        echo more >> sub/link; mkdir empty/made; echo new > new; cat data new"""
    files = {name: f"{n}," for n, name in enumerate(NAMES)}
    files |= {"run": script, "private": "", "data": "first\n", "sub/file": ""}
    q.write({f"p/{name}": text for name, text in files.items()})
    (q.dir / "p/empty").mkdir()
    os.chown(q.dir / "p/empty", q.home.stat().st_uid, -1)
    (q.dir / "p/sub/link").symlink_to("../data")
    for name, mode in {"run": 0o755, "private": 0o400, "empty": 0o750}.items():
        (q.dir / "p" / name).chmod(mode)
    lines = engine.run("--working-dir=p", "./run", *NAMES).stdout.split()
    assert lines == ["0,1,2,3,4,5,", "755", "400", "750", "../data", "first", "more", "new"]
    assert (q.read("p/data"), q.read("p/new")) == ("first\n", "")


def test_a_large_snapshot_reaches_every_rank_before_its_setup(q, engine):
    data = os.urandom(6_000_000)
    q.write({"p/sub/data": data})
    setup = "cd sub; export SUM=$(sha256sum < data); greet() { echo rank $CHIPQ_RANK; }"
    script = 'greet; env | grep ^SUM=; basename "$PWD"'
    engine.run("--hosts=2", "--working-dir=p", "--setup", setup, "--shell", script)
    for rank in range(2):
        digest = hashlib.sha256(data).hexdigest()
        assert q.logs(1, "--rank", rank) == f"rank {rank}\nSUM={digest}  -\nsub\n"


def test_a_copy_knows_its_commit(q, engine):
    p = Project(q, {"a": "1\n", "b": "", "left": "hunter2", ".chipqignore": "left\n"}, "p")
    p.git("tag", "-am", "first", "v1")
    commit = p.commit({"a": "2\n"})
    p.write({"a": "3\n"})
    script = "git rev-parse HEAD; git describe --dirty; git diff HEAD; git status --short"
    # An image may have no git, so the repository is also brought home.
    keep = "echo $CHIPQ_GIT_COMMIT; tar cf $CHIPQ_JOB_DIR/copy.tar ."
    assert engine.run("--working-dir=p", "sh", "-c", keep).stdout.strip() == commit
    q("cp", "1:copy.tar", ".")
    expected = p.run("sh", "-c", script, user=p.dir.stat().st_uid)
    copy = q.dir / "copy"
    copy.mkdir()
    p.run("tar", "xof", q.dir / "copy.tar", cwd=copy)
    if not (copy / ".git/objects/info/alternates").exists():
        assert "hunter2" not in p.run(
            "git", "cat-file", "--batch-all-objects", "--batch", cwd=copy, errors="replace"
        )
    assert p.run("sh", "-c", script, cwd=copy) == expected
    assert p.run(*VERSION, cwd=copy).startswith(f"2.dev1+g{commit[:7]}.d")


def test_a_sweep_runs_the_code_as_submitted(q, engine):
    p = Project(q, {"train.sh": "echo main $CHIPQ_GIT_COMMIT"}, "p")
    commit = p.git("rev-parse", "HEAD")
    # An image has code of its own, and no git.
    options = ["--working-dir=."] if engine.has_images else []
    script = "sh train.sh" if engine.has_images else "sh train.sh; git rev-parse HEAD"
    sweep = engine.submit(*options, "--hold", "--sweep=A=1", "--shell", script, cwd=p.dir)
    p.git("checkout", "-qb", "other")
    p.commit({"train.sh": "echo other"})
    q("release", sweep)
    q("wait", sweep)
    assert q.logs(sweep + 1).split() == ["main", commit] + [commit] * (not engine.has_images)
    ran = {"commit": commit, "branch": "main", "dirty": False, "changed": False}
    assert q.show(sweep + 1)["attempts"][0]["code"] == ran


def test_a_job_that_lacks_an_ignored_file_is_told_so(q, engine):
    q.write({"p/.gitignore": "data\n", "p/data/x": ""})
    told = engine.run("--working-dir=p", "cat", "data/x", code=1).stderr
    diagnosis = q.show(1)["diagnosis"]
    assert diagnosis["cause"].startswith("data was left out") and diagnosis["cause"] in told
    assert diagnosis["cause"] in q("why", 1).stdout and diagnosis["cause"] in q("show", 1).stdout
    can_link = not engine.has_images and not q.show(1)["remote_files"]
    assert ("--link data" if can_link else ".chipqignore") in diagnosis["cure"]
