"""For each parser, what must hold of any input, and the inputs to start from."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from shunter.models.call import Output
from shunter.models.protocols.base import Api
from shunter.models.protocols.chat import CHAT, COMPLETIONS
from shunter.models.protocols.responses import RESPONSES
from shunter.models.sse import END, SseParser
from shunter.runtime.errors import FatalError
from shunter.simulation.trace import read_trace
from shunter.spec.errors import RunError
from shunter.spec.graph.templates import Scope, Template, TemplateError
from shunter.spec.manifests import tables
from tests.support.streamed import Wire


def sse(data: bytes) -> None:
    """The events do not depend on where the bytes were split."""
    parser, size = SseParser(), len(data) % 64 + 1
    split = [event for at in range(0, len(data), size) for event in parser.feed(data[at : at + size])]
    assert split == SseParser().feed(data)


def protocols(data: bytes) -> None:
    """A stream gives an answer or a RunError, whether a step reads it or it is relayed."""
    with suppress(RunError):
        assert isinstance(Wire([data]).complete(Output()).text, str)
    for api in (CHAT, COMPLETIONS, RESPONSES, Api("/embeddings")):
        wire = Wire(data.splitlines(keepends=True))
        with suppress(RunError):
            wire.complete(Output(wire, verbatim=bool(len(data) & 1), needs_text=bool(len(data) & 2)), api)


def templates(data: bytes) -> None:
    """A template renders or is refused, whether the steps that it reads ran or were skipped."""
    with suppress(TemplateError):
        template = Template(data.decode(errors="replace"))
        steps = {name: {"output": {"x": [1, "é"], "items": 2**130}} for name in template.steps}
        for skipped in (set(), set(steps)):
            with suppress(TemplateError):
                template.value(Scope({"n": 2, "t": "text", "m": {"k": [None]}}, steps, skipped))


def table(data: bytes) -> None:
    """Rows follow one another, line by line."""
    for delimiter in tables.DELIMITERS:
        with suppress(FatalError):
            end = 0
            for first, last, _ in tables.rows(
                "f", data.decode(errors="replace"), delimiter, strict=bool(len(data) & 1)
            ):
                assert end < first <= last
                end = last


def trace(data: bytes) -> None:
    """A trace is refused, or its arrivals are finite and in order."""
    with NamedTemporaryFile() as file, suppress(FatalError):
        Path(file.name).write_bytes(data)
        times = [row.at for row in read_trace(file.name)]
        assert all(map(math.isfinite, times))
        assert times == sorted(times)


_CAPTURES = Path(__file__).parents[1] / "tests/captures"
_EVENTS = [path.read_bytes().split(END) for path in sorted(_CAPTURES.glob("*/*stream*.body"))]
_STREAMS = [END.join([events[1], *events[-3:]]) for events in _EVENTS]  # short inputs run faster
_STREAMS += [
    b'data: {"choices":[{"delta":{"content":"<think>a</think>b"},"finish_reason":"stop"}]}\r\n\r\n',
    b'data: {"error":{"code":429,"type":"x","message":"m"}}\n\n: ping\n\ndata: [DONE]\n\n',
    b'event: x\ndata: {"type":"response.completed","response":{"usage":{"input_tokens":1}}}\n\n',
]
_TEMPLATES = [
    b"{{ steps.a.output.x[0] | default('}}') }} {# c #}{% raw %}{{{% endraw %}",
    b"{% for k in inputs.m if k is not none -%} {{ {'a': inputs['t']} | tojson(2) }}{%- endfor %}",
    b"{{ [steps.a.output.items, inputs.n + 1, inputs.t[1:] ~ inputs.m.get('k')] }}",
]
_TABLES = [
    b'# note\ntimestamp,workflow\n2026-01-02T03:04:05.6+01:00,a\n2026-01-02T03:04:06Z," b""\n"\n',
    b"date;time\r\n31/01/2026;1:02:03 PM\r\n31/01/2026;13:02:04\r\nTotal;2\r\n",
    b"ms\n0\n1.5e3\n",
    b"time\n23:59:59\n00:00:01\n",
    b"arrival\tworkflow\nJan 2 2026 03:04:05 UTC\ta\n",
]

TARGETS: dict[str, tuple[Callable[[bytes], None], list[bytes]]] = {
    "sse": (sse, _STREAMS),
    "protocols": (protocols, _STREAMS),
    "templates": (templates, _TEMPLATES),
    "table": (table, _TABLES),
    "trace": (trace, _TABLES),
}
