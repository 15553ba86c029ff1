"""A client span for each call to a model, and a `traceparent` on every request that leaves the router."""

import re
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import aiohttp
from opentelemetry.trace import Span, SpanKind
from yarl import URL

from shunter.engine.ports import Completion, Forwarding, Models, Relay, Relayed, ResponseSink, StreamingModels
from shunter.router.tracing import names
from shunter.router.tracing.spans import PROPAGATOR, TracedSpans, note
from shunter.spec.formats.bundle import Endpoint

_FINISH_REASON = re.compile(rb'"finish_reason"\s*:\s*"([a-z_]{1,32})"')

Started = Callable[[], None]


def propagation() -> aiohttp.TraceConfig:
    async def inject(_: object, __: object, request: aiohttp.TraceRequestStartParams) -> None:
        PROPAGATOR.inject(request.headers)

    config = aiohttp.TraceConfig()
    config.on_request_start.append(inject)
    return config


class TracedCalls:
    """Stands in for the ports `models` and `relay`."""

    def __init__(self, spans: TracedSpans, models: Models, relay: Relay) -> None:
        assert isinstance(models, StreamingModels)
        self._spans, self._complete, self._stream, self._relay = spans, models.complete, models.stream, relay

    async def complete(self, endpoint: Endpoint, request: Mapping[str, Any], started: Started) -> Completion:
        return await self._chat(
            endpoint, request, started, lambda timed: self._complete(endpoint, request, timed)
        )

    async def stream(
        self, endpoint: Endpoint, request: Mapping[str, Any], started: Started, text: Callable[[str], None]
    ) -> Completion:
        return await self._chat(
            endpoint, request, started, lambda timed: self._stream(endpoint, request, timed, text)
        )

    async def forward(
        self, endpoint: Endpoint, request: Forwarding, sink: ResponseSink, started: Started
    ) -> Relayed:
        operation = names.PASSED.get(request.path, request.path.strip("/"))
        with self._span(operation, endpoint, started) as (span, timed):
            relayed = await self._relay.forward(endpoint, request, sink, timed)
            if reasons := _FINISH_REASON.findall(relayed.body or relayed.tail):
                span.set_attribute(names.FINISH_REASONS, [reason.decode() for reason in reasons])
            _note_usage(span, relayed)
            return relayed

    async def _chat(
        self,
        endpoint: Endpoint,
        request: Mapping[str, Any],
        started: Started,
        send: Callable[[Started], Awaitable[Completion]],
    ) -> Completion:
        with self._span(names.CHAT, endpoint, started) as (span, timed):
            numbers = {name: request.get(field) for field, name in names.REQUEST_FIELDS.items()}
            note(span, {name: value for name, value in numbers.items() if isinstance(value, int | float)})
            reply = await send(timed)
            reason = "length" if reply.truncated else "tool_calls" if reply.tool_uses else "stop"
            span.set_attribute(names.FINISH_REASONS, [reason])
            _note_usage(span, reply)
            return reply

    @contextmanager
    def _span(self, operation: str, endpoint: Endpoint, started: Started) -> Iterator[tuple[Span, Started]]:
        url, began = URL(endpoint.url), time.monotonic()
        attributes = {
            names.PROVIDER: names.OPENAI,
            names.MODEL: endpoint.model,
            names.SERVER_ADDRESS: url.host,
            names.SERVER_PORT: url.port,
        }
        with self._spans.span(operation, endpoint.model, attributes, SpanKind.CLIENT) as span:

            def timed() -> None:
                span.set_attribute(names.FIRST_CHUNK_SECONDS, time.monotonic() - began)
                started()

            yield span, timed


def _note_usage(span: Span, reply: Completion | Relayed) -> None:
    if reply.input_tokens or reply.output_tokens:  # a stream has none unless its caller asked
        note(span, {names.INPUT_TOKENS: reply.input_tokens, names.OUTPUT_TOKENS: reply.output_tokens})
