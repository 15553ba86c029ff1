"""The request that an `llm` step sends, and the output made from the reply."""

from typing import Any

from shunter.engine.ports import Completion
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope
from shunter.spec.kinds.step import Llm


def model_request(node: Node, llm: Llm, scope: Scope) -> dict[str, Any]:
    system = node.parts["system"] and node.parts["system"].text(scope)
    system = "\n\n".join(filter(None, (system, node.parts.get("instructions"))))
    messages = [{"role": "system", "content": system}] if system else []
    request: dict[str, Any] = {
        "messages": [*messages, {"role": "user", "content": node.parts["prompt"].text(scope)}]
    }
    if llm.max_tokens is not None:
        request["max_tokens"] = llm.max_tokens
    if llm.temperature is not None:
        request["temperature"] = llm.temperature
    if node.schema:
        described = {"name": node.step.name.rpartition(".")[2], "schema": node.schema.document}
        request["response_format"] = {"type": "json_schema", "json_schema": described}
    return request


def model_output(node: Node, completion: Completion) -> Any:
    """Some servers ignore `response_format` and still answer 200, so the reply is always checked."""
    if completion.truncated and not completion.text.strip():
        raise RunError(
            Code.INVALID_OUTPUT, "the model reached its token limit before it answered; raise maxTokens"
        )
    if node.schema is None:
        return completion.text
    text = completion.text.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json")
    try:
        value = data.loads(text.encode())
    except ValueError:
        cause = "was cut off at its token limit; raise maxTokens" if completion.truncated else "is not JSON"
        raise RunError(Code.INVALID_OUTPUT, f"the model's answer {cause}", transient=True) from None
    if violation := node.schema.violation(value):
        raise RunError(
            Code.INVALID_OUTPUT, f"the model's answer breaks outputSchema: {violation}", transient=True
        )
    return value
