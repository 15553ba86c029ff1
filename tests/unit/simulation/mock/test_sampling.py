import asyncio
from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from shunter.simulation.mock.sampling import Unsatisfied, sample
from tests.support.simulator import ask


class Tree(BaseModel):
    colour: Literal["red", "black"]
    weight: float = Field(gt=0, lt=1)
    children: list["Tree"]
    parent: "Tree | None"


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"enum": [None, "a"]},
        {"type": ["null", "string"]},
        {"type": "string", "minLength": 40, "maxLength": 41},
        {"type": "string", "format": "date"},
        {"type": "string", "pattern": "^[0-9]{5}$"},
        {"type": "string", "pattern": "^A-[0-9]$", "examples": ["A-1"]},
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5},
        {"type": "integer", "maximum": -3},
        {"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 0.2},
        {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [{"type": "integer"}, {"type": "boolean"}], "items": False},
        {"type": "array", "maxItems": 0},
        {"required": ["a"], "additionalProperties": {"type": "integer"}},
        {"allOf": [{"required": ["a"]}, {"properties": {"b": {"const": 1}}, "required": ["b"]}]},
        {"oneOf": [{"type": "integer"}, {"type": "number"}, {"type": "boolean"}]},
        Tree.model_json_schema(),
    ],
    ids=str,
)
def test_a_sample_meets_its_schema(schema):
    jsonschema.validate(sample(schema), schema, format_checker=jsonschema.FormatChecker())


def test_properties_come_in_the_schema_s_order():
    assert list(sample({"properties": {"why": {}, "answer": {}}, "required": ["answer"]})) == [
        "why",
        "answer",
    ]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "nothing"},
        {"not": {}},
        {"$ref": "#"},
        {"$ref": "#/$defs/absent"},
        {"type": "string", "pattern": "("},
        {"type": "object", "properties": {"next": {"$ref": "#"}}, "required": ["next"]},
    ],
    ids=str,
)
def test_a_schema_that_cannot_be_met_is_refused(schema):
    with pytest.raises(Unsatisfied):
        sample(schema)


async def test_a_remote_reference_is_refused_and_not_fetched(serve):
    _, client = await serve()
    fetched = []
    async with await asyncio.start_server(
        lambda _, writer: fetched.append(writer.close()), "127.0.0.1"
    ) as host:
        schema = {"const": 1, "$ref": f"http://127.0.0.1:{host.sockets[0].getsockname()[1]}/schema"}
        wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
        assert ((await ask(client, response_format=wanted)).status, fetched) == (400, [])
