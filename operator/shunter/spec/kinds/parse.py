"""Plain data to a typed resource, or to problems in the words of someone who writes manifests.

A message repeats a value only where it cannot be a credential.
"""

import json
import re
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shunter.spec.kinds.base import Resource
from shunter.spec.kinds.crd import Schema, model_schema
from shunter.spec.kinds.patterns import DURATION, PATTERN_MEANINGS, URLS
from shunter.spec.kinds.problems import FieldPath, Problem, SpecError, suggestion
from shunter.spec.kinds.status import Reason

R = TypeVar("R", bound=Resource)

MAX_PROBLEMS = 200

_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a map",
    "model_type": "a map",
}
_FOUND = {
    str: "text",
    int: "a number",
    float: "a number",
    bool: "a boolean",
    list: "a list",
    dict: "a map",
    type(None): "null",
}
_BOUNDS = {
    "greater_than_equal": "must be at least {ge:,.15g}",
    "greater_than": "must be more than {gt:,.15g}",
    "less_than_equal": "must be at most {le:,.15g}",
    "less_than": "must be less than {lt:,.15g}",
    "string_too_short": "must have at least {min_length:,} characters",
    "string_too_long": "must have at most {max_length:,} characters",
    "too_short": "must have at least {min_length:,} items",
    "too_long": "must have at most {max_length:,} items",
}


def parse_resource(kind: type[R], data: Any) -> R:
    """Raises `SpecError`. `status`, and metadata that Shunter does not read, are passed over."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        details = error.errors(include_url=False)[:MAX_PROBLEMS]
    schema = model_schema(kind)
    # A misspelt field is one fault, although it is both unknown and missing.
    misspelt = [detail["loc"] for detail in details if detail["type"] == "extra_forbidden"]
    problems = [
        _problem(detail, data, schema)
        for detail in details
        if detail["type"] != "missing" or not _is_misspelt(detail["loc"], misspelt)
    ]
    raise SpecError(Reason.INVALID_SPEC, problems)


def _is_misspelt(missing: FieldPath, unknown: list[FieldPath]) -> bool:
    return any(
        path[:-1] == missing[:-1] and suggestion(str(path[-1]), [str(missing[-1])]) for path in unknown
    )


def _problem(error: ErrorDetails, data: Any, schema: Schema) -> Problem:
    path = error["loc"]
    match error["type"]:
        case "extra_forbidden":
            hint = _hint(path, schema, error["input"])
            return Problem(path, f"{_spell(path[:-1], data)}: unknown field {_quote(path[-1])}{hint}")
        case "duplicate":
            return Problem((*path, error["ctx"]["index"]), f"{_spell(path, data)}: {error['msg']}")
        case "rule":
            return Problem(path, f"{_spell(path, data)}: {error['msg']}")
    return Problem(path, f"{_spell(path, data)} {_complaint(error, _schema_at(schema, path))}")


def _complaint(error: ErrorDetails, field: Schema) -> str:
    code, value, context = error["type"], error["input"], error.get("ctx", {})
    if code == "missing":
        return "is required"
    if code in _BOUNDS:
        return "must not be empty" if context.get("min_length") == 1 else _BOUNDS[code].format(**context)
    if code == "literal_error":
        choices = [str(choice) for choice in field.get("enum", ())]
        same = [choice for choice in choices if choice.lower() == str(value).lower()]
        hint = suggestion(same[0] if same else str(value)[:80], choices)
        return f"must be one of {', '.join(choices)}{hint}"
    if code == "string_pattern_mismatch":
        return _pattern_complaint(context["pattern"], value, error["loc"])
    if code in _EXPECTED:
        return _type_complaint(code, value, field)
    return f"is not valid: {error['msg']}"


def _pattern_complaint(pattern: str, value: str, path: FieldPath) -> str:
    if pattern in URLS and re.match(r"https?://[^/]*@", value):
        return "must not hold a user name or password; put credentials in a Secret"
    expected = (
        f"must be {PATTERN_MEANINGS[pattern]}" if pattern in PATTERN_MEANINGS else f"must match {pattern}"
    )
    if pattern in URLS or any(part == "headers" or "secret" in str(part).lower() for part in path):
        return expected
    return f"is {_quote(value)}, but {expected}"


def _type_complaint(code: str, value: Any, field: Schema) -> str:
    if field.get("pattern") == DURATION:
        hint = f"; did you mean {value}s?" if type(value) in (int, float) and 0 <= value < 1e9 else ""
        return f"must be {PATTERN_MEANINGS[DURATION]}{hint}"
    if code == "float_type" and type(value) is int:
        return "is too large"
    found = value if code == "int_type" and isinstance(value, float) else _FOUND.get(type(value), "that")
    complaint = f"must be {_EXPECTED[code]}, not {found}"
    if code == "string_type" and isinstance(value, bool):
        return f"{complaint}; put it in quotes, since a bare yes, no, on, off, y or n is a boolean in YAML"
    if code == "string_type" and isinstance(value, int | float):
        return f"{complaint}; put it in quotes"
    if code in ("int_type", "float_type", "bool_type") and _is_quoted_scalar(value):
        return f"{complaint}; remove the quotes"
    if code == "model_type" and "properties" in field:
        return f"{complaint}; its fields are {', '.join(field['properties'])}"
    return complaint


def _is_quoted_scalar(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"true|false|-?[0-9]+(\.[0-9]+)?", value))


def _hint(path: FieldPath, schema: Schema, value: Any) -> str:
    """Where an unknown field belongs, or what it was meant to be."""
    name = str(path[-1])
    fields = _schema_at(schema, path[:-1]).get("properties", {})
    outer = path[:-3] if isinstance(path[-2], int) else path[:-2]
    if name in _schema_at(schema, outer).get("properties", {}):
        return "; it belongs one level up"
    homes = [key for key, field in fields.items() if name in field.get("items", field).get("properties", {})]
    if homes:
        return f"; it belongs under {' or '.join(homes)}"
    if hint := suggestion(name[:80], fields):
        return hint
    if value is None:
        return "; if it is the rest of a value with a comma, put that value in quotes"
    return f"; the fields are {', '.join(fields)}"


def _schema_at(schema: Schema, path: FieldPath) -> Schema:
    for part in path:
        if isinstance(part, int):
            schema = schema.get("items", {})
        else:
            schema = schema.get("properties", {}).get(part) or schema.get("additionalProperties", {})
    return schema


def _spell(path: FieldPath, data: Any) -> str:
    """`spec.steps[reply].llm`: a list item goes by its name where it has a plain one."""
    text = ""
    for part in path:
        if isinstance(part, int):
            data = data[part] if isinstance(data, list) else None
            name = data.get("name") if isinstance(data, dict) else None
            plain = isinstance(name, str) and name.isidentifier() and len(name) < 64
            text += f"[{name if plain else part}]"
        else:
            data = data.get(part) if isinstance(data, dict) else None
            text += f".{part[:80]}"
    return text.removeprefix(".") or "the object"


def _quote(value: object) -> str:
    text = str(value)
    return json.dumps(text if len(text) <= 80 else f"{text[:77]}...", ensure_ascii=False)
