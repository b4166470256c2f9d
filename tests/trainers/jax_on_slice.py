"""Fits a weight across a slice's hosts. See slice_steps.py."""

import signal

import jax
import slice_steps
from jax.experimental import multihost_utils

jax.distributed.initialize()
# JAX would sit out its whole grace, and there is nothing more to save.
signal.signal(signal.SIGTERM, signal.SIG_DFL)
rank = jax.process_index()
gradient = jax.grad(lambda weight: (weight - slice_steps.TARGETS[rank]) ** 2)

first, weight = slice_steps.resume()
for step in slice_steps.steps(first):
    weight -= slice_steps.RATE * multihost_utils.process_allgather(gradient(weight)).mean()
    slice_steps.save(rank, step, float(weight))
