"""A host's live objects, events and logs as a person may see them. Only what the mirror names can be read."""

from django.utils.functional import cached_property

from project.clusters.models import DEFAULT
from project.common import yaml
from project.common.errors import Conflict, Problem
from project.common.masking import Masker
from project.common.trees import Tree
from releases_app.helm import live
from releases_app.helm.manifests import Rendered
from releases_app.hosts import masking, queries_secrecy
from releases_app.hosts.models import Host
from releases_app.inspection import checkup, events, objects, pods, secrecy


class LiveHost:
    def __init__(self, host: Host) -> None:
        self._client, self._host = objects.reach(DEFAULT), host
        named = [("v1", "Pod", host.pod), *((each["api_version"], each["kind"], each["name"]) for each in host.owned)]
        self._observed = live.read(self._client, (self._stub(*each) for each in dict.fromkeys(named)))

    def describe(self) -> Tree:
        checked = [checkup.judged(each) for each in self._observed]
        its_events, unread = [], []
        try:
            its_events = events.events_of(self._client, [each.live or each.item.body for each in checked])
        except Problem as problem:
            unread.append(f"Its events could not be read. {problem}")
        return {
            "objects": [self._row(each) for each in checked],
            "events": [{**event, "message": self._masker.text(event["message"])} for event in its_events],
            "unread": unread,
        }

    def containers(self) -> list[str]:
        return pods.containers_for_logs(self._pod())

    def log(self, container: str = "", *, previous: bool = False, tail: int = pods.DEFAULT_TAIL) -> Tree:
        container = container.strip() or self.containers()[0]
        text, is_cut = pods.log_of(self._client, self._pod(), container, previous=previous, tail=tail)
        source = {"pod": self._host.pod, "container": container, "previous": previous}
        return {**source, "log": self._masker.text(text), "truncated": is_cut}

    def _pod(self) -> Tree:
        observed = self._observed[0]
        if not observed.live:
            raise observed.problem or Conflict(f"The host has no pod now. Its log begins when {self._host.pod} starts.")
        return observed.live

    def _stub(self, api_version: str, kind: str, name: str) -> Rendered:
        namespace = self._host.installation.namespace
        body = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}}
        return Rendered(body, namespace, "")

    def _row(self, checked: checkup.Checked) -> Tree:
        shown = checked.live and yaml.dump(masking.obj(self._masker, secrecy.tidied(checked.live)))
        state = {"health": checked.state, "reason": self._masker.text(checked.health.reason)}
        return {**checked.item.summary(), **state, "live": shown or None}

    @cached_property
    def _masker(self) -> Masker:
        present = [each.live for each in self._observed if each.live]
        return queries_secrecy.masker_for(self._client, self._host.installation, present)
