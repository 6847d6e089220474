"""The commands that only read."""

from argparse import Namespace
from collections.abc import Iterator

from project.common.names import label
from project.common.trees import Tree
from project.ctl import diffs, options, terminal
from project.ctl.client import Client
from project.ctl.exits import Exit

_COLUMNS = {
    "releases": ("cluster", "namespace", "name", "revision", "status", "health", "chart", "chart_version"),
    "modules": ("name", "enabled", "status", "error"),
    "installations": ("namespace", "name", "state", "health", "progress", "reason"),
    "operations": ("id", "state", "title", "requested_by", "created_at"),
    "history": ("revision", "updated_at", "status", "chart", "chart_version", "app_version", "description"),
    "stacks": ("name", "state", "operation_id", "applied_by", "applied_at"),
}
_HEADINGS = {"chart": "declared", "installed_chart": "installed"}
_DIFFS = {"chart_diff": "Chart", "defaults_diff": "Default values", "values_diff": "Values"}
_SIDES = {"create": "Only in the second", "delete": "Only in the first"}


def list_all(client: Client, given: Namespace) -> Exit:
    filters = {field: getattr(given, field) for field in options.FILTERS[given.command]}
    # This route refuses an unknown or unread cluster, where a filter would show it as empty.
    below = f"/clusters/{label(cluster, 'The cluster')}" if (cluster := filters.pop("cluster", None)) else ""
    return _listed(client.items(f"{below}/{given.command}", given.limit, **filters), given)


def history(client: Client, given: Namespace) -> Exit:
    return _listed(client.items(f"{given.release.path}/history", given.limit), given)


def _listed(found: Tree, given: Namespace) -> Exit:
    if given.json:
        terminal.document(found)
        return Exit.OK
    terminal.table({field.upper(): field for field in _COLUMNS[given.command]}, found["items"])
    if len(found["items"]) < found["count"]:
        terminal.note(f"{len(found['items'])} of {found['count']}. --limit shows more.")
    return Exit.OK


def values(client: Client, given: Namespace) -> Exit:
    path = f"{given.release.path}/{'computed-values' if given.all else 'values'}"
    found = client.get(path, revision=given.revision, reveal=given.reveal or None)
    if given.json:
        terminal.document(found)
    else:
        terminal.file(found["values"])
    return Exit.OK


def export(client: Client, given: Namespace) -> Exit:
    with client.patience():
        found = client.get(f"/clusters/{given.cluster}/stack", namespace=given.namespace, name=given.name)
    if given.json:
        terminal.document(found)
        return Exit.OK
    terminal.file(found["stack"])
    for note in found["notes"]:
        terminal.note(f"Note: {note}")
    return Exit.OK


def compare(client: Client, given: Namespace) -> Exit:
    first, second = map(str, given.releases)
    found = client.get("/compare", a=first, b=second)
    if given.json:
        terminal.document(found)
    else:
        terminal.say(f"- {first}, with chart {found['a_chart']}\n+ {second}, with chart {found['b_chart']}")
        terminal.say("\n".join(_differences(found, full=given.full)))
    return Exit.HAS_CHANGES if given.exit_code and not found["same"] else Exit.OK


def _differences(found: Tree, *, full: bool) -> Iterator[str]:
    parts = {**_DIFFS, "changes": "Objects", "hook_changes": "Hooks"}
    differing = ", ".join(title.lower() for field, title in parts.items() if found[field])
    yield "They are the same." if found["same"] else f"They differ in: {differing}."
    yield from (f"Note: {note}" for note in found["notes"])
    for field, title in _DIFFS.items():
        if found[field]:
            yield f"\n{title}\n{diffs.shown(found[field], full=full)}"
    for field, prefix in (("changes", ""), ("hook_changes", "hook ")):
        for change in found[field]:
            yield f"\n{_SIDES.get(change['action'], 'Differs')}: {prefix}{change['kind']} {change['name']}"
            yield diffs.shown(change["diff"], change["kind"], full=full)


def stacks(client: Client, given: Namespace) -> Exit:
    with client.patience():
        found = client.get(f"/stacks/{given.name}") if given.name else client.items("/stacks", None)
    if given.name and not given.json:
        _show_stack(found)
    else:
        _listed(found, given)
    is_in_sync = all(each["in_sync"] for each in ([found] if given.name else found["items"]))
    return Exit.HAS_CHANGES if given.exit_code and not is_in_sync else Exit.OK


def _show_stack(stack: Tree) -> None:
    terminal.say(f"Stack {stack['name']}: {stack['state']}.")
    rows = [*stack["releases"], *({**each, "state": "orphan"} for each in stack["orphans"])]
    fields = ("stage", "cluster", "namespace", "name", "chart", "installed_chart", "state", "changed_by")
    terminal.table({_HEADINGS.get(field, field).upper(): field for field in fields}, rows)
    for each in stack["releases"]:
        if each["why"]:  # too long for a cell
            terminal.say(f"{each['cluster']}/{each['namespace']}/{each['name']}: {each['why']}")
