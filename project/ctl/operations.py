"""The commands that follow and steer an operation, and how every change ends."""

from argparse import Namespace
from urllib.parse import urlencode

from project.common.errors import Invalid
from project.common.trees import Tree
from project.ctl import following, terminal
from project.ctl.client import Client
from project.ctl.exits import Exit, Stop

_AIMS = {"cancel": "cancelled", "pause": "paused"}


def wait(client: Client, given: Namespace) -> Exit:
    return _follow(client, given, given.operation)


def steer(client: Client, given: Namespace) -> Exit:
    query = "" if given.wait_id is None else f"?{urlencode({'wait': given.wait_id})}"
    path = f"/operations/{given.operation}/{given.command}{query}"
    return started(client, given, client.change(path, None, given.idempotency_key))


def require_no_plan_options(given: Namespace) -> None:
    """Whoever gives one of them means to preview."""
    if not given.dry_run and (given.exit_code or given.format == "markdown"):
        option = "--exit-code" if given.exit_code else "--format markdown"
        raise Invalid(f"{option} is for plans. Add --dry-run. Nothing was done.")


def started(client: Client, given: Namespace, operation: Tree) -> Exit:
    if not given.no_wait:
        return _follow(client, given, operation["id"])
    if given.json:
        terminal.document(operation)
    else:
        terminal.say(str(operation["id"]))
    return Exit.OK


def _follow(client: Client, given: Namespace, operation_id: int) -> Exit:
    through_approval = given.wait_for_approval and given.command != "pause"
    try:
        operation, code = following.follow(client, operation_id, given.timeout, through_approval=through_approval)
    except KeyboardInterrupt:
        advice = f"Follow it with `quarterdeck ctl wait {operation_id}`, or stop it with `cancel`."
        message = f"Interrupted. Operation {operation_id} goes on. {advice}"
        raise Stop(Exit.INTERRUPTED, message, {"operation_id": operation_id}) from None
    except Stop as stop:
        advice = f" Go on with `quarterdeck ctl wait {operation_id}`." if stop.code == Exit.UNREACHABLE else ""
        raise Stop(stop.code, f"{stop}{advice}", {**stop.document, "operation_id": operation_id}) from None
    if given.json:
        terminal.document(operation)
    else:
        terminal.say(following.outcome(operation, code))
    if operation["state"] == _AIMS.get(given.command):
        return Exit.OK
    if code != Exit.OK:
        terminal.note(f"See {client.url}/operations/{operation['id']}")
    return code
