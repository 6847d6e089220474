"""What has the installation's labels, but is no longer desired."""

from collections.abc import Iterable
from dataclasses import dataclass

from project.common.trees import Tree, at
from releases_app.installations.desired.manifest.model import Installation
from releases_app.installations.observed import ledger, membership
from releases_app.installations.observed.objects import (
    BUDGET,
    CLAIM,
    CONFIG_MAP,
    SERVICE,
    STATEFUL_SET,
    Observed,
    label_of,
    name_of,
)
from releases_app.installations.plan.goal import Goal

RETAIN = "Retain"


@dataclass(frozen=True)
class Leftovers:
    objects: list[Tree]  # to be deleted
    kept_claims: list[Tree]

    def of_kind(self, kind: str) -> list[Tree]:
        return [each for each in self.objects if each["kind"] == kind]


def find(goal: Goal, seen: Observed, host_objects: Iterable[Tree]) -> Leftovers:
    objects = [*host_objects, *goal.surroundings, *goal.config_maps(goal.final_config)]
    needed = {(each["kind"], name_of(each)) for each in objects} | {(CONFIG_MAP, ledger.name_of(seen.name))}
    needed |= {(CLAIM, name) for each in objects for name in membership.claims_in(at(each, "spec", "template"))}
    retained_kinds = set(goal.installation.policy.retained_kinds)
    if STATEFUL_SET in retained_kinds:  # a host that stays needs them
        retained_kinds |= {CLAIM, CONFIG_MAP}
    unknown = [
        each
        for kind in (STATEFUL_SET, SERVICE, CONFIG_MAP, BUDGET, CLAIM)
        for each in seen.all(kind)
        if (kind, name_of(each)) not in needed and is_ours(each, seen)
    ]
    going = [name_of(each) for each in unknown if each["kind"] == STATEFUL_SET]
    strangers = [name for name in seen.objects[STATEFUL_SET] if name not in goal.hosts and name not in going]

    def is_kept(claim: Tree) -> bool:
        is_in_use = name_of(claim).endswith(tuple(f"-{name}-0" for name in strangers))
        return CLAIM in retained_kinds or is_in_use or is_retained(claim, goal.installation)

    kept = [each for each in unknown if each["kind"] == CLAIM and is_kept(each)]
    return Leftovers([each for each in unknown if each not in kept and each["kind"] not in retained_kinds], kept)


def is_retained(claim: Tree, installation: Installation | None) -> bool:
    """The manifest counts too, since it may say Retain in the same edit that removes the host."""
    templates = installation.claim_templates.values() if installation else ()
    is_asked = any(each.is_retained and name_of(claim).startswith(f"{each.name}-") for each in templates)
    return is_asked or label_of(claim, "reclaimPolicy").lower() == RETAIN.lower()


def is_ours(obj: Tree, seen: Observed) -> bool:
    """People copy labels into objects of their own. Only a claim has no owner to tell by."""
    return bool(label_of(obj, "replica")) if obj["kind"] == CLAIM else seen.owns(obj)
