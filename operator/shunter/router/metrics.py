"""The router's Prometheus metrics. Label values come from bundles, never from callers."""

import asyncio
import logging
import time
from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shunter.engine.record import UNKNOWN_STEP, RunRecord, Status, StepRecord, step_label
from shunter.models.call import CallRecord
from shunter.models.caller import Observer
from shunter.router.catalog import Catalog
from shunter.runtime.memory import MemoryBudget
from shunter.spec.errors import Code

REMINDER_SECONDS = 60

log = logging.getLogger(__name__)

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)


class Metrics(Observer):
    def __init__(self, catalog: Catalog, budget: MemoryBudget) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_CatalogCollector(catalog))
        self._outcomes = catalog.outcomes
        self._series = cache(Counter.labels)  # finding a series costs more than counting in it
        self.in_flight = Gauge("shunter_runs_in_flight", "Runs under way.", registry=registry)
        held = Gauge("shunter_payload_bytes", "Memory charged to requests under way.", registry=registry)
        held.set_function(lambda: budget.used)
        self.rejected = Counter(
            "shunter_requests_rejected", "Requests refused before a run began.", ["code"], registry=registry
        )
        self.admitted = Counter(
            "shunter_caller_requests",
            "Requests to a shared router that had a good key.",
            ["caller"],
            registry=registry,
        )
        self.calls = Counter(
            "shunter_calls",
            "Model calls that applications made.",
            ["workflow", "step", "backend", "mode", "status"],
            registry=registry,
        )
        self.feedback = Counter(
            "shunter_feedback",
            "Runs that callers marked as right or wrong.",
            ["workflow", "ok"],
            registry=registry,
        )
        self.would_stop = Counter(
            "shunter_shadow_stops",
            "Runs in shadow that their plan would have ended.",
            ["workflow", "code"],
            registry=registry,
        )
        self.audits = Counter(
            "shunter_audits",
            "Calls that were drawn for the audit of a promise.",
            ["workflow", "step", "outcome"],
            registry=registry,
        )
        self.audit_cost = Counter(
            "shunter_audit_cost",
            "What audits have cost. It is part of `shunter_cost_total` too.",
            ["workflow", "step"],
            registry=registry,
        )
        self._warnings = Counter(
            "shunter_call_warnings",
            "Calls whose tags or match could not be honoured.",
            ["reason"],
            registry=registry,
        )
        self._logged_at: dict[str, float] = {}
        self._shadow = Counter(
            "shunter_shadow_calls",
            "Calls in shadow, by the backend that the plan would have used.",
            ["workflow", "step", "backend", "would_use"],
            registry=registry,
        )
        self._runs = Counter(
            "shunter_runs", "Runs that have ended.", ["workflow", "status", "code", "tier"], registry=registry
        )
        self._run_seconds = Histogram(
            "shunter_run_duration_seconds",
            "How long runs took.",
            ["workflow"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._steps = Counter(
            "shunter_steps", "Steps by outcome.", ["workflow", "step", "status", "backend"], registry=registry
        )
        self._verdicts = Counter(
            "shunter_verdicts",
            "What verifiers made of answers.",
            ["workflow", "step", "verifier", "verdict"],
            registry=registry,
        )
        self._repairs = Counter(
            "shunter_repairs",
            "Rejected tool calls that models were asked to mend.",
            ["workflow", "step"],
            registry=registry,
        )
        self._avoided_steps = Counter(
            "shunter_avoided_steps",
            "Model and tool steps that needed no call.",
            ["workflow"],
            registry=registry,
        )
        self._avoided_cost = Counter(
            "shunter_avoided_cost",
            "The expected cost of the steps that needed no call.",
            ["workflow"],
            registry=registry,
        )
        self._tokens = Counter(
            "shunter_tokens",
            "Tokens, as backends report them.",
            ["workflow", "backend", "kind"],
            registry=registry,
        )
        self._team_tokens = Counter(
            "shunter_team_tokens",
            "The tokens that each team has used through a gateway.",
            ["team", "backend"],
            registry=registry,
        )
        self._team_cost = Counter(
            "shunter_team_cost",
            "What each team's calls through a gateway have cost.",
            ["team", "backend"],
            registry=registry,
        )
        self._cost = Counter(
            "shunter_cost", "Tokens times the backend's prices.", ["workflow", "backend"], registry=registry
        )

    def spend(self, workflow: str, backend: str, input_tokens: int, output_tokens: int, cost: float) -> None:
        self._series(self._tokens, workflow, backend, "input").inc(input_tokens)
        self._series(self._tokens, workflow, backend, "output").inc(output_tokens)
        self._series(self._cost, workflow, backend).inc(cost)

    def warn(self, reason: str, message: str) -> None:
        self._series(self._warnings, reason).inc()
        if (now := time.monotonic()) - self._logged_at.get(reason, -REMINDER_SECONDS) >= REMINDER_SECONDS:
            self._logged_at[reason] = now
            log.warning("a call was not served as it asked (%s): %s", reason, message)

    def call_ended(self, call: CallRecord) -> None:
        """One that only passed through."""
        self._series(self.calls, "", "", call.backend, "passthrough", call.status).inc()
        self.spend("", call.backend, call.reply.input_tokens, call.reply.output_tokens, call.cost)

    def observe_team(self, team: str, call: CallRecord) -> None:
        """Apart from `shunter_tokens_total` and `shunter_cost_total`, in which the team's sidecar has it."""
        self._series(self._team_tokens, team, call.backend).inc(
            call.reply.input_tokens + call.reply.output_tokens
        )
        self._series(self._team_cost, team, call.backend).inc(call.cost)

    def observe_call(self, workflow: str, step: StepRecord, mode: str, *, known: bool) -> None:
        """One call of a step that the application runs."""
        name = step.name if known else UNKNOWN_STEP
        self._series(self.calls, workflow, name, step.backend or "", mode, step.status).inc()
        self._note(workflow, step.status, step.error_code)
        if step.would_use:
            self._shadow.labels(workflow, name, step.backend or "", step.would_use).inc()
        for backend, spent in step.spending.items():
            self.spend(workflow, backend, spent.input_tokens, spent.output_tokens, spent.cost)

    def observe(self, run: RunRecord, waited: float = 0.0) -> None:
        self._series(
            self._runs, run.workflow, run.status, run.error.code if run.error else "", run.tier
        ).inc()
        self._note(run.workflow, run.status, run.error.code if run.error else None)
        self._run_seconds.labels(run.workflow).observe(max(0.0, run.seconds - waited))
        total = StepRecord("")
        for step in run.steps.values():
            name = step_label(step.name)
            self._series(self._steps, run.workflow, name, step.status, step.backend or "").inc()
            if step.verdict:
                self._verdicts.labels(run.workflow, name, step.verifier, step.verdict).inc()
            for backend, spent in step.spending.items():
                total.charge(backend, spent.input_tokens, spent.output_tokens, spent.cost)
        for backend, spent in total.spending.items():
            self.spend(run.workflow, backend, spent.input_tokens, spent.output_tokens, spent.cost)
        self._series(self._avoided_steps, run.workflow).inc(run.avoided_steps)
        self._series(self._avoided_cost, run.workflow).inc(run.avoided_cost)
        for repair in run.repairs:
            self._repairs.labels(run.workflow, step_label(repair["rejectedBy"])).inc()

    def _note(self, workflow: str, status: Status, code: Code | None) -> None:
        """One that its caller left says nothing."""
        if status in (Status.SUCCEEDED, Status.FAILED):
            self._outcomes.note(workflow, code if status is Status.FAILED else None, time.monotonic())


class _CatalogCollector(Collector):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def collect(self) -> Iterator[Metric]:
        served = GaugeMetricFamily(
            "shunter_bundle_info", "1 for each bundle that is being served.", labels=["workflow", "revision"]
        )
        for name, loaded in self._catalog.workflows.items():
            served.add_metric([name, loaded.release.revision], 1)
        refused = GaugeMetricFamily(
            "shunter_bundle_refused", "Workflows whose latest bundle could not be used.", labels=["workflow"]
        )
        for name in self._catalog.refused:
            refused.add_metric([name], 1)
        broken = GaugeMetricFamily(
            "shunter_promise_broken", "1 while a step is rolled back.", labels=["workflow", "step"]
        )
        for name, loaded in self._catalog.workflows.items():
            for step, promised in loaded.promises.items():
                broken.add_metric([name, step], promised.broken)
        yield from (served, refused, broken)
        yield from self._pressures()

    def _pressures(self) -> Iterator[Metric]:
        now = asyncio.get_running_loop().time()
        level = GaugeMetricFamily(
            "shunter_pressure_level",
            "A backend's pressure level, from 0 for normal to 5 for down.",
            labels=["workflow", "backend"],
        )
        wait = GaugeMetricFamily(
            "shunter_expected_wait_seconds",
            "How long a new call would wait in a queue.",
            labels=["workflow", "backend"],
        )
        held = GaugeMetricFamily(
            "shunter_calls_held", "Calls queued in the router.", labels=["workflow", "backend"]
        )
        ejected = GaugeMetricFamily(
            "shunter_backend_ejected",
            "1 while the router avoids a backend that keeps failing.",
            labels=["backend"],
        )
        for backend, state in self._catalog.traffic.states.items():
            ejected.add_metric([backend], state.breaker.ejected)
            for workflow, flow in state.flows.items():
                pressure = state.pressure(flow, now)
                for family, value in ((level, pressure.level), (wait, pressure.wait), (held, len(flow.held))):
                    family.add_metric([workflow, backend], value)
        yield from (level, wait, held, ejected)
