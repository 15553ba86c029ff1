"""Workflows whose steps are ZeroEval questions, and runs of them with one seeded fault each.

A step's answer is its model's recorded one, joined to a digest of the values that its prompt passes on. So a
wrong answer spoils all that builds on it, through the prompts that the executor really renders, and a repair
mends only as much as the stronger model's own recorded answer is right.
"""

import hashlib
import json
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from benchmarks.zeroeval import Answer, Sheet, canonical
from shunter.models.call import CallRecord
from shunter.models.completion import Completion

MIN_STEPS, MAX_STEPS = 3, 12
ASIDE = 0.35  # the chance that a step is read only as background, so that its errors are harmless

Json = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    name: str
    task: str
    builds_on: Mapping[str, list[str]]  # by step, in order
    background: Mapping[str, list[str]]

    @property
    def last(self) -> str:
        return list(self.builds_on)[-1]

    @property
    def decisive(self) -> list[str]:
        found = {self.last}
        for step in reversed(list(self.builds_on)):
            found |= set(self.builds_on[step]) if step in found else set()
        return [step for step in self.builds_on if step in found]

    def spec(self, backends: list[str]) -> Json:
        def prompt(step: str) -> str:
            def values(names: list[str]) -> str:
                return "[" + ", ".join(f"steps.{name}.output" for name in names) + "]"

            parts = f"inputs.{step}", values(self.builds_on[step]), values(self.background[step])
            return "{{ [" + ", ".join(parts) + "] }}"

        return {
            "backends": backends,
            "steps": [
                {"name": s, "llm": {"backend": backends[0], "prompt": prompt(s)}} for s in self.builds_on
            ],
            "outputs": [{"name": "result", "value": f"steps.{self.last}.output"}],
        }


@dataclass(frozen=True)
class Case:
    shape: Shape
    inputs: Mapping[str, int]  # each step's question
    fault: str
    expected: str
    harmless: int  # errors beside the fault


def a_shape(name: str, task: str, size: int, rng: random.Random) -> Shape:
    """Every step is read by a later one, so all of them run."""
    steps = [f"s{at}" for at in range(size)]
    builds_on, background = ({step: list[str]() for step in steps} for _ in range(2))
    for at, step in enumerate(steps[:-1]):
        edges, later = background if rng.random() < ASIDE else builds_on, steps[at + 1 : at + 4]
        for reader in rng.sample(later, min(len(later), rng.choice((1, 1, 2)))):
            edges[reader].append(step)
    return Shape(name, task, builds_on, background)


def value_of(task: str, answer: str | None, built_on: list[str]) -> str:
    said = json.dumps([canonical(task, answer), built_on])
    return f"{canonical(task, answer)} #{hashlib.sha256(said.encode()).hexdigest()[:12]}"


def a_case(shape: Shape, weak: Sheet, rng: random.Random) -> Case:
    """Questions are drawn by the weak model's answers alone. How stronger ones did plays no part."""
    questions = range(len(weak.answers))
    right = [at for at in questions if weak.answers[at].correct]
    wrong = [at for at in questions if not weak.answers[at].correct]
    fault, inputs, gold = rng.choice(shape.decisive), {}, dict[str, str]()
    for step, parents in shape.builds_on.items():
        inputs[step] = rng.choice(wrong if step == fault else right if step in shape.decisive else questions)
        gold[step] = value_of(shape.task, weak.answers[inputs[step]].gold, [gold[name] for name in parents])
    harmless = sum(not weak.answers[at].correct for at in inputs.values()) - 1
    return Case(shape, inputs, fault, gold[shape.last], harmless)


@dataclass
class Recorded:
    """The engine's port to models. A backend is named for its task and its place on the ladder."""

    sheets: Mapping[str, Sheet]  # by model, as Endpoints name it
    passing: bool = False  # the weak model's error at a fault does not come again
    erred: set[int] = field(default_factory=set)  # the faults of runs that are over

    async def complete(self, call: CallRecord) -> Completion:
        question, built_on, _ = json.loads(call.request.body["messages"][-1]["content"])
        sheet = self.sheets[call.endpoint.model]
        answer: Answer = sheet.answers[question]
        lucky = self.passing and question in self.erred and call.endpoint.model.endswith("-0")
        return Completion(value_of(sheet.task, answer.gold if lucky else answer.answer, built_on))
