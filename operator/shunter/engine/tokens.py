"""Which steps' tokens can be shown as they come, and the events that show them.

A step's `token` events, since its last `retract`, spell the output that shows it.
"""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from shunter.models.call import Output
from shunter.spec.graph import scan
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope, Template, TemplateError, as_text

# Characters of a turn that are held back if the model has tools. It often says a few words before a call.
PREAMBLE = 120

_WHOLE_STEP = re.compile(r"\s*steps\.(\w+)\.output\s*")

Watcher = Callable[[str, dict[str, Any]], None]


@dataclass(frozen=True)
class Wrapping:
    output: str
    lead: Template  # what the output has before the step's text


def streamable(graph: Graph, outputs: Iterable[str]) -> dict[str, Wrapping | None]:
    """Model steps whose text goes into an output as it stands, and that no other step could turn down."""
    names = list(outputs)
    read = {parent for name in graph.behind(names) for parent in graph.nodes[name].data}
    found: dict[str, Wrapping | None] = {}
    for name in names:
        if not isinstance(value := graph.outputs[name].value, Template):
            continue
        for step, before, after in _insertions(value.source):
            if step in read or not _is_plain(graph.nodes[step]):
                continue
            if not (before or after):
                found[step] = None
            elif lead := _lead(graph, step, before):
                found.setdefault(step, Wrapping(name, lead))
            break
    return found


def _insertions(source: str) -> Iterator[tuple[str, str, str]]:
    """Each step whose whole output is inserted, with the source before and after it."""
    for start, end in scan.tags(source):
        if source[start - 1] == "{" and (whole := _WHOLE_STEP.fullmatch(source, start, end)):
            yield whole[1], source[: start - 2], source[end + 2 :]


def _is_plain(node: Node) -> bool:
    step = node.step
    return step.llm is not None and not (
        node.schema or step.for_each or step.repeat or step.grow or step.on_error
    )


def _lead(graph: Graph, step: str, source: str) -> Template | None:
    """None unless it is known by the time that the step begins."""
    try:
        lead = Template(source)
    except TemplateError:  # the step stands inside a block, which may drop, change or repeat it
        return None
    node = graph.nodes[step]
    return lead if graph.above(node.gate.steps + node.needs.steps, sure=True).issuperset(lead.steps) else None


class _Stream:
    def __init__(self, step: str, wrapping: Wrapping | None, scope: Scope, watcher: Watcher) -> None:
        self._step, self._wrapping, self._scope, self._watcher = step, wrapping, scope, watcher
        self._about = {"step": step} | ({"output": wrapping.output} if wrapping else {})
        self._lead: str | None = None  # once it has been sent

    def say(self, text: str) -> None:
        with suppress(TemplateError):  # the output will fail in the same way, and say why
            if self._lead is None:
                self._lead = self._wrapping.lead.text(self._scope) if self._wrapping else ""
                self._send(self._lead)
            self._send(text)

    def retract(self) -> None:
        if self._lead is not None:
            self._lead = None
            self._watcher("retract", dict(self._about))

    def finish(self, outputs: Mapping[str, Any]) -> None:
        if self._wrapping and self._lead is not None:
            whole = as_text(outputs[self._wrapping.output])
            sent = self._lead + as_text(self._scope.steps[self._step]["output"])
            if not whole.startswith(sent):
                self.retract()
            self._send(whole.removeprefix(sent))

    def _send(self, text: str) -> None:
        if text:
            self._watcher("token", self._about | {"text": text})


class Tokens:
    """Of one run. More are read from a model only once `room` returns."""

    def __init__(
        self,
        graph: Graph,
        outputs: Iterable[str],
        scope: Scope,
        watcher: Watcher,
        room: Callable[[], Awaitable[None]] | None,
    ) -> None:
        found = streamable(graph, outputs)
        self._streams = {step: _Stream(step, wrapping, scope, watcher) for step, wrapping in found.items()}
        self.listeners = {
            step: Output(
                on_text=stream.say, room=room, held=PREAMBLE * bool(llm.tools), retract=stream.retract
            )
            for step, stream in self._streams.items()
            if (llm := graph.nodes[step].step.llm)
        }

    def retract(self, steps: Iterable[str]) -> None:
        """These are to run again."""
        for step in self._streams.keys() & steps:
            self._streams[step].retract()

    def finish(self, outputs: Mapping[str, Any]) -> None:
        """Sends what each output has after its step's text."""
        for stream in self._streams.values():
            stream.finish(outputs)
