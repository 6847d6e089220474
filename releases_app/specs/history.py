"""Recording each spec that a watch shows, and what the timeline needs to show and revert those entries."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime

from django.db import Error
from django.db.models import QuerySet
from django.utils import timezone

from project.clusters.terms import Term
from project.common.errors import Conflict
from project.common.masking import Masker
from project.common.targets import HOME_CLUSTER, Target
from project.common.trees import Path, Tree, digest, mapping_at, same, side_by_side
from project.kube.status_fields import is_going
from project.kube.watch import Event
from project.operations.models import Operation
from project.operations.planning import listed
from project.operations.stored import Unreadable
from project.storage import keys
from project.timeline import queries, recording
from project.timeline.models import Entry
from project.web import authorship
from releases_app.helm import field_sets, manifests
from releases_app.helm.field_sets import Writer
from releases_app.specs.models import LastSeen
from releases_app.specs.saving import SavingMemo

log = logging.getLogger(__name__)

# Kubernetes names a writer after its user agent, and ours is that of the client library.
OUR_MANAGER = "OpenAPI-Generator"
SHOWN = 5  # on the page of a resource
_OPERATIONS_SEARCHED = 20


@dataclass(frozen=True)
class Step:
    """An entry's detail. A creation has no manifest before it, and a deletion none after it."""

    uid: str
    before: Tree | None
    after: Tree | None
    has_gap: bool = False  # the resource had other specs between the two, which nothing saw

    @classmethod
    def of(cls, entry: Entry) -> "Step":
        return cls(**entry.detail)

    def obstacle(self, uid: str, spec: Tree | None, *, is_going: bool) -> str:
        """Why it cannot be reverted, given the resource that has its name now. No `uid` stands for none."""
        if is_going:
            return "It is being deleted."
        if not self.after:
            return "It has been created again since." if uid else ""
        if uid != self.uid:
            return "It has been deleted and created again since." if uid else "It has been deleted since."
        if not self.before:
            return "It was changed before Quarterdeck first saw it. Delete it from its own page." * self.has_gap
        return "It has the earlier spec again." * same(self.before["spec"], spec)

    def require_revertible(self, live: Tree | None) -> None:
        uid = live["metadata"]["uid"] if live else ""
        if obstacle := self.obstacle(uid, mapping_at(live, "spec"), is_going=is_going(live)):
            raise Conflict(f"This change cannot be reverted. {obstacle}")


@dataclass(frozen=True)
class History:
    kind: str  # of its targets, and of its entries
    manifest_of: Callable[[Tree], Tree]
    masked: Callable[[Masker, Tree], Tree]
    # A title for a change from one spec to another, where there is a better one than a list of fields.
    title_of: Callable[[Tree, Tree], str] = lambda before, after: ""

    def listed(self, term: Term, namespace: str, resources: Iterable[Tree]) -> None:
        """With a complete listing of the namespace, or of all if that is empty."""
        present = {self._target(each).key: each for each in resources}
        rows = LastSeen.objects.filter(target__startswith=f"{self.kind}:").defer("manifest")
        with term.writing():
            for row in rows.filter(namespace=namespace) if namespace else rows:
                if row.target not in present:
                    self._forget(row)
        for each in present.values():
            with _failing_alone(each), term.writing():
                self._see(each, is_listed=True)

    def changed(self, term: Term, events: Iterable[Event]) -> None:
        for event in events:
            with _failing_alone(event.object), term.writing():
                row = self._see(event.object)
                if event.type == "DELETED":
                    self._forget(row)

    def recent(self, namespace: str, name: str) -> list[Entry]:
        return queries.completed(list(self._entries(namespace, name)[:SHOWN]))

    def _entries(self, namespace: str, name: str) -> QuerySet[Entry]:
        target = Target(self.kind, HOME_CLUSTER, namespace, name)
        return Entry.objects.filter(target=target.key, kind=self.kind).defer("detail")

    def diff(self, entry: Entry) -> str:
        step, masker = Step.of(entry), keys.new_masker()
        for manifest in filter(None, (step.before, step.after)):
            self.masked(masker, manifest)  # what is a secret on one side is one on the other
        sides = (each and {"spec": self.masked(masker, each)["spec"]} for each in (step.before, step.after))
        return manifests.diff(*sides)

    def obstacles(self, entries: Sequence[Entry]) -> Mapping[int, str]:
        rows = {row.target: row for row in LastSeen.objects.filter(target__in={each.target for each in entries})}
        found = {}
        for entry in Entry.objects.filter(id__in=[each.id for each in entries]).only("target", "detail"):
            row = rows.get(entry.target) or LastSeen()
            if obstacle := Step.of(entry).obstacle(row.uid, row.manifest.get("spec"), is_going=row.is_going):
                found[entry.id] = obstacle
        return found

    def overlaps(self, entry: Entry, later: Entry) -> bool:
        return Step.of(entry).uid == Step.of(later).uid

    def _target(self, resource: Tree) -> Target:
        return Target(self.kind, HOME_CLUSTER, resource["metadata"]["namespace"], resource["metadata"]["name"])

    def _see(self, resource: Tree, *, is_listed: bool = False) -> LastSeen:
        target, metadata, manifest = self._target(resource), resource["metadata"], self.manifest_of(resource)
        row = LastSeen.objects.filter(target=target.key).first()
        if row and row.uid != metadata["uid"]:
            self._forget(row)
            row = None
        generation = metadata.get("generation", 0) - is_going(resource)  # a deletion counts as a generation too
        if not row:
            row = LastSeen(target=target.key, namespace=target.namespace, uid=metadata["uid"])
            step = Step(row.uid, None, manifest, has_gap=generation > 1)
            recording.record(self._creation(resource, step), quietly=is_listed)
        elif not same(row.manifest["spec"], manifest["spec"]):
            step = Step(row.uid, row.manifest, manifest, has_gap=generation > row.generation + 1)
            recording.record(self._edit(resource, step, generation))
        elif (row.generation, row.manifest, row.is_going) == (generation, manifest, is_going(resource)):
            return row
        row.generation, row.manifest = generation, manifest
        if is_going(resource) and not row.is_going:
            row.is_going = True
            recording.record(self._deletion(row))
        row.save()
        return row

    def _forget(self, row: LastSeen) -> None:
        if not row.is_going:
            recording.record(self._deletion(row))
        row.delete()

    def _creation(self, resource: Tree, step: Step) -> Entry:
        writer = Writer() if step.has_gap else field_sets.last_writer(resource, [("spec",)])
        writer = replace(writer, at=datetime.fromisoformat(resource["metadata"]["creationTimestamp"]))
        title = "Created, and changed before it was first seen" if step.has_gap else "Created"
        return self._entry(self._target(resource), step, 1, title, writer)

    def _edit(self, resource: Tree, step: Step, generation: int) -> Entry:
        assert step.before
        assert step.after
        before, after = step.before["spec"], step.after["spec"]
        # A list counts as one value, whose owner is also that of what was taken out of it.
        writer = field_sets.last_writer(resource, [("spec", *path) for path in _changed(before, after, dict)])
        masked = (self.masked(keys.new_masker(), each)["spec"] for each in (step.before, step.after))
        fields = listed(dict.fromkeys(".".join(path) for path in _changed(*masked, dict, list)))
        title = self.title_of(before, after) or f"Changed {fields or 'its spec'}"
        title += " (in several edits)" * step.has_gap
        return self._entry(self._target(resource), step, generation, title, writer)

    def _deletion(self, row: LastSeen) -> Entry:
        return self._entry(Target.parse(row.target), Step(row.uid, row.manifest, None), None, "Deleted", Writer())

    def _entry(self, target: Target, step: Step, generation: int | None, title: str, writer: Writer) -> Entry:
        operation = None if step.has_gap else self._requested(target, step, generation, writer)
        # Then it may have been Quarterdeck as well, in an operation that cannot be told or is no longer kept.
        is_unknown = writer.manager == OUR_MANAGER or (step.has_gap and not writer.manager)
        # A clock that differs must not put it before the change that it followed.
        latest = self._entries(target.namespace, target.name).values_list("at", flat=True)[:1]
        return recording.entry(
            self.kind,
            target,
            # `LastSeen` tells whether it was seen before. A restored cluster can come to the same generation again.
            [step.uid, generation, timezone.now().isoformat()],
            title,
            at=max([writer.moment, *latest]),
            source=authorship.PERSON if operation else authorship.UNKNOWN if is_unknown else authorship.OUTSIDE,
            by=operation.requested_by if operation else "" if writer.manager == OUR_MANAGER else writer.manager,
            operation_id=operation.id if operation else None,
            number=generation,
            detail=vars(step),
        )

    def _requested(self, target: Target, step: Step, generation: int | None, writer: Writer) -> Operation | None:
        """The operation that announced this write, and that no other entry is put down to."""
        if writer.manager not in ("", OUR_MANAGER):
            return None
        asked = Operation.objects.filter(target=target.key).exclude(requested_by="").defer("request", "plan")
        for operation in asked[:_OPERATIONS_SEARCHED]:
            with suppress(Unreadable):
                if not (save := SavingMemo.read(operation.memo).saves) or save.uid != step.uid * bool(step.before):
                    continue
                if step.after:  # which the API server may have given defaults
                    is_its = save.spec == digest(step.after["spec"]) or (save.spec and not operation.is_finished)
                    is_its = is_its and save.generation + 1 == generation
                else:
                    is_its = not save.spec
                if is_its and not Entry.objects.filter(target=target.key, operation_id=operation.id).exists():
                    return operation
        return None


@contextmanager
def _failing_alone(resource: Tree) -> Iterator[None]:
    """One odd resource must not stop the watch of all. After trouble with the database, the watch lists again."""
    try:
        yield
    except Error:
        raise
    except Exception:
        log.exception("The spec of %s was not put on the timeline", resource["metadata"]["name"])


def _changed(before: Tree, after: Tree, *opened: type) -> list[Path]:
    pairs = side_by_side(before, after, lambda old, new: type(old) is type(new) and isinstance(old, opened))
    return sorted(path for path, old, new in pairs if not same(old, new))
