"""Drift on the timeline, on a real API server."""

from releases_app.releases.observed.known_drift import MOST_REPEATS
from tests.releases_app.releases.observed.support import CHART, CONTAINER, PASSWORD, drifted, edit, live, path
from tests.releases_app.releases.support import Release
from tests.support.server import Api
from tests.support.waiting import eventually

WEB, SETTINGS = "deployments/web", "configmaps/settings"


def entries(shop):
    """Newest first."""
    return shop.api.get("/changes", kind="drift", namespace=shop.namespace)["items"]


def checked(shop):
    drifted(shop)
    return entries(shop)


def revert(entry):
    return f"/changes/{entry['id']}/revert"


def greet(shop, greeting):
    edit(shop, SETTINGS, ("replace", "/data/greeting", greeting))


def test_an_edit_is_recorded_once_and_again_after_a_repair(shop):
    shop.install(files=CHART)
    greet(shop, "ahoy")
    [entry] = checked(shop)
    assert (entry["title"], entry["by"]) == ("ConfigMap settings was edited at /data/greeting", "kubectl-edit")
    assert entry["at"][:19] == live(shop, SETTINGS)["metadata"]["managedFields"][-1]["time"][:19]
    assert "-  greeting: hello\n+  greeting: ahoy" in entry["diff"]
    edit(shop, SETTINGS, ("add", "/data/unclaimed", "one"))
    assert checked(shop) == [entry]
    assert shop.api.get(shop.path)["drifted"] == 1

    plan = shop.api.preview(revert(entry))
    assert (plan["kind"], plan["notes"], shop.greeting) == ("release.repair", [], "ahoy")
    shop.api.succeeded(shop.api.post(revert(entry), {"plan": plan["id"]}))
    assert (shop.greeting, shop.api.get(shop.path)["drifted"]) == ("hello", 0)
    assert "no longer there" in shop.api.post(revert(entry), {}, 409)["detail"]

    greet(shop, "ahoy")
    assert [(each["title"], each["can_revert"]) for each in checked(shop)] == [
        (entry["title"], True),
        (entry["title"], False),
    ]


def test_a_revert_says_what_else_it_undoes_and_leaves_other_objects(shop):
    shop.install(files=CHART)
    shop.cluster.kubectl("scale", "deployment/web", "--replicas=2", "-n", shop.namespace)
    [scaled] = checked(shop)
    edit(shop, WEB, ("replace", f"{CONTAINER}/image", "web:2"))
    edit(shop, "secrets/login", ("add", "/stringData", {"password": "edited-password"}))
    shop.cluster.api.delete(path(shop, SETTINGS))
    found = {each["title"].split()[0]: each for each in checked(shop) if each["id"] != scaled["id"]}

    assert (scaled["by"], found["Deployment"]["by"], found["ConfigMap"]["by"]) == ("kubectl", "kubectl-edit", "")
    assert "replicas: 1" not in found["Deployment"]["diff"]
    assert found["Secret"]["diff"].count("password: <secret:") == 2
    assert not [secret for secret in (PASSWORD, "edited-password") if secret in str(found)]
    assert f"other edits, at {CONTAINER}/image" in " ".join(shop.api.preview(revert(scaled))["notes"])
    assert "other edits, at /spec/replicas" in " ".join(shop.api.preview(revert(found["Deployment"]))["notes"])

    shop.api.succeeded(shop.api.post(revert(found["ConfigMap"]), {}))
    assert drifted(shop) == {"Deployment/web": "edited", "Secret/login": "edited"}
    shop.cluster.kubectl("scale", "deployment/web", "--replicas=1", "-n", shop.namespace)
    assert "other edits by now" in shop.api.post(revert(scaled), {}, 409)["detail"]
    assert {each["id"]: each["can_revert"] for each in checked(shop)} == {
        scaled["id"]: False,
        **{each["id"]: kind != "ConfigMap" for kind, each in found.items()},
    }


def test_autoscalers_changes_under_way_and_restless_controllers_do_not_flood_it(shop):
    shop.install(files=CHART)
    shop.cluster.kubectl("autoscale", "deployment/web", "--max=5", "-n", shop.namespace)
    shop.cluster.kubectl("scale", "deployment/web", "--replicas=3", "-n", shop.namespace)
    assert checked(shop) == []
    for number in range(MOST_REPEATS + 2):
        greet(shop, f"hello-{number}")
        drifted(shop)
    assert len(entries(shop)) == MOST_REPEATS

    shop.write_record(2, "pending-upgrade", shop.payload(1))
    edit(shop, WEB, ("replace", f"{CONTAINER}/image", "web:2"))
    shop.api.wait_for(shop.path, revision=2, drifted=0)
    assert [each["can_revert"] for each in checked(shop)] == [False] * MOST_REPEATS


def test_a_limited_persons_check_clears_nothing_that_it_cannot_read(shop, server):
    role = f"{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {shop.namespace}, "
    shop.install(files={**CHART, "templates/role.yaml": role + "labels: {team: blue}}}"})
    shop.cluster.kubectl("label", "clusterrole", shop.namespace, "team=red", "--overwrite")
    edit(shop, SETTINGS, ("remove", "/data/fixed"))
    assert len(checked(shop)) == 2
    token = server.command("token", shop.namespace, "--role", "operator", "--scope", f"default/{shop.namespace}")
    shop.api = Api(server.url, token.splitlines()[-1])

    greet(shop, "ahoy")
    found = {each["title"].split()[-1]: each for each in checked(shop)}

    assert [each["can_revert"] for each in found.values()] == [True] * 3
    assert "+  greeting: ahoy" in found["/data/greeting"]["diff"]
    assert "limited" in found["/metadata/labels/team"]["diff_error"]
    shop.cluster.kubectl("delete", "clusterrole", shop.namespace)


def test_the_background_check_finds_edits_and_remembers_them_over_a_restart(cluster, serve, namespace, tmp_path):
    environment = {"QUARTERDECK_NAMESPACES": namespace, "QUARTERDECK_DRIFT_INTERVAL": "200ms"}
    server = serve("--observe", KUBECONFIG=cluster.kubeconfig, QUARTERDECK_DRIFT_CHECKS_PER_MINUTE=300, **environment)
    shop = Release(cluster, server.api, namespace, tmp_path).install(files=CHART)
    greet(shop, "ahoy")
    eventually(lambda: entries(shop))

    server.stop()
    server.start()
    cluster.api.delete(path(shop, "services/web"))
    shop.api.wait_for(shop.path, drifted=2)
    assert [each["title"].split()[0] for each in entries(shop)] == ["Service", "ConfigMap"]
    greet(shop, "hello")
    shop.api.wait_for(shop.path, drifted=1)
    assert "Traceback" not in server.output
