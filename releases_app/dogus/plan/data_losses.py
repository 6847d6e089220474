"""The data that a change of a dogu would destroy."""

from project.common.errors import Invalid
from project.common.trees import Tree, at, mappings_at
from project.kube.client import KubeClient, resource_path
from project.kube.status_fields import is_going
from project.operations.planning import Loss, loss_id
from releases_app.dogus import accounts
from releases_app.dogus.desired.descriptor import Descriptor
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.observed import live_objects
from releases_app.dogus.observed.namespace import Namespace

ACCOUNT = "Service account"
FOR_GOOD = "The dogu's data volume is deleted."


def of_claim(claim: Tree, reason: str) -> Loss:
    size = at(claim, "status", "capacity", "storage") or at(claim, "spec", "resources", "requests", "storage")
    namespace, name, uid = (claim["metadata"][field] for field in ("namespace", "name", "uid"))
    return Loss("v1", live_objects.CLAIM, namespace, name, f"{size}. {reason}", loss_id(uid))


def of_ending_its_pod(spec: Spec, seen: Namespace) -> list[Loss]:
    """Kubernetes keeps a deleted claim for as long as a pod uses it."""
    claim = seen.claims.get(spec.name)
    if not (claim and is_going(claim) and at(seen.deployments.get(spec.name), "spec", "replicas")):
        return []
    return [of_claim(claim, "Someone has deleted it, and it goes as soon as its pod does.")]


def unavoidable(client: KubeClient, spec: Spec, seen: Namespace) -> list[Loss]:
    """What Kubernetes deletes once the dogu goes, whatever a person chooses."""
    if "orphan" in spec.finalizers:
        return []
    found = of_ending_its_pod(spec, seen)
    for claim in client.items(live_objects.path(live_objects.CLAIM, spec.namespace)):
        owners = mappings_at(claim, "metadata", "ownerReferences")
        if owners and all(_is_its_stateful_set(client, spec, each) for each in owners):
            found.append(of_claim(claim, f"It goes with the StatefulSet {owners[0]['name']} from the dogu's image."))
    return found


def of_volume(spec: Spec, seen: Namespace) -> list[Loss]:
    claim = seen.claims.get(spec.name)
    return [of_claim(claim, FOR_GOOD)] if claim and not is_going(claim) else []


def of_accounts(client: KubeClient, spec: Spec, seen: Namespace) -> list[Loss]:
    if not ((described := consumer(spec, seen)) and described.service_accounts):
        return []
    try:
        keepers = accounts.kept_by(client, spec.resource, described, producers(seen))
    except Invalid:  # its configuration is damaged, so it may have any of them
        keepers = sorted({each.type for each in described.service_accounts} & producers(seen).keys())
    return [_account(spec, seen, keeper) for keeper in keepers]


def consumer(spec: Spec, seen: Namespace) -> Descriptor | None:
    """The descriptor by which it got its accounts."""
    return seen.installed(spec.name) or seen.record(spec.name).applied


def producers(seen: Namespace) -> dict[str, Descriptor]:
    """Without those that are leaving too, and may never have a pod again."""
    leaving = {name for name, spec in seen.specs.items() if spec.is_deleted and name not in seen.deployments}
    return {name: each for name, each in seen.descriptors().items() if name not in leaving}


def _account(spec: Spec, seen: Namespace, keeper: str) -> Loss:
    reason = "That dogu may delete the account's data too, as PostgreSQL drops the database."
    at_whom = seen.specs[keeper].uid if keeper in seen.specs else keeper
    return Loss("", ACCOUNT, spec.namespace, f"{spec.name} at {keeper}", reason, loss_id(spec.uid, at_whom))


def _is_its_stateful_set(client: KubeClient, spec: Spec, owner: Tree) -> bool:
    if owner.get("kind") != "StatefulSet":
        return False
    live = client.find(resource_path("apps/v1", "statefulsets", spec.namespace, owner["name"]))
    return bool(live and live["metadata"]["uid"] == owner.get("uid") and spec.owns(live))
