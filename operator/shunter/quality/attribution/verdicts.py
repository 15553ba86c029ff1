"""From what judges say to an attribution. Nothing here does I/O."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from shunter.quality.attribution.log import Log
from shunter.runtime.text import well_formed
from shunter.spec.formats.trajectory import Attribution, Vote

UNSTATED_CONFIDENCE = 0.5
UNCITED_WEIGHT = 0.5  # of a vote whose quote is not in the step that it names
MAX_REPLY, MAX_REASON = 20_000, 500

_NOTHING = {"", "null", "none", "no", "unknown", "n/a", "-1"}
_STEP = re.compile(
    r"""\bstep(?:[ _]?(?:number|index))?["'*\s]*[:=]["'*\s]*(?:step\s*)?(-?\d{1,9}|null|none)\b""", re.I
)
_CONFIDENCE = re.compile(r"""\bconfidence["'*\s]*[:=]["'*\s]*(\d{1,3}(?:\.\d+)?)""", re.I)


@dataclass(frozen=True)
class Verdict:
    index: int | None  # None: no step is named
    confidence: float = 0.0
    quote: str = ""
    reason: str = ""


def read_verdict(reply: str, allowed: Collection[int]) -> Verdict | None:
    """None if it is no answer. JSON may stand among prose, be cut short, or be lines of `name: value`."""
    text = reply.rpartition("</think>")[2][:MAX_REPLY]
    if (fields := _object_in(text) or _loose_fields(text)) is None:
        return None
    step, reason = str(fields["step"]).strip().lower().removeprefix("step").strip(), _text(fields, "reason")
    if step in _NOTHING:
        return Verdict(None, reason=reason)
    if not re.fullmatch(r"[0-9]{1,9}(\.0)?", step) or (index := int(float(step))) not in allowed:
        return None
    return Verdict(index, _share(fields.get("confidence")), _text(fields, "quote"), reason)


def tally(log: Log, verdicts: Mapping[str, Verdict]) -> Attribution:
    """The step with the most confidence behind it; of two with as much, the earlier."""
    votes, weights = [], defaultdict[int, float](float)
    for evaluator, verdict in verdicts.items():
        if verdict.index is None:
            votes.append(Vote(evaluator=evaluator, reason=verdict.reason))
            continue
        entry = log.entries[verdict.index]
        weight = verdict.confidence * (1 if log.cite(verdict.index, verdict.quote) else UNCITED_WEIGHT)
        weights[verdict.index] += weight
        votes.append(
            Vote(
                evaluator=evaluator,
                agent=entry.agent,
                step=entry.step,
                confidence=weight,
                reason=verdict.reason,
            )
        )
    silent = [vote for vote in votes if vote.step is None]
    if 2 * len(silent) > len(votes) or not any(weights.values()):
        why = next((f": {vote.reason}" for vote in silent if vote.reason), "")
        return Attribution(
            method="judge", abstained=True, reason=f"the judge named no step{why}", votes=votes
        )
    index = min(weights, key=lambda at: (-round(weights[at], 9), at))
    backing = sorted((v for v in verdicts.values() if v.index == index), key=lambda v: -v.confidence)
    cited = {c.quote: c for verdict in backing if (c := log.cite(index, verdict.quote))}
    return Attribution(
        method="judge",
        agent=log.entries[index].agent,
        step=log.entries[index].step,
        confidence=round(weights[index] / len(votes), 4),
        reason=next((verdict.reason for verdict in backing if verdict.reason), ""),
        evidence=list(cited.values()),
        votes=votes,
    )


def _object_in(text: str) -> dict[str, Any] | None:
    """The last one that names a step, since a model that echoes the form answers after it."""
    decoder = json.JSONDecoder(strict=False)
    for start in reversed([found.start() for found in re.finditer(r'\{\s*"', text)][-50:]):
        try:
            fields = {key.lower(): value for key, value in decoder.raw_decode(text, start)[0].items()}
        except (ValueError, RecursionError):
            continue
        if "step" in fields:
            return fields
    return None


def _loose_fields(text: str) -> dict[str, Any] | None:
    if not (step := _STEP.search(text)):
        return None
    fields: dict[str, Any] = {"step": step[1]}
    if confidence := _CONFIDENCE.search(text):
        fields["confidence"] = confidence[1]
    for name in ("quote", "reason"):
        if found := re.search(rf"""\b{name}[\w ]{{0,40}}+["'*]*+:[*\s]*"?([^"\n]+)""", text, re.I):
            fields[name] = found[1]
    return fields


def _share(value: Any) -> float:
    try:
        number = float(str(value).rstrip("%"))
    except ValueError:
        return UNSTATED_CONFIDENCE
    if not math.isfinite(number) or not 0 <= number <= 100:
        return UNSTATED_CONFIDENCE
    return number if number <= 1 else number / 100


def _text(fields: Mapping[str, Any], name: str) -> str:
    value = fields.get(name)
    text = value.replace("\0", "").strip()[:MAX_REASON] if isinstance(value, str) else ""
    return well_formed(text)
