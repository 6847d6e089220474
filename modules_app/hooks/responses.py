"""What a webhook hook answers."""

import base64
import json
from typing import Any

from modules_app.values.patches import json_stream
from project.common.errors import Invalid
from project.common.trees import Tree

# By the `type` of the binding context.
VARIABLES = {
    "Validating": "ADMISSION_RESPONSE_PATH",
    "Mutating": "ADMISSION_RESPONSE_PATH",
    "Conversion": "CONVERSION_RESPONSE_PATH",
}


def read(written: bytes, hook: str, variable: str) -> Tree:
    """As in shell-operator, the first document counts."""
    response = next(json_stream(written, f"The response of {hook}"), None)
    if response is None:
        raise Invalid(f"{hook} wrote no response to {variable}.")
    if not isinstance(response, dict):
        raise Invalid(f"The response of {hook} must be a JSON object.")
    return response


def admission(response: Tree, hook: str, *, may_patch: bool) -> Tree:
    """The `response` of an AdmissionReview, without its `uid`."""
    source = f"The response of {hook}"
    allowed, message, warnings = response.get("allowed"), response.get("message") or "", response.get("warnings") or []
    if not isinstance(allowed, bool):
        raise Invalid(f"{source}: `allowed` must be true or false.")
    if not isinstance(message, str):
        raise Invalid(f"{source}: `message` must be text.")
    if not _is_list_of(str, warnings):
        raise Invalid(f"{source}: `warnings` must be a list of texts.")
    answer: Tree = {"allowed": allowed, **({"warnings": warnings} if warnings else {})}
    if not allowed:
        return {**answer, "status": {"code": 403, "message": message}}
    if not response.get("patch"):
        return answer
    if not may_patch:
        raise Invalid(f"{source}: only a `kubernetesMutating` binding may return a `patch`.")
    return {**answer, "patchType": "JSONPatch", "patch": _patch(response["patch"], source)}


def conversion(response: Tree, hook: str, count: int) -> tuple[list[Tree], str]:
    """The converted objects, or the hook's reason for refusing."""
    source, objects = f"The response of {hook}", response.get("convertedObjects") or []
    if message := response.get("failedMessage"):
        if not isinstance(message, str):
            raise Invalid(f"{source}: `failedMessage` must be text.")
        return [], message
    if not _is_list_of(dict, objects):
        raise Invalid(f"{source}: `convertedObjects` must be a list of objects.")
    if len(objects) != count:
        raise Invalid(f"{source} has {len(objects)} `convertedObjects` for {count} in the request.")
    return objects, ""


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _patch(encoded: Any, source: str) -> str:
    joined = "".join(str(encoded).split())  # `base64` wraps its lines
    try:
        operations = json.loads(base64.b64decode(joined, validate=True))
    except (ValueError, RecursionError):
        raise Invalid(f"{source}: `patch` must be a JSON Patch in base64.") from None
    if not _is_list_of(dict, operations) or not all(each.keys() >= {"op", "path"} for each in operations):
        raise Invalid(f"{source}: `patch` must hold a list of operations, each with `op` and `path`.")
    return joined
