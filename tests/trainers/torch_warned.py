"""Loads data with real workers until it has saved. With --spawn, it does so in two processes."""

import itertools
import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from warned import WARNING, Counter, save, say


def train(_=None):
    if "TORCHELASTIC_RUN_ID" in os.environ:
        dist.init_process_group("gloo")
    loader = torch.utils.data.DataLoader(range(8), sampler=itertools.cycle(range(8)), num_workers=2)
    batches = iter(loader)
    # One batch from each worker shows that both have started.
    next(batches), next(batches)
    counter = Counter()
    if "--no-handler" not in sys.argv:
        signal.signal(WARNING, lambda *_: None)
    say("training")
    while not counter.count():
        if "--idle" not in sys.argv:
            next(batches)
        time.sleep(0.05)
    if "--new-group" in sys.argv:
        dist.new_group()  # which needs the store that torchrun has
    save(counter, lambda: next(batches))
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    if "--spawn" in sys.argv:
        torch.multiprocessing.start_processes(train, nprocs=2, start_method=sys.argv[-1])
    else:
        train()
