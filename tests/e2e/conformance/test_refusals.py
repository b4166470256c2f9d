"""What an engine cannot honour is refused by name, never dropped."""

import re

# A valid value for each option that an engine might refuse; None for a switch.
SAMPLES = {
    "gpus": "1",
    "tpus": "1",
    "ipus": "1",
    "cpus": "1",
    "memory": "64M",
    "resource": "licence=1",
    "hosts": "2",
    "node": "ws1",
    "tpu": "v4-16",
    "tpu_name": "slice",
    "node_selector": "pool=tpu",
    "sbatch_arg": "--exclusive",
    "secret": "HOME",
    "working_dir": "p",
    "setup": "true",
    "conda_env": "base",
    "job_dir": "/results",
    "image": "localhost/image",
    "user": "5001",
    "mount": "/tmp:/data",
    "entrypoint": "env",
    "shm_size": "64M",
    "ipc": "host",
    "network": "none",
    "device": "/dev/null",
    "cap_add": "SYS_NICE",
    "ulimit": "nofile=512",
    "privileged": None,
    "link": "file",
    "in_place": None,
    "docker_arg": "--read-only",
}


def test_each_option_that_the_pool_declares_is_refused_at_submission(q, engine):
    q.write({"p/file": ""})
    [pool] = [pool for pool in q.json("status")["pools"] if pool["default"]]
    assert pool["refuses"]
    # `submit` never gives a terminal, so test_interactive.py has that refusal.
    pool["refuses"].pop("tty", None)
    for field, remedy in pool["refuses"].items():
        flag = "--" + field.replace("_", "-")
        option = flag if SAMPLES[field] is None else f"{flag}={SAMPLES[field]}"
        message, hint = q.refused("submit", *engine.options(), option, "true").split("\n  hint: ")
        assert re.search(rf"{flag}(?![\w-])", message)
        assert remedy in hint
    assert q.states() == []
