"""A promotion in Chromium, across two API servers."""

import pytest
from playwright.sync_api import expect

from project.sandbox.cluster import Sandbox
from tests.browser import auditing
from tests.browser.support import button, link
from tests.releases_app.stacks.support import Stack
from tests.support.cluster import Cluster
from tests.support.proxy import write_kubeconfig
from tests.support.waiting import eventually


@pytest.fixture
def shop(cluster, server, namespace, repository, tmp_path):
    """Helm has installed `web` in `default`, which is for staging, and in `eu`."""
    with Sandbox(tmp_path / "eu", "simulated") as sandbox:
        shop = Stack(server.api, namespace, {"default": cluster, "eu": Cluster(sandbox)})
        kubeconfig = write_kubeconfig(tmp_path / "eu.json", shop.clusters["eu"]).read_text()
        server.api.post("/clusters", {"name": "eu", "kubeconfig": kubeconfig, "labels": {"env": "prod"}}, 201)
        assert server.api.http.patch("/clusters/default", json={"labels": {"env": "staging"}}).is_success
        for name in shop.clusters:
            shop.helm("install", "web", repository.folder / "app-1.0.0.tgz", name, greeting=name)
        for name in shop.clusters:
            eventually(lambda name=name: server.api.get(f"/clusters/{name}/releases/{namespace}/web"))
        yield shop


def test_a_release_is_promoted_through_two_stages_and_back(shop, server, visit, receiver):
    server.api.post("/notifications", {"name": "chat", "url": receiver.url}, 201)
    page = visit(server)
    page.goto(f"/releases/default/{shop.name}/web")
    link(page, "Promote…").click()
    soak = page.get_by_role("group", name="Stage 1").get_by_label("Soak")
    soak.fill("soon")
    button(page, "Preview").click()
    expect(page.locator("#plan")).to_contain_text("“Soak” of stage 1: It must be a time")
    expect(soak).to_have_value("soon")

    soak.fill("1s")
    button(page, "Preview").click()
    expect(page.locator("#stages h2")).to_have_text(["staging", "prod"])
    expect(page.locator("#plans .added").first).to_contain_text("1.1.0")
    assert auditing.findings(page) == []
    button(page, "Start the promotion").click()
    expect(page.locator("#state")).to_have_text("needs approval")
    expect(page.locator("#stages [data-state]")).to_have_text(["passed", "needs approval"])
    assert (shop.settings("version"), auditing.findings(page)) == (["1.1.0", "1.0.0"], [])

    number = int(page.url.rpartition("/")[2])
    (told,) = eventually(lambda: receiver.messages)
    assert (told["event"], told["operation"]["id"]) == ("approval", number)
    assert f"/operations/{number}" in [each["url"] for each in server.api.get("/search", q="promote")["items"]]
    page.goto("/")
    expect(page.get_by_label(f"Question of operation {number}")).to_contain_text("Roll out to prod")
    page.go_back()

    button(page, "Roll out to prod").click()
    expect(page.locator("#stage-prod")).to_contain_text("Approved by admin")
    expect(page.locator("#state")).to_have_text("succeeded")
    assert (shop.settings("version"), shop.settings()) == (["1.1.0", "1.1.0"], ["default", "eu"])

    link(page, "Undo…").click()
    button(page, "Undo the rollout").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    assert shop.settings("version") == ["1.0.0", "1.0.0"]
    entries = server.api.get("/audit")["items"]
    actions = [each["action"] for each in reversed(entries) if each["target"] == f"promotion:{shop.name}/web"]
    assert actions == ["stack.rollout", "operation.approve", "stack.rollout"]
    assert {each["cluster"] for each in entries if each["target"].startswith("release:")} == {"default", "eu"}
