"""Submitting operations and steering them. Pages, API routes and the controller all come through here."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import Any

from django.db.models import Q

from project.accounts import audit, refusals, scopes, scopes_gate, tokens
from project.accounts.roles import Actor, Role
from project.clusters.models import DEFAULT, Cluster
from project.common.errors import Conflict, Forbidden, NotFound, require_choice
from project.common.trees import Tree
from project.controls import approvals, coverage, holding
from project.operations import answers, kinds, planning, rights, scheduling, transitions
from project.operations.models import FIRST_CAUSE, IS_SPENT, Operation, OperationQuerySet, State, Step, StepState
from project.operations.planning import listed
from project.operations.plans import SHOWN_LOSSES
from project.storage.transactions import storable, writing


def get(operation_id: int) -> Operation:
    if not (operation := Operation.objects.filter(id=operation_id).first()):
        raise NotFound(f"There is no operation {operation_id}.")
    return operation


def get_for(actor: Actor, operation_id: int) -> Operation:
    """One that is out of the actor's reach looks absent."""
    if not (operation := scopes.narrow(Operation.objects.filter(id=operation_id), actor).first()):
        raise NotFound(f"There is no operation {operation_id}.")
    return operation


def search(*, state: str = "", kind: str = "", target: str = "", q: str = "") -> OperationQuerySet:
    require_choice("state", state, State.values)
    require_choice("kind", kind, kinds.names())
    exact = {"state": state, "kind": kind, "target": target}
    found = Operation.objects.brief().filter(**{field: storable(value) for field, value in exact.items() if value})
    for word in storable(q).split()[:10]:
        found = found.filter(Q(title__icontains=word) | Q(cause__icontains=word) | Q(requested_by__icontains=word))
    return found.prefetch_related("steps")


def asking(target: str, actor: Actor) -> list[Operation]:
    """Each question once, although a save of settings repeats that of its module."""
    waiting = Operation.objects.brief().filter(target=target, state=State.WAITING, needs_approval=True)
    found = {each.id: each for each in scopes.narrow(waiting, actor).order_by("id")}
    return [each for each in found.values() if each.last_question.asks_for not in found]


def notable(found: OperationQuerySet) -> OperationQuerySet:
    return found.exclude(kind__in=kinds.names(only_routine=True), state=State.SUCCEEDED, failures=0)


def submit(
    kind: kinds.Kind,
    *,
    target: str,
    title: str,
    lanes: Mapping[str, bool],
    request: Tree | None = None,
    cause: str = "",
    actor: Actor | None = None,
    parent: Operation | None = None,
    supersede_key: str = "",
    plan: Tree | None = None,
    namespaces: Collection[str] = (),
    audited: str = "",
) -> Operation:
    """Older operations on the target with the same `supersede_key` end now, unless they are under way.

    `plan` is what a second person is shown, where one is needed. The request must be bound to it. Freezes and
    approval rules go by its namespaces, and by `namespaces`. `audited` is what the audit log says beyond the title.
    """
    cluster, namespace = scopes.place_of(target)
    others = {*namespaces, *planning.namespaces_of(plan or {})} - {coverage.home_of(target)[1]}
    with refusals.noting(target, title), writing() as now:
        if actor:
            rights.require_writable(kind)
            scopes_gate.require(actor, cluster, namespace)
        operation = Operation.objects.create(
            kind=kind.name,
            target=target,
            cluster=cluster,
            namespace=namespace,
            other_namespaces=sorted(others),
            is_confined=bool(actor and actor.is_limited) or bool(parent and parent.is_confined),
            title=storable(_with_cluster(title, cluster)),
            lanes=dict(lanes),
            request=request or {},
            cause=storable(cause),
            requested_by=actor.name if actor else "",
            requesters=[tokens.person_behind(actor.name)] if actor else [],
            parent=parent,
            supersede_key=supersede_key,
            emergency_at=parent.emergency_at if parent else None,
            created_at=now,
        )
        Step.objects.bulk_create(
            Step(operation=operation, position=position, name=step.name, title=step.title)
            for position, step in enumerate(kind.steps)
        )
        if actor:
            agreed = operation.request.get(SHOWN_LOSSES, ())
            lost = [f"{each['kind']} {each['name']}" for each in (plan or {}).get("losses", ()) if each["id"] in agreed]
            named = f": {listed(lost)}" if lost else ""
            losses = f"It approves the loss of data that its plan showed{named}." * bool(agreed)
            said = (f"operation {operation.id}: {title}.", audited, losses)
            audit.record(actor, kind.name, target, " ".join(filter(None, said)))
            holding.let_through(actor, operation)
            if approvals.is_needed(kind, target, others):
                operation.plan = plan or {}
                _ask_second_person(actor, operation)
                transitions.hand_over(operation, now)
                return operation
            if operation.emergency_at:
                operation.save(update_fields=["emergency_at"])
        _supersede_older(operation, now)
        scheduling.announce(operation)
        scheduling.admit()
    return operation


def _with_cluster(title: str, cluster: str) -> str:
    """A site that has only the default cluster is spared its name."""
    is_one_of_several = cluster and (cluster != DEFAULT or Cluster.objects.exclude(name=DEFAULT).exists())
    return f"{title} in the cluster {cluster}" if is_one_of_several else title


def _ask_second_person(actor: Actor, operation: Operation) -> None:
    if not operation.plan:
        raise Conflict("A change here takes a second person, and this one has no plan to show them. Request it again.")
    approvals.ask(actor, operation)


def _supersede_older(operation: Operation, now: datetime) -> None:
    if operation.supersede_key:
        same_work = Operation.objects.filter(target=operation.target, supersede_key=operation.supersede_key)
        for replaced in same_work.unfinished().filter(ends_as="", holds_lanes=False, id__lt=operation.id):
            transitions.supersede(replaced, operation, now)


def wake(**which: Any) -> None:
    """Has the matching operations look again at what they wait for. Back-off and approval are not cut short."""
    with writing():
        matching = Operation.objects.filter(state__in=(State.RUNNING, State.WAITING)).filter(**which)
        found = list(matching.order_by().values_list("id", "state", "woken"))  # most calls find nothing to do
        # One that is running may have looked already, and be about to wait for what has just happened.
        if unaware := [each for each, state, is_woken in found if state == State.RUNNING and not is_woken]:
            Operation.objects.filter(id__in=unaware).update(woken=True)
        if not any(state == State.WAITING for _, state, _ in found):
            return
        waiting = matching.brief().filter(state=State.WAITING, needs_approval=False).order_by("id")
        if woken := [operation for operation in waiting if not operation.is_backing_off]:
            for operation in woken:
                scheduling.make_ready(operation)
            scheduling.admit()


def prompt(**which: Any) -> None:
    """As `wake`, but also for those that wait for an answer, since their question may have gone."""
    with writing():
        asking = Operation.objects.brief().filter(state=State.WAITING, needs_approval=True, awaits_second_person=False)
        if prompted := list(asking.filter(**which)):
            for operation in prompted:
                scheduling.make_ready(operation)
            scheduling.admit()
        wake(**which)


def withdraw(by: str, **which: Any) -> None:
    """Cancels operations that the controller no longer wants."""
    with writing():
        for operation_id in Operation.objects.unfinished().filter(**which).values_list("id", flat=True):
            _cancel(get(operation_id), by)


def cancel(actor: Actor, operation_id: int, wait: str = "") -> Operation:
    """With `wait` it is a no to that question, and does not stop what someone else has approved since."""
    with writing():
        operation = _steered(actor, "cancel", operation_id)
        answers.require_open(operation, wait)
        _require(not operation.is_finished, operation, "cancelled")
        _cancel(operation, actor.name)
    return get(operation_id)


def pause(actor: Actor, operation_id: int) -> Operation:
    """A step that is running finishes first."""
    with writing() as now:
        operation = _steered(actor, "pause", operation_id)
        _require(not (operation.is_finished or operation.ends_as or operation.cancelled_by), operation, "paused")
        operation.paused_by = operation.paused_by or actor.name  # who may resume it follows from that
        if operation.lease:
            operation.save(update_fields=["paused_by"])
            scheduling.announce(operation)
        else:
            transitions.pause(operation, now)
    return get(operation_id)


def resume(actor: Actor, operation_id: int) -> Operation:
    with writing() as now:
        operation = _steered(actor, "resume", operation_id)
        _require(bool(operation.paused_by) and not operation.is_finished, operation, "resumed")
        _require_open(actor, operation)
        operation.paused_by = ""
        if operation.state == State.PAUSED:
            transitions.hand_over(operation, now)
        else:
            operation.save(update_fields=["paused_by", "emergency_at"])
            scheduling.announce(operation)
    return get(operation_id)


def retry(actor: Actor, operation_id: int) -> Operation:
    """Ends a back-off now, or takes a failed or cancelled operation up again where it stopped."""
    with writing() as now:
        operation = _steered(actor, "retry", operation_id)
        if operation.is_finished and (why := operation.memo.get(IS_SPENT)):
            raise Conflict(f"Operation {operation.id} cannot be retried. {why}")
        _require(operation.can_retry, operation, "retried")
        if operation.is_finished:
            operation.emergency_at = None
        _require_open(actor, operation)
        if operation.is_finished:
            operation.approvals, operation.awaits_second_person = {}, False
            if approvals.is_needed(kinds.of(operation), operation.target, operation.other_namespaces):
                _ask_second_person(actor, operation)
            steps = Step.objects.filter(operation=operation)
            if operation.ends_as:
                steps.reverse()[0].delete()  # the clean-up
            failed = steps.filter(state=StepState.FAILED).first()
            if failed and (earlier := kinds.of(operation).step(failed.name).retry_from):
                transitions.rewind(operation, earlier)
            steps.filter(state__in=(StepState.FAILED, StepState.CANCELLED)).update(
                state=StepState.PENDING, waiting_since=None
            )
            operation.failures = operation.crashes = 0
            if operation.error:
                operation.memo.setdefault(FIRST_CAUSE, operation.error)
            operation.cancelled_by = operation.paused_by = operation.approved_by = operation.ends_as = ""
            operation.error, operation.finished_at, operation.answer = "", None, {}
        operation.retries += 1
        transitions.hand_over(operation, now)
    return get(operation_id)


def approve(actor: Actor, operation_id: int, wait: str = "") -> Operation:
    return _answer(actor, operation_id, wait, skips=False)


def skip(actor: Actor, operation_id: int, wait: str = "") -> Operation:
    return _answer(actor, operation_id, wait, skips=True)


def _answer(actor: Actor, operation_id: int, wait: str, *, skips: bool) -> Operation:
    """`wait` is the `wait_id` that the person saw. With it, a late or repeated answer cannot hit a later question."""
    with writing() as now:
        action = "skip" if skips else "approve"
        operation = _steerable(actor, action, operation_id)
        if not skips:
            approvals.require_second_person(actor, operation)
        question = answers.question_for(operation, wait, skips=skips)
        audit.record(actor, f"operation.{action}", operation.target, answers.told(operation, question, skips=skips))
        _require_open(actor, operation)
        if operation.awaits_second_person:
            operation.approved_by, operation.awaits_second_person, operation.question = actor.name, False, {}
            transitions.hand_over(operation, now)
            _supersede_older(get(operation_id), now)  # only now, or asking would be enough to stop them
        else:
            answers.give(operation, actor.name, now, skips=skips)
    return get(operation_id)


def pass_on(operation_id: int, wait: str, by: str, *, skips: bool) -> None:
    """An answer that a person gave to an operation which asked on this one's behalf."""
    with writing() as now:
        if (operation := get(operation_id)).wait_id == wait and not operation.awaits_second_person:
            answers.give(operation, by, now, skips=skips)


def steer(actor: Actor, operation_id: int, action: str, wait: str = "") -> Operation:
    target = Operation.objects.filter(id=operation_id).values_list("target", flat=True).first() or "operations"
    with refusals.noting(target, f"operation {operation_id}: {action}"):
        if action in ("approve", "skip"):
            return _answer(actor, operation_id, wait, skips=action == "skip")
        return cancel(actor, operation_id, wait) if action == "cancel" else ACTIONS[action](actor, operation_id)


ACTIONS: dict[str, Callable[[Actor, int], Operation]] = {
    each.__name__: each for each in (cancel, pause, resume, retry, approve, skip)
}


def _cancel(operation: Operation, by: str) -> None:
    if operation.is_finished or operation.ends_as:
        return
    with writing() as now:
        operation.cancelled_by = by
        if operation.lease:  # its worker stops the step, and ends it
            operation.save(update_fields=["cancelled_by"])
            scheduling.announce(operation)
        else:
            transitions.end(operation, State.CANCELLED, now)


def _steered(actor: Actor, action: str, operation_id: int) -> Operation:
    operation = _steerable(actor, action, operation_id)
    audit.record(actor, f"operation.{action}", operation.target, f"operation {operation.id}: {operation.title}.")
    return operation


def _steerable(actor: Actor, action: str, operation_id: int) -> Operation:
    actor.require(Role.OPERATOR, f"{action} an operation")
    operation = get_for(actor, operation_id)
    if not rights.is_within_limit(actor, action, operation):
        raise Forbidden(
            f"Operation {operation.id} runs with rights beyond its namespace, so {actor.name} cannot {action} it. "
            "Ask someone who is not limited, or request the change yourself."
        )
    return operation


def _require_open(actor: Actor, operation: Operation) -> None:
    if operation.requested_by:  # before Quarterdeck was started with --observe
        rights.require_writable(kinds.of(operation))
    if rights.heeds_freezes(operation):
        holding.let_through(actor, operation)


def _require(allowed: bool, operation: Operation, action: str) -> None:
    if not allowed:
        raise Conflict(f"Operation {operation.id} cannot be {action}: its status is “{operation.status}”.")
