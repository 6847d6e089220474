"""What listings and events make of a resource's history, and who may revert it."""

from types import SimpleNamespace

import pytest

from project.accounts.roles import Actor, Role
from project.common.errors import Forbidden
from project.kube.watch import Event
from project.storage.transactions import writing
from project.timeline import queries, reverting
from project.timeline.kinds import Asked
from project.timeline.models import Entry
from releases_app.dogus.observed.specs import SPECS as DOGUS
from releases_app.installations.observed.specs import SPECS as INSTALLATIONS
from releases_app.specs.history import OUR_MANAGER

pytestmark = pytest.mark.usefixtures("db")
TERM = SimpleNamespace(writing=writing)


def resource(generation, uid="one", namespace="shop", **spec):
    metadata = {"namespace": namespace, "name": "db", "uid": uid, "generation": generation}
    return {"metadata": {**metadata, "creationTimestamp": "2024-01-01T00:00:00Z"}, "spec": spec}


def shown():
    return [(each.title, each.obstacle) for each in queries.completed(Entry.objects.order_by("at", "id"))]


def test_a_listing_adds_only_what_happened_while_nothing_watched():
    for each in (resource(3, size=1), resource(3, size=1), resource(6, size=2), resource(7, size=1)):
        DOGUS.listed(TERM, "shop", [each])
    DOGUS.listed(TERM, "other", [])
    INSTALLATIONS.listed(TERM, "", [])

    assert shown() == [
        (
            "Created, and changed before it was first seen",
            "It was changed before Quarterdeck first saw it. Delete it from its own page.",
        ),
        ("Changed size (in several edits)", "It has the earlier spec again."),
        ("Changed size", ""),
    ]


def test_a_restored_cluster_may_come_to_the_same_spec_again():
    for each in (resource(1, size=1), resource(2, size=2), resource(1, size=1), resource(2, size=2)):
        DOGUS.listed(TERM, "", [each])
    assert [title for title, _ in shown()] == ["Created", *["Changed size"] * 3]


@pytest.mark.parametrize(("manager", "source"), [("kubectl", "outside"), (OUR_MANAGER, "unknown")])
def test_what_may_have_been_written_by_quarterdeck_is_not_put_down_to_someone_outside(manager, source):
    (first := resource(1, size=1))["metadata"]["managedFields"] = [{"manager": manager, "fieldsV1": {"f:spec": {}}}]
    DOGUS.listed(TERM, "", [first])
    assert Entry.objects.get().source == source


def test_a_resource_of_the_same_name_is_another_one():
    DOGUS.listed(TERM, "", [resource(1, size=1)])
    DOGUS.listed(TERM, "", [resource(1, "two", size=2)])
    assert shown() == [
        ("Created", "It has been deleted and created again since."),
        ("Deleted", "It has been created again since."),
        ("Created", ""),
    ]


def test_pruned_entries_do_not_come_back_and_the_next_change_can_be_reverted():
    DOGUS.listed(TERM, "", [resource(1, size=1)])
    Entry.objects.all().delete()
    DOGUS.listed(TERM, "", [resource(1, size=1)])
    DOGUS.changed(TERM, [Event("MODIFIED", resource(2, size=2))])
    assert shown() == [("Changed size", "")]
    assert "-  size: 1\n+  size: 2" in DOGUS.diff(Entry.objects.get())


@pytest.mark.parametrize("history", [DOGUS, INSTALLATIONS], ids=lambda each: each.kind)
@pytest.mark.parametrize("actor", [Actor("ada", Role.OPERATOR, ("default/shop",)), Actor("ci", Role.PLANNER)])
def test_a_revert_takes_an_operator_without_a_limit(history, actor):
    history.listed(TERM, "", [resource(1, size=1)])
    with pytest.raises(Forbidden):
        reverting.reverting(actor, Entry.objects.get().id, Asked())
