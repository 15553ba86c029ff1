"""One call of a step that the application runs: to the planned option, or, in shadow, only noted as such."""

import asyncio

from aiohttp import web

from shunter.engine.context import RunContext
from shunter.engine.planned_step import PlannedStep, StepAccount
from shunter.engine.record import Status, StepRecord
from shunter.models.answers import conforming, json_text, schema_asked_by
from shunter.models.call import ModelRequest, Output
from shunter.models.completion import Completion
from shunter.planner.problem import Pick
from shunter.router.admission import interruption
from shunter.router.catalog import Catalog
from shunter.router.completions import Completions
from shunter.router.passing import pass_through
from shunter.router.sink import HttpSink
from shunter.runtime.timeouts import Timeout
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.plans import tier_name
from shunter.spec.graph.templates import Scope

_NOT_FOR_A_VERIFIER = ("model", "stream", "stream_options", "priority", "shunter")


class AppStep:
    def __init__(
        self, context: RunContext, name: str, request: ModelRequest, sink: HttpSink, *, captured: bool
    ) -> None:
        self._context, self._request, self._sink, self._captured = context, request, sink, captured
        self.node = (
            context.request_graph.graph.nodes[name] if name in context.request_graph.plan_set.tasks else None
        )
        # Of this call alone: a fan-out has several calls of one step under way at once.
        self.record = sink.step = StepRecord(name, Status.CANCELLED, iterations=1, began=context.elapsed())
        self.reply: Completion | None = None

    async def answer(self, catalog: Catalog, asked_for: str) -> web.StreamResponse:
        """`asked_for` is the backend that serves the call if the plan does not."""
        context, record = self._context, self.record
        try:
            planned = self.node and context.state.mode == "planned"
            try:
                response = await (self._as_planned() if planned else self._as_asked(catalog, asked_for))
            except asyncio.CancelledError as cancelled:
                raise interruption() or cancelled from None
            if self.reply and self.reply.fault:
                record.status, record.error_code = Status.FAILED, self.reply.fault.code
            else:
                record.status = Status.SUCCEEDED
            return response
        except RunError as error:
            record.status, record.error_code = Status.FAILED, error.code
            raise
        finally:
            record.seconds = context.elapsed() - (record.began or 0)

    async def _as_asked(self, catalog: Catalog, backend: str) -> web.StreamResponse:
        context, record = self._context, self.record
        if self.node and context.state.mode == "shadow":
            self._note_the_plans_choice()
        record.backend, record.verifier = backend, "none"
        self.reply = await pass_through(
            catalog,
            context.ports.models,
            backend,
            self._request,
            self._sink,
            StepAccount(context, self.node, record),
            loaded=context.loaded,
            needs_text=self._captured,
        )
        return await self._sink.relay(self.reply)

    def _note_the_plans_choice(self) -> None:
        """With no effect on load or demand."""
        context, now = self._context, self._context.clock()
        plan_set, traffic = context.request_graph.plan_set, context.ports.traffic
        flows = {name: traffic.flow(context.loaded.flow_specs[name]) for name in plan_set.backends}
        tier = {
            name: level for name, flow in flows.items() if (level := flow.state.pressure(flow, now).level)
        }
        self.record.would_use = next(plan_set.plans_for(tier))[1][self.record.name].key
        self.record.tier = tier_name(tier)

    async def _as_planned(self) -> web.StreamResponse:
        context, body = self._context, self._request.body
        selector, unable = context.selector, context.loaded.unable_to(self._request)
        assert self.node is not None
        try:
            if context.deadline is not None and context.clock() >= context.deadline:
                raise TimeoutError
            with Timeout(context.deadline):
                step = PlannedStep(context, self.node, self.record, pick := self._pick(unable), unable)
                plain = not (body.get("tools") or body.get("logprobs")) and body.get("n") in (None, 1)
                return await (
                    self._verified(step) if plain and pick.verifier != "none" else self._relayed(step)
                )
        except TimeoutError:
            raise context.loaded.past_deadline() from None
        finally:
            selector.settled(self.record.name, context.clock())
            context.state.record.tier, context.state.record.tier_reason = selector.tier, selector.reason

    def _pick(self, unable: set[str]) -> Pick:
        """A step that is called again keeps its model."""
        selector, name, now = self._context.selector, self.record.name, self._context.clock()
        pick = selector.chosen.get(name)
        if pick is None or selector.is_down(pick.backend, now):
            pick = selector.choose(name, now)
        if unable and (lacking := [use.backend for use in pick.uses if use.backend in unable]):
            pick = selector.reroute(name, unable, f"{lacking[0]} lacks what {name} asked for", now)
        if pick is None:
            raise RunError(
                Code.INVALID_REQUEST, "no backend of this step has the capabilities that the request needs"
            )
        return pick

    async def _verified(self, step: PlannedStep) -> web.StreamResponse:
        own = ModelRequest({k: v for k, v in self._request.body.items() if k not in _NOT_FOR_A_VERIFIER})
        answer = await step.answer(Scope({}), request=own)
        self.record.answered_by, self.record.messages = answer.backend, None
        self.reply = Completion(json_text(answer.text) if schema_asked_by(own) else answer.text)
        completions = Completions(self._request.body, self._sink, self._context.state.record.id)
        return await completions.finish(self.reply.text, self.record.tokens, truncated=answer.truncated)

    async def _relayed(self, step: PlannedStep) -> web.StreamResponse:
        """The application did not choose a planned backend, and must not suffer if that ignores schemas."""
        schema = schema_asked_by(self._request)

        def checked(reply: Completion) -> Completion:
            if schema and not (reply.tool_uses or reply.declined or reply.truncated):
                conforming(reply.text, schema, "response_format")
            return reply

        self.reply = await step.relay(
            self._request, checked, Output(self._sink, needs_text=self._captured or bool(schema))
        )
        return await self._sink.relay(self.reply)
