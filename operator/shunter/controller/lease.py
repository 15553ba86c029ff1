"""Which of several controllers leads, decided by a Lease.

The holder may act for `acting` seconds from when it sent its last renewal. Another takes over only after it
has itself seen the Lease stand still for `duration`, which is longer. No two machines' clocks are compared.

A holder that cannot renew pauses with its memory whole, and goes on if nobody else has led meanwhile. If
somebody has, that memory is out of date, so the process ends and is started again as a standby.
"""

import asyncio
import logging
import math
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from shunter.load.fleets import authority
from shunter.runtime.errors import FatalError
from shunter.runtime.kube.client import Kube, KubeError, Object
from shunter.runtime.kube.kinds import LEASES

DURATION_SECONDS = 15

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LeaseSettings:
    namespace: str
    name: str
    host: str  # at which the other controllers reach this one
    duration: int = DURATION_SECONDS

    @property
    def acting(self) -> float:
        return self.duration * 2 / 3

    @property
    def interval(self) -> float:
        return self.duration / 15


class Lease:
    """With no `settings` there is one controller, which always leads."""

    def __init__(
        self, kube: Kube, settings: LeaseSettings | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._kube, self._settings, self._clock = kube, settings, clock
        self.won = asyncio.Event()  # it has led, though it may now be paused
        self.known = False  # the Lease has been read
        self._holder = ""
        self._seen: tuple[str, float] = "", -math.inf  # a resourceVersion, and since when
        self._acts_until = -math.inf
        self._transitions = 0
        if settings is None:
            self._acts_until = math.inf
            self.won.set()

    def seconds_left(self) -> float:
        """For how long this controller is sure to be the only one that acts."""
        return self._acts_until - self._clock()

    @property
    def leading(self) -> bool:
        return self.seconds_left() > 0

    @property
    def leader(self) -> str | None:
        """For a standby, the host and port of the last holder that it saw."""
        return None if self.won.is_set() else self._holder.partition("@")[2] or None

    async def contend_forever(self, port: int) -> None:
        """Gives the Lease up when it is cancelled, so cancel it after everything that writes."""
        settings = self._settings
        if settings is None:
            return await asyncio.Future()
        # A process with the same name and address is our own dead predecessor, whom we need not wait for.
        identity, failing = f"{socket.gethostname()}@{authority(settings.host, port)}", False
        try:
            while True:
                try:
                    async with asyncio.timeout(settings.acting / 2):
                        await self.contend(identity)
                    failing = False
                except (KubeError, TimeoutError) as error:
                    if not failing:
                        log.warning("cannot use the Lease %s: %s", settings.name, str(error) or "no answer")
                    failing = True
                await asyncio.sleep(settings.interval)
        finally:
            await self.release(identity)

    async def contend(self, identity: str) -> None:
        """Renews the Lease, takes it, or notes who has it."""
        assert self._settings
        namespace, name = self._settings.namespace, self._settings.name
        found = await self._kube.get(LEASES, namespace, name)
        self.known, spec, now = True, (found or {}).get("spec", {}), self._clock()
        holder, version = (
            spec.get("holderIdentity") or "",
            found["metadata"]["resourceVersion"] if found else "",
        )
        if version != self._seen[0]:
            self._seen = version, now
        if (
            self.won.is_set()
            and found
            and (holder, spec.get("leaseTransitions")) != (identity, self._transitions)
        ):
            self._acts_until = -math.inf
            raise FatalError(f"{holder or 'another controller'} took the Lease; restarting as a standby")
        if found:  # the holder of a deleted Lease acts until it notices, and then makes it again
            self._holder = holder
        patience = max(self._settings.duration, spec.get("leaseDurationSeconds") or 0)
        if self._holder not in ("", identity) and now - self._seen[1] < patience:
            return
        body = self._held(found, identity)
        try:
            if found:
                await self._kube.replace(LEASES, namespace, name, body)
            else:
                await self._kube.create(LEASES, namespace, body)
        except KubeError as error:
            if error.status == 409:  # another was quicker
                return
            raise
        if not self.leading:
            log.info("leading, as %s", identity)
        self._holder, self._transitions = identity, body["spec"]["leaseTransitions"]
        self._acts_until = now + self._settings.acting
        self.won.set()

    async def release(self, identity: str) -> None:
        """Best effort: otherwise the Lease runs out."""
        assert self._settings
        self._acts_until = -math.inf
        namespace, name = self._settings.namespace, self._settings.name
        try:
            async with asyncio.timeout(self._settings.acting / 2):
                found = await self._kube.get(LEASES, namespace, name)
                if found and found["spec"].get("holderIdentity") == identity:
                    found["spec"]["holderIdentity"] = ""
                    await self._kube.replace(LEASES, namespace, name, found)
        except (KubeError, TimeoutError) as error:
            log.warning("cannot give up the Lease %s: %s", name, str(error) or "no answer")

    def _held(self, found: Object | None, identity: str) -> Object:
        assert self._settings
        lease = found or {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self._settings.name},
        }
        spec, now = lease.get("spec", {}), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if spec.get("holderIdentity") != identity:
            transitions = (spec.get("leaseTransitions") or 0) + 1 if found else self._transitions
            spec = {"holderIdentity": identity, "acquireTime": now, "leaseTransitions": transitions}
        return lease | {"spec": spec | {"renewTime": now, "leaseDurationSeconds": self._settings.duration}}
