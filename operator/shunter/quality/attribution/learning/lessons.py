"""Training data for the judge: the questions that it would be asked, with the answers that are now known."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from shunter.quality.attribution.log import Log
from shunter.quality.attribution.prompts import Question, Reading

OPENING = '{"step":'


@dataclass(frozen=True)
class Lesson:
    question: Question
    index: int | None

    @property
    def answer(self) -> str:
        """Only the choice is known, so only that much of the reply is taught."""
        return f"{OPENING} {json.dumps(self.index)},"

    def to_json(self) -> dict[str, Any]:
        reply = {"role": "assistant", "content": json.dumps({"step": self.index})}
        return {"messages": [*self.question.messages, reply]}


def lessons_of(log: Log, context_tokens: int) -> Iterator[Lesson]:
    """The window with the fault, and the one before it, in which there was none yet."""
    if log.label is None:
        return
    reading = Reading(log, context_tokens)
    questions = [question for window in reading.windows() if (question := reading.which(window)).allowed]
    at = next((at for at, question in enumerate(questions) if log.label in question.allowed), None)
    if at is not None:
        yield Lesson(questions[at], log.label)
        if at:
            yield Lesson(questions[at - 1], None)
