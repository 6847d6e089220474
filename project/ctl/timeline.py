"""The commands that read the timeline, and revert one of its changes."""

from argparse import Namespace

from project.common.trees import Tree
from project.ctl import diffs, operations, options, terminal
from project.ctl.client import Client
from project.ctl.exits import Exit

_COLUMNS = ("id", "at", "kind", "target", "by", "title", "afterwards", "revert")


def changes(client: Client, given: Namespace) -> Exit:
    if given.change:
        found = client.get(f"/changes/{given.change}")
        items = [found]
    else:
        filters = {name: getattr(given, name) for name in options.CHANGE_FILTERS}
        found = client.items("/changes", given.limit, **filters, diffs=given.diff or given.json)
        items = found["items"]
    if given.json:
        terminal.document(found)
        return Exit.OK
    if given.change or given.diff:
        terminal.say("\n\n".join(_described(each, full=given.full) for each in items))
    else:
        terminal.table({field.upper(): field for field in _COLUMNS}, [_row(each) for each in items])
    if len(items) < found.get("count", 0):
        terminal.note(f"{len(items)} of {found['count']}. --limit shows more.")
    return Exit.OK


def _row(entry: Tree) -> Tree:
    by, source = entry["by"], entry["source"]
    return {
        **entry,
        "at": f"{entry['at'][:19]}Z",
        "by": by if source == "person" else f"{source} ({by})" if by else source,
        "afterwards": ", ".join(dict.fromkeys(turn["health"] for turn in entry["turns"][-3:])),
        "revert": "yes" if entry["can_revert"] else "no",
    }


def _described(entry: Tree, *, full: bool) -> str:
    row, later = _row(entry), ", ".join(map(str, entry.get("also_undoes", ())))
    lines = [
        f"Change {entry['id']}: {entry['title']}",
        f"At {row['at']}, by {row['by']}, on {entry['target']}",
        *(f"Then {turn['health']} at {turn['at'][:19]}Z. {turn['reason']}".strip() for turn in entry["turns"]),
        entry["obstacle"] and f"It cannot be reverted. {entry['obstacle']}",
        later and f"A revert also undoes: {later}",
        f"There is no diff. {entry['diff_error']}" if entry["diff_error"] else diffs.shown(entry["diff"], full=full),
    ]
    return "\n".join(filter(None, lines))


def revert(client: Client, given: Namespace) -> Exit:
    operations.require_no_plan_options(given)
    fields = {"plan": given.plan, "accept_refusals": given.accept_refusal, "force_conflicts": given.force_conflicts}
    path, body = f"/changes/{given.change}/revert", {field: value for field, value in fields.items() if value}
    with client.patience():  # it may be the undo of a large rollout
        answer = client.preview(path, body) if given.dry_run else client.change(path, body, given.idempotency_key)
    if not given.dry_run:
        if "also undoes" in answer["cause"]:
            terminal.note(answer["cause"])
        return operations.started(client, given, answer)
    from project.ctl import previews  # reading a plan takes pydantic, which is slow to import

    return (previews.of_rollout if "stages" in answer else previews.of_release)(answer, given)
