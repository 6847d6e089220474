"""Asks the API server what it would refuse. Helm's own dry run stops before it sends anything."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from project.common.masking import Masker
from project.common.trees import Tree, at, digest
from project.kube import discovery
from project.kube.client import APPLY_PATCH, JSON, MERGE_PATCH, KubeClient
from project.kube.errors import ApiError
from releases_app.helm.manifests import Rendered

PARALLEL_REQUESTS = 8
MAX_MESSAGE = 1000

CONFLICT, INVALID, FORBIDDEN, UNKNOWN = "conflict", "invalid", "forbidden", "unknown"

_DRY_RUN = {"dryRun": "All", "fieldValidation": "Strict", "fieldManager": "helm"}
_NOT_FOUND = re.compile(r'"([^"]+)" not found|no (?:PriorityClass|RuntimeClass) with name (\S+) was found')


@dataclass(frozen=True)
class Finding:
    item: Rendered
    reason: str
    message: str

    def shown(self, masker: Masker) -> Tree:
        texts = {"name": masker.text(self.item.name), "message": masker.text(self.message)[:MAX_MESSAGE]}
        return {**self.item.summary(), **texts, "reason": self.reason}


@dataclass(frozen=True)
class Rehearsal:
    """Sends each object the way that Helm will, as a strict dry run."""

    client: KubeClient
    before: Sequence[Rendered]
    after: Sequence[Rendered]
    hooks: Sequence[Rendered]
    server_side: bool
    new_namespace: str = ""

    def findings(self) -> list[Finding]:
        with ThreadPoolExecutor(PARALLEL_REQUESTS) as pool:
            of_objects = pool.map(lambda item: self._try(item, is_hook=False), self.after)
            of_hooks = pool.map(lambda item: self._try(item, is_hook=True), self.hooks)
            return [finding for found in (*of_objects, *of_hooks) for finding in found]

    @cached_property
    def _old(self) -> dict[tuple[str, ...], Rendered]:
        return {item.identity: item for item in self.before}

    @cached_property
    def _new_names(self) -> set[str]:
        return {
            self.new_namespace,
            *(item.name for item in (*self.after, *self.hooks) if item.identity not in self._old),
        }

    def _try(self, item: Rendered, *, is_hook: bool) -> list[Finding]:
        conflicts: list[Finding] = []
        try:
            resource = discovery.resolve(self.client, item.kind, item.api_version)
            if is_hook or not item.name:
                self._create(resource, item)
            elif self.server_side:
                path = resource.path(item.namespace, item.name)
                try:
                    self._send("PATCH", path, item.body, APPLY_PATCH)
                except ApiError as error:
                    if error.http_status != 409 or "conflict" not in str(error):
                        raise
                    conflicts.append(Finding(item, CONFLICT, _words(error)))
                    self._send("PATCH", path, item.body, APPLY_PATCH, force="true")
            else:
                self._patch_or_create(resource, item)
        except discovery.UnknownKind as error:
            return [Finding(item, UNKNOWN, str(error))]
        except ApiError as error:
            return [*conflicts, Finding(item, self._reason(error), _words(error))]
        return conflicts

    def _patch_or_create(self, resource: discovery.Resource, item: Rendered) -> None:
        if was := self._old.get(item.identity):
            if not (patch := merge_patch(was.body, item.body)):
                return
            if at(patch, "spec", "strategy", "type") == "Recreate":  # Helm's strategic patch drops the default too
                patch["spec"]["strategy"].setdefault("rollingUpdate", None)
            try:
                self._send("PATCH", resource.path(item.namespace, item.name), patch, MERGE_PATCH)
            except ApiError as error:
                if error.http_status != 404:
                    raise
            else:
                return
        self._create(resource, item)

    def _create(self, resource: discovery.Resource, item: Rendered) -> None:
        try:
            self._send("POST", resource.path(item.namespace), item.body, JSON)
        except ApiError as error:
            if error.http_status != 409:  # that it exists is found last, when all else has passed
                raise

    def _send(self, method: str, path: str, body: Tree, content_type: str, **query: str) -> None:
        response = self.client.open(method, path, query={**_DRY_RUN, **query}, body=body, content_type=content_type)
        response.drain_conn()

    def _reason(self, error: ApiError) -> str:
        text = str(error)
        needs_newcomer = any((found[1] or found[2]) in self._new_names for found in _NOT_FOUND.finditer(text))
        is_malformed = "failed to create typed patch object" in text  # which comes as a 500
        if needs_newcomer or "does not support dry run" in text or (error.transient and not is_malformed):
            return UNKNOWN
        return FORBIDDEN if error.http_status == 403 else INVALID


def merge_patch(old: Tree, new: Tree) -> Tree:
    """Only what the chart changes, so that the rest stays as the cluster has it."""
    patch: dict[str, Any] = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            if below := merge_patch(old[key], value):
                patch[key] = below
        elif key not in old or digest(value) != digest(old[key]):
            patch[key] = value
    return patch


def _words(error: ApiError) -> str:
    return str(error).removeprefix(f"The cluster answered {error.http_status}: ")
