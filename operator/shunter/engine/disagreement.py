"""What a step's promise counts as a disagreement. Measuring and the live audit both ask here."""

from contextlib import suppress
from typing import Any

from shunter.comparison.agreement import SAME, Difference, conclude_alike, conclusion, difference
from shunter.comparison.grading import parsed
from shunter.engine.model_step import model_output
from shunter.models.answers import json_text, schema_asked_by, usable
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.spec.errors import RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope, TemplateError, as_data


def answer_to(request: ModelRequest, reply: Completion | None) -> Any:
    """What is compared of a reply: its tool calls, the JSON that was asked for, or its text. Else None."""
    try:
        if reply is None or reply.tool_uses:
            return reply and usable(reply).said
        return model_output(schema_asked_by(request), reply)
    except RunError:
        return None


def is_fenced(text: Any) -> bool:
    """Whether it is JSON in a code fence, which an application's parser would not read."""
    return isinstance(text, str) and (inner := json_text(text)) != text.strip() and _is_json(inner)


def step_difference(
    node: Node | None, scope: Scope, reference: Any, answer: Any, language: str | None = None
) -> Difference:
    """Each is as `answer_to` gives it, or a step's output.

    The step's `check.expression` decides where only one of them passes it. Its `compare` picks the part.
    """
    if reference is None or answer is None:
        return SAME if reference is None else Difference("value")
    if node is None or _calls_tools(reference) or _calls_tools(answer):
        return difference(reference, answer, language)
    if node.step.is_applications and is_fenced(answer) and _is_json(reference) and not is_fenced(reference):
        return Difference("value")
    outputs = [
        parsed(json_text(one)) if node.schema and isinstance(one, str) else one for one in (reference, answer)
    ]
    if check := node.parts.get("expression"):
        passed = [_value(check, scope, output) for output in outputs]
        if bool(passed[0]) != bool(passed[1]):
            return SAME if passed[1] else Difference("value")
    if compare := node.parts.get("compare"):
        ours, theirs = (_value(compare, scope, output) for output in outputs)
        if ours is not None:
            return difference(ours, theirs, language)
    return difference(outputs[0], outputs[1], language)


def agree_in_substance(node: Node | None, scope: Scope, one: Any, other: Any) -> bool:
    """Whether two answers come to the same, even if a program could tell them apart. No judge is asked."""
    if one is None or other is None:
        return False
    if conclude_alike(one, other):
        return True
    has_rules = node is not None and (node.parts.get("compare") or node.parts.get("expression"))
    if not has_rules and all(isinstance(text, str) and conclusion(text) for text in (one, other)):
        return False
    return step_difference(node, scope, one, other).is_none


def _is_json(text: Any) -> bool:
    return isinstance(text, str) and isinstance(parsed(text), dict | list)


def _calls_tools(said: Any) -> bool:
    return isinstance(said, dict) and "toolCalls" in said


def _value(expression: Any, scope: Scope, output: Any) -> Any:
    with suppress(TemplateError):  # it lacks that part
        return as_data(expression.value(scope.plus(output=output)))
    return None
