"""A host's live objects, events and logs as a person may see them. Only what the mirror names can be read."""

from collections.abc import Sequence
from contextlib import suppress

from django.utils.functional import cached_property

from project.clusters import access
from project.clusters.models import DEFAULT
from project.common import yaml
from project.common.errors import Conflict, Invalid, Problem
from project.common.masking import Masker
from project.common.targets import Target
from project.common.trees import Tree, mappings_at
from project.kube.client import KubeClient
from project.operations import shown_logs
from project.operations.models import Operation
from project.storage import keys
from releases_app.helm import live
from releases_app.helm.manifests import Rendered
from releases_app.installations import masking, resources
from releases_app.installations.desired.manifest import normalising
from releases_app.installations.models import Host, Installation
from releases_app.live_objects import checkup, events, live_secrets, pods


class LiveHost:
    def __init__(self, host: Host) -> None:
        self._client, self._host = access.client(DEFAULT), host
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
        text = checked.live and yaml.dump(masking.obj(self._masker, live_secrets.tidied(checked.live)))
        state = {"health": checked.state, "reason": self._masker.text(checked.health.reason)}
        return {**checked.item.summary(), **state, "live": text or None}

    @cached_property
    def _masker(self) -> Masker:
        present = [each.live for each in self._observed if each.live]
        return _masker_for(self._client, self._host.installation, present)


def _masker_for(client: KubeClient, installation: Installation, objects: Sequence[Tree]) -> Masker:
    """It fails where the templates cannot be read, rather than show what may be a secret."""
    client = client.unrestricted  # a secret from another namespace must be masked too
    templates = resources.templates(client)
    masker = masking.teach(keys.new_masker().learn_objects(objects), installation.manifest, *templates)
    # Until a rollout reaches it, a host has the secrets of an earlier manifest.
    for each in objects:
        masking.obj(masker, each)
    its_pods = [each for each in objects if each["kind"] == "Pod"]
    for container in (each for pod in its_pods for each in mappings_at(pod, "spec", "containers")):
        masker.learn_values([entry for entry in mappings_at(container, "env") if "value" in entry])
    live_secrets.learn(masker, client, _named_secrets(installation, templates), its_pods)
    return masker


def _named_secrets(installation: Installation, templates: Sequence[Tree]) -> list[Rendered]:
    """Also those that no pod mounts, such as a user's `k8s_secret_password`."""
    with suppress(Invalid):
        named = normalising.normalise(installation.manifest, templates).secret_keys
        return [Rendered({"kind": "Secret", "metadata": {"name": key.name}}, key.namespace, "") for key in named]
    return []


def _teach_for(operation: Operation, masker: Masker) -> None:
    target = Target.parse(operation.target)
    rows = Installation.objects.filter(namespace=target.namespace, name=target.name)
    masking.teach(masker, *rows.values_list("manifest", flat=True))


shown_logs.register(shown_logs.Subject(_teach_for), "installation")
