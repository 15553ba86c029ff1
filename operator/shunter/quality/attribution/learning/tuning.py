"""Tunes a judge, and says whether it beats the current one on runs that it never saw."""

import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.judge import Chat, Judge, JudgeUnavailable
from shunter.quality.attribution.learning.lessons import lessons_of
from shunter.quality.attribution.log import Log
from shunter.runtime.errors import FatalError

REPORT = "report.json"
MIN_RUNS = 5  # on each side: with fewer, no result could be told from luck
LUCK = 0.05

log = logging.getLogger(__name__)


def chance_of_luck(wins: int, losses: int) -> float:
    """That two equal judges would differ by this much or more: a one-sided sign test."""
    differing = wins + losses
    return sum(math.comb(differing, count) for count in range(wins, differing + 1)) / (1 << differing)


def compare(
    logs: Sequence[Log], current: Sequence[int | None], tuned: Sequence[int | None]
) -> dict[str, Any]:
    marks = [(old == one.label, new == one.label) for one, old, new in zip(logs, current, tuned, strict=True)]
    wins, losses = marks.count((False, True)), marks.count((True, False))
    labels = [one.label for one in logs]
    return {
        "heldOutRuns": len(logs),
        "currentAccuracy": sum(old for old, _ in marks) / len(logs),
        "tunedAccuracy": sum(new for _, new in marks) / len(logs),
        "constantGuessAccuracy": max(map(labels.count, set(labels))) / len(logs),
        "changedPredictions": sum(old != new for old, new in zip(current, tuned, strict=True)),
        "wins": wins,
        "losses": losses,
        "recommended": chance_of_luck(wins, losses) <= LUCK,
    }


async def tune(
    logs: Sequence[Log], base: str, out: Path, *, current: Chat | None, context_tokens: int, epochs: int
) -> dict[str, Any]:
    """With no `current` judge, the one to beat is `base`."""
    labelled = list({(one.task, one.entries): one for one in logs if one.label is not None}.values())
    unseen, taught = [one for one in labelled if one.held_out], [one for one in labelled if not one.held_out]
    if min(len(unseen), len(taught)) < MIN_RUNS:
        raise FatalError(
            f"{len(labelled)} distinct runs have a confirmed or agreed attribution: {len(taught)} to train "
            f"on and {len(unseen)} to test on. At least {MIN_RUNS} of each are needed"
        )
    _prepare(out)
    try:
        from shunter.quality.attribution.learning.lora import LocalJudge
    except ImportError as error:
        raise FatalError(f"tuning needs {error.name}: pip install 'shunter[tune]'") from None

    model = LocalJudge(base)
    log.info("testing the current judge on %d runs", len(unseen))
    before = await _predictions(current or model, unseen, context_tokens)
    lessons = [lesson for one in taught for lesson in lessons_of(one, context_tokens)]
    log.info("training on %d examples from %d runs", len(lessons), len(taught))
    losses = model.tune(lessons, epochs, out)
    del model
    log.info("testing the adapter, as read back from %s", out)
    after = await _predictions(LocalJudge(base, out), unseen, context_tokens)
    report = {"format": 1, "base": base, "contextTokens": context_tokens, "trainingRuns": len(taught)}
    report |= {"lossByEpoch": losses} | compare(unseen, before, after)
    (out / REPORT).write_text(json.dumps(report, indent=2) + "\n")
    return report


def _prepare(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise FatalError(f"{out}: it is not empty, and may hold an adapter that is in use; name another")
    except OSError as error:
        raise FatalError(f"{out}: {error.strerror}") from None


async def _predictions(chat: Chat, logs: Sequence[Log], context_tokens: int) -> list[int | None]:
    judge = Judge(chat, context_tokens, evaluators=False)
    try:
        return [one.index_of((await judge.attribute(one, Budget())).step) for one in logs]
    except JudgeUnavailable as error:
        raise FatalError(f"cannot ask the judge: {error}") from None
