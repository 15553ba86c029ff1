"""Changes to impacts and Profiles that recorded runs call for. Nothing here does I/O.

A plan expects a step to spoil `impact * (1 - accuracy)` of its runs. Where attributions contradict that, the
impact moves, as far as 1; only what is left over lowers the accuracy. A run with no verdict may have been
right or wrong, so it counts against whichever change is being weighed.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from shunter.planner.evidence import MIN_SAMPLES
from shunter.planner.shape import shape
from shunter.quality.attribution.recorded import trusted_step
from shunter.spec.formats.bundle import Bundle
from shunter.spec.formats.trajectory import Step, Trajectory
from shunter.spec.graph.build import build_graph
from shunter.spec.kinds.access import name_after
from shunter.spec.manifests.writing import as_yaml

Z = 1.96

Json = dict[str, Any]
Seen = tuple[Trajectory, Step]


@dataclass
class Proposal:
    profiles: list[Json] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)

    def as_yaml(self) -> str:
        return as_yaml(self.profiles, self.reasons)


def interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's, at 95%."""
    middle, spread = count + Z * Z / 2, Z * math.sqrt(count * (total - count) / total + Z * Z / 4)
    return (middle - spread) / (total + Z * Z), (middle + spread) / (total + Z * Z)


def propose(bundle: Bundle, runs: Sequence[Trajectory]) -> Proposal:
    """`runs` are of the bundle's workflow."""
    graph, proposal = build_graph(bundle.workflow, as_written=False), Proposal()
    impacts = {place.name: place.impact for place in shape(graph, list(graph.outputs))}
    seen: dict[str, list[Seen]] = defaultdict(list)
    for run in runs:
        if not run.error_code or trusted_step(run):  # an outage says nothing of any answer
            for step in run.steps:
                seen[step.name].append((run, step))
    steps, answers = [], list[Seen]()
    for spec in bundle.workflow.steps:
        if "__" in spec.name:  # it belongs to another workflow
            continue
        own = [pair for pair in seen[spec.name] if _is_one_answer(bundle, *pair)]
        answers += own
        if change := _impact(bundle, spec.name, impacts.get(spec.name, 1.0), own, proposal.reasons):
            steps.append(change)
        if spec.when and (
            change := _probability(spec.name, spec.probability, seen[spec.name], proposal.reasons)
        ):
            steps.append(change)
    specs: dict[str, Json] = defaultdict(dict)
    for backend, row in _accuracies(bundle, answers, proposal.reasons):
        specs[backend].setdefault("skills", []).append(row)
    if steps and bundle.workflow.backends:
        specs[bundle.workflow.backends[0]]["steps"] = [{"workflow": bundle.name} | step for step in steps]
        proposal.reasons.append(
            "An `impact` or `probability` written on a step overrides these: edit it there."
        )
    for backend, spec_json in sorted(specs.items()):
        metadata = {"name": name_after(bundle.name, backend)[:240].rstrip("-.") + "-observed"}
        head = {"apiVersion": "shunter.dev/v1alpha1", "kind": "Profile", "metadata": metadata}
        proposal.profiles.append(head | {"spec": {"backend": backend} | spec_json})
    return proposal


def _accuracy(bundle: Bundle, run: Trajectory, step: Step) -> float | None:
    menu = bundle.menus_in(run.plan_language).get(step.name, ())
    return next((option.accuracy for option in menu if option.key == step.option), None)


def _is_one_answer(bundle: Bundle, run: Trajectory, step: Step) -> bool:
    once = step.status == "succeeded" and step.attempts > 0 and not step.iterations
    return once and _accuracy(bundle, run, step) is not None


def _blamed(pairs: Sequence[Seen]) -> int:
    return sum(trusted_step(run) == step.name for run, step in pairs)


def _impact(bundle: Bundle, name: str, impact: float, pairs: list[Seen], reasons: list[str]) -> Json | None:
    if (total := len(pairs)) < MIN_SAMPLES:
        return None
    errors, blamed = fmean(1 - (_accuracy(bundle, *pair) or 0) for pair in pairs), _blamed(pairs)
    unknown = sum(trusted_step(run) is None if run.failure else run.feedback is None for run, _ in pairs)
    if errors and interval(blamed, total)[0] > impact * errors:
        found = blamed / total / errors
    elif errors and interval(blamed + unknown, total)[1] < impact * errors:
        found = (blamed + max(unknown, 1)) / total / errors  # never 0, which would stop it being planned for
    else:
        return None
    if (found := round(min(1.0, found), 3)) == round(impact, 3):
        return None
    reasons.append(
        f"Step {name} spoilt {blamed} of {total} runs, where the plan expects {total * impact * errors:.1f}: "
        f"impact {impact:.3g} -> {found:.3g}."
    )
    return {"step": name, "impact": found, "samples": total}


def _probability(name: str, assumed: float | None, pairs: list[Seen], reasons: list[str]) -> Json | None:
    decided = [
        step.status
        for _, step in pairs
        if step.status in ("succeeded", "failed", "skipped") and not step.given
    ]
    if (total := len(decided)) < MIN_SAMPLES:
        return None
    held, assumed = total - decided.count("skipped"), 1.0 if assumed is None else assumed
    low, high = interval(held, total)
    if low - 1e-9 <= assumed <= high + 1e-9:
        return None
    reasons.append(
        f"The condition of {name} held in {held} of {total} runs, where the plan expects {assumed:.0%}."
    )
    return {"step": name, "probability": round(max(held, 1) / total, 3), "samples": total}


def _accuracies(bundle: Bundle, answers: list[Seen], reasons: list[str]) -> Iterator[tuple[str, Json]]:
    """Only unverified rows, whose tokens are all one backend's."""
    groups: dict[tuple[str, str, str], list[Seen]] = defaultdict(list)
    models = {step.name: step.llm for step in bundle.workflow.steps if step.llm}
    for run, step in answers:
        if step.backend and step.skill and step.option == step.backend:
            own = (
                models[step.name].language_for(run.plan_language)
                if step.name in models
                else run.plan_language
            )
            groups[step.backend, step.skill, own or ""].append((run, step))
    for (backend, skill, language), pairs in sorted(groups.items()):
        total, blamed = len(pairs), _blamed(pairs)
        profiled = fmean(_accuracy(bundle, *pair) or 0 for pair in pairs)
        if total < MIN_SAMPLES or interval(blamed, total)[0] <= 1 - profiled:
            continue
        reasons.append(
            f"{blamed} of {backend}'s {total} answers at {skill} spoilt a run: accuracy {profiled:.3g} -> "
            f"{1 - blamed / total:.3g} at best. Remove any row for it with more samples, or that wins."
        )
        row: Json = {"skill": skill} | ({"language": language} if language else {})
        row |= {"accuracy": round(1 - blamed / total, 3), "samples": total}
        row["inputTokens"] = round(fmean(step.input_tokens / step.attempts for _, step in pairs), 1)
        row["outputTokens"] = round(fmean(step.output_tokens / step.attempts for _, step in pairs), 1)
        yield backend, row | {"model": bundle.backends[backend].edition}
