"""A batch of trajectories, as it lies in a router's spool and as it is sent to the collector.

It is lines of JSON. The first is `HEADER`. Each of the others is a Trajectory, or `{"bundle": TEXT}` with a
plan bundle as published. The collector answers 200 with a Receipt once all that it can read is durable.
Sending a batch again changes nothing.
"""

from pydantic import Field

from shunter.spec.formats.base import Record

BATCHES_PATH = "/v1/trajectories"

HEADER = b'{"batch":1}'
BUNDLE_PREFIX = b'{"bundle":'

MAX_BATCH_BYTES = 16 * 1024 * 1024
SPOOL_BYTES = 64 * 1024 * 1024


class Receipt(Record):
    rejected: int = 0  # trajectories that can never be stored
    cause: str = ""  # of the first
    missing_bundles: list[str] = Field([])  # revisions that its runs name and that the collector lacks
