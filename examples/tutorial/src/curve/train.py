"""Goes on from its checkpoint if there is one, and saves when it is warned."""

import argparse
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

from curve import data
from curve.model import DEGREE, Model

# A real step takes a while, and so must this one if there is to be a queue.
STEP_SECONDS = 0.005


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()

    warned = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: warned.set())
    checkpoint = Path(os.environ.get("CHIPQ_JOB_DIR", "."), "model.json")
    model = Model.load(checkpoint) if checkpoint.exists() else Model()
    points = data.load("train")

    print(f"degree {DEGREE}, from step {model.step}")
    while model.step < options.steps and not warned.is_set():
        model.learn(random.Random(model.step).sample(points, 32), options.lr)
        if model.step % 50 == 0:
            loss = model.loss(points)
            print(f"step {model.step} loss {loss:.4g}")
            if loss > 1e6:
                sys.exit("the loss has diverged")
            model.save(checkpoint)
        time.sleep(STEP_SECONDS)
    model.save(checkpoint)
    print(f"saved at step {model.step}")


if __name__ == "__main__":
    main()
