"""#SBATCH lines become the job. Each is carried over, noted, or refused with its line."""

import pytest
import yaml


def script(*directives, body="true"):
    return "".join(["#!/bin/bash\n", *(f"#SBATCH {each}\n" for each in directives), body, "\n"])


def converted(q, *words):
    job = yaml.safe_load(q("convert", *words).stdout)
    return {key: value for key, value in job.items() if key != "batch_script"}


CARRIED = [
    (["-N2 -c 4 --gres=gpu:a100:2"], {"hosts": 2, "cpus": 4, "gpus": "a100:2"}),
    (["--nodes 2 --ntasks-per-node=4 --gpus-per-task=1"], {"hosts": 2, "cpus": 4, "gpus": 4}),
    (["-n 8 --tasks-per-node=4 --mem-per-cpu=512"], {"hosts": 2, "cpus": 4, "memory": "2G"}),
    (["-G 8 --gpus-per-node=4 --mem-per-gpu=1GB"], {"hosts": 2, "gpus": 4, "memory": "4G"}),
    (["--gres=gpu", "--cpus-per-gpu=3"], {"gpus": 1, "cpus": 3}),
    (["--mem=1", "--mem=16g"], {"memory": "16G"}),
    (["-w n[08-10]"], {"hosts": 3}),
    (["-t 90"], {"timeout": "1h30m"}),
    (["--time=1:01"], {"timeout": "2m"}),
    (["--time=2-12"], {"timeout": "2d12h"}),
    (["-t1-0:30", "--signal=B:USR1@120"], {"timeout": "1d28m", "grace": "2m", "signal": "USR1"}),
    (["--time=UNLIMITED", "--mem=0"], {}),
    (["--job='my run' # a comment", "# --nodes=3"], {"name": "my run"}),
    (["-J a\\#b#c", "-H"], {"name": "a#b", "hold": True}),
    (["--job-name", "next-line"], {"name": "next-line"}),
    (["-d afterok:3:4"], {"after": [3, 4]}),
    (["-d afterany:3:4,afterok:5,6"], {"after": [5], "after_any": [3, 4, 6]}),
    (["--export=ALL,SEED=7"], {"env": {"SEED": 7}}),
    (["--array=01-09:4,20%2"], {"sweep": {"SLURM_ARRAY_TASK_ID": "1..9:4,20"}, "max_running": 2}),
]


@pytest.mark.parametrize(("directives", "fields"), CARRIED, ids=[each[0][0] for each in CARRIED])
def test_directives_become_fields(q, directives, fields):
    q.write({"job.sh": script(*directives)})
    job = converted(q, "-f", "job.sh")
    assert job == {"name": "job.sh", "command": ["job.sh"]} | fields


REFUSED = [
    ("--time=1h", "--time cannot be '1h'"),
    ("--mem=1.5G", "--mem cannot be '1.5G'"),
    ("--nodes=$N", "expands no variables"),
    ("--gres=gpu:a100:x", "--gres cannot be"),
    ("--array=1-", "--array cannot be"),
    ("--ndoes=2", "did you mean --nodes?"),
    ("--cpus=2", "did you mean --cpus-per-"),
    ("--job-name=my run", "'run' is no option"),
    ("\u2013nodes=2", "plain dashes"),
    ("-J 'open", "a quote is left open"),
    ("--nodes", "--nodes needs a value"),
    ("hetjob", "heterogeneous"),
    ("--dependency=singleton", "cannot honour --dependency=singleton"),
    ("-M other", "cannot honour --clusters"),
    ("--container-image=x.sqsh", "--image"),
    ("--signal=KILL@9", "not a signal that can warn"),
]


@pytest.mark.parametrize(("directive", "text"), REFUSED, ids=[each[0] for each in REFUSED])
def test_a_mistake_is_refused_with_its_line(q, directive, text):
    q.write({"job.sh": script("-c 1", directive)})
    message = q.refused("convert", "./job.sh")
    assert "job.sh:3:1: " in message
    assert text in message


def test_what_has_no_effect_is_noted_with_its_line(q):
    lines = ["#!/bin/bash", "#SBATCH -p gpu", "#SBATCH --site-option=1", "  #SBATCH -c 4"]
    lines += ["#SBATCH --no-requeue", 'cd "$(dirname "$0")"', "#SBATCH --nodes=2"]
    q.write({"job.sh": "\n".join(lines)})
    text = q("convert", "-f", "job.sh").stdout
    assert yaml.safe_load(text).keys() == {"name", "command", "batch_script"}
    for note in [
        "2:1: only a Slurm pool honours --partition, --site-option=1 (line 3)",
        "4:1: this line has no effect: as with sbatch, it must not be indented",
        "5:1: --no-requeue has no effect",
        "6:1: as with sbatch, $0 is a copy",
        "7:1: this line has no effect: as with sbatch, it is below the first command",
    ]:
        assert f"job.sh:{note}" in text


@pytest.mark.parametrize(
    "words",
    [["-f", "job.sh"], ["./job.sh"], ["job.sh"], ["bash", "-e", "job.sh"], ["sbatch", "job.sh"]],
    ids=" ".join,
)
def test_every_way_of_naming_it_runs_it_once_with_its_arguments(q, words):
    q.write({"job.sh": script("-N 2", body='echo "$SLURM_NNODES" "$@"')})
    assert q("run", *words, "a b", "--c").stdout == "[rank 0] 2 a b --c\n"


def test_flags_go_over_a_job_file_and_that_over_sbatchs_options_and_the_directives(q):
    q.write({"job.sh": script("-N 4 -c 2 -t 5 -J script")})
    q.write({"job.yaml": "command: sbatch -c3 -N3 job.sh\nhosts: 2\nname: file\n"})
    job = converted(q, "-f", "job.yaml", "--name=flag")
    assert (job["name"], job["hosts"], job["cpus"], job["timeout"]) == ("flag", 2, 3, "5m")


def test_other_scripts_stay_plain_commands(q):
    q.write({"plain.sh": "echo $0\n#SBATCH -N 2\n", "job.sh": "#SBATCH -N 2\necho $0\n"})
    assert q("run", "sh", "plain.sh").stdout == "plain.sh\n"
    assert q("run", "--shell", "sh job.sh && true").stdout == "job.sh\n"
    assert q("run", "env", "sh", "job.sh").stdout == "job.sh\n"


def test_the_script_is_taken_as_it_is_at_submission_and_convert_keeps_it(q):
    text = script("--ntasks=2", body="echo '{{job_id}}' $SLURM_NTASKS")
    (q.dir / "job.sh").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    job = q.submit("--hold", "./job.sh")
    q.write({"job.yaml": q("convert", "./job.sh").stdout})
    (q.dir / "job.sh").unlink()
    q("release", job)
    q("wait", job)
    assert q.logs(job) == q("run", "-f", "job.yaml").stdout == "{{job_id}} 2\n"


def test_an_array_is_a_sweep_and_each_member_has_its_files(q):
    body = "echo $SLURM_ARRAY_TASK_{ID,COUNT,MIN,MAX}; echo bad >&2"
    directives = ["--array=2-6:4%1", "-D work", "-o out/%x-%A_%3a.log", "-e %a.err", "-J run"]
    q.write({"job.sh": script(*directives, body=body), "work/2.err": "old\n"})
    q("wait", q.submit("./job.sh"))
    assert [q.read(f"work/out/run-1_00{n}.log") for n in (2, 6)] == ["2 2 2 6\n", "6 2 2 6\n"]
    assert q.read("work/2.err") == "bad\n"
    assert sorted(q.logs(2).splitlines()) == ["2 2 2 6", "bad"]


def test_a_retry_adds_to_the_output_file_and_one_that_cannot_be_written_is_noted(q):
    q.write({"job.sh": script("-o out", body="echo $CHIPQ_ATTEMPT; false")})
    q("run", "--retries=1", "./job.sh", code=1)
    assert q.read("out") == "1\n2\n"
    result = q("run", "sbatch", "-o", "out/x", "job.sh", code=1)
    assert result.stdout == "1\n"
    assert "cannot write out/x: Not a directory" in result.stderr
