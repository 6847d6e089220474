from playwright.sync_api import expect

from tests.browser.support import button, link, without_reload
from tests.project.clusters.support import kubeconfig
from tests.releases_app.releases.support import Release
from tests.support.proxy import Proxy


def test_an_admin_registers_a_cluster_sees_it_go_stale_and_removes_it(server, other, new_namespace, visit, tmp_path):
    namespace = new_namespace()
    Release(other, None, namespace, tmp_path).write_record(1, "deployed")
    page = visit(server)
    with Proxy(other.api.server) as proxy:
        text = kubeconfig(other, proxy.url)
        link(page, "Clusters").click()
        for label, typed in (("Kubeconfig", text), ("Context", "absent"), ("Namespaces", namespace)):
            page.get_by_role("textbox", name=label).fill(typed)
        page.get_by_label("Name", exact=True).fill("staging")
        button(page, "Register").click()
        expect(page.get_by_role("alert")).to_contain_text("no context named 'absent'")
        page.get_by_label("Context").fill("")
        button(page, "Register").click()
        expect(page.locator("main .badge")).to_have_text("connected")
        expect(page.get_by_label("Kubeconfig")).to_have_value("")

        link(page, "Its releases").click()
        link(page, "Health").click()
        expect(page).to_have_url(f"{server.url}releases?cluster=staging&sort=health")
        with without_reload(page):
            expect(page.locator("tbody tr")).to_contain_text([namespace])
            proxy.go_down()
            expect(page.locator("tbody tr")).to_contain_text(["stale"])
            expect(page.locator("#cluster")).to_contain_text("1 unreachable")

        link(page, "shop").click()
        for tab in ("Manifest", "Changes", "Values"):
            page.get_by_role("navigation", name="Release").get_by_role("link", name=tab).click()
            expect(page.locator("nav.tabs [aria-current]")).to_have_text(tab)
            expect(page.locator("#content").get_by_role("alert")).to_contain_text("Cannot reach the cluster")
        with without_reload(page):
            proxy.come_back()
            expect(page.locator("#content").get_by_role("alert")).to_have_count(0)
        proxy.go_down()

    page.locator("#banners").get_by_role("link", name="staging").click()
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Remove").click()
    expect(page.locator("tbody tr")).to_contain_text(["default"])
    expect(page.locator("#cluster-staging")).to_have_count(0)
