"""Whether a bundle's figures can vouch for its `minQuality`."""

from shunter.spec.formats.bundle import Bundle

_LISTED = 5


def unverified_floor(bundle: Bundle) -> str | None:
    """Why they cannot: a plan with no load has a step with no figures, or with stale ones."""
    if not (floor := bundle.workflow.objective.min_quality):
        return None
    stale = {name for name, to in bundle.backends.items() if to.planned_for or to.figures_expired}
    lacking: dict[str, str] = {}
    for goal in bundle.goals:
        menus = bundle.menus_in(goal.language)
        for step, key in bundle.plans[goal.plans[0] or 0].steps.items():
            option = next(option for option in menus[step] if option.key == key)
            changed = (use.backend for use in option.uses if use.backend in stale)
            if backend := option.backend if option.accuracy is None else next(changed, None):
                lacking.setdefault(step, backend)
    if not lacking:
        return None
    named = ", ".join(f'"{step}" on {backend}' for step, backend in list(lacking.items())[:_LISTED])
    more = f" and {len(lacking) - _LISTED} more" if len(lacking) > _LISTED else ""
    return (
        f"minQuality {floor:g} cannot be vouched for, since the plan has no current figures for {named}{more}"
    )


def refuses_runs(bundle: Bundle) -> str | None:
    return unverified_floor(bundle) if bundle.workflow.objective.when_unverified == "Refuse" else None
