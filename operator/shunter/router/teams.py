"""Pure: for a gateway, each team's way to each backend that it was granted."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from shunter.load.backend_state import FlowSpec
from shunter.spec.formats.bundle import Endpoint, Granted
from shunter.spec.formats.quotas import QuotaKey
from shunter.spec.kinds.workflow import DEFAULT_PRIORITY


class Teams:
    def __init__(self) -> None:
        self.terms: Mapping[str, Mapping[str, Granted]] = {}
        self.ways: dict[str, dict[str, tuple[Endpoint, FlowSpec]]] = {}
        self._backends: dict[str, tuple[Endpoint, FlowSpec]] = {}

    def align(self, backends: Mapping[str, tuple[Endpoint, FlowSpec]], usable: Collection[str]) -> None:
        """A backend that is `usable` and not among `backends` has a bad edit, and stays as it was."""
        self._backends = {name: way for name, way in self._backends.items() if name in usable} | dict(
            backends
        )
        self.ways = {
            team: {name: self._way(team, one) for name, one in terms.items() if name in self._backends}
            for team, terms in self.terms.items()
        }

    def flow_specs(self) -> Iterator[FlowSpec]:
        return (spec for ways in self.ways.values() for _, spec in ways.values())

    def quotas(self) -> Iterator[QuotaKey | None]:
        return (one.quota(team) for team, terms in self.terms.items() for one in terms.values())

    def _way(self, team: str, terms: Granted) -> tuple[Endpoint, FlowSpec]:
        """A team is one flow, however many workflows it has."""
        endpoint, spec = self._backends[terms.backend]
        priority = terms.limits.max_priority or DEFAULT_PRIORITY
        return endpoint.model_copy(update={"granted": terms}), replace(
            spec, workflow=team, team=team, priority=priority
        )
