import json
import re

import pytest
from deckhouse.kubernetes import KubeOperationCollector

from modules_app.hooks.object_patches import describe, parse, survives_failure
from modules_app.runner import objects
from project.common.errors import Invalid, OnlyObserving, Problem
from tests.support.custom_kinds import RecordingClient
from tests.support.waiting import eventually

TARGET = {"kind": "ConfigMap", "namespace": "shop", "name": "web"}


class Stopped(BaseException):
    pass


def stream(*documents):
    return "\n".join(map(json.dumps, documents)).encode()


class Hook:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace
        self.client = RecordingClient(cluster.kubeconfig)
        self.path = f"/api/v1/namespaces/{namespace}/configmaps"
        self.log = []

    def run(self, *documents, check=lambda: None):
        objects.apply(self.client, parse(stream(*documents), "patch"), check=check, log=self.log.append)

    def creating(self, name="web", verb="Create", metadata=None, **data):
        metadata = {"name": name, "namespace": self.namespace, **(metadata or {})}
        return {
            "operation": verb,
            "object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data},
        }

    def on(self, verb, name="web", kind="cm", **fields):
        return {"operation": verb, "kind": kind, "namespace": self.namespace, "name": name, **fields}

    def data(self, name="web"):
        return self.cluster.config_map(self.namespace, name)


@pytest.fixture
def hook(cluster, namespace):
    return Hook(cluster, namespace)


def test_yaml_json_and_text_forms_mean_the_same():
    written = b"""
---
{operation: MergePatch, kind: ConfigMap, namespace: shop, name: web, mergePatch: "data: {a: null}"}
---
operation: JSONPatch
kind: ConfigMap
namespace: shop
name: web
jsonPatch: '[{"op": "remove", "path": "/data/a"}]'
---
"""
    operations = parse(written, "patch")
    assert operations == parse(
        stream(
            {"operation": "MergePatch", **TARGET, "mergePatch": {"data": {"a": None}}},
            {"operation": "JSONPatch", **TARGET, "jsonPatch": [{"op": "remove", "path": "/data/a"}]},
        ),
        "patch",
    )
    assert parse(stream(*operations), "patch") == operations
    assert describe(operations[0]) == "MergePatch ConfigMap shop/web"
    assert parse(b" \n", "patch") == []


@pytest.mark.parametrize(
    ("document", "field"),
    [
        ([], "it must be a mapping"),
        ({"operation": ["Delete"]}, "`operation`"),
        ({"operation": "Delete", "kind": "Pod"}, "`name`"),
        ({"operation": "Delete", **TARGET, "name": ".."}, "`name`"),
        ({"operation": "Delete", **TARGET, "namespace": 1}, "`namespace`"),
        ({"operation": "Create", "object": "a: ["}, "`object`"),
        ({"operation": "Create", "object": "a: 1\n---\nb: 2"}, "`object`"),
        ({"operation": "Create", "object": {"apiVersion": "v1", "kind": "Pod"}}, "`object.metadata.name`"),
        ({"operation": "MergePatch", **TARGET}, "`mergePatch`"),
        ({"operation": "MergePatch", **TARGET, "mergePatch": {}, "ignoreHookError": "no"}, "`ignoreHookError`"),
        ({"operation": "JSONPatch", **TARGET, "jsonPatch": [{"op": "add", "path": "/a"}]}, "`jsonPatch[0].value`"),
        ({"operation": "JSONPatch", **TARGET, "jsonPatch": [{"op": "remove", "path": "a"}]}, "`jsonPatch[0].path`"),
        ({"operation": "JQPatch", **TARGET}, "`jqFilter`"),
    ],
)
def test_one_invalid_document_rejects_the_file(document, field):
    with pytest.raises(Invalid, match=re.escape(f"patch, operation 2: {field}")):
        parse(stream({"operation": "Delete", **TARGET}, document), "patch")


@pytest.mark.parametrize(
    ("subresource", "ignore", "survives"),
    [("status", True, True), ("/status", True, True), ("status", False, False), ("scale", True, False)],
)
def test_only_a_status_patch_that_asks_survives_a_failure(subresource, ignore, survives):
    fields = {**TARGET, "subresource": subresource, "ignoreHookError": ignore, "mergePatch": {}}
    patch, delete = parse(stream({"operation": "MergePatch", **fields}, {"operation": "Delete", **fields}), "patch")
    assert (survives_failure(patch), survives_failure(delete)) == (survives, False)


def test_what_the_deckhouse_package_writes(hook):
    kube = KubeOperationCollector()
    kube.create(hook.creating(a="1", b="2")["object"])
    kube.create_if_not_exists(hook.creating(a="ignored")["object"])
    kube.merge_patch("ConfigMap", hook.namespace, "web", {"data": {"b": None, "c": "3"}}, apiVersion="v1")
    kube.json_patch("configmaps", hook.namespace, "web", [{"op": "move", "from": "/data/a", "path": "/data/d"}])
    kube.merge_patch("Namespace", None, hook.namespace, {"metadata": {"labels": {"seen": "yes"}}})
    kube.merge_patch("ConfigMap", hook.namespace, "absent", {}, ignoreMissingObject=True)
    kube.create_or_update(hook.creating("other", a="1")["object"])
    kube.create_or_update(json.dumps(hook.creating("other", b="2")["object"]))
    for delete in (kube.delete, kube.delete_in_backgroud, kube.delete_non_cascading):
        delete("ConfigMap", hook.namespace, "absent", subresource="status")

    hook.run(*kube.data)

    assert (hook.data(), hook.data("other")) == ({"c": "3", "d": "1"}, {"b": "2"})
    assert hook.cluster.api.get(f"/api/v1/namespaces/{hook.namespace}")["metadata"]["labels"]["seen"] == "yes"
    assert hook.log[1] == f"CreateIfNotExists ConfigMap {hook.namespace}/web: exists already"


def test_failures_are_reported_together_and_stop_nothing(hook):
    with pytest.raises(Problem) as raised:
        hook.run(
            hook.creating(a="hunter2"),
            hook.creating(),
            hook.on("MergePatch", "absent", mergePatch={}),
            hook.on("Delete", kind="Nothing"),
            hook.on("JQPatch", jqFilter=".data.a + 1"),
            hook.on("JQPatch", jqFilter=".data"),
            hook.on("MergePatch", mergePatch={"data": {"b": 1}}),
            hook.on("MergePatch", mergePatch={}, subresource="status", ignoreMissingObject=True),
            hook.on("MergePatch", mergePatch={}, namespace=""),
            hook.creating("last"),
        )

    first, *lines = str(raised.value).split("\n")
    assert first == "8 of 10 Kubernetes operations failed."
    reasons = ("exists", "not found", "no kind", "added", "whole object", "unmarshal", "subresource", "a namespace")
    assert [reason for reason, line in zip(reasons, lines, strict=True) if reason not in line] == []
    assert "hunter2" not in str(raised.value) + "".join(hook.log)
    assert (hook.data("last"), raised.value.transient) == ({}, False)


@pytest.mark.parametrize(("verb", "data"), [("JQPatch", {"a": "12", "b": "theirs"}), ("CreateOrUpdate", {"a": "12"})])
def test_a_conflict_is_retried(hook, verb, data):
    hook.run(hook.creating(a="1"))
    hook.client.before_write = lambda: hook.cluster.api.patch(f"{hook.path}/web", {"data": {"b": "theirs"}})

    hook.run(hook.on(verb, jqFilter='.data.a += "2"') if verb == "JQPatch" else hook.creating(verb=verb, a="12"))

    assert (hook.data(), [method for method, _ in hook.client.writes]) == (data, ["POST", "PUT", "PUT"])


def test_a_jq_patch_that_changes_nothing_writes_nothing(hook):
    hook.run(hook.creating(a="1"), hook.on("JQPatch", jqFilter='.data.a = "1"'), hook.on("JSONPatch", jsonPatch=[]))
    assert [method for method, _ in hook.client.writes] == ["POST", "PATCH"]


def test_each_patch_reaches_a_subresource(hook):
    metadata = {"name": "web", "namespace": hook.namespace}
    spec = {"type": "ExternalName", "externalName": "web.example.com"}
    condition = {"type": "A", "status": "True", "reason": "One", "message": ""}
    condition["lastTransitionTime"] = "2024-01-01T00:00:00Z"
    status = {"kind": "svc", "subresource": "/status"}
    hook.run(
        {"operation": "Create", "object": {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}},
        hook.on("MergePatch", **status, mergePatch={"status": {"conditions": [condition]}}),
        hook.on("JSONPatch", **status, jsonPatch=[{"op": "add", "path": "/status/conditions/0/type", "value": "B"}]),
        hook.on("JQPatch", **status, jqFilter='.status.conditions[0].reason += "Two"'),
    )
    [live] = hook.cluster.api.get(f"/api/v1/namespaces/{hook.namespace}/services/web")["status"]["conditions"]
    assert (live["type"], live["reason"]) == ("B", "OneTwo")


@pytest.mark.parametrize("verb", ["Delete", "DeleteInBackground", "DeleteNonCascading"])
def test_deletes_propagate_as_they_say(hook, verb):
    hook.run(hook.creating())
    uid = hook.cluster.api.get(f"{hook.path}/web")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "web", "uid": uid, "blockOwnerDeletion": True}

    hook.run(hook.creating("owned", metadata={"ownerReferences": [owner]}), hook.on(verb))

    assert verb != "Delete" or hook.data() is None
    eventually(lambda: (hook.data(), hook.data("owned")) == (None, {} if verb == "DeleteNonCascading" else None))


def test_a_delete_that_is_held_up_can_be_stopped_and_names_the_finalizer(hook, monkeypatch):
    def stop_once_deleted():
        if hook.client.writes[-1][0] == "DELETE":
            raise Stopped

    hook.run(hook.creating(metadata={"finalizers": ["example.com/hold"]}))
    with pytest.raises(Stopped):
        hook.run(hook.on("Delete"), check=stop_once_deleted)
    monkeypatch.setattr(objects, "DELETE_SECONDS", 0)
    with pytest.raises(Problem, match=r"still exists.*example\.com/hold"):
        hook.run(hook.on("Delete"))
    hook.run(hook.on("MergePatch", mergePatch={"metadata": {"finalizers": None}}))


def test_nothing_is_written_after_a_stop_or_while_observing(hook):
    def stop_after_one():
        if hook.client.writes:
            raise Stopped

    with pytest.raises(Stopped):
        hook.run(hook.creating("first"), hook.creating("second"), check=stop_after_one)
    hook.client = RecordingClient(hook.cluster.kubeconfig, read_only=True)
    with pytest.raises(OnlyObserving):
        hook.run(hook.creating("second"))
    assert (hook.data("first"), hook.data("second")) == ({}, None)
