"""What each keyword of a schema file may hold, and what the dialect implies beyond what is written."""

from collections.abc import Callable
from typing import Any

from modules_app.values import formats, keywords
from modules_app.values.schemas import REQUIRED_FOR_HELM, RULES
from project.common.trees import Tree


def is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_rules(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(rule, dict)
        and all(rule.get(key) and isinstance(rule[key], str) for key in ("expression", "message"))
        for rule in value
    )


_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_FLAGS = ("nullable", "uniqueItems", "exclusiveMinimum", "exclusiveMaximum")
_SHAPES: list[tuple[tuple[str, ...], str, Callable[[Any], bool]]] = [
    (("title", "description", "format", "pattern", "$ref"), "text", lambda value: isinstance(value, str)),
    (("minimum", "maximum"), "a number", lambda value: type(value) in (int, float)),
    (("multipleOf",), "a number above 0", lambda value: type(value) in (int, float) and value > 0),
    (_COUNTS, "a whole number, 0 or more", lambda value: type(value) is int and value >= 0),
    (_FLAGS, "true or false", lambda value: isinstance(value, bool)),
    (("enum", "allOf", "anyOf", "oneOf"), "a list", lambda value: isinstance(value, list)),
    (("properties", "patternProperties", "dependencies"), "a mapping", lambda value: isinstance(value, dict)),
    (("required",), "a list of property names, written on the object that has them", is_names),
    (
        ("type", REQUIRED_FOR_HELM),
        "a name or a list of names",
        lambda value: isinstance(value, str) or is_names(value),
    ),
    ((RULES,), "a list of rules, each with an expression and a message", _is_rules),
]
_SHAPE_OF = {keyword: (wanted, test) for names, wanted, test in _SHAPES for keyword in names}


def fault(keyword: str, value: Any) -> str | None:
    """What is wrong with a keyword's value, apart from the schemas nested in it. Unknown keywords may hold anything."""
    if keyword not in _SHAPE_OF:
        return None
    wanted, test = _SHAPE_OF[keyword]
    if not test(value):
        return f"must be {wanted}"
    if keyword == "type" and not set(keywords.types_of({"type": value})) <= keywords.TYPES.keys():
        return f"must be one of {', '.join(keywords.TYPES)}"
    if keyword == "dependencies" and not all(isinstance(needs, dict) or is_names(needs) for needs in value.values()):
        return "must give each property a list of names or a schema"
    if keyword in ("pattern", "patternProperties"):
        return _pattern_fault([value] if keyword == "pattern" else list(value))
    return _rule_fault(value) if keyword == RULES and value else None


def _pattern_fault(patterns: list[str]) -> str | None:
    try:
        for pattern in patterns:
            formats.compiled(pattern)
    except ValueError as error:
        return f"is not a regular expression in Go's syntax ({error})"
    return None


def _rule_fault(written: list[Tree]) -> str | None:
    from modules_app.values import rules

    for number, rule in enumerate(written, start=1):
        try:
            rules.require_valid(rule["expression"])
        except ValueError as error:
            return f"has a syntax error in rule {number} ({error})"
    return None


def closed(schema: Tree) -> Tree:
    """With the implied `additionalProperties: false`. A property that sets the keyword is left whole."""
    result = {**schema, "additionalProperties": schema.get("additionalProperties", False)}
    if "properties" in schema:
        result["properties"] = {
            name: below if "additionalProperties" in below else closed(below)
            for name, below in schema["properties"].items()
        }
    if (items := schema.get("items")) is not None:
        result["items"] = [closed(item) for item in items] if isinstance(items, list) else closed(items)
    return result


def extended(values: Tree, config: Tree) -> Tree:
    """What `x-extend` makes of the values schema."""
    inherited = {key: value for key, value in config.items() if key.startswith("x-") or key in ("title", "description")}
    result = {**inherited, **values}
    for keyword in ("properties", "patternProperties"):
        if keyword in config:
            result[keyword] = {**config[keyword], **values.get(keyword, {})}
    if "required" in config:
        result["required"] = list(dict.fromkeys([*config["required"], *values.get("required", [])]))
    return result
