"""The RunStore of a router that has a collector."""

from collections.abc import Sequence
from urllib.parse import quote, urlencode

from shunter.router.recording.link import CollectorLink
from shunter.spec.errors import Code, RunError
from shunter.spec.formats import durable
from shunter.spec.formats.durable import (
    Append,
    Appended,
    Approval,
    ApprovalPage,
    ApprovalQuery,
    Claim,
    Claimed,
    Created,
    Entries,
    Finish,
    Held,
    Named,
    NewRun,
    Release,
    Renewal,
    Renewed,
    RunHead,
    RunKey,
    StepAnswer,
    StoredRun,
)
from shunter.spec.formats.trajectory import REVISION_PATH, path_of


class CollectorRunStore:
    def __init__(self, link: CollectorLink) -> None:
        self._link = link

    async def create(self, new: NewRun, bundle: str) -> StoredRun:
        try:
            created = await self._link.ask("POST", durable.CREATE_PATH, Created, new)
        except RunError as error:
            if error.code is not Code.BUNDLE_NOT_FOUND:
                raise
            whole = new.model_copy(update={"bundle": bundle})
            created = await self._link.ask("POST", durable.CREATE_PATH, Created, whole)
        return created.run

    async def named(self, key: RunKey) -> StoredRun | None:
        return (await self._link.ask("POST", durable.KEYS_PATH, Named, key)).run

    async def append(self, run: str, append: Append) -> Appended:
        return await self._link.ask("POST", path_of(durable.ENTRIES_PATH, run), Appended, append)

    async def renew(self, leases: Sequence[Held]) -> Renewed:
        whole = Renewed()
        for at in range(0, len(leases), durable.MAX_RENEWALS):
            renewal = Renewal(leases=list(leases[at : at + durable.MAX_RENEWALS]))
            part = await self._link.ask("POST", durable.RENEWALS_PATH, Renewed, renewal)
            whole = Renewed(
                lost=whole.lost + part.lost,
                cancelled=whole.cancelled + part.cancelled,
                settled=whole.settled | part.settled,
            )
        return whole

    async def claim(self, claim: Claim) -> list[StoredRun]:
        return (await self._link.ask("POST", durable.CLAIMS_PATH, Claimed, claim)).runs

    async def release(self, run: str, release: Release) -> RunHead:
        return await self._link.ask("POST", path_of(durable.RELEASE_PATH, run), RunHead, release)

    async def finish(self, run: str, finish: Finish) -> RunHead:
        return await self._link.ask("POST", path_of(durable.FINISH_PATH, run), RunHead, finish)

    async def cancel(self, run: str) -> RunHead:
        return await self._link.ask("POST", path_of(durable.CANCELLATION_PATH, run), RunHead)

    async def get(self, run: str) -> StoredRun:
        return await self._link.ask("GET", path_of(durable.STORED_PATH, run), StoredRun)

    async def entries(self, run: str, after: int = 0, *, bodies: bool = True) -> Entries:
        query = urlencode({"after": after, "bodies": str(bodies).lower()})
        return await self._link.ask("GET", f"{path_of(durable.ENTRIES_PATH, run)}?{query}", Entries)

    async def approvals(self, query: ApprovalQuery) -> ApprovalPage:
        asked = urlencode(query.model_dump(exclude_defaults=True))
        return await self._link.ask("GET", f"{durable.APPROVALS_PATH}?{asked}", ApprovalPage)

    async def answer(self, run: str, answer: StepAnswer) -> Approval:
        target = durable.ANSWERS_PATH.format(id=quote(run, safe=""), step=quote(answer.step, safe=""))
        return await self._link.ask("POST", target, Approval, answer)

    async def bundle(self, revision: str) -> str:
        return (await self._link.exchange("GET", path_of(REVISION_PATH, revision))).decode()
