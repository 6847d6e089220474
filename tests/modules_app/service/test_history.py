"""Hook errors by cause, and the journal of the ConfigMap."""

import pytest
from django.utils import timezone

from modules_app.config import journal
from modules_app.hooks.causes import fingerprint
from modules_app.metrics import store as metrics
from modules_app.models import Hook, HookRun, Module
from modules_app.runner import records
from modules_app.service import history


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("2026-01-25T23:59:59.1Z timed out after 1m30s", "2026-02-01T00:00:07.25Z timed out after 900ms"),
        ("Sat Jan 31 23:59:59 UTC 2026 no route", "Sun Feb  1 00:00:07 UTC 2026 no route"),
        ("job 6f1e2d3c-aaaa-4bbb-8ccc-0123456789ab", "job abcdefab-1234-4bcd-9def-ffffffffffff"),
        ("pod web-7d9f8b6c5d-x2lqp is gone", "pod web-59bc4df4b8-bcdfg is gone"),
        ("dial 10.0.0.7:41234: refused", "dial 10.12.0.113:5012: refused"),
        ("cannot open /tmp/tmp.AbCdEfGhIj/values", "cannot open /tmp/tmp.ZyXwVu1234/values"),
        ("try 1 failed\ngiving up", "try 1 failed\ntry 2 failed\ngiving up"),
    ],
)
def test_what_passes_is_no_part_of_a_cause(one, other):
    assert fingerprint(one) == fingerprint(other)


def test_other_causes_stay_apart():
    errors = ["exited with code 1", "exited with code 137", "HTTP 403", "HTTP 503", "no bucket logs", "no bucket mail"]
    assert len(set(map(fingerprint, errors))) == len(errors)


@pytest.fixture
def module(db):
    return Module.objects.create(name="shop", order=1)


def fail(module, error):
    hook = Hook.objects.get_or_create(owner=module.target, module=module, name="sync")[0]
    run = HookRun(owner=hook.owner, hook=hook.name, state="failed", error=error, started_at=(now := timezone.now()))
    records.close(run, hook, records.Trigger("beforeHelm", []), now)
    metrics.add_up()
    records.prune(hook.owner, hook.name)
    return now


def test_counts_outlive_runs_and_the_hook_and_causes_are_bounded(module, settings, monkeypatch):
    settings.KEEP_HOOK_RUNS = 1
    monkeypatch.setattr(records, "CAUSES_PER_HOOK", 2)
    fail(module, "long ago")
    moments = [fail(module, f"timed out after {seconds}s") for seconds in (3, 14, 15)]
    fail(module, "access denied")

    assert HookRun.objects.count() == 1
    frequent, latest = history.hook_errors(sort="count")[:10]
    assert (frequent.count, frequent.first_at, frequent.last_at) == (3, moments[0], moments[-1])
    assert (frequent.error, frequent.run_id, frequent.ongoing, latest.ongoing) == (
        "timed out after 15s",
        None,
        False,
        True,
    )
    module.delete()
    assert [group.ongoing for group in history.hook_errors(module="shop")[:10]] == [False, False]


def test_an_error_hides_what_turned_out_to_be_secret_later(module):
    fail(module, "cannot log in with open-sesame at postgres://shop:hunter2-again@db/shop")
    Module.objects.update(met_in_secrets=["open-sesame"])
    (group,) = history.hook_errors()[:10]
    assert "open-sesame" not in group.error
    assert "hunter2" not in group.error


def see(**data):
    journal.record("ns/config", {"data": data})


def test_a_write_is_credited_once_and_only_if_it_happened(module):
    see(shop="size: 1")
    journal.intend(journal.Author("person", "ann", None), {"shop": "size: 2"})
    journal.retract(journal.intend(journal.Author("person", "bob", None), {"shop": "size: 3"}))
    for text in ("size: 2", "size: 3", "size: 2", "size: 2  # a comment"):
        see(shop=text)
    see(shop="size: 2", shopEnabled="false")

    told = [(edit.by or edit.source, edit.changes[0].path, edit.changes[0].after) for edit in history.edits(module)]
    outside = [("outside", "shopEnabled", False), ("outside", "shop.size", 2), ("outside", "shop.size", 3)]
    assert told == [*outside, ("ann", "shop.size", 2)]


def test_replaced_secrets_and_unreadable_text_stay_hidden(module):
    see(shop="{}")
    see(shop="{phrase: open-sesame, password: first-password}")
    Module.objects.update(met_in_secrets=["open-sesame"])
    see(shop="{phrase: plain, password: second-password}")
    Module.objects.update(met_in_secrets=[])
    see(shop="password: [third-password")

    edits = history.edits(module)
    assert len(edits) == 3
    assert not any(secret in str(edits) for secret in ("open-sesame", "-password"))
