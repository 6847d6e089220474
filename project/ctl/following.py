"""Follows an operation to its end, and prints each step as it happens."""

import time
from collections.abc import Iterator

from project.common.trees import Tree
from project.ctl import rollout_progress, terminal
from project.ctl.client import Client
from project.ctl.exits import Exit
from project.ctl.report import loss_line

POLL_SECONDS = 25  # below the idle limit of most proxies
SHORTEST_POLL_SECONDS = 0.2  # a server with too many waiters answers at once
UNCHANGED_POLL_SECONDS = 1.0


def follow(client: Client, operation_id: int, timeout: float, *, through_approval: bool) -> tuple[Tree, Exit]:
    until, seen, printed = (began := time.monotonic()) + timeout, "", dict[str, str]()
    releases, is_busy = rollout_progress.Releases(client), False
    while True:
        asked_at = time.monotonic()
        # A busy rollout changes with each child, and each change would have the server answer.
        seconds = max(min(until - asked_at, POLL_SECONDS), 0) if seen and not is_busy else 0
        if is_busy and releases.are_nearly_done:  # the server then answers as soon as it ends, and not before
            seconds, seen = max(min(until - asked_at, UNCHANGED_POLL_SECONDS), 0), ""
        operation = client.get(f"/operations/{operation_id}/wait", timeout=round(seconds, 2), seen=seen)
        steps = []
        for subject, line in _progress(operation).items():
            if line.startswith("  running") and printed.get(subject, "").startswith("  waiting"):
                continue  # one of the many looks of a step that waits
            if line and printed.get(subject) != line:
                steps.append(line)
            printed[subject] = line
        is_busy = rollout_progress.is_busy(operation)
        for line in releases.among(steps, operation) if rollout_progress.has_begun(operation) else steps:
            terminal.note(line)
        # The newer one does this one's work too. Not so a rollout, which may be of another file.
        if (newer := operation["superseded_by_id"]) and not rollout_progress.is_rollout(operation):
            terminal.note(f"Operation {operation_id} was superseded by operation {newer}, which is followed now.")
            operation_id, seen, printed = newer, "", {}
            continue
        if operation["finished_at"]:
            return operation, Exit.OK if operation["state"] == "succeeded" else Exit.FAILED
        is_late = time.monotonic() >= until
        if operation["settled"] and (is_late or not through_approval):
            return operation, Exit.NEEDS_APPROVAL
        if is_late:
            return operation, Exit.TIMED_OUT
        pause = UNCHANGED_POLL_SECONDS if operation["progress"] == seen else SHORTEST_POLL_SECONDS
        pause = min(pause, (time.monotonic() - began) / 2)  # a short operation is not kept waiting
        if is_busy:
            pause = min(max(pause / 2, (asked_at - began) / 40, releases.seconds_left), rollout_progress.SECONDS)
        time.sleep(max(min(asked_at + pause, until) - time.monotonic(), 0))
        seen = operation["progress"]


def outcome(operation: Tree, code: Exit) -> str:
    name = f"Operation {operation['id']}"
    if code == Exit.TIMED_OUT:
        return f"{name} is still {operation['state']}, and goes on. {operation['error'] or operation['reason']}".strip()
    if code == Exit.NEEDS_APPROVAL and operation.get("question"):
        return "\n".join([f"{name} needs approval. {operation['question']['text']}", *_answers(operation)])
    if code == Exit.NEEDS_APPROVAL:
        return f"{name} {'needs approval' if operation['needs_approval'] else 'is paused'}. {operation['reason']}"
    state = "was cancelled" if operation["state"] == "cancelled" else operation["state"]
    if newer := operation["superseded_by_id"]:
        return f"{name} was replaced by operation {newer} before it finished. Follow that: quarterdeck ctl wait {newer}"
    return f"{name} {state}. {operation['error'] or operation['reason']} {rollout_progress.undone(operation)}".strip()


def _answers(operation: Tree) -> Iterator[str]:
    question = operation["question"]
    yield from (loss_line(loss["kind"], loss["name"], loss["reason"]) for loss in question["losses"])
    for action in ("approve", "skip", "cancel"):
        if choice := question[action]:
            yield f"  {choice['label']}: quarterdeck ctl {action} {operation['id']} --wait-id {operation['wait_id']}"


def _progress(operation: Tree) -> dict[str, str]:
    lines = {"title": f"Operation {operation['id']}: {operation['title']}"}
    busy = rollout_progress.busy_steps(operation)
    for position, step in enumerate(operation["steps"]):
        if step in busy and not operation["needs_approval"]:  # it wakes for each child, and they have their own lines
            step = {**step, "state": "running", "note": ""}
        line = f"  {step['state']:<9}  {step['title']}" + (f": {step['note']}" if step["note"] else "")
        lines[str(position)] = "" if step["state"] == "pending" else line
    is_held = operation["state"] in ("queued", "paused") or (operation["state"] == "waiting" and operation["error"])
    why = f"{operation['reason']} {operation['error']}".strip()
    lines["state"] = f"  {operation['state']:<9}  {why}" if is_held and why else ""
    return lines
