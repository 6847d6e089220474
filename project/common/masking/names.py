"""Judges a value by the path that leads to it."""

import re
from enum import Enum, auto
from functools import lru_cache

from project.common.masking import shapes

Path = tuple[str, ...]


class Role(Enum):
    """What a name says of its value."""

    SECRET = auto()
    KEY = auto()  # a secret, or the name of a Secret or of an entry in one
    CONTENT = auto()  # whatever the name above it says
    DESCRIPTION = auto()  # something about a secret, or where to find it
    NOTHING = auto()


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET = re.compile(
    r"(password|passwort|passwd|passphrase|passcode|token|credential|masterauth"
    r"|(require|store|key|root|admin|db)pass"
    r"|(api|private|secret|access|license|signing|encryption|master|auth)key|(client|app|jwt)secret)s?$"
)
_SECRET_WORDS = _set(
    "pass pw pwd bindpw rootpw pat pin psk dsn salt pepper creds dockerconfigjson dockercfg kubeconfig authorization "
    "cookie bearer otp totp mnemonic"
)
_CONTENTS = _set("value values data content contents plain plaintext text string raw literal base b json pem hash env")
_DESCRIPTIONS = _set(
    "name names namespace namespaces ref refs reference selector selectors label labels annotation annotations path "
    "paths file files filename dir directory folder mount mounts volume volumes type types kind class mode method "
    "provider driver backend engine format enabled enable disabled create required optional ttl seconds timeout "
    "interval duration expiry expiration lifetime period age length size limit count min max policy strategy level "
    "prefix suffix host hosts hostname domain port ports address addr url urls uri endpoint endpoints server scheme "
    "protocol region zone bucket database db schema user users username login email id ids uid uuid issuer audience "
    "scope scopes role roles group groups version image repository registry tag digest checksum sha revision "
    "algorithm header field source store manager description title matchers receiver channel sslmode operator effect "
    "override pattern regex template cert certs certificate crt ca bundle fingerprint from to by resources verbs "
    "encoding encryption"
)
# Before `key` or `secret`.
_SECRET_KINDS = _set(
    "api secret private access license licence encryption encrypt signing sign master auth app application client "
    "account routing service integration session cookie hmac ssh shared unseal jwt admin root storage gossip aes "
    "crypto deploy consumer subscription write cipher webhook oauth tls ssl server ca cert pem"
)
_NAMES_OF_SECRETS = _set("tls ssl ca cert certs certificate server pull config env admin root auth storage service")
_NAMES_OF_KEYS = _set("topology label selector public pub partition sort annotation taint host cache primary foreign")
_REFERENCE = re.compile(
    r"^(use)?existing.*(secret|configmap|claim)|pullsecrets?$|refs?$|^(tolerations|match\w+|items)$|from(secret)?$"
    r"|selector$|^secretkeys$|mounts$",
    re.IGNORECASE,
)
_WHOLE_NAMES = re.compile(
    r"(web[-_.]?hook|slack[-_.]?api)[-_.]?ur[il]s?$|auth[-_]?header$|access[-_.]?key[-_.]?id$|key[-_.]?base$",
    re.IGNORECASE,
)
# Sections whose own settings have ordinary names, whatever the section is called.
_SECTIONS = re.compile(r"authorization|cookie|(external|sealed)[-_]?secrets?|.*accounttoken", re.IGNORECASE)


@lru_cache(maxsize=20_000)
def role(name: str) -> Role:
    words = words_of(name)
    if not words:
        return Role.NOTHING
    last, before = words[-1], words[-2] if len(words) > 1 else ""
    if _WHOLE_NAMES.search(name):
        return Role.SECRET
    if _REFERENCE.search(name) or words[0] in ("checksum", "max", "min", "num"):
        return Role.DESCRIPTION
    if last == "community" or "".join(words) == "securejsondata":  # of SNMP, and of Grafana
        return Role.KEY
    if last in _SECRET_WORDS or _SECRET.search(last):
        return Role.SECRET
    if last in ("key", "keys"):
        if before in _NAMES_OF_KEYS:
            return Role.DESCRIPTION
        # `passwordKey` and `adminPasswordSecretKey` name an entry of a Secret.
        is_entry = any(_SECRET.search(word) for word in words[-3:-1])
        return Role.SECRET if before in _SECRET_KINDS and not is_entry else Role.KEY
    if last.endswith(("secret", "secrets")):
        return Role.SECRET if before in _SECRET_KINDS - _NAMES_OF_SECRETS else Role.KEY
    if last in _CONTENTS:
        inner = role("-".join(words[:-1]))
        return inner if inner in (Role.SECRET, Role.KEY) else Role.CONTENT
    if last in _DESCRIPTIONS:
        return Role.DESCRIPTION
    return Role.SECRET if _SECRET.search(words[0]) and len(words) == 2 else Role.NOTHING  # `PASSWORD_ALICE`


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name[-200:])]


def names_a_secret(name: str) -> bool:
    """Whether a value under this name alone may be one."""
    return role(name) is Role.SECRET or (role(name) is Role.KEY and name.lower() != "key")


def is_secret(path: Path, text: str) -> bool:
    """`path` holds the keys down to the value, without the positions in lists."""
    if not (path and text) or shapes.is_stand_in(text):
        return False
    name, above = path[-1], path[:-1]
    found = role(name)
    if found is Role.KEY and name.lower() in ("key", "keys") and above and role(above[-1]) is not Role.DESCRIPTION:
        if words_of(above[-1])[1:][-1:] == ["secret"] and shapes.is_name(text):  # `clientSecret: {name, key}`
            return False
        found = role(f"{above[-1]}.key")
    if above and _REFERENCE.search(above[-1]) and (shapes.is_name(text) or found is not Role.SECRET):
        return False
    match found:
        case Role.SECRET:
            return not _is_setting(name, text)
        case Role.KEY:
            return not (_is_setting(name, text) or shapes.is_measure(text) or _names_something(name, text))
        case Role.CONTENT if above:
            return is_secret(above, text) or _is_held(path, text)
        case Role.DESCRIPTION:
            is_hook = name == "url" and "webhook" in "".join(above[-1:]).lower()
            return is_hook and "://" in text and not shapes.is_place(text)
    return ("webhook" in name.lower() and "://" in text and not shapes.is_place(text)) or _is_held(path, text)


def _is_setting(name: str, text: str) -> bool:
    """`tlsKey: /etc/tls/key.pem`, `useToken: "true"` and `tokens: 4096`."""
    if text.lower() in ("true", "false", "null", "yes", "no", "on", "off"):
        return True
    if name != "PWD" and words_of(name)[-1].endswith(("password", "pass", "passwd", "pw", "pwd", "pin")):
        return False
    return shapes.is_file(text) or shapes.is_measure(text) or text.startswith("arn:aws")


def _names_something(name: str, text: str) -> bool:
    """A lone `secret` is more often the secret itself than the name of one."""
    if name.lower() in ("secret", "secrets"):
        return shapes.is_name(text) and text.endswith(("-tls", "-cert", "-certs", "-credentials", "-config"))
    return shapes.is_name(text) or (text.isalpha() and shapes.is_wordy(text) and words_of(name)[-1] == "key")


def _is_held(path: Path, text: str) -> bool:
    """By a section such as `passwords` or `secret.data`, where people choose the names."""
    if shapes.is_measure(text) or shapes.is_place(text):
        return False
    is_direct = True
    for name in reversed(path[:-1]):
        found = role(name)
        if found is Role.DESCRIPTION or _SECTIONS.fullmatch(name):
            return False
        if found is Role.SECRET or (found is Role.KEY and not name.lower().endswith("key")):
            return is_direct or not shapes.is_wordy(text)
        is_direct = is_direct and found is Role.CONTENT
    return False
