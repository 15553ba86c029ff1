"""A file of records, as people and spreadsheets save it: JSONL, JSON, YAML, CSV or TSV.

No row is passed over in silence, except blank ones and the titles above a table's heading.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Any

from shunter.runtime.errors import FatalError
from shunter.spec.manifests import tables
from shunter.spec.manifests.documents import Node, read_documents
from shunter.spec.manifests.findings import Finding, ManifestError
from shunter.spec.manifests.scalars import Scalar
from shunter.spec.manifests.sources import display_name, first_doubt, read_file

_STRUCTURED = (".jsonl", ".ndjson", ".json", ".yaml", ".yml")
_TABULAR = (".csv", ".tsv", ".tab")
SUFFIXES = (*_STRUCTURED, *_TABULAR)
_LOOKS_STRUCTURED = re.compile(r"(\s*#.*\n)*\s*([\[{]|---|- |(examples|task|format):)")
_WORDS: dict[str, Scalar] = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")

Note = Callable[[str], None]


@dataclass(frozen=True)
class Record:
    line: int
    fields: dict[str, Any]
    delimiter: str | None = None  # of a table, whose values are all text


def text_of(path: str, note: Note = lambda text: None) -> str:
    name, file = display_name(path), read_file(path)
    if "\0" in file.text:
        line = file.text.count("\n", 0, file.text.index("\0")) + 1
        raise fault(name, line, "this line holds a NUL character; remove it, or save the file as UTF-8 text")
    if doubt := first_doubt(file):
        line, letter = doubt
        note(f'{name}:{line}: read as Windows-1252, which gives "{letter}". If wrong, save it as UTF-8.')
    return file.text.rstrip("\x1a")


def is_structured(path: str, text: str) -> bool:
    suffix = PurePath(path).suffix.lower()
    return suffix in _STRUCTURED or (suffix not in _TABULAR and bool(_LOOKS_STRUCTURED.match(text)))


def read_records(
    path: str, text: str, is_heading: Callable[[str], bool], hint: str, note: Note
) -> list[Record]:
    """A table's heading is the row with the most cells that pass `is_heading`; `hint` says what those are."""
    name = display_name(path)
    if is_structured(path, text):
        records = [Record(line, node.value) for line, node in maps_in(name, text)]
    else:
        records = list(_tabular(name, text, is_heading, hint, note)) if text.strip() else []
    if not records:
        raise fault(name, None, "it holds no examples")
    return records


def fault(name: str, line: int | None, message: str) -> ManifestError:
    return ManifestError([Finding(name, line, message)])


def _bare(text: str) -> Scalar:
    """JSON's meanings, so that `007`, `no` and `1_000` stay as they were written."""
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[2] or number[3] else int(text)
    return _WORDS.get(text.lower(), text)


def maps_in(name: str, text: str) -> Iterator[tuple[int, Node]]:
    for document in read_documents(text, name, _bare):
        if document.faults:
            raise ManifestError(document.faults)
        for line, node in _items(document.root):
            if not isinstance(node.value, dict):
                raise fault(name, line, "an example must be a map of names to values")
            yield line, node


def _items(root: Node) -> list[tuple[int, Node]]:
    if isinstance(root.value, dict) and isinstance(root.value.get("examples"), list):
        listed = root.children["examples"][1]
        if all(isinstance(item, dict) for item in listed.value):
            root = listed
    return list(root.children.values()) if isinstance(root.value, list) else [(root.line, root)]


def _tabular(
    name: str, text: str, is_heading: Callable[[str], bool], hint: str, note: Note
) -> Iterator[Record]:
    delimiter, first, after, heading = _heading(name, text, is_heading, hint)
    named = [cell for cell in heading if cell]
    if twice := next((cell for cell, count in Counter(named).items() if count > 1), None):
        raise fault(name, first, f'the column "{twice[:60]}" is there twice')
    width = max(at for at, cell in enumerate(heading) if cell) + 1
    # Titles are blanked, not dropped, so that their quotes do no harm and lines keep their numbers.
    body = "\n" * after + "".join(re.split(r"(?<=\n)|(?<=\r)(?!\n)", text, maxsplit=after)[after:])
    lines = re.split(r"\r\n|\r|\n", body)
    comments, totals = [], []
    for line, last, row in tables.rows(name, body, delimiter, strict=True):
        # Many programs write TSV with no quoting, and then two stray quotes would join whole rows.
        spanned = lines[line - 1 : last]
        joined = spanned[1:] and all(text.count("\t") == len(heading) - 1 for text in spanned)
        if delimiter == "\t" and width > 1 and joined:
            advice = 'put quotes round text that begins with one, and write that one as ""'
            raise fault(name, line, f"a quote joins this row to line {last}; {advice}")
        cells = [cell.strip() for cell in row]
        # A spreadsheet pads a comment to a whole row, but "#42 never came," is an example with no label.
        mark = r"#" if len(cells) < width else r"#+(\s|$)"
        if width > 1 and re.match(mark, "".join(cells[:1])) and not any(cells[1:]):
            comments.append(line)
            continue
        if not any(cells) or (width > 1 and cells == ["```"]) or [cell for cell in cells if cell] == named:
            continue
        if len(cells) < width or any(cells[len(heading) :]):
            advice = f"; put quotes round text that holds {delimiter!r}" if len(cells) > width else ""
            raise fault(name, line, f"the row has {len(cells)} fields and the heading has {width}{advice}")
        if any(cells[width:]):
            raise fault(name, line, "the row has a value to the right of the last heading")
        if tables.is_total(cells):
            totals.append(line)
        values = tables.trimmed(row, "\n".join(spanned))
        yield Record(line, {key: cell for key, cell in zip(heading, values, strict=False) if key}, delimiter)
    for text in tables.row_notes(name, comments, totals, "an example"):
        note(text)


def _heading(
    name: str, text: str, is_heading: Callable[[str], bool], hint: str
) -> tuple[str, int, int, list[str]]:
    """The delimiter, the heading's first and last line, and its cells."""
    found = []
    for delimiter in tables.DELIMITERS:
        with suppress(FatalError):  # under the wrong delimiter, it need not be CSV
            for first, last, row in islice(tables.rows(name, text, delimiter), tables.HEADING_WITHIN):
                cells = [cell.strip().removeprefix("#").strip() for cell in row]
                if known := sum(map(is_heading, cells)):
                    found.append((known, (delimiter, first, last, cells)))
    if not found:
        raise fault(name, 1, f"found no heading; {hint}")
    return max(found, key=lambda entry: entry[0])[1]
