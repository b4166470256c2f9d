"""Scores the model of the job that this one follows."""

import os
from pathlib import Path

from curve import data
from curve.model import Model


def main() -> None:
    model = Model.load(Path(os.environ["CHIPQ_AFTER_DIR"], "model.json"))
    print(f"test loss {model.loss(data.load('test')):.4g} at step {model.step}")
