"""chipq deletes only what it made, and a directory belongs to one job."""

import hashlib
import os
import shlex
import uuid
from pathlib import Path

import pytest
from api import call
from harness import FOREVER, PYTHON, Queue, until
from remote.terminal import Terminal

SAVE = ["--shell", "ls $CHIPQ_JOB_DIR; echo $CHIPQ_JOB_ID > $CHIPQ_JOB_DIR/model"]


def files_in(directory):
    return sorted(str(p.relative_to(directory)) for p in directory.rglob("*") if not p.is_dir())


def follow_hint(q, told):
    q(*shlex.split(told.rpartition("chipq ")[2]))


def test_files_that_were_in_the_state_directory_before_are_left_alone(q):
    digest = hashlib.sha256(b"mine").hexdigest()
    places = ["snapshots", "cache", "trash", "records", "sockets", "packages", "logs", "env"]
    names = ["notes.txt", "folder/file", digest, str(uuid.uuid4()), "1.1"]
    mine = {f"home/{place}/{name}": "mine" for place in places for name in names}
    mine |= {f"home/{name}": "mine" for name in ("jobs/1/a", "work/2/a", "logs/3.1.0.log")}
    q.write({**mine, "project/file": ""})
    q("ls")
    later = {f"home/{place}/5 later.txt": "mine" for place in places}
    q.write(later)
    sweep = q.submit("--working-dir=project", "--sweep=n=1..2", *SAVE)
    q("wait", sweep)
    q("rm", "--purge", sweep)
    q.refused("rm", "--purge", 1)
    q("server", "stop")
    q("run", "true")
    assert [name for name in mine | later if q.read(name) != "mine"] == []


TRAIN = f"""mkdir checkpoints empty; echo best > checkpoints/best.pt; echo CHANGED > config
    {PYTHON} -c 'import module'; {PYTHON} -m venv --without-pip venv; echo kept > venv/model
    mkdir -p .cache/hub tagged; touch .cache/hub/blob tagged/CACHEDIR.TAG module.py"""


@pytest.mark.parametrize("by", ["rm", "retention"])
def test_what_a_job_wrote_in_its_copy_is_kept(q, by):
    q.write({"p/module.py": "", "p/config": "default\n", "p/deep/er/code": "x"})
    (q.dir / "p/link").symlink_to("config")
    q("run", "--working-dir=p", "--shell", TRAIN)
    copy = Path(q.show(1)["directory"])
    if by == "rm":
        assert f"what job 1 saved is still in {copy}" in q("rm", 1).stderr
    else:
        q.config["retention"] = {"count": 1}
        q.configure()
        q("run", "true")
    until(lambda: os.listdir(q.home / "snapshots") + os.listdir(q.home / "trash") == [])
    assert files_in(copy) == ["checkpoints/best.pt", "config", "venv/model"]
    [row] = q.json("du")
    assert (row["id"], row["state"], row["paths"]) == (1, "removed", [str(copy)])
    assert "chipq rm --purge 1" in q.refused("rm", 1)
    assert f"deleted what job 1 saved in {copy}" in q("rm", "--purge", 1).stderr
    assert (copy.exists(), q.json("du")) == (False, [])
    q.refused("rm", "--purge", 1)


def test_a_copy_that_was_not_written_to_goes_and_no_link_is_followed(q):
    q.write({"p/data/file": "x", "p/code": "y"})
    q("run", "--working-dir=p", "true")
    q("run", "--working-dir=p", "--shell", f"rm -r data; ln -s {q.dir}/p/data .")
    q("rm", 1, 2)
    assert (os.listdir(q.home / "work"), os.listdir(q.home / "work/2")) == (["2"], ["data"])
    q("rm", "--purge", 2)
    assert files_in(q.dir / "p") == ["code", "data/file"]


def test_what_a_kept_link_leads_to_stays(q):
    q.write({"p/base/first.pt": "weights", "p/base/code": "", "p/data/a": ""})
    script = """mkdir ck .cache; echo blob > .cache/blob
        ln -s ../base/first.pt ../.cache/blob ../data ck"""
    q("run", "--working-dir=p", "--shell", script)
    q("rm", 1)
    kept = [".cache/blob", "base/first.pt", "ck/blob", "ck/first.pt", "data/a"]
    assert (files_in(q.home / "work/1"), q.read("home/work/1/ck/first.pt")) == (kept, "weights")


def test_a_removed_sweep_is_listed_and_purged_whole(q):
    sweep = q.submit("--name=grid", "--sweep=n=1..12", *SAVE)
    q("wait", sweep)
    assert "likewise for 2 more" in q("rm", sweep).stderr
    [row] = q.json("du")
    assert (row["id"], row["name"], len(row["paths"])) == (sweep, "grid", 12)
    assert "and 11 more" in q("du").stdout
    follow_hint(q, q.refused("rm", "--purge", sweep + 1))
    assert os.listdir(q.home / "jobs") == []


WAYS = ["job-dir", "linked job-dir", "argument", "variable", "directory", "script", "set-up"]


@pytest.mark.parametrize("way", [*WAYS, "sweep value", "sweep of ids", "inherited"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_nothing_is_purged_that_another_job_uses(q, way, is_removed):
    q("run", *SAVE)
    first = q.home / "jobs/1"
    (q.dir / "latest").symlink_to(first)
    options = {
        "job-dir": [f"--job-dir={first}", *FOREVER],
        "linked job-dir": ["--job-dir=latest/more", *FOREVER],
        "argument": ["--hold", "echo", "--resume=latest/model"],
        "variable": [f"--env=RESUME={first}/model", *FOREVER],
        "script": ["--hold", "--shell", "true; cat <~/home/jobs/1/model"],
        "set-up": ["--hold", '--setup=cp "$HOME/latest/model" .', "true"],
        "sweep value": ["--hold", f"--sweep=from=a,{first}/model", "cat", "{{from}}"],
        "sweep of ids": ["--hold", "--sweep=id=0..1", "cat", f"{q.home}/jobs/{{{{id}}}}/model"],
    }.get(way, FOREVER)
    env = {"HOME": str(q.dir), "RESUME": f"{first}/model" if way == "inherited" else ""}
    q.submit("--name=user", *options, cwd=first if way == "directory" else q.dir, env=env)
    if is_removed:
        q("rm", 1)
    told = q.refused("rm", "--purge", 1)
    assert "job 2 (user) uses its directory" in told and (first / "model").exists()
    follow_hint(q, told)
    if "job-dir" in way:
        follow_hint(q, q.refused("rm", "--purge", 1))
    else:
        q("rm", "--purge", 1)
    assert not first.exists()


def test_a_copy_that_another_job_runs_in_stays_whole(q):
    q.write({"p/code": ""})
    q("run", "--working-dir=p", "true")
    q.submit("--hold", "cat", "code", cwd=q.home / "work/1")
    q("rm", 1)
    q("release", 2)
    q("wait", 2)


def test_a_retention_that_purges_spares_what_is_used(q):
    q("run", *SAVE)
    q("run", *SAVE)
    q.submit(f"--job-dir={q.home}/jobs/1", *FOREVER)
    q.config["retention"] = {"count": 1, "purge": True}
    q.configure(resources={"cpu": 8})
    q("run", "true")
    until(lambda: f"deleted {q.home}/jobs/2" in q.read("home/chipqd.log"), "the purge")
    assert q.read("home/jobs/1/model") == "1\n"


def job_dirs(q, sweep):
    return [member["job_dir"] for member in q.json("ls", sweep)]


def test_two_sweeps_with_one_job_dir_share_no_folder(q):
    first = q.submit("--job-dir=runs", "--sweep=n=1..2", *SAVE)
    result = q("submit", "--job-dir=runs/", "--sweep=n=1..3", *SAVE)
    second = int(result.stdout)
    q("wait", first, second)
    assert "an earlier sweep has had" in result.stderr
    assert job_dirs(q, first) == [f"{q.dir}/runs/0", f"{q.dir}/runs/1"]
    folders = job_dirs(q, first) + job_dirs(q, second)
    assert [Path(f"{each}/model").read_text() for each in folders] == [f"{n}\n" for n in "23567"]
    assert q.logs(first) + q.logs(second) == ""


@pytest.mark.parametrize(
    "options", [["--job-dir=runs/{{job_id}}/out"], ["--job-dir=runs", "--sweep=n=1"]]
)
def test_two_queues_share_no_directory(q, options):
    (q.dir / "other").mkdir()
    other = Queue(q.dir / "other")
    job = 2 if "--sweep=n=1" in options else 1
    try:
        for queue in (other, q):
            assert queue("run", *options, *SAVE, cwd=q.dir).stdout == ""
        assert q.show(job)["job_dir"] != other.show(job)["job_dir"]
    finally:
        other.close()
    q("server", "stop")
    q("retry", "--force", job)
    q("wait", job)
    assert (q.logs(job), len(list(q.dir.glob("runs/**/model")))) == ("model\n", 2)


def test_a_job_that_is_prepared_twice_keeps_its_name(q):
    q.counts(slot=1)
    blocker = q.submit("--resource=slot=1", *FOREVER)
    job = q.submit("--resource=slot=1", "--job-dir=runs/{{job_id}}", *SAVE)
    until(lambda: os.listdir(q.home / "claims"), "its directory")
    q.kill_server()
    q("stop", blocker)
    q("wait", job)
    assert os.listdir(q.dir / "runs") == [str(job)]


@pytest.mark.parametrize("options", [[], ["--job-dir=runs/{{job_id}}"]])
@pytest.mark.parametrize("deleted", ["queue.db", "queue.*"])
def test_a_new_queue_finds_no_checkpoint_of_the_old(q, options, deleted):
    q("run", *options, *SAVE)
    q("rm", 1)
    q("server", "stop")
    for path in q.home.glob(deleted):
        path.unlink()
    assert q("run", *options, *SAVE).stdout == ""
    assert len(list(q.dir.rglob("model"))) == 2


@pytest.mark.parametrize("job_dir", ["runs/{{job_id}}", "out"])
def test_job_directories_are_left_out_of_snapshots(q, job_dir):
    q.write({"p/code": "", "p/runs/README": ""})
    options = {"cwd": q.dir / "p"}
    q("run", "--working-dir=.", f"--job-dir={job_dir}", *SAVE, **options)
    for later in ([f"--job-dir={job_dir}"], []):
        listed = q("run", "--working-dir=.", *later, "find", "-type", "f", **options).stdout
        assert sorted(listed.split()) == ["./code", "./runs/README"]
    q.write({"p/.chipqignore": "!runs/1\n!out\n"})
    assert "model" in q("run", "--working-dir=.", "find", **options).stdout


def test_cp_gives_no_file_that_was_written_after_the_end(q):
    q.write({"input": "old"})
    until(lambda: (q.dir / "input").stat().st_ctime + 0.05 < now(q))
    q("run", "--shell", "echo one > model.pt; mkdir out; echo one > out/a")
    assert q("cp", "1:model.pt", "-").stdout == "one\n"
    assert "is older than the job" in q("cp", "1:input", "-").stderr
    until(lambda: now(q) > q.show(1)["ended_at"])
    q("run", "--shell", "echo two > model.pt; cp -p input moved; mv moved out/a")
    for path in ("model.pt", "out"):
        assert "was written after job 1" in q.refused("cp", f"1:{path}", "got")
    assert q("cp", "2:model.pt", "-").stdout == "two\n"


def test_cp_takes_a_jobs_own_directory_with_what_was_added_but_not_by_another_job(q):
    q("run", *SAVE)
    until(lambda: now(q) > q.show(1)["ended_at"] + 0.001)
    q.write({"home/jobs/1/note": "good run"})
    assert "note is newer" in q("cp", "1:", "got").stderr
    assert files_in(q.dir / "got") == ["model", "note"]
    q("run", f"--job-dir={q.home}/jobs/1", *SAVE)
    assert "was written after job 1" in q.refused("cp", "1:", "again")


def test_a_job_that_has_not_run_is_not_credited_with_anothers_directory(q):
    q.write({"runs/1/model": "another's"})
    q.submit("--hold", "--job-dir=runs/{{job_id}}", *SAVE)
    assert (q.show(1)["job_dir"], "has not run" in q.refused("cp", "1:model", "-")) == (None, True)
    assert "runs/1" not in q("rm", 1).stderr


def now(q):
    """By the clock of files."""
    (q.dir / "clock").write_text("x")
    return (q.dir / "clock").stat().st_mtime


def test_cp_overwrites_only_when_told_to(q):
    q("run", "--shell", "cd $CHIPQ_JOB_DIR; mkdir d; echo theirs | tee new > d/notes")
    q.write({"d/notes": "mine"})
    for words in (["1:", "."], ["1:d/notes", "d"], ["1:new", "d/notes"]):
        assert "d/notes is there already" in q.refused("cp", *words)
    assert (q.read("d/notes"), q.read("new")) == ("mine", "")
    for answer, text in (("\n", "mine"), ("y\n", "theirs\n")):
        with Terminal(q, "cp", "1:", ".") as terminal:
            terminal.expect("overwrite ./d/notes")
            os.write(terminal.master, answer.encode())
            terminal.chipq.wait()
        assert q.read("d/notes") == text
    q.write({"d/notes": "mine"})
    q("cp", "--force", "1:", ".")
    assert q.read("d/notes") == "theirs\n"


def test_a_job_that_succeeded_is_retried_only_by_force(q):
    q("run", *SAVE)
    told = q.refused("retry", 1)
    assert "over its own results" in told and len(q.show(1)["attempts"]) == 1
    follow_hint(q, told)
    assert len(q.ended(1)["attempts"]) == 2


@pytest.mark.parametrize("sweep", [[], ["--sweep=n=1..2"]])
def test_so_is_one_whose_failed_prerequisite_was_removed(q, sweep):
    first = q.submit("--hold", "false")
    job = q.submit("--after", first, *sweep, "true")
    q("release", first)
    q("wait", job, code=125)
    q("rm", first)
    told = q.refused("retry", job)
    assert f"without job {first}" in told and q.show(job)["state"] == "failed"
    follow_hint(q, told)
    q("wait", job)


def test_a_prerequisite_that_succeeded_may_go(q):
    q("run", "true")
    q("run", "--after=1", "false", code=1)
    q("rm", 1)
    q("retry", 2)


@pytest.mark.parametrize("text", ["$HOME/runs", "${HOME}/runs", "runs/$USER", "~root/runs"])
def test_a_job_dir_that_only_a_shell_would_expand_is_refused(q, text):
    q.write({"job.yaml": f"command: [ls]\njob_dir: '{text}'\n"})
    told = q.refused("run", "-f", "job.yaml")
    assert "job.yaml:2" in told and ("write ~/runs" in told) == ("HOME" in text)
    if text[0] in "$~":
        q.refused("run", "--job-dir", text, "true")


def test_a_tilde_is_the_submitters_home(q):
    q("server", "start", env={"HOME": str(q.dir / "servers")})
    body = {
        "spec": {"command": ["true"], "job_dir": "~/runs"},
        "origin": {"directory": "/", "env": [f"HOME={q.dir}/owners"]},
    }
    assert call(q.home, "POST", "/v1/jobs", body)[1]["job_dir"] == f"{q.dir}/owners/runs"
