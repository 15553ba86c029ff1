"""A recorded step's request, built again. Of a step that made several calls, one is drawn at random."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from shunter.engine.model_step import model_request, request_with
from shunter.engine.tool_loop import declaration
from shunter.models.call import ModelRequest
from shunter.models.protocols.conversation import Json, maps_in
from shunter.models.repeating import NotComparable, request_of
from shunter.quality.optimizing.calls import Recorded
from shunter.spec.formats.trajectory import Step
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope, TemplateError, templates_in


@dataclass(frozen=True)
class Rebuilt:
    request: ModelRequest
    is_last: bool  # it is the call whose answer was recorded
    scope: Scope


def calls_made(step: Step) -> int:
    """By the step itself. A verifier's further calls are part of the one that it checks."""
    rounds = max(1, step.iterations)
    if step.tool_calls and step.content and step.content.api is None:
        return rounds * (len(_turns(step.content.prompt)) + 1)
    return rounds


def of_application(recorded: Recorded) -> Rebuilt:
    """Raises NotComparable."""
    request, earlier = request_of(recorded.step), calls_made(recorded.step) - 1
    field = "messages" if "messages" in request.body else "input"
    turns = _turns(items := request.body.get(field))
    # Worked examples look like earlier turns. Turns that a tool answered cannot be mistaken.
    is_loop = len(turns) >= earlier and (len(turns) == earlier or _has_results(recorded.step))
    if is_loop and (back := recorded.draw("turn") % (earlier + 1)):
        assert isinstance(items, list)
        return Rebuilt(replace(request, body=request.body | {field: items[: turns[-back]]}), False, Scope({}))
    return Rebuilt(request, True, Scope({}))


def of_router(recorded: Recorded, graph: Graph, node: Node) -> Rebuilt:
    """Raises NotComparable."""
    step, llm = recorded.step, node.step.llm
    assert llm is not None
    if step.content is None or not step.content.prompt:
        raise NotComparable("its request was not recorded")
    if "prompt" in step.content.cut:
        raise NotComparable("what was recorded of it is cut")
    if step.fields is not None and node.schema:
        node = replace(node, schema=node.schema.only(step.fields) or node.schema)
    scope, messages = _scope_of(recorded, node), list(maps_in(step.content.prompt))
    if looped := node.step.for_each or node.step.repeat:
        scope, messages = _one_round(recorded, node, scope, messages)
    body = request_with(node, llm, messages)
    is_last = not (looped or node.step.grow)
    if llm.tools:
        turns = [at for at in _turns(messages) if messages[at].get("tool_calls")]
        back = recorded.draw("turn") % (len(turns) + 1)
        asked_again = messages[-1].get("role") == "user" and len(_turns(messages)) > len(turns)
        if back or not (asked_again and node.schema):  # else it is the call that turns an answer into JSON
            body.pop("response_format", None)
            body["tools"] = _tools(graph, llm.tools)
        body["messages"], is_last = messages[: turns[-back]] if back else messages, is_last and not back
    return Rebuilt(ModelRequest(body), is_last, scope)


def _turns(items: Any) -> list[int]:
    """Where each of the model's turns begins, in any API's conversation."""

    def is_models(item: Any) -> bool:
        kind = str(item.get("type")) if isinstance(item, dict) else ""
        return bool(kind) and (
            item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
        )

    own = [is_models(item) for item in items] if isinstance(items, list) else []
    return [at for at in range(1, len(own)) if own[at] and not own[at - 1]]


def _has_results(step: Step) -> bool:
    return any(one.get("role") == "tool" for one in maps_in(step.content and step.content.prompt))


def _tools(graph: Graph, names: Sequence[str]) -> list[Json]:
    tools = [graph.tools[name] for name in names]
    if any(one.tool.mcp and (one.tool.description is None or one.parameters is None) for one in tools):
        raise NotComparable(
            "an MCP server describes one of its tools; declare its description and parameters"
        )
    return [
        declaration(one.tool.name, one.tool.description, one.parameters.document if one.parameters else None)
        for one in tools
    ]


def _scope_of(recorded: Recorded, node: Node) -> Scope:
    """The inputs, and the outputs that the step reads, where they were recorded whole."""
    inputs = recorded.run.content.inputs if recorded.run.content else None
    scope = Scope(inputs if isinstance(inputs, dict) else {}, started_at=recorded.run.started_at)
    for name in node.parents:
        step = recorded.steps.get(f"{name}__all") or recorded.steps.get(name)  # the first is a workflow's
        if step and step.status == "skipped":
            scope.steps[name] = {"output": None}
            scope.skipped.add(name)
        elif step and step.status == "succeeded" and step.content and "output" not in step.content.cut:
            scope.steps[name] = {"output": step.content.output}
    tests = list(templates_in([node.parts.get(part) for part in ("expression", "check", "compare")]))
    if any(name not in scope.steps for test in tests for name in test.steps) or (
        any(test.inputs for test in tests) and not isinstance(inputs, dict)
    ):
        raise NotComparable("what its check reads was cut")
    return scope


def _one_round(recorded: Recorded, node: Node, scope: Scope, last: list[Json]) -> tuple[Scope, list[Json]]:
    """Any item of a `forEach` can be put again. Of a `repeat`, only the first round and the last."""
    llm, rounds = node.step.llm, max(1, recorded.step.iterations)
    assert llm is not None
    index = recorded.draw("round") % rounds
    try:
        if node.step.for_each:
            scope = scope.plus(item=node.parts["items"].value(scope)[index], index=index)
        else:
            scope = scope.plus(previous=None, index=rounds - 1 if index else 0)
        if node.step.repeat and (index or rounds == 1):
            return scope, last
        messages = model_request(node, llm, scope)["messages"]
    except (TemplateError, LookupError, TypeError):
        raise NotComparable("what its loop read was cut, or no longer fits the step") from None
    # Only the recorded round has the turns that followed its tools.
    return scope, last if llm.tools and last[: len(messages)] == messages else messages
