"""Pure: the `Available` condition of a ModelBackend.

It is apart from `Ready`, which says only that the object is valid: a deployment that waits for `Ready` must
not hang on a model that takes minutes to load, or that sleeps on purpose.
"""

from shunter.controller.monitoring.readers import Reading
from shunter.controller.monitoring.refusals import Refusals
from shunter.controller.status import Finding
from shunter.controller.survey import Survey
from shunter.spec.kinds.status import Reason


def availability(survey: Survey, reading: Reading | None, refusals: Refusals, now: float) -> Finding | None:
    """None while nothing shows whether it can take calls. It names nothing of another tenant's."""
    workload, place = (None, None) if survey.error else (survey.workload, survey.place)
    if workload and workload.replicas.desired == 0:
        reason, message = Reason.SCALED_TO_ZERO, "it has no replica, and demand from a router wakes it"
    elif workload and not workload.replicas.ready:
        reason, message = Reason.NO_READY_REPLICA, "no replica of its workload is ready"
    elif place and not place.servers:
        reason, message = (
            Reason.NO_READY_REPLICA,
            "the Service in its URL is missing or has no ready endpoint",
        )
    elif refusal := refusals.message(now):
        reason, message = Reason.CALLS_REFUSED, refusal
    elif refusals.ejected(now):
        reason, message = Reason.CALLS_FAILING, "routers report that its calls fail, and avoid it"
    elif workload or (place and place.ready_pods) or (reading and reading.sample):
        reason, message = Reason.SERVING, "a replica is ready, and no router reports that its calls fail"
    else:
        return None
    return Finding("Available", reason is Reason.SERVING, reason, message)
