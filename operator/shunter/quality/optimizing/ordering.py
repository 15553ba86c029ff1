"""Which steps of an application wait for which, as its runs show."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from shunter.quality.optimizing.calls import Recorded

USUALLY = 0.9  # of the runs that have both steps
LEAST_RUNS = 2
NEAR = 16  # a step is compared with this many before it in a run
SLACK = 0.002  # seconds, since times are rounded


def order_of(steps: Mapping[str, Sequence[Recorded]]) -> dict[str, list[str]]:
    """Each step and those that it directly follows, earlier steps first. There is no cycle."""
    together, followed = _counts(steps)
    above = {name: set[str]() for name in steps}  # all that it follows, however indirectly
    for (first, then), count in sorted(followed.items(), key=lambda item: (-item[1], item[0])):
        is_usual = count >= max(LEAST_RUNS, USUALLY * (together[first, then] + together[then, first]))
        if is_usual and then not in above[first] and first not in above[then]:
            for name, own in above.items():
                if name == then or then in own:
                    own |= {first, *above[first]}
    return {
        name: sorted(above[name].difference(*(above[one] for one in above[name])))
        for name in sorted(steps, key=lambda name: (len(above[name]), name))
    }


def _counts(
    steps: Mapping[str, Sequence[Recorded]],
) -> tuple[Counter[tuple[str, str]], Counter[tuple[str, str]]]:
    """How often one step began before another, and how often it had also ended by then."""
    runs = defaultdict[str, dict[str, tuple[float, float]]](dict)
    for name, calls in steps.items():
        for call in calls:
            start, firsts = call.step.start_seconds or 0, runs[call.run.id]
            span = start, start + call.step.seconds / max(1, call.step.iterations)
            firsts[name] = min(span, firsts.get(name, span))
    together, followed = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for firsts in runs.values():
        for (at, first), (later, then) in combinations(enumerate(sorted(firsts, key=firsts.__getitem__)), 2):
            if later - at <= NEAR:
                together[first, then] += 1
                followed[first, then] += firsts[first][1] <= firsts[then][0] + SLACK
    return together, followed
