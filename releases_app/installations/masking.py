"""Hiding the passwords in manifests and in the configuration made from them."""

import html
import re
from typing import Any

from project.common.masking import Masker, names_a_secret
from project.common.trees import Tree, mapping_at, merge

# A hash counts, since a weak password can be found from it.
_SECRET_WORDS = re.compile(r"(^|_)(password|secret|identity|token|key_hex)(_|$)|^(access_key_id|key)$")
_ELEMENT = re.compile(r"<([\w.-]{1,100})(?:\s[^<>]{0,500})?>((?:<!\[CDATA\[[^\n]{0,2000}?]]>|[^<])++)(?=</)")
_REFERENCES = ("valueFrom", "secretKeyRef", "configMapKeyRef", "auto")


def manifest(masker: Masker, document: Tree) -> Tree:
    """`Masker.restore` undoes it."""
    spec = dict(mapping_at(document, "spec"))
    if "configuration" in spec:
        spec["configuration"] = _configuration(masker, spec["configuration"], is_secret=False)
    rest = masker.object(_annotations_hidden(masker, {**document, "spec": {**spec, "configuration": None}}))
    return {**rest, "spec": {key: spec[key] if key == "configuration" else rest["spec"][key] for key in spec}}


def teach(masker: Masker, *documents: Tree | None) -> Masker:
    for document in filter(None, documents):
        masker.learn_names(*(str(mapping_at(document, "metadata").get(field)) for field in ("name", "namespace")))
        masker.learn_values(mapping_at(document, "spec", "templates", "podTemplates"))
        manifest(masker, {**document, "status": None})  # which is long, and teaches nothing
    return masker


def obj(masker: Masker, live: Tree) -> Tree:
    if live.get("kind") != "ConfigMap" or "data" not in live:
        return masker.object(_annotations_hidden(masker, live))
    files = {name: _file(masker, str(text)) for name, text in mapping_at(live, "data").items()}
    return {**masker.object(_annotations_hidden(masker, {**live, "data": None})), "data": files}


def _annotations_hidden(masker: Masker, document: Tree) -> Tree:
    annotations = mapping_at(document, "metadata", "annotations")
    return merge(document, {"metadata": {"annotations": masker.values(annotations)}}) if annotations else document


def _configuration(masker: Masker, value: Any, *, is_secret: bool) -> Any:
    if isinstance(value, dict):
        return {
            key: item if key in _REFERENCES else _configuration(masker, item, is_secret=is_secret or _is_secret(key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_configuration(masker, item, is_secret=is_secret) for item in value]
    if is_secret:
        return _hidden(masker, value)
    return _file(masker, value) if isinstance(value, str) else value


def _is_secret(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    is_reference = name.startswith("k8s_secret_") or name.endswith(("_file", "_path", "_type", "secrets"))
    return not is_reference and "." not in name and (bool(_SECRET_WORDS.search(name)) or names_a_secret(name))


def _file(masker: Masker, text: str) -> str:
    def masked(element: re.Match[str]) -> str:
        if not (_is_secret(element[1]) and element[2].strip()):
            return element[0]
        return element[0].removesuffix(element[2]) + str(_hidden(masker, element[2]))

    return str(masker.values(_ELEMENT.sub(masked, text)))


def _hidden(masker: Masker, secret: Any) -> Any:
    if isinstance(secret, str):  # as a server would log it, and without the user of a ZooKeeper identity
        plain = html.unescape(secret.strip().removeprefix("<![CDATA[").removesuffix("]]>"))
        masker.learn_secrets([plain, plain.partition(":")[2]])
    return masker.secret(secret)
