"""Sorts calls into groups that each do one job: by model, tools and schema, and then by their prompts.

Marks are found in a bounded sample of a group and then looked for in all of it, so the work is near linear.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from shunter.quality.optimizing.calls import PARTS, SYSTEM, Call
from shunter.quality.optimizing.marks import Manner, Marks

MIN_RUNS = 5  # a group that fewer runs have is too small to matter
MAX_SAMPLE = 1500
MAX_SAMPLE_TEXT = 400_000  # characters, counting each sentence once
MAX_DEPTH = 48
MAX_TOOL_SETS = 24  # of one model and schema; the rarer ones are taken to be picked for each call

_SETTINGS = "temperature", "top_p", "max_tokens", "max_completion_tokens", "max_output_tokens", "stop"


@dataclass(eq=False)
class Alike:
    calls: list[Call]
    is_mixed: bool = False  # it may hold several kinds of call, which differ only in what seems optional


def grouped(calls: Sequence[Call]) -> list[Alike]:
    """Every call is in one group. The groups do not depend on the order of the calls."""
    calls = sorted(calls, key=lambda call: call.recorded.draw("group"))
    manners = manners_of(calls)
    return [group for alike in _by_shape(calls) for group in _split(alike, manners, 0)]


def manners_of(calls: Sequence[Call]) -> Sequence[Manner]:
    return _settings, _form_of_answer, _places(calls).__getitem__


def is_small(group: Sequence[Call]) -> bool:
    return len({call.recorded.run.id for call in group}) < MIN_RUNS


def _by_shape(calls: Sequence[Call]) -> Iterator[list[Call]]:
    by_schema = defaultdict[Hashable, list[Call]](list)
    for call in calls:
        shape, has_system = call.shape, bool(call.texts[SYSTEM].flat)
        by_schema[shape.model or call.recorded.backend, has_system, shape.schema_names, shape.fields].append(
            call
        )
    for alike in by_schema.values():
        counts = Counter(call.shape.tools for call in alike)
        usual = {tools for tools, count in counts.most_common(MAX_TOOL_SETS) if count >= MIN_RUNS}
        by_tools = defaultdict[Hashable, list[Call]](list)
        for call in alike:
            by_tools[call.shape.tools if call.shape.tools in usual else bool(call.shape.tools)].append(call)
        yield from by_tools.values()


def _split(calls: list[Call], manners: Sequence[Manner], depth: int) -> Iterator[Alike]:
    if is_small(calls) or depth == MAX_DEPTH:
        yield Alike(calls)
        return
    marks, parts = Marks(_sample(calls), manners), defaultdict[Hashable, list[Call]](list)
    found = marks.find()
    for call in calls:
        parts[next((mark for mark in found if mark.is_in(call)), None)].append(call)
    is_mixed = len(parts) == 1 and marks.has_further_orders()
    del marks  # its index is large
    for part in parts.values():
        yield from _split(part, manners, depth + 1) if len(parts) > 1 else [Alike(part, is_mixed)]


def _sample(calls: list[Call]) -> list[Call]:
    """The first calls, and some that lack a sentence which all of those have, since a step may be rare."""
    seen, room, taken = set[str](), MAX_SAMPLE_TEXT, 0
    common = [set(text.sentences()) for text in calls[0].texts]
    while taken < min(len(calls), MAX_SAMPLE) and (room > 0 or taken < 10 * MIN_RUNS):
        for part in PARTS:
            own = set(calls[taken].texts[part].sentences())
            room -= sum(map(len, own - seen))
            seen |= own
            common[part] &= own
        taken += 1
    wanted = [(part, sentence) for part in PARTS for sentence in common[part]]
    odd = [call for call in calls[taken:] if not all(one in call.texts[part].given for part, one in wanted)]
    return calls[:taken] + odd[: 10 * MIN_RUNS]


def _settings(call: Call) -> Hashable:
    content = call.recorded.step.content
    body = content.request if content and isinstance(content.request, dict) else {}
    # A limit that is worked out for each call would set every call apart, so only its order counts.
    return tuple(
        len(str(body[name])) if "max" in name else str(body[name]) for name in _SETTINGS if name in body
    )


def _form_of_answer(call: Call) -> Hashable:
    content = call.recorded.step.content
    answer = content.output if content else None
    if not isinstance(answer, str):
        return None
    return "json" if answer.lstrip().startswith(("{", "[", "```json")) else len(answer) > 60


def _places(calls: Sequence[Call]) -> dict[Call, int]:
    """Where in its run each call's system prompt first came. A run has one user and one date."""
    places, seen = {}, defaultdict[str, dict[str, int]](dict)
    for call in sorted(calls, key=lambda call: call.recorded.step.start_seconds or 0):
        prompts = seen[call.recorded.run.id]
        places[call] = prompts.setdefault(call.texts[SYSTEM].flat, len(prompts))
    return places
