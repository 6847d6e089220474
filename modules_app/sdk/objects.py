"""Kubernetes operations. They are only noted here, and carried out in order after the hook has ended."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack

from modules_app.sdk.documents import frozen, given
from project.common.trees import Tree

_DELETIONS = {"Foreground": "Delete", "Background": "DeleteInBackground", "Orphan": "DeleteNonCascading"}
_OPTIONS = {
    "namespace": "namespace",
    "api_version": "apiVersion",
    "subresource": "subresource",
    "ignore_missing": "ignoreMissingObject",
    "ignore_hook_error": "ignoreHookError",
}


class PatchOptions(TypedDict, total=False):
    namespace: str | None
    api_version: str | None
    subresource: str
    ignore_missing: bool
    ignore_hook_error: bool  # counts only for the status subresource


class Objects:
    def __init__(self) -> None:
        self.operations: list[Tree] = []

    def create(self, manifest: Tree) -> None:
        self._note("Create", object=manifest)

    def create_if_not_exists(self, manifest: Tree) -> None:
        self._note("CreateIfNotExists", object=manifest)

    def create_or_update(self, manifest: Tree) -> None:
        self._note("CreateOrUpdate", object=manifest)

    def delete(
        self,
        kind: str,
        name: str,
        *,
        namespace: str | None = None,
        api_version: str | None = None,
        propagation: Literal["Foreground", "Background", "Orphan"] = "Foreground",
    ) -> None:
        if propagation not in _DELETIONS:
            raise ValueError(f"`propagation` must be one of {', '.join(_DELETIONS)}.")
        self._note(_DELETIONS[propagation], kind=kind, name=name, namespace=namespace, apiVersion=api_version)

    def merge_patch(self, kind: str, name: str, patch: Tree, **options: Unpack[PatchOptions]) -> None:
        self._note("MergePatch", kind=kind, name=name, mergePatch=patch, **_fields(options))

    def json_patch(self, kind: str, name: str, patch: Sequence[Tree], **options: Unpack[PatchOptions]) -> None:
        self._note("JSONPatch", kind=kind, name=name, jsonPatch=patch, **_fields(options))

    def jq_patch(self, kind: str, name: str, jq_filter: str, **options: Unpack[PatchOptions]) -> None:
        self._note("JQPatch", kind=kind, name=name, jqFilter=jq_filter, **_fields(options))

    def patch_status(self, kind: str, name: str, status: Tree, **options: Unpack[PatchOptions]) -> None:
        """Merges into `.status`, even if the hook then fails, so that an object can say what went wrong."""
        options.setdefault("subresource", "status")
        options.setdefault("ignore_hook_error", True)
        self.merge_patch(kind, name, {"status": status}, **options)

    def _note(self, operation: str, **fields: Any) -> None:
        self.operations.append(frozen(given(operation=operation, **fields)))


def survives_failure(operation: Tree) -> bool:
    return bool(operation.get("ignoreHookError")) and operation.get("subresource") in ("status", "/status")


def _fields(options: PatchOptions) -> Tree:
    if unknown := options.keys() - _OPTIONS.keys():
        raise TypeError(f"`{min(unknown)}` is not an option of a patch. These are: {', '.join(_OPTIONS)}.")
    return {_OPTIONS[name]: value for name, value in options.items()}
