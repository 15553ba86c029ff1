"""One call of a step that the application runs: to the planned option, or, in shadow, only noted as such."""

import asyncio

from aiohttp import web

from shunter.engine.asking import Asking
from shunter.engine.ports import Relayed
from shunter.engine.record import Status, StepRecord
from shunter.engine.retry import with_retries
from shunter.planner.problem import Pick
from shunter.router.catalog import Catalog
from shunter.router.completions import Completions
from shunter.router.forwarding import AppCall, forward
from shunter.router.sessions import Session
from shunter.router.structure import Checked, schema_of
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.templates import Scope

_NOT_FOR_A_VERIFIER = ("model", "stream", "stream_options", "priority", "shunter")


class AppStep:
    def __init__(self, catalog: Catalog, session: Session, name: str, call: AppCall, asked_for: str) -> None:
        """`asked_for` is the backend that serves the call if the plan does not."""
        self._catalog, self._session, self._call = catalog, session, call
        self._name, self._asked_for = name, asked_for
        self._clock = asyncio.get_running_loop().time
        self.known = name in session.request_graph.plan_set.tasks
        # Of this call alone: a fan-out has several calls of one step under way at once.
        self.record = StepRecord(name, Status.CANCELLED, iterations=1, began=self._clock())

    async def answer(self) -> web.StreamResponse:
        session, record, began = self._session, self.record, self._clock()
        try:
            reply = await (
                self._as_planned() if self.known and session.mode == "planned" else self._as_asked()
            )
            record.status = Status.SUCCEEDED
            return reply
        except RunError as error:
            record.status, record.error_code = Status.FAILED, error.code
            raise
        finally:
            record.seconds = self._clock() - began
            session.add(record, self._clock())

    async def _as_asked(self) -> web.StreamResponse:
        record, backend = self.record, self._asked_for
        if self.known and self._session.mode == "shadow":
            pick, record.tier = self._session.would_pick(self._name, self._clock())
            self._call.sink.headers["Shunter-Would-Use"] = record.would_use = pick.key
        record.backend, record.verifier = backend, "none"
        record.attempts += 1
        endpoint, flow = self._catalog.way_to(backend, self._session.loaded)
        relayed = await forward(self._session.ports, self._call, flow, endpoint, planned=False)
        self._charge(backend, relayed)
        return await self._call.reply(relayed)

    async def _as_planned(self) -> web.StreamResponse:
        session = self._session
        selector = session.steps.selector
        try:
            if selector.deadline is not None and self._clock() >= selector.deadline:
                raise TimeoutError
            async with asyncio.timeout_at(selector.deadline):
                pick = self._pick()
                return await (self._verified(pick) if self._verifiable(pick) else self._forwarded(pick))
        except TimeoutError:
            deadline = session.loaded.bundle.workflow.objective.deadline
            raise RunError(Code.DEADLINE_EXCEEDED, f"the run passed its deadline of {deadline}") from None
        finally:
            selector.settled(self._name, self._clock())
            session.record.tier, session.record.tier_reason = selector.tier, selector.reason

    def _pick(self) -> Pick:
        session, selector = self._session, self._session.steps.selector
        pick = session.picks.get(self._name)
        if pick is None or selector.is_down(pick.backend, self._clock()):
            pick = selector.choose(self._name, self._clock())
        if pick.backend in (unable := self._unable()):
            pick = selector.reroute(
                self._name, unable, f"{pick.backend} lacks what {self._name} asked for", self._clock()
            )
            if pick is None:
                raise RunError(
                    Code.INVALID_REQUEST,
                    "no backend of this step has the capabilities that the request needs",
                )
        return pick

    def _unable(self) -> set[str]:
        tools, schema = self._call.body.get("tools"), schema_of(self._call.body)
        return {
            name
            for name, to in self._session.loaded.bundle.backends.items()
            if (tools and not to.capabilities.tools) or (schema and not to.capabilities.structured_output)
        }

    def _take(self, pick: Pick, verifier: str) -> None:
        record = self.record
        self._session.picks[self._name] = pick
        record.backend, record.verifier = pick.backend, verifier
        record.tier = self._session.steps.selector.step_tiers[self._name]
        self._call.sink.headers |= {"Shunter-Tier": record.tier, "Shunter-Backend": pick.backend}

    def _verifiable(self, pick: Pick) -> bool:
        body = self._call.body
        return (
            pick.verifier != "none"
            and not body.get("tools")
            and body.get("n") in (None, 1)
            and not body.get("logprobs")
        )

    async def _verified(self, pick: Pick) -> web.StreamResponse:
        steps, record, call = self._session.steps, self.record, self._call
        request = {key: value for key, value in call.body.items() if key not in _NOT_FOR_A_VERIFIER}
        asking = Asking(
            steps,
            steps.selector,
            self._session.request_graph.graph.nodes[self._name],
            Scope({}),
            record,
            pick,
            request,
        )
        answer = await asking.answer()
        self._take(asking.pick, asking.pick.verifier)
        record.answered_by = answer.backend
        return await Completions(call, self._session.record.id).finish(
            answer.text, record.tokens, truncated=answer.truncated
        )

    async def _forwarded(self, pick: Pick) -> web.StreamResponse:
        """No backend takes over once the first token has been sent."""
        loaded, selector, sink = self._session.loaded, self._session.steps.selector, self._call.sink
        avoid, schema = set[str](), schema_of(self._call.body)

        async def attempt() -> Relayed:
            endpoint, flow = loaded.bundle.backends[pick.backend], selector.flows[pick.backend]
            checked = Checked(schema, sink) if schema else None
            relayed = await forward(
                self._session.ports, self._call, flow, endpoint, planned=True, through=checked
            )
            self._charge(pick.backend, relayed)
            if checked and relayed.body is not None:
                checked.whole(relayed.body)
            return relayed

        while True:
            self._take(pick, "none")
            try:
                step = loaded.graph.nodes[self._name].step
                relayed = await with_retries(
                    step,
                    self.record,
                    attempt,
                    selector.deadline,
                    lambda e: e.silent or sink.stream is not None,
                )
                return await self._call.reply(relayed)
            except RunError as error:
                avoid |= (barred := loaded.barred_by(error, pick.backend))
                cause = f"{pick.backend} gave {error.code} for {self._name}"
                other = (
                    selector.reroute(self._name, avoid | self._unable(), cause, self._clock())
                    if barred and sink.stream is None
                    else None
                )
                if other is None:
                    raise
                pick = other

    def _charge(self, backend: str, relayed: Relayed) -> None:
        endpoint, _ = self._catalog.way_to(backend, self._session.loaded)
        cost = endpoint.cost.of(relayed.input_tokens, relayed.output_tokens)
        self.record.charge(backend, relayed.input_tokens, relayed.output_tokens, cost)
        if self.known and self._session.mode == "planned":
            self._session.steps.spent += cost
