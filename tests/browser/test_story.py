"""The demo, used as the README tells it."""

import json
import os
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.support import button, link, without_reload
from tests.support.cluster import Cluster
from tests.support.files import write_files
from tests.support.server import REPOSITORY
from tests.support.waiting import eventually

ENABLED = ("credentials", "backups", "gateway", "status-page")


@pytest.fixture(scope="module")
def demo(browser, serve_for_module, tmp_path_factory):
    """What `make demo` runs, on a copy of the examples, without the ClickHouse servers and the second cluster."""
    examples = tmp_path_factory.mktemp("demo") / "examples"
    shutil.copytree(REPOSITORY / "examples", examples, ignore=shutil.ignore_patterns("installations", "stack"))
    server = serve_for_module("--sandbox", "--examples", examples)
    server.examples = examples
    server.cluster = Cluster(kubeconfig=server.folder / "data" / "sandbox" / "kubeconfig")
    return server


def configure(demo, **data):
    demo.cluster.kubectl("-n", "quarterdeck", "patch", "configmap", "addon-operator", "-p", json.dumps({"data": data}))


def preview_upgrade(page, edit):
    link(page, "Upgrade…").click()
    editor = page.get_by_label("New values")
    editor.fill(edit(editor.input_value()))
    button(page, "Preview").click()


def test_modules_converge_follow_the_config_map_and_fail_alone(demo, visit):
    page = visit(demo)
    with without_reload(page):
        for name in ENABLED:
            expect(page.locator(f"#node-{name}")).to_contain_text("ready")
        expect(page.locator("#node-tracing")).to_contain_text("disabled")
        expect(page.locator("#all-well")).to_be_visible()
    demo.cluster.kubectl("-n", "quarterdeck", "rollout", "status", "deployment/gateway", "--timeout=90s")

    with without_reload(page, "/releases/default/quarterdeck/gateway"):
        expect(page.locator("#revision")).to_have_text("Revision 1")
        configure(demo, gateway="replicas: 3")
        expect(page.locator("#revision-2")).to_contain_text("deployed")
        expect(page.locator("#revision-2")).to_contain_text("ConfigMap changed")

    hook = "modules/020-backups/hooks/check-bucket.py"
    sound = (demo.examples / hook).read_text()
    with without_reload(page, "/"):
        write_files(demo.examples, {hook: sound + 'sys.exit("<b>the tape is full</b>")\n'})
        expect(page.locator("#troubles")).to_contain_text("check-bucket.py exited with code 1: <b>the tape is full</b>")
        expect(page.locator("#modules-count")).to_have_text("1")
        configure(demo, tracingEnabled="true")
        expect(page.locator("#node-tracing")).to_contain_text("ready")
        expect(page.locator("#node-backups")).to_contain_text("failing")

    link(page, "Find the cause").click()
    expect(page.locator("#hooks")).to_contain_text("in beforeHelm")
    link(page, "See the log").click()
    expect(page.locator("#step-beforeHelm")).to_contain_text("Looking for the bucket harbour-backups")
    with without_reload(page, "/modules/backups"):
        write_files(demo.examples, {hook: sound})
        expect(page.locator("#status")).to_have_text("ready")
        expect(page.locator("#trouble")).to_have_count(0)


def test_a_release_from_the_helm_cli_is_upgraded_and_rolled_back(demo, visit):
    page = visit(demo)
    link(page, "Releases").click()
    page.get_by_label("Namespace").select_option("shop")
    expect(page.locator("tbody tr")).to_have_count(1)
    link(page, "storefront").click()

    preview_upgrade(page, lambda values: values + "broken: [")
    expect(page.locator("#plan")).to_contain_text("line 5, column 1")
    editor = page.get_by_label("New values")
    editor.fill(editor.input_value().replace("broken: [", "").replace("Winter sale", "Spring sale ⚓"))
    button(page, "Preview").click()
    expect(page.locator("#plan .added").first).to_contain_text("banner: Spring sale ⚓")
    expect(page.locator("#plan")).to_contain_text("restarts its pods")
    assert "example-key-123" not in page.content()
    assert demo.cluster.history("shop", "storefront") == [(1, "superseded"), (2, "deployed")]

    button(page, "Upgrade").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    assert demo.cluster.config_map("shop", "storefront") == {"index.html": "Spring sale ⚓"}
    assert "example-key-123" in demo.cluster.helm("get", "values", "storefront", "-n", "shop")

    link(page, "release shop/storefront").click()
    link(page, "Roll back…").click()
    expect(page.locator(".removed").first).to_contain_text("Spring sale")
    button(page, "Roll back to revision 2").click()
    expect(page.locator("#state")).to_have_text("succeeded")
    assert demo.cluster.config_map("shop", "storefront") == {"index.html": "Winter sale"}

    page.goto("/releases/default/shop/storefront")
    history = demo.cluster.history("shop", "storefront")
    assert history == [(1, "superseded"), (2, "superseded"), (3, "superseded"), (4, "deployed")]
    for revision, status in history:
        expect(page.locator(f"#revision-{revision} .badge")).to_have_text(status)


def test_an_upgrade_finishes_after_its_worker_is_killed(demo, visit, tmp_path):
    gated = """
        {{- if .Values.migrate }}
        apiVersion: batch/v1
        kind: Job
        metadata:
          name: migrate
          annotations: {helm.sh/hook: pre-upgrade}
        spec:
          suspend: {{ empty (lookup "v1" "ConfigMap" .Release.Namespace "go-ahead") }}
          template:
            spec:
              restartPolicy: Never
              containers: [{name: main, image: sandbox.test/busybox:1, command: ["true"]}]
        {{- end }}
    """
    write_files(tmp_path, {"Chart.yaml": "{apiVersion: v2, name: ledger, version: 1.0.0}", "templates/job.yaml": gated})
    demo.cluster.helm("install", "ledger", tmp_path, "-n", "default")
    page = visit(demo)
    link(page, "Releases").click()
    link(page, "ledger").click()
    preview_upgrade(page, lambda values: "migrate: true")
    button(page, "Upgrade").click()
    page.wait_for_url("**/operations/*")

    with without_reload(page):
        eventually(lambda: demo.cluster.api.find("/apis/batch/v1/namespaces/default/jobs/migrate"))
        assert demo.cluster.history("default", "ledger") == [(1, "deployed"), (2, "pending-upgrade")]
        demo.cluster.kubectl("create", "configmap", "go-ahead", "-n", "default")
        (worker,) = [
            each for each in demo.processes() if f":{each.pid}\n" in page.locator(".facts").inner_text() + "\n"
        ]
        worker.kill()
        expect(page.locator("#state")).to_have_text("succeeded", timeout=120_000)
        expect(page.locator("#step-apply")).to_contain_text("attempt 2")
    assert demo.cluster.history("default", "ledger") == [(1, "superseded"), (2, "failed"), (3, "deployed")]


def test_updates_leave_typing_alone_and_a_stale_plan_is_refused(demo, visit):
    page = visit(demo)
    page.goto("/releases/default/shop-staging/storefront")
    preview_upgrade(page, lambda values: "replicas: 2")
    expect(button(page, "Upgrade")).to_be_visible()
    editor = page.get_by_label("New values")
    editor.press("End")
    editor.press_sequentially("0")
    expect(button(page, "Upgrade")).to_have_count(0)
    editor.press("Backspace")
    button(page, "Preview").click()
    expect(button(page, "Upgrade")).to_be_visible()
    editor.focus()

    with without_reload(page):
        demo.cluster.helm("upgrade", "storefront", demo.examples / "charts/storefront", "-n", "shop-staging")
        expect(page.locator("#revision")).to_have_text("Revision 2")
        expect(editor).to_be_focused()
        expect(editor).to_have_value("replicas: 2")
        button(page, "Upgrade").click()
        expect(page.locator("#refusal")).to_contain_text("the release changed since the preview")


def test_a_page_catches_up_after_the_web_process_was_away(demo, visit):
    page = visit(demo)
    with without_reload(page, "/releases?q=latecomer"):
        expect(page.get_by_text("No release matches")).to_be_visible()
        (web,) = demo.processes("quarterdeck web")
        web.suspend()
        demo.cluster.helm("install", "latecomer", demo.examples / "charts/storefront", "-n", "kube-public")
        with suppress(psutil.NoSuchProcess):  # `serve` ends it too, after a while
            web.kill()
        expect(link(page, "latecomer")).to_be_visible()


def test_an_admin_adds_a_viewer_who_can_only_read(demo, visit):
    page = visit(demo)
    link(page, "People").click()
    page.get_by_label("Name").fill("on-call")
    button(page, "Add person").click()
    viewer = visit(demo, "On-Call", page.locator("#secret").inner_text())

    viewer.goto("/releases/default/shop/storefront/values")
    expect(viewer.locator(".code")).to_contain_text("apiKey: <secret:")
    for name in ("Upgrade…", "Reveal secrets", "People"):
        expect(link(viewer, name)).to_have_count(0)
    page.goto(viewer.url)
    link(page, "Reveal secrets").click()
    expect(page.locator(".code")).to_contain_text("apiKey: example-key-123")

    link(page, "People").click()
    row = page.get_by_role("row").filter(has_text="on-call")
    row.get_by_label("May log in").uncheck()
    button(row, "Save").click()
    expect(viewer.get_by_role("heading", name="Log in")).to_be_visible()


def test_the_theme_is_remembered_and_the_api_docs_load(demo, visit):
    page = visit(demo)
    light = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
    button(page, "Switch theme").click()
    page.reload()
    expect(page.locator("body")).not_to_have_css("background-color", light)

    link(page, "API docs").click()
    expect(page.get_by_text("Upgrade Release")).to_be_visible()


def test_a_preflight_finds_the_old_invoicing_chart(demo):
    eventually(lambda: demo.api.get("/releases", namespace="accounting")["count"] == 2)
    (found,) = demo.api.get("/clusters/default/preflight", kube_version="1.36", namespace="accounting")["items"]

    assert (found["name"], [each["source"] for each in found["findings"]]) == ("invoicing", ["kubeVersion"])
    assert "1.1.0" in str(found["newer_chart"])


def test_the_module_source_has_two_versions(demo):
    for version, keys in (("v1", {"harbour", "high"}), ("v2", {"harbour", "high", "low"})):
        demo.api.succeeded(demo.api.post("/module-sources/harbour/upgrade", {"version": version}))
        assert set(demo.cluster.config_map("quarterdeck", "tides")) == keys


def test_the_shell_file_points_ctl_at_the_demo(demo):
    script = ["bash", "-c", 'source "$0" && quarterdeck ctl releases', demo.folder / "data" / "sandbox.env"]
    ran = subprocess.run(script, env={**os.environ, "QUARTERDECK_TOKEN": "for-another"}, capture_output=True, text=True)

    assert "storefront" in ran.stdout, ran.stderr
    assert (demo.folder / "data" / "sandbox.token").stat().st_mode & 0o077 == 0
