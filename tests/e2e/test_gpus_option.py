"""--gpus MODEL:N and --gpus all, as flags, job files and the stored job have them."""

import hardware
import pytest


def converted(q, *args):
    return q("convert", *args).stdout


@pytest.mark.parametrize(
    "value",
    [
        "2",
        "all",
        "A100:2",
        "A100-80GB:all",
        "RTX 4090:0.125",
        "1g.5gb:1",
        "4090:2",
        "x" * 47 + ":1",
    ],
)
def test_a_flag_becomes_a_file_that_says_the_same(q, value):
    text = converted(q, "--gpus", value, "--", "true")
    [line] = [line for line in text.splitlines() if line.startswith("gpus: ")]
    assert line[len("gpus: ") :].strip("'\"") == value
    q.write({"job.yaml": text})
    assert converted(q, "-f", "job.yaml") == text


@pytest.mark.parametrize("earlier", ["A100:4", "all", "A100:all"])
@pytest.mark.parametrize(
    ("flag", "later"),
    [("--gpus=2", "2"), ("--resource=gpu=2", "2"), ("--gpus=T4:1", "T4:1"), ("--gpus=T4:0", "0")],
)
def test_a_flag_replaces_all_that_the_file_says(q, earlier, flag, later):
    q.write({"job.yaml": f"command: ['true']\ngpus: {earlier}\n"})
    assert converted(q, "-f", "job.yaml", flag) == converted(q, "--gpus", later, "--", "true")


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("A100", "add how many, as in A100:1"),
        ("RTX 4090", "as in 'RTX 4090:1'"),
        ("A100:", "MODEL:N"),
        ("A100:-1", "MODEL:N"),
        ("device=0", "MODEL:N"),
        (":2", "cannot name a model"),
        ("A100,T4:2", "cannot name a model"),
        ("gpu:a100:2", "cannot name a model"),
        ("x" * 48 + ":1", "up to 47"),
    ],
)
def test_a_mistake_gets_the_form_that_works(q, value, said):
    assert said in q.refused("convert", "--gpus", value, "--", "true")


def test_the_model_is_stored_and_resources_stay_numbers(q):
    hardware.nvidia(q, 2)
    for card in range(2):
        hardware.write(q, f"nvml/{card}/name", "NVIDIA A100-SXM4-40GB")
    job = q.submit("--hold", "--gpus", "A100:2", "true")
    q.kill_server()
    shown = q.show(job)
    assert (shown["spec"]["gpus"], shown["resources"]["gpu"]) == ("A100:2", 2)
