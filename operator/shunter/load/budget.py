"""Shares a number of GPUs among fleets.

First each fleet's share is decided. A fleet above its share shrinks at once, and one below it grows only into
GPUs that no pod holds, so the budget is kept at every step of a rebalance.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto

from shunter.load.scaling import Recommendation, Replicas

INCUMBENCY = 1.25  # a replica takes minutes to load, so GPUs move only to a need that is clearly greater


@dataclass(frozen=True)
class GpuRequest:
    wanted: Recommendation
    replicas: Replicas
    min_replicas: int
    gpus: int | None  # of one replica; None if that cannot be read
    managed: bool = True  # if not, the grant is only advice: its GPUs count, and none are freed for it

    @property
    def held(self) -> int:
        """GPUs that its pods have or may get at any moment."""
        return (self.replicas.desired + self.replicas.leaving) * _size(self)


class Limit(Enum):
    BUDGET = auto()
    UNREADABLE_GPUS = auto()


@dataclass(frozen=True)
class Grant:
    replicas: int
    reason: str
    limit: Limit | None = None  # why it is less than was wanted


class _Rank(IntEnum):
    MINIMUM = auto()
    FIRST = auto()  # with no replica, a fleet serves nobody
    FAIR = auto()
    SPARE = auto()  # it may well not be used


def share(budget: int | None, claims: Sequence[GpuRequest]) -> list[Grant]:
    """A grant for each claim. Ties go to the earlier claim, so keep their order the same."""
    if budget is None:
        return [Grant(claim.wanted.replicas, claim.wanted.reason) for claim in claims]
    shares, order = _shares(budget, claims)
    counts = [min(due, claim.replicas.desired) for due, claim in zip(shares, claims, strict=True)]
    free = budget - sum(claim.held for claim in claims)
    for index in order:
        if counts[index] < shares[index] and _size(claims[index]) <= free:
            counts[index] += 1
            free -= _size(claims[index])
    return [_grant(budget, *row) for row in zip(claims, shares, counts, strict=True)]


def within(limit: int, claims: Sequence[GpuRequest]) -> list[GpuRequest]:
    """One namespace's claims, cut to its share of the budget. Not even `minReplicas` outranks that."""
    counts, _ = _shares(limit, claims)

    def taken(at: int) -> int:
        return (counts[at] if claims[at].managed else claims[at].replicas.desired) * _size(claims[at])

    managed = [at for at, claim in enumerate(claims) if claim.managed]
    excess = sum(map(taken, range(len(claims)))) - limit
    while excess > 0 and managed and taken(largest := max(managed, key=taken)):
        counts[largest] -= 1
        excess -= _size(claims[largest])
    return [
        claim
        if count >= claim.wanted.replicas
        else replace(
            claim,
            min_replicas=min(claim.min_replicas, count),
            wanted=replace(
                claim.wanted,
                replicas=count,
                reason=f"{claim.wanted.reason}; its namespace's share of {limit} GPUs leaves it {count}",
            ),
        )
        for claim, count in zip(claims, counts, strict=True)
    ]


def _shares(budget: int, claims: Sequence[GpuRequest]) -> tuple[list[int], list[int]]:
    """Also gives the claim of each new replica, most deserving first."""
    shares = [_floor(claim) for claim in claims]
    left = budget - sum(
        (count if claim.managed else claim.replicas.desired) * _size(claim)
        for count, claim in zip(shares, claims, strict=True)
    )
    bids = [(_bid(claim, shares[index]), index) for index, claim in enumerate(claims)]
    heapq.heapify(bids)
    order = []
    while bids:
        _, index = heapq.heappop(bids)
        claim = claims[index]
        if claim.gpus and shares[index] < claim.wanted.replicas and claim.gpus <= left:
            left -= claim.gpus
            shares[index] += 1
            if shares[index] > claim.replicas.desired:
                order.append(index)
            heapq.heappush(bids, (_bid(claim, shares[index]), index))
    return shares, order


def _floor(claim: GpuRequest) -> int:
    """Replicas that no other fleet's need can take away."""
    wanted, replicas = claim.wanted, claim.replicas
    if claim.gpus == 0:
        return wanted.replicas
    kept = min(wanted.replicas, replicas.desired)
    if claim.gpus is None or not claim.managed:
        return kept
    placed = max(replicas.desired - replicas.unschedulable, replicas.ready)
    return min(kept, claim.min_replicas if wanted.may_shrink else max(claim.min_replicas, placed))


def _bid(claim: GpuRequest, count: int) -> tuple[_Rank, float]:
    """For one replica more than `count`; the lowest wins. Fair bids meet the same share of every need."""
    wanted, has_it = claim.wanted, count < claim.replicas.desired
    need = wanted.peak * INCUMBENCY if has_it else wanted.need
    if claim.managed and count < claim.min_replicas:
        return _Rank.MINIMUM, count
    if not claim.managed or (wanted.placeable is not None and count >= wanted.placeable):
        return _Rank.SPARE, 0 if has_it else 1 + count
    return _Rank.FIRST if count == 0 and need else _Rank.FAIR, -need / (count + 0.5)


def _grant(budget: int, claim: GpuRequest, due: int, count: int) -> Grant:
    wanted = claim.wanted
    if claim.gpus == 0 or count == wanted.replicas:
        return Grant(wanted.replicas, wanted.reason)
    if claim.gpus is None:
        why = "the GPUs of a replica cannot be read, and there is a budget"
        return Grant(count, f"{wanted.reason}; {why}", Limit.UNREADABLE_GPUS)
    why = f"of {wanted.replicas} replicas wanted, the budget of {budget} GPUs leaves it {due}"
    if count < due:
        why += ", once other pods have let go of theirs"
    return Grant(count, f"{wanted.reason}; {why}", Limit.BUDGET)


def _size(claim: GpuRequest) -> int:
    return 1 if claim.gpus is None else claim.gpus
