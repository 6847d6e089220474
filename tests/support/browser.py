"""A browser, and pages opened in it as a person."""

from contextlib import suppress

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.support import chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, because Playwright keeps an event loop running and Django's ORM refuses that."""
    if not chromium.find():
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        yield chromium.launch(playwright)


@pytest.fixture
def visit(browser):
    """Opens a page as a person. Any script error or breach of the content security policy fails the test."""
    contexts, complaints = [], []

    def open_page(server, name="admin", password=None):
        # Without a graphics card, one turning icon keeps the browser busy.
        looks = {"viewport": {"width": 1400, "height": 900}, "reduced_motion": "reduce"}
        contexts.append(browser.new_context(base_url=server.url, **looks))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
        page.goto("/")
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(password or server.password)
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        return page

    yield open_page
    during_the_test = list(complaints)
    # Closing a context has no timeout, and Chromium may never answer. They end with the browser.
    for page in (page for context in contexts for page in context.pages):
        with suppress(Error):
            page.goto("about:blank", timeout=5000)
    assert during_the_test == []
