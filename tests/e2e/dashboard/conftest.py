import pytest
from rigs.sshd import laptop, sshd  # noqa: F401

from .browser import Page, start_chromium


@pytest.fixture(scope="session")
def chromium():
    driver = start_chromium()
    yield driver
    driver.quit()


@pytest.fixture
def page(chromium, q):
    """Any error on the console, and so any violation of the content policy, fails the test."""
    page = Page(chromium, q)
    yield page
    page.close()
