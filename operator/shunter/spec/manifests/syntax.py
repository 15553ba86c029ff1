"""YAML or JSON text to a stream of parser events, and syntax errors in words.

No message quotes the text, which may hold a Secret.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, StreamMark
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

QUOTE_TEMPLATE = (
    'YAML takes a bare {{ for the start of a map; put the value in quotes, as in "{{ inputs.x }}"'
)

ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200b\u3000]")
USE_PLAIN_SPACES = "this line has a non-breaking or wide space where YAML needs a plain one"

_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}\n]|[^][{}\s,:"]+')
_LINE_BREAKS = "\n\x85\u2028\u2029"
_BLANKS = re.compile(r"\s*")
_ODD_SEPARATOR = re.compile(rf"[ -]*(\w+:)?{ODD_SPACE.pattern}")
_QUOTED = re.compile(r"""'[^'<]{3,}'|"[^"]{3,}\"""")


class Malformed(Exception):
    """The text cannot be read past `line`."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def parse_events(text: str) -> Iterator[events.Event]:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    json_error = None
    if text.lstrip().startswith(("{", "[")):
        json_error = _json_error(text)
        if json_error is None:
            yield from _json_events(text)
            return
    try:
        yield from _yaml_events(text)
    except Malformed:
        if json_error and re.match(r'[\s\[]*\{\s*"', text):
            raise json_error from None
        raise


def _json_error(text: str) -> Malformed | None:
    """None if the text is JSON values, one after another, as `jq` writes them."""
    decoder = json.JSONDecoder(parse_int=str)
    position = 0
    try:
        while (blanks := _BLANKS.match(text, position)) and blanks.end() < len(text):
            _, position = decoder.raw_decode(text, blanks.end())
    except json.JSONDecodeError as error:
        return Malformed(
            error.lineno, f"invalid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        )
    except RecursionError:
        return Malformed(1, "the JSON is nested too deeply")
    return None


def _json_events(text: str) -> Iterator[events.Event]:
    """Events of valid JSON. A YAML parser would trip on its tabs, long keys and surrogate pairs."""
    mark = StreamMark("", 0, 0, 0)
    for token in (match[0] for match in _JSON_TOKEN.finditer(text)):
        if token == "\n":
            mark = StreamMark("", 0, mark.line + 1, 0)
        elif token == "{":
            yield events.MappingStartEvent(None, None, True, mark, flow_style=True)
        elif token == "[":
            yield events.SequenceStartEvent(None, None, True, mark, flow_style=True)
        elif token in "}]":
            yield events.CollectionEndEvent(mark)
        elif token.startswith('"'):
            yield events.ScalarEvent(None, None, None, json.loads(token), mark, style='"')
        else:
            yield events.ScalarEvent(None, None, None, token, mark)


class _Scanner(Scanner):
    """Allows what kubectl does: tabs within a line, and a short blank line at the start of block text."""

    allow_simple_key: bool

    def scan_to_next_token(self) -> None:
        super().scan_to_next_token()
        while not self.allow_simple_key and self.reader.peek() == "\t":
            self.reader.forward()
            super().scan_to_next_token()

    def scan_plain_spaces(self, indent: Any, start_mark: Any) -> Any:
        length = 0
        while self.reader.peek(length) in " \t":
            length += 1
        blanks = self.reader.prefix(length)
        self.reader.forward(length)
        if self.reader.peek() in _LINE_BREAKS:
            return super().scan_plain_spaces(indent, start_mark)
        return [blanks] if blanks else []

    def scan_block_scalar_indentation(self) -> Any:
        breaks, indent, end = [], 0, self.reader.get_mark()
        while (character := self.reader.peek()) in f" {_LINE_BREAKS}":
            if character == " ":
                self.reader.forward()
                indent = max(indent, self.reader.column)
            else:
                breaks.append(self.scan_line_break())
                end = self.reader.get_mark()
        return breaks, indent, end


def _yaml_events(text: str) -> Iterator[events.Event]:
    # The C parser, if installed, refuses `{url: http://host}`.
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _Scanner
    line = 1
    try:
        for event in yaml.parse(text):
            line = event.start_mark.line + 1
            yield event
    except ReaderError as error:
        advice = "save the file as UTF-8 text" if error.character == 0 else "remove it"
        message = f"the control character U+{error.character:04X} is not allowed; {advice}"
        raise Malformed(text.count("\n", 0, error.position) + 1, message) from None
    except MarkedYAMLError as error:
        raise _explain(error, text.split("\n")) from None
    except (ValueError, OverflowError, AssertionError):
        # What the parser raises for an escape beyond Unicode, and for an unknown %YAML version.
        raise Malformed(line, "invalid YAML: a bad escape or directive here or just below") from None


def _explain(error: MarkedYAMLError, lines: list[str]) -> Malformed:
    problem, context = error.problem or "", error.context or ""
    line = (error.problem_mark or error.context_mark).line + 1
    began = error.context_mark.line + 1 if error.context_mark else line
    source = lines[min(line, len(lines)) - 1]
    if "'\\t'" in problem:
        return Malformed(line, "a tab indents this line; YAML allows only spaces")
    if "quoted scalar" in context and "found unexpected" in problem:
        return Malformed(began, "a quote opens here and is never closed")
    if "unknown escape" in problem:
        return Malformed(line, "unknown escape in double quotes; double the backslash, or use single quotes")
    if source.startswith("```"):
        return Malformed(line, "this is a Markdown fence, not YAML; remove the lines of backticks")
    for number in range(line, max(line - 3, 0), -1):
        if lines[min(number, len(lines)) - 1].lstrip().startswith(("//", "/*")):
            return Malformed(number, "neither JSON nor YAML has // or /* comments; remove this one")
    for number in (line, began, max(line - 1, 1)):
        if _ODD_SEPARATOR.match(lines[min(number, len(lines)) - 1]):
            return Malformed(number, USE_PLAIN_SPACES)
    if "could not find expected ':'" in problem:
        return Malformed(began, 'expected "key: value"; check the colon, the space after it, and the indent')
    if re.search(r"(^|[:,\[-])\s*\{[{%]", source) or ("flow" in context and "but got '{'" in problem):
        return Malformed(line, QUOTE_TEMPLATE)
    if "mapping values are not allowed" in problem:
        return Malformed(line, 'unexpected ": "; quote a value that contains one, or check the indent')
    if "flow" in context and began != line:
        return Malformed(began, f"a bracket opens here, and a comma or its end is missing by line {line}")
    if "expected <block end>" in problem:
        return Malformed(line, f"this does not fit the block from line {began}; check the indent and quotes")
    return Malformed(line, f"invalid YAML: {_QUOTED.sub('...', problem)}")
