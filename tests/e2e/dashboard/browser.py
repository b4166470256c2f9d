"""Chromium, and the dashboard in it as a user meets it."""

import os
import re
import shutil

import pytest
from harness import until

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-smooth-scrolling",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# The values of selenium's Keys, which cannot be imported where these tests are skipped.
ENTER, ESCAPE, END, HOME, BACKSPACE = "\ue007", "\ue00c", "\ue010", "\ue011", "\ue003"

# Runs before the page's own scripts. `requests` has every fetch, and whether it was given up.
# `told` has every notice, since most go away by themselves.
RECORDER = """
window.requests = [];
const original = window.fetch;
window.fetch = (url, options) => {
  window.requests.push({url, signal: options.signal});
  return original(url, options);
};
addEventListener("DOMContentLoaded", () => {
  const notices = document.getElementById("notices");
  window.told = [];
  const keep = (changes) => told.push(...changes.flatMap((change) => [...change.addedNodes]));
  if (notices) new MutationObserver(keep).observe(notices, {childList: true});
});
addEventListener("securitypolicyviolation", (e) => console.error("CSP", e.violatedDirective));
"""

VISIBLE_ROWS = """
const view = document.querySelector(".scroller");
const top = view?.getBoundingClientRect().top;
return [...document.querySelectorAll(".row")].filter((row) => {
  const middle = row.getBoundingClientRect().top + row.offsetHeight / 2;
  return middle >= top && middle <= top + view.clientHeight;
}).map((row) => row.textContent);
"""


def start_chromium():
    pytest.importorskip("selenium", reason="needs python3-selenium")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromium-driver")
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    driver.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": RECORDER})
    return driver


class Page:
    def __init__(self, driver, q):
        self.driver = driver
        self.q = q
        self.url = None
        self.allowed = []
        self.resize(1280, 800)
        self.prefer("light")

    def devtools(self, command, **parameters):
        return self.driver.execute_cdp_cmd(command, parameters)

    def resize(self, width, height, phone=False, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale}
        self.devtools("Emulation.setDeviceMetricsOverride", mobile=phone, **size)
        self.devtools("Emulation.setTouchEmulationEnabled", enabled=phone)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.devtools("Emulation.setEmulatedMedia", features=features)

    def serve(self):
        self.q("server", "start", "--listen", "127.0.0.1:0")
        self.url = self.q.json("server", "status")["url"]

    def open(self, link="#/", shows=".content"):
        """As in a new tab."""
        if not self.url:
            self.serve()
        self.driver.get("about:blank")
        self.driver.get(f"{self.url}/{link}")
        self.find(shows)

    def run(self, script, *args):
        return self.driver.execute_script(script, *args)

    @property
    def link(self):
        return self.run("return location.hash")

    def find(self, selector):
        script = "return document.querySelector(arguments[0])"
        return until(lambda: self.run(script, selector), selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def style(self, selector, name):
        script = "return getComputedStyle(arguments[0])[arguments[1]]"
        return self.run(script, self.find(selector), name)

    def await_text(self, selector, text):
        until(lambda: any(text in found for found in self.texts(selector)), f"{text} in {selector}")

    def await_told(self, text):
        until(lambda: text in self.run("return told.map((notice) => notice.textContent)"), text)

    def await_none(self, selector):
        until(lambda: not self.texts(selector), f"{selector} to go")

    def jobs(self, section):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => +e.dataset.job)"
        return self.run(script, f'section[aria-label="{section}"] [data-job]')

    def await_jobs(self, section, ids):
        until(lambda: self.jobs(section) == list(ids), f"{section} to list {ids}")

    def click(self, label, within="body"):
        """The button or link whose text begins so."""
        script = """
            const all = document.querySelectorAll(`${arguments[1]} :is(button, a[href])`);
            return [...all].find((e) => e.textContent.startsWith(arguments[0]));
        """
        until(lambda: self.run(script, label, within), f"{label} in {within}").click()

    def press(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver, duration=0).send_keys(*keys).perform()

    def fill(self, name, *keys):
        """Replaces the text of a dialog's field."""
        field = self.find(f'dialog [name="{name}"]')
        field.clear()
        field.send_keys(*keys)

    def has_focus(self, selector):
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def rows(self):
        """Those of the log that can be seen."""
        return self.run(VISIBLE_ROWS)

    def await_rows(self, rows):
        until(lambda: self.rows() == rows, f"the log to show {rows}")

    def await_last_row(self, text):
        until(lambda: self.rows()[-1:] == [text], f"the log to end with {text!r}")

    def frames(self):
        """Lets the page draw what is due."""
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )

    def requests(self):
        return self.run("return requests.map(({url}) => url)")

    def allow_failed_requests(self, pattern):
        """Chromium itself logs each one as an error."""
        self.allowed.append(pattern)

    def close(self):
        self.run("if (location.protocol === 'http:') localStorage.clear()")
        self.driver.get("about:blank")
        complaints = [
            entry["message"]
            for entry in self.driver.get_log("browser")
            if entry["level"] in ("SEVERE", "WARNING")
            and not (
                entry["source"] == "network"
                and any(re.search(pattern, entry["message"]) for pattern in self.allowed)
            )
        ]
        assert complaints == [], complaints
