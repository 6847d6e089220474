"""Makes the pictures of the README and the guides from the demo, on simulated pods: `python -m scripts.screenshots`."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, expect, sync_playwright

from tests.releases_app.installations import site
from tests.support import chromium
from tests.support.cluster import Cluster
from tests.support.server import AFRESH, REPOSITORY, Server
from tests.support.waiting import eventually

IMAGES = REPOSITORY / "docs" / "images"
SETTINGS = {
    "QUARTERDECK_SANDBOX_PODS": "simulated",
    "QUARTERDECK_CONTROLLERS": "installations,dogus",
    "QUARTERDECK_CLICKHOUSE_SQL": "off",
}


@contextmanager
def logged_in(server: Server) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = chromium.launch(playwright)
        page = browser.new_page(base_url=server.url, viewport={"width": 1280, "height": 920}, reduced_motion="reduce")
        page.goto("/")
        page.get_by_label("Name").fill("admin")
        page.get_by_label("Password").fill(server.password)
        page.get_by_role("button", name="Log in").click()
        yield page


def save(page: Page, name: str) -> None:
    shown = page.locator("body").inner_text()
    for private in (REPOSITORY, tempfile.gettempdir(), Path.home()):
        if f"{private}/" in shown:
            raise SystemExit(f"The page for {name}.png shows the path {private}.")
    page.screenshot(path=IMAGES / f"{name}.png")


def plan(page: Page) -> None:
    page.goto("/releases/default/shop/storefront/upgrade")
    editor = page.get_by_label("New values")
    editor.fill(editor.input_value().replace("Winter sale", "Spring sale") + "replicas: 4\n")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#plan .added").first).to_be_visible()
    page.locator("#plan").evaluate("plan => scrollTo(0, plan.offsetTop - 16)")
    save(page, "plan")


def grid(page: Page, installation: site.Site) -> None:
    """The new pods never become ready, so the rollout stands still for the picture."""
    eventually(lambda: installation.preview(site.manifest()))
    installation.roll_out(site.manifest(shards=3, image="clickhouse:24.8"), timeout=240)
    installation.submit(site.manifest(shards=3, image="clickhouse:25.3", holds=True))
    page.goto(installation.path)
    expect(page.locator(".host").first).to_contain_text("Wait for the server")
    save(page, "installation")


def rollout(page: Page) -> None:
    """The demo's stack waits for its approval."""
    page.goto("/stacks")
    page.get_by_role("link", name="Roll out the stack").click()
    expect(page.locator("#state")).to_have_text("needs approval")
    save(page, "rollout")
    page.get_by_role("button", name="Roll out to production").click()
    expect(page.locator("#state")).to_have_text("succeeded")


def stack(page: Page, cluster: Cluster) -> None:
    cluster.kubectl("-n", "support", "patch", "deployment", "help-desk", "-p", json.dumps({"spec": {"replicas": 3}}))
    page.goto("/stacks/support")
    expect(page.locator("#state")).to_have_text("out of sync")
    save(page, "stack")


def overview(page: Page, cluster: Cluster) -> None:
    patch = json.dumps({"data": {"gateway": "replicas: 40"}})
    cluster.kubectl("-n", "quarterdeck", "patch", "configmap", "addon-operator", "-p", patch)
    page.goto("/")
    expect(page.locator("#troubles")).to_contain_text("gateway")
    save(page, "overview")


def break_invoicing(cluster: Cluster) -> None:
    """With the Helm CLI. The short deadline makes the release unhealthy in seconds, not in ten minutes."""
    deadline = json.dumps({"spec": {"progressDeadlineSeconds": 2}})
    cluster.kubectl("-n", "accounting", "patch", "deployment", "invoicing", "-p", deadline)
    chart = REPOSITORY / "examples" / "charts" / "invoicing"
    cluster.helm("upgrade", "invoicing", chart, "-n", "accounting", "--set", "crash=true")


def timeline(page: Page) -> None:
    page.goto("/changes")
    expect(page.locator("#entries")).to_contain_text("help-desk was edited")
    expect(page.locator("#entries")).to_contain_text("passed its deadline")
    save(page, "timeline")


def main() -> None:
    expect.set_options(timeout=120_000)
    arguments = ["--sandbox", "--examples", REPOSITORY / "examples"]
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), arguments, SETTINGS, AFRESH) as server:
        cluster = Cluster(kubeconfig=server.folder / "data" / "sandbox" / "kubeconfig")
        cluster.kubectl("create", "namespace", "analytics")
        with logged_in(server) as page:
            expect(page.locator("#node-status-page")).to_contain_text("ready")
            rollout(page)
            plan(page)
            grid(page, site.Site(server, cluster, "analytics"))
            overview(page, cluster)
            break_invoicing(cluster)
            stack(page, cluster)
            timeline(page)


if __name__ == "__main__":
    main()
