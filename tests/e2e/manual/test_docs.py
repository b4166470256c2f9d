"""Every chipq line of the documentation and of --help, its configurations, and its links."""

import re
import shlex

import pytest
import yaml
from harness import ROOT

from manual import markdown
from manual.helps import commands, examples, help_of
from manual.reader import Reader, calls_of

SCRIPTS = [
    *markdown.blocks("sh", "bash", "shell", "console"),
    *(("--help", line) for command in commands() for line in examples(help_of(command))),
]
CALLS = [
    (page, shlex.join(call))
    for page, script in SCRIPTS
    if page != markdown.TUTORIAL
    for call in calls_of(script)
]


@pytest.fixture
def reader(q, cloud):
    reader = Reader(q, cloud)
    with reader.dead_end:
        yield reader


@pytest.mark.parametrize(("page", "line"), CALLS, ids=lambda text: text[:60])
def test_line(reader, page, line):
    reader.type(shlex.split(line), page)


def test_lines_are_found_wherever_they_stand():
    script = """
        A=b chipq run \\
            -- x 'y z' >out 2>&1  # chipq hold
        chipq lss; sudo bin/chipq ls | head
        export T=$(ssh HOST chipq server token) U="$(chipq why 1)"
        usermod -aG chipq NAME
    """
    found = [["run", "--", "x", "y z"], ["lss"], ["ls"], ["server", "token"], ["why", "1"]]
    assert calls_of(script) == found
    assert {"README.md", "docs/jobs.md", "--help"} < {page for page, _ in CALLS}


def test_yaml_blocks_load(q, reader):
    """Each is a configuration, a job file, or a part of one that starts with these keys."""
    surroundings = {
        "pod_patch": ("home/config.yaml", "pools:\n gke:\n  engine: kubernetes\n"),
        "cmd": ("job.yaml", "version: 1\nkind: experiment\nrun:\n"),
    }
    for page, block in markdown.blocks("yaml"):
        text = re.sub(r"https?://[\w.:-]+", reader.address, block)
        keys = list(yaml.safe_load(text))
        file, before = surroundings.get(keys[0], (None, ""))
        is_job = {"command", "kind", "image"}.intersection(keys)
        file = file or ("job.yaml" if is_job else "home/config.yaml")
        q.write({file: before + "".join(f"  {line}\n" for line in text.splitlines())})
        words = ["convert", "-f", file] if file == "job.yaml" else ["server", "start"]
        result = q(*words, code=None)
        assert result.returncode == 0, f"{page}: {result.stderr}"


def test_links_lead_somewhere():
    links = [(page, link) for page in markdown.PAGES for link in markdown.links(page)]
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if "://" not in link and not (
            target.exists() and (not anchor or anchor in markdown.anchors(target))
        ):
            broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert links and broken == []
