"""The questions of one skill, and each option's answers to them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from shunter.comparison.grading import matches
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.labels import Labels, agree
from shunter.quality.profiling.items import Item, measured
from shunter.quality.profiling.steps import first_request
from shunter.quality.profiling.trace import Trace
from shunter.quality.profiling.trials import Choice, Trial
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope


@dataclass(eq=False)
class Case:
    """One step in one example, or one item of it."""

    node: Node
    trace: Trace
    scope: Scope
    example: Example
    default: Choice
    labelled: bool
    # With no labels, an answer of the reference that no trial shares. Each is held against it, the
    # reference's own too, so that nothing is credited with matching itself.
    standard: Trial | None = None
    trials: dict[Choice, Trial] = field(default_factory=dict)
    retrials: dict[tuple[str, str], bool] = field(default_factory=dict)  # by backend, and the one that failed

    @property
    def language(self) -> str | None:
        assert self.node.step.llm is not None
        return self.node.step.llm.language_for(self.example.language)

    def accepts(self, trial: Trial, labels: Labels) -> bool:
        if self.standard:
            return self.alike(trial, self.standard)
        answer = trial.answer if self.labelled else None
        return answer is not None and labels.accept(self.node, self.scope, answer.value, self.example)

    def alike(self, one: Trial, other: Trial) -> bool:
        """Two that were stopped at a side effect are compared by the call that each would have made."""
        if one.unsent and other.unsent:
            return matches(one.unsent, other.unsent, self.example.language)
        if not (one.answer and other.answer):
            return False
        ours, theirs = one.answer.value, other.answer.value
        return ours == theirs or agree(self.node, self.scope, ours, theirs, self.example.language)

    def differs(self, choice: Choice) -> bool:
        """From the default backend."""
        return choice != self.default and not self.alike(self.trials[choice], self.trials[self.default])


@dataclass
class Skill:
    """Its `cases` all have labels, or none has, since accuracy and agreement do not measure the same."""

    name: str
    steps: list[str]
    reference: str | None  # the backend whose answers stand in for labels
    cases: list[Case] = field(default_factory=list)
    dropped: dict[Choice, str] = field(default_factory=dict)  # with the reason
    repeats: int = 0  # questions that had been put already
    unlabelled: list[Case] = field(default_factory=list)  # beside `cases` that have labels
    _seen: set[str] = field(default_factory=set)

    def fresh(
        self, graph: Graph, trace: Trace, labels: Labels, defaults: Mapping[str, str]
    ) -> Iterator[Case]:
        """The trace's new cases. The same question again is not another sample."""
        for name in (name for name in self.steps if name in trace.asked):
            node, whole = graph.nodes[name], Item(trace.scope, trace.example)
            for item in measured(trace.items[name], trace.example) if node.has_items else [whole]:
                labelled = self.reference is None and labels.grades(name, item.example)
                case = Case(node, trace, item.scope, item.example, Choice(defaults[name]), labelled)
                key = digest([first_request(node, item.scope), case.language, labelled])
                self.repeats += key in self._seen
                if key not in self._seen:
                    self._seen.add(key)
                    yield case

    def add(self, case: Case) -> None:
        (self.cases if case.labelled or self.reference else self.unlabelled).append(case)

    def choices(self) -> list[Choice]:
        return list(dict.fromkeys(choice for case in self.cases for choice in case.trials))


def trials_of(cases: Iterable[Case], choice: Choice) -> list[Trial]:
    return [case.trials[choice] for case in cases if choice in case.trials]


def accuracy(choice: Choice, cases: Sequence[Case], unlabelled: Sequence[Case]) -> float:
    """Where there is no label, the default backend is taken to do as it does where there is.

    An answer that differs from its then costs what one does among the labelled: the gap in accuracy, over
    the share that differ. If none of those differs, it is taken to be wrong.
    """
    right = [trial.right for trial in trials_of(cases, choice)]
    paired, more = (
        [c for c in some if {choice, c.default} <= c.trials.keys()] for some in (cases, unlabelled)
    )
    if not (paired and more):
        return fmean(right)
    base = fmean(case.trials[case.default].right for case in paired)
    gap = base - fmean(case.trials[choice].right for case in paired)
    rate = fmean(case.differs(choice) for case in paired)
    cost = gap / rate if rate else base
    estimate = min(max(base - cost * fmean(case.differs(choice) for case in more), 0.0), 1.0)
    return (sum(right) + estimate * len(more)) / (len(right) + len(more))


def batches(cases: Sequence[Case], size: int) -> Iterator[Sequence[Case]]:
    return (cases[at : at + size] for at in range(0, len(cases), size))
