"""What Profiles say about each backend."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shunter.planner.staleness import Staleness
from shunter.spec.kinds.language import lookup_order, normalise
from shunter.spec.kinds.profile import AfterFailure, Profile, SkillFigures, Speed, StepFigures

MIN_SAMPLES = 20
TRUSTED_SAMPLES = 200
SURE = 1.645  # standard errors, for one side at 95%


def _weight(row: SkillFigures) -> tuple[bool, bool, float]:
    """Orders rows for the same thing. Unless thin, labels beat agreement, and a measurement beats trust."""
    return not is_thin(row), not row.reference, MIN_SAMPLES - 0.5 if row.samples is None else row.samples


def is_thin(row: SkillFigures | StepFigures | AfterFailure) -> bool:
    return (math.inf if row.samples is None else row.samples) < MIN_SAMPLES


def _spread(row: SkillFigures) -> float:
    """The variance of one answer. A perfect score is still uncertain."""
    samples = row.samples or 0
    smoothed = (row.accuracy * samples + 1) / (samples + 2)
    return smoothed * (1 - smoothed)


def cautious_accuracy(row: SkillFigures) -> float:
    """The accuracy, less a standard error's worth of what a small sample may owe to luck.

    The allowance fades to nothing at TRUSTED_SAMPLES.
    """
    if row.samples is None or row.samples >= TRUSTED_SAMPLES:
        return row.accuracy
    luck = math.sqrt(_spread(row)) * (max(row.samples, 1) ** -0.5 - TRUSTED_SAMPLES**-0.5)
    return round(max(0.0, row.accuracy - luck), 6)


def clearly_better(row: SkillFigures, other: SkillFigures) -> bool:
    """Whether the lead is beyond the noise in both figures, which also fades at TRUSTED_SAMPLES."""
    small = (one for one in (row, other) if one.samples and one.samples < TRUSTED_SAMPLES)
    variance = sum(_spread(one) * (1 / (one.samples or 1) - 1 / TRUSTED_SAMPLES) for one in small)
    return row.accuracy - other.accuracy > SURE * math.sqrt(variance)


@dataclass(frozen=True)
class Incumbent:
    """The backend that keeps a step's lead in accuracy until samples show that another is better."""

    backend: str
    row: SkillFigures
    accuracy: float  # as planned

    def doubts(self, backend: str, row: SkillFigures, accuracy: float) -> bool:
        """Whether to plan with `accuracy` would put the backend ahead by luck."""
        ahead = row.accuracy > self.row.accuracy or accuracy > self.accuracy
        return backend != self.backend and ahead and not clearly_better(row, self.row)

    def level(self, row: SkillFigures) -> float:
        """The accuracy of a row that is taken to have only drawn with it."""
        return cautious_accuracy(row.model_copy(update={"accuracy": min(row.accuracy, self.accuracy)}))


class Evidence:
    """The answers do not depend on the order in which Profiles were read."""

    def __init__(self, profiles: Iterable[Profile], stale: Iterable[Staleness] = ()) -> None:
        """`stale` says which rows were taken out of `profiles`."""
        self._stale = {
            (one.backend, row.skill) for one in stale for row in one.rows if row.verifier == "none"
        }
        self._rows: dict[tuple[str, str, str | None, str], SkillFigures] = {}
        self._speeds: dict[str, Speed] = {}
        for profile in sorted(profiles, key=lambda profile: profile.name):
            backend = profile.spec.backend
            if profile.spec.speed:
                self._speeds.setdefault(backend, profile.spec.speed)
            for row in profile.spec.skills:
                key = (backend, row.skill, row.language and normalise(row.language), row.verifier)
                if key not in self._rows or _weight(row) > _weight(self._rows[key]):
                    self._rows[key] = row

    def speed(self, backend: str) -> Speed | None:
        return self._speeds.get(backend)

    def went_stale(self, backend: str, skill: str) -> bool:
        return (backend, skill) in self._stale

    def unverified_rows(self) -> list[SkillFigures]:
        return [row for row in self._rows.values() if row.verifier == "none"]

    def figures(self, backend: str, skill: str, language: str | None) -> SkillFigures | None:
        """The most specific row with enough samples; failing that, the most specific thin one."""
        rows = [
            row for tag in lookup_order(language) if (row := self._rows.get((backend, skill, tag, "none")))
        ]
        return next((row for row in rows if not is_thin(row)), rows[0] if rows else None)

    def verified_figures(
        self, backend: str, skill: str, language: str | None, verifier: str
    ) -> SkillFigures | None:
        """Only a row in the language of the unverified figure, since the two are to be compared."""
        plain = self.figures(backend, skill, language)
        row = (
            self._rows.get((backend, skill, plain.language and normalise(plain.language), verifier))
            if plain
            else None
        )
        return None if row is None or is_thin(row) else row

    def rival_figures(
        self, backend: str, default: str, skill: str, language: str | None
    ) -> SkillFigures | None:
        """As `figures`, but a general figure that stands in for a language must not flatter the backend."""
        row = self.figures(backend, skill, language)
        if row is None or row.language or language is None:
            return row
        thin = (self._rows.get((backend, skill, tag, "none")) for tag in lookup_order(language))
        accuracy = min(other.accuracy for other in thin if other)
        own, general = self.figures(default, skill, language), self.figures(default, skill, None)
        if own and general and own.accuracy <= accuracy < general.accuracy:  # ahead only by being unmeasured
            accuracy *= own.accuracy / general.accuracy
        return row.model_copy(update={"accuracy": accuracy})

    def incumbent(self, rows: Mapping[str, SkillFigures], skill: str) -> Incumbent:
        """The default, which is the first of `rows`; or the backend that is clearly better in general.

        The second holds only where `rows` are a language's, so that luck cannot undo the general plan.
        """
        default = backend = next(iter(rows))
        general = {n: row for n in rows if (row := self.figures(n, skill, None)) and not is_thin(row)}
        if default in general and any(row.language for row in rows.values()):
            better = [name for name, row in general.items() if clearly_better(row, general[default])]
            backend = max(better, key=lambda name: cautious_accuracy(general[name]), default=default)
        row = rows[backend]
        return Incumbent(backend, row, row.accuracy if backend == default else cautious_accuracy(row))

    def languages(self, backends: Iterable[str], skills: Iterable[str]) -> list[str]:
        wanted = {(backend, skill) for backend in backends for skill in skills}
        return sorted(
            {
                tag
                for (backend, skill, tag, _), row in self._rows.items()
                if tag and (backend, skill) in wanted and not is_thin(row)
            }
        )
