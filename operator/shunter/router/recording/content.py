"""A run's content: gathered, rid of what must not be stored, and cut to size, all before it leaves memory."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from shunter.engine.ports import McpCall, ToolCall
from shunter.engine.snapshot import RunSnapshot
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.models.protocols.chat import CHAT
from shunter.models.protocols.conversation import maps_in
from shunter.models.secrets import redact
from shunter.router.recording.outline import Json
from shunter.runtime.text import well_formed
from shunter.spec.data import dumps, loads
from shunter.spec.graph.redaction import REDACTED, leaves, pattern, rewritten
from shunter.spec.kinds.workflow import Capture

MAX_RUN_BYTES = 4 * 1024 * 1024
MIN_HIDDEN = 3  # a shorter value of an input is replaced only where it is that input
MAX_HIDDEN = 1000
MIN_KEY = 8

_KEY_HEADERS = ("Authorization", "x-api-key", "api-key")
_NOT_SAID = ("api", "turns", "index", "ended")  # each of the turns is made storable by itself
_SENT = {"prompt", "call"}


def with_content(
    run: Json, snapshot: RunSnapshot, secrets: Collection[str], *, heavy: bool
) -> Callable[[], bytes]:
    """`run` is the snapshot's outline. The result does the work that grows with a payload, in any thread."""
    capture, record, scope = snapshot.capture, snapshot.state.record, snapshot.scope
    keys = snapshot.keys
    whole: Json = {"inputs": scope.inputs, "outputs": record.outputs} if scope else {}
    if record.error:
        whole["error"] = str(record.error)
    run["content"] = whole
    contents, turns = [whole], list[Json]()
    for entry in run["steps"]:
        if (step := record.steps.get(name := entry["name"])) is None:
            continue
        content = dict(snapshot.contents.get(name, ()))
        if step.messages is not None:
            content["prompt"] = step.messages
        if step.call is not None:
            content["call"] = step.call
        if scope and name in scope.steps:
            content["output"] = scope.steps[name]["output"]
        if "errorCode" in entry and record.error and f'step "{name}"' in whole["error"]:
            content["error"] = whole["error"]
        if step.fallback and (names := snapshot.nodes[name].names):
            content["error"] = names["error"]["message"]
        if step.loop and (own := [_turn(turn) for turn in step.loop.kept if turn.keys() & _SENT]):
            content["turns"] = sorted(own, key=lambda turn: turn["index"])
            turns += content["turns"]
        if content:
            entry["content"] = content
            contents.append(content)
    contents += turns  # last, since a replay needs the others whole

    def pack() -> bytes:
        for content in contents:
            if isinstance(content.get("call"), ToolCall | McpCall):
                content["call"] = _call(content["call"])
        if not (heavy or capture.redact_patterns or capture.redact_inputs):
            line = dumps(run)
            if len(line) <= capture.max_bytes and redact(line, secrets) == line and not _shows(line, keys):
                return line
        _make_storable(contents, capture, scrubber(capture, secrets, scope.inputs if scope else {}, keys))
        return dumps(run)

    return pack


def _turn(noted: Json) -> Json:
    return {part: value for part, value in noted.items() if value is not None} | {"ended": "output" in noted}


def keys_in(headers: Mapping[str, str], body: Json) -> frozenset[str]:
    """An application's own key, and those that it hands a server for the MCP tools that the server calls."""
    given = [*map(headers.get, _KEY_HEADERS), body.get("api_key")]
    for tool in (*maps_in(body.get("tools")), *maps_in(body.get("mcp_servers"))):
        given += [tool.get("authorization"), tool.get("authorization_token"), tool.get("headers")]
    # The last word leaves out a scheme, such as Bearer.
    words = (word for text in leaves(given) for word in (text.strip(), *text.split()[-1:]))
    return frozenset(well_formed(word) for word in words if len(word) >= MIN_KEY)


def _shows(line: bytes, keys: Collection[str]) -> bool:
    if len(keys) > MAX_HIDDEN:
        return True
    return any(dumps(spelling)[1:-1] in line for key in keys for spelling in set(_spellings(key)))


def scrubber(
    capture: Capture, secrets: Collection[str], inputs: Mapping[str, Any], keys: Collection[str] = ()
) -> Callable[[str], str]:
    values = set(keys)
    for text in (text for name in capture.redact_inputs for text in leaves(inputs.get(name))):
        values.update([text] if len(text) >= MIN_HIDDEN else [])
        if len(values) > MAX_HIDDEN:
            break
    if len(values) > MAX_HIDDEN:  # too many to look for
        return lambda text: REDACTED
    hidden = sorted({spelling for text in values for spelling in _spellings(text)}, key=len, reverse=True)
    patterns = [pattern(source) for source in capture.redact_patterns]

    def scrub(text: str) -> str:
        text = redact(well_formed(text).encode(), secrets).decode()
        for value in hidden:
            text = text.replace(value, REDACTED)
        if patterns and "\\" in text:
            text = _within_json(text, scrub)
        for compiled in patterns:
            text = compiled.sub(REDACTED, text)
        if patterns and _ESCAPE.search(text):  # in a URL, a pattern may match only what it stands for
            plain = unquote(text)
            if any(compiled.search(plain) for compiled in patterns):
                return scrub(plain.replace("%", "\N{FULLWIDTH PERCENT SIGN}"))
        return text

    return scrub


def _within_json(text: str, scrub: Callable[[str], str]) -> str:
    """A tool's arguments and results are JSON in text, whose escapes would hide a match from a pattern."""
    try:
        value = loads(text.encode())
        return text if (kept := rewritten(value, scrub)) == value else dumps(kept).decode()
    except ValueError:
        return text
    except RecursionError:
        return REDACTED


_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_NEVER_ESCAPED = re.compile("[A-Za-z0-9_.-]*")
_AS_TOJSON = {ord(mark): f"\\u{ord(mark):04x}" for mark in "<>&'"}


def _spellings(text: str) -> tuple[str, ...]:
    """As templates write it, and as tools that echo it do."""
    if _NEVER_ESCAPED.fullmatch(text):  # as most keys are
        return (text,)
    in_json = json.dumps(text, ensure_ascii=False)[1:-1]
    in_urls = quote(text), quote(text, safe=""), quote_plus(text)
    return text, in_json, in_json.translate(_AS_TOJSON), json.dumps(text)[1:-1], *in_urls


_HIDDEN = object()


@dataclass
class _Start:
    """Scrubs a value only until there is more of it than can be stored, and leaves out the rest."""

    scrub: Callable[[str], str]
    room: int
    changed: bool = False

    def of(self, value: Any) -> Any:
        self.room -= 1
        if isinstance(value, dict):
            return {
                self.of(str(key)): self.of(item) for key, item in takewhile(self._has_room, value.items())
            }
        if isinstance(value, list | tuple):
            return [self.of(item) for item in takewhile(self._has_room, value)]
        kept = REDACTED if value is _HIDDEN else rewritten(value, self.scrub)
        self.changed |= kept != value
        if isinstance(kept, str):
            kept = kept[: max(self.room, 0) + 2]
            self.room -= len(kept)
        return kept

    def _has_room(self, _: object) -> bool:
        return self.room >= -1


def _make_storable(contents: list[Json], capture: Capture, scrub: Callable[[str], str]) -> None:
    """Cutting comes last, since half of a secret would not be recognised."""
    room = MAX_RUN_BYTES
    for content in contents:
        for field, value in list(content.items()):
            if field in _NOT_SAID:
                continue
            limit = min(capture.max_bytes, max(room, 64))
            hidden = value.keys() & capture.redact_inputs if field == "inputs" else ()
            start = _Start(scrub, limit)
            kept = start.of(value | dict.fromkeys(hidden, _HIDDEN) if hidden else value)
            if start.changed:
                content.setdefault("redacted", []).append(field)
            if len(text := dumps(kept)) > limit:
                text = (kept.encode() if isinstance(kept, str) else text)[:limit]
                kept = text.decode(errors="ignore")
                content.setdefault("cut", []).append(field)
            content[field] = kept
            room -= len(text)


def _call(call: ToolCall | McpCall) -> Json:
    if isinstance(call, McpCall):
        return {"url": call.url, "tool": call.tool, "arguments": call.arguments}
    try:
        body = None if call.body is None else loads(call.body)
    except ValueError:
        body = (call.body or b"").decode(errors="replace")
    return {"method": call.method, "url": call.url, "body": body}


def exchange_of(request: ModelRequest, messages: list[Json], reply: Completion | None) -> Json:
    """The content of an application's call, with all that is needed to make it again."""
    left_out = ("model", "stream", "stream_options", "shunter", "messages" if request.api is CHAT else "")
    rest = {name: value for name, value in request.body.items() if name not in left_out}
    return {
        "prompt": messages,
        "api": getattr(request.api, "name", None),
        "model": request.body.get("model"),
        "request": rest,
        "output": reply.said if reply else None,
    }
