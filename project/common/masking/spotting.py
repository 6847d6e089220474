"""Finds the secrets inside a text by their shape, or by what stands before them. Every search takes linear time."""

import re
from collections.abc import Iterator
from functools import lru_cache

from project.common.masking import assignments, names, shapes
from project.common.masking.search import Span

# A password may hold a slash, so `host:8080/path@` is told apart by its port.
_IN_ADDRESSES = re.compile(
    r"""://(?:[^/\s:@<"]{0,200}:(?![0-9]{1,5}[/,])([^\s@"]{1,200}(?:@[^\s@/"',]{1,200}){0,3})|((?=[\w-]{20}|[\w-]{0,20}[0-9][a-zA-Z])[\w-]{8,200}))@"""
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

_ARGUMENT = r"""["']?([^\s"']{1,2000})"""
_SECRET_NAME = r"[\w.-]{0,60}(?i:password|token|secret(?:\.key)?|api_?key)"
# Formats in which only its place tells a password. Each starts with fixed text, which is found fast.
_IN_PLACES = [
    re.compile(pattern)
    for pattern in (
        rf"""curl\b[^\n]{{0,300}}? (?:-u|--user)[ =]?["']?[^\s:"']{{1,100}}:{_ARGUMENT}""",
        *(rf"{program}\w{{0,8}}\b[^\n]{{0,300}}? -p{_ARGUMENT}" for program in ("mysql", "mariadb")),
        rf"sshpass -p ?{_ARGUMENT}",
        rf" login\b[^\n]{{0,300}}? -p {_ARGUMENT}",
        rf"redis-cli\b[^\n]{{0,300}}? -a {_ARGUMENT}",
        rf" pass:{_ARGUMENT}",  # openssl
        r"IDENTIFIED(?: WITH \w{1,40})? BY '+([^'\n]{1,200})'",
        r"identified by '+([^'\n]{1,200})'",
        r"PASSWORD '+([^'\n]{1,200})'",
        r"with password '+([^'\n]{1,200})'",
        r"user \S{1,100} on [^\n>]{0,200}>(\S{1,200})",  # Redis
        rf"login \S{{1,100}}\s{{1,20}}password {_ARGUMENT}",  # netrc
        rf"stats auth [^\s:]{{1,100}}:{_ARGUMENT}",  # HAProxy
        r"oracle:thin:\w{1,100}/([^\s@]{1,200})@",
        r":5432:[^\s:]{1,100}:[^\s:]{1,100}:(\S{1,200})",  # pgpass
        rf"""define\(\s?["']{_SECRET_NAME}["'],\s?{_ARGUMENT}""",
        rf"""--{_SECRET_NAME}["'], {_ARGUMENT}""",  # a list of arguments, as Python prints it
        rf"<name>{_SECRET_NAME}</name>\s{{0,80}}<value>([^<]{{1,2000}})",
        *(
            rf"""{field}["']?[:=] ?["']?{_SECRET_NAME}["']?,?\s{{1,80}}["']?value["']?[:=] ?{_ARGUMENT}"""
            for field in ("name", "type")
        ),
        r"assword (?:for|of) \S{1,100}(?::| is) (?![a-z]+ )([^\s]{1,200}?)\.?(?!\S)",
    )
]
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_TYPED = re.compile(r"""[^\s"'`=:,;/\\<>()\[\]{}]{5,}+""")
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


def in_settings(text: str) -> tuple[Span, ...]:
    """In a configuration file, a connection string or a command line. They may overlap."""
    return _in_settings(text) if len(text) < 200 else _in_settings.__wrapped__(text)


@lru_cache(maxsize=4096)  # the objects of a plan repeat a few hundred short texts
def _in_settings(text: str) -> tuple[Span, ...]:
    return (*self_evident(text), *_placed(text), *assignments.spans(text, is_prose=False))


def in_prose(text: str) -> Iterator[Span]:
    """In a log or a message, where `token: the server is away` holds none."""
    yield from self_evident(text)
    yield from _placed(text)
    # Colour codes become spaces, so that the text keeps its length.
    yield from assignments.spans(_COLOUR.sub(lambda code: " " * len(code[0]), text), is_prose=True)


def random_words(text: str) -> Iterator[Span]:
    """For a text that is likely to hold secrets, since an id or a digest looks the same."""
    for word in _WORD.finditer(text):
        is_digest = text.endswith(("sha256:", "sha512:"), 0, word.start())
        if shapes.looks_random(word[0]) or (shapes.is_hexadecimal(word[0]) and not is_digest):
            yield word.span()
    yield from (word.span() for word in _TYPED.finditer(text) if shapes.looks_like_a_password(word[0]))


def follows_a_secret_flag(previous: object, text: str) -> bool:
    """As in `["--password", "x"]`."""
    if not (isinstance(previous, str) and _FLAG.fullmatch(previous)) or text.startswith("-"):
        return False
    return names.is_secret((previous.lstrip("-"),), text)


def _placed(text: str) -> Iterator[Span]:
    return (span for pattern in (_IN_PLACES if len(text) > 12 else ()) for span in _values(pattern, text))


def _may_hold_a_token(text: str) -> bool:
    """Several times quicker than finding where. Every page is asked."""
    runs = (
        run.decode().lstrip("_.-")
        for run in set(text.encode("ascii", "replace").translate(_ONLY_RUNS).split())
        if len(run) >= 16
    )
    return any(run.startswith("AA") or shapes.is_token(run) or shapes.is_token(run[1:]) for run in runs)


def _values(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    for match in pattern.finditer(text):
        start, value = match.start(match.lastindex or 0), match[match.lastindex or 0].rstrip()
        if value and not shapes.is_stand_in(value):
            yield start, start + len(value)
