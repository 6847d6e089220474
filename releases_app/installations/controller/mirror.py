"""How an installation and its hosts are doing, for the database and for the resource's conditions."""

from collections.abc import Mapping, Sequence
from functools import cache

from django.db.models import Model
from django.utils import timezone
from django.utils.functional import cached_property

from project.common.errors import Problem
from project.common.targets import Target
from project.common.trees import Tree, at, mappings_at
from project.kube import health
from project.kube.health import Health
from project.kube.status_fields import is_going
from project.live import feed
from project.operations.models import State as OperationState
from project.storage import keys
from project.storage.transactions import storable
from releases_app.installations import masking, resources
from releases_app.installations.controller.monitor import Reading
from releases_app.installations.controller.situation import Situation
from releases_app.installations.desired.manifest.model import Host as DesiredHost
from releases_app.installations.desired.manifest.model import main_container
from releases_app.installations.models import NEW_TEMPLATES, TOPIC, Host, Installation, State
from releases_app.installations.observed import membership
from releases_app.installations.observed.objects import CLAIM, CONFIG_MAP, POD, SERVICE, STATEFUL_SET, is_ready
from releases_app.installations.operations import common, status
from releases_app.installations.operations.delete import DELETE
from releases_app.installations.operations.requests import InstallationMemo
from releases_app.installations.operations.rollout import REPAIR, ROLLOUT
from releases_app.installations.plan import shown
from releases_app.installations.plan.shown import PlannedHost
from releases_app.installations.plan.verdicts import ADD, REBUILD, REMOVE

# Past this, ClickHouse itself stops sending distributed queries to a replica.
WORRYING_LAG_SECONDS = 300
NO_REPAIRS = " Nothing is repaired until the rollout is retried or taken back."
NOT_APPLIED = "Its manifest is saved, but not applied. "
SUSPENDED = "Nothing is rolled out or repaired until spec.suspend is taken out of the manifest."
UNREADABLE = "It cannot be read now, so this is what was last seen."

_ROW_FIELDS = [
    each.attname for each in Installation._meta.fields if each.name not in ("id", "namespace", "name", "counters")
]
_HOST_KEY = ["installation", "stateful_set"]
_HOST_FIELDS = [each.name for each in Host._meta.fields if each.name not in ("id", *_HOST_KEY)]


class Report:
    def __init__(self, now: Situation, readings: Mapping[str, Reading], trouble: str) -> None:
        self.now, self.seen, self._readings, self._trouble = now, now.seen, readings, trouble
        self._goal = (now.asked if not now.is_accepted and not now.fault else None) or now.in_force or now.asked
        self.masker = masking.teach(keys.new_masker(), now.resource, *now.templates)
        self._masked = cache(self.masker.text)  # most hosts have the same reason
        self._memo = InstallationMemo.read(now.running.memo if now.running else {})
        # What a halted rollout left undone is still due.
        self._planned = (
            InstallationMemo.read(now.latest.memo) if now.latest and now.halted and not now.running else self._memo
        )
        self.hosts = self._hosts()
        self.row = self._row()

    def status(self) -> Tree:
        """A rollout writes the rest."""
        row, generation = self.row, at(self.now.resource, "metadata", "generation")
        state = row.state
        if state == State.ROLLING_OUT and self._is_only_checking:
            state = State.STOPPED if self._is_stopped else State.COMPLETED
        is_done = state in (State.COMPLETED, State.STOPPED)
        is_unwell = row.health in (health.DEGRADED, health.UNHEALTHY)
        is_busy = state in (State.PENDING, State.ROLLING_OUT, State.NEEDS_APPROVAL, State.PAUSED)
        word = str(state).title().replace(" ", "")
        is_ready = state == State.COMPLETED and row.health == health.HEALTHY
        found = {
            "Ready": (is_ready, row.health.title() if state == State.COMPLETED else word, ""),
            "Progressing": (is_busy, word, "" if is_done or state == State.ROLLING_OUT else row.reason),
            "Degraded": (is_unwell, row.health.title() or word, row.health_reason if is_unwell else ""),
        }
        earlier = {each.get("type"): each for each in mappings_at(self.seen.status, "conditions")}
        conditions = []
        for kind, (holds, reason, message) in found.items():
            same = earlier[kind] if at(earlier.get(kind), "status") == str(holds) else {}
            since = same.get("lastTransitionTime") or timezone.now().strftime("%Y-%m-%dT%H:%M:%SZ")
            fields = {"status": str(holds), "reason": reason or word, "message": message[: status.MAX_ERROR]}
            conditions.append({"type": kind, **fields, "lastTransitionTime": since, "observedGeneration": generation})
        return {"conditions": conditions}

    def _row(self) -> Installation:
        now, ledger = self.now, self.seen.ledger
        state, reason = self._state()
        staying = [each for each in self.hosts.values() if each.action != REMOVE]
        manifest, found = resources.manifest_of(now.resource), self._health()
        completed = ledger.completed
        return Installation(
            state=state,
            status=storable(str(self.seen.status.get("status") or ""), 20),
            reason=self._text(self._trouble if self._trouble and reason in ("", NEW_TEMPLATES) else reason),
            health=found.state,
            health_reason=self._text(found.reason),
            hosts_total=len(staying),
            hosts_completed=0 if self._is_unplanned else sum(not each.action for each in staying),
            endpoint=storable(str(self.seen.status.get("endpoint") or "")),
            warnings=[self._text(each) for each in (now.asked.warnings if now.asked else ())],
            manifest=manifest,
            can_go_back=bool(completed and (not now.is_whole or completed.manifest["spec"] != manifest["spec"])),
            has_unapplied_changes=now.has_new_templates,
            operation=now.latest,
        )

    def _state(self) -> tuple[str, str]:
        now, running, last = self.now, self.now.running, self.now.latest
        if running and running.state == OperationState.PAUSED:
            return State.PAUSED, f"{running.reason} Resume or cancel its operation to go on."
        if running and running.needs_approval:
            return State.NEEDS_APPROVAL, running.reason
        if running:
            is_deleting = running.kind == DELETE.name
            reason = running.error or running.held_up_because or self._earlier_reason
            if now.fault and not is_deleting:
                reason = f"The rollout goes on by the earlier manifest, since the new one is invalid. {now.fault}"
            return State.DELETING if is_deleting else State.ROLLING_OUT, reason
        if now.is_suspended and is_going(now.resource):
            return State.SUSPENDED, "Its deletion is held back until spec.suspend is taken out of the manifest."
        if now.is_suspended:
            return State.SUSPENDED, NOT_APPLIED * now.has_new_spec + SUSPENDED
        if now.halted and not now.fault:
            return State.ABORTED, now.halted + (NO_REPAIRS if now.seen.ledger.accepted and not now.is_whole else "")
        if is_going(now.resource):
            return State.DELETING, now.halted
        if now.fault:
            return State.INVALID, now.fault
        if now.needs_rollout:
            return State.PENDING, "Its rollout is due."
        has_failed = last and last.kind == REPAIR.name and last.state != OperationState.SUCCEEDED
        reason = NEW_TEMPLATES * now.has_new_templates
        if last and has_failed and now.drift:
            reason = f"The last repair did not finish. {common.cause_of(last)}"
        return State.STOPPED if self._is_stopped else State.COMPLETED, reason

    @cached_property
    def _earlier_reason(self) -> str:
        """A step that waits has no reason while it looks again, which would make the page flicker."""
        rows = Installation.objects.filter(namespace=self.seen.namespace, name=self.seen.name, state=State.ROLLING_OUT)
        rows = rows.filter(operation=self.now.running).exclude(reason__startswith=UNREADABLE)
        return rows.values_list("reason", flat=True).first() or ""

    @property
    def _is_unplanned(self) -> bool:
        running = self.now.running
        return running.kind == ROLLOUT.name and self._memo.due is None if running else self.now.needs_rollout

    @property
    def _is_only_checking(self) -> bool:
        """The operation may find nothing to do, and then the resource must not have been touched."""
        return self.now.is_accepted and self.now.is_whole and not (self._memo.is_accepted or self.now.halted)

    @property
    def _is_stopped(self) -> bool:
        return bool(self.now.in_force and self.now.in_force.installation.is_stopped)

    def _health(self) -> Health:
        hosts = [each for each in self.hosts.values() if each.health and each.action != REMOVE]
        unwell = [each for each in hosts if each.health != health.HEALTHY]
        if not unwell:
            return Health(health.HEALTHY if hosts else "")
        worst = max(unwell, key=lambda each: health.STATES.index(each.health))
        reason = f"{worst.name}: {worst.health_reason}"
        if worst.health == health.PROGRESSING:
            return Health(health.PROGRESSING, reason)
        served = {(each.cluster, each.shard) for name, each in self.hosts.items() if self.seen.is_serving(name)}
        if down := [each for each in unwell if (each.cluster, each.shard) not in served]:
            return Health(health.UNHEALTHY, f"No host of the shard {down[0].shard} serves. {reason}")
        return Health(health.DEGRADED, reason)

    def _hosts(self) -> dict[str, Host]:
        places: dict[str, DesiredHost | PlannedHost] = dict(self._goal.hosts if self._goal else {})
        for name, live in self.seen.objects[STATEFUL_SET].items():
            places[name] = places.get(name) or shown.removal(live, "", 0)
        return {name: self._host(place, position) for position, (name, place) in enumerate(places.items())}

    def _host(self, place: DesiredHost | PlannedHost, position: int) -> Host:
        seen, name = self.seen, place.stateful_set
        reading, progress = self._readings.get(name, Reading()), self._memo.progress.get(name)
        action, reason = self._due(name)
        found = self._host_health(name, reading, is_rolling=bool(progress or (action and self.now.running)))
        spec = at(seen.pod(name), "spec") or at(seen.get(STATEFUL_SET, name), "spec", "template", "spec")
        return Host(
            **{field: getattr(place, field) for field in ("stateful_set", "name", "cluster", "shard", "replica")},
            position=position,
            action=action,
            step=progress.step if progress else "",
            reason=self._text((progress and progress.reason) or reason),
            in_traffic=seen.is_serving(name),
            image=storable(str(main_container(spec).get("image", ""))) if spec else "",
            health=found.state,
            health_reason=self._text(found.reason),
            version=storable(reading.version, 100),
            lag=reading.lag,
            sql_error=self._text(reading.error),
            owned=[shown.address(each) for each in self._objects_of(name)],
        )

    def _due(self, name: str) -> tuple[str, str]:
        if (self._goal and name not in self._goal.hosts) or is_going(self.now.resource):
            return REMOVE, "It is no longer wanted."
        if (due := (self._planned.due or {}).get(name)) and name not in self._planned.done:
            return due
        if not self.seen.get(STATEFUL_SET, name):
            return ADD, ""
        lost = not self._is_stopped and membership.loss(self.seen, name)
        return (REBUILD, lost) if lost else ("", "")

    def _host_health(self, name: str, reading: Reading, *, is_rolling: bool) -> Health:
        live, pod = self.seen.get(STATEFUL_SET, name), self.seen.pod(name)
        record = membership.record_of(self.seen, name)
        if (self._is_stopped and not at(live, "spec", "replicas")) or not (live or pod or record.has_joined):
            return Health("")
        if lost := membership.loss(self.seen, name):
            return Health(health.DEGRADED, lost)
        unwell = health.PROGRESSING if is_rolling else health.DEGRADED
        found = health.of(pod) if pod else Health(unwell, "It has no pod.")
        if not is_ready(pod):
            return found if found.state == health.UNHEALTHY else Health(unwell, found.reason)
        if reading.error:
            return Health(unwell, reading.error)
        if (reading.lag or 0) > WORRYING_LAG_SECONDS:
            return Health(unwell, f"It lags by {reading.lag} s.")
        return Health(health.HEALTHY) if self.seen.is_serving(name) else Health(unwell, "It is out of traffic.")

    def _objects_of(self, name: str) -> list[Tree]:
        live = self.seen.get(STATEFUL_SET, name)
        host = self._goal.hosts.get(name) if self._goal else None
        named = [(STATEFUL_SET, name), (POD, f"{name}-0"), (SERVICE, at(live, "spec", "serviceName"))]
        named += [(CONFIG_MAP, host.config_map)] if host else []
        ending = f"-{name}-0"
        claims = [each for claim, each in self.seen.objects[CLAIM].items() if claim.endswith(ending)]
        return [*filter(None, (self.seen.get(*each) for each in named)), *claims]

    def _text(self, text: str) -> str:
        return text and storable(self._masked(text))


def store(report: Report, counts: Mapping[str, int]) -> None:
    """Inside a transaction."""
    namespace, name = report.seen.namespace, report.seen.name
    if counts:
        Installation.count(namespace, name, counts)
    row, is_new = Installation.objects.get_or_create(namespace=namespace, name=name)
    if fields := _changes(row, report.row, _ROW_FIELDS):
        Installation.objects.filter(id=row.id).update(**fields)
    before, changed = {each.stateful_set: each for each in row.hosts.all()}, []
    for stateful_set, host in report.hosts.items():
        earlier = before.pop(stateful_set, None)
        host.installation, host.version = row, host.version or (earlier.version if earlier else "")
        if not earlier or _changes(earlier, host, _HOST_FIELDS):
            changed.append(host)
    Host.objects.bulk_create(changed, update_conflicts=True, unique_fields=_HOST_KEY, update_fields=_HOST_FIELDS)
    if before:
        row.hosts.filter(stateful_set__in=before).delete()
    if is_new or fields or changed or before:
        feed.publish(TOPIC, row.key)


def _changes(old: Model, new: Model, fields: Sequence[str]) -> dict[str, object]:
    return {field: getattr(new, field) for field in fields if getattr(new, field) != getattr(old, field)}


def note_unreadable(namespace: str, name: str, problem: Problem) -> None:
    """Inside a transaction. The next report replaces it. Why it was refused or aborted matters more, and stays."""
    reason = storable(f"{UNREADABLE} {problem}", status.MAX_ERROR)
    rows = Installation.objects.filter(namespace=namespace, name=name).exclude(state__in=(State.INVALID, State.ABORTED))
    if rows.exclude(reason=reason).update(reason=reason):
        feed.publish(TOPIC, Target.installation(namespace, name).key)


def forget(namespace: str, name: str) -> None:
    if Installation.objects.filter(namespace=namespace, name=name).delete()[0]:
        feed.publish(TOPIC, Target.installation(namespace, name).key)
