"""Which rows of a Profile were measured on a model that is no longer served, in words."""

from collections.abc import Mapping
from dataclasses import dataclass

from shunter.spec.kinds.problems import FieldPath
from shunter.spec.kinds.profile import OptionFigures, Profile, SkillFigures


@dataclass(frozen=True)
class Staleness:
    profile: str
    backend: str
    rows: tuple[SkillFigures, ...]
    path: FieldPath  # to the first model that is out of date
    message: str


def is_stale(row: SkillFigures, backend: str, models: Mapping[str, str]) -> bool:
    """Whether it was measured on another model than the backend, or one of its partners, now serves."""
    return bool(_outdated(row, backend, models))


def staleness(profile: Profile, models: Mapping[str, str]) -> Staleness | None:
    """`models` is what each backend of the namespace now serves."""
    spec = profile.spec
    stale = {at: old for at, row in enumerate(spec.skills) if (old := _outdated(row, spec.backend, models))}
    options = {at: old for at, row in enumerate(spec.options) if (old := _outdated_usage(row, models))}
    if not (stale or options):
        return None
    changes = dict.fromkeys(
        f'{"" if name == spec.backend else "partner "}{name} now serves "{models[name]}", not "{model}"'
        for old in (*stale.values(), *options.values())
        for _, name, model in old
    )
    message = (
        f"{', and '.join(changes)}, so plans leave out {len(stale) + len(options)} of the Profile's "
        f"{len(spec.skills) + len(spec.options)} rows; "
        f"measure again with `shunter {'profile' if stale else 'optimize'}`"
    )
    section, (first, old) = "skills" if stale else "options", min((stale or options).items())
    rows = tuple(spec.skills[at] for at in stale)
    return Staleness(profile.name, spec.backend, rows, ("spec", section, first, *old[0][0]), message)


def current(profile: Profile, models: Mapping[str, str]) -> Profile:
    """The Profile less its stale rows; and less its speed, if no row is left."""
    spec = profile.spec
    rows = [row for row in spec.skills if not is_stale(row, spec.backend, models)]
    options = [row for row in spec.options if not _outdated_usage(row, models)]
    if (len(rows), len(options)) == (len(spec.skills), len(spec.options)):
        return profile
    changes: dict[str, object] = {"skills": rows, "speed": spec.speed if rows or not spec.skills else None}
    changes |= {"options": options} if spec.options else {}
    return profile.model_copy(update={"spec": spec.model_copy(update=changes)})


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
