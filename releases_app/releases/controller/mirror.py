"""Keeps the release tables equal to Helm's Secrets. Only the controller writes them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from operator import attrgetter

from django.db.models import QuerySet

from project.clusters import contact, listings, terms
from project.clusters.contact import Coverage
from project.clusters.terms import Term
from project.common.errors import Problem
from project.common.targets import Target
from project.common.trees import Tree, at
from project.kube.client import METADATA_LIST, KubeClient, resource_path
from project.kube.watch import Event, Watch
from project.live import feed
from project.operations import waking
from project.storage import keys, prepared
from project.storage.prepared import one_of
from project.storage.transactions import storable
from releases_app.guards import declarations
from releases_app.guards.models import GuardSettings
from releases_app.helm import archives, records
from releases_app.releases.controller import rating, timeline
from releases_app.releases.controller.timeline import Sighting
from releases_app.releases.models import (
    DriftedObject,
    Release,
    Revision,
    Summary,
    Workload,
    WorkloadListing,
    locked_for_long,
    unattended,
)

# A record can be a megabyte, so this bounds the memory that a listing takes.
PAGE_SIZE = 100

RevisionKey = tuple[str, str, int]
Seen = tuple[Revision, Sighting]

_IDENTITY = ["cluster", "namespace", "name"]
_SUMMARY = [field.name for field in Summary._meta.fields if field.name not in _IDENTITY]
_OF_REVISION = ["uid", "resource_version", "declaration"]


@prepared.prepared
def _revisions_among(cluster: str, namespaces: set[str], names: set[str]) -> QuerySet[Revision]:
    return Revision.objects.filter(cluster=cluster, namespace__in=one_of(namespaces), name__in=one_of(names))


def watch_releases() -> None:
    terms.keep_following(_follow, attrgetter("generation", "namespaces"), _StuckAlarm().check)


def _watch(cluster: str, namespace: str, coverage: Coverage) -> Watch:
    mirror = Mirror(cluster, namespace, coverage)
    return Watch(coverage.term.connect, _path(namespace), records.SELECTORS, mirror, PAGE_SIZE)


def _path(namespace: str) -> str:
    return resource_path("v1", "secrets", namespace)


def _probe(client: KubeClient, namespace: str) -> None:
    # With the selectors, the server would read on until it found a match. They make no difference to what is allowed.
    client.get(_path(namespace), {"limit": 1}, METADATA_LIST)


def _follow(term: Term) -> None:
    _forget_unwanted(term)
    contact.keep(term, _probe, partial(_watch, term.cluster.name))


def _forget_unwanted(term: Term) -> None:
    """What was read at another address, or in a namespace that an admin has since left out."""
    cluster = term.cluster
    with term.writing():
        if not cluster.listed_at:
            tables = (Release, Revision, Workload, WorkloadListing, DriftedObject)
            deleted = [table.objects.filter(cluster=cluster).delete()[0] for table in tables]
        elif cluster.namespaces:
            rows = (Release.objects.filter(cluster=cluster), Revision.objects.filter(cluster=cluster))
            deleted = [each.exclude(namespace__in=cluster.namespaces).delete()[0] for each in rows]
        else:
            return
        if any(deleted):
            feed.publish(feed.EVERYTHING)


class _StuckAlarm:
    """A release gets stuck by the passing of time, which no watch reports to the pages that show it."""

    def __init__(self) -> None:
        self._stuck: set[str] = set()

    def check(self) -> None:
        stuck = {each.key for each in Release.objects.filter(locked_for_long() & unattended()).only(*_IDENTITY)}
        if changed := stuck ^ self._stuck:
            feed.publish(rating.TOPIC, *changed)
        self._stuck = stuck


class Mirror:
    """Of one namespace, or of all."""

    def __init__(self, cluster: str, namespace: str, coverage: Coverage) -> None:
        self._cluster, self._namespace, self._coverage = cluster, namespace, coverage
        self._revisions = Revision.objects.filter(cluster=cluster, **({"namespace": namespace} if namespace else {}))
        self._lacking: datetime | None = None  # it outlasts a listing that breaks off

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        with terms.briefly_connected():
            rows = self._revisions.values_list("namespace", "name", "revision", "uid", "resource_version", "gate")
            unseen = {row[:3]: row[3:] for row in rows}
            self._lacking = lacking = self._lacking or timeline.lacks_since(self._cluster, self._namespace)
        is_first = not unseen
        for page in listings.in_turn(pages):
            news = [
                (header, secret)
                for secret in page
                if (header := records.header(secret))
                and (
                    unseen.pop(_key(header), None) != (header.uid, header.resource_version, header.gate)
                    or (lacking and header.touched_at >= lacking)
                )
            ]
            if news:
                with listings.storing:
                    self._store({_key(each): self._row(each, secret) for each, secret in news}, is_first_look=is_first)
        self._lacking = None
        gone = sorted(unseen)  # so that a release's highest revision is the last to go
        for start in range(0, len(gone), PAGE_SIZE):
            self._store(dict.fromkeys(gone[start : start + PAGE_SIZE]))
        self._coverage.listed(self._namespace)

    def changed(self, events: list[Event]) -> None:
        latest = {_key(header): (header, event) for event in events if (header := records.header(event.object))}
        self._store(
            {
                key: None if event.type == "DELETED" else self._row(header, event.object)
                for key, (header, event) in latest.items()
            }
        )

    def failed(self, problem: Problem) -> None:
        self._coverage.failed(self._namespace, problem)

    def _row(self, header: records.Header, secret: Tree) -> Seen:
        row = Revision(
            cluster_id=self._cluster,
            namespace=header.namespace,
            name=header.name,
            revision=header.revision,
            status=header.status,
            module=header.labels.get(records.MODULE_LABEL, ""),
            repository=header.repository,
            writer=header.writer,
            stack=header.stack,
            declared=header.declared,
            gate=header.gate,
            gate_failure=storable(at(secret, "metadata", "annotations", records.GATE_CAUSE_ANNOTATION) or "", 2000),
            updated_at=header.touched_at,
            uid=header.uid,
            resource_version=header.resource_version,
        )
        try:
            record = records.decode(secret)
        except records.Damaged as damage:
            row.damage = storable(str(damage))
            return row, Sighting(header.touched_at)
        row.chart, row.chart_version, row.app_version = (
            storable(str(record.chart_metadata.get(field) or ""), 200) for field in ("name", "version", "appVersion")
        )
        row.description, row.flux = storable(_description(record), 2000), storable(record.flux, 320)
        if header.status != "superseded":
            row.workloads = rating.declared(record)
            row.declaration = storable(declarations.annotation_of(record.chart_metadata), declarations.MAX_BYTES)
        if not header.is_locked:  # a lock's age tells whether it is stuck
            row.updated_at = record.deployed_at
        return row, Sighting.of(record, secret)

    def _store(self, rows: dict[RevisionKey, Seen | None], *, is_first_look: bool = False) -> None:
        """None deletes."""
        if not rows:
            return
        with self._coverage.term.writing():
            before = self._histories(releases := {key[:2] for key in rows})
            for namespace, name, revision in (key for key, seen in rows.items() if seen is None):
                self._revisions.filter(namespace=namespace, name=name, revision=revision).delete()
            stored = [seen for seen in rows.values() if seen]
            prepared.insert((row for row, _ in stored), [*_IDENTITY, "revision"], [*_SUMMARY, *_OF_REVISION])
            untouched = (row for key, old in before.items() for row in old if (*key, row.revision) not in rows)
            gone = releases - self._summarise([*untouched, *(row for row, _ in stored)])
            erased = timeline.ended(before, stored, gone)
            for namespace, name in gone | erased.keys():
                for table in (Release, GuardSettings, DriftedObject) if (namespace, name) in gone else (DriftedObject,):
                    table.objects.filter(cluster=self._cluster, namespace=namespace, name=name).delete()
            timeline.note(before, stored, erased, is_first_look=is_first_look, lacking=self._lacking)
            rating.update(self._cluster, releases)
            targets = [Target.release(self._cluster, namespace, name).key for namespace, name in releases]
            feed.publish(rating.TOPIC, *targets)
            waking.wake(*targets)

    def _histories(self, releases: set[tuple[str, str]]) -> timeline.Histories:
        namespaces, names = zip(*releases, strict=True)
        found = defaultdict(list)
        for row in _revisions_among(self._cluster, set(namespaces), set(names)):
            found[row.namespace, row.name].append(row)
        return {key: rows for key, rows in found.items() if key in releases}

    def _summarise(self, revisions: list[Revision]) -> set[tuple[str, str]]:
        """Returns the releases that they belong to."""
        newest = {(row.namespace, row.name): row for row in sorted(revisions, key=attrgetter("revision"))}
        summaries = (
            Release(**{field.attname: getattr(row, field.attname) for field in Summary._meta.fields})
            for row in newest.values()
        )
        prepared.insert(summaries, _IDENTITY, _SUMMARY)
        return set(newest)


def _key(header: records.Header) -> RevisionKey:
    return header.namespace, header.name, header.revision


def _description(record: records.Record) -> str:
    """Helm puts a failure's message there, which may quote values."""
    description = record.info("description")
    if "fail" not in description.lower():
        return description
    masker = keys.new_masker().learn_values(record.values)
    with suppress(Problem):
        archives.side_of(record).teach(masker)
    return masker.text(description)
