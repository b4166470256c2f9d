"""--user: any user gets an account, a home and the image's whole environment."""

import os

import pytest
from harness import STRANGER
from rigs.images import VENDOR, Directory, File, Image, Link
from rigs.runtimes import Runtime, on

ACCOUNTS = {
    "/etc/passwd": File("root:x:0:0:root:/root:/bin/sh\nbob:x:1000:100::/home/bob:/bin/sh\n"),
    "/etc/group": File("root:x:0:\nusers:x:100:\nlab:x:200:bob\n"),
    "/home/bob": Directory(0o700, 1000),
}
NONROOT = 65532
SPACED = "  two  spaces, a 'quote' and $DOLLAR "
BOBS = Image(ACCOUNTS, env={"SPACED": SPACED}, user="bob")
REPORT = 'touch "$HOME/a" "$TMPDIR/b"; id; echo "$USER $LOGNAME $HOME"; echo "$SPACED"'


@pytest.mark.parametrize(
    ("user", "account", "home"),
    [
        ("bob", "uid=1000(bob) gid=100(users) groups=100(users),200(lab)", "/home/bob"),
        ("image", "uid=1000(bob) gid=100(users) groups=100(users),200(lab)", "/home/bob"),
        ("1000:lab", "uid=1000(bob) gid=200(lab) groups=200(lab)", "/home/bob"),
        ("alice", "uid=1500(alice) gid=1500(alice) groups=1500(alice)", "/chipq/home"),
        ("5001", "uid=5001(uid5001) gid=5001(uid5001) groups=5001(uid5001)", "/chipq/home"),
        ("5001:100", "uid=5001(uid5001) gid=100(users) groups=100(users)", "/chipq/home"),
        ("root", "uid=0(root) gid=0(root) groups=0(root)", "/root"),
    ],
)
@on("rootless", "docker")
def test_every_form_of_user(q, runtime, user, account, home):
    name = account.split("(")[1].split(")")[0]
    output = q("run", "--image", runtime.image(BOBS), "--user", user, "--shell", REPORT).stdout
    assert output.splitlines() == [account, f"{name} {name} {home}", SPACED]


def test_the_default_is_the_owner_whatever_the_images_user(q, runtime):
    output = q("run", "--image", runtime.image(BOBS), "--shell", REPORT).stdout
    assert output.startswith(f"uid={STRANGER}(owner) " if runtime.uid else "uid=0(root) ")


@on("rootless", "docker")
def test_any_user_can_open_dev_stdout(q, runtime):
    options = ["--image", runtime.image("busybox"), "--user=5001"]
    script = "echo out > /dev/stdout; echo err > /dev/stderr"
    assert q("run", *options, "--shell", script).stdout == "out\nerr\n"


@on("docker-group")
def test_the_owner_keeps_their_groups(q, runtime):
    inside = q("run", "--image", runtime.image("busybox"), "id", "-G").stdout.split()
    assert sorted(inside) == sorted(q("run", "id", "-G").stdout.split())
    assert len(inside) == 2


@pytest.mark.parametrize(
    ("options", "place"), [([], "home/jobs"), (["--job-dir=runs/{{job_id}}"], "runs")]
)
def test_what_another_user_leaves_in_the_job_directory_is_the_owners(q, runtime, options, place):
    script = """cd $CHIPQ_JOB_DIR; umask 077; mkdir -p rank$CHIPQ_RANK
        echo $CHIPQ_ATTEMPT >> rank$CHIPQ_RANK/attempts"""
    image = runtime.image("busybox")
    q("run", "--image", image, *options, "--user=5001", "--hosts=2", "--shell", script)
    q("retry", "--force", 1)
    q("wait", 1)
    assert q.read(f"{place}/1/rank1/attempts") == "1\n2\n"
    assert {path.stat().st_uid for path in (q.dir / place).rglob("*")} == {runtime.uid}


@on("docker")
def test_a_job_dir_of_ones_own_is_given_away_only_if_it_is_empty(q, runtime):
    options = ["--image", runtime.image("busybox"), "--user=5001"]
    q("run", *options, "--job-dir", "runs/mine", "touch", "{{job_dir}}/result")
    assert (q.dir / "runs/mine/result").exists()
    assert "closed to the user" in q("run", *options, "--job-dir=runs", "true", code=125).stderr
    assert (q.dir / "runs").stat().st_uid == 0


@on("docker-group")
def test_the_job_has_none_of_the_inits_rights_or_files(q, runtime):
    script = """cat /proc/1/fd/0 && exit 1
        awk '/^Uid|^CapPrm/' /proc/self/status; ls /proc/$$/fd; :"""
    output = q("run", "--image", runtime.image("busybox"), "--shell", script).stdout.split()
    assert output[output.index("Uid:") :][1:7] == [str(STRANGER)] * 4 + ["CapPrm:", "0" * 16]
    assert output[output.index("CapPrm:") + 2 :] == ["0", "1", "2"]


@on("podman")
def test_the_hosts_passwd_is_never_changed(q, runtime):
    q.write({"passwd": "root:x:0:0::/root:/bin/sh\n"})
    options = ["--image", runtime.image("busybox"), "--user=5001", "--mount=passwd:/etc/passwd"]
    assert "could not be added to /etc/passwd" in q("run", *options, "true").stderr
    assert q.read("passwd") == "root:x:0:0::/root:/bin/sh\n"


def test_a_name_that_nobody_has_is_made_with_the_owners_uid_but_never_roots(q, runtime):
    uid = runtime.uid or NONROOT
    output = q("run", "--image", runtime.image(BOBS), "--user=carol", "--shell", REPORT).stdout
    assert output.startswith(f"uid={uid}(carol) gid={uid}(carol) ")
    assert output.splitlines()[1:] == ["carol carol /chipq/home", SPACED]


@on("rootless", "docker-group")
def test_a_new_name_comes_before_the_images_for_that_uid_and_has_none_of_its_groups(q, runtime):
    files = {
        "/etc/passwd": File(f"ubuntu:x:{STRANGER}:{STRANGER}::/home/ubuntu:/bin/sh\n"),
        "/etc/group": File("sudo:x:27:ubuntu\nlab:x:200:\n"),
    }
    options = ["--image", runtime.image(Image(files)), "--user=carol:lab", "--mount=.:/mine"]
    output = q("run", *options, "--shell", "id; touch /mine/made").stdout
    assert output.startswith(f"uid={STRANGER}(carol) gid=200(lab) ")
    assert "sudo" not in output
    assert (q.dir / "made").stat().st_uid == STRANGER


@on("podman")
def test_an_unknown_group_or_user_of_the_image_is_refused_before_any_attempt(q, runtime):
    told = q("run", "--image", runtime.image(BOBS), "--user=bob:lba", "true", code=125).stderr
    assert "neither the image nor this machine has a group called lba" in told
    broken = runtime.image(Image(user="ghost"))
    told = q("run", "--image", broken, "--user=image", "true", code=125).stderr
    assert "the image's USER is ghost, and the image has no such account" in told
    assert q.show(1)["attempts"] == q.show(2)["attempts"] == []


def test_conda_under_a_closed_root_runs_and_only_the_way_to_it_is_opened(q, runtime):
    options = ["--image", runtime.image(VENDOR), "--user=5001", "--conda-env=pytorch"]
    result = q("run", *options, "python", "train.py")
    assert result.stdout == "pytorch 5001 train.py\n"
    assert "/root is closed to uid5001 in the image" in result.stderr
    script = """stat -c %a /root /root/.ssh /private
        { ls /root || cat /root/token; } 2>/dev/null || echo closed"""
    assert q("run", *options, "--shell", script).stdout.split() == ["711", "700", "700", "closed"]
    as_root = q("run", *options[:2], "--user=image", "stat", "-c", "%a", "/root")
    assert (as_root.stdout, "closed" in as_root.stderr) == ("700\n", False)


CLOSED = {
    "/root/conda/bin/python": File("#!/bin/sh\necho right", 0o755),
    "/root/conda/bin/sh": Link("/bin/busybox"),
    "/root/app/train.sh": File("echo right"),
    "/usr/bin/python": File("#!/bin/sh\necho wrong", 0o755),
    "/bin/linked": Link("../root/conda/bin/python"),
    "/bin/script": File("#!/root/conda/bin/sh\necho right", 0o755),
    "/loop": Link("loop"),
}
ON_PATH = Image(CLOSED, env={"PATH": "/root/conda/bin:/usr/bin:/bin"})


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (ON_PATH, ["python", "a.py"]),
        (ON_PATH, ["--shell", "python a.py"]),
        (Image(CLOSED), ["/root/conda/bin/python", "/loop", "/absent"]),
        (Image(CLOSED), ["linked"]),
        (Image(CLOSED), ["script"]),
        (Image(CLOSED), ["sh", "/root/app/train.sh"]),
        (Image(CLOSED), ["--shell", "cd '/root/app' && sh train.sh"]),
        (Image(CLOSED), ["--shell", "cd /root && sh app/train.sh"]),
        (Image(CLOSED), ["--setup=. /root/app/train.sh", "true"]),
        (Image(CLOSED, workdir="/root/app"), ["sh", "train.sh"]),
        (Image(CLOSED, env={"PYTHONPATH": "/root/app"}), ["--shell", "sh $PYTHONPATH/train.sh"]),
    ],
    ids=lambda each: " ".join(each) if isinstance(each, list) else "",
)
@on("rootless")
def test_the_way_is_opened_to_whatever_the_job_names(q, runtime, image, words):
    assert q("run", "--image", runtime.image(image), "--user=alice", *words).stdout == "right\n"


@on("podman")
def test_nothing_is_opened_for_a_job_that_needs_nothing_there(q, runtime):
    options = ["--image", runtime.image(Image(VENDOR.files)), "--user=5001"]
    script = ": /root/absent /root/token; stat -c %a /root"
    assert q("run", *options, "--shell", script).stdout == "700\n"


@on("podman", "docker")
def test_a_mount_is_never_opened_but_the_way_to_it_is(q, runtime):
    q.write({"theirs/conda/envs/x/bin/tool": "#!/bin/sh", "cache/file": "cached"})
    (q.dir / "theirs/conda/envs/x/bin/tool").chmod(0o755)
    (q.dir / "theirs/conda").chmod(0o700)
    options = ["--image", runtime.image("busybox"), "--user=5001"]
    mount = "--mount=theirs/conda:/root/conda"
    told = q("run", *options, mount, "--conda-env=x", "tool", code=125).stderr
    assert "the conda environment, /root/conda/envs/x, is closed" in told
    assert "/root/conda belongs to uid 0 and has mode 0700" in told
    assert (q.dir / "theirs/conda").stat().st_mode & 0o777 == 0o700
    script = 'cat "/$(echo root)/my cache/file"'
    assert q("run", *options, "--mount=cache:/root/my cache", "--shell", script).stdout == "cached"


def test_on_a_shared_queue_neither_gives_more_than_the_owner_has(lab, podman_stores):
    podman = Runtime("rootless", lab.sandbox, podman_stores[STRANGER])
    lab.owner.env |= podman.env
    lab.first.write({"private/file": "theirs"})
    (lab.first.dir / "private").chmod(0o700)
    options = [f"--image={podman.image(VENDOR)}", "--privileged", "--conda-env=pytorch"]
    options += [f"--mount={lab.first.dir}:/root/theirs", "--mount=.:/mine"]
    script = "python; touch /mine/$USER; cat /root/theirs/private/file"
    for user in ("carol", "first"):
        output = lab.owner("run", *options, f"--user={user}", "sh", "-c", script, code=1).stdout
        assert output.startswith("pytorch ")
        assert "Permission denied" in output
        assert (lab.owner.dir / user).stat().st_uid == STRANGER
    assert (lab.first.dir / "private").stat().st_mode & 0o777 == 0o700


@on("docker")
def test_a_volume_is_never_opened(q, runtime):
    options = ["--image", runtime.image(ON_PATH), "--docker-arg=--volume=/root", "--user=5001"]
    told = q("run", *options, "python", "a.py", code=126).stderr
    assert "/root belongs to uid 0 and has mode 0700" in told


@on("rootless", "docker")
def test_what_cannot_be_opened_is_named_with_the_cure(q, runtime):
    options = ["--docker-arg=--read-only", "--image", runtime.image(ON_PATH)]
    for program in ("python", "linked"):
        told = q("run", *options, "--user=alice", program, "a.py", code=126).stderr
        assert "/root/conda/bin/python, is closed to the user alice" in told
        assert "/root belongs to uid 0 and has mode 0700" in told
        assert "--user image" in told
    assert q("run", *options, "--user=image", "python", "a.py").stdout == "right\n"
    options[-1] = runtime.image(Image(CLOSED, workdir="/root/app"))
    told = q("run", *options, "--user=alice", "true", code=125).stderr
    assert "the working directory, /root/app, is closed to the user alice" in told


@on("podman")
def test_the_images_home_and_tmpdir_stand_unless_they_are_closed(q, runtime):
    image = Image({"/scratch": Directory(0o1777)}, env={"HOME": "/root", "TMPDIR": "/scratch"})
    options = ["--image", runtime.image(image), "--user=alice"]
    result = q("run", *options, "--shell", "echo $HOME $TMPDIR")
    assert result.stdout.split() == ["/chipq/home", "/scratch"]
    assert "cannot write to the image's HOME, /root" in result.stderr
    assert q("run", *options, "--env=HOME=/mine", "--shell", "echo $HOME").stdout == "/mine\n"


@on("podman")
def test_a_failure_mentions_a_working_directory_that_could_not_be_written(q, runtime):
    options = ["--image", runtime.image("busybox"), "--user=alice"]
    assert "cannot write" not in q("run", *options, "false", code=1).stderr
    told = q("run", *options, "touch", "out", code=1).stderr
    assert "alice cannot write to the working directory, /;" in told


@on("docker-group")
def test_a_mount_inside_the_copy_is_not_lent(q, runtime):
    q.write({"project/code": "", "my data/mine": ""})
    os.chown(q.dir / "my data/mine", STRANGER, 777)
    (q.dir / "my data/roots").touch()
    options = ["--user=root", "--working-dir=project", "--mount=my data:/chipq/work/the data"]
    listing = ["stat", "-c", "%u:%g", "code", "the data/mine"]
    inside = q("run", "--image", runtime.image("busybox"), *options, *listing).stdout
    assert inside.split() == ["0:0", f"{STRANGER}:777"]
    assert (q.dir / "my data/roots").stat().st_uid == 0


@on("docker-group")
def test_the_results_of_a_container_that_was_killed_are_the_owners_too(q, runtime):
    script = (
        "umask 077; mkdir $CHIPQ_JOB_DIR/a; echo w > $CHIPQ_JOB_DIR/a/b; echo ready; sleep 1000"
    )
    job = q.submit("--image", runtime.image("busybox"), "--user=5001", "--shell", script)
    q.await_log(job, "ready")
    runtime("kill", *runtime.containers())
    q("wait", job, code=125)
    assert q("cp", "1:a/b", "-").stdout == "w\n"
    assert q("rm", "--purge", job).stderr == f"chipq: deleted what job 1 saved in {q.home}/jobs/1\n"
