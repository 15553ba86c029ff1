"""Pure: what one router may still use of each quota. No call waits for the counter.

A call is let through while anything is left of the lease, less what is reserved for calls under way.
When the counter falls silent, the router goes on alone with its share: of the rate for tokens, and of a small
part of the limit for spend.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shunter.spec.errors import Code, RunError
from shunter.spec.formats.quotas import MAX_REPORTS, NOTHING, Amounts, QuotaKey, QuotaLease, QuotaReport
from shunter.spec.kinds.backend import Cost
from shunter.spec.kinds.grant import Limits

LEASE_SECONDS = 5.0  # of silence, after which the counter gives a lease to others
ALONE_MINUTES = 0.25  # of tokens, that routers with no counter may save up
ALONE_SPEND = 0.05  # the part of the limit that they may spend
STRANGERS_SHARE = 0.1  # of a router that has never had a lease
FIRST_GUESS_TOKENS = 1024  # of an answer, until one has been seen
BYTES_PER_TOKEN = 4


class Allotment:
    """One router's part of one quota."""

    def __init__(self, key: QuotaKey) -> None:
        self.key = key
        self.used, self._reserved = NOTHING, NOTHING
        self._calls = self._refused = 0
        self._wanted = 0.0
        self._lease: QuotaLease | None = None
        self._tokens = self._spend = math.inf  # what is left
        self._heard_at = -math.inf
        self._alone_at: float | None = None  # when it last refilled itself
        self._answer: float | None = None  # tokens; a recent mean
        self._density = 1 / BYTES_PER_TOKEN  # prompt tokens for each byte of a request
        self.reported = False

    @property
    def is_settled(self) -> bool:
        """Whether nothing would be lost with it."""
        return not self._calls and self.used == (self._lease.saved if self._lease else NOTHING)

    @property
    def team(self) -> Amounts | None:
        """The whole team's use, by the counter's last word."""
        return self._lease.team if self._lease else None

    def claim(
        self, limits: Limits, prices: Cost, size: int, most: float, answers: int, now: float
    ) -> "Claim":
        """For a request of `size` bytes, for `answers` of at `most` that many tokens. Raises RunError."""
        usual = FIRST_GUESS_TOKENS if self._answer is None else 1.5 * self._answer
        claim = Claim(self, prices, size, size * self._density, answers * min(most, usual), answers)
        tokens, cost = claim.reserved
        self._wanted += tokens
        if alone := now - self._heard_at > LEASE_SECONDS:
            self._go_on_alone(limits, now)
        if cost and limits.spend and self._spend <= self._reserved[1]:
            raise self._refusal(
                f"{limits.spend.limit:g} for each {limits.spend.per.lower()}", alone, spend=True
            )
        if limits.tokens_per_minute and self._tokens <= self._reserved[0]:
            raise self._refusal(f"{limits.tokens_per_minute} tokens a minute", alone, spend=False)
        self._calls += 1
        self._reserved = self._reserved[0] + tokens, self._reserved[1] + cost
        return claim

    def settle(self, claim: "Claim", tokens: float, cost: float) -> None:
        self._calls -= 1
        left = (max(0.0, total - own) for total, own in zip(self._reserved, claim.reserved, strict=True))
        self._reserved = (next(left), next(left)) if self._calls else NOTHING
        self.used = self.used[0] + tokens, self.used[1] + cost
        self._tokens -= tokens
        self._spend -= cost

    def learn(self, size: int, read: float, written: float) -> None:
        """Quickly upwards and slowly downwards, since too low a guess lets too much through."""
        answer, density = self._answer or written, read / max(size, 1)
        self._answer = answer + (0.5 if written > answer else 0.1) * (written - answer)
        self._density += (0.5 if density > self._density else 0.1) * (min(density, 1.0) - self._density)

    def report(self) -> QuotaReport:
        lease, wanted, refused = self._lease, self._wanted, self._refused
        self._wanted, self._refused, self.reported = 0.0, 0, True
        return QuotaReport(
            key=self.key,
            used=self.used,
            saved=lease.saved if lease else NOTHING,
            reserved=self._reserved,
            wanted=min(wanted, 1e18),
            refused=refused,
            share=lease.share if lease else None,
        )

    def absorb(self, lease: QuotaLease, reported: Amounts, now: float) -> None:
        self._lease, self._heard_at, self._alone_at = lease, now, None
        self._tokens = math.inf if lease.tokens is None else lease.tokens - (self.used[0] - reported[0])
        self._spend = math.inf if lease.spend is None else lease.spend - (self.used[1] - reported[1])

    def _go_on_alone(self, limits: Limits, now: float) -> None:
        share = self._lease.share if self._lease else STRANGERS_SHARE
        if self._alone_at is None:
            self._alone_at = self._heard_at + LEASE_SECONDS if self._lease else now
        if limits.spend:
            self._spend = min(self._spend, share * ALONE_SPEND * limits.spend.limit)
        if limits.tokens_per_minute:
            rate = share * limits.tokens_per_minute
            self._tokens = min(self._tokens + rate * (now - self._alone_at) / 60, rate * ALONE_MINUTES)
        self._alone_at = now

    def _refusal(self, limit: str, alone: bool, *, spend: bool) -> RunError:
        lease, quota = self._lease, f"the quota of {limit} in ModelGrant {self.key.owner}/{self.key.grant}"
        self._refused += 1
        if spend and lease and lease.spent_until:
            message = f"this namespace has spent {quota}; it is renewed at {lease.spent_until}"
            return RunError(Code.SPEND_QUOTA_EXCEEDED, message, had_no_effect=True)
        message = f"this namespace has reached {quota}"
        if alone:
            message = f"this router has used its part of {quota}, and the controller does not answer"
        elif spend:
            message = f"what is left of {quota} is held for other calls"
        wait = lease.retry_after if lease and not (alone or spend) else 1.0
        return RunError(Code.QUOTA_EXCEEDED, message, had_no_effect=True, retry_after=wait)


@dataclass(slots=True)
class Claim:
    """What is reserved for one call. Always end with `counted` or `uncounted`."""

    allotment: Allotment
    prices: Cost
    size: int
    read: float
    written: float
    answers: int
    events: int = 0  # of its stream, so far

    @property
    def reserved(self) -> Amounts:
        return self.read + self.written, self.prices.of(self.read, self.written)

    def counted(self, read: int, written: int, cost: float) -> None:
        """By the server's own count, which is nothing if it turned the call down."""
        self.allotment.settle(self, read + written, cost)
        if read and written:
            self.allotment.learn(self.size, read, written / max(1, self.answers))

    def uncounted(self, read: int, written: int, *, streams: bool) -> None:
        """The server worked, and gave no full count. Hanging up must not make a call free."""
        prompt, answer = read or self.read, max(written, self.events) or (0 if streams else self.written)
        self.allotment.settle(self, prompt + answer, self.prices.of(prompt, answer))


class Leases:
    def __init__(self) -> None:
        self._allotments: dict[QuotaKey, Allotment] = {}
        self._wanted: set[QuotaKey] = set()

    def of(self, key: QuotaKey) -> Allotment:
        return self._allotments.get(key) or self._allotments.setdefault(key, Allotment(key))

    def keep(self, keys: Iterable[QuotaKey]) -> None:
        """These are leased before their first call. Others are reported until their counts are safe."""
        self._wanted = {self.of(key).key for key in keys}

    @property
    def has_news(self) -> bool:
        return any(not allotment.reported for allotment in self._allotments.values())

    @property
    def has_counts(self) -> bool:
        return any(not allotment.is_settled for allotment in self._allotments.values())

    def reports(self) -> list[QuotaReport]:
        """No allotment is ever dropped, since a new one's running total would start again."""
        due = [one for key, one in self._allotments.items() if key in self._wanted or not one.is_settled]
        for one in self._allotments.values():
            one.reported = True
        return [one.report() for one in due[:MAX_REPORTS]]

    def absorb(self, reports: Sequence[QuotaReport], leases: Iterable[QuotaLease], now: float) -> None:
        reported = {report.key: report.used for report in reports}
        for lease in leases:
            if lease.key in reported:
                self.of(lease.key).absorb(lease, reported[lease.key], now)
