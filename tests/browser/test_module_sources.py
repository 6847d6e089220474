"""A module's version, changed and reverted in the browser."""

from playwright.sync_api import expect

from tests.browser.support import button, link
from tests.modules_app.operations.test_change_version import SOURCE, V1, V2, change, editions, start
from tests.modules_app.support import Platform
from tests.support.module_sources import GitSource


def test_an_admin_upgrades_a_source_and_reverts_that(cluster, namespace, serve, visit, tmp_path):
    platform, git = Platform(tmp_path, cluster, namespace, serve), GitSource(tmp_path / "repository")
    git.publish("v1", V1)
    git.publish("v2", V2)
    change(api := start(platform, git), version="v1")
    page = visit(platform.server)
    page.goto("/modules")
    link(page, "Sources and versions").click()
    link(page, "Upgrade…").click()
    page.get_by_label("Version", exact=True).fill("v9")
    button(page, "Preview this version").click()
    expect(page.get_by_role("alert")).to_contain_text("has no version v9")
    page.get_by_label("Version", exact=True).fill("v2")
    button(page, "Preview this version").click()
    expect(page.locator("#plan-modules")).to_contain_text("Its script decides")
    expect(page.locator("#plan-files")).to_contain_text("010-web/hooks/mark")
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator("[data-plan] form button").click()
    page.wait_for_url("**/operations/*")
    api.succeeded({"id": page.url.rpartition("/")[2]})
    page.goto("/modules/web")
    expect(page.locator("#module-source")).to_contain_text("platform at v2")

    newest, first = api.get("/changes", kind="module-version")["items"]
    assert (newest["can_revert"], first["can_revert"]) == (True, False)
    assert "+version: v2" in api.get(f"/changes/{newest['id']}")["diff"]
    page.goto(f"/changes/{newest['id']}/revert")
    expect(page.locator("#plan-modules")).to_contain_text("From v2 to v1")
    page.locator("[data-plan] form button").click()
    page.wait_for_url("**/operations/*")
    api.succeeded({"id": page.url.rpartition("/")[2]})
    assert editions(platform)["edition"] == api.get(SOURCE)["installed"]["version"] == "v1"
