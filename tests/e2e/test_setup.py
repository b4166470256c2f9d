"""--setup, --conda-env and --secret."""

import json

import pytest
from rigs.images import Directory, File, Image
from rigs.runtimes import on

STORED = {"FROM_STATE": 'a "b"\n\\ é 😀', "OVER": "state", "GONE": "***unset***"}


def conda_files(prefix):
    """What conda makes of an environment that has one program and one package's scripts."""
    return {
        f"{prefix}/bin/trainer": f"#!/bin/sh\necho {prefix}",
        f"{prefix}/conda-meta/state": json.dumps({"env_vars": STORED}),
        f"{prefix}/etc/conda/env_vars.d/a.json": '{"FROM_PACKAGE": "yes"}',
        f"{prefix}/etc/conda/activate.d/a.sh": 'false\nexport SCRIPTED="$CONDA_PREFIX/lib $#"',
    }


def make_conda(q, prefix):
    q.write(conda_files(prefix))
    (q.dir / prefix / "bin/trainer").chmod(0o755)
    return q.dir / prefix


def test_setup_runs_first_in_the_commands_own_shell(q):
    setup = "mkdir sub; cd sub; export A='a b'; local=unexported; source ../functions"
    q.write({"functions": "f() { echo called; }"})
    options = ["--setup", setup, "--setup", "exec 9> lock; flock 9"]
    output = q(
        "run", *options, "--shell", 'pwd; echo "$A $local"; f; flock -n lock true || echo held'
    )
    assert output.stdout == f"{q.dir}/sub\na b unexported\ncalled\nheld\n"


def test_a_command_is_exact_after_a_setup_and_may_be_made_by_it(q):
    setup = """printf '#!/bin/sh\\nprintf "[%%s]" "$@"; ls /proc/$$/fd | grep -cx 19' > made
        chmod +x made; PATH=$PWD:$PATH # a comment"""
    result = q("run", "--setup", setup, "made", "", "it's $x", "*", code=1)
    assert result.stdout == "[][it's $x][*]0\n"
    assert (q.show(1)["cause"], q.show(1)["exit_code"]) == ("exit", 1)
    assert "command not found: absent" in q("run", "--setup=true", "absent", code=127).stderr


@pytest.mark.parametrize(
    ("setup", "code"),
    [
        ("echo one\nsh -c 'exit 3'\necho two", 3),
        ("echo one; false && true", 1),
        ("echo one; exit", 125),
    ],
)
def test_a_failing_setup_stops_there_and_is_named(q, setup, code):
    result = q("run", "--setup", setup, "echo", "command", code=code)
    assert result.stdout == "one\n"
    assert "set-up failed: --setup" in result.stderr
    assert q.show(1)["cause"] == "setup"


def test_a_slip_in_the_setup_or_in_the_script_is_blamed_on_the_right_one(q):
    q("run", "--setup", "echo 'open", "true", code=2)
    q("run", "--setup", "true", "--shell", "echo 'open", code=2)
    assert [job["cause"] for job in q.json("ls")] == ["setup", "exit"]


def test_no_command_starts_until_every_rank_is_set_up(q):
    gate = q.gate()
    setup = f"echo begun; [ $CHIPQ_RANK != 1 ] || {{ {gate.script}; touch set-up; }}"
    job = q.submit("--hosts=3", "--setup", setup, "ls", "set-up")
    q.await_reason(job, "running --setup")
    gate.open()
    q("wait", job)


def test_a_conda_environment_is_activated_with_its_scripts_and_variables(q):
    prefix = make_conda(q, "miniforge3/envs/train")
    q.write({f"{prefix}/etc/conda/activate.d/b.sh": "[[ -n $SCRIPTED ]] && export BASHED=yes"})
    earlier = {"CONDA_PREFIX": "/earlier", "PATH": f"/earlier/bin:{q.env['PATH']}"}
    [env] = q.env_of("--conda-env=train", "--env=OVER=mine", env=earlier)
    assert env["PATH"] == f"{prefix}/bin:{q.env['PATH']}"
    assert (env["CONDA_PREFIX"], env["CONDA_DEFAULT_ENV"]) == (str(prefix), "train")
    assert (env["SCRIPTED"], env["BASHED"]) == (f"{prefix}/lib 0", "yes")
    assert (env["FROM_STATE"], env["FROM_PACKAGE"]) == (STORED["FROM_STATE"], "yes")
    assert (env["OVER"], "GONE" in env) == ("mine", False)
    assert (
        q("run", "--conda-env=train", "--setup=trainer", "true").stdout
        == f"{prefix.relative_to(q.dir)}\n"
    )


@pytest.mark.parametrize(
    ("name", "prefix", "env"),
    [
        ("x", ".conda/envs/x", {}),
        ("x", "a [b]/envs/x", {"CONDA_EXE": "{}/a [b]/bin/conda"}),
        ("x", "root/envs/x", {"MAMBA_ROOT_PREFIX": "{}/root"}),
        ("x", "many/x", {"CONDA_ENVS_PATH": "/absent:{}/many"}),
        ("x", "listed/x", {}),
        ("base", "anaconda3", {}),
        ("./near", "near", {}),
    ],
)
def test_a_conda_environment_is_found_where_conda_would_look(q, name, prefix, env):
    make_conda(q, prefix)
    q.write(
        {".conda/environments.txt": f"/absent/x\r\n{q.dir}/listed/x\r\n", "a [b]/bin/conda": ""}
    )
    env = {key: value.format(q.dir) for key, value in env.items()}
    assert q("run", "--conda-env", name, "trainer", env=env).stdout == f"{prefix}\n"


def test_a_missing_conda_environment_lists_those_that_there_are(q):
    make_conda(q, "miniconda3/envs/train")
    told = q("run", "--conda-env=trian", "true", code=125).stderr
    assert "there is no conda environment trian" in told
    assert "one of: train" in told


@on("rootless", "docker")
def test_an_images_conda_environment_works_for_any_user(q, runtime):
    files = conda_files("/opt/conda/envs/pytorch") | conda_files("/root/anaconda3/envs/closed")
    files = {path: File(text, 0o755) for path, text in files.items()}
    image = Image(files | {"/app": Directory()}, entrypoint=["env", "WRAPPED=yes"], workdir="/app")
    options = ["--image", runtime.image(image), "--user=5001"]
    assert q.env_of(*options, "--setup=true", "--env=not.a-name=1")[0]["not.a-name"] == "1"
    script = "trainer; echo $SCRIPTED $WRAPPED $local"
    output = q("run", *options, "--conda-env=pytorch", "--setup=local=1", "--shell", script).stdout
    assert output == "/opt/conda/envs/pytorch\n/opt/conda/envs/pytorch/lib 0 yes 1\n"
    options += ["--conda-env=closed"]
    assert q("run", *options, "trainer").stdout == "/root/anaconda3/envs/closed\n"
    told = q("run", *options, "--docker-arg=--read-only", "trainer", code=125).stderr
    assert "the conda environment, /root/anaconda3/envs/closed, is closed" in told


def test_a_secret_that_is_given_wrongly_is_refused_and_not_shown(q):
    env = {"TOKEN": "hunter2"}
    assert "hunter2" not in q.refused("run", "--secret=TOKEN=hunter2", "true")
    assert "hunter2" not in q.refused("run", "--secret=TOKEN", "--env=TOKEN", "true", env=env)
    assert "not set here" in q.refused("run", "--secret=TOKEN", "true")
