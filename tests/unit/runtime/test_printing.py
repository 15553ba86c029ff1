import json
import logging

import pytest

from shunter.runtime.logs import PlainFormatter
from shunter.runtime.printing import say, say_json
from shunter.runtime.terminal import indented, new_console, table

HOSTILE = "a\u202eb\x9bc\x1bd\u2066\ud800"
SHOWN = r"a\u202eb\x9bc\x1bd\u2066\ud800"
WAYS = {
    "a line": say,
    "a console": lambda text: new_console().print(text, style="bold"),
    "a cell": lambda text: indented(new_console(), table(["name"], [[text]])),
    "a heading": lambda text: indented(new_console(), table([text], [["x"]])),
    "a log": lambda text: print(PlainFormatter().format(logging.makeLogRecord({"msg": text}))),
}


@pytest.mark.parametrize("way", WAYS)
def test_controls_and_overrides_are_shown_as_escapes(way, capsys):
    WAYS[way](HOSTILE)
    assert SHOWN in capsys.readouterr().out


def test_text_that_runs_from_right_to_left_is_left_alone(capsys):
    say(text := "שלום\u200f می\u200cروم")
    assert capsys.readouterr().out == text + "\n"


def test_json_is_escaped_and_keeps_its_value(capsys):
    say_json(json.dumps(HOSTILE, ensure_ascii=False))
    out = capsys.readouterr().out
    assert out.isascii()
    assert json.loads(out) == HOSTILE
