"""Reruns and updates from a laptop."""


def test_they_take_the_laptops_code_and_variables(q, laptop):
    laptop.write({"project/a.sh": "echo old $TOKEN; ls"})
    old = int(laptop("submit", "--hold", "sh", "a.sh").stdout)
    laptop.write({"project/a.sh": "echo new $TOKEN; ls", "project/keys": "TOKEN=hush"})
    laptop("update", old, "--env-file=keys")
    for code, told in {"same": "old", "current": "new"}.items():
        job = int(laptop("rerun", old, f"--code={code}").stdout)
        laptop("wait", "--timeout=1h", job)
        assert q.logs(job) == f"{told} hush\na.sh\n"
