"""What goes from a laptop into a job, and what stays at home."""

import json
import os

from harness import FOREVER


def test_the_directory_goes_as_a_snapshot_and_the_exit_code_comes_back(q, laptop):
    laptop.write({"project/a.sh": "pwd; cat data; ls; exit 7", "project/data": "sent\n"})
    laptop.write({"project/.chipqignore": "big\n", "project/big": ""})
    result = laptop("run", "sh", "a.sh", code=7)
    assert result.stdout == f"{q.show(1)['directory']}\nsent\na.sh\ndata\n"
    assert result.stdout.startswith(str(q.home))


def test_the_job_has_the_remote_login_and_only_what_is_named_of_the_laptop(q, laptop, sshd):
    sshd.on_login("export THERE=1 TOKEN=theirs CHIPQ_HOST=ssh://loop; umask 027; ulimit -Sn 321")
    laptop.env |= {"PRIVATE": "at-home", "NAMED": "pass-me", "TOKEN": "hush-hush"}
    options = ["--env", "NAMED", "--secret", "TOKEN", "--shell"]
    report = laptop("run", *options, "umask; ulimit -Sn; env", umask=0).stdout.splitlines()
    assert report[:2] == ["0027", "321"]
    assert {"THERE=1", "NAMED=pass-me", "TOKEN=hush-hush", f"HOME={q.dir}"} <= set(report)
    assert not [line for line in report if line.startswith(("PRIVATE=", "CHIPQ_HOST="))]
    assert set(sshd.commands()) == {"chipq server stdio"}
    assert "hush-hush" not in q("show", "--json", 1).stdout
    del laptop.env["TOKEN"]
    assert "--secret TOKEN" in laptop.refused("run", *options, "true")


def test_paths_other_than_the_working_dir_are_the_remote_machines(q, laptop):
    laptop.write({"project/sub/file": "inner"})
    script = "cat file > $CHIPQ_JOB_DIR/out"
    laptop("run", "--working-dir=sub", "--job-dir=~/results", "--shell", script)
    laptop("run", "--working-dir=~/project/sub", "--job-dir=relative", "--shell", script)
    assert q.read("results/out") == q.read("relative/out") == "inner"
    told = laptop.refused("run", "--image=any", "--mount=sub:/data", "true")
    assert f"on gpubox: cannot mount {q.dir}/sub" in told
    job = laptop.submit("--hold", "--image=any", "--mount=~/results:/data", "true")
    spec = q.show(job)["spec"]
    assert (spec["mount"], spec["working_dir"]) == ([f"{q.dir}/results:/data"], None)


def test_a_home_or_a_huge_directory_is_not_sent_unasked(q, laptop):
    result = laptop("run", "pwd", cwd=laptop.dir)
    assert (result.stdout, q.show(1)["snapshot"]) == (f"{q.dir}\n", None)
    assert "--working-dir" in result.stderr
    (laptop.project / "weights").touch()
    os.truncate(laptop.project / "weights", 2**30)
    assert "counting up to weights" in laptop.refused("run", "true")
    plan = laptop.json("run", "--dry-run", "--working-dir=.", "true")
    assert plan["snapshot"]["files"] == ["weights"]


def test_a_dry_run_lists_the_copy_and_queues_nothing(q, laptop):
    laptop.write({"project/train.py": ""})
    plan = laptop("run", "--dry-run", "true").stdout
    assert "train.py" in plan
    assert "that of your remote login" in plan
    assert q.json("ls") == []


def test_a_snapshot_that_the_server_refuses_midway_is_explained(q, laptop):
    q.configure(snapshot_limit="1M")
    laptop.write({"project/data": bytes(30 * 2**20)})
    assert "the limit is 1M" in laptop.refused("run", "true")


def test_the_commands_that_report_and_change_jobs(q, laptop, sshd):
    job = laptop.submit("--hold", "--shell", "echo out; touch $CHIPQ_JOB_DIR/kept; exit 3")
    laptop("priority", job, 5)
    assert "held" in laptop("why", job).stdout
    laptop("release", job)
    assert json.loads(laptop("wait", "--json", job, code=3).stdout)[0]["priority"] == 5
    for words in [("ls", "--json"), ("show", job), ("logs", job), ("server", "token")]:
        assert laptop(*words).stdout == q(*words).stdout
    assert laptop.json("status")["resources"]["cpu"]["total"] == 8
    laptop("retry", job)
    laptop("stop", job, laptop.submit(*FOREVER))
    assert "saved is still in" in laptop("rm", job).stderr
    assert q.states() == ["stopped"]
    assert len(sshd.connections) == 1


def test_the_server_is_started_and_stopped_there(q, laptop):
    assert "not running" in laptop("server", "status", code=1).stdout
    server = laptop.json("server", "start", "--resource=tpu=2", "--listen=0")
    assert (server["pid"], server["ray_directory"]) == (q.server_pid(), str(q.dir))
    assert q.json("status")["resources"]["tpu"]["total"] == 2
    laptop("server", "stop")
    q("server", "status", code=1)


def test_secrets_are_left_out_of_a_copy_that_nobody_asked_for(laptop):
    secrets = [".env", "deep/.env.local", ".ssh/id_rsa", ".netrc", ".aws/credentials"]
    laptop.write({f"p/{name}": "" for name in (*secrets, ".env.example", "env.py")})

    def sent(*options):
        result = laptop("run", *options, "find", "-type", "f", cwd=laptop.dir / "p")
        return {name.removeprefix("./") for name in result.stdout.split()}, result.stderr

    files, told = sent()
    assert files == {".env.example", "env.py"} and all(name in told for name in secrets)
    assert sent("--working-dir=.")[0] > set(secrets)
    laptop.write({"p/.chipqignore": "!.env\n!.ssh/id_rsa\n"})
    assert sent()[0] & set(secrets) == {".env", ".ssh/id_rsa"}


def test_input_and_hidden_values_come_from_the_laptop(q, laptop):
    laptop.write({"script": "echo $TOKEN"})
    with (laptop.dir / "script").open() as file:
        result = laptop("run", "-i", "--env=TOKEN", "sh", stdin=file, env={"TOKEN": "unseen"})
    assert (result.stdout, q.show(1)["spec"]["env"]) == ("unseen\n", {"TOKEN": None})
