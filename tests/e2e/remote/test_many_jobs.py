"""Selectors and du, from a laptop."""


def test_selectors_and_du_are_about_the_other_machines_queue(q, laptop):
    q("run", "--name=bad", "--shell", "head -c 1M /dev/zero > $CHIPQ_JOB_DIR/model; false", code=1)
    q.submit("--hold", "true")
    assert laptop("ls", "-q", "--state=failed").stdout == "1\n"
    laptop("wait", "--all", "--timeout=0", code=124)
    laptop("rm", "--name=b*")
    [row] = laptop.json("du")
    assert (row["state"], row["results"] // 2**20) == ("removed", 1)
    laptop("rm", "--purge", "--state=removed")
    assert (q.json("du"), q.states()) == ([], ["queued"])
