"""The collector beside the router of `shunter serve`: the same two as in a cluster, talking over loopback."""

import hmac
import logging
import secrets as random
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from shunter.collector.access import Access, Authenticate, Principal
from shunter.collector.api import Collector
from shunter.collector.store.database import Database, StoreError
from shunter.collector.store.retention import Retention
from shunter.models.secrets import Secrets
from shunter.router.catalog import Catalog
from shunter.router.recording.recorder import Recorder, recording
from shunter.router.recording.spool import Spool, claimed_folder
from shunter.runtime.errors import FatalError
from shunter.runtime.listener import listening
from shunter.runtime.process import background, on_own_loop
from shunter.spec.formats.batch import SPOOL_BYTES

DATABASE_FILE = "runs.sqlite"
SPOOL_FOLDER = "spool"
NAMESPACE = "local"

log = logging.getLogger(__name__)


@asynccontextmanager
async def recording_here(catalog: Catalog, secrets: Secrets, folder: Path | None) -> AsyncIterator[Recorder]:
    """Raises FatalError at the end if runs that `folder` should have kept were lost."""
    token = random.token_urlsafe()

    async def authenticate(given: str) -> Principal | None:
        return Principal(NAMESPACE) if given.isascii() and hmac.compare_digest(given, token) else None

    async with AsyncExitStack() as stack:
        try:
            url = await stack.enter_async_context(on_own_loop(_collecting(folder, authenticate)))
        except StoreError as error:
            log.warning(
                "cannot use %s (%s), so runs are kept only until this stops; see --data", folder, error
            )
            folder = None  # what waits in its spool must not go to a database that will be deleted
            url = await stack.enter_async_context(on_own_loop(_collecting(None, authenticate)))
        spool = Spool(folder and _spool_folder(stack, folder), SPOOL_BYTES)
        async with recording(catalog, secrets, url, lambda: token, spool, content=True) as recorder:
            yield recorder
    if folder and spool.unsaved:
        raise FatalError(f"runs were lost: {spool.unsaved} could be neither stored nor spooled in {folder}")


def _spool_folder(stack: AsyncExitStack, folder: Path) -> Path | None:
    try:
        return stack.enter_context(claimed_folder(folder / SPOOL_FOLDER))
    except OSError as error:
        log.warning("cannot use the spool, so runs wait for the database in memory: %s", error)
        return None


@asynccontextmanager
async def _collecting(folder: Path | None, authenticate: Authenticate) -> AsyncIterator[str]:
    """Yields the collector's address. It need not drain: what it has not acknowledged stays in the spool."""
    async with AsyncExitStack() as stack:
        collector = Collector(await _open(stack, folder), Access(authenticate))
        async with (
            listening(collector.app(), "127.0.0.1", 0, drain_seconds=1) as port,
            background(collector.keep_tidy(Retention())),
        ):
            yield f"http://127.0.0.1:{port}"


async def _open(stack: AsyncExitStack, folder: Path | None) -> Database:
    folder = folder or Path(stack.enter_context(TemporaryDirectory(prefix="shunter-")))
    with suppress(OSError):  # only in a folder of our own making, so that content is not committed by mistake
        folder.mkdir(parents=True)
        (folder / ".gitignore").write_text("*\n")
    database = Database(str(folder.absolute() / DATABASE_FILE))
    stack.push_async_callback(database.close)
    await database.migrate()
    return database
