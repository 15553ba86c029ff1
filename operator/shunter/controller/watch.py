"""Keeps the cache current. kopf watches in a thread of its own, and the cache is touched only on our loop.

A watch can stall without an error, so everything is also listed again at intervals.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Mapping
from typing import Any, cast

import kopf

from shunter.controller.cache import Cache, Key
from shunter.controller.children import OUR_CONFIG_MAPS
from shunter.runtime.kube.client import Kube, KubeError
from shunter.runtime.kube.kinds import CONFIG_MAPS, NAMESPACES, Kind
from shunter.runtime.kube.kopf_login import connection_info
from shunter.spec.kinds.registry import BACKENDS, GRANTS, PROFILES, WORKFLOWS

WATCHED: Mapping[Kind, str | None] = {
    WORKFLOWS: None,
    BACKENDS: None,
    PROFILES: None,
    NAMESPACES: None,  # for their labels
    GRANTS: None,
    CONFIG_MAPS: OUR_CONFIG_MAPS,
}
LISTING_GRACE_SECONDS = 60

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, kube: Kube, cache: Cache, namespace: str | None, resync_seconds: float) -> None:
        self._kube = kube
        self._cache = cache
        self._namespace = namespace
        # Serving one namespace, it has no right to see the others, and no grant to select them for.
        self._watched = {kind: how for kind, how in WATCHED.items() if not (namespace and kind == NAMESPACES)}
        self._resync_seconds = resync_seconds
        self.listed = asyncio.Event()  # the cache has been complete at least once
        self._listed_at = math.inf

    def is_blind(self, now: float) -> bool:
        """Whether listings worked and have stopped, so that a stalled watch would go unnoticed."""
        return now - self._listed_at > self._resync_seconds + LISTING_GRACE_SECONDS

    async def relist_forever(self) -> None:
        while True:
            try:
                for kind, selector in self._watched.items():
                    self._cache.relist(kind, await self._kube.list(kind, self._namespace, selector))
            except KubeError as error:
                advice = "; are the CRDs installed?" if error.status == 404 else ""
                log.warning("cannot list resources: %s%s", error, advice)
                await asyncio.sleep(2)
                continue
            self._listed_at = time.monotonic()
            self.listed.set()
            await asyncio.sleep(self._resync_seconds)

    async def watch_forever(self) -> None:
        await self.listed.wait()  # kopf looks for a kind only once, so the CRDs must exist by then
        loop, stop = asyncio.get_running_loop(), threading.Event()
        try:
            await asyncio.to_thread(self._run_kopf, loop, stop)
        finally:
            stop.set()

    def _run_kopf(self, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        logging.getLogger("kopf").setLevel(logging.ERROR)
        while not stop.is_set():
            try:
                asyncio.run(self._operator(loop, stop))
            except Exception as error:  # noqa: BLE001 - kopf gives up if the API server is away for long
                log.warning("the watches stopped, and will be started again: %s", error)
                time.sleep(1)

    async def _operator(self, loop: asyncio.AbstractEventLoop, stop: threading.Event) -> None:
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.watching.server_timeout = 240
        settings.watching.client_timeout = 270
        settings.watching.connect_timeout = 10
        settings.networking.error_backoffs = [1, 1, 2, 2, 3]

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.ConnectionInfo:
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(connection_info(self._kube), loop)
            )

        for kind, selector in self._watched.items():
            self._register(kind, registry, loop)
            if selector:
                settings.watching.label_selectors[kind.group, kind.version, kind.plural] = selector
        await kopf.operator(
            registry=registry,
            settings=settings,
            standalone=True,
            # Without one kopf looks up the user's name, and a container's UID may have none.
            identity=cast(Any, "shunter"),
            clusterwide=self._namespace is None,
            namespaces=[self._namespace] if self._namespace else [],
            stop_flag=stop,
        )

    def _register(self, kind: Kind, registry: kopf.OperatorRegistry, loop: asyncio.AbstractEventLoop) -> None:
        @kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, registry=registry)
        async def forward(event: kopf.RawEvent, **_: Any) -> None:
            body: dict[str, Any] = dict(event["object"])
            if event["type"] == "DELETED":
                version = int(body["metadata"]["resourceVersion"])
                loop.call_soon_threadsafe(self._cache.delete, Key.of(kind, body), version)
            else:
                loop.call_soon_threadsafe(self._cache.put, kind, body)
