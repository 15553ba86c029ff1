"""The collector as a process."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from shunter.collector.api import Authenticate, Collector
from shunter.collector.store.database import Database, StoreError
from shunter.collector.store.retention import Retention
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.runtime.process import background, until_stopped
from shunter.runtime.text import decode, well_formed
from shunter.runtime.tls import presenting
from shunter.spec.formats.delivery import TOKEN_AUDIENCE

MIN_TOKEN_LENGTH = 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    database: str
    host: str | None
    port: int
    retention: Retention
    kubeconfig: Path | None = None
    tokens: Path | None = None
    tls: Path | None = None


async def run_collector(settings: Settings, stop: asyncio.Event) -> None:
    async with _authentication(settings) as authenticate, _opened(settings.database) as database:
        collector = Collector(database, authenticate)
        async with (
            presenting(settings.tls) as tls,
            listening(collector.app(), settings.host, settings.port, tls=tls, drain_seconds=10) as port,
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
async def _authentication(settings: Settings) -> AsyncIterator[Authenticate]:
    if settings.tokens:
        yield _from_files(settings.tokens)
        return

    from shunter.runtime.kube.client import KubeError, connect
    from shunter.runtime.kube.tokens import TokenReviewer

    async with connect(settings.kubeconfig) as kube:
        reviewer = TokenReviewer(kube, TOKEN_AUDIENCE)

        async def review(token: str) -> str | None:
            try:
                return await reviewer.namespace_of(token)
            except KubeError as error:
                log.warning("cannot review a token: %s", error)
                raise ConnectionError("the API server does not answer") from None

        yield review


def _from_files(folder: Path) -> Authenticate:
    try:
        paths = [path for path in sorted(folder.iterdir()) if path.is_file() and path.name[0] != "."]
        tokens = {path: decode(path.read_bytes(), "utf-8").text.strip() for path in paths}
    except OSError as error:
        raise FatalError(f"cannot read the tokens in {folder}: {error.strerror}") from None
    for path, token in tokens.items():
        if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
            raise FatalError(f"{path}: a token must be {MIN_TOKEN_LENGTH} or more printable ASCII characters")
    namespaces = {_digest(token): path.name for path, token in tokens.items()}
    if not namespaces or len(namespaces) < len(tokens):
        raise FatalError(f"{folder} must have a file for each namespace, each with a different token")

    async def look_up(token: str) -> str | None:
        return namespaces.get(_digest(token))

    return look_up


def _digest(token: str) -> bytes:
    return hashlib.sha256(well_formed(token).encode()).digest()
