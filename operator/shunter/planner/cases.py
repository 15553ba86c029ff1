"""The cases that a workflow is planned for: all outputs together and each alone, in each language."""

from collections.abc import Mapping, Sequence

from shunter.planner.alternatives import choose_alternatives
from shunter.planner.case import Case
from shunter.planner.evidence import Evidence
from shunter.planner.options import Field, field_for
from shunter.planner.promised import promised_field
from shunter.planner.shape import shape
from shunter.spec.graph.graph import Graph
from shunter.spec.graph.narrow import cut
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.problems import Problem, SpecError
from shunter.spec.kinds.profile import OptionFigures
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.step import Step


def cases_for(
    graph: Graph,
    backends: Mapping[str, ModelBackendSpec],
    evidence: Evidence,
    measured: Sequence[OptionFigures] = (),
) -> tuple[Case, ...]:
    """The first is all outputs in no particular language. A language that changes nothing gets no case."""
    skills = {step.llm.skill for step in (*graph.spec.steps, *graph.spec.templates) if step.llm}
    languages = [None, *evidence.languages(backends, skills)]
    fields = {language: _fields(graph, backends, evidence, measured, language) for language in languages}
    menus = {language: {name: field.menu for name, field in own.items()} for language, own in fields.items()}
    cases = []
    for outputs in dict.fromkeys([tuple(graph.outputs), *((name,) for name in graph.outputs)]):
        relevant = (graph.behind(outputs) | graph.templates.keys()) & fields[None].keys()
        shapes = {}
        for language in languages:
            if language is not None and all(
                fields[language][name] == fields[None][name] for name in relevant
            ):
                continue
            alternatives = choose_alternatives(graph, outputs, menus[language])
            narrowed = cut(graph, alternatives)
            if (key := tuple(alternatives.items())) not in shapes:
                shapes[key] = tuple(shape(narrowed, outputs))
            names = {place.name for place in shapes[key]}
            own = {name: field for name, field in fields[language].items() if name in names}
            cases.append(Case(narrowed, outputs, language, shapes[key], own, alternatives, fields[language]))
    return tuple(cases)


def _fields(
    graph: Graph,
    backends: Mapping[str, ModelBackendSpec],
    evidence: Evidence,
    measured: Sequence[OptionFigures],
    language: str | None,
) -> dict[str, Field]:
    fields = {}
    # With a floor under quality, not even an outage may move a step to a backend that nobody has measured.
    standby = not graph.spec.objective.min_quality
    sections: dict[str, Sequence[Step]] = {"steps": graph.spec.steps, "templates": graph.spec.templates}
    for section, at, step in ((key, *pair) for key, steps in sections.items() for pair in enumerate(steps)):
        if step.llm:
            field = field_for(step, step.llm, backends, evidence, language, standby=standby)
            if step.llm.promise:
                rows = [row for row in measured if row.step == step.name]
                field = promised_field(field, step.llm, rows, backends, evidence, graph.spec.objective)
            fields[step.name] = field
            if not field.allowed:
                reasons = "; ".join(f"{backend}: {reason}" for backend, reason in field.ruled_out.items())
                where = f" in {language}" if language else ""
                message = f'no backend can run step "{step.name}"{where} ({reasons})'
                raise SpecError(Reason.INFEASIBLE, [Problem(("spec", section, at), message)])
    return fields
