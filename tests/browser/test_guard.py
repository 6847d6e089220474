"""Premises, overrides and warnings in the browser."""

from playwright.sync_api import expect

from tests.browser.support import button, link
from tests.releases_app.releases.support import SHOP, Release, archive_of


def test_an_admin_confirms_a_warning_declares_a_dependency_and_overrides_it(cluster, namespace, serve, visit, tmp_path):
    server = serve(KUBECONFIG=cluster.kubeconfig)
    shop = Release(cluster, server.api, namespace, tmp_path).install({"replicas": 1})
    shop.api.wait_for(shop.path, health="healthy")
    older = archive_of(
        {**SHOP, "Chart.yaml": "{apiVersion: v2, name: shop, version: 0.9.0}", "README.md": "# Shop\nSells rope."}
    )
    assert shop.api.http.post("/charts/uploads", content=older, headers={"Content-Type": "application/gzip"}).is_success
    page, home = visit(server), f"/releases/default/{namespace}/shop"

    page.goto(f"{home}/upgrade?chart=uploads/shop&version=0.9.0")
    button(page, "Preview").click()
    expect(page.locator("[data-premise=no-downgrade]")).to_have_attribute("data-state", "warning")
    expect(page.locator("#guard")).to_contain_text("Back to revision 1")
    button(page, "Upgrade").click()
    expect(page.get_by_label("I have read the warnings")).to_be_focused()
    page.get_by_label("I have read the warnings").check()
    button(page, "Upgrade").click()
    expect(page.locator("#state")).to_have_text("succeeded")

    page.goto(home)
    link(page, "Guard").click()
    settings = page.get_by_label("Settings for this release")
    settings.fill("dependencies: [{nme: db}]")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("unknown or repeated key 'nme'")
    expect(settings).to_have_value("dependencies: [{nme: db}]")
    settings.fill("dependencies: [{name: db}]")
    button(page, "Save").click()
    expect(page.locator("#content")).to_contain_text(f"{namespace}/db not installed")

    link(page, "Upgrade…").click()
    button(page, "Preview").click()
    expect(page.locator("[data-premise=dependencies]")).to_have_attribute("data-state", "failed")
    page.get_by_label("Reason to override dependencies", exact=True).fill("It comes <b>tomorrow</b>")
    button(page, "Upgrade all the same").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    page.goto("/audit")
    expect(page.locator("main")).to_contain_text("dependencies: It comes <b>tomorrow</b>")
