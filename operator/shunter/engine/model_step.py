"""The request that an `llm` step sends, and the output made from the reply."""

from typing import Any

from shunter.engine.messages import conversation
from shunter.models.answers import conforming, json_text, usable
from shunter.models.completion import Completion
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.bodies import planned_name
from shunter.spec.graph.graph import Node
from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import Scope, TemplateError
from shunter.spec.kinds.step import Llm

_SAMPLING = (
    "max_tokens",
    "temperature",
    "top_p",
    "stop",
    "seed",
    "reasoning_effort",
)  # as the API names them


def model_request(node: Node, llm: Llm, scope: Scope) -> dict[str, Any]:
    system = node.parts["system"] and node.parts["system"].text(scope)
    system = "\n\n".join(filter(None, (system, node.parts.get("instructions"))))
    messages = [{"role": "system", "content": system}] if system else []
    said = conversation(llm.messages, node.parts["messages"], scope) if llm.messages else []
    if llm.prompt:
        said.append({"role": "user", "content": node.parts["prompt"].text(scope)})
    if not said:
        raise TemplateError("has no message to send, since its history is empty")
    return request_with(node, llm, [*messages, *said])


def request_with(node: Node, llm: Llm, messages: list[dict[str, Any]]) -> dict[str, Any]:
    request: dict[str, Any] = {"messages": messages}
    for name in _SAMPLING:
        if (value := getattr(llm, name)) is not None:
            request[name] = value
    if node.schema:
        described = {"name": planned_name(node.step.name).rpartition(".")[2], "schema": node.schema.document}
        request["response_format"] = {"type": "json_schema", "json_schema": described}
    return request


def model_output(schema: Schema | None, reply: Completion, demanded_by: str = "outputSchema") -> Any:
    text = usable(reply).text
    if reply.tool_uses and not text.strip():
        raise RunError(Code.INVALID_OUTPUT, "the model gave no answer, only a tool call", transient=True)
    return conforming(json_text(text), schema, demanded_by, truncated=reply.truncated) if schema else text
