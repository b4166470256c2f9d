"""Stand-ins for hardware: the files that each kind of device puts in /sys and /dev."""

import os
import shutil
import stat
from pathlib import Path

NVIDIA_SMI = Path(__file__).parents[1] / "stand_ins/runtimes/nvidia-smi"
GOOGLE = "0x1ae0"
# In the order of the bus. The kernel numbers them as it comes upon them.
VFIO_GROUPS = (11, 8, 12, 9, 3, 66, 2, 10)


def write(q, path, text=""):
    path = q.sysroot / path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")
    return path


def pci_function(q, address, vendor, device, subsystem="0x0000"):
    for name, value in {"vendor": vendor, "device": device, "subsystem_device": subsystem}.items():
        directory = write(q, f"sys/bus/pci/devices/{address}/{name}", value).parent
    return directory


def place_near(q, address, numa):
    write(q, f"sys/bus/pci/devices/{address}/numa_node", numa)
    write(q, f"sys/bus/pci/devices/{address}/local_cpulist", numa)


def tpus(q, count, device="0x0063", subsystem="0x0000", vfio=True, functions=1):
    """Returns the chips' device files, as they are wired. Google's disk and network are there too.

    A chip of one function is in the NUMA node of its half of the bus. Those of two functions
    alternate between the nodes, starting with node 1.
    """
    pci_function(q, "0000:00:01.0", GOOGLE, "0x001f")
    pci_function(q, "0000:00:02.0", GOOGLE, "0x0042")
    groups = iter(VFIO_GROUPS)
    nodes = []
    for slot in range(count):
        numa = 2 * slot // count if functions == 1 else 1 - slot % 2
        for function in range(functions):
            address = f"0000:00:{slot + 4:02x}.{function}"
            directory = pci_function(q, address, GOOGLE, device, subsystem)
            place_near(q, address, numa)
            group = next(groups)
            (directory / "iommu_group").symlink_to(f"../../../kernel/iommu_groups/{group}")
            nodes.append((numa, write(q, f"dev/vfio/{group}" if vfio else f"dev/accel{slot}")))
    return [node for _, node in sorted(nodes, key=lambda pair: pair[0])]


def nvidia(q, count):
    """For the library in tests/stand_ins. Returns the cards' UUIDs.

    An ssh pool's host gets the stand-in for nvidia-smi, which reads the same files.
    """
    if hasattr(q, "disk"):
        shutil.copy(NVIDIA_SMI, q.disk("/usr/local/bin"))
    uuids = [f"GPU-{card:08x}-aaaa-bbbb-cccc-000000000000" for card in range(count)]
    for card, uuid in enumerate(uuids):
        write(q, f"nvml/{card}/uuid", uuid)
    return uuids


def gpu_process(q, card, pid, kind="C", mib=20000):
    """Has that library list the process. Returns the file that says so."""
    return write(q, f"nvml/{card}/processes/{pid}", f"{kind} {mib}")


def on_socket(q, card, number, cores):
    write(q, f"nvml/{card}/numa", number)
    address = f"0000:{0x1A + 8 * card:02x}:00.0"
    write(q, f"sys/bus/pci/devices/{address}/local_cpulist", f"{cores[0]}-{cores[-1]}")


def split(q, card, slices, model="NVIDIA A100-SXM4-40GB MIG 1g.5gb"):
    """Gives the card MIG slices with those numbers, of which 0 must be one. Returns their UUIDs."""
    uuids = [f"MIG-{card:04x}{number:04x}-aaaa-bbbb-cccc-000000000000" for number in slices]
    for number, uuid in zip(slices, uuids, strict=True):
        write(q, f"nvml/{card}/{number}/uuid", uuid)
        write(q, f"nvml/{card}/{number}/name", model)
    return uuids


def amd(q, unique_ids, targets=None, names=None, sockets=None, buses=None, xgmi=None):
    """Each list has an item for each GPU. Those on one bus are partitions of one card.

    `xgmi` has the MB/s between pairs. Without it, GPUs reach each other through their processors.
    """
    topology = "sys/class/kfd/kfd/topology"
    count = len(unique_ids)
    sockets = sockets or [0] * count
    # kfd does not go by the order of the bus.
    buses = buses or [0xC1 - 0x10 * gpu for gpu in range(count)]
    first = max(sockets) + 1

    def describe(path, **properties):
        lines = (f"{name} {value}" for name, value in properties.items())
        write(q, f"{topology}/nodes/{path}/properties", "\n".join(lines))

    write(q, f"{topology}/generation_id", first + count)
    for socket in range(first):
        describe(socket, cpu_cores_count=64, simd_count=0, drm_render_minor=0)
    for gpu, unique_id in enumerate(unique_ids):
        node, address = first + gpu, f"0000:{buses[gpu]:02x}:00.0"
        describe(
            node,
            cpu_cores_count=0,
            simd_count=416,
            gfx_target_version=targets[gpu] if targets else 90010,
            location_id=buses[gpu] << 8 | buses[:gpu].count(buses[gpu]),
            domain=0,
            drm_render_minor=128 + gpu,
            unique_id=unique_id,
        )
        write(q, f"{topology}/nodes/{node}/gpu_id", 1001 + gpu)
        write(q, f"dev/dri/renderD{128 + gpu}")
        pci_function(q, address, "0x1002", "0x740f")
        place_near(q, address, sockets[gpu])
        if names:
            write(q, f"sys/bus/pci/devices/{address}/product_name", names[gpu])
        links = {"io_links": [(2, sockets[gpu], 32000)], "p2p_links": []}
        links["p2p_links"] += [(2, other, 0) for other in range(first) if other != sockets[gpu]]
        for peer in set(range(count)) - {gpu}:
            speed = (xgmi or {}).get((min(gpu, peer), max(gpu, peer)))
            links["io_links" if speed else "p2p_links"].append(
                (11 if speed else 2, first + peer, speed or 0)
            )
        for kind, some in links.items():
            for number, (link_type, to, speed) in enumerate(some):
                path = f"{node}/{kind}/{number}"
                describe(path, type=link_type, node_from=node, node_to=to, max_bandwidth=speed)


def ipus(q, count):
    for n in range(count):
        write(q, f"dev/ipu{n}_mailbox")
    return [write(q, f"dev/ipu{n}") for n in range(count)]


def make_real(nodes, twins=("/dev/full", "/dev/random")):
    """Turns two files into devices that anybody can open, with the numbers of those."""
    for node, twin in zip(nodes, twins, strict=True):
        node.unlink()
        os.mknod(node, stat.S_IFCHR, os.stat(twin).st_rdev)
        node.chmod(0o666)
    return nodes
