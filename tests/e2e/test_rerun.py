"""A new job from an old one."""

import json
import subprocess
from pathlib import Path

import pytest
from api import call
from harness import FOREVER
from projects import Project

COUNT = (
    'n=$(cat "$CHIPQ_JOB_DIR/n" 2>/dev/null || echo 0); echo $((n + 1)) | tee "$CHIPQ_JOB_DIR/n"'
)


def rerun(q, *args, **options):
    job = int(q("rerun", *args, **options).stdout)
    q("wait", job)
    return job


def test_it_has_the_old_options_and_variables_but_for_the_changes(q):
    script = 'echo "$A $B $HIDDEN $KEY $INHERITED $NEW_KEY"; pwd'
    first = {"HIDDEN": "h", "KEY": "k", "INHERITED": "i"}
    options = ["--env=A=1", "--env=B=2", "--env=HIDDEN", "--secret=KEY", "--retries=3"]
    q.write({"project/x": "", "elsewhere/x": ""})
    q("run", *options, "--shell", script, env=first, cwd=q.dir / "project")

    changes = ["--env=B=3", "--secret=NEW_KEY", "--timeout=1h"]
    later = {"NEW_KEY": "n", "KEY": "other", "INHERITED": "other"}
    job = rerun(q, 1, *changes, env=later, cwd=q.dir / "elsewhere")
    assert q.logs(job) == f"1 3 h k i n\n{q.dir}/project\n"
    spec = q.show(job)["spec"]
    assert (spec["retries"], spec["timeout"], spec["secret"]) == (3, 3600, ["KEY", "NEW_KEY"])
    assert spec["env"] == {"A": "1", "B": "3", "HIDDEN": None}
    assert q.show(1)["spec"]["env"]["B"] == "2"

    job = rerun(q, job, "--env=HIDDEN=typed", "--env=KEY=open", "--retries=0")
    assert q.logs(job).startswith("1 3 typed open i n\n")
    spec = q.show(job)["spec"]
    assert (spec["env"]["HIDDEN"], spec["secret"], spec["retries"]) == ("typed", ["NEW_KEY"], 0)
    assert q.show(rerun(q, job, "--unset=env"))["spec"]["env"] == {}


def test_another_command_gets_its_own_name_unless_one_was_chosen(q):
    q("run", "--shell", "echo $0")
    q("run", "--name=mine", "true")
    job = rerun(q, 1, "--", "printf", "%s", "$0")
    assert (q.logs(job), q.show(job)["name"]) == ("$0", "printf")
    assert q.show(rerun(q, "mine", "--", "echo"))["name"] == "mine"


def test_a_held_job_is_not_held_again_and_a_dry_run_queues_nothing(q):
    held = q.submit("--hold", "true")
    assert json.loads(q("rerun", held, "--dry-run", "--json", "--cpus=0.5").stdout)[
        "resources"
    ] == {"cpu": 0.5}
    assert q.states() == ["queued"]
    rerun(q, held)
    assert q.show(int(q("rerun", held, "--hold").stdout))["held"]


def test_the_same_code_or_todays(q):
    q.write({"p/train.sh": "echo old"})
    q("run", "--working-dir=p", "sh", "train.sh")
    q.write({"p/train.sh": "echo new", "other/train.sh": "echo other"})
    assert q.logs(rerun(q, 1)) == q.logs(rerun(q, 1, "--code=same")) == "old\n"
    assert q.logs(rerun(q, 1, "--code=current", cwd="/")) == "new\n"
    assert q.logs(rerun(q, 1, "--working-dir=.", cwd=q.dir / "other")) == "other\n"
    last = rerun(q, 1)
    q("rm", 1, 2, 3)
    assert q.logs(rerun(q, last)) == "old\n"
    assert "neither same nor current" in q.refused("rerun", last, "--code=new")


def test_a_member_keeps_its_values_and_its_sweeps_code(q):
    project = q.dir / "project"
    q.write({"project/train.sh": 'echo "v1 $1 $seed ${CHIPQ_SWEEP_ID-alone}"'})
    subprocess.run(["git", "init", "-q", project], check=True)
    q("run", "--sweep=lr=a,b", "--sweep=seed=7", "sh", "train.sh", "{{lr}}", cwd=project)
    q.write({"project/train.sh": 'echo "v2 $1 $seed"'})

    job = rerun(q, "train.sh[1]")
    assert (q.logs(job), q.show(job)["name"]) == ("v1 b 7 alone\n", "train.sh")
    assert q.logs(rerun(q, job, "--param=lr=c")) == "v1 c 7 alone\n"
    current = rerun(q, job, "--code=current")
    assert q.logs(current) == "v2 b 7\n"
    assert q.show(current)["snapshot"]
    sweep = rerun(q, job, "--sweep=lr=x,y")
    assert q.logs(sweep + 2) == f"v1 y 7 {sweep}\n"
    assert q.show(rerun(q, 1, "--sweep=seed=1..3"))["sweep"]["size"] == 6


@pytest.mark.parametrize("options", [[], ["--job-dir=runs/big"], ["--job-dir=runs/{{job_id}}"]])
def test_only_resume_goes_on_in_the_old_directory(q, options):
    q("run", *options, "--shell", COUNT)
    old = Path(q.show(1)["job_dir"])
    assert q.logs(rerun(q, 1)) == "1\n"
    assert (old / "n").read_text() == "1\n"
    resumed = rerun(q, 1, "--resume")
    assert (q.logs(resumed), q.show(resumed)["job_dir"]) == ("2\n", str(old))
    assert q.logs(rerun(q, resumed, "--resume")) == "3\n"

    fresh = rerun(q, resumed)
    assert (q.logs(fresh), (old / "n").read_text()) == ("1\n", "3\n")
    fresh_dir = Path(q.show(fresh)["job_dir"])
    q("rm", "--purge", fresh)
    assert bool(options) == fresh_dir.exists()
    assert bool(options) != Path(q.show(2)["job_dir"]).is_relative_to(q.home)


def test_a_purge_spares_the_directory_that_another_job_went_on_in(q):
    q("run", "--shell", COUNT)
    resumed = rerun(q, 1, "--resume")
    assert f"job {resumed}" in q.refused("rm", "--purge", 1)
    q("rm", 1)
    assert q("cp", f"{resumed}:n", "-").stdout == "2\n"


def test_no_two_jobs_go_on_in_one_directory_at_once(q):
    job = q.submit(*FOREVER)
    q.await_state(job, "running")
    assert f"add --after-any {job}" in q.refused("rerun", job, "--resume")
    second = int(q("rerun", job, "--resume", f"--after-any={job}").stdout)
    q("stop", job)
    q.await_state(second, "running")
    assert f"job {second} (sleep) has not ended" in q.refused("rerun", job, "--resume")


def test_a_writer_is_found_behind_a_follower_and_from_any_job_of_its_chain(q):
    q("run", "true")
    q.submit("--after=1", "--hold", "true")
    ended = rerun(q, 1, "--resume")
    writer = int(q("rerun", 1, "--resume", "--hold").stdout)
    for job in (1, ended):
        assert f"add --after-any {writer}" in q.refused("rerun", job, "--resume")
    q("rerun", 1, "--resume", f"--after-any={writer}")


def test_no_retry_saves_where_a_resumed_job_does(q):
    q("run", "--sweep=a=1", "false", code=1)
    writer = int(q("rerun", 2, "--resume", "--hold").stdout)
    for job in (1, 2):
        assert f"chipq stop {writer}" in q.refused("retry", job)
    q("stop", writer)
    q("rerun", 2, "--resume", "--hold", "--after-any=2")
    q("retry", 2)


def test_a_directory_that_is_named_after_values_gets_the_new_ones(q):
    q("run", "--sweep=lr=a,b", "--job-dir=runs/lr={{lr}}", "--shell", COUNT)
    for words in ([2], [1, "--unset=sweep"]):
        job = rerun(q, *words, "--param=lr=b")
        assert (q.show(job)["job_dir"], q.logs(job)) == (f"{q.dir}/runs/lr=b-{job}", "1\n")
    assert q.show(rerun(q, 2, "--resume", "--param=lr=c"))["job_dir"] == f"{q.dir}/runs/lr=a"


def test_a_change_that_would_be_lost_or_misread_is_refused(q):
    sweep = q.submit("--hold", "--sweep=lr=a,b", "echo", "{{lr}}")
    for verb in ("rerun", "update"):
        assert "--sweep lr=VALUES" in q.refused(verb, sweep, "--param=lr=c")
        assert "takes one job" in q.refused(verb, sweep, 2, "--timeout=1h")
        assert "--unset secret" in q.refused(verb, sweep, "--unset=env-file")
    assert q.show(sweep)["spec"]["command"] == ["echo", "{{lr}}"]


def test_a_removed_prerequisite_is_left_out_only_on_request(q):
    q("run", "true")
    q("run", "--after=1", "true")
    q("rm", 1)
    assert "add --unset after" in q.refused("rerun", 2)
    rerun(q, 2, "--unset=after")


def test_a_file_of_variables_that_came_later_stays_out_of_patches(q):
    project = Project(q, {"a.py": ""})
    job = project.submit("--hold", "--shell", "echo ${TOKEN-none}")
    project.write({"vars.txt": "TOKEN=hush"})
    project("update", job, "--env-file=vars.txt")
    again = rerun(q, job)
    assert q.logs(again) == "hush\n"
    assert "hush" not in q("show", "--json", again).stdout
    assert q.logs(rerun(q, again, "--unset=secret")) == "none\n"


def test_through_the_api_a_job_in_place_records_the_code_that_it_gets(q):
    project = Project(q, {"a.sh": "echo old"})
    project("run", "sh", "a.sh")
    commit = project.commit({"a.sh": "echo new"})
    project.write({"a.sh": "echo newer"})
    _, job = call(q.home, "POST", "/v1/jobs", {"rerun": {"job": 1}})
    q("wait", job["id"])
    code = q.show(job["id"])["code"]
    assert (code["commit"], code["dirty"]) == (commit, True)
    assert "+echo newer" in code["patch"]
    assert "has changed" not in q("show", job["id"]).stdout

    (project.dir / ".git").rename(q.dir / "gone")
    _, job = call(q.home, "POST", "/v1/jobs", {"rerun": {"job": 1}})
    assert q.show(job["id"])["code"] is None


def test_what_cannot_be_resumed_is_refused(q):
    held = q.submit("--hold", "true")
    assert "never started" in q.refused("rerun", held, "--resume")
    sweep = q.submit("--sweep=a=1,2", "true")
    q("wait", sweep)
    assert "for one member" in q.refused("rerun", sweep, "--resume")
    assert "both name" in q.refused("rerun", sweep + 1, "--resume", "--job-dir=x")
    assert "no job has" in q.refused("rerun", 99)
    assert len(q.states()) == 2
