"""The record of each run, each hook's errors and the metrics about both. All but the tidying is inside `writing()`."""

import json
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from modules_app.config import places
from modules_app.hooks import causes
from modules_app.hooks.config import MAIN_QUEUE
from modules_app.metrics import store as metrics
from modules_app.models import Global, Hook, HookError, HookRun, Scope, ShellFolder, owner_of
from project.common.trees import Tree
from project.live import feed
from project.storage.transactions import writing

TOPIC = "hooks"
ERRORS_TOPIC = "hook-errors"
MAX_KEPT_BYTES = 2 << 20  # each for a run's inputs and its effects
MAX_OUTPUT_CHARACTERS = 64_000
KEPT_AFTER_ITS_HOOK = timedelta(days=7)
CAUSES_PER_HOOK = 50
CAUSES_KEPT_FOR = timedelta(days=90)
TIDY_SECONDS = 5

_SET_AT_THE_END = ("state", "error", "output", "effects", "changed", "uncounted")
_MEASURED = ("seconds", "exit_code", "user_seconds", "system_seconds", "max_rss_bytes")


@dataclass(frozen=True)
class Trigger:
    binding: str
    context: list[Tree]
    summary: str = ""
    activation: str = "Lifecycle"  # or the type of its first context
    queue: str = MAIN_QUEUE
    is_retried: bool = True
    is_webhook: bool = False  # its failure is not retried, and yet not an allowed one
    secret_bindings: list[str] = field(default_factory=list)


def announce(owner: str) -> None:
    feed.publish(places.TOPIC, TOPIC, owner)


def small_enough(tree: Tree) -> Tree:
    return tree if len(json.dumps(tree)) <= MAX_KEPT_BYTES else {}


def note_failure(
    hook: Hook, binding: str, error: str, now: datetime, *, is_stuck: bool, run: HookRun | None = None
) -> None:
    _count_cause(hook, binding, error, now, run)
    if hook.is_stuck and not is_stuck and hook.failed_in != binding:
        return  # what holds something up matters more
    hook.error, hook.failed_in, hook.is_stuck = error, binding, is_stuck
    hook.failures, hook.failing_since = hook.failures + 1, hook.failing_since or now


def _count_cause(hook: Hook, binding: str, error: str, now: datetime, run: HookRun | None) -> None:
    of_hook = {"owner": hook.owner, "hook": hook.name}
    group, is_new = HookError.objects.get_or_create(
        **of_hook, cause=causes.fingerprint(error), defaults={"first_at": now, "last_at": now}
    )
    group.error, group.failed_in, group.run = error, binding, run
    group.count, group.last_at = group.count + 1, now
    group.save()
    if is_new:
        surplus = list(HookError.objects.filter(**of_hook).values_list("id", flat=True)[CAUSES_PER_HOOK:])
        HookError.objects.filter(id__in=surplus).delete()
    feed.publish(ERRORS_TOPIC)


def close(record: HookRun, hook: Hook, trigger: Trigger, now: datetime) -> None:
    """Success clears only the error of the same binding. A replay leaves the hook's summary alone."""
    if counts := not record.replay_of and record.state != "interrupted":
        _attach_samples(hook, record, trigger)
    ending = {name: getattr(record, name) for name in (*_SET_AT_THE_END, *_MEASURED)}
    if not HookRun.objects.filter(id=record.id).update(**ending):
        record.save()
    feed.publish(TOPIC, record.owner, f"hook-run:{record.id}")
    sound = Hook.objects.filter(id=hook.id, failed_in="", last_run_at__isnull=False)
    if not counts or (not record.error and sound.update(last_run_at=now)):
        return
    for current in Hook.objects.filter(id=hook.id):
        if record.error:
            note_failure(current, trigger.binding, record.error, now, is_stuck=trigger.is_retried, run=record)
        elif current.failed_in == trigger.binding:
            current.clear_error()
        current.last_run_at = now
        current.save()
        feed.publish(places.TOPIC)


def _attach_samples(hook: Hook, record: HookRun, trigger: Trigger) -> None:
    labels = {"hook": hook.name, "binding": trigger.binding, "queue": trigger.queue}
    if hook.owner == ShellFolder.target:
        timed = counted = f"{metrics.SHELL}hook_run"
    else:
        counted = f"{metrics.ADDON}{'global' if hook.owner == Global.target else 'module'}_hook"
        timed = f"{counted}_run"
        labels |= {"activation": trigger.activation, **({"module": hook.owner_name} if hook.module_id else {})}
    failure = "errors" if trigger.is_retried or trigger.is_webhook else "allowed_errors"
    outcome = failure if record.error else "success"
    metrics.attach(
        record,
        # All three exist from the first run on, so that `increase` sees the first error.
        *(
            metrics.count(f"{counted}_{each}_total", int(each == outcome), **labels)
            for each in ("success", "errors", "allowed_errors")
        ),
        metrics.timing(f"{timed}_seconds", record.seconds or 0, **labels),
        metrics.timing(f"{timed}_user_cpu_seconds", record.user_seconds or 0, **labels),
        metrics.timing(f"{timed}_sys_cpu_seconds", record.system_seconds or 0, **labels),
        metrics.gauge(f"{timed}_max_rss_bytes", record.max_rss_bytes or 0, **labels),
    )


def mark_abandoned(operation_id: int) -> None:
    """For an operation that is at rest or starts another run: a run of it that is still open lost its worker."""
    HookRun.objects.filter(operation=operation_id, state="running").update(state="interrupted")


def prune_leftovers() -> None:
    HookError.objects.filter(last_at__lt=timezone.now() - CAUSES_KEPT_FOR).delete()
    old = HookRun.objects.filter(started_at__lt=timezone.now() - KEPT_AFTER_ITS_HOOK)
    gone = set(old.order_by().values_list("owner", "hook").distinct()) - set(Hook.objects.values_list("owner", "name"))
    for owner, name in gone:
        old.filter(owner=owner, hook=name).delete()


def keep_tidy() -> None:
    """Looks only at hooks that have run since its last look."""
    newest, under_way = 0, list[int]()
    while places.is_configured() or places.shell_folder():
        unseen = HookRun.objects.filter(Q(id__gt=newest) | Q(id__in=under_way))
        runs = list(unseen.values_list("id", "state", "owner", "hook"))
        metrics.add_up()
        for owner, hook in {run[2:] for run in runs if run[1] != "running"}:
            prune(owner, hook)
        newest, under_way = max([newest, *(run[0] for run in runs)]), [run[0] for run in runs if run[1] == "running"]
        time.sleep(TIDY_SECONDS)


def prune(owner: str, hook: str) -> None:
    """Successes, failures and replays are counted apart, and a run that a value still comes from is kept."""
    alike = defaultdict(list)
    ended = HookRun.objects.filter(owner=owner, hook=hook).exclude(state="running")
    for id, state, replay_of in ended.values_list("id", "state", "replay_of"):
        alike[state == "succeeded", bool(replay_of)].append(id)
    if surplus := {id for ids in alike.values() for id in ids[settings.KEEP_HOOK_RUNS :]}:
        with writing():
            if isinstance(scope := owner_of(owner), Scope):
                surplus -= {entry["by"]["run"] for entry in scope.patches}
            HookRun.objects.filter(id__in=surplus, uncounted__isnull=True).only("id").delete()
