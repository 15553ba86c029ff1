"""Reads a batch. A line that cannot be read costs only itself."""

import asyncio
import time
from dataclasses import dataclass, field

import orjson
from pydantic import ValidationError

from shunter.collector.store.runs import Arrival
from shunter.spec.formats.batch import BUNDLE_PREFIX, HEADER
from shunter.spec.formats.trajectory import BundleRow

SLICE_SECONDS = 0.002


class UnknownFormatError(Exception):
    """A later release wrote it, so the sender should keep it until the collector is upgraded."""


@dataclass
class Batch:
    runs: list[Arrival] = field(default_factory=list)
    bundles: list[tuple[BundleRow, bytes]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def fault_of(error: ValidationError) -> str:
    """The place and the cause, and none of the content."""
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))[:200]
    return f"{place}: {first['msg']}" if place else first["msg"]


async def read_batch(data: bytes) -> Batch:
    """Raises ValueError if it is no batch."""
    header, *lines = data.split(b"\n")
    if header != HEADER:
        raise UnknownFormatError if header.startswith(b'{"batch":') else ValueError("this is not a batch")
    batch, turn = Batch(), time.monotonic()
    for number, line in enumerate(lines, 2):
        try:
            if line.startswith(BUNDLE_PREFIX):
                batch.bundles.append(labelled(orjson.loads(line)["bundle"].encode()))
            elif line:
                batch.runs.append(Arrival.of(line))
        except ValidationError as error:
            batch.faults.append(f"line {number}: {fault_of(error)}")
        except (ValueError, TypeError, LookupError, AttributeError):
            batch.faults.append(f"line {number}: it is not a plan bundle")
        if time.monotonic() - turn > SLICE_SECONDS:
            await asyncio.sleep(0)
            turn = time.monotonic()
    return batch


def labelled(text: bytes) -> tuple[BundleRow, bytes]:
    """Only a bundle's label is read, so that one from a later release is stored too."""
    bundle = orjson.loads(text)
    return BundleRow(
        workflow=bundle["name"], revision=bundle["revision"], published_at=bundle["publishedAt"]
    ), text
