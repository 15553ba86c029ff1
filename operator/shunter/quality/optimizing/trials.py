"""What was measured of one step: for each sample, what each way of answering it gave."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shunter.comparison.cascade import goes_on
from shunter.engine.record import Spending
from shunter.spec.kinds.profile import Arm


@dataclass(frozen=True, slots=True)
class Result:
    answer: Any  # None if nothing usable was given
    differs: bool  # from the reference's answer
    in_substance: bool  # and not only in its form, so that one of them is wrong
    spending: Mapping[str, Spending]  # by backend
    answered_by: str
    right: bool | None = None  # by the sample's label

    @property
    def cost(self) -> float:
        return sum(spent.cost for spent in self.spending.values())


@dataclass(slots=True)
class Trial:
    run: str
    question: str
    results: dict[str, Result] = field(default_factory=dict)  # by `key_of`; a backend alone, by its name
    # Of each backend alone: a cascade's features but the last, and the others that it agrees with.
    features: dict[str, list[float]] = field(default_factory=dict)
    agrees: dict[str, set[str]] = field(default_factory=dict)
    differs_from_itself: bool | None = None  # the reference, where it was asked again

    def seen(self, backend: str, earlier: Iterable[str]) -> list[float]:
        return [*self.features[backend], float(not self.agrees[backend].isdisjoint(earlier))]

    def result(self, arm: Arm) -> Result:
        """A cascade's follows from those of its backends, as `engine.verifiers` runs it."""
        if arm.verifier != "cascade":
            return self.results[key_of(arm)]
        chain = [arm.backend, *arm.partners]
        stop = next(
            (
                at
                for at, (backend, gate) in enumerate(zip(chain, arm.gates, strict=False))
                if self.results[backend].answer is not None
                and not goes_on(gate, self.seen(backend, chain[:at]))
            ),
            len(chain) - 1,
        )
        last = self.results[chain[stop]]
        spending = {name: self.results[name].spending[name] for name in chain[: stop + 1]}
        return replace(last, spending=spending)


def key_of(arm: Arm) -> str:
    return arm.backend if arm.verifier == "none" else f"{arm.backend}+{arm.verifier}:{','.join(arm.partners)}"


def mean_cost(trials: Sequence[Trial], key: str) -> float:
    return sum(trial.results[key].cost for trial in trials) / len(trials)
