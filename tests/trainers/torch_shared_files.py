"""
A DataLoader that passes batches by their names in /dev/shm. It takes one, and goes on once its
standard input ends. Meanwhile the next four are on their way, and no process has them mapped.
"""

import os
import signal
import sys

import torch

torch.multiprocessing.set_sharing_strategy("file_system")
batches = iter(torch.utils.data.DataLoader(torch.ones(8, 1 << 20), num_workers=2))
first = next(batches)
if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, lambda *_: None)
print(f"trainer {os.getpid()} has a batch", flush=True)
sys.stdin.read()
print("mean", (first.mean() + sum(batch.mean() for batch in batches)).item() / 8)
