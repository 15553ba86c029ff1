"""Puts sampled calls of promised steps to their references, beside the requests and never in their way.

Whether a sample is taken on is decided before looking at who answered it or how. One that the reference
answered costs nothing, and is still skipped whenever any other would be: else a shortage of budget would read
as agreement.
"""

import asyncio
import contextvars
import logging
from dataclasses import dataclass, replace

from shunter.comparison.agreement import Difference
from shunter.comparison.judge import differs, question_in
from shunter.engine.disagreement import answer_to, step_difference
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.model_step import model_request
from shunter.engine.ports import Meter, Ports
from shunter.engine.samples import Sample
from shunter.load.spending import HourlyBudget
from shunter.models.answers import compile_schema
from shunter.models.call import CallRecord, ModelRequest
from shunter.models.caller import ModelCaller, Observer, Pinned
from shunter.models.completion import Completion
from shunter.models.protocols.conversation import ConversationApi
from shunter.models.reasoning import answer_in
from shunter.models.repeating import NotComparable, repeatable
from shunter.models.retry import RetryPolicy
from shunter.router.catalog import Catalog
from shunter.router.metrics import Metrics
from shunter.runtime import memory
from shunter.runtime.fairness import in_thread, off_loop
from shunter.spec.errors import OVER_QUOTA, RunError
from shunter.spec.formats.costs import AUDIT
from shunter.spec.kinds.step import Promise

MAX_IN_FLIGHT = 16
MAX_BYTES = 32 << 20  # that the samples under way may hold together

_ONCE = RetryPolicy(timeout="5m")
_PROBE = ModelRequest({"messages": [{"role": "user", "content": "Say yes."}], "max_tokens": 16})
_OF_THE_REQUEST = ("traceparent", "tracestate", "X-Request-Id")

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Account(Observer):
    workflow: str
    step: str
    budget: HourlyBudget
    metrics: Metrics
    meter: Meter

    def call_begins(self, call: CallRecord) -> None:
        call.tag(self.workflow, self.step)

    def call_ended(self, call: CallRecord) -> None:
        self.meter.note(call, self.workflow, self.step, caller=AUDIT)
        self.budget.spend(call.cost)
        self.metrics.audit_cost.labels(self.workflow, self.step).inc(call.cost)
        reply = call.reply
        self.metrics.spend(self.workflow, call.backend, reply.input_tokens, reply.output_tokens, call.cost)


class Auditor:
    def __init__(self, catalog: Catalog, ports: Ports, metrics: Metrics, budget: memory.MemoryBudget) -> None:
        self._catalog, self._ports, self._metrics, self._memory = catalog, ports, metrics, budget
        self._over_quota: set[str] = set()  # backends, by the last audit that called each
        self._budgets: dict[str, HourlyBudget] = {}
        self.under_way: dict[asyncio.Task[None], memory.Allowance] = {}

    def is_broken(self, loaded: LoadedWorkflow, step: str) -> bool:
        status, promised = (
            self._catalog.promises.statuses.get(loaded.bundle.name, {}).get(step),
            loaded.promises.get(step),
        )
        return bool(status and promised and status.broken and status.terms == promised.terms)

    def offer(self, sample: Sample) -> None:
        step = sample.node.step.name
        promised, latest = (
            sample.loaded.promises[step],
            self._catalog.workflows.get(sample.loaded.bundle.name),
        )
        if latest is None or latest.promises.get(step) != promised:
            return
        size = held.size if (held := memory.current.get()) else 0
        if obstacle := self._obstacle(sample, latest, promised.promise, size):
            self._count(sample, obstacle)
        else:
            (allowance := memory.Allowance(self._memory)).charge(size)
            context = contextvars.Context()  # the request's has its memory, its spans and its run
            context.run(memory.current.set, allowance)
            task = asyncio.get_running_loop().create_task(
                self._audit(sample, promised.promise), context=context
            )
            self.under_way[task] = allowance
            task.add_done_callback(lambda task: self.under_way.pop(task).release())

    async def close(self, app: object = None) -> None:
        for task in self.under_way:
            task.cancel()
        if self.under_way:
            await asyncio.wait(self.under_way)

    def _obstacle(self, sample: Sample, latest: LoadedWorkflow, promise: Promise, size: int) -> str | None:
        try:
            if sample.request:
                _repeated(sample.request)
        except NotComparable:
            return "not_comparable"
        held, now = sum(one.size for one in self.under_way.values()), asyncio.get_running_loop().time()
        room = min(MAX_BYTES - held, self._memory.limit - self._memory.used)
        if len(self.under_way) >= MAX_IN_FLIGHT or size > room:
            return "no_room"
        if not self._budget_of(latest).allows(latest.bundle.workflow.audit.max_cost_per_hour, now):
            return "over_budget"
        for backend in filter(None, (promise.reference, promise.judge)):
            spec = latest.flow_specs.get(backend)
            flow = self._catalog.traffic.flow(spec) if spec else self._catalog.way_to(backend, latest)[1]
            if (pressure := flow.state.pressure(flow, now)).level or pressure.wait:
                return "under_pressure"
        return None

    async def _audit(self, sample: Sample, promise: Promise) -> None:
        about = {"workflow": sample.loaded.bundle.name, "steps": [sample.node.step.name]}
        try:
            self._count(sample, "differed" if await self._differs(sample, promise) else "agreed")
        except RunError as error:
            log.warning("an audit gave no evidence, as a call failed: %s", error.code, extra=about)
            self._count(sample, "failed")
        except Exception:
            log.exception("an audit failed", extra=about)
            self._count(sample, "failed")

    async def _differs(self, sample: Sample, promise: Promise) -> bool:
        node, judge = sample.node, promise.judge
        assert node.step.llm is not None
        if judge and self._catalog.way_to(judge, sample.loaded)[1].state.breaker.ejected:
            await self._ask(sample, judge, _PROBE)  # or only the samples that need no judge would count
        for backend in sorted(self._over_quota.intersection((promise.reference, judge))):
            await self._ask(sample, backend, _PROBE)  # likewise
        if sample.backend == promise.reference:
            return False
        if sample.request:
            request = _repeated(sample.request)
        else:
            request = ModelRequest(await off_loop(model_request, node, node.step.llm, sample.scope))
        await compile_schema(request)
        expected = await self._ask(sample, promise.reference, request)

        def compare() -> Difference:
            said = answer_to(request, expected), answer_to(request, _without_reasoning(sample))
            return step_difference(node, sample.scope, *said, sample.language)

        async def ask_judge(question: ModelRequest) -> str:
            assert judge is not None
            return (await self._ask(sample, judge, question)).text

        found = await in_thread(compare)
        question = await off_loop(question_in, request) if found.prose else ""
        return await differs(found, question, ask_judge if judge else None)

    async def _ask(self, sample: Sample, backend: str, request: ModelRequest) -> Completion:
        """Outside the workflow's own queue, so that it takes no live call's turn."""
        loaded, asked = sample.loaded, sample.request
        endpoint, flow = self._catalog.way_to(backend, loaded)
        if asked and asked.own_keys and asked.body.get("model") in (backend, endpoint.model):
            # The application's key may go where it sent it, and that backend may have no other.
            request = replace(request, body=request.body | {"model": endpoint.model}, own_keys=asked.own_keys)
        account = _Account(
            loaded.bundle.name,
            sample.node.step.name,
            self._budget_of(loaded),
            self._metrics,
            self._ports.meter,
        )
        caller = ModelCaller(self._ports.models, Pinned(endpoint, flow), _ONCE, account)
        try:
            reply = await caller.call(backend, request, lambda reply: reply)
        except RunError as error:
            if error.code in OVER_QUOTA:
                self._over_quota.add(backend)
            raise
        self._over_quota.discard(backend)
        return reply

    def _budget_of(self, loaded: LoadedWorkflow) -> HourlyBudget:
        return self._budgets.setdefault(loaded.bundle.name, HourlyBudget())

    def _count(self, sample: Sample, outcome: str) -> None:
        loaded, step = sample.loaded, sample.node.step.name
        self._metrics.audits.labels(loaded.bundle.name, step, outcome).inc()
        self._catalog.promises.note(
            loaded, step, {outcome if outcome in ("agreed", "differed") else "skipped": 1}
        )


def _repeated(asked: ModelRequest) -> ModelRequest:
    """Raises NotComparable."""
    assert isinstance(asked.api, ConversationApi)
    request = repeatable(asked.api, asked.body)
    own = {name: value for name, value in (asked.headers or {}).items() if name not in _OF_THE_REQUEST}
    return replace(request, headers={**(request.headers or {}), **own})


def _without_reasoning(sample: Sample) -> Completion | None:
    if not (sample.reply and sample.relayed and sample.backend):
        return sample.reply
    text = answer_in(sample.reply.text, sample.loaded.bundle.backends[sample.backend].reasoning)
    return None if text is None else replace(sample.reply, text=text)
