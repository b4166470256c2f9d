"""The data set, which git ignores."""

import json
import math
import random
from pathlib import Path

Point = tuple[float, float]
FOLDER = Path("data")


def load(part: str) -> list[Point]:
    return [(x, y) for x, y in json.loads((FOLDER / f"{part}.json").read_text())]


def main() -> None:
    draw = random.Random(0)
    FOLDER.mkdir(exist_ok=True)
    for part, size in [("train", 2000), ("test", 500)]:
        xs = [draw.uniform(-1, 1) for _ in range(size)]
        points = [(x, math.sin(3 * x) + draw.gauss(0, 0.1)) for x in xs]
        (FOLDER / f"{part}.json").write_text(json.dumps(points))
