"""One run from the parts that several routers saw of it."""

from collections.abc import Sequence

from shunter.spec.formats.trajectory import UNTAGGED, Step, Trajectory

MAX_PARTS = 32

_SUMMED = ("seconds", "attempts", "iterations", "input_tokens", "output_tokens", "cost")


def updated(parts: Sequence[Trajectory], new: Trajectory) -> list[Trajectory] | None:
    """None if `new` adds nothing, or may not join them."""
    same = [part for part in parts if part.part == new.part]
    if any(part.sequence >= new.sequence for part in same):
        return None
    if not same and not (new.by_application and parts[0].by_application):
        return None
    if same:  # a router sends each call's content once
        known = {step.name: step.content for step in same[0].steps}
        steps = [
            step.model_copy(update={"content": step.content or known.get(step.name)}) for step in new.steps
        ]
        new = new.model_copy(update={"steps": steps})
    others = [part for part in parts if part.part != new.part]
    return sorted([*others, new], key=lambda part: (part.started_at, part.part or ""))[-MAX_PARTS:]


def joined(parts: Sequence[Trajectory]) -> Trajectory:
    """`parts` are in the order in which they began. The run is that of the first to name a workflow."""
    first = next((part for part in parts if part.workflow != UNTAGGED), parts[0])
    began, steps = parts[0].started_at, dict[str, Step]()
    untagged = _in_turn(
        [part for part in parts if part.workflow == UNTAGGED], began, alone=first.workflow == UNTAGGED
    )
    for part in parts:
        for step in () if part.workflow == UNTAGGED else part.steps:
            name = step.name if part.workflow == first.workflow else f"{part.workflow}/{step.name}"
            if step.start_seconds is None:
                steps.setdefault(name, step.model_copy(update={"name": name}))
                continue
            start = step.start_seconds + part.started_at - began
            update: dict[str, object] = {"name": name, "start_seconds": start}
            if (before := steps.get(name)) and before.start_seconds is not None:
                update |= {field: getattr(before, field) + getattr(step, field) for field in _SUMMED}
                update["start_seconds"] = min(start, before.start_seconds)
            steps[name] = step.model_copy(update=update)
    steps |= {step.name: step for step in untagged}
    failed = next((step for step in steps.values() if step.status == "failed"), None)
    return first.model_copy(
        update={
            "steps": list(steps.values()),
            "status": "failed" if failed else "succeeded",
            "error_code": failed and failed.error_code,
            "started_at": began,
            "seconds": max(part.started_at + part.seconds for part in parts) - began,
            "would_stop": next((part.would_stop for part in parts if part.would_stop), None),
            "content": next((part.content for part in (first, *parts) if part.content), None),
            "cost": sum(part.cost for part in parts),
            "sequence": min(sum(part.sequence for part in parts), 2**62),
        }
    )


def _in_turn(parts: Sequence[Trajectory], began: float, *, alone: bool) -> list[Step]:
    """Each router numbers its untagged steps from 1, so they are numbered afresh, as they began."""
    timed, steps = list[tuple[float, Step]](), list[Step]()
    for part in parts:
        reached = part.started_at - began  # within a part, the router's order stands
        for step in part.steps:
            if step.start_seconds is not None:
                start = step.start_seconds + part.started_at - began
                step, reached = step.model_copy(update={"start_seconds": start}), max(reached, start)
            timed.append((reached, step))
    for number, (_, step) in enumerate(sorted(timed, key=lambda pair: pair[0]), 1):
        name = f"{step.name.rpartition('_')[0]}_{number}"
        update = {
            "name": name if alone else f"{UNTAGGED}/{name}",
            "agent": name if step.agent == step.name else step.agent,
            "reads": [before.name for before in steps[-1:]],
        }
        steps.append(step.model_copy(update=update))
    return steps
