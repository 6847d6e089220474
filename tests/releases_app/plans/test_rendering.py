"""A chart is rendered without the cluster only where the cluster would make no difference."""

import pytest

from tests.releases_app.releases.support import RELEASES

CHART = "{apiVersion: v2, name: shop, version: 1.0.0}"
SETTINGS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n  greeting: %s\n"
FROM_VALUES = SETTINGS % "{{ tpl .Values.greeting . }}"
LOOKUP = '{{ (lookup "v1" "ConfigMap" .Release.Namespace "source").data.greeting }}'
# Helm claims this API when it has no cluster to ask.
CAPABILITY = '{{ if .Capabilities.APIVersions.Has "extensions/v1beta1" }}wrong{{ else }}hello{{ end }}'


def offer_source(shop, greeting):
    shop.cluster.kubectl("delete", "configmap/source", "--ignore-not-found", "--namespace", shop.namespace)
    source = {"metadata": {"name": "source"}, "data": {"greeting": greeting}}
    shop.cluster.api.create(f"/api/v1/namespaces/{shop.namespace}/configmaps", source)


def request_for(shop, template, greeting="", **files):
    files = {"Chart.yaml": CHART, "templates/settings.yaml": template, **files}
    return {**shop.offer(files), "values": {"greeting": greeting}}


@pytest.mark.parametrize(
    ("template", "greeting", "files", "dry_run"),
    [
        (SETTINGS % "hello", "", {}, "client"),
        (FROM_VALUES, '{{ print "hel" "lo" }}', {}, "client"),
        (SETTINGS % LOOKUP, "", {}, "server"),
        (FROM_VALUES, LOOKUP, {}, "server"),
        (FROM_VALUES, CAPABILITY, {}, "server"),
        (SETTINGS % '{{ tpl (.Files.Get "text") . }}', "", {"text": LOOKUP}, "server"),
    ],
    ids=["plain", "plain value", "lookup", "lookup in a value", "capability in a value", "lookup in a file"],
)
def test_an_install_does_what_its_preview_showed(shop, template, greeting, files, dry_run):
    offer_source(shop, "hello")
    plan = shop.api.preview(RELEASES, request := request_for(shop, template, greeting, **files))
    done = shop.api.succeeded(shop.api.post(RELEASES, {**request, "plan": plan["id"]}))

    assert "+  greeting: hello" in plan["changes"][0]["diff"]
    assert (shop.greeting, done["plan"]["changes"]) == ("hello", plan["changes"])
    assert f"--dry-run={dry_run}" in shop.api.get(f"/operations/{done['id']}/logs")["items"][0]["log"]


def test_a_plan_is_stale_once_a_value_looks_up_something_else(shop):
    offer_source(shop, "hello")
    plan = shop.api.preview(RELEASES, request := request_for(shop, FROM_VALUES, LOOKUP))
    offer_source(shop, "moin")

    ended = shop.api.finished(shop.api.post(RELEASES, {**request, "plan": plan["id"]}))

    assert ("what the chart looks up" in ended["error"], shop.config_map()) == (True, None)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, generateName: a-}}", "generateName"),
        (SETTINGS % "hello" + "---\n{}", "'Kind' is missing"),
        ("{apiVersion: example.com/v1, kind: Absent, metadata: {name: a}}", "Absent"),
    ],
)
def test_what_helm_refuses_only_with_a_cluster_is_refused_in_the_preview(shop, template, cause):
    assert cause in shop.api.preview(RELEASES, request_for(shop, template), 422)["detail"]


@pytest.mark.parametrize("key", ["kubeVersion", "kubeversion"])
def test_a_kube_version_is_checked_against_the_cluster(shop, key):
    version = shop.cluster.api.version().partition("+")[0]
    chart = f"{{apiVersion: v2, name: shop, version: 1.0.0, {key}: '={version}'}}"

    plan = shop.api.preview(RELEASES, request_for(shop, SETTINGS % "hello", **{"Chart.yaml": chart}))

    assert (plan["refusals"], plan["summary"]["create"]) == ([], 1)
