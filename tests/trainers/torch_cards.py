"""Joins its launcher's world, says where it is, and stays until so many processes have come."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
total = torch.tensor([rank + 1])
dist.all_reduce(total)
card = os.environ["CUDA_VISIBLE_DEVICES"].split(",")[int(os.environ.get("LOCAL_RANK", "0"))]
sys.stdout.write(f"PLACE rank={rank} card={card} port={os.environ['MASTER_PORT']}\n")
sys.stdout.write(f"RESULT rank={rank} world={dist.get_world_size()} sum={total.item()}\n")
Path(f"came.{os.getpid()}").touch()
while len(list(Path().glob("came.*"))) < int(sys.argv[-1]):
    time.sleep(0.05)
dist.destroy_process_group()
