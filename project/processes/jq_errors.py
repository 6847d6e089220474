"""What may be said about a failed filter.

jq's messages quote the document, which may be a Secret. They cut it short and escape it in several ways, so nothing is
taken out of a message: only what is recognised as jq's own wording is let through.
"""

import re

_TYPE = "(?:null|boolean|number|string|array|object)"
_INDEXING = re.compile(rf'(Cannot index {_TYPE} with )(?:({_TYPE})\b)?(?: ?\(?"(.*)"\)?$)?')
_ITERATING = re.compile(rf"Cannot iterate over {_TYPE}")
_SUBJECT = re.compile(rf"({_TYPE}) \(")
_OTHER_OPERAND = re.compile(rf"\) and ({_TYPE}) \(")
_PREDICATES = (
    "cannot be added",
    "cannot be subtracted",
    "cannot be multiplied",
    "cannot be divided because the divisor is zero",
    "cannot be divided",
    "cannot be parsed as a number",
    "cannot be matched, as it is not a string",
    "cannot be sorted, as it is not an array",
    "cannot have their containment checked",
    "has no keys",
    "has no length",
    "is not valid base64 data",
    "number required",
    "only strings can be parsed",
)
_PHRASES = {
    r"^parse error": "the document is not JSON",
    r"\(while parsing '": "`fromjson` was given text that is not JSON",
    r"^Regex failure": "a regular expression is not valid",
    r"^Cannot use .* as object key|^Object keys must be strings": "an object's key must be a string",
    r"^Invalid path expression": "a path expression is not valid",
    r"^date .* does not match format": "a date does not match its format",
}
_FUNCTION = re.compile(r"(\w+)(?:\(\)|/\d)? (?:requires|inputs? (?:and separator )?must be) ")


def of_compiling(message: str) -> str:
    """No document is involved yet."""
    return message.partition("\n")[0].removeprefix("jq: error: ").replace(" at <top-level>", "").rstrip(":.")


def of_running(message: str, program: str) -> str:
    if f'"{message}"' in program:  # `error("...")`
        return message
    if found := _INDEXING.match(message):
        start, index_type, key = found.groups()
        is_written = key and re.search(rf'[."]{re.escape(key)}(?!\w)', program)
        return start + (f'"{key}"' if is_written else index_type or "string")
    if found := _ITERATING.match(message):
        return found[0]
    if (found := _SUBJECT.match(message)) and (ending := next(filter(message.endswith, _PREDICATES), "")):
        return f"{' and '.join([found[1], *_OTHER_OPERAND.findall(message)[:1]])} {ending}"
    if (found := _FUNCTION.match(message)) and found[1] in program:
        return f"`{found[1]}` was given a value of the wrong type"
    phrases = (phrase for pattern, phrase in _PHRASES.items() if re.search(pattern, message))
    return next(phrases, "its message is not shown, since it may quote the object")
