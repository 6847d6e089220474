"""One look at a namespace: start what its Dogu resources call for, and report how they are doing."""

import logging

from django.db.models import Max

from project.clusters import observing
from project.clusters.terms import Term
from project.common.errors import Problem
from project.common.targets import Target
from project.kube import events
from project.kube.client import KubeClient
from project.operations import steering
from project.operations.models import Operation, State
from project.storage.transactions import storable
from releases_app.dogus.controller import mirror
from releases_app.dogus.desired.spec import Spec
from releases_app.dogus.models import Dogu
from releases_app.dogus.observed import health_map, live_objects, records, resources
from releases_app.dogus.observed.namespace import Namespace
from releases_app.dogus.operations import requests
from releases_app.dogus.operations.attempt import OVERTAKEN
from releases_app.dogus.operations.requests import StatusMemo, cause_of, edition_of
from releases_app.dogus.plan import actions

log = logging.getLogger(__name__)


def look_at(term: Term, client: KubeClient, namespace: str) -> None:
    # Read before the cluster is: what an operation did before it finished is then part of what is seen.
    latest = _latest(namespace)
    seen = resources.read_namespace(client, namespace)
    warned = dict(Dogu.objects.filter(namespace=namespace).values_list("name", "warnings"))
    try:
        unwritten = health_map.keep(client, seen, latest)
    except Problem as problem:  # the next look tries again
        unwritten = {}
        log.warning("The health of the dogus in %s was not written. %s", namespace, problem)
    rows = {}
    for name, spec in seen.specs.items():
        operation = latest.get(name)
        try:
            if not observing.is_on():
                spec, operation = _act(term, client, spec, seen, operation)
            rows[name] = row = mirror.fields(spec, seen, operation)
            if not observing.is_on():
                resources.set_status(client, spec, mirror.status(spec, seen, row))
                for warning in set(row["warnings"]).difference(warned.get(name, ())):
                    events.emit(client, spec.reference, "FieldIgnored", warning, warning=True)
        except Problem as problem:  # it fails alone
            if name not in rows:
                reason = {} if problem.transient else {"reason": str(problem)}
                rows[name] = mirror.fields(spec, seen, operation) | reason
            log.debug("The dogu %s/%s was not reconciled. %s", namespace, name, problem)
    for name, warning in unwritten.items():
        rows[name]["warnings"].append(storable(warning))
    with term.writing():
        mirror.store(namespace, rows)


def _latest(namespace: str) -> dict[str, Operation]:
    """For each dogu, the operation that is next to finish, or else the newest. An older one may have been retried."""
    own = Operation.objects.filter(target__startswith=Target.dogu(namespace, "").key).defer("plan")
    newest = own.filter(id__in=own.order_by().values("target").annotate(newest=Max("id")).values("newest"))
    return {Target.parse(each.target).name: each for each in (*newest, *own.filter(finished_at=None))}


def _act(
    term: Term, client: KubeClient, spec: Spec, seen: Namespace, latest: Operation | None
) -> tuple[Spec, Operation | None]:
    if latest and not latest.is_finished:
        if not latest.holds_lanes and latest.state == State.WAITING and edition_of(latest) not in ("", spec.edition):
            with term.writing():
                steering.withdraw(OVERTAKEN, latest)
        return spec, latest
    spec = _adopt(client, spec, seen)
    if not (action := actions.next_action(spec, seen)):
        return resources.set_failure(client, spec, ""), latest
    if latest and _has_failed_unrecorded(latest, spec):
        spec = resources.set_failure(client, spec, cause_of(latest))
        memo = StatusMemo.read(latest.memo)
        memo.is_recorded = True
        with term.writing():
            Operation.objects.filter(id=latest.id, finished_at=latest.finished_at).update(memo=memo.stored())
    if spec.failure:
        return spec, latest
    with term.writing():
        now = _latest(spec.namespace).get(spec.name)
        if (now and (now.id, now.finished_at)) != (latest and (latest.id, latest.finished_at)):
            return spec, now
        request = requests.DoguRequest.about(spec, uid=spec.uid, edition=spec.edition)
        cause = "Its Dogu resource asks for it."
        return spec, requests.submit(action, requests.title(action, spec), request, cause=cause)


def _adopt(client: KubeClient, spec: Spec, seen: Namespace) -> Spec:
    """Nothing here restarts a pod."""
    if claim := seen.claims.get(spec.name):
        live_objects.disown(client, spec, claim)
    if spec.is_deleted:
        return spec
    record = seen.record(spec.name)
    if record.progress.get("target"):  # its operation was lost with the database
        record = records.note(client, record, target=None)
    # A `forceUpgrade` that is found set counts as served. One that is unset is ready to be set again.
    if record.version and ("forced" not in record.progress or not spec.forces):
        records.note(client, record, forced=spec.forces)
    return resources.set_finalizer(client, spec, present=True)


def _has_failed_unrecorded(operation: Operation, spec: Spec) -> bool:
    """Its clean-up could not reach the cluster, or it was cancelled before it began."""
    has_failed = operation.state in (State.FAILED, State.CANCELLED)
    return has_failed and not StatusMemo.read(operation.memo).is_recorded and edition_of(operation) == spec.edition
