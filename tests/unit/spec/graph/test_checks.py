import pytest

from shunter.spec.graph.schemas import Schema
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import a_workflow, graph_of, llm, tool

STEP = ("spec", "steps", 0)


@pytest.mark.parametrize(
    ("workflow", "path", "message"),
    [
        (
            a_workflow(llm("topic"), llm("reply", "{{ steps.topik.output }}")),
            ("spec", "steps", 1, "llm", "prompt"),
            'step "reply" reads steps.topik; did you mean "topic"?',
        ),
        (a_workflow(llm("a", "{{ steps.b.output }}"), llm("b", after=["a"])), STEP, "cycle: a -> b -> a"),
        (a_workflow(llm("a", when="steps.a.output")), STEP, "cycle: a -> a"),
        (a_workflow(llm("a", after=["zzz"])), (*STEP, "after", 0), "which is not a step"),
        (a_workflow(llm("unused"), llm("a")), STEP, 'step "unused" would never run'),
        (a_workflow(llm("a", using={"backend": "smal"})), (*STEP, "llm", "backend"), 'did you mean "small"'),
        (a_workflow(llm("a"), backends=[]), (*STEP, "llm"), "names none"),
        (
            a_workflow(llm("a", "{{ inputs.mesage }}"), inputs=[{"name": "message"}]),
            (*STEP, "llm", "prompt"),
            'did you mean "message"',
        ),
        (a_workflow(llm("a"), outputs={"x": "steps.b.output"}), ("spec", "outputs", 0, "value"), "steps.b"),
        (a_workflow({"name": "a", "value": "hello"}), (*STEP, "value"), "inner quotes"),
        (a_workflow(llm("a", when="{{ 1 }} and {{ 2 }}")), (*STEP, "when"), "single expression"),
        (a_workflow(llm("a", timeout="0s")), (*STEP, "timeout"), "longer than zero"),
        (a_workflow(llm("a", outputSchema={"type": "text"})), (*STEP, "outputSchema"), "invalid JSON Schema"),
        (
            a_workflow(llm("a", outputSchema={"$ref": "other.json"})),
            (*STEP, "outputSchema"),
            "inside the schema",
        ),
        (
            a_workflow(tool("a", "http://t", using={"body": {"k": [1, "{{ steps.x.output }}"]}})),
            (*STEP, "http", "body", "k", 1),
            "steps.x",
        ),
        (
            a_workflow(tool("a", "http://t", using={"headers": {"a b": "c"}})),
            (*STEP, "http", "headers", "a b"),
            "cannot set",
        ),
        (
            a_workflow(llm("a"), inputs=[{"name": "n", "schema": {"type": "integer"}, "default": "x"}]),
            ("spec", "inputs", 0, "default"),
            "breaks its schema",
        ),
    ],
)
def test_a_fault_is_reported_at_its_field(workflow, path, message):
    with pytest.raises(SpecError) as caught:
        graph_of(workflow)
    (problem,) = caught.value.problems
    assert problem.path == path
    assert message in problem.message


def test_all_faults_are_reported_at_once():
    with pytest.raises(SpecError) as caught:
        graph_of(a_workflow(llm("a", "{{ steps.x.output }}"), llm("b", "{{ nope }}")))
    assert len(caught.value.problems) == 2


def test_steps_may_be_written_in_any_order():
    graph = graph_of(a_workflow(llm("b", "{{ steps.a.output }}"), llm("a"), outputs=["b"]))
    assert list(graph.nodes) == ["a", "b"]


def test_required_restores_the_order_of_sorted_properties():
    schema = Schema(
        {"properties": {"answer": {}, "extra": {}, "reasoning": {}}, "required": ["reasoning", "answer"]}
    )
    assert list(schema.document["properties"]) == ["reasoning", "answer", "extra"]


def test_a_violation_does_not_quote_the_value():
    schema = Schema({"properties": {"card": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}})
    assert schema.violation({"card": "4111-1111"}) == "$.card does not meet type: integer"


def test_equal_items_are_found_whatever_their_key_order():
    schema = Schema({"uniqueItems": True})
    assert schema.violation([{"a": 1, "b": 2}, {"b": 2, "a": 1}]) == "$ does not meet uniqueItems: True"
    assert schema.violation([1, True, {"a": 1}, "1"]) is None
