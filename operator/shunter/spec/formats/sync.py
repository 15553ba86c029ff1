"""A router's poll of the controller. The caller's token, not the request, decides the namespace."""

from typing import Any

from pydantic import Field

from shunter.spec.formats.base import Record
from shunter.spec.formats.bundle import Endpoint, Granted
from shunter.spec.formats.live import MAX_TALLIES, Tally
from shunter.spec.formats.load import Amount, LoadSnapshot, Usage
from shunter.spec.formats.promises import MAX_COUNTS, PromiseCounts
from shunter.spec.formats.quotas import MAX_REPORTS, QuotaLease, QuotaReport

SYNC_PATH = "/v1/sync"


class SyncRequest(Record):
    workflows: list[str] | None = Field(None, max_length=10_000)  # None: all in the namespace
    seen: dict[str, str] = Field({}, max_length=10_000)  # revisions that need not be sent again
    router: str = Field("", max_length=64)  # random, and new at each start
    usage: dict[str, Usage] = Field({}, max_length=10_000)  # for every backend in the router's bundles
    # For each workflow, the slots that its recent arrivals would keep busy on its normal plan.
    work: dict[str, Amount] = Field({}, max_length=10_000)
    # For each workflow under pressure, the Level of each backend that is.
    tiers: dict[str, dict[str, int]] = Field({}, max_length=10_000)
    # For each workflow most of whose latest runs failed, the commonest error code.
    failing: dict[str, str] = Field({}, max_length=10_000)
    tallies: list[Tally] = Field([], max_length=MAX_TALLIES)  # of answers since the last poll
    promises: list[PromiseCounts] = Field([], max_length=MAX_COUNTS)  # since the last poll
    quotas: list[QuotaReport] = Field([], max_length=MAX_REPORTS)
    gateway: bool = False  # it serves the teams to which its namespace has granted backends
    granted: bool = False  # this is no poll: it asks only for the manifests of what was granted
    features: list[str] = Field([], max_length=1000)  # of bundles; a router of the first release names none


class Offer(Record):
    revision: str
    text: str


class SyncReply(Record):
    """A workflow that is listed with no offer keeps the bundle that it has. One not listed is deleted."""

    workflows: list[str]
    offers: dict[str, Offer] = Field({})
    # For a router that serves the whole namespace: all of its backends whose features that router has.
    backends: dict[str, Endpoint] | None = None
    usable: list[str] | None = None  # every backend that the namespace may use now; any other is withdrawn
    load: LoadSnapshot | None = None
    leases: list[QuotaLease] = Field([])
    teams: dict[str, dict[str, Granted]] = Field({})  # for a gateway: by namespace and backend
    granted: list[dict[str, Any]] = Field([])
