"""Which of a Profile's speeds and token counts live answers contradict.

The last verdict is an argument, and only evidence changes it. So a controller that has restarted, and
remembers no answer, leaves a status as it found it.
"""

import math
from collections.abc import Iterator, Sequence

from shunter.load.live import Live, Sample, Work
from shunter.planner.evidence import Evidence
from shunter.spec.kinds.language import normalise
from shunter.spec.kinds.profile import Drift, Figure, Profile

MIN_ANSWERS = 30
TOLERANCE = 1.5  # a factor, either way
SETTLED = 1.25  # within this factor a figure is back, and a reported one is not rewritten
TOKEN_SLACK = 4  # two tokens for one is no drift
STANDARD_ERRORS = 2
MAX_DRIFTS = 32
_MAX_DESCRIBED = 5

_Subject = tuple[Figure, str | None, str | None]  # and the skill and language


def drifts(profile: Profile, live: Live, before: Sequence[Drift] = ()) -> list[Drift]:
    """`profile` has no stale rows. A drift in `before` lapses if its figure has been edited or removed."""
    known = {(old.figure, old.skill, old.language): old for old in before}
    found = []
    for subject, profiled, sample in _comparisons(profile, live):
        old = known.get(subject)
        if drift := _judge(subject, profiled, sample, old if old and old.profiled == profiled else None):
            found.append(drift)
    return found[:MAX_DRIFTS]


def describe(found: Sequence[Drift]) -> str:
    clauses = [
        f"{_name(drift)} is {drift.live:,.10g} live and {drift.profiled:,.10g} in the Profile"
        for drift in found[:_MAX_DESCRIBED]
    ]
    if more := found[_MAX_DESCRIBED:]:
        clauses.append(f"{len(more)} more differ")
    return "; ".join([*clauses, "plans still use the Profile, so measure again with `shunter profile`"])


def _name(drift: Drift) -> str:
    skill = f" for {drift.skill}" if drift.skill else ""
    return drift.figure + skill + (f" in {drift.language}" if drift.language else "")


def _comparisons(profile: Profile, live: Live) -> Iterator[tuple[_Subject, float, Sample]]:
    spec, evidence = profile.spec, Evidence([profile])
    if spec.speed:
        yield ("tokensPerSecond", None, None), spec.speed.tokens_per_second, live.seconds_per_token
    pooled: dict[Work, tuple[Sample, Sample]] = {}
    for (skill, language), (read, written) in live.tokens.items():
        row = evidence.figures(spec.backend, skill, language)
        # A general row that stands in for a language was never a claim about that language's tokens.
        if row and bool(row.language) == bool(language):
            work = skill, row.language and normalise(row.language)
            so_far = pooled.get(work, (Sample(), Sample()))
            pooled[work] = so_far[0] + read, so_far[1] + written
    for row in evidence.unverified_rows():
        work = row.skill, row.language and normalise(row.language)
        read, written = pooled.get(work, (Sample(), Sample()))
        if row.input_tokens is not None:
            yield ("inputTokens", *work), row.input_tokens, read
        if row.output_tokens is not None:
            yield ("outputTokens", *work), row.output_tokens, written


def _judge(subject: _Subject, profiled: float, sample: Sample, old: Drift | None) -> Drift | None:
    if round(sample.count) < MIN_ANSWERS or not 1e-9 < sample.mean < 1e9:
        return old
    figure, skill, language = subject
    margin = STANDARD_ERRORS * sample.error
    low, mean, high, slack = sample.mean - margin, sample.mean, sample.mean + margin, TOKEN_SLACK
    if figure == "tokensPerSecond":  # its sample is of seconds for each token, which is what adds up
        low, mean, high, slack = 1 / high, 1 / mean, 1 / low if low > 0 else math.inf, 0

    def near(value: float, target: float, factor: float) -> bool:
        return target / factor - slack <= value <= target * factor + slack

    def surely_far(target: float, factor: float) -> bool:
        return not near(min(max(target, low), high), target, factor)

    if surely_far(profiled, TOLERANCE) and (old is None or surely_far(old.live, SETTLED)):
        shown = float(f"{mean:.3g}")
        return Drift(figure=figure, skill=skill, language=language, profiled=profiled, live=shown)
    back = near(mean, profiled, SETTLED) and all(near(end, profiled, TOLERANCE) for end in (low, high))
    return None if back else old
