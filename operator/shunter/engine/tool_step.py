"""The call that a step makes to a tool. An inserted value can never change the call's structure."""

import re
import string
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from shunter.engine.ports import McpCall, ToolCall
from shunter.spec import data
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.templates import Scope, Template, TemplateError, as_text, evaluate
from shunter.spec.kinds.tools import Http, Mcp

FIELDS_HEADER = "Shunter-Fields"

_ARGUMENT = re.compile(r"\{\{\s*arguments\.(\w+)\s*\}\}")
_URL_SYNTAX = "%/?&=:@!$'()*+,;[]"
_GAP = "\0"  # stands for an empty value until the path has been checked
_PRINTABLE = string.punctuation + " "


def outgoing(parts: Mapping[str, Any], tool: Http | Mcp, scope: Scope) -> ToolCall | McpCall:
    if isinstance(tool, Http):
        return tool_call(parts, tool, scope)
    written = parts.get("arguments")
    arguments = scope.local.get("arguments", {}) if written is None else evaluate(written, scope)
    return McpCall(
        tool.url, tool.tool, arguments, tool.secret_headers, scope.local.get("fields"), tool.effect
    )


def tool_call(parts: Mapping[str, Any], http: Http, scope: Scope) -> ToolCall:
    path, mark, query = parts["url"].text(scope, _marking_gaps).partition("#")[0].partition("?")
    if any(part in (".", "..") or (part and not part.strip(_GAP)) for part in path.split("/")):
        raise TemplateError(
            'puts none, nothing, "." or ".." in the URL\'s path, which would call another resource'
        )
    url = quote((path + mark + query).replace(_GAP, ""), _URL_SYNTAX)
    headers = {name: quote(value.text(scope), _PRINTABLE) for name, value in parts["headers"].items()}
    if fields := scope.local.get("fields"):
        headers[FIELDS_HEADER] = ",".join(map(_percent_encoded, fields))
    media = next((value.lower() for name, value in headers.items() if name.lower() == "content-type"), "json")
    body = None if http.body is None else _body(parts["body"], media, scope)
    return ToolCall(http.method, url, headers, http.secret_headers, body, http.effect)


def fitted(parts: Mapping[str, Any], given: Sequence[str], declared: Collection[str]) -> dict[str, Any]:
    """A model's tool, less each field, header and query parameter that is just an argument it left out.

    The API server sorts a map's keys, so fields are put back in the order of the `given` arguments.
    """
    places = {name: at for at, name in enumerate(given)}

    def is_absent(source: str) -> bool:
        found = _ARGUMENT.fullmatch(source)
        return found is not None and found[1] in declared and found[1] not in places

    def pruned(tree: Any) -> Any:
        if not isinstance(tree, dict):
            return tree
        ordered = sorted(tree.items(), key=lambda item: places.get(item[0], len(places)))
        return {k: pruned(v) for k, v in ordered if not (isinstance(v, Template) and is_absent(v.source))}

    kept: dict[str, Any] = {name: pruned(tree) for name, tree in parts.items()}
    if url := parts.get("url"):
        path, _, query = url.source.partition("?")
        pairs = query.split("&")
        if len(left := [pair for pair in pairs if not is_absent(pair.partition("=")[2])]) < len(pairs):
            kept["url"] = Template("?".join(filter(None, (path, "&".join(left)))), ["arguments"])
    return kept


def accepted(parts: Mapping[str, Any], response: Any, scope: Scope) -> Any:
    """The response, unless the step's `rejectedWhen` holds of it."""
    if (condition := parts.get("rejectedWhen")) and condition.value(scope.plus(response=response)):
        raise RunError(Code.TOOL_REJECTED, f"the tool answered {as_text(response)[:400]}", had_no_effect=True)
    return response


def _body(tree: Any, media: str, scope: Scope) -> bytes:
    form = "x-www-form-urlencoded" in media
    if isinstance(tree, Template) and "json" not in media:
        return tree.text(scope, _percent_encoded if form else None).encode()
    value = evaluate(tree, scope)
    if form and isinstance(value, dict):
        return "&".join(f"{_percent_encoded(k)}={_percent_encoded(v)}" for k, v in value.items()).encode()
    return data.dumps(value)


def _percent_encoded(value: Any) -> str:
    return "" if value is None else quote(as_text(value), safe="")


def _marking_gaps(value: Any) -> str:
    return _percent_encoded(value) or _GAP
