"""Pure: a bundle that cannot be compiled again, held to what its namespace may use now.

Like a rollback it needs no solver, so it works while a workflow is suspended, pinned or has a bad edit. Only
endpoints change. To a router a withdrawn backend is down, so the plans compiled for its outage take over,
within the objective; and the change is undone if the backend comes back.
"""

from shunter.planner.staleness import first_measured
from shunter.planner.view import View
from shunter.spec.formats.bundle import Bundle, Endpoint


def held_to(bundle: Bundle, view: View, now: float | None = None, *, follow_own: bool = False) -> Bundle:
    """An owner's edits always apply. Those of the namespace's own backends wait, unless `follow_own`.

    `now` is what the age of its figures is counted from.
    """
    has_floor = bool(bundle.workflow.objective.min_quality)
    oldest = view.served(now).oldest if has_floor else {}
    backends = {}
    for name, old in bundle.backends.items():
        today = view.endpoints.get(view.canonical(name))
        new = today if today and (follow_own or old.granted or old.withdrawn) else old
        if not view.may_use(name) or (not new.granted and view.reservations.refuse(new.url, view.namespace)):
            new = Endpoint(url="", model=old.model, revision=old.revision, withdrawn=True)
        planned_for, served = old.planned_for or old.edition, (today or old).edition
        outdated = has_floor and planned_for != served
        figures = {
            "planned_for": planned_for if outdated else None,
            "measured_at": old.measured_at,
            "figures_expired": name in oldest and _is_older(bundle, name, view, oldest[name]),
        }
        backends[name] = new.model_copy(update=figures)
    return bundle if backends == bundle.backends else bundle.model_copy(update={"backends": backends})


def _is_older(bundle: Bundle, backend: str, view: View, oldest: float) -> bool:
    """A plan from before `maxProfileAge` was set has no date, and is judged by today's Profiles."""
    profiles = (one for one in view.profiles if view.canonical(one.spec.backend) == view.canonical(backend))
    date = bundle.backends[backend].measured_at or first_measured(bundle.workflow, profiles)
    return date is not None and date < oldest
