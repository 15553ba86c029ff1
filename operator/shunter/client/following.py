"""Reads a run's events, and decides whether a broken stream is joined again. It does no I/O."""

import json
import time
from collections.abc import Mapping

from shunter.client import calls
from shunter.client.results import Event, ShunterError, body_of

REJOIN_SECONDS = 120  # without any stream, after which it gives up
PAUSES = (0.1, 2.0)


class Follower:
    def __init__(self, run: calls.RunId, after: str | None) -> None:
        self._run, self._after = run, after
        self._partial, self._fields = bytearray(), dict[str, str]()
        self._heard_at: float | None = None
        self._pause = 0.0
        self.ended = False

    def call(self) -> calls.Call:
        """Begins a stream. An event that the last one left half sent comes again."""
        self._partial, self._fields = bytearray(), {}
        return calls.events(self._run, self._after)

    def joined(self) -> None:
        self._heard_at = time.monotonic()

    def feed(self, chunk: bytes) -> list[Event]:
        self._heard_at, self._pause = time.monotonic(), 0.0
        self._partial += chunk
        if b"\n" not in chunk:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        events = []
        for line in lines:
            name, _, value = line.removesuffix(b"\r").decode(errors="replace").partition(":")
            if name or value:
                self._fields[name] = value.removeprefix(" ")
            elif event := self._event():
                events.append(event)
        return events

    def pause_after(self, error: ShunterError | None) -> float:
        """How long to wait before the next stream. Raises `error` if another would not help."""
        if error:
            may_pass = error.code == "unreachable" or error.status in (502, 503, 504)
            if not may_pass or self._heard_at is None or time.monotonic() - self._heard_at > REJOIN_SECONDS:
                raise error
        self._pause = min(max(2 * self._pause, PAUSES[0]), PAUSES[1])
        return self._pause

    def _event(self) -> Event | None:
        fields, self._fields = self._fields, {}
        if "data" not in fields:
            return None
        try:
            event = Event(id=fields.get("id"), name=fields.get("event", ""), data=json.loads(fields["data"]))
        except ValueError:
            raise ShunterError(f"an event is not JSON: {fields['data'][:200]!r}") from None
        self._after = event.id or self._after
        self.ended = self.ended or event.name in ("done", "error")
        return event


def is_stream(status: int, headers: Mapping[str, str]) -> bool:
    return status == 200 and headers.get("Content-Type", "").startswith("text/event-stream")


def no_stream(url: str, status: int, headers: Mapping[str, str], content: bytes) -> ShunterError:
    try:
        body_of(url, status, headers, content)
    except ShunterError as error:
        return error
    return ShunterError(f"{url} did not answer with events", status=status)
