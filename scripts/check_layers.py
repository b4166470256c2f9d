#!/usr/bin/python3
"""Checks the shape of src/: one-way layers, no cycles, and no type name that is defined twice."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# One line for each folder of src/, with the layers that it stands on. It may use those, and all
# that they may use. A line names only earlier lines. A single module may have a line of its own.
LAYERS = {
    "rt": "",
    "proto": "rt",
    "notice": "rt",
    "probe": "proto",
    "facts": "proto",
    "container": "proto",
    "bucket": "container",
    "spawner": "proto notice",
    "init": "probe facts notice bucket",
    "init/user": "init",
    "init/gang": "init",
    "init/survey": "init/gang",
    "init/env": "init/user init/gang",
    "init/stall": "init/env",
    "init/batch": "init/env",
    "init/results": "init/user",
    "init/supervisor": "init/stall init/batch init/results",
    "init/agent": "init/supervisor",
    "init/remote": "init/agent",
    "init/main": "init/survey init/remote",
    "base": "proto",
    "net": "base",
    "archive": "base",
    "job": "base container",
    "job/import": "job",
    "job/import/xla_dist": "job/import",
    "job/import/gcloud": "job/import/xla_dist",
    "job/import/kubernetes": "job/import/xla_dist",
    "job/import/polyaxon": "job/import/xla_dist",
    "job/import/slurm": "job/import",
    "job/file": "job/import/gcloud job/import/kubernetes job/import/polyaxon job/import/slurm",
    "device": "job facts notice",
    "cloud": "job notice net",
    "launch": "device bucket",
    "engine": "launch cloud",
    "engine/buckets": "engine",
    "engine/local": "engine/buckets",
    "engine/cluster": "engine",
    "engine/backends/kubernetes": "engine/cluster",
    "engine/backends/ray": "engine/cluster",
    "engine/backends/slurm": "engine/cluster",
    "engine/backends/ssh": "engine/cluster",
    "doctor": "engine probe",
    "worker": "doctor",
    "diagnosis": "job",
    "queue/sched": "job",
    "queue/store": "queue/sched",
    "queue/explain": "queue/store",
    "queue": "queue/store",
    "server/http": "base",
    "server/config": "queue/sched",
    "server/core": "server/config queue notice",
    "server/services": "server/core queue/explain",
    "server/view": "server/services diagnosis",
    "server/port": "server/core server/http",
    "server/api": "server/view server/port",
    "server/ray": "server/api",
    "server": "server/ray",
    "cli/term": "job",
    "cli/ssh": "cli/term",
    "cli/client": "cli/ssh",
    "cli/args": "cli/client job/file",
    "cli/snapshot": "cli/client",
    "cli/submit": "cli/args cli/snapshot probe",
    "cli/cmd": "cli/submit",
    "cli": "cli/cmd",
}
# Libraries that only some folders, with their subfolders, may know of.
OWNERS = {
    "yaml.h": ["base"],
    "sqlite3.h": ["queue/store"],
    "microhttpd.h": ["server/http"],
    "archive.h": ["archive"],
    "curl/curl.h": ["net"],
    "wslay/wslay.h": ["net", "server/http"],
}

Graph = dict[str, set[str]]


def module_of(path: str) -> str:
    """A module is NAME.c, NAME.h and NAME_private.h."""
    return path.rsplit(".", 1)[0].removesuffix("_private")


def reachable(graph: Graph, start: str) -> set[str]:
    found: set[str] = set()
    pending = [start]
    while pending:
        fresh = graph.get(pending.pop(), set()) - found
        found |= fresh
        pending += fresh
    return found


def find_cycles(graph: Graph) -> list[list[str]]:
    """Each group of nodes that all reach one another."""
    reach = {node: reachable(graph, node) for node in graph}
    groups = {
        tuple(sorted(other for other in reach[node] if node in reach.get(other, ())))
        for node in graph
    }
    return [list(group) for group in sorted(groups) if len(group) > 1]


class Layers:
    def __init__(self, table: dict[str, str]) -> None:
        self.usable: Graph = {}
        for layer, bases in table.items():
            if unknown := [base for base in bases.split() if base not in self.usable]:
                sys.exit(f"{__file__}: {layer} stands on {unknown[0]}, which is no earlier line")
            self.usable[layer] = {layer}.union(*(self.usable[base] for base in bases.split()))

    def of(self, path: str) -> str:
        return module_of(path) if module_of(path) in self.usable else os.path.dirname(path)

    def allow(self, user: str, used: str) -> bool:
        """A folder that has no line is reported once, and not for each use."""
        own, other = self.of(user), self.of(used)
        return own not in self.usable or other not in self.usable or other in self.usable[own]


def objection(layers: Layers, path: str, header: str, is_ours: bool) -> str | None:
    layer = layers.of(path)
    if is_ours:
        return None if layers.allow(path, header) else f"{layer} may not include {header}"
    if header.startswith(("glib", "jansson")) and "base" not in layers.usable.get(layer, {"base"}):
        return f"{layer} is part of the init or the spawner, which do without GLib"
    if header in OWNERS and not path.startswith(tuple(f"{each}/" for each in OWNERS[header])):
        return f"{header} is for {' and '.join(OWNERS[header])} alone"
    return None


def check_includes(layers: Layers, texts: dict[str, str]) -> Iterator[str]:
    for folder in sorted({layers.of(path) for path in texts} - layers.usable.keys()):
        yield f"src/{folder} is no layer; give it a line in {__file__}"
    graph: Graph = defaultdict(set)
    for path, text in texts.items():
        for number, line in enumerate(text.splitlines(), 1):
            include = re.match(r'\s*#\s*include\s*(["<])(.*?)[">]', line)
            if include and (fault := objection(layers, path, include[2], include[1] == '"')):
                yield f"src/{path}:{number}: {fault}"
            if include and include[1] == '"':
                graph[module_of(path)].add(module_of(include[2]))
    for cycle in find_cycles(graph):
        yield f"these modules include each other: {' '.join(cycle)}"


def defined_types(text: str) -> set[str]:
    """The names of its structs, unions, enums and typedefs, but not those it only declares."""
    code = re.sub(
        r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])+'""", " ", text, flags=re.S
    )
    names = set(re.findall(r"\b(?:struct|union|enum)\s+(\w+)\s*\{", code))
    for start in re.finditer(r"\btypedef\b", code):
        rest, replaced = code[start.end() :], 1
        while replaced and "{" in rest[: rest.find(";")]:
            rest, replaced = re.subn(r"\{[^{}]*\}", " @ ", rest, count=1)
        declaration = rest[: rest.find(";")]
        if not re.fullmatch(r"\s*(?:struct|union)\s+(\w+)\s+\1\s*", declaration):
            name = re.search(r"\(\s*\*\s*(\w+)\s*\)\s*\(|(\w+)\s*(?:\((?!\s*\*)|\[|$)", declaration)
            names |= {name[1] or name[2]} if name else set()
    return names


def check_types(texts: dict[str, str]) -> Iterator[str]:
    places = defaultdict(list)
    for path, text in texts.items():
        for name in defined_types(text):
            places[name].append(path)
    for name, paths in sorted(places.items()):
        if len(paths) > 1:
            yield f"the type {name} is defined more than once: {' '.join(paths)}"


def find_objects(src: Path, build: Path) -> dict[Path, Path]:
    """By source. One that is older than its source does not count."""
    try:
        commands = json.loads((build / "compile_commands.json").read_text())
    except FileNotFoundError:
        sys.exit(f"{build} has no build, whose objects show who calls whom; make one, or name it")
    pairs = [((build / each["file"]).resolve(), build / each["output"]) for each in commands]
    return {
        source: made
        for source, made in pairs
        if source.is_relative_to(src) and source.exists() and made.exists()
        if made.stat().st_mtime >= source.stat().st_mtime
    }


def read_symbols(src: Path, source: Path, made: Path | None) -> list[list[str]]:
    """The name and kind of each. The init is linked in one step, and so has no objects."""
    with tempfile.NamedTemporaryFile() as scratch:
        flags = ["-w", "-D_GNU_SOURCE", '-DCHIPQ_VERSION=""', f"-I{src}"]
        command = ["cc", *flags, "-c", str(source), "-o", scratch.name]
        if not made and subprocess.run(command, capture_output=True).returncode:
            sys.exit(f"{source} has no object that is up to date; build it first")
        listing = subprocess.check_output(["nm", "-gP", made or scratch.name], text=True)
    return [line.split()[:2] for line in listing.splitlines()]


def call_graph(src: Path, build: Path, sources: list[str]) -> Graph:
    objects = find_objects(src, build)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        tables = pool.map(lambda at: read_symbols(src, src / at, objects.get(src / at)), sources)
        symbols = dict(zip(sources, tables, strict=True))
    definers = defaultdict(list)
    for path, table in symbols.items():
        for name, kind in table:
            if kind != "U":
                definers[name].append(path)

    # Several programs may each define a name. Each worker program has one `engine`, for example.
    def nearest(user: str, name: str) -> list[str]:
        shared = {path: len(os.path.commonpath([user, path])) for path in definers[name]}
        return [path for path in shared if shared[path] == max(shared.values())]

    return {
        path: {used for name, kind in table if kind == "U" for used in nearest(path, name)}
        for path, table in symbols.items()
    }


def find_faults(src: Path, build: Path, table: dict[str, str]) -> Iterator[str]:
    texts = {str(path.relative_to(src)): path.read_text() for path in sorted(src.rglob("*.[ch]"))}
    yield from check_includes(Layers(table), texts)
    yield from check_types(texts)
    for cycle in find_cycles(call_graph(src, build, [at for at in texts if at.endswith(".c")])):
        yield f"these files call each other: {' '.join(cycle)}"


def main() -> None:
    root = Path(__file__).resolve().parents[1]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", nargs="?", type=Path, default=root / "build")
    faults = find_faults(root / "src", parser.parse_args().build, LAYERS)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
