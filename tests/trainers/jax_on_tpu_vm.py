"""Starts JAX's coordinator as on a TPU VM, and keeps it until so many processes have come."""

import os
import sys
import time
from pathlib import Path

import jax
from jax._src import distributed
from jax._src.clusters import cloud_tpu_cluster, cluster

ATTRIBUTES = {
    "agent-worker-number": "0",
    "worker-network-endpoints": "a:b:127.0.0.1",
    "tpu-env": "",
}


def get_metadata(key):
    return ATTRIBUTES[key], 200


# What JAX would conclude from the chips in /sys, and hear from the metadata server.
cluster.running_in_cloud_tpu_vm = cloud_tpu_cluster.running_in_cloud_tpu_vm = True
cloud_tpu_cluster.get_metadata = get_metadata
del os.environ["TPU_SKIP_MDS_QUERY"]

jax.distributed.initialize()
state = distributed.global_state
print(f"COORDINATOR {state.coordinator_address} process={state.process_id}/{state.num_processes}")
Path(f"came.{os.getpid()}").touch()
while len(list(Path().glob("came.*"))) < int(sys.argv[-1]):
    time.sleep(0.05)
