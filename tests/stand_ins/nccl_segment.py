"""
Makes a segment as NCCL does, which keeps its name until a peer attaches, and waits for that peer.
Prints its path. With the argument "closed" it keeps only the mapping, as earlier releases do.
"""

import ctypes
import mmap
import os
import signal
import sys

SIZE = 20 << 20

libc = ctypes.CDLL(None)
path = ctypes.create_string_buffer(b"/dev/shm/nccl-XXXXXX")
fd = libc.mkstemp(path)
os.posix_fallocate(fd, 0, SIZE)
# Python's own mmap would keep a copy of the descriptor.
access = mmap.PROT_READ | mmap.PROT_WRITE
libc.mmap(None, ctypes.c_size_t(SIZE), access, mmap.MAP_SHARED, fd, ctypes.c_long(0))
if "closed" in sys.argv:
    os.close(fd)
print(path.value.decode(), flush=True)
signal.pause()
