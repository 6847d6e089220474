"""Which template Kubernetes makes a host's next pod from."""

from contextlib import contextmanager

from project.kube.client import resource_path
from project.kube.errors import ApiError
from releases_app.installations import resources
from tests.releases_app.installations.site import actions, manifest, restarts
from tests.support.waiting import eventually

STATEFUL_SET = "chi-db-main-0-0"


@contextmanager
def lagging_status(site):
    """Kubernetes goes on from a status that it cannot update, as from a cache that is behind."""
    api, name = site.cluster.api, site.namespace
    rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"]}
    constraints = {
        "resourceRules": [{**rule, "resources": ["statefulsets/status"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
    }
    specs = {
        "validatingadmissionpolicies": {"matchConstraints": constraints, "validations": [{"expression": "false"}]},
        "validatingadmissionpolicybindings": {"policyName": name, "validationActions": ["Deny"]},
    }
    paths = {resource_path("admissionregistration.k8s.io/v1", plural): spec for plural, spec in specs.items()}

    def is_in_force():
        try:
            resources.dry_run(api, "PATCH", site.at("StatefulSet", STATEFUL_SET) + "/status", {"status": {}})
        except ApiError as error:
            return "ValidatingAdmissionPolicy" in str(error)
        return False

    for path, spec in paths.items():
        api.create(path, {"metadata": {"name": name}, "spec": spec})
    try:
        eventually(is_in_force)
        yield
    finally:
        for path in paths:
            api.delete(f"{path}/{name}")


def remove_partition(site):
    without = {"spec": {"updateStrategy": {"rollingUpdate": None}}}
    patched = site.cluster.api.patch(site.at("StatefulSet", STATEFUL_SET), without)
    assert patched["spec"]["updateStrategy"] == {"type": "RollingUpdate"}


def test_the_old_version_is_not_started_again_while_the_status_lags(site):
    site.roll_out(manifest(1, 1))
    assert site.get("StatefulSet", STATEFUL_SET)["spec"]["updateStrategy"]["rollingUpdate"]["partition"] == 0
    remove_partition(site)
    assert actions(site.preview(manifest(1, 1))) == {"0-0": "keep"}
    with site.watching_pods() as states:
        with lagging_status(site):
            operation = site.submit(manifest(1, 1, image="server:2"))
            eventually(lambda: restarts(list(states)))
        site.api.succeeded(operation)
    assert restarts(states) == ["0-0"]
    assert site.pod("0-0")["spec"]["containers"][0]["image"] == "server:2"
    assert actions(site.preview(manifest(1, 1, image="server:2"))) == {"0-0": "keep"}
