"""What the trainers on a slice share. Each rank pulls one weight towards a target of its own.

Only rank 0 saves, and every rank resumes from that. Step N waits for the file N in $GATES.
"""

import json
import os
import time
from pathlib import Path

TARGETS = [2.0, 6.0]
RATE = 0.25
STEPS = 4
JOB_DIR = Path(os.environ["CHIPQ_JOB_DIR"])


def resume():
    checkpoint = JOB_DIR / "checkpoint.json"
    saved = (
        json.loads(checkpoint.read_text()) if checkpoint.exists() else {"step": 0, "weight": 0.0}
    )
    print(f"begins after step {saved['step']}")
    return saved["step"] + 1, saved["weight"]


def steps(first):
    for step in range(first, STEPS + 1):
        while not Path(os.environ["GATES"], str(step)).exists():
            time.sleep(0.05)
        yield step


def save(rank, step, weight):
    if rank == 0:
        draft = JOB_DIR / "draft"
        draft.write_text(json.dumps({"step": step, "weight": weight}))
        draft.rename(JOB_DIR / ("model.json" if step == STEPS else "checkpoint.json"))
    Path(os.environ["GATES"], f"done.{rank}.{step}").touch()
    print(f"has done step {step}")
