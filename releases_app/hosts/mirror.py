"""How an installation and its hosts are doing, for the database and for the resource's conditions."""

from collections.abc import Mapping

from django.utils import timezone
from django.utils.functional import cached_property

from project.common.errors import Problem
from project.common.trees import Tree, at, mappings_at
from project.kube import health
from project.kube.health import Health
from project.live import feed
from project.operations.models import State as OperationState
from project.storage import keys
from project.storage.transactions import storable
from releases_app.hosts import masking, operations, resources
from releases_app.hosts.models import TOPIC, Host, Installation, State, target_of
from releases_app.hosts.monitor import Reading
from releases_app.hosts.objects import building
from releases_app.hosts.rollout import attempt, membership, planning, scene, status
from releases_app.hosts.rollout.scene import CLAIM, CONFIG_MAP, POD, SERVICE, STATEFUL_SET
from releases_app.hosts.rollout.verdicts import ADD, REBUILD, REMOVE
from releases_app.hosts.situation import Situation

# Past this, ClickHouse itself stops sending distributed queries to a replica.
WORRYING_LAG_SECONDS = 300
NO_REPAIRS = " Nothing is repaired until the rollout is retried or taken back."
NOT_APPLIED = "Its manifest is saved, but not applied. "
SUSPENDED = "Nothing is rolled out or repaired until spec.suspend is taken out of the manifest."
NEW_TEMPLATES = "Its templates or labels have changed, which starts no rollout by itself. Reconcile it to apply them."
UNREADABLE = "It cannot be read now, so this is what was last seen."


class Report:
    def __init__(self, now: Situation, readings: Mapping[str, Reading], trouble: str) -> None:
        self.now, self.seen, self._readings, self._trouble = now, now.seen, readings, trouble
        self._aim = (now.asked if not now.is_accepted and not now.fault else None) or now.in_force or now.asked
        self.masker = masking.teach(keys.new_masker(), now.resource, *now.templates)
        self._memo = now.running.memo if now.running else {}
        self.hosts = self._hosts()
        self.row = self._row()

    def status(self) -> Tree:
        """A rollout writes the rest."""
        row, generation = self.row, at(self.now.resource, "metadata", "generation")
        if row["state"] == State.ROLLING_OUT and self._is_only_checking:
            row = {**row, "state": State.STOPPED if self._is_stopped else State.COMPLETED}
        is_done = row["state"] in (State.COMPLETED, State.STOPPED)
        is_unwell = row["health"] in (health.DEGRADED, health.UNHEALTHY)
        is_busy = row["state"] in (State.PENDING, State.ROLLING_OUT, State.NEEDS_APPROVAL, State.PAUSED)
        word = str(row["state"]).title().replace(" ", "")
        is_ready = row["state"] == State.COMPLETED and row["health"] == health.HEALTHY
        found = {
            "Ready": (is_ready, row["health"].title() if row["state"] == State.COMPLETED else word, ""),
            "Progressing": (is_busy, word, "" if is_done or row["state"] == State.ROLLING_OUT else row["reason"]),
            "Degraded": (is_unwell, row["health"].title() or word, row["health_reason"] if is_unwell else ""),
        }
        earlier = {each.get("type"): each for each in mappings_at(self.seen.status, "conditions")}
        conditions = []
        for kind, (holds, reason, message) in found.items():
            same = earlier[kind] if at(earlier.get(kind), "status") == str(holds) else {}
            since = same.get("lastTransitionTime") or timezone.now().strftime("%Y-%m-%dT%H:%M:%SZ")
            fields = {"status": str(holds), "reason": reason or word, "message": message[: status.MAX_ERROR]}
            conditions.append({"type": kind, **fields, "lastTransitionTime": since, "observedGeneration": generation})
        return {"conditions": conditions}

    def _row(self) -> Tree:
        now, ledger = self.now, self.seen.ledger
        state, reason = self._state()
        wanted = [each for each in self.hosts.values() if each["action"] != REMOVE]
        manifest, found = resources.manifest_of(now.resource), self._health()
        completed = ledger.completed
        return {
            "state": state,
            "status": storable(str(self.seen.status.get("status") or ""), 20),
            "reason": self._text(self._trouble if self._trouble and reason in ("", NEW_TEMPLATES) else reason),
            "health": found.state,
            "health_reason": self._text(found.reason),
            "hosts_total": len(wanted),
            "hosts_completed": 0 if self._is_unplanned else sum(not each["action"] for each in wanted),
            "endpoint": storable(str(self.seen.status.get("endpoint") or "")),
            "warnings": [self._text(each) for each in (now.asked.warnings if now.asked else ())],
            "manifest": manifest,
            "can_go_back": bool(completed and (not now.is_whole or completed.manifest["spec"] != manifest["spec"])),
            "has_unapplied_changes": now.has_new_templates,
            "operation_id": now.latest and now.latest.id,
        }

    def _state(self) -> tuple[str, str]:
        now, running, last = self.now, self.now.running, self.now.latest
        if running and running.state == OperationState.PAUSED:
            return State.PAUSED, f"{running.reason} Resume or cancel its operation to go on."
        if running and running.needs_approval:
            return State.NEEDS_APPROVAL, running.reason
        if running:
            is_deleting = running.kind == operations.DELETE.name
            reason = running.error or running.reason or self._earlier_reason
            if now.fault and not is_deleting:
                reason = f"The rollout goes on by the earlier manifest, since the new one is invalid. {now.fault}"
            return State.DELETING if is_deleting else State.ROLLING_OUT, reason
        if now.is_suspended and scene.is_going(now.resource):
            return State.SUSPENDED, "Its deletion is held back until spec.suspend is taken out of the manifest."
        if now.is_suspended:
            return State.SUSPENDED, NOT_APPLIED * now.has_new_spec + SUSPENDED
        if now.halted and not now.fault:
            return State.ABORTED, now.halted + (NO_REPAIRS if now.seen.ledger.accepted and not now.is_whole else "")
        if scene.is_going(now.resource):
            return State.DELETING, now.halted
        if now.fault:
            return State.INVALID, now.fault
        if now.needs_rollout:
            return State.PENDING, "Its rollout is due."
        has_failed = last and last.kind == operations.REPAIR.name and last.state != OperationState.SUCCEEDED
        reason = NEW_TEMPLATES * now.has_new_templates
        if last and has_failed and now.drift:
            reason = f"The last repair did not finish. {attempt.cause_of(last)}"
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
        return (
            running.kind == operations.ROLLOUT.name and "due" not in self._memo if running else self.now.needs_rollout
        )

    @property
    def _is_only_checking(self) -> bool:
        """The operation may find nothing to do, and then the resource must not have been touched."""
        return self.now.is_accepted and self.now.is_whole and not (self._memo.get("is_accepted") or self.now.halted)

    @property
    def _is_stopped(self) -> bool:
        return bool(self.now.in_force and self.now.in_force.installation.is_stopped)

    def _health(self) -> Health:
        hosts = [each for each in self.hosts.values() if each["health"] and each["action"] != REMOVE]
        unwell = [each for each in hosts if each["health"] != health.HEALTHY]
        if not unwell:
            return Health(health.HEALTHY if hosts else "")
        worst = max(unwell, key=lambda each: health.STATES.index(each["health"]))
        reason = f"{worst['name']}: {worst['health_reason']}"
        if worst["health"] == health.PROGRESSING:
            return Health(health.PROGRESSING, reason)
        served = {(each["cluster"], each["shard"]) for name, each in self.hosts.items() if self.seen.is_serving(name)}
        if down := [each for each in unwell if (each["cluster"], each["shard"]) not in served]:
            return Health(health.UNHEALTHY, f"No host of the shard {down[0]['shard']} serves. {reason}")
        return Health(health.DEGRADED, reason)

    def _hosts(self) -> dict[str, Tree]:
        places = {
            name: {field: getattr(host, field) for field in ("name", "cluster", "shard", "replica")}
            for name, host in (self._aim.hosts if self._aim else {}).items()
        }
        for live in self.seen.all(STATEFUL_SET):
            removal = planning.removal(live, "", 0)
            places.setdefault(
                scene.name_of(live), {field: removal[field] for field in ("name", "cluster", "shard", "replica")}
            )
        return {
            name: {**place, "position": index, **self._host(name)} for index, (name, place) in enumerate(places.items())
        }

    def _host(self, name: str) -> Tree:
        seen, reading = self.seen, self._readings.get(name, Reading())
        live, pod = seen.get(STATEFUL_SET, name), seen.pod(name)
        progress, (action, reason) = self._memo.get("progress", {}).get(name, {}), self._due(name)
        found = self._host_health(name, reading, is_rolling=bool(progress or (action and self.now.running)))
        spec = at(pod, "spec") or at(live, "spec", "template", "spec")
        return {
            "action": action,
            "step": progress.get("step", ""),
            "reason": self._text(progress.get("reason") or reason),
            "in_traffic": seen.is_serving(name),
            "image": storable(str(building.main_container(spec).get("image", ""))) if spec else "",
            "health": found.state,
            "health_reason": self._text(found.reason),
            "lag": reading.lag,
            "sql_error": self._text(reading.error),
            "owned": [planning.address(each) for each in self._objects_of(name)],
            **({"version": storable(reading.version, 100)} if reading.version else {}),
        }

    def _due(self, name: str) -> tuple[str, str]:
        if (self._aim and name not in self._aim.hosts) or scene.is_going(self.now.resource):
            return REMOVE, "It is no longer wanted."
        last = self.now.latest
        memo = self._memo or (last.memo if last and self.now.halted else {})
        if name in memo.get("due", {}) and name not in memo["done"]:
            return memo["due"][name][0], memo["due"][name][1]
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
        if not scene.is_ready(pod):
            return found if found.state == health.UNHEALTHY else Health(unwell, found.reason)
        if reading.error:
            return Health(unwell, reading.error)
        if (reading.lag or 0) > WORRYING_LAG_SECONDS:
            return Health(unwell, f"It lags by {reading.lag} s.")
        return Health(health.HEALTHY) if self.seen.is_serving(name) else Health(unwell, "It is out of traffic.")

    def _objects_of(self, name: str) -> list[Tree]:
        live = self.seen.get(STATEFUL_SET, name)
        host = self._aim.hosts.get(name) if self._aim else None
        named = [(STATEFUL_SET, name), (POD, f"{name}-0"), (SERVICE, at(live, "spec", "serviceName"))]
        named += [(CONFIG_MAP, host.config_map)] if host else []
        claims = [each for each in self.seen.all(CLAIM) if scene.name_of(each).endswith(f"-{name}-0")]
        return [*filter(None, (self.seen.get(*each) for each in named)), *claims]

    def _text(self, text: str) -> str:
        return storable(self.masker.text(text))


def store(report: Report, counts: Mapping[str, int]) -> None:
    """Inside a transaction."""
    namespace, name = report.seen.namespace, report.seen.name
    if counts:
        Installation.count(namespace, name, counts)
    row, changed = Installation.objects.get_or_create(namespace=namespace, name=name)
    if fields := {field: value for field, value in report.row.items() if getattr(row, field) != value}:
        Installation.objects.filter(id=row.id).update(**fields)
    before = {each["stateful_set"]: each for each in row.hosts.values()}
    for stateful_set, host in report.hosts.items():
        if not host.items() <= before.get(stateful_set, {}).items():
            Host.objects.update_or_create(installation=row, stateful_set=stateful_set, defaults=host)
            changed = True
    if gone := before.keys() - report.hosts.keys():
        row.hosts.filter(stateful_set__in=gone).delete()
    if changed or fields or gone:
        feed.publish(TOPIC, row.key)


def note_unreadable(namespace: str, name: str, problem: Problem) -> None:
    """Inside a transaction. The next report replaces it. Why it was refused or aborted matters more, and stays."""
    reason = storable(f"{UNREADABLE} {problem}", status.MAX_ERROR)
    rows = Installation.objects.filter(namespace=namespace, name=name).exclude(state__in=(State.INVALID, State.ABORTED))
    if rows.exclude(reason=reason).update(reason=reason):
        feed.publish(TOPIC, target_of(namespace, name))


def forget(namespace: str, name: str) -> None:
    if Installation.objects.filter(namespace=namespace, name=name).delete()[0]:
        feed.publish(TOPIC, target_of(namespace, name))
