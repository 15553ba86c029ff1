"""Models to CustomResourceDefinitions.

The API server takes only structural schemas, a subset of what pydantic emits. A construct with no
structural spelling raises here, because the server would refuse it or, worse, drop it silently.
"""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from shunter.spec.kinds.base import ADDED_KEYWORD, GROUP, VERSION, ApiModel, Column, Resource

Schema = dict[str, Any]

CATEGORY = "shunter"
PRESERVE = "x-kubernetes-preserve-unknown-fields"

# Every keyword that may appear, in the order that it is written.
_KEYWORDS = (
    "description",
    "type",
    "format",
    "default",
    ADDED_KEYWORD,
    "enum",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "pattern",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    PRESERVE,
    "required",
    "oneOf",
    "x-kubernetes-validations",
    "properties",
    "additionalProperties",
    "items",
)


def crd(kind: type[Resource]) -> dict[str, Any]:
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [_column(column) for column in kind.columns],
        "schema": {"openAPIV3Schema": _for_server(resource_schema(kind))},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind.kind,
                "listKind": f"{kind.kind}List",
                "plural": kind.plural,
                "singular": kind.kind.lower(),
                "shortNames": list(kind.short_names),
                "categories": [CATEGORY],
            },
            "versions": [version],
        },
    }


def resource_schema(kind: type[Resource]) -> Schema:
    own = model_schema(kind)
    # Without a default, kstatus would take an object that no controller has seen for a ready one.
    status = model_schema(kind.status_model) | {"default": {"observedGeneration": -1}}
    return {
        "description": own["description"],
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"description": "The API group and version.", "type": "string"},
            "kind": {"description": "The kind of the object.", "type": "string"},
            "metadata": {"type": "object"},
            "spec": own["properties"]["spec"],
            "status": _ordered(status),
        },
    }


def _for_server(node: Schema) -> Schema:
    """Without the defaults of added fields, which the API server would write into every object."""
    left_out = (ADDED_KEYWORD, "default") if ADDED_KEYWORD in node else ()
    kept = {key: value for key, value in node.items() if key not in left_out}
    kept |= {key: _for_server(node[key]) for key in ("items", "additionalProperties") if key in node}
    if "properties" in node:
        kept["properties"] = {name: _for_server(field) for name, field in node["properties"].items()}
    return kept


def editor_schema(kind: type[Resource]) -> Schema:
    """Plain JSON Schema, for editors and kubeconform. Unlike a CRD it can refuse a misspelt field."""
    schema = resource_schema(kind)
    properties = schema["properties"] | {
        "apiVersion": {"const": f"{GROUP}/{VERSION}"},
        "kind": {"const": kind.kind},
        "spec": _plain(schema["properties"]["spec"]),
        "status": {"type": "object"},
    }
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": kind.kind}
    return header | schema | {"required": ["apiVersion", "kind", "spec"], "properties": properties}


def _plain(node: Schema) -> Schema:
    plain = {key: value for key, value in node.items() if not key.startswith("x-")}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in plain:
            plain[exclusive] = plain.pop(bound)
    plain |= {key: _plain(node[key]) for key in ("items", "additionalProperties") if key in node}
    if "properties" in node:
        plain["properties"] = {name: _plain(field) for name, field in node["properties"].items()}
        plain["additionalProperties"] = False
    return plain


def model_schema(model: type[ApiModel]) -> Schema:
    """The structural schema of one model, with everything inlined."""
    schema = model.model_json_schema(schema_generator=_Generator)
    return _structural(schema, schema.pop("$defs", {}))


class _Generator(GenerateJsonSchema):
    """Adds what only the model classes know."""

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def encode_default(self, dft: Any) -> Any:
        # A default object is `{}`, and the server then fills in the defaults of its fields.
        if isinstance(dft, BaseModel):
            return dft.model_dump(mode="json", exclude_defaults=True)
        return super().encode_default(dft)

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        model = schema["cls"]
        if model.exactly_one_of:
            result["oneOf"] = [
                {"required": [model.model_fields[name].alias]} for name in model.exactly_one_of
            ]
        if model.rules:
            result["x-kubernetes-validations"] = [
                {"rule": rule.cel, "message": rule.message} for rule in model.rules
            ]
        return result


def _structural(source: Schema, definitions: dict[str, Schema]) -> Schema:
    node = dict(source)
    if "$ref" in node:
        node = definitions[node.pop("$ref").rpartition("/")[2]] | node
    node.pop("title", None)
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    if "const" in node:
        node["enum"] = [node.pop("const")]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            node[bound], node[exclusive] = node[exclusive], True
    for bound in ("minimum", "maximum"):
        if bound in node and node[bound] == int(node[bound]):
            node[bound] = int(node[bound])
    if node.get("default") is None or (node["default"] in ([], {}) and "properties" not in node):
        node.pop("default", None)

    if "properties" in node:
        node["properties"] = {
            name: _structural(field, definitions) for name, field in node["properties"].items()
        }
    if "items" in node:
        node["items"] = _structural(node["items"], definitions)
    if values := node.pop("additionalProperties", False):
        values = _structural({} if values is True else values, definitions)
        node |= {"additionalProperties": values} if "type" in values else {PRESERVE: True}
    if "type" not in node:
        node[PRESERVE] = True
    return _ordered(node)


def _ordered(node: Schema) -> Schema:
    if unknown := node.keys() - _KEYWORDS:
        raise TypeError(f"a CRD cannot express {', '.join(sorted(unknown))} in: {node.get('description')}")
    return {keyword: node[keyword] for keyword in _KEYWORDS if keyword in node}


def _column(column: Column) -> dict[str, Any]:
    return {"name": column.name, "type": column.type, "jsonPath": column.path} | (
        {"priority": 1} if column.wide else {}
    )
