"""Helm's record holds no subchart, and Helm deletes what an incomplete chart no longer renders."""

import pytest

from tests.releases_app.releases.support import SHOP, actions, archive_of

CACHE = {
    "charts/cache/Chart.yaml": "{apiVersion: v2, name: cache, version: 1.0.0}",
    "charts/cache/templates/cache.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: cache}}",
}
DEPENDENCIES = "dependencies: [{name: cache, version: 1.0.0, condition: cache.enabled}]"
UNDECLARED = {**SHOP, **CACHE}
DECLARED = {**UNDECLARED, "Chart.yaml": f"{{apiVersion: v2, name: shop, version: 1.0.0, {DEPENDENCIES}}}"}
OLD_STYLE = {
    **UNDECLARED,
    "Chart.yaml": "{apiVersion: v1, name: shop, version: 1.0.0}",
    "requirements.yaml": DEPENDENCIES,
}
LIBRARY = {
    **SHOP,
    "charts/cache/Chart.yaml": "{apiVersion: v2, name: cache, version: 1.0.0, type: library}",
    "charts/cache/templates/_name.tpl": '{{ define "cache.name" }}cache{{ end }}',
    "templates/cache.yaml": '{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ include "cache.name" . }} }}',
}
OFF, ON = {"cache": {"enabled": False}}, {"cache": {"enabled": True}}


@pytest.fixture(autouse=True)
def without_sources(shop):
    """Or the chart would be looked for in what other tests have registered."""
    shop.api.http.delete("/charts/uploads/shop/1.0.0")
    for repository in shop.api.get("/repositories")["items"]:
        shop.api.http.delete(f"/repositories/{repository['name']}")


def source_needed(shop, **body):
    refusal = shop.preview(status=409, **body)
    assert refusal["type"].endswith("chart-source-needed")
    return refusal["detail"]


@pytest.mark.parametrize("files", [DECLARED, UNDECLARED, LIBRARY], ids=["declared", "undeclared", "library"])
def test_new_values_alone_are_refused_for_a_chart_with_a_subchart(shop, files):
    shop.install({}, files)

    assert "cache" in source_needed(shop, values={"greeting": "moin"})
    assert (shop.config_map("cache"), shop.greeting) == ({}, "hello")


def test_a_disabled_subchart_allows_new_values_but_is_never_silently_left_off(shop, publish):
    shop.install(OFF, DECLARED)

    shop.apply(values={**OFF, "greeting": "moin"})

    assert "/cache/enabled" in source_needed(shop, values=ON)
    assert "/cache/enabled" in shop.fail(values={})["error"]
    assert actions(shop.preview(values=ON, chart=publish(archive_of(DECLARED))))["cache"] == "create"


def test_a_switch_that_the_parent_chart_also_reads_gets_a_warning(shop):
    shop.install(OFF, {**DECLARED, "templates/NOTES.txt": "{{ .Values.cache.enabled }}"})

    (note,) = shop.preview(values=ON)["notes"]

    assert "/cache/enabled" in note


def test_a_disabled_subchart_in_requirements_yaml_needs_the_source(shop):
    shop.install(OFF, OLD_STYLE)

    assert "the subchart cache" in source_needed(shop, values=OFF)


def test_a_named_archive_is_kept_until_someone_else_changes_the_chart(shop, publish):
    shop.install({}, DECLARED)
    uid = shop.cluster.api.get(f"/api/v1/namespaces/{shop.namespace}/configmaps/cache")["metadata"]["uid"]
    assert "the subchart cache" in shop.request(status=409, values={"greeting": "two"})["detail"]

    # Helm applies .helmignore to folders only, never to an archive.
    shop.apply(values={"greeting": "two"}, chart=publish(archive_of({**DECLARED, ".helmignore": "cache.yaml"})))
    publish(b"gone")
    shop.apply(values={"greeting": "three"})

    assert shop.greeting == "three"
    assert shop.cluster.api.get(f"/api/v1/namespaces/{shop.namespace}/configmaps/cache")["metadata"]["uid"] == uid

    shop.helm("rollback", "2")
    shop.helm("rollback", "4")
    assert actions(shop.preview(values={"greeting": "six"})) == {"settings": "update"}

    shop.upgrade_with_cli()
    shop.helm("rollback", "6")
    assert "the subchart cache" in source_needed(shop)
