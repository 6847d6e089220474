import json

import pytest

from releases_app.helm import field_sets, patches


def pod(**spec):
    return {"kind": "Pod", "spec": spec}


def named(*names):
    return [{"name": name} for name in names]


@pytest.mark.parametrize(
    ("old", "new", "live", "patch"),
    [
        (pod(a=1), pod(a=1), pod(a=1, defaulted=2), None),
        (pod(a=1), pod(a=1), pod(a=2), {"a": 1}),
        (pod(a=1, b=1), pod(a=1), pod(a=1, b=2), {"b": None}),
        (pod(args=[1]), pod(args=[1]), pod(args=[1, 2]), {"args": [1]}),
        (pod(env=named("a")), pod(env=named("a")), pod(env=named("a", "b")), {"$setElementOrder/env": named("a")}),
        (
            pod(env=named("a", "b", "a")),
            pod(env=named("b", "a")),
            pod(env=named("a", "b", "a")),
            {"env": [{"$patch": "delete", "name": "a"}], "$setElementOrder/env": named("b", "a")},
        ),
        (
            pod(volumes=[{"name": "v", "emptyDir": {}}]),
            pod(volumes=[{"name": "v", "emptyDir": {}}]),
            pod(volumes=[{"name": "v", "secret": {}}]),
            {
                "volumes": [{"name": "v", "emptyDir": {}, "$retainKeys": ["emptyDir", "name"]}],
                "$setElementOrder/volumes": named("v"),
            },
        ),
    ],
)
def test_a_strategic_patch_drops_what_the_chart_drops_and_overwrites_what_differs(old, new, live, patch):
    assert patches.strategic(old, new, live).get("spec") == patch


@pytest.mark.parametrize("path", ["api/v1", "apis/apps/v1", "apis/batch/v1", "apis/networking.k8s.io/v1"])
def test_the_merge_keys_are_the_api_servers(cluster, path):
    schemas = cluster.api.get(f"/openapi/v3/{path}")["components"]["schemas"]

    def lists_in(schema, at):
        for name, field in schema.get("properties", {}).items():
            below = field.get("items", field)
            reference = below.get("allOf", [below])[0].get("$ref", "").rpartition("/")[2]
            if name != "status" and len(at) < 10:
                if field.get("type") == "array" and reference:
                    yield (*at, name), field.get("x-kubernetes-patch-merge-key", "")
                yield from lists_in(schemas.get(reference, {}), (*at, name))

    kinds = {
        marks[0]["kind"]: schema
        for schema in schemas.values()
        if (marks := schema.get("x-kubernetes-group-version-kind")) and "spec" in schema.get("properties", {})
    }
    theirs = dict(found for kind, schema in kinds.items() for found in lists_in(schema, (kind,)))
    # An item without the key is not merged, whatever the table says.
    differing = {at for at, key in theirs.items() if patches.merge_key(at) != key and (key or at[-1] != "ports")}
    assert len(theirs) > 5 and not differing


def test_fields_that_only_helms_patches_have_set_go_when_it_turns_to_applying():
    def entry(manager, operation, fields):
        return {"manager": manager, "operation": operation, "fieldsV1": {"f:spec": fields}}

    def item(name):
        return f"k:{json.dumps({'name': name})}"

    patched = {"f:a": {}, "f:b": {}, "f:c": {}, "f:env": {item(name): {".": {}, "f:name": {}} for name in "xy"}}
    managers = [
        entry("helm", "Update", patched),
        entry("helm", "Apply", {"f:a": {}, "f:env": {item("x"): {".": {}, "f:name": {}}}}),
        entry("kubectl", "Update", {"f:c": {}}),
    ]
    obj = {"metadata": {"managedFields": managers}, "spec": {"a": 1, "b": 2, "c": 3, "d": 4, "env": named("x", "y")}}

    assert field_sets.without_helms_updates(obj)["spec"] == {"a": 1, "c": 3, "d": 4, "env": named("x")}


@pytest.mark.parametrize(
    ("old", "new", "patch"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": 1}}, {"a": {"c": None}}),
        ({"a": [1], "b": 1}, {"a": [1, 2], "b": True}, {"a": [1, 2], "b": True}),
        ({"a": {"b": 1}}, {"a": {"b": 1}}, {}),
    ],
)
def test_a_merge_patch_holds_only_what_changed(old, new, patch):
    assert patches.two_way(old, new) == patch
