"""JSON Schemas for inputs and step outputs. A schema is self-contained: no reference is ever fetched.

jsonschema is imported on first use, since it would cost every sidecar about 3 MiB.
"""

from collections.abc import Collection
from typing import Any

_SIMPLE = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "title",
    "description",
    "$schema",
    "$defs",
}


class Schema:
    """Building one raises ValueError if the schema itself is wrong."""

    def __init__(self, schema: dict[str, Any]) -> None:
        from jsonschema import Draft202012Validator, SchemaError
        from jsonschema.validators import validator_for
        from referencing import Registry
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        from shunter.spec.graph.validator import Validator, maps_in

        known = isinstance(schema.get("$schema", ""), str)
        dialect = validator_for(schema, default=Draft202012Validator) if known else Draft202012Validator
        try:
            dialect.check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"{error.json_path}: {error.message}") from None
        except OverflowError as error:
            raise ValueError(f"a pattern does not parse: {error}") from None
        resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
        for reference in (node["$ref"] for node in maps_in(schema) if isinstance(node.get("$ref"), str)):
            try:
                resolver.lookup(reference)
            except Unresolvable:
                raise ValueError(f'$ref "{reference}" does not point inside the schema') from None
        self._validator = Validator(dialect, schema)
        self.document: dict[str, Any] = _in_required_order(schema)

    def only(self, fields: Collection[str]) -> "Schema | None":
        """The schema of an object with just these of its properties; None if it is not that simple."""
        properties, required = self.document.get("properties"), self.document.get("required", [])
        if (
            not isinstance(properties, dict)
            or not self.document.keys() <= _SIMPLE
            or not properties.keys() >= set(fields)
        ):
            return None
        kept = {name: described for name, described in properties.items() if name in fields}
        try:
            return Schema(
                self.document | {"properties": kept, "required": [n for n in required if n in fields]}
            )
        except ValueError:  # a kept property refers to one that is gone
            return None

    def violation(self, value: Any) -> str | None:
        """Why `value` does not fit, or None. The message names the place and the rule, never the value."""
        from jsonschema.exceptions import UnknownType
        from referencing.exceptions import Unresolvable

        from shunter.spec.graph.patterns import Undecided

        try:
            error = self._validator.best_error(value)
        except Undecided as undecided:
            return str(undecided)
        except RecursionError:
            return "the schema refers to itself without end"
        except (Unresolvable, UnknownType, TypeError, AttributeError, ValueError, ArithmeticError):
            # A metaschema does not follow references, and an old one allows any type.
            return "the schema has a reference or a type that cannot be applied"
        if error is None:
            return None
        if error.validator == "required":
            return f"{error.json_path}: {error.message}"
        return f"{error.json_path} does not meet {error.validator}: {str(error.validator_value)[:200]}"


def _in_required_order(node: Any) -> Any:
    """Models write properties in schema order. The API server sorts maps, but `required` keeps its order."""
    if isinstance(node, list):
        return [_in_required_order(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _in_required_order(item) for key, item in node.items()}
    properties, required = node.get("properties"), node.get("required")
    if isinstance(properties, dict) and isinstance(required, list):
        first = {name: properties[name] for name in required if isinstance(name, str) and name in properties}
        node["properties"] = first | properties
    return node
