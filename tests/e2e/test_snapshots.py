"""--working-dir: what is in a snapshot, how it is stored and unpacked, and cp and rm."""

import contextlib
import io
import os
import random
import re
import signal
import stat
import subprocess
import tarfile
from pathlib import Path

import pytest
from api import call, connect
from harness import FOREVER, needs_root, until

LARGE = bytes(11 << 20)
TAR = {"Content-Type": "application/x-tar"}


def git(q, *args, cwd="p"):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    command = ["git", *identity, *args]
    return subprocess.run(command, cwd=q.dir / cwd, env=q.env, check=True, capture_output=True)


def project(q, files):
    q.write({f"p/{name}": text for name, text in files.items()})
    return q.dir / "p"


def listed(q, directory="p"):
    plan = q.json("submit", "--dry-run", "--working-dir", directory, "true")
    return sorted(plan["snapshot"]["files"])


def stored(q):
    return sorted(os.listdir(q.home / "snapshots"))


def test_each_job_has_a_copy_of_its_own_which_stays_until_it_is_purged(q):
    project(q, {"log": "first\n"})
    script = 'echo $CHIPQ_JOB_ID >> log; cat log; [ "$PWD" = "$(pwd -P)" ]'
    for job in (1, 2):
        assert q("run", "--working-dir=p", "--shell", script).stdout == f"first\n{job}\n"
    copy = Path(q.show(1)["directory"])
    assert (q.read("p/log"), (copy / "log").read_text()) == ("first\n", "first\n1\n")
    assert str(copy) in q("show", 1).stdout
    q("rm", "--purge", 1)
    assert not copy.exists()


def test_names_modes_and_empty_directories_are_kept(q):
    names = [
        "-dash",
        "new\nline",
        "sp ace",
        "é",
        os.fsdecode(b"\xff"),
        "long" * 50 + "/" + "x" * 200,
    ]
    root = project(q, dict.fromkeys(names, "content") | {"run": "", "secret": "", "ro/file": ""})
    (root / "logs/today").mkdir(parents=True)
    os.mkfifo(root / "pipe")
    os.link(root / "run", root / "hard")
    modes = {"run": 0o755, "secret": 0o400, "logs": 0o750, "ro": 0o555}
    for name, mode in modes.items():
        (root / name).chmod(mode)
    q("run", "--working-dir=p", "true")
    copy = q.home / "work/1"
    assert [(copy / name).read_text() for name in names] == ["content"] * len(names)
    found = {name: stat.S_IMODE((copy / name).stat().st_mode) for name in modes}
    assert found == modes | {"ro": 0o755}
    assert (copy / "logs/today").is_dir()
    assert ((copy / "hard").exists(), (copy / "pipe").exists()) == (True, False)
    # Or else only root could clear it away.
    (root / "ro").chmod(0o755)


def test_inner_links_are_kept_and_the_others_draw_a_warning(q):
    root = project(q, {"src/real": "inside", "ignored": "", ".gitignore": "ignored"})
    q.write({"outside": "outside"})
    links = {
        "inner": "src/real",
        "src/up": "../inner",
        "src/absolute": root / "src/real",
        "around": "../p/src",
        "outer": "../outside",
        "dangling": "nowhere",
        "loop": "loop",
        "to-ignored": "ignored",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    told = q("run", "--working-dir=p", "cat", "inner", "src/up", "src/absolute", "outer")
    assert told.stdout == "inside" * 3 + "outside"
    warned = [line.split()[4] for line in told.stderr.splitlines()]
    assert sorted(warned) == ["dangling", "loop", "outer", "to-ignored"]
    assert {name: os.readlink(q.home / "work/1" / name) for name in links} == links | {
        "src/absolute": "../src/real",
        "around": "src",
        "outer": str(q.dir / "outside"),
    }


@pytest.mark.parametrize("in_repository", [True, False])
def test_gitignore_is_honoured(q, in_repository):
    rules = {".gitignore": "*.ckpt\n!best.ckpt\ndata/\n", "sub/.gitignore": "local\n"}
    files = ["a.py", "a.ckpt", "best.ckpt", "data/x", "sub/local", "sub/b.py", "local"]
    project(q, rules | dict.fromkeys(files, ""))
    if in_repository:
        git(q, "init")
    assert listed(q) == sorted([*rules, "a.py", "best.ckpt", "sub/b.py", "local"])


def test_tracked_deleted_and_nested_files_are_as_git_sees_them(q):
    files = [
        "forced.bin",
        "other.bin",
        "deleted",
        "sub/a",
        "sub/b.bin",
        "dep/kept",
        "dep/out",
        "tmp/x",
    ]
    project(q, dict.fromkeys(files, "") | {".gitignore": "*.bin\ntmp", "dep/.gitignore": "out"})
    for directory in ("p/dep", "p"):
        git(q, "init", cwd=directory)
    git(q, "add", "-f", "forced.bin", "deleted")
    (q.dir / "p/deleted").unlink()
    expected = [".gitignore", "dep/.gitignore", "dep/kept", "forced.bin", "sub/a"]
    assert listed(q) == expected
    git(q, "add", ".", cwd="p/dep")
    git(q, "commit", "-m", "first", cwd="p/dep")
    git(q, "add", "dep")
    assert listed(q) == expected
    assert (listed(q, "p/sub"), listed(q, "p/tmp")) == (["a"], ["x"])


@pytest.mark.parametrize("form", ["{}\n", "\ufeff{}\r\n", "  {} \t\n\n"])
def test_chipqignore_has_the_last_word(q, form):
    rules = "".join(form.format(rule) for rule in ["docs/", "!*.so", "!build/", "# a.py", "*.o"])
    files = ["a.py", "docs/tracked", "lib/ext.so", "build/lib", "build/x.o", "junk", "sub/x", "x"]
    ignores = {".gitignore": "*.so\nbuild\njunk", "sub/.chipqignore": "x"}
    project(
        q, dict.fromkeys(files, "") | ignores | {".chipqignore": rules.replace("\n\ufeff", "\n")}
    )
    git(q, "init")
    git(q, "add", ".")
    assert listed(q) == sorted([*ignores, ".chipqignore", "a.py", "lib/ext.so", "build/lib", "x"])


def test_chipqignore_reads_patterns_as_git_does(q):
    parts = ["a", "b", "ab", "a.c"]
    steps = [*parts, "*", "a*", "?", "[ab]", "*.c", "**"]
    leaves = [f"{x}/{y}/{z}" for x in parts[:3] for y in parts[:3] for z in parts] + [
        "a.c",
        "b/a.c",
    ]
    root = project(q, dict.fromkeys(leaves, ""))
    git(q, "init")
    dice = random.Random(1)

    def pattern():
        path = "/".join(dice.choices(steps, k=dice.randint(1, 3)))
        return (
            dice.choice(["", "", "!"]) + dice.choice(["", "/"]) + path + dice.choice(["", "", "/"])
        )

    for _ in range(60):
        rules = "\n".join(pattern() for _ in range(dice.randint(1, 4)))
        (root / ".gitignore").write_text(rules)
        by_git = set(git(q, "ls-files", "-o", "--exclude-standard").stdout.decode().split())
        kept = []
        for name in (".gitignore", ".chipqignore"):
            (root / name).write_text(rules)
            kept.append(set(listed(q)) - {name})
            (root / name).unlink()
        assert kept == [by_git - {".gitignore"}] * 2, rules


def test_a_chipqignore_that_cannot_be_read_is_refused(q):
    project(q, {".chipqignore": "data\n".encode("utf-16")})
    assert "UTF-8" in q.refused("submit", "--working-dir=p", "true")


def test_large_things_that_are_left_out_are_named(q):
    many = {f"venv/{n}": "" for n in range(1000)}
    rules = "data\n*.pt\nvenv\nsmall"
    project(q, many | {".gitignore": rules, "data/x": LARGE, "m.pt": LARGE, "small": "x"})
    told = q("submit", "--working-dir=p", "true").stderr
    assert "data/ (11M or more), m.pt (11M), venv/ (1000 files or more)\n" in told
    assert "small" not in told


def test_a_way_past_the_copy_to_the_original_draws_a_warning_or_is_mended(q):
    root = project(q, {"src/pkg/a.py": "", "train.py": "", ".gitignore": "venv", "venv/python": ""})

    def told(*args, **env):
        return q("submit", "--dry-run", "--working-dir=p", *args, env=env).stderr

    assert told(root / "venv/python", "train.py", PYTHONPATH="src") == ""
    assert "names train.py" in told("python", root / "train.py")
    shown = q("run", "--working-dir=p", "printenv", "PYTHONPATH", env={"PYTHONPATH": f"{root}/src"})
    assert shown.stdout == f"{q.home}/work/1/src:{root}/src\n"


def test_an_interrupted_submission_leaves_nothing(q):
    with (project(q, {"data/sparse": ""}) / "data/sparse").open("w") as file:
        file.truncate(8 << 30)
    q("server", "start")
    submission = q.start("run", "--working-dir=p", "true")
    assert "takes 8G, of which 8G is data" in submission.stderr.readline()
    assert re.fullmatch(r"chipq: taking the snapshot: \S+ of 8G\n", submission.stderr.readline())
    submission.send_signal(signal.SIGINT)
    submission.wait()
    until(lambda: stored(q) == [], "the broken upload to be collected")
    assert q.states() == []


def test_a_dry_run_lists_the_files_and_stores_nothing(q):
    project(q, {"train.py": "x" * 2048})
    assert "2K  train.py\n" in q("run", "--dry-run", "--working-dir=p", "true").stdout
    assert (stored(q), q.states()) == ([], [])


def test_chipqs_own_state_is_never_in_it(q):
    q.write({"train.py": ""})
    q("run", "true")
    assert listed(q, ".") == ["train.py"]
    assert "state directory" in q.refused("submit", "--working-dir=home", "true")


def test_it_is_stored_once_by_content_and_collected_with_its_last_job(q):
    q.write({"a/train.py": "same", "b/train.py": "same", "c/train.py": "other"})
    os.utime(q.dir / "b/train.py", (1, 1))
    jobs = [q.submit("--working-dir", directory, "--hold", "true") for directory in "abc"]
    same, other = q.show(1)["snapshot"], q.show(3)["snapshot"]
    assert stored(q) == sorted([same, other])
    q("rm", jobs[0], jobs[2])
    q.kill_server()
    q("release", jobs[1])
    q("wait", jobs[1])
    assert stored(q) == [same]
    q("rm", jobs[1])
    assert [stored(q), os.listdir(q.home / "work"), os.listdir(q.home / "trash")] == [[], [], []]


def test_a_refused_job_leaves_no_snapshot(q):
    project(q, {"a": ""})
    q.refused("submit", "--working-dir=p", "--cpus=9", "true")
    assert stored(q) == []


def test_a_snapshot_past_the_limit_is_refused_unread(q):
    with (project(q, {"a": ""}) / "sparse").open("w") as file:
        file.truncate(1 << 40)
    told = q.refused("submit", "--working-dir=p", "true")
    assert "the snapshot would be 1T, and the limit is 10G" in told
    assert ".chipqignore" in told


@needs_root
def test_a_file_that_cannot_be_read_fails_the_submission(q):
    q.become_another_user()
    (project(q, {"a": LARGE, "closed": ""}) / "closed").chmod(0)
    assert "cannot read closed: Permission denied" in q.refused("submit", "--working-dir=p", "true")
    until(lambda: stored(q) == [], "the broken upload to be collected")
    assert q.states() == []


@needs_root
def test_a_directory_that_cannot_be_read_is_not_passed_over_in_silence(q):
    q.become_another_user()
    (project(q, {"a": "", "closed/b": ""}) / "closed").chmod(0)
    assert "closed/ cannot be read" in q("submit", "--working-dir=p", "true").stderr


def test_a_missing_directory_or_git_is_named(q):
    assert "No such file" in q.refused("submit", "--working-dir=absent", "true")
    project(q, {"a": ""})
    assert "install git" in q.refused("submit", "--working-dir=p", "true", env={"PATH": "/absent"})


def upload(q, body):
    q("server", "start")
    return call(q.home, "PUT", "/v1/snapshots", body, TAR)[1]


def submit_tar(q, *members):
    """Each member is a name, its content, and attributes of its header."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, content, attributes in members:
            header = tarfile.TarInfo(name)
            for key, value in ({"size": len(content)} | attributes).items():
                setattr(header, key, value)
            archive.addfile(header, io.BytesIO(content))
    origin = {"directory": "/", "env": [], **upload(q, data.getvalue())}
    spec = {"command": ["/bin/true"], "working_dir": "/theirs", "hold": True}
    return call(q.home, "POST", "/v1/jobs", {"spec": spec, "origin": origin})[1]["id"]


@pytest.mark.parametrize("trick", ["parent", "absolute", "symlink", "hard link", "fifo"])
def test_extraction_cannot_leave_its_directory(q, trick):
    q.write({"victim": "whole"})
    members = {
        "parent": [("../../../victim", b"x", {})],
        "absolute": [(str(q.dir / "victim"), b"x", {})],
        "symlink": [
            ("out", b"", {"type": tarfile.SYMTYPE, "linkname": str(q.dir)}),
            ("out/victim", b"x", {}),
        ],
        "hard link": [("in", b"", {"type": tarfile.LNKTYPE, "linkname": str(q.dir / "victim")})],
        "fifo": [("pipe", b"", {"type": tarfile.FIFOTYPE})],
    }
    job = submit_tar(q, *members[trick])
    q("release", job)
    assert "cannot unpack its --working-dir" in q("wait", job, code=125).stderr
    assert (q.read("victim"), os.listdir(q.home / "work")) == ("whole", [])


def test_extraction_drops_setuid_and_has_a_size_limit(q):
    jobs = [submit_tar(q, ("file", content, {"mode": 0o4755})) for content in (b"", bytes(2 << 20))]
    q.configure(snapshot_limit="1M")
    q("server", "start")
    q("release", *jobs)
    assert "larger than the snapshot_limit, 1M" in q("wait", *jobs, code=125).stderr
    assert stat.S_IMODE((q.home / "work/1/file").stat().st_mode) == 0o755
    assert "snapshot_limit" in upload(q, bytes(3 << 20))["error"]["message"]


def test_an_upload_that_is_broken_off_or_never_used_is_collected(q):
    q("server", "start")
    with contextlib.closing(connect(q.home)) as client:
        client.request("PUT", "/v1/snapshots", b"half", TAR | {"Content-Length": 1000})
        until(lambda: stored(q), "the upload to begin")
    until(lambda: stored(q) == [], "the broken upload to be collected")
    assert [upload(q, b"unused")["snapshot"]] == stored(q)
    q("server", "stop")
    q("server", "start")
    assert stored(q) == []


def test_a_path_that_grows_too_long_when_it_is_made_absolute_is_refused(q):
    job = {
        "spec": {"command": ["true"], "job_dir": "x" * 3000},
        "origin": {"directory": "/d" * 1000, "env": []},
    }
    q("server", "start")
    assert "too long" in call(q.home, "POST", "/v1/jobs", job)[1]["error"]["message"]
    assert q.states() == []


def test_a_snapshot_that_was_deleted_fails_its_job_only(q):
    project(q, {"a": ""})
    job = q.submit("--working-dir=p", "--hold", "true")
    (q.home / "snapshots" / stored(q)[0]).unlink()
    q("release", job)
    assert "No such file" in q("wait", job, code=125).stderr
    q("run", "--working-dir=p", "true")


def test_jobs_with_and_without_snapshots_keep_their_order(q):
    project(q, {"a": ""})
    q.counts(tpu=1)
    holder = q.submit("--tpus=1", *FOREVER)
    note = ["--tpus=1", "--shell", f"echo $CHIPQ_JOB_ID >> {q.dir}/order"]
    jobs = [q.submit(*["--working-dir=p"] * (n % 3 > 0), *note) for n in range(30)]
    q("stop", holder)
    q("wait", *jobs)
    assert q.read("order").split() == [str(job) for job in jobs]


def test_cp_takes_from_the_job_directory_and_then_from_the_copy(q):
    project(q, {"both": "copy", "code": "code"})
    script = """cd $CHIPQ_JOB_DIR; printf job > both; mkdir 'at 12:00'; printf w > 'at 12:00/w'
        ln -s 'at 12:00' latest; ln -s /etc out"""
    q("run", "--working-dir=p", "--name=run:1", "--shell", script)
    for source, target in [("both", "."), ("code", "renamed"), ("latest", "got/"), ("", "all")]:
        q("cp", f"run:1:{source}", target)
    q("cp", f"1:{q.home}/jobs/1/at 12:00/w", ".")
    files = ["both", "renamed", "got/latest/w", "all/both", "w"]
    assert [q.read(name) for name in files] == ["job", "code", "w", "job", "w"]
    assert "leads out" in q.refused("cp", "1:out/passwd", ".")
    assert "has no 'absent'" in q.refused("cp", "1:absent", ".")
    assert "names no job" in q.refused("cp", "both", ".")
    assert "No such file" in q.refused("cp", "1:both", "no/such/place")


@needs_root
def test_purge_deletes_the_job_directory_but_nothing_of_the_users(q):
    q.become_another_user()
    q.write({"data/precious": "kept"})
    script = (
        f"cd $CHIPQ_JOB_DIR; mkdir -p a/b; touch a/b/c; ln -s {q.dir}/data l; chmod 500 a/b a ."
    )
    for options in ([], [], ["--job-dir=mine"]):
        q("run", *options, "--shell", script)
    assert "still in" in q("rm", 1).stderr
    assert q("rm", "--purge", 2).stderr == f"chipq: deleted what job 2 saved in {q.home}/jobs/2\n"
    assert f"still in {q.dir}/mine" in q("rm", "--purge", 3).stderr
    assert (os.listdir(q.home / "jobs"), os.listdir(q.home / "trash")) == (["1"], [])
    assert (q.read("data/precious"), (q.dir / "mine/a/b/c").exists()) == ("kept", True)


def test_purge_never_enters_a_mount(q, sandbox, sandboxed):
    q.write({"data/precious": "kept"})
    q("run", "--shell", f"mkdir $CHIPQ_JOB_DIR/m; mount --bind {q.dir}/data $CHIPQ_JOB_DIR/m")
    try:
        assert "cannot delete" in q("rm", "--purge", 1).stderr
    finally:
        sandbox.run("umount", *(point for point in sandbox.mounts() if str(q.home) in point))
    assert q.read("data/precious") == "kept"
