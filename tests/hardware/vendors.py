"""What each vendor's own tool and the kernel say of the devices that chipq has found."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from outcome import FailedError, NotCheckedError, run, scrub

SYSROOT = Path(os.environ.get("CHIPQ_SYSROOT") or "/")


@dataclass
class Device:
    """As `chipq status` has it."""

    id: str
    index: int
    number: str
    model: str
    is_held: bool


def read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def ask(tool: str, *arguments: str) -> str:
    rocm = os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "bin")
    program = shutil.which(tool) or shutil.which(tool, path=rocm)
    if not program:
        raise NotCheckedError(f"{tool} is not installed")
    try:
        return run([program, *arguments], {**os.environ, "COLUMNS": "200", "NO_COLOR": "1"})
    except FailedError as error:
        raise NotCheckedError(error) from None


def ask_json(tool: str, *arguments: str) -> Any:
    """Warnings may come before the JSON, and after it."""
    text = ask(tool, *arguments)
    start = re.search(r"^(\{|\[\s*[{\]])", text, re.M)
    try:
        return json.JSONDecoder().raw_decode(text, start.start() if start else 0)[0]
    except ValueError:
        raise NotCheckedError(f"{tool} printed no JSON: {scrub(text)}") from None


class Vendor:
    title: str
    resource: str
    runtime: str  # of probe.py
    tool: str
    id_pattern: str
    module: str  # of the kernel
    # Those by which a user, or the allocation that they are in, keeps to some of the devices.
    variables: tuple[str, ...] = ()
    hides_from_others = True

    def __init__(self, listed: list[Any]) -> None:
        self.optional: set[str] = set()  # the names of those that chipq may pass over
        self.devices = [
            Device(
                each["id"],
                each["index"],
                each.get("number", str(each["index"])),
                each["model"],
                bool(each["outside"]),
            )
            for each in listed
            if re.fullmatch(self.id_pattern, each["id"])
        ]

    def driver(self) -> str:
        return scrub(read(SYSROOT / "sys/module" / self.module / "version")) or "unknown"

    def name(self, device: Device) -> str:
        """What probe.py calls it."""
        return device.id

    def describe(self, device: Device) -> str:
        """As much as the tool can confirm, in the words of list_devices()."""
        raise NotImplementedError

    def list_devices(self) -> list[str]:
        """Those that chipq should have found."""
        raise NotImplementedError

    def obstacles(self) -> dict[str, str]:
        """By id, why a device cannot be checked."""
        return {}

    def nodes(self) -> list[tuple[str, list[str]]]:
        return []

    def variables_for(self, device: Device) -> dict[str, str]:
        """With which a process outside chipq can see it."""
        return {}


class Nvidia(Vendor):
    title, resource, runtime, tool, module = "NVIDIA", "gpu", "cuda", "nvidia-smi", "nvidia"
    id_pattern = r"GPU-\w{8}-.*|MIG-.*"
    variables = ("CUDA_VISIBLE_DEVICES",)

    def query(self, option: str) -> list[list[str]]:
        lines = ask(self.tool, option, "--format=csv,noheader").splitlines()
        return [line.split(", ") for line in lines if line.strip()]

    def driver(self) -> str:
        try:
            return scrub(self.query("--query-gpu=driver_version")[0][0])
        except (NotCheckedError, IndexError):
            return super().driver()

    def name(self, device: Device) -> str:
        return device.id[len("GPU-") :]

    def describe(self, device: Device) -> str:
        model = device.model[device.model.rfind("MIG ") :] if "MIG " in device.model else None
        return f"{device.index} {model or device.model} {device.id}"

    def list_all(self) -> list[tuple[str, Device]]:
        """Each card and each MIG slice, with its card's UUID."""
        found: list[tuple[str, Device]] = []
        for line in ask(self.tool, "-L").splitlines():
            if card := re.fullmatch(r"GPU (\d+): (.*) \(UUID: (\S+)\)", line):
                found.append((card[3], Device(card[3], int(card[1]), "", card[2], False)))
            elif found and (part := re.match(r" +(MIG \S+) +Device +\d+: \(UUID: (\S+)\)", line)):
                uuid, last = found[-1]
                found.append((uuid, Device(part[2], last.index, "", part[1], False)))
        return found

    def list_devices(self) -> list[str]:
        everything = self.list_all()
        modes = self.query("--query-gpu=uuid,mig.mode.current")
        split = {row[0] for row in modes if row[1:] == ["Enabled"]}
        return [self.describe(device) for _, device in everything if device.id not in split]

    def obstacles(self) -> dict[str, str]:
        """A slice's processes are listed under its card."""
        used = {row[0] for row in self.query("--query-compute-apps=gpu_uuid")}
        return {each.id: "in use" for card, each in self.list_all() if {card, each.id} & used}

    def variables_for(self, device: Device) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": device.id}


class Amd(Vendor):
    title, resource, runtime, tool, module = "AMD", "gpu", "hip", "amd-smi", "amdgpu"
    id_pattern = r"GPU-\w{16}|AMD-\d+"
    variables = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

    def __init__(self, listed: list[Any]) -> None:
        super().__init__(listed)
        topology = SYSROOT / "sys/class/kfd/kfd/topology/nodes"
        self.addresses: list[str] = []  # in ROCm's order
        for node in sorted(topology.glob("[0-9]*"), key=lambda path: int(path.name)):
            pairs = re.findall(r"^(\w+) (\d+)$", read(node / "properties"), re.M)
            self.add_node(Counter({name: int(number) for name, number in pairs}))

    def add_node(self, node: Counter[str]) -> None:
        place = node["location_id"]
        address = f"{node['domain']:04x}:{place >> 8 & 0xFF:02x}:{place >> 3 & 0x1F:02x}"
        is_given = (SYSROOT / f"dev/dri/renderD{node['drm_render_minor']}").exists()
        # The targets of the GPUs that are built into Ryzen processors.
        is_integrated = re.fullmatch(
            r"900(02|09|12)|1003(03|05|06)|110003|1105..", str(node["gfx_target_version"])
        )
        if node["simd_count"] and is_given:
            self.addresses.append(address)
        if node["simd_count"] and (is_integrated or not is_given):
            self.optional.add(address)

    def name(self, device: Device) -> str:
        return self.addresses[device.index] if device.index < len(self.addresses) else device.id

    def describe(self, device: Device) -> str:
        return self.name(device)

    def list_devices(self) -> list[str]:
        try:
            listed = [gpu["bdf"] for gpu in ask_json("amd-smi", "list", "--json")]
        except NotCheckedError as first:
            try:
                cards = ask_json("rocm-smi", "--showbus", "--json")
            except NotCheckedError as second:
                raise NotCheckedError(f"{first}, and {second}") from None
            self.tool = "rocm-smi"
            listed = [card["PCI Bus"] for key, card in cards.items() if key.startswith("card")]
        passed_over = self.optional - set(map(self.name, self.devices))
        addresses = [address.lower().partition(".")[0] for address in listed]
        return [address for address in addresses if address not in passed_over]

    def obstacles(self) -> dict[str, str]:
        shared = [each for each in self.devices if self.addresses.count(self.name(each)) > 1]
        return {each.id: "a partition, which this check cannot tell apart" for each in shared}


class Tpu(Vendor):
    title, resource, runtime, tool, module = "TPU", "tpu", "tpu", "tpu-info", "vfio_pci"
    id_pattern = r"TPU-.*"
    variables = ("TPU_VISIBLE_CHIPS",)

    def functions(self, device: Device) -> list[Path]:
        return sorted(SYSROOT.glob(f"sys/bus/pci/devices/{device.id[len('TPU-') :]}.*"))

    def files(self, device: Device) -> list[str]:
        """Under /dev."""
        names = []
        for function in self.functions(device):
            group = f"vfio/{(function / 'iommu_group').resolve().name}"
            names += [path.name for path in function.glob("accel/*")]
            names += [group] if (SYSROOT / "dev" / group).exists() else []
        return names or [f"accel{device.index}"]

    def nodes(self) -> list[tuple[str, list[str]]]:
        def order(device: Device) -> tuple[int, str]:
            """libtpu goes by the files' numbers; for chips of two functions, by NUMA node."""
            functions = self.functions(device)
            if len(functions) > 1:
                return int(read(functions[0] / "numa_node") or 0), device.id
            return int(re.sub(r"\D", "", self.files(device)[0])), device.id

        return [
            (device.id, [str(SYSROOT / "dev" / name) for name in self.files(device)])
            for device in sorted(self.devices, key=order)
        ]

    def describe(self, device: Device) -> str:
        return f"/dev/{self.files(device)[0]}"

    def list_devices(self) -> list[str]:
        """Each row of its table of chips starts with a file. 7x has had one for each function."""
        rows = re.findall(r"^\W*?(/dev/(?:vfio/|accel)\d+)\W+TPU", ask(self.tool), re.M)
        further = {f"/dev/{name}" for each in self.devices for name in self.files(each)[1:]}
        if self.devices and not rows:
            raise NotCheckedError("tpu-info printed no table of chips")
        return [row for row in rows if row not in further]

    def obstacles(self) -> dict[str, str]:
        """Another user's process is hidden, but a chip that it has cannot be opened."""
        found = {}
        for chip, paths in self.nodes():
            try:
                for path in paths:
                    os.close(os.open(path, os.O_RDWR))
            except OSError as error:
                found[chip] = f"cannot be opened: {error.strerror}"
        return found


class Ipu(Vendor):
    title, resource, runtime, tool, module = "IPU", "ipu", "ipu", "gc-monitor", "ipu_driver"
    id_pattern = r"ipu\d+"
    hides_from_others = False

    def nodes(self) -> list[tuple[str, list[str]]]:
        return [(device.id, [str(SYSROOT / "dev" / device.id)]) for device in self.devices]

    def list_all(self) -> list[Any]:
        """An IPU-M is reached over a network, and is not chipq's to find."""
        cards = ask_json(self.tool, "-j")["cards"]
        return [ipu for card in cards if "IPU-M" not in card for ipu in card["ipus"]]

    def describe(self, device: Device) -> str:
        """Poplar's numbers need not be those of the files, so only the count is compared."""
        return "an IPU"

    def list_devices(self) -> list[str]:
        return ["an IPU" for _ in self.list_all()]

    def obstacles(self) -> dict[str, str]:
        is_used = any(str(ipu.get("PID")).isdigit() for ipu in self.list_all())
        return {each.id: "gc-monitor shows a process" for each in self.devices if is_used}


VENDORS = (Nvidia, Amd, Tpu, Ipu)
