"""The other tests prove little unless the hosts are as bare, and as breakable, as they claim."""

import time

from hardware import nvidia
from harness import BUILD
from rigs.ssh_hosts import COLLEAGUE

BOOT_ID = "/proc/sys/kernel/random/boot_id"


def reaches(lab, name):
    return lab.ssh("-oBatchMode=yes", "-oConnectTimeout=1", name, "true", check=False)


def test_a_host_has_nothing_but_the_user_s_login(q, lab):
    nvidia(lab["h2"], 1)
    script = f"""hostname; whoami; pwd; ls $CHIPQ_SYSROOT /var/tmp; ip route show default
        ls {q.dir} {BUILD}/chipq; command -v chipq chipq-init; true"""
    assert lab.ssh("h2", script).stdout.split() == [
        *("h2", "owner", "/home/owner"),
        *(f"{lab['h2'].sysroot}:", "nvml", "/var/tmp:"),
    ]
    assert [host.logins() for host in lab] == [0, 1, 0]
    assert min(lab["h2"].traffic()) > 1000
    assert lab["h2"].sh("whoami", user=COLLEAGUE) == "alice\n"


def test_a_reboot_keeps_the_disk_and_nothing_else(lab):
    host = lab["h1"]
    boot = host.sh(f"touch ~/kept /var/tmp/kept /tmp/lost; cat {BOOT_ID}")
    pid = host.spawn("sleep", "100000")
    assert pid in host.processes()
    host.reboot()
    assert host.processes() == {}
    assert lab.ssh("h1", f"cat {BOOT_ID}").stdout != boot
    assert host.sh("find ~/ /var/tmp /tmp -maxdepth 1 -type f").split() == [
        "/home/owner/kept",
        "/var/tmp/kept",
    ]


def test_a_cut_is_silent_and_can_be_mended(lab):
    lab["h1"].cut()
    assert "timed out" in reaches(lab, "h1").stderr
    assert lab["h2"].run("bash", "-c", "head -c3 </dev/tcp/h1/22").stdout == "SSH"
    lab["h1"].mend()
    with lab.delay(0.05):
        began = time.monotonic()
        lab.ssh("h1", "true")
        assert time.monotonic() - began > 0.25


def test_a_login_can_be_changed(lab):
    lab["h1"].change_key()
    assert "IDENTIFICATION HAS CHANGED" in lab.ssh("h1", "true", check=False).stderr
    lab["h2"].configure_sshd("PubkeyAuthentication no")
    assert "Permission denied" in lab.ssh("h2", "true", check=False).stderr
    lab["h3"].write({".bashrc": "echo welcome"})
    assert lab.ssh("h3", "true").stdout == "welcome\n"
    lab["h3"].set_shell("/bin/sh")
    assert lab.ssh("h3", "echo $0").stdout == "sh\n"
