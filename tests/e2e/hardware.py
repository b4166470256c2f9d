"""Stand-ins for hardware: the files that each kind of device puts in /sys and /dev."""

import os
import stat

GOOGLE = "0x1ae0"


def write(q, path, text=""):
    path = q.sysroot / path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")
    return path


def pci_function(q, address, vendor, device, subsystem="0x0000"):
    for name, value in {"vendor": vendor, "device": device, "subsystem_device": subsystem}.items():
        directory = write(q, f"sys/bus/pci/devices/{address}/{name}", value).parent
    return directory


def tpus(q, count, device="0x0063", subsystem="0x0000", vfio=True, functions=1):
    """Returns the chips' device files. Google's disk and network card are there too."""
    pci_function(q, "0000:00:01.0", GOOGLE, "0x001f")
    pci_function(q, "0000:00:02.0", GOOGLE, "0x0042")
    nodes = []
    for chip in range(count):
        for function in range(functions):
            directory = pci_function(
                q, f"0000:00:{chip + 4:02x}.{function}", GOOGLE, device, subsystem
            )
            # Groups are not numbered like the chips.
            group = 40 - len(nodes)
            (directory / "iommu_group").symlink_to(f"../../../kernel/iommu_groups/{group}")
            nodes.append(write(q, f"dev/vfio/{group}" if vfio else f"dev/accel{chip}"))
    return nodes


def nvidia(q, count):
    """For the library in tests/stand_ins. Returns the cards' UUIDs."""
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


def amd(q, unique_ids):
    topology = "sys/class/kfd/kfd/topology/nodes"
    write(q, f"{topology}/0/properties", "cpu_cores_count 64\nsimd_count 0")
    for n, unique_id in enumerate(unique_ids, 1):
        properties = f"simd_count 416\ndrm_render_minor {127 + n}\nunique_id {unique_id}"
        write(q, f"{topology}/{n}/properties", properties)
        write(q, f"{topology}/{n}/gpu_id", 1000 + n)
        write(q, f"dev/dri/renderD{127 + n}")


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
