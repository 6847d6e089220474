"""A stored manifest without the APIs that are gone.

Fields move with the version where their shape or meaning changed, since drift checks and rollbacks apply the manifest.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from project.common.trees import Tree, at, copied, mapping_at, mappings_at
from releases_app.helm import manifests
from releases_app.helm.api_lifecycle import Served
from releases_app.helm.manifests import Rendered


@dataclass(frozen=True)
class Correction:
    before: Rendered
    after: Rendered | None  # None if its kind has no successor


def corrected(manifest: str, namespace: str, served: Served) -> tuple[str, list[Correction]]:
    """A document that needs no correction stays as it was written."""
    documents, made = [], []
    for text in manifests.documents(manifest):
        objects = manifests.parse(text, namespace)
        outcomes = [_moved(item, served) if is_gone(item, served) else item for item in objects]
        if changed := [Correction(*pair) for pair in zip(objects, outcomes, strict=True) if pair[0] is not pair[1]]:
            made += changed
            documents += manifests.documents(manifests.render([*_listed_again(filter(None, outcomes))]))[1:]
        else:
            documents.append(text)
    return "---".join(documents), made


def _listed_again(objects: Iterable[Rendered]) -> Iterator[Rendered]:
    """An uninstall reads a list's own resource policy, and not those of its items."""
    for _, group in groupby(objects, lambda item: id(item.listed_in)):
        items = list(group)
        if whole := items[0].listed_in:
            body = {**whole, "apiVersion": "v1", "kind": "List", "items": [item.body for item in items]}
            items = [replace(items[0], body=body)]
        yield from items


def is_gone(item: Rendered, served: Served) -> bool:
    return bool(item.api_version and item.kind) and served.lacks((item.api_version, item.kind))


def _moved(item: Rendered, served: Served) -> Rendered | None:
    if not (successor := served.successor((item.api_version, item.kind))):
        return None
    body = {**copied(item.body), "apiVersion": successor}
    is_stable = successor.rpartition("/")[2] in ("v1", "v2")
    if is_stable and (convert := _CONVERSIONS.get((successor.rpartition("/")[0], item.kind))):
        convert(body)
    return replace(item, body=body)


def _workload(body: Tree) -> None:
    if (spec := mapping_at(body, "spec")) and not spec.get("selector"):
        spec["selector"] = {"matchLabels": dict(mapping_at(spec, "template", "metadata", "labels"))}
    for dropped in ("rollbackTo", "templateGeneration"):
        spec.pop(dropped, None)


def _ingress(body: Tree) -> None:
    if "backend" in (spec := mapping_at(body, "spec")):
        spec["defaultBackend"] = spec.pop("backend")
    paths = [path for rule in mappings_at(spec, "rules") for path in mappings_at(rule, "http", "paths")]
    for path in paths:
        path["pathType"] = path.get("pathType") or "ImplementationSpecific"
    for backend in (mapping_at(spec, "defaultBackend"), *(mapping_at(path, "backend") for path in paths)):
        if "serviceName" in backend:
            port = backend.pop("servicePort", None)
            named = {"name" if isinstance(port, str) else "number": port}
            backend["service"] = {"name": backend.pop("serviceName"), "port": named}


def _budget(body: Tree) -> None:
    """An empty selector meant no pod, and now means every pod. Leaving it out still means none."""
    if isinstance(selector := at(body, "spec", "selector"), dict) and not any(selector.values()):
        del body["spec"]["selector"]


_TARGETS = {  # the field that sets an autoscaler's target, with its type and its new name
    "targetValue": ("Value", "value"),
    "targetAverageValue": ("AverageValue", "averageValue"),
    "averageValue": ("AverageValue", "averageValue"),
    "targetAverageUtilization": ("Utilization", "averageUtilization"),
}


def _autoscaler(body: Tree) -> None:
    for source in (each for metric in mappings_at(body, "spec", "metrics") for each in metric.values()):
        if not isinstance(source, dict) or not (old := [name for name in _TARGETS if name in source]):
            continue
        if "target" in source:
            source["describedObject"] = source.pop("target")
        source["target"] = {"type": _TARGETS[old[-1]][0], **{_TARGETS[name][1]: source.pop(name) for name in old}}
        if "metricName" in source:
            source["metric"] = {"name": source.pop("metricName")}
            if selector := source.pop("selector", None) or source.pop("metricSelector", None):
                source["metric"]["selector"] = selector


def _webhooks(body: Tree) -> None:
    """The defaults of the old version, where the new one has others or none."""
    for webhook in mappings_at(body, "webhooks"):
        old = {"failurePolicy": "Ignore", "matchPolicy": "Exact", "timeoutSeconds": 30}
        webhook.update({**old, "admissionReviewVersions": ["v1beta1"], **webhook})


def _priority_level(body: Tree) -> None:
    if "assuredConcurrencyShares" in (limited := mapping_at(body, "spec", "limited")):
        limited["nominalConcurrencyShares"] = limited.pop("assuredConcurrencyShares")


_CONVERSIONS: dict[tuple[str, str], Callable[[Tree], None]] = {
    **{("apps", kind): _workload for kind in (*manifests.WORKLOADS, "ReplicaSet")},
    ("networking.k8s.io", "Ingress"): _ingress,
    ("policy", "PodDisruptionBudget"): _budget,
    ("autoscaling", "HorizontalPodAutoscaler"): _autoscaler,
    ("admissionregistration.k8s.io", "MutatingWebhookConfiguration"): _webhooks,
    ("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"): _webhooks,
    ("flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration"): _priority_level,
}
