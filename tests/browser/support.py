from contextlib import contextmanager

from playwright.sync_api import expect


@contextmanager
def without_reload(page, path=None):
    """What the block sees must have come through the WebSocket."""
    if path:
        page.goto(path)
    expect(page.locator("body")).to_have_attribute("data-live", "")
    page.evaluate("window.isSamePage = true")
    yield
    assert page.evaluate("window.isSamePage")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)
