"""Whether a workflow's simulated runs met its objective.

Calls vary in length, so some runs are late on any fleet. A fleet answers only for what it adds to those.
"""

from shunter.simulation.summary import Service
from shunter.spec.kinds.workflow import Objective

MISSED_TOLERANCE = 0.02  # of runs, late or refused
QUALITY_TOLERANCE = 0.005
MOST_DELAY_SECONDS = 60.0  # added to p95 with no deadline, or a queue that only grows would pass
MOST_MISSED = 0.1  # with no queue at all; past this, the deadline is at fault


def missed(service: Service) -> float:
    return (service.late + service.refused) / service.runs


def breaches(objective: Objective, service: Service, unqueued: Service) -> list[str]:
    """`unqueued` is how the same runs fare with no queue, at the speed of a full batch."""
    found = []
    if missed(service) > (most := missed(unqueued) + MISSED_TOLERANCE):
        found.append(f"{missed(service):.1%} of runs are late or refused, and {most:.1%} may be")
    took, most = service.p95_seconds or 0.0, MOST_DELAY_SECONDS + (unqueued.p95_seconds or 0.0)
    if objective.deadline is None and took > most:
        found.append(f"its p95 is {took:.1f} s, and with no deadline may be {most:.1f} s")
    lost, allowed = service.quality_given_up or 0.0, (objective.max_quality_loss or 0.0) + QUALITY_TOLERANCE
    if lost > allowed:
        found.append(f"it gives up {lost:.3f} of quality, and may give up {allowed:.3f}")
    floor = min(objective.min_quality or 0.0, unqueued.quality or 0.0) - QUALITY_TOLERANCE
    if service.quality is not None and service.quality < floor:
        found.append(f"its quality of {service.quality:.3f} is under minQuality")
    return found
