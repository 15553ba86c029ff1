"""The routes of durable runs and conversations. People may list and answer approvals, and cancel runs."""

import asyncio
import time
from contextlib import nullcontext
from typing import TypeVar

from aiohttp import web

from shunter.collector import access as may
from shunter.collector.access import Right
from shunter.collector.batches import labelled
from shunter.collector.requests import MAX_NOTE_BYTES, Route, invalid, named, principal, query_of, read
from shunter.collector.store.conversations import Conversations, Key
from shunter.collector.store.database import Database
from shunter.collector.store.durable.approvals import Approvals
from shunter.collector.store.durable.journal import Journal
from shunter.collector.store.durable.leases import Leases
from shunter.collector.store.durable.rows import too_large
from shunter.collector.store.durable.runs import DurableRuns
from shunter.spec.formats import conversation, durable
from shunter.spec.formats.base import Record
from shunter.spec.kinds.conversation import MAX_CONVERSATION_BYTES

LARGE_AT_ONCE = 8  # the others wait unread, which bounds memory

R = TypeVar("R", bound=Record)


class DurableRoutes:
    def __init__(self, database: Database) -> None:
        self.runs, self._journal, self._leases = DurableRuns(database), Journal(database), Leases(database)
        self._approvals, self._conversations = Approvals(database), Conversations(database)
        self._room = asyncio.Semaphore(LARGE_AT_ONCE)
        self.full: frozenset[str] = frozenset()  # namespaces that may begin nothing, as of the last sweep

    def table(self) -> tuple[tuple[str, str, Route, Right], ...]:
        return (
            ("POST", durable.CREATE_PATH, self._create, may.SEND),
            ("POST", durable.KEYS_PATH, self._named, may.SEND),
            ("GET", durable.STORED_PATH, self._get, may.SEND),
            ("POST", durable.ENTRIES_PATH, self._append, may.SEND),
            ("GET", durable.ENTRIES_PATH, self._entries, may.SEND),
            ("POST", durable.RELEASE_PATH, self._release, may.SEND),
            ("POST", durable.FINISH_PATH, self._finish, may.SEND),
            ("POST", durable.RENEWALS_PATH, self._renew, may.SEND),
            ("POST", durable.CLAIMS_PATH, self._claim, may.SEND),
            ("POST", durable.CANCELLATION_PATH, self._cancel, may.UPDATE_RUNS),
            ("POST", durable.ANSWERS_PATH, self._answer, may.UPDATE_RUNS),
            ("GET", durable.APPROVALS_PATH, self._pending, may.GET_CONTENT),
            ("GET", conversation.STORED_PATH, self._recall, may.SEND),
            ("PUT", conversation.STORED_PATH, self._remember, may.SEND),
            ("DELETE", conversation.STORED_PATH, self._forget, may.SEND),
        )

    async def _read(self, request: web.Request, model: type[R]) -> R:
        is_small = (request.content_length or durable.MAX_MESSAGE_BYTES) <= MAX_NOTE_BYTES
        async with nullcontext() if is_small else self._room:
            return await read(request, model, durable.MAX_MESSAGE_BYTES)

    async def _create(self, namespace: str, request: web.Request) -> Record:
        new = await self._read(request, durable.NewRun)
        if namespace in self.full:
            if earlier := await self.runs.named(namespace, new):
                return durable.Created(run=earlier)
            raise _no_room()
        try:
            bundles = [labelled(new.bundle.encode())] if new.bundle else []
        except (ValueError, TypeError, LookupError):
            raise invalid("bundle: it is not a plan bundle") from None
        return durable.Created(run=await self.runs.create(namespace, new, bundles, time.time()))

    async def _named(self, namespace: str, request: web.Request) -> Record:
        return durable.Named(run=await self.runs.named(namespace, await read(request, durable.RunKey)))

    async def _get(self, namespace: str, request: web.Request) -> Record:
        return await self.runs.get(namespace, named(request))

    async def _append(self, namespace: str, request: web.Request) -> Record:
        return await self._journal.append(
            namespace, named(request), await self._read(request, durable.Append)
        )

    async def _entries(self, namespace: str, request: web.Request) -> Record:
        return await self._journal.page(namespace, named(request), query_of(request, durable.EntryQuery))

    async def _release(self, namespace: str, request: web.Request) -> Record:
        return await self._leases.release(namespace, named(request), await read(request, durable.Release))

    async def _finish(self, namespace: str, request: web.Request) -> Record:
        return await self.runs.finish(namespace, named(request), await self._read(request, durable.Finish))

    async def _renew(self, namespace: str, request: web.Request) -> Record:
        return await self._leases.renew(namespace, (await read(request, durable.Renewal)).leases)

    async def _claim(self, namespace: str, request: web.Request) -> Record:
        return durable.Claimed(runs=await self._leases.claim(namespace, await read(request, durable.Claim)))

    async def _cancel(self, namespace: str, request: web.Request) -> Record:
        return await self.runs.cancel(namespace, named(request))

    async def _answer(self, namespace: str, request: web.Request) -> Record:
        """A router says who answered. Anyone else answers as who they are, and is shown no content."""
        answer, who = await read(request, durable.Answer), principal.get()
        run, step = named(request), named(request, "step")
        if who.home == namespace or not who.identity:
            return await self._approvals.answer(namespace, run, step, answer)
        if answer.value is not None:
            raise invalid("value: only a router can check an edited value, so send this answer to one")
        if answer.by not in (None, who.identity.name):
            raise invalid(f'by: you can answer only as "{who.identity.name}"')
        answer = answer.model_copy(update={"by": who.identity.name[:253]})
        approval = await self._approvals.answer(namespace, run, step, answer)
        return approval.model_copy(update={"prompt": "", "value": None})

    async def _pending(self, namespace: str, request: web.Request) -> Record:
        try:
            return await self._approvals.page(namespace, query_of(request, durable.ApprovalQuery))
        except ValueError as error:
            raise invalid(str(error)) from None

    async def _recall(self, namespace: str, request: web.Request) -> Record:
        """A namespace that is full is refused here, before the run has paid for anything."""
        found = await self._conversations.get(_key(namespace, request))
        if not found.version and namespace in self.full:
            raise _no_room()
        return found

    async def _remember(self, namespace: str, request: web.Request) -> Record:
        update = await self._read(request, conversation.Update)
        if len(update.values.encode()) > MAX_CONVERSATION_BYTES:
            raise too_large(f"a conversation may hold at most {MAX_CONVERSATION_BYTES >> 20} MiB")
        return await self._conversations.update(_key(namespace, request), update)

    async def _forget(self, namespace: str, request: web.Request) -> Record:
        return conversation.Deleted(deleted=await self._conversations.delete(_key(namespace, request)))


def _key(namespace: str, request: web.Request) -> Key:
    workflow, name = named(request, "workflow"), named(request)
    if max(len(workflow), len(name)) > 253:
        raise invalid("a name in the path is longer than 253 characters")
    return namespace, workflow, name


def _no_room() -> Exception:
    return too_large(
        "this namespace's durable runs and conversations take more than a quarter of the collector's"
        " --max-megabytes, so no new one may begin"
    )
