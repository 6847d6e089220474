"""Speaks the file protocol of hooks for a Python hook. A fork server preloads this; by hand it is

python -m modules_app.sdk.runner HOOK [--config]
"""

import json
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from modules_app.sdk import events, execution
from modules_app.sdk.context import Context
from project.common.trees import Tree

_EXAMPLE = b"""
from modules_app.sdk import Kubernetes, hook

@hook(kubernetes=[Kubernetes("pods", "Pod", labels={"app": "web"})])
def run(ctx):
    return [f"{event.object}" for event in ctx.events if event.binding == "pods"]
"""


def rehearse() -> None:
    """Goes through the motions of a run, and leaves no trace."""
    scope: Tree = {}
    exec(compile(_EXAMPLE, "example", "exec"), scope)
    execution.own_folders(path := Path(__file__))
    items = json.loads(json.dumps([{"binding": "pods", "object": {"size": len(path.read_bytes())}}]).encode())
    execution.call(scope["run"], Context(scope["run"].config, *events.parse(items), None, None))


def main(path: Path, arguments: Sequence[str]) -> int:
    try:
        error = _print_config(path) if "--config" in arguments else _run(path)
    except (Exception, SystemExit) as raised:
        error = raised
    if error is None:
        return 0
    report = traceback.TracebackException.from_exception(error)
    _trim(report, execution.own_folders(path))
    sys.stdout.flush()
    sys.stderr.writelines(report.format())
    return 1


def _print_config(path: Path) -> BaseException | None:
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # whatever the hook prints, or a program that it starts
        answer.write(json.dumps(execution.load(path).config) + "\n")
    return None


def _run(path: Path) -> BaseException | None:
    if (items := _read("BINDING_CONTEXT_PATH")) is None:
        raise LookupError("BINDING_CONTEXT_PATH is not set. To try a hook out, use modules_app.sdk.testing.")
    hook = execution.load(path)
    context = Context(hook.config, *events.parse(items), _read("VALUES_PATH"), _read("CONFIG_VALUES_PATH"))
    outputs = execution.call(hook, context)
    _write("KUBERNETES_PATCH_PATH", outputs.operations)
    _write("VALUES_JSON_PATCH_PATH", outputs.values_patch)
    _write("CONFIG_VALUES_JSON_PATCH_PATH", outputs.config_patch)
    _write("METRICS_PATH", outputs.metrics)
    _write("BINDING_ACTIONS_PATH", outputs.binding_actions)
    _write("ADMISSION_RESPONSE_PATH", [outputs.admission] if outputs.admission else [])
    _write("CONVERSION_RESPONSE_PATH", [outputs.conversion] if outputs.conversion else [])
    return outputs.error


def _read(variable: str) -> Any:
    return json.loads(Path(os.environ[variable]).read_bytes()) if os.environ.get(variable) else None


def _write(variable: str, documents: list[Tree]) -> None:
    if not documents:
        return
    if not os.environ.get(variable):
        raise LookupError(f"The hook has output for {variable}, which this kind of run does not take.")
    with Path(os.environ[variable]).open("a") as file:
        file.writelines(json.dumps(document) + "\n" for document in documents)


def _trim(report: traceback.TracebackException, folders: list[Path]) -> None:
    """Keeps the hook's own frames, without carets: the last three lines are then the place, the code and the error."""
    report.stack = traceback.StackSummary.from_list(
        (frame.filename, frame.lineno or 0, frame.name, frame.line)
        for frame in report.stack
        if any(Path(frame.filename).is_relative_to(folder) for folder in folders)
    )
    for related in (report.__cause__, report.__context__, *(report.exceptions or ())):
        if related:
            _trim(related, folders)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
