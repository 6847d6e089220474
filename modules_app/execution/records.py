"""The record of each run, each hook's error summary and the metrics about both. All inside `writing()`."""

import json
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from modules_app.execution import tally
from modules_app.hooks.config import MAIN_QUEUE
from modules_app.lifecycle import places
from modules_app.metrics import store as metrics
from modules_app.models import Global, Hook, HookRun, Scope, ShellFolder, owner_of
from project.common.trees import Tree
from project.live import feed

TOPIC = "hooks"
MAX_KEPT_BYTES = 2 << 20  # each for a run's inputs and its effects
MAX_OUTPUT_CHARACTERS = 64_000
KEPT_AFTER_ITS_HOOK = timedelta(days=7)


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
    tally.add(hook, binding, error, now, run)
    if hook.is_stuck and not is_stuck and hook.failed_in != binding:
        return  # what holds something up matters more
    hook.error, hook.failed_in, hook.is_stuck = error, binding, is_stuck
    hook.failures, hook.failing_since = hook.failures + 1, hook.failing_since or now


def close(record: HookRun, hook_id: int, trigger: Trigger, now: datetime) -> None:
    """Success clears only the error of the same binding. A replay leaves the hook's summary alone."""
    record.save(force_insert=not HookRun.objects.filter(id=record.id).exists())
    if not record.replay_of and record.state != "interrupted" and (hook := Hook.objects.filter(id=hook_id).first()):
        had_error, is_first = hook.error, not hook.last_run_at
        if record.error:
            note_failure(hook, trigger.binding, record.error, now, is_stuck=trigger.is_retried, run=record)
        elif hook.failed_in == trigger.binding:
            hook.clear_error()
        hook.last_run_at = now
        hook.save()
        _count(hook, record, trigger)
        if hook.error or had_error or is_first:
            feed.publish(places.TOPIC)
    _prune(record)
    feed.publish(TOPIC, record.owner, f"hook-run:{record.id}")


def _count(hook: Hook, record: HookRun, trigger: Trigger) -> None:
    labels = {"hook": hook.name, "binding": trigger.binding, "queue": trigger.queue}
    if hook.owner == ShellFolder.target:
        timed = counted = f"{metrics.SHELL}hook_run"
    else:
        counted = f"{metrics.ADDON}{'global' if hook.owner == Global.target else 'module'}_hook"
        timed = f"{counted}_run"
        labels |= {"activation": trigger.activation, **({"module": hook.owner_name} if hook.module_id else {})}
    failure = "errors" if trigger.is_retried or trigger.is_webhook else "allowed_errors"
    outcome = failure if record.error else "success"
    metrics.record(
        # All three exist from the first run on, so that `increase` sees the first error.
        *(
            metrics.count(f"{counted}_{each}_total", each == outcome, **labels)
            for each in ("success", "errors", "allowed_errors")
        ),
        metrics.timing(f"{timed}_seconds", record.seconds or 0, **labels),
        metrics.timing(f"{timed}_user_cpu_seconds", record.user_seconds or 0, **labels),
        metrics.timing(f"{timed}_sys_cpu_seconds", record.system_seconds or 0, **labels),
        metrics.gauge(f"{timed}_max_rss_bytes", record.max_rss_bytes or 0, **labels),
        hook=hook,
    )


def _prune(record: HookRun) -> None:
    """Successes, failures and replays are counted apart, and a run that a value still comes from is kept."""
    alike = HookRun.objects.filter(owner=record.owner, hook=record.hook, replay_of__isnull=not record.replay_of)
    alike = alike.filter(state="succeeded") if record.state == "succeeded" else alike.exclude(state="succeeded")
    if surplus := set(alike.values_list("id", flat=True)[settings.KEEP_HOOK_RUNS :]):
        if isinstance(owner := owner_of(record.owner), Scope):
            surplus -= {entry["by"]["run"] for entry in owner.patches}
        HookRun.objects.filter(id__in=surplus).delete()


def mark_abandoned(operation_id: int) -> None:
    """For an operation that is at rest or starts another run: a run of it that is still open lost its worker."""
    HookRun.objects.filter(operation=operation_id, state="running").update(state="interrupted")


def prune_leftovers() -> None:
    tally.prune()
    old = HookRun.objects.filter(started_at__lt=timezone.now() - KEPT_AFTER_ITS_HOOK)
    gone = set(old.order_by().values_list("owner", "hook").distinct()) - set(Hook.objects.values_list("owner", "name"))
    for owner, name in gone:
        old.filter(owner=owner, hook=name).delete()
