"""Taking the machine or a device out of use."""

import hardware
from harness import FOREVER


def test_a_drained_device_keeps_its_job_and_gets_no_other(q):
    first, _ = hardware.nvidia(q, 2)
    holder = q.submit("--gpus=1", *FOREVER)
    q.await_state(holder, "running")
    told = q("drain", "--reason=ECC errors", "gpu:0").stdout
    assert "Out of use: gpu:0 is drained by " in told
    assert q.show(holder)["state"] == "running"
    q("stop", holder)
    q("server", "stop")

    both = q.submit("--gpus=2", "true")
    assert q.env_of("--gpus=1")[0]["CUDA_VISIBLE_DEVICES"] == "1"
    shown = q.show(both)
    assert shown["reason"].startswith("waiting for gpu, since gpu:0 is drained by ")
    assert shown["reason"].endswith(": ECC errors")
    assert "`chipq undrain gpu:0`" in shown["remedy"]
    assert q.json("undrain", first)["drains"] == []
    q("wait", both)


def test_what_is_left_of_a_shared_device_is_drained_too(q):
    hardware.nvidia(q, 2)
    q.await_state(q.submit("--gpus=0.5", *FOREVER), "running")
    q.await_state(q.submit("--gpus=1", *FOREVER), "running")
    q("drain", "gpu:0")
    half = q.submit("--gpus=0.5", "true")
    assert "gpu:0 is drained" in q("why", half).stdout
    q("undrain", "gpu")
    q("wait", half)


def test_a_drained_machine_starts_nothing(q):
    q.counts(licence=1)
    q("drain", "licence")
    licensed = q.submit("--resource=licence=1", "true")
    q("run", "true")
    q("drain")
    plain = q.submit("true")
    for job in (plain, licensed):
        assert q.show(job)["reason"].startswith("the machine is drained by ")
    q("undrain", "licence")
    assert q.states() == ["queued", "succeeded", "queued"]
    q("undrain")
    q("wait", plain, licensed)


def test_a_wrong_name_drains_nothing(q):
    hardware.ipus(q, 2)
    assert "it has ipu, ipu:0, ipu:1, cpu" in q.refused("drain", "ipu:1", "ipu:2")
    assert "at most 200" in q.refused("drain", "--reason", "x" * 201)
    assert q.json("status")["drains"] == []


def test_a_device_that_is_gone_can_be_undrained(q):
    nodes = hardware.ipus(q, 2)
    q("drain", "ipu:1")
    nodes[1].unlink()
    assert q.json("undrain", "ipu:1")["drains"] == []


def test_only_an_administrator_drains_or_releases(lab):
    job = lab.first.submit(*FOREVER)
    for command in (["drain"], ["undrain"], ["stop", "--abandon", job]):
        assert "administrator" in lab.first.refused(*command)
    assert lab.admin.json("drain")["drains"][0]["by"] == "admin"
