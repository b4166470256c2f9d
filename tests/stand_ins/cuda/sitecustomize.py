"""Has a CPU build of PyTorch count the stand-in NVML's cards, as a CUDA build counts real ones."""

import os
from pathlib import Path

import torch


def device_count():
    cards = len(list(Path(os.environ["CHIPQ_SYSROOT"]).glob("nvml/*/uuid")))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return cards if visible is None else len([name for name in visible.split(",") if name])


torch.cuda.device_count = device_count
