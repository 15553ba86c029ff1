"""The model calls in recorded runs, and what each shows of the step that made it."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import from_json

from shunter.models.protocols.conversation import maps_in
from shunter.models.repeating import APIS
from shunter.models.traits import first_user_text, system_text, traits_of
from shunter.quality.optimizing.wording import Text
from shunter.spec.formats.trajectory import Step, Trajectory
from shunter.spec.graph.matching import Traits
from shunter.spec.graph.redaction import REDACTED

SYSTEM, USER = PARTS = 0, 1  # of a prompt: the system's text, and the first user message


@dataclass(frozen=True, slots=True, eq=False)
class Recorded:
    """A model step of one run. It stands for several calls if the step was called again."""

    run: Trajectory
    step: Step
    steps: Mapping[str, Step]  # all of the run's, by name

    @property
    def backend(self) -> str | None:
        return self.step.answered_by or self.step.backend

    def draw(self, purpose: str) -> int:
        """A number that is random for each purpose, and the same whenever it is drawn."""
        return drawn(purpose, self.run.id, self.step.name)


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """An application's call, as a `match` sees it."""

    recorded: Recorded
    shape: Traits  # with no words, which would take ten times the memory of the texts
    texts: tuple[Text, Text]
    is_whole: bool  # nothing that a match reads was cut

    @property
    def traits(self) -> Traits:
        system, user = (text.flat.split() for text in self.texts)
        return replace(self.shape, words=system, user_words=user)


def drawn(*keys: str) -> int:
    return int.from_bytes(hashlib.sha256("\0".join(keys).encode(errors="replace")).digest()[:8])


def model_steps(run: Trajectory) -> Iterator[tuple[str, str, Recorded]]:
    """Each that made a call, with its workflow and its name there. One trace may pass through several."""
    steps = {step.name: step for step in run.steps}
    for step in run.steps:
        if step.kind == "llm" and step.backend and not step.given:
            workflow, slash, name = step.name.partition("/")
            if not (slash and run.by_application):
                workflow, name = run.workflow, step.name
            yield workflow, name, Recorded(run, step, steps)


def call_of(recorded: Recorded) -> Call | None:
    """None if its request was not recorded."""
    content = recorded.step.content
    if content is None or content.api not in APIS:
        return None
    body, messages = _start_of(content.request), list(maps_in(_start_of(content.prompt)))
    model = content.model if content.model and content.is_exact("model") else ""
    shape = traits_of(
        APIS[content.api], (body if isinstance(body, dict) else {}) | {"model": model}, (), with_user=False
    )
    tools, names, fields = (
        frozenset(name for name in given if REDACTED not in name and 0 < len(name) <= 256)
        for given in (shape.tools, shape.schema_names, shape.fields)
    )
    roles = [message.get("role") for message in messages]
    has_opening = "prompt" not in content.cut or "user" in roles[:-1]
    return Call(
        recorded,
        Traits(model, (), tools, names, fields),
        (Text(system_text(messages)), Text(first_user_text(messages))),
        has_opening and "request" not in content.cut,
    )


def _start_of(value: Any) -> Any:
    """What was cut is kept as the start of its JSON."""
    if not isinstance(value, str):
        return value
    try:
        return from_json(value, allow_partial="trailing-strings")
    except ValueError:
        return None
