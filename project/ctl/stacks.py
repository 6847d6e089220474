"""The commands that start a rollout."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from project.common.errors import Invalid
from project.common.trees import Tree, mappings_at
from project.ctl import operations, stack_files, terminal
from project.ctl.client import Client
from project.ctl.exits import Exit, Stop

_BAD_INPUT = (413, 422)
_MAX_ERRORS = 20

_Placing = Callable[[list[Tree]], list[str]]


def apply(client: Client, given: Namespace) -> Exit:
    operations.require_no_plan_options(given)
    stack = _stack(given)
    for note in stack.notes:
        terminal.note(note)
    return _roll_out(client, given, "/stacks", {**stack.body, "prune": given.prune or None}, stack.placed)


def _stack(given: Namespace) -> stack_files.Stack:
    if given.helmfile:
        return stack_files.from_helmfile(Path(given.helmfile), given.environment, given.cluster, given.name)
    if stray := [option for option in ("environment", "cluster", "name") if getattr(given, option)]:
        raise Invalid(f"--{stray[0]} goes with --helmfile. A stack file says this itself.")
    if given.file:
        return stack_files.read(given.file)
    if not given.plan:
        raise Invalid("Name a stack file with -f, a helmfile with --helmfile, or a plan with --plan.")
    return stack_files.Stack()


def promote(client: Client, given: Namespace) -> Exit:
    operations.require_no_plan_options(given)
    needed = (given.release, given.version, given.stage)
    if not all(needed) and (any(needed) or not given.plan):
        raise Invalid("Give a release, --version and at least one --stage, or else only --plan.")
    stages = [
        _given({"soak": given.soak, "tests": given.tests, "atOnce": given.at_once}) | stage for stage in given.stage
    ]
    for stage in stages[1:] or stages if given.approval else ():
        stage["approval"] = True
    body = {"stages": stages, "version": given.version, "chart": given.chart, "onFailure": given.on_failure}
    if given.release:
        body |= {"namespace": given.release.namespace, "name": given.release.name}
    return _roll_out(client, given, "/promotions", _given(body))


def undo(client: Client, given: Namespace) -> Exit:
    operations.require_no_plan_options(given)
    return _roll_out(client, given, f"/rollouts/{given.operation}/undo", {})


def _given(fields: Tree) -> Tree:
    return {field: value for field, value in fields.items() if value}


def _roll_out(client: Client, given: Namespace, path: str, body: Tree, placed: _Placing | None = None) -> Exit:
    body = {field: value for field, value in {**body, "plan": given.plan}.items() if value is not None}
    try:
        with client.patience():
            answer = client.preview(path, body) if given.dry_run else client.change(path, body, given.idempotency_key)
    except Stop as stop:
        raise _explained(stop, placed) from None
    if not given.dry_run:
        terminal.note(f"Its page is {client.url}/operations/{answer['id']}")  # whoever approves it starts from this log
        return operations.started(client, given, answer)
    from project.ctl import previews  # reading a plan takes pydantic, which is slow to import

    return previews.of_rollout(answer, given)


def _explained(stop: Stop, placed: _Placing | None) -> Stop:
    code = Exit.USAGE if stop.document.get("status") in _BAD_INPUT else stop.code
    if not (placed and (errors := mappings_at(stop.document, "errors"))):
        return Stop(code, str(stop), stop.document)
    lines = list(dict.fromkeys(placed(errors)))
    more = [f"And {len(lines) - _MAX_ERRORS} more."] if len(lines) > _MAX_ERRORS else []
    return Stop(code, "\n".join(lines[:_MAX_ERRORS] + more), stop.document)
