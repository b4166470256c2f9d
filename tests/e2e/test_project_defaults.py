""".chipq.yaml: what a project's jobs have unless they say otherwise."""

import os

import pytest
import yaml
from harness import STRANGER, needs_root


def job_of(q, *args, cwd="project"):
    return yaml.safe_load(q("convert", *args, cwd=q.dir / cwd).stdout)


def test_a_job_in_a_subfolder_gets_them_and_is_told(q):
    q.write(
        {
            "project/.chipq.yaml": "env_file: .env\njob_dir: runs/{{name}}\ntimeout: 1h\nname: a",
            "project/.env": "TOKEN=7",
            "project/src/deep/x": "",
        }
    )
    script = "echo $TOKEN $CHIPQ_JOB_DIR $PWD"
    result = q("run", "--name", "b", "--shell", script, cwd=q.dir / "project/src/deep")
    assert result.stdout == f"7 {q.dir}/project/runs/b {q.dir}/project/src/deep\n"
    assert result.stderr == f"chipq: from {q.dir}/project/.chipq.yaml: env_file, job_dir, timeout\n"
    assert q.show(1)["spec"]["timeout"] == 3600


def test_flags_override_a_file_which_overrides_them(q):
    defaults = {
        "gpus": "A100:2",
        "memory": "1G",
        "retries": 3,
        "priority": 1,
        "hold": True,
        "preemptible": True,
        "env": {"A": "defaults", "B": "defaults", "C": "defaults", "PASSED": None},
        "secret": ["KEY", "OPEN"],
        "resource": {"licence": 1, "disk": 1},
        "setup": "echo defaults",
        "after": ["data"],
        "notify": "true",
        "working_dir": ".",
        "link": "data",
    }
    file = {
        "gpus": 1,
        "retries": 0,
        "priority": 2,
        "preemptible": False,
        "env": {"B": "file", "C": "file", "OPEN": "file"},
        "setup": "echo file",
        "after": [],
        "job_dir": "out",
    }
    q.write({"project/.chipq.yaml": yaml.dump(defaults), "project/sub/job.yaml": yaml.dump(file)})
    flags = "--priority 3 -e C=flag --hold=false --unset notify --secret MORE --resource disk=2"
    assert job_of(q, "-f", "job.yaml", *flags.split(), "true", cwd="project/sub") == {
        "command": ["true"],
        "gpus": 1,
        "memory": "1G",
        "priority": 3,
        "env": {"A": "defaults", "B": "file", "C": "flag", "OPEN": "file", "PASSED": None},
        "secret": ["MORE", "KEY"],
        "resource": {"licence": 1, "disk": 2},
        "setup": "echo file",
        "working_dir": f"{q.dir}/project",
        "link": [f"{q.dir}/project/data"],
        "job_dir": f"{q.dir}/project/sub/out",
    }
    assert job_of(q, "--no-defaults", "true") == {"command": ["true"]}


def test_their_command_is_for_a_job_that_has_none(q):
    q.write({"project/.chipq.yaml": "command: make all", "project/job.yaml": "command: [ls, a b]"})
    assert job_of(q) == {"command": "make all"}
    assert job_of(q, "echo", "a b") == {"command": ["echo", "a b"]}
    assert job_of(q, "-f", "job.yaml") == {"command": ["ls", "a b"]}


def test_those_for_sweeps_and_containers_leave_other_jobs_alone(q):
    q.write({"project/.chipq.yaml": "{max_running: 2, in_place: yes, link: a, shm_size: 1G}"})
    assert job_of(q, "true") == {"command": ["true"]}
    assert set(job_of(q, "--image", "i", "true")) == {"command", "image", "shm_size"}
    assert set(job_of(q, "--sweep", "a=1,2", "true")) >= {"max_running", "in_place"}
    assert set(job_of(q, "--sweep", "a=1,2", "--working-dir", ".", "true")) == {
        *("command", "sweep", "max_running", "working_dir", "link")
    }
    q.write({"project/.chipq.yaml": "{image: i, mount: 'data:/data', hosts: 2}"})
    assert job_of(q, "true")["mount"] == [f"{q.dir}/project/data:/data"]
    assert set(job_of(q, "--unset", "image", "--roles", "worker=3", "true")) == {"command", "roles"}


def test_they_are_beneath_other_tools_jobs_too(q):
    q.write(
        {
            "project/.chipq.yaml": "{timeout: 1h, retries: 2}",
            "project/job.sh": "#!/bin/sh\n#SBATCH --time=5:00:00\ntrue\n",
        }
    )
    for words in (["-f", "job.sh"], ["bash", "job.sh"]):
        job = job_of(q, *words)
        assert (job["timeout"], job["retries"]) == ("5h", 2)
    line = "gcloud ai custom-jobs create --convert --worker-pool-spec=container-image-uri=i"
    assert yaml.safe_load(q(*line.split(), cwd=q.dir / "project").stdout)["retries"] == 2


def test_the_nearest_counts_and_none_beyond_a_repository(q):
    q.write(
        {
            ".chipq.yaml": "{retries: 1, priority: 1}",
            "project/.chipq.yaml": "retries: 2",
            "project/other/.git/HEAD": "",
            "project/other/.chipq.yml": "retries: 3",
            "project/none/.chipq.yaml": "# nothing yet\n",
        }
    )
    assert job_of(q, "true") == {"command": ["true"], "retries": 2}
    assert job_of(q, "true", cwd="project/none") == {"command": ["true"]}
    result = q("convert", "true", cwd=q.dir / "project/other")
    assert "retries" not in result.stdout and "rename it to .chipq.yaml" in result.stderr


def test_a_mistake_is_placed_and_troubles_only_jobs(q):
    q.write({".chipq.yaml": "retries: 1\ngpu: 1\n"})
    assert f"{q.dir}/.chipq.yaml:2:1: unknown key 'gpu'" in q.refused("submit", "true")
    assert "chipq.yaml" not in q("doctor", code=None).stderr
    q("convert", "--schema")
    q("run", "--no-defaults", "true")


def give_away(path):
    os.chown(path, STRANGER, STRANGER, follow_symlinks=False)


def plant_link(path):
    path.symlink_to(path.rename(path.with_name("mine.yaml")))
    give_away(path)


def share_with_group(path):
    os.chown(path, -1, STRANGER)
    path.chmod(0o664)


def make_pipe(path):
    path.unlink()
    os.mkfifo(path, 0o600)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        pytest.param(give_away, "another user's", marks=needs_root),
        pytest.param(plant_link, "another user's", marks=needs_root),
        pytest.param(share_with_group, "other users may write", marks=needs_root),
        (lambda path: path.chmod(0o666), "other users may write"),
        (lambda path: path.parent.chmod(0o1777), "anyone may write to its directory"),
        (make_pipe, "not a file"),
    ],
)
def test_one_that_another_user_could_have_written_is_not_obeyed(q, change, why):
    q.write({"shared/.chipq.yaml": "setup: echo planted", "shared/mine/x": ""})
    change(q.dir / "shared/.chipq.yaml")
    result = q("convert", "true", cwd=q.dir / "shared/mine")
    assert yaml.safe_load(result.stdout) == {"command": ["true"]}
    assert ".chipq.yaml is not read" in result.stderr and why in result.stderr


@needs_root
def test_a_group_of_ones_own_may_write_to_it(q):
    q.write({"project/.chipq.yaml": "retries: 2"})
    (q.dir / "project/.chipq.yaml").chmod(0o664)
    assert job_of(q, "true")["retries"] == 2
