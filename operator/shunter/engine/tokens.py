"""Which steps' tokens can be shown as they come, and how."""

from collections.abc import Callable, Iterable

from shunter.spec.graph.graph import Graph
from shunter.spec.graph.templates import Template

_OPENING, _CLOSING = "<think>", "</think>"


def streamable(graph: Graph, outputs: Iterable[str]) -> set[str]:
    """Model steps whose text is an output as it stands, and that nothing could make run again."""
    names = list(outputs)
    read = {parent for name in graph.behind(names) for parent in graph.nodes[name].data}
    found = set()
    for value in (graph.outputs[name].value for name in names):
        if (
            isinstance(value, Template)
            and value.steps
            and value.source.strip("{} ") == f"steps.{value.steps[0]}.output"
        ):
            node = graph.nodes[value.steps[0]]
            step = node.step
            plain = step.llm and not (
                step.llm.tools or node.schema or step.for_each or step.repeat or step.grow
            )
            found |= {step.name} - read if plain else set()
    return found


class TokenTap:
    """Passes text on, less any reasoning at its start. Once it has `spoken`, the answer must stand."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._held = ""
        self.spoken = False

    def restart(self) -> None:
        self._held = ""

    def feed(self, text: str) -> None:
        if not self.spoken:
            self._held += text
            start = self._held.lstrip()
            if start.startswith(_OPENING):
                text = start.partition(_CLOSING)[2].lstrip()
            else:
                text = "" if _OPENING.startswith(start) else self._held
        if text:
            self.spoken = True
            self._send(text)
