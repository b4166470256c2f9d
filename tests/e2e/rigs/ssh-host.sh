#!/bin/sh
# Turns a node that has just been powered on into a host of the ssh pool, but for its sshd.
#
#   ssh-host.sh DISK ENVIRONMENTS [DIRECTORY...]
#
# What is on DISK outlasts a reboot. Each DIRECTORY is empty on the host. ENVIRONMENTS stays in
# sight, even if it is in /home or in one of those.
set -eu
disk=$1 environments=$2
shift 2

[ ! -d "$environments" ] || mount --bind --mkdir "$environments" /run/kept
for path in /etc/ssh /etc/passwd /etc/machine-id /usr/local/bin /var/tmp /home; do
    mount --bind "$disk$path" $path
done
for directory; do
    [ ! -d "$directory" ] || mount -t tmpfs -o mode=755 tmpfs "$directory"
done
[ ! -d /run/kept ] || mount --bind --mkdir /run/kept "$environments"

mkdir /run/sshd /run/proc
# The kernel gives a rootless container a /proc only if one is mounted with no part covered.
mount -t proc proc /run/proc
cat /proc/sys/kernel/random/uuid >/run/boot_id
mount --bind /run/boot_id /proc/sys/kernel/random/boot_id
