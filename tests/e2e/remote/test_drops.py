"""A link that drops loses nothing and repeats nothing."""

import signal

from harness import until

from remote.terminal import Terminal

# The request gets through, and of the reply only the two lines of the greeting.
LOSE_A_REPLY = "if mkdir lost; then $command | { head -n 2; cat > lost/reply; }; exit 255; fi"


def test_a_log_goes_on_at_the_right_byte(q, laptop, sshd):
    gate = q.gate()
    run = laptop.start("run", "--shell", f"seq 2000000; {gate.script}; exit 5")
    text = ""
    for _ in range(2):
        text += run.stdout.read(1000001)
        sshd.cut()
    gate.open()
    text += run.stdout.read()
    assert run.wait() == 5
    assert text == "".join(f"{number}\n" for number in range(1, 2000001))
    assert len(sshd.connections) > 1


def test_followers_wait_out_an_outage_in_which_the_job_ends(q, laptop, sshd):
    gate = q.gate()
    job = q.submit("--shell", f"echo old; printf 'half '; {gate.script}; echo line; exit 4")
    q.await_log(job, "half ")
    wait = laptop.start("wait", job)
    logs = laptop.start("logs", "-f", "--tail=1", job)
    assert logs.stdout.read(5) == "half "
    until(lambda: len(sshd.commands()) == 3, "both to follow")
    with sshd.outage():
        assert "keeps trying" in logs.stderr.readline()
        gate.open()
        q.ended(job)
    assert (logs.stdout.read(), logs.wait(), wait.wait()) == ("line\n", 0, 4)
    assert "gpubox is back" in logs.stderr.read()


def test_a_link_that_dies_silently_is_noticed(q, laptop, sshd):
    laptop.configure_ssh("ServerAliveInterval 1", "ServerAliveCountMax 1")
    gate = q.gate()
    run = laptop.start("run", "--shell", f"echo before; {gate.script}; echo after")
    assert run.stdout.readline() == "before\n"
    sshd.freeze()
    gate.open()
    assert (run.stdout.read(), run.wait()) == ("after\n", 0)


def test_ssh_is_told_to_notice_that_unless_the_user_has_chosen_how(laptop):
    wrapper = laptop.dir / "bin/ssh"
    wrapper.write_text(wrapper.read_text().replace("exec", 'echo "$@" > ~/words; exec'))
    laptop("ls")
    assert "ServerAliveInterval=10" in laptop.read("words")
    laptop.configure_ssh("ServerAliveInterval 60")
    laptop("ls")
    assert "ServerAlive" not in laptop.read("words")


def test_a_login_that_is_refused_is_not_tried_again(q, laptop, sshd):
    run = laptop.start("run", "--shell", "echo on; exec sleep 100000")
    assert run.stdout.readline() == "on\n"
    (sshd.dir / "authorized_keys").unlink()
    sshd.cut()
    assert "lost sight of job 1: cannot log in" in run.stderr.read()
    assert (run.wait(), q.states(), len(sshd.connections)) == (125, ["running"], 2)


def test_a_submission_whose_reply_is_lost_makes_one_job(q, laptop, sshd):
    sshd.on_login(LOSE_A_REPLY)
    assert laptop.submit("--hold", "true", cwd=laptop.dir) == 1
    assert "200 OK" in q.read("lost/reply")
    assert q.states() == ["queued"]


def test_what_must_not_be_done_twice_is_not_asked_twice(q, laptop, sshd):
    q("run", "true")
    sshd.on_login(LOSE_A_REPLY)
    assert "connection to gpubox was lost" in laptop.refused("retry", "--force", 1)
    assert len(q.ended(1)["attempts"]) == 2


def test_an_upload_that_is_cut_is_made_again(q, laptop, sshd):
    laptop.write({"project/data": bytes(5000000)})
    sshd.on_login("if mkdir cut; then dd bs=4k count=99 | $command; exit 255; fi")
    assert laptop("run", "wc", "-c", "data").stdout == "5000000 data\n"
    assert q.states() == ["succeeded"]


def test_a_server_that_was_stopped_is_waited_for_and_one_that_died_is_started(q, laptop, sshd):
    gate = q.gate()
    run = laptop.start("run", "--shell", f"echo on; {gate.script}; echo on; {gate.script}; exit 6")
    assert run.stdout.readline() == "on\n"
    q.kill_server()
    gate.open()
    assert run.stdout.readline() == "on\n"
    q("server", "stop")
    assert "the server was stopped" in run.stderr.readline()
    with sshd.outage():
        gate.open()
    assert "keeps trying" in run.stderr.readline()
    assert "is back" in run.stderr.readline()
    q("server", "status", code=1)
    q("server", "start")
    assert run.wait() == 6


def test_ctrl_c_asks_and_the_log_goes_on_though_ssh_has_had_it_too(q, laptop):
    gate = q.gate()
    script = f"echo first; {gate.script}; echo second; exec sleep 100000"
    with Terminal(laptop, "run", "--shell", script) as terminal:
        terminal.expect("first")
        terminal.type("\x03", "[c]ontinue?")
        gate.open()
        terminal.type("c", "second")
        assert "first" not in terminal.text
        assert "chipq:" not in terminal.text
        terminal.type("\x03", "[c]ontinue?")
        terminal.type("s", "stopped")
        assert terminal.chipq.wait() == 143
    assert q.states() == ["stopped"]


def test_ctrl_c_detaches_during_an_outage(q, laptop, sshd):
    with Terminal(laptop, "run", "--shell", "echo first; exec sleep 100000") as terminal:
        terminal.expect("first")
        with sshd.outage():
            terminal.expect("keeps trying")
            terminal.type("\x03", "[d]etach")
            terminal.type("d", "chipq logs -f 1")
            assert terminal.chipq.wait() == 128 + signal.SIGINT
    assert q.states() == ["running"]
