"""Writes the `unless` of a match that would claim calls which have all that its own have, and more.

Only what shows another job rules a call out. Groups that differ in optional data are left to be joined.
"""

from collections.abc import Iterator, Sequence

from shunter.quality.optimizing.calls import PARTS, Call
from shunter.quality.optimizing.fixed_text import Piece
from shunter.quality.optimizing.grouping import manners_of
from shunter.quality.optimizing.marks import Marks
from shunter.spec.graph.matching import Pattern
from shunter.spec.kinds.step import MAX_UNLESS, Signs

EXAMPLES = 100  # calls of each group that are compared
MAX_TOOL_SETS = 3  # that only add to one group's; more are taken to be picked for each call

Other = tuple[Sequence[Call], Sequence[Sequence[Piece]]]  # calls that were claimed, and their fixed text


def exclusions(own: Sequence[Call], others: Sequence[Other]) -> list[Signs]:
    """Each holds for all the calls of one of the others, and for none of `own`."""
    found = list[Pattern]()
    by_tools = len({call.shape.tools for calls, _ in others for call in calls}) <= MAX_TOOL_SETS
    for calls, pieces in sorted(others, key=lambda other: -len(other[0]))[: 2 * MAX_UNLESS]:
        if any(all(one.claims(call.traits) for call in calls) for one in found):
            continue
        if signs := next(_added_text(own, calls, pieces), None) or _added_shape(own, calls, by_tools):
            found.append(Pattern(signs))
    return [one.match for one in found[:MAX_UNLESS]]


def _added_shape(own: Sequence[Call], theirs: Sequence[Call], by_tools: bool) -> Signs | None:
    def added(name: str) -> list[str]:
        sets = [{getattr(call.shape, name) for call in calls} for calls in (theirs, own)]
        return sorted(set.intersection(*map(set, sets[0])).difference(*sets[1]))[:1]

    if names := added("schema_names"):
        return Signs.model_validate({"responseSchema": names[0]})
    if fields := added("fields"):
        return Signs.model_validate({"responseFields": fields})
    return Signs(tools=tools) if by_tools and (tools := added("tools")) else None


def _added_text(
    own: Sequence[Call], theirs: Sequence[Call], pieces: Sequence[Sequence[Piece]]
) -> Iterator[Signs]:
    both, size = [*theirs[:EXAMPLES], *own[:EXAMPLES]], len(theirs[:EXAMPLES])
    marks = Marks(both, manners_of(both))
    for part, field in zip(PARTS, ("system", "user"), strict=True):
        fitting = [one for one in pieces[part] if not one.is_doubtful or one.instructs or one.is_whole]
        fitting = [one for one in fitting if not any(one.text in call.texts[part].flat for call in own)]
        if fitting and marks.is_added_to(part, (1 << size) - 1):
            best = min(fitting, key=lambda one: (one.is_doubtful, not one.instructs, -min(one.words, 8)))
            yield Signs.model_validate({field: best.text[:1000]})
