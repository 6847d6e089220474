"""What such an executable says: its log, its errors, and the verdicts of its readiness hook and its settings check."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from modules_app.hooks import last_lines
from project.common.trees import Tree, at, mappings_at

# The readiness hook reads this resource of Deckhouse's, and answers with a patch of its status.
MODULE_API_VERSION, MODULE_KIND, CONDITION = "deckhouse.io/v1alpha1", "Module", "IsReady"

_NOT_SHOWN = ("level", "msg", "time", "logger", "source", "stacktrace", "module")
# The SDK logs these and then exits with 0, though the hook's work is lost.
_PANIC, _UNWRITTEN = "panic recover", "sending output"


@dataclass(frozen=True)
class Verdict:
    """Everyone may read its remark."""

    passed: bool
    remark: str = ""


def is_log_entry(document: Any) -> bool:
    return isinstance(document, dict) and "level" in document and "msg" in document


def readable(printed: str) -> str:
    """With lines of JSON as plain text. That also undoes the escapes in which a masker would not know a secret."""
    return "\n".join(_readable(line) for line in printed.split("\n"))


def unreported_failure(stdout: bytes) -> str:
    for entry in filter(is_log_entry, _objects(stdout)):
        if entry["level"] == "error" and entry["msg"] == _PANIC:
            return f"panic: {at(entry, 'panic', 'error') or entry.get('error')}"
        if entry["level"] == "error" and entry["msg"] == _UNWRITTEN:
            return f"{_UNWRITTEN}: {entry.get('error')}"
    return ""


def of_settings(stderr: bytes) -> Verdict | None:
    """A check that has anything to say exits with 1, even if that is only a warning."""
    for answer in _objects(stderr):
        if isinstance(answer.get("valid"), bool):
            warnings = answer["warnings"] if isinstance(answer.get("warnings"), list) else []
            said = "; ".join(str(each) for each in (answer.get("message"), *warnings) if each)
            return Verdict(answer["valid"], last_lines.of(said))
    return None


def of_readiness(operations: list[Tree]) -> Verdict | None:
    """A probe that fails exits with 0 too. Only the patch tells."""
    for operation in reversed(operations):
        if (operation["apiVersion"], operation["kind"]) == (MODULE_API_VERSION, MODULE_KIND):
            for condition in mappings_at(operation, "mergePatch", "status", "conditions"):
                if condition.get("type") == CONDITION:
                    said = str(condition.get("message") or condition.get("reason") or "")
                    return Verdict(condition.get("status") == "True", last_lines.of(said))
    return None


def _readable(line: str) -> str:
    if not (document := _object(line)):
        return line
    if is_log_entry(document):
        fields = (f"{name}={_text(value)}" for name, value in document.items() if name not in _NOT_SHOWN)
        return " ".join([f"{document['level']}: {document['msg']}", *fields])
    if "message" in document and document.keys() <= {"message", "code"}:
        return str(document["message"]) + (f" (code {document['code']})" if document.get("code") else "")
    return json.dumps(document, ensure_ascii=False)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _objects(printed: bytes) -> Iterator[Tree]:
    return filter(None, map(_object, printed.decode(errors="replace").split("\n")))


def _object(line: str) -> Tree:
    if line.startswith("{"):
        with suppress(ValueError, RecursionError):
            # Half a surrogate pair is valid in JSON, but cannot be stored.
            return dict(json.loads(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")))
    return {}
