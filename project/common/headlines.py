"""The start of an error, fit for the server's log, which is not encrypted and is often shipped elsewhere."""

import re

MAX_LENGTH = 240

# What follows these was printed by a hook or a template, or is a value.
_BEFORE_FOREIGN_TEXT = re.compile(
    r"exited with code \d+|killed by signal \d+|execution error (?:at|in) \([^)]*\)|error calling \w+|jqFilter"
    r"|(?:Invalid|Unsupported|Duplicate) value"
)
# After a capitalised word, a quotation is a name or an address: `Service "web"`, `Get "https://..."`.
_QUOTED = re.compile(r"""(\b[A-Z][\w.]* "[\w./:\[\]-]*")|"(?:[^"\\]|\\.)*"?|(?<!\w)'[^']*'?""")


def headline(error: str) -> str:
    """`error` is masked already. This also drops what masking cannot know to be secret."""
    error = error.strip()
    line = error[:MAX_LENGTH].partition("\n")[0]
    if found := _BEFORE_FOREIGN_TEXT.search(line):
        line = line[: found.end()]
    ending = " …" if error[len(line) :].strip(".") else error[len(line) :]
    line = _QUOTED.sub(lambda match: match[1] or '"…"', line)
    return "".join(character if character.isprintable() else " " for character in line) + ending
