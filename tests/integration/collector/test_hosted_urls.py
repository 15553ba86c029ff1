"""A hosted database's URL, against a real PostgreSQL with TLS."""

import pytest
import sqlalchemy as sa

from shunter.collector.store.database import Database, StoreError
from testbed.pki import Authority
from testbed.postgres import serve_postgres

HOSTED = "sslmode=require&channel_binding=require&connect_timeout=10&keepalives=1&keepalives_idle=30"


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    """Its URL, and the file of its authority."""
    authority = Authority(tmp_path_factory.mktemp("hosted") / "pki")
    with serve_postgres("fsync=off", tls=authority.issue("db", "CN=db", ["127.0.0.1"])) as url:
        yield f"{url}/postgres?{HOSTED}", authority.certificate


async def is_encrypted(url):
    database = Database(url)
    try:
        await database.migrate()
        async with database.reading() as connection:
            return await connection.scalar(
                sa.text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
            )
    finally:
        await database.close()


async def test_it_connects_over_tls_to_a_server_that_it_can_verify(hosted):
    url, authority = hosted
    assert await is_encrypted(f"{url}&sslrootcert={authority}")


async def test_channel_binding_is_not_dropped_for_a_server_that_it_cannot_verify(hosted):
    with pytest.raises(StoreError, match=r"not trusted.*sslrootcert"):
        await is_encrypted(hosted[0])


async def test_a_misspelt_parameter_is_named(hosted):
    url, authority = hosted
    with pytest.raises(StoreError, match="sslmod"):
        await is_encrypted(f"{url}&sslrootcert={authority}&sslmod=require")
