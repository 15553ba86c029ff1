"""Scores judges on the Who&When logs, beside the best guesses that read nothing."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.common import DataError, find_under
from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.formats.files import read_logs
from shunter.quality.attribution.judge import Judge, JudgeUnavailable
from shunter.quality.attribution.log import Log
from shunter.runtime.errors import FatalError

SOURCE = "https://github.com/ag2ai/Agents_Failure_Attribution"
SETS = ("Algorithm-Generated", "Hand-Crafted")
CALLS_PER_LOG = 2000

Answer = tuple[str | None, int | None]  # agent and step
Json = dict[str, Any]


def find(folder: Path) -> Path | None:
    found = next(filter(None, (find_under(folder, name) for name in SETS)), None)
    return found.parent if found else None


def read(folder: Path) -> dict[str, list[Log]]:
    try:
        sets = {name: read_logs([str(folder / name)]) for name in SETS if (folder / name).is_dir()}
    except FatalError as error:
        raise DataError(f"{error}; see {SOURCE}") from None
    return {name: [log for log in logs if log.labelled_agent] for name, logs in sets.items()}


def guesses(logs: Sequence[Log]) -> dict[str, Json]:
    """The commonest agent and step are taken from the very logs that are scored, which flatters them."""
    agent = Counter(log.labelled_agent for log in logs).most_common(1)[0][0]
    step = Counter(log.label for log in logs).most_common(1)[0][0]
    first = [next((e.agent, at) for at, e in enumerate(log.entries) if e.accountable) for log in logs]
    return {
        "always the first speaker": _scores(logs, first),
        f"always {agent} and step {step}": _scores(logs, [(agent, step)] * len(logs)),
    }


async def measure(
    sets: Mapping[str, Sequence[Log]], judges: Mapping[str, Judge], seconds: float | None
) -> dict[str, Json]:
    """Logs are taken in a fixed, shuffled order, and one counts only once every judge has read it."""
    queue = [(name, log) for name, logs in sets.items() for log in logs]
    queue.sort(key=lambda pair: hashlib.sha256(f"{pair[0]}/{Path(pair[1].name).name}".encode()).digest())
    done: list[tuple[str, Log, dict[str, tuple[Answer, int]]]] = []
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for name, log in queue if judges else ():
                done.append((name, log, {label: await _ask(judge, log) for label, judge in judges.items()}))
    figures = {}
    for name, everything in sets.items():
        rows = [row for row in done if row[0] == name]
        if not (logs := [log for _, log, _ in rows] if judges else everything):
            continue
        methods = guesses(logs)
        for label in judges:
            methods[label] = _scores(logs, [row[2][label][0] for row in rows])
            methods[label]["tokens_per_log"] = fmean(row[2][label][1] for row in rows)
        figures[name] = {"logs": len(logs), "methods": methods}
    return figures


async def _ask(judge: Judge, log: Log) -> tuple[Answer, int]:
    chat = judge.chat
    assert isinstance(chat, HttpChat)
    before = chat.server.input_tokens + chat.server.output_tokens
    try:
        found = await judge.attribute(log, Budget(CALLS_PER_LOG))
    except JudgeUnavailable as error:
        raise DataError(f"cannot ask the judge: {error}") from None
    return (
        found.agent,
        log.index_of(found.step),
    ), chat.server.input_tokens + chat.server.output_tokens - before


def _scores(logs: Sequence[Log], answers: Sequence[Answer]) -> Json:
    """The set spells one agent both WebSurfer and Websurfer. An abstention is wrong."""
    pairs = list(zip(logs, answers, strict=True))
    return {
        "agent_accuracy": fmean(
            (a or "").lower() == (log.labelled_agent or "").lower() for log, (a, _) in pairs
        ),
        "step_accuracy": fmean(step is not None and step == log.label for log, (_, step) in pairs),
        "abstained_share": fmean(step is None for _, (_, step) in pairs),
    }
