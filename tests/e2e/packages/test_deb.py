import json
import re
import shutil
import subprocess

import pytest
from harness import until
from rigs.arm64 import is_for_arm64

from packages.root import artefact

pytestmark = pytest.mark.packages

UNIT = "/usr/lib/systemd/system/chipq.service"
UBUNTU_22_04 = {
    "libarchive13": "3.6.0",
    "libc6": "2.35",
    "libcurl4": "7.81.0",
    "libgnutls30": "3.7.3",
    "libmicrohttpd12": "0.9.75",
    "libnettle8": "3.7.3",
    "libpam0g": "1.4.0",
    "libsqlite3-0": "3.37.2",
    "libwslay1": "1.1.1",
    "libyaml-0-2": "0.2.2",
}


def install(root):
    package = root.add(artefact("*.deb"))
    root.apt(f"install {package}")
    return package


def start_service(root):
    """With the unit's own command."""
    [command] = re.findall("^ExecStart=(.*)", root.path(UNIT).read_text(), re.M)
    service = root.start(f"exec env -i {command}")
    socket = root.path("/var/lib/chipq/run/chipqd.sock")
    until(lambda: service.poll() is not None or socket.exists(), "the service")
    assert service.poll() is None
    return service


def server_of(root, user):
    root.sh("chipq ls", user)
    return json.loads(root.sh("chipq server status --json", user))


def test_the_package_runs_a_job_shares_nothing_unasked_and_comes_off_again(root):
    install(root)
    root.check_job("chipq")
    assert not server_of(root, "alice").get("shared")
    assert re.fullmatch(r"chipq:x:\d+:\n", root.sh("getent group chipq"))
    assert root.sh("find /etc /var/lib -name '*chipq*' ! -path '/var/lib/dpkg/*'") == ""
    assert root.sh("dpkg --verify chipq") == ""
    for path in ("man/man1/chipq.1.gz", "zsh/vendor-completions/_chipq", "doc/chipq/copyright"):
        assert root.path(f"/usr/share/{path}").exists()
    assert is_for_arm64(root.path("/usr/libexec/chipq/chipq-init-aarch64"))

    root.sh("chipq server stop", "alice")
    root.apt("purge chipq")
    assert root.sh("find /usr /etc -name '*chipq*'") == ""


def test_the_service_runs_a_members_job_which_outlives_an_upgrade(root):
    package = install(root)
    root.sh("usermod -aG chipq alice")
    service = start_service(root)
    assert server_of(root, "alice")["shared"]
    assert not server_of(root, "bob").get("shared")

    root.sh("mkfifo gate", "alice")
    job = int(root.sh("chipq submit -- sh -c 'echo before; cat gate; echo after'", "alice"))
    until(lambda: root.sh(f"chipq logs {job}", "alice"), "the job to start")
    root.apt(f"install --reinstall {package}")
    root.check_job("chipq")
    root.sh("chipq server stop")
    assert service.wait() == 0
    service = start_service(root)

    root.sh(f": >gate; chipq wait {job}", "alice")
    assert root.sh(f"chipq logs {job}", "alice") == "before\nafter\n"
    root.check_job("chipq")
    root.sh("chipq server stop")
    assert service.wait() == 0


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze, from systemd")
    subprocess.run(["dpkg-deb", "--extract", artefact("*.deb"), tmp_path], check=True)
    (tmp_path / UNIT[1:]).with_name("sysinit.target").write_text("[Unit]\n")
    verify = ["systemd-analyze", "verify", f"--root={tmp_path}", "chipq.service"]
    result = subprocess.run(verify, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_programs_use_no_symbol_that_is_newer_than_ubuntu_22_04():
    depends = subprocess.check_output(["dpkg-deb", "-f", artefact("*.deb"), "Depends"], text=True)
    needs = dict(re.findall(r"(\S+) \(>= (.*?)\)", depends))
    assert "libc6" in needs
    for library, version in needs.items():
        compare = ["dpkg", "--compare-versions", version, "le", UBUNTU_22_04[library]]
        assert subprocess.run(compare).returncode == 0, f"{library} {version}"
