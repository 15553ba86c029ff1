"""A request's language, and how it came to be known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shunter.engine.detector import detector, text_in
from shunter.spec.kinds.language import normalise


@dataclass(frozen=True, slots=True)
class RequestLanguage:
    tag: str | None = None
    source: str | None = None  # declared or detected; None if it was neither given nor looked for

    def to_json(self, planned: str | None) -> dict[str, str | None]:
        """`planned` is the language of the plan that was used."""
        if self.source is None:
            return {}
        if self.tag is None:
            reason = "the text is too short or too mixed to tell, so the general plan was used"
        elif planned is None:
            reason = f"{self.source}; no step has figures for {self.tag}, so the general plan was used"
        else:
            reason = f"{self.source}; the plan for {planned} was used"
        return {"language": self.tag, "languageReason": reason}


UNSTATED = RequestLanguage()


def language_of(declared: str | None, inputs: Mapping[str, Any], telling: Sequence[str]) -> RequestLanguage:
    """`telling` names the inputs to detect it from."""
    if declared:
        return RequestLanguage(normalise(declared), "declared")
    if not telling:
        return UNSTATED
    return RequestLanguage(detector().identify(text_in([inputs.get(name) for name in telling])), "detected")
