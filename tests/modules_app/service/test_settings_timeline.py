import pytest

from modules_app.config import journal
from modules_app.models import Module
from project.accounts.roles import COMMAND_LINE
from project.timeline import queries, reverting
from project.timeline.models import Entry


@pytest.fixture(autouse=True)
def module(db):
    return Module.objects.create(name="web-shop", order=1, path="010-web-shop")


def see(*states):
    for data in states:
        journal.record("ns/config", {"data": data})
    queries.add_diffs(COMMAND_LINE, entries := queries.completed(Entry.objects.order_by("id")))
    return entries


def test_an_edit_has_one_entry_for_each_module_and_author():
    see({"webShop": "size: 1"})
    journal.intend(journal.Author("person", "ann", None), {"webShop": "size: 2", "webShopEnabled": "true"})
    both = {"webShop": "size: 2", "webShopEnabled": "true", "global": "zone: eu", "newOneEnabled": "true"}

    entries = see(both, both | {"webShopEnabled": "false"}, both | {"webShopEnabled": "false", "global": "zone: eu #"})

    assert sorted((each.target, each.title, each.by, each.can_revert) for each in entries) == [
        ("global", "Change the global settings", "", True),
        ("module:new-one", "Enable new-one", "", False),
        ("module:web-shop", "Change the settings of web-shop", "ann", True),
        ("module:web-shop", "Disable web-shop", "", True),
    ]


def test_a_revert_undoes_only_the_later_edits_of_its_own_keys():
    states = ({"webShop": "size: 1"}, {"webShop": "size: 2"}, {"webShop": "size: 2", "webShopEnabled": "true"})
    first, _, third = see(*states, {"webShop": "size: 3", "webShopEnabled": "true"})

    assert reverting.also_undone(COMMAND_LINE, first) == [third]


def test_a_revert_that_would_change_nothing_is_not_offered():
    entries = see({}, {"webShop": "size: 1"}, {}, {"web-shop": "size: 1"})

    assert [each.obstacle[:34] for each in entries] == [
        "It has the earlier settings again.",
        "",
        "No module reads web-shop. The keys",
    ]


def test_replaced_secrets_and_unreadable_text_stay_hidden():
    see({"webShop": "{phrase: open-sesame, password: first-password}"})
    see({"webShop": "{phrase: open-sesame, password: second-password, size: 1}"})
    Module.objects.update(met_in_secrets=["open-sesame"])
    see({"webShop": "{phrase: plain}"})
    Module.objects.update(met_in_secrets=[])

    entries = see({"webShop": "password: [third-password"}, {"webShop": "size: 2"})

    assert "+  size: 1" in entries[0].diff
    assert not any(secret in each.diff for each in entries for secret in ("open-sesame", "-password"))
    assert [each.obstacle for each in entries] == ["", "", "", "The settings before it could not be read."]
    assert "third-password" not in str([each.detail for each in entries])
