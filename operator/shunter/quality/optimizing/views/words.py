"""What every view says, as plain text. Nothing here reads a step's examples."""

from collections.abc import Iterator

from shunter.quality.optimizing.report import Report, StepReport
from shunter.runtime.terminal import number

HEADINGS = ("step", "calls", "from", "to", "differs", "bound", "self", "cost now", "then", "saving")
KEY = (
    '"differs" is the share of sampled answers that differed from the reference\'s, and "bound" is the most '
    'that it can be at that confidence. "self" is how often the reference differs when it is asked twice.'
)

_PERIODS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{round(100 * share, 1) + 0:g}%".replace("-0%", "0%")


def title(step: StepReport) -> str:
    return f"{step.workflow}/{step.name}"


def moves(step: StepReport) -> bool:
    return step.to != step.before


def headline(report: Report) -> str:
    moved, steps = sum(map(moves, report.steps)), counted(len(report.steps), "step")
    if not moved:
        return f"No change is proposed for the {steps} found."
    change = f"{percent(abs(report.saving))} {'less' if report.saving >= 0 else 'more'}"
    return f"Moving {moved} of {steps} would cost {change}."


def promise(report: Report) -> str:
    own = any(step.max_disagreement not in (None, report.max_disagreement) for step in report.steps)
    return (
        f"A step moves only if its answers differ on at most {number(100 * report.max_disagreement, '%')} "
        f"of calls, shown with {100 * report.confidence:g}% confidence"
    ) + (", or as its own promise says." if own else ".")


def row(step: StepReport) -> list[str]:
    """Under HEADINGS. The reference has no figures against itself but `self`."""
    found, on_reference = step.disagreement, step.to == step.reference
    measured = not on_reference and step.tested_on > 0
    return [
        title(step),
        str(step.calls),
        step.before,
        step.description if moves(step) else "stays",
        percent(found.estimate if measured else None),
        percent(found.upper if measured else None),
        percent(found.itself),
        number(step.cost_now),
        number(step.cost_then),
        percent(step.saving),
    ]


def step_notes(step: StepReport) -> Iterator[str]:
    cheaper = [one for one in step.options if one.cost < 1 and one.description != step.reference]
    if step.to == step.reference and (best := min(cheaper, key=lambda one: one.upper, default=None)):
        yield (
            f"The closest cheaper option was {best.description}: {percent(best.estimate)} of its answers "
            f"differed, with a bound of {percent(best.upper)}."
        )
    yield from step.notes
    for cause, calls in step.skipped.items():
        yield f"Skipped {counted(calls, 'call')}: {cause}."


def totals(report: Report) -> Iterator[str]:
    yield (
        f"The recorded traffic, {counted(report.runs, 'run')} over {_period(report.seconds)}, cost "
        f"{number(report.cost_now)}. Fully rolled out, it would cost {number(report.cost_then)}."
    )
    if report.audit_cost:
        net = report.cost_now - report.cost_then - report.audit_cost
        left = f"which leaves a saving of {percent(net / report.cost_now)}" if net > 0 else "so none is saved"
        yield f"The live audit would add about {number(report.audit_cost)}, {left}."
    resumed = f", and reused {counted(report.resumed_calls, 'answer')}" if report.resumed_calls else ""
    measuring = f"Measuring cost {number(report.spent)} in {counted(report.calls, 'call')}{resumed}."
    if report.pays_back_after_runs is not None:
        wait = report.pays_back_after_seconds
        measuring += f" That is paid back after {counted(report.pays_back_after_runs, 'run')} on the new plan"
        measuring += f", or {_period(wait)} at the recorded rate." if wait else "."
    yield measuring


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _period(seconds: float) -> str:
    unit, length = next((one for one in _PERIODS if seconds >= 2 * one[1]), _PERIODS[-1])
    return f"{number(float(f'{seconds / length:.2g}'))} {unit}"
