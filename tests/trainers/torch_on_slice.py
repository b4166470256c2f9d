"""Fits a weight across a slice's hosts, which it finds as PyTorch/XLA does. See slice_steps.py."""

import os

import slice_steps
import torch
import torch.distributed as dist

hosts = os.environ["TPU_WORKER_HOSTNAMES"].split(",")
rank = int(os.environ["TPU_WORKER_ID"])
address = f"tcp://{hosts[0]}:{os.environ['CHIPQ_PORT']}"
os.environ["GLOO_SOCKET_IFNAME"] = "eth0"
dist.init_process_group("gloo", address, rank=rank, world_size=len(hosts))

first, start = slice_steps.resume()
weight = torch.tensor(start, requires_grad=True)
for step in slice_steps.steps(first):
    ((weight - slice_steps.TARGETS[rank]) ** 2).backward()
    dist.all_reduce(weight.grad)
    with torch.no_grad():
        weight -= slice_steps.RATE * weight.grad / len(hosts)
    weight.grad = None
    slice_steps.save(rank, step, weight.item())
dist.destroy_process_group()
