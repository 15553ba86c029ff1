"""What each item or iteration of a looping step sent and got, kept only to be recorded.

Items run at once and share their step's record, so each finds its own notes through its task's context.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from shunter.spec.graph.redaction import leaves

MAX_TURNS = 100
MAX_CHARACTERS = 1024 * 1024  # of one step's turns together

_current: ContextVar[dict[str, Any] | None] = ContextVar("turn", default=None)


def note(part: str, value: Any) -> None:
    """Of the present turn, if there is one."""
    if (turn := _current.get()) is not None:
        turn[part] = value


@dataclass(slots=True)
class Turns:
    """The first to end, within the limits, and one beyond them that fails."""

    kept: list[dict[str, Any]] = field(default_factory=list)
    _room: int = MAX_CHARACTERS
    _has_failure: bool = False

    @contextmanager
    def taking(self, index: int, item: Any = None) -> Iterator[dict[str, Any]]:
        turn = {"index": index, "item": item}
        token = _current.set(turn)
        try:
            yield turn
        except Exception:
            if not self._has_failure or self._fits(turn):
                self.kept.append(turn)
            self._has_failure = True
            raise
        else:
            if self._fits(turn):
                self.kept.append(turn)
        finally:
            _current.reset(token)

    def _fits(self, turn: dict[str, Any]) -> bool:
        if len(self.kept) >= MAX_TURNS:
            return False
        call = turn.get("call")
        self._room -= len(getattr(call, "body", None) or b"")
        for text in leaves([turn, getattr(call, "arguments", None)]):
            if self._room < 0:
                break
            self._room -= len(text) + 64  # so that many short values end the count soon too
        return self._room >= 0
