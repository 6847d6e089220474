"""The manifest's users with their passwords and networks, and the user that Quarterdeck logs in as."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from project.common import addresses
from project.common.errors import Invalid
from releases_app.installations.desired.config import built_in, file_folders, rights, xml_files
from releases_app.installations.desired.config.built_in import OPERATOR
from releases_app.installations.desired.config.from_secrets import READ_BY_THE_POD, READ_BY_US
from releases_app.installations.desired.config.xml_files import REMOVED, is_removed
from releases_app.installations.desired.manifest.model import Installation, SecretKey, Setting

Fields = dict[str, Setting]

DEFAULT = "default"

_PATH = "spec.configuration.users"
_PLAIN, _SHA256, _DOUBLE_SHA1 = "password", "password_sha256_hex", "password_double_sha1_hex"
PASSWORDS = (_DOUBLE_SHA1, _SHA256, _PLAIN)  # the first that is given wins
_DIGITS = {_SHA256: 64, _DOUBLE_SHA1: 40}
OTHER_LOGINS = {
    "auth_methods",
    "http_authentication",
    "jwt",
    "kerberos",
    "ldap",
    "no_password",
    "password_scram_sha256_hex",
    "ssh_keys",
    "ssl_certificates",
}
_HASH_OF_NO_PASSWORD = "0" * _DIGITS[_SHA256]
_LOOPBACK = ("::1", "127.0.0.1")


def section(
    installation: Installation,
    secrets: Mapping[SecretKey, str],
    *,
    password: str,
    networks: Sequence[str],
    pod_ips: Sequence[str],
) -> Element:
    users, in_files = _declared(installation), _with_login_in_files(installation)
    version = built_in.oldest_version(installation)
    for name, fields in users.items():
        if "" not in fields:
            _settle_password(name, fields, secrets, has_login=name in in_files)
            _settle_access(installation, fields, sorted(pod_ips) if name == DEFAULT else [])
    users[OPERATOR] = {
        _SHA256: _hashed(password),
        "profile": OPERATOR,
        "quota": OPERATOR,
        "networks/ip": tuple(sorted(filter(addresses.is_network, set(networks)))),
        "networks/host": tuple(sorted(each for each in set(networks) if not addresses.is_network(each))),
        **({} if has_rights_in_files(installation) else rights.of_operator(version)),
    }
    settings = {f"{name}/{field}": value for name, fields in users.items() for field, value in fields.items()}
    element = xml_files.section("users", settings)
    for name in (DEFAULT, OPERATOR):
        for allowed in element.iterfind(f"{name}/networks"):
            allowed.set("replace", "1")  # an image's own users.xml admits `default` from everywhere
    return element


def warnings(installation: Installation) -> Iterator[str]:
    if any(path.partition("/")[0] == OPERATOR for path in installation.users):
        yield f"{_PATH}.{OPERATOR}: Quarterdeck logs in as this user and defines it, so these fields are ignored."
    if has_rights_in_files(installation):
        yield f"spec.configuration.files: a file gives {OPERATOR} its rights, so Quarterdeck does not limit them."
    in_files = _with_login_in_files(installation)
    for name, fields in _declared(installation).items():
        if name == DEFAULT or "" in fields or name in in_files or _has_other_login(fields):
            continue
        if not (given := _given_password(fields)):
            yield f"{_PATH}.{name}: this user has no password, and cannot log in until it gets one."
        elif fields[given[1]] == "":
            yield f"{_PATH}.{name}/{given[1]}: it is empty, so this user logs in without a password."


def names_in(files: Mapping[str, str]) -> set[str]:
    """The users that these files of `users.d` leave standing."""
    roots = (xml_files.parsed(files[name]) for name in sorted(files) if name.endswith(".xml"))
    found = {
        user.tag: "remove" not in user.attrib for root in roots if root is not None for user in root.iterfind("users/*")
    }
    return {name for name, stands in found.items() if stands}


def _declared(installation: Installation) -> dict[str, Fields]:
    """A value given for the user as a whole, such as `_removed_`, is its field with the empty name."""
    users: dict[str, Fields] = {DEFAULT: {}}
    for path, value in installation.section("users").items():
        name, _, field = path.partition("/")
        if name != OPERATOR:
            users.setdefault(name, {})[field] = value
    return users


def _in_files(installation: Installation) -> list[Element]:
    given = installation.section("files")
    files = file_folders.within(file_folders.USERS, given, default=file_folders.COMMON)
    roots = [xml_files.parsed(text) for name, text in files.items() if name.endswith(".xml")]
    return [user for root in roots if root is not None for user in root.iterfind("users/*")]


def _with_login_in_files(installation: Installation) -> set[str]:
    return {
        user.tag
        for user in _in_files(installation)
        if any(field.tag in {*PASSWORDS, *OTHER_LOGINS} and "remove" not in field.attrib for field in user)
    }


def has_rights_in_files(installation: Installation) -> bool:
    own = (field.tag for user in _in_files(installation) if user.tag == OPERATOR for field in user)
    return not {"grants", *rights.INSTEAD_OF_GRANTS}.isdisjoint(own)


def _has_other_login(fields: Fields) -> bool:
    return any(field.partition("/")[0] in OTHER_LOGINS and not is_removed(value) for field, value in fields.items())


def _given_password(fields: Fields) -> tuple[str, str] | None:
    """The kind of password that counts, and the field that gives it. An empty hash is no password."""
    for kind in PASSWORDS:
        for field in (READ_BY_THE_POD + kind, READ_BY_US + kind, kind):
            if field in fields and not is_removed(fields[field]) and (fields[field] or field == _PLAIN):
                return kind, field
    return None


def _settle_password(name: str, fields: Fields, secrets: Mapping[SecretKey, str], *, has_login: bool) -> None:
    """Leaves one way to log in, as the server refuses a user with several."""
    given, has_other = _given_password(fields), _has_other_login(fields)
    chosen: Fields = {}
    if given and not (has_other and fields[given[1]] == ""):
        kind, field = given
        chosen = _password(name, kind, field, fields[field], secrets)
    elif not (has_other or has_login or name == DEFAULT):
        chosen = {_SHA256: _HASH_OF_NO_PASSWORD}
    for field in list(fields):
        if field.startswith(READ_BY_US) or (field in PASSWORDS and not is_removed(fields[field])):
            del fields[field]
    if name == DEFAULT and (chosen or has_other):
        fields[_PLAIN] = REMOVED  # the empty one in an image's own users.xml
    fields.update(chosen)


def _password(name: str, kind: str, field: str, value: Setting, secrets: Mapping[SecretKey, str]) -> Fields:
    path = f"{_PATH}.{name}/{field}"
    if isinstance(value, SecretKey):
        if field != READ_BY_US + kind:
            return {kind: value}
        if value not in secrets:
            raise Invalid(f"{path}: the key {value.key} of the Secret {value.namespace}/{value.name} was not read.")
        if not secrets[value] and name != DEFAULT:
            raise Invalid(f"{path}: the key {value.key} of the Secret {value.namespace}/{value.name} is empty.")
        value = secrets[value]
    if not isinstance(value, str):
        raise Invalid(f"{path} must be one value, not a list.")
    if kind == _PLAIN:
        return {_SHA256: _hashed(value)} if value else {_PLAIN: ""}
    if not re.fullmatch(f"[0-9a-fA-F]{{{_DIGITS[kind]}}}", value.strip()):
        raise Invalid(f"{path} must be {_DIGITS[kind]} hexadecimal digits.")
    return {kind: value.strip()}


def _settle_access(installation: Installation, fields: Fields, more_addresses: Sequence[str]) -> None:
    fields.setdefault("profile", "default")
    fields.setdefault("quota", "default")
    chi, namespace = installation.macros["{chi}"], installation.namespace
    own_hosts = rf"(chi-{chi}-[^.]+\d+-\d+|clickhouse\-{chi})\.{namespace}\.svc\.cluster\.local$"
    fields.setdefault("networks/host_regexp", own_hosts)
    listed = fields.get("networks/ip", ())
    if not isinstance(listed, SecretKey):
        allowed = (*_LOOPBACK, *more_addresses, *([listed] if isinstance(listed, str) else listed))
        fields["networks/ip"] = tuple(dict.fromkeys(each for each in allowed if each and not is_removed(each)))


def _hashed(password: str) -> str:
    return hashlib.sha256(password.encode(errors="surrogateescape")).hexdigest()
