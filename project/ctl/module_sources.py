"""The commands that list module sources and change their versions."""

from argparse import Namespace
from collections.abc import Iterator

from project.common.errors import Invalid
from project.common.trees import Tree, at
from project.ctl import diffs, operations, terminal
from project.ctl.client import Client
from project.ctl.exits import Exit

_NAMED = 5


def show(client: Client, given: Namespace) -> Exit:
    with client.patience():
        found = client.get(f"/module-sources/{given.name}") if given.name else client.items("/module-sources", None)
    if given.json:
        terminal.document(found)
        return Exit.OK
    sources = [found] if given.name else found["items"]
    rows = [
        {
            **each,
            **{side: at(each, side, "version") or "" for side in ("installed", "previous")},
            "available": ", ".join(offer["version"] for offer in each["available"][:_NAMED]),
        }
        for each in sources
    ]
    terminal.table({field.upper(): field for field in ("name", "installed", "previous", "available", "url")}, rows)
    if given.name and found["available"]:
        terminal.say("")
        terminal.table({field.upper(): field for field in found["available"][0]}, found["available"])
    for each in (each for each in sources if each["error"]):
        terminal.note(each["error"])
    return Exit.OK


def change(client: Client, given: Namespace) -> Exit:
    action = given.command.removesuffix("-source")
    if action == "upgrade" and not (given.version or given.plan):
        raise Invalid(f"Name the version, as in `upgrade-source {given.name} v2`.")
    path = f"/module-sources/{given.name}/{action}"
    asked = {"version": given.version, "plan": given.plan, "accept_refusals": given.accept_refusal}
    body = {field: value for field, value in asked.items() if value}
    operations.require_no_plan_options(given)
    if not given.dry_run:
        return operations.started(client, given, client.change(path, body, given.idempotency_key))
    from project.ctl import previews  # reading a plan takes pydantic, which is slow to import

    shown = client.preview(path, body)
    if not given.json:
        terminal.say("\n".join(_lines(shown, full=given.full)))
    code = previews.of_release(shown, given)
    return Exit.HAS_CHANGES if code == Exit.OK and given.exit_code and shown["files"] else code


def _lines(plan: Tree, *, full: bool) -> Iterator[str]:
    yield f"From {plan['from_version'] or 'nothing'} to {plan['to_version']}, which is {plan['revision']}\n"
    for each in plan["modules"]:
        state = {True: "enabled", False: "disabled", None: "its script decides whether it is enabled"}[each["enabled"]]
        yield f"Module {each['name']}: {each['action']}" + f", {state}" * (each["action"] != "removed")
        if each["settings_error"]:
            yield f"  Its settings do not fit: {each['settings_error']}"
    for each in (each for each in plan["files"] if each["diff"]):
        yield f"\n{each['action'].capitalize()} {each['path']}\n{diffs.shown(each['diff'], full=full)}"
    yield ""
