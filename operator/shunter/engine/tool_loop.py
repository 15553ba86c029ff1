"""A model with tools: it calls them and reads their replies until it answers. One model throughout."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from shunter.engine.model_step import model_output, model_request
from shunter.engine.ports import McpCall, ToolDescription
from shunter.engine.prompt import Answer, Consult, Turn, follow_up
from shunter.engine.tool_step import fitted, outgoing
from shunter.models.answers import usable
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion, ToolUse
from shunter.runtime.fairness import off_loop
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node, ToolNode
from shunter.spec.graph.templates import Scope, TemplateError, as_text
from shunter.spec.kinds.problems import suggestion

MAX_CALLS_PER_TURN = 32

Invoke = Callable[[ToolNode, Scope], Awaitable[Any]]
Approve = Callable[[ToolNode, Scope], Awaitable[Mapping[str, Any]]]  # gives what an approval step does
Describe = Callable[[McpCall], Awaitable[ToolDescription]]


async def converse(
    node: Node,
    scope: Scope,
    declared: Mapping[str, ToolNode],
    backend: str,
    *,
    consult: Consult,
    invoke: Invoke,
    approve: Approve,
    describe: Describe,
    history: Sequence[Turn],
) -> Answer:
    llm = node.step.llm
    assert llm is not None
    tools = {name: declared[name] for name in llm.tools}
    request = await off_loop(model_request, node, llm, scope)
    messages: list[Any] = [*request["messages"], *history]
    # A server that is held to a schema cannot call a tool, so the schema waits until the model has finished.
    offer = {key: value for key, value in request.items() if key != "response_format"}
    offer["tools"] = [await _declaration(tool, scope, describe) for tool in tools.values()]

    def answer(reply: Completion) -> Answer:
        return Answer(backend, reply.text, model_output(node.schema, reply), truncated=reply.truncated)

    for turn in range(1, llm.max_turns + 1):
        reply = await consult(backend, ModelRequest(offer | {"messages": list(messages)}), usable)
        if not reply.tool_uses:
            try:
                return answer(reply)
            except RunError:
                if node.schema is None:
                    raise
            again = follow_up(reply.text, "Give that answer as JSON in the required form, and nothing else.")
            return await consult(backend, ModelRequest(request | {"messages": [*messages, *again]}), answer)
        if turn == llm.max_turns:
            break
        if len(reply.tool_uses) > MAX_CALLS_PER_TURN:
            raise RunError(
                Code.LIMIT_EXCEEDED, f"the model asked for more than {MAX_CALLS_PER_TURN} calls at once"
            )
        said = {"role": "assistant", "content": reply.text, **(reply.echo or {})}
        messages.append(said | {"tool_calls": [_echo(use) for use in reply.tool_uses]})
        for use in reply.tool_uses:
            result = await _result(use, tools, scope, invoke, approve)
            messages.append({"role": "tool", "tool_call_id": use.id, "content": result})
    raise RunError(Code.LIMIT_EXCEEDED, f"the model still wants a tool after maxTurns, {llm.max_turns}")


async def _result(
    use: ToolUse, tools: dict[str, ToolNode], scope: Scope, invoke: Invoke, approve: Approve
) -> str:
    """A mistake of the model's own is told to it. Any other failure fails the step."""
    if (tool := tools.get(use.name)) is None:
        return f"Error: there is no such tool{suggestion(use.name[:100], tools)}"
    if (arguments := _parsed(use)) is None:
        return "Error: the arguments must be a JSON object"
    if tool.parameters and (violation := tool.parameters.violation(arguments)):
        return f"Error: {violation}"
    schema, note = tool.parameters.document if tool.parameters else None, ""
    arguments = _with_defaults(arguments, schema)
    try:
        if _needs_approval(tool, proposed := scope.plus(arguments=arguments)):
            if not (answer := await approve(tool, proposed))["approved"]:
                cause = "nobody approved it in time" if answer["timedOut"] else "a person declined it"
                return f"Error: the call was not made, since {cause}"
            if answer["value"] != arguments:
                arguments = _with_defaults(answer["value"], schema)
                note = f"A person changed the arguments to {as_text(arguments)}. The result: "
        if schema is not None:
            tool = replace(tool, parts=fitted(tool.parts, list(arguments), schema.get("properties", {})))
        return note + await off_loop(as_text, await invoke(tool, scope.plus(arguments=arguments)))
    except TemplateError as error:
        return f"Error: the call {error}"
    except RunError as error:
        if error.code is not Code.TOOL_REJECTED:
            raise error.within(f'tool "{use.name}"') from None
        return f"Error: {error}"


def _needs_approval(tool: ToolNode, scope: Scope) -> bool:
    asking = tool.parts.get("approval")
    return asking is not None and (asking["when"] is None or bool(asking["when"].value(scope)))


def _with_defaults(value: Any, schema: Any) -> Any:
    if not (isinstance(value, dict) and isinstance(schema, dict)):
        return value
    declared = schema.get("properties", {})
    defaults = {
        name: one["default"]
        for name, one in declared.items()
        if name not in value and isinstance(one, dict) and one.get("default") is not None
    }
    return {name: _with_defaults(item, declared.get(name)) for name, item in value.items()} | defaults


def _parsed(use: ToolUse) -> dict[str, Any] | None:
    try:
        arguments = data.loads(use.arguments.encode() or b"{}")
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _echo(use: ToolUse) -> dict[str, Any]:
    """Servers parse the arguments of earlier calls, and refuse the whole request if they are not JSON."""
    arguments = "{}" if _parsed(use) is None else use.arguments or "{}"
    function = {"name": use.name, "arguments": arguments}
    return {"id": use.id, "type": "function", "function": function, **use.extra}


async def _declaration(tool: ToolNode, scope: Scope, describe: Describe) -> dict[str, Any]:
    description, parameters = tool.tool.description, tool.parameters.document if tool.parameters else None
    if tool.tool.mcp and (description is None or parameters is None):
        call = outgoing({}, tool.tool.mcp, scope)
        assert isinstance(call, McpCall)
        theirs = await describe(call)
        description, parameters = description or theirs.description, parameters or theirs.parameters
    return declaration(tool.tool.name, description, parameters)


def declaration(name: str, description: str | None, parameters: dict[str, Any] | None) -> dict[str, Any]:
    function = {
        "name": name,
        "description": description or "",
        "parameters": parameters or {"type": "object", "properties": {}},
    }
    return {"type": "function", "function": function}
