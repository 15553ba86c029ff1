"""Where durable runs and conversations are kept. Their modules in `spec/formats` describe what is exchanged.

Every method raises RunError: `collector_unavailable`, after which the same call may be made again, and
`no_collector` if the collector is too old. Those that name a run raise `run_not_found`, and those that carry
a fencing number raise `lease_lost`. What is too large to store is `limit_exceeded`.
"""

from collections.abc import Sequence
from typing import Protocol

from shunter.spec.formats.conversation import Conversation, Update, Updated
from shunter.spec.formats.durable import (
    Append,
    Appended,
    Approval,
    ApprovalPage,
    ApprovalQuery,
    Claim,
    Entries,
    Finish,
    Held,
    NewRun,
    Release,
    Renewed,
    RunHead,
    RunKey,
    StepAnswer,
    StoredRun,
)


class RunStore(Protocol):
    async def create(self, new: NewRun, bundle: str) -> StoredRun:
        """The run that the key already names, if its id is not `new.id`. Raises `idempotency_conflict`."""

    async def named(self, key: RunKey) -> StoredRun | None:
        """As `create`, but it begins nothing."""

    async def append(self, run: str, append: Append) -> Appended:
        """All of it is durable, or none. A run's appends must be made one at a time."""

    async def renew(self, leases: Sequence[Held]) -> Renewed: ...

    async def claim(self, claim: Claim) -> list[StoredRun]: ...

    async def release(self, run: str, release: Release) -> RunHead: ...

    async def finish(self, run: str, finish: Finish) -> RunHead: ...

    async def cancel(self, run: str) -> RunHead:
        """Asks the holder to end it, and wakes it if it has none. A run that has ended is left as it is."""

    async def get(self, run: str) -> StoredRun:
        """An approval that it shows as timed out can never be answered."""

    async def entries(self, run: str, after: int = 0, *, bodies: bool = True) -> Entries:
        """One page."""

    async def approvals(self, query: ApprovalQuery) -> ApprovalPage: ...

    async def answer(self, run: str, answer: StepAnswer) -> Approval:
        """Wakes the run. Raises `approval_not_found`, and `approval_closed` unless it repeats the first."""

    async def bundle(self, revision: str) -> str:
        """As published. It is kept while any run needs it."""


class ConversationStore(Protocol):
    async def get(self, workflow: str, key: str, *, patient: bool = False) -> Conversation:
        """If `patient`, an outage of the collector is waited out."""

    async def update(self, workflow: str, key: str, update: Update, *, patient: bool = False) -> Updated: ...

    async def delete(self, workflow: str, key: str) -> bool: ...
