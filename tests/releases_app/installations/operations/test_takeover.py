"""Manifests in the manner of charts that ship an old Altinity operator, and what that operator leaves behind."""

from dataclasses import replace

import pytest

from project.common.trees import merge
from project.kube.status_fields import is_going
from releases_app.installations.desired.config import server_files
from releases_app.installations.desired.manifest.normalising import normalise
from releases_app.installations.desired.objects import building, networking
from tests.releases_app.installations.site import PREFIX, actions, manifest, pod_name
from tests.support.waiting import eventually

CLAIM, FROM_TEMPLATE = "PersistentVolumeClaim", f"data-{pod_name('0-0')}"
KEEPERS = "clickhouse-keeper.altinity.com"


def with_volume(claim="data", name="data", **spec):
    """The pod template lists a volume, by default under the claim template's name."""
    document = manifest(replicas=1, **spec)
    volume = {"name": name, "persistentVolumeClaim": {"claimName": claim}}
    document["spec"]["templates"]["podTemplates"][0]["spec"]["volumes"] = [volume]
    return document


def with_cluster_service(document):
    service = {"name": "main", "generateName": "clickhouse-db", "spec": {"ports": [{"name": "http", "port": 8123}]}}
    document["spec"]["templates"]["serviceTemplates"] = [service]
    document["spec"]["configuration"]["clusters"][0]["templates"] = {"clusterServiceTemplate": "main"}
    return document


def make_claim(site, name):
    spec = manifest()["spec"]["templates"]["volumeClaimTemplates"][0]["spec"]
    site.cluster.api.create(site.at(CLAIM), {"metadata": {"name": name}, "spec": spec})


def mounted(site):
    (volume,) = (each for each in site.pod("0-0")["spec"]["volumes"] if each["name"] == "data")
    return volume["persistentVolumeClaim"]["claimName"]


def leave_behind(site, document, *, volume_wins=False):
    """As operator 0.19 makes them, or as later ones do, where the volume wins over the claim template."""
    suspended = merge(document, {"spec": {"suspend": "yes"}})  # or the controller would be there first
    installation = normalise(site.kubectl_apply(suspended), [])
    host = replace(installation.hosts[0], own_claims=frozenset(["data"] * volume_wins))
    shared = server_files.shared(installation, {}, password="theirs", networks=["10.1.2.3"])
    for each in [
        *building.shared_config_maps(installation, shared.common, shared.users),
        *networking.services(installation),
        building.host_config_map(installation, host, server_files.of_host(installation, host)),
        networking.host_service(installation, host),
        building.stateful_set(installation, host),
    ]:
        site.cluster.api.create(site.at(each["kind"]), each)
    eventually(lambda: site.is_in_traffic("0-0"))
    site.settles()


@pytest.mark.parametrize("provisioner", ["StatefulSet", "Operator"])
def test_the_claim_is_made_and_a_cluster_may_have_the_installations_service_name(site, provisioner):
    document = with_cluster_service(with_volume(defaults={"storageManagement": {"provisioner": provisioner}}))
    site.roll_out(document)
    assert (mounted(site), list(site.uids(CLAIM))) == (FROM_TEMPLATE, [FROM_TEMPLATE])
    assert site.get("Service", "clickhouse-db")["spec"]["selector"][f"{PREFIX}cluster"] == "main"
    assert site.resource()["status"]["endpoint"] == f"clickhouse-db.{site.namespace}.svc.cluster.local"
    make_claim(site, "data")
    assert actions(site.preview(document)) == {"0-0": "keep"}


@pytest.mark.parametrize(("volume_wins", "claim"), [(False, FROM_TEMPLATE), (True, "data")])
def test_a_host_that_is_taken_over_stays_on_its_disk(site, volume_wins, claim):
    make_claim(site, "data")
    leave_behind(site, document := with_cluster_service(with_volume()), volume_wins=volume_wins)
    before = [site.uids(kind) for kind in ("Pod", CLAIM, "Service", "StatefulSet")]
    plan = site.preview(document)
    assert (plan["is_adoption"], plan["summary"]["restart"], plan["losses"]) == (True, 0, [])
    assert ("makes no claim" in str(plan["notes"])) == volume_wins
    site.roll_out(document)
    assert [site.uids(kind) for kind in ("Pod", CLAIM, "Service", "StatefulSet")] == before
    assert mounted(site) == claim


def test_a_pod_that_has_waited_in_vain_for_the_volumes_claim_gets_that_of_the_template(site):
    make_claim(site, "data")
    waiting = with_volume(holds=True)
    site.submit(waiting)
    site.is_holding("0-0")
    site.steer(site.operations()[0], "cancel")
    site.settles()
    site.cluster.api.delete(site.at(CLAIM, "data"))
    site.cluster.api.delete(site.at("Pod", pod_name("0-0")))
    eventually(lambda: not site.get(CLAIM, "data") and (pod := site.pod("0-0")) and not is_going(pod))
    operation = site.submit(waiting)
    eventually(lambda: site.held() and mounted(site) == FROM_TEMPLATE)
    site.release("0-0")
    site.api.succeeded(operation)


def test_a_claim_that_does_not_exist_costs_no_running_pod(site):
    (refusal,) = site.preview(with_volume("restored"))["refusals"]
    assert (refusal["reason"], refusal["name"]) == ("unmet", "chi-db-main-0-0")
    assert "remove the volume so that the claim template data is used" in refusal["message"]

    elsewhere = with_volume("archive", name="cold")
    plan = site.preview(elsewhere)
    assert not plan["refusals"] and "needs the claim archive, which does not exist" in plan["notes"][0]
    site.roll_out(manifest(replicas=1))
    assert "could not join. The volume cold needs the claim archive" in site.submit(elsewhere, 422)["detail"]
    make_claim(site, "archive")
    assert not site.preview(elsewhere)["refusals"]


def test_a_takeover_names_the_keepers_that_nothing_will_manage(site):
    leave_behind(site, document := manifest(replicas=1))
    assert "Keeper" not in str(site.preview(document)["notes"])

    api, plural = site.cluster.api, "clickhousekeeperinstallations"
    schema = {"openAPIV3Schema": {"type": "object"}}
    definition = {
        "group": KEEPERS,
        "scope": "Namespaced",
        "names": {"kind": "ClickHouseKeeperInstallation", "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    api.create(definitions, {"metadata": {"name": f"{plural}.{KEEPERS}"}, "spec": definition})
    try:
        eventually(lambda: api.find(f"/apis/{KEEPERS}/v1/{plural}"))
        for namespace, name in [(site.namespace, "ours"), ("default", "theirs")]:
            body = {"apiVersion": f"{KEEPERS}/v1", "kind": "ClickHouseKeeperInstallation", "metadata": {"name": name}}
            api.create(f"/apis/{KEEPERS}/v1/namespaces/{namespace}/{plural}", body)
        (note,) = (each for each in site.preview(document)["notes"] if "Keeper" in each)
        assert f"resources: ours in {site.namespace}, and 1 in other namespaces." in note
        site.roll_out(document)
        assert "Keeper" not in str(site.preview(document)["notes"])
    finally:
        api.delete(f"{definitions}/{plural}.{KEEPERS}")
