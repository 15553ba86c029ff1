"""What an MCP server says of its tools, and what they return, as plain data with no credential in it."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcp import types

from shunter.engine.ports import ToolDescription
from shunter.models.secrets import redact
from shunter.runtime import memory
from shunter.runtime.fairness import off_loop
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.schemas import Schema


@dataclass(frozen=True)
class Offer:
    described: ToolDescription
    wrapped: bool  # servers put a result that is not an object in `{"result": ...}`
    mirrors_headers: bool  # some of its arguments must be sent as headers too

    def violation(self, arguments: Mapping[str, Any]) -> str | None:
        return self._parameters.violation(dict(arguments)) if self._parameters else None

    @cached_property
    def _parameters(self) -> Schema | None:
        try:
            return Schema(self.described.parameters)
        except ValueError:  # the server is left to judge
            return None


def offer_of(tool: types.Tool, secrets: Iterable[str]) -> Offer:
    said = redact(data.dumps([tool.description, tool.input_schema]), secrets)
    returned = (tool.output_schema or {}).get("properties")
    wrapped = isinstance(returned, dict) and list(returned) == ["result"]
    return Offer(ToolDescription(*json.loads(said)), wrapped, b'"x-mcp-header"' in said)


async def output_of(
    result: types.CallToolResult, offer: Offer, secrets: Iterable[str], *, vetted: bool
) -> Any:
    """The structured content; else the text, parsed if it is a JSON object or list.

    A `vetted` result has been redacted, parsed and charged for by Shunter, not by the SDK.
    """
    if (value := result.structured_content) is not None:
        if offer.wrapped and isinstance(value, dict) and list(value) == ["result"]:
            value = value["result"]
        try:
            return value if vetted else await data.parsed(redact(data.dumps(value), secrets))
        except ValueError as error:
            raise RunError(Code.TOOL_FAILED, f"the tool's result cannot be used: {error}") from None
    text = await off_loop(lambda: redact(_text_of(result).encode(), secrets))
    if text.lstrip().startswith((b"{", b"[")):
        with suppress(ValueError):
            return await data.parsed(text)
    memory.charge(len(text))
    return text.decode()


def complaint_of(result: types.CallToolResult) -> str:
    """What an error says: its text, else its structured content."""
    text, structured = _text_of(result), result.structured_content
    return text if text.strip() or structured is None else data.dumps(structured).decode()


def _text_of(result: types.CallToolResult) -> str:
    return "\n".join(map(_text, result.content))


def _text(part: types.ContentBlock) -> str:
    if isinstance(part, types.TextContent):
        return part.text
    if isinstance(part, types.ResourceLink):
        return str(part.uri)
    if isinstance(part, types.EmbeddedResource) and isinstance(part.resource, types.TextResourceContents):
        return part.resource.text
    return f"[{part.type} left out]"
