import json
import shutil

import pytest

from releases_app.dogus.observed import resources
from tests.releases_app.dogus.estate import CRASHING, V1, V2, V3, needs, noting, opened
from tests.support.dogus import DATA, build, descriptor
from tests.support.waiting import eventually

CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
MANIFEST = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shipped}\ndata:\n  home: {{ .Namespace }}\n"
ACCOUNTS = {
    "service-account-create": f"{noting('create')} >&2; echo 'password: s3cret'",
    "service-account-remove": f"[ ! -f /data/busy ] && {noting('remove')}",
}


@pytest.fixture(scope="module")
def estate(real_cluster, serve_for_module, tmp_path_factory):
    with opened(real_cluster, serve_for_module, tmp_path_factory.mktemp("dogus")) as estate:
        for name in ("db", "shop", "blog"):
            estate.provide_volume(name)
        wants = {"Dependencies": needs("db"), "ServiceAccounts": [{"Type": "db", "Params": ["rw"]}]}
        shop = estate.publish("shop", Volumes=[DATA], files={"k8s/shipped.yaml": MANIFEST}, **wants)
        estate.create(shop, "v1", additionalIngressAnnotations={"a": "b"})
        estate.create(estate.publish("db", Volumes=[DATA], scripts=ACCOUNTS))
        by_hand = {"metadata": {"name": estate.namespace}, "provisioner": "test/none"}
        real_cluster.api.create(CLASSES, by_hand)
        estate.create(estate.publish("blog", Volumes=[DATA]), resources={"storageClassName": estate.namespace})
        estate.develop("web", web := estate.build("web"))
        estate.create(web)
        yield estate


def test_dogus_applied_together_are_installed_in_the_order_of_their_needs(estate):
    shop = estate.installed("shop")

    assert [each["state"] for each in estate.operations("shop")] == ["succeeded"]
    assert estate.trace("db") == [f"create in {V1}: rw shop"]
    assert estate.run("shop", "doguctl config -e sa-db/password") == "s3cret\n"
    assert estate.run("shop", "cat /etc/ces/dogu_json/shop/current") == V1
    assert estate.find("configmaps", "shipped")["data"] == {"home": estate.namespace}
    assert estate.find("services", "shop")["spec"]["ports"][0]["port"] == 8080
    assert shop["warnings"] == ["Quarterdeck does not act on spec.additionalIngressAnnotations."]
    assert {"Requeue", "Installation", "FieldIgnored"} <= dict(estate.events("shop")).keys()
    status = estate.find("dogus", "shop")["status"]
    assert (status["status"], status["installedVersion"], status["health"]) == ("installed", V1, "available")
    estate.reaches("shop", "installed", available_versions=[V1])


def test_a_development_map_replaces_the_registry_and_is_deleted_after_success(estate):
    estate.installed("web")
    assert not estate.find("configmaps", "web-descriptor")


def test_bad_input_fails_with_its_reason_and_changes_nothing(estate):
    estate.installed("web")
    generation = estate.find("deployments", "web")["metadata"]["generation"]
    estate.registry.publish_text("official/web", "1.1", "{")
    estate.registry.publish(descriptor("official/web", "1.2", Dependencies=needs("db", "~1")))
    estate.registry.publish(descriptor("official/web", "0.9"), descriptor("premium/web", "1.3"))
    for name, version, reason in (
        ("official/web", "v2", "is not a dogu version"),
        ("official/web", "1.1", "this is not JSON"),
        ("official/web", "1.2", "is not a dogu version constraint"),
        ("official/web", "0.9", "forceUpgrade would allow it"),
        ("premium/web", "1.3", "allowNamespaceSwitch would allow it"),
        ("official/web", "7", "The dogu registry has no official/web 7"),
    ):
        estate.cluster.api.patch(estate.path("dogus", "web"), {"spec": {"name": name, "version": version}})
        assert reason in estate.reaches("web", "failed", target_version=version, installed_version=V1)["reason"]

    assert "OperationThresholding" in dict(estate.events("web"))
    estate.edit("web", version=V1)
    estate.installed("web")
    assert estate.find("deployments", "web")["metadata"]["generation"] == generation


def test_an_upgrade_can_be_retried_after_an_outage_and_waits_for_its_notification_to_be_read(estate):
    estate.publish("web", V2, scripts={"upgrade-notification": 'echo "Back up before $2."'})
    estate.installed("web")
    estate.cluster.api.patch(estate.path("deployments", "web"), {"spec": {"minReadySeconds": 1}})
    (change,) = estate.api.preview(estate.route("web", "upgrade"), {"version": V2})["changes"]
    changed = "\n".join(line for line in change["diff"].splitlines() if line.startswith(("+", "-")))
    assert "-  minReadySeconds: 1" in changed and "terminationMessagePath" not in changed
    estate.registry.is_down = True
    estate.edit("web", version=V2)
    failed = estate.reaches("web", "failed", target_version=V2)
    estate.registry.is_down = False

    estate.api.post(f"/operations/{failed['operation_id']}/retry")

    asking = estate.asking("web")
    estate.reaches("web", "upgrading", notification=f"Back up before {V2}.")
    assert [*estate.pods("web").values()] == [V1]
    estate.api.post(f"/operations/{asking['id']}/approve")
    estate.installed("web", V2)


def test_a_crashing_image_is_rolled_back_unattended(estate):
    estate.publish("db", V3, files=CRASHING)
    estate.installed("shop")

    estate.edit("db", {"gate-timeout": "5s"}, version=V3)

    failed = estate.reaches("db", "failed", installed_version=V1, health="healthy")
    assert f"Rolled back to {V1}" in failed["reason"]
    assert "Pod db-" in estate.log(failed["operation_id"])
    assert estate.run("db", "cat /www/version") == V1
    estate.settle()
    assert len(estate.operations("db")) == 2
    estate.edit("db", version=V1)
    estate.installed("db")


def test_upgrade_config_allows_another_namespace_and_a_downgrade_and_a_policy_holds(estate):
    estate.create(estate.publish("wiki", V2))
    estate.registry.publish(build(estate.cluster, "premium/wiki", V1))
    estate.registry.publish(build(estate.cluster, "premium/wiki", V3, files=CRASHING))
    estate.installed("wiki", V2)
    allowed = {"allowNamespaceSwitch": True, "forceUpgrade": True}

    spec = {"name": "premium/wiki", "version": V1, "upgradeConfig": allowed}
    estate.cluster.api.patch(estate.path("dogus", "wiki"), {"spec": spec})
    estate.installed("wiki", V1)
    estate.edit("wiki", {"gate-timeout": "3s", "on-failure": "hold"}, version=V3)

    assert "Rolled back" not in estate.reaches("wiki", "failed", installed_version=V1)["reason"]
    assert estate.find("deployments", "wiki")["spec"]["template"]["metadata"]["labels"]["dogu.version"] == V3


def test_support_mode_idles_the_container_and_suspends_upgrades(estate):
    estate.installed("blog")
    template = estate.find("deployments", "blog")["spec"]["template"]

    estate.edit("blog", supportMode=True, version="9", resources={"dataVolumeSize": "3Gi"})

    assert "not applied: version 9, a data volume of 3Gi" in estate.reaches("blog", "support mode")["reason"]
    assert estate.api.finished(estate.operations("blog")[0])["error"].startswith("Applied in part")
    eventually(lambda: estate.run("blog", "echo $SUPPORT_MODE; pidof httpd || :") == "true\n")
    estate.edit("blog", supportMode=False, version=V1, resources={"dataVolumeSize": None})
    estate.installed("blog")
    assert estate.find("deployments", "blog")["spec"]["template"] == template
    assert "dogu.upgrade" not in [each["kind"] for each in estate.operations("blog")]


def test_the_volume_grows_but_never_shrinks(estate):
    estate.installed("blog")
    kube, claim = estate.cluster.api, estate.path("persistentvolumeclaims", "blog")
    estate.edit("blog", resources={"dataVolumeSize": "1Gi"})
    estate.reaches("blog", "installed", warnings=["The data volume has 2Gi and cannot shrink to 1Gi."])
    estate.edit("blog", resources={"dataVolumeSize": "20Gi"})
    assert "resize" in estate.reaches("blog", "failed")["reason"]

    kube.patch(f"{CLASSES}/{estate.namespace}", {"allowVolumeExpansion": True})
    estate.api.post(estate.route("blog", "retry"))

    estate.reaches("blog", "resizing PVC")
    eventually(lambda: kube.get(claim)["spec"]["resources"]["requests"] == {"storage": "20Gi"})
    cancelled = estate.operations("blog")[0]
    estate.api.finished(estate.api.post(f"/operations/{cancelled['id']}/cancel"))
    estate.api.post(f"/operations/{cancelled['id']}/retry")
    eventually(lambda: "storage to grow" in estate.api.get(f"/operations/{cancelled['id']}")["reason"])
    kube.patch(f"{claim}/status", {"status": {"capacity": {"storage": "20Gi"}}})  # as a storage driver would
    estate.installed("blog")


def test_a_lost_database_restarts_nothing_and_runs_no_script_again(estate, migrated_data):
    estate.publish("blog", V2, Volumes=[DATA], scripts={"pre-upgrade": f"{noting('pre')}; exit 1"})
    estate.installed("blog")
    estate.edit("blog", version=V2)
    reason = estate.reaches("blog", "failed", target_version=V2)["reason"]
    pods = [estate.pods(name) for name in ("db", "shop", "blog", "web")]
    estate.server.stop()
    shutil.rmtree(estate.server.folder / "data")
    shutil.copytree(migrated_data, estate.server.folder / "data")
    # As Cloudogu's operator leaves a dogu: without Quarterdeck's notes, and perhaps with a flag that lingers.
    estate.cluster.api.patch(estate.path("configmaps", "dogu-spec-db"), {"metadata": {"annotations": None}})
    estate.edit("db", upgradeConfig={"forceUpgrade": True})

    estate.server.start()

    estate.reaches("blog", "failed", reason=reason)
    estate.installed("db")
    estate.settle()
    assert estate.api.get("/operations", q="dogu")["items"] == []
    assert [estate.pods(name) for name in ("db", "shop", "blog", "web")] == pods
    assert len(estate.trace("blog")) == 1


def test_a_dogu_that_runs_without_a_record_is_taken_over_as_it_is(estate):
    estate.installed("shop")
    pods = estate.pods("shop")

    estate.cluster.api.delete(estate.path("configmaps", "dogu-spec-shop"))

    record = eventually(lambda: estate.find("configmaps", "dogu-spec-shop"))
    assert json.loads(record["data"][record["data"]["current"]])["Name"] == "official/shop"
    estate.installed("shop")
    assert estate.pods("shop") == pods


def test_a_record_that_has_lost_its_label_still_counts(estate):
    estate.installed("shop")
    path, label = estate.path("configmaps", "dogu-spec-shop"), "k8s.cloudogu.com/type"
    stored = estate.cluster.api.patch(path, {"metadata": {"labels": {label: None}}})

    assert (
        resources.read_namespace(estate.cluster.api, estate.namespace).record("shop").version
        == stored["data"]["current"]
    )


def test_deleting_waits_for_dependants_removes_accounts_and_keeps_the_volume_until_approved(estate):
    estate.installed("shop")
    owner = {"apiVersion": "k8s.cloudogu.com/v2", "kind": "Dogu", "name": "shop"}
    owner["uid"] = estate.find("dogus", "shop")["metadata"]["uid"]
    claim = estate.path("persistentvolumeclaims", "shop")
    estate.cluster.api.patch(claim, {"metadata": {"ownerReferences": [owner]}})
    estate.cluster.api.delete(estate.path("dogus", "db"))
    needed = estate.asking("db")
    assert "shop needs db" in needed["reason"]

    (busy := estate.folder / "db/data/busy").touch()
    estate.cluster.api.delete(estate.path("dogus", "shop"))
    account = estate.asking("shop")
    assert "Service account shop at db" in account["reason"]
    assert not estate.trace("db")[-1].startswith("remove")
    estate.api.post(f"/operations/{account['id']}/approve", wait=account["wait_id"])
    stuck = estate.asking("shop")
    assert "exit code 1" in stuck["reason"]
    assert (stuck["question"]["destroys"], stuck["question"]["skip"]) == (False, {"label": "Leave the account behind"})
    busy.unlink()
    estate.api.succeeded(estate.api.post(f"/operations/{stuck['id']}/approve"))

    volume = estate.asking("shop")
    eventually(lambda: not any(estate.find(plural, "shop") for plural in ("dogus", "deployments", "services")))
    eventually(lambda: not estate.find("configmaps", "shipped"))
    assert estate.trace("db")[-1] == f"remove in {V1}: rw shop"
    assert not {"deletionTimestamp", "ownerReferences"} & estate.cluster.api.get(claim)["metadata"].keys()
    estate.api.post(f"/operations/{volume['id']}/approve", wait=volume["wait_id"])
    eventually(lambda: not estate.cluster.api.find(claim))
    estate.api.succeeded(needed)
    assert estate.find("persistentvolumeclaims", "db")
    eventually(lambda: estate.api.get(estate.route("db"), 404))


def test_an_observer_shows_a_new_dogu_and_writes_nothing(estate):
    estate.server.stop()
    estate.server.arguments = ("--observe",)
    created = estate.create(estate.registry.publish(descriptor("official/seen")))

    estate.server.start()

    estate.reaches("seen", "pending", reason="Its install is due.")
    assert estate.find("dogus", "seen") == created
    assert estate.operations("seen") == []
