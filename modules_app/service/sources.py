"""Reading module sources and changing their versions, for pages, the API and the timeline alike."""

import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

from modules_app.config import places
from modules_app.models import Module
from modules_app.operations import change_version
from modules_app.operations.requests import VersionRequest
from modules_app.plan import source_version
from modules_app.sources import differences, loading, pins, remote, setting, trees
from modules_app.sources.pins import History, Pin
from modules_app.sources.setting import Source
from project.accounts.roles import Actor, Role
from project.common.errors import Conflict, Invalid, Problem, StalePlan
from project.controls.changes import Change, PlannedChange
from project.operations import kinds, previews
from project.operations.lanes import EXCLUSIVE
from project.operations.planning import Plan
from project.storage import keys
from project.timeline import kinds as timeline
from project.timeline.models import Entry
from releases_app.plans import clearance
from releases_app.releases import desired

MAX_LISTED = 200
_LANE = "module-sources"  # one for all, since each plan rests on the others' modules


@dataclass(frozen=True)
class Offer:
    version: str
    kind: str
    revision: str
    installed: bool
    moved: bool


@dataclass
class Overview:
    source: Source
    history: History
    available: Sequence[Offer] = ()
    error: str = ""  # why none is

    @property
    def installed(self) -> Pin | None:
        return next(iter(self.history), None)

    @property
    def previous(self) -> Pin | None:
        return pins.previous(self.history)

    @cached_property
    def modules(self) -> list[Module]:
        return list(Module.objects.of_source(self.source.name).listed())


def listed() -> list[Overview]:
    """From the database alone."""
    return [get(name) for name in setting.every()]


def get(name: str) -> Overview:
    return Overview(setting.named(name), pins.loaded(name))


def with_available(overviews: Sequence[Overview]) -> list[Overview]:
    """Asks the sources now, side by side."""
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(_asked, overviews))


def _asked(overview: Overview) -> Overview:
    source, current, offers = overview.source, overview.installed, []
    try:
        versions = trees.available(source)[:MAX_LISTED]
        # A registry lists only names, and the installed one may stand for something else by now.
        versions = [
            trees.resolve(source, each.name) if current and each.name == current.version and not each.revision else each
            for each in versions
        ]
    except Problem as problem:
        return replace(overview, error=str(problem))
    for each in versions:
        earlier = next((pin for pin in overview.history if (pin.version, pin.kind) == (each.name, each.kind)), None)
        is_same = bool(earlier) and each.revision in ("", earlier and earlier.revision)
        is_moved = bool(earlier) and not is_same and each.kind == remote.TAG
        offers.append(Offer(each.name, each.kind, each.revision, is_same and earlier == current, is_moved))
    return replace(overview, available=offers)


class VersionChange(PlannedChange[VersionRequest]):
    def require_possible(self, plan: Plan) -> None:
        clearance.require_accepted(plan.refusals, self.request.accept_refusals, "The running version stays.")


def upgrading(
    actor: Actor,
    name: str,
    version: str | None = None,
    plan: uuid.UUID | None = None,
    accept_refusals: Sequence[str] | None = None,
) -> Change:
    source, installed = _begin(actor, name)
    if not (named := previews.find(plan, source.target, change_version.UPGRADE) if plan else None):
        if version is None:
            raise Invalid("Name a `version`: a tag, a branch, a commit or a digest.")
        pin, remarks = trees.choose(source, version, installed[name])
        return _change(actor, change_version.UPGRADE, source, pin, installed, None, accept_refusals, remarks)
    _require_named(pin := named.request.pin, version)
    _require_unmoved(source, pin)
    return _change(actor, change_version.UPGRADE, source, pin, installed, named, accept_refusals)


def rolling_back(
    actor: Actor,
    name: str,
    version: str | None = None,
    plan: uuid.UUID | None = None,
    accept_refusals: Sequence[str] | None = None,
    *,
    to: Pin | None = None,
) -> Change:
    """To a version that was installed before, as it was then. It asks the source only for files that are not kept."""
    source, installed = _begin(actor, name)
    if named := previews.find(plan, source.target, change_version.ROLLBACK) if plan else None:
        _require_named(pin := named.request.pin, to.digest if to else version)
    else:
        pin = to or _earlier(name, installed[name], version)
    return _change(actor, change_version.ROLLBACK, source, pin, installed, named, accept_refusals)


def _begin(actor: Actor, name: str) -> tuple[Source, dict[str, History]]:
    actor.require(Role.ADMIN, "choose a version of a module source")
    source = setting.named(name)
    if not places.is_configured():
        raise Conflict("ADDON_OPERATOR_NAMESPACE is not set, so no module is run.")
    return source, source_version.histories(pins.read())


def _is_called(pin: Pin, version: str) -> bool:
    is_revision = len(version) >= 7 and pin.revision.startswith(version.lower())
    return is_revision or version in (pin.version, pin.digest, f"refs/tags/{pin.version}", f"refs/heads/{pin.version}")


def _earlier(name: str, history: History, version: str | None) -> Pin:
    if version is None:
        if not (pin := pins.previous(history)):
            raise Conflict(f"The source {name} has had no earlier version.")
        return pin
    version = remote.checked(version)
    # A branch may have been installed several times, and the one in force is not the way back.
    called = sorted((each for each in history if _is_called(each, version)), key=lambda it: it.is_same(history[0]))
    if not called:
        raise remote.UnknownVersion(f"{version} of {name} has not been installed before. Upgrade to it instead.")
    return called[0]


def _require_named(pin: Pin, version: str | None) -> None:
    if version is not None and not _is_called(pin, version.strip()):
        raise StalePlan(f"The plan is stale: it was previewed for {pin.label}. Preview again.")


def _require_unmoved(source: Source, pin: Pin) -> None:
    """A branch is meant to move on, and its plan is for the commit that it showed."""
    try:
        now = trees.resolve(source, pin.version).revision if pin.kind == remote.TAG else pin.revision
    except Problem:  # the files that were previewed are kept
        return
    if now != pin.revision:
        raise StalePlan(f"The plan is stale: the tag {pin.version} has moved since the preview. Preview again.")


def _change(
    actor: Actor,
    kind: kinds.Kind,
    source: Source,
    pin: Pin,
    installed: dict[str, History],
    named: previews.Kept[VersionRequest] | None,
    accept_refusals: Sequence[str] | None,
    remarks: Sequence[str] = (),
) -> Change:
    accepted, pin = desired.accepted(accept_refusals), pin.model_copy(update={"by": "", "at": None, "operation": ""})
    plan, removals = source_version.of(source, pin, installed, keys.new_masker())
    plan.notes += remarks
    request = named.request if named else VersionRequest(source=source.name, pin=pin, plan=plan.shown())
    if not named:  # what goes, and where "back" is, was worked out from these
        always = {source_version.VERSIONS: plan.inputs[source_version.VERSIONS]}
        request = request.but(shown_removals=removals).bound_to(always)
    verb = "Roll back" if kind is change_version.ROLLBACK else "Upgrade" if installed[source.name] else "Install"
    return VersionChange(
        actor,
        kind,
        source.target,
        f"{verb} module source {source.name} {'at' if verb == 'Install' else 'to'} {pin.label}",
        request.but(accept_refusals=accepted),
        plan,
        named=named,
        lanes={_LANE: EXCLUSIVE},
        audited=f"Its files have the digest {pin.digest}.",
    )


def _sides(entry: Entry) -> tuple[Pin | None, Pin]:
    after, *before = (Pin.model_validate(each) for each in entry.detail["pins"])
    return next(iter(before), None), after


def _diff(entry: Entry) -> str:
    (before, after), name = _sides(entry), entry.subject.name
    sides = (("-", before), ("+", after))
    lines = [f"{sign}{key}: {getattr(pin, key)}" for key in ("version", "revision") for sign, pin in sides if pin]
    old, new = (trees.entries_of(name, pin.digest) if pin else {} for pin in (before, after))
    if old is None or new is None:
        return "\n".join([*lines, "@@ The files are no longer kept @@"])
    for each in differences.between(old, new, keys.new_masker()):
        lines += filter(None, [f"@@ {each.path}: {each.action}d @@", each.diff])
    return "\n".join(lines)


def _revert(actor: Actor, entry: Entry, asked: timeline.Asked) -> Change:
    actor.require(Role.ADMIN, "choose a version of a module source")
    if why := _obstacles([entry]).get(entry.id):
        raise Conflict(why)
    change = rolling_back(actor, entry.subject.name, None, asked.plan, asked.accept_refusals, to=_sides(entry)[0])
    return replace(change, asks_about_losses=asked.ask_about_losses)


def _obstacles(entries: Sequence[Entry]) -> Mapping[int, str]:
    installed, found = pins.all_loaded(), {}
    for entry in entries:
        before, name = _sides(entry)[0], entry.subject.name
        if name not in setting.every():
            found[entry.id] = f"{setting.VARIABLE} no longer names the source."
        elif not before:
            found[entry.id] = "It was the source's first version. Disable its modules instead."
        elif any(pin.digest == before.digest for pin in installed.get(name, [])[:1]):
            found[entry.id] = f"The files of {before.label} are installed already."
    return found


timeline.register(
    timeline.Kind(
        loading.TIMELINE_KIND,
        "Module versions",
        _diff,
        _revert,
        _obstacles,
        (loading.TIMELINE_KIND,),
        is_offered_to=lambda actor: actor.is_admin,
    )
)
