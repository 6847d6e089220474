"""Watches Dogu resources and what runs them, in the default cluster."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings

from project.clusters import access, terms
from project.common.errors import Problem
from project.common.targets import Target
from project.common.trees import Tree, digest
from project.kube.client import resource_path
from project.kube.watch import Event, Watch
from project.live import feed
from project.operations import waking
from project.operations.models import Operation
from project.storage import bells
from project.storage.transactions import storable, writing
from releases_app.dogus import registry
from releases_app.dogus.controller import reconcile
from releases_app.dogus.models import BELL, TOPIC, Dogu
from releases_app.dogus.observed import records, resources
from releases_app.dogus.observed.specs import SPECS
from releases_app.resource_controller import Place, ResourceController

log = logging.getLogger(__name__)

FAILED_LISTING_SECONDS = 60.0


def watch_dogus() -> None:
    DoguController.keep_running()


def keep_versions_fresh() -> None:
    if "dogus" not in settings.CONTROLLERS or not registry.is_configured():
        return
    due: dict[tuple[int, str, str], float] = {}
    with closing(bells.listen(BELL)) as bell:
        while True:
            # A version that is asked for may have been published just now.
            due = {row: due.get(row, 0) for row in Dogu.objects.values_list("id", "full_name", "target_version")}
            for row in [row for row, when in due.items() if when <= time.monotonic()]:
                pause = settings.REPOSITORY_INTERVAL
                due[row] = time.monotonic() + (pause if _refresh(*row[:2]) else min(pause, FAILED_LISTING_SECONDS))
            bell.wait(terms.LOOK_AGAIN_SECONDS)


def _refresh(row_id: int, full_name: str) -> bool:
    """After a failure the last list stays."""
    try:
        fields: Tree = {"available_versions": registry.versions(full_name), "versions_error": ""}
    except Problem as problem:
        fields = {"versions_error": storable(str(problem))}
    with writing():
        if row := Dogu.objects.filter(id=row_id).first():
            Dogu.objects.filter(id=row_id).update(**fields)
            feed.publish(TOPIC, row.key)
    return not fields["versions_error"]


class DoguController(ResourceController):
    """Dogus depend on their neighbours, so each look reads a whole namespace."""

    topic, prefix, definitions, mirror = TOPIC, Target.dogu("", "").key.removesuffix("/"), [resources.DOGU], Dogu

    def place_of(self, namespace: str, name: str) -> Place:
        return namespace, ""

    def title(self, place: Place) -> str:
        return f"dogus in {place[0]}"

    def progress_of(self, operation: Operation) -> object:
        return operation.state, operation.holds_lanes, operation.reason, operation.error, digest(operation.memo)

    @contextmanager
    def watching(self, namespaces: list[str]) -> Iterator[None]:
        served = resources.kind(access.client(self.term.cluster.name))
        for namespace in namespaces:
            self.term.watch(Watch(self.term.connect, served.path(namespace), {}, _Resources(self, namespace)))
            for path, query in (
                (resource_path("apps/v1", "deployments", namespace), resources.LABELLED),
                (resource_path("v1", "configmaps", namespace), records.SELECTOR),
            ):
                self.term.watch(Watch(self.term.connect, path, query, self))
        yield

    def look_at(self, place: Place, events: Counter[str] | None) -> float | None:
        try:
            reconcile.look_at(self.term, access.client(self.term.cluster.name), place[0])
        finally:
            if events is not None:
                with self.term.writing():
                    waking.wake(Target.dogu(*place).key)
        return self.interval if Dogu.objects.filter(namespace=place[0]).exists() else None

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        self.changed([Event("ADDED", each) for page in pages for each in page])
        self.note_everywhere()  # all that a namespace had may have gone while the watch was down

    def changed(self, events: list[Event]) -> None:
        self.note(((event.object["metadata"]["namespace"], ""), "") for event in events)

    def failed(self, problem: Problem) -> None:
        log.debug("A watch of the dogu controller failed. %s", problem)


class _Resources:
    """Puts each spec on the timeline. A look would miss one that was replaced at once."""

    def __init__(self, controller: DoguController, namespace: str) -> None:
        self._controller, self._namespace = controller, namespace

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        found = [each for page in pages for each in page]
        SPECS.listed(self._controller.term, self._namespace, found)
        self._controller.listed(iter([found]))

    def changed(self, events: list[Event]) -> None:
        SPECS.changed(self._controller.term, events)
        self._controller.changed(events)

    def failed(self, problem: Problem) -> None:
        self._controller.failed(problem)
