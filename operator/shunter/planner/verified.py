"""What each verifier costs. Cost is an expectation, and latency is that of the path on which it escalates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from shunter.spec.formats.plans import Option, Use
from shunter.spec.kinds.backend import Cost
from shunter.spec.kinds.profile import SkillFigures, Speed

VOTES = 3
NEEDS_PARTNER = frozenset({"check", "agree", "judge", "language"})
_VERDICT_TOKENS = 8


@dataclass(frozen=True)
class Figures:
    """One backend answering a step once, unverified."""

    input_tokens: float
    output_tokens: float
    speed: Speed
    prices: Cost

    def seconds(self, output_tokens: float, calls: float = 1) -> float:
        return calls * self.speed.first_token_seconds + output_tokens / self.speed.tokens_per_second


@dataclass(frozen=True)
class _Call:
    stage: int  # calls of one stage run at once
    backend: str
    chance: float = 1.0
    answers_read: int = 0  # earlier answers in its prompt
    verdict: bool = False  # it says yes or no, and gives no answer


# The calls that each makes, from its backend, its partners and how often it escalates.
_CALLS: Mapping[str, Callable[[str, Sequence[str], float], list[_Call]]] = {
    "check": lambda own, others, rate: [_Call(0, own), _Call(1, others[-1], rate, 1)],
    "vote": lambda own, others, rate: [_Call(0, own)] * VOTES,
    "agree": lambda own, others, rate: [
        _Call(0, own),
        _Call(0, others[0]),
        _Call(1, others[-1], rate, 0 if others[1:] else 2),
    ],
    "judge": lambda own, others, rate: [
        _Call(0, own),
        _Call(1, others[0], 1, 1, verdict=True),
        _Call(2, others[-1], rate),
    ],
    "refine": lambda own, others, rate: [_Call(0, own), _Call(1, own, 1, 1), _Call(2, own, 1, 2)],
    "debate": lambda own, others, rate: [
        *(_Call(stage, side, 1, 2 * stage) for stage in (0, 1) for side in (own, [*others, own][0])),
        _Call(2, [own, *others][-1], rate, 2),
    ],
    "language": lambda own, others, rate: [_Call(0, own), _Call(1, others[-1], rate, 1)],
}
VERIFIERS = tuple(_CALLS)


def verified_option(
    plain: Option,
    verifier: str,
    partners: Sequence[str],
    row: SkillFigures | None,
    figures: Mapping[str, Figures],
) -> Option:
    """Token counts in `row` are measured totals, and take the place of what the calls would suggest."""
    own = figures[plain.backend]
    rate = row.escalation_rate if row and row.escalation_rate is not None else 1 - (plain.accuracy or 0.5)
    calls = _CALLS[verifier](plain.backend, partners, rate)
    measured = {p.backend: (p.input_tokens, p.output_tokens) for p in row.partners} if row else {}
    measured |= {plain.backend: (row.input_tokens, row.output_tokens)} if row else {}

    def length(call: _Call) -> float:
        return _VERDICT_TOKENS if call.verdict else figures[call.backend].output_tokens

    cost, uses = 0.0, []
    for backend in dict.fromkeys(call.backend for call in calls):
        made, at = [call for call in calls if call.backend == backend], figures[backend]
        read, written = measured.get(backend, (None, None))
        if read is None:
            read = sum(c.chance * (at.input_tokens + c.answers_read * own.output_tokens) for c in made)
        if written is None:
            written = sum(call.chance * length(call) for call in made)
        cost += at.prices.of(read, written)
        seconds = at.seconds(written, sum(call.chance for call in made))
        uses.append(
            Use(backend=backend, seconds=float(f"{seconds:.4g}"), rounds=len({c.stage for c in made}))
        )
    stages: dict[int, float] = {}
    for call in calls:
        stages[call.stage] = max(stages.get(call.stage, 0), figures[call.backend].seconds(length(call)))
    changes = {"cost": float(f"{cost:.12g}"), "seconds": float(f"{sum(stages.values()):.12g}"), "uses": uses}
    return Option(
        **plain.model_dump(by_alias=False) | changes | {"verifier": verifier, "partners": list(partners)}
    )
