"""The demanded set of one run. A step is offered only when it is demanded and all that it reads is known.

Each edge is visited a fixed number of times and nothing recurses, so a run is linear in its graph.
"""

from collections import ChainMap, defaultdict, deque
from collections.abc import Iterable, Mapping
from enum import Enum, auto

from shunter.spec.graph.graph import Graph, Node


class Phase(Enum):
    GATED = auto()  # waiting for what `when` reads
    OPEN = auto()  # sure to run; waiting for its other reads
    SETTLED = auto()  # its output is known


class Demand:
    """Take a step from `pop`. If GATED, answer with `open` or `settle`; if OPEN, run it and `settle`."""

    def __init__(
        self,
        graph: Graph,
        outputs: Iterable[str],
        known: Iterable[str] = (),
        nodes: Mapping[str, Node] | None = None,
    ) -> None:
        """Nothing is demanded on behalf of `known` steps. `nodes` are the graph's, if it has grown."""
        self.nodes = nodes or graph.nodes
        self.phase = dict.fromkeys(known, Phase.SETTLED)
        self._unsettled = 0
        self._blockers: dict[str, int] = {}
        self._readers: defaultdict[str, list[str]] = defaultdict(list)
        self._due: deque[str] = deque()
        self._watchers: dict[str, str] = {}
        self._inputs = [name for output in outputs for name in graph.outputs[output].needs.inputs]
        self._demand(graph.roots(outputs))

    @property
    def met(self) -> bool:
        return self._unsettled == 0

    def pop(self) -> Node | None:
        while self._due:
            if self.phase[name := self._due.popleft()] is not Phase.SETTLED:
                return self.nodes[name]
        return None

    def take_inputs(self) -> list[str]:
        """The inputs that have become necessary since the last call."""
        inputs, self._inputs = self._inputs, []
        return inputs

    def open(self, name: str) -> None:
        self._demand(self._enter(name, Phase.OPEN))

    def grow(self, node: Node, added: Mapping[str, Node]) -> None:
        """Puts `node` in place of the open step of that name, which now waits on what `node` reads."""
        self.put({**added, node.step.name: node})
        if node.step.name in self.phase:  # else a repair has closed its branch while it ran
            self.open(node.step.name)

    def put(self, nodes: Mapping[str, Node]) -> None:
        """Adds nodes, or replaces some, and demands none of them."""
        if not isinstance(self.nodes, ChainMap):
            self.nodes = ChainMap({}, dict(self.nodes))
        self.nodes.update(nodes)

    def want(self, name: str, watcher: str) -> None:
        """Demands a step on behalf of an open one, which is offered again once it is settled."""
        self._watchers[name] = watcher
        self._demand([name])

    def settle(self, name: str) -> None:
        """Also takes a step that is not demanded now, or not yet due, but whose output has come."""
        self._unsettled -= name in self.phase
        self.phase[name] = Phase.SETTLED
        if name in self._watchers:
            self._due.append(self._watchers.pop(name))
        for reader in self._readers.pop(name, ()):
            self._blockers[reader] -= 1
            if not self._blockers[reader]:
                self._due.append(reader)

    def _demand(self, names: Iterable[str]) -> None:
        pending = deque(names)
        while pending:
            name = pending.popleft()
            if name not in self.phase:
                self._unsettled += 1
                pending += self._enter(name, Phase.GATED if self.nodes[name].when else Phase.OPEN)

    def _enter(self, name: str, phase: Phase) -> list[str]:
        """Moves a step to `phase`, and returns the steps that it now waits for."""
        node = self.nodes[name]
        reads = node.gate if phase is Phase.GATED else node.needs
        self.phase[name] = phase
        self._inputs += reads.inputs
        blockers = [parent for parent in reads.steps if self.phase.get(parent) is not Phase.SETTLED]
        self._blockers[name] = len(blockers)
        for parent in blockers:
            self._readers[parent].append(name)
        if not blockers:
            self._due.append(name)
        return blockers
