"""A notice of the releases that Helm keeps in ConfigMaps, which no list shows."""

from collections.abc import Iterator

from project.clusters import access
from project.clusters.models import Cluster
from project.clusters.terms import Term
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube.client import METADATA_LIST, resource_path
from project.kube.errors import ApiError, ignoring
from project.kube.watch import Event, Watch
from project.live import notices
from project.live.models import Notice
from project.operations.planning import listed

REFUSED_PAUSE_SECONDS = 3600

_SOURCE = "config-map-releases"
_SELECTOR = {"labelSelector": "owner=helm,name,version,status notin (superseded,uninstalled)"}


def watch(term: Term, namespaces: list[str]) -> None:
    with term.writing():
        Notice.objects.filter(key__startswith=_source(term.cluster.name)).delete()
    for namespace in namespaces:
        term.watch(_Listener(term, namespace).watch)


def forget_removed_clusters() -> None:
    names = Cluster.objects.values_list("name", flat=True)  # read once, and only if there is a notice
    for key in Notice.objects.filter(key__startswith=f"{_SOURCE}/").values_list("key", flat=True):
        if key.split("/")[1] not in names:
            notices.replace(key.partition("|")[0], [])


def found_in(cluster: str, namespaces: list[str]) -> list[str]:
    """As the cluster has them now, where the credentials may list ConfigMaps. No namespaces means all."""
    client, found = access.client(cluster), set[str]()
    for namespace in namespaces or [""]:
        with ignoring(403):
            found |= set(
                map(_release, client.items(resource_path("v1", "configmaps", namespace), _SELECTOR, METADATA_LIST))
            )
    return sorted(found)


def _source(cluster: str) -> str:
    return f"{_SOURCE}/{cluster}/"


class _Listener:
    def __init__(self, term: Term, namespace: str) -> None:
        self._term, self._source = term, _source(term.cluster.name) + namespace
        self._records: dict[str, str] = {}
        self._shown: list[str] = []
        self.watch = Watch(term.connect, resource_path("v1", "configmaps", namespace), _SELECTOR, self, 20)

    def listed(self, pages: Iterator[list[Tree]]) -> None:
        self._records = {item["metadata"]["uid"]: _release(item) for page in pages for item in page}
        self._show()

    def changed(self, events: list[Event]) -> None:
        for event in events:
            if event.type == "DELETED":
                self._records.pop(event.object["metadata"]["uid"], None)
            else:
                self._records[event.object["metadata"]["uid"]] = _release(event.object)
        self._show()

    def failed(self, problem: Problem) -> None:
        if isinstance(problem, ApiError) and problem.http_status == 403:  # credentials need not have this right
            self._term.ended.wait(REFUSED_PAUSE_SECONDS)

    def _show(self) -> None:
        if (names := sorted(set(self._records.values()))) == self._shown:
            return
        detail = (
            f"In the cluster {self._term.cluster.name}, Helm keeps {listed(names)} in ConfigMaps, as with "
            "HELM_DRIVER=configmap. Quarterdeck reads only Secrets, so it neither lists nor changes them."
        )
        with self._term.writing():
            condition = notices.Condition("Some releases are not shown", detail, "warning")
            notices.replace(self._source, [condition] if names else [])
        self._shown = names


def _release(record: Tree) -> str:
    return f"{record['metadata']['namespace']}/{record['metadata']['labels']['name']}"
