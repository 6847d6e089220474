"""Losses, refusals, and what is held or not in force, as the pages show them."""

import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.support import button, link
from tests.modules_app.support import Platform, chart, enabled
from tests.project.controls.support import colleague
from tests.releases_app.releases.support import RAW, RELEASES, Release
from tests.support.stateful import claim, claims, listing, workload

SOUND, AILING = ({"raw": [workload(replicas=1, is_ready=is_ready)]} for is_ready in (True, False))
SCHEMA = {"type": "object", "properties": {"size": {"type": "integer"}, "name": {"type": "string"}}}


@pytest.fixture(scope="module")
def platform(browser, tmp_path_factory, cluster, serve_for_module):
    cluster.api.create("/api/v1/namespaces", {"metadata": {"name": "true-states"}})
    platform = Platform(tmp_path_factory.mktemp("tree"), cluster, "true-states", serve_for_module)
    platform.start(
        *map(chart, ("base", "needy", "kept", "commented")),
        *(chart(name, listing(f".Values.{name}.raw")) for name in ("store", "vault")),
        enabled("kept", "commented", "store", "vault"),
        {
            "modules/needy/module.yaml": "requires: [base]",
            "modules/commented/openapi/config-values.yaml": json.dumps(SCHEMA),
            "modules/store/values.yaml": json.dumps({"store": {"raw": [claim()]}}),
            "modules/vault/values.yaml": json.dumps({"vault": {"raw": [claim("vault")]}}),
        },
        QUARTERDECK_GATE_STABLE_FOR="0s",
    )
    platform.settle()
    yield platform
    cluster.api.delete("/api/v1/namespaces/true-states")


@pytest.fixture
def page(platform, visit):
    return visit(platform.server)


@pytest.fixture
def shop(platform, cluster, namespace, tmp_path):
    return Release(cluster, platform.api, namespace, tmp_path)


def trouble(page, title):
    page.goto("/")
    return page.locator("#troubles li").filter(has=page.locator(".title", has_text=title))


def test_a_loss_is_confirmed_and_a_refusal_accepted_by_name(page, shop):
    shop.install({"greeting": "moin", "raw": [claim(), workload()]}, RAW)
    page.goto(f"/releases/default/{shop.namespace}/shop/upgrade")
    page.get_by_label("New values").fill(json.dumps({"raw": [workload(selects="other")]}))
    button(page, "Preview").click()
    expect(page.locator("#refusals")).to_contain_text("field is immutable")
    expect(page.get_by_label("Accept the refusal of Deployment/app")).to_have_attribute("required", "")

    page.get_by_label("New values").fill(json.dumps({"raw": [workload()]}))
    button(page, "Preview").click()
    expect(page.locator("#losses")).to_contain_text("PersistentVolumeClaim data")
    page.once("dialog", lambda dialog: dialog.dismiss())
    button(page, "Upgrade and destroy the data").click()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Upgrade and destroy the data").click()

    expect(page.locator("#state")).to_have_text("succeeded")
    expect(page.locator("#losses")).to_contain_text("Data that it destroyed")
    assert (claims(shop.cluster, shop.namespace), len(shop.statuses())) == ([], 2)

    shop.apply("rollback", revision=1)
    for change in ("rollback?revision=2", "uninstall"):
        page.goto(f"/releases/default/{shop.namespace}/shop/{change}")
        expect(page.locator(".bad #losses, #losses.bad")).to_contain_text("PersistentVolumeClaim data")
        confirmed = page.get_by_role("button", name="and destroy the data")
        assert "PersistentVolumeClaim data" in confirmed.get_attribute("data-confirm")


def test_a_stale_plan_leads_back_to_what_was_typed(page, shop, platform):
    shop.install({"greeting": "moin", "raw": []}, RAW)
    typed = "# mine\ngreeting: <ahoy> & hello\npassword: Zq81-typed-Kx7\nraw: []\n"
    page.goto(f"/releases/default/{shop.namespace}/shop/upgrade")
    page.get_by_label("New values").fill(typed)
    button(page, "Preview").click()
    expect(button(page, "Upgrade")).to_be_visible()
    shop.apply()
    rule = shop.api.post("/approval-rules", {"scope": f"default/{shop.namespace}"}, 201)

    button(page, "Upgrade").click()
    button(page, "Preview again").click()
    expect(page.locator("#plan")).to_contain_text("against revision 2")
    button(page, "Upgrade").click()
    expect(page.locator("#state")).to_have_text("needs approval")
    operation = urlsplit(page.url).path
    shop.api.http.delete(f"/approval-rules/{rule['id']}")
    shop.apply()
    colleague(platform.server).post(f"{operation}/approve")

    expect(page.locator("#trouble")).to_contain_text("stale")
    link(page, "Back to what you typed").click()
    expect(page.get_by_label("New values")).to_have_value(typed)
    button(page, "Preview").click()
    expect(page.locator("#plan")).to_contain_text("against revision 3")


def test_undo_passes_over_a_revision_that_failed_its_gate_and_retry_is_not_offered(page, shop):
    shop.install(SOUND, RAW)
    shop.api.wait_for(shop.path, health="healthy")
    failed = shop.fail(values=AILING, timeout=1)
    shop.api.wait_for(shop.path, revision=3, status="deployed")

    page.goto(f"/operations/{failed['id']}")
    expect(page.locator("#trouble")).to_contain_text("Not healthy within 1 s")
    expect(button(page, "Retry")).to_have_count(0)
    page.goto("/")
    link(page.locator("#upgraded li").filter(has_text=f"{shop.namespace}/shop"), "Undo…").click()
    expect(button(page, "Roll back to revision 1")).to_be_visible()


def test_a_held_release_needs_attention_with_its_cause_and_its_choices(page, shop):
    shop.api.finished(shop.api.post(RELEASES, {**shop.offer(RAW), "values": AILING, "timeout": 1}))
    shop.api.wait_for(shop.path, held=True)

    held = trouble(page, f"{shop.namespace}/shop")

    expect(held).to_contain_text("held")
    expect(held).to_contain_text("Not healthy within 1 s")
    held.get_by_role("link").click()
    expect(page.locator("#held")).to_contain_text("Retry")


def test_modules_that_wait_or_are_not_applied_need_attention(page, platform):
    platform.configure(needyEnabled="true", keptMaintenance="NoResourceReconciliation", storeEnabled="false")
    platform.module("needy", "waiting")
    platform.module("store", "needs approval")
    platform.configure(kept="size: 2")
    platform.module("kept", "not applied")

    expect(trouble(page, "needy")).to_contain_text("requires base")
    expect(trouble(page, "kept")).to_contain_text("maintenance")
    expect(trouble(page, "store")).to_contain_text("PersistentVolumeClaim data")


def test_a_modules_loss_is_asked_once_and_goes_with_a_cancelled_save(page, platform):
    def save():
        asking = platform.api.post("/modules/vault/settings", {"values": {"raw": []}})
        return platform.api.wait_for(f"/operations/{asking['id']}", needs_approval=True)

    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"/operations/{save()['id']}")
    expect(page.locator("#losses")).to_contain_text("PersistentVolumeClaim vault")
    button(page, "Cancel").click()
    expect(page.locator("#state")).to_have_text("cancelled")
    platform.module("vault", "stopped")
    expect(trouble(page, "vault").locator(".question")).to_have_count(0)
    assert "vault" in claims(platform.cluster, platform.namespace)

    again = save()
    page.goto("/modules/vault")
    expect(page.locator(".question.bad")).to_have_count(1)
    button(trouble(page, "vault"), "Destroy the data and go on").click()

    expect(page.get_by_role("heading", name="Overview")).to_be_visible()
    platform.api.succeeded(again)
    assert "vault" not in claims(platform.cluster, platform.namespace)


def test_the_form_keeps_comments_and_order(page, platform):
    typed = "# why\nsize: 1  # small\nname: a\n"
    platform.api.succeeded(platform.api.post("/modules/commented/settings", {"values": typed}))
    page.goto("/modules/commented/settings")

    page.get_by_label("Size").fill("2")
    button(page, "Preview").click()
    button(page, "Save and apply").click()

    expect(page.locator("#state")).to_have_text("succeeded")
    assert platform.config["commented"] == typed.replace("1", "2")
