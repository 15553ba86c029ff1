"""A call whose model is `workflow:NAME`: the conversation is the run's input, and one output its answer."""

from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from aiohttp import web

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest, checked
from shunter.models.completion import Completion
from shunter.models.protocols.conversation import maps_in, text_of
from shunter.router.app_call import AppCall
from shunter.router.own_answers import OwnAnswer
from shunter.router.replies import STATUSES, failure_body, failure_reply, json_reply
from shunter.router.requests import parse_run_request
from shunter.router.runs import KEY_IGNORED, Runs
from shunter.runtime.fairness import off_loop
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.runs import IDEMPOTENCY_HEADER
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import as_text, templates_in

_NO_CONVERSATION = 'a workflow keeps no conversation; send all of it as "input"'


async def run_workflow(call: AppCall, loaded: LoadedWorkflow, ports: Ports, runs: Runs) -> web.StreamResponse:
    asked = parse_run_request({"language": call.language} | _run_body(call, loaded))
    if loaded.bundle.workflow.durable:
        return await _run_durably(call, loaded, replace(asked, stream=call.request.streams), ports, runs)
    asked = await _checked(call, loaded, asked, ports)
    if IDEMPOTENCY_HEADER in call.sink.request.headers:
        call.sink.warn(*KEY_IGNORED)
    run = Executor(loaded.admitting(), asked, ports)
    call.sink.own_headers["Shunter-Run"] = run.record.id
    answer = OwnAnswer(call, run.record.id)
    record = await runs.execute(run, partial(_send, answer) if call.request.streams else None)
    if record.error:
        if call.sink.stream is None:
            reply = failure_reply(record.error, record)
            reply.headers.update(call.sink.headers)
            return reply
        raise record.error
    call.sink.own_headers["Shunter-Tier"] = record.tier
    read, written = map(sum, zip((0, 0), *(step.tokens for step in record.steps.values()), strict=True))
    output = record.outputs[asked.outputs[0]]
    truncated = any(record.steps[step].truncated for step in loaded.graph.roots(asked.outputs[:1]))
    return await answer.finish(Completion(await off_loop(as_text, output), read, written, truncated))


async def _checked(call: AppCall, loaded: LoadedWorkflow, asked: RunRequest, ports: Ports) -> RunRequest:
    if call.request.body.get("conversation") and not loaded.bundle.workflow.carried:
        raise _invalid(_NO_CONVERSATION)
    asked = await checked(loaded, asked, ports.conversations)
    _lose_nothing(call, loaded, asked)
    limits = [limit for limit in (call.spend_limit, asked.spend_limit) if limit is not None]
    return replace(asked, spend_limit=min(limits, default=None))


async def _run_durably(
    call: AppCall, loaded: LoadedWorkflow, asked: RunRequest, ports: Ports, runs: Runs
) -> web.StreamResponse:
    """A model's reply has no way to say "not yet", so a run that waits is an error here, and goes on."""
    check = partial(_checked, call, loaded, asked, ports)
    started = await runs.start_durable(call.sink.request, dict(call.request.body), loaded, check)
    call.sink.own_headers["Shunter-Run"] = run = started.stored.id
    answer = OwnAnswer(call, run)
    if asked.stream:
        async with aclosing(started.events()) as following:
            async for followed in following:
                if followed:
                    await _send(answer, *followed[1:])
    outcome = await started.outcome()
    if outcome["status"] != "succeeded":
        said = outcome.get("error") or {
            "code": Code.RUN_WAITING,
            "message": f"the run is {outcome['status']}, and goes on; follow it at /v1/runs/{run}",
        }
        error = RunError(Code(said["code"]), said["message"])
        if call.sink.stream is not None:
            raise error
        headers = call.sink.headers | {"x-should-retry": "false"}
        return json_reply(outcome | failure_body(error), STATUSES[error.code], headers)
    call.sink.own_headers["Shunter-Tier"], steps = outcome["tier"], outcome["steps"]
    read, written = (sum(step.get(kind, 0) for step in steps) for kind in ("inputTokens", "outputTokens"))
    name, output = next(iter(outcome["outputs"].items()))  # its key may name a run of an earlier revision
    roots = loaded.graph.roots([name]) if name in loaded.outputs else ()
    truncated = any(step.get("truncated") for step in steps if step["name"] in roots)
    return await answer.finish(Completion(await off_loop(as_text, output), read, written, truncated))


async def _send(answer: OwnAnswer, kind: str, data: dict[str, Any]) -> None:
    if kind == "token":
        await answer.token(data["text"])
    elif kind == "retract":
        await answer.begin_again()


def _run_body(call: AppCall, loaded: LoadedWorkflow) -> dict[str, Any]:
    """The answer is the workflow's last output that is not carried over, unless `shunter` says otherwise."""
    extra = call.request.body.get("shunter") or {}
    if not isinstance(extra, dict) or not isinstance(extra.get("inputs") or {}, dict):
        raise _invalid('"shunter" and its "inputs" must be objects')
    outputs = extra.get("outputs")
    if extra.keys() & {"dryRun", "stream", "background"} or (isinstance(outputs, list) and outputs[1:]):
        raise _invalid('"shunter" may name one output, and cannot have dryRun, stream or background')
    carried, named = loaded.bundle.workflow.carried, call.request.body.get("conversation")
    if call.previous_response:
        raise _invalid('a workflow keeps no responses; use "conversation"' if carried else _NO_CONVERSATION)
    if named:
        if extra.get("conversation"):
            raise _invalid('"conversation" is given both in "shunter" and beside it')
        extra = extra | {"conversation": named.get("id", "") if isinstance(named, dict) else named}
    said = call.last_said
    inputs = {"messages": call.messages} | ({"message": text_of(said.get("content"))} if said else {})
    if declared := {item.name for item in loaded.bundle.workflow.inputs}:
        inputs = {name: value for name, value in inputs.items() if name in declared}
    if extra.get("conversation"):  # which may well call its history `messages`
        inputs = {name: value for name, value in inputs.items() if name not in carried}
    last = [name for name in loaded.outputs if name not in carried][-1:] or loaded.outputs[-1:]
    return extra | {"inputs": inputs | (extra.get("inputs") or {}), "outputs": outputs or last}


def _lose_nothing(call: AppCall, loaded: LoadedWorkflow, asked: RunRequest) -> None:
    """A prompt is text, so an image must reach a step's `history` or `images`, a tool or a value."""
    holding = [
        (message, str(part.get("type"))[:40])
        for message in call.messages
        for part in maps_in(message.get("content"))
        if part.get("type") == "image_url" or (message.get("role") == "user" and part.get("text") is None)
    ]
    if not holding:
        return
    graph, outputs = loaded.graph, asked.outputs
    is_passed = not (asked.conversation and "messages" in loaded.bundle.workflow.carried)
    trees = [_not_as_text(graph.nodes[name]) for name in graph.behind(outputs)]
    if is_passed and any(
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
