"""Reads a model server's own `/metrics`."""

import asyncio

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from shunter.load.meter import Unknown
from shunter.models.connection import Credentials
from shunter.models.http import server_of, transport_error
from shunter.runtime.prometheus import Series
from shunter.spec.errors import Code

SCRAPE_SECONDS = 4.0
MAX_BYTES = 4 << 20
MAX_SERIES = 2000


async def scrape(
    session: aiohttp.ClientSession, url: str, names: tuple[str, ...], credentials: Credentials
) -> list[Series]:
    """The series with those names. Raises Unknown, whose words can follow the URL and quote no reply."""
    body = bytearray()
    try:
        async with (
            asyncio.timeout(SCRAPE_SECONDS),
            session.get(
                url,
                headers={"Accept": "text/plain", **credentials.headers},
                ssl=credentials.trust,
                allow_redirects=False,
            ) as reply,
        ):
            if reply.status != 200:
                raise Unknown(f"answered {reply.status}")
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise Unknown(f"is larger than {MAX_BYTES >> 20} MiB")
    except TimeoutError:
        raise Unknown(f"gave no answer within {SCRAPE_SECONDS:g} s") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise Unknown(f"failed: {transport_error(Code.BACKEND_FAILED, server_of(url), error)}") from None
    return parse(body.decode(errors="replace"), names, server_of(url))


def parse(text: str, names: tuple[str, ...], instance: str) -> list[Series]:
    """Only the wanted lines reach the parser, which is slow: they are about 1 in 50 of vLLM's."""
    starts = tuple(name + mark for name in names for mark in "{ ")
    lines = [line for line in text.split("\n") if line.startswith(starts)]
    if len(lines) > MAX_SERIES:
        raise Unknown(f"has more than {MAX_SERIES} series of load")
    try:
        return [
            Series(sample.name, sample.labels | {"instance": instance}, float(sample.value))
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
        ]
    except (ValueError, IndexError, OverflowError):
        raise Unknown("is not in Prometheus' text format") from None
