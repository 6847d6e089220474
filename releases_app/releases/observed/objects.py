"""A release's live objects as a person may see them. Only what its records name, and the pods of that, can be read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.utils.functional import cached_property

from project.clusters import access
from project.common import yaml
from project.common.errors import Invalid, NotFound, Problem
from project.common.masking import Masker
from project.common.trees import Tree, at, mappings_at
from project.kube import health
from releases_app.helm import live, store
from releases_app.helm.manifests import Rendered
from releases_app.helm.records import Damaged
from releases_app.helm.store import ReleaseRef
from releases_app.live_objects import checkup, events, live_secrets, pods
from releases_app.releases.observed import revisions, secrecy

MOST_PODS_SHOWN = 100
MOST_PODS_WITH_EVENTS = 10


@dataclass(frozen=True)
class ObjectName:
    """The last two are needed only where kind and name fit several objects."""

    kind: str
    name: str
    namespace: str = ""
    api_version: str = ""

    def __str__(self) -> str:
        return f"{self.kind[:100]} {self.name[:300]}"

    def among(self, objects: list[Rendered], release: ReleaseRef) -> Rendered:
        found = {item.identity: item for item in objects if self._fits(item)}
        if not found:
            raise NotFound(f"The release {release} has no {self}.")
        if len(found) > 1:
            places = ", ".join(f"{item.api_version} in {item.namespace}" for item in found.values())
            raise Invalid(f"The release has more than one {self}: {places}. Name its namespace or API version.")
        return found.popitem()[1]

    def _fits(self, item: Rendered) -> bool:
        is_named = (item.kind.lower(), item.name) == (self.kind.strip().lower(), self.name.strip())
        is_placed = self.namespace.strip() in ("", item.namespace)
        return is_named and is_placed and self.api_version.strip() in ("", item.api_version)


def listing(release: ReleaseRef, revision: int | None = None, *, with_hooks: bool = False) -> list[Tree]:
    """The objects of a revision, by default the newest, each with its health."""
    client, history = access.client(release.cluster), release.existing_history()
    record = release.read(history[-1].revision if revision is None else revision)
    objects = [*record.objects, *(revisions.hook_objects(record) if with_hooks else ())]
    checked, masker = checkup.health_of(client, objects), secrecy.masker_for(release, history)
    masker.learn_objects(body for each in checked for body in (each.item.body, each.live) if body)
    return [_row(each, masker) for each in checked]


def _row(checked: checkup.Checked, masker: Masker) -> Tree:
    state = {"health": checked.state, "reason": masker.text(checked.health.reason)}
    return {**checked.item.summary(), "source": checked.item.source, "is_hook": checked.item.is_hook, **state}


class Inspected:
    """One object of a release."""

    def __init__(self, release: ReleaseRef, name: ObjectName) -> None:
        self._client, self._release = access.client(release.cluster), release
        self._history = release.existing_history()
        self._objects = self._named_by_records()
        self.item = name.among(self._objects, release)
        [self._observed] = live.read(self._client, [self.item])

    @cached_property
    def its_pods(self) -> list[Tree]:
        """The most troubled first."""
        if self._observed.problem:
            raise self._observed.problem
        found = pods.pods_of(self._client, self._observed.live or {})
        return sorted(found, key=lambda pod: -health.STATES.index(health.of(pod).state))

    def describe(self) -> Tree:
        unread: list[str] = []

        def part(name: str, read: Callable[[], list[Tree]]) -> list[Tree]:
            try:
                return read()
            except Problem as problem:
                unread.append(f"Its {name} could not be read. {problem}")
                return []

        present = self._observed.live
        its_pods = part("pods", lambda: self.its_pods) if present else []
        masker = self._masker(its_pods)
        named = {"kind": self.item.kind, "metadata": {"name": self.item.name, "namespace": self.item.namespace}}
        subjects = [present or named, *(pod for pod in its_pods[:MOST_PODS_WITH_EVENTS] if pod is not present)]
        its_events = part("events", lambda: events.events_of(self._client, subjects))
        return {
            **_row(checkup.with_pods(checkup.judged(self._observed), its_pods), masker),
            "live": yaml.dump(masker.object(live_secrets.tidied(present))) if present else None,
            "may_have_pods": pods.may_have_pods(present or {}),
            "pod_count": len(its_pods),
            "pods": [_pod_row(pod, masker) for pod in its_pods[:MOST_PODS_SHOWN]],
            "events": [{**event, "message": masker.text(event["message"])} for event in its_events],
            "unread": unread,
        }

    def pod(self, name: str = "") -> Tree:
        """Unnamed, the most troubled."""
        if found := next((pod for pod in self.its_pods if name.strip() in ("", pod["metadata"]["name"])), None):
            return found
        raise NotFound(f"The {self.item.kind} {self.item.name} has no pod{f' {name[:300]}' if name else 's'}.")

    def log(self, pod: str = "", container: str = "", *, previous: bool = False, tail: int = pods.DEFAULT_TAIL) -> Tree:
        found = self.pod(pod)
        container = container.strip() or pods.containers_for_logs(found)[0]
        text, is_cut = pods.log_of(self._client, found, container, previous=previous, tail=tail)
        source = {"pod": found["metadata"]["name"], "container": container, "previous": previous}
        return {**source, "log": self._masker([found]).text(text), "truncated": is_cut}

    def _masker(self, its_pods: list[Tree]) -> Masker:
        masker = secrecy.masker_for(self._release, self._history)
        live_secrets.learn(masker, self._client, self._objects, its_pods)
        # An `env` entry may be named like a secret although the value that fills it is not.
        return masker.learn_values(*(_environments(pod) for pod in its_pods))

    def _named_by_records(self) -> list[Rendered]:
        """After a failed upgrade, the cluster holds objects of both the newest and the last deployed revision."""
        records = [self._release.read(self._history[-1].revision)]
        if (deployed := store.last_deployed(self._history)) is not self._history[-1]:
            with suppress(Damaged):
                records.insert(0, self._release.read(deployed.revision))
        return [item for record in records for item in (*revisions.hook_objects(record), *record.objects)]


def _environments(pod: Tree) -> list[Tree]:
    containers = (each for field in ("initContainers", "containers") for each in mappings_at(pod, "spec", field))
    entries = (entry for container in containers for entry in mappings_at(container, "env"))
    return [entry for entry in entries if "value" in entry]


def _pod_row(pod: Tree, masker: Masker) -> Tree:
    fields = ("initContainerStatuses", "containerStatuses")
    statuses = [status for field in fields for status in mappings_at(pod, "status", field)]
    found = health.of(pod)
    return {
        "name": pod["metadata"]["name"],
        "health": found.state,
        "reason": masker.text(found.reason),
        "containers": pods.containers_of(pod),
        "restarts": sum(status.get("restartCount", 0) for status in statuses),
        "node": at(pod, "spec", "nodeName") or "",
        "created_at": datetime.fromisoformat(pod["metadata"]["creationTimestamp"]),
    }
