"""What the released code left waiting goes on with today's, on the same data folder and cluster."""

import json

import pytest

from tests.released.release import Site
from tests.releases_app.installations import site as installations
from tests.support.server import Api, Server
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def site(cluster, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("released"), cluster)
    site.environment |= {"QUARTERDECK_CONTROLLERS": "installations", "QUARTERDECK_CLICKHOUSE_SQL": "off"}
    try:
        with site.released_server() as released:
            site.set_up(released)
            site.hosts = installations.Site(released, cluster, site.namespaces.open)
            site.hosts.kubectl_apply(installations.manifest())
            site.leave_waiting()
            site.hosts.reaches("Completed")
            site.host_pods = {name: site.hosts.pod(name)["metadata"]["uid"] for name in ("0-0", "0-1")}
            site.newest = site.api.get("/operations")["items"][0]["id"]
        with Server(site.folder, environment=site.environment) as site.server:
            site.api, site.bob = (Api(site.server.url, site.tokens[name]) for name in ("admin", "bob"))
            site.hosts.server = site.server
            yield site
    finally:
        for name in vars(site.namespaces).values():
            cluster.api.delete(f"/api/v1/namespaces/{name}")


def current(site, name):
    """Its operation, or the one that took that one's place."""
    operation = site.api.get(f"/operations/{site.waiting[name]}")
    while operation["superseded_by_id"]:
        operation = site.api.get(f"/operations/{operation['superseded_by_id']}")
    return operation


def approve_to_the_end(site, name):
    """Today's code may have a question that the released one lacked."""

    def ended():
        if (operation := current(site, name))["needs_approval"]:
            site.bob.post(f"/operations/{operation['id']}/approve", wait=operation["wait_id"])
        assert operation["finished_at"], operation
        return operation

    operation = eventually(ended)
    assert operation["state"] == "succeeded", operation


def revisions(site, name):
    path = f"/api/v1/namespaces/{site.namespace_of(name)}/secrets"
    records = site.cluster.api.items(path, {"labelSelector": f"owner=helm,name={name}"})
    return [record["metadata"]["labels"]["status"] for record in records]


def test_a_module_keeps_its_patch_and_gets_no_revision_from_the_new_version(site):
    def has_run_again():
        runs = site.api.get("/operations", kind="module.run", target="module:gateway")["items"]
        return any(run["id"] > site.newest and run["state"] == "succeeded" for run in runs)

    eventually(has_run_again)

    assert site.api.get("/modules/gateway/values")["values"]["gateway"] == {"port": 8443}
    assert revisions(site, "gateway") == ["deployed"]
    assert site.api.get("/modules/gateway/drift")["items"] == []
    assert "heritage: addon-operator" in site.api.preview("/modules/gateway/run")["changes"][0]["diff"]


def test_running_hosts_get_todays_defaults_without_a_restart(site):
    hosts = site.hosts
    site.api.succeeded(
        eventually(lambda: next((each for each in hosts.operations() if each["id"] > site.newest), None))
    )
    hosts.settles()

    assert {name: hosts.pod(name)["metadata"]["uid"] for name in site.host_pods} == site.host_pods
    assert [each["metadata"]["generation"] for each in site.cluster.api.items(hosts.at("StatefulSet"))] == [1, 1]
    assert "access_management" not in str(hosts.get("ConfigMap", "chi-db-common-usersd")["data"])
    (owner,) = hosts.get("ConfigMap", "chi-db-deploy-confd-main-0-0")["metadata"]["ownerReferences"]
    assert owner["name"] == "data-chi-db-main-0-0-0"


@pytest.mark.parametrize(
    ("name", "greeting", "history"),
    [("uninstalled", None, []), ("shrunk", "ahoy", ["superseded", "deployed"]), ("archive", None, [])],
    ids=["an uninstall", "an upgrade", "a module removal that nobody asked for"],
)
def test_a_claim_stays_until_its_loss_is_approved(site, name, greeting, history):
    eventually(lambda: current(site, name)["needs_approval"])
    assert site.has_claim(name)
    assert revisions(site, name) == ["deployed"]

    approve_to_the_end(site, name)

    assert not site.has_claim(name)
    assert (site.greeting(name), revisions(site, name)) == (greeting, history)


def test_an_upgrade_passes_its_gate_without_being_applied_again(site):
    assert not current(site, "gated")["finished_at"]

    site.start_pods("gated")

    site.api.succeeded(current(site, "gated"))
    assert (site.greeting("gated"), revisions(site, "gated")) == ("ahoy", ["superseded", "deployed"])


def test_an_install_starts_once_its_freeze_is_lifted(site):
    assert "Stocktaking" in current(site, "frozen")["reason"]
    assert revisions(site, "frozen") == []

    assert site.api.http.delete(f"/freezes/{site.freeze['id']}").is_success

    site.api.succeeded(current(site, "frozen"))
    assert (site.greeting("frozen"), revisions(site, "frozen")) == ("ahoy", ["deployed"])


def test_an_upgrade_still_needs_a_second_person(site):
    assert site.api.http.post(f"/operations/{site.waiting['seconded']}/approve").is_client_error
    assert site.greeting("seconded") == "hello"

    approve_to_the_end(site, "seconded")

    assert (site.greeting("seconded"), revisions(site, "seconded")) == ("ahoy", ["superseded", "deployed"])


@pytest.mark.parametrize(
    ("name", "verb", "planned"),
    [("previewed", "upgrade", "ahoy"), ("dropped", "uninstall", None), ("gateway", "settings", "ahoy")],
)
def test_an_old_plan_is_applied_or_refused_as_stale(site, name, verb, planned):
    def greeting():
        data = site.cluster.config_map(site.namespace_of(name), name) or {}
        return (json.loads(data["values"]) if "values" in data else data).get("greeting")

    before, subject = greeting(), "/modules/gateway" if name == "gateway" else site.path(name)

    answer = site.api.http.post(f"{subject}/{verb}", json={"plan": site.plans[name]})

    if answer.status_code == 202:
        site.api.succeeded(answer.json())
        eventually(lambda: greeting() == planned)
    else:
        assert (answer.status_code, "stale" in answer.json()["type"], greeting()) == (409, True, before), answer.text


def test_a_registered_cluster_is_read_with_its_stored_credentials(site):
    manifest = site.api.get(f"/clusters/staging/releases/{site.namespaces.ruled}/seconded/manifest", revision=1)

    assert "greeting: hello" in json.dumps(manifest)
