"""Server-sent events. The result does not depend on where the bytes were split, or on how lines end."""

from typing import Any

from shunter.spec.data import dumps

END = b"\n\n"


class SseParser:
    def __init__(self) -> None:
        self.partial = bytearray()
        self._after_cr = False

    def whole_events(self, chunk: bytes) -> bytes:
        """The events that `chunk` completes, as they were sent, but with every line ending in LF."""
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if b"\r" in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not self.partial and chunk.endswith(END):
            return chunk
        searched = max(0, len(self.partial) - 1)
        self.partial += chunk
        if (at := self.partial.rfind(END, searched)) < 0:
            return b""
        events = bytes(self.partial[: at + 2])
        del self.partial[: at + 2]
        return events

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that `chunk` completes."""
        return [data for one in self.whole_events(chunk).split(END) if (data := data_of(one)) is not None]


def data_of(one: bytes) -> bytes | None:
    """None for an event that has no data, or only keeps the connection alive."""
    if one.startswith(b"data: ") and b"\n" not in one:
        return one[6:]
    lines = one.split(b"\n")
    data = [line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")]
    return b"\n".join(data) if data and b"event: ping" not in lines else None


def event(data: Any, name: str | None = None) -> bytes:
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + dumps(data) + END
