"""One value in a form: the control that suits it, the text that stands for it, and reading that text back."""

import json
import math
import re
from typing import Any, Literal

from modules_app.values.keywords import types_of
from project.common import yaml
from project.common.errors import Invalid
from project.common.trees import Tree

Kind = Literal["group", "select", "number", "text", "lines", "yaml"]

UNSET: Any = object()

_MASKED = re.compile(r"<secret:[0-9a-f]{10}>")
_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_WHOLE = re.compile(r"[-+]?[0-9]{1,20}")
# A one-line input would drop the line breaks of what is pasted into these.
_USUALLY_LINES = re.compile(r"(^|[-_.])(ca|crt|cert|key|pem)$|(CA|Ca|Crt|Cert|PEM|Pem)$|(?i:certificate|privatekey)$")


def kind_of(schema: Tree, name: str, value: Any, inherited: Any) -> Kind:
    """YAML wherever a simpler control could not show the value as it is, so an empty control always means unset."""
    types = types_of(schema)
    if "enum" in schema or types == ["boolean"]:
        return "select"
    if "oneOf" in schema or "anyOf" in schema:
        return "yaml"
    if schema.get("properties") and types in ([], ["object"]):
        return "group" if value is UNSET or isinstance(value, dict) else "yaml"
    if types in (["integer"], ["number"]) and (value is UNSET or type(value) in (int, float) or _is_masked(value)):
        return "number"
    if types == ["string"] and (value is UNSET or _is_typable(value)):
        multiline = any(isinstance(text, str) and "\n" in text for text in (value, inherited))
        return "lines" if multiline or _USUALLY_LINES.search(name) else "text"
    return "yaml"


def _is_masked(value: Any) -> bool:
    return isinstance(value, str) and _MASKED.fullmatch(value) is not None


def _is_typable(value: Any) -> bool:
    return isinstance(value, str) and value != "" and value.replace("\n", "").replace("\t", "").isprintable()


def options(schema: Tree, value: Any) -> list[Any]:
    """With the present value even if the schema lacks it, as it does a masked secret."""
    allowed = [*schema.get("enum", (True, False))]
    allowed += [None] if schema.get("nullable") else []
    allowed += [] if value is UNSET else [value]
    return list({text_of("select", option): option for option in allowed}.values())


def caption(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)


def text_of(kind: Kind, value: Any) -> str:
    if value is UNSET:
        return ""
    if kind == "select":
        return json.dumps(value)
    if kind != "yaml":
        return value if isinstance(value, str) else json.dumps(value)
    text = yaml.dump(value)
    text = text.removesuffix("...\n") if text.endswith("\n...\n") else text
    return text.removesuffix("\n") if text.count("\n") == 1 else text


def parse(kind: Kind, schema: Tree, text: str, present: Any) -> Any:
    """Raises ValueError with words that follow the field's name."""
    if kind in ("text", "lines"):
        return text or UNSET
    if not text.strip():
        return UNSET
    if kind == "number":
        return _number(text.strip(), whole=types_of(schema) == ["integer"])
    if kind == "yaml":
        return _document(text)
    for option in options(schema, present):
        if text_of(kind, option) == text:
            return option
    raise ValueError("must be one of the choices offered")


def _number(text: str, *, whole: bool) -> Any:
    if _is_masked(text):
        return text
    if _WHOLE.fullmatch(text):
        return int(text)
    if _NUMBER.fullmatch(text) and math.isfinite(number := float(text)):
        if number.is_integer() and abs(number) < 2**53:
            return int(number)
        if not whole:
            return number
    raise ValueError("must be a whole number, such as 1000" if whole else "must be a number, such as 1000 or 0.5")


def _document(text: str) -> Any:
    try:
        documents = yaml.load_all(text, "the text")
    except Invalid as error:
        raise ValueError(f"is not valid YAML: {str(error).removeprefix('the text, ').rstrip('.')}") from None
    if len(documents) > 1:
        raise ValueError("must be one YAML document, without `---` in between")
    if documents:
        return documents[0]
    return None if re.search(r"^[ \t]*(null|Null|NULL|~)[ \t]*(#.*)?$", text, re.MULTILINE) else UNSET
