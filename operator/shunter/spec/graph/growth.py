"""Steps that are added while a run is under way.

What a step returns is only ever data: names of the workflow's own templates, and arguments for them. So it
can add no URL, credential, backend or template text.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from shunter.spec.graph.graph import Node, Reads
from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import Reference
from shunter.spec.kinds.problems import suggestion
from shunter.spec.kinds.step import StepTemplate

_NAME = re.compile(r"[A-Za-z0-9_-]{1,63}")
_ITEM_FIELDS = {"name", "template", "arguments", "after"}


class GrowthError(Exception):
    """The message completes a sentence that begins with the step that returned them."""


@dataclass(frozen=True)
class Growth:
    nodes: Mapping[str, Node]  # parents come before their readers
    templates: Mapping[str, str]  # of each
    result: str


def templates_within_reach(allowed: Iterable[str], templates: Mapping[str, Node]) -> list[str]:
    found = dict.fromkeys(pending := list(allowed))
    while pending:
        grow = templates[pending.pop()].step.grow
        fresh = [name for name in (grow.templates if grow else ()) if name in templates and name not in found]
        found |= dict.fromkeys(fresh)
        pending += fresh
    return list(found)


def instructed(node: Node, templates: Sequence[Node]) -> Node:
    """A model that may add steps is told which, and is held to the form in which they are given."""
    if node.step.llm is None or node.step.grow is None or not templates:
        return node
    lines = [
        "Reply with JSON: the steps to run, and the name of the one whose output is the result.",
        'To pass a step\'s output on, give an argument as {"from": "STEP_NAME"}. The templates are:',
    ]
    for template in (template.step for template in templates):
        assert isinstance(template, StepTemplate)
        takes = json.dumps(template.parameters or {}, ensure_ascii=False, sort_keys=True)
        lines.append(f"- {template.name}: {template.description or ''} Arguments: {takes}")
    item = {
        "name": {"type": "string"},
        "template": {"enum": [template.step.name for template in templates]},
        "arguments": {"type": "object", "additionalProperties": True},
    }
    steps = {"type": "array", "minItems": 1, "items": _object(item)}
    schema = node.schema or Schema(_object({"steps": steps, "result": {"type": "string"}}))
    return replace(node, schema=schema, parts={**node.parts, "instructions": "\n".join(lines)})


def grown(owner: Node, given: Any, templates: Mapping[str, Node]) -> Growth:
    """Checks the steps that `owner` returned, and names each `OWNER.NAME`. Raises GrowthError."""
    assert owner.step.grow is not None
    items = given.get("steps") if isinstance(given, dict) else None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise GrowthError('did not return {"steps": [{"name", "template", "arguments"}], "result": NAME}')
    full: dict[str, str] = {}
    for item in items:
        name = item.get("name")
        if not isinstance(name, str) or not _NAME.fullmatch(name) or name in full:
            raise GrowthError(
                f"returned a step whose name, {_shown(name)}, is repeated or is not a short word"
            )
        full[name] = f"{owner.step.name}.{name}"

    nodes, used = {}, {}
    for item in items:
        name, template = item["name"], item.get("template")
        if extra := sorted(item.keys() - _ITEM_FIELDS):
            raise GrowthError(
                f'gave step "{name}" the field {_shown(extra[0])}, which an added step cannot have'
            )
        if template not in owner.step.grow.templates:
            allowed = ", ".join(owner.step.grow.templates)
            raise GrowthError(f'gave step "{name}" the template {_shown(template)}; it may use {allowed}')
        nodes[full[name]], used[full[name]] = _instance(templates[template], item, full), template
    try:
        order = TopologicalSorter({name: node.parents for name, node in nodes.items()}).static_order()
        ordered = {name: nodes[name] for name in order if name in nodes}
    except CycleError as error:
        raise GrowthError(
            f"returned steps that wait for each other: {' -> '.join(error.args[1][:12])}"
        ) from None
    return Growth(ordered, used, _resolve(given.get("result"), full, "its result"))


def _instance(template: Node, item: dict[str, Any], full: Mapping[str, str]) -> Node:
    name, given, after = item["name"], item.get("arguments") or {}, item.get("after") or []
    if not isinstance(given, dict) or not isinstance(after, list):
        raise GrowthError(
            f'gave step "{name}" arguments that are not an object, or an after that is not a list'
        )

    def bound(value: Any) -> Any:
        if isinstance(value, dict) and value.keys() == {"from"}:
            return Reference(_resolve(value["from"], full, f'step "{name}"'))
        if isinstance(value, dict):
            return {key: bound(inner) for key, inner in value.items()}
        return [bound(inner) for inner in value] if isinstance(value, list) else value

    arguments = {key: bound(value) for key, value in given.items()}
    references = Reads.of(arguments).steps
    if not references and template.parameters and (violation := template.parameters.violation(arguments)):
        raise GrowthError(f'gave step "{name}" arguments that break its parameters: {violation}')
    earlier = tuple(_resolve(other, full, f'step "{name}"') for other in after)
    gated = references if template.when and "arguments" in template.when.code else ()
    return replace(
        template,
        step=template.step.model_copy(update={"name": full[name]}),
        arguments=arguments,
        gate=Reads(template.gate.steps + gated, template.gate.inputs),
        needs=Reads(tuple(dict.fromkeys(template.needs.steps + references + earlier)), template.needs.inputs),
    )


def _resolve(name: Any, full: Mapping[str, str], who: str) -> str:
    if not isinstance(name, str) or name not in full:
        hint = suggestion(name[:100], full) if isinstance(name, str) else ""
        raise GrowthError(
            f"has {who} refer to {_shown(name)}, which is not among the steps that it returned{hint}"
        )
    return full[name]


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:80]
