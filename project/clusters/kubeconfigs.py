"""Rebuilds an uploaded kubeconfig from the fields that are known to be harmless.

A kubeconfig can run a program and read files, and the Python client and Helm disagree on how keys may be spelt. So
neither is ever given the upload: they get one cluster, user and context, made here. No message quotes a value that may
be a credential.
"""

import base64
import json
import re
from dataclasses import dataclass
from itertools import chain
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from project.common import names, proxy_addresses, yaml
from project.common.errors import Invalid
from project.common.trees import Tree, mapping_at, mappings_at
from project.kube.credentials import IMPERSONATION, impersonated, with_one_context
from project.storage.transactions import storable

_ENTRY = "registered"
_HOW = "`kubectl config view --minify --flatten`"
_RUNS = "which would run a program or a login on Quarterdeck's machine. Use a service account's token instead"
_READS = f"which names a file on Quarterdeck's machine. {_HOW} puts certificates inline; give a token as `token`"
_FORBIDDEN = {
    **dict.fromkeys(("exec", "authprovider"), _RUNS),
    **dict.fromkeys(("certificateauthority", "clientcertificate", "clientkey", "tokenfile"), _READS),
}
_FIELDS = {
    "cluster": ("server", "certificate-authority-data", "insecure-skip-tls-verify", "tls-server-name", "proxy-url"),
    "user": ("token", "client-certificate-data", "client-key-data", "username", "password", *IMPERSONATION),
    "context": ("cluster", "user", "namespace"),
}
_IGNORED = ("extensions", "disable-compression")
_VISIBLE = re.compile(r"[!-~]+")
_HOST = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?|[0-9a-f:.]+", re.IGNORECASE)


@dataclass(frozen=True)
class Rebuilt:
    document: Tree
    context: str  # its name in the upload
    server: str


def rebuild(text: str, context: str = "") -> Rebuilt:
    upload = yaml.load_mapping(text, "The kubeconfig")
    _refuse_programs_and_files(upload)
    context = context.strip() or _current_context(upload)
    chosen = _entry(upload, "context", context)
    cluster = _cluster(_entry(upload, "cluster", _name(chosen.get("cluster"))))
    is_secure = cluster["server"].startswith("https:")
    has_user = is_secure or _name(chosen.get("user")) in _names(upload, "user")
    given = _entry(upload, "user", _name(chosen.get("user"))) if has_user else {}
    # kubectl and Helm send no credentials without TLS, so neither do we.
    user = (_user(given) if is_secure else {}) | _impersonation(given)
    where = {}
    if "namespace" in chosen:
        where["namespace"] = names.label(_name(chosen["namespace"]), "The context's namespace")
    return Rebuilt(with_one_context(_ENTRY, cluster, user, **where), storable(context, 400), cluster["server"])


def _given(fields: Tree) -> Tree:
    return {key: value for key, value in fields.items() if value not in (None, "")}


def _name(value: object) -> str:
    """YAML reads a name such as 2024 as a number."""
    return value if isinstance(value, str) else json.dumps(value) if isinstance(value, int | float) else ""


def _refuse_programs_and_files(upload: Tree) -> None:
    """For the sake of a clear message. What keeps them out is that only known fields are copied."""
    for kind in ("cluster", "user"):
        for entry in mappings_at(upload, f"{kind}s"):
            for key in _given(mapping_at(entry, kind)):
                if why := _FORBIDDEN.get(re.sub("[^a-z]", "", key.casefold())):
                    raise Invalid(f"The {kind} {_name(entry.get('name'))[:100]!r} has {key[:40]!r}, {why}.")


def _names(upload: Tree, kind: str) -> list[str]:
    return [_name(entry.get("name")) for entry in mappings_at(upload, f"{kind}s")]


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:100]) for name in names[:10]) or "none"


def _current_context(upload: Tree) -> str:
    if not (contexts := _names(upload, "context")):
        raise Invalid(f"The kubeconfig has no `contexts`. Paste what {_HOW} prints.")
    if not (current := _name(upload.get("current-context"))) and len(contexts) > 1:
        raise Invalid(f"The kubeconfig has no current context. Name one of {_listed(contexts)}.")
    return current or contexts[0]


def _entry(upload: Tree, kind: str, name: str) -> Tree:
    found = [entry for entry in mappings_at(upload, f"{kind}s") if _name(entry.get("name")) == name]
    if len(found) != 1:
        count = "more than one" if found else "no"
        raise Invalid(
            f"The kubeconfig has {count} {kind} named {name[:100]!r}. It has: {_listed(_names(upload, kind))}."
        )
    fields = {key: value for key, value in _given(mapping_at(found[0], kind)).items() if key not in _IGNORED}
    # Dropping a field could give Quarterdeck other rights than the kubeconfig has in kubectl.
    if unknown := [key for key in fields if key not in _FIELDS[kind]]:
        shown = f"`{unknown[0]}`" if re.fullmatch(r"[A-Za-z_-]{1,30}", unknown[0]) else "a field"
        raise Invalid(f"The {kind} {name[:100]!r} has {shown}, but may only have {', '.join(_FIELDS[kind])}.")
    return fields


def _cluster(fields: Tree) -> Tree:
    cluster: Tree = {"server": _url(fields, "server")}
    if "@" in urlsplit(cluster["server"]).netloc:
        raise Invalid("The kubeconfig's `server` is shown to everyone, so it may hold no user name or password.")
    if "proxy-url" in fields:
        cluster["proxy-url"] = _proxy_url(fields)
    if "tls-server-name" in fields:
        cluster["tls-server-name"] = _word(fields, "tls-server-name")
        if not _HOST.fullmatch(cluster["tls-server-name"]):
            raise Invalid("The kubeconfig's `tls-server-name` must be a host name.")
    if not isinstance(insecure := fields.get("insecure-skip-tls-verify", False), bool):
        raise Invalid("The kubeconfig's `insecure-skip-tls-verify` must be true or false, without quotes.")
    if "certificate-authority-data" in fields:
        if insecure:
            raise Invalid("The kubeconfig has both a certificate authority and `insecure-skip-tls-verify`. Keep one.")
        cluster["certificate-authority-data"] = _certificates(fields, "certificate-authority-data")[0]
    return cluster | ({"insecure-skip-tls-verify": True} if insecure else {})


def _user(fields: Tree) -> Tree:
    user = _client_certificate(fields) if fields.keys() & {"client-certificate-data", "client-key-data"} else {}
    if fields.keys() & {"username", "password"}:
        if "token" in fields:
            raise Invalid("The kubeconfig's user has both a token and a user name or password. Keep one.")
        user |= {key: _word(fields, key) for key in ("username", "password")}
    if "token" in fields:
        user["token"] = _word(fields, "token")
    if not user:
        raise Invalid("The kubeconfig's user has no token, client certificate or password.")
    return user


def _impersonation(fields: Tree) -> Tree:
    given = {key: fields[key] for key in IMPERSONATION if fields.get(key) not in (None, [], {})}
    try:
        lists = impersonated(given)
    except ValueError as error:
        raise Invalid(f"The kubeconfig's {error}.") from None
    if lists is None or not all(isinstance(name, str) and name.isprintable() for name in chain(*lists.values())):
        raise Invalid(
            "The kubeconfig's `as` and `as-uid` must be text on one line, `as-groups` a list of such texts, "
            "and `as-user-extra` a mapping of such lists."
        )
    return given


def _text(fields: Tree, key: str) -> str:
    if key not in fields:
        raise Invalid(f"The kubeconfig lacks `{key}`.")
    if not isinstance(value := fields[key], str):
        raise Invalid(f"The kubeconfig's `{key}` must be text. Put it in quotes.")
    if value in ("REDACTED", "DATA+OMITTED"):
        raise Invalid(f"kubectl has hidden the kubeconfig's `{key}`. {_HOW} prints it.")
    return value.strip()


def _word(fields: Tree, key: str) -> str:
    if not _VISIBLE.fullmatch(value := _text(fields, key)):
        raise Invalid(f"The kubeconfig's `{key}` must be ASCII text on one line, without spaces.")
    return value


def _url(fields: Tree, key: str, schemes: tuple[str, ...] = ("http", "https")) -> str:
    text = _word(fields, key)
    try:
        url = urlsplit(text)
        is_sound = url.scheme in schemes and _HOST.fullmatch(url.hostname or "") and url.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or url.query or url.fragment or len(text) > 2000:
        raise Invalid(f"The kubeconfig's `{key}` must be an address such as https://host:6443.")
    return url.geturl().rstrip("/")


def _proxy_url(fields: Tree) -> str:
    try:
        scheme = proxy_addresses.parse(_word(fields, "proxy-url"), "The kubeconfig's `proxy-url`").scheme
    except ValueError as error:
        raise Invalid(f"{error}.") from None
    # Helm takes only `socks5`, and means `socks5h` by it.
    return _url(fields, "proxy-url", (scheme, "socks5")).replace("socks5h://", "socks5://", 1)


def _certificates(fields: Tree, key: str) -> tuple[str, list[x509.Certificate]]:
    encoded = "".join(_text(fields, key).split())
    try:
        return encoded, x509.load_pem_x509_certificates(base64.b64decode(encoded, validate=True))
    except (ValueError, x509.InvalidVersion):
        raise Invalid(f"The kubeconfig's `{key}` is not a PEM certificate in base64.") from None


def _client_certificate(fields: Tree) -> Tree:
    encoded, (certificate, *_) = _certificates(fields, "client-certificate-data")
    key = "".join(_text(fields, "client-key-data").split())
    try:
        public = load_pem_private_key(base64.b64decode(key, validate=True), password=None).public_key()
        is_pair = public == certificate.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise Invalid("The kubeconfig's `client-key-data` is not an unencrypted PEM key in base64.") from None
    if not is_pair:
        raise Invalid("The kubeconfig's `client-key-data` does not belong to its `client-certificate-data`.")
    return {"client-certificate-data": encoded, "client-key-data": key}
