"""The replicas of a shared router keep each other told of an application's run: its start and its spend.

Before a call of a run with limits, a replica asks all the others; after it, it tells them. No replica owns a
run, so none is needed for it to go on. One that does not answer is passed over for a while.

They talk on the probe port. A message holds only a digest and numbers, and is signed with callers' keys.
"""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Sequence

import aiohttp
from aiohttp import web
from pydantic import ValidationError

from shunter.engine.state import RunState
from shunter.load.fleets import authority
from shunter.router.accounts import Account, Accounts, run_digest
from shunter.router.callers import Callers
from shunter.router.sessions import Session

PEERS_PATH = "/peers/v1/accounts"
ANSWER_SECONDS = 0.25
SHUN_SECONDS = 5.0
LOOKUP_SECONDS = 2.0
MAX_MESSAGE_BYTES = 32 << 10

_SIGNATURE, _REPLICA = "Shunter-Signature", "Shunter-Replica"

log = logging.getLogger(__name__)


class Peers:
    def __init__(self, names: Sequence[tuple[str, int]], session: aiohttp.ClientSession) -> None:
        """Each of `names` is a host and a port. They may resolve to many replicas, this one among them."""
        self.signer: Callers | None = None  # once the router is open to them
        self._found: dict[tuple[str, int], set[str]] = {name: set() for name in names}
        self._session = session
        self._accounts = Accounts()
        self._id = os.urandom(8).hex()
        self._shunned: dict[str, float] = {}  # until when; for ever if it is our own address
        self._telling: set[asyncio.Task[None]] = set()

    async def follow(self) -> None:
        try:
            while True:
                await asyncio.sleep(LOOKUP_SECONDS)
                await self.look_up()
        finally:
            await asyncio.gather(*self._telling)

    async def look_up(self) -> None:
        """If a name cannot be resolved, its last addresses stand."""
        for (host, port), known in self._found.items():
            try:
                async with asyncio.timeout(LOOKUP_SECONDS):
                    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
            except (OSError, TimeoutError) as error:
                log.debug("cannot look up %s, so %d replicas are known: %s", host, len(known), error)
            else:
                self._found[host, port] = {authority(str(address[0]), port) for *_, address in found}
        self._shunned = {peer: until for peer, until in self._shunned.items() if peer in self._addresses}

    async def ask(self, session: Session, run: str, limit: float | None) -> None:
        """Before `session` is entered. A run with no limit costs nothing."""
        assert session.loaded
        objective, now = session.loaded.bundle.workflow.objective, time.monotonic()
        digest = run_digest(session.loaded.bundle.name, run)
        limits = limit, objective.spend_limit, objective.max_cost, objective.deadline
        if session.kept and (any(one is not None for one in limits) or self._accounts.has(digest, now)):
            await self._exchange(self._accounts.merge(Account(run=digest, limit=limit), now))

    def bring_up_to_date(self, session: Session, state: RunState) -> None:
        """Once it has been entered."""
        digest, now = run_digest(state.record.workflow, state.record.id), time.monotonic()
        if not self._accounts.has(digest, now):
            return
        known = self._accounts.merge(Account(run=digest), now)
        elsewhere = sum(amount for part, amount in known.spent.items() if part != state.part)
        state.spent += elsewhere - session.spent_elsewhere
        session.spent_elsewhere = elsewhere
        state.lower_spend_limit(known.limit)
        began = min(state.started_at, time.time() - known.age)
        if state.deadline is not None and session.loaded and session.loaded.deadline:
            state.deadline = min(state.deadline, began + session.loaded.deadline)
        if not state.sequence and session.calls == 1:  # else the times of its steps count from this start
            state.started_at = began

    def tell(self, session: Session, state: RunState) -> None:
        """Once a call has ended. Nothing waits for it."""
        digest, now = run_digest(state.record.workflow, state.record.id), time.monotonic()
        if state.part and self._accounts.has(digest, now):
            spent = {state.part: max(0.0, state.spent - session.spent_elsewhere)}
            task = asyncio.create_task(
                self._exchange(self._accounts.merge(Account(run=digest, spent=spent), now))
            )
            self._telling.add(task)
            task.add_done_callback(self._telling.discard)

    async def answer(self, request: web.Request) -> web.Response:
        if not 0 < (request.content_length or 0) <= MAX_MESSAGE_BYTES:
            raise web.HTTPBadRequest(text="the body is not an account")
        message = await request.read()
        if not (self.signer and self.signer.has_signed(message, request.headers.get(_SIGNATURE, ""))):
            raise web.HTTPUnauthorized(text="it is not signed with a key of this router's")
        try:
            known = self._accounts.merge(Account.model_validate_json(message), time.monotonic())
        except ValidationError:
            raise web.HTTPBadRequest(text="the body is not an account") from None
        return web.json_response(text=known.model_dump_json(), headers={_REPLICA: self._id})

    @property
    def _addresses(self) -> set[str]:
        return set[str]().union(*self._found.values())

    async def _exchange(self, account: Account) -> None:
        message, now = account.model_dump_json().encode(), time.monotonic()
        signature = self.signer.sign(message) if self.signer else ""
        peers = [peer for peer in self._addresses if now >= self._shunned.get(peer, now)]
        await asyncio.gather(*(self._send(peer, message, signature) for peer in peers))

    async def _send(self, peer: str, message: bytes, signature: str) -> None:
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                self._session.post(
                    f"http://{peer}{PEERS_PATH}",
                    data=message,
                    headers={_SIGNATURE: signature},
                    allow_redirects=False,
                ) as reply,
            ):
                reply.raise_for_status()
                self._accounts.merge(Account.model_validate_json(await reply.read()), time.monotonic())
                if reply.headers.get(_REPLICA) == self._id:
                    self._shunned[peer] = float("inf")
        except (aiohttp.ClientError, OSError, TimeoutError, ValidationError) as error:
            if time.monotonic() >= self._shunned.get(peer, 0):
                cause = str(error) or "no answer in time"
                log.warning("runs' limits are not shared with %s for %g s: %s", peer, SHUN_SECONDS, cause)
                self._shunned[peer] = time.monotonic() + SHUN_SECONDS
