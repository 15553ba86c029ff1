"""The routes that call a model. By its `model` and its tags, a call runs a workflow, is a step, or passes."""

import asyncio
import logging

from aiohttp import web

from shunter.engine.ports import Ports
from shunter.engine.snapshot import RunSnapshot
from shunter.models.call import ModelRequest
from shunter.models.caller import Observer
from shunter.models.direct import PASS_HEADER
from shunter.models.protocols.base import Api
from shunter.models.protocols.chat import CHAT, COMPLETIONS
from shunter.models.protocols.conversation import ConversationApi, text_of
from shunter.models.protocols.messages import COUNT_TOKENS, MESSAGES, NO_THREADS
from shunter.models.protocols.responses import RESPONSES
from shunter.router.admission import interruption, wait_to_start
from shunter.router.app_call import SPEND_HEADER, AppCall
from shunter.router.app_steps import AppStep
from shunter.router.catalog import Catalog
from shunter.router.conversations import Conversations
from shunter.router.metrics import Metrics
from shunter.router.passing import Unplanned, first_able, named_or_holder, pass_through
from shunter.router.peers import Peers
from shunter.router.recording.content import exchange_of, keys_in
from shunter.router.replies import STATUSES, json_reply, model_error, model_failure
from shunter.router.requests import read_model_call
from shunter.router.runs import Runs
from shunter.router.sessions import Session, Sessions
from shunter.router.sink import HttpSink
from shunter.router.untagged import UntaggedCall, UntaggedRuns
from shunter.router.workflow_calls import run_workflow
from shunter.runtime.logs import current_run
from shunter.runtime.text import well_formed
from shunter.spec.errors import OVER_QUOTA, Code, RunError
from shunter.spec.formats.recording import Recording

CONVERSATIONS = (CHAT, RESPONSES, MESSAGES)
APIS = (
    *CONVERSATIONS,
    COUNT_TOKENS,
    COMPLETIONS,
    *map(Api, ("/embeddings", "/rerank", "/score", "/moderations")),
)
PREFIX = "workflow:"

_REFUSALS = {  # the router's own, as against a backend's failures
    *OVER_QUOTA,
    Code.INVALID_REQUEST,
    Code.MODEL_NOT_FOUND,
    Code.WORKFLOW_NOT_FOUND,
    Code.WORKFLOW_NOT_READY,
    Code.OVERLOADED,
    Code.BACKEND_UNAVAILABLE,
    Code.BACKEND_WITHDRAWN,
    Code.QUALITY_UNVERIFIED,
    Code.SPEND_LIMIT_REACHED,
}

log = logging.getLogger(__name__)


class ModelRoutes:
    def __init__(
        self,
        catalog: Catalog,
        ports: Ports,
        metrics: Metrics,
        runs: Runs,
        *,
        pass_keys: bool = True,
        recording: Recording | None = None,
        peers: Peers | None = None,
    ) -> None:
        """Without `pass_keys`, a caller's key is for this router and goes no further."""
        self._catalog, self._ports, self._metrics, self._runs = catalog, ports, metrics, runs
        self._pass_keys, self._peers = pass_keys, peers
        self._unplanned = Unplanned(metrics, ports.meter)
        self._sessions, self._conversations = Sessions(), Conversations()
        self._untagged = UntaggedRuns(recording, self._sessions, runs.archive) if recording else None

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
        if api is MESSAGES and body.get("thread"):
            return json_reply(NO_THREADS, 400)
        headers = request.headers
        keys = (
            {name: headers[name] for name in api.key_headers if name in headers} if self._pass_keys else None
        )
        passed = {name: headers[name] for name in api.passed_headers if name in headers}
        call = AppCall(ModelRequest(body, (), api, raw, passed, keys), headers, HttpSink(request))
        try:
            try:
                await wait_to_start(body["model"])
                return await self._route(call)
            except asyncio.CancelledError as cancelled:
                raise interruption() or cancelled from None
        except RunError as error:
            if call.sink.stream is None:
                if error.code in _REFUSALS:
                    self._metrics.rejected.labels(error.code).inc()
                return model_failure(error, call.sink.headers)
            # Clients take a stream that merely ends for a good answer. An error event makes them raise.
            return await call.sink.end(api.error_event(api.failure(STATUSES[error.code], model_error(error))))
        finally:
            for reason, message in call.sink.warnings:
                self._metrics.warn(reason, message)

    async def _route(self, call: AppCall) -> web.StreamResponse:
        model, api = call.request.body["model"], call.request.api
        if model.startswith(PREFIX):
            workflow, slash, step = model.removeprefix(PREFIX).partition("/")
            if api is COUNT_TOKENS:
                loaded = self._catalog.find(workflow)
                backends = [loaded.usual_backend(step), *loaded.bundle.workflow.backends]
                return await self._pass(call, first_able(self._catalog, loaded, backends, call.request))
            if api not in CONVERSATIONS:
                served = ", ".join(f"/v1{one.path}" for one in CONVERSATIONS)
                raise RunError(Code.INVALID_REQUEST, f"workflows are served only on {served}")
            if slash:
                return await self._step(call, workflow, step, None)
            return await run_workflow(call, self._catalog.find(workflow), self._ports, self._runs)
        backend, claim = self._catalog.backend_for(model), self._claim(call)
        if claim and (backend or "Shunter-Step" not in call.headers):
            return await self._step(call, *claim, backend)
        if backend is None:
            raise self._catalog.no_such_model(model, self._names())
        return await self._pass(
            call, named_or_holder(self._catalog, backend, self._conversations.holder(call))
        )

    def _claim(self, call: AppCall) -> tuple[str, str] | None:
        """The call's workflow and step: by its tags, else by the steps' `match`.

        Tags must never break an application, so one that cannot be honoured only gets a warning.
        """
        workflow, step = call.headers.get("Shunter-Workflow"), call.headers.get("Shunter-Step")
        catalog, warn = self._catalog, call.sink.warn
        if workflow or step:
            if not isinstance(call.request.api, ConversationApi):
                if call.request.api is not COUNT_TOKENS:
                    warn("route_not_planned", f"calls to /v1{call.request.api.path} cannot be steps")
                return None
            if not workflow:
                warn("unknown_workflow", "it has a Shunter-Step and no Shunter-Workflow")
                return None
            if workflow not in catalog.workflows:
                warn("unknown_workflow", f"this router has no plan for the workflow {workflow[:64]!a}")
                return None
            if step:
                return workflow, step
        if catalog.matcher and PASS_HEADER not in call.headers and call.is_readable:
            traits = call.traits(with_user=catalog.matcher.reads_user)
            claims = [claim for claim in catalog.matcher.claimants(traits) if workflow in (None, claim[0])]
            if len(claims) == 1:
                return claims[0]
            if claims:
                warn(
                    "ambiguous_match", f"several steps match: {', '.join(sorted(map('/'.join, claims))[:4])}"
                )
                return None
        if workflow:
            warn("no_step", "it has no Shunter-Step, and matches no step")
        elif SPEND_HEADER in call.headers:
            warn("no_workflow", f"{SPEND_HEADER} binds only a workflow's calls")
        return None

    async def _pass(self, call: AppCall, backend: str) -> web.StreamResponse:
        call.sink.own_headers["Shunter-Backend"] = backend
        observer: Observer = self._unplanned
        untagged, needs_text = self._untagged, False
        if untagged and PASS_HEADER not in call.headers and call.is_readable:
            try:
                self._conversations.identify(call)
            except RunError as error:
                call.sink.warn("bad_run", str(error))
            if call.run and untagged.recording.takes(call.run):
                call.sink.own_headers["Shunter-Run"] = call.run
                observer = UntaggedCall(call, untagged, observer)
                needs_text = bool(untagged.recording.capture.content or call.request.body.get("tools"))
        reply = await pass_through(
            self._catalog,
            self._ports.models,
            backend,
            call.request,
            call.sink,
            observer,
            needs_text=needs_text or call.opening is not None,
        )
        if reply.reply_id or call.opening:
            self._conversations.note(call, backend, reply)
        return await call.sink.relay(reply)

    async def _step(
        self, call: AppCall, workflow: str, name: str, asked_for: str | None
    ) -> web.StreamResponse:
        spend_limit, archive = call.spend_limit, self._runs.archive
        if call.request.body.get("shunter"):
            call.sink.warn("field_ignored", '"shunter" is for running a workflow; a step takes headers')
        session = self._session(call, workflow)
        loaded = session.loaded
        assert loaded is not None
        if not (asked_for or loaded.bundle.workflow.backends):
            raise RunError(Code.MODEL_NOT_FOUND, f'workflow "{workflow}" has no backend')
        if self._peers:
            await self._peers.ask(session, call.run, spend_limit)
        state, capture = session.enter(), loaded.bundle.workflow.capture
        if self._untagged:
            capture = self._untagged.recording.redacting_too(capture)
        state.lower_spend_limit(spend_limit)
        if self._peers:
            self._peers.bring_up_to_date(session, state)
        if (
            latest := self._catalog.workflows.get(workflow)
        ) and latest.bundle.workflow.rollout.mode == "Bypass":
            state.mode = "bypass"  # the off switch must not wait for a long run to end
        call.sink.own_headers["Shunter-Run"] = state.record.id
        current_run.set(state.record.id)
        captured, would_stop = archive.captures(capture), state.record.would_stop
        step = AppStep(session.context(self._ports), well_formed(name[:128]), call, captured=captured)
        try:
            with self._ports.spans.app_step(step.node.step if step.node else None, step.record, state.record):
                return await step.answer(self._catalog, asked_for, self._conversations.holder(call))
        except RunError as error:
            fields = {"workflow": workflow, "steps": [step.record.name]}
            log.warning("a call of %s failed: %s", workflow, error.code, extra=fields)
            raise
        finally:
            session.leave(step.record)
            if self._peers:
                self._peers.tell(session, state)
            self._conversations.note(call, step.record.answered_by or step.record.backend, step.reply)
            self._metrics.observe_call(workflow, step.record, state.mode, known=step.node is not None)
            if loaded.promises:
                self._catalog.promises.note_call(loaded, step.record, state.mode)
            if state.record.would_stop and not would_stop:
                self._metrics.would_stop.labels(workflow, state.record.would_stop).inc()
            snapshot = RunSnapshot(state, loaded, capture)
            if captured:
                snapshot.contents[step.record.name] = exchange_of(call.request, call.messages, step.reply)
                snapshot.keys = keys_in(call.headers, call.request.body)
            archive.add(snapshot)

    def _session(self, call: AppCall, workflow: str) -> Session:
        said = call.last_said  # it raises if the request holds no conversation
        self._conversations.identify(call)
        if call.goes_on and (session := self._sessions.get(workflow, call.run)):
            return session
        loaded = self._catalog.find(workflow)
        if loaded.bundle.workflow.rollout.mode == "Planned":  # else the plan decides nothing
            loaded.admitting()
        # The application's calls have no inputs, so the last user text stands for whichever are named.
        inputs = {
            name: said and text_of(said.get("content"))
            for name in loaded.bundle.workflow.detect_language_from[:1]
        }
        return self._sessions.begin(
            loaded, call.run, loaded.language_of(call.language, inputs), kept=call.goes_on
        )

    def _names(self) -> list[str]:
        names = []
        for name, loaded in self._catalog.workflows.items():
            names += [PREFIX + name] if loaded.outputs else []
            names += [f"{PREFIX}{name}/{step}" for step, node in loaded.graph.nodes.items() if node.step.llm]
        for name, endpoint in self._catalog.endpoints.items():
            names += [alias for alias in (name, endpoint.model) if self._catalog.backend_for(alias)]
        return list(dict.fromkeys(names))
