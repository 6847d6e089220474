"""What deleting an installation removes. It needs no valid manifest."""

from contextlib import suppress

from project.common.errors import Invalid
from project.common.trees import Tree
from releases_app.installations import resources
from releases_app.installations.desired.manifest.normalising import normalise
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import (
    BUDGET,
    CLAIM,
    CONFIG_MAP,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    name_of,
)
from releases_app.installations.plan import data_losses, leftovers, shown
from releases_app.installations.plan.data_losses import DataLoss
from releases_app.installations.plan.shown import InstallationName, InstallationPlan

_REASON = "The installation is deleted."


def doomed_claims(seen: Live) -> list[Tree]:
    installation, accepted = None, seen.ledger.accepted
    with suppress(Invalid):
        installation = normalise(resources.manifest_of(seen.resource or {}), accepted.templates if accepted else [])
    own = (each for each in seen.all(CLAIM) if leftovers.is_ours(each, seen))
    return [each for each in own if not leftovers.is_retained(each, installation)]


def doomed_objects(seen: Live) -> list[Tree]:
    in_order = (STATEFUL_SET, SERVICE, BUDGET, CONFIG_MAP, SECRET)
    return [each for kind in in_order for each in seen.all(kind) if leftovers.is_ours(each, seen)]


def plan_deletion(seen: Live) -> tuple[InstallationPlan, list[DataLoss]]:
    claims, objects = doomed_claims(seen), doomed_objects(seen)
    losses = [data_losses.of_claim(each, _REASON, can_be_spared=True) for each in claims]
    for name in seen.objects[STATEFUL_SET]:
        losses += data_losses.pod_disk_loss(seen, name, is_last=True)
    return InstallationPlan(
        [shown.deletion(each) for each in (*objects, *claims)],
        losses=[*losses],
        notes=[f"The claim {name_of(each)} is retained." for each in seen.all(CLAIM) if each not in claims],
        inputs={"the installation": seen.uid, "its claims": " ".join(sorted(map(name_of, claims)))},
        installation=InstallationName(seen.namespace, seen.name),
        hosts=[shown.removal(each, _REASON, 1) for each in objects if each["kind"] == STATEFUL_SET],
    ), losses
