import pytest

from project.common.masking import Masker
from releases_app.helm import crd_usage, differences
from tests.support.custom_kinds import definition, version

TEXT = {"type": "string"}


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
