"""Each host gets the init for its own architecture."""

from rigs.arm64 import QEMU, make_arm64, say_machine

SUPERVISOR = "readlink /proc/$PPID/exe"


def test_a_gang_spans_x86_64_and_arm64(q, lab):
    make_arm64(lab["h2"])
    lab.configure(hosts=["h1", "h2"])
    q.write({"p/data": "sent\n"})
    script = f"{SUPERVISOR}; cat data; uname -m > $CHIPQ_JOB_DIR/$CHIPQ_RANK"
    q("run", "--hosts=2", "--shell", script, cwd=q.dir / "p")
    native, emulated = (q.logs(1, "--rank", rank).split() for rank in range(2))
    assert (native[0].startswith("/var/tmp/"), native[1]) == (True, "sent")
    assert emulated == [str(QEMU.resolve()), "sent"]
    assert [q("cp", f"1:{rank}", "-").stdout for rank in range(2)] == ["x86_64\n", "aarch64\n"]


def test_a_missing_init_is_named_and_other_hosts_work(q, lab):
    say_machine(lab["h1"], "aarch64")
    q.chipq.with_name("chipq-init-aarch64").unlink(missing_ok=True)
    assert q("run", "hostname").stdout in ("h2\n", "h3\n")
    job = q.submit("--node=h1", "true")
    q.await_reason(job, "aarch64")
    told = q("why", job).stdout
    assert "chipq-init-aarch64" in told
    assert "how to get the init" in told


def test_a_host_that_chipq_cannot_run_on_says_what_it_is(q, lab):
    say_machine(lab["h1"], "ppc64le")
    q.await_reason(q.submit("--node=h1", "true"), "it is Linux ppc64le")
