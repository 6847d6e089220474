import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from project.accounts.models import User
from project.accounts.roles import COMMAND_LINE, Actor
from project.common.targets import Target
from project.kube.health import Health
from project.notifications import endpoints
from project.notifications.models import Delivery
from project.site.live import visibility
from project.site.timeline import drawing
from project.timeline import health, queries, recording, retention
from project.timeline.models import Entry, HealthTurn

pytestmark = pytest.mark.django_db

WEB = Target.release("default", "shop", "web")


def record(title, target=WEB, minutes_ago=0, kind="release", quietly=False, **fields):
    at = timezone.now() - timedelta(minutes=minutes_ago)
    recording.record(entry := recording.entry(kind, target, title, title, at=at, **fields), quietly=quietly)
    return entry


def person(role="operator", *scopes):
    (client := Client()).force_login(User.objects.create(username=f"{role}{len(scopes)}", role=role, scopes=[*scopes]))
    return client


def titles(client, query=""):
    return " ".join(each["title"] for each in client.get(f"/api/v1/changes?diffs=false&{query}").json()["items"])


@pytest.fixture
def day():
    record("old", minutes_ago=600, source="person", by="ada")
    record("far", Target.release("eu", "shop", "web"), 50, by="helm")
    record("bank", Target.release("default", "bank", "web"), 40, source="controller")
    record("rollout", Target.stack("all"), 30, "stack", source="person", by="bob", places=["eu/shop", "us/bank"])
    record("newer", WEB, 20, "of-a-newer-version", source="person", by="ada")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "newer rollout bank far old"),
        ("since=1h", "newer rollout bank far"),
        ("since=2001-01-01&until=45m", "far old"),
        ("cluster=eu", "rollout far"),
        ("namespace=bank", "rollout bank"),
        ("namespace=ban", ""),
        ("cluster=eu&namespace=bank", ""),
        ("cluster=us&namespace=bank", "rollout"),
        ("kind=stack", "rollout"),
        ("by=ada", "newer old"),
        ("by=outside", "far"),
        ("by=controller", "bank"),
        ("target=release:eu/shop/web", "far"),
        ("limit=2&offset=1", "rollout bank"),
    ],
)
def test_filters(day, query, expected):
    assert titles(person(), query) == expected


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("since=yesterday", "must be a duration such as 2h"),
        ("until=99999999999d", "must be a duration such as 2h"),
        ("since=1h&until=2h", "is later than"),
        ("kind=relaese", "module-settings, "),
        ("namespace=Shop", "lower-case letters"),
        ("snice=1h", "Unknown query parameter"),
    ],
)
def test_a_bad_filter_says_what_is_wrong(query, cause):
    client = person()
    for answer in (client.get(f"/api/v1/changes?{query}"), client.get(f"/changes?{query}")):
        assert (answer.status_code, cause in answer.text) == (422, True), answer.text


def test_a_limited_person_sees_reverts_and_hears_of_only_their_namespaces(day):
    client, theirs = person("operator", "default/shop"), Entry.objects.get(title="bank")

    assert titles(client) == "newer old"
    assert "bank" not in client.get("/changes").text
    answers = [
        client.get(path.format(theirs.id)) for path in ("/changes/{}", "/changes/{}/revert", "/api/v1/changes/{}")
    ]
    answers.append(client.post(f"/api/v1/changes/{theirs.id}/revert", {}, "application/json"))
    assert {each.status_code for each in answers} == {404}
    actor = Actor("ada", "operator", ("default/shop",))
    told = ["timeline" in visibility.visible(actor, {"timeline", key}) for key in (WEB.key, theirs.target, "module:a")]
    assert told == [True, False, False]


def test_an_entry_of_an_unknown_kind_is_listed_and_refused(day):
    client, path = person(), f"/changes/{Entry.objects.get(title='newer').id}"

    entry = client.get(f"/api/v1{path}").json()

    assert (entry["can_revert"], entry["diff_error"]) == (False, "Another version of Quarterdeck recorded it.")
    assert "This cannot be reverted" in client.get(path).text
    assert client.post(f"/api/v1{path}/revert", {}, "application/json").status_code == 409


def multiply(count):
    """Copies of one entry, a second apart, over 1,000 releases."""
    with connection.cursor() as cursor:
        cursor.execute(
            """
            WITH RECURSIVE n(i) AS (SELECT %s UNION ALL SELECT i + 1 FROM n WHERE i < %s)
            INSERT INTO timeline_entry
                (identity, kind, target, cluster, namespace, places, at, title, source, "by", detail)
            SELECT i, kind, 'release:c' || (i %% 5) || '/n' || (i %% 100) || '/r' || (i %% 1000), 'c' || (i %% 5),
                'n' || (i %% 100), '', datetime(at, -i || ' seconds'), title, source, 'p' || (i %% 20), detail
            FROM n, timeline_entry WHERE title = 'old' AND number = 1
            """,
            [Entry.objects.count(), count],
        )


def test_a_page_takes_the_same_indexed_queries_among_100_000_entries():
    record("old", number=1)
    visitors = person(), person("operator", "c1/n1", "c2/*")
    filters = ["", "since=1h", "until=1h", "cluster=c1", "namespace=n1", "kind=release", "by=p1", "by=outside"]
    filters += ["target=release:c1/n1/r1", "since=6h&cluster=c1&namespace=n1&kind=release"]

    def statements():
        with CaptureQueriesContext(connection) as captured:
            for client, query in ((client, query) for client in visitors for query in filters):
                assert titles(client, query)
                assert client.get(f"/changes?{query}").status_code == 200
        return [each["sql"] for each in captured if re.search("timeline_|releases_revision", each["sql"])]

    multiply(4000)
    few = statements()
    multiply(100_000)
    many = statements()

    assert (Entry.objects.count(), len(many)) == (100_001, len(few))
    assert len(many) <= 5 * 2 * len(visitors) * len(filters)
    with connection.cursor() as cursor:
        for sql in many:
            plan = [row[-1] for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()]
            # Only a page without any filter may walk an index from its start.
            scans = [
                step for step in plan if step.startswith("SCAN timeline") and ("WHERE" in sql or "INDEX" not in step)
            ]
            assert not scans, sql


def test_retention_goes_by_age_and_by_the_count_of_each_kind(day, settings):
    health.note({"release:eu/shop/web": Health("unhealthy")})
    record("ancient", Target.stack("all"), 91 * 24 * 60, "stack")
    settings.KEEP_CHANGES = 2
    retention.prune()
    assert titles(client := person()) == "newer rollout bank far"

    settings.KEEP_CHANGES = 1
    retention.prune()
    assert (titles(client), HealthTurn.objects.count()) == ("newer rollout bank", 0)


def test_changes_are_announced_once_and_only_to_those_who_asked():
    endpoints.create(COMMAND_LINE, "usual", "http://127.0.0.1:9/a")
    endpoints.create(COMMAND_LINE, "curious", "http://127.0.0.1:9/b", events=["change"])
    for _ in range(2):
        record("<!channel> postgres://app:hunter2x@db")
    record("at a first look", quietly=True)
    record("long ago", minutes_ago=3000)
    recording.record(*(recording.entry("release", WEB, number, f"Number {number}") for number in range(500)))

    many, one = Delivery.objects.all()
    assert {many.endpoint.name, one.endpoint.name} == {"curious"}
    assert "&lt;!channel&gt;" in one.message["text"] and "hunter2x" not in str(one.message)
    assert (many.title, many.message["count"], len(many.message["changes"])) == ("500 changes", 500, 10)


def turns(entry):
    return [each.health for each in entry.turns.all()]


def turn(*states):
    for state in states:
        HealthTurn.objects.update(at=timezone.now() - timedelta(minutes=1))
        health.note({WEB.key: Health(state)})


def test_only_trouble_and_its_end_are_turns():
    first = record("first", minutes_ago=10)
    turn("progressing", "healthy", "degraded", "unhealthy", "unknown", "unhealthy")
    second = record("second")
    turn("progressing", "healthy", "unhealthy")
    health.note({WEB.key: Health("progressing")})  # at once, so that was only a blip

    assert (turns(first), turns(second)) == (["degraded", "unhealthy"], ["healthy"])

    turn(*["unhealthy", "healthy"] * 30, "degraded")
    assert (len(turns(second)), turns(second)[-1]) == (health.TURNS_PER_ENTRY, "degraded")


def test_trouble_that_ends_in_a_blip_of_worse_trouble_has_ended():
    entry = record("first", minutes_ago=10)
    turn("degraded", "unhealthy")
    health.note({WEB.key: Health("healthy")})

    assert turns(entry) == ["degraded", "healthy"]


def test_a_change_that_is_found_late_takes_the_turns_that_followed_it():
    upgrade = record("upgrade", minutes_ago=10)
    turn("unhealthy")
    earlier, edit = record("earlier", minutes_ago=20), record("edit", minutes_ago=5, kind="drift")

    assert [turns(each) for each in (earlier, upgrade, edit)] == [[], [], ["unhealthy"]]

    HealthTurn.objects.update(at=timezone.now() - timedelta(seconds=10))
    remedy, deletion = record("remedy"), record("deletion", kind="drift")
    assert [turns(each) for each in (edit, remedy, deletion)] == [[], [], ["unhealthy"]]
    (lane,) = drawing.of(queries.completed([deletion, upgrade]), reaches_now=True).lanes
    assert lane.marks[-1][0] == lane.spells[0].x


def test_a_spell_is_drawn_from_its_turn_to_the_next_even_if_that_follows_a_change_on_another_page():
    for number in range(20):
        record("calm", Target.release("default", "shop", f"calm{number}"), 1)
    upgrade, rollback = record("upgrade", minutes_ago=100), record("rollback", minutes_ago=30)
    for entry, state, minutes in ((upgrade, "unhealthy", 25), (upgrade, "failed", 35), (rollback, "healthy", 5)):
        entry.turns.create(health=state, at=entry.at + timedelta(minutes=minutes))

    picture = drawing.of(queries.completed(Entry.objects.exclude(id=rollback.id)), reaches_now=True)

    assert (len(picture.lanes), picture.left_out, (lane := picture.lanes[-1]).target) == (12, 9, WEB)
    assert [(round(each.x), round(each.width)) for each in lane.spells] == [(26, 47), (36, 0)]
    assert round(lane.marks[0][0]) == 3
    (lane,) = drawing.of(queries.completed([rollback]), reaches_now=True).lanes
    assert [(round(each.x), round(each.width)) for each in lane.spells] == [(0, 19)]
