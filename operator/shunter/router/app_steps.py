"""One call of a step that the application runs: to the planned option, or, in shadow, only noted as such."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from shunter.engine.audit import answering, draw, hold_to_reference
from shunter.engine.context import RunContext
from shunter.engine.planned_step import PlannedStep, StepAccount
from shunter.engine.record import Status, StepRecord
from shunter.engine.verifiers import can_be_verified
from shunter.models.answers import compile_schema, conforming, json_text, schema_asked_by
from shunter.models.call import ModelRequest, Output
from shunter.models.completion import Completion
from shunter.planner.problem import Pick
from shunter.router.admission import interruption
from shunter.router.app_call import AppCall
from shunter.router.catalog import Catalog
from shunter.router.own_answers import OwnAnswer
from shunter.router.passing import first_able, named_or_holder, pass_through
from shunter.runtime.timeouts import Timeout
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.plans import tier_name
from shunter.spec.graph.templates import Scope

_NOT_FOR_A_VERIFIER = ("model", "stream", "stream_options", "priority", "shunter")


class AppStep:
    def __init__(self, context: RunContext, name: str, call: AppCall, *, captured: bool) -> None:
        self._context, self._call, self._request, self._sink = context, call, call.request, call.sink
        self._needs_text = captured or call.opening is not None
        self.node = (
            context.request_graph.graph.nodes[name] if name in context.request_graph.plan_set.tasks else None
        )
        # Of this call alone: a fan-out has several calls of one step under way at once.
        self.record = call.sink.step = StepRecord(
            name, Status.CANCELLED, iterations=1, began=context.elapsed()
        )
        self.reply: Completion | None = None

    async def answer(self, catalog: Catalog, asked_for: str | None, holder: str | None) -> web.StreamResponse:
        """`asked_for` is the backend that the call names, and `holder` one with the state it needs."""
        context, record = self._context, self.record
        try:
            try:
                response = await self._placed(catalog, asked_for, holder)
            except asyncio.CancelledError as cancelled:
                raise interruption() or cancelled from None
            record.truncated = bool(self.reply and self.reply.truncated)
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
            if context.state.mode == "shadow":
                self._note_any_stop(starting=False)

    async def _placed(
        self, catalog: Catalog, asked_for: str | None, holder: str | None
    ) -> web.StreamResponse:
        """A tag must not break an application, so a call that no planned backend can take goes as asked."""
        context, body, warn = self._context, self._request.body, self._sink.warn
        if self.node is None:
            warn("unknown_step", f"the workflow has no model step {self.record.name[:64]!a}")
        elif context.state.mode == "planned":
            if body.get("conversation") or body.get("background"):
                warn(
                    "server_state", "a call with conversation or background goes to the backend that it names"
                )
            elif holder:  # it cannot move, and is still bound by the run's limits
                return await self._in_time(lambda: self._as_asked(catalog, holder))
            else:
                promised = self.record.name in context.loaded.promises
                try:
                    return await self._in_time(self._as_promised if promised else self._as_planned)
                except RunError as error:
                    if not (error.lacks and asked_for) or error.backend == asked_for or self._sink.stream:
                        raise
                    warn(
                        "not_plannable",
                        f"no backend in the step's plan has what the call needs ({error.lacks})",
                    )
            return await self._in_time(lambda: self._unplanned(catalog, asked_for, holder))
        return await self._unplanned(catalog, asked_for, holder)

    async def _unplanned(
        self, catalog: Catalog, asked_for: str | None, holder: str | None
    ) -> web.StreamResponse:
        if asked_for:
            return await self._as_asked(catalog, named_or_holder(catalog, asked_for, holder))
        loaded = self._context.loaded
        backend = holder or first_able(catalog, loaded, loaded.bundle.workflow.backends, self._request)
        return await self._as_asked(catalog, backend)

    async def _in_time(self, work: Callable[[], Awaitable[web.StreamResponse]]) -> web.StreamResponse:
        context = self._context
        try:
            if context.deadline is not None and context.clock() >= context.deadline:
                raise TimeoutError
            with Timeout(context.deadline):
                return await work()
        except TimeoutError:
            raise context.loaded.past_deadline() from None

    def _note_any_stop(self, *, starting: bool) -> None:
        """In shadow, so that a rollout brings no surprise."""
        context, run = self._context, self._context.state.record
        if starting and context.state.has_spent_its_limit:
            run.would_stop = run.would_stop or Code.SPEND_LIMIT_REACHED
        if context.deadline is not None and context.clock() >= context.deadline:
            run.would_stop = run.would_stop or Code.DEADLINE_EXCEEDED
        if run.would_stop:
            self._sink.own_headers["Shunter-Would-Stop"] = run.would_stop

    async def _as_asked(self, catalog: Catalog, backend: str) -> web.StreamResponse:
        context, record = self._context, self.record
        if context.state.mode == "shadow":
            self._note_any_stop(starting=True)
            if self.node:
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
            needs_text=self._needs_text,
        )
        if context.state.mode == "shadow":  # while the header can still be set
            self._note_any_stop(starting=False)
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

    async def _as_promised(self) -> web.StreamResponse:
        context, node, record = self._context, self.node, self.record
        assert node is not None
        hold_to_reference(context, node)
        if (sample := draw(context, node, Scope({}), self._request)) is None:
            return await self._as_planned()
        self._needs_text = True
        with answering(context, sample, record):
            response = await self._as_planned()
            sample.backend, sample.reply = record.answered_by or record.backend, self.reply
            sample.relayed = record.answered_by is None
        return response

    async def _as_planned(self) -> web.StreamResponse:
        context = self._context
        selector = context.selector
        assert self.node is not None
        try:
            pick, unable = self._pick()
            step = PlannedStep(context, self.node, self.record, pick, unable)
            if step.selector.pick.verifier == "none" or not can_be_verified(self._request.body):
                return await self._relayed(step)
            return await self._verified(step)
        finally:
            selector.settled(self.record.name, context.clock())
            context.state.record.tier, context.state.record.tier_reason = selector.tier, selector.reason

    def _pick(self) -> tuple[Pick, set[str]]:
        """And the backends that cannot serve the call. A step that is called again keeps its model."""
        selector, name, now = self._context.selector, self.record.name, self._context.clock()
        pick = selector.chosen.get(name)
        if pick is None or selector.is_down(pick.backend, now):
            pick = selector.choose(name, now)
        unable = self._context.loaded.unable_to(self._request)
        if api := self._request.api.capability:
            found = unable | {
                backend for backend, flow in selector.flows.items() if flow.state.lacks(api, now)
            }
            unable = found if found != unable and selector.has_detour(name, found, now) else unable
        promise = self.node and self.node.step.llm and self.node.step.llm.promise
        if promise and not can_be_verified(self._request.body):
            pick = self._unverified(pick, promise.reference)
        if unable:
            selector.work.cannot_use(name, unable, now)
        if unable and (lacking := [use.backend for use in pick.uses if use.backend in unable]):
            pick = selector.reroute(name, unable, f"{lacking[0]} lacks what {name} asked for", now)
        if pick is None:
            needs = ", ".join(sorted(self._request.api.needs(self._request.body)))
            error = RunError(
                Code.INVALID_REQUEST,
                f"no backend of this step has the capabilities that the request needs ({needs})",
            )
            error.lacks = needs
            raise error
        return pick, unable

    def _unverified(self, pick: Pick, reference: str) -> Pick:
        """A verifier's first backend was not promised alone, so such a call goes to the reference."""
        context, name = self._context, self.record.name
        if pick.taken_by(context.state.record.id, name).verifier == "none":
            return pick
        return context.selector.plan_set.picks[name].get(reference, pick)

    async def _verified(self, step: PlannedStep) -> web.StreamResponse:
        request = self._request
        await compile_schema(request)
        body = {k: v for k, v in request.body.items() if k not in _NOT_FOR_A_VERIFIER}
        answer = await step.answer(
            Scope({}), request=ModelRequest(body, api=request.api, headers=request.headers)
        )
        self.record.answered_by = answer.backend
        text = json_text(answer.text) if schema_asked_by(request) else answer.text
        self.reply = Completion(text, *self.record.tokens, answer.truncated, reply_id=answer.reply_id)
        return await OwnAnswer(self._call, self._context.state.record.id, answer.reply_id).finish(self.reply)

    async def _relayed(self, step: PlannedStep) -> web.StreamResponse:
        """The application did not choose a planned backend, and must not suffer if that ignores schemas."""
        await compile_schema(self._request)
        schema = schema_asked_by(self._request)

        def checked(reply: Completion) -> Completion:
            cut_json = reply.truncated and reply.text.lstrip()[:1] in ("", "{", "[", '"')
            if schema and not (reply.tool_uses or reply.declined or cut_json):
                conforming(reply.text, schema, "response_format")
            return reply

        self.reply = await step.relay(
            self._request, checked, Output(self._sink, needs_text=self._needs_text or bool(schema))
        )
        return await self._sink.relay(self.reply)
