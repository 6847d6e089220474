import base64
import re

import pytest

from project.common.masking import Masker
from releases_app.helm import drift, manifests, restoring
from releases_app.helm.store import ReleaseRef
from tests.releases_app.releases.observed.support import CHART, CONTAINER, PASSWORD, drifted, edit, live, path
from tests.releases_app.releases.support import actions
from tests.support.custom_kinds import RecordingClient

WEB, SETTINGS = "deployments/web", "configmaps/settings"
NEXT = {"greeting": "next", "replicas": 2, "image": "web:3", "port": 82, "password": "next-password"}
FROM_ELSEWHERE = {"name": "SAY", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}


def scale(shop, replicas):
    shop.cluster.kubectl("scale", "deployment/web", f"--replicas={replicas}", "-n", shop.namespace)


def greet(shop, greeting):
    edit(shop, SETTINGS, ("replace", "/data/greeting", greeting))


def assert_upgrades(shop):
    shop.upgrade_with_cli(**NEXT)
    spec = live(shop, WEB)["spec"]
    [container] = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], container["image"], container["env"][0]["value"]) == (2, "web:3", "next")
    assert [port["port"] for port in live(shop, "services/web")["spec"]["ports"]] == [82]
    assert base64.b64decode(live(shop, "secrets/login")["data"]["password"]) == b"next-password"
    assert (shop.greeting, drifted(shop)) == ("next", {})


@pytest.mark.parametrize(("major", "next_major"), [(3, 3), (3, 4), (4, 4), (4, 3)])
def test_a_repair_restores_the_manifest_and_helm_goes_on(shop, next_major):
    shop.install(files=CHART)
    scale(shop, 3)
    edit(shop, WEB, ("replace", f"{CONTAINER}/image", "web:2"), ("add", "/metadata/labels/team", "blue"))
    edit(shop, "services/web", ("replace", "/spec/ports/0/port", 81))
    edit(shop, "secrets/login", ("add", "/stringData", {"password": "edited-password"}))
    edit(shop, "configmaps/scratch", ("remove", "/data/note"))
    shop.cluster.api.delete(path(shop, SETTINGS))
    edited = dict.fromkeys(("Deployment/web", "Service/web", "Secret/login"), "edited")
    assert drifted(shop) == {**edited, "ConfigMap/settings": "missing"}

    plan = shop.preview("repair")
    assert plan["notes"] == []
    assert {field: plan["summary"][field] for field in ("create", "update", "restart")} == {
        "create": 1,
        "update": 3,
        "restart": 1,
    }
    assert "-  replicas: 3\n+  replicas: 1" in plan["changes"][-1]["diff"]
    assert not [secret for secret in (PASSWORD, "edited-password") if secret in str(plan)]
    assert live(shop, WEB)["spec"]["replicas"] == 3

    shop.apply("repair", plan=plan["id"])

    assert (drifted(shop), shop.statuses(), shop.config_map("scratch")) == ({}, ["deployed"], {})
    assert live(shop, WEB)["metadata"]["labels"]["team"] == "blue"
    recreated = live(shop, SETTINGS)["metadata"]
    assert recreated["labels"] == {"app.kubernetes.io/managed-by": "Helm"}
    assert recreated["annotations"] == {
        "meta.helm.sh/release-name": "shop",
        "meta.helm.sh/release-namespace": shop.namespace,
    }
    shop.major = next_major
    assert_upgrades(shop)


class Crash(BaseException):
    pass


@pytest.mark.parametrize("writes_before_the_crash", [2, 3])
def test_an_interrupted_restore_is_finished_by_the_next(shop, writes_before_the_crash):
    """The writes are: an apply that is refused, a merge patch, an apply, and the field managers."""
    shop.install(files=CHART)
    edit(shop, "services/web", ("replace", "/spec/ports/0/port", 81))
    objects = [item for item in manifests.parse(shop.payload(1)["manifest"], shop.namespace) if item.kind == "Service"]
    crashing = RecordingClient(shop.cluster.kubeconfig)

    def crash():
        if len(crashing.writes) > writes_before_the_crash:
            raise Crash

    def restore(client):
        [finding] = drift.survey(shop.cluster.api, objects, Masker(b"key"))
        restoring.restore(client, finding, ReleaseRef("default", shop.namespace, "shop"))

    crashing.before_write = crash
    with pytest.raises(Crash):
        restore(crashing)
    assert drifted(shop) == {}
    restore(shop.cluster.api)

    managers = live(shop, "services/web")["metadata"]["managedFields"]
    assert [each["operation"] for each in managers if each["manager"] == "helm"] == ["Apply"]
    assert_upgrades(shop)


def test_fields_that_clash_with_the_manifest_or_were_edited_back_return_to_helm(shop):
    shop.install(files=CHART)
    scale(shop, 0)
    scale(shop, 1)
    edit(shop, WEB, ("replace", f"{CONTAINER}/env/0", FROM_ELSEWHERE))
    assert re.search(r"^- +valueFrom:", shop.preview("repair")["changes"][0]["diff"], re.MULTILINE)
    shop.apply("repair")
    assert_upgrades(shop)


def test_only_named_objects_are_repaired_and_autoscaled_replicas_stay(shop):
    shop.install({"labels": {"helm.toolkit.fluxcd.io/name": "shop", "helm.toolkit.fluxcd.io/namespace": "flux"}}, CHART)
    shop.cluster.kubectl("autoscale", "deployment/web", "--max=5", "-n", shop.namespace)
    scale(shop, 3)
    assert drifted(shop) == {}
    edit(shop, WEB, ("replace", f"{CONTAINER}/image", "web:2"))
    greet(shop, "ahoy")
    only = [{"kind": "Deployment", "name": "web"}]

    plan = shop.preview("repair", objects=only)
    assert "HelmRelease flux/shop" in plan["notes"][0] and "autoscaler" in plan["notes"][1]
    greet(shop, "this is not part of the plan")
    shop.apply("repair", plan=plan["id"])

    assert (drifted(shop), live(shop, WEB)["spec"]["replicas"]) == ({"ConfigMap/settings": "edited"}, 3)
    shop.request("repair", 409, plan=plan["id"], objects=[{"kind": "ConfigMap", "name": "settings"}])
    shop.request("repair", 404, objects=[{"kind": "ConfigMap", "name": "kube-root-ca.crt"}])
    shop.request("repair", 422, objects=[{"kind": "ConfigMap", "name": "scratch"}])
    shop.request("repair", 422, objects=[])


def test_a_repair_is_refused_when_stale_locked_or_not_allowed(shop, server):
    shop.install(None, CHART, "--labels=quarterdeck.io/module=shop")
    edit(shop, "secrets/login", ("add", "/stringData", {"password": "edited-password"}))
    plan = shop.preview("repair")
    assert "The module shop manages" in plan["notes"][0]
    server.api_as("viewer").post(f"{shop.path}/repair", {}, 403, dry_run=True)

    edit(shop, "secrets/login", ("add", "/stringData", {"password": "edited-once-more"}))
    assert "the drift changed" in shop.request("repair", 409, plan=plan["id"])["detail"]

    plan = shop.preview("repair")
    shop.write_record(2, "pending-upgrade", shop.payload(1))
    assert "pending-upgrade" in shop.request("repair", 409)["detail"]
    shop.write_record(3, "failed")
    assert "revision 3 is failed" in shop.preview("repair", 409)["detail"]
    report = shop.api.get(f"{shop.path}/drift")
    assert (report["revision"], report["items"][0]["paths"]) == (1, ["/data/password"])
    assert [each["name"] for each in report["exempt"]] == ["scratch"]
    shop.write_record(4, "deployed", shop.payload(1))
    assert "the release changed" in shop.request("repair", 409, plan=plan["id"])["detail"]


def test_an_accepted_refusal_holds_back_no_other_object_and_another_releases_is_left(shop):
    shop.install(files=CHART)
    edit(shop, SETTINGS, ("replace", "/data/greeting", "frozen"), ("add", "/immutable", True))
    taken = ("replace", "/metadata/annotations/meta.helm.sh~1release-name", "other")
    edit(shop, "services/web", ("replace", "/spec/ports/0/port", 81), taken)
    scale(shop, 0)

    plan = shop.preview("repair")
    assert f"belongs to the release {shop.namespace}/other" in plan["notes"][0]
    assert "immutable" in shop.fail("repair", plan=plan["id"])["error"]
    assert drifted(shop).keys() == {"ConfigMap/settings", "Service/web", "Deployment/web"}
    accepting = shop.fail("repair", plan=plan["id"], accept_refusals=["ConfigMap/settings"])
    assert "ConfigMap settings was not restored" in accepting["error"]
    assert actions(accepting["plan"]) == {"web": "update"}
    assert drifted(shop) == {"ConfigMap/settings": "edited", "Service/web": "edited"}


def test_a_manifest_that_only_helm_3_accepts_is_repaired(shop):
    shop.major = 3
    files = {**CHART, "templates/all.yaml": CHART["templates/all.yaml"].replace("env: [", "misplaced: 1, env: [")}
    shop.install(files=files)
    scale(shop, 0)
    shop.apply("repair")
    assert live(shop, WEB)["spec"]["replicas"] == 1
    shop.cluster.api.delete(path(shop, WEB))
    shop.apply("repair")
    assert_upgrades(shop)
