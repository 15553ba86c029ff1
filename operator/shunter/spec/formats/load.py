"""What routers and the controller tell each other about load, on each poll. Backends go by their names."""

from typing import Annotated

from pydantic import Field

from shunter.spec.formats.base import Record
from shunter.spec.formats.plans import Level

Amount = Annotated[float, Field(ge=0, le=1e9)]


class Usage(Record):
    """One router's use of one backend. `served` and `diverted` are recent averages, in busy slots."""

    in_flight: Amount = 0  # calls sent and not yet ended
    awaiting: Amount = 0  # those of them with no first token yet
    held: Amount = 0  # calls queued in the router
    served: Amount = 0
    diverted: Amount = 0  # what the preferred plans would have sent here, but went elsewhere or was refused
    planned: Amount = 0  # the part of `served` that was workflows' steps
    flexible: Amount = 0  # and the part of that whose workflows have a `maxQualityLoss`
    expected: Amount = 0  # what `planned` would be if calls took as long as their Profiles say
    priorities: dict[str, Amount] = Field({}, max_length=10_000)  # of the workflows that are using it
    # Why the server turns down Shunter's key or model, until a call succeeds. It quotes nothing of a reply.
    refusal: str | None = Field(None, max_length=512)
    relayed: bool = False  # the calls go through a gateway, which reports them too
    max_priority: Amount | None = None  # the controller's word: the most that its namespace may claim in all
    ejected: bool = False  # its latest calls failed, so the router avoids it


class BackendLoad(Record):
    """A backend as one router should see it. Counts leave out that router's own calls, which it knows."""

    waiting: Amount = 0
    outstanding: Amount = 0  # waiting or running
    slots: Amount | None = None  # calls that it serves at once, over all ready replicas
    service_seconds: Amount | None = None  # mean time for which a call holds a slot
    down: bool = False  # it has no ready replica
    rival_priority: Amount = 0  # the sum of other routers' claims on it
    routers: dict[str, int] = Field({})  # how many routers share each of this router's workflows' claim


class Summary(Record):
    """A backend's whole load, for people. No decision rests on it."""

    source: str
    running: float | None = None
    waiting: float | None = None
    demand: float = 0
    ready_replicas: int | None = None
    reason: str | None = None  # why its load is not known
    message: str = ""


class Share(Record):
    tier: dict[str, Level]  # whose plan is meant
    share: float


class Allotment(Record):
    """What the fleet's planner gives one workflow."""

    mix: list[Share] = Field([])  # of its runs; empty if there is room for none
    prices: dict[str, Amount] = Field({})  # of a second of each backend, in negative log quality
    closed: list[str] = Field([])  # backends that have no replica, or are about to lose their last


class LoadSnapshot(Record):
    """A router ages a snapshot from its arrival, so clocks need not agree."""

    taken_at: float
    backends: dict[str, BackendLoad] = Field({})
    summaries: dict[str, Summary] = Field({})
    allotments: dict[str, Allotment] = Field({})  # by workflow; one that is left out runs its normal plan
