"""What the mirror makes of Helm's records, and where a revert of each would lead."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from project.accounts.roles import COMMAND_LINE
from project.clusters import access, terms
from project.clusters.models import Cluster
from project.kube.watch import Event
from project.notifications import endpoints
from project.notifications.models import Delivery
from project.operations.models import Operation
from project.storage.transactions import writing
from project.timeline import queries, retention, reverting
from project.timeline.models import Entry
from releases_app.helm import records
from releases_app.helm.store import ReleaseRef
from releases_app.releases.controller.mirror import Mirror
from releases_app.releases.models import Release, Revision
from releases_app.releases.service.timeline import Past, way_back
from tests.releases_app.releases.support import encode

FAILED = 'Upgrade "web" failed: no disk'
FAILED_GATE = {records.GATE_LABEL: records.FAILED_GATE, records.GATED_LABEL: "2"}


@pytest.fixture
def mirror(db, monkeypatch):
    monkeypatch.setattr(terms, "connection", SimpleNamespace(close=lambda: None))
    Cluster.objects.create(name="edge")
    return Mirror("edge", "", SimpleNamespace(term=SimpleNamespace(writing=writing), listed=lambda namespace: None))


def record(revision, status="superseded", description="Upgrade complete", labels=None, *, ago=None, uid="old"):
    at = timezone.now() - timedelta(minutes=60 - revision if ago is None else ago)
    info = {"description": description, "last_deployed": at.isoformat()}
    info["deleted"] = (at + timedelta(seconds=30)).isoformat() * (description in records.UNINSTALLED)
    metadata = {
        "namespace": "shop",
        "name": records.secret_name("web", revision),
        "uid": f"{uid}-{revision}",
        "resourceVersion": f"{uid}-{status}",
        "creationTimestamp": at.isoformat(),
        "labels": {"status": status, **(labels or {})},
    }
    return {"metadata": metadata, "data": {"release": encode({"info": info})}}


def listed(mirror, *secrets):
    mirror.listed(iter([list(secrets)]))


def entries():
    return queries.completed(Entry.objects.order_by("at", "id"))


def verbs():
    return " ".join(each.title.split()[0] for each in entries())


@pytest.mark.parametrize(
    ("history", "number", "expected"),
    [
        ([(), (), ("deployed",)], 3, "to 2"),
        ([(), ("failed", FAILED), ("deployed",)], 3, "to 1. Revision 2, the one before this change, did not succeed"),
        ([(), ("superseded", FAILED), ("failed", FAILED), ("deployed",)], 4, "to 1. Revision 3"),
        ([(), ("superseded", "", FAILED_GATE), ("superseded", "Rollback to 2"), ("deployed",)], 4, "to 1. Revision 3"),
        ([(), None, ("deployed",)], 3, "to 1. Revision 2, the one before this change, is no longer kept"),
        ([None, ("deployed",)], 2, "Helm no longer keeps the revision before it."),
        ([("failed", FAILED), ("deployed",)], 2, "No earlier revision"),
        ([("deployed",), ("failed", FAILED)], 2, "to 1"),
        ([(), ("superseded", "superseded by new release"), ("deployed", "Install complete")], 3, "uninstall"),
        ([("uninstalled", "Uninstallation complete"), ("deployed", "Rollback to 1")], 2, "uninstall"),
        ([(), (), ("deployed", "Rollback to 1 by ada")], 2, "A rollback has already brought back what revision 1 had."),
        ([(), (), ("deployed", "Rollback to 1")], 3, "to 2"),
        ([(), ("failed", FAILED), ("deployed", "Rollback to 1")], 3, "A rollback has already"),
        ([(), ("deployed", f"{records.REPAIR_OF}1")], 2, "It only corrected Helm's record"),
    ],
)
def test_the_way_back(mirror, history, number, expected):
    listed(mirror, *(record(revision, *each) for revision, each in enumerate(history, 1) if each is not None))
    entry = next(each for each in entries() if each.number == number)

    way = way_back(entry, Past.mirrored(Revision.objects.all()))

    assert entry.obstacle == way.obstacle
    assert (way.obstacle or (f"to {way.revision}. {way.warning}" if way.revision else "uninstall")).startswith(expected)


def test_a_first_look_has_earlier_failures_and_uninstalls(mirror):
    listed(mirror, record(1), record(2, "failed", FAILED), record(3, "superseded", "superseded by new release"))

    assert verbs() == "Install Upgrade Upgrade Uninstall"
    assert [(turn.health, turn.delay) for each in entries() for turn in each.turns.all()] == [("failed", 0)]


@pytest.mark.parametrize("is_watched", [True, False])
def test_a_release_that_was_replaced_unseen_was_uninstalled(mirror, is_watched):
    listed(mirror, first := record(1), second := record(2, "deployed"))
    new = record(1, "deployed", "Install complete", ago=1, uid="new")
    if is_watched:
        mirror.changed([Event("DELETED", first), Event("DELETED", second), Event("ADDED", new)])
    else:
        listed(mirror, new)

    assert (verbs(), Release.objects.get().revision) == ("Install Upgrade Uninstall Install", 1)
    assert [each.can_revert for each in entries()] == [False, False, False, True]


@pytest.mark.parametrize(("state", "by"), [("succeeded", "ada"), ("failed", "")])
def test_an_uninstall_that_is_found_late_is_put_down_to_who_finished_it(mirror, state, by):
    listed(mirror, record(1, "deployed"))
    then = timezone.now() - timedelta(minutes=30)
    Operation.objects.create(
        target="release:edge/shop/web",
        state=state,
        requested_by="ada",
        memo={"uninstalling_record": "old-1"},
        started_at=then,
        finished_at=then,
    )

    listed(mirror)

    assert (entries()[-1].by, entries()[-1].at == then) == (by, bool(by))


def test_pruned_entries_do_not_come_back(mirror, settings):
    listed(mirror, record(1, "deployed"))
    mirror.changed([Event("ADDED", second := record(2, "failed", FAILED))])
    settings.KEEP_CHANGES = 1
    retention.prune()

    mirror.changed([Event("MODIFIED", first := record(1))])
    assert verbs() == "Upgrade"

    Entry.objects.update(cluster="another", identity="another", at=timezone.now())
    listed(mirror, first, second)
    assert not Entry.objects.filter(cluster="edge").exists()


def test_a_mirror_from_before_the_timeline_is_recorded_quietly_but_for_what_is_new(mirror):
    endpoints.create(COMMAND_LINE, "curious", "http://127.0.0.1:9/a", events=["change"])
    listed(mirror, first := record(1))
    Entry.objects.all().delete()

    listed(mirror, first, record(2, "deployed"))

    assert (verbs(), [each.title for each in Delivery.objects.all()]) == (
        "Install Upgrade",
        ["Upgrade shop/web to revision 2"],
    )


def test_a_revision_from_a_slow_clock_is_still_a_later_one(mirror):
    listed(mirror, record(1), record(2, ago=5))
    mirror.changed([Event("ADDED", record(3, "deployed", ago=10))])

    assert [each.number for each in reverting.also_undone(COMMAND_LINE, Entry.objects.get(number=2))] == [3]


def test_a_diff_has_the_hooks_that_a_change_runs(mirror, monkeypatch):
    listed(mirror, secret := record(1, "deployed"))
    made = records.decode(secret)
    made.payload["hooks"] = [
        {"events": [event], "manifest": f"{{apiVersion: v1, kind: Pod, metadata: {{name: at-{event}}}}}"}
        for event in ("pre-install", "test")
    ]
    monkeypatch.setattr(ReleaseRef, "history", lambda release: [made.header])
    monkeypatch.setattr(ReleaseRef, "read", lambda release, revision: made)
    monkeypatch.setattr(access, "require_reachable", lambda cluster: None)

    queries.add_diffs(COMMAND_LINE, [entry := entries()[0]])

    assert ("+  name: at-pre-install" in entry.diff, "at-test" in entry.diff) == (True, False)


def test_a_namespace_that_is_no_longer_watched_is_not_read(mirror):
    listed(mirror, record(1, "deployed"))
    Cluster.objects.filter(name="edge").update(namespaces=["bank"])

    queries.add_diffs(COMMAND_LINE, [entry := entries()[0]])

    assert ("no longer watches" in entry.obstacle, "out of reach" in entry.diff_error) == (True, True)
