"""Writes a `match` for each group of calls, and holds it to the router's own Matcher.

A match quotes little: a few pieces that say what the step does, and any more that keep other calls out.
One whose calls have nothing that another's lack rules those out. Groups that are still not apart are joined.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from shunter.quality.optimizing.blocks import LEAST, SENTENCE
from shunter.quality.optimizing.calls import PARTS, SYSTEM, USER, Call
from shunter.quality.optimizing.exclusions import exclusions
from shunter.quality.optimizing.fixed_text import Piece, pieces_of
from shunter.quality.optimizing.grouping import Alike, is_small
from shunter.spec.graph.matching import Matcher, Pattern, has_in_order, overlaps
from shunter.spec.kinds.step import Match

QUOTED = 3  # pieces, where no more are needed
MAX_QUOTED = 12
EXAMPLES = 240  # calls of other groups that a match is first written to keep out
MAX_ROUNDS = 12
VARIES = " {{ ... }} "


@dataclass(eq=False)
class Group(Alike):
    match: Match = field(default_factory=Match)

    @cached_property
    def pieces(self) -> tuple[list[Piece], list[Piece]]:
        """Of the system prompt, and of the user's message unless that is the same few throughout."""
        system, user = ([call.texts[part] for call in self.calls] for part in PARTS)
        return pieces_of(system), pieces_of(user) if len({text.flat for text in user}) >= LEAST else []

    @cached_property
    def frame(self) -> Match:
        """Its match, less any text."""
        shapes = [call.shape for call in self.calls]
        tools, names, fields = (
            sorted(set.intersection(*map(set, {getattr(shape, name) for shape in shapes})))[:128]
            for name in ("tools", "schema_names", "fields")
        )
        model = shapes[0].model if all(shape.model == shapes[0].model for shape in shapes) else ""
        given = {"model": model[:512] or None, "tools": tools, "responseSchema": min(names, default=None)}
        return Match.model_validate(given | {"responseFields": fields})


@dataclass
class Sorted:
    groups: list[Group]  # each one's match claims its calls, and none of another's
    small: list[Call]
    unclaimable: list[Call]  # any match for them would claim another step's calls too


def with_matches(found: Sequence[Alike], taken: Sequence[Call], declared: Sequence[Match]) -> Sorted:
    """`declared` are the matches of steps that exist, and `taken` is the calls that those claim."""
    result = Sorted([Group(one.calls, one.is_mixed) for one in found if not is_small(one.calls)], [], [])
    result.small = [call for one in found if is_small(one.calls) for call in one.calls]
    strays = dict[Group, list[Call]]()  # others' calls that a match for the group has claimed
    unwritten, narrowed = result.groups, set[Group]()
    for tries_left in reversed(range(MAX_ROUNDS)):
        for group in unwritten:
            others = _some([*(one.calls for one in result.groups if one is not group), taken])
            group.match = _match(group, [*strays.get(group, ()), *others])
        if not (wide := _too_wide(result.groups, taken, declared)):
            break
        unwritten = [group for group in wide if tries_left and group not in strays]
        strays |= {group: _some([*wide[group].values()]) for group in unwritten}
        if unwritten:
            continue
        fresh = [group for group in wide if tries_left and group not in narrowed]
        narrowed.update(fresh)
        if not [group for group in fresh if _narrow(group, wide[group])]:
            known = set(result.groups)
            _settle(result, wide, give_up=not tries_left)
            unwritten = [group for group in result.groups if group not in known]
    _take_in_small(result)
    return result


def _some(groups: Sequence[Sequence[Call]]) -> list[Call]:
    return [call for calls in groups for call in calls[: 1 + EXAMPLES // len(groups)]]


def _match(group: Group, others: list[Call]) -> Match:
    frame = Pattern(group.frame)
    others = [call for call in others if frame.claims(call.shape)]
    chosen: tuple[list[Piece], list[Piece]] = [], []

    def add(part: int, piece: Piece) -> bool:
        kept = [one for one in chosen[part] if not _overlap(one, piece)]
        texts = [one.text for one in sorted([*kept, piece], key=lambda one: one.at)]
        if fits := all(has_in_order(call.texts[part].flat, texts) for call in group.calls):
            chosen[part][:] = [*kept, piece]
        return fits

    # What keeps most other calls out comes first, so that a preamble is quoted only for want of better.
    offered = [(part, piece) for part in PARTS for piece in group.pieces[part]]
    kept_out = {
        (part, piece): {at for at, call in enumerate(others) if piece.text not in call.texts[part].flat}
        for part, piece in offered
    }
    left = set(range(len(others)))
    for part in PARTS:
        safe = [one for one in group.pieces[part] if not one.is_doubtful and one.words >= 2]
        if part == USER and chosen[SYSTEM]:
            safe = [one for one in safe if one.instructs and one.words >= SENTENCE]
        safe.sort(key=lambda one: (-len(kept_out[part, one]), not one.instructs, -min(one.words, 8), one.at))
        whole = [one for one in safe[1:] if one.is_whole and one.words >= SENTENCE]
        for piece in [*safe[:1], *whole][:QUOTED]:
            left -= kept_out[part, piece] if add(part, piece) else set()
    for _ in range(MAX_QUOTED):
        useful = [one for one in offered if kept_out[one] & left or not any(chosen)]
        if not useful:
            break
        part, piece = best = max(
            useful, key=lambda one: (not one[1].is_doubtful, len(kept_out[one] & left), one[1].words)
        )
        offered.remove(best)
        left -= kept_out[best] if add(part, piece) else set()
    system, user = (_template(pieces) for pieces in chosen)
    return group.frame.model_copy(update={"system": system, "user": user})


def _overlap(one: Piece, other: Piece) -> bool:
    return one.at < other.at + len(other.text) and other.at < one.at + len(one.text)


def _template(pieces: list[Piece]) -> str | None:
    return VARIES.join(piece.text[:1000] for piece in sorted(pieces, key=lambda one: one.at)) or None


Claimed = dict[Group | None, list[Call]]  # by whose they are; None stands for the steps that exist


def _narrow(group: Group, claimed: Claimed) -> bool:
    """Whether it could rule any of them out. A match of a model alone would be a step for all other calls."""
    if Pattern(group.match.model_copy(update={"model": None})).asks_nothing:
        return False
    others = [(calls, (owner or Group(calls)).pieces) for owner, calls in claimed.items() if calls]
    group.match = group.match.model_copy(update={"unless": exclusions(group.calls, others)})
    return bool(group.match.unless)


def _too_wide(groups: list[Group], taken: Sequence[Call], declared: Sequence[Match]) -> dict[Group, Claimed]:
    """The groups whose matches claim others' calls, or would be refused for overlapping."""
    patterns = [(group, Pattern(group.match)) for group in groups]
    wide, matcher = defaultdict[Group, Claimed](lambda: defaultdict(list)), Matcher(patterns)
    for owner, calls in (*((group, group.calls) for group in groups), (None, taken)):
        for call in calls:
            for claimant in matcher.claimants(call.traits):
                if claimant is not owner:
                    wide[claimant][owner].append(call)
    everyone: list[tuple[Group | None, Pattern]] = [*patterns, *((None, Pattern(one)) for one in declared)]
    for wider, narrower in overlaps(everyone):
        if at_fault := wider or narrower:
            wide[at_fault].setdefault(narrower if wider else None, [])
    for group in groups:
        if group.match == Match():
            wide[group].setdefault(None, [])
    return wide


def _settle(result: Sorted, wide: dict[Group, Claimed], *, give_up: bool) -> None:
    """Joins a group with those that its match claims, or leaves it out if that would blur several."""
    for group in sorted(wide, key=lambda group: -len(group.calls)):
        others = [other for other in wide[group] if other in result.groups]
        if group not in result.groups or not (others or None in wide[group]):
            continue
        result.groups.remove(group)
        # One that only quotes this step's prompt now and then is not the same step.
        held = [one for one in others if one and 2 * len(wide[group][one]) >= len(one.calls)]
        theirs = sum(len(one.calls) for one in held)
        if give_up or None in wide[group] or (len(held) > 1 and len(group.calls) < theirs / 2):
            result.unclaimable += group.calls
            continue
        for other in filter(None, others):
            result.groups.remove(other)
            if other not in held:  # the calls that both claim would pass through as ambiguous
                both = set(wide[group][other])
                result.unclaimable += wide[group][other]
                result.groups.append(
                    Group([call for call in other.calls if call not in both], other.is_mixed)
                )
        sizes = sorted(len(one.calls) for one in (group, *held))
        is_mixed = any(one.is_mixed for one in (group, *held)) or sum(sizes[:-1]) >= 0.05 * sizes[-1]
        result.groups.append(Group([call for one in (group, *held) for call in one.calls], is_mixed))


def _take_in_small(result: Sorted) -> None:
    """A call belongs where the router will put it."""
    matcher = Matcher((group, Pattern(group.match)) for group in result.groups)
    for calls in (result.small, result.unclaimable):
        claims = [(call, matcher.claimants(call.traits)) for call in calls]
        calls[:] = [call for call, groups in claims if len(groups) != 1]
        for call, groups in claims:
            if len(groups) == 1:
                groups[0].calls.append(call)
