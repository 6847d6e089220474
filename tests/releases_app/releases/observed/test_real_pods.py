"""Logs and crash loops, which simulated pods do not have, and the pages that show them."""

import pytest
from playwright.sync_api import expect

from releases_app.live_objects.pods import MAX_LOG_BYTES
from tests.project.sandbox.support import BUSYBOX
from tests.releases_app.releases.observed.support import PASSWORD, edit, path
from tests.releases_app.releases.support import Release
from tests.support.waiting import eventually

TALK = "echo own $OWN and $OUTSIDE; echo '<b>bold</b>'; for n in $(seq 600); do echo tick $n; sleep 0.5; done"
CHART = {
    "Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
    "values.yaml": f"{{password: {PASSWORD}, image: '{BUSYBOX}'}}",
    "templates/all.yaml": """
        {apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {greeting: hello}}
        {{- range $name, $script := .Values.scripts }}
        ---
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: {{ $name }} }
        spec:
          selector: {matchLabels: {app: {{ $name }} }}
          template:
            metadata: {labels: {app: {{ $name }} }}
            spec:
              initContainers: [{name: prepare, image: {{ $.Values.image }}, command: [echo, prepared]}]
              containers:
                {{- if eq $name "crash" }}
                - {name: sound, image: {{ $.Values.image }}, command: [sh, -c, "trap exit TERM; sleep 600 & wait"]}
                {{- end }}
                - name: main
                  image: {{ $.Values.image }}
                  command: [sh, -c, {{ $script | toJson }}]
                  readinessProbe: {exec: {command: [test, {{ $name }}, "!=", crash]}, periodSeconds: 1}
                  env:
                    - {name: OWN, value: {{ $.Values.password }} }
                    - {name: OUTSIDE, valueFrom: {secretKeyRef: {name: outside, key: word}}}
        {{- end }}
    """,
    "templates/flood.yaml": """
        apiVersion: v1
        kind: Pod
        metadata: {name: flood, annotations: {helm.sh/hook: post-install}}
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: {{ .Values.image }}
              command: [sh, -c, "yes $(seq -s . 300) | head -n 2000; echo the end"]
    """,
}


@pytest.fixture(scope="module")
def real(serve_for_module, real_cluster):
    return serve_for_module(KUBECONFIG=real_cluster.kubeconfig)


@pytest.fixture(scope="module")
def shop(real, real_cluster, tmp_path_factory):
    release = Release(real_cluster, real.api, "default", tmp_path_factory.mktemp("chart"))
    real_cluster.api.create(
        path(release, "secrets"), {"metadata": {"name": "outside"}, "stringData": {"word": "not-helms"}}
    )
    yield release.install({"scripts": {"talk": TALK, "crash": "echo no database; exit 3"}}, CHART)
    real_cluster.helm("uninstall", "shop", "--namespace", "default")


def test_a_log_is_masked_and_can_be_chosen(shop, real):
    viewer, logs = real.api_as("viewer"), f"{shop.path}/resources/Deployment/talk/logs"
    eventually(lambda: "tick 2" in viewer.get(logs)["log"])

    first_line = viewer.get(logs)["log"].split("\n")[0]
    assert first_line.startswith("own <secret:") and first_line.count("<secret:") == 2
    assert viewer.get(logs, tail=1)["log"].count("\n") == 1
    assert viewer.get(logs, container="prepare")["log"] == "prepared\n"
    viewer.get(logs, 409, previous=True)


def test_a_hooks_long_log_keeps_its_end(shop):
    found = shop.api.get(f"{shop.path}/resources/Pod/flood/logs", tail=5000)
    assert found["truncated"] and MAX_LOG_BYTES - 2000 < len(found["log"]) <= MAX_LOG_BYTES
    assert found["log"].startswith("1.2.3.") and found["log"].endswith("the end\n")


def test_a_crash_loop_is_named_and_has_a_previous_log(shop):
    def reasons():
        return {each["name"]: each["reason"] for each in shop.api.get(f"{shop.path}/resources")["items"]}

    eventually(lambda: "exit code 3" in reasons()["crash"])
    eventually(
        lambda: shop.api.get(f"{shop.path}/resources/Deployment/crash/logs", previous=True)["log"] == "no database\n"
    )


def test_a_person_follows_a_log_and_repairs_drift(shop, real, visit):
    page, release = visit(real), "/releases/default/default/shop"
    page.goto(f"{release}/objects")
    page.get_by_role("link", name="talk").click()
    page.get_by_role("link", name="Logs").click()
    log = page.locator("#log")
    expect(log).to_contain_text("<b>bold</b>")
    expect(log).to_contain_text(f"tick {int(log.inner_text().split()[-1]) + 3}")
    page.get_by_label("Container").select_option("prepare")
    expect(log).to_have_text("prepared")

    for tab, text in (("hooks", "post-install"), ("compare", "one revision"), ("computed-values", "<secret:")):
        page.goto(f"{release}/{tab}")
        expect(page.locator("#content")).to_contain_text(text)

    edit(shop, "configmaps/settings", ("replace", "/data/greeting", "ahoy"))
    page.get_by_role("link", name="Drift").click()
    page.get_by_role("link", name="Repair only this").click()
    expect(page.locator(".removed")).to_contain_text("greeting: ahoy")
    page.get_by_role("button", name="Repair").click()
    expect(page.get_by_role("heading", name="Repair default/shop")).to_be_visible()
    eventually(lambda: shop.greeting == "hello")
