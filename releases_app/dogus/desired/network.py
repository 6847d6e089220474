"""Which network policies a dogu's install or upgrade makes and deletes. Names are those of k8s-dogu-operator.

A policy that lets one dogu reach another also shuts everyone else out of that other. So one is made only for pods that
are closed already, only a new dogu is closed, and a policy that exists is never changed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from project.common.trees import Tree, at, mapping_at, mappings_at
from releases_app.dogus.desired import objects
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.objects import NAME_LABEL

API_VERSION, KIND = "networking.k8s.io/v1", "NetworkPolicy"
COMPONENT_LABEL, DEPENDENCY_LABEL = "k8s.cloudogu.com/component.name", "k8s.cloudogu.com/dependency"
GATEWAY, FORMER_GATEWAY = "k8s-ces-gateway", "nginx-ingress"

Labels = Mapping[str, str]


@dataclass(frozen=True)
class Network:
    """A namespace as it is now."""

    policies: Sequence[Tree] = ()
    pods: Sequence[Labels] = ()  # also those that a dogu would have, if it were not stopped or broken
    dogus: Sequence[tuple[Tree, Descriptor]] = ()  # each resource, with each descriptor that it may be running
    closes_dogus: bool | None = None
    refusal: str = ""  # why its policies are unknown


@dataclass(frozen=True)
class Changes:
    made: list[Tree] = field(default_factory=list)
    spent: list[Tree] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def changes(resource: Tree, target: Descriptor, now: Network, *, has_routes: bool) -> Changes:
    name = resource["metadata"]["name"]
    own, wanted = {NAME_LABEL: name}, []
    if _is_new(own, now) and _closes_dogus(now):
        wanted.append(_policy(resource, "deny-all", own, []))
    if wanted or _is_closed(own, now, [{**objects.labels(resource), objects.VERSION_LABEL: target.version}]):
        for other, described in now.dogus:
            if other["metadata"]["name"] != name and any(need.name == name for need in described.needs):
                wanted.append(_dependency(other, "dogu", name, own))
        if has_routes:
            has_former = not _is_new({NAME_LABEL: FORMER_GATEWAY}, now)
            gateways = [{COMPONENT_LABEL: GATEWAY}, *[{NAME_LABEL: FORMER_GATEWAY}] * has_former]
            wanted.append(_policy(resource, "ingress", own, gateways))
    for kind, other_name, selector in _reached_by(target):
        is_awaited = kind == "dogu" and _is_new(selector, now)
        coming = [{"app": "ces", **selector}] if is_awaited else []
        if (is_awaited and _closes_dogus(now)) or _is_closed(selector, now, coming):
            wanted.append(_dependency(resource, kind, other_name, selector))
    present = {each["metadata"]["name"] for each in now.policies}
    made = {each["metadata"]["name"]: each for each in wanted if each["metadata"]["name"] not in present}
    declared = {each.name for each in (*target.dependencies, *target.optional_dependencies)}
    # What the operator made of `nginx` before 3.12 stays, since the gateway may still be that dogu.
    declared |= {FORMER_GATEWAY, "nginx-static"} if "nginx" in declared else set()
    spent = [
        each
        for each in owned_by(resource, now.policies)
        if (other_name := at(each, "metadata", "labels", DEPENDENCY_LABEL)) and other_name not in declared
    ]
    return Changes([*made.values()], spent, [now.refusal] if now.refusal else [])


def owned_by(resource: Tree, policies: Sequence[Tree]) -> list[Tree]:
    uid = resource["metadata"].get("uid")
    return [each for each in policies if uid and uid in dogu_owners(each)]


def dogu_owners(policy: Tree) -> set[str]:
    return {each["uid"] for each in mappings_at(policy, "metadata", "ownerReferences") if each["kind"] == "Dogu"}


def _reached_by(descriptor: Descriptor) -> Iterator[tuple[str, str, Labels]]:
    yield from (("dogu", need.name, {NAME_LABEL: need.name}) for need in descriptor.needs)
    yield from (("component", name, {COMPONENT_LABEL: name}) for name in descriptor.components)


def _closes_dogus(now: Network) -> bool:
    """Once the operator's ConfigMap is gone, the policies that it left tell how it was set."""
    if now.closes_dogus is not None:
        return now.closes_dogus
    return any(
        each["metadata"]["name"] == f"{at(each, 'metadata', 'labels', NAME_LABEL)}-deny-all" and dogu_owners(each)
        for each in now.policies
    )


def _is_new(selector: Labels, now: Network) -> bool:
    return not any(selector.items() <= pod.items() for pod in now.pods)


def _is_closed(selector: Labels, now: Network, coming: Sequence[Labels] = ()) -> bool:
    pods = [pod for pod in (*now.pods, *coming) if selector.items() <= pod.items()]
    return bool(pods) and all(any(_isolates(policy, pod) for policy in now.policies) for pod in pods)


def _isolates(policy: Tree, pod: Labels) -> bool:
    selector = mapping_at(policy, "spec", "podSelector")
    return (
        "Ingress" in (at(policy, "spec", "policyTypes") or ["Ingress"])
        and mapping_at(selector, "matchLabels").items() <= pod.items()
        and all(_holds(each, pod) for each in mappings_at(selector, "matchExpressions"))
    )


def _holds(expression: Tree, pod: Labels) -> bool:
    key, operator = expression["key"], expression["operator"]
    is_met = pod.get(key) in expression["values"] if operator in ("In", "NotIn") else key in pod
    return is_met == (operator in ("In", "Exists"))


def _dependency(resource: Tree, kind: str, name: str, selector: Labels) -> Tree:
    policy = _policy(resource, f"dependency-{kind}-{name}", selector, [{NAME_LABEL: resource["metadata"]["name"]}])
    policy["metadata"]["labels"][DEPENDENCY_LABEL] = name
    return policy


def _policy(resource: Tree, ending: str, guarded: Labels, admitted: Sequence[Labels]) -> Tree:
    namespace = {"matchLabels": {"kubernetes.io/metadata.name": resource["metadata"]["namespace"]}}
    peers = [{"namespaceSelector": namespace, "podSelector": {"matchLabels": each}} for each in admitted]
    spec = {"podSelector": {"matchLabels": guarded}, "policyTypes": ["Ingress"]}
    policy = objects.made_for(resource, API_VERSION, KIND, spec | ({"ingress": [{"from": peers}]} if peers else {}))
    policy["metadata"]["name"] += f"-{ending}"
    return policy
