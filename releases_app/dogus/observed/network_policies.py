"""Reading and writing the network policies of a namespace's dogus."""

from contextlib import suppress

from project.common.errors import Invalid
from project.common.trees import Tree, mapping_at
from project.kube import writes
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ApiError
from project.kube.status_fields import is_going
from releases_app.dogus.desired import network, objects
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.ecosystem import Ecosystem
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed.namespace import Namespace


def read(client: KubeClient, seen: Namespace, platform: Ecosystem) -> network.Network:
    policies, refusal = _read(client, seen)
    if refusal or not (policies or platform.closes_dogus):  # no policy can be due, whatever the pods are
        return network.Network(refusal=refusal)
    return network.Network(policies, _pods(client, seen), _dogus(seen), platform.closes_dogus)


def going_with(client: KubeClient, spec: Spec, seen: Namespace) -> list[Tree]:
    return [] if "orphan" in spec.finalizers else network.owned_by(spec.resource, _read(client, seen)[0])


def write(client: KubeClient, policy: Tree) -> None:
    """One of that name can only be what Kubernetes has yet to collect of an earlier Dogu."""
    if left := client.find(_path(policy["metadata"]["namespace"], policy["metadata"]["name"])):
        if network.dogu_owners(left) == network.dogu_owners(policy):
            return  # the operation of the dogu at its other end has just made it
        delete(client, left)
    client.create(_path(policy["metadata"]["namespace"]), policy)


def delete(client: KubeClient, policy: Tree) -> None:
    metadata = policy["metadata"]
    writes.delete_exactly(client, _path(metadata["namespace"], metadata["name"]), metadata["uid"])


def _path(namespace: str, name: str = "") -> str:
    return resource_path(network.API_VERSION, "networkpolicies", namespace, name)


def _read(client: KubeClient, seen: Namespace) -> tuple[list[Tree], str]:
    """Those that are there to stay, or else why they are unknown."""
    try:
        found = client.items(_path(seen.namespace))
    except ApiError as error:
        if error.http_status != 403:
            raise
        return [], f"No network policy is made or deleted, as they cannot be read. {error}"
    alive = {spec.uid for spec in seen.specs.values()}
    staying = (each for each in found if not (owners := network.dogu_owners(each)) or owners & alive)
    return [{"apiVersion": network.API_VERSION, "kind": network.KIND, **each} for each in staying], ""


def _pods(client: KubeClient, seen: Namespace) -> list[Tree]:
    running = [
        pod
        for label in (objects.NAME_LABEL, network.COMPONENT_LABEL)
        for pod in client.items(resource_path("v1", "pods", seen.namespace), {"labelSelector": label})
        if not is_going(pod)
    ]
    templates = [each["spec"]["template"] for each in seen.deployments.values()]
    lost = [
        {"app": "ces", objects.NAME_LABEL: name, objects.VERSION_LABEL: record.version}
        for name, record in seen.records.items()
        if record.version and name not in seen.deployments
    ]
    return [*(mapping_at(each, "metadata", "labels") for each in (*running, *templates)), *lost]


def _dogus(seen: Namespace) -> list[tuple[Tree, Descriptor]]:
    found: list[tuple[Tree, Descriptor]] = []
    for name, spec in seen.specs.items():
        record = seen.record(name)
        with suppress(Invalid):  # a damaged record fails its own dogu only
            found += ((spec.resource, each) for each in (record.installed, record.applied, record.target) if each)
    return found
