"""Reads a plan's diffs, and compares what they promise with real objects."""

import copy
import re
from contextlib import suppress
from decimal import Decimal

from kubernetes.utils import parse_quantity

from project.common import yaml
from project.common.errors import Invalid

UNSHOWN_METADATA = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")
UNSHOWN_ANNOTATIONS = (
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kubectl.kubernetes.io/last-applied-configuration",
)
MASK = re.compile(r"<secret:[0-9a-f]{10}>")
SAME_SECRET, OTHER_SECRET = "<secret:0000000000>", "<secret:1111111111>"
ABSENT = "(absent)"
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,\d+)? @@")


class BadDiff(Exception):
    pass


def shown(obj):
    """The part of an object that a plan speaks about."""
    obj = copy.deepcopy({key: value for key, value in obj.items() if key != "status"})
    metadata = obj["metadata"]
    for name in UNSHOWN_METADATA:
        metadata.pop(name, None)
    for name in UNSHOWN_ANNOTATIONS:
        metadata.get("annotations", {}).pop(name, None)
    if not metadata.get("annotations"):
        metadata.pop("annotations", None)
    return obj


def patched(lines, diff):
    """Strict: every hunk must fit exactly where it says."""
    result, position = [], 0
    for line in diff.removesuffix("\n").split("\n") if diff else []:
        if hunk := _HUNK.fullmatch(line):
            start = int(hunk[1]) - (hunk[2] != "0")
            if not position <= start <= len(lines):
                raise BadDiff(f"{line} is out of place")
            result += lines[position:start]
            position = start
        elif line[:1] == "+":
            result.append(line[1:])
        elif line[:1] in (" ", "-"):
            live = lines[position] if position < len(lines) else ABSENT
            if MASK.sub(SAME_SECRET, line[1:]) != live:
                raise BadDiff(f"it has {line[1:]!r} at line {position + 1}, where the live object has {live!r}")
            result += [live] * (line[0] == " ")
            position += 1
        else:
            raise BadDiff(f"{line!r} is no line of a diff")
    return result + lines[position:]


def _loaded(lines):
    try:
        (obj,) = yaml.load_all("".join(f"{line}\n" for line in lines), "The result")
    except (Invalid, ValueError) as error:
        raise BadDiff(f"its result is not one object: {error}") from None
    return obj


def _masked(obj, before):
    """Fingerprints are keyed, so all that can be held against them is whether a value changed."""
    if obj["kind"] == "Secret" and "data" in obj:
        old = before.get("data", {})
        obj["data"] = {key: SAME_SECRET if old.get(key) == text else OTHER_SECRET for key, text in obj["data"].items()}
    return obj


def update_errors(diff, before, after):
    live = yaml.dump(_masked(shown(before), before), sort_keys=True).split("\n")[:-1]
    removed = {line[1:] for line in diff.split("\n") if line.startswith("-")}
    lines = [
        line if SAME_SECRET in line else MASK.sub(SAME_SECRET if line in removed else OTHER_SECRET, line)
        for line in patched(live, diff)
    ]
    expected, real = _loaded(lines), _masked(shown(after), before)
    if real["kind"] == "Service":
        _drop_allocated(before["spec"], expected.get("spec", {}), real["spec"])
    return [f"{path}: expected {one!r}, real {other!r}" for path, one, other in unequal(expected, real)]


def _drop_allocated(before, expected, real):
    """Only new ones: an address or a port that the Service had can be foreseen."""
    if "clusterIP" not in before:
        for spec in (expected, real):
            spec.pop("clusterIP", None)
            spec.pop("clusterIPs", None)
    known = {None, *(port.get("nodePort") for port in before["ports"])}
    for expected_port, real_port in zip(expected.get("ports", []), real["ports"], strict=False):
        if real_port.get("nodePort") not in known:
            expected_port.pop("nodePort", None)
            del real_port["nodePort"]


def created(diff):
    return _loaded(patched([], diff))


def as_stored(obj):
    """A Secret as the server keeps it, with every value masked."""
    if obj.get("kind") != "Secret":
        return obj
    rest = {key: value for key, value in obj.items() if key != "stringData"}
    return {**rest, "data": dict.fromkeys([*(obj.get("data") or ()), *(obj.get("stringData") or ())], SAME_SECRET)}


def unequal(expected, real, path=""):
    """Each place that differs, with both values."""
    if isinstance(expected, dict) and isinstance(real, dict):
        for key in sorted(expected.keys() | real.keys()):
            yield from unequal(expected.get(key, ABSENT), real.get(key, ABSENT), f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(real, list) and len(expected) == len(real):
        for index, pair in enumerate(zip(expected, real, strict=True)):
            yield from unequal(*pair, f"{path}[{index}]")
    elif expected != real or type(expected) is not type(real):
        yield path, expected, real


def lacking(wanted, real, path=""):
    """The fields of a manifest that are not in `real`. The server drops empty ones and respells quantities."""
    if wanted is None or (real == ABSENT and not wanted):
        return
    if isinstance(wanted, dict) and isinstance(real, dict):
        for key, value in wanted.items():
            yield from lacking(value, real.get(key, ABSENT), f"{path}.{key}")
    elif isinstance(wanted, list) and isinstance(real, list) and len(wanted) == len(real):
        for index, pair in enumerate(zip(wanted, real, strict=True)):
            yield from lacking(*pair, f"{path}[{index}]")
    elif not (
        wanted == real or (wanted == [] and real is None) or (".resources." in path and _same_amount(wanted, real))
    ):
        yield f"{path}: expected {wanted!r}, real {real!r}"


def _same_amount(one, other):
    with suppress(ValueError):
        return Decimal(parse_quantity(str(one))) == Decimal(parse_quantity(str(other)))
    return False
