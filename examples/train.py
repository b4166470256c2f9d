"""Trains a small PyTorch model on one host or several, and loses no step to a stop or a preemption.

    chipq run -- python train.py
    chipq run --hosts 2 -- python train.py
    chipq run --hosts 2 --gpus 4 -- torchrun train.py

Nothing here knows of chipq except the directory for the checkpoint.
"""

import argparse
import os
import signal
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

CHECKPOINT = Path(os.environ.get("CHIPQ_JOB_DIR", ".")) / "checkpoint.pt"


def make_batch(step: int, rank: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Points in a square, labelled by whether they lie in a ring. Each rank draws its own.

    The batch depends only on the step, so a run that resumes sees the same data as any other.
    """
    generator = torch.Generator().manual_seed(step * 10_000 + rank)
    points = torch.rand(256, 2, generator=generator) * 4 - 2
    return points, ((points.norm(dim=1) - 1.2).abs() < 0.5).long()


def save(network: torch.nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    """By way of another name, so that being killed now cannot spoil the last checkpoint."""
    state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
    torch.save(state, CHECKPOINT.with_suffix(".new"))
    CHECKPOINT.with_suffix(".new").replace(CHECKPOINT)


def resume(network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
    """Returns the number of steps that are done."""
    if not CHECKPOINT.exists():
        return 0
    state = torch.load(CHECKPOINT, map_location="cpu")
    network.load_state_dict(state["network"])
    optimizer.load_state_dict(state["optimizer"])
    print(f"resuming after step {state['step']}")
    return int(state["step"])


def on_any_rank(is_so: bool, device: torch.device) -> bool:
    """A signal reaches the ranks at different steps, and they must all stop after the same one."""
    votes = torch.tensor(int(is_so), device=device)
    if dist.is_initialized():
        dist.all_reduce(votes)
    return bool(votes)


def train(steps: int, save_every: int, rank: int, device: torch.device) -> None:
    # The handler only takes note. The loop saves, between two steps.
    warnings: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, _: warnings.append(number))

    nn = torch.nn
    torch.manual_seed(0)
    layers = [nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)]
    network = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    remaining = range(resume(network, optimizer) + 1, steps + 1)
    model = nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network
    load = partial(make_batch, rank=rank)
    batches = DataLoader(remaining, batch_size=None, collate_fn=load, num_workers=2)

    for step, (points, labels) in zip(remaining, batches, strict=True):
        loss = nn.functional.cross_entropy(model(points.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        must_stop = on_any_rank(bool(warnings), device)
        # A host can also be lost without a warning.
        if rank == 0 and (must_stop or step % save_every == 0):
            save(network, optimizer, step)
            print(f"step {step}: loss {loss.item():.4f}, saved")
        if must_stop:
            return

    points, labels = (tensor.to(device) for tensor in make_batch(0, 0))
    accuracy = (network(points).argmax(dim=1) == labels).float().mean().item()
    weights = sum(parameter.double().sum().item() for parameter in network.parameters())
    print(f"accuracy {accuracy:.3f}, sum of weights {weights}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    options = parser.parse_args()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if "WORLD_SIZE" not in os.environ:
        train(options.steps, options.save_every, 0, device)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    print(f"rank {dist.get_rank()} of {dist.get_world_size()}")
    train(options.steps, options.save_every, dist.get_rank(), device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
