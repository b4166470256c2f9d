"""Trains a small PyTorch model on one host or several, and resumes after a stop or a preemption.

    chipq run -- python train.py
    chipq run --hosts 2 -- python train.py
    chipq run --hosts 2 --gpus 4 -- torchrun train.py

Nothing here knows of chipq except the directory for the checkpoint.
"""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist

CHECKPOINT = Path(os.environ.get("CHIPQ_JOB_DIR", ".")) / "checkpoint.pt"
CHECKPOINT_EVERY = 100


def make_batch(step: int, rank: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Points in a square, labelled by whether they lie in a ring. Each rank draws its own."""
    generator = torch.Generator().manual_seed(step * 10_000 + rank)
    points = torch.rand(256, 2, generator=generator) * 4 - 2
    return points, ((points.norm(dim=1) - 1.2).abs() < 0.5).long()


def save(state: dict[str, object]) -> None:
    """By way of another name, so that being killed now cannot spoil the last checkpoint."""
    torch.save(state, CHECKPOINT.with_suffix(".new"))
    CHECKPOINT.with_suffix(".new").replace(CHECKPOINT)


def train(steps: int, rank: int, device: torch.device) -> None:
    nn = torch.nn
    torch.manual_seed(0)
    layers = [nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2)]
    network = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    done = 0
    if CHECKPOINT.exists():
        state = torch.load(CHECKPOINT, map_location=device)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
        print(f"resuming after step {done}")
    model = nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network

    for step in range(done + 1, steps + 1):
        points, labels = (tensor.to(device) for tensor in make_batch(step, rank))
        loss = nn.functional.cross_entropy(model(points), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % CHECKPOINT_EVERY == 0 and rank == 0:
            save(
                {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            )
            print(f"step {step}: loss {loss.item():.4f}")

    points, labels = (tensor.to(device) for tensor in make_batch(0, 0))
    accuracy = (network(points).argmax(dim=1) == labels).float().mean().item()
    weights = sum(parameter.sum().item() for parameter in network.parameters())
    print(f"accuracy {accuracy:.3f}, sum of weights {weights:.6f}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if "WORLD_SIZE" not in os.environ:
        train(steps, 0, device)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    print(f"rank {dist.get_rank()} of {dist.get_world_size()}")
    train(steps, dist.get_rank(), device)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
