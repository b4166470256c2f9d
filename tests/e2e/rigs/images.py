"""Container images, made from a static busybox."""

import hashlib
import io
import json
import platform
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from rigs.sandbox import need

BUSYBOX = Path("/bin/busybox")
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass
class File:
    content: str | bytes | Path = b""
    mode: int = 0o644
    owner: int = 0


@dataclass
class Directory:
    mode: int = 0o755
    owner: int = 0


@dataclass
class Link:
    target: str


@dataclass
class Image:
    """`files` maps absolute paths to the three kinds above, and may replace those of busybox."""

    files: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)
    entrypoint: list | None = None
    cmd: list | None = None
    workdir: str = ""
    user: str = ""
    busybox: bool = True


IMAGES = {
    "busybox": Image(),
    "bare": Image({"/busybox": File(BUSYBOX, 0o755)}, busybox=False),
}

# Shaped like the vendors' images: conda is under a /root of mode 0700, and its base is on the PATH.
VENDOR = Image(
    {
        "/root/anaconda3/bin/python": File('#!/bin/sh\necho base "$(id -u)" "$@"', 0o755),
        "/root/anaconda3/conda-meta/history": File(),
        "/root/anaconda3/envs/pytorch/bin/python": File(
            '#!/bin/sh\necho pytorch "$(id -u)" "$@"', 0o755
        ),
        "/root/anaconda3/envs/pytorch/conda-meta/history": File(),
        "/root/.ssh": Directory(0o700),
        "/root/token": File("secret", 0o600),
        "/private": Directory(0o700),
    },
    env={"PATH": "/root/anaconda3/bin:/usr/bin:/bin"},
)


def busybox_files():
    applets = subprocess.check_output([BUSYBOX, "--list"], text=True).split()
    return {
        **{f"/bin/{applet}": Link("busybox") for applet in applets},
        "/bin/busybox": File(BUSYBOX, 0o755),
        "/etc/passwd": File("root:x:0:0:root:/root:/bin/sh\n"),
        "/etc/group": File("root:x:0:\n"),
        "/root": Directory(0o700),
        "/tmp": Directory(0o1777),
    }


def as_bytes(content):
    if isinstance(content, Path):
        return content.read_bytes()
    return content.encode() if isinstance(content, str) else content


def tar(files):
    parents = {str(parent): Directory() for path in files for parent in Path(path).parents[:-1]}
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for path, entry in sorted((parents | files).items()):
            member, content = tarfile.TarInfo(path.lstrip("/")), b""
            if isinstance(entry, Link):
                member.type, member.linkname = tarfile.SYMTYPE, entry.target
            else:
                member.mode, member.uid, member.gid = entry.mode, entry.owner, entry.owner
                if isinstance(entry, Directory):
                    member.type = tarfile.DIRTYPE
                else:
                    content = as_bytes(entry.content)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return output.getvalue()


def definition(image):
    return IMAGES[image] if isinstance(image, str) else image


def layer_of(image):
    need("busybox-static", BUSYBOX)
    return tar((busybox_files() if image.busybox else {}) | image.files)


def config_of(image, layer):
    env = ({"PATH": "/usr/local/bin:/usr/bin:/bin"} if image.busybox else {}) | image.env
    return json.dumps(
        {
            "os": "linux",
            "architecture": ARCHITECTURES[platform.machine()],
            "created": "2020-01-01T00:00:00Z",
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest(layer)}"]},
            "config": {
                "Env": [f"{name}={value}" for name, value in env.items()],
                "Entrypoint": image.entrypoint,
                "Cmd": image.cmd,
                "WorkingDir": image.workdir,
                "User": image.user,
            },
        }
    )


def build(image, directory):
    """Returns a name that depends only on the content, and a file like that of `docker save`."""
    layer = layer_of(image)
    config = config_of(image, layer)
    tag = digest(config.encode())[:12]
    name = f"localhost/image:{tag}"
    manifest = json.dumps([{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [name]}])
    parts = {"manifest.json": manifest, "config.json": config, "layer.tar": layer}
    archive = directory / f"{tag}.tar"
    archive.write_bytes(tar({path: File(content) for path, content in parts.items()}))
    return name, archive


def digest(data):
    return hashlib.sha256(data).hexdigest()
