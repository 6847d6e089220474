"""The dogus' pages and API, with real pods. The tests share one namespace, and each has dogus of its own."""

import pytest
from playwright.sync_api import expect

from tests.browser.support import button, link, without_reload
from tests.support import dogus
from tests.support.waiting import eventually

NAMESPACE = "pages"
HERE = f"/dogus/{NAMESPACE}"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with dogus.DoguRegistry(tmp_path_factory.mktemp("registry")) as registry:
        yield registry


@pytest.fixture(scope="module")
def publish(real_cluster, registry):
    def publish(name, version, needs=None, **fields):
        listed = [{"type": "dogu", "name": other, "version": wanted} for other, wanted in (needs or {}).items()]
        registry.publish(
            dogus.build(real_cluster, f"official/{name}", version, Dependencies=listed, HealthChecks=[], **fields)
        )

    return publish


@pytest.fixture(scope="module")
def server(real_cluster, registry, serve_for_module):
    real_cluster.api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    environment = {"QUARTERDECK_CONTROLLERS": "dogus", "QUARTERDECK_GATE_STABLE_FOR": "1s", **registry.environment}
    server = serve_for_module(KUBECONFIG=real_cluster.kubeconfig, **environment)
    eventually(lambda: real_cluster.api.find("/apis/k8s.cloudogu.com/v2/dogus"))
    yield server
    real_cluster.api.delete(f"/api/v1/namespaces/{NAMESPACE}")
    for dogu in real_cluster.api.items(path := f"/apis/k8s.cloudogu.com/v2/namespaces/{NAMESPACE}/dogus"):
        real_cluster.api.patch(f"{path}/{dogu['metadata']['name']}", {"metadata": {"finalizers": None}})


@pytest.fixture(scope="module")
def api(server, publish):
    """With db and shop installed at 1.0-1. The next shop needs the next db."""
    for version in ("1.0-1", "2.0-1", "3.0-1"):
        publish("db", version)
    publish("shop", "1.0-1", {"db": "<3"}, OptionalDependencies=["cache"])
    publish("shop", "2.0-1", {"db": ">=2"}, scripts={"upgrade-notification": "echo '<b>Back up</b> first'"})
    for name in ("db", "shop"):
        server.api.post("/dogus", {"namespace": NAMESPACE, "name": f"official/{name}", "version": "1.0-1"})
        eventually(lambda name=name: server.api.get(f"{HERE}/{name}"))
    server.api.wait_for(f"{HERE}/shop", state="installed", health="healthy", available_versions=["2.0-1", "1.0-1"])
    return server.api


def states(plan):
    return {each["name"]: each["state"] for each in plan["premises"] if each["state"] != "met"}


def test_a_viewer_reads_dogus_their_versions_and_their_dependencies(api, server):
    viewer = server.api_as("viewer")
    (db,) = viewer.get("/dogus", namespace=NAMESPACE, state="installed", q="OFFICIAL/d")["items"]
    assert (db["name"], db["installed_version"], db["target_version"]) == ("db", "1.0-1", "1.0-1")
    assert viewer.get(f"{HERE}/db/versions", offset=1)["items"] == [
        {"version": "2.0-1", "installed": False, "newer": True},
        {"version": "1.0-1", "installed": True, "newer": False},
    ]
    nodes = {n["name"]: n for n in viewer.get("/dependencies", kind="dogu")["items"] if n["namespace"] == NAMESPACE}
    assert [(need["name"], need["state"]) for need in nodes["shop"]["needs"]] == [("db", "met"), ("cache", "absent")]
    for action in ("upgrade", "delete", "retry"):
        viewer.preview(f"{HERE}/db/{action}", status=403)


def test_a_blocked_change_is_previewed_and_refused_and_only_an_admin_overrides(api, server):
    operator = server.api_as("operator")
    plan = operator.preview(f"{HERE}/db/upgrade")
    assert (plan["chart"], states(plan)) == ("official/db 3.0-1", {"dependants": "failed"})
    assert plan["unblocked_by"] == [{"name": "db", "version": "2.0-1"}, {"name": "shop", "version": "2.0-1"}]
    assert "first bring db to 2.0-1, then shop" in operator.post(f"{HERE}/db/upgrade", status=409)["detail"]
    assert "shop needs db" in operator.post(f"{HERE}/db/delete", status=409)["detail"]

    overridden = api.preview(f"{HERE}/db/delete", {"overrides": {"dependants": "It moves out"}})
    assert states(overridden) == {"dependants": "overridden"}
    operator.post(f"{HERE}/db/delete", {"plan": overridden["id"]}, 403)


def test_an_install_needs_only_its_plan(api, publish):
    publish("forum", "1.0-1")
    plan = api.preview("/dogus", {"namespace": NAMESPACE, "name": "official/forum"})

    assert api.preview("/dogus", {"plan": plan["id"]})["changes"] == plan["changes"]
    api.post("/dogus", {"plan": plan["id"], "name": "official/other"}, 409)
    assert "`name` are needed" in api.post("/dogus", {"namespace": NAMESPACE}, 422)["detail"]


def test_the_plan_of_an_install_has_the_warnings_of_the_cluster(api, publish, real_cluster):
    publish("board", "1.0-1")
    path, label = f"/api/v1/namespaces/{NAMESPACE}", "pod-security.kubernetes.io/warn"
    real_cluster.api.patch(path, {"metadata": {"labels": {label: "restricted"}}})
    request, warning = (
        {"namespace": NAMESPACE, "name": "official/board"},
        "The cluster warns: would violate PodSecurity",
    )
    eventually(lambda: warning in " ".join(api.preview("/dogus", request)["notes"]))
    real_cluster.api.patch(path, {"metadata": {"labels": {label: None}}})


def test_a_plan_supplies_what_is_left_out_and_refuses_what_differs(api):
    plan = api.preview(f"{HERE}/db/upgrade", {"version": " 2.0-1 "})
    assert api.preview(f"{HERE}/db/upgrade", {"plan": plan["id"]})["chart"] == "official/db 2.0-1"
    for action, body in [("upgrade", {"force": True}), ("delete", {})]:
        assert api.post(f"{HERE}/db/{action}", {"plan": plan["id"], **body}, 409)["type"].endswith("stale-plan")


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/dogus", {"namespace": NAMESPACE, "name": "ldap"}, 422, "not a dogu's name"),
        ("/dogus", {"namespace": NAMESPACE, "name": "official/ldap"}, 404, "registry has no"),
        ("/dogus", {"namespace": "No\0where", "name": "official/db"}, 422, "namespace"),
        ("/dogus", {"namespace": "nowhere", "name": "official/db"}, 404, "no namespace"),
        ("/dogus", {"namespace": "default", "name": "official/db", "volume_size": "lots"}, 422, "lots"),
        ("/dogus", {"namespace": NAMESPACE, "name": "official/db"}, 409, "already"),
        (f"{HERE}/db/upgrade", {"version": "v2"}, 422, "not a dogu version"),
        (f"{HERE}/db/upgrade", {"overrides": {"healthy": ""}}, 422, "takes a reason"),
        (f"{HERE}/db/delete", {"delete_volume": "no"}, 422, "delete_volume"),
        (f"{HERE}/db/retry", {}, 409, "nothing to retry"),
        (f"{HERE}/none/upgrade", {}, 404, "no dogu"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, path, body, status, cause):
    assert cause in api.post(path, body, status)["detail"]


def test_an_admin_overrides_a_premise_reads_the_notification_and_sees_the_violated_edge(api, server, visit):
    page, graph = visit(server), visit(server)
    link(page, "Dogus").click()
    page.locator("tr", has_text="official/shop").get_by_role("link", name="2.0-1").click()
    button(page, "Preview").click()
    expect(page.locator("[data-state=failed]")).to_contain_text("shop needs db >=2, but db is at 1.0-1.")
    expect(page.locator("#unblocking li")).to_have_text(["db to 2.0-1"])
    button(page, "Upgrade all the same").click()
    expect(page.locator("#refusal")).to_contain_text("Premise dependencies failed")

    with without_reload(graph, "/dependencies"):
        expect(graph.locator(f"#dogus-{NAMESPACE} .edge.met")).to_have_count(1)
        page.get_by_label("Reason to override dependencies").fill("Tried on staging")
        button(page, "Upgrade all the same").click()
        expect(page.locator("[data-state=overridden]")).to_contain_text("Tried on staging")
        page.goto(f"{HERE}/shop")
        expect(page.locator("#notification")).to_contain_text("<b>Back up</b> first")
        button(page, "I have read it: upgrade").click()
        expect(graph.locator(f"#dogus-{NAMESPACE} .edge.violated")).to_have_count(1)
    expect(graph.get_by_role("cell", name="shop needs db >=2, but db is at 1.0-1.")).to_be_visible()
    page.goto("/audit")
    expect(page.locator("tr", has_text="premise.override")).to_contain_text("dependencies: Tried on staging")


def test_a_failed_dogu_is_a_trouble_and_can_be_retried_and_deleted(server, real_cluster, publish, visit):
    page = visit(server)
    with without_reload(page):
        wanted = dogus.resource(dogus.descriptor("official/wiki", "1.0-1"), NAMESPACE)
        real_cluster.api.create(f"/apis/k8s.cloudogu.com/v2/namespaces/{NAMESPACE}/dogus", wanted)
        trouble = page.locator("#troubles li", has_text=f"{NAMESPACE}/wiki")
        expect(trouble).to_contain_text("The dogu registry has no official/wiki 1.0-1")
    link(trouble, "Find the cause").click()
    link(page, "Retry…").click()
    expect(page.get_by_role("alert")).to_contain_text("The dogu registry has no")

    publish("wiki", "1.0-1", Volumes=[dogus.DATA])
    page.reload()
    button(page, "Retry").click()
    server.api.wait_for(f"{HERE}/wiki", state="installed")

    page.goto(f"{HERE}/wiki/delete?delete_volume=on")
    expect(page.locator("#losses li")).to_contain_text("PersistentVolumeClaim wiki")
    button(page, "Delete and destroy the data").click()  # with no listener, its question is dismissed
    page.get_by_label("Delete its data volume too").uncheck()
    expect(page.locator("#losses")).to_have_count(0)
    button(page, "Delete").click()
    eventually(lambda: server.api.get(f"{HERE}/wiki", 404))
    claim = real_cluster.api.find(f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/wiki")
    assert "deletionTimestamp" not in claim["metadata"]


def test_the_install_form_keeps_what_was_typed_and_asks_for_the_newest_version(server, publish, visit):
    publish("blog", "1.0-2")
    page = visit(server)
    page.goto("/dogus/install")
    page.get_by_label("Namespace").fill(NAMESPACE)
    page.get_by_label("Dogu", exact=True).fill("official/blgo")
    button(page, "Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("no official/blgo")
    page.get_by_label("Dogu", exact=True).fill(" official/blog ")
    button(page, "Preview").click()
    button(page, "Install").click()
    server.api.wait_for(f"{HERE}/blog", target_version="1.0-2")
