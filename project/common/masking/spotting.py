"""Finds the secrets inside a text by their shape, or by what stands before them. Every search takes linear time."""

import re
from collections.abc import Iterator

from project.common.masking import names, shapes, words
from project.common.masking.search import Span

# A password may hold a slash, so `host:8080/path@` is told apart by its port.
_IN_ADDRESSES = re.compile(
    r"""://(?:[^/\s:@<"]{0,200}:(?![0-9]{1,5}[/,])([^\s@"]{1,200}(?:@[^\s@/"',]{1,200}){0,3})|([\w-]{20,200}))@"""
)
_IN_QUERIES = re.compile(
    r"[?&;](?i:sig|signature|x-(?:amz|goog)-(?:signature|credential|security-token)|(?:access_|private_|auth_)?token"
    r"|api[-_]?key|client_secret|password)=([^\s&\"'<>]{1,2000})"
)
_WEBHOOKS = r"hooks\.slack\.com/\w{1,20}", r"discord(?:app)?\.com/api/webhooks", r"webhook\.office\.com"
_IN_HEADERS = re.compile(r"B(?:earer|asic) ((?=[a-zA-Z]{0,19}(?:[0-9=_~+/-]|\.\w)|[a-zA-Z]{20})[\w.~+/=-]{6,})")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr])++((?:[\w\s+/=:,\\]|-(?!-))++)")
_PASSWORD_HASH = re.compile(r"\$(?:2[abxy]|apr1|argon2i?d?|pbkdf2[\w-]{0,10}|[156y])\$[\w./$=,+]{20,}")
_RUN = re.compile(r"(?:(?<![0-9])[0-9]{8,10}:|(?<![\w.-])|(?<=\\n))[A-Za-z0-9][\w.-]{15,}+", re.ASCII)
_EVIDENT = (
    *(_IN_ADDRESSES, _IN_QUERIES, _IN_HEADERS, _PRIVATE_KEY, _PASSWORD_HASH),
    *(re.compile(rf"{host}/([\w@/-]+)") for host in _WEBHOOKS),  # apart, since a fixed start is found much faster
)
_ONLY_RUNS = bytes(byte if chr(byte).isalnum() or chr(byte) in "_.-" else 32 for byte in range(256))
_ENCODED_PEM = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/]{40,}+={0,2}")
_WORD = re.compile(r"[A-Za-z0-9+/_-]{16,}+={0,2}")

_CUE = re.compile(rb"pass|pw|secret|token|key|cred|auth|cookie|salt|dsn|pat\b|psk|pin\b|hook|bearer")
_NAME_REST = re.compile(r"[\w.-]*+")
_NAME_START = re.compile(r"[\w.-]{0,100}\Z")
# A colon needs a space or a quote beside it, or `external-secrets:1.0` would lose its tag.
_SIGN = re.compile(
    r"""(?:(?P<sign>\\?["']?\]?[ \t]{0,40}+=>?|\\?["'][ \t]{0,40}+:|:(?=[ \t"']))[ \t]*+|[ \t]++(?=[^\s-]))"""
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
_WITHOUT_A_SIGN = ("requirepass", "masterauth", "bindpw", "rootpw", "auth_pass")
_IN_COMMANDS = re.compile(
    r"""curl\b[^\n]{0,300}? (?:-u|--user)[ =]?["']?[^\s:"']{1,100}:([^\s"']{1,200})"""
    r"""|(?:mysql|mariadb)\w{0,8}\b[^\n]{0,300}? -p["']?([^\s"']{1,200})"""
    r"""|(?:sshpass|(?:docker|podman|registry) login\b[^\n]{0,300}?) -p ?["']?([^\s"']{1,200})"""
    r"""|redis-cli\b[^\n]{0,300}? -a ["']?([^\s"']{1,200})"""
    r"""|(?:IDENTIFIED(?: WITH \w{1,40})? BY|PASSWORD|identified by|with password) '+([^'\n]{1,200})'"""
    r"""|name["']?[:=] ?["']?[\w.-]{0,60}(?i:password|token|secret|api_?key)["']?,?\s{1,80}["']?value["']?[:=] ?"""
    r"""["']?([^\s"']{1,2000})"""
)
_IN_COMMANDS_CUE = re.compile(
    r"curl|mysql|mariadb|sshpass|login|redis-cli|IDENTIFIED|PASSWORD|identified|password|value"
)
_FLAG = re.compile(r"--?[\w.-]{1,100}")


def self_evident(text: str) -> Iterator[Span]:
    """Those that no sentence and no name can be taken for: in addresses and headers, keys, and known tokens."""
    for pattern in _EVIDENT:
        yield from _values(pattern, text)
    for run in _RUN.finditer(text) if _may_hold_a_token(text) else ():
        if not shapes.is_name(run[0]) and shapes.is_token(run[0]):
            yield run.start(), run.start() + len(run[0].rstrip("."))
    for encoded in _ENCODED_PEM.finditer(text):
        if "PRIVATE KEY" in shapes.decoded(encoded[0]):
            yield encoded.span()


def in_settings(text: str) -> Iterator[Span]:
    """In a configuration file, a connection string or a command line. They may overlap."""
    yield from self_evident(text)
    yield from _named(text, is_prose=False)


def in_prose(text: str) -> Iterator[Span]:
    """In a log or a message, where `token: the server is away` holds none."""
    yield from self_evident(text)
    yield from _named(text, is_prose=True)


def random_words(text: str) -> Iterator[Span]:
    """For a text that is likely to hold secrets, since an id or a digest looks the same."""
    for word in _WORD.finditer(text):
        is_digest = text.endswith(("sha256:", "sha512:"), 0, word.start())
        if shapes.looks_random(word[0]) or (shapes.is_hexadecimal(word[0]) and not is_digest):
            yield word.span()


def follows_a_secret_flag(previous: object, text: str) -> bool:
    """As in `["--password", "x"]`."""
    if not (isinstance(previous, str) and _FLAG.fullmatch(previous)) or text.startswith("-"):
        return False
    return names.is_secret((previous.lstrip("-"),), text)


def _may_hold_a_token(text: str) -> bool:
    """Several times quicker than finding where. Every page is asked."""
    runs = (run.decode().lstrip("_.-") for run in set(_ascii(text).translate(_ONLY_RUNS).split()) if len(run) >= 16)
    return any(run.startswith("AA") or shapes.is_token(run) or shapes.is_token(run[1:]) for run in runs)


def _ascii(text: str) -> bytes:
    """Of the same length."""
    return text.encode("ascii", "replace")


def _values(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    for match in pattern.finditer(text):
        start, value = match.start(match.lastindex or 0), match[match.lastindex or 0].rstrip()
        if value and not shapes.is_stand_in(value):
            yield start, start + len(value)


def _named(text: str, *, is_prose: bool) -> Iterator[Span]:
    if _IN_COMMANDS_CUE.search(text):
        yield from _values(_IN_COMMANDS, text)
    position, lowered = 0, _ascii(text).lower()
    while cue := _CUE.search(lowered, position):
        head, rest = (
            _NAME_START.search(text, max(position, cue.start() - 100), cue.start()),
            _NAME_REST.match(text, cue.end()),
        )
        assert head
        assert rest
        start, position = head.start(), rest.end()
        name = text[start:position].lstrip("-")
        if len(name) > 200 or not (
            names.names_a_secret(name) or name.lower() in ("key", "auth") or "hook" in name.lower()
        ):
            continue
        if span := _element(text, start, position) or _assigned(text, start, position, is_prose=is_prose):
            value = text[span[0] : span[1]]
            if _is_secret(name, value, is_prose=is_prose):
                position = max(position, span[1])
                yield span
            elif len(value) > 200:
                position = span[1] if "\n" not in value else position  # or a long line would be read again and again


def _is_secret(name: str, value: str, *, is_prose: bool) -> bool:
    if name.lower() == "auth":  # of a Docker configuration
        return ":" in shapes.decoded(value)
    if name in ("secret", "Secret", "secrets", "Secrets") and shapes.is_name(value.strip(".,;")) and is_prose:
        return False
    return names.is_secret((name,), value) and value.lower() not in ("{", "[", "|", ">")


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
    if not (sign or name.startswith("--") or name in _WITHOUT_A_SIGN):
        return None
    if match := _QUOTED.match(text, begin) or _BLOCK.match(text, begin):
        return match.span(match.lastindex or 0)
    starts_a_line = bool(_STARTS_A_LINE.search(text[max(0, start - 60) : start]))
    quote = (
        text[start - 1 : start]
        if text.endswith(("'", '"'), 0, start) and not sign.lstrip("\\").startswith(("'", '"'))
        else ""
    )
    if sign.endswith(":"):
        pattern = _TO_COMMENT if starts_a_line or quote or not is_prose else _TO_SPACE
    else:
        pattern = _TO_NEXT_SETTING if sign and (quote or text[start - 1 : start] in ("", "\n")) else _TO_SPACE
    match = pattern.match(text, begin)
    assert match
    value = (match[1].partition(quote)[0] if quote else match[1]).rstrip()
    if is_prose and not sign.endswith(("=", ">")) and _reads_on(value, is_alone=starts_a_line):
        return None
    return begin, begin + len(value)


def _reads_on(value: str, *, is_alone: bool) -> bool:
    """Whether a sentence goes on after the colon. One word after a name on a line of their own is a value."""
    first, _, more = value.partition(" ")
    word = first.strip(".,;:()`")
    is_plain = not word or shapes.is_measure(word) or shapes.is_place(word) or words.is_ordinary(word)
    return is_plain and (bool(more) or not is_alone or word != first)
