"""Carries out the Kubernetes operations of a hook."""

import json
import re
import time
from collections.abc import Callable, Sequence

from modules_app.hooks import object_patches
from project.common.errors import Invalid, NotFound, OnlyObserving, Problem
from project.common.trees import Tree, digest
from project.kube import discovery, writes
from project.kube.client import JSON_PATCH, KubeClient
from project.kube.errors import ApiError
from project.processes import jq

DELETE_SECONDS = 20.0
MAX_REPORTED = 10

_POLL_SECONDS = 0.2
_PROPAGATION = {"Delete": "Foreground", "DeleteInBackground": "Background", "DeleteNonCascading": "Orphan"}
_QUOTED_VALUE = re.compile(r'(?<=Invalid value: )"(?:[^"\\]|\\.)*"')


class OperationsFailed(Problem):
    def __init__(self, failures: Sequence[tuple[Tree, Problem]], total: int) -> None:
        lines = [f"{object_patches.describe(operation)}: {_reason(error)}" for operation, error in failures]
        if len(lines) > MAX_REPORTED:
            lines[MAX_REPORTED:] = [f"{len(lines) - MAX_REPORTED} more are in the log."]
        super().__init__("\n".join([f"{len(failures)} of {total} Kubernetes operations failed.", *lines]))
        self.transient = all(error.transient for _, error in failures)


def apply(
    client: KubeClient, operations: Sequence[Tree], *, check: Callable[[], None], log: Callable[[str], None]
) -> None:
    """Takes what `object_patches.parse` gives."""
    failures = []
    for operation in operations:
        check()
        try:
            outcome = _Target(client, operation, check).carry_out()
        except OnlyObserving:
            raise
        except Problem as error:
            failures.append((operation, error))
            outcome = f"failed. {_reason(error)}"
        log(f"{object_patches.describe(operation)}: {outcome}")
    if failures:
        raise OperationsFailed(failures, len(operations))


def _reason(error: Problem) -> str:
    """The server quotes what it refuses, which for a patch is the whole patched object."""
    return _QUOTED_VALUE.sub("(not shown)", str(error))[:1000]


class _Target:
    def __init__(self, client: KubeClient, operation: Tree, check: Callable[[], None]) -> None:
        self._client, self._operation, self._check = client, operation, check
        self._verb = operation["operation"]
        self._resource = discovery.resolve(client, operation["kind"], operation["apiVersion"])
        self._path = self._resource.path(operation["namespace"], operation["name"], operation.get("subresource", ""))

    def carry_out(self) -> str:
        may_be_absent = self._verb in object_patches.DELETES or self._operation.get("ignoreMissingObject")
        if self._resource.namespaced and not self._operation["namespace"]:
            if may_be_absent:
                return f"skipped, since no {self._resource.kind} exists outside a namespace"
            raise Invalid(f"A {self._resource.kind} needs a namespace.")
        try:
            return self._write()
        except ApiError as error:
            if error.http_status != 404 or self._verb in object_patches.CREATES:
                raise
            if (part := self._operation.get("subresource")) and self._client.find(self._path.rpartition("/")[0]):
                raise NotFound(f"A {self._resource.kind} has no subresource `{part}`.") from error
            if not may_be_absent:
                raise
            return "not found"

    def _write(self) -> str:
        match self._verb:
            case "Create" | "CreateIfNotExists":
                return self._create()
            case "CreateOrUpdate":
                # A 404 here means that it was deleted between the read and the write.
                return writes.despite_conflicts(self._create_or_update, self._check, also=[404])()
            case "JQPatch":
                return writes.despite_conflicts(self._transform, self._check)()
            case "MergePatch":
                self._check()
                self._client.patch(self._path, self._operation["mergePatch"])
            case "JSONPatch":
                self._check()
                self._client.patch(self._path, self._operation["jsonPatch"], JSON_PATCH)
            case _:
                return self._delete()
        return "patched"

    def _create(self) -> str:
        body = self._operation["object"]
        self._check()
        try:
            self._client.create(self._resource.path(self._operation["namespace"]), _at_version(body, ""))
        except ApiError as error:
            if error.http_status == 409 and self._verb == "CreateIfNotExists" and self._client.find(self._path):
                return "exists already"
            raise
        return "created"

    def _create_or_update(self) -> str:
        live = self._client.find(self._path)
        return self._replace(live, self._operation["object"]) if live else self._create()

    def _transform(self) -> str:
        live = self._client.get(self._path)
        [result] = jq.apply(self._operation["jqFilter"], [json.dumps(live).encode()])
        if isinstance(result, jq.FilterError):
            raise result
        if not isinstance(result, dict) or not isinstance(result.get("metadata"), dict):
            raise Invalid("`jqFilter` must give the whole object, once.")
        return "unchanged" if digest(result) == digest(live) else self._replace(live, result)

    def _replace(self, live: Tree, body: Tree) -> str:
        version = live["metadata"].get("resourceVersion", "")
        self._check()
        written = self._client.replace(self._path, _at_version(body, version))
        return "unchanged" if written["metadata"].get("resourceVersion") == version else "updated"

    def _delete(self) -> str:
        self._check()
        answer = self._client.delete(self._path, {"propagationPolicy": _PROPAGATION[self._verb]})
        if self._verb != "Delete":
            return "deleted"
        uid = answer.get("details", {}).get("uid") if answer.get("kind") == "Status" else answer["metadata"].get("uid")
        deadline = time.monotonic() + DELETE_SECONDS
        # Its controller may make another of the same name at once.
        while (live := self._client.find(self._path)) and live["metadata"].get("uid") == uid:
            self._check()
            if time.monotonic() > deadline:
                finalizers = ", ".join(live["metadata"].get("finalizers") or ["none"])
                raise Problem(f"It still exists {DELETE_SECONDS:g} s after it was deleted. Finalizers: {finalizers}.")
            time.sleep(_POLL_SECONDS)
        return "deleted"


def _at_version(body: Tree, version: str) -> Tree:
    """An object that a hook took from a snapshot carries a version of its own."""
    return {**body, "metadata": {**body["metadata"], "resourceVersion": version}}
