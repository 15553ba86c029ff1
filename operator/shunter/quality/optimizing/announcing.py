"""Leaves a proposal's figures with the collector, for the page. Its examples and notes stay out."""

from shunter.quality.optimizing.report import Report, StepReport
from shunter.quality.router import Router, RouterError
from shunter.spec.formats.overview import PROPOSALS_PATH, Proposal, Proposals, ProposedStep


async def announce(report: Report, router: Router) -> Report:
    """A failure becomes a note, since the manifests are already written."""
    by_workflow = dict[str, list[StepReport]]()
    for step in report.steps:
        by_workflow.setdefault(step.workflow, []).append(step)
    proposals = [_proposal(name, steps, report.confidence) for name, steps in by_workflow.items()]
    try:
        await router.send("PUT", PROPOSALS_PATH, Proposals(proposals=proposals))
    except RouterError as error:
        note = f"The page will not show this proposal: {error}."
        return report.model_copy(update={"notes": [*report.notes, note]})
    return report


def _proposal(workflow: str, steps: list[StepReport], confidence: float) -> Proposal:
    now, then = sum(step.cost_now for step in steps), sum(step.cost_then for step in steps)
    proposed = [
        ProposedStep.model_validate(
            step.model_dump(include={"name", "before", "to", "saving", "more_runs"})
            | {"disagreement": step.disagreement.estimate, "upper": step.disagreement.upper}
        )
        for step in steps
    ]
    return Proposal(
        workflow=workflow, saving=1 - then / now if now else 0, confidence=confidence, steps=proposed
    )
