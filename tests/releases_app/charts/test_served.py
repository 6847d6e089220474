"""What takes a real `serve`: the controller's refreshes, the limit on a request's size, and the pages in Chromium."""

import random
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.support import button, link, without_reload
from tests.releases_app.charts.support import SHOP, chart, offer
from tests.support.chart_servers import LOGIN, PASSWORD, USERNAME, ChartRepository
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def server(serve_for_module):
    return serve_for_module(QUARTERDECK_REPOSITORY_INTERVAL="1s")


def test_the_controller_refreshes_one_repository_while_another_hangs(server, tmp_path):
    with ChartRepository(tmp_path / "slow") as slow, ChartRepository(tmp_path / "quick") as quick:
        for name, site in (("a-slow", slow), ("quick", quick)):
            offer(site, chart())
            server.api.post("/repositories", {"name": name, **site.settings}, 201)
        is_hanging, may_go_on = threading.Event(), threading.Event()
        slow.routes["/index.yaml"] = lambda request: (is_hanging.set(), may_go_on.wait(60)) and (503, {}, b"")
        eventually(is_hanging.is_set)

        offer(quick, chart(version="1.1.0"), version="1.1.0")
        eventually(lambda: server.api.get("/charts", repository="quick")["items"][0]["version"] == "1.1.0")
        assert server.api.get("/repositories/a-slow")["status"] == "ready"  # not even timed out yet

        may_go_on.set()
        assert "503" in server.api.wait_for("/repositories/a-slow", status="stale", chart_count=1)["error"]
        for name in ("a-slow", "quick"):
            assert server.api.http.delete(f"/repositories/{name}").status_code == 204


def test_only_uploads_may_exceed_the_limit_on_a_request(server):
    http, large = server.api.http, chart("large", files={"blob": random.Random(1).randbytes(4_500_000)})

    assert http.post("/charts/uploads", content=large).status_code == 201
    assert http.post("/charts/uploads", files={"archive": large}).status_code == 201
    assert "limit of 4 MiB" in http.post("/repositories", content=large).json()["detail"]
    for size in ((20 << 20) + 1, 21 << 20):
        assert "limit of 20 MiB" in http.post("/charts/uploads", content=bytes(size)).json()["detail"]
    refusal = http.post(f"{server.url}charts/uploads", content=bytes(21 << 20))
    assert (refusal.status_code, refusal.headers["content-type"]) == (413, "text/html; charset=utf-8")


def test_an_admin_adds_a_repository_reads_a_chart_and_uploads_another(server, visit, tmp_path):
    page = visit(server)
    with ChartRepository(tmp_path / "site", LOGIN) as site:
        site.publish({**SHOP, "README.md": "# The shop\n\n| Key |\n|--:|\n| `greeting` |"}, "1.0.0+a")
        link(page, "Repositories").click()
        link(page, "Add repository…").click()
        for label, text in (("Name", "Main"), ("Address", site.url), ("User name", USERNAME)):
            page.get_by_role("textbox", name=label).first.fill(text)
        button(page, "Add repository").click()
        expect(page.get_by_role("alert")).to_contain_text("lower-case")
        page.locator("[name=name]").fill("main")
        button(page, "Add repository").click()
        expect(page.get_by_text("Check the credentials")).to_be_visible()
        page.get_by_label("Password or token").fill(PASSWORD)
        button(page, "Save").click()
        link(page, "main").click()
        button(page, "Save").click()  # with the password left empty
        expect(page.locator("#repository-main")).to_contain_text("ready")

        with without_reload(page, "/charts"):
            page.get_by_label("Search").fill("sells")
            site.publish(SHOP, "1.1.0")
            expect(page.locator("tbody")).to_contain_text("1.1.0")
        link(page, "shop").click()
        expect(page.locator("#chart-values")).to_contain_text("greeting: hello")
        page.get_by_label("Version").select_option("1.0.0+a")
        expect(page.get_by_role("heading", name="The shop")).to_be_visible()
        expect(link(page, "Install…")).to_have_attribute("href", "/releases/install?chart=main/shop&version=1.0.0%2Ba")

    page.goto("/charts/uploads")
    for content, answer in ((b"text", "is not a chart archive"), (chart("mine"), "mine 1.0.0 is uploaded")):
        page.get_by_label("Archive").set_input_files(
            {"name": "a.tgz", "mimeType": "application/gzip", "buffer": content}
        )
        button(page, "Upload").click()
        expect(page.get_by_text(answer)).to_be_visible()
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Delete").click()
    expect(page.get_by_text("mine 1.0.0 is deleted")).to_be_visible()
    page.goto("/repositories/main")
    button(page, "Remove").click()
    expect(page.get_by_text("No repositories")).to_be_visible()
