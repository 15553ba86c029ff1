"""The ports of a replay."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from shunter.engine.ports import McpCall, Ports, ToolCall, ToolDescription
from shunter.models.call import CallRecord
from shunter.models.completion import Completion
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.base import SecretKeyRef
from shunter.spec.kinds.tools import Effect
from shunter.spec.kinds.workflow import AgentWorkflowSpec


class ReplayAllowlist:
    """Where the router's current plans send calls, and which Secrets go there.

    An old bundle may name a host that has since been banned, or a Secret that now holds another host's key.
    """

    def __init__(self, endpoints: Mapping[str, Endpoint], workflows: Iterable[AgentWorkflowSpec]) -> None:
        self._endpoints = dict(endpoints)
        self._secrets: dict[str, list[SecretKeyRef]] = defaultdict(list)
        for to in endpoints.values():
            self._secrets[_origin(to.url)] += to.secret_refs
        for _, call in (pair for workflow in workflows for pair in workflow.calls()):
            self._secrets[_origin(call.url)] += [header.secret_key_ref for header in call.secret_headers]

    def endpoint(self, name: str, recorded: Endpoint) -> Endpoint:
        """A backend that has moved is followed, if it still serves the same model."""
        current = self._endpoints.get(name)
        return current if current and current.model == recorded.model else recorded

    def allows(self, url: str, secrets: Iterable[SecretKeyRef]) -> bool:
        known = self._secrets.get(_origin(url))
        return known is not None and all(secret in known for secret in secrets)

    def check(self, url: str, secrets: Iterable[SecretKeyRef]) -> None:
        if not self.allows(url, secrets):
            how = " with that Secret" if (origin := _origin(url)) in self._secrets else ""
            message = f"no current plan calls {origin}{how}, so a replay may not"
            raise RunError(Code.REPLAY_STOPPED, message, had_no_effect=True)


def _origin(url: str) -> str:
    return "/".join(url.partition("?")[0].split("/")[:3]).lower()


class Guard:
    """The last line: whatever the executor decides, it counts model calls and lets no side effect out."""

    def __init__(self, ports: Ports, allowlist: ReplayAllowlist, max_calls: int | None) -> None:
        self._ports, self._allowlist, self._max_calls = ports, allowlist, max_calls
        self.calls, self.withheld = 0, False

    async def complete(self, call: CallRecord) -> Completion:
        self._allowlist.check(call.endpoint.url, call.endpoint.secret_refs)
        if self.calls == self._max_calls:
            raise RunError(Code.REPLAY_STOPPED, f"the replay needs more than maxCalls, {self._max_calls}")
        self.calls += 1
        return await self._ports.models.complete(call)

    async def call(self, call: ToolCall) -> Any:
        self._admit(call)
        return await self._ports.tools.call(call)

    async def use(self, call: McpCall) -> Any:
        self._admit(call)
        return await self._ports.tools.use(call)

    async def describe(self, call: McpCall) -> ToolDescription:
        self._check(call)
        return await self._ports.tools.describe(call)

    def _admit(self, call: ToolCall | McpCall) -> None:
        if call.effect is not Effect.READ:
            self.withheld = True
            message = "a replay sends only reads: a GET, a HEAD, or a call marked readOnly"
            raise RunError(Code.REPLAY_STOPPED, message, had_no_effect=True)
        self._check(call)

    def _check(self, call: ToolCall | McpCall) -> None:
        self._allowlist.check(call.url, [header.secret_key_ref for header in call.secret_headers])
