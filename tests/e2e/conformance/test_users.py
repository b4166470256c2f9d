"""Any image, any user, environment intact."""

import re

from rigs.images import VENDOR, Directory, File, Image

from conformance.engines import with_images

pytestmark = with_images

SPACED = "  two  spaces, a 'quote', $DOLLAR and $(PATH) "
REPORT = """#!/bin/sh -e
touch "$HOME/a" "$TMPDIR/b"; id; echo "$USER $LOGNAME"; echo "$HOME"
pwd; echo "$SPACED"; echo "$OVER ${SUBMITTERS-unset}"; printf '[%s]' "$@" > /dev/stdout
"""
TRAINER = Image(
    {
        "/etc/passwd": File("root:x:0:0:root:/root:/bin/sh\nbob:x:1000:100::/home/bob:/bin/sh\n"),
        "/etc/group": File("root:x:0:\nusers:x:100:\nlab:x:200:bob\n"),
        "/home/bob": Directory(0o700, 1000),
        "/app/report": File(REPORT, 0o755),
    },
    env={"SPACED": SPACED, "OVER": "image"},
    entrypoint=["./report", "$(OVER)"],
    cmd=["default"],
    workdir="/app",
    user="bob",
)


def test_a_uid_without_an_account_gets_one_and_the_whole_image(engine):
    options = ["--user=5001", "--env=OVER=mine", "--", "--flag", ""]
    lines = engine.run(*options, image=TRAINER, env={"SUBMITTERS": "1"}).stdout.splitlines()
    assert lines[0].startswith("uid=5001(uid5001) gid=5001(uid5001)")
    assert lines[1] == "uid5001 uid5001"
    assert lines[3:] == ["/app", SPACED, "mine unset", "[$(OVER)][--flag][]"]


def test_an_account_of_the_image_by_name_or_as_its_default(q, engine):
    for job in [engine.submit("--user", user, image=TRAINER) for user in ("bob", "image")]:
        q("wait", job)
        assert q.logs(job).splitlines() == [
            "uid=1000(bob) gid=100(users) groups=100(users),200(lab)",
            *("bob bob", "/home/bob", "/app", SPACED, "image unset", "[$(OVER)][default]"),
        ]


def test_an_image_needs_no_shell_and_no_etc(q, engine):
    q.write({"p/file": ""})
    user = engine.submit("--user=5001", "/busybox", "id", image="bare")
    copy = engine.submit("--user=5001", "--working-dir=p", "/busybox", "rm", "file", image="bare")
    assert "has a shell" in engine.run("--shell", "true", image="bare", code=127).stderr
    q("wait", user, copy)
    assert q.logs(user).startswith("uid=5001(uid5001)")


def test_a_name_that_nobody_has_is_made_and_is_not_root(engine):
    lines = engine.run("--user=carol", image=TRAINER).stdout.splitlines()
    assert re.match(r"uid=[1-9]\d*\(carol\) gid=[1-9]", lines[0])
    assert (lines[1], lines[4]) == ("carol carol", SPACED)


def test_conda_under_a_closed_root_runs_as_any_user(engine):
    options = ["--user=5001", "--conda-env=pytorch", "python", "train.py"]
    assert engine.run(*options, image=VENDOR).stdout == "pytorch 5001 train.py\n"
    assert engine.run("--user=5001", "python", "a.py", image=VENDOR).stdout == "base 5001 a.py\n"
