"""Quoting, and the little reading of a server's own CREATE statements that copying them takes."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|`(?:[^`\\]|\\.)*`|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_REFRESHING = r"\w+ MATERIALIZED VIEW (?:IF NOT EXISTS )?\S+ (?:UUID _+ )?(?:TO INNER UUID _+ )?REFRESH\b"
_BEFORE_THE_QUERY = r"(?= DEFINER = | SQL SECURITY | COMMENT _| *$)"
_WITH_COLLECTIONS = "AzureBlobStorage|AzureQueue|Kafka|MongoDB|MySQL|NATS|PostgreSQL|RabbitMQ|Redis|S3|S3Queue|URL"
_MACRO = re.compile(r"\{([^{}]+)\}")


def literal(text: str) -> str:
    return _quote(text, "'")


def literals(texts: Iterable[str]) -> str:
    return f"({', '.join(map(literal, texts))})"


def identifier(*parts: str) -> str:
    return ".".join(_quote(part, "`") for part in parts)


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, f"\\{mark}") + mark


def unquote(token: str) -> str:
    if not _QUOTED.fullmatch(token):
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1], flags=re.DOTALL)


def expand(text: str, macros: Mapping[str, str]) -> str:
    for _ in range(10):  # a macro may name another, as deep as the server allows
        text = _MACRO.sub(lambda found: macros.get(found[1], found[0]), text)
    return text


def _outline(statement: str, depth: int) -> str:
    """Equally long, with blanks for whatever is quoted or inside more than `depth` brackets."""
    level, kept = 0, []
    for character in _QUOTED.sub(lambda found: "_" * len(found[0]), statement):
        level -= character in ")]"
        kept.append(character if level <= depth else "_")
        level += character in "(["
    return "".join(kept)


@dataclass(frozen=True)
class Engine:
    name: str
    arguments: tuple[str, ...]  # as written
    span: tuple[int, int]  # of the arguments in the statement


def engine_of(statement: str) -> Engine:
    """A view's is that of its inner table. The name is empty where there is none."""
    if not (found := re.search(r"\bENGINE = (\w+)(?:\((_*)\))?", _outline(statement, 0))):
        return Engine("", (), (0, 0))
    start, end = found.span(2)
    if start == end:
        return Engine(found[1], (), (0, 0))
    inside = statement[start:end]
    commas = [-1, *(comma.start() for comma in re.finditer(",", _outline(inside, 0))), len(inside)]
    arguments = tuple(inside[left + 1 : right].strip() for left, right in pairwise(commas))
    return Engine(found[1], arguments, (start, end))


def with_arguments(statement: str, *leading: str) -> str:
    """Puts these texts in place of the engine's first arguments."""
    engine = engine_of(statement)
    arguments = [*map(literal, leading), *engine.arguments[len(leading) :]]
    return statement[: engine.span[0]] + ", ".join(arguments) + statement[engine.span[1] :]


def _head(statement: str) -> str:
    """The outline of a view's statement, up to its query. It is slow, so a plan looks for its words first."""
    return _outline(statement, 0).partition(" AS ")[0]


def refreshes(statement: str) -> bool:
    return bool(re.match(_REFRESHING, _head(statement)))


def appends(statement: str) -> bool:
    return bool(re.match(rf"{_REFRESHING}.* APPEND\b", _head(statement)))


def definer_of(statement: str) -> str:
    """Empty where it names none."""
    found = " DEFINER = " in statement and re.search(r" DEFINER = (\S+)", _head(statement))
    return unquote(statement[slice(*found.span(1))]) if found else ""


def skips_access_checks(statement: str) -> bool:
    return " SQL SECURITY NONE" in statement and " SQL SECURITY NONE" in _head(statement)


def collection_of(statement: str) -> str:
    """The named collection that a table or dictionary takes its address from, or empty."""
    found = re.search(rf"(?:ENGINE =|\) AS) (?i:{_WITH_COLLECTIONS})\((\w+)[,)]|SOURCE\(\w+\(NAME (\w+)", statement)
    return found[1] or found[2] if found else ""


def reads(statement: str, table: str) -> bool:
    """Whether its query names a table of that name, in whichever database."""
    name = r"(?:\w+|`(?:[^`\\]|\\.)*`)"
    return table in map(unquote, re.findall(rf"\b(?:FROM|JOIN) (?:{name}\.)?({name})", statement))


def repeatable(statement: str) -> str:
    """Safe to run twice, and without the POPULATE or the first refresh that would insert a view's rows once more."""
    head = _head(statement)
    if found := re.search(rf" POPULATE{_BEFORE_THE_QUERY}", head):
        statement = statement[: found.start()] + statement[found.end() :]
    elif appends(statement) and (found := re.search(rf"(?: EMPTY)?{_BEFORE_THE_QUERY}", head)):
        statement = f"{statement[: found.start()]} EMPTY{statement[found.end() :]}"
    kinds = r"DATABASE|TABLE|DICTIONARY|FUNCTION|(?:\w+ )?VIEW"
    return re.sub(rf"^(?:CREATE|ATTACH) ({kinds}) (?:IF NOT EXISTS )?", r"CREATE \1 IF NOT EXISTS ", statement)


def as_table(statement: str, name: str) -> str:
    """What follows `CREATE TABLE x`, under a new name."""
    return f"{name} {statement[_outline(statement, 0).index('(') :]}"


def without_secrets(message: str, statement: str) -> str:
    """Any text in a definition may be a password, and a server's message may repeat it whole or in part."""
    texts = [token for token in _QUOTED.findall(statement) if token.startswith("'")]
    if (engine := engine_of(statement)).name.startswith("Replicated"):
        texts = [text for text in texts if text not in engine.arguments]
    texts += re.findall(r"(?i)\bPASSWORD (\w+)", statement)
    secrets = {form for text in texts for form in (text.strip("'"), unquote(text)) if form}
    secrets |= {word for secret in secrets for word in re.findall(r"\w{4,}", secret)}
    for secret in sorted(secrets, key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "…", message)
    return message
