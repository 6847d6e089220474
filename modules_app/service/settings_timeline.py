"""Showing and reverting the timeline's edits of the ConfigMap."""

from collections.abc import Sequence
from contextlib import suppress

from modules_app.config import journal
from modules_app.config.timeline import KIND, UNREADABLE
from modules_app.models import ConfigChange, Module
from modules_app.service import history, modules, settings
from modules_app.values.names import GLOBAL
from project.accounts.roles import Actor
from project.common.errors import Invalid, NotFound
from project.controls.changes import Change
from project.operations.planning import listed
from project.storage import keys
from project.timeline import kinds
from project.timeline.models import Entry
from project.web.authorship import HOOK
from releases_app.helm import manifests


def _diff(entry: Entry) -> str:
    sides, masker = [entry.detail["before"], entry.detail["after"]], keys.new_masker()
    sections = [value for side in sides for value in side.values() if isinstance(value, dict)]
    with suppress(NotFound):  # the module has gone, or has not come yet
        scope = modules.section(entry.subject.short_name)
        masker = history.masker_for(scope, list(ConfigChange.objects.filter(key__in=journal.keys_of(scope))))
        masker.learn_secrets(scope.secrets_in(*sections))
    masker.learn_values(*sections).learn_secrets(entry.detail["secrets"])
    return manifests.diff(*({key: masker.values(value) for key, value in side.items()} for side in sides))


def _obstacles(entries: Sequence[Entry]) -> dict[int, str]:
    named = Module.objects.filter(name__in={each.subject.short_name for each in entries}).exclude(path="")
    read = {GLOBAL: [GLOBAL]} | {each.name: journal.keys_of(each) for each in named.only("name")}
    now = journal.last_seen()

    def obstacle(entry: Entry) -> str:
        name, texts = entry.subject.short_name, entry.detail["texts"]
        if name not in read:
            return f"There is no module {name} that these settings would reach."
        if not (own := texts.keys() & read[name]):
            return f"No module reads {listed(texts)}. The keys of {name} are {listed(read[name])}."
        if UNREADABLE in entry.detail["before"].values():
            return "The settings before it could not be read."
        return "It has the earlier settings again." * all(now.get(key) == texts[key] for key in own)

    return {each.id: obstacle(each) for each in entries}


def _revert(actor: Actor, entry: Entry, asked: kinds.Asked) -> Change:
    """The keys get their whole text back, with its comments."""
    if asked.overrides or asked.force_conflicts:
        raise Invalid("A change of settings takes neither `overrides` nor `force_conflicts`.")
    name, texts = entry.subject.short_name, entry.detail["texts"]
    change = settings.changing(actor, name, texts=texts, accept_refusals=asked.accept_refusals, plan=asked.plan)
    if entry.source == HOOK:
        change.warnings = [f"The hook {entry.by} made this change, and may make it again."]
    return change


def _shares_a_key(entry: Entry, later: Entry) -> bool:
    return not entry.detail["texts"].keys().isdisjoint(later.detail["texts"])


kinds.register(kinds.Kind(KIND, "Module settings", _diff, _revert, _obstacles, (KIND,), _shares_a_key))
