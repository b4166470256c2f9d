"""Bad input gets exit code 125, a cause and a remedy, and changes nothing."""

import codecs

import pytest


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("run --gpu 1 true", "did you mean --gpus?"),
        ("run -gpus 1 true", "did you mean --gpus?"),
        ("submit --time 1h true", "did you mean --timeout?"),
        ("submit --retires=2 true", "did you mean --retries?"),
        ("ls --jsno", "did you mean --json?"),
        ("--gpus 1 run true", "options follow the command"),
        ("python3 train.py", "chipq run -- python3 train.py"),
        ("tpu", "needs a second word"),
        ("ls --frobnicate", "chipq ls --help"),
        ("ls --json=no", "takes no value"),
        ("sumbit true", "did you mean submit?"),
        ("cancel 1", "did you mean stop?"),
        ("server", "start, stop, status"),
        ("server strat", "did you mean start?"),
        ("run", "no command"),
        ("run --name -- true", "--name needs a value"),
        ("run --memory 4X true", "--memory: '4X' is not a size"),
        ("run --memory 16 true", "only 16 bytes"),
        ("run --timeout soon true", "--timeout: 'soon' is not a duration"),
        ("run --grace -1s true", "--grace"),
        ("run --gpus -1 true", "--gpus"),
        ("run --cpus nan true", "--cpus"),
        ("run --hosts 0 true", "--hosts"),
        ("run --priority 99999999999999999999 true", "--priority"),
        ("run --framework jaxx true", "did you mean jax?"),
        ("run --env UNSET true", "not set"),
        ("run --env =x true", "variable's name"),
        ("run --resource gpu true", "NAME=N"),
        ("run --resource memry=1 true", "did you mean memory?"),
        ("run --pool gke true", "no pool called 'gke'"),
        ("run --pool gke true", "add this one under `pools`"),
        ("run --pool locl true", "did you mean local?"),
        ("run -f none.yaml", "cannot read none.yaml"),
        ("run --gpus 1 true", "needs 1 gpu, but this machine has 0"),
        ("run --memory 1000T true", "needs 1000T memory"),
        ("run --dry-run --cpus 9 true", "needs 9 cpu, but this machine has 8"),
        ("run --after nothing true", "no job has the id or name 'nothing'"),
        ("show", "needs JOB"),
        ("show 1 2", "does not expect '2'"),
        ("logs --rank 1 1", "no rank 1"),
        ("priority 1 high", "'high' is not a whole number"),
        ("priority 7 1", "'7'"),
        ("wait 1 7", "'7'"),
        ("server start --resource tpu=many", "'many' is not an amount"),
        *[
            (f"{command} 7", "no job has the id or name '7'")
            for command in ("show", "logs", "why", "stop", "rm", "retry", "hold", "release")
        ],
    ],
)
def test_a_bad_command_line(q, words, told):
    q.submit("--hold", "true")
    before = q.json("ls")
    assert told in q.refused(*words.split())
    assert q.json("ls") == before
    assert q.submit("--hold", "true") == 2


def test_every_command_has_help(q):
    overview = q("--help").stdout
    names = [line[:17].split() for line in overview.splitlines() if line.startswith("  ")]
    assert len(names) == 37
    for name in names:
        assert q(*name, "--help").stdout.startswith(f"Usage: chipq {' '.join(name)} ")
        assert q("help", *name).stdout == q(*name, "-h").stdout
    assert not (q.home / "queue.db").exists()


GOOD = "pools:\n  local:\n    engine: local\n    resources:\n      tpu: 2\n"
LAB = "pools:\n  lab:\n    engine: ssh\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "line", "told"),
    [
        (GOOD.replace("resources", "resorces"), 4, "did you mean resources?"),
        (GOOD.replace("2", "two"), 5, "'two' is not an amount"),
        (GOOD.replace("engine: local", "engine: mesos"), 3, "mesos"),
        (GOOD.replace("    resources", "\tresources"), 4, "tab"),
        (GOOD + "      tpu: 3\n", 6, "tpu"),
        (GOOD + "default_pool: gke\n", 6, "gke"),
        ("pools: [local]\n", 1, "pools"),
        (LAB + "    hosts: []\n", 2, "lab has no hosts"),
        (LAB + "    hosts: [a]\n    tpu_name: pod\n", 2, "both hosts and tpu_name"),
        (LAB + "    hosts:\n    - a\n    - -oProxyCommand=x\n", 6, "is not a host"),
        (LAB + "    hosts: a:2222\n", 4, "ssh://USER@ws1:PORT"),
        (LAB + "    hosts: {a: 1}\n", 4, "hosts"),
        (LAB + "    hosts: a, me@A\n", 2, "has A twice"),
        (LAB + "    hosts: a b\n  too: {engine: ssh, hosts: b}\n", 5, "lab and too both have b"),
        (LAB + "    tpu_name: p\n  too: {engine: ssh, tpu_name: p}\n", 5, "both have the TPU p"),
        (LAB + f"    hosts: {[f'h{n}' for n in range(2049)]}\n", 4, "at most 2048 hosts"),
        ("pools: {local: {lease: 1ms}}\n", 1, "too short"),
        ("pools: {local: \n", 2, ""),
        ("[" * 10000, 1, ""),
        (LAUGHS, 1, "too many values"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_broken_configuration_is_named_by_file_and_line(q, text, line, told):
    q.submit("--hold", "true")
    (q.home / "config.yaml").write_text(text)
    for _ in ("while the daemon runs", "and when it has to start"):
        message = q.refused("submit", "true")
        assert f"{q.home}/config.yaml:{line}:" in message
        assert told in message
        q("server", "stop")
    (q.home / "config.yaml").write_text(GOOD)
    assert q.states() == ["queued"]


def test_jobs_can_be_seen_and_stopped_while_the_configuration_is_broken(q):
    (q.home / "config.yaml").write_text(GOOD)
    running, waiting = (q.submit("--tpus", 2, "sleep", "1000") for _ in range(2))
    (q.home / "config.yaml").write_text("pools: [")
    q.await_state(running, "running")
    q.kill_server()
    q("stop", running)
    assert "config.yaml:2:" in q.show(waiting)["reason"]
    (q.home / "config.yaml").write_text(GOOD)
    q.await_state(waiting, "running")


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + GOOD.encode(),
        GOOD.encode("utf-16"),
        GOOD.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        GOOD.replace("\n", "  \n\n").rstrip().encode(),
        ("---\n# mine\n" + GOOD.replace("2", '"2"  # chips') + "...\n").encode(),
    ],
)
def test_a_configuration_as_people_save_it(q, saved):
    (q.home / "config.yaml").write_bytes(saved)
    assert q.json("status")["resources"]["tpu"]["total"] == 2
