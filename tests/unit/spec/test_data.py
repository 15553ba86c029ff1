"""A document with many items takes another way through the parser and the writer, with the same result."""

import json
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.runtime import memory
from shunter.spec import data
from tests.support.properties import seeded

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(':,a"', max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)
MANY = b"true," * 30_000


@contextmanager
def heavy():
    allowance = memory.Allowance(memory.MemoryBudget(1 << 30, Exception))
    allowance.heavy, token = True, memory.current.set(allowance)
    yield
    memory.current.reset(token)


@seeded(50)
@given(VALUES)
def test_a_value_among_many_is_read_exactly(value):
    assert data.loads(b"[%b%b]" % (MANY, json.dumps(value).encode()))[-1] == value


@seeded(100)
@given(VALUES, st.sampled_from([0, 40, 2500]))
def test_a_value_is_the_same_when_it_is_written_in_slices(value, copies):
    whole = {"one": value, "list": [value] * copies, "map": dict.fromkeys(map(str, range(copies)), value)}
    with heavy():
        assert json.loads(data.dumps(whole)) == whole


@pytest.mark.parametrize("before", [b"", MANY], ids=["few", "many"])
@pytest.mark.parametrize(
    "bad",
    [b"NaN", b"1e999", b'"\\ud800"', b'{"\\uD800": 1}', b'"\xff"', b"[" * 100 + b"]" * 100, b"[" * 5000],
)
def test_what_is_refused_among_few_items_is_refused_among_many(before, bad):
    with pytest.raises(ValueError, match=r"."):
        data.loads(b"[%b%b]" % (before, bad))


def test_a_long_number_is_noticed_across_the_pieces_of_a_large_document():
    assert data.may_lose_digits(b" " * (2**20 - 9) + b"1" * 19 + b" " * 9)
