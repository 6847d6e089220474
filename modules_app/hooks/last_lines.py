"""The cause of a hook's failure, from what it printed. Everyone may read it."""

import re

from project.common.masking import boundary

QUOTED_LINES = 3
MAX_CHARACTERS = 2000

# What `set -x` prints for one command. An argument in quotes may span lines.
_TRACE = re.compile(
    r"^\++ (?:([\w./-]{1,60})(?= |$))?(?:\\.|\$'(?:\\.|[^'\\])*'|'[^']*+'?|[^\n'\\$]++|[\\$])*\n?", re.MULTILINE
)
# Go prints the cause of a crash first, and then the stacks.
_GO_CRASH = re.compile(r"^(?:panic|fatal error): .*", re.MULTILINE)


def of(printed: str) -> str:
    """A trace spells out each argument, so only a command's name is taken from it."""
    if "\ngoroutine " in printed and (crash := _GO_CRASH.search(printed)):
        printed = crash[0]
    said = "\n".join(_TRACE.sub("", printed).strip().splitlines()[-QUOTED_LINES:])
    commands = [name for name in _TRACE.findall(printed) if name not in ("", "exit")]
    cause = said or (f"its last command was {commands[-1]}." if commands else "")
    return boundary.hide_output(cause[-4 * MAX_CHARACTERS :])[-MAX_CHARACTERS:]
