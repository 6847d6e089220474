"""What changed in the last hour, and undoing it."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.browser import auditing
from tests.browser.support import button, link, without_reload
from tests.modules_app.support import Platform, chart, enabled
from tests.releases_app.installations.site import Site, manifest
from tests.releases_app.releases.support import RAW, Release
from tests.support.stateful import workload
from tests.support.waiting import eventually

SETTINGS = "# Agreed with the captain.\nspeed: 1\n"


@pytest.fixture
def platform(tmp_path, cluster, namespace, serve):
    platform = Platform(tmp_path, cluster, namespace, serve)
    platform.configure(gateway=SETTINGS)
    platform.start(
        chart("010-gateway"),
        enabled("gateway"),
        QUARTERDECK_NAMESPACES=namespace,
        QUARTERDECK_CONTROLLERS="installations",
        QUARTERDECK_CLICKHOUSE_SQL="off",
        QUARTERDECK_GATE_STABLE_FOR="0s",
        QUARTERDECK_DRIFT_INTERVAL="2s",
        QUARTERDECK_DRIFT_CHECKS_PER_MINUTE="120",
    )
    return platform


def entry(page, title):
    return page.locator(".entries > li").filter(has=page.get_by_role("link", name=re.compile(f"^{title}")))


def test_four_changes_from_outside_appear_and_are_reverted(platform, cluster, namespace, visit, tmp_path):
    shop = Release(cluster, platform.api, namespace, tmp_path).install({"greeting": "ahoy"})
    blog_chart = {name: RAW[name] for name in ("Chart.yaml", "templates/raw.yaml")}
    blog = Release(cluster, platform.api, namespace, tmp_path, "blog").install({"raw": [workload()]}, blog_chart)
    (site := Site(platform.server, cluster, namespace)).kubectl_apply(manifest(1, 1))
    site.reaches("Completed")
    platform.module("gateway")
    page, deployment = visit(platform.server), f"/apis/apps/v1/namespaces/{namespace}/deployments/app"
    link(page, "Timeline").click()

    with without_reload(page):
        page.get_by_label("Since").fill("1x")
        expect(page.get_by_role("alert")).to_contain_text("must be a duration")
        page.get_by_label("Since").fill("1h")
        page.get_by_label("By", exact=True).fill("outside")
        shop.upgrade_with_cli(greeting="avast")
        edit = json.dumps({"data": {"gateway": "speed: 9"}})
        cluster.kubectl("patch", "configmap", "addon-operator", "-n", namespace, "-p", edit)
        site.kubectl_apply(manifest(1, 1, image="server:2"))
        stuck = workload(replicas=1, is_ready=False)["spec"] | {"progressDeadlineSeconds": 1}
        cluster.kubectl("patch", "deployment", "app", "-n", namespace, "-p", json.dumps({"spec": stuck}))
        changes = {
            f"Upgrade {namespace}.shop": "+greeting: avast",
            "Change the settings of gateway": "+  speed: 9",
            "Changed templates": "server:2",
            "Deployment app was edited": "+  replicas: 1",
        }
        for title in changes:
            expect(entry(page, title)).to_have_count(1)
        expect(entry(page, "Deployment app was edited").locator(".turn")).to_contain_text("unhealthy")
        expect(page.locator(f'[id="lane-release:default/{namespace}/blog"] rect.bad')).to_be_visible()
        expect(page.get_by_label("By", exact=True)).to_be_focused()
    assert auditing.findings(page) == []
    site.reaches("Completed")
    platform.settle()

    page.set_viewport_size({"width": 1400, "height": 400})
    (reading := entry(page, "Change the settings of gateway")).evaluate("it => it.scrollIntoView()")
    place = reading.bounding_box()["y"]
    platform.configure(gatewayMaintenance="NoResourceReconciliation", **{"global": "{}"})
    expect(entry(page, "Start maintenance of gateway")).to_have_count(1)
    assert reading.bounding_box()["y"] == pytest.approx(place, abs=1)
    for each in platform.api.get("/changes", kind="module-settings", limit=2)["items"]:
        platform.api.succeeded(platform.api.post(f"/changes/{each['id']}/revert"))
    page.set_viewport_size({"width": 1400, "height": 900})

    for title, line in changes.items():
        page.goto("/changes?since=1h&by=outside")
        entry(page, title).locator(".title").click()
        expect(page.locator("#diff")).to_contain_text(line)
        link(page, "Revert…").click()
        button(page, "Revert").click()
        expect(page.locator("#state")).to_have_text("succeeded")

    assert shop.greeting == "ahoy"
    assert (platform.config, platform.rendered("gateway")["gateway"]) == ({"gateway": SETTINGS}, {"speed": 1})
    assert site.pod("0-0")["spec"]["containers"][0]["image"] == "server:1"
    assert cluster.api.get(deployment)["spec"]["replicas"] == 0
    blog.api.wait_for(blog.path, health="healthy")
    eventually(lambda: platform.api.get("/changes", by="admin", diffs=False)["count"] == 3)
