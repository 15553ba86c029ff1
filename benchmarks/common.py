"""What every benchmark shares: its flags, finding its data, its table, and its closing line of JSON."""

import argparse
import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any


class DataError(Exception):
    """The data is missing or unreadable. The message says what to do."""


def new_parser(name: str, description: str | None, data: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}", description=description)
    parser.add_argument("--data", type=Path, metavar="DIR", help=data)
    parser.add_argument("--full", action="store_true", help="take as long as the whole job needs")
    return parser


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return number


def find_under(root: Path, pattern: str, depth: int = 2) -> Path | None:
    """The shallowest match, so that a data set, its publisher's checkout and their parent all serve."""
    for level in range(depth + 1):
        if found := sorted(root.glob("*/" * level + pattern)):
            return found[0]
    return None


def file_named(folder: Path, files: Sequence[Path], model: str) -> Path:
    """A name may be any part of a file's name that no other has."""
    matches = [f for f in files if f.stem == model] or [f for f in files if model.lower() in f.stem.lower()]
    if len(matches) != 1:
        problem = "several files" if matches else "no file"
        names = ", ".join(file.stem for file in matches or files) or "nothing"
        raise DataError(f'{folder} has {problem} for "{model}"; --models may name {names}')
    return matches[0]


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns of text are set to the left, and all others to the right."""
    rows = list(rows)
    cells = [list(headings), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    textual = [all(isinstance(row[at], str) for row in rows) for at in range(len(headings))]
    cells.insert(1, ["-" * width for width in widths])
    print(title)
    for line in cells:
        padded = (c.ljust(w) if t else c.rjust(w) for c, w, t in zip(line, widths, textual, strict=True))
        print("  ".join(padded).rstrip())
    print(flush=True)


def run(measure: Callable[[], Mapping[str, Any]]) -> None:
    """Prints the figures as the last line of output, or exits with the message of a DataError."""
    try:
        figures = measure()
    except DataError as error:
        sys.exit(f"error: {error}")
    print(json.dumps(_rounded(figures)))


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"
    return str(value)


def _rounded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value
