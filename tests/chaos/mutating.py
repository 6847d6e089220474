"""Spoils a sound input a little, so that it gets past a parser's first checks and meets the later ones."""

import copy
import json
import re

LONG = 100_000  # enough to show up quadratic work
ODD_TEXTS = [
    *("", " ", "\n", "\0", "\ud800", "\ufeff", "²", "٣", "ß", "İ", "-", "--", "/", "//", "~", "~2", "..", "*", "?"),
    *("0", "-1", "00", "1.", "1e999", "0x", "9" * 20, "9" * 5000, "{", "}", "{}", "{0}", "{chi", "%s", "<a>", "\\"),
    *("true", "null", ",", "|", "||", "=", ">=", "#", "L", "W", "/0", "a/b", "a.b", "1h", "1Gi", "@", ":"),
]
ODD_VALUES = [None, True, False, 0, -1, 1.5, 2**31, 2**64, 10**400, 1e308, [], {}, [[]], [None], [{}], {"": {}}]
SYNTAX = [
    *(b"\xff", b"\xff\xfe", b"\0", b"\t", b"\r", b"\n---\n", b"\n...\n", b"\n%YAML 9.9\n---\n", b"\n%TAG ! %ff\n---\n"),
    *(b"&a ", b"*a", b"<<: ", b"? ", b"- ", b": ", b"!!binary ", b"!!int ", b"!!set ", b"!%ff ", b"!%ed%a0%80 ", b"|9"),
    *(
        b"[",
        b"]",
        b"{",
        b"}",
        b'"',
        b"'",
        b",",
        b"\\ud800",
        b"\\U7fffffff",
        b"NaN",
        b".inf",
        b"0o8",
        b"1_",
        b"[" * 2000,
    ),
]
_TOKEN = re.compile(r"\w+|\W")


def text(random, sound):
    tokens = _TOKEN.findall(sound) or [""]
    for _ in range(random.randint(1, 2)):
        place, chance = random.randrange(len(tokens)), random.random()
        if chance < 0.03:
            tokens[place] = (tokens[place] or "1") * (LONG // max(len(tokens[place]), 1))
        elif chance < 0.3:
            tokens[place] = str(random.choice([0, 1, 7, 31, 60, 1000]))
        elif chance < 0.5:
            tokens.insert(place, random.choice(tokens))
        else:
            tokens[place] = random.choice(["", tokens[place]]) + random.choice(ODD_TEXTS)
    return "".join(tokens)


def tree(random, sound):
    root = [copy.deepcopy(sound)]
    for _ in range(random.randint(1, 3)):
        places = list(_places(root))
        (holder, key), (other, other_key) = random.choice(places), random.choice(places)
        chance = random.random()
        if chance < 0.1 and holder is not root:
            del holder[key]
        elif chance < 0.2 and isinstance(holder, dict):
            holder[text(random, key)] = holder.pop(key)
        elif chance < 0.2 and holder is not root:
            holder.append(copy.deepcopy(holder[key]))
        elif chance < 0.35:
            holder[key] = copy.deepcopy(other[other_key])
        elif chance < 0.7 and isinstance(holder[key], str):
            holder[key] = text(random, holder[key])
        else:
            holder[key] = copy.deepcopy(random.choice(random.choice([ODD_VALUES, ODD_VALUES, ODD_TEXTS])))
    return root[0]


def data(random, sound):
    spoilt = bytearray(sound)
    for _ in range(random.randint(1, 3)):
        start = random.choice([0, *(found.start() for found in re.finditer(rb"(?<=\W)", spoilt))])
        spoilt[start : start + random.choice([0, 0, 1, 8, len(spoilt)])] = random.choice([b"", *SYNTAX])
    return bytes(spoilt)


def documents(random, sound, write=json.dumps, separator="\n"):
    """The bytes of a stream, with either one document's structure or the syntax spoilt."""
    if random.random() < 0.3:
        return data(random, separator.join(map(write, sound)).encode())
    chosen = random.randrange(len(sound))
    written = (
        json.dumps(tree(random, each), ensure_ascii=False) if number == chosen else write(each)
        for number, each in enumerate(sound)
    )
    return separator.join(written).encode(errors="backslashreplace")


def _places(holder):
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
