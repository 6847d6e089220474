"""What a revision holds, masked unless an admin asks, and how two revisions differ."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from django.utils.functional import cached_property

from project.accounts import audit
from project.accounts.roles import Actor, Role
from project.clusters import access
from project.common.masking import Masker, boundary
from project.common.trees import Tree, at
from releases_app.helm import archives, binary, chart_tests, manifests, sides
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Record
from releases_app.helm.store import ReleaseRef
from releases_app.releases.models import Release
from releases_app.releases.observed import computed, secrecy

DEFAULT_DELETE_POLICY = "before-hook-creation"


@dataclass(frozen=True)
class Contents:
    """One revision as a person may see it."""

    release: ReleaseRef
    record: Record
    revealed: bool = False

    @classmethod
    def read(cls, actor: Actor, release: Release, revision: int | None, *, reveal: bool) -> "Contents":
        if reveal:
            actor.require(Role.ADMIN, "reveal secrets")
            audit.record(actor, "release.reveal", release.ref.key)
            boundary.open_up()
        return cls(release.ref, release.ref.read(release.revision if revision is None else revision), reveal)

    @cached_property
    def masker(self) -> Masker:
        """A value stays secret when the chart no longer puts it into a Secret."""
        return archives.side_of(self.record).teach(secrecy.masker_for(self.release, self.release.history()))

    @property
    def values(self) -> Tree:
        return self._shown(self.record.values)

    @property
    def manifest(self) -> str:
        return self.record.manifest if self.revealed else manifests.render(self.record.objects, self.masker)

    @property
    def notes(self) -> str:
        notes = self.record.info("notes")
        return notes if self.revealed else self.masker.text(notes, template=self.record.notes_template)

    @property
    def resources(self) -> list[Tree]:
        return [{**item.summary(), "source": item.source} for item in self.record.objects]

    @property
    def computed_values(self) -> Tree:
        major = 4
        with suppress(binary.HelmMissing):  # reading needs no Helm
            major = binary.find()[1]
        return self._shown(computed.values(self.record.values, self.record.defaults, major))

    @property
    def hooks(self) -> list[Tree]:
        """In the order in which Helm runs those of one event."""
        found = (_hook(hook, self) for hook in self.record.hooks)
        return sorted(found, key=lambda hook: (hook["weight"], hook["name"]))

    def _shown(self, values: Tree) -> Tree:
        return values if self.revealed else self.masker.values(values)


def hook_objects(record: Record) -> list[Rendered]:
    return [item for hook in record.hooks for item in _objects_of(hook, record)]


def compared_hooks(record: Record) -> list[Rendered]:
    return chart_tests.without_random_names(record, hook_objects(record))


def diff(release: ReleaseRef, start: int | None, end: int | None) -> Tree:
    """By default from the revision before `end` to `end`, which is by default the newest."""
    access.require_reachable(release.cluster)
    known = [header.revision for header in release.existing_history()]
    end = known[-1] if end is None else end
    start = max((revision for revision in known if revision < end), default=end) if start is None else start
    before, after = release.read(start), release.read(end)
    masker = secrecy.masker_for(release, release.history())
    compared = sides.compare(archives.side_of(before), archives.side_of(after), masker)
    return {
        "plan": replace(compared, from_revision=start),
        "summary": compared.summary,
        "changes": compared.changes,
        "values_diff": compared.values_diff,
        "from_revision": start,
        "to_revision": end,
        **chart_diff(before, after, masker),
        "hook_changes": manifests.changes(compared_hooks(before), compared_hooks(after), masker),
    }


def chart_diff(before: Record, after: Record, masker: Masker) -> Tree:
    return {
        "from_chart": _chart(before),
        "to_chart": _chart(after),
        "chart_diff": manifests.diff(*(masker.object(record.chart_metadata) for record in (before, after))),
        "defaults_diff": manifests.diff(*(masker.values(record.defaults) for record in (before, after))),
    }


def _chart(record: Record) -> str:
    return " ".join(str(record.chart_metadata.get(field) or "") for field in ("name", "version")).strip()


def _objects_of(hook: Tree, record: Record) -> list[Rendered]:
    parsed = manifests.parse(str(hook.get("manifest") or ""), record.header.namespace)
    return [replace(item, source=str(hook.get("path") or "")) for item in parsed]


def _hook(hook: Tree, contents: Contents) -> Tree:
    objects = _objects_of(hook, contents.record)
    started_at, phase = _time(at(hook, "last_run", "started_at")), str(at(hook, "last_run", "phase") or "unknown")
    run = {"phase": phase.lower(), "started_at": started_at, "finished_at": _time(at(hook, "last_run", "completed_at"))}
    return {
        "api_version": objects[0].api_version if objects else "",
        "kind": str(hook.get("kind") or ""),
        "namespace": objects[0].namespace if objects else contents.record.header.namespace,
        "name": str(hook.get("name") or ""),
        "source": str(hook.get("path") or ""),
        "events": _words(hook.get("events")),
        "weight": weight if isinstance(weight := hook.get("weight"), int) else 0,
        "delete_policies": _words(hook.get("delete_policies")) or [DEFAULT_DELETE_POLICY],
        "last_run": run if started_at else None,
        "manifest": str(hook.get("manifest") or "")
        if contents.revealed
        else manifests.render(objects, contents.masker),
    }


def _words(value: object) -> list[str]:
    return [str(word) for word in value] if isinstance(value, list) else []


def _time(value: object) -> datetime | None:
    """Helm writes an unset time as an empty string, as the year 1, or not at all."""
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(str(value))).year > 1:
            return moment.astimezone(UTC)
    return None
