"""The JSON patches that hooks write.

A patch is checked against the values as they are, and kept in a form that can be replayed after the layers beneath it
have changed: set a path, unset it, or append to a list. An edit inside a list keeps the whole list, since an index
means nothing once the list beneath has changed.
"""

import copy
import json
from collections.abc import Callable, Iterator
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from project.common.errors import Invalid, TooLarge
from project.common.trees import ABSENT, Tree, lookup, require_portable

MAX_OPERATIONS = 10_000
MAX_VALUES_BYTES = 8 << 20

_OPERATIONS = ("add", "remove", "replace", "move", "copy", "test")


def json_stream(data: bytes, source: str) -> Iterator[Any]:
    """JSON documents one after another, with any white space between them."""
    decoder = json.JSONDecoder()
    try:
        text, position = data.decode("utf-8-sig"), 0
        while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
            document, position = decoder.raw_decode(text, position)
            require_portable(document, source)
            yield document
    except json.JSONDecodeError as error:
        raise Invalid(f"{source} is not JSON at line {error.lineno}, column {error.colno}: {error.msg}.") from None
    except RecursionError:
        raise TooLarge(f"{source} is nested too deeply.") from None
    except UnicodeDecodeError as error:
        raise Invalid(f"{source} is not UTF-8 text at byte {error.start + 1}.") from None
    except ValueError:
        raise TooLarge(f"{source} holds a number that is too long.") from None


def parse(data: bytes, source: str, may_write: Callable[[str], bool]) -> list[Tree]:
    """Each document is one operation or a list of them. `may_write` is asked about the top-level key of each."""
    operations = [
        operation
        for document in json_stream(data, source)
        for operation in (document if isinstance(document, list) else [document])
    ]
    if len(operations) > MAX_OPERATIONS:
        raise TooLarge(f"{source} has more than {MAX_OPERATIONS:,} operations.")
    for number, operation in enumerate(operations, 1):
        where = f"{source}, operation {number}"
        if not isinstance(operation, dict) or operation.get("op") not in _OPERATIONS:
            raise Invalid(f"{where}: it must be an object whose `op` is one of {', '.join(_OPERATIONS)}.")
        for field in ("path", "from") if operation["op"] in ("move", "copy") else ("path",):
            _require_pointer(operation.get(field), f"{where}: `{field}`")
        if operation["op"] in ("add", "replace", "test") and "value" not in operation:
            raise Invalid(f"{where}: `{operation['op']}` needs a `value`.")
        if foreign := [path for path in _written_paths(operation) if not may_write(_parts(path)[0])]:
            raise Invalid(f"{where}: {foreign[0]} is outside the values that this hook may change.")
    return operations


def apply(document: Tree, operations: list[Tree], source: str) -> Tree:
    document = copy.deepcopy(document)
    for operation in operations:
        _apply_one(document, operation, source)
    return document


def extend(kept: list[Tree], document: Tree, operations: list[Tree], source: str) -> list[Tree]:
    """`kept` with the operations added. `document` holds the current values, so `kept` is replayed in it already."""
    document = copy.deepcopy(document)
    by_path = {tuple(entry["path"]): entry for entry in kept if "append" not in entry}
    appends = [entry for entry in kept if "append" in entry]
    removed_before = {path for path, entry in by_path.items() if "set" not in entry}
    earlier_appends = [_bare(entry) for entry in appends]
    for operation in operations:
        appended: Tree = {"path": _parts(operation["path"])[:-1], "append": operation.get("value")}
        is_append = operation["op"] == "add" and operation["path"].endswith("/-")
        is_append = is_append and isinstance(lookup(document, appended["path"]), list)
        if is_append and appended in earlier_appends and appended in map(_bare, appends):
            earlier_appends.remove(appended)  # a hook that appends on every run means one item, not one more
            continue
        target = _parts(operation["path"])
        if operation["op"] == "remove" and tuple(target) in removed_before and lookup(document, target) is ABSENT:
            continue  # as when `onStartup` runs again, and its patch from the last start is still in force
        _apply_one(document, operation, source)
        if is_append:
            appends.append(appended)
            continue
        for path in _written_paths(operation):
            parts = _up_to_first_list(document, _parts(path))
            by_path = {key: entry for key, entry in by_path.items() if list(key[: len(parts)]) != parts}
            appends = [entry for entry in appends if entry["path"][: len(parts)] != parts]
            value = lookup(document, parts)
            entry = {"path": parts} if value is ABSENT else {"path": parts, "set": copy.deepcopy(value)}
            by_path[tuple(parts)] = entry
    return [*by_path.values(), *appends]


def _bare(append: Tree) -> Tree:
    """Without whatever else the caller keeps with it."""
    return {"path": append["path"], "append": append["append"]}


def replay(document: Tree, kept: list[Tree]) -> Tree:
    document = copy.deepcopy(document)
    for entry in copy.deepcopy(kept):
        *parents, last = entry["path"]
        if "append" in entry and isinstance(items := lookup(document, entry["path"]), list):
            items.append(entry["append"])
        elif "set" in entry or "append" in entry:
            mapping = document
            for key in parents:
                if not isinstance(mapping.get(key), dict):
                    mapping[key] = {}
                mapping = mapping[key]
            mapping[last] = entry["set"] if "set" in entry else [entry["append"]]
        elif isinstance(parent := lookup(document, parents), dict):
            parent.pop(last, None)
    return document


def _apply_one(document: Tree, operation: Tree, source: str) -> None:
    what = f"{source}: cannot {operation['op']} {operation['path']}"
    try:
        jsonpatch.apply_patch(document, [copy.deepcopy(operation)], in_place=True)
    except jsonpatch.JsonPatchTestFailed:
        raise Invalid(f"{what}: it has another value.") from None
    except (jsonpatch.JsonPatchException, JsonPointerException, TypeError, ValueError, LookupError):
        # The library's own message quotes the values.
        missing = "its parent" if operation["op"] == "add" else "a path that it names"
        raise Invalid(f"{what}: {missing} does not exist.") from None
    if operation["op"] in ("copy", "move"):  # which can double the values' size, or their depth, each time
        require_portable(document, source)
        if len(json.dumps(document)) > MAX_VALUES_BYTES:
            raise TooLarge(f"{what}: the values would grow past {MAX_VALUES_BYTES >> 20} MiB.")


def _require_pointer(pointer: Any, where: str) -> None:
    try:
        if isinstance(pointer, str) and _parts(pointer):
            return
    except JsonPointerException:
        pass
    raise Invalid(f"{where} must be a JSON pointer such as /myModule/replicas.")


def _parts(pointer: str) -> list[str]:
    return list(JsonPointer(pointer).parts)


def _written_paths(operation: Tree) -> list[str]:
    if operation["op"] == "test":
        return []
    return [operation["from"], operation["path"]] if operation["op"] == "move" else [operation["path"]]


def _up_to_first_list(document: Tree, parts: list[str]) -> list[str]:
    inside_list = (length for length in range(len(parts)) if isinstance(lookup(document, parts[:length]), list))
    return parts[: next(inside_list, len(parts))]
