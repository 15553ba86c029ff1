"""Holds a reply to its request's `response_format`.

The application did not choose a planned backend, and must not suffer if that ignores schemas.
"""

from collections.abc import Mapping
from typing import Any

import orjson

from shunter.engine.ports import ResponseSink
from shunter.models.sse import SseParser
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.schemas import Schema

_ODD_SHAPES = (ValueError, TypeError, LookupError, AttributeError)  # not ours to judge


def schema_of(body: dict[str, Any]) -> dict[str, Any] | None:
    match body.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": dict(schema)}}:
            return schema or {"$comment": "any JSON"}
        case {"type": "json_object"}:
            return {"type": "object"}
    return None


class Checked:
    """Checks the first choice. As a sink it does so before `[DONE]`, after which no client reads on."""

    def __init__(self, schema: dict[str, Any], sink: ResponseSink) -> None:
        self._schema, self._sink = schema, sink
        self._parser, self._parts = SseParser(), list[str]()
        self._stopped = self._exempt = False

    def pass_headers(self, headers: Mapping[str, str]) -> None:
        self._sink.pass_headers(headers)

    async def write(self, events: bytes) -> None:
        for data in self._parser.feed(events):
            if data == b"[DONE]":
                self._check()
            else:
                self._add(data)
        await self._sink.write(events)

    def whole(self, reply: bytes) -> None:
        self._add(reply)
        self._check()

    def _add(self, document: bytes) -> None:
        try:
            for choice in orjson.loads(document)["choices"]:
                if not choice.get("index"):
                    said = choice.get("delta") or choice.get("message") or {}
                    self._parts.append("" + (said.get("content") or ""))
                    self._exempt |= bool(said.get("tool_calls") or said.get("refusal"))
                    self._stopped |= choice.get("finish_reason") == "stop"
        except _ODD_SHAPES:
            self._exempt = True

    def _check(self) -> None:
        if self._exempt or not self._stopped:
            return
        try:
            checker = Schema(self._schema)
        except _ODD_SHAPES:
            return
        try:
            violation = checker.violation(orjson.loads("".join(self._parts)))
        except ValueError:
            violation = "it is not JSON"
        if violation:
            message = f"the answer breaks response_format: {violation}"
            raise RunError(Code.INVALID_OUTPUT, message, transient=True)
