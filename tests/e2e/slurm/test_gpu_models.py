"""--gpus MODEL:N as a typed GRES."""

from slurm.wrap import wrap


def test_a_model_is_asked_for_as_the_site_spells_it(q, slurm):
    for model, node in {"A100": "n1", "A100-80GB": "n1", "NVIDIA A10": "n2"}.items():
        assert q("run", f"--gpus={model}:2", "hostname").stdout == f"{node}\n"
    assert "--gres=gpu:a100_80gb:1" in q.json("run", "--dry-run", "--gpus=A100:1", "true")["sbatch"]


def test_what_no_node_has_is_refused_at_submission(q, slurm):
    for options, words in {
        "--gpus=H100:1": "no GPU of the type H100\n  hint: name one of a10",
        "--gpus=A100:1 --hosts=2": "has 1 that could take it",
        "--gpus=all": "the slurm engine cannot honour --gpus all",
        "--gpus=A100:all": "as in --gpus A100:8",
    }.items():
        assert words in q.refused("submit", *options.split(), "true")
    assert q.states() == []


def test_of_several_types_the_one_that_fits_is_chosen(q, slurm):
    rows = [
        "gpu*|1|1-2|infinite|64|256000|gpu:a100_1g.5gb:14(S:0),gpu:A100:2(S:1)",
        "gpu*|1|1-2|infinite|64|256000|gpu:a100-80gb:4(S:0-1),gpu:rtx4090:1,gpu:2080:3",
        "old|1|1-2|infinite|64|256000|gpu:8(S:0-1)",
    ]
    wrap(q, sinfo="".join(f"echo '{row}'\n" for row in rows))
    for asked, gres in {
        "a100:2": "A100:2",
        "a100:4": "a100-80gb:4",
        "1g.5gb:7": "a100_1g.5gb:7",
        "RTX 4090:1": "rtx4090:1",
        "2080:3": "2080:3",
    }.items():
        assert (
            q.json("run", "--dry-run", "--gpus", asked, "true")["sbatch"][1] == f"--gres=gpu:{gres}"
        )
    assert "5 gpu:A100 on each host" in q.refused("submit", "--gpus=A100:5", "true")
    assert "--constraint" in q.refused("submit", "--gpus=A100:1", "--sbatch-arg=-pold", "true")


def test_a_job_waits_while_slurm_does_not_say_its_types(q, slurm):
    away = q.dir / "away"
    away.touch()
    wrap(q, sinfo=f'[ -e {away} ] && exit 1; exec $real "$@"')
    job = q.submit("--gpus=A10:1", "hostname")
    q.await_reason(job, "what Slurm calls the GPU A10")
    away.unlink()
    q("wait", job)
    assert q.logs(job) == "n2\n"
