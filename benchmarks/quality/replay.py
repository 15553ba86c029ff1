"""Backends that replay recorded answers, and the workflows that are put to them.

A token is a character here, so that prices give the benchmark's cost: billions of parameters, times the
characters written plus a tenth of those read.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from benchmarks import zeroeval
from benchmarks.common import DataError
from shunter.engine.ports import McpCall, ToolCall
from shunter.models.call import CallRecord
from shunter.models.completion import Completion
from shunter.spec.formats.bundle import digest
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import API_VERSION
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.workflow import AgentWorkflow

PROMPT_WEIGHT = 0.1
_SIZE = re.compile(r"(?<![\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)b(?![a-z])", re.I)
_UNSTATED_SIZES = {
    re.compile(rf"phi-3([._]5)?-{name}", re.I): size
    for name, size in (("mini", 3.8), ("small", 7), ("medium", 14))
}


@dataclass(frozen=True)
class Recorded:
    text: str  # stands for the answer
    read: int
    written: int
    cost: float
    right: bool


@dataclass(frozen=True)
class Recordings:
    """Both of the engine's ports. A prompt is a task and the number of a question."""

    sizes: Mapping[str, float]  # by backend, smallest first
    gold: Mapping[str, Sequence[str]]  # by task
    answers: Mapping[tuple[str, str], Sequence[Recorded]]  # by task and backend

    @classmethod
    def read(cls, folder: Path | None, models: Sequence[str]) -> "Recordings":
        sheets = {task: zeroeval.read(folder, task, models) for task in zeroeval.TASKS}
        names = {backend_name(model): model for model in sorted(models, key=size_of)}
        if len(names) < 2 or any(len(own[models[0]].answers) < 2 for own in sheets.values()):
            raise DataError("it takes two different models, and two questions of each task")
        gold = {
            task: [_token(task, a.gold, "gold") for a in sheets[task][models[0]].answers] for task in sheets
        }
        answers = {
            (task, name): [_recorded(task, model, answer) for answer in sheets[task][model].answers]
            for task in sheets
            for name, model in names.items()
        }
        return cls({name: size_of(model) for name, model in names.items()}, gold, answers)

    async def complete(self, call: CallRecord) -> Completion:
        if call.request.body["messages"][1:] or call.request.body.get("temperature"):
            raise LookupError("only the greedy answer to the question itself was recorded")
        task, number = call.request.body["messages"][0]["content"].split()
        answer = self.answers[task, call.endpoint.model][int(number)]
        return Completion(answer.text, answer.read, answer.written)

    async def call(self, call: ToolCall | McpCall) -> NoReturn:
        raise LookupError("these workflows have no tools")

    use = describe = call

    def backends(self) -> list[ModelBackend]:
        return backends_of(self.sizes)

    def workflow(self, tasks: Sequence[str], budget: float | None = None) -> AgentWorkflow:
        """Step `sN` answers the input `qN`, and the one output lists their answers."""
        # With two models, `agree` shows one of them the other's answer, and no reply to that was recorded.
        verifiers = ["none", "agree"] if len(self.sizes) > 2 else ["none"]
        asking = {"temperature": 0, "verifiers": verifiers}
        spec = {
            "backends": list(self.sizes)[::-1],
            "objective": {} if budget is None else {"maxCost": budget},
            "steps": [
                {
                    "name": f"s{at}",
                    "llm": {"skill": task, "prompt": f"{task} {{{{ inputs.q{at} }}}}", **asking},
                }
                for at, task in enumerate(tasks)
            ],
            "outputs": [
                {"name": "all", "value": [f"{{{{ steps.s{at}.output }}}}" for at in range(len(tasks))]}
            ],
        }
        return parse_resource(AgentWorkflow, _manifest("AgentWorkflow", "composed", spec))


def backends_of(sizes: Mapping[str, float]) -> list[ModelBackend]:
    def spec(name: str, size: float) -> dict[str, Any]:
        cost = {"inputPerMillionTokens": size * PROMPT_WEIGHT, "outputPerMillionTokens": size}
        return {"url": "http://replay.invalid/v1", "model": name, "cost": cost}

    return [
        parse_resource(ModelBackend, _manifest("ModelBackend", name, spec(name, size)))
        for name, size in sizes.items()
    ]


def _manifest(kind: str, name: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def backend_name(model: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", model.lower()).strip("-")[:63]


def size_of(model: str) -> float:
    if known := [size for name, size in _UNSTATED_SIZES.items() if name.match(model)]:
        return known[0]
    if not (found := _SIZE.search(model)):
        raise DataError(f'"{model}" does not give its size, as in 7B, and cost is reckoned from that')
    return int(found[1] or 1) * float(found[2])


def _token(task: str, answer: str | None, author: str) -> str:
    """Equal just where the set's own scorer finds answers equal. A missing answer agrees with no other."""
    canonical = zeroeval.canonical(task, answer)
    return f"none-{digest(author)}" if canonical is None else f"answer-{digest(ascii(canonical))}"


def _recorded(task: str, model: str, answer: zeroeval.Answer) -> Recorded:
    read, written = len(answer.prompt), len(answer.output)
    cost = size_of(model) * (written + PROMPT_WEIGHT * read) / 1e6
    return Recorded(_token(task, answer.answer, model), read, written, cost, answer.correct)
