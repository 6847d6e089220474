"""One look at an installation: start what it calls for, and report how it is doing."""

from collections.abc import Callable, Mapping
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from project.accounts.roles import Actor, Role
from project.clusters import access, observing
from project.clusters.terms import Term
from project.common.errors import Problem
from project.common.targets import Target
from project.common.trees import Tree, at
from project.kube.client import KubeClient, resource_path
from project.kube.errors import ignoring
from project.kube.status_fields import is_going
from project.operations import kinds, service, steering
from project.operations.models import Operation, State
from project.operations.planning import listed
from project.storage import keys
from releases_app.installations import masking, resources
from releases_app.installations.controller import mirror, situation
from releases_app.installations.controller.monitor import Monitor
from releases_app.installations.controller.situation import Situation
from releases_app.installations.desired.manifest.model import GROUP
from releases_app.installations.observed import ledger, membership
from releases_app.installations.observed.live import Live
from releases_app.installations.observed.objects import CLAIM, CONFIG_MAP, KINDS, POD, STATEFUL_SET, is_ready, label_of
from releases_app.installations.operations import common, status
from releases_app.installations.operations.common import SUPERSEDE_KEY
from releases_app.installations.operations.delete import DELETE
from releases_app.installations.operations.requests import InstallationRequest
from releases_app.installations.operations.rollout import REPAIR, ROLLOUT
from releases_app.installations.operations.writer import Writer
from releases_app.installations.plan import leftovers
from releases_app.installations.server_metrics import targets
from releases_app.installations.server_metrics.reader import READER
from releases_app.resource_controller import Place

# Between two repairs, in case another controller undoes each; and after one that failed.
REPAIR_GAP, FAILED_REPAIR_GAP = timedelta(seconds=3), timedelta(minutes=5)

# An installation as the watches have it, with all templates. None unless every watch is up.
Watched = Callable[[KubeClient], tuple[Live, list[Tree]] | None]


def look(
    term: Term, monitor: Monitor, watched: Watched | None, place: Place, counts: Mapping[str, int]
) -> float | None:
    """Returns the seconds until the next look, or None if it is gone."""
    client, (namespace, name) = access.client(term.cluster.name), place
    # Read before the cluster is: what an operation did before it finished is then part of what is seen.
    latest = situation.latest_operation(namespace, name)
    if not (now := _under_way(watched, client, latest) if watched else None):
        now = _read(term, client, place, latest)
    if not now:
        monitor.forget(place)
        READER.forget(place)
        with term.writing():
            mirror.forget(namespace, name)
        return None
    seen = now.seen
    writer, pause, trouble = Writer(seen), float(settings.HOST_CHECK_INTERVAL), ""
    try:
        pause = pause if observing.is_on() else min(pause, _act(term, now, writer) or pause)
    except Problem as problem:
        trouble, pause = "" if problem.transient else str(problem), min(pause, 2)
    report = mirror.Report(now, monitor.readings(seen, list(seen.objects[STATEFUL_SET])), trouble)
    with term.writing():
        mirror.store(report, counts)
    READER.follow(place, targets.of(seen, now.in_force or now.asked, report.masker))
    if not (observing.is_on() or is_going(seen.resource)):
        writer.set_status(report.status())
    return pause


def _read(term: Term, client: KubeClient, place: Place, latest: Operation | None) -> Situation | None:
    """From the cluster. None if the resource is gone."""
    try:
        seen = Live.read(client, *place)
        if not seen.resource:
            return None
        return Situation(seen, seen.resource, resources.templates(client, term.cluster.watched_namespaces), latest)
    except Problem as problem:
        with term.writing():
            mirror.note_unreadable(*place, problem)
        raise


def _under_way(watched: Watched, client: KubeClient, latest: Operation | None) -> Situation | None:
    """From the watches, while an operation is at work and nothing is to be decided."""
    if not latest or latest.is_finished or latest.paused_by or not (found := watched(client)):
        return None
    seen, templates = found
    if not seen.resource or is_going(seen.resource):
        return None
    now = Situation(seen, seen.resource, templates, latest)
    return None if _is_overtaken(latest, now) and now.needs_rollout else now


def _act(term: Term, now: Situation, writer: Writer) -> float | None:
    """Returns how soon to look again, if that matters."""
    seen, running = now.seen, now.running
    what = f"the installation {seen.namespace}/{seen.name}"
    _guard_traffic(now, writer)
    if is_going(now.resource):
        if _is_to_be_let_go(now):
            _let_go(term, now, writer)
        elif not (now.is_suspended or now.halted or (running and running.kind == DELETE.name)):
            _submit(term, now, DELETE, f"Delete {what}", "Its resource was deleted.")
        return None
    _note_pause(now, writer)
    if running and not _is_overtaken(running, now):
        return None
    if now.needs_rollout:
        _submit(term, now, ROLLOUT, f"Roll out {what}", "Its resource asks for it.")
    elif running:
        return None
    elif now.fault and not now.is_suspended:
        _refuse(now, writer)
    elif now.halted and seen.status.get("status") != status.ABORTED:
        writer.set_status(status.aborted(seen, now.edition, now.halted))
    elif now.is_accepted and now.is_whole and not now.halted and seen.status.get("status") != status.COMPLETED:
        writer.set_status({"status": status.COMPLETED, "error": None})  # a Secret that was missing is back
    if now.running or not now.drift:
        return None
    if now.halted:  # perhaps only the latest operation says so, and the repair takes its place
        writer.note_halted(now.edition, now.halted)
    return _repair(term, now, what)


def _is_overtaken(running: Operation, now: Situation) -> bool:
    """One that has not read the resource yet will find it as it is."""
    if running.kind == ROLLOUT.name:
        return common.edition_aimed_at(running) not in ("", now.edition)
    return running.kind == REPAIR.name


def _repair(term: Term, now: Situation, what: str) -> float | None:
    if (last := now.latest) and last.finished_at and last.kind == REPAIR.name:
        gap = REPAIR_GAP if last.state == State.SUCCEEDED else FAILED_REPAIR_GAP
        if (remaining := (last.finished_at + gap - timezone.now()).total_seconds()) > 0:
            return remaining
    _submit(term, now, REPAIR, f"Repair {what}", f"Something changed in {listed(now.drift)}.")
    return None


def _submit(term: Term, now: Situation, kind: kinds.Kind, title: str, cause: str) -> None:
    seen, known = now.seen, now.latest
    if _is_namespace_going(seen):  # Kubernetes deletes its objects in any order
        return
    target, is_repair = Target.installation(seen.namespace, seen.name), kind is REPAIR
    request = InstallationRequest(namespace=seen.namespace, name=seen.name, edition=now.edition, is_repair=is_repair)
    with term.writing():
        latest = situation.latest_operation(seen.namespace, seen.name)
        if (latest and (latest.id, latest.finished_at)) != (known and (known.id, known.finished_at)):
            now.latest = latest
            return
        now.latest = service.submit(
            kind, target=target, title=title, request=request, cause=cause, supersede_key=SUPERSEDE_KEY
        )
        if not known and (by := seen.ledger.get(ledger.PAUSED)):  # the paused operation went with the database
            now.latest = steering.pause(Actor(str(by), Role.OPERATOR), now.latest.id)


def _note_pause(now: Situation, writer: Writer) -> None:
    by = now.running.paused_by if now.running else ""
    if (now.latest or not now.needs_rollout) and now.seen.get(CONFIG_MAP, ledger.name_of(now.seen.name)):
        writer.note({ledger.PAUSED: by or None})


def _guard_traffic(now: Situation, writer: Writer) -> None:
    """A pod is born in traffic. This cannot wait for an operation, which may be paused or wait for approval."""
    seen, is_paused = now.seen, bool(now.running and now.running.state == State.PAUSED)
    for name in seen.ledger.keys(ledger.HOST):
        if not membership.is_member(seen, name):
            if seen.is_serving(name) or label_of(seen.pod(name), "ready") == "yes":
                _fence(now, writer, name)
        elif is_paused and membership.record_of(seen, name).is_out and is_ready(seen.pod(name)):
            writer.route(name, in_traffic=True)  # a pause may be long, and its sibling may fail


def _fence(now: Situation, writer: Writer, name: str) -> None:
    # The lists are read one by one, so a host may have joined in between.
    seen = Live.read(now.seen.client, now.seen.namespace, now.seen.name)
    live = seen.get(STATEFUL_SET, name)
    shard = seen.members(label_of(live, "cluster"), label_of(live, "shard"))
    # If every claim of a shard looks replaced, they were probably restored, and there is no better host to turn to.
    is_best = membership.loss(seen, name) and not any(membership.has_data(seen, each) for each in shard)
    if not (membership.is_member(seen, name) or is_best):
        Writer(seen).route(name, in_traffic=False)


def _refuse(now: Situation, writer: Writer) -> None:
    error = masking.teach(keys.new_masker(), now.resource).text(now.fault)[: status.MAX_ERROR]
    if (now.seen.status.get("status"), now.seen.status.get("error")) != (status.ABORTED, error):
        writer.set_status(status.aborted(now.seen, now.edition, error))
        writer.tell("ReconcileFailed", error)
    writer.set_status({"observedGeneration": status.generation_of(now.edition)})


def _is_to_be_let_go(now: Situation) -> bool:
    """Its CRD or namespace is being deleted, or it was deleted with `--cascade=orphan`."""
    seen = now.seen
    hosts = seen.all(STATEFUL_SET)
    if "orphan" in now.resource["metadata"].get("finalizers", ()):
        return True
    if hosts and not any(leftovers.is_ours(each, seen) for each in hosts):
        return True
    definition = ("apiextensions.k8s.io/v1", "customresourcedefinitions", "", f"clickhouseinstallations.{GROUP}")
    return _is_going(seen, resource_path(*definition)) or _is_namespace_going(seen)


def _is_namespace_going(seen: Live) -> bool:
    return _is_going(seen, resource_path("v1", "namespaces", name=seen.namespace))


def _is_going(seen: Live, path: str) -> bool:
    with ignoring(403):  # credentials that are limited to a namespace may not read it
        return is_going(seen.client.find(path))
    return False


def _let_go(term: Term, now: Situation, writer: Writer) -> None:
    """Its objects lose their owner, so that the hosts keep running."""
    if now.running:
        with term.writing():
            steering.withdraw("the controller", now.running)
    for kind in KINDS.keys() - {POD, CLAIM}:
        for each in now.seen.all(kind):
            if leftovers.is_ours(each, now.seen):
                owners = [ref for ref in at(each, "metadata", "ownerReferences") if ref["uid"] != now.seen.uid]
                writer.mark(each, {"ownerReferences": owners or None})
    writer.set_finalizer(present=False)
