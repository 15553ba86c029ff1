"""Whatever a server streams, the result is an answer or a RunError."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from shunter.models.call import Output
from shunter.models.sse import SseParser
from shunter.spec.errors import RunError
from tests.support.properties import seeded
from tests.support.streamed import Wire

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
        try:
            return Wire(chunks).complete(Output()).text + ""
        except RunError as error:
            return error.code

    whole = b"".join(pieces)
    assert outcome(pieces) == outcome([whole]) == outcome([bytes([byte]) for byte in whole])


@seeded(200)
@given(_PIECES, st.booleans(), st.booleans())
def test_a_relayed_stream_is_the_servers_own_events_and_ends_in_done_or_an_error(
    pieces, verbatim, needs_text
):
    wire = Wire(pieces)
    with suppress(RunError):
        ending = wire.complete(Output(wire, verbatim=verbatim, needs_text=needs_text)).ending
        assert b"[DONE]" in ending
        wire.sent += ending
    theirs = iter([*SseParser().feed(b"".join(pieces)), b"[DONE]"])
    assert all(event in theirs for event in SseParser().feed(wire.sent))
