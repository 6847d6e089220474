import json
import re

import pytest

from modules_app.folders.crds import read
from project.common.errors import Conflict, Invalid, Problem
from project.common.trees import merge
from project.kube.discovery import resolve
from releases_app.helm import crd_writes
from tests.support.custom_kinds import CRDS, RecordingClient, definition, version
from tests.support.files import write_files
from tests.support.waiting import eventually

LABELS = {"heritage": "addon-operator"}
MARKS = crd_writes.Marks(LABELS)


def text(kind, /, **changes):
    return json.dumps(merge(definition("example.com", kind), changes))


def test_which_files_are_read(tmp_path):
    files = {
        "crds/a.yaml": f"---\n# nothing\n---\n{text('A')}\n---\n{text('B')}\n---\n",
        "crds/deep/er/c.yaml": text("C"),
        "crds/empty.yaml": "",
        "crds/z.yaml": text("A", spec={"scope": "Cluster"}),
        **dict.fromkeys(("crds/d.yml", "crds/doc-ru-a.yaml", "crds/deep/_e.yaml", "templates/f.yaml"), "["),
    }
    found = read(write_files(tmp_path, files), ["doc-", "_", ""])
    assert [item["spec"]["names"]["kind"] for item in found] == ["A", "B", "C"]
    assert found[0]["spec"]["scope"] == "Cluster"
    assert read(tmp_path / "absent", []) == []


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"kind": "ConfigMap"}, "`kind`"),
        ({"apiVersion": "apiextensions.k8s.io/v1beta1"}, "`apiVersion`"),
        ({"metadata": {"name": "other"}}, "`metadata.name`"),
        ({"metadata": {"labels": {"a": 1}}}, "`metadata.labels.a`"),
        ({"spec": []}, "`spec.group`"),
        ({"spec": {"scope": None}}, "`spec.scope`"),
        ({"spec": {"conversion": "None"}}, "`spec.conversion`"),
        ({"spec": {"versions": [{"name": "v1"}]}}, "`spec.versions[0].schema.openAPIV3Schema`"),
        ({"spec": {"versions": [version(storage=False)]}}, "exactly one of `spec.versions`"),
    ],
)
def test_a_bad_definition_names_its_file_and_field(tmp_path, changes, field):
    module = write_files(tmp_path / "010-shop", {"crds/a.yaml": f"{text('A')}\n---\n{text('B', **changes)}"})
    with pytest.raises(Invalid, match=re.escape(f"010-shop/crds/a.yaml, document 2: {field}")):
        read(module, [])


class Installer:
    def __init__(self, cluster, namespace):
        self.api, self.client = cluster.api, RecordingClient(cluster.kubeconfig)
        self.group = f"{namespace}.example.com"
        self.name = f"widgets.{self.group}"
        self.path = f"{CRDS}/{self.name}"
        self.log = []

    def widget(self, *versions, **changes):
        return merge(definition(self.group, "Widget", *versions), changes)

    def due(self, definitions):
        bodies = (crd_writes.due(each, MARKS, crd_writes.read(self.client, each)) for each in definitions)
        return [body["metadata"]["name"] for body in bodies if body]

    def install(self, *definitions, check=lambda: None):
        """Also holds that `due` foretells the result, and that a second run would do nothing."""
        self.client.writes.clear()
        foretold = self.due(definitions)
        assert not self.client.writes
        changed = crd_writes.install(self.client, definitions, MARKS, check=check, log=self.log.append)
        assert (changed, self.due(definitions)) == (foretold, [])
        assert changed or not self.client.writes
        return changed


@pytest.fixture
def installer(cluster, namespace):
    installer = Installer(cluster, namespace)
    yield installer
    names = [item["metadata"]["name"] for item in cluster.api.items(CRDS) if item["spec"]["group"] == installer.group]
    for name in names:
        cluster.api.delete(f"{CRDS}/{name}")
    # A group that went later would change the cluster's capabilities under another test.
    eventually(lambda: not any(cluster.api.find(f"{CRDS}/{name}") for name in names))


def test_a_definition_is_usable_at_once_and_written_only_when_it_changes(installer, namespace):
    size = {"type": "integer", "minimum": 0, "default": 0, "nullable": False, "x-doc-examples": [1], "enum": []}
    spec = {"type": "object", "required": [], "description": "", "properties": {"size": size}}
    spec["x-kubernetes-validations"] = [{"rule": "self.size < 9", "message": ""}]
    first = {**version(spec=spec), "deprecated": False, "subresources": {"status": {}}}
    first["additionalPrinterColumns"] = [{"name": "Size", "type": "integer", "jsonPath": ".spec.size", "priority": 0}]
    widget = installer.widget(first, metadata={"creationTimestamp": None}, status={"storedVersions": []})

    assert installer.install(widget) == [installer.name]

    assert installer.api.items(resolve(installer.api, "Widget", f"{installer.group}/v1").path(namespace)) == []
    assert installer.api.get(installer.path)["metadata"]["labels"] == LABELS
    assert installer.install(widget) == []
    for holder, key in ((size, "minimum"), (size, "default"), (first["subresources"], "status")):
        del holder[key]
        assert installer.install(installer.widget(first)) == [installer.name]


def test_an_update_keeps_what_others_set_even_during_it(installer):
    installer.install(installer.widget())
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"namespace": "a", "name": "absent"}}}
    conversion = {"strategy": "Webhook", "webhook": webhook}
    theirs = {"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}, "spec": {"conversion": conversion}}
    installer.client.before_write = lambda: installer.api.patch(installer.path, theirs)
    grown = version(size={"type": "integer"})

    assert installer.install(installer.widget(grown)) == [installer.name]

    live = installer.api.get(installer.path)
    assert (live["metadata"]["labels"], live["metadata"]["annotations"]) == ({**LABELS, "team": "a"}, {"note": "b"})
    assert live["spec"]["conversion"]["strategy"] == "Webhook"
    assert installer.install(installer.widget(grown, spec={"conversion": conversion})) == []
    installer.client.before_write = lambda: None
    assert installer.install(installer.widget(grown, spec={"conversion": {"strategy": "None"}})) == [installer.name]


def test_a_stored_version_that_the_file_dropped_is_kept_with_its_objects(installer, namespace):
    installer.install(installer.widget(version("v1"), version("v1beta1", storage=False)))
    old = {"apiVersion": f"{installer.group}/v1", "kind": "Widget", "metadata": {"name": "old"}}
    installer.api.create(f"/apis/{installer.group}/v1/namespaces/{namespace}/widgets", old)

    installer.install(installer.widget(version("v2")))

    versions = installer.api.get(installer.path)["spec"]["versions"]
    assert [(item["name"], item["served"]) for item in versions] == [("v2", True), ("v1", False)]
    assert "v1 is kept" in installer.log[-1]
    assert installer.api.find(f"/apis/{installer.group}/v2/namespaces/{namespace}/widgets/old")


def test_refusals_are_explained(installer):
    installer.install(installer.widget())
    with pytest.raises(Problem, match=rf"{installer.name} was not installed.*spec\.scope"):
        installer.install(installer.widget(spec={"scope": "Cluster"}))
    with pytest.raises(Conflict, match=r"others\..* cannot be served: .*already in use"):
        installer.install(definition(installer.group, "Widget", plural="others"))


def test_a_stopped_step_writes_nothing(installer):
    class Stopped(BaseException):
        pass

    def stop():
        raise Stopped

    with pytest.raises(Stopped):
        installer.install(installer.widget(), check=stop)
    assert installer.api.find(installer.path) is None
