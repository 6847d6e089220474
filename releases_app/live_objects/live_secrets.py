"""What to hide in live objects, and in the events and logs of their pods."""

from collections.abc import Iterator, Sequence
from typing import Any

from project.common.masking import Masker
from project.common.trees import Tree, at, mapping_at
from project.kube.client import KubeClient
from releases_app.helm import live
from releases_app.helm.manifests import Rendered

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def learn(masker: Masker, client: KubeClient, objects: Sequence[Rendered], pods: Sequence[Tree]) -> None:
    """The Secrets among the objects as they are now, and any other that these pods are given."""
    masker.learn_names(*(item.name for item in objects))
    used = {(pod["metadata"]["namespace"], name) for pod in pods for name in _secret_names(pod.get("spec"))}
    used |= {(item.namespace, item.name) for item in objects if item.kind == "Secret" and item.name}
    stubs = (Rendered({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}}, ns, "") for ns, name in used)
    observed = live.read(client, stubs)
    if passing := next((each.problem for each in observed if each.problem and each.problem.transient), None):
        raise passing  # rather than show what may be a secret
    masker.learn_objects(each.live for each in observed if each.live)


def tidied(obj: Tree) -> Tree:
    """Without the server's bookkeeping, and without kubectl's copy of the object, where a secret is mere text."""
    metadata = {key: value for key, value in obj["metadata"].items() if key not in ("managedFields", "annotations")}
    annotations = mapping_at(obj, "metadata", "annotations")
    if kept := {key: value for key, value in annotations.items() if key != _LAST_APPLIED}:
        metadata["annotations"] = kept
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **obj, "metadata": metadata}


def _secret_names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        names = [value.get("secretName"), *(at(value, key, "name") for key in ("secretKeyRef", "secretRef", "secret"))]
        yield from (name for name in names if isinstance(name, str) and name)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secret_names(item)
