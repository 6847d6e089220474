"""Brings the webhook configurations and the CRDs' `spec.conversion` in line with what is desired."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from modules_app.hooks.config import MUTATING, VALIDATING
from modules_app.webhooks.catalog import TYPES
from modules_app.webhooks.desired import Desired, DesiredWebhook, pruned
from project.common.errors import Problem
from project.common.trees import Tree
from project.kube.client import METADATA_LIST, KubeClient, resource_path
from project.kube.errors import ApiError, Unreachable, ignoring
from project.live.notices import Condition
from project.storage import keys

OWNER_LABEL = "quarterdeck.io/webhooks-of"
HOOKS_ANNOTATION = "quarterdeck.io/webhook-hooks"  # the hook behind each webhook
_ADMISSION = "admissionregistration.k8s.io/v1"
_CRDS = ("apiextensions.k8s.io/v1", "customresourcedefinitions")


class Registration:
    """One pass. Each write names the version that was read, so it never overwrites a concurrent one."""

    def __init__(self, client: KubeClient, desired: Desired) -> None:
        self._client, self._desired = client, desired
        self._owner = keys.derive("webhooks.owner").hex()[:20]  # tells us from another Quarterdeck in this cluster
        self.conditions: list[Condition] = []
        self.is_unfinished = False

    def run(self) -> None:
        for family in (VALIDATING, MUTATING):
            with self._reporting(f"The {TYPES[family].lower()} webhooks are not up to date in the cluster"):
                self._configurations(family)
        for name, wish in self._desired.conversions.items():
            with self._reporting(f"The conversion webhook of {name} is not registered"):
                self._point_crd(name, wish)
        with self._reporting("Conversion webhooks without a hook cannot be looked for"):
            for name in self._ours(*_CRDS) - self._desired.conversions.keys():
                with self._reporting(f"No hook converts {name} any more"):
                    self._release_crd(name)

    @contextmanager
    def _reporting(self, title: str) -> Iterator[None]:
        try:
            yield
        except Unreachable:
            raise
        except Problem as problem:
            self.is_unfinished = True
            if not (isinstance(problem, ApiError) and problem.http_status == 409):  # only a lost race
                self.conditions.append(Condition(title, str(problem)))

    def _ours(self, api_version: str, plural: str) -> set[str]:
        query = {"labelSelector": f"{OWNER_LABEL}={self._owner}"}
        with ignoring(403):  # hooks that have no webhook of a kind need no rights to it
            found = self._client.items(resource_path(api_version, plural), query, METADATA_LIST)
            return {each["metadata"]["name"] for each in found}
        return set()

    def _configurations(self, family: str) -> None:
        kind, name = f"{TYPES[family]}WebhookConfiguration", f"{settings.WEBHOOK_CONFIGURATION_NAME}-hooks"
        wishes = {key[1]: wish for key, wish in self._desired.admission.items() if key[0] == family}
        ours = self._ours(_ADMISSION, f"{kind.lower()}s")
        if name in ours or any(wish.body for wish in wishes.values()):
            self._configuration(kind, name, wishes)
        if not self.conditions and not self._desired.is_waiting:  # under a former name, and replaced by now
            for former in ours - {name}:
                self._configuration(kind, former, {})

    def _configuration(self, kind: str, name: str, wishes: dict[str, DesiredWebhook]) -> None:
        collection = resource_path(_ADMISSION, f"{kind.lower()}s")
        path = resource_path(_ADMISSION, f"{kind.lower()}s", name=name)
        live = self._client.find(path)
        metadata: Tree = live["metadata"] if live else {"name": name}
        present = {entry["name"]: pruned(entry) for entry in (live or {}).get("webhooks") or []}
        authors = {entry: hook for entry, hook in _authors(metadata).items() if entry in present}
        unknown = self._desired.unknown_hooks
        # A hook that has not answered `--config` yet may well still want its webhooks.
        entries = {
            entry: body
            for entry, body in present.items()
            if entry in wishes or (authors[entry] in unknown if entry in authors else unknown)
        }
        for entry, wish in wishes.items():
            with self._reporting(f"The webhook {entry} of {wish.hooks[0]} is not registered as written"):
                if wish.body and wish.body != present.get(entry):
                    self._try_alone(collection, name, wish.body)
                if wish.body:
                    entries[entry], authors[entry] = wish.body, wish.hooks[0]
        if not entries:
            if metadata.get("labels", {}).get(OWNER_LABEL) == self._owner:
                self._client.delete(path, {"preconditions": {key: metadata[key] for key in ("uid", "resourceVersion")}})
            return
        written = json.dumps({entry: authors[entry] for entry in sorted(entries) if entry in authors})
        marked = {
            **metadata,
            "labels": {**metadata.get("labels", {}), OWNER_LABEL: self._owner},
            "annotations": {**metadata.get("annotations", {}), HOOKS_ANNOTATION: written},
        }
        # Mutating webhooks are called in this order, so it must not depend on which came first.
        by_hook = sorted(dict.fromkeys([*wishes, *entries]), key=lambda entry: authors.get(entry, ""))
        ordered = [entries[entry] for entry in by_hook if entry in entries]
        body = {"apiVersion": _ADMISSION, "kind": kind, "metadata": marked, "webhooks": ordered}
        if not live:
            self._client.create(collection, body)
        elif (marked, ordered) != (metadata, list(present.values())):
            self._client.replace(path, body)

    def _try_alone(self, collection: str, name: str, entry: Tree) -> None:
        """The API server refuses a whole configuration for one bad entry, which would take the others with it."""
        body = {"metadata": {"generateName": f"{name}-"}, "webhooks": [entry]}
        try:
            with self._client.translating_errors():
                self._client.open("POST", collection, query={"dryRun": "All"}, body=body).read()
        except ApiError as error:
            if error.http_status == 422:  # without the generated name, or the notice would be new at every attempt
                raise Problem(f"The cluster refuses it: {str(error).split(' is invalid: ', 1)[-1]}") from None
            if error.http_status != 403:  # rights to update one name are enough for the write itself
                raise

    def _point_crd(self, name: str, wish: DesiredWebhook) -> None:
        if not wish.body:
            return
        path = resource_path(*_CRDS, name=name)
        if not (crd := self._client.find(path)):
            raise Problem(f"The CRD does not exist yet. {', '.join(wish.hooks)} will convert it once it does.")
        labels = crd["metadata"].setdefault("labels", {})
        if (crd["spec"].get("conversion"), labels.get(OWNER_LABEL)) != (wish.body, self._owner):
            crd["spec"]["conversion"], labels[OWNER_LABEL] = wish.body, self._owner
            self._client.replace(path, crd)

    def _release_crd(self, name: str) -> None:
        path = resource_path(*_CRDS, name=name)
        if self._desired.unknown_hooks or not (crd := self._client.find(path)):
            return
        client_config = crd["spec"].get("conversion", {}).get("webhook", {}).get("clientConfig", {})
        if client_config.get("service", {}).get("path", client_config.get("url", "")).endswith(f"/{name}"):
            if len(crd["spec"]["versions"]) > 1:
                raise Problem(
                    "Its spec.conversion still names the webhook, so requests that need a conversion fail. It is "
                    "left there because with the strategy None the API server would drop the fields that differ "
                    "between versions. Bring the hook back, or change spec.conversion."
                )
            crd["spec"]["conversion"] = {"strategy": "None"}
        crd["metadata"].get("labels", {}).pop(OWNER_LABEL, None)
        self._client.replace(path, crd)


def _authors(metadata: Tree) -> dict[str, str]:
    try:
        return {name: str(hook) for name, hook in json.loads(metadata["annotations"][HOOKS_ANNOTATION]).items()}
    except (KeyError, ValueError, AttributeError):
        return {}
