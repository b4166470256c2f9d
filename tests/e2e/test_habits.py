"""What people type from habit is either what they meant, or refused with chipq's spelling."""

import pytest
import yaml
from hardware import nvidia


def job_of(q, *args):
    return yaml.safe_load(q("convert", *args).stdout)


def test_another_tools_range_or_list_is_refused_with_chipqs(q):
    for typed, meant in {
        "0-4": "0..4",
        "1,3,5-7": "1,3,5..7",
        "0-8:2%4": "0..8:2 and use --max-running",
        "range(1,5)": "1..4",
        "range(5)": "0..4",
        "range(0, 10, 3)": "0..9:3",
        "range(5,0,-1)": "5..1",
        "choice(a,b)": "a,b",
        "0.1 1e-2": "0.1,1e-2",
        "1;2": "1,2",
        "[0.1 0.2]": "0.1,0.2",
        "1:5": "1..5",
        "0:10:2": "0..10:2",
        "0:0.25:1": "0..1:0.25",
        "1 to 5": "1..5",
        "1\n2\n3": "1,2,3",
    }.items():
        assert f"hint: write x={meant};" in q.refused("convert", "--sweep", f"x={typed}", "true")
    assert "'linspace(0'" in q.refused("convert", "--sweep", "x=linspace(0,1,5)", "true")
    for parted in (["x=1", "2"], ["x=1", "x=2"]):
        assert "write x=1,2 " in q.refused("convert", "--sweep", *parted, "--", "true")
    for joined in ("x=1,2 y=3,4", "x=1e-3,1e-4,y=3", "x=0.1;y=3"):
        assert "--sweep y=C,D" in q.refused("convert", "--sweep", joined, "true")
    assert "write --sweep y=1..3" in q.refused("convert", "--sweep", "x=1,2", "y=1..3", "true")
    q.write({"job.yaml": "sweep:\n  seed: 0-4"})
    assert "job.yaml:2:3: sweep: chipq would take '0-4'" in q.refused("convert", "-f", "job.yaml")


def test_values_that_only_resemble_them_are_kept(q):
    for typed, values in {
        "1e-4": ["1e-4"],
        "2024-01": ["2024-01"],
        "2024-01-15": ["2024-01-15"],
        "64-128,128-256": ["64-128", "128-256"],
        "0\\-4": ["0-4"],
        "1\\:5": ["1:5"],
        "16:9": ["16:9"],
        "1:05": ["1:05"],
        "1\\ 2": ["1 2"],
        "f(1),f(2)": ["f(1)", "f(2)"],
        "a=1,b=2": ["a=1", "b=2"],
        "base,lr=1": ["base", "lr=1"],
        "a cat,a dog": ["a cat", "a dog"],
    }.items():
        q.write({"job.yaml": q("convert", "--sweep", f"x={typed}", "true").stdout})
        assert list(map(str, job_of(q, "-f", "job.yaml")["sweep"]["x"])) == values


def test_a_row_that_is_no_member_is_refused_with_its_line(q):
    for text, message in {
        "model,epochs\na,10\nb,20\n\nTotal,30\n": "line 5: it looks like a total",
        "model,epochs\na,10\nb,20\nSum,30\n": "line 4: it looks like a total",
        "model,epochs\na,10\nb,20\n,30\n": "line 4: it looks like a total",
        "lr;epochs\n0,1;10\n0,2;20\nAverage;15\n": "line 4: it looks like a total",
        "# runs\nlr,limit\n,(s)\n0.1,10\n": "line 3: it looks like a row of units",
        "model,memory\n-,GB\na,1\nb,2\n": "line 2: it looks like a row of units",
        "lr,bs\nlearning rate,batch size\n0.1,8\n": "line 2: it looks like a row of units",
        "model,lr,epochs\n,-,-\na,0.1,10\n": "line 2: it looks like a row of units",
        "lr;steps\n0,1;500\n0,2;12.000\n": "line 3: beside a number such as 0,1, the point",
        "\nRuns,\n,\na,b\n1,2\n": "line 4: 'b' has no name above it\n  hint: line 2 is taken for",
        "0.1,1\n0.2,2\n": "line 1: it has values",
        "resnet,adam\nvit,adam\n": "line 1: it has values",
        "a,b\n1,2\na,b\n3,4\n": "line 3: it repeats the first row",
    }.items():
        q.write({"runs.csv": text})
        assert f"runs.csv: {message}" in q.refused("convert", "--sweep", "runs.csv", "true"), text


def test_rows_that_only_resemble_those_are_members(q):
    for text in (
        "depth,width\nNone,auto\n3,8\n5,16\n",
        "reduction,seed\nmean,1\nnone,1\nsum,1\n",
        "a,b\n1,1\n2,2\n3,3\n",
        "size,lr\ns,0.1\nm,0.1\nl,0.2\n",
        "lr;scale\n0.1;1.125\n0.2;1.250\n-;-\n",
        "tag,seed\na,1\nb,2\n,4\n",
    ):
        q.write({"runs.csv": text})
        assert q.show(q.submit("--hold", "--sweep", "runs.csv", "true"))["sweep"]["size"] == 3


def test_a_parameter_that_the_command_forgets_is_noted(q):
    def notes(*words):
        return q("submit", "--hold", "--sweep", "lr=0.1,0.2", *words).stderr

    assert "lr reaches the job only as a variable" in notes("echo", "--lr", "0.1")
    assert "lr, n reach the job only as variables" in notes("--sweep", "n=1,2", "echo", "{lr}")
    assert notes("echo", "{{lr}}") == notes("--shell", "echo ${lr}") == ""
    assert notes("-e", "RATE={{lr}}", "--sweep", "SEED=1,2", "true") == ""
    assert "the one value 'adam sgd'" in notes("--sweep", "o=adam sgd", "echo", "{{lr}}{{o}}")


def test_gpus_after_the_command_are_noted_where_there_are_some(q):
    def notes(*words):
        return q("submit", "--hold", *words).stderr

    nvidia(q, 2)
    for late in (["--gpus", "1"], ["--gpus=2"], ["--num_gpus", "1"]):
        assert "put --gpus N before it" in notes("echo", *late)
    assert notes("--gpus", "1", "echo", "--gpus", "1") == ""
    assert notes("--gpus", "0", "echo", "--gpus", "1") == ""
    assert notes("echo", "--gpus", "0", "--gpu-memory", "1", "--tpus", "1") == ""


def test_all_gpus_are_all_and_one_and_a_half_is_refused(q):
    nvidia(q, 2)
    [env] = q.env_of("--gpus", "all")
    assert env["CUDA_VISIBLE_DEVICES"].count(",") == 1
    said = q.refused("submit", "--gpus", "1.5", "true")
    assert "whole" in said and "--resource" not in said


def test_dockers_letters_work(q):
    job = job_of(q, "-e", "A=1", "-e=B", "-v", "/tmp:/data:ro", "--image", "i")
    assert (job["env"], job["mount"]) == ({"A": 1, "B": None}, ["/tmp:/data:ro"])


def test_another_tools_option_names_chipqs(q):
    for typed, meant in {
        "--gres=gpu:1": "--gpus N",
        "--job-name": "--name",
        "--nodes": "--hosts N",
        "-N2": "--hosts N",
        "--array": "--sweep",
        "--dependency": "--after JOB",
        "--walltime": "--timeout",
        "--mem": "--memory",
        "--num-gpus": "--gpus N",
        "--volume": "-v or --mount",
    }.items():
        assert f"hint: use {meant}" in q.refused("submit", typed, "1", "true")
    assert "put a space after -e" in q.refused("submit", "-eA=1", "true")


def test_slurms_times_and_units_in_words_are_read(q):
    for typed, meant in {
        "1-00:00:00": "1d",
        "2-12": "2d12h",
        "0-01:30": "1h30m",
        "90min": "1h30m",
        "2 hours 5 mins": "2h5m",
        "1.5days": "1d12h",
        "30sec": "30s",
    }.items():
        assert job_of(q, "--timeout", typed, "true")["timeout"] == meant
    for typed in ("1:30", "1-", "1-2:60", "1-2-3", "1month"):
        assert "is not a duration" in q.refused("convert", "--timeout", typed, "true")


def test_a_job_directory_is_named_by_the_job_and_its_parameters(q):
    sweep = ["--name", "fit", "--job-dir", "runs/{{name}}/lr={{lr}}", "--sweep"]
    save = ["--shell", "echo $CHIPQ_JOB_ID >> $CHIPQ_JOB_DIR/id"]
    q("run", *sweep, "lr=0.1,../b", *save)
    q("run", *sweep, "lr=0.1,0.3", *save)
    q("run", "--job-dir", "runs/{{name}}-{{n}}", "--name", "one", "--param", "n=2", *save)
    found = {int(p.read_text()): str(p.parent.relative_to(q.dir)) for p in q.dir.glob("runs/**/id")}
    assert found.pop(5).startswith("runs/fit/lr=0.1-2")
    assert found == {
        2: "runs/fit/lr=0.1",
        3: "runs/fit/lr=.._b",
        6: "runs/fit/lr=0.3",
        7: "runs/one-2",
    }
    assert q.show("fit[1]")["job_dir"] == f"{q.dir}/runs/fit/lr=0.3"


def test_members_that_would_share_a_directory_are_refused(q):
    def refusal(job_dir, *axes):
        return q.refused("submit", "--job-dir", job_dir, *(f"--sweep={a}" for a in axes), "true")

    said = refusal("runs/{{lr}}", "lr=1,2", "seed=1,2")
    assert f"members 0 and 1 would both save in {q.dir}/runs/1" in said and "add {{seed}}" in said
    assert "add {{job_id}}" in refusal("runs/{{m}}", "m=a/b,a_b")
    assert "this job has {{job_id}}, {{name}}, {{lr}}" in refusal("runs/{{rate}}", "lr=1,2")
    assert "not in the name of a bucket" in refusal("gs://{{lr}}/runs", "lr=1,2")


def test_a_job_of_the_queue_becomes_a_file(q):
    line = ["--timeout", "2h", "-e", "A=a", "-e", "B", "--secret", "C", "--sweep", "lr=1,2"]
    q.env |= {"B": "hunter2", "C": "hunter2"}
    q("run", *line, "echo", "{{lr}}")
    assert "chipq convert --job 1" in q.refused("convert", "1")
    assert job_of(q, "--job", "1") == job_of(q, "--name", "echo", *line, "echo", "{{lr}}")
    q.write({"job.yaml": q("convert", "--job", "echo[1]", "--timeout", "1h").stdout})
    assert "timeout: 1h" in q.read("job.yaml") and "hunter2" not in q.read("job.yaml")
    assert q("run", "-f", "job.yaml").stdout == "2\n"
    assert "write -f job.yaml" in q.refused("run", "job.yaml")


def test_ai_platform_has_gcs_only_for_a_path_that_it_is_given(q):
    line = "gcloud ai-platform jobs submit training a --convert --master-image-uri i"
    line += " --job-dir gs://out/a -- --data gs://in/a"
    text = q(*line.split()).stdout
    assert "--gcs=BUCKET" in text and not {"mount", "job_dir"} & set(yaml.safe_load(text))
    assert yaml.safe_load(q(*line.split(), "/gcs/sets/a").stdout)["mount"] == [
        "gs://sets:/gcs/sets"
    ]


def test_all_that_a_bucket_lacks_is_named_at_once(q):
    q("server", "start")
    said = q("run", "--job-dir", "gs://b", "/bin/true", env={"PATH": str(q.dir)}, code=125).stderr
    assert "neither gcsfuse nor rclone is on the PATH, nor is fusermount3" in said
    assert "fuse3" in said


def test_the_fuse_device_on_kubernetes_points_at_a_mount(q):
    q.configure_pool("gke", {"engine": "kubernetes"})
    line = ["--pool", "gke", "--image", "i", "--device", "/dev/fuse", "true"]
    assert "--mount gs://" in q.refused("submit", "--dry-run", *line)


@pytest.mark.parametrize(
    ("text", "kind", "way"),
    [
        ("type: task\nname: a\ncommands: [ls]\nresources: {gpu: 24GB}", "dstack", "`commands`"),
        ("working_dir: .\npip: [torch]\nenv_vars: {A: b}", "Ray's", "ray job submit"),
        ("name: a\nnum_nodes: 2\nrun: ls", "SkyPilot", "`run`"),
        ("services: {a: {image: i}}", "Compose", "`volumes`"),
        ("name: a\ndependencies: [python]", "conda", "--conda-env"),
    ],
)
def test_a_file_of_another_kind_is_named_in_one_sentence(q, text, kind, way):
    q.write({"other.yaml": text})
    message, hint = q.refused("submit", "-f", "other.yaml", "true").splitlines()
    assert kind in message and way in hint
