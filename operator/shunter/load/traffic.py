"""All of one router's traffic: a BackendState for each backend that its workflows may use."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial

from shunter.load.backend_state import SNAPSHOT_SECONDS, BackendState, FlowQueue, FlowSpec
from shunter.load.leases import Leases
from shunter.load.levels import Rate
from shunter.load.live import Tallies
from shunter.spec.formats.load import Allotment, LoadSnapshot, Summary, Usage

# An allotment outlasts a change of leader. After that, tiers steer runs among the replicas that there are.
ALLOTMENT_SECONDS = 60.0
SLOW_RUN = 2.5  # times the predicted latency; about one run in a hundred takes longer
LEAST_WINDOW_SECONDS, MOST_WINDOW_SECONDS = 2.5, 20.0
HOLD_SECONDS = 3.0  # a level lasts for one to one and a half times this after the wait has fallen


def arrival_window(deadline: float | None, latency: float) -> float:
    """Over how many seconds a workflow's arrivals are averaged, before prices follow them.

    If even a slow run has time to spare, a short burst can queue for the best model. If not, prices must
    rise before the burst has filled the slots.
    """
    if deadline is None:
        return Rate.memory
    return min(max(1.5 * (deadline - SLOW_RUN * latency), LEAST_WINDOW_SECONDS), MOST_WINDOW_SECONDS)


class Traffic:
    def __init__(self, rng: random.Random | None = None, hold_seconds: float = HOLD_SECONDS) -> None:
        self.rng = rng or random.Random()
        self.states: dict[str, BackendState] = {}
        self.tallies = Tallies()
        self.leases = Leases()
        self.usable: Collection[str] | None = None  # by the controller's last word; None if there is none
        self.withdrawn: Collection[str] = ()  # by the bundles' word
        # By workflow, in seconds of its normal plan's calls.
        self.arriving = defaultdict[str, Rate](Rate)
        self._allotments: tuple[float, Mapping[str, Allotment]] = (0.0, {})
        self._hold_seconds = hold_seconds
        self._summaries: tuple[float, Mapping[str, Summary]] = (0.0, {})

    def apart(self) -> "Traffic":
        """With flows of its own, under the same quotas."""
        traffic = Traffic()
        traffic.leases = self.leases
        return traffic

    def is_withdrawn(self, backend: str) -> bool:
        """It is asked before each call, since a run keeps the bundle that it began with."""
        return backend in self.withdrawn or (self.usable is not None and backend not in self.usable)

    def flow(self, spec: FlowSpec) -> FlowQueue:
        state = self.states.get(spec.backend)
        if state is None or state.address != spec.address:
            withdrawn = partial(self.is_withdrawn, spec.backend)
            state = BackendState(spec.address, self.rng, self._hold_seconds, withdrawn)
            self.states[spec.backend], state.leases = state, self.leases
        return state.flow(spec)

    def keep_only(self, flow_specs: Iterable[FlowSpec]) -> None:
        """Forgets idle flows of workflows that are no longer served, and opens those of new ones."""
        wanted = {self.flow(spec) for spec in flow_specs}
        for name in self.arriving.keys() - {flow.spec.workflow for flow in wanted}:
            del self.arriving[name]
        for name, state in list(self.states.items()):
            state.flows = {k: v for k, v in state.flows.items() if v in wanted or v.in_flight or v.held}
            if not state.flows:
                del self.states[name]

    def usage(self, now: float) -> dict[str, Usage]:
        return {name: state.usage(now) for name, state in self.states.items()}

    def work(self, now: float) -> dict[str, float]:
        return {name: min(slots, 1e9) for name, rate in self.arriving.items() if (slots := rate.read(now))}

    def allotment(self, workflow: str, now: float) -> Allotment | None:
        at, allotments = self._allotments
        return allotments.get(workflow) if now - at <= ALLOTMENT_SECONDS else None

    def summaries(self, now: float) -> Mapping[str, Summary]:
        at, summaries = self._summaries
        return summaries if now - at <= SNAPSHOT_SECONDS else {}

    def absorb(self, snapshot: LoadSnapshot, now: float) -> None:
        self._summaries = now, snapshot.summaries
        self._allotments = now, snapshot.allotments
        for name, news in snapshot.backends.items():
            if state := self.states.get(name):
                state.absorb(news, now)
        for workflow, allotment in snapshot.allotments.items():
            # It has no leave to lose quality, so a move from its best plan must show in its tier.
            for backend in allotment.prices if any(part.tier for part in allotment.mix) else ():
                flow = self.states[backend].flows.get(workflow) if backend in self.states else None
                if flow and not flow.spec.flexible:
                    flow.levels.raise_to_busy(now)
