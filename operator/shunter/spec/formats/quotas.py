"""What a router and the counter tell each other about quotas, on each poll."""

from typing import Annotated, NamedTuple

from pydantic import Field

from shunter.spec.formats.base import Record

MAX_REPORTS = 10_000

_Amount = Annotated[float, Field(ge=0, le=1e18)]

Amounts = tuple[_Amount, _Amount]  # tokens, and their cost

NOTHING: Amounts = (0.0, 0.0)


class QuotaKey(NamedTuple):
    owner: str
    grant: str
    team: str = ""  # a namespace. Only a gateway names it; to any other router it is its own.


class QuotaReport(Record):
    """`used` runs from the router's start, so a report that is sent twice counts once."""

    key: QuotaKey
    used: Amounts = NOTHING
    saved: Amounts = NOTHING  # the part of `used` that a counter has said it will not forget
    reserved: Amounts = NOTHING  # for calls under way
    wanted: _Amount = 0  # tokens, since the last report, those of refused calls included
    refused: Annotated[int, Field(ge=0, le=10**9)] = 0  # calls, since the last report
    share: Annotated[float, Field(ge=0, le=1)] | None = None  # of its last lease


class QuotaLease(Record):
    """What the router may use beyond the `used` that it reported. None is no limit."""

    key: QuotaKey
    tokens: float | None = None
    spend: float | None = None
    share: float = 1  # its part of the quota, among all routers
    saved: Amounts = NOTHING
    retry_after: float = 1  # seconds until there should be tokens again
    spent_until: str | None = None  # the end of the period, if all of its spend is gone
