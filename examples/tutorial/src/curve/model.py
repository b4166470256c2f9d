"""A polynomial, and its checkpoints."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from curve.data import Point

DEGREE = 3


@dataclass
class Model:
    weights: list[float] = field(default_factory=lambda: [0.0] * (DEGREE + 1))
    step: int = 0

    def error(self, x: float, y: float) -> float:
        return sum(weight * x**power for power, weight in enumerate(self.weights)) - y

    def loss(self, points: list[Point]) -> float:
        return sum(self.error(x, y) ** 2 for x, y in points) / len(points)

    def learn(self, batch: list[Point], lr: float) -> None:
        errors = [(x, self.error(x, y)) for x, y in batch]
        for power in range(len(self.weights)):
            self.weights[power] -= lr * sum(error * x**power for x, error in errors) / len(batch)
        self.step += 1

    def save(self, path: Path) -> None:
        """A kill leaves the old checkpoint or the new one, and never a part."""
        path.with_suffix(".tmp").write_text(json.dumps(asdict(self)))
        path.with_suffix(".tmp").replace(path)

    @classmethod
    def load(cls, path: Path) -> "Model":
        return cls(**json.loads(path.read_text()))
