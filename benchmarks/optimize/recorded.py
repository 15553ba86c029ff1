"""Recorded answers as a fleet: backends that replay them, and what each answer costs and is worth.

A token is a character here, so that prices give the quality benchmark's cost: billions of parameters, times
the characters written plus a tenth of those read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from benchmarks import mmlu_pro, zeroeval
from benchmarks.common import DataError
from benchmarks.quality.replay import PROMPT_WEIGHT, backend_name, backends_of, size_of
from benchmarks.zeroeval import Answer, Sheet
from shunter.engine.ports import McpCall, ToolCall
from shunter.models.call import CallRecord
from shunter.models.completion import Completion
from shunter.spec.kinds.backend import ModelBackend


@dataclass(frozen=True)
class Question:
    task: str
    answers: Mapping[str, Answer]  # by backend

    @property
    def prompt(self) -> str:
        return next(iter(self.answers.values())).prompt

    @property
    def gold(self) -> str:
        gold = next(iter(self.answers.values())).gold
        return gold if self.task == mmlu_pro.TASK else zeroeval.canonical(self.task, gold) or gold

    def gist(self, backend: str) -> str | None:
        """What the set's own scorer reads in that backend's answer."""
        given = self.answers[backend].answer
        return given if self.task == mmlu_pro.TASK else zeroeval.canonical(self.task, given)


@dataclass(frozen=True)
class Traffic:
    """Both of the engine's ports."""

    name: str
    sizes: Mapping[str, float]  # by backend, smallest first
    questions: Sequence[Question]

    @classmethod
    def of(cls, name: str, tasks: Sequence[Mapping[str, Sheet]]) -> "Traffic":
        models = {backend_name(model): model for model in sorted(tasks[0], key=size_of)}
        if len(models) < 2:
            raise DataError(f"{name} takes at least two different models")
        questions = [
            Question(next(iter(sheets.values())).task, dict(zip(models, answers, strict=True)))
            for sheets in tasks
            for answers in zip(*(sheets[model].answers for model in models.values()), strict=True)
        ]
        distinct = list({question.prompt: question for question in questions}.values())
        return cls(name, {backend: size_of(model) for backend, model in models.items()}, distinct)

    @property
    def largest(self) -> str:
        return list(self.sizes)[-1]

    def backends(self) -> list[ModelBackend]:
        return backends_of(self.sizes)

    def cost(self, question: Question, backend: str) -> float:
        written = len(question.answers[backend].output)
        return self.sizes[backend] * (written + PROMPT_WEIGHT * len(question.prompt)) / 1e6

    async def complete(self, call: CallRecord) -> Completion:
        """Anything else, such as a question for a judge, gets no answer: none was recorded."""
        question = self._by_prompt.get(call.request.body["messages"][-1]["content"])
        if question is None:
            return Completion("", 1, 0)
        output = question.answers[call.endpoint.model].output
        return Completion(output, len(question.prompt), len(output))

    async def call(self, call: ToolCall | McpCall) -> NoReturn:
        raise LookupError("this traffic has no tools")

    use = describe = call

    @cached_property
    def _by_prompt(self) -> dict[str, Question]:
        return {question.prompt: question for question in self.questions}
