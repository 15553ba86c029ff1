"""Answers that later runs may reuse. One belongs to one revision of one workflow, so an edit empties it."""

import hashlib
from collections import OrderedDict
from typing import Any

from shunter.spec import data

MAX_ENTRIES = 10_000
MAX_BYTES = 16 * 1024 * 1024


class AnswerCache:
    """The least recently used go first."""

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, tuple[float, bytes]] = OrderedDict()
        self._size = 0

    @staticmethod
    def key(*parts: Any) -> bytes:
        return hashlib.sha256(data.dumps(parts)).digest()

    def get(self, key: bytes, now: float) -> list[Any]:
        """The answer in a list, since none is an answer too; empty if there is none."""
        expiry, stored = self._entries.get(key, (now, b""))
        if expiry <= now:
            self.drop(key)
            return []
        self._entries.move_to_end(key)
        return [data.loads(stored)]

    def put(self, key: bytes, stored: bytes, expiry: float) -> None:
        """`stored` is the answer as JSON."""
        self.drop(key)
        if len(stored) > MAX_BYTES // 16:
            return
        self._entries[key] = expiry, bytes(memoryview(stored))  # orjson's own keeps 4 KiB spare
        self._size += len(stored)
        while len(self._entries) > MAX_ENTRIES or self._size > MAX_BYTES:
            self.drop(next(iter(self._entries)))

    def drop(self, key: bytes) -> None:
        self._size -= len(self._entries.pop(key, (0, b""))[1])
