"""Rerun, update and requeue, from a job's page."""

import random
import shlex

import pytest
from harness import FOREVER, until
from projects import Project

from .browser import ENTER

pytestmark = pytest.mark.dashboard

SPLIT = """
const {splitWords} = await import("./words.js");
return arguments[0].map((line) => {
  try { return splitWords(line); } catch (error) { return error.message; }
});
"""


def test_a_rerun_changes_only_what_was_edited(q, page):
    options = ["--name=big", "--timeout=5401.5s", "--memory=1025M", "--secret=KEY", "--retries=2"]
    script = 'echo "$KEY $1" >> $CHIPQ_JOB_DIR/saved; cat $CHIPQ_JOB_DIR/saved'
    old = q.ended(q.submit(*options, "sh", "-c", script, "sh", "one", env={"KEY": "hush"}))
    page.open("#/jobs/1")
    page.press("R")
    assert page.find("[name=timeout]").get_property("value") == "1h30m1.5s"
    page.fill("command", old["command_line"], "' two'\" <b>\"")
    page.fill("cpus", "2")
    page.fill("retries", "")
    page.find("[name=resume]").click()
    page.click("Submit", "dialog")
    page.await_rows(["hush one", "hush one two <b>"])
    page.await_text(".facts", "Rerun ofjob 1, resumed in its job directory")
    assert "rerun of    job 1, resumed in its job directory\n" in q("show", 2).stdout
    before, after = q.show(1)["spec"], q.show(2)["spec"]
    changed = {name for name in after if after[name] != before[name]}
    assert changed == {"command", "cpus", "retries", "job_dir", "fetch_job_dir"}
    assert (after["cpus"], after["retries"], after["job_dir"]) == (2, 0, old["job_dir"])


def test_a_refusal_keeps_what_was_typed(q, page):
    page.allow_failed_requests("v1/jobs.* 400")
    q.ended(q.submit("echo", "a"))
    page.open("#/jobs/1")
    page.click("Rerun")
    page.fill("command", "echo b | tr b c")
    page.fill("timeout", "soon", ENTER)
    page.await_text("dialog .alert", "only a shell knows what to do with |")
    page.find("[name=shell]").click()
    page.click("Submit", "dialog")
    page.await_text("dialog .alert", "'soon' is not a duration")
    assert q.states() == ["succeeded"]
    page.fill("timeout", "1h", ENTER)
    page.await_rows(["c"])


def test_a_command_is_split_as_a_shell_would_or_refused(page):
    chance = random.Random(20)
    letters = "ab '\"\\$`|#~*\n\té😀{}="
    commands = [
        ["".join(chance.choices(letters, k=chance.randrange(6))) for _ in range(4)]
        for _ in range(300)
    ]
    page.open()
    assert page.run(SPLIT, [shlex.join(command) for command in commands]) == commands
    typed = [' a\\ b "c \\"d\\$" \\\n e#f~ \n', "a 'b", 'a "$b"', "a ~/b", "a #b", "a\nb", "a *.py"]
    words, unclosed, *others = page.run(SPLIT, typed)
    assert (words, unclosed) == (["a b", 'c "d$', "e#f~"], "the command has an open '")
    assert all(message.startswith("only a shell") for message in others)


def test_what_a_form_cannot_hold_is_kept_as_it_is(q, page):
    q.ended(q.submit("--param=text=a\nb", "true", b"\xff", "\r\n"))
    page.open("#/jobs/1")
    page.click("Rerun")
    page.fill("name", "again", ENTER)
    page.await_text("h1", "2 again")
    assert q.show(2)["spec"] == {**q.show(1)["spec"], "name": "again"}


def test_a_member_and_a_sweep_are_rerun_with_other_values_and_the_same_code(q, page):
    project = Project(q, {"train.sh": "echo old $1"})
    q("wait", project.submit("--name=grid", "--sweep=lr=1,2", "sh", "train.sh", "{{lr}}"))
    project.commit({"train.sh": "echo new $1"})
    page.open("#/jobs/3")
    page.click("Rerun")
    page.await_text("dialog", "chipq rerun 3 --code current")
    page.fill("param.lr", "7", ENTER)
    page.await_rows(["old 7"])
    page.open("#/jobs/1")
    page.click("Rerun")
    page.fill("sweep.lr", "3..5", ENTER)
    page.await_jobs("Members", [6, 7, 8])
    q("wait", 5)
    assert q.logs(8) == "old 5\n"


def test_a_waiting_job_is_updated_and_a_running_one_gets_more_time(q, page):
    page.allow_failed_requests("update.* 409")
    running = q.submit("--cpus=7", "--timeout=1h", *FOREVER)
    waiting = q.submit("--cpus=2", "echo", "old")
    q.await_state(running, "running")
    page.open(f"#/jobs/{waiting}")
    page.press("u")
    page.fill("command", "echo new")
    page.fill("cpus", "1", ENTER)
    page.await_rows(["new"])
    page.open(f"#/jobs/{running}")
    page.click("Update")
    assert page.texts("dialog :is([name=command], [name=cpus])") == []
    page.fill("timeout", "1m", ENTER)
    page.await_text("dialog .alert", "can only be extended")
    page.fill("timeout", "2d", ENTER)
    page.await_text(".facts", "Timeout2d")
    assert len(q.show(running)["attempts"]) == 1


def test_a_job_that_gave_way_says_to_whom_and_can_be_requeued(q, page):
    q.configure(resources={"cpu": 1}, min_run=0)
    low = q.submit("--preemptible", *FOREVER)
    q.await_state(low, "running")
    page.open()
    page.await_text("td.needs", "preemptible")
    q("run", "--name=urgent", "--priority=1", "true")
    page.open(f"#/jobs/{low}")
    page.await_text(".attempts", "was displaced by the higher priority of job 2 (urgent)")
    page.await_text(".standing", "running attempt 2")
    assert page.texts(".first-failure") == []
    page.click("Requeue")
    page.click("Requeue job", "dialog")
    until(lambda: len(q.show(low)["attempts"]) == 3, "a third attempt")
