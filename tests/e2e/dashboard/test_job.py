"""A job's page, links to it, and how every page looks."""

import http.client
import json
import urllib.parse

import hardware
import pytest
from harness import FOREVER, until

pytestmark = pytest.mark.dashboard

MARKUP = "<img src=x onerror=alert(1)><b>&amp;"
# Rank 1 fails in the first attempt and rank 2 in the second, once all have written.
GANG = """
echo "rank $CHIPQ_RANK of attempt $CHIPQ_ATTEMPT"; touch $CHIPQ_ATTEMPT.$CHIPQ_RANK
[ $CHIPQ_RANK = $CHIPQ_ATTEMPT ] || exec sleep 100000
until [ $(ls $CHIPQ_ATTEMPT.* | wc -l) = 3 ]; do sleep 0.01; done
exit 3
"""


def test_a_failed_gang_opens_on_the_rank_to_blame(q, page):
    job = q.ended(q.submit("--hosts=3", "--retries=1", "--shell", GANG))["id"]
    page.open(f"#/jobs/{job}")
    page.await_rows(["rank 2 of attempt 2"])
    assert page.texts(".standing .message") == ["rank 2 exited with code 3"]
    assert page.texts(".quote") == ["rank 2 of attempt 2"]
    page.await_text(".first-failure", "rank 1 exited with code 3")
    page.click("attempt 1", ".first-failure")
    page.await_rows(["rank 1 of attempt 1"])
    page.press("[")
    page.await_rows(["rank 0 of attempt 1"])
    assert page.link == f"#/jobs/{job}?attempt=1&rank=0"
    page.open(page.link)
    page.await_rows(["rank 0 of attempt 1"])
    page.open(f"#/jobs/{job}?attempt=9&rank=3")
    page.await_text(".alert", "no attempt 9 and no rank 3")


def test_a_waiting_job_says_why_and_its_log_begins_by_itself(q, page):
    holder = q.submit("--cpus=8", *FOREVER)
    job = q.submit("printenv", "CHIPQ_ATTEMPT")
    page.open(f"#/jobs/{job}")
    page.await_text(".standing", "cpu: needs 1, with 0 of 8 free")
    q("stop", holder)
    page.await_rows(["1"])
    page.click("Retry")
    page.click("Retry job", "dialog")
    page.await_rows(["2"])


def test_a_link_by_name_stays_with_its_job_and_is_copied_by_id(q, page):
    name = "a/b?c#d %é"
    job = q.submit("--name", name, "--hold", "true")
    page.open(f"#/jobs/{urllib.parse.quote(name, safe='')}")
    q.submit("--name", name, "--hold", "true")
    q("priority", job, 123)
    page.await_text(".facts", "123")
    page.run("navigator.clipboard.writeText = async (text) => { window.copied = text; }")
    page.click("Copy link")
    assert until(lambda: page.run("return window.copied")) == f"{page.url}/#/jobs/{job}"
    page.run("delete Navigator.prototype.clipboard")
    page.click("Copy link")
    page.await_text("dialog textarea", f"{page.url}/#/jobs/{job}")


def test_a_job_from_rays_api_is_found_by_its_submission_id(page):
    page.serve()
    connection = http.client.HTTPConnection(page.url.removeprefix("http://"))
    body = json.dumps({"entrypoint": "echo 'from ray'", "submission_id": "sweep-7"})
    connection.request("POST", "/api/jobs/", body, {"Content-Type": "application/json"})
    assert connection.getresponse().status == 200
    connection.close()
    page.open("#/jobs/sweep-7")
    page.await_last_row("from ray")
    assert page.texts('[aria-label="Command"] pre') == ["echo 'from ray'"]


def test_what_is_not_there_is_explained(q, page):
    page.allow_failed_requests(" 404")
    job = q.ended(q.submit("true"))["id"]
    page.open(f"#/jobs/{job}")
    q("rm", job)
    page.await_text(".alert .message", f"no job has the id or name '{job}'")
    page.await_text(".alert .remedy", "chipq ls --all")
    page.await_none(".content")
    page.open("#/jobs/100%", shows=".alert")
    page.await_text(".alert", "'100%'")
    page.open("#/nowhere", shows=".alert")
    page.click("Overview", ".alert")
    page.find(".welcome")


def test_the_values_of_variables_take_a_click(q, page):
    job = q.submit("--hold", "--env=KEY=hunter2", b"--env=RAW=\xff", "true")
    page.open(f"#/jobs/{job}")
    assert "KEY=" in page.driver.page_source
    assert "hunter2" not in page.driver.page_source
    page.click("Show values")
    page.await_text(".side", "KEY=hunter2")
    page.await_text(".side", "RAW=\ufffd")


def test_names_commands_and_logs_stay_text(q, page):
    hardware.tpus(q, 1)
    link = "\033]8;;javascript:alert(1)\033\\here\033]8;;\033\\"
    options = ["--name", MARKUP, "--tpus=1"]
    failed = q.ended(q.submit(*options, "sh", "-c", 'echo "$0"; exit 1', MARKUP + link))["id"]
    running = q.submit(*options, *FOREVER)
    waiting = q.submit(*options, "true")

    def check(*selectors):
        for selector in selectors:
            page.await_text(selector, MARKUP)
        assert page.texts("main :is(img, b), dialog :is(img, b), a[href]:not([href^='#/'])") == []

    page.open()
    check(".tile", ".job-link", ".command-line", ".reason")
    page.click("Stop", f'[data-job="{running}"]')
    check("dialog h2")
    page.open(f"#/history?q={urllib.parse.quote(MARKUP)}")
    check(".job-link")
    page.open(f"#/jobs/{waiting}")
    check("h1", ".details")
    page.open(f"#/jobs/{failed}")
    check(".command", ".quote", ".row")
    assert page.rows() == [MARKUP + "here"]
    assert all(url.startswith("v1/") for url in page.requests())


def test_no_page_scrolls_sideways_on_a_phone(q, page):
    hardware.tpus(q, 4)
    long = ["--name", "n" * 100, "--tpus=2", "--hosts=2", "--env", "K" * 200 + "=v"]
    long.append("--framework=jax")
    failed = q.ended(q.submit(*long, "sh", "-c", f"echo {'x' * 500}; exit 1"))["id"]
    q.submit(*long, *FOREVER)
    waiting = q.submit(*long, "true")
    page.resize(360, 700, phone=True)
    pages = {"": ".tile", "history": "td", f"jobs/{waiting}": ".details", f"jobs/{failed}": ".row"}
    pages |= {"jobs": "td", "disk": "td"}
    for link, part in pages.items():
        page.open(f"#/{link}", shows=part)
        assert page.run("return document.documentElement.scrollWidth") == 360, link


def test_the_theme_follows_the_system_until_it_is_chosen(page):
    def is_dark():
        return int(page.style("body", "backgroundColor").removeprefix("rgb(").split(",")[0]) < 128

    page.open()
    assert not is_dark()
    page.prefer("dark")
    assert is_dark()
    page.press("t")
    assert not is_dark()
    page.open()
    assert not is_dark()
    page.prefer("light")
    page.click("light")
    assert is_dark()


def test_a_named_tpu_is_in_its_jobs_row_and_on_its_page(q, cloud, page):
    cloud.add_tpu("mine")
    q.await_state(q.submit("--tpu-name=mine", *FOREVER), "running")
    page.open()
    page.await_text("td.needs", "TPU mine")
    page.open("#/jobs/1")
    page.await_text(".facts", "Named TPUmine")
