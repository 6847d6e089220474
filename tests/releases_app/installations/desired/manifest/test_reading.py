import json

import pytest

from project.common import yaml
from project.common.errors import Invalid, TooLarge
from releases_app.installations.desired.manifest.model import API_VERSION, KIND, LAST_APPLIED
from releases_app.installations.desired.manifest.reading import read
from tests.releases_app.installations.desired.manifest.support import FULL, cluster, resource

SMALL = "kind: ClickHouseInstallation\nmetadata: {name: demo}\n"
DOCUMENTS = yaml.load_all(FULL, "full.yaml")


@pytest.mark.parametrize(
    "manifest",
    [
        "\ufeff" + FULL.replace("\n", "\r\n"),
        f"---\n# nothing\n---\n{FULL}---\n",
        FULL.replace("kind: ClickHouseInstallation", "kind:  clickhouseINSTALLATION"),
        {"apiVersion": "v1", "kind": "List", "items": DOCUMENTS},
        json.dumps(DOCUMENTS, indent="\t"),
    ],
    ids=["windows", "empty documents", "letter case", "list", "json"],
)
def test_other_forms_of_a_manifest_read_the_same(manifest):
    assert read(manifest) == read(FULL)


def test_what_the_server_added_is_left_out():
    live = resource("stop: 'no'", uid="1", resourceVersion="2", finalizers=["f"], annotations={LAST_APPLIED: "{}"})
    assert read({**live, "status": {"status": "Completed"}}) == [resource("stop: 'no'", annotations={})]


def test_the_namespace_is_the_documents_then_the_given_one_then_default():
    assert [read(*each)[0]["metadata"]["namespace"] for each in ([FULL, "a"], [SMALL, " a "], [SMALL])] == [
        "shop",
        "a",
        "default",
    ]
    assert (read(SMALL)[0]["apiVersion"], read(SMALL)[0]["kind"]) == (API_VERSION, KIND)


def test_values_get_the_types_of_altinitys_crd_and_the_rest_stays():
    rest = "templates: {podTemplates: [{name: p, spec: {hostNetwork: true}}]}\nodd: true\n"
    typed = cluster("secure: 1, settings: {a: true}, layout: {shardsCount: '2', shards: [name: 7]}", rest)
    wanted = cluster("secure: '1', settings: {a: true}, layout: {shardsCount: 2, shards: [name: '7']}", rest)
    assert read(resource(f"{typed}stop: yes\nsuspend: 'NO'")) == [resource(f"{wanted}stop: 'true'\nsuspend: 'no'")]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ("# nothing\n", "is empty"),
        ("hello", "must be a mapping"),
        (SMALL + "spec:\n\tstop: yes\n", "line 4, column 1"),
        (SMALL + "---\nkind: Secret\n", "Document 2: kind: must be ClickHouseInstallation or"),
        (SMALL + "apiVersion: v1\n", "apiVersion: must be clickhouse.altinity.com/v1"),
        (SMALL + "configuration: {}\n", "configuration: .* belongs under spec"),
        (SMALL + "sepc: {}\n", "sepc: .* spelling"),
        (SMALL + "spec: []\n", "spec: must be a mapping"),
        (SMALL.replace("demo", "demo, namspace: a"), "metadata.namspace: "),
        ("kind: ClickHouseInstallation", "metadata.name: is required"),
        (f"{SMALL}---\n{SMALL}", "holds 2 installations"),
        ({"kind": "List", "items": DOCUMENTS[:1] * 2}, "the template shop/base twice"),
    ],
)
def test_what_cannot_be_applied_is_refused(manifest, words):
    with pytest.raises(Invalid, match=words):
        read(manifest)


@pytest.mark.parametrize("form", [json.dumps, dict])
def test_more_than_a_mebibyte_is_refused(form):
    with pytest.raises(TooLarge):
        read(form({**resource(), "spec": {"taskID": "x" * (1 << 20)}}))
