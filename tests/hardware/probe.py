"""
Asks a vendor's runtime what this process sees, takes a device if told to, and prints what it found
as one line of JSON. It runs as a job, or outside chipq. Its argument is a JSON object:

    runtime   "cuda", "hip", "tpu" or "ipu"
    nodes     for the last two: each device's name with its files, in the runtime's order
    may_take  the names of the devices that nobody is using. It takes the first that it sees
    alone     take nothing if it sees more than one device
    expect    bytes that should be free, for which it waits a moment
    stay      keep the device until killed
    stray     do all this in a child that has left the job's session and ignores SIGTERM
"""

from __future__ import annotations

import ctypes
import glob
import json
import os
import signal
import sys
import time
import uuid
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from typing import Any

MOST_BYTES = 1 << 30
SETTLING_S = 2
# So that a device comes free even if the check itself has been killed.
LONGEST_STAY_S = 600
NO_DEVICE = 100  # to both CUDA and HIP


class CallError(Exception):
    def __init__(self, function: str, code: int) -> None:
        super().__init__(f"{function} returned error {code}")
        self.code = code


class Runtime:
    def list_devices(self) -> list[str]:
        raise NotImplementedError

    def attach(self, ordinal: int) -> None:
        raise NotImplementedError

    def free_bytes(self) -> int | None:
        return None

    def allocate(self, size: int) -> None:
        raise NotImplementedError


class Library(Runtime):
    """Each function returns an int, which is 0 for success."""

    prototypes: dict[str, list[Any]]

    def __init__(self, *names: str) -> None:
        for name in names:
            try:
                self.library = ctypes.CDLL(name)
                return
            except OSError:
                continue
        raise ImportError(f"{names[0]} cannot be loaded")

    def call(self, name: str, *arguments: Any) -> None:
        function = getattr(self.library, name)
        function.argtypes, function.restype = self.prototypes[name], c_int
        if code := function(*arguments):
            raise CallError(name, code)

    def count(self, get_count: str, init: str | None = None) -> int:
        count = c_int()
        try:
            if init:
                self.call(init, 0)
            self.call(get_count, byref(count))
        except CallError as error:
            if error.code != NO_DEVICE:
                raise
        return count.value


class Cuda(Library):
    """The names that end in _v2 are what the macros of cuda.h turn the plain ones into."""

    def __init__(self) -> None:
        super().__init__("libcuda.so.1")
        self.prototypes = {
            "cuInit": [c_uint],
            "cuDeviceGetCount": [POINTER(c_int)],
            "cuDeviceGet": [POINTER(c_int), c_int],
            "cuDeviceGetUuid": [c_char_p, c_int],
            "cuDeviceGetUuid_v2": [c_char_p, c_int],
            "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
            "cuCtxSetCurrent": [c_void_p],
            "cuCtxSynchronize": [],
            "cuMemGetInfo_v2": [POINTER(c_size_t), POINTER(c_size_t)],
            "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
            "cuMemsetD8_v2": [c_uint64, c_ubyte, c_size_t],
        }

    def device(self, ordinal: int) -> c_int:
        device = c_int()
        self.call("cuDeviceGet", byref(device), ordinal)
        return device

    def name(self, ordinal: int) -> str:
        # The older function, before CUDA 11.4, gives a MIG slice its card's UUID.
        is_new = hasattr(self.library, "cuDeviceGetUuid_v2")
        raw = ctypes.create_string_buffer(16)
        self.call("cuDeviceGetUuid_v2" if is_new else "cuDeviceGetUuid", raw, self.device(ordinal))
        return str(uuid.UUID(bytes=raw.raw))

    def list_devices(self) -> list[str]:
        return [self.name(n) for n in range(self.count("cuDeviceGetCount", "cuInit"))]

    def attach(self, ordinal: int) -> None:
        context = c_void_p()
        self.call("cuDevicePrimaryCtxRetain", byref(context), self.device(ordinal))
        self.call("cuCtxSetCurrent", context)

    def free_bytes(self) -> int:
        free = c_size_t()
        self.call("cuMemGetInfo_v2", byref(free), byref(c_size_t()))
        return free.value

    def allocate(self, size: int) -> None:
        address = c_uint64()
        self.call("cuMemAlloc_v2", byref(address), size)
        self.call("cuMemsetD8_v2", address, 1, size)
        self.call("cuCtxSynchronize")


class Hip(Library):
    """A device goes by its PCI address, since most consumer cards have no UUID."""

    def __init__(self) -> None:
        versions = [f"libamdhip64.so.{major}" for major in (7, 6, 5)]
        installed = glob.glob(f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/libamdhip64.so*")
        super().__init__("libamdhip64.so", *versions, *sorted(installed))
        self.prototypes = {
            "hipGetDeviceCount": [POINTER(c_int)],
            "hipDeviceGetPCIBusId": [c_char_p, c_int, c_int],
            "hipSetDevice": [c_int],
            "hipDeviceSynchronize": [],
            "hipMemGetInfo": [POINTER(c_size_t), POINTER(c_size_t)],
            "hipMalloc": [POINTER(c_void_p), c_size_t],
            "hipMemset": [c_void_p, c_int, c_size_t],
        }

    def name(self, ordinal: int) -> str:
        address = ctypes.create_string_buffer(64)
        self.call("hipDeviceGetPCIBusId", address, len(address), ordinal)
        return address.value.decode().lower().partition(".")[0]

    def list_devices(self) -> list[str]:
        return [self.name(n) for n in range(self.count("hipGetDeviceCount"))]

    def attach(self, ordinal: int) -> None:
        self.call("hipSetDevice", ordinal)

    def free_bytes(self) -> int:
        free = c_size_t()
        self.call("hipMemGetInfo", byref(free), byref(c_size_t()))
        return free.value

    def allocate(self, size: int) -> None:
        address = c_void_p()
        self.call("hipMalloc", byref(address), size)
        self.call("hipMemset", address, 1, size)
        self.call("hipDeviceSynchronize")


class Nodes(Runtime):
    """Reads the variables as libtpu, or JAX for IPUs, does. Neither is loaded."""

    def __init__(self, runtime: str, nodes: list[tuple[str, list[str]]]) -> None:
        variable = "TPU_VISIBLE_CHIPS" if runtime == "tpu" else "JAX_IPU_VISIBLE_DEVICES"
        chosen = os.environ.get(variable)
        self.nodes = [nodes[int(n)] for n in chosen.split(",")] if chosen else nodes
        if runtime == "tpu" and os.environ.get("TPU_LOAD_LIBRARY") == "0":
            self.nodes = []

    def list_devices(self) -> list[str]:
        return [name for name, _ in self.nodes]

    def attach(self, ordinal: int) -> None:
        for path in self.nodes[ordinal][1]:
            os.open(path, os.O_RDWR)


def measure(runtime: Runtime, expected: int) -> dict[str, Any]:
    deadline = time.monotonic() + SETTLING_S
    while (free := runtime.free_bytes()) is not None:
        if free >= expected or time.monotonic() > deadline:
            size = min(MOST_BYTES, free // 4)
            runtime.allocate(size)
            return {"free": free, "allocated": size, "left": runtime.free_bytes()}
        time.sleep(0.05)
    return {}


def probe(task: dict[str, Any]) -> dict[str, Any]:
    kind = task["runtime"]
    runtime = Cuda() if kind == "cuda" else Hip() if kind == "hip" else Nodes(kind, task["nodes"])
    seen = runtime.list_devices()
    free = [name for name in seen if name in task.get("may_take", [])]
    if not free or (task.get("alone") and len(seen) > 1):
        return {"seen": seen, "took": None}
    runtime.attach(seen.index(free[0]))
    return {"seen": seen, "took": free[0], **measure(runtime, task.get("expect", 0))}


def main(task: dict[str, Any]) -> None:
    if task.get("stray"):
        if os.fork():
            time.sleep(LONGEST_STAY_S)
            return
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        found = probe(task)
    except ImportError as error:
        found = {"missing": str(error)}
    except (CallError, OSError, AttributeError, IndexError, ValueError) as error:
        found = {"error": str(error)}
    print(json.dumps({"pid": os.getpid(), **found}), flush=True)
    if task.get("stay"):
        time.sleep(LONGEST_STAY_S)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
