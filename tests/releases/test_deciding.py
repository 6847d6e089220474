"""The planner's decisions, as tables."""

import json
from datetime import UTC, datetime

import pytest

from project.common.masking import Masker
from project.common.trees import dropped_paths
from releases_app.helm import crd_usage, differences, field_sets, patches, records, store
from releases_app.plans import losses
from releases_app.releases import installed_chart
from tests.support.custom_kinds import definition, version
from tests.support.stateful import stateful_set

TEXT = {"type": "string"}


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


def crd(**spec):
    return definition("example.com", "Widget", version(spec={"type": "object", **spec}))


@pytest.mark.parametrize(
    ("after", "spec", "lost"),
    [
        (crd(properties={"a": TEXT}), {"a": "1"}, set()),
        (crd(properties={"a": TEXT}), {"a": "1", "b": {"c": 1}}, {".spec.b"}),
        (crd(**{"x-kubernetes-preserve-unknown-fields": True}), {"b": {"c": 1}}, set()),
        (crd(additionalProperties={"properties": {"a": TEXT}}), {"x": {"a": "1", "b": "2"}}, {".spec.*.b"}),
        (crd(properties={"l": {"items": {"properties": {"a": TEXT}}}}), {"l": [{"a": "1"}, {"b": 1}]}, {".spec.l[].b"}),
    ],
)
def test_a_resource_loses_what_the_new_schema_does_not_name(after, spec, lost):
    resource = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": spec}
    assert crd_usage.lost_fields(after, "v1", resource) == lost


@pytest.mark.parametrize(
    ("before", "after", "may_lose"),
    [
        (crd(properties={"a": TEXT}), crd(properties={"a": TEXT, "b": TEXT}), False),
        (crd(properties={"a": TEXT, "b": TEXT}), crd(properties={"a": TEXT}), True),
        (crd(**{"x-kubernetes-preserve-unknown-fields": True}), crd(properties={"a": TEXT}), True),
        (crd(additionalProperties=TEXT), crd(), True),
        (crd(), definition("example.com", "Widget", version("v2")), True),
    ],
)
def test_resources_are_listed_only_for_a_crd_that_narrows(before, after, may_lose):
    assert crd_usage.may_lose(before, after) == may_lose


def test_a_large_object_is_compared_in_the_branches_that_differ():
    fields = {f"f{number}": {"type": "string", "description": "words " * 5} for number in range(6000)}

    diff = differences.diff(crd(properties=fields), crd(properties={**fields, "new": TEXT}), Masker(b"key"))

    assert [line.split() for line in diff.splitlines() if line[0] in "+-"] == [["+", "new:"], ["+", "type:", "string"]]


@pytest.mark.parametrize(
    ("before", "after", "goes"),
    [
        (stateful_set(2), stateful_set(1, whenScaled="Delete"), True),
        (stateful_set(2, whenScaled="Delete"), stateful_set(1), False),
        (stateful_set(1), stateful_set(2, whenScaled="Delete"), False),
        (stateful_set(0), stateful_set(0, whenScaled="Delete"), False),
        (stateful_set(2), {"spec": {**stateful_set(2, whenScaled="Delete")["spec"], "ordinals": {"start": 1}}}, True),
    ],
)
def test_claims_go_with_the_ordinals_that_a_stateful_set_loses(before, after, goes):
    assert losses.claims_that_go(before, after) == goes


def history(text):
    """s is superseded, d deployed and f failed. A capital letter failed its gate."""
    statuses = {"s": "superseded", "d": "deployed", "f": "failed"}

    def header(number, letter):
        labels = {records.STAMP_LABEL: f"op.{number}", records.GATE_LABEL: "failed" if letter.isupper() else "passed"}
        return records.Header("a", "b", number, statuses[letter.lower()], labels, "", "", datetime.now(UTC))

    return [header(number, letter) for number, letter in enumerate(text, 1)]


@pytest.mark.parametrize(
    ("revisions", "limit", "surplus"),
    [("sssd", 3, [1]), ("ssdff", 4, [4]), ("ssdf", 3, [1]), ("sSSD", 2, [2, 3]), ("sD", 1, []), ("sssd", 0, [])],
)
def test_attempts_are_pruned_before_good_revisions(revisions, limit, surplus):
    assert [header.revision for header in store.surplus(history(revisions), limit)] == surplus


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
    ("recorded", "one", "other", "is_same"),
    [
        ({"a": 1}, {"a": 1}, {"a": 1}, True),
        ({"a": 1}, {"a": 2}, {"a": 3}, True),
        ({"a": 1}, {"a": 2}, {"a": 2}, False),
        ({"a": 1}, {}, {}, False),
        ({}, {"a": 1}, {"a": 1}, False),
    ],
)
def test_a_chart_is_the_installed_one_if_only_its_random_values_differ(recorded, one, other, is_same):
    assert installed_chart.is_same(recorded, one, other) == is_same


@pytest.mark.parametrize(
    ("before", "after", "dropped"),
    [({"a": {"b": 1, "c": [1]}}, {"a": {"b": 2}}, ["/a/c"]), ({"a/b": {}}, {}, ["/a~1b"]), ({"a": 1}, {"a": None}, [])],
)
def test_dropped_values_are_named_by_their_paths(before, after, dropped):
    assert list(dropped_paths(before, after)) == dropped
