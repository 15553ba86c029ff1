"""OTLP JSON. A trace is a log, and its model and tool spans are the steps, named by their span ids."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shunter.quality.attribution.formats.messages import agent_name, text_of
from shunter.quality.attribution.log import Entry, Log
from shunter.spec.graph.templates import as_text

# The GenAI conventions, their earlier names, and OpenInference.
_INPUTS = ("gen_ai.input.messages", "gen_ai.tool.call.arguments", "gen_ai.prompt", "input.value")
_OUTPUTS = ("gen_ai.output.messages", "gen_ai.tool.call.result", "gen_ai.completion", "output.value")
_AGENTS = ("gen_ai.agent.name", "agent.name")
_MARKS = ("gen_ai.", "openinference.", "llm.")


@dataclass(frozen=True)
class _Span:
    id: str
    parent: str
    name: str
    start: int
    attributes: Mapping[str, Any]
    events: Sequence[tuple[str, Mapping[str, Any]]]
    error: str | None

    @property
    def is_agents(self) -> bool:
        return any(key.startswith(_MARKS) for key in self.attributes) or bool(self.output)

    @property
    def input(self) -> list[Any]:
        return self._content(
            _INPUTS, lambda event: event.startswith("gen_ai.") and event.endswith(".message")
        )

    @property
    def output(self) -> list[Any]:
        return self._content(_OUTPUTS, lambda event: event == "gen_ai.choice")

    def _content(self, keys: Sequence[str], is_own: Callable[[str], bool]) -> list[Any]:
        for attributes in (self.attributes, *(attributes for _, attributes in self.events)):
            for key in keys:
                if (value := _parsed(attributes.get(key))) is not None:
                    is_messages = isinstance(value, list) and all(
                        isinstance(item, dict) and "role" in item for item in value
                    )
                    return list(value) if is_messages else [as_text(value)]
                if numbered := _numbered(attributes, key):
                    return [
                        message | {"tool_calls": _numbered(message, "tool_calls")} for message in numbered
                    ]
        said = (_parsed(a.get("message", a.get("content"))) for name, a in self.events if is_own(name))
        return [message for message in said if message is not None]


def holds(value: Any) -> bool:
    return isinstance(value, dict) and any(k in value for k in ("resourceSpans", "resource_spans", "batches"))


def read(name: str, batches: Sequence[Any]) -> Iterator[Log]:
    traces: dict[str, dict[str, _Span]] = defaultdict(dict)
    try:
        for batch in batches:
            for resource in _field(batch, "resourceSpans", "resource_spans", "batches") or ():
                for scope in (
                    _field(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans") or ()
                ):
                    for raw in scope.get("spans") or ():
                        span = _span(raw)
                        traces[str(_field(raw, "traceId", "trace_id"))][span.id] = span
    except (AttributeError, TypeError, ValueError, LookupError, OverflowError) as error:
        raise ValueError(f"it is not well-formed OTLP JSON: {error}") from None
    logs = [_log(f"{name}#{trace}" if len(traces) > 1 else name, spans) for trace, spans in traces.items()]
    if not any(log.entries for log in logs):
        raise ValueError("no span in it has gen_ai or OpenInference attributes")
    yield from (log for log in logs if log.entries)


def _log(name: str, spans: Mapping[str, _Span]) -> Log:
    own = sorted((span for span in spans.values() if span.is_agents), key=lambda span: span.start)
    lineages = {span.id: _lineage(span, spans) for span in own}
    # A span that holds others is a step only if nothing beneath it says what was done.
    telling = {above.id for span in own if span.output or span.error for above in lineages[span.id][1:]}
    holding = {above.id for span in own for above in lineages[span.id][1:]}
    steps = [s for s in own if s.id not in (telling if s.output or s.error else holding)]
    asked = next((span.input for span in own if span.input), [])
    task = next(
        (m for m in asked if isinstance(m, dict) and m.get("role") == "user"), asked[-1] if asked else ""
    )
    entries = []
    for span in steps:
        agents = (above.attributes.get(key) for above in lineages[span.id] for key in _AGENTS)
        agent = next(filter(None, agents), None) or span.attributes.get("gen_ai.tool.name") or span.name
        lines = [span.name, *(f"Input: {text_of(message)}" for message in span.input[-1:])]
        lines += [f"Output: {text_of(message)}" for message in span.output]
        lines += [f"Error: {span.error}"] if span.error else []
        entries.append(Entry(span.id, agent_name(agent) or "unknown", "\n".join(lines)))
    return Log(name, text_of(task), tuple(entries))


def _numbered(flat: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that `gen_ai.prompt.0.content` and the like spell out. An item may lack any field."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in flat.items():
        if found := re.fullmatch(rf"{re.escape(prefix)}\.([0-9]{{1,9}})\.(.+)", key):
            items[int(found[1])][found[2]] = value
    return [items[at] for at in sorted(items)]


def _lineage(span: _Span, spans: Mapping[str, _Span]) -> list[_Span]:
    found = {span.id: span}
    while span.parent in spans and span.parent not in found:
        span = spans[span.parent]
        found[span.id] = span
    return list(found.values())


def _span(raw: Any) -> _Span:
    attributes, status = _attributes(raw.get("attributes")), raw.get("status") or {}
    failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR")
    if not (identity := agent_name(_field(raw, "spanId", "span_id"))):
        raise ValueError("a span has no spanId")
    return _Span(
        identity,
        agent_name(_field(raw, "parentSpanId", "parent_span_id")),
        str(raw.get("name") or ""),
        int(_field(raw, "startTimeUnixNano", "start_time_unix_nano") or 0),
        attributes,
        [(str(event.get("name")), _attributes(event.get("attributes"))) for event in raw.get("events") or ()],
        str(status.get("message") or attributes.get("error.type") or "it failed") if failed else None,
    )


def _attributes(listed: Any) -> dict[str, Any]:
    return {str(item["key"]): _value(item.get("value")) for item in listed or ()}


def _value(value: Any) -> Any:
    for kind, held in (value or {}).items():
        if kind.startswith("array"):
            return [_value(item) for item in held.get("values") or ()]
        return _attributes(held.get("values")) if kind.startswith("kvlist") else held
    return None


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _field(item: Any, *names: str) -> Any:
    return next((item[name] for name in names if name in item), None)
