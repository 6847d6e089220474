"""Keeps the release tables equal to Helm's Secrets. Only the controller writes them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from django.db import close_old_connections

from project.clusters import access, status
from project.clusters.models import DEFAULT
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube.watch import Event, Watch
from project.live import feed
from project.operations import service as operations
from project.storage import keys
from project.storage.transactions import storable, writing
from releases_app.helm import records
from releases_app.helm.plans import Side
from releases_app.releases.models import Release, Revision, Summary

TOPIC = "releases"
# A record can be a megabyte, so this bounds the memory that a listing takes.
PAGE_SIZE = 100

RevisionKey = tuple[str, str, int]

_IDENTITY = ["cluster", "namespace", "name"]
_SUMMARY = [field.name for field in Summary._meta.fields if field.name not in _IDENTITY]


def watch_releases() -> None:
    watch_for(DEFAULT).run()


def watch_for(cluster: str) -> Watch:
    connect = partial(access.client, cluster, fresh=True)
    return Watch(connect, "/api/v1/secrets", records.SELECTORS, Mirror(cluster), PAGE_SIZE)


class Mirror:
    def __init__(self, cluster: str) -> None:
        self._cluster = cluster
        self._revisions = Revision.objects.filter(cluster=cluster)

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        rows = self._revisions.values_list("namespace", "name", "revision", "uid", "resource_version")
        unseen = {row[:3]: row[3:] for row in rows}
        for page in pages:
            self._store(
                {
                    _key(header): self._row(header, secret)
                    for secret in page
                    if (header := records.header(secret))
                    and unseen.pop(_key(header), None) != (header.uid, header.resource_version)
                }
            )
        gone = list(unseen)
        for start in range(0, len(gone), PAGE_SIZE):
            self._store(dict.fromkeys(gone[start : start + PAGE_SIZE]))
        client = access.client(self._cluster)
        status.reached(self._cluster, client.server, client.get("/version").get("gitVersion", ""))

    def changed(self, events: list[Event]) -> None:
        latest = {_key(header): (header, event) for event in events if (header := records.header(event.object))}
        self._store(
            {
                key: None if event.type == "DELETED" else self._row(header, event.object)
                for key, (header, event) in latest.items()
            }
        )

    def failed(self, problem: Problem) -> None:
        close_old_connections()
        status.lost(self._cluster, problem)

    def _row(self, header: records.Header, secret: Tree) -> Revision:
        row = Revision(
            cluster_id=self._cluster,
            namespace=header.namespace,
            name=header.name,
            revision=header.revision,
            status=header.status,
            module=header.labels.get(records.MODULE_LABEL, ""),
            repository=header.repository,
            writer=header.writer,
            updated_at=header.touched_at,
            uid=header.uid,
            resource_version=header.resource_version,
        )
        try:
            record = records.decode(secret)
        except records.Damaged as damage:
            row.damage = storable(str(damage))
            return row
        row.chart, row.chart_version, row.app_version = (
            storable(str(record.chart_metadata.get(field) or ""), 200) for field in ("name", "version", "appVersion")
        )
        row.description, row.flux = storable(_description(record), 2000), storable(record.flux, 320)
        if not header.is_locked:  # a lock's age tells whether it is stuck
            row.updated_at = record.deployed_at
        return row

    def _store(self, rows: dict[RevisionKey, Revision | None]) -> None:
        """None deletes."""
        if not rows:
            return
        with writing():
            for (namespace, name, revision), row in rows.items():
                if row is None:
                    self._revisions.filter(namespace=namespace, name=name, revision=revision).delete()
            Revision.objects.bulk_create(
                filter(None, rows.values()),
                update_conflicts=True,
                unique_fields=[*_IDENTITY, "revision"],
                update_fields=[*_SUMMARY, "uid", "resource_version"],
            )
            releases = {key[:2] for key in rows}
            self._summarise(releases)
            targets = [f"release:{self._cluster}/{namespace}/{name}" for namespace, name in releases]
            feed.publish(TOPIC, *targets)
            operations.wake(lanes__has_any_keys=targets)

    def _summarise(self, releases: set[tuple[str, str]]) -> None:
        namespaces, names = zip(*releases, strict=True)
        candidates: Iterable[Revision] = self._revisions.filter(namespace__in=set(namespaces), name__in=set(names))
        newest: dict[tuple[str, str], Revision] = {}
        for row in candidates:
            newest.setdefault((row.namespace, row.name), row)
        for namespace, name in releases - newest.keys():
            Release.objects.filter(cluster=self._cluster, namespace=namespace, name=name).delete()
        Release.objects.bulk_create(
            (
                Release(**{field.attname: getattr(row, field.attname) for field in Summary._meta.fields})
                for key, row in newest.items()
                if key in releases
            ),
            update_conflicts=True,
            unique_fields=_IDENTITY,
            update_fields=_SUMMARY,
        )


def _key(header: records.Header) -> RevisionKey:
    return header.namespace, header.name, header.revision


def _description(record: records.Record) -> str:
    """Helm puts a failure's message there, which may quote values."""
    description = record.info("description")
    if "fail" not in description.lower():
        return description
    masker = keys.new_masker().learn_values(record.values)
    with suppress(Problem):
        Side.of(record).teach(masker)
    return masker.text(description)
