"""The installations' API and metrics: first from the mirror alone, then against the controller."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from project.clusters import access
from project.common import yaml
from project.kube.client import KubeClient
from releases_app.installations.models import Host, Installation
from releases_app.installations.service import queries
from releases_app.live_objects import pods
from tests.releases_app.installations.web.support import PASSWORD, manifest, serving
from tests.support.waiting import eventually

NAMESPACE = "hosts-api"
SHOP = f"/installations/{NAMESPACE}/shop"
HOST = f"{SHOP}/hosts/chi-shop-main-0-0"
CHANGES = ("reconcile", "restart", "stop", "start", "go-back", "delete")


@pytest.fixture
def mirror(db, settings):
    settings.CONTROLLERS = ["installations"]

    def add(name, namespace="data", shards=1, **fields):
        installation = Installation.objects.create(namespace=namespace, name=name, hosts_total=2 * shards, **fields)
        for position in range(2 * shards):
            shard, replica = divmod(position, 2)
            place = {"name": f"{shard}-{replica}", "cluster": "main", "shard": shard, "replica": replica}
            installation.hosts.create(stateful_set=f"chi-{name}-main-{shard}-{replica}", position=position, **place)
        return installation

    return add


def test_while_the_controller_is_off_old_rows_are_hidden_and_pages_say_how_to_turn_it_on(mirror, logged_in, settings):
    mirror("logs", state="aborted", reason="It went wrong.")
    client, marks = logged_in("operator"), ('href="/installations"', "It went wrong.")
    assert all(text in client.get("/").text for text in marks)
    settings.CONTROLLERS = []
    assert not any(text in client.get("/").text for text in marks)
    assert client.get("/api/v1/installations").json() == {"items": [], "count": 0}
    assert "clickhouse_operator" not in client.get("/metrics").text
    for path in ("", "/new", "/templates", "/data/logs", "/data/logs/delete"):
        assert "QUARTERDECK_CONTROLLERS" in client.get(f"/installations{path}").text


def test_the_list_is_filtered_and_paged_and_nothing_asks_once_for_each_row(
    mirror, with_token, logged_in, django_assert_max_num_queries
):
    for number in range(30):
        mirror(f"logs-{number:02}", state="completed", hosts_completed=2)
    mirror("big", "other", shards=50, state="paused", hosts_completed=7)
    api, client = with_token("viewer"), logged_in("viewer")

    def names(**query):
        return [each["name"] for each in api.get("/api/v1/installations", query).json()["items"]]

    assert names(state="paused") == names(namespace="other") == names(q=" BIG oth") == ["big"]
    assert names(limit=2, offset=10) == ["logs-10", "logs-11"]
    with django_assert_max_num_queries(5):
        assert len(names()) == 31
    with django_assert_max_num_queries(5):
        big = api.get("/api/v1/installations/other/big").json()
    assert (big["progress"], len(big["hosts"])) == ("7 of 100 hosts", 100)
    for path in ("/installations", "/installations/other/big"):
        with django_assert_max_num_queries(20):
            assert "7 of 100 hosts" in client.get(path).text


def test_the_overview_shows_what_needs_a_person_but_not_a_host_that_a_rollout_has_down(mirror, logged_in):
    for state in ("invalid", "aborted", "needs approval"):
        mirror(state[:5], state=state, reason=f"<Why {state}>")
    for state in ("completed", "rolling out"):
        mirror(state[:5], state=state, health="degraded", health_reason=f"<Why {state}>")
    page = logged_in("viewer").get("/").text
    assert all(f"&lt;Why {state}&gt;" in page for state in ("invalid", "aborted", "needs approval", "completed"))
    assert "Why rolling out" not in page


@pytest.mark.parametrize(
    ("state", "reason", "health", "trouble"),
    [
        ("paused", "Resume it.", "healthy", ("paused", "Resume it.")),
        ("suspended", "Take it out.", "degraded", ("suspended", "Take it out.")),
        ("completed", "Reconcile it.", "healthy", ("warning", "Reconcile it.")),
        ("stopped", "Reconcile it.", "", ("warning", "Reconcile it.")),
        ("completed", "Reconcile it.", "degraded", ("degraded", "It lags.")),
        ("completed", "", "healthy", None),
        ("stopped", "", "", None),
        ("rolling out", "1 of 2 hosts.", "degraded", None),
    ],
)
def test_what_is_not_in_force_is_a_trouble(mirror, state, reason, health, trouble):
    mirror("logs", state=state, reason=reason, health=health, health_reason="It lags.")
    assert [queries.trouble_of(each) for each in queries.troubled()] == ([trouble] if trouble else [])


def test_a_viewer_is_offered_no_change(mirror, logged_in):
    mirror("logs", state="invalid", can_go_back=True, has_unapplied_changes=True)
    here, viewer, operator = "/installations/data/logs", logged_in("viewer"), logged_in("operator")
    for word in ("edit", "reconcile", "restart", "stop", "go-back", "delete"):
        assert f"{here}/{word}" in operator.get(here).text
        assert f"{here}/{word}" not in viewer.get(here).text
        assert viewer.get(f"{here}/{word}").status_code == 403


def test_metrics_have_the_operators_names_and_count_what_is_missing_as_zero(mirror, with_token):
    counters = {"chi_reconciles_started": 3, "chi_reconciles_timings_sum": 4.5, "chi_reconciles_timings_count": 2}
    mirror("logs", state="completed", health="degraded", counters=counters)
    Host.objects.filter(name="0-1").update(health="healthy", lag=7, in_traffic=True)
    families = text_string_to_metric_families(with_token("viewer").get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if "chi" in sample.labels]
    assert {(sample.labels.pop("namespace"), sample.labels.pop("chi")) for sample in samples} == {("data", "logs")}
    found = {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}
    expected = {
        **{f"clickhouse_operator_{name}": value for name, value in counters.items()},
        "clickhouse_operator_chi": 1,
        "clickhouse_operator_host_reconciles_restarts": 0,
        "quarterdeck_installation_state completed": 1,
        "quarterdeck_installation_health degraded": 1,
        "quarterdeck_installation_host_health healthy chi-logs-main-0-1": 1,
        "quarterdeck_installation_host_lag_seconds chi-logs-main-0-1": 7,
        "quarterdeck_installation_host_in_traffic chi-logs-main-0-0": 0,
    }
    assert expected.items() <= found.items()
    assert "quarterdeck_installation_host_lag_seconds chi-logs-main-0-0" not in found


@pytest.fixture(scope="module")
def server(cluster, serve_for_module):
    """With `shop` rolled out. It takes a template, and has a secret in every place that a host's objects show."""
    shop = yaml.load_mapping(manifest("shop"), "shop")
    shop["spec"]["useTemplates"] = [{"name": "shared"}]
    shop["spec"]["configuration"]["users"]["writer/k8s_secret_password"] = "writer/password"
    shop["spec"]["configuration"]["clusters"][0] |= {
        "settings": {"s3/secret_access_key": "hunter2-of-the-cluster"},
        "files": {"mysql.xml": "<clickhouse><mysql><password>pw9z</password></mysql></clickhouse>"},
    }
    shared = {**shop, "kind": "ClickHouseInstallationTemplate", "metadata": {"name": "shared"}}
    shared["spec"] = {"configuration": {"users": {"guest/password": "hunter2-of-the-template"}}}
    with serving(cluster, serve_for_module, NAMESPACE) as server:
        secret = {"metadata": {"name": "writer"}, "stringData": {"password": "hunter2-of-the-secret"}}
        cluster.api.create(f"/api/v1/namespaces/{NAMESPACE}/secrets", secret)
        body = {"manifest": f"\ufeff{yaml.dump(shared)}---\n{yaml.dump(shop)}".replace("\n", "\r\n")}
        body["namespace"] = NAMESPACE
        server.first_plan = server.api.preview("/installations", body)
        assert server.api.get("/installations")["count"] == 0
        server.api.succeeded(server.api.post("/installations", {"plan": server.first_plan["id"]}))
        server.api.wait_for(SHOP, state="completed", health="healthy")
        yield server


def actions(plan):
    return {host["name"]: host["action"] for host in plan["hosts"]}


def has_no_secret(document):
    return not any(secret in str(document) for secret in ("horse", "hunter2", "pw9z"))


def test_an_applied_manifest_is_shown_with_its_hosts_and_their_objects(server):
    assert actions(server.first_plan) == {"0-0": "add", "0-1": "add"}
    assert server.first_plan["installation"] == {"namespace": NAMESPACE, "name": "shop"}
    viewer = server.api_as("viewer")
    shop = viewer.get(SHOP)
    assert (shop["status"], shop["progress"]) == ("Completed", "2 of 2 hosts")
    assert [(host["name"], host["in_traffic"]) for host in shop["hosts"]] == [("0-0", True), ("0-1", True)]
    assert viewer.get(f"{SHOP}/hosts", offset=1) == {"items": shop["hosts"][1:], "count": 2}
    host = viewer.get(HOST)
    kinds = ("Pod", "StatefulSet", "Service", "ConfigMap", "PersistentVolumeClaim")
    assert {each["kind"]: each["health"] for each in host["objects"]} == dict.fromkeys(kinds, "healthy")
    assert "Scheduled" in [event["reason"] for event in host["events"]]
    assert [each["metadata"]["name"] for each in viewer.get("/installation-templates")["items"]] == ["shared"]
    viewer.get(f"{SHOP}/hosts/chi-other-main-0-0", 404)
    viewer.get(f"{HOST}/logs", 404, container="other")
    viewer.get(f"{HOST}/logs", 422, tail=0)


def test_no_secret_reaches_a_viewer_and_a_masked_manifest_can_be_sent_back(server, cluster):
    pod = cluster.api.get(f"/api/v1/namespaces/{NAMESPACE}/pods/chi-shop-main-0-0-0")["metadata"]
    event = {"metadata": {"name": "leak"}, "reason": "Leak"}
    event["message"] = f"Tried {PASSWORD}, hunter2-of-the-template and hunter2-of-the-secret."
    event["involvedObject"] = {"kind": "Pod", **{field: pod[field] for field in ("name", "namespace", "uid")}}
    cluster.api.create(f"/api/v1/namespaces/{NAMESPACE}/events", event)
    viewer = server.api_as("viewer")
    shop, host = viewer.get(SHOP), viewer.get(HOST)
    assert "Tried <secret:" in str(host["events"])
    assert all(f"<{element}><secret:" in str(host["objects"]) for element in ("password", "secret_access_key"))
    operation = f"/operations/{shop['operation_id']}"
    for document in (shop, host, *map(viewer.get, (operation, f"{operation}/logs", "/installation-templates"))):
        assert has_no_secret(document), document
    plan = server.api.preview("/installations", {"manifest": shop["manifest"]})
    assert (set(actions(plan).values()), plan["values_diff"]) == ({"keep"}, "")


def test_a_log_is_masked(server, cluster, mirror, logged_in, monkeypatch):
    """A simulated pod prints nothing, so the text is put in."""
    [resource] = cluster.api.items(f"/apis/clickhouse.altinity.com/v1/namespaces/{NAMESPACE}/clickhouseinstallations")
    mirror("shop", NAMESPACE, manifest=resource)
    monkeypatch.setattr(access, "client", lambda name: KubeClient(str(cluster.kubeconfig)))
    text = f"<b>Denied</b> {PASSWORD} hunter2-of-the-cluster hunter2-of-the-template hunter2-of-the-secret\n"
    monkeypatch.setattr(pods, "log_of", lambda *_, **__: (text, False))
    viewer = logged_in("viewer")
    log, page = viewer.get(f"/api/v1{HOST}/logs").json(), viewer.get(f"{HOST}/logs").text
    assert (log["container"], log["log"].count("<secret:")) == ("clickhouse", 4)
    assert "&lt;b&gt;Denied" in page
    assert has_no_secret([log, page, viewer.get(f"{SHOP}/manifest").text, viewer.get(HOST).text])


def test_a_plan_has_the_warnings_that_the_cluster_gave_about_its_hosts(server, cluster):
    path, label = f"/api/v1/namespaces/{NAMESPACE}", "pod-security.kubernetes.io/warn"
    cluster.api.patch(path, {"metadata": {"labels": {label: "restricted"}}})
    warning = "The cluster warns: would violate PodSecurity"
    eventually(lambda: warning in " ".join(server.api.preview(f"{SHOP}/restart")["notes"]))
    cluster.api.patch(path, {"metadata": {"labels": {label: None}}})


def test_bad_requests_are_refused_with_their_cause(server):
    api, viewer = server.api, server.api_as("viewer")
    for body, cause in [
        ({}, "manifest"),
        ({"manifest": "a: [b"}, "line"),
        ({"manifest": {"kind": "Pod"}}, "ClickHouseInstallation"),
        ({"manifest": manifest("shop").replace("podTemplate: server", "podTemplate: absent")}, "podTemplate"),
    ]:
        assert cause in api.post("/installations", {**body, "namespace": NAMESPACE}, 422)["detail"]
    viewer.preview("/installations", {"manifest": manifest("shop")}, 403)
    for change in CHANGES:
        viewer.post(f"{SHOP}/{change}", None, 403)
        api.post(f"/installations/{NAMESPACE}/absent/{change}", None, 404)
    api.post(f"{SHOP}/stop", {"plan": api.preview(f"{SHOP}/restart")["id"]}, 409)
    assert api.get(SHOP)["state"] == "completed"


def test_it_is_stopped_started_and_deleted_with_its_volumes_kept(server, cluster):
    api, here = server.api, f"/installations/{NAMESPACE}/brief"
    api.succeeded(api.post("/installations", {"manifest": manifest("brief"), "namespace": NAMESPACE}))
    api.wait_for(here, state="completed")
    for change, action in [("reconcile", "keep"), ("restart", "restart")]:
        assert set(actions(api.preview(f"{here}/{change}")).values()) == {action}
    for change, state in [("stop", "stopped"), ("start", "completed")]:
        plan = api.preview(f"{here}/{change}")
        assert set(actions(plan).values()) == {change}
        api.succeeded(api.post(f"{here}/{change}", {"plan": plan["id"]}))
        api.wait_for(here, state=state)
    losses = [loss["name"] for loss in api.preview(f"{here}/delete")["losses"]]
    assert losses == ["data-chi-brief-main-0-0-0", "data-chi-brief-main-0-1-0"]
    operation = api.post(f"{here}/delete")
    api.wait_for(f"/operations/{operation['id']}", needs_approval=True)
    api.post(f"/operations/{operation['id']}/skip")
    api.succeeded(operation)
    eventually(lambda: api.get(here, 404))
    assert all(cluster.api.find(f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/{name}") for name in losses)
