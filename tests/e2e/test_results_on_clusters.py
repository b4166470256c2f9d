"""Results come home from Kubernetes, Ray and the ssh pool, where no storage has been set up."""

import contextlib
import re

import pytest
from conformance.engines import PAUSE, Kubernetes, Ray, Ssh, cases
from harness import ENVIRONMENTS, ROOT, kill, until
from rigs.frameworks import STAY_HOME, bare_image_for_conda

LARGE = "echo trained; head -c 2000000 /dev/zero > large; echo small > $CHIPQ_JOB_DIR/small"
SAVE = "echo weights > $CHIPQ_JOB_DIR/model"


@pytest.fixture(params=cases([Kubernetes, Ray, Ssh]))
def engine(request, q):
    with request.param(q).set_up(request) as adapter:
        yield adapter


def configure(q, **settings):
    name = q.config["default_pool"]
    q.configure_pool(name, q.config["pools"][name] | settings)


def test_a_job_that_ends_while_this_machine_is_away_keeps_its_results(q, engine, request):
    is_pod = isinstance(engine, Kubernetes)
    configure(q, **({"linger": "100ms"} if is_pod else {}))
    gate = request.getfixturevalue("namespace" if is_pod else engine.fixture)
    directory = gate.claim("gate") if is_pod else gate.shared
    inside = "/gate" if is_pod else directory
    script = f"""echo before; until [ -e {inside}/lid-closed ]; do sleep 0.05; done
        echo after; echo weights > $CHIPQ_JOB_DIR/model; touch {inside}/trained"""
    job = engine.submit(*(["--mount=pvc://gate:/gate"] if is_pod else []), "--shell", script)
    q.await_log(job, "before")
    kill(q.server_pid(), *engine.workers(job))
    (directory / "lid-closed").touch()
    until((directory / "trained").exists, "the command to end")
    q("wait", job)
    assert (q.logs(job), q("cp", f"{job}:model", "-").stdout) == ("before\nafter\n", "weights\n")


@pytest.mark.kubernetes
def test_past_the_limit_a_pod_waits_and_a_retry_only_fetches(q, request):
    with Kubernetes(q).set_up(request) as engine:
        configure(q, results_limit="1M")
        q.write({"p/README": ""})
        told = engine.run("--working-dir=p", "--retries=2", "--shell", LARGE, code=125).stderr
        assert "the pool's results_limit is 1M. They are still in the pod chipq-1-" in told
        assert (q.show(1)["cause"], q("cp", "1:small", "-").stdout) == ("fetch", "small\n")
        [pod] = request.getfixturevalue("namespace").get("pods")
        configure(q, results_limit="10M")
        q("server", "stop")
        q("retry", 1)
        q("wait", 1)
        assert q("cp", "1:large", "-").stdout == "\0" * 2000000
        first, second = q.show(1)["attempts"]
        assert first["cluster"] == second["cluster"]
        assert pod["metadata"]["name"].startswith(second["cluster"]["job"])


def test_past_the_limit_they_stay_on_rays_node_which_is_freed(q, ray):
    ray.configure(results_limit="1M")
    told = q("run", "--retries=2", "--cpus=2", "--shell", LARGE, code=125).stderr
    directory, address = re.search(r"They are still in (\S+) on ([\d.]+)", told).groups()
    [node] = [each for each in ray.nodes if ray.address_of(each) == address]
    until(lambda: not ray.jobs(), "the node to be freed")
    assert ray.path(node, f"{directory}/empty/large").stat().st_size == 2000000
    assert (q.show(1)["cause"], q.logs(1)) == ("fetch", "trained\n")
    assert "results_limit" in q.show(1)["remedy"]


def test_past_the_limit_they_stay_on_their_host_which_is_freed(q, ssh_pool):
    ssh_pool.configure(hosts=["h2"], results_limit="1M", resources={"slot": 1})
    told = q("run", "--retries=2", "--resource=slot=1", "--shell", LARGE, code=125).stderr
    directory = re.search(r"They are still in (\S+) on h2", told)[1]
    q("run", "--resource=slot=1", "true")
    assert [path.stat().st_size for path in ssh_pool["h2"].disk(directory).rglob("large")] == [2e6]
    assert (q.show(1)["cause"], q.logs(1)) == ("fetch", "trained\n")
    assert "results_limit" in q.show(1)["remedy"]


@pytest.mark.parametrize("engine", cases([Ray, Ssh]), indirect=True)
def test_what_a_job_without_a_copy_writes_comes_home_too(q, engine):
    assert "empty directory" in q("run", "--shell", "echo weights > model").stderr
    assert q("cp", "1:model", "-").stdout == "weights\n"


@pytest.mark.kubernetes
def test_a_fetch_that_fails_is_tried_again_and_the_training_is_not(q, request):
    with Kubernetes(q).set_up(request) as engine:
        job = engine.submit("--retries=2", "--shell", f"echo trained; {PAUSE}; {SAVE}")
        q.await_log(job, "trained")
        obstacle = q.home / f"jobs/{job}/model/in the way"
        obstacle.mkdir(parents=True)
        engine.let_go(job)
        q.await_reason(job, "the results of rank 0 cannot be fetched")
        assert "cannot store model: Is a directory" in q("why", job).stdout
        obstacle.rmdir()
        obstacle.parent.rmdir()
        q("wait", job)
        assert (q.logs(job), q("cp", f"{job}:model", "-").stdout) == ("trained\n", "weights\n")


@contextlib.contextmanager
def losing_the_node_of_rank_0(request, engine):
    if not isinstance(engine, Kubernetes):
        cluster = request.getfixturevalue(engine.fixture)
        where = engine.q.show(1)["attempts"][0]["cluster"]
        node = cluster.nodes[1] if isinstance(engine, Ray) else where["hosts"][0]
        cluster.kill_node(node)
        yield
        cluster.restore_node(node)
        return
    selector = "--selector=batch.kubernetes.io/job-completion-index=0"
    [pod] = request.getfixturevalue("namespace").get("pods", selector)
    with request.getfixturevalue("cluster").frozen(pod["spec"]["nodeName"]):
        yield


@pytest.mark.frameworks
def test_pytorch_loses_a_node_goes_on_from_its_checkpoint_and_leaves_its_model(q, engine, request):
    if not isinstance(engine, Kubernetes):
        options = ["--conda-env", request.getfixturevalue(engine.fixture).environment("torch")]
    else:
        image = request.getfixturevalue("cluster").image(bare_image_for_conda())
        request.getfixturevalue("namespace").claim("torch", ENVIRONMENTS.resolve() / "torch")
        options = ["--image", image, "--mount=pvc://torch:/opt/torch:ro", "--conda-env=/opt/torch"]
    configure(q, lease="5s")
    source = (ROOT / "examples/train.py").read_text()
    saved, ended = 'print(f"step {step}', '    print(f"accuracy'
    assert source.count(saved) == source.count(ended) == 1
    source = source.replace(saved, "os.system('[ $CHIPQ_ATTEMPT = 2 ] || sleep 1000'); " + saved)
    source = source.replace(ended, '    rank or torch.save(weights, "model.pt")\n' + ended)
    q.write({"p/train.py": source})
    options += [f"--env={name}={value}" for name, value in STAY_HOME.items()]
    options += ["--hosts=2" if isinstance(engine, Ssh) else "--tpu=v4-16"]
    options += ["--cpus=0.05", "--grace=1s", "--working-dir=p", "--framework=torch"]
    job = q.submit(*options, "python", "train.py", "--steps=200")
    until((q.home / f"jobs/{job}/checkpoint.pt").exists, "the checkpoint to come home")
    with losing_the_node_of_rank_0(request, engine):
        until(lambda: q.show(job)["preemptions"], "the loss to be noticed")
    q("wait", job)
    assert q.logs(job).count("resuming after step 100") == 2
    [accuracy] = set(re.findall(r"accuracy ([\d.]+)", q.logs(job)))
    assert float(accuracy) > 0.9
    q("cp", f"{job}:model.pt", ".")
    assert (q.dir / "model.pt").read_bytes().startswith(b"PK")


def test_a_job_directory_of_this_machine_is_sent_and_comes_home(q, engine):
    """On an ssh pool that needs no option."""
    script = """set -e; J=$CHIPQ_JOB_DIR; cat $J/model; echo 2 > $J/model; echo b >> $J/train.log
        ln -s model $J/latest"""
    q.write({"runs/big/model": "1\n", "runs/big/train.log": "a\n", "runs/big/notes": "n"})
    options = [] if isinstance(engine, Ssh) else ["--fetch-job-dir"]
    assert engine.run("--job-dir=runs/big", *options, "--shell", script).stdout == "1\n"
    found = {path.name: path.read_text() for path in (q.dir / "runs/big").iterdir()}
    assert found == {"model": "2\n", "latest": "2\n", "train.log": "a\nb\n", "notes": "n"}
    assert q("cp", "1:model", "-").stdout == "2\n"

    q.write({"runs/2/model": "another's"})
    engine.run("--job-dir=runs/{{job_id}}", *options, "--shell", SAVE)
    assert q.read("runs/2/model") == "another's"
    assert q("cp", "2:model", "-").stdout == "weights\n"
