"""Replaces each `workflow` step by that workflow's steps, so that one plan and one demanded set cover all.

For a step `sub`, the other workflow's step `a` becomes `sub__a`, its input `x` the value `sub__in__x`, and
its output `y` the value `sub__out__y`. `sub__all` is the map of every output. `sub` itself keeps the `when`.
If it loops, it stays a `workflow` step and those steps are its body, as `bodies` describes.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError

from shunter.spec.graph import scan
from shunter.spec.graph.bodies import fields_read
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.reading import is_expression
from shunter.spec.kinds.problems import FieldPath, Problem, SpecError, suggestion
from shunter.spec.kinds.status import Reason
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.workflow import AgentWorkflowSpec

MAX_DEPTH = 8

_EXPRESSIONS = {
    "when",
    "check",
    "compare",
    "expression",
    "rejectedWhen",
    "items",
    "until",
    "history",
    "images",
}
_TEMPLATES = {"prompt", "system", "user", "assistant", "url", "headers", "body", "arguments", "value"}
_SECTIONS = frozenset({"llm", "http", "mcp", "check", "forEach", "repeat", "approval", "notify", "onError"})

Json = dict[str, Any]
Rename = Callable[[scan.Read], tuple[int, str] | None]  # how many parts of the path to replace, and by what


def inlined(
    spec: AgentWorkflowSpec, library: Mapping[str, AgentWorkflowSpec], callers: tuple[str, ...]
) -> AgentWorkflowSpec:
    """`callers` ends with this workflow's own name. Raises SpecError; `spec`'s steps keep their places."""
    graph = build_graph(spec)
    calls = {step.name: (at, step) for at, step in enumerate(spec.steps) if step.workflow}
    if not calls:
        return spec
    callees = {name: _callee(step, library, callers, at) for name, (at, step) in calls.items()}

    for name in (name for name, callee in callees.items() if callee.durable and not spec.durable):
        raise _fault(calls[name], "is durable, so this one must have spec.durable: true as well")
    loops = {name for name, (_, step) in calls.items() if step.for_each or step.repeat}
    for name in sorted(loops):
        _check_body(spec, calls[name], callees[name])

    def rename(read: scan.Read) -> tuple[int, str] | None:
        if read.path[0] != "steps" or (callee := callees.get(name := read.path[1])) is None:
            return None
        if not read.path[3:]:
            return None if name in loops else (2, f"steps.{name}__all")
        if calls[name][1].for_each:
            if read.path[3].isdigit():
                return None
            raise _fault(calls[name], f'gives a list; write | map(attribute="{read.path[3]}")')
        _require_output(calls[name], callee, read.path[3])
        return None if name in loops else (4, f"steps.{name}__out__{read.path[3]}.output")

    once = calls.keys() - loops
    merged = _rewritten_spec(spec, rename, lambda name: f"{name}__all" if name in once else name)
    unpassed: dict[str, tuple[str, str]] = {}
    for name, (at, step) in calls.items():
        unpassed |= _splice(merged, at, step, callees[name])
    try:
        result = AgentWorkflowSpec.model_validate(merged)
    except ValidationError as error:
        cause = error.errors()[0]
        raise _fault(
            next(iter(calls.values())), f"does not fit once its steps are added: {cause['msg']}"
        ) from None
    whole = build_graph(result, as_written=False)
    for name in sorted(loops):
        for output in filter(None, fields_read(whole, name, graph.outputs)):
            _require_output(calls[name], callees[name], output)
    for name in sorted(whole.behind(graph.outputs) & unpassed.keys()):
        raise _fault(
            calls[unpassed[name][0]], f'needs the input "{unpassed[name][1]}", which the step does not pass'
        )
    return result


def _callee(
    step: Step, library: Mapping[str, AgentWorkflowSpec], callers: tuple[str, ...], at: int
) -> AgentWorkflowSpec:
    assert step.workflow is not None
    name = step.workflow.name
    if name in callers or len(callers) > MAX_DEPTH:
        raise _fault(
            (at, step),
            f"would nest without end or more than {MAX_DEPTH} deep: {' -> '.join((*callers, name))}",
        )
    if name not in library:
        raise _fault((at, step), "is not in the namespace", Reason.WORKFLOW_NOT_FOUND)
    try:
        callee = inlined(library[name], library, (*callers, name))
    except SpecError as error:
        raise _fault((at, step), f"is at fault: {error}", error.reason) from None
    declared = [item.name for item in callee.inputs]
    for key in step.workflow.inputs or () if declared else ():
        if key not in declared:
            raise _fault((at, step), f'has no input "{key}"{suggestion(key, declared)}')
    return callee


def _require_output(call: tuple[int, Step], callee: AgentWorkflowSpec, name: str) -> None:
    if name not in (outputs := [output.name for output in callee.outputs]):
        raise _fault(call, f'has no output "{name}"{suggestion(name, outputs)}')


def _check_body(spec: AgentWorkflowSpec, call: tuple[int, Step], callee: AgentWorkflowSpec) -> None:
    name = call[1].name
    for field in ("timeout", "retry"):
        if getattr(call[1], field) != Step.model_fields[field].default:
            raise _fault(
                call, f"is not tried as a whole, so the loop can have no {field}; give it to its steps"
            )
    for step in spec.steps:
        if step.name.startswith(f"{name}__"):
            raise _fault(call, f'runs in a loop, whose own steps are named {name}__...; rename "{step.name}"')
    for step in callee.steps:
        reasons = {
            "is called by the application": step.is_applications,
            "has a promise, and steps in such a loop get no audit": step.llm and step.llm.promise,
            "grows, and the steps that it adds would belong to no turn": step.grow,
        }
        for reason in (reason for reason, holds in reasons.items() if holds):
            raise _fault(call, f'cannot run in a loop, since its step "{step.name}" {reason}')


def _splice(merged: Json, at: int, step: Step, callee: AgentWorkflowSpec) -> dict[str, tuple[str, str]]:
    """Adds the callee to `merged`. Returns the stand-ins for inputs that were not passed."""
    name, own = step.name, merged["steps"][at]
    passed, declared = own.pop("workflow").get("inputs") or {}, {item.name: item for item in callee.inputs}
    values: Json = {
        key: f"{{{{ {_literal(item.default)} }}}}"
        for key, item in declared.items()
        if item.default is not None
    }
    values |= {
        key: f"{{{{ {_literal(value)} }}}}" if value is None or is_expression(value) else value
        for key, value in passed.items()
    }
    unpassed = {}

    def rename(read: scan.Read) -> tuple[int, str]:
        if read.path[0] == "steps":
            return 2, f"steps.{name}__{read.path[1]}"
        if not read.path[1:] or not read.path[1].isidentifier():
            raise _fault((at, step), "reads its inputs other than as inputs.NAME, so it cannot be a step")
        if (key := read.path[1]) not in values:
            if read.guarded:
                return 2, "(dict().nothing)"
            unpassed[f"{name}__in__{key}"] = name, key
        return 2, f"steps.{name}__in__{key}.output"

    inner = _rewritten_spec(callee, rename, lambda other: f"{name}__{other}")
    loops = bool(step.for_each or step.repeat)
    start = f"{name}__in" if loops else name
    for added in inner["steps"]:
        added["name"] = f"{name}__{added['name']}"
        added["after"] = [*added.get("after", ()), start]
    gate = {"when": own["when"], "probability": own.get("probability")} if "when" in own and not loops else {}
    outputs = {
        output["name"]: f"{{{{ steps.{name}__out__{output['name']}.output }}}}" for output in inner["outputs"]
    }
    if loops:
        assert step.workflow is not None
        listed = own["forEach"]["items"] if step.for_each else {}
        merged["steps"].append({"name": start, "value": listed, "after": own.get("after")})
        own |= {"workflow": {"name": step.workflow.name}, "after": [start]}
        own.get("forEach", {})["items"] = f"steps.{start}.output"
    else:
        own["value"] = {}
    merged["steps"] += [
        *inner["steps"],
        *(
            {"name": f"{name}__out__{o['name']}", "value": o["value"], "after": [start], **gate}
            for o in inner["outputs"]
        ),
        {"name": f"{name}__all", "value": outputs, **gate},
        *({"name": stand_in, "value": "none"} for stand_in in unpassed),
        *(
            {
                "name": f"{name}__in__{key}",
                "value": value,
                "after": [start] if loops else None,
                "outputSchema": declared[key].json_schema if key in declared else None,
            }
            for key, value in values.items()
        ),
    ]
    merged["backends"] = list(dict.fromkeys([*merged.get("backends", ()), *callee.backends]))
    if patterns := callee.capture.redact_patterns:  # its content is now the caller's
        capture = merged.setdefault("capture", {})
        capture["redactPatterns"] = list(dict.fromkeys([*capture.get("redactPatterns", ()), *patterns]))
    for section in ("tools", "templates"):
        shared = {item["name"]: item for item in merged.setdefault(section, [])}
        for item in inner.get(section, ()):
            if item["name"] not in shared:
                merged[section].append(item)
            elif shared[item["name"]] != item:
                advice = "rename one, or if two steps call that workflow, have it read no input or step"
                raise _fault((at, step), f'has another "{item["name"]}" among its {section}; {advice}')
    return unpassed


def _rewritten_spec(spec: AgentWorkflowSpec, rename: Rename, rename_step: Callable[[str], str]) -> Json:
    """Each model step is also tied to this spec's backends, since the merged spec will have more."""
    result = spec.to_json()
    for section in ("steps", "templates", "tools", "outputs"):
        for item in result.get(section, ()):
            _rewrite_fields(item, rename)
            item |= {
                key: [rename_step(other) for other in item[key]] for key in ("after", "oneOf") if key in item
            }
            if "step" in item.get("onError", ()):
                item["onError"]["step"] = rename_step(item["onError"]["step"])
            if "workflow" in item:
                item["workflow"]["inputs"] = _rewrite_tree(item["workflow"].get("inputs"), rename)
            if "llm" in item:
                item["llm"].setdefault("backends", spec.backends)
    return result


def _rewrite_fields(item: Json, rename: Rename) -> None:
    for key, value in item.items():
        if key in _SECTIONS and isinstance(value, dict):
            _rewrite_fields(value, rename)
        elif key == "messages":
            for message in value:
                _rewrite_fields(message, rename)
        elif key in _EXPRESSIONS or (key == "value" and is_expression(value)):
            item[key] = _rewrite_tree(
                value if value.lstrip().startswith("{{") else f"{{{{ {value} }}}}", rename
            )
        elif key in _TEMPLATES:
            item[key] = _rewrite_tree(value, rename)


def _rewrite_tree(tree: Any, rename: Rename) -> Any:
    if isinstance(tree, dict):
        return {key: _rewrite_tree(item, rename) for key, item in tree.items()}
    if isinstance(tree, list):
        return [_rewrite_tree(item, rename) for item in tree]
    if isinstance(tree, str):
        for read in reversed(list(scan.reads(tree, scan.code_only(tree)))):
            if change := rename(read):
                tree = tree[: read.start] + change[1] + tree[read.stops[change[0] - 1] :]
    return tree


def _literal(value: Any) -> str:
    """An expression that gives `value`, so that nothing in it is taken for a template."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(key)}: {_literal(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_literal, value)) + "]"
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _fault(call: tuple[int, Step], what: str, reason: Reason = Reason.INVALID_SPEC) -> SpecError:
    at, step = call
    assert step.workflow is not None
    path: FieldPath = ("spec", "steps", at, "workflow")
    return SpecError(
        reason, [Problem(path, f'workflow "{step.workflow.name}", which step "{step.name}" calls, {what}')]
    )
