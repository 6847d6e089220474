from enum import IntEnum

from project.common.trees import Tree


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    REFUSED = 3
    NEEDS_APPROVAL = 4
    TIMED_OUT = 5
    UNREACHABLE = 6
    HAS_CHANGES = 7
    WOULD_BREAK = 8
    NOT_ALL_CHECKED = 9
    INTERRUPTED = 130


MEANINGS = {
    Exit.OK: "done",
    Exit.FAILED: "the operation failed or was cancelled, or the server ran into a bug",
    Exit.USAGE: "a bad option, setting or file",
    Exit.REFUSED: "the server refused the request, or would refuse the plan",
    Exit.NEEDS_APPROVAL: "the operation needs approval or is paused",
    Exit.TIMED_OUT: "the operation is still going on after --timeout",
    Exit.UNREACHABLE: "the server, or something that it needs, was away for all of --retry-for",
    Exit.HAS_CHANGES: "with --exit-code, there are changes or differences",
    Exit.WOULD_BREAK: "preflight found a release or a module that would break",
    Exit.NOT_ALL_CHECKED: "preflight found none, but could not check everything",
}


class Stop(Exception):
    """Ends the command. `document` is the server's problem document, if it sent one."""

    def __init__(self, code: Exit, message: str, document: Tree | None = None) -> None:
        super().__init__(message)
        self.code, self.document = code, document or {}
