"""Finds what a template reads. Every read of `steps` or `inputs` in code is found, wherever it stands.

minijinja's own analysis overlooks slices and filter-block arguments, and a missed read would be a missing
edge, so the source is scanned here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_STRING = r""" "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' """
_OPENING = re.compile(r"\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?\{%[-+]?\s*endraw\s*[-+]?%\}|\{\{|\{%", re.S)
_IN_TAG = re.compile(rf"{_STRING} | %\}} | [{{}}]", re.S | re.X)
_STRINGS = re.compile(_STRING, re.S | re.X)
_ROOT = re.compile(r"(?<![\w.])(steps|inputs)\b(?!\s*=[^=])")
_FIELD = re.compile(r"\s*\.\s*(\w+)")
_BRACKET = re.compile(r"\s*[\[(]")
_CALL = re.compile(r"\s*\(")
_QUOTED_NAME = re.compile(r"""\s*\[\s*(['"])([^'"\\]+)\1\s*\]""")
_FILTER = re.compile(r"\s*\|\s*\w+")
_DEFAULT = re.compile(r"\s*\|\s*(default|d)\b")
_GUARD = re.compile(r"\s*(\|\s*(default|d)\b|is\s+(not\s+)?(un)?defined\b)")


@dataclass(frozen=True)
class Read:
    """One mention of `steps` or `inputs`, with every field, subscript, call and filter that follows it."""

    path: tuple[str, ...]  # up to the first subscript or method
    stops: tuple[int, ...]  # where each part of the path ends
    start: int
    end: int
    guarded: bool  # followed by `| default` or `is defined`
    defaulted: bool  # it ends where it does because a `default` comes next


def tags(source: str) -> Iterator[tuple[int, int]]:
    """The spans of code inside `{{ }}` and `{% %}`, for a template that parses."""
    position = 0
    while opening := _OPENING.search(source, position):
        position = opening.end()
        if opening[0] not in ("{{", "{%"):
            continue
        depth = 0
        for token in _IN_TAG.finditer(source, position):
            if depth == 0 and token[0] in ("}", "%}"):
                yield position, token.start()
                position = token.start() + 2
                break
            depth += {"{": 1, "}": -1}.get(token[0], 0)


def code_only(source: str) -> str:
    """`source` at the same length, with text, comments and the insides of strings blanked."""
    parts: list[str] = []
    position = 0
    for start, end in tags(source):
        parts.append(";" * (start - position))
        parts.append(_STRINGS.sub(lambda match: '"' * len(match[0]), source[start:end]))
        position = end
    return "".join(parts)


def reads(source: str, code: str) -> Iterator[Read]:
    for root in _ROOT.finditer(code):
        path, end, plain = [root[1]], root.end(), True
        stops = [end]
        if root[1] == "inputs" and (quoted := _QUOTED_NAME.match(source, end)):
            path, end = [*path, quoted[2]], quoted.end()
            stops.append(end)
        while True:
            if field := _FIELD.match(code, end):
                end = field.end()
                plain = plain and not _CALL.match(code, end)
                if plain:
                    path.append(field[1])
                    stops.append(end)
            elif bracket := _BRACKET.match(code, end):
                end, plain = _closing(code, bracket.end()), False
            else:
                break
        guarded = bool(_GUARD.match(code, end))
        while not _DEFAULT.match(code, end) and (name := _FILTER.match(code, end)):
            end = _closing(code, call.end()) if (call := _CALL.match(code, name.end())) else name.end()
        yield Read(tuple(path), tuple(stops), root.start(), end, guarded, bool(_DEFAULT.match(code, end)))


def _closing(code: str, position: int) -> int:
    depth = 1
    while depth and position < len(code):
        depth += (code[position] in "[(") - (code[position] in "])")
        position += 1
    return position
