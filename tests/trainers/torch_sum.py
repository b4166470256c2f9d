import sys

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
sys.stdout.write(
    f"RESULT rank={dist.get_rank()} world={dist.get_world_size()} sum={total.item()}\n"
)
dist.destroy_process_group()
