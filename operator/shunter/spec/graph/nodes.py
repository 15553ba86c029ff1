"""Turns one step, template or tool into its node."""

import re
from collections.abc import Mapping
from typing import Any

from shunter.spec.graph.graph import Node, Reads, ToolNode
from shunter.spec.graph.reading import Reader
from shunter.spec.graph.templates import Template, templates_in
from shunter.spec.kinds.base import TRANSPORT_HEADERS
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.messages import Message
from shunter.spec.kinds.problems import FieldPath, suggestion
from shunter.spec.kinds.step import Llm, OnError, Step, StepTemplate
from shunter.spec.kinds.tools import Asking, Effect, Http, Mcp, Tool

MAX_APPROVAL_HOURS = 8760

_HEADER_NAME = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-_.")

_ERROR_FIELDS = ("code", "message", "mayHaveActed")
_ERROR_FIELD = re.compile(r"(?<![\w.])error\s*\.\s*(\w+)\b(?!\s*\()")


def step_node(reader: Reader, step: Step, tools: Mapping[str, ToolNode], path: FieldPath, owner: str) -> Node:
    reader.positive(step.timeout, (*path, "timeout"), f"the timeout of {owner}")
    reader.known(step.after, reader.index, (*path, "after"), owner, "a step")
    _check_combinations(reader, step, path, owner)
    when = reader.expression(step.when, (*path, "when"), owner)
    names = ("item", "index") if step.for_each else ("previous", "index") if step.repeat else ()
    with reader.naming(*names):
        parts = _parts(reader, step, tools, path, owner)
        if step.repeat:
            parts["until"] = reader.expression(step.repeat.until, (*path, "repeat", "until"), owner, "output")
    if step.for_each:
        parts["items"] = reader.expression(step.for_each.items, (*path, "forEach", "items"), owner)
    schema = reader.schema(step.output_schema, (*path, "outputSchema"), owner)
    fallback = _fallback(reader, step, step.on_error, (*path, "onError"), owner) if step.on_error else None
    needs, lazy = Reads.of(parts, step.after), Reads.of(fallback).steps
    return Node(step, when, parts, schema, Reads.of(when), needs, lazy, fallback=fallback)


def _fallback(reader: Reader, step: Step, on_error: OnError, path: FieldPath, owner: str) -> Any:
    if step.workflow or step.one_of or step.grow:
        cause = "their failures are those of other steps; give it to those"
        reader.report(path, f"{owner} cannot use onError with workflow, oneOf or grow, since {cause}")
    if step.is_applications:
        reader.report(path, f"{owner} cannot use onError, since the application makes its call")
    if on_error.step:
        return reader.expression(f"steps.{on_error.step}.output", (*path, "step"), owner)
    with reader.naming("error"):
        value = reader.value(on_error.value, (*path, "value"), owner)
    # A slip here would otherwise show only on the day that the step fails.
    read = {name for template in templates_in(value) for name in _ERROR_FIELD.findall(template.code)}
    for name in sorted(read.difference(_ERROR_FIELDS)):
        reader.report(
            (*path, "value"), f"{owner} reads error.{name}; an error has only {', '.join(_ERROR_FIELDS)}"
        )
    return value


def tool_node(reader: Reader, tool: Tool, path: FieldPath) -> ToolNode:
    owner = f'tool "{tool.name}"'
    with reader.naming("arguments"):
        parts = _call_parts(reader, tool.call, (*path, "http" if tool.http else "mcp"), owner)
        if tool.approval:
            at = (*path, "approval")
            parts["approval"] = _approval_parts(reader, tool.approval, at, owner)
            parts["approval"]["when"] = reader.expression(tool.approval.when, (*at, "when"), owner)
    return ToolNode(tool, parts, reader.schema(tool.parameters, (*path, "parameters"), owner))


def _check_combinations(reader: Reader, step: Step, path: FieldPath, owner: str) -> None:
    used = [
        name
        for name, field in (("forEach", step.for_each), ("repeat", step.repeat), ("grow", step.grow))
        if field
    ]
    if used[1:]:
        reader.report((*path, used[1]), f"{owner} has both {used[0]} and {used[1]}; use two steps")
    elif used and (step.one_of or (step.workflow and step.grow)):
        kind = "oneOf" if step.one_of else "workflow"
        reader.report((*path, used[0]), f"{owner} cannot use {used[0]} with {kind}")
    if step.repeat:
        reader.positive(step.repeat.delay, (*path, "repeat", "delay"), f"the delay of {owner}")
    if step.cache and not (
        step.call.effect is not Effect.WRITE if step.call else step.llm and not step.llm.tools
    ):
        reader.report(
            (*path, "cache"), f"{owner} cannot be cached: only idempotent calls and models with no tools can"
        )
    if step.cache:
        reader.positive(step.cache.ttl, (*path, "cache", "ttl"), f"the ttl of {owner}")
    if step.approval and (step.output_schema is not None or step.grow):
        message = f"{owner} is an approval, so it cannot have outputSchema or grow; see approval.valueSchema"
        reader.report((*path, "approval"), message)
    if step.workflow and step.output_schema is not None:
        reader.report(
            (*path, "outputSchema"), f"{owner} cannot have an outputSchema; put it in the other workflow"
        )


def _parts(
    reader: Reader, step: Step, tools: Mapping[str, ToolNode], path: FieldPath, owner: str
) -> dict[str, Any]:
    if step.llm:
        return _model_parts(reader, step, step.llm, tools, (*path, "llm"), owner)
    if step.call:
        with reader.naming("fields"):
            return _call_parts(reader, step.call, (*path, "http" if step.http else "mcp"), owner)
    if approval := step.approval:
        at = (*path, "approval")
        if approval.value is None and approval.value_schema is not None:
            reader.report((*at, "valueSchema"), f"{owner} has a valueSchema, and proposes no value")
        return _approval_parts(reader, approval, at, owner) | {
            "proposed": reader.value(approval.value, (*at, "value"), owner),
            "valueSchema": reader.schema(approval.value_schema, (*at, "valueSchema"), owner),
        }
    if step.workflow:
        return {"inputs": reader.tree(step.workflow.inputs, (*path, "workflow", "inputs"), owner)}
    if step.one_of:
        names = reader.known(step.one_of, reader.index, (*path, "oneOf"), owner, "a step")
        return {"oneOf": {name: Template(f"{{{{ steps.{name}.output }}}}") for name in names}}
    return {"value": reader.value(step.value, (*path, "value"), owner)}


def _model_parts(
    reader: Reader, step: Step, llm: Llm, tools: Mapping[str, ToolNode], path: FieldPath, owner: str
) -> dict[str, Any]:
    backends = reader.spec.backends
    if not backends:
        reader.report(path, f"{owner} calls a model, but spec.backends names none")
    elif llm.backend and llm.backend not in (llm.backends or backends):
        message = f'{owner} is pinned to "{llm.backend}", which is not among its backends'
        reader.report((*path, "backend"), message + suggestion(llm.backend, backends))
    reader.known(llm.backends, backends, (*path, "backends"), owner, "in spec.backends")
    for role in ("reference", "judge") if llm.promise else ():
        allowed = backends if role == "judge" else [llm.backend] if llm.backend else llm.backends or backends
        if (name := getattr(llm.promise, role)) and name not in allowed:
            message = f'{owner} has "{name}" as its promise\'s {role}, which is not among its backends'
            reader.report((*path, "promise", role), message + suggestion(name, allowed))
    if llm.promise and isinstance(step, StepTemplate):
        reader.report((*path, "promise"), f"{owner} cannot have a promise: steps that are added get no audit")
    if llm.promise and llm.verifiers and "none" not in llm.verifiers:
        message = f"{owner} has a promise, so its reference must be able to answer alone; add none"
        reader.report((*path, "verifiers"), message)
    if llm.verifiers == ["check"] and llm.check is None and step.output_schema is None:
        reader.report((*path, "verifiers"), f"{owner} must use check, but has no llm.check or outputSchema")
    if llm.tools and llm.verifiers and "none" not in llm.verifiers:
        reader.report((*path, "verifiers"), f"{owner} has tools, whose calls a verifier would repeat")
    sampling = any(field is not None for field in (llm.top_p, llm.stop, llm.seed, llm.reasoning_effort))
    if step.is_applications and (
        sampling or llm.system or llm.tools or step.for_each or step.repeat or step.grow or step.cache
    ):
        reader.report(
            path, f"{owner} needs a prompt; one without is called by the application, with its own messages"
        )
    described = (step.output_schema or {}).get("properties")
    fields = described if isinstance(described, dict) else {}
    reader.known(llm.keep_fields, fields, (*path, "keepFields"), owner, "a property of its outputSchema")

    parts: dict[str, Any] = reader.tree({"system": llm.system, "prompt": llm.prompt}, path, owner)
    if llm.messages:
        parts["messages"] = [
            _message_parts(reader, message, (*path, "messages", at), owner)
            for at, message in enumerate(llm.messages)
        ]
    parts["compare"] = reader.expression(llm.compare, (*path, "compare"), owner, "output")
    parts["tools"] = [
        tools[name].parts for name in reader.known(llm.tools, tools, (*path, "tools"), owner, "in spec.tools")
    ]
    if llm.check:
        parts["expression"] = reader.expression(
            llm.check.expression, (*path, "check", "expression"), owner, "output"
        )
    if llm.check and llm.check.http:
        with reader.naming("output"):
            parts["check"] = _call_parts(reader, llm.check.http, (*path, "check", "http"), owner)
    return parts


def _approval_parts(reader: Reader, asking: Asking, path: FieldPath, owner: str) -> dict[str, Any]:
    if not reader.spec.durable:
        reader.report(path, f"{owner} waits for an approval, which needs spec.durable: true")
    reader.positive(asking.timeout, (*path, "timeout"), f"the approval's timeout of {owner}")
    if seconds(asking.timeout) > MAX_APPROVAL_HOURS * 3600:
        reader.report((*path, "timeout"), f"{owner} may wait at most {MAX_APPROVAL_HOURS}h for an approval")
    parts = {"prompt": reader.tree(asking.prompt, (*path, "prompt"), owner)}
    if asking.notify:
        with reader.naming("approval"):
            parts["notify"] = _call_parts(reader, asking.notify, (*path, "notify"), owner)
    return parts


def _message_parts(reader: Reader, message: Message, path: FieldPath, owner: str) -> dict[str, Any]:
    if message.images and not message.user:
        reader.report((*path, "images"), f"{owner} has images in a message that is not a user's")
    if message.other_roles and not message.history:
        reader.report((*path, "otherRoles"), f"{owner} has otherRoles in a message that is not a history")
    parts: dict[str, Any] = reader.tree({"user": message.user, "assistant": message.assistant}, path, owner)
    for name in ("history", "images"):
        parts[name] = reader.expression(getattr(message, name), (*path, name), owner)
    return parts


def _call_parts(reader: Reader, call: Http | Mcp, path: FieldPath, owner: str) -> dict[str, Any]:
    written = call.headers if isinstance(call, Http) else {}
    for name in [*written, *(header.name for header in call.secret_headers)]:
        if not name or not _HEADER_NAME.issuperset(name.lower()) or name.lower() in TRANSPORT_HEADERS:
            reader.report((*path, "headers", name), f'{owner} cannot set the header "{name}"')
    fields = (
        {"url": call.url, "headers": written, "body": call.body}
        if isinstance(call, Http)
        else {"arguments": call.arguments}
    )
    parts: dict[str, Any] = reader.tree(fields, path, owner)
    parts["rejectedWhen"] = reader.expression(call.rejected_when, (*path, "rejectedWhen"), owner, "response")
    return parts
