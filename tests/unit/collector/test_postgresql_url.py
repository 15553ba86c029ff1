"""URLs that were written for libpq."""

import ssl
from urllib.parse import parse_qsl, urlsplit

import pytest

from shunter.collector.store.postgresql_url import for_asyncpg

BASE = "postgresql://user:p%40ss@127.0.0.1/runs"
SYSTEM = {"sslmode": "verify-full", "sslrootcert": ssl.get_default_verify_paths().cafile}


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ("sslmode=require&options=endpoint%3Dep-1", {"sslmode": "require", "options": "endpoint=ep-1"}),
        ("password=a+b%26", {"password": "a+b&"}),
        ("ssl=true", {"sslmode": "require"}),
        ("sslmode=verify-full&ssl=true", {"sslmode": "verify-full"}),
        ("sslrootcert=system", SYSTEM),
        ("sslmode=require&channel_binding=require", SYSTEM),
        ("channel_binding=require&sslrootcert=/ca", {"sslmode": "verify-full", "sslrootcert": "/ca"}),
        ("channel_binding=prefer&gssencmode=disable&keepalives=1&connect_timeout=9", {}),
    ],
)
def test_parameters_are_put_in_the_drivers_terms(given, passed):
    assert dict(parse_qsl(urlsplit(for_asyncpg(f"{BASE}?{given}").url).query)) == passed


@pytest.mark.parametrize(
    ("query", "seconds"), [("", 5), ("?connect_timeout=15", 15), ("?connect_timeout=0", None)]
)
def test_the_timeout_is_kept(query, seconds):
    assert for_asyncpg(BASE + query).connect_seconds == seconds


@pytest.mark.parametrize("given", ["keepalives_idle=30", "channel_binding=require"])
def test_what_is_left_out_or_replaced_is_said(given):
    (note,) = for_asyncpg(f"{BASE}?{given}").notes
    assert given.partition("=")[0] in note


@pytest.mark.parametrize(
    "given",
    [
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "sslcrldir=/crl",
        "channel_binding=requier",
        "sslrootcert=system&sslmode=require",
        "connect_timeout=soon",
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(given):
    with pytest.raises(ValueError, match=given.partition("=")[0]):
        for_asyncpg(f"{BASE}?{given}")
