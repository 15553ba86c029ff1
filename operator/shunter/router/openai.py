"""The OpenAI-compatible routes. By its `model`, a call runs a workflow, is a step, or passes."""

import asyncio
import hashlib
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import Ports
from shunter.engine.run import Executor, checked
from shunter.engine.snapshot import RunSnapshot
from shunter.models.call import ModelRequest
from shunter.models.protocols.base import Api
from shunter.models.protocols.chat import CHAT, COMPLETIONS
from shunter.models.protocols.responses import RESPONSES
from shunter.models.sse import event
from shunter.router.admission import interruption
from shunter.router.app_steps import AppStep
from shunter.router.catalog import Catalog
from shunter.router.completions import Completions
from shunter.router.metrics import Metrics
from shunter.router.passing import pass_through
from shunter.router.replies import failure_reply, json_reply, openai_error, openai_failure
from shunter.router.requests import LANGUAGE, parse_run_request, read_model_call
from shunter.router.runs import Runs
from shunter.router.sessions import Session, Sessions
from shunter.router.sink import HttpSink
from shunter.runtime.fairness import off_loop
from shunter.runtime.logs import current_run
from shunter.runtime.text import well_formed
from shunter.spec.data import dumps
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.templates import as_text

APIS = (CHAT, COMPLETIONS, Api("/embeddings"), RESPONSES, Api("/rerank"), Api("/score"), Api("/moderations"))
PREFIX = "workflow:"

_REFUSALS = {  # the router's own, as against a backend's failures
    Code.INVALID_REQUEST,
    Code.MODEL_NOT_FOUND,
    Code.WORKFLOW_NOT_FOUND,
    Code.WORKFLOW_NOT_READY,
    Code.OVERLOADED,
    Code.BACKEND_UNAVAILABLE,
}
_PASSED_HEADERS = ("traceparent", "tracestate", "X-Request-Id")
_TOKEN = re.compile(r"[!-~]{1,128}")

log = logging.getLogger(__name__)


@dataclass(slots=True)
class AppCall:
    request: ModelRequest
    headers: Mapping[str, str]
    sink: HttpSink


class OpenAi:
    def __init__(
        self, catalog: Catalog, ports: Ports, metrics: Metrics, runs: Runs, *, pass_keys: bool = True
    ) -> None:
        """Without `pass_keys`, a caller's Authorization is for this router and goes no further."""
        self._catalog, self._ports, self._metrics, self._runs = catalog, ports, metrics, runs
        self._pass_keys = pass_keys
        self._sessions = Sessions(ports)

    async def models(self, request: web.Request) -> web.Response:
        listed = [
            {"id": name, "object": "model", "created": 0, "owned_by": "shunter"} for name in self._names()
        ]
        if (wanted := request.match_info.get("model")) is None:
            return json_reply({"object": "list", "data": listed})
        if found := [model for model in listed if model["id"] == wanted]:
            return json_reply(found[0])
        raise self._catalog.no_such_model(wanted, self._names())

    async def call(self, api: Api, request: web.Request) -> web.StreamResponse:
        raw, body = await read_model_call(request)
        headers = request.headers
        key = headers.get("Authorization", "") if self._pass_keys else None
        passed = {name: headers[name] for name in _PASSED_HEADERS if name in headers}
        call = AppCall(ModelRequest(body, (), api, raw, passed, key), headers, HttpSink(request))
        try:
            try:
                return await self._route(call)
            except asyncio.CancelledError as cancelled:
                raise interruption() or cancelled from None
        except RunError as error:
            if call.sink.stream is None:
                if error.code in _REFUSALS:
                    self._metrics.rejected.labels(error.code).inc()
                return openai_failure(error, call.sink.headers)
            # Clients take a stream that merely ends for a good answer. An error frame makes them raise.
            return await call.sink.end(event(openai_error(error)))

    async def _route(self, call: AppCall) -> web.StreamResponse:
        model: str = call.request.body["model"]
        if model.startswith(PREFIX):
            if call.request.api is not CHAT:
                raise RunError(Code.INVALID_REQUEST, f"workflows are served only on /v1{CHAT.path}")
            workflow, slash, step = model.removeprefix(PREFIX).partition("/")
            return await (self._step(call, workflow, step, None) if slash else self._workflow(call, workflow))
        backend = self._catalog.backend_for(model)
        if backend is None:
            raise self._catalog.no_such_model(model, self._names())
        workflow, step = call.headers.get("Shunter-Workflow", ""), call.headers.get("Shunter-Step", "")
        # Tags must never break an application, so one that names no workflow here only passes through.
        if step and call.request.api is CHAT and workflow in self._catalog.workflows:
            return await self._step(call, workflow, step, backend)
        call.sink.own_headers["Shunter-Backend"] = backend
        reply = await pass_through(
            self._catalog, self._ports.models, backend, call.request, call.sink, self._metrics
        )
        return await call.sink.relay(reply)

    async def _step(
        self, call: AppCall, workflow: str, name: str, asked_for: str | None
    ) -> web.StreamResponse:
        if not isinstance(call.request.body.get("messages"), list):
            raise RunError(Code.INVALID_REQUEST, '"messages" must be a list')
        session = self._session(call, workflow, name)
        loaded, archive = session.loaded, self._runs.archive
        if not (asked_for or loaded.bundle.workflow.backends):
            raise RunError(Code.MODEL_NOT_FOUND, f'workflow "{workflow}" has no backend')
        context, captured = session.enter(self._ports), archive.captures(loaded)
        state, latest = context.state, self._catalog.workflows.get(workflow)
        if latest and latest.bundle.workflow.rollout.mode == "Bypass":
            state.mode = "bypass"  # the off switch must not wait for a long run to end
        call.sink.own_headers["Shunter-Run"] = state.record.id
        current_run.set(state.record.id)
        step = AppStep(context, well_formed(name[:128]), call.request, call.sink, captured=captured)
        try:
            with self._ports.spans.app_step(step.node.step if step.node else None, step.record, state.record):
                return await step.answer(self._catalog, asked_for or loaded.bundle.workflow.backends[0])
        except RunError as error:
            fields = {"workflow": workflow, "steps": [step.record.name]}
            log.warning("a call of %s failed: %s", workflow, error.code, extra=fields)
            raise
        finally:
            session.leave(step.record)
            self._metrics.observe_call(workflow, step.record, state.mode, known=step.node is not None)
            snapshot = RunSnapshot(state, loaded, {})
            if captured:
                snapshot.exchanges[step.record.name] = call.request.body["messages"], step.reply
            archive.add(snapshot)

    def _session(self, call: AppCall, workflow: str, step: str) -> Session:
        """A call with no run id is a run of its own, except that a tool loop is known by how it began."""
        now, run, messages = (
            asyncio.get_running_loop().time(),
            call.headers.get("Shunter-Run"),
            call.request.body["messages"],
        )
        if run is not None and not _TOKEN.fullmatch(run):
            raise RunError(
                Code.INVALID_REQUEST, "Shunter-Run must be 1 to 128 printable characters with no space"
            )
        key, continues = run, True
        if run is None and call.request.body.get("tools"):
            roles = [message.get("role") if isinstance(message, dict) else None for message in messages]
            asked = max((at for at, role in enumerate(roles) if role == "user"), default=0)
            key, continues = (
                " " + hashlib.sha256(dumps([step, messages[: asked + 1]])).hexdigest(),
                roles[-1:] == ["tool"],
            )
        if key and continues and (session := self._sessions.get((workflow, key), now)):
            return session
        loaded = self._catalog.find(workflow)
        # The application's calls have no inputs, so the last user text stands for whichever are named.
        inputs = {name: _last_said(messages) for name in loaded.bundle.workflow.detect_language_from[:1]}
        language = loaded.language_of(_declared_language(call), inputs)
        return self._sessions.begin(loaded, run, (workflow, key) if key else None, language, now)

    async def _workflow(self, call: AppCall, name: str) -> web.StreamResponse:
        loaded = self._catalog.find(name)
        asked = parse_run_request(
            {"language": _declared_language(call)} | _run_body(call.request.body, loaded)
        )
        run = Executor(loaded, await checked(loaded, asked), self._ports)
        call.sink.own_headers["Shunter-Run"] = run.record.id
        completions = Completions(call.request.body, call.sink, run.record.id)

        async def send(kind: str, data: dict[str, Any]) -> None:
            if kind == "token":
                await completions.token(data["text"])

        record = await self._runs.execute(run, send if call.request.streams else None)
        if record.error:
            if call.sink.stream is None:
                return failure_reply(record.error, record)
            raise record.error
        call.sink.own_headers["Shunter-Tier"] = record.tier
        tokens = [
            sum(counts)
            for counts in zip((0, 0), *(step.tokens for step in record.steps.values()), strict=True)
        ]
        (output,) = record.outputs.values()
        truncated = any(record.steps[step].truncated for step in loaded.graph.roots(asked.outputs))
        return await completions.finish(
            await off_loop(as_text, output), (tokens[0], tokens[1]), truncated=truncated
        )

    def _names(self) -> list[str]:
        names = []
        for name, loaded in self._catalog.workflows.items():
            names += [PREFIX + name] if loaded.outputs else []
            names += [f"{PREFIX}{name}/{step}" for step, node in loaded.graph.nodes.items() if node.step.llm]
        names += [
            alias for name, endpoint in self._catalog.endpoints.items() for alias in (name, endpoint.model)
        ]
        return list(dict.fromkeys(names))


def _run_body(body: dict[str, Any], loaded: LoadedWorkflow) -> dict[str, Any]:
    """The answer is the workflow's last output, unless the field `shunter` says otherwise."""
    messages, extra = body.get("messages"), body.get("shunter") or {}
    if (
        not isinstance(messages, list)
        or not isinstance(extra, dict)
        or not isinstance(extra.get("inputs") or {}, dict)
    ):
        raise RunError(
            Code.INVALID_REQUEST, '"messages" must be a list, and "shunter" and its "inputs" objects'
        )
    if extra.keys() & {"dryRun", "stream"} or len(_as_list(extra.get("outputs"))) > 1:
        raise RunError(
            Code.INVALID_REQUEST, '"shunter" may name one output, and cannot have dryRun or stream'
        )
    said = _last_said(messages)
    inputs = {"messages": messages} | ({} if said is None else {"message": said})
    if declared := {item.name for item in loaded.bundle.workflow.inputs}:
        inputs = {name: value for name, value in inputs.items() if name in declared}
    return extra | {
        "inputs": inputs | (extra.get("inputs") or {}),
        "outputs": extra.get("outputs") or loaded.outputs[-1:],
    }


def _declared_language(call: AppCall) -> str | None:
    """Tags must never break an application, so one that is malformed counts as absent."""
    tag = call.headers.get("Shunter-Language", "").strip()
    return tag if tag and LANGUAGE.fullmatch(tag) else None


def _last_said(messages: list[Any]) -> str | None:
    said = (m for m in reversed(messages) if isinstance(m, dict) and m.get("role") == "user")
    return next((_text_of(message.get("content")) for message in said), None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(
        p["text"] for p in _as_list(content) if isinstance(p, dict) and isinstance(p.get("text"), str)
    )
