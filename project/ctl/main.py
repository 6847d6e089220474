"""What each command does."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from urllib.parse import urlencode

from project.common.errors import Invalid, Problem
from project.common.names import label
from project.common.trees import Tree, merge
from project.ctl import access, following, options, plans, terminal, values
from project.ctl.client import Client
from project.ctl.exits import Exit, Stop
from project.operations.planning import Plan

_COLUMNS = {
    "releases": ("cluster", "namespace", "name", "revision", "status", "health", "chart", "chart_version"),
    "modules": ("name", "enabled", "status", "error"),
    "installations": ("namespace", "name", "state", "health", "progress", "reason"),
    "operations": ("id", "state", "title", "requested_by", "created_at"),
}


def run(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        given = options.parse(arguments)
        client = Client(access.find(given.url, given.token_file, given.ca_file, given.config), given.retry_for)
        return _COMMANDS[given.command](client, given)
    except Stop as error:
        stop = error
    except Problem as problem:
        stop = Stop(Exit.USAGE, str(problem))
    except KeyboardInterrupt:
        stop = Stop(Exit.INTERRUPTED, "Interrupted. An operation that has started goes on.")
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.INTERRUPTED
    terminal.note(f"Error: {stop}")
    if "--json" in arguments:
        terminal.document({**stop.document, "detail": str(stop), "exit_code": stop.code})
    return stop.code


def _list(client: Client, given: Namespace) -> Exit:
    filters = {field: getattr(given, field) for field in options.FILTERS[given.command]}
    # This route refuses an unknown or unread cluster, where a filter would show it as empty.
    below = f"/clusters/{label(cluster, 'The cluster')}" if (cluster := filters.pop("cluster", None)) else ""
    found = client.items(f"{below}/{given.command}", given.limit, **filters)
    if given.json:
        terminal.document(found)
        return Exit.OK
    terminal.table({field.upper(): field for field in _COLUMNS[given.command]}, found["items"])
    if len(found["items"]) < found["count"]:
        terminal.note(f"{len(found['items'])} of {found['count']}. --limit shows more.")
    return Exit.OK


def _upgrade(client: Client, given: Namespace) -> Exit:
    body: Tree = {
        **{field: getattr(given, field) for field in ("chart", "version", "crds", "description")},
        "take_ownership": given.take_ownership or None,
    }
    layers = [
        values.from_files(given.values),
        *(values.assignment(text, typed=True) for text in given.set),
        *(values.assignment(text, typed=False) for text in given.set_string),
    ]
    if given.values or given.set or given.set_string:
        body |= {"values": merge(*layers), "reuse_values": given.reuse_values or not given.values or None}
    return _change(client, given, "upgrade", body)


def _roll_back(client: Client, given: Namespace) -> Exit:
    return _change(client, given, "rollback", {"revision": given.revision})


def _change(client: Client, given: Namespace, verb: str, body: Tree) -> Exit:
    body = {**body, "plan": given.plan, "accept_refusals": given.accept_refusal or None}
    body |= {switch: getattr(given, switch) or None for switch in ("force_conflicts", "no_hooks")}
    body |= {"wait": False if given.no_gate else None, "timeout": given.helm_timeout}
    # An unset variable in a pipeline must not turn "this version" into "any".
    if empty := [field for field, value in body.items() if isinstance(value, str) and not value.strip()]:
        raise Invalid(f"--{empty[0]} is empty.")
    path, body = f"{given.release}/{verb}", {field: value for field, value in body.items() if value is not None}
    if not given.dry_run:
        if given.exit_code:
            raise Invalid("--exit-code is for plans. Add --dry-run. Nothing was done.")
        return _started(client, given, client.change(path, body, given.idempotency_key))
    plan = Plan.read(shown := client.preview(path, body))
    if given.json:
        terminal.document(shown)
    else:
        terminal.say("\n".join(plans.lines(plan)))
    if plans.is_refused(plan, given.accept_refusal):
        return Exit.REFUSED
    return Exit.HAS_CHANGES if given.exit_code and plans.has_changes(plan) else Exit.OK


def _steer(client: Client, given: Namespace) -> Exit:
    query = "" if given.wait_id is None else f"?{urlencode({'wait': given.wait_id})}"
    path = f"/operations/{given.operation}/{given.command}{query}"
    return _started(client, given, client.change(path, None, given.idempotency_key))


def _started(client: Client, given: Namespace, operation: Tree) -> Exit:
    if not given.no_wait:
        return _follow(client, given, operation["id"])
    if given.json:
        terminal.document(operation)
    else:
        terminal.say(str(operation["id"]))
    return Exit.OK


def _follow(client: Client, given: Namespace, operation_id: int) -> Exit:
    try:
        operation, code = following.follow(
            client, operation_id, given.timeout, through_approval=given.wait_for_approval
        )
    except Stop as stop:
        advice = f" Go on with `quarterdeck ctl wait {operation_id}`." if stop.code == Exit.UNREACHABLE else ""
        raise Stop(stop.code, f"{stop}{advice}", {**stop.document, "operation_id": operation_id}) from None
    if given.json:
        terminal.document(operation)
    else:
        terminal.say(following.outcome(operation, code))
    if given.command == "cancel" and operation["state"] == "cancelled":
        return Exit.OK
    if code != Exit.OK:
        terminal.note(f"See {client.url}/operations/{operation['id']}")
    return code


_COMMANDS: dict[str, Callable[[Client, Namespace], Exit]] = {
    **dict.fromkeys(_COLUMNS, _list),
    "plan": _upgrade,
    "upgrade": _upgrade,
    "rollback": _roll_back,
    **dict.fromkeys(("approve", "skip", "cancel"), _steer),
    "wait": lambda client, given: _follow(client, given, given.operation),
}
