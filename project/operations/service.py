"""Submitting operations. Pages, API routes and the controller all come through here."""

from collections.abc import Collection, Mapping, Sequence

from django.conf import settings

from project.accounts import audit, refusals, scopes_gate, tokens
from project.accounts.roles import Actor
from project.clusters.models import DEFAULT, Cluster
from project.common.errors import Conflict
from project.common.targets import Target
from project.operations import kinds, limits, registry, rights, scheduling, transitions
from project.operations.interruptions import Cancelled
from project.operations.lanes import EXCLUSIVE
from project.operations.models import IN_CLEANUP, Operation, State, Step
from project.operations.planning import Plan, PlannedStep, listed
from project.operations.stored import Request
from project.storage import prepared
from project.storage.transactions import storable, writing

# A rollout submits many children in one transaction, during which nobody else can write.
_parent = prepared.prepared(lambda id: Operation.objects.filter(id=id).defer("plan"))
_child = prepared.prepared(lambda parent, key: Operation.objects.filter(parent=parent, child_key=key)[:1])
_further_cluster = prepared.prepared(lambda: Cluster.objects.exclude(name=DEFAULT).values_list("name")[:1])


def submit(
    kind: kinds.Kind,
    *,
    target: Target,
    title: str,
    lanes: Mapping[str, bool] | None = None,
    request: Request | None = None,
    cause: str = "",
    actor: Actor | None = None,
    parent: Operation | None = None,
    child_key: str = "",
    supersede_key: str = "",
    plan: Plan | None = None,
    namespaces: Collection[str] = (),
    audited: str = "",
    steps: Sequence[PlannedStep] = (),
) -> Operation:
    """Older operations on the target with the same `supersede_key` end now, unless they are under way.

    Without `lanes` it has its target's lane to itself. With `child_key`, inside `Run.writing`, it is a child of
    `parent` as `family` describes it, and one that has that key already is returned instead.
    `plan` is what a second person is shown, where one is needed. The request must be bound to it. Freezes and
    approval rules go by its namespaces, and by `namespaces`. `audited` is what the audit log says beyond the title.
    `steps` is for a kind whose operations differ in which of its steps they take, and how often.
    """
    cluster, namespace = target.cluster, target.namespace
    others = {*namespaces, *(plan.namespaces if plan else ())} - {namespace or settings.MODULES_NAMESPACE}
    with refusals.noting(target.key, title), writing() as now:
        if child_key:
            assert parent and kinds.of(parent).children, "only a kind with `children` owns any"
            parent = _parent(parent.id)[0]  # it may have been steered since its step began
            child_key = IN_CLEANUP * bool(parent.ends_as) + child_key
            if started := _child(parent.id, child_key):
                return started[0]
        if requester := actor or (child_key and parent and parent.requested_by and limits.requester(parent)):
            rights.require_writable(kind)
            for place in others if target.spans_clusters else [f"{cluster}/{namespace}"]:
                scopes_gate.require(requester, *place.split("/"))
        operation = Operation(
            kind=kind.name,
            target=target.key,
            cluster=cluster,
            namespace=namespace,
            other_namespaces=sorted(others),
            is_confined=bool(actor and actor.is_limited) or bool(parent and parent.is_confined),
            title=storable(_with_cluster(title, cluster)),
            lanes={target.key: EXCLUSIVE} if lanes is None else dict(lanes),
            request=request.stored() if request else {},
            cause=storable(cause),
            requested_by=actor.name if actor else "",
            requesters=[tokens.person_behind(actor.name)] if actor else [],
            parent=parent,
            child_key=child_key,
            supersede_key=supersede_key,
            emergency_at=parent.emergency_at if parent else None,
            created_at=now,
        )

        def insert(operation: Operation) -> None:
            operation.store()
            taken = enumerate(steps or [PlannedStep(each.name, each.title) for each in kind.steps])
            prepared.insert([Step(operation=operation, position=at, name=it.name, title=it.title) for at, it in taken])

        if not (actor or child_key or supersede_key):  # nothing needs its id first, so it is written only once
            scheduling.make_ready(operation, insert)
            return operation
        if child_key and parent:
            _inherit(operation, parent)
        insert(operation)
        if actor:
            _audit(actor, operation, title, request or Request(), plan or Plan(), audited)
            registry.freezes.let_through(actor, operation)
        if requester and needs_second_person(operation):
            operation.plan = plan.shown() if plan else {}
            ask_second_person(requester.name, operation)
        else:
            transitions.supersede_older(operation, now)
        if operation.state != State.PAUSED:  # as what it replaced was
            transitions.hand_over(operation, now)
    return operation


def needs_second_person(operation: Operation) -> bool:
    given = operation.notes.seconded_for
    return registry.approvals.is_needed(kinds.of(operation), operation.target, operation.other_namespaces, given)


def ask_second_person(requester: str, operation: Operation) -> None:
    if not operation.plan:
        raise Conflict("A change here takes a second person, and this one has no plan to show them. Request it again.")
    registry.approvals.ask(requester, operation)


def _inherit(child: Operation, parent: Operation) -> None:
    if parent.cancelled_by and not parent.ends_as:
        raise Cancelled
    if any(how or parent.lanes[lane] for lane, how in child.lanes.items() if lane in parent.lanes):
        raise ValueError("A child cannot need a lane that its parent holds while it waits for it.")
    child.requested_by, child.requesters = parent.requested_by, parent.requesters
    child.paused_by = "" if parent.ends_as else parent.paused_by
    child.emergency_at = registry.freezes.passed_down(parent, child)
    if parent.is_confined:
        child.request = {**child.request, "scopes": list(limits.requester(parent).scopes)}
    with child.noting() as notes:
        notes.seconded_for = parent.notes.seconded_for


def _audit(actor: Actor, operation: Operation, title: str, request: Request, plan: Plan, audited: str) -> None:
    agreed = request.shown_losses
    lost = [each.label for each in plan.losses if each.id in agreed]
    named = f": {listed(lost)}" if lost else ""
    losses = f"It approves the loss of data that its plan showed{named}." * bool(agreed)
    said = (f"operation {operation.id}: {title}.", audited, losses)
    audit.record(actor, operation.kind, operation.target, " ".join(filter(None, said)))


def _with_cluster(title: str, cluster: str) -> str:
    """A site that has only the default cluster is spared its name."""
    is_one_of_several = cluster and (cluster != DEFAULT or _further_cluster())
    return f"{title} in the cluster {cluster}" if is_one_of_several else title
