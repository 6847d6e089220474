import pytest

from releases_app.installations import crd
from releases_app.installations.desired.manifest.model import GROUP, KIND, TEMPLATE_KIND
from releases_app.installations.desired.manifest.normalising import normalise
from releases_app.installations.desired.manifest.reading import read
from tests.releases_app.installations.desired.manifest.support import FULL, resource
from tests.support.waiting import eventually

DEFINITION = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/clickhouseinstallations.{GROUP}"


@pytest.fixture(scope="module")
def api(cluster):
    for definition in crd.DEFINITIONS.values():
        definition.install(cluster.api)
    eventually(lambda: crd.is_served(cluster.api))
    return cluster.api


def test_what_kubectl_applies_and_prints_reads_as_what_was_typed(api, cluster, namespace):
    typed = FULL.replace("namespace: shop", f"namespace: {namespace}").replace("  taskID:", "  taskId:")
    cluster.kubectl("apply", "--filename", "-", input=typed)
    base, own = read(cluster.kubectl("get", "chit,chi", "--namespace", namespace, "--output", "yaml"))
    assert own["spec"] == read(typed)[1]["spec"]
    assert base["spec"] == api.get(crd.path(namespace, "base", TEMPLATE_KIND))["spec"]
    [warning] = normalise(api.get(crd.path(namespace, "demo")), [base]).warnings
    assert warning.startswith("spec.taskId: ")


def test_the_status_is_a_subresource_that_kubectl_prints(api, cluster, namespace):
    api.create(crd.path(namespace), resource(namespace=namespace))
    status = {"status": "Completed", "clusters": 1, "shards": 2, "hosts": 4, "hostsCompleted": 3}
    patched = api.patch(f"{crd.path(namespace, 'demo')}/status", {"status": status})
    assert patched["metadata"]["generation"] == 1
    row = cluster.kubectl("get", "chi", "--namespace", namespace, "--no-headers")
    assert row.split()[:-1] == ["demo", "Completed", "1", "2", "4", "3"]


def test_a_definition_that_exists_is_left_alone(api):
    theirs = api.patch(DEFINITION, {"spec": {"names": {"categories": ["databases"]}}})
    crd.DEFINITIONS[KIND].install(api)
    assert api.get(DEFINITION)["spec"] == theirs["spec"]
