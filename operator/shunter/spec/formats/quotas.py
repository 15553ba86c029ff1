"""What a router and the counter tell each other about quotas, on each poll."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from shunter.spec.formats.base import Record
from shunter.spec.kinds.grant import Limits, TeamUse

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
    team: Amounts = NOTHING  # for people: the team's tokens in the last minute, and spend in this period
    retry_after: float = 1  # seconds until there should be tokens again
    spent_until: str | None = None  # the end of the period, if all of its spend is gone


class QuotaState(Record):
    """A team's use of a grant, for people."""

    namespace: str | None = None
    grant: str  # OWNER/NAME
    tokens_last_minute: int = 0
    tokens_per_minute: int | None = None
    spent: float = 0
    spend_limit: float | None = None
    per: str | None = None

    @classmethod
    def of(cls, namespace: str | None, grant: str, limits: Limits, used: Amounts) -> "QuotaState":
        return cls(
            namespace=namespace,
            grant=grant,
            tokens_last_minute=round(used[0]),
            tokens_per_minute=limits.tokens_per_minute,
            spent=used[1],
            spend_limit=limits.spend.limit if limits.spend else None,
            per=limits.spend.per if limits.spend else None,
        )


def uses_in(status: Mapping[str, Any]) -> list[TeamUse]:
    """Of a ModelGrant. A row that this release cannot read is passed over."""
    uses = []
    for row in status.get("usage", ()):
        with suppress(ValidationError):
            uses.append(TeamUse.model_validate(row))
    return uses
