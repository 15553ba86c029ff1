"""Files of logs. A file's format is told from what it holds, and never from its name."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shunter.quality.attribution.formats import labelled, messages, otlp
from shunter.quality.attribution.log import Log
from shunter.runtime.errors import FatalError
from shunter.runtime.text import well_formed
from shunter.spec.manifests.sources import STDIN, display_name, read_text

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_SPACE = re.compile(r"[\s\x1a]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_KNOWN = "a Who&When log, a list of OpenAI messages, OTLP JSON, or what `shunter runs export` writes"


def read_logs(paths: Sequence[str]) -> list[Log]:
    logs = [log for path in paths for file in _files_of(path) for log in _read_file(file)]
    if not logs:
        raise FatalError(f"{', '.join(paths)}: none of these runs failed in a step")
    return logs


def _files_of(path: str) -> list[str]:
    if path == STDIN or not (folder := Path(path)).is_dir():
        return [path]
    files = [
        str(file)
        for file in folder.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and file.is_file()
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise FatalError(f"{path}: it holds no {', '.join(_SUFFIXES)} file")
    return sorted(files, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))


def _read_file(file: str) -> list[Log]:
    name = display_name(file)
    values = list(_values(name, read_text(file)))
    match values:
        case [(where, {"runs": list() as runs})]:  # from `shunter runs export -o json`
            values = [(where, runs)]
    if len(values) == 1 and isinstance(values[0][1], list) and not messages.holds(values[0][1]):
        values = [(f"{name}[{at}]", item) for at, item in enumerate(values[0][1])]
    items = [item for _, item in values]
    if not items:
        raise FatalError(f"{name}: it holds no log")
    place = name
    try:
        if all(map(otlp.holds, items)):  # one trace may be spread over many batches
            return list(otlp.read(name, items))
        if messages.holds(items):  # a message on each line
            return [_checked(messages.read(name, items))]
        logs = []
        for where, item in values:
            place = where if values[1:] else name
            if log := _read_one(place, item):
                logs.append(_checked(log))
        return logs
    except ValueError as error:
        raise FatalError(f"{place}: {error}") from None


def _read_one(name: str, item: Any) -> Log | None:
    match item:
        case {"history": _}:
            return labelled.read_who_and_when(name, item)
        case {"steps": _, "workflow": _}:
            return labelled.read_trajectory(item)
        case {"messages": _} | {"request": {"messages": _}}:
            return messages.read_exchange(name, item)
        case list() if messages.holds(item):
            return messages.read(name, item)
    raise ValueError(f"it is not {_KNOWN}")


def _checked(log: Log) -> Log:
    if not any(entry.accountable for entry in log.entries):
        raise ValueError("no agent says or does anything in it")
    return replace(log, task=log.task.strip())


def _values(name: str, text: str) -> Iterator[tuple[str, Any]]:
    """One JSON value, or several one after another."""
    decoder, at, line = json.JSONDecoder(strict=False), 0, 1
    while (start := _skip_space(text, at)) < len(text):
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
            if _SURROGATE.search(text, start, at):  # half of a pair, as a cut leaves, cannot be sent on
                value = json.loads(well_formed(json.dumps(value, ensure_ascii=False)))
        except json.JSONDecodeError as error:
            raise FatalError(f"{name}:{error.lineno}: it is not JSON: {error.msg}") from None
        except (RecursionError, ValueError):
            raise FatalError(f"{name}:{line}: it is nested too deeply, or holds too long a number") from None
        yield f"{name}:{line}", value
        line += text.count("\n", start, at)


def _skip_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at
