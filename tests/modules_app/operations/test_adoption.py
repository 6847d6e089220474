"""Taking over from addon-operator."""

import json
import sys

import pytest

from tests.modules_app.support import chart, enabled, hook, sets, writes
from tests.support.cluster import helm_binary
from tests.support.custom_kinds import CRDS, definition
from tests.support.waiting import eventually

WORKLOAD = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: %(name)s, labels: {heritage: {{ .Release.Service }} } }
spec:
  replicas: {{ .Values.%(name)s.replicas }}
  selector: {matchLabels: {app: %(name)s}}
  template:
    metadata:
      labels: {app: %(name)s, heritage: {{ .Release.Service }} }
      annotations: {checksum: %(checksum)s}
    spec:
      containers: [{name: main, image: sandbox.test/busybox:1, args: ["on", "1e3", "0755", 2020-01-01, "a\\n"]}]
"""

# Stands in for addon-operator's post-renderer.
LABELLING = f"""#!{sys.executable}
import json, sys, yaml
for body in filter(None, yaml.safe_load_all(sys.stdin)):
    body["metadata"].setdefault("labels", dict())["heritage"] = "addon-operator"
    print("---", json.dumps(body, default=str), sep="\\n")
"""


def install_as_addon_operator(platform, name, values, *, labelling=True):
    """With Helm 3, client-side, under its label, and with the values that hooks have set."""
    options = ["--namespace", platform.namespace, "--labels", "moduleChecksum=0123abcd", "--values", "-"]
    if labelling:
        platform.write({"post-renderer": LABELLING})
        options += ["--post-renderer", platform.folder / "post-renderer"]
    platform.cluster.helm(
        "install", name, platform.folder / "modules" / name, *options, major=3, input=json.dumps(values)
    )


def workload(name, checksum):
    return {
        f"modules/{name}/Chart.yaml": f"{{apiVersion: v2, name: {name}, version: 1.0.0}}",
        f"modules/{name}/templates/web.yaml": WORKLOAD % {"name": name, "checksum": checksum},
    }


def pod_templates(platform):
    found = platform.cluster.api.items(f"/apis/apps/v1/namespaces/{platform.namespace}/deployments")
    return {each["metadata"]["name"]: each["spec"]["template"] for each in found}


def heritage(platform):
    found = platform.cluster.api.items(f"/apis/apps/v1/namespaces/{platform.namespace}/deployments")
    return {each["metadata"]["name"]: each["metadata"]["labels"].get("heritage") for each in found}


@pytest.mark.parametrize("helm", [3, 4])
def test_releases_are_adopted_without_a_revision_or_a_restart(platform, helm):
    platform.configure(summed="replicas: 1", random="replicas: 1", **{"global": "zone: a"})
    platform.write(
        enabled("summed", "random"),
        workload("summed", "{{ toJson .Values.global | sha256sum }}"),
        workload("random", "x{{ randAlphaNum 8 }}"),
        {"modules/summed/hooks/h": hook(sets("/summed/found", 1), beforeHelm=1)},
    )
    install_as_addon_operator(platform, "summed", {"global": {"zone": "a"}, "summed": {"replicas": 1, "found": 1}})
    install_as_addon_operator(platform, "random", {"global": {"zone": "a"}, "random": {"replicas": 1}})
    before = pod_templates(platform)
    platform.start(QUARTERDECK_HELM=helm_binary(helm))
    platform.settle()
    assert platform.revisions("summed") == platform.revisions("random") == ["deployed"]

    platform.configure(summed="replicas: 2")
    eventually(lambda: platform.revisions("summed") == ["superseded", "deployed"])
    assert pod_templates(platform) == before
    record = platform.cluster.api.get(f"/api/v1/namespaces/{platform.namespace}/secrets/sh.helm.release.v1.summed.v2")
    assert record["metadata"]["labels"]["moduleChecksum"] != "0123abcd"
    assert heritage(platform) == {"summed": "addon-operator", "random": "addon-operator"}

    for name in ("summed", "random"):  # with a revision of ours, and with none
        platform.api.succeeded(platform.api.post(f"/clusters/default/releases/{platform.namespace}/{name}/upgrade"))
    assert heritage(platform) == {"summed": "addon-operator", "random": "addon-operator"}


def test_labels_come_with_the_next_revision_as_plans_say_and_their_loss_is_drift(platform):
    platform.configure(old="replicas: 1")
    platform.write(enabled("old"), workload("old", "same"))
    install_as_addon_operator(platform, "old", {"global": {}, "old": {"replicas": 1}}, labelling=False)
    before = pod_templates(platform)
    platform.start(ADDON_OPERATOR_CRD_EXTRA_LABELS="team=core")
    platform.settle()
    assert (platform.revisions("old"), heritage(platform)) == (["deployed"], {"old": "Helm"})
    assert platform.api.get("/modules/old/drift")["items"] == []
    idle = platform.api.preview("/modules/old/settings", {"values": {"replicas": 1, "unused": 1}})
    assert idle["changes"] == []
    assert "get the label heritage: addon-operator, team: core with the next revision" in idle["notes"][-1]

    plan = platform.api.preview("/modules/old/run")
    (change,) = plan["changes"]
    edits = [" ".join(line.split()) for line in change["diff"].splitlines() if line[:2] in ("+ ", "- ")]
    assert sorted(edits) == ["+ heritage: addon-operator", "+ team: core", "- heritage: Helm"]
    platform.api.succeeded(platform.api.post("/modules/old/run", {"plan": plan["id"]}))
    assert (heritage(platform), pod_templates(platform)) == ({"old": "addon-operator"}, before)
    assert platform.api.get("/modules/old/drift")["items"] == []

    platform.cluster.kubectl("label", "deployment", "old", "heritage-", "--namespace", platform.namespace)
    (drifted,) = platform.api.get("/modules/old/drift")["items"]
    assert drifted["paths"] == ["/metadata/labels/heritage"]


def test_observing_shows_what_would_change_and_writes_nothing(platform, cluster):
    def everything():
        paths = [f"/api/v1/namespaces/{platform.namespace}/{kind}" for kind in ("secrets", "configmaps")]
        return [
            item for path in paths for item in cluster.api.items(path) if "kube-root" not in item["metadata"]["name"]
        ]

    group = f"{platform.namespace}.example.com"
    made = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "made", "namespace": platform.namespace}}
    busy = (
        sets("/fresh/found", 1)
        + sets("/fresh/saved", 1, "CONFIG_VALUES_JSON_PATCH_PATH")
        + writes("KUBERNETES_PATCH_PATH", {"operation": "CreateIfNotExists", "object": made})
    )
    platform.configure(changed="size: 2")
    platform.write(
        enabled("same", "changed", "fresh"),
        *map(chart, ("same", "changed", "fresh", "dropped")),
        {
            "modules/same/hooks/forbidden": hook(sets("/same/found", 1), onStartup=1, kubernetes=[platform.watching()]),
            "modules/fresh/hooks/allowed": hook(busy, beforeHelm=1),
            "modules/fresh/crds/widgets.yaml": json.dumps(definition(group)),
        },
    )
    for name, values in {"same": {"found": 1}, "changed": {"size": 1}, "dropped": {}}.items():
        install_as_addon_operator(platform, name, {"global": {}, name: values})
    before = everything()
    platform.start(arguments=["--observe", "--allow-hooks", "fresh/*"])
    platform.settle()

    modules = {module["name"]: module for module in platform.api.get("/modules")["items"]}
    assert {name: module["would_change"] for name, module in modules.items()} == {
        "same": {},
        "changed": {"update": 1},
        "fresh": {"create": 2},
        "dropped": {"delete": 1},
    }
    plans = {
        name: platform.api.get(f"/operations/{module['operation_id']}")["plan"] for name, module in modules.items()
    }
    assert "These hooks were not run: same/hooks/forbidden" in plans["same"]["unknowns"][0]
    assert '"found":1,"saved":1' in plans["fresh"]["changes"][1]["diff"]
    assert [run["hook"] for run in platform.runs()] == ["allowed"]
    release = f"/clusters/default/releases/{platform.namespace}/same"
    for path in ("/modules/same/disable", "/modules/same/run", f"{release}/upgrade"):
        platform.api.preview(path)
        assert "--observe" in platform.api.post(path, status=409)["detail"]
    assert everything() == before
    assert cluster.api.find(f"{CRDS}/widgets.{group}") is None

    platform.server.stop()
    platform.server.arguments = ()
    platform.write({"global-hooks/veto": hook(sets("/changedEnabled", False), onStartup=1)})
    platform.server.start()
    for name in ("dropped", "changed"):
        platform.module(name, "needs approval")
    for name in ("fresh", "same"):
        platform.module(name, would_change=None)
    assert [len(platform.revisions(name)) for name in ("same", "changed", "fresh")] == [1, 1, 1]
