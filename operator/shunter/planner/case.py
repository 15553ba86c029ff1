"""One goal in one language: the link between a workflow's words and a Problem's numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from shunter.planner.options import Field, tidy
from shunter.planner.problem import Assignment, Axis, Problem, quality_of
from shunter.planner.shape import Place
from shunter.planner.tasks import Menus, pick_for, problem_for
from shunter.spec.formats.plans import Option, Plan
from shunter.spec.graph.graph import Graph

LIMIT_FIELDS = {Axis.LATENCY: "deadline", Axis.COST: "maxCost", Axis.LOSS: "minQuality"}


@dataclass(frozen=True)
class Case:
    graph: Graph
    outputs: tuple[str, ...]
    language: str | None
    places: tuple[Place, ...]
    fields: Mapping[str, Field]  # for each model step among `places`
    alternatives: Mapping[str, str]  # which `graph` has taken
    catalogue: Mapping[str, Field]  # for every model step and template of the workflow, in this language

    @property
    def label(self) -> str:
        outputs = "all outputs" if self.outputs[1:] else f'output "{self.outputs[0]}"'
        return outputs + (f" in {self.language}" if self.language else "")

    @property
    def unprofiled(self) -> bool:
        return any(field.unprofiled for field in self.fields.values())

    @property
    def references(self) -> list[str]:
        """The models that some step's figures are agreement with, for want of labels."""
        return sorted({one.reference for f in self.fields.values() for one in f.allowed if one.reference})

    @property
    def measure(self) -> str:
        """What a plan's `quality` is a figure of."""
        return "agreement" if self.references else "quality"

    @property
    def menus(self) -> Menus:
        return {name: field.menu for name, field in self.fields.items()}

    @cached_property
    def problem(self) -> Problem:
        return problem_for(self.graph, self.places, self.menus)

    @cached_property
    def evidenced_problem(self) -> Problem:
        """The problem with assumed figures at zero. Only if this one is infeasible is anything refused."""
        return problem_for(self.graph, self.places, self.menus, count_assumed=False)

    def options(self, keys: Mapping[str, str]) -> dict[str, Option]:
        """The options with these keys, allowed or not."""
        return {name: field.candidates[keys[name]].option for name, field in self.fields.items()}

    def assignment(self, keys: Mapping[str, str]) -> Assignment:
        options = self.options(keys)
        return {p.name: pick_for(p, options[p.name]) for p in self.places if p.name in options}

    def plan(self, keys: Mapping[str, str], *, cut_short: bool = False) -> Plan:
        predicted = self.problem.predict(self.assignment(keys))
        profiled = all(option.accuracy is not None for option in self.options(keys).values())
        return Plan(
            steps={name: keys[name] for name in self.fields},
            quality=tidy(quality_of(predicted[Axis.LOSS])) if profiled else None,
            latency_seconds=tidy(predicted[Axis.LATENCY]),
            cost=tidy(predicted[Axis.COST]),
            cut_short=cut_short,
        )
