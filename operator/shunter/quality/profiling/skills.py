"""The questions of one skill, and each option's answers to them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from shunter.engine.model_step import model_request
from shunter.quality.evaluation.labels import Labels, agree
from shunter.quality.profiling.trace import Trace
from shunter.quality.profiling.trials import Choice, Trial
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.graph import Graph, Node


@dataclass(eq=False)
class Case:
    """One step in one example."""

    node: Node
    trace: Trace
    labelled: bool
    trials: dict[Choice, Trial] = field(default_factory=dict)

    @property
    def language(self) -> str | None:
        assert self.node.step.llm is not None
        return self.node.step.llm.language_for(self.trace.example.language)

    def grade(self, choice: Choice, trial: Trial, labels: Labels) -> None:
        node, trace = self.node, self.trace
        if trial.answer and self.labelled:
            trial.right = labels.accept(node, trace.scope, trial.answer.value, trace.example)
        elif trial.answer:
            ours, theirs = trial.answer.value, trace.said[node.step.name]
            trial.right = ours == theirs or agree(node, trace.scope, ours, theirs, trace.example.language)
        self.trials[choice] = trial


@dataclass
class Skill:
    """Its figures rest on labels alone or on the reference alone, since the two do not measure the same."""

    name: str
    steps: list[str]
    reference: str | None  # the backend whose answers stand in for labels
    cases: list[Case] = field(default_factory=list)
    dropped: dict[Choice, str] = field(default_factory=dict)  # with the reason
    repeats: int = 0  # questions that had been put already
    _seen: set[str] = field(default_factory=set)

    def admit(self, graph: Graph, trace: Trace, labels: Labels) -> list[Case]:
        """The trace's new cases. The same question again is not another sample."""
        fresh = []
        for name in (name for name in self.steps if name in trace.asked):
            node = graph.nodes[name]
            if not (name in trace.said if self.reference else labels.grades(name, trace.example)):
                continue
            assert node.step.llm is not None
            case = Case(node, trace, self.reference is None)
            key = digest([model_request(node, node.step.llm, trace.scope), case.language])
            self.repeats += key in self._seen
            if key not in self._seen:
                self._seen.add(key)
                fresh.append(case)
        self.cases += fresh
        return fresh

    def choices(self) -> list[Choice]:
        return list(dict.fromkeys(choice for case in self.cases for choice in case.trials))


def trials_of(cases: Iterable[Case], choice: Choice) -> list[Trial]:
    return [case.trials[choice] for case in cases if choice in case.trials]


def batches(cases: Sequence[Case], size: int) -> Iterator[Sequence[Case]]:
    return (cases[at : at + size] for at in range(0, len(cases), size))
