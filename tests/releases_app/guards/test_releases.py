"""Guarded Helm releases, with real pods."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.support import button
from tests.releases_app.releases.support import Release, archive_of
from tests.support.chart_servers import ChartRepository
from tests.support.server import Api
from tests.support.waiting import eventually

WEB = """
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: {{ .Release.Name }}-web}
    spec:
      replicas: {{ .Values.replicas }}
      selector: {matchLabels: {app: {{ .Release.Name }} }}
      template:
        metadata: {labels: {app: {{ .Release.Name }} }}
        spec:
          terminationGracePeriodSeconds: 0
          containers:
            - name: web
              image: sandbox.test/busybox:1
              command: [sh, -c, {{ .Values.run | quote }}]
              env: [{name: RUNNING, value: {{ .Chart.Version }} }]
              readinessProbe: {exec: {command: [test, -e, /ready]}, periodSeconds: 1}
"""
SERVES = "touch /ready; sleep 3600"
CRASHES = "echo cannot open the ledger; exit 3"
SAYS = '#!/bin/sh\necho "PHASE from $1 to $2 in $RUNNING"\n'
SCRIPTS = {
    "preUpgrade": {"script": "pre.sh"},
    "postUpgrade": {"script": "post.sh", "workload": "deployment/{release}-web"},
}


def chart(version, declaration=None, name="shop", replicas=1, **files):
    annotations = {"quarterdeck.io/upgrade": json.dumps(declaration)} if declaration else {}
    return {
        "Chart.yaml": json.dumps({"apiVersion": "v2", "name": name, "version": version, "annotations": annotations}),
        "values.yaml": json.dumps({"run": SERVES, "replicas": replicas}),
        "templates/web.yaml": WEB,
        **{f"{phase}.sh": files.get(phase, SAYS.replace("PHASE", phase)) for phase in ("pre", "post")},
    }


@pytest.fixture(scope="module")
def server(real_cluster, serve_for_module):
    return serve_for_module(KUBECONFIG=real_cluster.kubeconfig, QUARTERDECK_GATE_TIMEOUT="60s")


@pytest.fixture
def site(tmp_path):
    with ChartRepository(tmp_path / "site") as site:
        yield site


@pytest.fixture
def release(real_cluster, server, tmp_path):
    """Installs a chart with the Helm CLI, in a namespace that the test's releases share."""
    namespace = real_cluster.api.create("/api/v1/namespaces", {"metadata": {"generateName": "guarded-"}})["metadata"][
        "name"
    ]

    def install(name, files, values=None, health="healthy"):
        installed = Release(real_cluster, server.api, namespace, tmp_path, name).install(values, files)
        server.api.wait_for(installed.path, health=health)
        return installed

    yield install
    real_cluster.api.delete(f"/api/v1/namespaces/{namespace}")


def logs(shop, operation):
    answer = shop.api.get(f"/operations/{operation['id']}/logs")
    return {step["name"]: step["log"] for step in answer["items"]}


def states(plan):
    return {premise["name"]: premise["state"] for premise in plan["premises"] if premise["state"] != "met"}


def running(shop):
    pods = shop.cluster.api.items(f"/api/v1/namespaces/{shop.namespace}/pods", {"labelSelector": f"app={shop.name}"})
    return {pod["metadata"]["uid"]: pod["spec"]["containers"][0]["env"][0]["value"] for pod in pods}


def test_scripts_of_the_new_chart_run_in_the_old_and_the_new_pod_in_order(release, site):
    shop = release("shop", chart("1.0.0"))
    # The new pod is not ready until its script has run.
    address = site.publish(chart("2.0.0", SCRIPTS, post=SAYS.replace("PHASE", "post") + "touch /ready\n"))
    plan = shop.preview(chart=address, values={"run": "sleep 3600"})
    assert ([script["phase"] for script in plan["guard"]["scripts"]], plan["guard"]["on_failure"]) == (
        ["pre-upgrade", "post-upgrade"],
        "hold",
    )

    operation = shop.apply(plan=plan["id"])

    assert "pre from 1.0.0 to 2.0.0 in 1.0.0" in logs(shop, operation)["pre-upgrade"]
    assert "post from 1.0.0 to 2.0.0 in 2.0.0" in logs(shop, operation)["post-upgrade"]
    events = shop.cluster.api.items(
        f"/api/v1/namespaces/{shop.namespace}/events", {"fieldSelector": "reason=Upgrading"}
    )
    in_order = sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))
    assert [event["message"].partition(":")[0] for event in in_order] == [
        step["title"] for step in operation["steps"][:-1]
    ]
    assert shop.preview()["guard"]["scripts"] == []


def test_a_failing_pre_upgrade_script_leaves_the_old_version_running_and_reported(release, site):
    shop = release("shop", chart("1.0.0"))
    before = running(shop)

    failed = shop.fail(chart=site.publish(chart("2.0.0", SCRIPTS, pre="#!/bin/sh\necho the disk is full\nexit 4\n")))

    assert "version 1.0.0 keeps running" in failed["error"]
    assert "the disk is full" in logs(shop, failed)["pre-upgrade"]
    assert (running(shop), shop.statuses(), shop.api.get(shop.path)["chart_version"]) == (before, ["deployed"], "1.0.0")


def test_a_crashing_release_is_rolled_back_unattended_even_if_quarterdeck_is_killed_at_the_gate(release, server):
    shop = release("shop", chart("1.0.0"))
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {timeout: 6s}"}, 200)
    operation = shop.request(values={"run": CRASHES})
    eventually(lambda: "Not ready yet" in shop.api.get(f"/operations/{operation['id']}")["reason"])
    server.kill()
    server.start()

    failed = shop.api.finished(operation)

    assert (failed["state"], failed["steps"][-1]["note"]) == ("failed", "Rolled back to revision 1, as revision 3.")
    assert "Not healthy within 6 s. Deployment shop-web" in failed["error"]
    assert "cannot open the ledger" in logs(shop, failed)["gate"]
    described = f"Rollback to 1 by Quarterdeck, to undo its operation {failed['id']}"
    shop.api.wait_for(shop.path, revision=3, status="deployed", health="healthy", description=described)
    assert "was rolled back" in shop.api.post(f"/operations/{failed['id']}/retry", status=409)["detail"]
    assert shop.statuses() == ["superseded", "superseded", "deployed"]


def test_a_pod_that_is_ready_only_briefly_does_not_pass(release):
    shop = release("shop", chart("1.0.0"))
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {timeout: 5s, stableFor: 30s, onFailure: hold}"}, 200)

    failed = shop.fail(values={"run": "touch /ready; sleep 4; exit 1"})

    assert "is held as it is" in failed["error"]
    shop.api.post(f"{shop.path}/guard", {"settings": ""}, 200)
    assert "never passed its gate" in shop.preview()["guard"]["because"]
    assert shop.statuses() == ["superseded", "deployed"]


def test_after_a_script_a_failure_is_held_and_the_old_version_stays_installed_until_the_fix(release, site):
    shop = release("shop", chart("1.0.0"))
    declared = {"preUpgrade": SCRIPTS["preUpgrade"], "gate": {"timeout": "3s"}}

    failed = shop.fail(chart=site.publish(chart("2.0.0", declared)), values={"run": CRASHES})

    assert "a script may have migrated data" in failed["error"]
    assert shop.statuses() == ["superseded", "deployed"]
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {timeout: 60s}"}, 200)
    assert shop.preview()["guard"]["installed_version"] == "1.0.0"
    fixed = shop.apply(values={}, overrides={"healthy": "This is the fix."})
    assert "pre from" not in logs(shop, fixed)["pre-upgrade"]
    assert shop.preview()["guard"]["installed_version"] == "2.0.0"


def test_a_rollback_does_not_wait_for_the_gate_and_no_premise_stops_it(release):
    shop = release("shop", chart("1.0.0", {"dependencies": [{"name": "cache", "optional": True}]}))
    upgrade = shop.request(values={"run": CRASHES})
    eventually(lambda: "Not ready yet" in shop.api.get(f"/operations/{upgrade['id']}")["reason"])

    shop.apply("rollback")

    assert "to make way for operation" in shop.api.finished(upgrade)["error"]
    assert shop.statuses() == ["superseded", "superseded", "deployed"]


def test_without_declarations_a_downgrade_of_an_unhealthy_release_only_warns(release, site):
    shop = release("shop", chart("2.0.0"), {"run": CRASHES}, health="progressing")
    fix = {"chart": site.publish(chart("1.0.0")), "values": {}}

    assert states(shop.preview(**fix)) == {"no-downgrade": "warning", "healthy": "warning"}
    assert "Despite a warning: no-downgrade, healthy" in shop.apply(**fix)["steps"][0]["note"]


def test_dependencies_block_name_the_way_out_and_yield_once_to_an_admin(release, site, server):
    def needing(version, constraint):
        return chart(version, {"dependencies": [{"name": "db", "version": constraint}]}, replicas=0)

    site.publish(chart("1.0.0", name="db", replicas=0), "1.0.0", "1.5.0", "2.0.0")
    site.publish(needing("2.0.0", "^1.5"))
    db, shop = release("db", chart("1.0.0", name="db", replicas=0)), release("shop", needing("1.0.0", "^1"))
    shop.api.post("/repositories", {"name": shop.namespace, **site.settings}, 201)
    newer, database = {"chart": f"{shop.namespace}/shop", "version": "2.0.0"}, f"{shop.namespace}/db"

    plan = shop.preview(**newer)
    assert (states(plan), plan["unblocked_by"]) == (
        {"dependencies": "failed"},
        [{"name": database, "version": "1.5.0"}],
    )
    assert f"first bring {database} to 1.5.0" in shop.fail(**newer)["error"]
    assert f"{shop.namespace}/shop" in db.fail(chart=database, version="2.0.0")["error"]
    assert f"{shop.namespace}/shop" in db.fail("uninstall")["error"]
    assert (shop.statuses(), db.statuses()) == (["deployed"], ["deployed"])
    assert [link["name"] for link in db.api.get(f"{db.path}/guard")["dependants"]] == [f"{shop.namespace}/shop"]

    overrides = {"dependencies": "The new tables are not used yet."}
    server.api_as("operator").post(f"{shop.path}/upgrade", {**newer, "overrides": overrides}, 403)
    server.api_as("operator").post(f"{shop.path}/guard", {"settings": "dependencies: []"}, 403)
    assert "takes a reason" in shop.request(status=422, overrides={"dependencies": " "})["detail"]
    shop.apply(plan=plan["id"], overrides=overrides)
    assert states(shop.preview()) == {"dependencies": "failed"}
    db.apply(chart=database, version="1.5.0")
    assert states(shop.preview()) == {}
    assert states(shop.preview(chart=site.publish(needing("0.9.0", "^1")))) == {"no-downgrade": "failed"}


def test_a_rolled_back_stateful_set_gets_its_pod_back(release):
    files = {**chart("1.0.0"), "templates/web.yaml": WEB.replace("kind: Deployment", "kind: StatefulSet")}
    shop = release("shop", files)
    shop.api.post(f"{shop.path}/guard", {"settings": "gate: {timeout: 5s}"}, 200)

    failed = shop.fail(values={"run": CRASHES})

    assert "Deleted the pod shop-web-0" in logs(shop, failed)["unlock"]
    assert shop.api.wait_for(shop.path, revision=3, health="healthy")


def test_an_unknown_outcome_outlasts_other_revisions_and_holds_up_no_rollback(release, site):
    shop = release("shop", chart("1.0.0"))
    address = site.publish(chart("2.0.0", SCRIPTS, pre="#!/bin/sh\necho begun\nsleep 600\n"))
    first = shop.request(chart=address)
    eventually(lambda: "begun" in logs(shop, first)["pre-upgrade"])
    shop.api.finished(shop.api.post(f"/operations/{first['id']}/cancel"))
    shop.apply(values={"other": 1})

    second = shop.request(chart=address)

    assert "outcome is unknown" in shop.api.wait_for(f"/operations/{second['id']}", needs_approval=True)["reason"]
    shop.apply("rollback")
    assert "to make way" in shop.api.finished(second)["error"]
    assert "Running pre.sh" in logs(shop, first)["pre-upgrade"]
    assert "Running pre.sh" not in logs(shop, second)["pre-upgrade"]


def test_neither_a_script_without_a_pod_nor_an_installed_typo_locks_out_a_fix(release, site, server, visit):
    shop = release("shop", chart("1.0.0", {"gate": {"timout": "1m"}}, replicas=0))
    assert "'timout'" in shop.preview()["notes"][0]

    fix = shop.request(chart=site.publish(chart("2.0.0", {"preUpgrade": SCRIPTS["preUpgrade"]}, replicas=0)))

    assert "scaled to zero" in shop.api.wait_for(f"/operations/{fix['id']}", needs_approval=True)["reason"]
    page = visit(server)
    page.goto(f"/releases/default/{shop.namespace}/shop")
    expect(page.locator(".question.warn button")).to_have_text(["Try the script", "Skip the script", "Cancel"])
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Skip the script").click()
    notes = {step["name"]: step["note"] for step in shop.api.succeeded(fix)["steps"]}
    assert notes["pre-upgrade"] == "admin chose to go on without it."


def test_a_limited_persons_scripts_and_rollback_have_only_the_namespaces_rights(release, server, real_cluster):
    shop = release("shop", chart("1.0.0"))
    declared = {"preUpgrade": SCRIPTS["preUpgrade"], "gate": {"timeout": "1s", "onFailure": "rollback"}}
    archive = archive_of(chart("2.0.0", declared))
    server.api.http.post("/charts/uploads", content=archive, headers={"Content-Type": "application/gzip"})
    printed = server.command("token", "team", "--role=operator", f"--scope=default/{shop.namespace}")
    shop.api = Api(server.url, printed.splitlines()[-1])

    def bind(name, role):
        subject = f"--serviceaccount={shop.namespace}:quarterdeck-deployer"
        real_cluster.kubectl("-n", shop.namespace, "create", "rolebinding", name, role, subject)

    kinds = "--resource=secrets,configmaps,pods,deployments,replicasets"
    real_cluster.kubectl("-n", shop.namespace, "create", "role", "no-exec", "--verb=*", kinds)
    bind("quarterdeck-deployer", "--role=no-exec")
    refused = shop.fail(chart="uploads/shop", values={"run": CRASHES})
    assert 'quarterdeck-deployer" cannot' in refused["error"] and "pods/exec" in refused["error"]

    bind("all", "--clusterrole=admin")
    may_exec = ("auth", "can-i", "create", "pods", "--subresource=exec", "-n", shop.namespace)
    eventually(
        lambda: real_cluster.kubectl(*may_exec, f"--as=system:serviceaccount:{shop.namespace}:quarterdeck-deployer")
    )
    failed = shop.fail(chart="uploads/shop", values={"run": CRASHES})
    assert "pre from 1.0.0 to 2.0.0" in logs(shop, failed)["pre-upgrade"]
    assert failed["steps"][-1]["note"] == "Rolled back to revision 1, as revision 3."
