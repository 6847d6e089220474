"""One run of a hook for one request, outside the queues."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from django.conf import settings

from modules_app.hooks import config as hook_config
from modules_app.hooks import contexts, responses
from modules_app.hooks.outputs import KUBERNETES_PATCH
from modules_app.models import Binding, Global
from modules_app.runner.effects import Effects
from modules_app.runner.invocation import Invocation
from modules_app.runner.records import Trigger
from modules_app.runner.snapshots import Reader
from modules_app.webhooks.catalog import Webhook
from project.common.errors import Unavailable
from project.common.trees import Tree
from project.processes.children import TooSlow
from project.storage import keys, transactions

log = logging.getLogger(__name__)

SNAPSHOT_CHECK_SECONDS = 0.1
_Answer = TypeVar("_Answer")
# SQLite lets waiting writers poll ever more rarely, so in a burst the earliest request could be the last to write.
_turn_to_write = threading.RLock()


class NoAnswer(Unavailable):
    """The hook was not asked, or not done in time. The API server's `failurePolicy` decides what follows."""


@dataclass(frozen=True)
class Deadline:
    """Stands in for a step's `Run`."""

    at: float

    @property
    def left(self) -> float:
        return self.at - time.monotonic()

    def valid_until(self) -> float:
        return self.at + 1  # the watchdog is only for when this process has frozen

    def check(self) -> None:
        if self.left < -0.25:  # a running hook meets its own timeout first, whose message is the better one
            raise NoAnswer("The time for the request ran out.")

    @contextmanager
    def writing(self) -> Iterator[datetime]:
        with _turn_to_write, transactions.writing() as now:
            yield now

    def log(self, text: str) -> None:
        log.debug("%s", text)


def unlisted(webhook: Webhook) -> list[str]:
    """The snapshots that it asks for and that would be empty only because nobody has looked yet."""
    hook = webhook.hook
    if not (names := hook_config.snapshot_names(hook.config, webhook.binding)):
        return []
    rows = {row.position: row for row in Binding.objects.filter(hook=hook, family=hook_config.KUBERNETES)}
    incarnation = hook.incarnation(Global.current_epoch())

    def is_known(row: Binding | None, declared: Tree) -> bool:
        if not row or (row.spec != declared and row.activated_as != incarnation):
            return False
        return row.has_snapshot or bool(row.spec["disabled"])

    watches = enumerate(hook.config[hook_config.KUBERNETES])
    return [each["name"] for index, each in watches if each["name"] in names and not is_known(rows.get(index), each)]


def call(
    webhook: Webhook,
    fields: Tree,
    summary: str,
    deadline: Deadline,
    interpret: Callable[[Tree], _Answer],
    *,
    is_dry_run: bool = False,
) -> _Answer:
    """`fields` go into the binding context. A response that `interpret` refuses fails the run."""
    hook, variable = webhook.hook, responses.VARIABLES[webhook.type]
    _await_snapshots(webhook, deadline)
    reader = Reader(hook)
    snapshots = contexts.with_snapshots(hook.config, webhook.binding, reader.read)
    trigger = Trigger(
        webhook.name,
        [{"binding": webhook.name, "type": webhook.type, **snapshots, **fields}],
        summary,
        activation=webhook.type,
        queue="",
        is_retried=False,
        is_webhook=True,
        secret_bindings=reader.secret_bindings,
    )
    if deadline.left < 0.1:
        raise NoAnswer(f"{hook.name} was not started, because the time for the request had run out.")
    invocation = Invocation(hook, trigger, {}, keys.new_masker())
    with invocation.recorded(deadline.writing):
        result = invocation.call(deadline, min(round(deadline.left, 1), settings.HOOK_TIMEOUT), responses=[variable])
        if isinstance(result.problem, TooSlow):
            raise NoAnswer(str(result.problem))
        if is_dry_run:
            _withhold_operations(invocation)
        if not result.problem:
            response = _read(invocation, variable)
            answer = interpret(response)
        Effects(deadline, invocation).apply()
    return answer


def _read(invocation: Invocation, variable: str) -> Tree:
    response = responses.read(invocation.result.outputs[variable], invocation.hook.name, variable)
    invocation.note(response=response)
    return response


def _withhold_operations(invocation: Invocation) -> None:
    """They are still checked and recorded, so a dry run fails where the real request would."""
    if not invocation.result.problem:
        invocation.read_outputs("")
    invocation.result.outputs[KUBERNETES_PATCH] = b""


def _await_snapshots(webhook: Webhook, deadline: Deadline) -> None:
    give_up_at = time.monotonic() + deadline.left / 2
    while names := unlisted(webhook):
        if time.monotonic() > give_up_at:
            raise NoAnswer(f"{webhook.hook.name} cannot answer yet: its snapshot {names[0]} has not been listed.")
        time.sleep(SNAPSHOT_CHECK_SECONDS)
