"""What other programs print as they fail, by the kind of failure that it shows."""

STACK = """Traceback (most recent call last):
  File "/app/train.py", line 7, in <module>
    main()
"""
LOOKUP = (
    "ValueError: Could not lookup TPU metadata from name 'slice'. Please doublecheck the tpu "
    "argument in the TPUClusterResolver constructor. Exception: "
)
NODE = "projects/lab/locations/us-central1-b/nodes/slice"
CUDA_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
PEER_LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:41"
CUDA_ADVICE = """
CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace \
below might be incorrect.
For debugging consider passing CUDA_LAUNCH_BLOCKING=1"""
NCCL = """torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:94, unhandled system \
error (run with NCCL_DEBUG=INFO for details), NCCL version 2.21.5
ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error.
Last error:
"""
GCSFUSE = """Mounting file system...
daemonize.Run: readFromProcess: sub-process: mountWithArgs: mountWithConn: Mount: mount: running \
fusermount: exit status 1

stderr:
"""
SSH_FAILED = "\nERROR: (gcloud.compute.ssh) [/usr/bin/ssh] exited with return code [255]."


def raised(message):
    return f"{STACK}{message}\n"


def cuda(message):
    return raised(f"RuntimeError: CUDA error: {message}{CUDA_ADVICE}")


def refused(status, message):
    url = f"https://tpu.googleapis.com/v1/{NODE}?alt=json"
    return raised(f'{LOOKUP}<HttpError {status} when requesting {url} returned "{message}">')


MEGASCALE = "E0102 10:05:00.000000 14 error_aggregator.cc:412] Megascale detects a hang"
MESSAGES = {
    "tpu-no-service-account": [
        raised(
            f"{LOOKUP}Failed to retrieve http://metadata.google.internal/computeMetadata/v1/"
            "instance/service-accounts/default/?recursive=True from the Google Compute Engine"
            "metadata service. Response:\n{'metadata-flavor': 'Google', 'status': '404'}"
        )
    ],
    "tpu-missing-scope": [refused(403, "Request had insufficient authentication scopes.")],
    "tpu-api-disabled": [
        refused(403, "Cloud TPU API has not been used in project 123 before or it is disabled.")
    ],
    "tpu-missing-permission": [refused(403, f"Permission 'tpu.nodes.get' denied on '{NODE}'")],
    "tpu-no-such-zone": [
        refused(403, "Location us-central1-b is not found or access is unauthorized.")
    ],
    "tpu-not-found": [refused(404, f"Resource '{NODE}' was not found")],
    "tpu-preempted": [raised('RuntimeError: TPU "slice" is not yet ready; state: "PREEMPTED"')],
    "tpu-not-ready": [raised('RuntimeError: TPU "slice" is not yet ready; state: "CREATING"')],
    "tpu-lookup-failed": [raised(f"{LOOKUP}timed out")],
    "tpu-name-missing": [raised("ValueError: Please provide a TPU Name to connect to.")],
    "xla-dist-missing": ["/usr/bin/python3: No module named torch_xla.distributed.xla_dist"],
    "xla-dist-tpu-name": [
        "xla_dist.py: error: the following arguments are required: --tpu",
        raised("ValueError: tpu must be a non-empty string"),
    ],
    "xla-dist-script-denied": [
        "2020-06-24 06:02:30 10.0.0.2 [0] bash: /tmp/41-remote/dist_training_ptxla_0.sh: "
        "Permission denied"
    ],
    "ssh-as-root": [f"10.0.0.2 [0] root@10.0.0.2: Permission denied (publickey).{SSH_FAILED}"],
    "ssh-denied": [f"10.0.0.2 [0] Permission denied (publickey).{SSH_FAILED}"],
    "ray-start-timeout": ["Job supervisor actor failed to start within 900.0 seconds."],
    "ray-duplicate-id": [
        raised(
            "ValueError: Job with submission_id run-12:00 already exists. "
            "Please use a different submission_id."
        )
    ],
    "shared-memory": [
        "ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient "
        "shared memory (shm).\n"
        + raised("RuntimeError: DataLoader worker (pid(s) 41, 42) exited unexpectedly"),
        raised(
            "RuntimeError: unable to allocate shared memory(shm) for file </torch_41_7_0>: "
            "No space left on device (28)"
        ),
        raised(f"{NCCL}Error while creating shared memory segment /dev/shm/nccl-Ab12 (size 96)"),
    ],
    "cuda-out-of-memory": [
        raised(CUDA_OOM),
        raised(
            "tensorflow.python.framework.errors_impl.ResourceExhaustedError: Graph execution error:"
            '\n\nDetected at node conv defined at (most recent call last):\n  File "t.py", line 1\n'
            "\nOOM when allocating tensor with shape[32,64] and type float on /job:localhost/"
            "replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc\n\t [[{{node conv}}]]"
        ),
    ],
    "hip-out-of-memory": [raised("RuntimeError: HIP out of memory. Tried to allocate 2.00 GiB")],
    "tpu-out-of-memory": [
        raised(
            "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran "
            "out of memory in memory space hbm. Used 20.93G of 15.48G hbm.\n\n"
            "Total hbm usage >= 21.45G:\n" + "  1. Size: 4.00G\n     Operator: step 1\n" * 100
        ),
        raised(
            "ValueError: RESOURCE_EXHAUSTED: Error allocating device buffer: Attempting to "
            "allocate 8.00M. That was not possible. There are 6.43M free.; (0x0x1_HBM0)"
        ),
    ],
    "xla-out-of-memory": [
        raised(
            "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes"
        )
    ],
    "ipu-out-of-memory": [
        "terminate called after throwing an instance of 'poplar::graph_memory_allocation_error'\n"
        "  what():  Out of memory on tile 1: 674752 bytes used but tiles only have 638976 bytes\n"
        "Aborted (core dumped)"
    ],
    "locked-memory": [raised(f"{NCCL}Call to ibv_reg_mr failed with error Cannot allocate memory")],
    "host-out-of-memory": [
        raised("MemoryError"),
        raised("RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 8"),
    ],
    "tpu-in-use": [
        raised(
            "RuntimeError: Unable to initialize backend 'tpu': ABORTED: The TPU is already in use "
            "by process with pid 41."
        )
    ],
    "tpu-lockfile": [
        raised(
            "RuntimeError: ABORTED: Internal error when accessing libtpu multi-process lockfile."
        )
    ],
    "tpu-logs-denied": [
        "Could not open the log file '/tmp/tpu_logs/tpu_driver.log.INFO.41': Permission denied\n"
        "Could not open any log file."
    ],
    "tpu-denied": [
        raised(
            "RuntimeError: TPU initialization failed: open(/dev/accel0): Operation not permitted"
        )
    ],
    "tpu-absent": [raised("RuntimeError: TPU initialization failed: No jellyfish device found.")],
    "tpu-hang": [
        f"{MEGASCALE} that is likely caused by {reason}. Please look into it.\n{hosts}: w-3, w-7\n"
        for reason, hosts in [
            ("bad TPU chips on the following hosts", "The host that have bad TPUs are"),
            (
                "data input stall on the following hosts",
                "  The host that have data input stalls are",
            ),
            ("a networking issue", "  The hosts are"),
            ("running different modules", "Example hosts that have different HLO modules"),
            ("inconsistent TPU programs", "\nFull error digest:\n  Potential culprit workers"),
        ]
    ],
    "megascale-timeout": [
        f"{MEGASCALE} but cannot determine the root cause. Please inspect the full digest below.",
        "E0102 10:05:00.000000 14 debug_manager.cc:88] Reporting error of type HANG_DETECTED",
        raised(
            "jax.errors.JaxRuntimeError: DEADLINE_EXCEEDED: Megascale hang detected: Timed out "
            "waiting for 24 graphs to complete at launch_id 4476."
        ),
    ],
    "tpu-local-files": [raised("UnimplementedError: File system scheme '[local]' not implemented")],
    "driver-mismatch": ["Failed to initialize NVML: Driver/library version mismatch"],
    "driver-too-old": [
        raised("RuntimeError: The NVIDIA driver on your system is too old (found version 12040).")
    ],
    "gpu-unsupported": [cuda("no kernel image is available for execution on the device")],
    "gpu-absent": [raised("RuntimeError: No CUDA GPUs are available")],
    "gpu-ordinal": [cuda("invalid device ordinal")],
    "gpu-shared-by-ranks": [
        raised(f"{NCCL}Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000")
    ],
    "gpu-busy": [cuda("CUDA-capable device(s) is/are busy or unavailable")],
    "gpu-fault": [cuda("uncorrectable ECC error encountered")],
    "gpu-assertion": [cuda("device-side assert triggered")],
    "ipu-unavailable": [
        raised("poptorch_core.Error: 'poptorch_cpp_error': Failed to acquire 1 IPU(s)")
    ],
    "fuse-device": [
        f"{GCSFUSE}fusermount: fuse device not found, try 'modprobe fuse' first",
        f"{GCSFUSE}fusermount: failed to open /dev/fuse: Operation not permitted",
    ],
    "fuse-denied": [f"{GCSFUSE}fusermount: mount failed: Operation not permitted"],
    "disk-full": [raised("OSError: [Errno 28] No space left on device")],
    "disk-quota": [raised("OSError: [Errno 122] Disk quota exceeded")],
    "temporary-file": [
        raised(
            "tensorflow.python.framework.errors_impl.UnknownError: [Error][Build graph] could not "
            "get temporary file for model 'MappedCodelet_%%%%%%%%%%%%%%.cpp': Permission denied"
        ),
        raised("FileNotFoundError: [Errno 2] No usable temporary directory found in ['/tmp']"),
    ],
    "unknown-uid": [raised("KeyError: 'getpwuid(): uid not found: 5001'")],
    "open-files": [raised("OSError: [Errno 24] Too many open files")],
    "checkpoint-damaged": [
        raised(
            "RuntimeError: PytorchStreamReader failed reading zip archive: failed finding central "
            "directory"
        )
    ],
    "deepspeed-too-old": ["deepspeed: error: unrecognized arguments: --node_rank=0"],
    "missing-module": [raised("ModuleNotFoundError: No module named 'torch'")],
    "missing-library": [
        raised("ImportError: libcudnn.so.9: cannot open shared object file: No such file")
    ],
    "bucket-denied": [raised("Forbidden: 403 Caller does not have storage.objects.get access.")],
    "google-credentials": [
        raised("google.auth.exceptions.DefaultCredentialsError: Your default credentials were not")
    ],
    "hugging-face-token": [raised("OSError: You are trying to access a gated repo.")],
    "wandb-key": [raised("wandb.errors.UsageError: api_key not configured (no-tty).")],
    "port-in-use": [
        raised(
            "torch.distributed.DistNetworkError: The server socket has failed to listen on any "
            "local network address. port: 29500, name: EADDRINUSE, message: address already in use"
        )
    ],
    "rank-variables-missing": [
        raised(
            "ValueError: Error initializing torch.distributed using env:// rendezvous: "
            "environment variable RANK expected, but not set"
        )
    ],
    "network-interface": [raised(f"{NCCL}Bootstrap : no socket interface found")],
    "rendezvous-timeout": [
        raised(
            "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. "
            "1/2 clients joined."
        )
    ],
    "collective-timeout": [
        "[rank0]:[E926 17:26:32.075 ProcessGroupNCCL.cpp:616] [Rank 0] Watchdog caught collective "
        "operation timeout: WorkNCCL(SeqNum=3, OpType=ALLREDUCE) ran for 600000 milliseconds\n"
        "[rank0]:[E926 17:26:32.076 ProcessGroupNCCL.cpp:636] [Rank 0] To avoid data "
        "inconsistency, we are taking the entire process down."
    ],
    "peer-lost": [
        raised(PEER_LOST),
        "F0926 17:26:32.075587  41 client.h:77] Terminating process because the JAX distributed "
        "service detected fatal errors. This most likely indicates that another task died",
    ],
    "nccl-error": [raised(NCCL)],
    "killed": ["train.sh: line 3:    41 Killed                  python train.py"],
    "bus-error": ["Bus error (core dumped)"],
    "illegal-instruction": ["Illegal instruction (core dumped)"],
    "segmentation-fault": ["Segmentation fault (core dumped)"],
}
ONLY_WHEN_HUNG = {
    "tpu-slice-incomplete": "xla_bridge.py:146: UserWarning: TPU backend initialization is taking "
    "more than 60.0 seconds. Did you run your code on all TPU hosts?\n  warnings.warn(\n"
}
