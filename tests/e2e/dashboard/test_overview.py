"""Devices, the queue, and what can be done to a job."""

import os

import hardware
import pytest
from harness import FOREVER, until

from .browser import ENTER, ESCAPE

pytestmark = pytest.mark.dashboard


def row(job):
    return f'[data-job="{job}"]'


def test_an_empty_queue_says_how_to_begin_and_a_first_job_appears(q, page):
    page.open()
    page.await_text(".welcome", "chipq submit")
    page.await_jobs("Running", [q.submit(*FOREVER)])
    until(lambda: page.driver.title == "1 running, 0 queued · chipq")


def test_each_device_names_its_holder(q, page):
    chips = hardware.tpus(q, 4)
    job = q.submit("--name=pair", "--tpus=2", *FOREVER)
    q.await_state(job, "running")
    with chips[3].open():
        page.open()
        page.await_text('.tile[data-use="outside"]', f"pid {os.getpid()}")
        tiles = page.texts('[data-card="TPU"] .tile')
    assert ["pair" in tile for tile in tiles] == [True, True, False, False]
    assert "free" in tiles[2]


def test_a_drained_device_is_not_shown_as_free(q, page):
    hardware.nvidia(q, 2)
    q("drain", "--reason=<b>hot</b>", "gpu:1")
    page.open()
    page.await_text('.tile[data-use="outside"]', "drained")
    page.await_text("main", ": <b>hot</b>")


def test_a_shared_gpu_names_each_share(q, page):
    hardware.nvidia(q, 2)
    q.submit("--name=left", "--gpus=0.25", *FOREVER)
    q.submit("--name=right", "--gpus=0.5", *FOREVER)
    page.open()
    page.await_text(".tile", "1 left0.252 right0.5")
    page.await_text('.tile[data-use="free"]', "GPU 1")


def test_a_counter_names_all_who_share_it_and_a_cluster_is_listed(q, page):
    q.configure(resources={"gpu": 1})
    q.configure_pool("far", {"engine": "kubernetes", "namespace": "none"})
    for name in ("left", "right"):
        q.submit("--name", name, "--gpus=0.25", *FOREVER)
    page.open()
    page.await_text('[data-card="GPU"]', "0.5 of 1 free")
    until(lambda: page.texts('[data-card="GPU"] li') == ["1 left0.25", "2 right0.25"])
    page.await_text('[data-card="far"]', "waiting to be placed")


def test_the_queue_is_in_order_and_each_job_says_why(q, page):
    q.counts(tpu=1)
    holder = q.submit("--name=holder", "--tpus=1", *FOREVER)
    plain = q.submit("--tpus=1", "true")
    held = q.submit("--hold", "true")
    urgent = q.submit("--tpus=1", "--priority=5", "true")
    page.open()
    page.await_jobs("Queue", [urgent, plain, held])
    for job in (urgent, plain, held):
        assert page.texts(f"{row(job)} .reason") == [q.show(job)["reason"]]
    page.click(f"job {holder}", row(plain))
    page.await_text("h1", "holder")


def test_a_long_queue_comes_in_pages(q, page):
    jobs = [q.submit("--hold", "true") for _ in range(53)]
    page.open()
    page.await_jobs("Queue", jobs[:50])
    page.click("Next")
    page.await_jobs("Queue", jobs[50:])
    assert page.texts(".place") == ["51", "52", "53"]
    page.open(page.link)
    page.await_jobs("Queue", jobs[50:])


def test_hold_release_and_priority(q, page):
    q.submit("--cpus=8", *FOREVER)
    first, second = q.submit("true"), q.submit("true")
    page.open()
    page.click("Hold", row(first))
    page.await_text(f"{row(first)} .badge", "held")
    assert q.show(first)["held"]
    page.click("Release", row(first))
    until(lambda: not q.show(first)["held"])
    page.click("Priority", row(second))
    page.await_text("dialog", f"job {first} (true), has 0")
    page.press("7", ENTER)
    page.await_jobs("Queue", [second, first])
    assert q.show(second)["priority"] == 7


def test_a_retry_of_a_job_that_succeeded_asks_first(q, page):
    job = q.submit("true")
    q("wait", job)
    page.open()
    page.click("Retry", row(job))
    page.await_text("dialog", "would run over its own results")
    assert not any("actions" in url for url in page.requests())
    page.click("Retry job", "dialog")
    until(lambda: len(q.show(job)["attempts"]) == 2, "a second attempt")


def test_stopping_asks_first_and_a_retry_runs_it_again(q, page):
    job = q.submit(*FOREVER)
    page.open()
    for refusal in (ESCAPE, ENTER):
        page.click("Stop", row(job))
        page.await_text("dialog", f"Stop job {job} (sleep)?")
        page.press(refusal)
        page.await_none("dialog")
    assert not any("actions" in url for url in page.requests())
    page.click("Stop", row(job))
    page.click("Stop job", "dialog")
    page.await_jobs("Recently ended", [job])
    assert q.show(job)["state"] == "stopped"
    page.click("Retry", row(job))
    page.await_text(row(job), "running attempt 2")


def test_a_refusal_is_shown_with_its_remedy(q, page):
    page.allow_failed_requests("actions/priority.* 409")
    job = q.submit(*FOREVER)
    page.open()
    page.click("Priority", row(job))
    q("stop", job)
    page.click("Set", "dialog")
    page.await_text(".notice .message", f"cannot change the priority of job {job}")
    page.await_text(".notice .remedy", f"chipq retry {job}")


def test_the_keyboard_does_it_all(q, page):
    first, second = q.submit("--hold", "true"), q.submit("--hold", *FOREVER)
    page.open()
    page.press("s", "?")
    assert page.texts("dialog h2") == ["Keyboard shortcuts"]
    page.press(ESCAPE)
    page.await_none("dialog")
    page.press("j", "j", "k", "j", "h")
    page.await_jobs("Running", [second])
    assert q.show(first)["held"]
    assert page.has_focus(f"{row(second)} .job-link")
    page.press(ENTER)
    page.await_text("h1", "sleep")
    page.press("s", "\t", ENTER)
    page.await_text(".headline .badge", "stopped")
    page.press("g", "o")
    page.await_jobs("Queue", [first])
    page.press("/")
    until(lambda: page.has_focus('[aria-label="Search history"]'))
    page.press("sleep")
    until(lambda: page.link == "#/history?q=sleep")
