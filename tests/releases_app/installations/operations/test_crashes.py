"""Quarterdeck dies, loses its database, or finds another operator's hosts."""

import shutil

import pytest

from project.common.trees import merge
from releases_app.installations import crd
from releases_app.installations.desired.config import server_files
from releases_app.installations.desired.manifest.normalising import normalise
from releases_app.installations.desired.objects import building, networking, volume_check
from releases_app.installations.observed.objects import KINDS, is_ready
from tests.releases_app.installations.site import PREFIX, Site, actions, always_served, manifest, pod_name, restarts
from tests.support.waiting import eventually


def start_without_database(server, migrated_data):
    shutil.rmtree(server.folder / "data")
    shutil.copytree(migrated_data, server.folder / "data")
    server.start()


def test_after_a_crash_the_host_that_was_stopped_is_repaired_first(site, server, migrated_data):
    site.roll_out(manifest())
    server.kill()
    site.cluster.api.patch(site.at("StatefulSet", "chi-db-main-0-1"), {"spec": {"replicas": 0}})
    eventually(lambda: not site.pod("0-1"))
    site.kubectl_apply(manifest(image="server:2"))
    with site.watching_pods() as states:
        start_without_database(server, migrated_data)
        site.reaches("Completed")
    assert (restarts(states), always_served(states, 1)) == (["0-1", "0-0"], True)


def test_losing_the_database_repeats_no_restart_and_keeps_a_pause(site, server, migrated_data):
    site.roll_out(manifest(holds=True, stop="yes"))
    site.submit(manifest(holds=True))
    site.is_holding("0-0", "0-1")
    site.release("0-0", "0-1")
    site.settles()
    with site.watching_pods() as states:
        operation = site.api.post(f"{site.path}/restart")
        site.is_holding("0-0")
        site.steer(operation, "pause")
        eventually(lambda: "quarterdeck.paused" in site.get("ConfigMap", "chi-storage-db")["data"])
        server.kill()
        site.release("0-0")
        start_without_database(server, migrated_data)
        eventually(lambda: site.shows(state="paused"))
        site.steer(site.operations()[0], "resume")
        site.is_holding("0-1")
        site.release("0-1")
        site.settles()
    assert (restarts(states), always_served(states, 1)) == (["0-0", "0-1"], True)


def leave_behind(site, document):
    """The objects of a completed installation, with no trace of Quarterdeck, as its own builders make them."""
    resource = site.kubectl_apply(document)
    installation = normalise(resource, [])
    shared = server_files.shared(installation, {}, password="theirs", networks=["10.1.2.3"])
    objects = [
        *building.shared_config_maps(installation, shared.common, shared.users),
        *networking.services(installation),
    ]
    for host in installation.hosts:
        versions = {"metadata": {"labels": {f"{PREFIX}settings-version": "abc", f"{PREFIX}zookeeper-version": "def"}}}
        stateful_set = merge(building.stateful_set(installation, host), versions, {"spec": {"template": versions}})
        own = building.host_config_map(installation, host, server_files.of_host(installation, host))
        objects += [own, networking.host_service(installation, host), stateful_set]
    for each in objects:
        site.cluster.api.create(
            site.at(each["kind"]), merge(each, {"metadata": {"labels": {f"{PREFIX}object-version": "x"}}})
        )
    site.cluster.api.patch(crd.path(site.namespace, "db") + "/status", {"status": {"status": "Completed"}})
    eventually(lambda: site.is_in_traffic("0-0") and site.is_in_traffic("0-1"))


def test_a_running_installation_is_previewed_by_an_observer_and_adopted_without_a_restart(site, server, faulty, serve):
    server.stop()
    document = manifest(restart="RollingUpdate", configuration={"settings": {"mark_cache_size": 1}})
    leave_behind(site, document)
    before = [site.uids(kind) for kind in KINDS if kind in ("Pod", "PersistentVolumeClaim", "StatefulSet")]
    faulty.writes.clear()
    observer = serve("--observe", KUBECONFIG=faulty.kubeconfig, QUARTERDECK_CONTROLLERS="installations")
    observed = Site(observer, site.cluster, site.namespace)
    eventually(lambda: observed.shows(state="pending", health="healthy", hosts_total=2))
    plan = observed.preview(document)
    assert (plan["is_adoption"], plan["summary"]["restart"], set(actions(plan).values())) == (True, 0, {"reload"})
    changed = merge(document, {"spec": {"configuration": {"settings": {"mark_cache_size": 2}}}})
    assert set(actions(observed.preview(changed)).values()) == {"restart"}
    observer.stop()
    assert faulty.writes == []
    server.start()
    site.shows(state="completed")
    assert [site.uids(kind) for kind in KINDS if kind in ("Pod", "PersistentVolumeClaim", "StatefulSet")] == before
    (owner,) = site.get("ConfigMap", "chi-db-deploy-confd-main-0-0")["metadata"]["ownerReferences"]
    assert owner["uid"] == site.uids("PersistentVolumeClaim")[f"data-{pod_name('0-0')}"]
    site.lose_volume("0-0")
    eventually(lambda: site.operations()[0]["kind"] == "installation.repair")
    site.settles()
    assert not volume_check.is_in(site.pod("0-0"))
    with site.watching_pods() as states:
        site.roll_out(changed)
    assert restarts(states) == ["0-0", "0-1"] and all(map(volume_check.is_in, states[-1].values()))


@pytest.mark.parametrize("has_claims", [True, False], ids=["a replaced claim", "no volume"])
def test_while_quarterdeck_is_down_only_a_pod_that_has_its_data_comes_back(site, server, has_claims):
    site.roll_out(manifest() if has_claims else manifest(defaults={"templates": {"dataVolumeClaimTemplate": None}}))
    server.stop()
    before = site.uids("Pod")
    with site.watching_pods() as states:
        if has_claims:
            site.lose_volume("0-0")
        else:
            site.cluster.api.delete(site.at("Pod", pod_name("0-0")))
        eventually(lambda: not site.get("ConfigMap", "chi-db-deploy-confd-main-0-0"))
        if has_claims:
            site.cluster.api.delete(site.at("Pod", pod_name("0-1")))
            eventually(lambda: site.is_in_traffic("0-1") and site.uids("Pod")[pod_name("0-1")] not in before.values())
        eventually(lambda: (pod := site.pod("0-0")) and pod["metadata"]["uid"] not in before.values())
    new = [pods["0-0"] for pods in states if "0-0" in pods and pods["0-0"]["metadata"]["uid"] not in before.values()]
    assert new and not any(map(is_ready, new))

    server.start()

    eventually(lambda: site.is_in_traffic("0-0"))
    site.settles()
    site.shows(state="completed", health="healthy")
