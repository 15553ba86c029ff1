"""The plan that a durable run began with, on the terms that hold today.

Its steps, prompts and options stay as they were. Its backends are reached as they are declared now, so a
grant that was narrowed or withdrawn holds for it too.
"""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from shunter.engine.guard import ReplayAllowlist
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import McpCall, Ports, ToolCall, ToolDescription
from shunter.engine.run_store import RunStore
from shunter.models.call import CallRecord
from shunter.models.completion import Completion
from shunter.router.catalog import Catalog
from shunter.router.durable.journal import persistently
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Bundle, BundleError, Endpoint, read_release
from shunter.spec.kinds.base import SecretKeyRef

MAX_KEPT = 16


class Plans:
    def __init__(self, catalog: Catalog, store: RunStore) -> None:
        self._catalog, self._store = catalog, store
        self._kept: OrderedDict[str, LoadedWorkflow] = OrderedDict()

    async def find(self, workflow: str, revision: str, ports: Ports) -> tuple[LoadedWorkflow, Ports]:
        """With the ports to run it behind. Raises BundleError if this release cannot run it."""
        served = self._catalog.workflows.get(workflow)
        if served and served.release.revision == revision:
            return served, ports
        loaded = self._kept.pop(revision, None)
        if loaded is None or loaded.bundle.backends != self._backends(loaded.bundle):
            text = loaded.release.text if loaded else await persistently(lambda: self._store.bundle(revision))
            release = await asyncio.to_thread(read_release, text)
            if release.bundle.name != workflow:
                raise BundleError("it is another workflow's")
            bundle = release.bundle.model_copy(update={"backends": self._backends(release.bundle)})
            loaded = await asyncio.to_thread(LoadedWorkflow, release.model_copy(update={"bundle": bundle}))
        self._kept[revision] = loaded
        while len(self._kept) > MAX_KEPT:
            self._kept.popitem(last=False)
        current = [one.bundle.workflow for one in self._catalog.workflows.values()]
        guard = _TodaysTerms(ports, ReplayAllowlist(self._catalog.endpoints, current), self._catalog)
        return loaded, replace(ports, models=guard, tools=guard)

    def _backends(self, bundle: Bundle) -> dict[str, Endpoint]:
        return {name: self._catalog.endpoints.get(name, old) for name, old in bundle.backends.items()}


class _TodaysTerms:
    """An old plan may name a Secret that now holds another host's key, or a grant that has ended."""

    def __init__(self, ports: Ports, allowlist: ReplayAllowlist, catalog: Catalog) -> None:
        self._ports, self._allowlist, self._catalog = ports, allowlist, catalog

    async def complete(self, call: CallRecord) -> Completion:
        if call.endpoint.granted and call.backend not in self._catalog.endpoints:
            message = f"{call.backend} is no longer granted to this namespace"
            raise RunError(Code.BACKEND_WITHDRAWN, message, had_no_effect=True)
        self._check(call.endpoint.url, call.endpoint.secret_refs)
        return await self._ports.models.complete(call)

    async def call(self, call: ToolCall) -> Any:
        self._check_tool(call)
        return await self._ports.tools.call(call)

    async def use(self, call: McpCall) -> Any:
        self._check_tool(call)
        return await self._ports.tools.use(call)

    async def describe(self, call: McpCall) -> ToolDescription:
        self._check_tool(call)
        return await self._ports.tools.describe(call)

    def _check_tool(self, call: ToolCall | McpCall) -> None:
        self._check(call.url, [header.secret_key_ref for header in call.secret_headers])

    def _check(self, url: str, secrets: Sequence[SecretKeyRef]) -> None:
        if secrets and not self._allowlist.allows(url, secrets):
            message = "the run's plan is an earlier one, and no current plan sends its Secret to that host"
            raise RunError(Code.SECRET_UNAVAILABLE, message, had_no_effect=True)
