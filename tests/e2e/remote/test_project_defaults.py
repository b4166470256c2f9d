"""A project's defaults and its file of variables are read on the laptop."""


def test_they_are_the_laptops_and_the_file_of_variables_stays_there(q, laptop):
    laptop.write({"project/.chipq.yaml": "{env_file: keys, name: mine, job_dir: runs/a}"})
    laptop.write({"project/keys": "TOKEN=hunter2"})
    result = laptop("run", "--shell", "echo ${#TOKEN} $CHIPQ_JOB_DIR; ls -A")
    assert result.stdout == f"7 {q.dir}/runs/a\n.chipq.yaml\n"
    assert q.show("mine")["spec"]["secret"] == ["TOKEN"]
