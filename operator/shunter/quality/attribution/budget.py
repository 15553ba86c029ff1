"""How many model calls one attribution may make, and when."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from shunter.spec.formats.trajectory import Attribution

DEFAULT_CALLS = 100


class Postponed(Exception):
    """Something that may pass is in the way, so a later try may settle what this one could not."""

    def __init__(self, cause: str, so_far: Attribution | None = None) -> None:
        super().__init__(cause)
        self.so_far = so_far


@dataclass
class Budget:
    limit: int = DEFAULT_CALLS
    turn: Callable[[], Awaitable[None]] | None = None  # returns once live traffic leaves room
    spent: int = 0

    @property
    def left(self) -> int:
        return max(0, self.limit - self.spent)

    async def wait_turn(self) -> None:
        if self.turn:
            await self.turn()
