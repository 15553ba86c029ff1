"""A client span for each call to a model, and a `traceparent` on every request that leaves the router."""

import asyncio

import aiohttp
from opentelemetry.trace import SpanKind
from yarl import URL

from shunter.models.call import CallRecord, Transport
from shunter.models.completion import Completion
from shunter.router.tracing import names
from shunter.router.tracing.spans import PROPAGATOR, TracedSpans, fail, note


def propagation() -> aiohttp.TraceConfig:
    async def inject(_: object, __: object, request: aiohttp.TraceRequestStartParams) -> None:
        PROPAGATOR.inject(request.headers)

    config = aiohttp.TraceConfig()
    config.on_request_start.append(inject)
    return config


class TracedTransport:
    def __init__(self, spans: TracedSpans, transport: Transport) -> None:
        self._spans, self._transport = spans, transport

    async def complete(self, call: CallRecord) -> Completion:
        url, path, body = URL(call.endpoint.url), call.request.api.path, call.request.body
        numbers = {name: body.get(field) for field, name in names.REQUEST_FIELDS.items()}
        attributes = {
            names.PROVIDER: names.OPENAI,
            names.MODEL: call.endpoint.model,
            names.SERVER_ADDRESS: url.host,
            names.SERVER_PORT: url.port,
        } | {name: value for name, value in numbers.items() if isinstance(value, int | float)}
        operation, began = names.PASSED.get(path, path.strip("/")), asyncio.get_running_loop().time()
        with self._spans.span(operation, call.endpoint.model, attributes, SpanKind.CLIENT) as span:
            try:
                reply = await self._transport.complete(call)
                if reply.fault:
                    fail(span, reply.fault)
                return reply
            finally:
                reply, first = call.reply, call.first_token_at
                counted = reply.input_tokens or reply.output_tokens
                outcome = {
                    names.FIRST_CHUNK_SECONDS: first and first - began,
                    names.FINISH_REASONS: [reply.finish[:32]] if reply.finish else None,
                    names.INPUT_TOKENS: reply.input_tokens if counted else None,
                    names.OUTPUT_TOKENS: reply.output_tokens if counted else None,
                }
                note(span, outcome)
