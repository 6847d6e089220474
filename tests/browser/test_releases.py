"""A release's life in the browser, with real pods."""

import json

import pytest
from playwright.sync_api import expect

from project.sandbox.containerd import BUSYBOX_IMAGE
from tests.browser.support import button, link
from tests.releases_app.releases.support import SHOP, Release
from tests.support.chart_servers import ChartRepository

CHART = {
    **SHOP,
    "README.md": "# The shop\n\nIt sells *rope*.",
    "values.schema.json": json.dumps({"properties": {"replicas": {"type": "integer"}}}),
    "templates/test.yaml": """
        apiVersion: v1
        kind: Pod
        metadata: {name: smoke, annotations: {helm.sh/hook: test}}
        spec:
          restartPolicy: Never
          containers:
            - name: smoke
              image: IMAGE
              command: [sh, -c, 'echo "it says {{ .Values.greeting }}"; test {{ .Values.greeting }} != broken']
    """,
}


@pytest.fixture(scope="module")
def server(real_cluster, serve_for_module):
    return serve_for_module(**real_cluster.environment)


@pytest.fixture(scope="module")
def site(server, tmp_path_factory):
    with ChartRepository(tmp_path_factory.mktemp("site")) as site:
        site.publish({name: text.replace("IMAGE", BUSYBOX_IMAGE) for name, text in CHART.items()}, "1.0.0", "1.1.0")
        server.api.post("/repositories", {"name": "team", **site.settings}, 201)
        yield site


def apply(page, verb, outcome="succeeded"):
    button(page, verb).click()
    expect(page.locator("#state")).to_have_text(outcome)


def test_a_release_is_installed_tested_upgraded_rolled_back_recovered_and_uninstalled(
    server, real_cluster, site, visit, tmp_path
):
    shop = Release(real_cluster, server.api, "chandlery", tmp_path)
    page, home = visit(server), "/releases/default/chandlery/shop"
    page.goto("/charts/team/shop?version=1.0.0")
    link(page, "Install…").click()
    expect(page.locator("#about")).to_contain_text("It sells rope.")
    page.get_by_label("Namespace").fill("chandlery")
    editor, wrong = page.get_by_label("Values", exact=True), page.locator(".editor .line.wrong")

    editor.fill("greeting: <b>ahoy</b>\n\treplicas: 0")
    expect(page.locator("#values-problems")).to_contain_text("Indent with spaces")
    expect(page.locator(".editor .key").first).to_have_text("greeting")
    expect(page.locator(".editor b")).to_have_count(0)
    slow_checks = []
    page.route("**/check-values", lambda route: slow_checks.append(route), times=1)
    with page.expect_request("**/check-values"):
        editor.fill("greeting: ahoy\nreplicas: none")
    expect(wrong).to_have_count(0)
    button(page, "Preview").click()
    expect(wrong).to_have_text("replicas: none")
    with page.expect_request_finished(lambda request: request.url.endswith("/check-values")):
        slow_checks[0].continue_()
    page.evaluate("new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
    expect(wrong).to_have_text("replicas: none")
    expect(page.locator("#values-problems")).to_contain_text("Line 2, column 1: got string, want integer")

    editor.fill("greeting: ahoy")
    button(page, "Preview").click()
    expect(page.locator("#plan")).to_contain_text("3 to create")
    apply(page, "Install")
    assert shop.greeting == "ahoy"

    page.goto(home)
    link(page, "Test…").click()
    apply(page, "Run the tests")
    expect(page.locator("#log-test")).to_contain_text("it says ahoy")

    real_cluster.kubectl("scale", "deployment/web", "--replicas=1", "--namespace=chandlery")
    page.goto(home)
    link(page, "team/shop 1.1.0").click()
    page.get_by_label("New values").fill("greeting: broken")
    button(page, "Preview").click()
    expect(page.locator("#refusals")).to_contain_text(".spec.replicas")
    expect(button(page, "Upgrade")).to_have_count(0)
    page.get_by_label("Force conflicts").check()
    button(page, "Preview").click()
    page.get_by_label("I have read the warnings").check()  # the pod that kubectl asked for has no image
    apply(page, "Upgrade")
    assert server.api.get(shop.path)["chart_version"] == "1.1.0"

    page.goto(f"{home}/test")
    apply(page, "Run the tests", "failed")
    expect(page.locator("#trouble")).to_contain_text("Failed: smoke")
    expect(page.locator("#log-test")).to_contain_text("it says broken")

    page.goto(home)
    shop.write_record(3, "pending-upgrade", shop.payload(2))
    link(page, "Recover…").click()
    apply(page, "Unlock")
    page.goto(f"{home}/rollback?revision=1")
    apply(page, "Roll back to revision 1")
    assert (shop.statuses(), shop.greeting) == (["superseded", "superseded", "failed", "deployed"], "ahoy")

    page.goto(home)
    link(page, "Uninstall…").click()
    with page.expect_navigation():
        page.get_by_label("Keep the history").check()
    apply(page, "Uninstall")
    assert (shop.statuses()[-1], shop.config_map()) == ("uninstalled", None)
    page.goto(home)
    link(page, "Erase history…").click()
    apply(page, "Erase the history")
    server.api.get(shop.path, 404)
