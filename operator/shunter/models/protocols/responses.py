"""OpenAI's Responses API."""

from typing import Any

from shunter.models.protocols.base import Api, ErrorInReply, Reader

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesReader(Reader):
    kind = "a response"

    def can_skip(self, events: bytes) -> bool:
        only_deltas = events.count(b'.delta"') == events.count(b"data:")
        return only_deltas and b'"response":' not in events and b'"error"' not in events

    def _read(self, document: Any, whole: bool) -> None:
        kind = document.get("type", "")
        self.started |= kind.endswith(".delta") or kind == "response.output_item.done"
        if whole or kind in _ENDINGS:
            response = document if whole else document["response"]
            self._count(response.get("usage"))
            if response.get("status") == "failed" or kind == "response.failed":
                raise ErrorInReply(ends_reply=True)
            self.done = True


RESPONSES = Api("/responses", ResponsesReader)
