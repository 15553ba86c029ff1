"""A value that meets a JSON Schema, standing in for guided decoding.

Candidates are guessed from the schema's keywords, and `jsonschema` has the last word on each. The same
schema always gives the same value.
"""

import math
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

_MAX_DEPTH = 24
_MAX_GUESSES = 20_000
_MAX_LENGTH = 1_000_000
_GUESSES_PER_VALUE = 64

_FORMATS = {
    "date": "2000-01-01",
    "date-time": "2000-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "PT1S",
    "email": "simulated@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_IMPLIED_TYPES = {"properties": "object", "required": "object", "items": "array", "minimum": "number"}


class Unsatisfied(Exception):
    """The schema is invalid, or no guess met it."""


def sample(schema: Any) -> Any:
    try:
        dialect = validator_for(schema, Draft202012Validator)
        dialect.check_schema(schema)
        # An empty registry, because the default one fetches remote references.
        sampler = _Sampler(schema, dialect(schema, registry=Registry()))
        return next(sampler.values(schema, ()))
    except SchemaError as error:
        raise Unsatisfied(f"the JSON Schema is invalid: {error.message}") from None
    except (StopIteration, Unresolvable, RecursionError, LookupError, TypeError, OverflowError):
        raise Unsatisfied("the simulator found no value for this JSON Schema; give it `examples`") from None


class _Sampler:
    def __init__(self, root: Any, validator: Any) -> None:
        self._root = root
        self._validator = validator
        self._budget = _MAX_GUESSES

    def values(self, schema: Any, trail: tuple[int, ...]) -> Iterator[Any]:
        """`trail` holds the enclosing schemas, so that a recursive one stops at its first repeat."""
        if schema is False or id(schema) in trail or len(trail) > _MAX_DEPTH:
            return
        validator = self._validator.evolve(schema=schema)
        guesses = self._guesses({} if schema is True else schema, (*trail, id(schema)))
        for guess in islice(guesses, _GUESSES_PER_VALUE):
            if validator.is_valid(guess):
                yield guess

    def _guesses(self, schema: dict[str, Any], trail: tuple[int, ...]) -> Iterator[Any]:
        self._budget -= 1
        if self._budget < 0:
            raise RecursionError
        if "const" in schema:
            yield schema["const"]
        yield from schema.get("enum", ())
        yield from schema.get("examples", ())
        if "$ref" in schema or "allOf" in schema:
            rest = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
            parts = [*schema.get("allOf", ()), *([self._target(schema["$ref"])] if "$ref" in schema else ())]
            yield from self._guesses(_merged(rest, *parts), trail)
        elif keyword := next((keyword for keyword in ("anyOf", "oneOf") if keyword in schema), None):
            rest = {key: value for key, value in schema.items() if key != keyword}
            for branch in schema[keyword]:
                yield from islice(self._guesses(_merged(rest, branch), trail), 8)
        else:
            implied = next((kind for key, kind in _IMPLIED_TYPES.items() if key in schema), "string")
            types = schema.get("type", implied)
            for kind in [types] if isinstance(types, str) else types:
                yield from islice(self._of_type(kind, schema, trail), _GUESSES_PER_VALUE // 2)
        if "default" in schema:
            yield schema["default"]

    def _target(self, reference: str) -> Any:
        if not reference.startswith("#"):
            raise LookupError(reference)
        target = self._root
        for part in reference.split("/")[1:]:
            name = part.replace("~1", "/").replace("~0", "~")
            target = target[int(name) if isinstance(target, list) and name.isdigit() else name]
        return target

    def _of_type(self, kind: str, schema: dict[str, Any], trail: tuple[int, ...]) -> Iterator[Any]:
        match kind:
            case "object":
                yield from self._objects(schema, trail)
            case "array":
                yield from self._arrays(schema, trail)
            case "string":
                yield from _strings(schema)
            case "integer" | "number":
                yield from _numbers(schema)
            case "boolean":
                yield from (True, False)
            case _:
                yield None

    def _objects(self, schema: dict[str, Any], trail: tuple[int, ...]) -> Iterator[Any]:
        required = schema.get("required", [])
        fields = dict(schema.get("properties", {}))
        fields |= {name: schema.get("additionalProperties", {}) for name in required if name not in fields}
        whole = {name: one for name, field in fields.items() for one in islice(self.values(field, trail), 1)}
        yield whole
        yield {name: value for name, value in whole.items() if name in required}

    def _arrays(self, schema: dict[str, Any], trail: tuple[int, ...]) -> Iterator[Any]:
        items, leading = schema.get("items", {}), schema.get("prefixItems", [])
        if isinstance(items, list):
            items, leading = {}, items
        head = [one for field in leading for one in islice(self.values(field, trail), 1)]
        wanted = max(0, min(max(schema.get("minItems", 0), 1), _MAX_GUESSES) - len(head))
        if schema.get("uniqueItems"):
            yield head + list(islice(self.values(items, trail), wanted))
        else:
            yield head + list(islice(self.values(items, trail), 1)) * wanted
        yield head


def _merged(*schemas: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for schema in (schema for schema in schemas if isinstance(schema, dict)):
        joined = {
            "properties": merged.get("properties", {}) | schema.get("properties", {}),
            "required": merged.get("required", []) + schema.get("required", []),
        }
        merged |= schema | {key: value for key, value in joined.items() if value}
    return merged


def _strings(schema: dict[str, Any]) -> Iterator[str]:
    if schema.get("format") in _FORMATS:
        yield _FORMATS[schema["format"]]
    shortest, longest = min(int(schema.get("minLength", 0)), _MAX_LENGTH), schema.get("maxLength")
    yield "simulated".ljust(shortest, "x")[:longest]
    for length in range(max(shortest, 1), shortest + 10):
        yield from (character * length for character in "aA1")


def _numbers(schema: dict[str, Any]) -> Iterator[float]:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    step = schema.get("multipleOf", 1)
    if low is not None and high is not None and high - low <= step:
        yield from (high, (low + high) / 2)
    if low is None and high is not None:
        yield from (step * multiple for multiple in count(min(math.floor(high / step), 1), -1))
    else:
        yield from (step * multiple for multiple in count(1 if low is None else math.ceil(low / step)))
