import pytest

from project.common.errors import Invalid
from releases_app.installations.desired.manifest.normalising import check_template
from tests.releases_app.installations.desired.manifest.support import cluster, installation, refusal, template, warned

AUTO = "templating: {policy: auto}\n"
USES_BASE = "useTemplates: [{name: base}]\n"


def test_automatic_templates_come_first_then_the_listed_ones_then_the_installation():
    built = installation(
        "{useTemplates: [{name: z}, {name: a, namespace: other}], troubleshoot: no}",
        template("a", "{taskID: last, troubleshoot: yes}", namespace="other", labels={"x": "a", "y": "a"}),
        template("z", "{taskID: first, stop: yes}"),
        template("b", AUTO),
        template("c", AUTO, namespace="other"),
        template("unasked", "suspend: yes"),
        labels={"x": "own"},
    )
    assert built.used_templates == (("other", "c"), ("shop", "b"), ("shop", "z"), ("other", "a"))
    assert (built.task_id, built.is_stopped, built.troubleshoots, built.is_suspended) == ("last", True, False, False)
    assert built.labels == {"x": "own", "y": "a"}
    assert built.warnings == ("spec: the template other/c applies itself from another namespace.",)


def test_a_selector_limits_where_a_template_applies():
    picky = template("base", "templating: {policy: auto, chiSelector: {team: data}}")
    assert installation("{}", picky, labels={"team": "data"}).used_templates == (("shop", "base"),)
    other = installation(USES_BASE, picky, labels={"team": "web"})
    assert (other.used_templates, list(warned(other))) == ((), ["spec.useTemplates[0]"])


def test_a_broken_template_fails_only_those_who_use_it_and_is_named():
    broken = template("base", "stop: perhaps")
    assert installation("{}", broken, {"metadata": 1, "spec": []}).used_templates == ()
    assert refusal(USES_BASE, broken).startswith("spec.stop (in the template shop/base): ")
    with pytest.raises(Invalid, match=r"spec\.stop"):
        check_template(broken)


def test_a_template_by_itself_may_refer_to_what_an_installation_defines():
    [warning] = check_template(template("base", "{defaults: {templates: {podTemplate: theirs}}, colour: red}"))
    assert warning.startswith("spec.colour (in the template shop/base): ")


def test_for_a_setting_the_earlier_layer_wins_with_a_warning():
    base = template("base", "configuration: {settings: {a: 1, b: 1}, users: {u/password: first-secret}}")
    own = "configuration: {settings: {a: 2, b: 1, c: 2}, users: {u/password: second-secret}}"
    built = installation(USES_BASE + own, base)
    assert (built.settings, built.users) == ({"a": "1", "b": "1", "c": "2"}, {"u/password": "first-secret"})
    assert set(warned(built)) == {"spec.configuration.settings.a", "spec.configuration.users.u/password"}
    assert "secret" not in str(built.warnings)


def test_clusters_come_whole_from_the_last_layer_with_a_configuration():
    base = template("base", cluster("layout: {shardsCount: 2}"))
    assert len(installation(USES_BASE, base).hosts) == 2
    hidden = installation(USES_BASE + "configuration: {settings: {a: 1}}", base)
    assert [each.name for each in hidden.clusters] == ["cluster"]
    assert list(warned(hidden)) == ["spec.configuration.clusters (in the template shop/base)"]


def test_zookeeper_nodes_and_service_names_are_united():
    def spec(name):
        return f"""
configuration: {{zookeeper: {{root: /{name}, nodes: [{{host: both}}, {{host: {name}}}]}}}}
defaults: {{templates: {{serviceTemplates: [{name}]}}}}
templates: {{serviceTemplates: [{{name: {name}, generateName: {name}}}]}}"""

    built = installation(USES_BASE + spec("own"), template("base", spec("base")))
    zookeeper = built.clusters[0].zookeeper
    assert ([node["host"] for node in zookeeper["nodes"]], zookeeper["root"]) == (["both", "base", "own"], "/own")
    assert [each.service for each in built.services] == ["base", "own"]


def test_an_entry_of_the_same_name_only_adds_but_can_always_ask_to_retain():
    base = """
defaults: {templates: {podTemplate: p, dataVolumeClaimTemplate: data}}
templates:
  podTemplates: [{name: p, spec: {containers: [{name: clickhouse, image: old, env: [{name: A}]}]}}]
  volumeClaimTemplates: [{name: data, reclaimPolicy: Delete}]"""
    own = """
templates:
  podTemplates: [{name: p, spec: {containers: [{image: new, tty: true, env: [{name: B}]}, {name: sidecar}]}}]
  volumeClaimTemplates: [{name: data, reclaimPolicy: Retain}]"""
    built = installation(USES_BASE + own, template("base", base))
    assert built.hosts[0].pod_template["spec"]["containers"] == [
        {"name": "clickhouse", "image": "old", "tty": True, "env": [{"name": "A"}, {"name": "B"}]},
        {"name": "sidecar"},
    ]
    assert built.claim_templates["data"].is_retained
    assert list(warned(built)) == ["spec.templates.podTemplates[0].spec.containers[0].image"]
