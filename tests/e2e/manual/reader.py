"""
Somebody who types a line from the documentation, with the jobs, files and devices that it takes for
granted. A job that needs an image, a bucket, a cluster or a terminal gets --dry-run. All else is
run, on the test's own queue whatever CHIPQ_HOST says.
"""

import itertools
import re
import shlex
import shutil
import socket

import hardware
import yaml
from harness import ROOT

from manual.helps import commands

FIRST_WORDS = {command.split()[0] for command in commands()} | {"help", "version", "--version"}
# These are the whole PATH, so that no line can reach a registry, a cluster or a cloud.
REAL_PROGRAMS = ["sh", "bash", "cat", "cp", "echo", "env", "git", "ls", "sleep", "touch", "true"]
STAND_INS = {
    **dict.fromkeys(["python", "python3", "torchrun", "accelerate", "pip", "curl"], "exit 0"),
    **dict.fromkeys(["nvidia-smi", "py-spy", "nvidia-container-runtime-hook"], "exit 0"),
    **dict.fromkeys(["kubectl", "sbatch", "sinfo", "squeue", "scontrol"], "exit 1"),
    "docker": "test $1 = info && echo {}",  # it answers, and has no image
}
NEEDS_MORE = re.compile(r"--(image|pool|tpu|master-image-uri)\b(?!-)|image(Uri)?:|pool:|\w://")

JOB_FILE = "command: [python, train.py]\n"
FILES = {
    "train.py": "",
    "data/x": "",
    ".conda/envs/train/conda-meta/history": "",
    ".chipqignore": "bin\nsysroot\n",
    "rows.csv": "width\n1\n",
    "job.yaml": JOB_FILE,
    "job.sbatch": "#!/bin/sh\n#SBATCH --nodes=1\nsrun python train.py\n",
    "polyaxonfile.yml": "version: 1\nkind: experiment\nbuild: {image: trainer}\n"
    "run: {cmd: python train.py}\n",
    **dict.fromkeys(
        ["vertex.yaml", "config.yaml"],
        "workerPoolSpecs:\n- machineSpec: {machineType: n1-standard-4}\n  replicaCount: 1\n"
        "  containerSpec: {imageUri: trainer, command: [train]}\n",
    ),
}


# Where a name means another file.
FILES_OF_PAGES = {
    "docs/from-kubernetes.md": {
        "job.yaml": "apiVersion: batch/v1\nkind: Job\nmetadata: {name: train}\nspec:\n"
        "  template: {spec: {containers: [{name: main, image: trainer, command: [train]}]}}\n"
    }
}


def calls_in(line):
    """
    Yields chipq's arguments for each time that a shell would run it. The word counts at the start
    of a command, so that a slip is caught, and anywhere before one of its own commands.
    """
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = []
    for word in [*lexer, ";"]:
        for inner in re.findall(r"\$\((.*)\)", word):
            yield from calls_in(inner)
        if not word or word.strip(lexer.punctuation_chars):
            words.append(word)
            continue
        if word.startswith(">") and words[-1:] == ["2"]:
            words.pop()
        for at, program in enumerate(words):
            is_first = all("=" in each or each in ("sudo", "$") for each in words[:at])
            has_command = FIRST_WORDS.intersection(words[at + 1 : at + 2])
            if re.fullmatch(r"(\S*/)?chipq", program) and (is_first or has_command):
                yield words[at + 1 :]
                break
        words = []


def calls_of(script):
    lines = script.replace("\\\n", " ").splitlines()
    return [call for line in lines if "chipq" in line for call in calls_in(line)]


class Reader:
    def __init__(self, q, cloud):
        self.q = q
        self.cloud = cloud
        # Bound, so that nothing else can be listening there.
        self.dead_end = socket.socket()
        self.dead_end.bind(("127.0.0.1", 0))
        self.address = f"http://127.0.0.1:{self.dead_end.getsockname()[1]}"
        q.write(FILES)
        for program, script in STAND_INS.items():
            q.write({f"bin/{program}": f"#!/bin/sh\n{script}\n"})
            (q.dir / "bin" / program).chmod(0o755)
        for program in REAL_PROGRAMS:
            (q.dir / "bin" / program).symlink_to(shutil.which(program, path=q.env["PATH"]))
        q.env["PATH"] = str(q.dir / "bin")
        hardware.nvidia(q, 8)
        hardware.ipus(q, 4)
        hardware.tpus(q, 4)
        q.configure(resources={"cpu": 64, "memory": "1T"})

    def add_pool(self, name):
        """Its engine is as in the documentation's own configuration."""
        pools = {
            "hpc": {"engine": "slurm"},
            "pod": {"engine": "ray", "address": self.address},
            "lab": {"engine": "ssh", "hosts": ["ws1", "ws2", "ws3"]},
        }
        if name != "local":
            self.q.configure_pool(name, pools.get(name, {"engine": "kubernetes"}))

    def add_file(self, name):
        examples = [path for path in ROOT.glob("examples/*") if name.endswith(path.name)]
        if name not in FILES:
            self.q.write({name: examples[0].read_text() if examples else JOB_FILE})
        if name in FILES or examples:
            pool = (
                None if name.endswith(".sbatch") else yaml.safe_load(self.q.read(name)).get("pool")
            )
            self.add_pool(pool or "local")

    def add_job(self, name, command):
        if command in ("hold", "release", "priority", "stop", "update"):
            self.q.submit("--hold", "--name", name, "true")
        elif command in ("exec", "forward", "requeue"):
            job = self.q.submit("--hosts=2", "--name", name, "--shell", "echo up; sleep 100000")
            self.q.await_log(job, "[rank 0] up")
            self.q.await_log(job, "[rank 1] up")
        else:
            sweep = ["--sweep=n=1,2"] if command == "ls" else []
            self.q("run", *sweep, "--name", name, "--shell", "touch $CHIPQ_JOB_DIR/model.pt #{{n}}")

    def prepare(self, words):
        """Returns the words that are to be run."""
        for option, value in itertools.pairwise(words):
            if option == "--pool":
                self.add_pool(value)
            elif option in ("-f", "--file", "--config") and words[0] != "logs":
                self.add_file(value)
            elif option == "--secret":
                self.q.env[value] = "hunter2"
        self.cloud.add_tpu("my-tpu", endpoints=["10.0.0.2:8470"])
        if "--salvage" in words:
            self.q("run", "true")
            self.q("server", "stop")
        if words[:1] == ["dashboard"]:
            self.q("server", "start", "--listen=127.0.0.1:0")
        if "--listen" in " ".join(words):
            words = [re.sub(r"[^=]*:\d+$", "127.0.0.1:0", word) for word in words]
        words = [re.sub(r"\bIMAGE$", "trainer", word) for word in words]
        files = [self.q.read(word) for word in words if word.endswith((".yaml", ".yml"))]
        starts_job = words[:1] in (["run"], ["submit"], ["gcloud"])
        needs_terminal = words[:1] == ["shell"] or (starts_job and "-it" in words)
        if needs_terminal or (starts_job and NEEDS_MORE.search(" ".join(words + files))):
            words.insert(1, "--dry-run")
        return words

    def forward(self, words):
        """It goes on until it is ended, and a port of this machine may be taken."""
        self.add_job(words[-2], "forward")
        client = self.q.start(*words[:-1], re.sub(r"\d+:", "0:", words[-1]))
        assert client.stdout.readline().startswith("http://127.0.0.1:"), client.stderr.read()

    def type(self, words, page):
        if words[:1] == ["forward"]:
            self.forward(words)
            return
        self.q.write(FILES_OF_PAGES.get(page, {}))
        words = self.prepare(words)
        self.q.write({"input": "true\n" if "-i" in words else ""})
        with (self.q.dir / "input").open() as given:
            result = self.q(*words, code=None, stdin=given)
        made = set()
        while (absent := re.search(r"no job has the id or name '(.*)'", result.stderr)) and (
            absent[1] not in made
        ):
            made.add(absent[1])
            self.add_job(absent[1], words[0])
            result = self.q(*words, code=None)
        # doctor finds that there is no cluster or runtime, and `server status` no server.
        may_find_fault = words[:1] == ["doctor"] or words[:2] == ["server", "status"]
        assert result.returncode in (0, may_find_fault), result.stdout + result.stderr
        assert "it would be refused" not in result.stdout
        if words[:1] == ["submit"] and result.stdout.strip().isdigit() and "--hold" not in words:
            self.q("wait", result.stdout.strip())
