"""The request that a webhook hook is asked about, and its answer."""

import base64
import copy
import json
from collections.abc import Sequence

import jsonpatch

from modules_app.sdk.documents import frozen, given, listed
from modules_app.sdk.events import Event
from project.common.trees import Tree


class AdmissionReview:
    def __init__(self, event: Event) -> None:
        self.request: Tree = event.review.get("request") or {}
        self.operation: str = self.request.get("operation", "")
        self.object: Tree = copy.deepcopy(self.request.get("object") or {})  # empty for a DELETE
        self.old_object: Tree = self.request.get("oldObject") or {}
        self.response: Tree | None = None
        self._mutating = event.type == "Mutating"

    def allow(self, *, changed: Tree | None = None, warnings: Sequence[str] = ()) -> None:
        """`changed` is the object as it should be stored. It may be `self.object`, edited in place."""
        patch = None
        if changed is not None:
            if not self._mutating:
                raise ValueError("Only a Mutating binding can change the object.")
            if operations := jsonpatch.make_patch(self.request.get("object") or {}, frozen(changed)).patch:
                patch = base64.b64encode(json.dumps(operations).encode()).decode()
        self.response = frozen(given(allowed=True, warnings=listed(warnings) or None, patch=patch))

    def deny(self, message: str, *, warnings: Sequence[str] = ()) -> None:
        self.response = frozen(given(allowed=False, message=message, warnings=listed(warnings) or None))


class ConversionReview:
    def __init__(self, event: Event) -> None:
        self.request: Tree = event.review.get("request") or {}
        self.objects: list[Tree] = self.request.get("objects") or []
        self.from_version = event.from_version or ""
        self.to_version = event.to_version or ""
        self.response: Tree | None = None

    def succeed(self, objects: Sequence[Tree]) -> None:
        """The objects in the order of the request, each with its new `apiVersion`."""
        self.response = {"convertedObjects": frozen(list(objects))}

    def fail(self, message: str) -> None:
        self.response = {"failedMessage": frozen(message)}
