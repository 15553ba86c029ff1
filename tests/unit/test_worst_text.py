"""Texts on which a search that is not linear would never finish."""

import tracemalloc

import pytest

from shunter.engine.detector import _prose
from shunter.models.answers import verdict_in
from shunter.models.secrets import redact
from shunter.runtime.spelling import suggestion
from shunter.spec.graph.templates import Template


@pytest.mark.parametrize(
    "said",
    ["." * 10**6, "no" + " " * 10**6 + "x", "no x " * 10**5, ":" * 10**5, "yes or no " * 10**4],
    ids=len,
)
def test_a_verdict_is_looked_for_in_one_pass(said):
    assert verdict_in(said) is None


@pytest.mark.parametrize("unit", ["<a", "{", "a.", "`"])
def test_only_the_start_of_a_text_is_searched_for_prose(unit):
    assert _prose(unit * 10**6) == _prose(unit * 10**4)


def test_a_secret_of_backslashes_is_looked_for_in_one_pass():
    text = b"\xffa" + b"\\" * 10**5
    assert redact(text, ["a" + "\\" * 20 + "z"]) == text


@pytest.mark.parametrize(
    ("secret", "echo"), [("a\\b/cdefg", b"a\\\\b%2Fcdefg"), ("-a bcdefg", b"-a%20bcdefg")]
)
def test_such_a_secret_is_still_found(secret, echo):
    assert redact(b"\xff" + echo + b"\xc3", [secret]) == b"\xff[redacted]\xc3"


def test_a_long_unknown_name_takes_no_memory_to_look_up():
    name = "a" * 10**6
    tracemalloc.start()
    try:
        suggestion(name, ["answer"])
        assert tracemalloc.get_traced_memory()[1] < len(name)
    finally:
        tracemalloc.stop()


def test_spaces_in_a_template_are_scanned_in_one_pass():
    assert Template("{{ inputs.a is" + " " * 10**5 + "none }}").inputs == ("a",)
