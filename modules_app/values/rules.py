"""The CEL rules of `x-deckhouse-validations`. Importing this is slow, so only a schema with rules does it.

celpy is stricter than Go's CEL about mixed types, and loses the cause of an error in some operators. Those are
replaced here.
"""

import logging
import operator
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import celpy
from celpy import celtypes
from celpy.adapter import json_to_cel
from celpy.celparser import CELParseError
from celpy.evaluation import CELEvalError, base_functions

logging.getLogger("celpy").setLevel(logging.CRITICAL)  # it logs the values that it works on


def require_valid(expression: str) -> None:
    """Raises ValueError."""
    _program(expression)


def broken(expression: str, message: str, value: Any) -> str | None:
    """What to say about a value that does not pass."""
    if (program := _program(expression)) is None:
        return None
    try:
        result = program.evaluate({"self": _to_cel(value)})
    except Exception as error:  # celpy lets Python's own errors through, and any of them may quote the value
        if KeyError in error.args[1:2] and str(error.args[0]).startswith("no such"):
            return None  # a rule about a key that is not set does not apply
        return f"cannot be checked by the rule `{expression}`: an operator or function does not fit the values"
    if not isinstance(result, bool | celtypes.BoolType):
        return f"cannot be checked by the rule `{expression}`: it must give true or false"
    return None if result else f"breaks a rule: {message.strip().rstrip('.')}"


@cache
def _environment() -> celpy.Environment:
    return celpy.Environment()


@lru_cache(maxsize=512)
def _program(expression: str) -> celpy.Runner | None:
    """None for a rule that compares with earlier values."""
    try:
        tree = _environment().compile(expression)
    except CELParseError as error:
        raise ValueError(f"line {error.line}, column {error.column}" if error.line else "it ends too soon") from None
    if any(node.children[0] == "oldSelf" for node in tree.find_data("ident")):
        return None
    return _environment().program(tree, _OPERATORS)


def _to_cel(value: Any) -> Any:
    if isinstance(value, dict):
        return celtypes.MapType({celtypes.StringType(key): _to_cel(item) for key, item in value.items()})
    if isinstance(value, list):
        return celtypes.ListType([_to_cel(item) for item in value])
    # Every number is a double in Go, which decides what `/` means.
    return celtypes.DoubleType(value) if type(value) is int else json_to_cel(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool | celtypes.BoolType)


def _equal(left: Any, right: Any) -> bool:
    if _is_number(left) and _is_number(right):
        return float(left) == float(right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(left[key], right[key]) for key in left)
    try:
        return bool(left == right)
    except TypeError:
        return False


def _first_error(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, CELEvalError)), None)


def _passing_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: error if (error := _first_error(*operands)) is not None else function(*operands)


def _mixing_numbers(name: str) -> Callable[..., Any]:
    original: Callable[..., Any] = base_functions[name]

    def mixed(left: Any, right: Any) -> Any:
        if _is_number(left) and _is_number(right) and isinstance(left, float) != isinstance(right, float):
            left, right = celtypes.DoubleType(float(left)), celtypes.DoubleType(float(right))
        return original(left, right)

    return _passing_errors(mixed)


def _logical(name: str) -> Callable[..., Any]:
    original: Callable[..., Any] = base_functions[name]
    return lambda *sides: sides[0] if all(isinstance(side, CELEvalError) for side in sides) else original(*sides)


def _choose(condition: Any, then: Any, otherwise: Any) -> Any:
    return condition if isinstance(condition, CELEvalError) else celtypes.logical_condition(condition, then, otherwise)


def _index(container: Any, key: Any) -> Any:
    return operator.getitem(container, int(key) if isinstance(container, list) and _is_number(key) else key)


_OPERATORS: dict[str, Any] = {
    **{name: _mixing_numbers(name) for name in ("_<_", "_<=_", "_>_", "_>=_", "_+_", "_-_", "_*_", "_/_")},
    **{name: _logical(name) for name in ("_||_", "_&&_")},
    "_==_": _passing_errors(lambda left, right: celtypes.BoolType(_equal(left, right))),
    "_!=_": _passing_errors(lambda left, right: celtypes.BoolType(not _equal(left, right))),
    "_in_": _passing_errors(lambda item, items: celtypes.BoolType(any(_equal(item, other) for other in items))),
    "_[_]": _passing_errors(_index),
    "_?_:_": _choose,
}
