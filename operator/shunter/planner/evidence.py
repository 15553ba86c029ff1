"""What Profiles say about each backend."""

import math
from collections.abc import Iterable

from shunter.planner.staleness import Staleness
from shunter.spec.kinds.language import lookup_order, normalise
from shunter.spec.kinds.profile import Profile, SkillFigures, Speed, StepFigures

MIN_SAMPLES = 20
TRUSTED_SAMPLES = 200


def _weight(row: SkillFigures) -> tuple[bool, bool, float]:
    """Orders rows for the same thing. Unless thin, labels beat agreement, and a measurement beats trust."""
    return not is_thin(row), not row.reference, MIN_SAMPLES - 0.5 if row.samples is None else row.samples


def is_thin(row: SkillFigures | StepFigures) -> bool:
    return (math.inf if row.samples is None else row.samples) < MIN_SAMPLES


def cautious_accuracy(row: SkillFigures) -> float:
    """The accuracy, less a standard error's worth of what a small sample may owe to luck.

    The allowance fades to nothing at TRUSTED_SAMPLES.
    """
    if row.samples is None or row.samples >= TRUSTED_SAMPLES:
        return row.accuracy
    smoothed = (row.accuracy * row.samples + 1) / (row.samples + 2)  # a perfect score is still uncertain
    luck = math.sqrt(smoothed * (1 - smoothed)) * (max(row.samples, 1) ** -0.5 - TRUSTED_SAMPLES**-0.5)
    return round(max(0.0, row.accuracy - luck), 6)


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

    def languages(self, backends: Iterable[str], skills: Iterable[str]) -> list[str]:
        wanted = {(backend, skill) for backend in backends for skill in skills}
        return sorted(
            {
                tag
                for (backend, skill, tag, _), row in self._rows.items()
                if tag and (backend, skill) in wanted and not is_thin(row)
            }
        )
