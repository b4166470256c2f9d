"""Ray's Jobs API on the wire, with what its own client would never send."""

import json
import os
import stat
import zipfile
from pathlib import Path

import hardware
import pytest
from harness import until

from port.client import CLOSE, PING, PONG, zip_of

TPU = {"entrypoint_resources": {"tpu": 1}}


def stored(q):
    places = ("packages", "snapshots", "env", "work", "jobs")
    return [path for place in places for path in (q.home / place).iterdir()] + q.json("ls")


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b'{"entrypoint": ', 400, "bad JSON"),
        (b"[]", 400, "not a JSON object"),
        (b'{"entrypoint": "a\\u0000b"}', 400, "bad JSON"),
        ({"entrypoint": None}, 400, "no entrypoint"),
        ({"entrypoint": ["ls"]}, 400, "entrypoint: expected a string"),
        ({"entrypoint": "x" * 200000}, 413, "Linux allows"),
        ({"entrypoint_gpus": 1}, 400, "did you mean entrypoint_num_gpus"),
        ({"entrypoint_num_cpus": -1}, 400, "not negative"),
        ({"entrypoint_num_cpus": 1e300}, 400, "not an amount"),
        ({"entrypoint_resources": {"tpu": "1"}}, 400, "entrypoint_resources: expected"),
        ({"entrypoint_resources": {"tpu": 2}}, 400, "needs 2 tpu"),
        ({"entrypoint_label_selector": {"a": "b"}}, 400, "entrypoint_label_selector"),
        ({"metadata": {"a": 1}}, 400, "metadata: expected"),
        ({"metadata": {"a": "x" * 200000}}, 413, "metadata take"),
        ({"submission_id": "a/b"}, 400, "part of a URL"),
        ({"submission_id": ".."}, 400, "part of a URL"),
        ({"submission_id": ""}, 400, "part of a URL"),
        ({"runtime_env": []}, 400, "runtime_env: expected"),
        ({"runtime_env": {"env_vars": {"A": 1}}}, 400, "env_vars: expected"),
        ({"runtime_env": {"env_vars": {"A=B": "c"}}}, 400, "env"),
        ({"runtime_env": {"uv": ["a"]}}, 400, "cannot honour 'uv'"),
        ({"runtime_env": {"conda": {"dependencies": []}}}, 400, "conda: expected the name"),
        ({"runtime_env": {"pip": "requirements.txt"}}, 400, "pip: expected"),
        ({"runtime_env": {"working_dir": "gcs://absent.zip"}}, 400, "does not exist"),
        ({"runtime_env": {"working_dir": "gcs://../env"}}, 400, "does not exist"),
        ({"runtime_env": {"py_modules": ["s3://b/m.zip"]}}, 400, "cannot fetch 's3://b/m.zip'"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_submission_is_refused_and_nothing_is_stored(q, port, body, status, words):
    request = {"entrypoint": "true"} | body if isinstance(body, dict) else body
    reply = port("POST", "/api/jobs/", request)
    assert (reply.status, reply.headers["Content-Type"][:10]) == (status, "text/plain")
    assert words in reply.text
    assert stored(q) == []


def entry(name, mode):
    info = zipfile.ZipInfo(name)
    info.external_attr = mode << 16
    return info


def test_a_bad_package_is_refused_and_nothing_is_stored(q, port):
    q.configure(snapshot_limit="1M")
    good = zip_of({"a": "content", "b": "more"})
    bomb = zip_of({"zeros": bytes(2 << 20)}, compression=zipfile.ZIP_DEFLATED)
    for body, status, words in [
        (b"", 400, "not a whole zip"),
        (b"plain text" * 100, 400, "not a whole zip"),
        (good[: good.index(b"PK\1\2")], 400, "not a whole zip"),
        (good.replace(b"content", b"CONTENT"), 400, "CRC"),
        (zip_of({"a/../../up": ""}), 400, "a/../../up leads out"),
        (zip_of({entry("/tmp/root", 0o100644): ""}), 400, "leads out"),
        (zip_of({entry("link", stat.S_IFLNK | 0o777): "/etc", "link/x": ""}), 400, "lead out"),
        (zip_of({entry("link", stat.S_IFLNK | 0o777): "a", "link/x": ""}), 400, "link both as"),
        (zip_of({"a/b/c": "", "./a": ""}), 400, "a both as a directory"),
        (zip_of({".": ""}), 400, "both as a directory"),
        (zip_of({"n" * 300: ""}), 400, "too long"),
        (bomb, 413, "snapshot_limit"),
        (iter([bytes(1 << 20)] * 2), 413, "snapshot_limit"),
    ]:
        reply = port("PUT", "/api/packages/gcs/p.zip", body)
        assert reply.status == status and words in reply.text, reply
    announced = port("PUT", "/api/packages/gcs/p.zip", b"", {"Content-Length": str(1 << 40)})
    assert (announced.status, port("PUT", "/api/packages/gcs/..%2Fp.zip", b"").status) == (413, 400)

    with port.connect() as cut:
        cut.sendall(b"PUT /api/packages/gcs/p.zip HTTP/1.0\r\nContent-Length: 999\r\n\r\nPK")
        until(lambda: stored(q), "the upload to begin")
    until(lambda: not stored(q), "the upload to be dropped")
    assert port.get("/api/packages/gcs/p.zip").status == 404


def test_each_job_has_a_copy_of_its_own_and_the_package_outlasts_them(q, port):
    files = {entry("run", 0o100755): "#!/bin/sh\nls; touch left", "é/ü": "", "empty/": ""}
    env = {"working_dir": port.upload("p.zip", files)}
    assert [port.output("./run", runtime_env=env) for _ in range(2)] == ["empty\nrun\né\n"] * 2
    q("rm", 1, 2)
    q("server", "stop")
    q("server", "start")
    assert port.get("/api/packages/gcs/p.zip").status == 200
    assert port.output("ls é", runtime_env=env) == "ü\n"
    assert port.output("ls", runtime_env={"working_dir": port.upload("nothing.zip", {})}) == ""

    os.utime(q.home / "packages/p.zip", (0, 0))
    port.upload("next.zip", {"a": ""})
    assert port.get("/api/packages/gcs/p.zip").status == 404
    q("retry", "--force", 3)
    q("wait", 3)


def test_a_body_as_windows_saves_it(port):
    body = '\ufeff{\r\n\t"entrypoint": "true", "job_id": "a"\r\n}\r\n'.encode()
    assert port("POST", "/api/jobs/", body).json == {"job_id": "a", "submission_id": "a"}


def test_ids(q, port):
    for name in ("run 12:30:00+é", "1"):
        port.submit("true", submission_id=name)
    assert port.job("run%2012:30%3A00+%C3%A9")["chipq_id"] == q.show("run 12:30:00+é")["id"] == 1
    assert (port.ended("1")["chipq_id"], port.get("/api/jobs/2").status) == (2, 404)
    again = port("POST", "/api/jobs/", {"entrypoint": "false", "job_id": "1"})
    assert again.status == 409 and "already exists" in again.text
    assert port("DELETE", "/api/jobs/1").json == {"deleted": True}
    assert port.output("echo anew", submission_id="1") == "anew\n"

    made_up = port.submit("python3 -u train.py")
    assert (q.show(made_up)["name"], q.show(made_up)["submission_id"]) == ("train.py", made_up)
    q.submit("true")
    assert len(port.get("/api/jobs/").json) == 3


def test_a_long_list_is_whole_and_in_order(port):
    port.submit("sleep 100000", **TPU)
    ids = [port.submit("true", metadata={"n": "x" * 2000}, **TPU) for _ in range(99)]
    assert [job["submission_id"] for job in port.get("/api/jobs/").json][1:] == ids


def test_a_waiter_says_why_and_never_runs_once_it_is_stopped(q, port):
    gate = q.gate()
    port.submit(gate.script, submission_id="first", **TPU)
    waiter = port.submit("touch ran", **TPU)
    assert port.job(waiter)["status"] == "PENDING"
    assert "waiting for tpu, held by job 1 (first)\nplace in line: 1" in port.job(waiter)["message"]
    assert port.get(f"/api/jobs/{waiter}/logs").json == {"logs": ""}
    assert port("DELETE", f"/api/jobs/{waiter}").status == 409
    tail = port.tail(waiter)
    assert port("POST", f"/api/jobs/{waiter}/stop").json == {"stopped": True}
    assert (tail.rest(), port.job(waiter)["status"]) == (("", 1000), "STOPPED")
    gate.open()
    port.output("true", **TPU)
    assert not (q.dir / "ran").exists()


def test_every_resource_reaches_the_queue(q, port):
    hardware.nvidia(q, 2)
    q.counts(licence=1)
    wanted = {"entrypoint_num_cpus": 0.0001, "entrypoint_num_gpus": 0.5}
    wanted |= {"entrypoint_memory": 1 << 28, "entrypoint_resources": {"licence": 0.25, "TPU": 1}}
    assert port.output("echo $CUDA_VISIBLE_DEVICES", **wanted) == "0\n"
    expected = {"cpu": 0.001, "gpu": 0.5, "memory": 1 << 28, "licence": 0.25, "tpu": 1}
    assert q.show(1)["resources"] == expected
    assert "asks for no gpu, and is shown none" in port.output("true")
    sixths = [port.submit("sleep 100000", entrypoint_resources={"tpu": 1 / 6}) for _ in range(6)]
    q.await_state(sixths[-1], "running")


def test_a_job_inherits_from_server_start_whoever_has_started_the_server_since(q, port):
    q.write({"here/file": ""})
    q("server", "stop")
    mine = {"MINE": "kept", "PYTHONPATH": "/mine", "RAY_ADDRESS": port.url}
    assert f"{q.dir}/here" in q("server", "start", env=mine, cwd=q.dir / "here").stdout
    q("server", "start", "--resource=tpu=2", env={"MINE": "other"})
    q.kill_server()
    q("ls", env={"MINE": "other"})
    variables = {"A": "${MINE}:$MINE:${UNSET}:$UNSET:$(id)'", "SECRET": "hunter2"}
    script = 'false; ls; echo "$A$RAY_ADDRESS"'
    output = port.output(script, runtime_env={"env_vars": variables})
    assert output == "file\nkept:kept::$UNSET:$(id)'\n"
    assert not any(b"hunter2" in path.read_bytes() for path in q.home.glob("queue.db*"))

    modules = {"py_modules": [port.upload("m.zip", {"m/__init__.py": ""})]}
    output = port.output("ls; echo $PYTHONPATH", runtime_env=modules)
    assert output == f"file\n{q.home}/work/2/.py_modules/1:/mine\n"


def test_logs_survive_bad_bytes_and_characters_that_come_in_halves(q, port):
    gate = q.gate()
    script = rf"""printf 'a\377\0"\\\033\342\202'; {gate.script}; printf '\254'
        yes é€😀 | head -n 50000; printf '\342'"""
    job = port.submit(script)
    tail = port.tail(job)
    assert tail.frame() == (1, 'a��"\\\033'.encode())
    tail.send(PING, b"there?")
    assert tail.frame() == (PONG, b"there?")
    gate.open()
    rest = "€" + "é€😀\n" * 50000 + "�"
    assert (tail.rest(), port.job(job)["status"]) == ((rest, 1000), "SUCCEEDED")
    tail.send(CLOSE)
    assert tail.file.read() == b""
    assert port.get(f"/api/jobs/{job}/logs").json == {"logs": 'a��"\\\033' + rest}
    assert (port.get(f"/api/jobs/{job}/logs/tail").status, port.tail("absent").status) == (400, 404)


def test_readers_that_stall_or_vanish_hold_no_memory_and_delay_nobody(q, port):
    process = Path(f"/proc/{q.server_pid()}")

    def bytes_read():
        return int((process / "io").read_text().split()[1])

    size = 100 << 20
    job = port.submit(f"yes | head -c {size}; sleep 100000")
    until(lambda: (q.home / "logs/1.1.0.log").stat().st_size == size, "the log")
    port.output("true")
    descriptors, before = len(list((process / "fd").iterdir())), bytes_read()
    readers = [port.tail(job), port.open("GET", f"/api/jobs/{job}/logs")]
    for _ in range(10):
        assert port.output("echo served") == "served\n"
    assert bytes_read() - before < size / 2

    quiet = port.submit("sleep 100000")
    readers += [port.tail(quiet), port.open("GET", "/v1/events")]
    readers += [port.open("POST", f"/v1/jobs/{quiet}/watch", {"logs": True, "follow": True})]
    for reader in readers:
        reader.close()
    del readers, reader
    q("stop", quiet)
    until(lambda: len(list((process / "fd").iterdir())) <= descriptors, "the readers to be let go")


def test_a_stopping_server_is_not_held_up_and_does_not_pass_for_the_jobs_end(q, port):
    tail = port.tail(port.submit("echo begun; sleep 100000"))
    assert tail.frame() == (1, b"begun\n")
    events = port.open("GET", "/v1/events")
    with port.connect() as upload:
        upload.sendall(b"PUT /api/packages/gcs/p.zip HTTP/1.0\r\nContent-Length: 999\r\n\r\nPK")
        until(lambda: any((q.home / "snapshots").iterdir()), "the upload to begin")
        q("server", "stop")
    assert tail.file.read() == b""
    assert json.loads(events.read().splitlines()[-1]) == {"event": "server_stopped"}
