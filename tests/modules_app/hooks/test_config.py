import json
from datetime import UTC, datetime, timedelta

import pytest

from modules_app.hooks import config, contexts, cron, metrics, pacing, selectors
from project.common.errors import Invalid

NOON = datetime(2026, 3, 2, 12, 0, 0, tzinfo=UTC)  # a Monday


def parse(place=config.Place.MODULE, **written):
    return config.parse(json.dumps({"configVersion": "v1", **written}).encode(), "h", place)


def watch(**fields):
    return parse(kubernetes=[{"kind": "Pod", **fields}])["kubernetes"][0]


def test_defaults_are_those_of_shell_operator():
    binding = watch()
    assert (binding["name"], binding["queue"], binding["allowFailure"]) == ("kubernetes", "main", False)
    assert binding["executeHookOnEvent"] == ["Added", "Modified", "Deleted"]
    assert binding["executeHookOnSynchronization"] and binding["keepFullObjectsInMemory"]
    assert parse(schedule=[{"crontab": "@hourly"}])["schedule"][0]["name"] == "schedule"
    assert parse(beforeHelm=0) == {"configVersion": "v1", "beforeHelm": 0}


def test_the_old_name_for_events_loses_and_an_empty_list_counts():
    assert watch(watchEvent=["deleted"])["executeHookOnEvent"] == ["Deleted"]
    assert watch(watchEvent=["Deleted"], executeHookOnEvent=[])["executeHookOnEvent"] == []


def test_not_waiting_for_synchronization_needs_a_queue():
    assert watch(waitForSynchronization=False)["waitForSynchronization"]
    assert not watch(waitForSynchronization=False, queue="side")["waitForSynchronization"]


def test_yaml_saved_on_windows_is_the_same_config():
    saved = b"\xef\xbb\xbf---\r\nconfigVersion: v1\r\nkubernetes:\r\n- kind: Pod\r\n  allowFailure: yes\r\n---\r\n"
    assert config.parse(saved, "h", config.Place.SHELL)["kubernetes"] == [watch(allowFailure=True)]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({}, "names no binding"),
        ({"configVersion": "v2", "onStartup": 1}, "`configVersion`: must be 'v1'"),
        ({"configVersion": "v0", "kubernetes": []}, "`kubernetes` needs `configVersion: v1`"),
        ({"OnStartup": 1}, "has no field `OnStartup`; did you mean `onStartup`?"),
        ({"beforeHelm": -1}, "`beforeHelm`: must be greater"),
        ({"beforeAll": 1}, "`beforeAll` is only for global hooks"),
        ({"schedule": []}, "`schedule`: must not be empty"),
        ({"schedule": [{"crontab": "61 * * * *"}]}, "`schedule[0].crontab`: bad minute"),
        ({"schedule": [{"crontab": "TZ=Atlantis * * * * *"}]}, "Atlantis is not a time zone"),
        ({"kubernetes": [{}]}, "`kubernetes[0].kind`: is required"),
        ({"kubernetes": [{"kind": "Pod", "jqFilter": ".a |"}]}, "kubernetes[0].jqFilter"),
        ({"kubernetes": [{"kind": "Pod", "namespace": {"nameSelector": ["a"]}}]}, "nameSelector`: must be a mapping"),
        ({"kubernetes": [{"kind": "Pod", "labelSelector": {"matchLabels": {"a": "b,c=d"}}}]}, "matchLabels.a"),
        ({"kubernetes": [{"kind": "Pod", "includeSnapshotsFrom": ["x"]}]}, "no `kubernetes` binding has that name"),
        ({"kubernetes": [{"kind": "Pod", "includeSnapshotsFrom": ["kubernetes"]}] * 2}, "several"),
        ({"onStartup": 1, "settings": {"executionBurst": 1}}, "`settings.executionMinInterval`: is required"),
        ({"kubernetesValidating": [{"name": "short"}]}, "like a domain"),
    ],
)
def test_a_bad_config_names_its_field(written, cause):
    with pytest.raises(Invalid) as refusal:
        parse(**written)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("crontab", "after"),
    [
        ("*/5 * * * * *", timedelta(seconds=5)),
        ("*/5 * * * *", timedelta(minutes=5)),
        ("30 0 13 ? * mon", timedelta(hours=1, seconds=30)),
        ("0 0 1 APR *", timedelta(days=29, hours=12)),
        ("@daily", timedelta(hours=12)),
        ("@every 1m30s", timedelta(seconds=90)),
        ("TZ=Asia/Tokyo 0 22 * * *", timedelta(hours=1)),
    ],
)
def test_schedules(crontab, after):
    assert cron.next_after(crontab, NOON) == NOON + after


def test_selectors_that_mean_the_same_are_equal_and_values_stay_values():
    expressions = [{"key": "b", "operator": "NotIn", "values": ["2", "1"]}, {"key": "c", "operator": "DoesNotExist"}]
    fields = {"matchExpressions": [{"field": "spec.x", "operator": "NotEquals", "value": "a,b=c"}]}
    one, other = (
        selectors.selections(watch(labelSelector={"matchExpressions": order}, fieldSelector=fields), namespaced=True)
        for order in (expressions, expressions[::-1])
    )
    assert one == other == [selectors.Selection("", "!c,b notin (1,2)", r"spec.x!=a\,b\=c")]


def test_of_neighbours_in_a_group_only_the_last_is_kept():
    parsed = parse(kubernetes=[{"kind": "Pod", "name": n, "group": g} for n, g in (("a", "g"), ("b", "g"), ("c", ""))])
    causes = [contexts.Cause("Synchronization", parsed["kubernetes"][at], at, {}) for at in (0, 1, 2, 0)]
    items = contexts.for_causes(parsed, causes, lambda position: [position])
    grouped = {"type": "Group", "groupName": "g", "snapshots": {"a": [0], "b": [1]}}
    plain = {"binding": "c", "type": "Synchronization", "objects": [2]}
    assert items == [{"binding": "b", **grouped}, plain, {"binding": "a", **grouped}]


def test_a_run_takes_its_neighbours_and_more_only_when_its_hook_crowds_the_queue():
    assert pacing.batch([(1, ""), (1, ""), (2, ""), (1, "")]) == [0, 1]
    assert pacing.batch([(1, ""), (2, "")] * 100) == list(range(0, 200, 2))
    assert pacing.batch([(1, ""), (2, ""), (1, "other"), *[(1, "")] * 100]) == [0]


@pytest.mark.parametrize(
    ("tasks", "taken"),
    [
        ([(4, ""), (6, ""), (1, "")], (2, 10)),
        ([(50, ""), (1, "")], (1, 50)),  # or the queue would never move
        ([(4, ""), (7, ""), (1, "")], (1, 4)),  # none passes another
        ([(50, "a"), (50, "a"), (1, "")], (2, 50)),
        ([(4, "a"), (4, "b"), (4, "a")], (2, 8)),
    ],
)
def test_a_run_takes_only_what_fits(monkeypatch, tasks, taken):
    monkeypatch.setattr(pacing, "MAX_BATCH_BYTES", 10)
    assert pacing.fitting(tasks) == taken


def test_the_token_bucket_allows_a_burst_and_then_one_run_for_each_interval():
    limit, full_at, waits = {"executionMinInterval": 10, "executionBurst": 2}, None, []
    for second in (0, 0, 0, 10, 15, 100, 100):
        wait, taken = pacing.take_token(limit, full_at, NOON + timedelta(seconds=second))
        waits.append(wait)
        full_at = full_at if wait else taken
    assert waits == [0, 0, 10, 0, 5, 0, 0]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"name": "a b", "set": 1}, "metric name"),
        ({"name": "a", "action": "set"}, "`value` must be a number"),
        ({"name": "a", "add": -1}, "cannot go down"),
        ({"name": "a", "action": "observe", "value": 1}, "buckets"),
        ({"name": "a", "set": 1, "labels": {"a-b": "c"}}, "label"),
    ],
)
def test_a_bad_metric_names_its_entry(entry, cause):
    with pytest.raises(Invalid, match=f"entry 2: .*{cause}"):
        metrics.parse(f'{{"action": "unknown"}} {json.dumps(entry)}'.encode(), "The metrics")
