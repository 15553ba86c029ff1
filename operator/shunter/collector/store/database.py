"""Opens and migrates a database, and hands out its transactions.

Rows that are read to be changed are locked: on PostgreSQL one by one, on SQLite by taking the whole file.
"""

import asyncio
import logging
import sqlite3
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from shunter.collector.store.postgresql_url import for_asyncpg

HEAD = "5"
SQLITE_NOW = "((julianday('now') - 2440587.5) * 86400)"
POSTGRESQL_NOW = "date_part('epoch', clock_timestamp())"

_MIGRATION_LOCK = 0x5368756E746572
_BUSY_SECONDS = 20
DIRECT_CONNECTIONS = 10

T = TypeVar("T")

log = logging.getLogger(__name__)


class StoreError(Exception):
    """The database cannot be used now. The message holds no password and no content."""


class _Now(FunctionElement[float]):
    type = sa.Double()
    inherit_cache = True


@compiles(_Now)
def _read_clock(element: _Now, compiler: SQLCompiler, **_: Any) -> str:
    is_sqlite = compiler.dialect.name == "sqlite"
    return SQLITE_NOW if is_sqlite else POSTGRESQL_NOW


NOW = _Now()  # seconds since 1970 by the database's clock, which all replicas share


class Database:
    def __init__(self, location: str) -> None:
        """`location` is a postgresql:// URL, or the path of a SQLite file."""
        self.is_sqlite = "://" not in location
        self._file = Path(location) if self.is_sqlite else None
        self._idle: list[Any] = []  # asyncpg's own connections
        self._turns = asyncio.Semaphore(DIRECT_CONNECTIONS)
        self._direct: sqlite3.Connection | None = None
        if self.is_sqlite:
            # In one pool, the one writer would wait behind every reader, and all other writers behind it.
            self._engine, self._writer = _sqlite(location), _sqlite(location)
        else:
            self._connect = _connector(location)
            self._engine = self._writer = create_async_engine(
                "postgresql+asyncpg://", async_creator=self._connect, pool_pre_ping=True, hide_parameters=True
            )
        self._one_writer = asyncio.Lock() if self.is_sqlite else nullcontext()

    async def migrate(self) -> None:
        """Safe while other replicas do the same."""
        if self._file:
            with _classified():
                self._file.parent.mkdir(parents=True, exist_ok=True)
                if not self._file.exists():  # closing a file would release this process's locks on it
                    self._file.touch(0o600)
                await asyncio.to_thread(_use_log, self._file)
        async with self.reading() as connection:  # another's lock must not stop what has nothing to write
            if await connection.run_sync(_version) == HEAD:
                return
        async with self.writing() as connection:
            if not self.is_sqlite:
                await connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            await connection.run_sync(_upgrade)

    async def close(self) -> None:
        await self._engine.dispose()
        await self._writer.dispose()
        if self._direct:
            async with self._one_writer:
                self._direct.close()
        while self._idle:
            self._idle.pop().terminate()

    async def at_once(self, statement: str, *arguments: Any) -> Any:
        """PostgreSQL only: a transaction of one statement, in one round trip. Returns its first row."""
        async with self._turns:
            while self._idle and self._idle[-1].is_closed():
                self._idle.pop()
            with _classified():
                connection = self._idle.pop() if self._idle else await self._connect()
            try:
                row = await connection.fetchrow(statement, *arguments)
            except BaseException as error:
                connection.terminate()
                if isinstance(error, Exception):
                    raise StoreError(type(error).__name__) from None  # its message may quote a row
                raise
            self._idle.append(connection)
            return row

    async def in_one_go(self, transaction: Callable[[sqlite3.Connection], T]) -> T:
        """SQLite only: a whole transaction in one visit to a thread. `writing` makes several a statement."""
        with _classified():
            async with self._one_writer:
                return await asyncio.to_thread(self._commit, transaction)

    def _commit(self, transaction: Callable[[sqlite3.Connection], T]) -> T:
        if self._direct is None:
            direct = sqlite3.connect(
                str(self._file), timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            _prepare(direct)
            self._direct = direct
        with self._direct:
            self._direct.execute("BEGIN IMMEDIATE")
            return transaction(self._direct)

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[AsyncConnection]:
        with _classified():
            async with self._engine.connect() as connection:
                yield connection

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[AsyncConnection]:
        """What the block wrote is durable when it ends."""
        with _classified():
            async with self._one_writer, self._writer.begin() as connection:
                if self.is_sqlite:
                    await connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)


@contextmanager
def _classified() -> Iterator[None]:
    try:
        yield
    except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise StoreError(str(getattr(error, "orig", None) or error) or "it timed out") from None


def _use_log(file: Path) -> None:
    """SQLite does not wait its turn to change the mode, so two that start together must try again."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            with closing(sqlite3.connect(file)) as connection:
                connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _sqlite(path: str) -> AsyncEngine:
    engine = create_async_engine(
        sa.URL.create("sqlite+aiosqlite", database=path),
        connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
        hide_parameters=True,
    )
    sa.event.listen(engine.sync_engine, "connect", lambda connection, _: _prepare(connection))
    return engine


def _prepare(connection: Any) -> None:
    cursor = connection.cursor()
    for pragma in ("synchronous=FULL", "secure_delete=ON", "journal_size_limit=16777216"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


def _connector(url: str) -> Callable[[], Awaitable[Any]]:
    if not url.startswith(("postgresql://", "postgres://")):
        raise StoreError("it must be a postgresql:// URL, or the path of a SQLite file")
    import asyncpg

    try:
        address = for_asyncpg(url)
    except ValueError as error:
        raise StoreError(str(error)) from None
    for note in address.notes:
        log.warning("the database's URL has %s", note)

    async def connect() -> Any:
        try:
            return await asyncpg.connect(address.url, timeout=address.connect_seconds, command_timeout=60)
        except ssl.SSLCertVerificationError as error:
            cause = f"the server's certificate is not trusted ({error.verify_message})"
            raise StoreError(f"{cause}; name its authority in the URL's sslrootcert") from None
        except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            raise StoreError(str(error)) from None
        except ValueError:
            raise StoreError("its URL is malformed; percent-encode the password") from None

    return connect


def _version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    return found


def _upgrade(connection: sa.Connection) -> None:
    found = _version(connection)
    if found == HEAD:
        return
    if found and not (found.isdigit() and int(found) < int(HEAD)):
        raise StoreError(f"its schema is version {found}, and this release knows only up to {HEAD}")

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, HEAD)
