"""The dashboard of a shared queue."""

import pytest

pytestmark = pytest.mark.dashboard


def test_a_member_sees_whose_a_job_is_and_only_their_own_log(lab, page):
    # The browser is outside the sandbox's network.
    lab.stop()
    lab.prefix = ["nsenter", f"--target={lab.sandbox.pid}", "--mount"]
    lab.start()
    for user, word in ((lab.first, "hush"), (lab.second, "mine")):
        user("run", f"--env=WORD={word}", "printenv", "WORD")
    page.url = lab.admin.json("server", "start", "--listen=127.0.0.1:0")["url"]
    token = lab.second("server", "token").stdout.strip()
    page.devtools("Network.enable")
    page.devtools("Network.setExtraHTTPHeaders", headers={"Authorization": f"Bearer {token}"})
    try:
        page.open("#/history")
        page.await_text(".command-line", "first: printenv WORD")
        page.open("#/jobs/1")
        page.await_text("body", "Only first and administrators can read it")
        assert "hush" not in page.texts("body")[0]
        assert "Rerun" not in page.texts(".headline button")
        page.open("#/jobs")
        page.await_jobs("Results", [2])
        page.open("#/history")
        page.find('[data-job="1"] input').click()
        page.click("Remove", ".selection")
        page.click("Remove 1 job", "dialog")
        page.await_text(".notice.bad", "first")
        assert lab.first.show(1)["state"] == "succeeded"
        page.open("#/jobs/2")
        page.await_rows(["mine"])
    finally:
        # First, or the page would go on refreshing itself without the token.
        page.driver.get("about:blank")
        page.devtools("Network.setExtraHTTPHeaders", headers={})
