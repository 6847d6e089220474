"""The kinds of argument that commands take. Each function reads one, for argparse."""

import re
from argparse import ArgumentTypeError
from typing import NamedTuple

from project.common.trees import Tree

_NAME = r"[a-z0-9][a-z0-9.-]{0,252}"


class Release(NamedTuple):
    cluster: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def path(self) -> str:
        return f"/clusters/{self.cluster}/releases/{self.namespace}/{self.name}"


def release(text: str) -> Release:
    if not (match := re.fullmatch(f"(?:({_NAME})/)?({_NAME})/({_NAME})", text.strip())):
        raise ArgumentTypeError("name a release like shop/storefront or staging/shop/storefront")
    return Release(match[1] or "default", match[2], match[3])


def release_anywhere(text: str) -> Release:
    if text.count("/") != 1:
        raise ArgumentTypeError("name a release like shop/storefront, and its clusters with --stage")
    return release(text)


def name(text: str) -> str:
    if not re.fullmatch(_NAME, text := text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a name of lower-case letters, digits and `-`")
    return text


def kube_version(text: str) -> str:
    if not re.fullmatch(r"v?1\.[0-9]+(\.[0-9]+([-+]\S+)?)?", text := text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a version of Kubernetes, such as 1.36 or 1.36.2")
    return text


def filled(text: str) -> str:
    """An unset variable in a pipeline must not turn "this one" into "any"."""
    if not text.strip():
        raise ArgumentTypeError("it is empty")
    return text


def number(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def duration(text: str) -> float:
    if not re.fullmatch(r"([0-9]{1,9}(\.[0-9]+)?[hms])+|[0-9]{1,9}(\.[0-9]+)?", text := text.strip()):
        raise ArgumentTypeError(f"{text!r} is not a time such as 90, 90s, 5m or 1h30m")
    return sum(float(count) * {"h": 3600, "m": 60}.get(unit, 1) for count, unit in re.findall(r"([0-9.]+)(.?)", text))


def soak(text: str) -> str:
    return f"{round(duration(text))}s"


def key(text: str) -> str:
    if not re.fullmatch(r"[ -~]{1,255}", text := text.strip()):
        raise ArgumentTypeError("a key is 1 to 255 printable ASCII characters")
    return text


def stage(text: str) -> Tree:
    """`env=prod,region=eu:soak=10m,tests`, as a stack file has it."""
    selector, _, settings = text.partition(":")
    labels = [[word.strip() for word in pair.split("=")] for pair in selector.split(",")]
    if any(len(pair) != 2 or not all(pair) for pair in labels) or len(clusters := dict(labels)) < len(labels):
        raise ArgumentTypeError(f"{text!r} is not a stage such as env=prod, or env=prod,region=eu:soak=10m,tests")
    return {"clusters": clusters, **dict(map(_stage_setting, settings.split(",") if settings else ()))}


def _stage_setting(text: str) -> tuple[str, object]:
    match [word.strip() for word in text.split("=")]:
        case ["tests" | "approval" as switch]:
            return switch, True
        case ["soak", time]:
            return "soak", soak(time)
        case ["at-once", count]:
            return "atOnce", number(count)
        case ["name", word]:
            return "name", name(word)
    raise ArgumentTypeError(f"{text!r} is none of soak=TIME, tests, at-once=N, approval and name=NAME")
