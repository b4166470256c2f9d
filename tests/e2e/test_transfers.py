"""Both ends of a transfer of results, joined by a pipe that the test can cut."""

import json
import os
import struct
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from conformance.test_results import files_in
from harness import BUILD

MIB = 1024 * 1024
LIVE, CLEAN, ABRUPT = range(3)
AWAITED = -2


class Rank:
    """A host's job directory, and its way home."""

    def __init__(self, directory, number=0, attempt=1):
        self.number = str(number)
        self.home = directory / "home"
        self.spool = directory / f"attempt{attempt}-rank{number}"
        self.dir = self.spool / "job"
        self.dir.mkdir(parents=True)
        self.words = [self.home, "", directory / f"attempt{attempt}", self.number]

    def write(self, files, age=3600):
        """As if that long ago. Each version still has a time of its own."""
        for name, content in files.items():
            path = self.dir / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            for each in [path, *(self.dir / above for above in Path(name).parents)]:
                os.utime(each, ns=(0, time.time_ns() - age * 10**9))

    def start(self, verb, ending, receipt=0, **options):
        (self.spool / f"{self.number}.brief").write_text(f"results job={self.dir}\n")
        (self.spool / f"{self.number}.status").write_bytes(struct.pack("qq", ending, receipt))
        return subprocess.Popen([BUILD / "chipq-init", verb, self.spool, self.number], **options)

    def fetch(self, ending=CLEAN, cut_after=None, meanwhile=None, limit="1G"):
        """Returns the report. `meanwhile` is called after the first MiB."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with (
            self.start("send-results", ending, **pipes) as sender,
            subprocess.Popen(
                [BUILD / "chipq-archive", "fetch", *self.words, limit],
                **pipes | {"stdout": sender.stdin, "stderr": subprocess.PIPE},
            ) as fetcher,
        ):
            sender.stdin.close()
            passed = 0
            while passed != cut_after and (data := sender.stdout.read(4096)):
                data = data[: cut_after and cut_after - passed]
                fetcher.stdin.write(data)
                passed += len(data)
                if meanwhile and passed > MIB:
                    meanwhile = meanwhile()
            fetcher.stdin.close()
            sender.stdout.close()
            return json.load(fetcher.stderr)

    def restore(self):
        with self.start("take-results", LIVE, AWAITED, stdin=subprocess.PIPE) as taker:
            command = [BUILD / "chipq-archive", "restore", *self.words]
            subprocess.run(command, input=b"", stdout=taker.stdin, stderr=subprocess.DEVNULL)
        assert taker.returncode == 0


@pytest.fixture
def rank(tmp_path):
    return Rank(tmp_path)


def test_names_modes_times_and_links_come_home_and_go_back(rank, tmp_path):
    names = ["-dash", "new\nline", "sp ace%20", os.fsdecode(b"\xff"), "d" * 200 + "/" + "f" * 200]
    rank.write({name: name.encode(errors="replace") for name in names})
    (rank.dir / "-dash").chmod(0o750)
    (rank.dir / "empty").mkdir()
    (rank.dir / names[-1]).with_name("link").symlink_to(rank.dir / "-dash")
    rank.fetch()
    second = Rank(tmp_path, attempt=2)
    second.restore()
    for root in (rank.home, second.dir):
        assert files_in(root) == files_in(rank.dir)
        assert (root / "empty").is_dir()
        assert (root / names[-1]).with_name("link").readlink() == Path("../-dash")
        original, copy = (rank.dir / "-dash").stat(), (root / "-dash").stat()
        assert (copy.st_mode, copy.st_mtime_ns) == (original.st_mode, original.st_mtime_ns)
    assert second.fetch()["received"] == 0


def test_only_what_has_changed_is_sent_and_of_a_log_only_its_end(rank):
    rank.write({"model": "m" * MIB, "train.log": "l" * MIB, "edited": "e" * 5000})
    assert rank.fetch(LIVE)["received"] == 2 * MIB + 5000
    rank.write({"train.log": "l" * MIB + "more", "edited": "E" + "e" * 5000})
    assert rank.fetch(LIVE)["received"] == len("more") + 5001
    assert files_in(rank.home) == files_in(rank.dir)


def test_a_job_directory_may_be_on_another_disk_than_the_state(rank):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        rank.home.symlink_to(disk)
        rank.write({"model": "m" * MIB, "train.log": "l" * MIB})
        (rank.dir / "latest").symlink_to("model")
        rank.fetch()
        rank.write({"train.log": "l" * MIB + "more"})
        assert rank.fetch()["received"] == len("more")
        assert files_in(disk) == files_in(rank.dir)
        assert (rank.home / "latest").readlink() == Path("model")


def test_a_cut_transfer_replaces_nothing_and_is_resumed(rank):
    rank.write({"last/model": "1" * MIB, "last/optimizer": "1" * 4 * MIB, "old": "1"})
    rank.fetch()
    before = files_in(rank.home)
    (rank.dir / "old").unlink()
    rank.write({"last/model": "2" * MIB, "last/optimizer": os.urandom(2 * MIB).hex()})
    cut = rank.fetch(cut_after=3 * MIB)
    assert (cut["error"]["code"], files_in(rank.home)) == ("busy", before)
    assert rank.fetch()["received"] == 5 * MIB - cut["received"] < 3 * MIB
    assert files_in(rank.home) == files_in(rank.dir)


def test_what_has_come_of_an_older_version_does_not_pile_up(rank):
    for version in "123":
        rank.write({f"step-{version}": version * 2 * MIB})
        rank.fetch(cut_after=MIB)
        (rank.dir / f"step-{version}").unlink()
    assert len(list(rank.words[2].glob("*.parts/*"))) == 1


def test_a_checkpoint_that_is_being_written_waits_with_its_folder_but_a_log_does_not(rank):
    rank.write({"last/model": "1" * 5000, "last/optimizer": "1" * 5000})
    rank.fetch(LIVE)
    before = files_in(rank.home)
    rank.write({"last/model": "2" * 5000, "last/optimizer": "2" * 5000, "last/notes": "saving"})
    with (rank.dir / "last/optimizer").open("r+"), (rank.dir / "last/notes").open("a"):
        assert rank.fetch(LIVE)["held"]
        assert files_in(rank.home) == before | {"last/notes": "saving"}
    assert not rank.fetch(LIVE)["held"]
    assert files_in(rank.home) == files_in(rank.dir)


def test_one_that_is_rewritten_on_its_way_is_not_stored_but_one_that_is_rotated_is(rank):
    rank.write({"last/model": "1" * 10, "last/optimizer": "1" * 8 * MIB})
    assert rank.fetch(LIVE, meanwhile=lambda: rank.write({"last/optimizer": "2" * 8 * MIB}))["held"]
    assert files_in(rank.home) == {}
    rank.write({"last/larger": "2" * 9 * MIB})
    whole = files_in(rank.dir)
    rank.fetch(LIVE, meanwhile=lambda: (rank.dir / "last").rename(rank.spool / "away") and None)
    assert files_in(rank.home) == whole


def test_half_of_a_checkpoint_from_a_killed_trainer_is_put_aside(rank, tmp_path):
    rank.write({"model": "1" * 8000, "train.log": "a long first attempt" * 1000})
    rank.fetch(LIVE)
    rank.write({"model": "2" * 4000, "train.log": "a crash"})
    assert rank.fetch(ABRUPT)["aside"] == "model"
    whole = {"model": "1" * 8000, "train.log": "a crash"}
    assert files_in(rank.home) == whole | {"model.chipq-partial": "2" * 4000}
    second = Rank(tmp_path, attempt=2)
    second.restore()
    assert files_in(second.dir) == whole


def test_rotated_checkpoints_go_here_too_and_what_the_user_has_added_stays(rank):
    rank.write({"step-1/model": "1", "turns": "a file"})
    rank.fetch(LIVE)
    (rank.home / "notes").write_text("mine")
    (rank.dir / "step-1").rename(rank.dir / "step-2")
    (rank.dir / "turns").unlink()
    rank.write({"turns/into": "a folder"})
    rank.fetch(LIVE)
    assert sorted(os.listdir(rank.home)) == ["notes", "step-2", "turns"]
    assert files_in(rank.home) == files_in(rank.dir) | {"notes": "mine"}


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_ranks_that_write_one_path_lose_nothing_and_each_gets_its_own_back(tmp_path, order):
    for number in order:
        rank = Rank(tmp_path, number)
        rank.write({"out/rng": f"{number}", f"out/shard{number}": "s"})
        os.utime(rank.dir / "out/rng", (0, 1000))
        rank.fetch()
    shards = {f"out/shard{number}": "s" for number in order}
    others = {"out/rng.chipq-rank1": "1", "out/rng.chipq-rank2": "2"}
    assert files_in(rank.home) == shards | others | {"out/rng": "0"}

    ranks = [Rank(tmp_path, number, attempt=2) for number in range(3)]
    for rank in ranks:
        rank.restore()
        assert files_in(rank.dir) == shards | {"out/rng": rank.number}
    ranks[0].write({"out/shard2": "new"})
    ranks[0].fetch()
    for name in ("rng", "shard1", "shard2"):
        (ranks[1].dir / "out" / name).unlink()
    ranks[1].fetch()
    left = {"out/rng": "0", "out/rng.chipq-rank2": "2", "out/shard0": "s", "out/shard2": "new"}
    assert files_in(rank.home) == left


def test_ranks_on_one_disk_leave_one_copy(tmp_path):
    first, second = Rank(tmp_path, 0), Rank(tmp_path, 1)
    second.dir = first.dir
    for version in "12":
        first.write({"model": version})
        second.fetch()
        first.fetch()
        assert files_in(first.home) == {"model": version}


def test_past_the_limit_nothing_is_sent_and_nothing_is_deleted(rank):
    rank.write({"small": "s"})
    rank.fetch(LIVE)
    (rank.dir / "small").unlink()
    rank.write({"large": "l" * 2 * MIB})
    report = rank.fetch(limit="1M")
    assert (report["refused"], report["size"], report["received"]) == (1, 2 * MIB, 0)
    assert files_in(rank.home) == {"small": "s"}


@pytest.mark.parametrize("path", ["job/../outside/x", "job/link/x", "/outside/x", "copy/x"])
def test_nothing_is_written_outside_whatever_the_rank_says(rank, tmp_path, path):
    outside = tmp_path / "outside"
    outside.mkdir()
    link = f"file path=job/link mode={0o120777} size=1 target={outside} offset=1\nwhole\n"
    file = f"file path={path} mode={0o100644} size=1 offset=0\nxwhole\n"
    command = [BUILD / "chipq-archive", "fetch", *rank.words, "1G"]
    result = subprocess.run(command, input=f"{link}{file}end\n", capture_output=True, text=True)
    assert "error" in json.loads(result.stderr)
    assert list(outside.iterdir()) == []
