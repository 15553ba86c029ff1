"""Which steps can be measured, and on which backends."""

from collections.abc import Mapping
from typing import Any

from shunter.engine.model_step import model_request
from shunter.spec.graph.graph import Graph, Node
from shunter.spec.graph.templates import Scope
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.tools import Effect


def is_simple(step: Step) -> bool:
    """Whether it is one question, one call or one value."""
    return not (step.for_each or step.repeat or step.grow or (step.llm and step.llm.tools))


def first_request(node: Node, scope: Scope) -> dict[str, Any]:
    assert node.step.llm is not None
    return model_request(
        node, node.step.llm, scope.plus(previous=None, index=0) if node.step.repeat else scope
    )


def repairable(graph: Graph) -> set[str]:
    """The model steps that run again if a tool rejects what they wrote."""
    found, seen = set[str](), set[str]()
    pending = [name for n in graph.nodes.values() if n.step.call and n.step.retry.repairs for name in n.data]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            if graph.nodes[name].step.llm:
                found.add(name)
            elif "value" in graph.nodes[name].parts:
                pending += graph.nodes[name].data
    return found


def backends_for(step: Step, backends: Mapping[str, ModelBackendSpec]) -> list[str]:
    """Those that may answer it, the default first. A pinned step's prompts go to no other."""
    assert step.llm is not None
    return [step.llm.backend] if step.llm.backend else able(step, backends)


def able(step: Step, backends: Mapping[str, ModelBackendSpec]) -> list[str]:
    needs_structure = step.output_schema is not None
    names = (step.llm and step.llm.backends) or list(backends)
    if step.llm and step.llm.shows_images:
        names = [name for name in names if backends[name].capabilities.vision]
    return [name for name in names if backends[name].capabilities.structured_output or not needs_structure]


def may_use(step: Step, verifier: str) -> bool:
    llm = step.llm
    assert llm is not None
    if llm.tools or (
        verifier not in llm.verifiers and (llm.verifiers or llm.backend or verifier == "language")
    ):
        return False
    if verifier != "check":
        return True
    if llm.check and llm.check.effect is not Effect.READ:
        return False
    return llm.check is not None or step.output_schema is not None


def insists(step: Step) -> bool:
    return bool(step.llm and step.llm.verifiers and "none" not in step.llm.verifiers)
