"""What to ask of an application's recorded call, whom, and whether two answers part. There is no I/O."""

from collections.abc import Mapping
from typing import Any

from shunter.comparison.agreement import difference
from shunter.models.protocols.conversation import maps_in
from shunter.spec.formats.bundle import Bundle
from shunter.spec.formats.trajectory import Parting, Step
from shunter.spec.graph.redaction import REDACTED
from shunter.spec.graph.templates import as_text
from shunter.spec.kinds.backend import Cost


def by_price(costs: Mapping[str, Cost], own: str | None) -> list[str]:
    """The dearest first. Of equals, the call's own backend is last."""
    return sorted(costs, key=lambda name: (-costs[name].of(1, 1), name == own, name))


def by_strength(bundle: Bundle, step: Step, language: str | None) -> list[str]:
    """The backends that the step may use: by their Profiles where those compare any, and else by price."""
    llm = next((one.llm for one in bundle.workflow.steps if one.name == step.name), None)
    allowed = (llm and llm.backends) or bundle.workflow.backends
    ranked = by_price(
        {name: to.cost for name, to in bundle.backends.items() if name in allowed}, step.backend
    )
    accuracies = {
        option.backend: option.accuracy
        for option in bundle.menus_in(language).get(step.name, ())
        if option.verifier == "none" and option.accuracy is not None
    }
    return sorted(ranked, key=lambda name: -accuracies.get(name, -1)) if len(accuracies) > 1 else ranked


def parting(recorded: Any, answer: Any, language: str | None = None) -> Parting | None:
    """How two outputs differ. None if that cannot be told."""
    kind = difference(recorded, answer, language).kind
    if kind != "none" and REDACTED in as_text(recorded) and _tool_names(recorded) == _tool_names(answer):
        return None
    return kind


def _tool_names(output: Any) -> list[str]:
    calls = maps_in(output.get("toolCalls") if isinstance(output, dict) else None)
    return sorted(str(call.get("name")) for call in calls)
