"""What an operation notes about its Helm change. The memo of every kind that makes one is a subclass."""

from project.operations.run import Run
from project.operations.stored import Memo, Request


class HelmMemo(Memo):
    begun: list[tuple[str, ...]] = []  # the objects of its plan that it has written, or may have
    begun_before: list[tuple[str, ...]] = []  # the same, before the latest writes began
    revision: int = 0  # that it has deployed
    rollback_revisions: list[int] = []  # a rollback cannot be labelled, so it notes which one it is about to make
    uninstalling_record: str = ""  # the uid of the newest record when Helm began to uninstall
    heir_of: str | None = None  # the uid of a lost operation, whose revisions count as this one's


HelmRun = Run[Request, HelmMemo]
