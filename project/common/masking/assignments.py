"""Finds the values that a text assigns to the name of a secret, in most formats of settings."""

import re
from collections.abc import Iterator

from project.common.masking import names, shapes, words
from project.common.masking.names import Role
from project.common.masking.search import Span

_CUE = re.compile(rb"pass|pw|secret|token|key|cred|auth|cookie|salt|dsn|pat\b|psk|pin\b|hook|bearer")
_NAME_REST = re.compile(r"[\w.-]*+")
_NAME_START = re.compile(r"[\w.-]{0,100}\Z")
# A colon needs a space or a quote beside it, or `external-secrets:1.0` would lose its tag.
_SIGN = re.compile(
    r"""(?:(?P<sign>\\?["']?\]?[ \t]{0,40}+=(?!~)>?|\\?["'][ \t]{0,40}+:|:(?=[ \t"']))[ \t]*+|[ \t]++(?=[^\s-]))"""
)
_ELEMENT = re.compile(
    r"(?:\s[^<>]{0,500})?(?<!/)>\s{0,200}+(?:<!\[CDATA\[([^\n]{0,2000}?)]]>|([^<]{1,8000}+))(?=\s*</)"
)
# No group is repeated possessively: before 3.11.5, Python lets such a match run too far.
_QUOTED = re.compile(r""""((?:[^"\\\n]++|\\.)*)|'((?:[^'\n]++|'')*)|\\"([^"\\\n]*+)""")
_BLOCK = re.compile(r"[|>][-+]?\r?\n(?P<indent>[ \t]++)([^\n]*+(?:\n(?P=indent)[^\n]*+)*)")
_TO_COMMENT = re.compile(r"(.*?)(?= #|[\r\n]|\Z)")
_TO_NEXT_SETTING = re.compile(r"(.*?)(?=[ \t&;,][\w.-]{1,40}=|[ \t]-|[\r\n]|\Z)")
_TO_SPACE = re.compile(r"(.*?)(?=[&;,][\w.-]{1,40}=|\s|\Z)")
_STARTS_A_LINE = re.compile(r"""(?:\A|\n)[\s+#"'-]*(?:(?:echo|export|printf) ["']?)?\Z""")
_STRUCTURE = re.compile(r"""[{\[]\s*(?:[{\["'\]}]|\Z)|[|>][-+]?\Z""")
_WITHOUT_A_SIGN = ("requirepass", "masterauth", "bindpw", "rootpw", "auth_pass")
_LAST_ON_ITS_LINE = re.compile(r"""(?:"([^"\n]{1,2000})"|([^\s"]{1,2000}?));?[ \t]*+(?:\r?\n|\Z)""")


def spans(text: str, *, is_prose: bool) -> Iterator[Span]:
    position, lowered = 0, text.encode("ascii", "replace").lower()  # of the same length
    while cue := _CUE.search(lowered, position):
        head = _NAME_START.search(text, max(position, cue.start() - 100), cue.start())
        rest = _NAME_REST.match(text, cue.end())
        assert head
        assert rest
        start, position = head.start(), rest.end()
        name = text[start:position].lstrip("-")
        may_hold_one = names.names_a_secret(name) or name.lower() in ("key", "auth") or "hook" in name.lower()
        if len(name) > 200 or not may_hold_one:
            continue
        if span := _element(text, start, position) or _assigned(text, start, position, is_prose=is_prose):
            value = text[span[0] : span[1]]
            if _is_secret(name, value, is_prose=is_prose):
                position = max(position, span[1])
                yield span
            elif len(value) > 200 and "\n" not in value:
                position = span[1]  # or a long line would be read again and again


def _is_secret(name: str, value: str, *, is_prose: bool) -> bool:
    if name.lower() == "auth":  # of a Docker configuration
        return ":" in shapes.decoded(value)
    if is_prose and name in ("secret", "Secret", "secrets") and shapes.is_name(value.partition(" ")[0].strip(".,;")):
        return False
    return names.is_secret((name,), value) and not _STRUCTURE.match(value)


def _element(text: str, start: int, end: int) -> Span | None:
    if text.endswith("<", 0, start) and (match := _ELEMENT.match(text, end)):
        begin, value = match.start(match.lastindex or 0), match[match.lastindex or 0]
        return begin, begin + len(value.rstrip())
    return None


def _assigned(text: str, start: int, end: int, *, is_prose: bool) -> Span | None:
    """The value after the name at this place."""
    name, after = text[start:end], _SIGN.match(text, end)
    if not after or text.endswith("<", 0, start):
        return None
    sign, begin = after["sign"] or "", after.end()
    is_flag = name.startswith("--") or (name.startswith("-") and name.endswith(("pass", "password")))
    if not (sign or is_flag or name in _WITHOUT_A_SIGN):
        return None if is_prose else _directive(text, start, end, begin)
    if _STRUCTURE.match(text, begin, begin + 200):
        return None
    if match := _QUOTED.match(text, begin) or _BLOCK.match(text, begin):
        return match.span(match.lastindex or 0)
    starts_a_line = bool(_STARTS_A_LINE.search(text[max(0, start - 60) : start]))
    before = text[max(0, start - 200) : begin].rpartition("\n")[2]
    open_quote = next((mark for mark in "'\"" if before.count(mark) % 2), "")  # the value ends with it
    quote = open_quote if text.endswith(("'", '"'), 0, start) else ""
    if sign.endswith(":"):
        pattern = _TO_COMMENT if starts_a_line or quote or not is_prose else _TO_SPACE
    else:
        pattern = _TO_NEXT_SETTING if sign and (quote or text[start - 1 : start] in ("", "\n")) else _TO_SPACE
    match = pattern.match(text, begin)
    assert match
    value = (match[1].partition(open_quote)[0] if open_quote else match[1]).rstrip()
    if is_prose and not sign.endswith(("=", ">")) and _reads_on(value, is_alone=starts_a_line):
        return None
    return begin, begin + len(value)


def _directive(text: str, start: int, end: int, begin: int) -> Span | None:
    """`HTTP_Passwd X` and `proxy_set_header X-Api-Key "X";`. A plain word such as `password` is more often prose."""
    name, match = text[start:end], _LAST_ON_ITS_LINE.match(text, begin)
    if not match or names.role(name) is not Role.SECRET:
        return None
    is_first = bool(_STARTS_A_LINE.search(text[max(0, start - 60) : start]))
    value = match[match.lastindex or 0]
    is_setting = (is_first or match[1]) and not name.isalpha() and not shapes.is_wordy(value)
    return match.span(match.lastindex or 0) if is_setting or shapes.looks_like_a_password(value) else None


def _reads_on(value: str, *, is_alone: bool) -> bool:
    """Whether a sentence goes on after the colon. One word after a name on a line of their own is a value."""
    first, _, more = value.partition(" ")
    word = first.strip(".,;:()`")
    is_plain = not word or shapes.is_measure(word) or shapes.is_place(word) or words.is_ordinary(word)
    return is_plain and (bool(more) or not is_alone or word != first)
