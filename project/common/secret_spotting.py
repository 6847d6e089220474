"""Recognises a secret by its name, or by what stands before it in a text. Every search here takes linear time."""

import re
from collections.abc import Iterator
from typing import Any

Span = tuple[int, int]

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(r"(password|passwd|passphrase|secret|token|credential|apikey|privatekey|requirepass)s?$")
_SECRET_LAST_WORDS = {"pass", "pwd", "key", "dsn", "salt", "dockerconfigjson", "htpasswd", "kubeconfig"}
_REFERENCE_LAST_WORDS = {"name", "names", "ref", "path", "file", "namespace", "type", "enabled", "ttl", "seconds"}
_REFERENCE_KEYS = re.compile(
    r"^existing.*(secret|configmap|claim)|pullsecrets?$|^(topology|label|selector)?key$|publickey$", re.IGNORECASE
)
_WEBHOOK_ADDRESS = re.compile(r"web[-_.]?hook[-_.]?ur[il]s?$", re.IGNORECASE)
_HEADER = re.compile(r"(authorization|cookie|auth[-_]?header)$", re.IGNORECASE)

_SELF_EVIDENT = re.compile(
    r"://[^/\s:@<]{0,200}:([^/\s@]{1,200})@"
    r"|\b(?:Bearer|Basic) ((?=[a-zA-Z]{0,19}(?:[0-9=_~+/-]|\.\w)|[a-zA-Z]{20})[\w.~+/=-]{6,})"
    r"|(?:hooks\.slack\.com/\w{1,20}|discord(?:app)?\.com/api/webhooks|webhook\.office\.com)/([\w@/-]+)"
)
# A colon needs a space or a quote beside it, or `external-secrets:1.0` would lose its tag.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,100}+)"""
    r"""(?:(?P<sign>["']?[ \t]{0,40}+=|["'][ \t]{0,40}+:|:(?=[ \t"']))[ \t]*+|[ \t]++(?=[^\s-]))"""
)
# No group is repeated possessively: before 3.11.5, Python lets such a match run too far.
_QUOTED = re.compile(r""""((?:[^"\\\n]++|\\.)*)|'((?:[^'\n]++|'')*)""")
_BLOCK = re.compile(r"[|>][-+]?\r?\n(?P<indent>[ \t]++)([^\n]*+(?:\n(?P=indent)[^\n]*+)*)")
_TO_COMMENT = re.compile(r"(.*?)(?= #|[\r\n]|\Z)")
_TO_NEXT_SETTING = re.compile(r"(.*?)(?=[ \t&;,][\w.-]{1,40}=|[ \t]-|[\r\n]|\Z)")
_TO_SPACE = re.compile(r"(.*?)(?=[&;,][\w.-]{1,40}=|\s|\Z)")
_NOT_A_VALUE = re.compile(r"\$[({]|\{\{|(?:\$[A-Z_]+|(?i:true|false|null|yes|no|on|off)|~|\{\}|\[\])$")
_NAMES_A_FILE = re.compile(r"(key|kubeconfig|credentials)$", re.IGNORECASE)
_FLAG = re.compile(r"--?[\w.-]{1,100}")


def names_a_secret(key: str) -> bool:
    words = [word.lower() for word in _WORD.findall(key)]
    if not words or words[-1] in _REFERENCE_LAST_WORDS or _REFERENCE_KEYS.search(key):
        return False
    if words[-1] in _SECRET_LAST_WORDS or _WEBHOOK_ADDRESS.search(key):
        return True
    return any(_SECRET_WORD.search(word) for word in words)


def holds_a_secret(key: str, value: Any) -> bool:
    """`authorization` and `webhook` also name whole sections of ordinary settings."""
    if isinstance(value, str) and (_HEADER.search(key) or (key.lower().endswith("webhook") and "://" in value)):
        return True
    return names_a_secret(key)


def follows_a_secret_flag(previous: Any, item: Any) -> bool:
    """As in `["--password", "x"]`."""
    if not (isinstance(previous, str) and _FLAG.fullmatch(previous)) or isinstance(item, dict | list):
        return False
    return names_a_secret(previous.lstrip("-")) and not str(item).startswith("-") and _is_value(previous, str(item))


def self_evident_spans(text: str) -> Iterator[Span]:
    """Passwords in URLs, credentials of headers and webhook addresses, which prose cannot be taken for."""
    for match in _SELF_EVIDENT.finditer(text):
        if _is_value("", match[match.lastindex or 0]):
            yield match.span(match.lastindex or 0)


def spans(text: str) -> Iterator[Span]:
    """Where a configuration file, a connection string, a URL or a command line holds secrets. They may overlap."""
    yield from self_evident_spans(text)
    position = 0
    while assignment := _ASSIGNMENT.search(text, position):
        name, position = assignment["name"], assignment.end()
        is_assigned = assignment["sign"] or name.startswith("--") or name == "requirepass"
        if not (is_assigned and holds_a_secret(name.lstrip("-"), "")):
            continue
        start, end = _value_after(assignment)
        position = max(end, position)
        if _is_value(name, text[start:end]):
            yield start, end


def _value_after(assignment: re.Match[str]) -> Span:
    text, start = assignment.string, assignment.end()
    if match := _QUOTED.match(text, start) or _BLOCK.match(text, start):
        return match.span(match.lastindex or 0)
    if (assignment["sign"] or "").endswith(":"):
        pattern = _TO_COMMENT
    elif assignment["sign"] and text[assignment.start() - 1 : assignment.start()] in ("", "\n"):
        pattern = _TO_NEXT_SETTING  # a line of its own, where a value may hold spaces
    else:
        pattern = _TO_SPACE
    match = pattern.match(text, start)
    assert match
    return start, start + len(match[1].rstrip())


def _is_value(name: str, value: str) -> bool:
    is_path = value.startswith(("/", "./")) and _NAMES_A_FILE.search(name)
    return bool(value) and not is_path and not _NOT_A_VALUE.match(value)
