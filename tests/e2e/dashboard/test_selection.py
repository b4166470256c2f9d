"""Many jobs at once, and the disk."""

import pytest
from harness import FOREVER, until

from .browser import ESCAPE

pytestmark = pytest.mark.dashboard

SAVE = "head -c $0 /dev/zero > $CHIPQ_JOB_DIR/weights"


def tick(page, *jobs):
    for job in jobs:
        page.find(f'[data-job="{job}"] input').click()


def test_a_stop_shows_its_jobs_and_takes_no_others(q, page):
    done = q.ended(q.submit("--name=eval-0", "true"))["id"]
    first, second, third = (q.submit(f"--name=eval-<b>{n}", "--hold", *FOREVER) for n in (1, 2, 3))
    other = q.submit("--name=train", "--hold", "true")
    page.open("#/jobs")
    tick(page, other)
    page.press("/", "val")
    page.await_jobs("Results", [third, second, first, done])
    page.await_none(".selection")
    page.find("thead input").click()
    page.click("Stop", ".selection")
    page.await_text("dialog", "That leaves out 1: Stop takes only jobs that have not ended")
    assert page.texts(".affected bdi") == ["eval-<b>1", "eval-<b>2", "eval-<b>3"]
    page.press(ESCAPE)
    page.await_none("dialog")
    assert not any("actions" in url for url in page.requests())
    page.open("#/jobs?q=eval-*&state=queued")
    page.find("thead input").click()
    page.click("Stop", ".selection")
    page.find("dialog")
    q.submit("--name=eval-late", "--hold", "true")
    q("release", third)
    q.await_state(third, "running")
    page.click("Stop 3 jobs", "dialog")
    page.await_told("Stopping 2 of 3 jobs")
    assert q.states() == ["succeeded", "stopped", "stopped", "running", "queued", "queued"]
    page.open("#/jobs?older=3600", shows=".empty")


def test_the_keyboard_and_shift_select_on_the_overview(q, page):
    from selenium.webdriver import ActionChains, Keys

    q.submit("--cpus=8", *FOREVER)
    jobs = [q.submit("true") for _ in range(4)]
    page.open()
    page.await_jobs("Queue", jobs)
    page.press("j", "x", "j", "x")
    box = page.find(f'[data-job="{jobs[2]}"] input')
    ActionChains(page.driver, duration=0).key_down(Keys.SHIFT).click(box).key_up(
        Keys.SHIFT
    ).perform()
    page.click("Retry", ".selection")
    page.await_text(".notice.bad", "Retry takes only jobs that failed or were stopped")
    page.click("Hold", ".selection")
    page.await_told("Held 3 of 4 jobs")
    assert [q.show(job)["held"] for job in jobs] == [True, True, True, False]
    page.await_none(".selection, :checked")
    until(lambda: page.texts(".badge").count("held") == 3)
    tick(page, jobs[1])
    page.click("Release", ".selection")
    until(lambda: not q.show(jobs[1])["held"])


def test_members_are_selected_by_value_beyond_the_page(q, page):
    q.submit("--hold", "--sweep=lr=a&b,c", "--sweep=seed=1..600", "true")
    page.open("#/jobs/1")
    page.click("a&b", ".outcomes")
    page.await_text(".where", "lr=a&b")
    page.open(page.link)
    tick(page, 2)
    page.click("Select all 600")
    page.click("Stop", ".selection")
    page.await_text(".affected", "and 550 more")
    page.click("Stop 600 jobs", "dialog")
    page.await_text(".legend", "600 stopped600 queued")
    assert q("ls", "-q", "--state=stopped").stdout == q("ls", "-q", "--where=lr=a&b").stdout
    page.click("lr=a&b", '[aria-label="Members"]')
    page.await_none(".where")
    page.click("queued", ".picker")
    page.await_jobs("Members", range(602, 652))


def test_one_refusal_does_not_keep_the_others_from_being_retried(q, page):
    q.counts(tpu=2)
    jobs = [q.submit("--hold", f"--tpus={n}", "true") for n in (2, 1)]
    q("stop", *jobs)
    q.counts(tpu=1)
    page.open("#/history")
    tick(page, *jobs)
    page.click("Retry", ".selection")
    page.await_text(".notice.bad", "cannot retry job 1")
    q.await_state(2, "succeeded")


def test_remove_keeps_results_and_the_disk_page_purges_them(q, page):
    small, large = (q.ended(q.submit("sh", "-c", SAVE, size))["id"] for size in ("1M", "3M"))
    weights = q.home / f"jobs/{large}/weights"
    page.allow_failed_requests(f"jobs/{large}.* 404")
    page.open(f"#/jobs/{large}")
    page.click("Remove")
    page.click("Remove 1 job", "dialog")
    page.await_jobs("Results", [small])
    page.press("g", "d")
    page.await_jobs("Largest first", [large, small])
    assert page.texts(".badge") == ["removed", "succeeded"]
    q("run", "true")
    page.click("removed")
    page.await_jobs("Largest first", [large])
    assert page.requests().count("v1/space") == 1
    tick(page, large)
    page.click("Purge", ".selection")
    page.await_text("dialog .size", "That deletes 3 MiB")
    assert weights.exists()
    page.click("Purge 1 job", "dialog")
    page.await_text(".empty", "No removed job")
    assert not weights.exists()
    assert (q.home / f"jobs/{small}/weights").exists()
