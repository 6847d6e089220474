"""Plans for someone who may bring templates, but may not learn more from the cluster than a viewer sees.

It is ambient, so that no call deep inside a plan can forget it. Threads do not inherit it. A masker that knows real
secrets must never read the caller's values or chart: see `project.common.masking.layered`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from project.accounts.roles import Actor
from project.common.masking import Masker, boundary, shapes
from project.common.masking.masker import PLACEHOLDER
from project.common.trees import Tree, mapping_at, texts
from project.storage import keys
from releases_app.helm.manifests import RELEASE_ANNOTATIONS

UNKNOWN_CHECKSUM = "not-known-in-this-preview"  # also valid in a label

UNSEEN = "It exists outside this release, so this preview may not read it."

_MARKS = {"labels": ("app.kubernetes.io/managed-by",), "annotations": RELEASE_ANNOTATIONS}
_is_on: ContextVar[bool] = ContextVar("blindness", default=False)


def is_on() -> bool:
    return _is_on.get()


@contextmanager
def blindfolded() -> Iterator[None]:
    token = _is_on.set(True)
    try:
        yield
    finally:
        _is_on.reset(token)


def expect_guesses(actor: Actor) -> None:
    """Before anything reads the values or the charts of a request."""
    if not actor.is_operator:
        boundary.expect_guesses(keys.readers_masker())


def for_errors(masker: Masker) -> Masker:
    """Those of a deployment's plan. If it is blindfolded they can quote its caller, but no real secret."""
    return keys.readers_masker() if is_on() else masker


def outline(live: Tree) -> Tree:
    """Only which object it is, and whose."""
    metadata = {key: live["metadata"][key] for key in ("name", "namespace", "uid") if key in live["metadata"]}
    for field, marks in _MARKS.items():
        metadata[field] = {key: value for key, value in mapping_at(live, "metadata", field).items() if key in marks}
    return {"apiVersion": live.get("apiVersion"), "kind": live.get("kind"), "metadata": metadata}


def holds_masks(rendered: Tree) -> bool:
    """In the place of secrets."""
    return is_on() and any(
        UNKNOWN_CHECKSUM in text or PLACEHOLDER.search(shapes.decoded(text) or text) for text in texts(rendered)
    )
