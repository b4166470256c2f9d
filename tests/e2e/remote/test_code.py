"""What another machine learns of a laptop's repository."""

from projects import Project


def test_what_a_snapshot_leaves_out_is_in_neither_its_repository_nor_the_patch(q, laptop):
    hidden = {"private/a.yaml": "hush", "sub/gone": "hush", ".env": "hush"}
    rules = {".chipqignore": "private/\n", "sub/.chipqignore": "/gone\n"}
    p = Project(q, {"train.py": "hush", **hidden, **rules})
    p.commit({"train.py": "committed\n"})
    p.write({"train.py": "edited\n", "private/a.yaml": "hush!", "private/new.py": "hush"})
    (p.dir / "sub/gone").unlink()
    objects = laptop(
        "run", "git", "cat-file", "--batch-all-objects", "--batch", cwd=p.dir, errors="replace"
    ).stdout
    assert "committed" in objects and "hush" not in objects
    patch = laptop("show", "--patch", 1)
    assert "+edited" in patch.stdout and "hush" not in patch.stdout
    assert "lacks some changes" in patch.stderr
