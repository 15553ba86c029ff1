"""An application's call to the backend that it names. It counts as load, and only a gateway queues it."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.plan_selector import START_RETRY_SECONDS
from shunter.engine.ports import Meter
from shunter.load.backend_state import FlowQueue, Outage
from shunter.models.call import CallRecord, ModelRequest, Output, Transport
from shunter.models.caller import ModelCaller, Observer, Pinned
from shunter.models.completion import Completion
from shunter.models.http import server_of
from shunter.models.retry import RetryPolicy
from shunter.router.catalog import Catalog
from shunter.router.sink import HttpSink
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint

_ONCE = RetryPolicy()


@dataclass(slots=True)
class Unplanned(Observer):
    """Counts the calls that are no workflow's."""

    metrics: Observer
    meter: Meter

    def call_ended(self, call: CallRecord) -> None:
        self.meter.note(call)
        self.metrics.call_ended(call)


def pass_through(
    catalog: Catalog,
    transport: Transport,
    backend: str,
    request: ModelRequest,
    sink: HttpSink,
    observer: Observer,
    *,
    loaded: LoadedWorkflow | None = None,
    needs_text: bool = False,
    way: tuple[Endpoint, FlowQueue] | None = None,
) -> Awaitable[Completion]:
    """A run that outlives its backend still has it in `loaded`. A gateway gives the team's own `way`."""
    endpoint, flow = way or catalog.way_to(backend, loaded)
    if lacking := _lacking(endpoint, request):
        raise RunError(Code.INVALID_REQUEST, f"the call needs capabilities.{lacking}, which {backend} lacks")
    if flow.state.has_no_replica(now := asyncio.get_running_loop().time()):
        flow.state.diverted.add(flow.spec.pace.service_seconds, now)
        raise RunError(
            Code.BACKEND_UNAVAILABLE, f"{backend} {Outage.NO_REPLICA.value}", retry_after=START_RETRY_SECONDS
        )
    caller = ModelCaller(transport, Pinned(endpoint, flow), _ONCE, observer)
    return caller.call(
        backend, request, lambda reply: reply, Output(sink, verbatim=True, needs_text=needs_text)
    )


def first_able(
    catalog: Catalog, loaded: LoadedWorkflow, backends: Sequence[str], request: ModelRequest
) -> str:
    """For a call that names no backend. If none of them can take it, the first is left to say so."""
    api, now = request.api.capability, asyncio.get_running_loop().time()
    for backend in backends:
        endpoint, flow = catalog.way_to(backend, loaded)
        if not (
            flow.state.is_withdrawn() or _lacking(endpoint, request) or (api and flow.state.lacks(api, now))
        ):
            return backend
    return backends[0]


def named_or_holder(catalog: Catalog, named: str, holder: str | None) -> str:
    """A response is held by a server, so a caller may go on from it with another of that server's models."""
    endpoints = catalog.endpoints
    if holder is None or holder not in endpoints:
        return named
    return named if server_of(endpoints[named].url) == server_of(endpoints[holder].url) else holder


def _lacking(endpoint: Endpoint, request: ModelRequest) -> str | None:
    declared = endpoint.capabilities
    if declared.vision and declared.responses and declared.messages:
        return None
    needs = request.api.needs(request.body) & {"vision", "responses", "messages"}
    return min((name for name in needs if not getattr(declared, name)), default=None)
