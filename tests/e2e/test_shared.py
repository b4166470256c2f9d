"""One queue for the users of a machine."""

import json
import signal
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import hardware
from api import call
from harness import FOREVER, STRANGER, is_alive, kill, until
from rigs.lab import MEMBERS, USERS
from rigs.runtimes import Runtime


def test_a_job_runs_as_its_owner_with_their_groups_and_limits(lab):
    with lab.sandbox.file("/etc/security/limits.conf", "first hard nofile 777\n"):
        script = "id -un; id -G; ulimit -Hn; echo $HOME > /dev/stdout; touch made $CHIPQ_JOB_DIR/x"
        told = lab.first("run", "--shell", script).stdout.splitlines()
        assert told == ["first", "1601 1600 1650", "777", str(lab.first.dir)]
        assert lab.second("run", "--shell", "id -G; ulimit -Hn").stdout.split()[:2] == [
            "1602",
            "1600",
        ]
    assert (lab.first.dir / "made").stat().st_uid == USERS["first"]
    assert Path(f"/proc/{lab.first.server_pid()}").stat().st_uid == USERS["chipq"]


def test_a_job_has_no_capability_and_none_of_the_services_descriptors(lab):
    assert "CapPrm:\t0000000000000000" in lab.first("run", "cat", "/proc/self/status").stdout
    assert lab.first("run", "sh", "-c", "ls /proc/$$/fd").stdout.split() == ["0", "1", "2"]
    assert "--image" in lab.first.refused("run", "--user=0", "id", "-u")


def test_a_worker_has_neither_the_services_variables_nor_its_log(lab):
    job = lab.first.submit(*FOREVER)
    lab.first.await_state(job, "running")
    [worker] = lab.first.supervisors(job, "worker")
    variables = Path(f"/proc/{worker}/environ").read_text().strip("\0").split("\0")
    names = {variable.partition("=")[0] for variable in variables}
    assert names == {"PATH", "CHIPQ_SYSROOT", "HOME", "USER", "LOGNAME"}
    assert Path(f"/proc/{worker}/fd/2").readlink().name == "worker.log"


def test_what_would_pass_one_users_word_to_another_is_refused(lab):
    assert "named TPU" in lab.first.refused("submit", "--tpu-name=pod", "true")
    lab.q.configure_pool("far", {"engine": "ssh", "hosts": ["nowhere.invalid"]})
    assert "logins of their own" in lab.first.refused("submit", "--pool=far", "true")
    [far] = [pool for pool in lab.first.json("status")["pools"] if pool["name"] == "far"]
    assert far["hosts"] == [] and "logins of their own" in far["trouble"]["message"]
    status, reply = call(lab.dir / "run", "POST", "/v1/jobs", {"submission_id": "train"})
    assert status == 400 and "takes none" in str(reply)


def test_a_container_is_the_owners_own_and_gives_them_nothing(lab, podman_stores):
    podman = Runtime("rootless", lab.sandbox, podman_stores[STRANGER])
    lab.owner.env |= podman.env
    lab.first.write({"open": "open\n", "closed": "closed\n"})
    (lab.first.dir / "closed").chmod(0o600)
    options = [f"--image={podman.image('busybox')}", "--privileged", "--user=0"]
    script = "id -u; cat /theirs/open; cat /theirs/closed || touch $CHIPQ_JOB_DIR/made"
    result = lab.owner("run", *options, f"--mount={lab.first.dir}:/theirs:ro", "sh", "-c", script)
    assert result.stdout.splitlines()[:2] == ["0", "open"]
    assert "Permission denied" in result.stdout
    assert (Path(lab.owner.show(1)["job_dir"]) / "made").stat().st_uid != 0


def test_all_see_the_queue_but_only_owner_and_administrator_see_inside(lab):
    script = "echo $WORD; echo $WORD > $CHIPQ_JOB_DIR/result; exit 3"
    job = lab.first.submit("--env=WORD=hush", "--setup=: hush", "--shell", script)
    lab.second("wait", job, code=3)
    assert lab.second("ls").stdout.splitlines()[1].split()[:2] == ["1", "first"]
    for words in (["show"], ["show", "--json"], ["why"], ["why", "--json"]):
        assert "hush" not in lab.second(*words, job).stdout
    assert "which is first's" in lab.second.refused("logs", job)
    assert "which is first's" in lab.second.refused("cp", f"{job}:result", ".")
    for user in (lab.first, lab.admin, lab.root):
        assert user.logs(job) == "hush\n"
        assert "hush" in user("show", "--json", job).stdout
    lab.first("cp", f"{job}:result", ".")
    assert lab.first.read("result") == "hush\n"
    found = lab.second("run", "grep", "-rl", "hush", lab.dir, code=None).stdout
    assert all(line.endswith("Permission denied") for line in found.splitlines())


def test_only_owner_and_administrator_change_a_job(lab):
    job = lab.first.submit(*FOREVER)
    lab.first.await_state(job, "running")
    for verb in ("stop", "rm", "retry", "hold", "release"):
        assert "which is first's" in lab.second.refused(verb, job)
    assert "which is first's" in lab.second.refused("priority", job, "-1")
    for user in (lab.second, lab.admin):
        assert "only its owner" in user.refused("exec", job, "--", "true")
    assert lab.first("exec", job, "--", "id", "-un").stdout == "first\n"
    lab.admin("stop", job)
    assert lab.first.states() == ["stopped"]


def test_priority_and_the_server_are_the_administrators(lab):
    assert "ask admin" in lab.first.refused("submit", "--priority=1", "true")
    job = lab.first.submit("--hold", "--priority=-1", "true")
    assert "ask admin" in lab.first.refused("priority", job, "1")
    lab.admin("priority", job, "1")
    assert "ask admin" in lab.first.refused("server", "stop")
    assert "ask admin" in lab.first.refused("server", "start", "--resource=gpu=9")
    assert "for all users" in lab.first("server", "start").stdout
    assert "ask admin" in lab.first.refused("dashboard")
    lab.admin("server", "stop")
    assert lab.spawner.wait() == 0
    assert "systemctl start chipq" in lab.first.refused("ls")


def test_the_port_knows_each_user_by_their_socket_or_their_own_token(lab):
    job = lab.first.submit("--hold", "--env=WORD=hush", "true")
    url = lab.admin.json("server", "start", "--listen=127.0.0.1:0")["url"]
    assert lab.second.json("dashboard")["url"] == f"{url}/"

    def get(user, token=None, path=f"/v1/jobs/{job}"):
        header = [f"--header=Authorization: Bearer {token}"] if token else []
        command = [*user.prefix, "busybox", "wget", "-qO-", *header, url + path]
        result = subprocess.run(command, env=user.env, capture_output=True, text=True)
        return result.stdout + result.stderr

    first, second = (user("server", "token").stdout.strip() for user in (lab.first, lab.second))
    assert "hush" in get(lab.first) and "hush" in get(lab.guest, first)
    for seen in (get(lab.second), get(lab.guest, second)):
        assert json.loads(seen)["private"] and "hush" not in seen
    assert "403" in get(lab.guest)
    assert "403" in get(lab.guest, second.replace("1602", "1601", 1))
    assert "404" in get(lab.first, path="/api/jobs/")
    lab.second("server", "token", "--renew")
    assert "403" in get(lab.guest, second) and "hush" in get(lab.guest, first)
    lab.set_members(["admin"])
    assert "403" in get(lab.guest, first)


def test_usage_is_told_by_user(lab):
    hardware.ipus(lab.q, 2)
    lab.first("run", "--ipus=2", "true")
    lab.second("run", "--ipus=1", "true")
    assert [(row["user"], row["resource"]) for row in lab.third.json("usage")] == [
        ("first", "ipu"),
        ("second", "ipu"),
    ]


def test_a_name_means_ones_own_job_first(lab):
    mine = lab.first.submit("--hold", "--name=train", "true")
    theirs = lab.second.submit("--hold", "--name=train", "true")
    assert [user.show("train")["id"] for user in (lab.first, lab.second)] == [mine, theirs]


def test_nothing_runs_for_whoever_is_not_in_the_group(lab):
    assert "added to its group" in lab.guest.refused("ls")
    assert "not in the group" in lab.root.refused("submit", "true")
    assert "not in the group" in lab.root.refused("submit", "--working-dir=.", "true")


def test_somebody_who_has_left_the_group_starts_nothing_more_and_can_be_stopped(lab):
    running = lab.third.submit(*FOREVER)
    waiting = lab.third.submit("--hold", "touch", "ran")
    lab.third.await_state(running, "running")
    lab.set_members(name for name in MEMBERS if name != "third")
    lab.admin("release", waiting)
    assert "not in the group" in lab.admin.ended(waiting)["reason"]
    kill(*lab.third.supervisors(running, "worker"))
    lab.admin("stop", running)
    assert not (lab.third.dir / "ran").exists()
    assert lab.first("run", "echo", "free").stdout == "free\n"


def test_copies_gangs_and_sweeps_are_their_owners_and_go_with_rm(lab):
    own = lab.dir / "users" / str(USERS["first"])
    lab.first.write({"code/data": "text"})
    lab.first("doctor", "--working-dir=code", "cat", "data", code=None)
    assert lab.first("run", "--working-dir=code", "cat", "data").stdout == "text"
    assert lab.first("run", "--hosts=2", "id", "-un").stdout.count("first") == 2
    swept = lab.first("run", "--working-dir=code", "--sweep=n=1,2", "cat", "data").stdout
    assert swept.count("text") == 2
    assert {path.lstat().st_uid for path in own.rglob("*")} == {USERS["first"]}
    lab.admin("rm", "--purge", 1, 2, 3)
    assert {path.name for path in own.rglob("*") if path.is_file()} == {
        "staging.lock",
        "worker.log",
    }


def test_a_renewed_token_hangs_up_on_its_user_alone(lab):
    url = urlsplit(lab.admin.json("server", "start", "--listen=127.0.0.1:0")["url"])

    def ask(connection, token):
        connection.request("GET", "/v1/server", headers={"Authorization": f"Bearer {token}"})
        with connection.getresponse() as response:
            return response.read() and response.status

    tokens = [user("server", "token").stdout.strip() for user in (lab.first, lab.second)]
    with closing(HTTPConnection(url.netloc)) as first, closing(HTTPConnection(url.netloc)) as other:
        for connection, token in zip((first, other), tokens, strict=True):
            lab.sandbox.call(connection.connect)
            assert ask(connection, token) == 200
        lab.first("server", "token", "--renew")
        assert first.sock.recv(1) == b""
        assert ask(other, tokens[1]) == 200


def test_the_owner_is_told_what_is_in_the_servers_files_and_not_their_names(lab):
    options = ["--stall-timeout=200ms", "--notify=echo no $CHIPQ_STATE mail; exit 4"]
    lab.first("run", *options, *FOREVER, code=128 + signal.SIGTERM)
    until(lambda: lab.first.show(1)["notification"]["done"])
    told = lab.first("show", 1).stdout + lab.first("why", 1).stdout
    assert "no failed mail" in told and "sleep 100000: sleeping" in told
    assert str(lab.dir / "queue") not in told + lab.first("show", "--json", 1).stdout


def test_the_owner_is_pointed_to_what_was_not_uploaded(lab):
    """The job leaves what a failed flush would."""
    lab.first.write({"code/data": ""})
    kept = lab.dir / f"users/{USERS['first']}/mounts/2"
    for command in (["true"], ["mkdir", kept]):
        lab.first("run", "--working-dir=code", *command)
    assert "not sent" not in lab.first("show", 1).stdout + lab.second("show", 2).stdout
    assert f"not sent    {kept}" in lab.first("show", 2).stdout
    assert f"could not upload is still in {kept}" in lab.first("rm", 2).stderr


def test_a_job_is_stopped_after_a_restart_and_cleared_away_when_its_worker_dies(lab):
    first, second = (
        user.submit("--shell", "echo $$ > pid; exec sleep 100000")
        for user in (lab.first, lab.second)
    )
    pids = [user.await_pid("pid") for user in (lab.first, lab.second)]
    lab.stop()
    lab.start()
    lab.first("stop", first)
    kill(*lab.second.supervisors(second, "worker"))
    lab.second("stop", second)
    assert not any(map(is_alive, pids))


def test_a_damaged_queue_is_salvaged_through_the_spawner(lab):
    lab.stop()
    (lab.dir / "queue/queue.db").write_text("not a database" * 100)
    assert subprocess.run(lab.command(), env=lab.q.env, capture_output=True).returncode == 1
    lab.start("--salvage")
    assert list(lab.dir.glob("queue/damaged-*/queue.db"))
    assert lab.first("run", "id", "-un").stdout == "first\n"


def test_an_installed_service_finds_its_programs(lab):
    lab.stop()
    prefix = lab.q.install()
    lab.programs = prefix / "libexec/chipq"
    lab.start()
    assert Path(f"/proc/{lab.first.server_pid()}/exe").readlink() == prefix / "bin/chipqd"
    assert lab.first("run", "id", "-un").stdout == "first\n"
    unit = (prefix / "lib/systemd/system/chipq.service").read_text()
    assert "/libexec/chipq/chipq-spawner\n" in unit


def test_the_spawner_refuses_a_directory_that_is_in_use_or_open_to_others(lab):
    def refusal():
        result = subprocess.run(lab.command(), env=lab.q.env, capture_output=True, text=True)
        assert result.returncode == 1
        return result.stderr

    assert "another spawner" in refusal()
    lab.dir.chmod(0o777)
    assert "give it to root" in refusal()


def test_only_the_jobs_of_a_deleted_account_are_held(lab):
    lab.root.counts(slot=1)
    blocker = lab.second.submit("--resource=slot=1", *FOREVER)
    orphans = [
        lab.first.submit("--resource=slot=1", *more, "true") for more in ([], ["--job-dir=out"])
    ]
    accounts = lab.sandbox.path("/etc/passwd").read_text().splitlines(keepends=True)
    others = "".join(line for line in accounts if not line.startswith("first:"))
    with lab.sandbox.file("/etc/passwd", others):
        lab.second("stop", blocker)
        lab.second("run", "--resource=slot=1", "true")
        assert "cannot look up the account first" in lab.root.show(orphans[0])["reason"]
    lab.first("wait", *orphans)


def test_a_removed_jobs_results_are_its_owners_to_list_and_purge(lab):
    lab.first.write({"p/code": ""})
    lab.first("run", "--working-dir=p", "touch", "model")
    assert "still in" in lab.first("rm", 1).stderr
    [row] = lab.first.json("du")
    assert [path.name for path in Path(row["paths"][0]).iterdir()] == ["model"]
    assert lab.second.json("du") == []
    assert "which is first's" in lab.second.refused("rm", "--purge", 1)
    assert "deleted" in lab.first("rm", "--purge", 1).stderr
