"""One run of one case to its grade. The structural and executable layers give the score."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shunter.comparison.grading import parsed
from shunter.engine.detector import Detector, text_in
from shunter.quality.evaluation.checks import Check, Mark, checks_for
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.labels import Labels
from shunter.quality.evaluation.marking import mark
from shunter.quality.evaluation.results import CaseResult, CheckResult, LanguageResult, StepResult
from shunter.quality.evaluation.suite import Case
from shunter.spec.graph.graph import Graph
from shunter.spec.graph.templates import Scope


@dataclass(frozen=True)
class CaseRun:
    """What a run gave. Its fields are part of the resume file's format."""

    reply: Mapping[str, Any]  # as the runs route answers
    values: Mapping[str, Any] = field(default_factory=dict)  # of the steps, where they can be seen

    @property
    def outputs(self) -> Mapping[str, Any]:
        return self.reply.get("outputs") or {}


class Grader:
    def __init__(self, graph: Graph, detector: Detector | None) -> None:
        self._graph, self._detector, self._labels = graph, detector, Labels(graph)

    def grade(self, case: Case, outcome: CaseRun) -> CaseResult:
        """It blocks while tests run."""
        example, reply, outputs = case.example, outcome.reply, self._graph.outputs
        checks = [c for c in (*checks_for(example.expected), *example.checks) if c.layer != "semantic"]
        marked = [(check, found) for check in checks if (found := self._mark(check, case, outcome))]
        # Users see outputs. Checks of steps only say where a run went wrong, unless there are no others.
        on_outputs = any(check.subject in outputs for check in checks)
        counted = [pair for pair in marked if pair[0].subject in outputs or not on_outputs]
        error = reply.get("error") or {}
        return CaseResult(
            id=case.id,
            item=case.item,
            workflow=case.workflow,
            domain=example.domain,
            language=example.language,
            languages=dict(example.languages),
            file=example.file,
            line=example.line,
            run=reply.get("id"),
            plan_language=reply.get("planLanguage"),
            score=0.0 if error else _weighted(counted),
            error_code=error.get("code"),
            error=error.get("message"),
            outputs=dict(outcome.outputs),
            checks=[
                CheckResult(
                    of=check.of,
                    kind=check.kind,
                    layer=check.layer,
                    weight=check.weight,
                    score=found.score,
                    why=found.why,
                    ambiguous=list(found.ambiguous),
                    counted=check.subject in outputs or not on_outputs,
                )
                for check, found in marked
            ],
            unseen=[] if error else sorted({c.of for c in checks} - {c.of for c, _ in marked}),
            steps=list(self._steps(reply.get("steps", ()), marked)),
            consistency=list(self._consistency(case, outcome)),
            cost=reply.get("cost", 0),
        )

    def by_step(self, answers: Mapping[str, Any]) -> dict[str, Any]:
        """Those of them that are a model step's own, from answers by output or step."""
        nodes, outputs, plain = self._graph.nodes, self._graph.outputs, self._labels.plain_sources
        steps = {plain.get(name) if name in outputs else name: value for name, value in answers.items()}
        return {
            name: parsed(value) if (schema := nodes[name].schema) and schema.violation(value) else value
            for name, value in steps.items()
            if name and nodes[name].step.llm
        }

    def value_of(self, subject: str, outcome: CaseRun) -> Any:
        """Raises LookupError if the run did not show it."""
        if subject in outcome.outputs:
            return outcome.outputs[subject]
        if subject in self._graph.outputs:  # the run failed, but perhaps after the step that it repeats
            subject = self._labels.plain_sources[subject]
        return outcome.values[subject]

    def _mark(self, check: Check, case: Case, outcome: CaseRun) -> Mark | None:
        try:
            value = self.value_of(check.subject, outcome)
        except LookupError:
            return None
        if check.subject not in outcome.outputs and _was_not_asked_for(check, outcome):
            return None
        found, example = mark(check, value, case.example), case.example
        if (
            found.score < 1
            and check.kind == "equals"
            and self._compares_equal(check.subject, example, outcome)
        ):
            return Mark(1)
        return found

    def _compares_equal(self, subject: str, example: Example, outcome: CaseRun) -> bool:
        """As when profiling, a label may be just the part of an answer that its step compares."""
        node = self._graph.nodes.get(self._labels.owners.get(subject, ""))
        if not (node and node.parts.get("compare") and subject in example.expected):
            return False
        plain = self._labels.plain_sources
        values = {plain[name]: v for name, v in outcome.outputs.items() if name in plain} | dict(
            outcome.values
        )
        scope = Scope(example.inputs, {name: {"output": value} for name, value in values.items()})
        alone = replace(example, expected={subject: example.expected[subject]}, checks=(), prose=())
        return node.step.name in values and self._labels.accept(node, scope, values[node.step.name], alone)

    def _steps(
        self, entries: Sequence[Mapping[str, Any]], marked: Sequence[tuple[Check, Mark]]
    ) -> Iterable[StepResult]:
        """In the order in which they can run. A tool that nothing checks is right if it answered."""
        ran, owners = {entry["name"]: entry for entry in entries}, self._labels.owners
        for name in (name for name in self._graph.nodes if name in ran):
            own = [pair for pair in marked if owners.get(pair[0].subject, pair[0].subject) == name]
            status, score = ran[name]["status"], _weighted(own)
            if status == "failed" or (
                status == "succeeded" and not own and self._graph.nodes[name].step.call
            ):
                score = float(status == "succeeded")
            yield StepResult(name=name, score=score, backend=ran[name].get("backend"))

    def _consistency(self, case: Case, outcome: CaseRun) -> Iterable[LanguageResult]:
        wanted, prose = case.example.language_of("output"), case.example.prose
        for name, value in outcome.outputs.items():
            if self._detector and wanted and (name in prose if prose is not None else text_in(value)):
                verdict = self._detector.is_in(text := text_in(value), wanted)
                found = self._detector.identify(text) if verdict is False else None
                yield LanguageResult(output=name, wanted=wanted, right=verdict, found=found)


def _weighted(marked: Sequence[tuple[Check, Mark]]) -> float | None:
    total = sum(check.weight for check, _ in marked)
    return round(sum(check.weight * found.score for check, found in marked) / total, 9) if marked else None


def _was_not_asked_for(check: Check, outcome: CaseRun) -> bool:
    """A model is asked only for the fields that something reads."""
    entry: Mapping[str, Any] = next((s for s in outcome.reply["steps"] if s["name"] == check.subject), {})
    return bool(entry.get("fields")) and not set(check.of.split(".")[1:2]) & set(entry["fields"])
