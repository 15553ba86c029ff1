"""Which rows of a Profile were measured on a model that is no longer served, or too long ago."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.problems import FieldPath
from shunter.spec.kinds.profile import OptionFigures, Profile, SkillFigures
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.workflow import AgentWorkflowSpec


@dataclass(frozen=True)
class Staleness:
    profile: str
    backend: str
    rows: tuple[SkillFigures, ...]
    path: FieldPath  # to the first model that is out of date
    message: str
    reason: Reason = Reason.MODEL_CHANGED


@dataclass(frozen=True)
class Served:
    """What a Profile must be about to count now, by backend."""

    models: Mapping[str, str]
    oldest: Mapping[str, float]  # the earliest time of a measurement, where the backend limits their age

    @classmethod
    def by(cls, backends: Mapping[str, ModelBackendSpec], now: float | None) -> "Served":
        """With no time, no row is too old."""
        ages = {name: spec.max_profile_age for name, spec in backends.items()}
        return cls(
            {name: spec.edition for name, spec in backends.items()},
            {name: now - seconds(age) for name, age in ages.items() if age and now is not None},
        )


def staleness(profile: Profile, served: Served) -> Staleness | None:
    spec, models = profile.spec, served.models
    stale = {at: old for at, row in enumerate(spec.skills) if (old := _outdated(row, spec.backend, models))}
    options = {at: old for at, row in enumerate(spec.options) if (old := _outdated_usage(row, models))}
    places = [("skills", at, *old[0][0]) for at, old in stale.items()]
    places += [("options", at, *old[0][0]) for at, old in options.items()]
    causes = dict.fromkeys(
        f'{"" if name == spec.backend else "partner "}{name} now serves "{models[name]}", not "{model}"'
        for old in (*stale.values(), *options.values())
        for _, name, model in old
    )
    reason, oldest = (
        Reason.MODEL_CHANGED if causes else Reason.PROFILE_TOO_OLD,
        served.oldest.get(spec.backend),
    )
    for section, found in (("skills", stale), ("options", options)):
        rows: Sequence[SkillFigures | OptionFigures] = getattr(spec, section)
        for at in (at for at, row in enumerate(rows) if at not in found and _is_too_old(row, oldest)):
            found[at] = []
            places.append((section, at, "measuredAt"))
            causes[f"rows are undated or older than the maxProfileAge of {spec.backend}"] = None
    if not places:
        return None
    message = (
        f"{', and '.join(causes)}, so plans leave out {len(places)} of the Profile's "
        f"{len(spec.skills) + len(spec.options)} rows; "
        f"measure again with `shunter {'profile' if stale else 'optimize'}`"
    )
    lost = tuple(spec.skills[at] for at in stale)
    return Staleness(profile.name, spec.backend, lost, ("spec", *places[0]), message, reason)


def current(profile: Profile, served: Served) -> Profile:
    """The Profile less its stale rows; and less its speed, if no row is left."""
    spec, models, oldest = profile.spec, served.models, served.oldest.get(profile.spec.backend)
    rows = [r for r in spec.skills if not (_outdated(r, spec.backend, models) or _is_too_old(r, oldest))]
    options = [row for row in spec.options if not (_outdated_usage(row, models) or _is_too_old(row, oldest))]
    if (len(rows), len(options)) == (len(spec.skills), len(spec.options)):
        return profile
    changes: dict[str, object] = {"skills": rows, "speed": spec.speed if rows or not spec.skills else None}
    changes |= {"options": options} if spec.options else {}
    return profile.model_copy(update={"spec": spec.model_copy(update=changes)})


def first_measured(workflow: AgentWorkflowSpec, profiles: Iterable[Profile]) -> float | None:
    """The date of the oldest row for a skill that the workflow uses."""
    skills = {step.llm.skill for step in (*workflow.steps, *workflow.templates) if step.llm}
    rows = (row for profile in profiles for row in profile.spec.skills if row.skill in skills)
    return min(map(_measured_at, rows), default=None)


def _is_too_old(row: SkillFigures | OptionFigures, oldest: float | None) -> bool:
    return oldest is not None and _measured_at(row) < oldest


def _measured_at(row: SkillFigures | OptionFigures) -> float:
    """An undated row is older than any."""
    try:
        measured = datetime.fromisoformat(row.measured_at or "")
    except ValueError:
        return -math.inf
    return measured.replace(tzinfo=measured.tzinfo or UTC).timestamp()


def _outdated(row: SkillFigures, backend: str, models: Mapping[str, str]) -> list[tuple[FieldPath, str, str]]:
    """The place in the row, the backend and the old model, for each that has changed."""
    measured: list[tuple[FieldPath, str, str | None]] = [(("model",), backend, row.model)]
    measured += [(("partners", at, "model"), one.backend, one.model) for at, one in enumerate(row.partners)]
    return [
        (path, name, model)
        for path, name, model in measured
        if model is not None and models.get(name, model) != model
    ]


def _outdated_usage(row: OptionFigures, models: Mapping[str, str]) -> list[tuple[FieldPath, str, str]]:
    return [
        (("usage", at, "model"), one.backend, one.model)
        for at, one in enumerate(row.usage)
        if models.get(one.backend, one.model) != one.model
    ]
