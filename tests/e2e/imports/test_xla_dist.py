"""Commands that call torch_xla's xla_dist become gangs, or are refused with one."""

import json
import shlex
import shutil
import subprocess

import pytest
import yaml
from conformance.engines import Kubernetes, Podman, cases
from rigs.images import VENDOR, File, Image
from rigs.runtimes import on

XLA_DIST = "python -m torch_xla.distributed.xla_dist"

POLYAXON = """\
---
version: 1
kind: experiment

environment:
  resources:
    cpu:
      requests: 0.05
    tpu:
      requests: 32
      limits: 32

build:
  image: IMAGE

run:
  cmd:
    - export TPU_NAME=$(gcloud compute tpus list --filter="gke" --format='value(name)' | tail -1)
    - echo "training on $TPU_NAME"
    - python -m torch_xla.distributed.xla_dist --tpu=$TPU_NAME --conda-env=pytorch \\
        --env XLA_USE_BF16=1 -- python /pytorch/xla/test/test_train_mp_imagenet.py --fake_data
"""

JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: imagenet
spec:
  template:
    metadata:
      annotations:
        tf-version.cloud-tpus.google.com: pytorch-nightly
    spec:
      restartPolicy: Never
      volumes:
        - name: dshm
          emptyDir:
            medium: Memory
      containers:
        - name: trainer
          image: IMAGE
          command: [bash, -c]
          args:
            - >-
              apt-get update && apt-get install -y sudo &&
              useradd -m -u 5001 -s /bin/bash trainer && usermod -aG sudo trainer &&
              echo 'trainer ALL=(ALL) NOPASSWD:ALL' >> /etc/sudoers &&
              export TPU_NAME=$(gcloud compute tpus list --format='value(name)' | tail -1) &&
              su trainer -c "export PATH=$PATH && source activate pytorch &&
              python -m torch_xla.distributed.xla_dist --tpu=$TPU_NAME --conda-env=pytorch
              --env XLA_USE_BF16=1 --
              python /pytorch/xla/test/test_train_mp_imagenet.py --fake_data"
          volumeMounts:
            - name: dshm
              mountPath: /dev/shm
          resources:
            requests:
              cpu: 50m
            limits:
              cloud-tpus.google.com/v2: 32
"""

# Stands in for PyTorch/XLA. Only the conda environment has a python, and nothing can be looked up.
PYTHON = '#!/bin/sh\necho "$CHIPQ_RANK/$CHIPQ_NUM_HOSTS $(id -u) $PJRT_DEVICE $XLA_USE_BF16 $*"'
IMAGE = Image(
    {
        "/opt/conda/envs/pytorch/bin/python": File(PYTHON, 0o755),
        "/opt/conda/envs/pytorch/conda-meta/history": File(),
        "/bin/bash": File('#!/bin/sh\nexec /bin/sh "$@"', 0o755),
        "/bin/gcloud": File("#!/bin/sh\necho gcloud ran >&2", 0o755),
    }
)


def assert_trained(q, job, hosts, uid):
    arguments = "/pytorch/xla/test/test_train_mp_imagenet.py --fake_data"
    for rank in range(hosts):
        assert q.logs(job, "--rank", rank) == f"{rank}/{hosts} {uid} TPU 1 {arguments}\n"


def suggestion(q, *arguments):
    """Why the job is refused, and the arguments of the chipq command that is offered."""
    reason, hint = q.refused(*arguments).rsplit("\n  hint: ", 1)
    pasted = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {hint}"], text=True)
    program, *words = pasted.split("\0")[:-1]
    assert program == "chipq"
    return reason, words


def write(q, command, **fields):
    q.write({"job.yaml": json.dumps({"command": command, **fields})})


def convert(q, command, **fields):
    write(q, command, **fields)
    native = q("convert", "-f", "job.yaml").stdout
    return yaml.safe_load(native), native


@on("podman")
def test_a_polyaxon_file_for_32_cores_runs_on_four_hosts(q, runtime):
    q.counts(tpu=16)
    q.write({"p/polyaxonfile.yml": POLYAXON.replace("IMAGE", runtime.image(IMAGE))})
    notes = q("run", "-f", "p/polyaxonfile.yml").stderr
    assert "--tpu is no longer needed" in notes
    assert "TPU_NAME is no longer set" in notes
    assert_trained(q, 1, 4, 0)


@on("podman")
def test_a_job_that_makes_a_user_is_refused_with_a_command_that_runs(q, runtime):
    q.counts(tpu=16)
    q.write({"job.yaml": JOB.replace("IMAGE", runtime.image(IMAGE))})
    reason, command = suggestion(q, "run", "-f", "job.yaml")
    assert "job.yaml:21:13: xla_dist is called through su" in reason
    q(*command)
    assert_trained(q, 1, 4, 5001)


@pytest.mark.usefixtures("namespace")
def test_both_files_run_on_gke_with_a_type_that_it_has(q, cluster):
    image = cluster.image(IMAGE)
    q.write({"p/polyaxonfile.yml": POLYAXON.replace("IMAGE", image)})
    q("run", "-f", "p/polyaxonfile.yml", "--pool=gke", "--tpu=v4-16")
    assert_trained(q, 1, 2, 0)

    q.write({"job.yaml": JOB.replace("IMAGE", image)})
    q(*suggestion(q, "run", "-f", "job.yaml", "--pool=gke", "--tpu=v4-16")[1])
    assert_trained(q, 2, 2, 5001)


BY_HAND = r"""
NAME=trainer && ID=5001 && GID=$ID && groupadd --gid $GID $NAME &&
useradd -s /bin/bash --uid $ID --gid $GID -m $NAME &&
apt-get update && apt-get install -y sudo &&
echo $NAME ALL=\(root\) NOPASSWD:ALL > /etc/sudoers.d/$NAME &&
echo PATH="$PATH" >> /etc/environment && su - $NAME -c "sudo chown $NAME /root &&
source /etc/environment &&
@ --tpu=made-by-hand --conda-env=pytorch --env XLA_USE_BF16=1 -- python train.py"
"""
# It has no sudo, useradd or apt-get.
VENDOR_WITH_BASH = Image(VENDOR.files | {"/bin/bash": IMAGE.files["/bin/bash"]}, env=VENDOR.env)


def write_job(q, image, script):
    job = yaml.safe_load(JOB)
    [container] = job["spec"]["template"]["spec"]["containers"]
    container |= {"image": image, "args": [script.replace("@", XLA_DIST)]}
    del container["resources"]["limits"]
    q.write({"job.yaml": json.dumps(job)})


@pytest.mark.parametrize("adapter", cases([Podman, Kubernetes]))
def test_a_job_for_a_tpu_made_by_hand_runs_as_its_user_and_asks_for_the_type(request, q, adapter):
    with adapter(q).set_up(request) as engine:
        q.counts(tpu=16)
        write_job(q, engine.publish(VENDOR_WITH_BASH), BY_HAND)
        reason, command = suggestion(q, "run", "-f", "job.yaml")
        assert "no TPU until you add one, as in --tpu v4-32" in reason
        assert "cannot drive today's TPU VMs" in reason
        assert "leaves out" not in reason
        assert command[-4:] == ["--", "bash", "-c", "python train.py"]
        assert q(*command).stdout == "pytorch 5001 train.py\n"
        q("run", "--tpu", "v4-32" if adapter is Podman else "v4-16", *command[1:])
        assert q.logs(2, "--rank=1") == "pytorch 5001 train.py\n"
        assert "no TPU until" not in suggestion(q, "run", "-f", "job.yaml", "--tpu=v4-16")[0]


WHO = "@ -- printenv USER"
IDS = "@ -- stat -c %u:%g /proc/self/"
SWITCHES = {
    "joined options": (f"useradd -mu5001 -g 77 t; su t -c '{IDS}'", "5001:77"),
    "long options": (f"U=6; useradd --uid=${{U}}001 -G sudo t; su -c '{IDS}' - t", "6001:6001"),
    "a made group": (f"groupadd -g 88 g; useradd t -u 5001 -g g; runuser -u t -- {IDS}", "5001:88"),
    "debian": (
        f"adduser --gecos '' --uid 5001 --disabled-password t && adduser t sudo && gosu t {IDS}",
        "5001:5001",
    ),
    "busybox": (f"addgroup -g 9 g; adduser -D -g T -G g -u 5001 t; su-exec t {IDS}", "5001:9"),
    "two accounts": (f"useradd -u 5001 a; useradd -u 5002 b; sudo -Hu a {IDS}", "5001:5001"),
    "sudo su": (f"sudo useradd -u 5001 t; sudo -E su -l t -c '{IDS}'", "5001:5001"),
    "a number": (f"sudo -u '#5001' {IDS}", "5001:5001"),
    "no uid": (f"N=trainer; useradd -m $N; su $N -c '{WHO}'", "trainer"),
    "an unknown name": (f"N=$(hostname); useradd $N; su $N -c '{IDS}'", "0:0"),
    "python's -u": ("sudo python -u -m torch_xla.distributed.xla_dist -- printenv USER", "root"),
    "an inner script": (
        f"apt-get install -y sudo; useradd -u 5001 t; bash -c \"su t -c '{IDS}'\"",
        "5001:5001",
    ),
    "a literal inner script": (
        f"useradd -u 5001 t && chown t /root && bash -c 'sudo -u t {IDS}'",
        "5001:5001",
    ),
    "sudo in blocks": (
        f"su t -c 'if sudo test -d /; then sudo chmod 777 /; fi; echo a | sudo tee /a; {WHO}'",
        "t",
    ),
    "sudo in the command": ("su t -c '@ -- sudo -E printenv USER'", "t"),
    "ssh and login files": (
        f"service ssh start; su t -c 'source ~/.bashrc && ssh-keygen -N \"\" && {WHO}'",
        "t",
    ),
    "/etc/environment": (
        "V=1; echo \"A=$V b\" >> /etc/environment; su - t -c '. /etc/environment; @ -- printenv A'",
        "1 b",
    ),
    "a variable that is still used": ('N=t; useradd $N; su $N -c "@ -- basename $N"', "t"),
}


@pytest.mark.parametrize("case", SWITCHES)
@on("podman")
def test_each_way_to_make_and_become_a_user_gives_a_command_that_runs(q, runtime, case):
    script, output = SWITCHES[case]
    printenv = File('#!/bin/sh\neval "echo \\"\\$$1\\""', 0o755)
    write_job(q, runtime.image(Image(IMAGE.files | {"/bin/printenv": printenv})), script)
    assert q(*suggestion(q, "run", "-f", "job.yaml")[1]).stdout == f"{output}\n"


def test_work_that_is_left_out_is_named(q):
    inner = "sudo chown t /root; sudo mkdir /data; pip install a; @ -- train"
    write_job(q, "i", f"apt-get install -y sudo git && useradd t && su t -c '{inner}'; upload")
    reason, command = suggestion(q, "convert", "-f", "job.yaml")
    assert "leaves out `apt-get install -y sudo git`, `upload`, `sudo mkdir /data`: do" in reason
    assert command[-1] == "pip install a; train"


def test_a_script_that_stays_root_keeps_its_steps(q):
    steps = "N=t; useradd $N && apt-get install sudo && sudo chown $N /root && "
    assert convert(q, f"{steps}{XLA_DIST} -- train")[0]["command"] == f"{steps}train"


def test_gke_needs_another_type_than_v2(q):
    """A dry run asks no cluster, and with no skopeo on the PATH no registry."""
    q.env["PATH"] = str(q.dir)
    (q.dir / "git").symlink_to(shutil.which("git"))
    q.configure_pool("gke", {"engine": "kubernetes", "namespace": "research"})
    q.write({"p/polyaxonfile.yml": POLYAXON.replace("IMAGE", "i"), "job.yaml": JOB})
    _, offered = suggestion(q, "run", "-f", "job.yaml", "--pool=gke")
    for options in (["-f", "p/polyaxonfile.yml", "--pool=gke"], offered[1:]):
        assert "the nearest is --tpu v3-32" in q.refused("run", "--dry-run", *options)


def test_its_options_become_the_jobs(q):
    options = "--tpu pod --vm=a --env A=1 --env=B=x=y --conda train --restart-tpuvm-pod-server"
    job, notes = convert(q, [*f"{XLA_DIST} {options} -- python train.py".split(), "a b", "$C"])
    assert job == {
        "command": ["python", "train.py", "a b", "$C"],
        "env": {"A": 1, "B": "x=y"},
        "conda_env": "train",
        "framework": "torch-xla",
    }
    for words in [
        "on one host",
        "no TPU until you add one",
        "cannot drive today's TPU VMs",
        "--tpu is no longer",
        "--vm has no effect",
        "-server has no effect",
    ]:
        assert words in notes


def test_docker_flags_become_the_jobs(q):
    flags = [
        "--rm=true",
        "--shm-size=50GB",
        "-v",
        "/a:/a",
        "-v /b:/b",
        "--privileged",
        "--pid=host",
    ]
    options = shlex.join(f"--docker-run-flag={flag}" for flag in flags)
    job, notes = convert(q, f"{XLA_DIST} --tpu=t --docker-image=xla:r1 {options} -- python a.py")
    assert job == {
        "command": "python a.py",
        "framework": "torch-xla",
        "image": "xla:r1",
        "user": "image",
        "shm_size": "50G",
        "mount": ["/a:/a", "/b:/b"],
        "privileged": True,
        "docker_arg": ["--pid=host"],
    }
    assert "docker's --rm has no effect" in notes


@pytest.mark.parametrize(
    ("script", "result"),
    [
        ('cd a\n@ --tpu=t \\\n  -- b "$A" 2>&1 | tee c\nls', 'cd a\nb "$A" 2>&1 | tee c\nls'),
        ('Z=$(zone)\nT=`find "$Z"`\n@ --tpu ${T} -- train', "train"),
        ("Z=$(zone); T=$(find $Z); @ --tpu $T -- train $Z", "Z=$(zone); train $Z"),
        ('export A=1 T=$(a "b)" $(c)) && @ --tpu=$T -- train', "export A=1 && train"),
        ("a && T=$(b); @ --tpu=$T -- train", "a && :; train"),
        ("T=pod; @ --tpu=$T -- train $T", "T=pod; train $T"),
        ('@ --tpu=$(cat name) --env A="$B c" train', 'env A="$B c" train'),
        ("export A=0; exec @ --env=A=1 -- train", "export A=0; exec env A=1 train"),
        ("@ --env A=1 -- one && @ -- two", "env A=1 one && two"),
        ("for r in 1 2; do @ --tpu=t -- train $r; done", "for r in 1 2; do train $r; done"),
        ("E=x; conda activate x; @ --conda-env=$E -- train", "E=x; train"),
        ("T=$(a); bash -c 'cd b && @ --tpu=$T -- train'", "bash -c 'cd b && train'"),
        ("python3 -u /lib/torch_xla/distributed/xla_dist.py --tpu=t -- train", "train"),
    ],
)
def test_other_lines_are_kept(q, script, result):
    assert convert(q, script.replace("@", XLA_DIST))[0]["command"] == result


@pytest.mark.parametrize("script", ["python test_xla_dist.py", "# @ -- a\nb", "echo '@ -- a'; b"])
def test_what_does_not_call_it_is_left_alone(q, script):
    script = script.replace("@", XLA_DIST)
    assert convert(q, script)[0] == {"command": script}


@pytest.mark.parametrize(
    ("script", "words", "output"),
    [
        ("A=1\nsudo -E @ --env B=2 -- sh -c 'echo $B' $A", "through sudo", "2\n"),
        ("A='a b'; bash -c \"@ --tpu=t -- echo $A\"", "how xla_dist is called by bash", "a b\n"),
        ("timeout 1h @ --tpu=t -- echo a", "how xla_dist is called by timeout", "a\n"),
        ("@ --tpu=t --new -- echo a # b\necho c", "xla_dist has no --new", "a\nc\n"),
        ("T=$(exit 1)\n@ --tpu=$T -- echo $T-$U | cat", "T is looked up", "n-mine\n"),
        ("@ --env A -- echo a", "is not NAME=VALUE", "a\n"),
        ("cat <<END\nb\nEND\n@ -- echo a", "a here-document", "b\na\n"),
        ("O=--tpu=t; @ $O -- echo a", "may hold options", "a\n"),
    ],
)
def test_what_is_unsure_is_refused_with_a_command_that_runs(q, script, words, output):
    write(q, script.replace("@", XLA_DIST), name="n", timeout="1h", setup="cd .\n: 'b'", retries=1)
    reason, command = suggestion(q, "run", "-f", "job.yaml", "--hosts=2", "--env=U")
    assert words in reason
    q(*command, env={"U": "mine"})
    assert (q.show(1)["name"], q.logs(1, "--rank=1")) == ("n", output)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("@ --conda-env=$(a) -- python a.py", "not known before the job starts"),
        (
            "conda activate a; @ --conda-env=pytorch -- python a.py",
            "a job has one conda environment",
        ),
        ("@ --conda-env=pytorch -- true; @ --conda-env=b -- python a.py", "and a job has one"),
        ("ls >&2; @ --docker-image=IMAGE --conda-env=pytorch -- python a.py", "ran outside its"),
    ],
)
@on("podman")
def test_a_doubt_about_the_environment_is_refused_with_a_command_that_runs(
    q, runtime, script, words
):
    image = runtime.image(VENDOR)
    fields = {} if "IMAGE" in script else {"image": image}
    write(q, script.replace("@", XLA_DIST).replace("IMAGE", image), **fields)
    reason, command = suggestion(q, "run", "-f", "job.yaml")
    assert words in reason
    filled_in = ["pytorch" if word == "$(a)" else word for word in command]
    assert q(*filled_in).stdout.endswith("pytorch 0 a.py\n")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("@ --tpu=t --", "given no command"),
        pytest.param("@ " + "--env A=1 " * 20000, "131071 bytes at most", id="long"),
        ("A=$(@ -- a)", "cannot be sure"),
        ("@ -- a 'b", "a quote that is not closed"),
        ("@ -- a $(b", "an expansion that is not closed"),
        ("@ --tpu=t -- @ -- a", "calls xla_dist again"),
        ("@ --tpu=t -- bash -c '@ -- a'", "calls xla_dist again"),
    ],
)
def test_no_command_is_offered_where_none_would_run(q, script, words):
    write(q, script.replace("@", XLA_DIST))
    told = q.refused("convert", "-f", "job.yaml")
    assert words in told
    assert "chipq run" not in told
