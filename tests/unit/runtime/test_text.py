import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunter.runtime.text import decode, well_formed

SHORT = ["é", "q\ncafé", "q,e\r\nÉté,ß\r\n", "Où,1\n", "naïve Müller\n", "“x” – €5\n", "~{ab~}", "+AGE-", ""]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", SHORT)
def test_a_short_file_keeps_its_letters(text, encoding):
    assert decode(text.encode(encoding)).text == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["ms\n0\n1\n", "0\n1.5\n2\n", "q,expected\ncafé,日本\n"])
def test_utf_16_needs_no_mark(text, encoding):
    assert decode(text.encode(encoding)).text == text


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_valid_utf_8_is_never_taken_for_something_else(text):
    assert decode(text.encode()).text == text


def test_an_accent_far_into_a_file_counts():
    assert decode(b"a,b\n" * 100_000 + b"caf\xe9\n").text.endswith("café\n")


def test_the_marks_of_joined_files_are_dropped():
    assert decode("a\n".encode("utf-8-sig") * 2).text == "a\na\n"


def test_a_declared_charset_is_believed():
    assert decode("日本".encode("shift_jis"), "Shift_JIS").text == "日本"


@pytest.mark.parametrize("charset", ["nonsense", "base64", "idna", "a\0"])
def test_a_name_that_is_no_charset_declares_nothing(charset):
    assert decode("día".encode(), charset).text == "día"


def test_a_declared_charset_loads_no_detector():
    code = "import sys, shunter.runtime.text as t; t.decode(b'a', 'utf-8'); print('chardet' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_half_a_surrogate_pair_is_replaced():
    assert well_formed("é\ud83d") == "é?"
