"""What one hook run asks of the database, from the event to the worker's look for its next operation."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from prometheus_client.parser import text_string_to_metric_families

from modules_app.metrics import report, store
from modules_app.models import HookRun
from modules_app.runner import records
from project.operations import offers, worker
from project.operations.kinds import HOOKS_POOL
from tests.modules_app.runner.support import WatchingHook


def run_for_an_event(hook, number):
    worker.membership.pool = HOOKS_POOL
    hook.hears("thing", number=str(number))
    ((operation, _),) = offers.due(HOOKS_POOL, {})  # the broker's only query
    worker.work(operation)


@pytest.mark.parametrize(
    ("options", "statements"),
    [({}, 24), ({"in_module": True}, 25), ({"includeSnapshotsFrom": ["things"]}, 26)],
)
def test_a_hook_run_keeps_to_its_budget(engine, tmp_path, settings, options, statements):
    hook = WatchingHook(tmp_path, settings, "echo hello", **options)
    run_for_an_event(hook, 0)
    with CaptureQueriesContext(connection) as captured:
        run_for_an_event(hook, 1)
    sent = [each["sql"] for each in captured if not each["sql"].startswith("BEGIN")]
    # SQLite takes its lock with BEGIN, and rings a bell through a file.
    locks, bells = ([each for each in sent if word in each] for word in ("pg_advisory_xact_lock", "pg_notify"))
    rest = [each for each in sent if each not in ("COMMIT", *locks, *bells)]
    assert (len(rest), sent.count("COMMIT")) == (statements, 3), "\n".join(each[:120] for each in sent)
    assert (len(locks), len(bells)) == ((3, 2) if connection.vendor == "postgresql" else (0, 0))
    assert hook.batches == [[0], [1]]
    assert (
        list(HookRun.objects.values_list("state", "output", "operation__state"))
        == [("succeeded", "hello\n", "succeeded")] * 2
    )


def scraped(name):
    families = text_string_to_metric_families(re.sub("#.*", "", report.of_operators()))
    return sum(each.value for family in families for each in family.samples if each.name == f"shell_operator_{name}")


def test_each_run_is_counted_once_however_adding_up_and_pruning_fall(engine, tmp_path, settings, monkeypatch):
    settings.KEEP_HOOK_RUNS = 1
    monkeypatch.setattr(store, "_RUNS_PER_TRANSACTION", 2)
    hook = WatchingHook(tmp_path, settings)
    for number in range(5):
        run_for_an_event(hook, number)
    records.prune(hook.hook.owner, hook.hook.name)
    counted = ("hook_run_success_total", "hook_run_seconds_count", "kube_event_duration_seconds_count")
    assert [scraped(name) for name in counted] == [5, 5, 5]
    assert scraped("task_wait_in_queue_seconds_total") > 0

    run_for_an_event(hook, 5)
    store.add_up()
    records.prune(hook.hook.owner, hook.hook.name)
    assert ([scraped(name) for name in counted], HookRun.objects.count()) == ([6, 6, 6], 1)
