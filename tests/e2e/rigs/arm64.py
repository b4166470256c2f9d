"""The init for arm64, and a host of the ssh pool that runs it."""

import struct

import pytest
from harness import BUILD, ENVIRONMENTS, until

ARM64_INIT = BUILD / "chipq-init-aarch64"
QEMU = ENVIRONMENTS / "qemu/bin/qemu-execve-aarch64"
ELF_MACHINE_OFFSET = 18
ELF_MACHINE_ARM64 = struct.pack("<H", 183)


def is_for_arm64(program):
    return program.read_bytes()[ELF_MACHINE_OFFSET:].startswith(ELF_MACHINE_ARM64)


def say_machine(host, machine):
    host.add_program("uname", f'#!/bin/sh\n/bin/uname "$@" | sed s/x86_64/{machine}/g\n')


def make_arm64(host):
    """Until the host is powered off, it says aarch64, and its logins run such programs in qemu.

    The handler belongs to a user namespace of sshd's, so this machine's own are not changed.
    """
    if not (ARM64_INIT.exists() and QEMU.exists()):
        pytest.skip("needs qemu and the init for arm64, from `scripts/test ssh_pool` on Debian")
    holder = host.spawn("unshare", "--user", "--mount", "sleep", "100000", user="root")
    until(lambda: host.path(f"/proc/{holder}/comm").read_text() == "sleep\n", "the namespace")
    for name in ("uid_map", "gid_map"):
        host.sh(f"echo 0 0 4294967295 > /proc/{holder}/{name}", user="root")
    inside = ["nsenter", f"--target={holder}", "--user", "--mount"]
    mount = ["mount", "--mkdir", "-t", "binfmt_misc", "binfmt_misc", "/run/binfmt"]
    if host.run(*inside, *mount, user="root", check=False).returncode:
        pytest.skip("needs Linux 6.7, for a binfmt_misc of its own")
    magic = "".join(f"\\x{byte:02x}" for byte in ELF_MACHINE_ARM64)
    rule = f":arm64:M:{ELF_MACHINE_OFFSET}:{magic}::{QEMU.resolve()}:"
    host.run(*inside, "tee", "/run/binfmt/register", user="root", input=rule)
    # The network belongs to the outer namespace, where that sshd has no privileges.
    host.sh("echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start", user="root")
    host.sshd_prefix = inside
    host.restart_sshd()
    say_machine(host, "aarch64")
