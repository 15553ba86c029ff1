"""The collector as a process."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from shunter.collector.access import Access, Authenticate, Principal, Right
from shunter.collector.api import Collector
from shunter.collector.proxy import Proxy, secret_in
from shunter.collector.store.database import Database, StoreError
from shunter.collector.store.retention import Retention
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.runtime.process import background, until_stopped
from shunter.runtime.text import well_formed
from shunter.runtime.tls import presenting
from shunter.spec.formats.costs import ALL_NAMESPACES
from shunter.spec.formats.delivery import TOKEN_AUDIENCE
from shunter.spec.kinds.base import GROUP

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    database: str
    host: str | None
    port: int
    retention: Retention
    kubeconfig: Path | None = None
    tokens: Path | None = None
    access_reviews: bool = False
    proxy: Proxy | None = None
    tls: Path | None = None
    currency: str = ""


async def run_collector(settings: Settings, stop: asyncio.Event) -> None:
    async with _access(settings) as access, _opened(settings.database) as database:
        collector = Collector(database, access)
        app = collector.app(settings.currency)
        async with (
            presenting(settings.tls) as tls,
            listening(app, settings.host, settings.port, tls=tls, drain_seconds=10) as port,
            background(collector.keep_tidy(settings.retention)) as tidying,
        ):
            log.info("listening on port %d, with %s", port, "SQLite" if database.is_sqlite else "PostgreSQL")
            await until_stopped(stop, tidying)


@asynccontextmanager
async def _opened(location: str) -> AsyncIterator[Database]:
    try:
        database = Database(location)
        try:
            await database.migrate()
            yield database
        finally:
            await database.close()
    except StoreError as error:
        raise FatalError(f"cannot use the database: {error}") from None


@asynccontextmanager
async def _access(settings: Settings) -> AsyncIterator[Access]:
    if settings.tokens:
        yield Access(_from_files(settings.tokens))
        return
    if settings.proxy:
        _secret(settings.proxy.secret_file)

    from shunter.runtime.kube.access import AccessReviewer
    from shunter.runtime.kube.client import KubeError, connect
    from shunter.runtime.kube.tokens import Identity, TokenReviewer

    async def answered(review: Awaitable[T]) -> T:
        try:
            return await review
        except KubeError as error:
            log.warning("cannot review a caller: %s", error)
            raise ConnectionError("the API server does not answer") from None

    async with connect(settings.kubeconfig) as kube:
        for_shunter, for_the_cluster = TokenReviewer(kube, TOKEN_AUDIENCE), TokenReviewer(kube, None)
        rights = AccessReviewer(kube, GROUP)

        async def authenticate(token: str) -> Principal | None:
            who = await answered(for_shunter.identity_of(token))
            if who and who.namespace:
                return Principal(who.namespace, who)
            if not settings.access_reviews:
                return None
            who = who or await answered(for_the_cluster.identity_of(token))
            return Principal(None, who) if who else None

        async def review(who: Identity, right: Right, namespace: str) -> bool:
            return await answered(
                rights.allows(who, *right, None if namespace == ALL_NAMESPACES else namespace)
            )

        yield Access(authenticate, review, settings.access_reviews, settings.proxy)


def _secret(file: Path) -> str:
    try:
        return secret_in(file)
    except ValueError as error:
        raise FatalError(str(error)) from None


def _from_files(folder: Path) -> Authenticate:
    try:
        paths = [path for path in sorted(folder.iterdir()) if path.is_file() and path.name[0] != "."]
    except OSError as error:
        raise FatalError(f"cannot read the tokens in {folder}: {error.strerror}") from None
    tokens = {path: _secret(path) for path in paths}
    namespaces = {_digest(token): path.name for path, token in tokens.items()}
    if not namespaces or len(namespaces) < len(tokens):
        raise FatalError(f"{folder} must have a file for each namespace, each with a different token")

    async def look_up(token: str) -> Principal | None:
        return Principal(namespace) if (namespace := namespaces.get(_digest(token))) else None

    return look_up


def _digest(token: str) -> bytes:
    return hashlib.sha256(well_formed(token).encode()).digest()
