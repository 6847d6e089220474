"""Checking a value against the keywords of a schema: JSON Schema draft 4, as Go's OpenAPI validator reads it."""

import difflib
import json
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import islice
from typing import Any

from jsonschema import Draft4Validator, ValidationError, validators

from modules_app.values import formats
from modules_app.values.violations import Found, dotted
from project.common.trees import Tree

MAX_FOUND = 100
UNKNOWN_KEY = "is not in the schema"
TYPES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a number",
    "object": "a mapping",
    "string": "text",
}
_SIZES = {
    "minLength": ("at least", "character"),
    "maxLength": ("at most", "character"),
    "minItems": ("at least", "item"),
    "maxItems": ("at most", "item"),
    "minProperties": ("at least", "key"),
    "maxProperties": ("at most", "key"),
}

_Errors = Iterator[ValidationError]
_Keyword = Callable[[Any, Any, Any, Tree], _Errors]


def check(schema: Tree, value: Any) -> Found:
    errors = islice(_Validator(schema).iter_errors(value), MAX_FOUND)
    return list(dict.fromkeys((tuple(error.absolute_path), _worded(error)) for error in errors))


def types_of(schema: Tree) -> list[str]:
    named = schema.get("type", [])
    return [named] if isinstance(named, str) else list(named)


def bound(keyword: str, schema: Tree) -> str | None:
    """A limit in words, such as "at least 1"."""
    limit = schema[keyword]
    if keyword == "minimum":
        return f"{'more than' if schema.get('exclusiveMinimum') else 'at least'} {limit}"
    if keyword == "maximum":
        return f"{'less than' if schema.get('exclusiveMaximum') else 'at most'} {limit}"
    if keyword == "multipleOf":
        return f"a multiple of {limit}"
    if keyword in _SIZES:
        side, unit = _SIZES[keyword]
        return f"{side} {limit} {unit}{'' if limit == 1 else 's'}"
    return None


def suggestion(name: str, known: list[str]) -> str:
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower()[:100], by_lower, n=1, cutoff=0.7)
    return f" (did you mean {by_lower[close[0]]}?)" if close else ""


def _worded(error: Any) -> str:
    """jsonschema's own messages quote the value, so none of them is ever passed on."""
    keyword, wanted = error.validator, error.validator_value
    if keyword in _OWN:
        return str(error.message)
    if limit := bound(keyword, error.schema):
        return f"must {'have' if keyword in _SIZES else 'be'} {limit}"
    match keyword:
        case "type":
            return _wrong_type(types_of(error.schema), error.instance)
        case "enum":
            return f"must be one of {', '.join(json.dumps(item, ensure_ascii=False) for item in wanted[:20])}" + (
                f" and {len(wanted) - 20} others" if len(wanted) > 20 else ""
            )
        case "uniqueItems":
            return "must not hold the same item twice"
        case "additionalItems":
            return f"must have no items after the first {len(error.schema['items'])}"
        case "oneOf" | "anyOf":
            return _no_form_fits(error) if error.context else "fits several of the allowed forms, and must fit only one"
    return "has a form that the schema rules out"


def _wrong_type(wanted: list[str], value: Any) -> str:
    actual = next(name for name in TYPES if _Validator.TYPE_CHECKER.is_type(value, name))
    words = {"boolean": "a boolean", "integer": "a number", "number": "a fraction"}.get(actual, TYPES[actual])
    hint = " (put it in quotes)" if "string" in wanted and actual in ("boolean", "integer", "number") else ""
    return f"must be {' or '.join(TYPES[name] for name in wanted)}, not {words}{hint}"


def _no_form_fits(error: Any) -> str:
    first_of_each = {cause.relative_schema_path[0]: cause for cause in reversed(error.context)}
    causes = [first_of_each[form] for form in sorted(first_of_each)[:4]]
    reasons = dict.fromkeys(f"{dotted(tuple(cause.relative_path)) or 'it'} {_worded(cause)}" for cause in causes)
    return f"fits none of the allowed forms: {', or '.join(reasons)}"


def _required(validator: Any, names: list[str], value: Any, schema: Tree) -> _Errors:
    for name in names if isinstance(value, dict) else ():
        if name not in value and "default" not in schema.get("properties", {}).get(name, {}):
            yield ValidationError("is required", path=[name])


def _dependencies(validator: Any, dependencies: Tree, value: Any, schema: Tree) -> _Errors:
    for name, needs in dependencies.items():
        if not isinstance(value, dict) or name not in value:
            continue
        if isinstance(needs, dict):
            yield from validator.descend(value, needs)
        else:
            yield from (ValidationError(f"is required with {name}", path=[key]) for key in needs if key not in value)


def _pattern(validator: Any, pattern: str, value: Any, schema: Tree) -> _Errors:
    if isinstance(value, str) and not formats.matches(pattern, value):
        yield ValidationError(f"must match the pattern {pattern}")


def _pattern_properties(validator: Any, patterns: Tree, value: Any, schema: Tree) -> _Errors:
    for name in value if isinstance(value, dict) else ():
        for pattern, below in patterns.items():
            if formats.matches(pattern, name):
                yield from validator.descend(value[name], below, path=name)


def _additional_properties(validator: Any, allowed: Tree | bool, value: Any, schema: Tree) -> _Errors:
    known, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    for name in value if isinstance(value, dict) and allowed is not True else ():
        if name in known or any(formats.matches(pattern, name) for pattern in patterns):
            continue
        if isinstance(allowed, dict):
            yield from validator.descend(value[name], allowed, path=name)
        else:
            yield ValidationError(f"{UNKNOWN_KEY}{suggestion(name, list(known))}", path=[name])


def _multiple_of(validator: Any, step: float, value: Any, schema: Tree) -> _Errors:
    # As decimals: in binary, 0.3 is no multiple of 0.1.
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"must be a multiple of {step}")


def _format(validator: Any, name: str, value: Any, schema: Tree) -> _Errors:
    if wanted := formats.unmet(name, value):
        yield ValidationError(f"must be {wanted}")


def _minding_null(name: str, keyword: Any) -> _Keyword:
    """Only `type` and `enum` can refuse a null, and `nullable` overrules both."""

    def checked(validator: Any, wanted: Any, value: Any, schema: Tree) -> _Errors:
        if value is not None or (name in ("type", "enum") and not schema.get("nullable")):
            yield from keyword(validator, wanted, value, schema) or ()

    return checked


def _is_integer(checker: Any, value: Any) -> bool:
    return type(value) is int or (isinstance(value, float) and value.is_integer())


_OWN: dict[str, _Keyword] = {
    "additionalProperties": _additional_properties,
    "dependencies": _dependencies,
    "format": _format,
    "multipleOf": _multiple_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "required": _required,
}
_Validator: Any = validators.extend(  # type: ignore[no-untyped-call]
    Draft4Validator,
    {name: _minding_null(name, keyword) for name, keyword in {**Draft4Validator.VALIDATORS, **_OWN}.items()},
    type_checker=Draft4Validator.TYPE_CHECKER.redefine("integer", _is_integer),
)
