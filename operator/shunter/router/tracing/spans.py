"""Spans for runs, steps and tools. They hold names, counts and codes, and never a prompt or an answer."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from shunter.engine.journal import Waiting
from shunter.engine.record import UNKNOWN_STEP, RunRecord, StepRecord
from shunter.engine.spans import Block, Spans
from shunter.router.tracing import names
from shunter.spec.errors import RunError
from shunter.spec.kinds.step import Step

# Baggage is left out: it is the caller's data, and a tool may be another company's.
PROPAGATOR = TraceContextTextMapPropagator()


def note(span: Span, attributes: Mapping[str, Any]) -> None:
    span.set_attributes({name: value for name, value in attributes.items() if value is not None})


def fail(span: Span, error: Exception) -> None:
    """An error's message may quote a reply, so only its code is given."""
    span.set_attribute(
        names.ERROR_TYPE, error.code.value if isinstance(error, RunError) else "internal_error"
    )
    span.set_status(StatusCode.ERROR)


class TracedSpans(Spans):
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    @contextmanager
    def span(
        self, operation: str, subject: str, attributes: Mapping[str, Any], kind: SpanKind = SpanKind.INTERNAL
    ) -> Iterator[Span]:
        with self._tracer.start_as_current_span(
            f"{operation} {subject}",
            kind=kind,
            attributes={names.OPERATION: operation, **attributes},
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except asyncio.CancelledError:
                span.set_attribute(names.CANCELLED, True)
                raise
            except Waiting:  # the work goes on later, in a span of its own
                raise
            except Exception as error:
                fail(span, error)
                raise

    @contextmanager
    def under(self, headers: Mapping[str, str]) -> Iterator[None]:
        token = context.attach(PROPAGATOR.extract(headers))
        try:
            yield
        finally:
            context.detach(token)

    @contextmanager
    def run(self, record: RunRecord) -> Iterator[None]:
        with self.span(names.INVOKE_WORKFLOW, record.workflow, _of_run(record)) as span:
            try:
                yield
            finally:
                cost = sum(step.cost for step in record.steps.values())
                note(
                    span,
                    {names.TIER: record.tier, names.COST: cost, names.AVOIDED_STEPS: record.avoided_steps},
                )
                if record.error:
                    fail(span, record.error)

    def step(self, step: Step, record: StepRecord) -> Block:
        if step.llm:
            return self._step(names.INVOKE_AGENT, step.agent or step.name, record, {})
        if step.call:
            return self._step(names.EXECUTE_TOOL, step.name, record, {})
        return super().step(step, record)

    def app_step(self, step: Step | None, record: StepRecord, run: RunRecord) -> Block:
        # Callers choose the names of unknown steps, and tracing systems index the names of spans.
        agent = (step.agent or step.name) if step else UNKNOWN_STEP
        return self._step(names.INVOKE_AGENT, agent, record, _of_run(run))

    def tool(self, name: str) -> Block:
        return self.span(names.EXECUTE_TOOL, name, {names.TOOL: name})

    @contextmanager
    def _step(
        self, operation: str, subject: str, record: StepRecord, more: Mapping[str, str]
    ) -> Iterator[None]:
        agent = {names.AGENT: subject, names.PROVIDER: names.SHUNTER}
        own = agent if operation == names.INVOKE_AGENT else {names.TOOL: subject}
        cost, hits = record.cost, record.cache_hits  # a step that runs again adds to its record
        with self.span(operation, subject, {**own, names.STEP: record.name, **more}) as span:
            try:
                yield
            finally:
                outcome = {
                    names.BACKEND: record.backend,
                    names.TIER: record.tier,
                    names.WOULD_USE: record.would_use,
                    names.COST: record.cost - cost if record.backend else None,
                    names.CACHE_HITS: record.cache_hits - hits or None,
                    names.EVALUATION: record.verdict and record.verifier,
                    names.EVALUATION_LABEL: record.verdict and str(record.verdict),
                }
                note(span, outcome)


def _of_run(record: RunRecord) -> dict[str, str]:
    return {names.WORKFLOW: record.workflow, names.RUN: record.id, names.REVISION: record.revision}
