import copy
import random
import re

import pytest

from project.common.errors import Invalid
from releases_app.installations.desired.manifest.normalising import normalise
from releases_app.installations.desired.manifest.reading import read
from releases_app.installations.desired.manifest.shape import REFERENCES
from tests.releases_app.installations.desired.manifest.support import FULL, cluster, installation, refusal

CLUSTER = "spec.configuration.clusters[0]"
POD = "spec.templates.podTemplates[0]"
ODD_VALUES = [
    *(None, True, False, 0, -1, 2, 1.5, 70000, 10**30),
    *("", " ", "-", "yes", "A b", "é\n", "\x00", "a/b/c/d", "{shard}", "%s%d", "x" * 300, "server", "data", "plain"),
    *([], [None], [[]], ["a"], [{}], [{"name": 1}], {}, {"a": {}}, {"name": []}, {"valueFrom": None}, {"": ""}),
]


def pod(fields, layout="{}"):
    used = f"templates: {{podTemplate: p}}, layout: {layout}"
    return cluster(used, f"templates: {{podTemplates: [{{name: p, {fields}}}]}}")


def host(fields):
    return cluster(f"layout: {{shards: [{{replicas: [{{{fields}}}]}}]}}")


@pytest.mark.parametrize("key", REFERENCES)
def test_an_undefined_template_is_refused(key):
    name = "[gone]" if key == "serviceTemplates" else "gone"
    assert refusal(f"defaults: {{templates: {{{key}: {name}}}}}").startswith(
        f"spec.defaults.templates.{key}: 'gone' is not defined in spec.templates.{REFERENCES[key]}"
    )


@pytest.mark.parametrize(
    ("spec", "path", "words"),
    [
        (host("templates: {podTemplate: x}"), "replicas[0].templates.podTemplate", "not defined"),
        ("useTemplates: [{name: gone}]", "spec.useTemplates[0]", "shop/gone"),
        ("stop: perhaps", "spec.stop", "yes or no"),
        ("restart: now", "spec.restart", "RollingUpdate"),
        ("namespaceDomainPattern: '%d.svc'", "spec.namespaceDomainPattern", "%s"),
        ("configuration: {clusters: {name: a}}", "spec.configuration.clusters", "must be a list, not a mapping"),
        ("configuration: {clusters: [{}]}", f"{CLUSTER}.name", "required"),
        ("configuration: {clusters: [{name: a_b}]}", f"{CLUSTER}.name", "1 to 15"),
        ("configuration: {clusters: [{name: 1st}]}", f"{CLUSTER}.name", "letter"),
        ("configuration: {clusters: [{name: Main}]}", CLUSTER, "lower-case"),
        ("configuration: {clusters: [{name: a}, {name: a}]}", "clusters[1].name", "name of its own"),
        (cluster("layout: {shards: [{name: '1'}, {}]}"), "layout.shards[0].name", "name of its own"),
        (cluster("layout: {shardsCount: -1}"), "layout.shardsCount", "whole number"),
        (cluster("layout: {replicasCount: 1.5}"), "layout.replicasCount", "whole number"),
        (cluster("layout: {shardsCount: 1000000000}"), "layout.shardsCount", "1,000"),
        (cluster("layout: {shardsCount: 1000, replicasCount: 1000}"), f"{CLUSTER}.layout", "at most 1,000 hosts"),
        (cluster("layout: {shards: [{replicas: [{name: a}, {name: a}]}]}"), "replicas[1].name", "like that of host"),
        (cluster("insecure: no"), f"{CLUSTER}.layout", "HTTP or HTTPS"),
        (host("tcpPort: 70000"), "replicas[0].tcpPort", "65,535"),
        (host("httpPort: 9000"), "replicas[0].httpPort", "both be 9000"),
        ("configuration: {settings: {http_port: web}}", "settings.http_port", "whole number"),
        ("configuration: {settings: {a/b c: 1}}", "settings.a/b c", "XML"),
        ("configuration: {settings: {'a/{chi}': 1}}", "settings.a/{chi}", "sections.settings.enabled"),
        ("configuration: {settings: {a: {b: 1}}}", "settings.a", "a/b/c"),
        ('configuration: {settings: {a: "\\x01"}}', "settings.a", "control character"),
        ("configuration: {users: {a/k8s_secret_password: x}}", "a/k8s_secret_password", "name/key"),
        ("configuration: {users: {a/b: {valueFrom: {secretKeyRef: {name: s}}}}}", "secretKeyRef.key", "required"),
        ("configuration: {files: {a b.xml: x}}", "files.a b.xml", "letters"),
        ("configuration: {zookeeper: {nodes: [{port: 1}]}}", "nodes[0].host", "required"),
        ("configuration: {zookeeper: {keeper: {name: k}}}", "zookeeper.keeper", "under nodes"),
        (pod("metadata: {labels: {a: b c}}"), f"{POD}.metadata.labels.a", "label value"),
        (pod("metadata: {labels: {a: 1}}"), f"{POD}.metadata.labels.a", "in quotes"),
        (pod("metadata: {labels: {a: '{typo}'}}"), f"{POD}.metadata.labels.a", "label value"),
        (pod(f"metadata: {{labels: {{a: '{'x' * 62}{{shard}}'}}}}", "{shardsCount: 11}"), "labels.a", "x10'"),
        (pod("metadata: {annotations: {a/b/c: d}}"), f"{POD}.metadata.annotations.a/b/c", "annotation key"),
        (pod("spec: {nodeSelector: {-a: b}}"), f"{POD}.spec.nodeSelector.-a", "label key"),
        (pod("zone: {values: [a b]}"), f"{POD}.zone.values[0]", "label value"),
        (pod("podDistribution: [{type: Apart}]"), f"{POD}.podDistribution[0].type", "ShardAntiAffinity"),
        (pod("spec: {containers: [clickhouse]}"), f"{POD}.spec.containers[0]", "a mapping"),
        (pod("generateName: same", "{shardsCount: 2}"), f"{POD}.generateName", "like that of host main/0-0"),
        (pod(f"generateName: {'a' * 53}"), f"{POD}.generateName", "53 characters where 52 fit"),
        ("templates: {volumeClaimTemplates: [{name: a, metadata: {labels: {a: _}}}]}", "labels.a", "label value"),
        ("templates: {serviceTemplates: [{name: a, spec: {selector: {a: _}}}]}", "selector.a", "label value"),
        (
            "{defaults: {templates: {serviceTemplates: [a, b]}}, templates: {serviceTemplates: [name: a, name: b]}}",
            "spec.templates.serviceTemplates[1]",
            "'clickhouse-demo', like that of the installation",
        ),
    ],
)
def test_bad_input_is_refused_with_its_path(spec, path, words):
    where, problem = refusal(spec).split(": ", 1)
    assert where.endswith(path)
    assert words in problem


def test_the_installations_own_name_and_labels_are_checked():
    assert refusal(name="My_Db").startswith("metadata.name: ")
    assert refusal(labels={"team": "a b"}).startswith("metadata.labels.team: ")
    assert len(installation(name="a" * 34).hosts[0].config_map) == 63
    assert "64 characters where 63 fit" in refusal(name="a" * 35)


def slots(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from slots(tree[key])


def test_no_mutation_of_a_manifest_crashes_or_is_changed_by_reading_it():
    chance, original, accepted = random.Random(6), read(FULL), 0
    for _ in range(600):
        documents = copy.deepcopy(original)
        for _ in range(chance.randint(1, 2)):
            places = [slot for document in documents for slot in slots(document)]
            (owner, key), (other, other_key) = chance.sample(places, 2)
            owner[key] = copy.deepcopy(other[other_key] if chance.random() < 0.2 else chance.choice(ODD_VALUES))
        before = copy.deepcopy(documents)
        try:
            built = normalise(documents[1], documents[:1])
        except Invalid as problem:
            assert re.match("spec|metadata|kind|apiVersion", str(problem))
        else:
            accepted += 1
            _ = built.secret_keys
            assert len({each.stateful_set for each in built.hosts}) == len(built.hosts) > 0
        try:
            read({"kind": "List", "items": documents})
        except Invalid as problem:
            assert str(problem).endswith(".")
        assert documents == before
    assert 50 < accepted < 550  # both outcomes were tried
