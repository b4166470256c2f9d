"""`chipq doctor` on an ssh pool."""

import hardware
from findings import doctor
from harness import FOREVER
from rigs.ssh_hosts import COLLEAGUE


def summaries(found, name):
    return {check["summary"]: check["status"] for check in found if check["name"] == name}


def test_hosts_that_are_alike_share_a_line(q, lab):
    for host in (lab["h1"], lab["h2"]):
        hardware.nvidia(host, 2)
    q.await_state(q.submit("--gpus=1", *FOREVER), "running")
    found = doctor(q, "--pool=lab")
    assert found.having("failed", "unchecked") == []
    assert summaries(found, "devices") == {
        "h1, h2: gpu: 2 x NVIDIA Stand-in": "ok",
        "h3: no accelerator is found here": "ok",
    }
    assert found("holders")["status"] == "ok"
    for name in ("login", "network", "logout"):
        assert found(name)["summary"].startswith("h1, h2, h3: ")


def test_each_fault_names_its_host(q, lab):
    hardware.nvidia(lab["h1"], 2)
    hardware.write(lab["h1"], "nvml/0/error", 15)
    pid = lab["h1"].spawn(*FOREVER, user=COLLEAGUE)
    hardware.gpu_process(lab["h1"], 1, pid)
    lab["h2"].change_key()
    hardware.nvidia(lab["h3"], 1)
    hardware.write(lab["h3"], "nvml/init_error", 18)
    # A stand-in for logind, which answers as busctl prints it.
    busctl = lab["h3"].disk("/usr/local/bin/busctl")
    busctl.write_text("#!/bin/sh\nprintf 'b true\\nas 0\\nas 1 \"root\"\\n'\n")
    busctl.chmod(0o755)
    lab["h3"].write({".bashrc": "export XDG_SESSION_ID=4\n"})
    found = doctor(q, "--pool=lab")
    drivers = {c["summary"][:3]: c["evidence"] for c in found if c["name"] == "driver"}
    assert "GPU 0 is left out: it has fallen off the bus" in drivers["h1:"]
    assert "different versions" in drivers["h3:"]
    assert f"pid {pid}" in found("holders")["evidence"]
    assert summaries(found, "login")["h2: ssh does not log in"] == "failed"
    assert found("logout")["summary"].startswith("h3: logind would kill")


def test_a_gang_needs_its_program_everywhere_and_a_way_between_hosts(q, lab):
    for host in (lab["h1"], lab["h3"]):
        host.disk("/usr/local/bin/train").symlink_to("/bin/true")
    lab["h2"].run("ip", "route", "add", "prohibit", lab["h3"].address, user="root")
    lab["h3"].run("ip", "route", "add", "prohibit", lab["h2"].address, user="root")
    found = doctor(q, "--hosts=2", "--", "train")
    assert found("program")["status"] == "failed"
    assert found("program")["summary"].startswith("h2: ")
    broken = [check for check in found if (check["name"], check["status"]) == ("network", "failed")]
    assert [(check["summary"][:2], check["evidence"][:2]) for check in broken] == [
        ("h2", "h3"),
        ("h3", "h2"),
    ]
