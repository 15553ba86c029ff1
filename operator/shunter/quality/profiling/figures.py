"""Measurements to Profiles."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean, median
from typing import Any

from shunter.quality.profiling.calls import Reply
from shunter.quality.profiling.profiler import Measurements, pooled
from shunter.quality.profiling.skills import Case, Skill, accuracy, trials_of
from shunter.quality.profiling.trials import Choice, Trial
from shunter.spec.formats.bundle import digest
from shunter.spec.kinds.access import name_after
from shunter.spec.kinds.base import API_VERSION
from shunter.spec.kinds.language import lookup_order
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.profile import Profile

POOLED = "suite"  # in place of a workflow's name, for figures from several
_LONGEST_NAME = 253


def manifests(
    parts: Sequence[Measurements], replies: Mapping[str, Mapping[str, Reply]]
) -> list[dict[str, Any]]:
    """One for each backend that has figures. The first also holds those of the steps."""
    subject, documents = POOLED if parts[1:] else parts[0].sources.workflow.name, list[dict[str, Any]]()
    models, skills = models_of(parts), pooled(parts)
    dates = [reply.date for own in replies.values() for reply in own.values()]
    steps = [row for part in parts for row in _step_rows(part, min(dates))] if dates else []
    for backend in models:
        spec = {
            "backend": backend,
            "speed": speed(replies.get(backend, {}).values()),
            "skills": [row for skill in skills for row in _skill_rows(models, skill, backend)],
            "steps": [] if documents else steps,
        }
        if spec["skills"] or spec["steps"]:
            metadata = {"name": _name(subject, backend)}
            head = {"apiVersion": API_VERSION, "kind": Profile.kind, "metadata": metadata}
            documents.append(head | {"spec": {key: value for key, value in spec.items() if value}})
    return documents


def models_of(parts: Sequence[Measurements]) -> dict[str, str]:
    return {name: spec.edition for part in parts for name, spec in part.sources.backends.items()}


def profiles(documents: Iterable[dict[str, Any]]) -> list[Profile]:
    return [parse_resource(Profile, document) for document in documents]


def speed(replies: Iterable[Reply]) -> dict[str, float] | None:
    """Medians, since a server's first call is often slow. With it, the planner's formula gives the times."""
    timed = [(reply, reply.seconds) for reply in replies if reply.seconds and reply.output_tokens]
    if not timed:
        return None
    pace = median((seconds - reply.first_token_seconds) / reply.output_tokens for reply, seconds in timed)
    first = median(reply.first_token_seconds for reply, _ in timed)
    rate = min(max(1 / max(pace, 1e-9), 0.001), 1e6)
    return {"firstTokenSeconds": round(min(first, 3600), 3), "tokensPerSecond": float(f"{rate:.3g}")}


def _name(workflow: str, backend: str) -> str:
    name = name_after(workflow, backend)
    return name if len(name) <= _LONGEST_NAME else f"profile-{digest(name)}"


def _skill_rows(models: Mapping[str, str], skill: Skill, backend: str) -> Iterator[dict[str, Any]]:
    choices = [c for c in skill.choices() if c.backend == backend and c not in skill.dropped]
    tags = {tag for case in skill.cases for tag in lookup_order(case.language) if tag}
    seen = set()
    for language in [None, *sorted(tags)]:
        cases = [case for case in skill.cases if language in lookup_order(case.language)]
        unlabelled = [case for case in skill.unlabelled if language in lookup_order(case.language)]
        # A request for pt-BR falls back to pt, so a row for the same cases would add nothing.
        if (same := (language and language.partition("-")[0], *map(id, cases))) in seen:
            continue
        seen.add(same)
        for choice in sorted(choices, key=lambda choice: (choice.verifier != "none", choice.verifier)):
            if trials := trials_of(cases, choice):
                right = round(accuracy(choice, cases, unlabelled), 4)
                row = {"skill": skill.name, "language": language} | _figures(choice, trials, right, models)
                row["reference"] = skill.reference and models[skill.reference]
                row["afterFailure"] = list(_after_failure(choice, cases, models))
                yield {key: value for key, value in row.items() if value not in (None, [])}


def _after_failure(
    choice: Choice, cases: Sequence[Case], models: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    for failed, model in models.items() if choice.verifier == "none" else ():
        pair = choice.backend, failed
        if outcomes := [case.retrials[pair] for case in cases if pair in case.retrials]:
            yield {"backend": failed, "model": model, "accuracy": _share(outcomes), "samples": len(outcomes)}


def _figures(
    choice: Choice, trials: Sequence[Trial], right: float, models: Mapping[str, str]
) -> dict[str, Any]:
    """Tokens are for one turn of a `repeat`, since the planner multiplies them by the turns."""
    turns = sum(trial.turns for trial in trials) or 1

    def tokens(backend: str) -> dict[str, float]:
        spent = [spending for trial in trials if (spending := trial.bill.spending.get(backend))]
        return {
            "inputTokens": round(sum(entry.input_tokens for entry in spent) / turns, 1),
            "outputTokens": round(sum(entry.output_tokens for entry in spent) / turns, 1),
        }

    escalates = choice.verifier not in ("none", "vote", "refine")
    return {
        "verifier": None if choice.verifier == "none" else choice.verifier,
        "accuracy": right,
        "samples": len(trials),
        **tokens(choice.backend),
        "partners": [
            {"backend": name, "model": models[name], **({} if name == choice.backend else tokens(name))}
            for name in choice.partners
        ],
        "escalationRate": round(sum(trial.escalations for trial in trials) / turns, 4) if escalates else None,
        "model": models[choice.backend],
        "measuredAt": min((date for trial in trials for date in trial.dates), default=None),
    }


def _step_rows(found: Measurements, date: str) -> Iterator[dict[str, Any]]:
    """Impact and probability have a row each, since they rest on different samples."""
    for step in found.graph.nodes:
        held = [trace.held[step] for trace in found.traces if step in trace.held]
        for figure, outcomes in (("impact", found.impacts.get(step)), ("probability", held)):
            if outcomes:
                row = {"workflow": found.sources.workflow.name, "step": step, figure: _share(outcomes)}
                yield row | {"samples": len(outcomes), "measuredAt": date}


def _share(outcomes: Iterable[bool]) -> float:
    return round(fmean(outcomes), 4)
