"""Whole and streamed replies give the same answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.models.reasoning import AnswerStream, answer_in, is_unopened
from tests.support.properties import seeded

PIECES = st.lists(
    st.sampled_from(["<think>", "</think>", "<th", "ink>", "</thi", "nk>", "\n", " ", "a", "<", ""]),
    max_size=8,
)


@seeded(1000)
@given(PIECES, st.sampled_from(["Tagged", "Open", "None"]), st.booleans())
def test_the_pieces_sent_are_the_answer(pieces, reasoning, wary):
    text, sent = "".join(pieces), []
    stream = AnswerStream(sent.append, reasoning, wary=wary or is_unopened(text))
    for piece in pieces:
        stream.feed(piece)
    stream.end(answer := answer_in(text, reasoning) or "")
    assert "".join(sent) == answer


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        (" <think>sum it</think>\n\n42", "Tagged", "42"),
        ("sum it\n</think>\n\n42", "Tagged", "42"),
        ("The tag is </think>, and it ends.", "Tagged", "The tag is </think>, and it ends."),
        ("<think>sum it", "Tagged", None),
        ("sum it.</think>42", "Open", "42"),
        ("sum it.", "Open", None),
        ("<think>a</think>\nb", "None", "<think>a</think>\nb"),
    ],
)
def test_the_answer_follows_the_reasoning(text, reasoning, answer):
    assert answer_in(text, reasoning) == answer


def test_plain_text_is_sent_as_it_comes():
    sent = []
    AnswerStream(sent.append, "Tagged", wary=False).feed("Hello")
    assert sent == ["Hello"]
