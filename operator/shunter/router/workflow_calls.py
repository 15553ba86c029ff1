"""A call whose model is `workflow:NAME`: the conversation is the run's input, and one output its answer."""

from dataclasses import replace
from typing import Any

from aiohttp import web

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, checked
from shunter.models.completion import Completion
from shunter.models.protocols.conversation import maps_in, text_of
from shunter.router.app_call import AppCall
from shunter.router.own_answers import OwnAnswer
from shunter.router.replies import failure_reply
from shunter.router.requests import parse_run_request
from shunter.router.runs import Runs
from shunter.runtime.fairness import off_loop
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import as_text, templates_in


async def run_workflow(call: AppCall, loaded: LoadedWorkflow, ports: Ports, runs: Runs) -> web.StreamResponse:
    asked = await checked(loaded, parse_run_request({"language": call.language} | _run_body(call, loaded)))
    limits = [limit for limit in (call.spend_limit, asked.spend_limit) if limit is not None]
    asked = replace(asked, spend_limit=min(limits, default=None))
    _lose_nothing(call, loaded, list(asked.outputs))
    run = Executor(loaded.admitting(), asked, ports)
    call.sink.own_headers["Shunter-Run"] = run.record.id
    answer = OwnAnswer(call, run.record.id)

    async def send(kind: str, data: dict[str, Any]) -> None:
        if kind == "token":
            await answer.token(data["text"])
        elif kind == "retract":
            await answer.begin_again()

    record = await runs.execute(run, send if call.request.streams else None)
    if record.error:
        if call.sink.stream is None:
            reply = failure_reply(record.error, record)
            reply.headers.update(call.sink.headers)
            return reply
        raise record.error
    call.sink.own_headers["Shunter-Tier"] = record.tier
    read, written = map(sum, zip((0, 0), *(step.tokens for step in record.steps.values()), strict=True))
    (output,) = record.outputs.values()
    truncated = any(record.steps[step].truncated for step in loaded.graph.roots(asked.outputs))
    return await answer.finish(Completion(await off_loop(as_text, output), read, written, truncated))


def _run_body(call: AppCall, loaded: LoadedWorkflow) -> dict[str, Any]:
    """The answer is the workflow's last output, unless the field `shunter` says otherwise."""
    extra = call.request.body.get("shunter") or {}
    if not isinstance(extra, dict) or not isinstance(extra.get("inputs") or {}, dict):
        raise _invalid('"shunter" and its "inputs" must be objects')
    outputs = extra.get("outputs")
    if extra.keys() & {"dryRun", "stream"} or (isinstance(outputs, list) and outputs[1:]):
        raise _invalid('"shunter" may name one output, and cannot have dryRun or stream')
    if call.previous_response or call.request.body.get("conversation"):
        raise _invalid('a workflow keeps no conversation; send all of it as "input"')
    said = call.last_said
    inputs = {"messages": call.messages} | ({"message": text_of(said.get("content"))} if said else {})
    if declared := {item.name for item in loaded.bundle.workflow.inputs}:
        inputs = {name: value for name, value in inputs.items() if name in declared}
    return extra | {"inputs": inputs | (extra.get("inputs") or {}), "outputs": outputs or loaded.outputs[-1:]}


def _lose_nothing(call: AppCall, loaded: LoadedWorkflow, outputs: list[str]) -> None:
    """A prompt is text, so an image must reach a step's `history` or `images`, a tool or a value."""
    holding = [
        (message, str(part.get("type"))[:40])
        for message in call.messages
        for part in maps_in(message.get("content"))
        if part.get("type") == "image_url" or (message.get("role") == "user" and part.get("text") is None)
    ]
    if not holding:
        return
    graph = loaded.graph
    trees = [_not_as_text(graph.nodes[name]) for name in graph.behind(outputs)]
    if any(
        "messages" in one.inputs for one in templates_in([*trees, *(graph.outputs[o].value for o in outputs)])
    ):
        return
    if kind := next((kind for message, kind in holding if message is call.last_said), None):
        raise _invalid(
            f'the last message has a part of type "{kind}", and this workflow would see only its text; '
            "give inputs.messages to a step as its history, or call a step as workflow:NAME/STEP"
        )
    call.sink.warn(
        "image_dropped", "another message has parts that are not text, which this workflow does not see"
    )


def _not_as_text(node: Node) -> Any:
    if node.step.llm is None:
        return node.parts
    return [[entry["history"], entry["images"]] for entry in node.parts.get("messages", ())]


def _invalid(message: str) -> RunError:
    return RunError(Code.INVALID_REQUEST, message)
