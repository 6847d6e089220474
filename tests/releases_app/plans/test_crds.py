"""Quarterdeck writes a chart's crds/ itself, before Helm runs."""

import json

import pytest

from tests.releases_app.releases.support import BOTH_HELMS, RAW, RELEASES, Release, actions
from tests.support.stateful import lost

SUBCHART = "{apiVersion: v2, name: kinds, version: 1.0.0}"
BUDGET = """
    {{ if .Capabilities.APIVersions.Has "policy/v1/PodDisruptionBudget" }}
    {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: budget}, spec: {minAvailable: 1}}
    {{ end }}
    ---
    {{ if .Capabilities.APIVersions.Has "policy/v1beta1" }}
    {apiVersion: v1, kind: ConfigMap, metadata: {name: outdated}}
    {{ end }}
"""


def chart(version, definition, folder="", **files):
    needs = [{"name": "kinds", "version": "1.0.0", "condition": "kinds.enabled"}] if folder else []
    return {
        **RAW,
        "Chart.yaml": json.dumps({"apiVersion": "v2", "name": "shop", "version": version, "dependencies": needs}),
        **({f"{folder}Chart.yaml": SUBCHART} if folder else {}),
        f"{folder}crds/widgets.yaml": json.dumps(definition),
        **files,
    }


@BOTH_HELMS
@pytest.mark.parametrize("folder", ["", "charts/kinds/"], ids=["own", "subchart"])
def test_changed_crds_are_shown_and_applied_first_and_outlast_a_rollback(shop, widgets, folder):
    shop.install(files=chart("1.0.0", widgets.definition("size"), folder))
    newer = shop.offering(chart("2.0.0", widgets.definition("size", "colour"), folder))
    assert shop.preview(**newer, crds="create")["changes"] == shop.preview(**newer, crds="skip")["changes"] == []
    if folder:
        assert shop.preview(**newer, values={"kinds": {"enabled": False}})["changes"] == []

    plan = shop.preview(**newer, values={"raw": [widgets.resource(colour="red")]})

    assert (actions(plan), plan["losses"], plan["refusals"]) == ({widgets.name: "update", "one": "create"}, [], [])
    assert "+                colour:" in plan["changes"][0]["diff"]
    assert actions(shop.apply(plan=plan["id"])["plan"]) == actions(plan)
    assert shop.cluster.api.get(f"/apis/{widgets.group}/v1/namespaces/{shop.namespace}/widgets/one")["spec"] == {
        "colour": "red"
    }
    shop.apply("rollback")
    shop.apply(**shop.offering(chart("1.0.0", widgets.definition("size"), folder)), values={"greeting": "moin"})
    shop.apply("uninstall")
    assert widgets.fields == ["colour", "size"]


def test_dropping_a_field_or_a_version_is_a_loss_only_while_resources_use_it(shop, widgets):
    shop.install(files=chart("1.0.0", widgets.definition("size", "colour")))
    narrower = shop.offering(chart("2.0.0", widgets.definition("size")))
    other_version = shop.offering(chart("3.0.0", widgets.definition("size", "colour", versions=["v2"])))
    assert lost(shop.preview(**narrower)) == lost(shop.preview(**other_version)) == []
    earlier = shop.preview(**narrower)
    widgets.create("default", colour="red")

    assert "no longer serves v1" in shop.preview(**other_version)["losses"][0]["reason"]
    waiting = shop.asking(plan=earlier["id"])

    assert ".spec.colour" in waiting["reason"] and "default/one" in waiting["reason"]
    assert (widgets.spec, shop.statuses()) == ({"colour": "red"}, ["deployed"])
    shop.approve(waiting)
    assert widgets.fields == ["size"]


@pytest.mark.parametrize("first_by", ["helm", "quarterdeck", "kubectl"])
def test_a_crd_that_someone_else_keeps_is_not_overwritten_unasked(shop, widgets, tmp_path, first_by):
    newer = chart("2.0.0", widgets.definition("size", "colour"))
    if first_by == "helm":
        shop.install(files=newer)
    elif first_by == "quarterdeck":
        shop.api.succeeded(shop.api.post(RELEASES, shop.offer(newer)))
    else:
        shop.cluster.kubectl("apply", "-f-", input=newer["crds/widgets.yaml"])
    second = Release(shop.cluster, shop.api, shop.namespace, tmp_path, "second")
    older = {name: text for name, text in chart("1.0.0", widgets.definition("size")).items() if "templates" not in name}
    request = second.offer(older)

    assert lost(shop.api.preview(RELEASES, request)) == [widgets.name]
    waiting = shop.api.wait_for(f"/operations/{shop.api.post(RELEASES, request)['id']}", needs_approval=True)
    shop.api.post(f"/operations/{waiting['id']}/cancel")
    shop.api.succeeded(shop.api.post(RELEASES, {**request, "crds": "create"}))

    assert widgets.fields == ["colour", "size"]
    assert lost(
        second.preview(**second.offering({**older, "Chart.yaml": older["Chart.yaml"].replace("1.0.0", "1.1.0")}))
    )


@BOTH_HELMS
def test_a_chart_that_brings_and_uses_a_crd_sees_the_clusters_capabilities(shop, widgets):
    own = (
        f'{{{{ if .Capabilities.APIVersions.Has "{widgets.group}/v1" }}}}{json.dumps(widgets.resource())}{{{{ end }}}}'
    )
    files = {"templates/budget.yaml": BUDGET, "templates/widget.yaml": own}
    plan = shop.api.preview(RELEASES, request := shop.offer(chart("1.0.0", widgets.definition("size"), **files)))

    assert actions(plan).keys() == {widgets.name, "one", "budget", "settings", "banner", "web"}
    done = shop.api.succeeded(shop.api.post(RELEASES, {**request, "plan": plan["id"]}))
    assert actions(done["plan"]) == actions(plan)


@BOTH_HELMS
def test_a_resource_that_will_not_fit_its_coming_crd_is_refused_before_that_is_written(shop, widgets):
    shop.install(files=chart("1.0.0", widgets.definition("size", "colour")))
    request = {
        **shop.offering(chart("2.0.0", widgets.definition("size", "weight"))),
        "values": {"raw": [widgets.resource(colour="red")]},
    }

    [refusal] = shop.preview(**request)["refusals"]

    assert (refusal["id"], refusal["message"]) == ("Widget/one", "Its CRD has no field .spec.colour.")
    assert "Nothing was changed" in shop.fail(**request)["error"]
    assert widgets.fields == ["colour", "size"]
