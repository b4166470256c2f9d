"""Trains a small network to tell two spirals apart, with NumPy alone. scripts/demo runs it."""

import argparse
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def make_spirals(random: np.random.Generator, count: int) -> tuple[Array, Array]:
    labels = random.integers(0, 2, (count, 1)).astype(np.float64)
    radius = np.sqrt(random.uniform(0.02, 1, (count, 1)))
    angle = 3 * np.pi * radius + np.pi * labels
    points = 3 * radius * np.hstack([np.cos(angle), np.sin(angle)])
    return points + random.normal(0, 0.1, points.shape), labels


def forward(weights: list[Array], points: Array) -> tuple[Array, Array]:
    """Returns the hidden layer, and each point's probability of being on the second spiral."""
    hidden = np.tanh(points @ weights[0] + weights[1])
    return hidden, (1 + np.tanh((hidden @ weights[2] + weights[3]) / 2)) / 2


def gradients(weights: list[Array], points: Array, labels: Array) -> list[Array]:
    """Of the mean cross-entropy."""
    hidden, probability = forward(weights, points)
    error = (probability - labels) / len(points)
    back = error @ weights[2].T * (1 - hidden**2)
    return [points.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()

    random = np.random.default_rng(0)
    test_points, test_labels = make_spirals(random, 2000)
    weights = [random.normal(0, 0.5, shape) for shape in [(2, 64), (64,), (64, 1), (1,)]]
    for epoch in range(1, options.epochs + 1):
        for _ in range(3000):
            slopes = gradients(weights, *make_spirals(random, 128))
            for weight, slope in zip(weights, slopes, strict=True):
                weight -= options.lr * slope
        accuracy = np.mean((forward(weights, test_points)[1] > 0.5) == test_labels)
        print(f"epoch {epoch}: test accuracy {accuracy:.1%}")
    np.savez(Path(os.environ.get("CHIPQ_JOB_DIR", ".")) / "weights.npz", *weights)


if __name__ == "__main__":
    main()
