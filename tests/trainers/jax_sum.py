import jax
from jax.experimental import multihost_utils

jax.distributed.initialize()
total = multihost_utils.process_allgather(jax.numpy.array(jax.process_index() + 1)).sum()
print(f"RESULT rank={jax.process_index()} world={jax.process_count()} sum={total}")
