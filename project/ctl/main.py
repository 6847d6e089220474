"""Runs one command, and turns whatever ends it into an exit code."""

import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable

from project.common.errors import Problem
from project.ctl import (
    access,
    markdown,
    module_sources,
    operations,
    options,
    preflight,
    reading,
    releases,
    stacks,
    terminal,
    timeline,
)
from project.ctl.client import Client
from project.ctl.exits import Exit, Stop

_COMMANDS: dict[str, Callable[[Client, Namespace], Exit]] = {
    **dict.fromkeys(options.FILTERS, reading.list_all),
    "history": reading.history,
    "values": reading.values,
    "compare": reading.compare,
    "stacks": reading.stacks,
    "export": reading.export,
    "preflight": preflight.check,
    "install": releases.install,
    **dict.fromkeys(("plan", "upgrade"), releases.upgrade),
    "rollback": releases.roll_back,
    "uninstall": releases.uninstall,
    "repair-record": releases.repair_record,
    **dict.fromkeys(("diff", "apply"), stacks.apply),
    "promote": stacks.promote,
    "undo": stacks.undo,
    "changes": timeline.changes,
    "revert": timeline.revert,
    "module-sources": module_sources.show,
    **dict.fromkeys(("upgrade-source", "rollback-source"), module_sources.change),
    "wait": operations.wait,
    **dict.fromkeys(("approve", "skip", "cancel", "pause", "resume", "retry"), operations.steer),
}


def run(arguments: list[str]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    given = Namespace(json="--json" in arguments, format="text")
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
    if given.json:
        terminal.document({**stop.document, "detail": str(stop), "exit_code": stop.code})
    elif given.format == "markdown":  # an empty comment would look like an empty plan
        terminal.say(markdown.failure(str(stop)))
    return stop.code
