"""The labels by which an installation's objects are found, and the metadata that carries them."""

from collections.abc import Iterable, Mapping

from project.common.trees import Tree
from releases_app.installations.desired.manifest.macros import expand
from releases_app.installations.desired.manifest.model import API_VERSION, GROUP, KIND, Host, Installation

Labels = dict[str, str]

MAX_LENGTH = 63
OURS = f"{GROUP}/app=chop"


def key(name: str) -> str:
    return f"{GROUP}/{name}"


def value(text: str) -> str:
    return text[:MAX_LENGTH].strip("-_.")


def keyed(**values: str) -> Labels:
    return {key(name): value(text) for name, text in values.items()}


def selector(namespace: str, name: str, **narrower: str) -> Labels:
    return keyed(namespace=namespace, app="chop", chi=name, **narrower)


def of_host(installation: Installation, host: Host) -> Labels:
    return selector(
        installation.namespace, installation.name, cluster=host.cluster, shard=host.shard, replica=host.replica
    )


def marks(installation: Installation, macros: Mapping[str, str], *layers: Tree, own: Labels) -> Tree:
    """Labels and annotations: the installation's, under `layers` of metadata, under our `own` labels."""
    below = (_inherited(installation), *layers)
    labels, annotations = (expand(_joined(below, part), macros) for part in ("labels", "annotations"))
    return {"labels": labels | own, **({"annotations": annotations} if annotations else {})}


def metadata(
    installation: Installation,
    name: str,
    macros: Mapping[str, str],
    own: Labels,
    *,
    template: Tree | None = None,
    is_owned: bool = True,
) -> Tree:
    """Outside the pod template, the installation's labels and annotations win over a template's."""
    result = {
        "name": name,
        "namespace": installation.namespace,
        **marks(installation, macros, template or {}, _inherited(installation), own=own),
    }
    if is_owned and installation.uid:
        owner = {"apiVersion": API_VERSION, "kind": KIND, "name": installation.name, "uid": installation.uid}
        result["ownerReferences"] = [owner | {"controller": True, "blockOwnerDeletion": True}]
    return result


def _inherited(installation: Installation) -> Tree:
    return {"labels": installation.labels, "annotations": installation.annotations}


def _joined(layers: Iterable[Tree], part: str) -> Labels:
    return {name: value for layer in layers for name, value in layer.get(part, {}).items()}
