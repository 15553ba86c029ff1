"""The port through which a durable run remembers. A run that is not durable has none."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from shunter.spec.formats.durable import Approval, Question

Event = tuple[str, dict[str, Any]]


class Waiting(Exception):
    """The work cannot go on now, and has not failed. It is begun again later, and finds what it had done."""


class Journal(Protocol):
    run: str
    started_at: float
    captures: bool  # the run's content will be kept in its trajectory
    attended: bool  # the request that began the run is waiting for it
    known: dict[str, Any]  # the latest value that was put under each key
    approvals: dict[str, Approval]  # as last heard of
    listeners: set[Callable[[], None]]  # each is called when work that waits may be able to go on

    def put(self, values: Mapping[str, Any], event: Event | None = None) -> None:
        """Has them stored soon, in order and all or none. Raises RunError if there is no room for them.

        The event is for those who follow the run. It outlives the run, so it must hold no content.
        """

    def ask(self, question: Question, values: Mapping[str, Any], event: Event) -> None:
        """As `put`, with a question for a person."""

    def admit(self) -> None:
        """Raises Waiting if it is already known that no new work may begin."""

    async def stored(self) -> None:
        """Returns once all that was put is durable. Raises Waiting if no new work may begin."""

    def check(self) -> None:
        """Raises Waiting unless this process is sure that it still holds the run."""

    def wake_at(self, at: float) -> None:
        """Has a run that waits taken up again by this time on the wall clock."""
