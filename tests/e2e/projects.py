"""A git work tree for a test's jobs."""

import subprocess

from harness import PYTHON

VERSION = [PYTHON, "-c", "import setuptools_scm; print(setuptools_scm.get_version())"]


class Project:
    def __init__(self, q, files, name="lab/p"):
        self.q, self.name, self.dir = q, name, q.dir / name
        self.write(files)
        self.git("init", "-qb", "main")
        self.commit()

    def run(self, *command, **options):
        options = {"cwd": self.dir, "env": self.q.env, "text": True, **options}
        done = subprocess.run(command, capture_output=True, check=False, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def git(self, *args, **options):
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        owner = self.dir.stat()
        return self.run("git", *identity, *args, user=owner.st_uid, **options)

    def write(self, files):
        self.q.write({f"{self.name}/{path}": text for path, text in files.items()})

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-qm", "work", "--allow-empty")
        return self.git("rev-parse", "HEAD")

    def __call__(self, *args, **options):
        """chipq, from the top of the work tree."""
        return self.q(*args, **{"cwd": self.dir, **options})

    def submit(self, *args, **options):
        return int(self("submit", *args, **options).stdout)

    def contents(self):
        """Of every file, git's own too."""
        files = (path for path in self.dir.rglob("*") if path.is_file())
        return {str(path.relative_to(self.dir)): path.read_bytes() for path in files}
