"""Whatever a server streams, the result is an answer or a RunError."""

import asyncio
import json

from hypothesis import given
from hypothesis import strategies as st

from shunter.engine.model_client import _Reply
from shunter.engine.ports import Forwarding
from shunter.engine.relay import _Stream
from shunter.models.sse import SseParser
from shunter.spec.errors import RunError
from tests.support.properties import seeded

_FIELDS = (
    "choices delta message content tool_calls function name arguments index id usage prompt_tokens error"
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2**70) | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_FIELDS.split()), inner, max_size=3)
    ),
    max_leaves=5,
)
_DELTAS = st.fixed_dictionaries({}, optional={"content": _VALUES, "tool_calls": _VALUES})
_CHOICES = st.fixed_dictionaries({"delta": _DELTAS}, optional={"finish_reason": _VALUES})
_CHUNKS = st.fixed_dictionaries({"choices": st.lists(_CHOICES, max_size=1)}, optional={"usage": _VALUES})
_PIECES = st.lists(
    st.sampled_from([b"data:", b"data: [DONE]", b"\n", b"\r", b"\n\n", b": ping", b"\xff"])
    | st.binary(max_size=4)
    | (_CHUNKS | _VALUES).map(lambda value: b"data: " + json.dumps(value).encode() + b"\n\n"),
    max_size=6,
)


@seeded(200)
@given(_PIECES)
def test_a_step_gets_text_or_a_run_error_however_the_bytes_are_split(pieces):
    def outcome(chunks):
        parser, reply = SseParser(), _Reply("server", [], None)
        try:
            for event in (event for chunk in chunks for event in parser.feed(chunk)):
                reply.add(event)
            return reply.completion().text + ""
        except RunError as error:
            return error.code

    whole = b"".join(pieces)
    assert outcome(pieces) == outcome([whole]) == outcome([bytes([byte]) for byte in whole])


@seeded(200)
@given(_PIECES)
def test_a_relayed_stream_is_the_servers_own_bytes_and_ends_in_done_or_an_error(pieces):
    class Wire:
        content, sent = property(lambda self: self), b""

        async def iter_any(self):
            for piece in pieces:
                yield piece

        async def write(self, events):
            self.sent += events

    async def relay():
        async with asyncio.timeout(None) as silence:
            await _Stream("server", [], Forwarding("/chat/completions", b"", {}, True), wire).pass_on(
                wire, lambda: None, silence, 60
            )

    wire = Wire()
    try:
        asyncio.run(relay())
    except RunError:
        pass
    else:
        assert wire.sent.rstrip().endswith(b"[DONE]")
    assert wire.sent.removesuffix(b"data: [DONE]\n\n") in b"".join(pieces)
