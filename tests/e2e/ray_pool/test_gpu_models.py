"""--gpus MODEL:N as Ray's accelerator type."""


def test_a_model_chooses_the_node(q, ray):
    for model, node in {"a100": "r1", "NVIDIA A10": "r2"}.items():
        assert q("run", f"--gpus={model}:1", "hostname").stdout == f"{node}\n"


def test_a_model_that_no_node_has_is_named_and_all_is_refused(q, ray):
    job = q.submit("--gpus=H100:1", "true")
    q.await_reason(job, "with the accelerator type H100; Ray has A10, A100")
    q("stop", job)
    job = q.submit("--gpus=A100:1", "--hosts=2", "true")
    q.await_reason(job, "2 nodes with 1 gpu, GPUs of the type A100; Ray has 1")
    assert "the ray engine cannot honour --gpus all" in q.refused("submit", "--gpus=all", "true")
