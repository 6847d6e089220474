"""An operation says what it is about to write to a resource, so that the watch which sees it can tell who asked."""

from typing import NamedTuple

from project.common.trees import Tree, at, digest
from project.operations.run import Run
from project.operations.stored import Memo, Request


class Save(NamedTuple):
    uid: str  # of the resource as it was read; empty if there was none
    generation: int
    spec: str  # the digest of the new one, or empty for a deletion


class SavingMemo(Memo):
    saves: Save | None = None


def announce(run: Run[Request, SavingMemo], live: Tree | None, spec: Tree | None) -> None:
    """Call it before the write. No `spec` stands for a deletion."""
    if live and spec is not None and digest(live.get("spec") or {}) == digest(spec):
        return  # an earlier attempt may have written it
    uid, generation = at(live, "metadata", "uid") or "", at(live, "metadata", "generation") or 0
    run.memo.saves = Save(uid, generation, "" if spec is None else digest(spec))
    run.remember()
