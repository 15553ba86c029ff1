"""Each kind of heavy caller: the workflow that it calls, and what it sends at a share of the limits."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from benchmarks.overhead.shape import ANSWER, CHAT_PATH, MODEL

_ENVELOPE = 4096  # room for what surrounds a payload
REQUEST_BYTES, REPLY_BYTES, ITEMS = (16 << 20) - _ENVELOPE, (32 << 20) - _ENVELOPE, 10_000
LIGHT, HEAVY, ROWS_PATH = "light", "heavy", "/rows"
TOOL = "TOOL"  # stands for the tool's address

_ROW = b'{"id":%d,"name":"Item %d","price":1.5,"tags":["a","b"]}'
_ROW_BYTES = len(_ROW % (10**6, 10**6)) + 1


@dataclass(frozen=True)
class Load:
    path: str
    body: bytes
    expected: str  # a right answer has this in it
    callers: int = 1
    reads: bool = True


@dataclass(frozen=True)
class Kind:
    load: Callable[[float], Load]
    step: dict[str, Any]
    spec: dict[str, Any] = field(default_factory=dict)
    status: int = 200  # of a right answer


def run_path(workflow: str) -> str:
    return f"/v1/workflows/{workflow}/runs"


def rows(size: int) -> bytes:
    """A JSON array of small objects, of at most `size` bytes."""
    return b"[%b]" % b",".join(_ROW % (at, at) for at in range(10**6, 10**6 + size // _ROW_BYTES))


def _part(whole: int, share: float) -> int:
    return max(1, round(whole * share))


def _run(message: Any, expected: str, **more: Any) -> Load:
    return Load(run_path(HEAVY), orjson.dumps({"inputs": {"message": message}, **more}), expected)


def _chat(model: str, text: str, **more: Any) -> Load:
    body = {"model": model, "messages": [{"role": "user", "content": text}], **more}
    return Load(CHAT_PATH, orjson.dumps(body), ANSWER)


def _counted(count: int) -> str:
    return f'"result":{count}}}'


def _objects(share: float) -> Load:
    size = _part(REQUEST_BYTES, share)
    return _run(orjson.Fragment(rows(size)), _counted(size // _ROW_BYTES))


def _numbers(share: float) -> Load:
    count = _part(REQUEST_BYTES // len("0.12345,"), share)
    return _run([0.12345] * count, _counted(count))


def _prompt(share: float) -> Load:
    line = "Where is my wagon? "
    return _chat(MODEL, line * _part(REQUEST_BYTES // len(line), share))


def _tool_reply(share: float) -> Load:
    size = _part(REPLY_BYTES, share)
    return _run(size, _counted(size // _ROW_BYTES))


def _near_miss(share: float) -> Load:
    return _run("a" * _part(REQUEST_BYTES, share) + ".", "invalid_input")


def _items(share: float) -> Load:
    count = _part(ITEMS, share)
    return _run([{"id": at, "items": f"item {at}"} for at in range(count)], f'"item {count - 1}"]')


def _stream(way: str, share: float, width: int = 4) -> Load:
    prompt = f"{_part(REPLY_BYTES, share)} {width}"
    if way == "run":
        return _run(prompt, "event: done", stream=True)
    return _chat(MODEL if way == "passed" else f"workflow:{HEAVY}", prompt, stream=True)


def _streamed(way: str) -> Kind:
    return Kind(lambda share: _stream(way, share), ASK)


def _unread(way: str, callers: int) -> Kind:
    """The share is of the callers. Tokens are long, so that the kernel's buffers are soon full."""
    return Kind(lambda share: replace(_stream(way, 1, 1000), callers=_part(callers, share), reads=False), ASK)


def _at_once(kind: Kind, callers: int) -> Kind:
    return replace(kind, load=lambda share: replace(kind.load(share), callers=callers))


def _declared(**schema: Any) -> dict[str, Any]:
    return {"inputs": [{"name": "message", "schema": schema}]}


ASK = {"llm": {"prompt": "{{ inputs.message }}"}}
_COUNT = {"value": "inputs.message | length"}
_FIELDS = {
    "id": {"type": "integer"},
    "name": {"type": "string"},
    "price": {"type": "number"},
    "tags": {"type": "array", "items": {"type": "string"}},
}
_SCHEMA = _declared(type="array", items={"type": "object", "properties": _FIELDS, "required": ["id", "name"]})
_CAPTURE = {"capture": {"content": True}}
_REDACTION = {"capture": {"content": True, "redactPatterns": [r"[\w.+-]+@[\w.-]+", r"\b\d{13,19}\b"]}}
_FETCH = Kind(
    _tool_reply,
    {"http": {"url": TOOL + ROWS_PATH + "?size={{ inputs.message }}"}},
    _CAPTURE | {"outputs": [{"name": "result", "value": "steps.work.output | length"}]},
)
_WAYS = ("run", "workflow", "passed")

KINDS = {
    "schema": Kind(_objects, _COUNT, _SCHEMA),
    "redaction": Kind(_objects, _COUNT, _REDACTION),
    "numbers": Kind(_numbers, _COUNT, _CAPTURE),
    "prompt": Kind(_prompt, ASK),
    "tool-reply": _FETCH,
    "pattern": Kind(_near_miss, _COUNT, _declared(type="string", pattern="^([A-Za-z]+ ?)+$"), status=400),
    "items": Kind(_items, {"value": "item.items", "forEach": {"items": "inputs.message", "maxItems": ITEMS}}),
    **{f"stream-{way}": _streamed(way) for way in _WAYS},
    "unread-10": _unread("run", 10),
    **{f"unread-100-{way}": _unread(way, 100) for way in _WAYS},
    "many-inputs": _at_once(Kind(_objects, _COUNT, _CAPTURE), 20),
    "many-prompts": _at_once(Kind(_prompt, ASK), 20),
    "many-tool-replies": _at_once(_FETCH, 10),
}
