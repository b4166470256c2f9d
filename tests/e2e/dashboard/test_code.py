"""What a job's page says of its code, of the jobs around it, and of its terminal."""

import pytest
from harness import FOREVER
from interactive import Session
from projects import Project

pytestmark = pytest.mark.dashboard

CODE = '[aria-label="Code as submitted"]'


def test_the_code_is_shown_and_its_patch_takes_a_click(q, page):
    project = Project(q, {"train.py": "old\n"})
    project.git("checkout", "-qb", "<b>idea")
    commit = project.git("rev-parse", "HEAD")[:12]
    project.write({"train.py": "<img src=x> hunter2\n", "<i>.py": ""})
    q("wait", project.submit("true"))
    page.open("#/jobs/1")
    page.await_text(CODE, f"Commit{commit}Branch<b>ideaChangestrain.py<i>.py")
    page.await_text(".attempts", f"Code{commit} on <b>idea, with uncommitted changes")
    assert "hunter2" not in page.driver.page_source
    page.click("Show patch")
    page.await_text(".patch", "-old\n+<img src=x> hunter2")
    assert page.texts("main :is(img, b, i), .other-code") == []


def test_an_attempt_in_place_that_found_other_code_says_so(q, page):
    project = Project(q, {"train.py": "old\n"})
    submitted = project.git("rev-parse", "HEAD")[:12]
    job = project.submit("--hold", *FOREVER)
    found = project.commit({"train.py": "new\n"})[:12]
    page.open(f"#/jobs/{job}")
    page.click("Release")
    page.await_text(".other-code", f"attempt 1 started in place. It got {found} on main.")
    page.await_text(CODE, submitted)
    assert f"  code      commit {found} on main (not as submitted)\n" in q("show", job).stdout


def test_prerequisites_and_followers_lead_to_each_other(q, page):
    gone = q.ended(q.submit("true"))["id"]
    train = q.submit("--name=<b>train", f"--after={gone}", *FOREVER)
    q.submit("--name=eval", f"--after={train}", "true")
    q.submit("--name=tidy", f"--after-any={train}", "true")
    q("rm", gone)
    page.open(f"#/jobs/{train}")
    page.await_text(".pipeline", "After1 removedOn success3 evalqueuedOn any end4 tidyqueued")
    q("stop", train)
    page.await_text(".pipeline", "3 evalfailedOn any end4 tidysucceeded")
    page.click("4 tidy")
    page.await_text(".pipeline", "After any end of2 <b>trainstopped")
    rows = "after       job 1, removed\nfollower    job 3 (eval), failed\n"
    assert rows in q("show", train).stdout
    assert "after any   job 2 (<b>train), stopped\n" in q("show", 4).stdout


def test_an_interactive_job_says_so_and_is_not_offered_a_run_without_its_user(q, page):
    with Session(q, "run", "-it", "sh", "-c", "echo ready; read line") as session:
        session.expect("ready")
        page.open()
        page.await_text("td.needs", "interactive")
        page.open("#/jobs/1")
        page.await_text(".facts", "Interactiveyes")
        assert page.texts(".headline button") == ["Update", "Priority", "Stop", "Copy link"]
        assert "interactive yes\n" in q("show", 1).stdout
