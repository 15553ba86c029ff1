"""The collector beside the router of `shunter serve`: the same two as in a cluster, talking over loopback."""

import hmac
import logging
import secrets as random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from shunter.collector.api import Collector
from shunter.collector.store.database import Database, StoreError
from shunter.collector.store.retention import Retention
from shunter.models.secrets import Secrets
from shunter.router.catalog import Catalog
from shunter.router.recording.recorder import Recorder, recording
from shunter.router.recording.spool import Spool
from shunter.runtime.listener import listening
from shunter.runtime.process import background
from shunter.spec.formats.batch import SPOOL_BYTES

DATABASE_FILE = "runs.sqlite"
NAMESPACE = "local"

log = logging.getLogger(__name__)


@asynccontextmanager
async def recording_here(catalog: Catalog, secrets: Secrets, folder: Path | None) -> AsyncIterator[Recorder]:
    token = random.token_urlsafe()

    async def authenticate(given: str) -> str | None:
        return NAMESPACE if given.isascii() and hmac.compare_digest(given, token) else None

    async with AsyncExitStack() as stack:
        try:
            database = await _open(stack, folder)
        except StoreError as error:
            log.warning(
                "cannot use %s (%s), so runs are kept only until this stops; see --data", folder, error
            )
            database = await _open(stack, None)
        collector = Collector(database, authenticate)
        port = await stack.enter_async_context(listening(collector.app(), "127.0.0.1", 0))
        await stack.enter_async_context(background(collector.keep_tidy(Retention())))
        url, spool = f"http://127.0.0.1:{port}", Spool(None, SPOOL_BYTES)
        async with recording(catalog, secrets, url, lambda: token, spool, content=True) as recorder:
            yield recorder


async def _open(stack: AsyncExitStack, folder: Path | None) -> Database:
    folder = folder or Path(stack.enter_context(TemporaryDirectory(prefix="shunter-")))
    with suppress(OSError):  # only in a folder of our own making, so that content is not committed by mistake
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_text("*\n")
    database = Database(str(folder.absolute() / DATABASE_FILE))
    stack.push_async_callback(database.close)
    await database.migrate()
    return database
