"""Pure: a bundle that cannot be compiled again, held to what its namespace may use now.

Like a rollback it needs no solver, so it works while a workflow is suspended, pinned or has a bad edit. Only
endpoints change. To a router a withdrawn backend is down, so the plans compiled for its outage take over,
within the objective; and the change is undone if the backend comes back.
"""

from shunter.planner.view import View
from shunter.spec.formats.bundle import Bundle, Endpoint


def held_to(bundle: Bundle, view: View, *, follow_own: bool = False) -> Bundle:
    """An owner's edits always apply. Those of the namespace's own backends wait, unless `follow_own`."""
    has_floor = bool(bundle.workflow.objective.min_quality)
    backends = {}
    for name, old in bundle.backends.items():
        now = view.endpoints.get(view.canonical(name))
        new = now if now and (follow_own or old.granted or old.withdrawn) else old
        if not view.may_use(name) or (not new.granted and view.reservations.refuse(new.url, view.namespace)):
            new = Endpoint(url="", model=old.model, revision=old.revision, withdrawn=True)
        planned_for, served = old.planned_for or old.edition, (now or old).edition
        outdated = has_floor and planned_for != served
        backends[name] = new.model_copy(update={"planned_for": planned_for if outdated else None})
    return bundle if backends == bundle.backends else bundle.model_copy(update={"backends": backends})
