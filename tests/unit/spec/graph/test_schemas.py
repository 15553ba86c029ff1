import random
import re
from importlib import import_module

import pytest
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for

from shunter.spec.graph import validator
from shunter.spec.graph.schemas import Schema

NAME, MISS = r"^([A-Za-z]+ ?)+$", "a" * 80 + "."
DRAFTS = [f"http://json-schema.org/draft-0{n}/schema#" for n in (6, 7)]
DRAFTS += [f"https://json-schema.org/draft/{n}/schema" for n in ("2019-09", "2020-12")]
SCALARS = [None, True, 0, 1, 2.0, 0.3, 2**64, 2**64 + 1, 2**130, 1e30, "", "a", "a\n", "é", "😀", "\ud800"]
RULES = [{"type": kind} for kind in ("null", "boolean", "integer", "number", "string", "array", "object")]
RULES += [{"maximum": 2**64}, {"exclusiveMinimum": 0}, {"multipleOf": 0.1}, {"const": 1}, {"enum": [2, "a"]}]
RULES += [{"pattern": r"^\w$"}, {"pattern": r"(?P<x>a)\Z"}, {"maxLength": 1}, {"format": "email"}]
RULES += [{"required": ["a"]}, {"minItems": 1}, {"maxProperties": 1}, {"$ref": "#/definitions/text"}]


def a_schema(rng, depth):
    if not depth:
        return rng.choice(RULES)
    one, other = (a_schema(rng, rng.randrange(depth)) for _ in range(2))
    forms = [{word: [one, other]} for word in ("anyOf", "oneOf", "allOf")]
    forms += [{word: one} for word in ("not", "items", "contains", "additionalProperties", "propertyNames")]
    forms += [{"properties": {"a": one}, "additionalProperties": False}, {"if": one, "then": other}]
    return rng.choice(
        [*forms, {"patternProperties": {"^a": one}, "additionalProperties": other}, one | other]
    )


def a_value(rng, depth=2):
    if not depth or rng.random() < 0.6:
        return rng.choice(SCALARS)
    items = [a_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return rng.choice([items, dict(zip("ab", items, strict=False))])


def stock_violation(schema, value, monkeypatch):
    with monkeypatch.context() as patch:
        for module in ("_keywords", "_legacy_keywords", "_utils"):
            patch.setattr(import_module(f"jsonschema.{module}"), "re", re)
        error = best_match(validator_for(schema)(schema).iter_errors(value))
    if error is None or error.validator == "required":
        return error and f"{error.json_path}: {error.message}"
    return f"{error.json_path} does not meet {error.validator}: {str(error.validator_value)[:200]}"


def test_sifting_changes_no_verdict_and_no_message(monkeypatch):
    monkeypatch.setattr(validator, "LONG", 1)
    rng = random.Random(1)
    for _ in range(150):
        rule = a_schema(rng, 3)
        document = {"$schema": rng.choice(DRAFTS), "definitions": {"text": {"type": "string"}}}
        document |= {"items": rule, "additionalProperties": rule}
        schema = Schema(document)
        for _ in range(12):
            value = rng.choice([[a_value(rng)], {"k": a_value(rng)}])
            assert schema.violation(value) == stock_violation(document, value, monkeypatch), (document, value)


@pytest.fixture
def walked(monkeypatch):
    """The values that jsonschema itself descends into."""
    changed, seen = validator._changed(Draft202012Validator), []
    descend = changed.descend
    monkeypatch.setattr(changed, "descend", lambda *a, **k: seen.append(1) or descend(*a, **k))
    return seen


ROW = {"properties": {"id": {"type": "integer"}, "name": {"pattern": r"(?P<x>n)\Z"}}}


@pytest.mark.parametrize("shape", [list, lambda rows: {str(at): row for at, row in enumerate(rows)}])
def test_a_long_value_that_fits_is_not_walked(shape, walked):
    row = {"$ref": "#/$defs/row"}
    schema = Schema({"items": row, "additionalProperties": row, "$defs": {"row": ROW}})
    assert schema.violation(shape([{"id": 1, "name": "n"}] * 5000)) is None
    assert not walked


def test_a_long_list_names_its_one_bad_item():
    rows = [{"id": 1}] * 4321 + [{"id": "x"}] + [{"id": 1}] * 99
    assert Schema({"items": ROW}).violation(rows) == "$[4321].id does not meet type: integer"


def test_a_long_list_of_bad_items_is_not_walked_to_its_end(walked):
    assert Schema({"anyOf": [{"items": {"type": "string"}}]}).violation([1] * 50_000)
    assert len(walked) < 2 * validator.MAX_ERRORS


def test_a_value_is_not_spelled_out_for_a_message():
    class Unspoken:
        def __repr__(self):
            raise AssertionError

    assert Schema({"anyOf": [{"type": "null"}, {"maxItems": 0}]}).violation([Unspoken()])


@pytest.mark.parametrize("draft", DRAFTS[2:])
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": NAME}, MISS),
        ({"items": {"pattern": NAME}}, [MISS] * 200),
        ({"propertyNames": {"pattern": NAME}}, {MISS: 1}),
        ({"patternProperties": {NAME: {}}, "additionalProperties": False}, {MISS: 1}),
        ({"patternProperties": {NAME: {}}, "unevaluatedProperties": False}, {MISS: 1}),
        ({"items": {"$ref": "#"}, "pattern": NAME}, [MISS]),
        ({"items": {"$schema": DRAFTS[1], "pattern": NAME}}, [MISS]),
    ],
)
def test_no_keyword_backtracks(draft, schema, value):
    assert "does not meet" in Schema({"$schema": draft, **schema}).violation(value)


@pytest.mark.parametrize("count", [1, 200])
def test_a_pattern_that_runs_out_of_time_never_lets_a_value_pass(count):
    schema = Schema({"items": {"not": {"pattern": r"^(?=a)(a|aa)+\1$"}}})
    assert "takes too long" in schema.violation([MISS] * count)


def test_items_are_unique_quickly_below_a_reference_to_the_root():
    schema = Schema({"$schema": DRAFTS[1], "uniqueItems": True, "properties": {"a": {"$ref": "#"}}})
    assert schema.violation({"a": [{"id": at} for at in range(30_000)]}) is None


def test_the_sieve_reads_no_file(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    schema = f'{{"$ref": "{(tmp_path / "any.json").as_uri()}"}}'
    assert validator._compiled_sieve(Draft202012Validator, schema) is None
