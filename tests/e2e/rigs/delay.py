"""delay.py SECONDS: passes what is routed to the device `slow` on to `lan`, that much later.

It does the work of netem, which not every kernel has. It ends with its input.
"""

import collections
import fcntl
import os
import select
import socket
import struct
import subprocess
import sys
import time

TUNSETIFF = 0x400454CA
IFF_TUN_NO_PI = 0x1001


def open_device():
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"slow", IFF_TUN_NO_PI))
    subprocess.run(["ip", "link", "set", "slow", "txqueuelen", "10000", "up"], check=True)
    return device


def carry(device, delay):
    lan = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
    lan.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lan")
    held = collections.deque()
    while True:
        wait = max(held[0][0] - time.monotonic(), 0) if held else None
        ready = select.select([device, sys.stdin], [], [], wait)[0]
        if sys.stdin in ready:
            return
        if ready and (packet := os.read(device, 65536))[0] >> 4 == 4:
            held.append((time.monotonic() + delay, packet))
        while held and held[0][0] <= time.monotonic():
            packet = held.popleft()[1]
            lan.sendto(packet, (socket.inet_ntoa(packet[16:20]), 0))


if __name__ == "__main__":
    slow = open_device()
    print(flush=True)
    carry(slow, float(sys.argv[1]))
