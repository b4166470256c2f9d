"""`chipq doctor` on Google Cloud, whose services are stand-ins."""

import hardware
from findings import doctor
from rigs.cloud import Cloud


def answer(q, *words):
    failure = doctor(q, *words).only_failure()
    return failure["name"], " ".join(failure[key] for key in ("summary", "evidence", "cure"))


def test_each_break_in_the_chain_gets_its_own_answer(q, cloud):
    cloud.add_tpu("kept")
    assert doctor(q, "--tpu-name=kept").having("failed", "unchecked") == []
    answers = {
        cloud.zone: answer(q, "--tpu-name=kept", "--zone=europe-west4-a"),
        "kept": answer(q, "--tpu-name=kpet"),
    }
    cloud.set_state("kept", "PREEMPTED")
    answers["preempted"] = answer(q, "--tpu-name=kept")
    cloud.scopes = ["https://www.googleapis.com/auth/devstorage.read_only"]
    answers["scope"] = answer(q, "--tpu-name=kept")
    cloud.service_account = None
    answers["service account"] = answer(q, "--tpu-name=kept")
    for cause, (_, text) in answers.items():
        assert cause in text
    assert len({name for name, _ in answers.values()}) == len(answers)


def test_the_pools_zone_and_the_jobs_variables_count(q, cloud):
    cloud.add_tpu("far", zone="europe-west4-a")
    q.configure(zone="europe-west4-a")
    assert doctor(q, "--tpu-name=far").having("failed") == []
    with Cloud() as other:
        other.service_account = None
        there = f"--env=GCE_METADATA_HOST={other.metadata_host}"
        assert doctor(q, "--tpu-name=far", there).having("failed") == ["service account"]


def test_a_preemption_notice_is_named(q, cloud):
    cloud.set_metadata("instance/preempted", "TRUE")
    assert "about to be taken away" in doctor(q, "true").only_failure()["evidence"]


def test_a_vm_without_a_service_account_only_draws_a_warning(q, cloud):
    cloud.service_account = None
    found = doctor(q, env={"PATH": "/nowhere"})
    assert found.having("failed") == []
    assert any(c["status"] == "warning" and "service account" in c["summary"] for c in found)


def test_one_host_of_a_larger_slice_is_warned_that_it_would_hang(q, cloud):
    hardware.tpus(q, 4)
    cloud.become_tpu_vm("pod", "v4-16", worker=1, peers=["10.0.0.2", "10.0.0.3"])
    found = doctor(q, "--tpus=4")
    assert found("tpu-vm")["summary"] == "this is worker 1 of pod, a v4-16 with 2 hosts"
    assert "{engine: ssh, tpu_name: pod}" in found("slice")["cure"]
    assert "submission" not in found.having("warning")
    assert not {"slice", "submission"} & set(doctor(q, "--tpus=1").having("warning"))
