"""--env-file: dotenv's syntax, and values that are kept as secrets."""

import subprocess

import pytest
import yaml
from hardware import nvidia

# What python-dotenv and Docker Compose agree on.
AGREED = {
    "PLAIN=value": "value",
    "export EXPORTED=yes": "yes",
    "  SPACED  =  a b  ": "a b",
    "EMPTY=": "",
    "EQUALS=a=b==": "a=b==",
    "COMMENTED=a # not this": "a",
    "HASH=a#b": "a#b",
    "COLOUR=#fff": "#fff",
    "BACKSLASH=C:\\new": "C:\\new",
    'JSON={"a": "b"}': '{"a": "b"}',
    'DOUBLE="a # b\\t\\"c\\"\\n" # not this': 'a # b\t"c"\n',
    "SINGLE='it\\'s \\n'": "it's \\n",
    'LINES="one\ntwo"': "one\ntwo",
    "EARLIER=${PLAIN}/x": "value/x",
    'OUTER="${MINE}"': "mine",
    "FALLBACK=${NOT_SET:-a b}": "a b",
    "TWICE=first\nTWICE=second": "second",
    "UNICODE=größe": "größe",
}
# Where they differ.
CHOSEN = {
    "IF_EMPTY=${EMPTY:-a}${EMPTY-b}": "a",
    "LITERAL='${PLAIN}'": "${PLAIN}",
    "PASSWORD=pa$$word$": "pa$$word$",
    'ESCAPED="\\${PLAIN}"': "${PLAIN}",
    "ONLY_COMMENT= # nothing": "",
    "PASTED\u00a0=\u00a0x\u00a0": "x",
}


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_the_syntax_is_dotenvs_however_the_file_was_saved(q, mark, end):
    cases = AGREED | CHOSEN
    text = "# Keys\n\n" + "\n".join(cases)
    q.write({".env": mark + text.replace("\n", end)})
    [env] = q.env_of("--env-file", ".env", env={"MINE": "mine"})
    for line, value in cases.items():
        assert env[line.removeprefix("export").split("=")[0].strip()] == value, line


def test_the_values_are_nowhere_to_be_seen(q):
    q.write({".env": "TOKEN=hunter2\n"})
    line = ["--env-file", ".env", "--shell", 'test "${#TOKEN}" = 7']
    job = q.submit(*line)
    assert q.ended(job)["state"] == "succeeded"
    assert q.show(job)["spec"]["secret"] == ["TOKEN"]
    for words in (
        ["show", job],
        ["show", "--json", job],
        ["convert", "--job", job],
        ["convert", *line],
        ["doctor", *line],
        ["submit", "--dry-run", *line],
        ["submit", "--dry-run", "--json", *line],
    ):
        result = q(*words)
        assert "hunter2" not in result.stdout + result.stderr, words
    assert "the secret TOKEN" in q("submit", "--dry-run", *line).stdout
    assert yaml.safe_load(q("convert", *line).stdout)["env_file"] == [str(q.dir / ".env")]
    holders = [p for p in q.home.rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]
    assert [(p.parent.name, p.stat().st_mode & 0o777) for p in holders] == [("env", 0o600)]


@pytest.mark.parametrize("more", [[], ["--sweep=n=1,2"], ["--working-dir=."]])
def test_the_file_is_in_no_patch_and_no_copy_whatever_its_name(q, more):
    q.write({"p/code.py": "", "p/conf/keys.txt": "TOKEN=hunter2\n"})
    subprocess.run(["git", "init", "-q", q.dir / "p"], check=True)
    q("run", "--env-file=conf/keys.txt", *more, "--shell", "test ${#TOKEN} = 7", cwd=q.dir / "p")
    shown = q("show", "--json", 1).stdout
    assert "code.py" in shown and "hunter2" not in shown
    files = [path for path in q.home.rglob("*") if path.is_file() and not path.is_symlink()]
    assert {path.parent.name for path in files if b"hunter2" in path.read_bytes()} == {"env"}


def test_who_overrides_whom(q):
    q.write(
        {
            "conf/job.yaml": "env_file: job.env\nenv: {A: file, B: file}",
            "conf/job.env": "A=job.env\nC=job.env",
            "one.env": "A=one\nB=one\nC=one\nD=one\nCHIPQ_HOME=/nowhere",
            "two.env": "C=${C}+two",
        }
    )
    [env] = q.env_of("-f", "conf/job.yaml", env={"C": "mine"})
    assert (env["A"], env["C"]) == ("file", "job.env")
    files = ["--env-file", "one.env", "--env-file=~/two.env"]
    [env] = q.env_of("-f", "conf/job.yaml", "-e", "B=flag", *files, "--secret=D", env={"D": "mine"})
    assert [env[name] for name in "ABCD"] == ["one", "flag", "one+two", "mine"]


def test_cards_that_it_names_are_chosen_from_and_not_taken(q):
    nvidia(q, 4)
    q.write({".env": "CUDA_VISIBLE_DEVICES=2,3"})
    [env] = q.env_of("--env-file", ".env", "--gpus", "1")
    [exported] = q.env_of("--gpus", "1", env={"CUDA_VISIBLE_DEVICES": "2,3"})
    [free] = q.env_of("--gpus", "1")
    assert env["CUDA_VISIBLE_DEVICES"] == exported["CUDA_VISIBLE_DEVICES"]
    assert env["CUDA_VISIBLE_DEVICES"] != free["CUDA_VISIBLE_DEVICES"]


def test_a_retry_and_a_rerun_have_the_values_of_the_submission(q):
    q.write({".env": "TOKEN=old", "new.env": "TOKEN=new"})
    q("run", "--env-file", ".env", "printenv", "TOKEN")
    (q.dir / ".env").unlink()
    q("retry", "--force", 1)
    q("rerun", 1)
    q("rerun", 1, "--env-file", "new.env")
    q("wait", "--all")
    assert [q.logs(job) for job in (1, 2, 3)] == ["old\nold\n", "old\n", "new\n"]


def test_it_may_come_through_a_pipe_and_pass_on_a_variable(q):
    q.prefix = ["bash", "-c", '"$0" "$@" 3< <(printf "MINE\\nA=1")']
    result = q("run", "--env-file", "/dev/fd/3", "printenv", "A", "MINE", env={"MINE": "2"})
    assert result.stdout == "1\n2\n"
    assert q.show(1)["spec"]["secret"] == ["MINE", "A"]


def test_what_another_reader_would_expand_is_noted_by_its_line_alone(q):
    q.write({".env": "A=$HOME/hunter2\nB=${hunter2}\nhunter2\nC=$(hunter2)\n"})
    result = q("run", "--env-file", ".env", "printenv", "A", "B", "C")
    assert result.stdout == "$HOME/hunter2\n\n$(hunter2)\n"
    assert [line.split(":")[2] for line in result.stderr.splitlines()] == ["1", "2", "3", "4"]
    assert "hunter2" not in result.stderr


MISTAKES = {
    "yaml": ("A=1\nTOKEN: hunter2", ".env:2: this line is not NAME=VALUE"),
    "csh": ("setenv TOKEN hunter2", ".env:1: this line is not NAME=VALUE"),
    "unquoted lines": ("KEY=-----BEGIN\nhunter2+/\n", ".env:2: this line is not NAME=VALUE"),
    "open quote": ('\nA="hunter2\nB=2\n', ".env:2: a value starts with a quote"),
    "early quote": ("A='hunter'2", ".env:1: a value starts with a quote"),
    "curly": ("A=\u201chunter2\u201d", ".env:1: a value starts with a curly quote"),
    "expansion": ("A=${hunter2:?x}", ".env:1: a ${ starts neither"),
    "utf-16": ("A=hunter2".encode("utf-16"), ".env is not UTF-8"),
    "doubling": ("A=hunter2\n" + "A=${A}${A}\n" * 40, ".env:16: the value is longer"),
    "many": ("".join(f"A{n}=1\n" for n in range(1025)), ".env:1025: the file has more than"),
    "large": ("#" * 2**20 + "\n", ".env is larger than 1 MiB"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_placed_and_not_repeated(q, case):
    text, message = MISTAKES[case]
    q.write({".env": text})
    said = q.refused("submit", "--env-file", ".env", "true")
    assert message in said and "hunter" not in said


def test_a_missing_file_is_refused(q):
    assert "variables in .env: No such file" in q.refused("submit", "--env-file", ".env", "true")
