"""Which run an application's call belongs to, and which backend holds the state that it refers to."""

import hashlib
import os
import re
from collections import OrderedDict
from typing import Any

from shunter.models.completion import Completion
from shunter.router.app_call import AppCall
from shunter.spec.data import dumps
from shunter.spec.errors import Code, RunError

MAX_LINKS = 20_000

_TOKEN = re.compile(r"[!-~]{1,128}")
_TRACE = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-")


class Conversations:
    """It is this router's own. Another replica finds a backend by trying, and a run only by its id."""

    def __init__(self) -> None:
        self._runs: OrderedDict[bytes, str] = OrderedDict()  # by what the next call of a tool loop will show
        self._holders: OrderedDict[bytes, str] = OrderedDict()  # by a response's id

    def identify(self, call: AppCall) -> None:
        """Sets the call's run: as named, else its trace, else the tool loop that it continues, else new."""
        if (run := call.headers.get("Shunter-Run")) is not None and not _TOKEN.fullmatch(run):
            raise RunError(
                Code.INVALID_REQUEST, "Shunter-Run must be 1 to 128 printable characters with no space"
            )
        if run is None and (trace := _TRACE.match(call.headers.get("traceparent", ""))):
            run = trace[1]
        if run is None and (call.request.body.get("tools") or call.results):
            call.opening = _opening(call)
            if call.results:
                result, previous = call.results[-1].get("tool_call_id"), call.previous_response
                links = [_key(previous)] if previous else [_key(call.opening, result), _key(call.opening)]
                run = next(filter(None, map(self._runs.get, links)), None)
        call.goes_on = run is not None or call.opening is not None
        call.run = run or os.urandom(16).hex()

    def holder(self, call: AppCall) -> str | None:
        return self._holders.get(_key(call.previous_response)) if call.previous_response else None

    def note(self, call: AppCall, backend: str | None, reply: Completion | None) -> None:
        """Once a call has been answered."""
        if reply is None:
            return
        stored = reply.reply_id is not None and call.request.body.get("store") is not False
        if stored and backend:
            _remember(self._holders, _key(reply.reply_id), backend)
        if call.opening is not None:
            links = [_key(call.opening), *(_key(call.opening, use.id) for use in reply.tool_uses)]
            for link in links + [_key(reply.reply_id)] * stored:
                _remember(self._runs, link, call.run)


def _opening(call: AppCall) -> str:
    """What the user has said. A handoff changes the system prompt and the tools, and leaves this.

    Where a server keeps the conversation, later calls do not repeat it, and only its id tells it from others.
    """
    if kept := call.request.body.get("conversation"):
        return _key(kept.get("id") if isinstance(kept, dict) else kept).hex()
    return _key([message.get("content") for message in call.messages if message.get("role") == "user"]).hex()


def _key(*parts: Any) -> bytes:
    return hashlib.blake2b(dumps(parts), digest_size=16).digest()


def _remember(table: OrderedDict[bytes, str], key: bytes, value: str) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > MAX_LINKS:
        table.popitem(last=False)
