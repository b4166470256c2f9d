"""Reruns and updates on a shared queue."""


def test_they_are_for_the_owner_and_a_reruns_copy_outlasts_the_old_job(lab):
    lab.first.write({"p/a.sh": "echo $TOKEN; id -un", "keys": "TOKEN=hush"})
    old = lab.first.submit("--hold", "--working-dir=p", "--env-file=keys", "sh", "a.sh")
    for verb in ("rerun", "update"):
        assert "only its owner" in lab.second.refused(verb, old, "--", "env")
    new = int(lab.first("rerun", old, "--hold").stdout)
    lab.first("rm", "--purge", old)
    lab.first("update", new, "--retries=1")
    lab.first("release", new)
    lab.first("wait", new)
    assert lab.first.logs(new) == "hush\nfirst\n"
