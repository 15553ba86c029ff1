"""An application's call to the backend that it names. It counts towards the load, and is never held back."""

import asyncio
from collections.abc import Awaitable

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.plan_selector import START_RETRY_SECONDS
from shunter.load.backend_state import Outage
from shunter.models.call import ModelRequest, Output, Transport
from shunter.models.caller import ModelCaller, Observer, Pinned
from shunter.models.completion import Completion
from shunter.models.retry import RetryPolicy
from shunter.router.catalog import Catalog
from shunter.router.sink import HttpSink
from shunter.spec.errors import Code, RunError

_ONCE = RetryPolicy()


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
) -> Awaitable[Completion]:
    """A run that outlives its backend still has it in `loaded`."""
    endpoint, flow = catalog.way_to(backend, loaded)
    declared = endpoint.capabilities
    if not (declared.vision and declared.responses and declared.messages):
        for lacking in request.api.needs(request.body) & {"vision", "responses", "messages"}:
            if not getattr(declared, lacking):
                raise RunError(
                    Code.INVALID_REQUEST, f"the call needs capabilities.{lacking}, which {backend} lacks"
                )
    if flow.state.has_no_replica(now := asyncio.get_running_loop().time()):
        flow.state.diverted.add(flow.spec.pace.service_seconds, now)
        raise RunError(
            Code.BACKEND_UNAVAILABLE, f"{backend} {Outage.NO_REPLICA.value}", retry_after=START_RETRY_SECONDS
        )
    caller = ModelCaller(transport, Pinned(endpoint, flow), _ONCE, observer)
    return caller.call(
        backend, request, lambda reply: reply, Output(sink, verbatim=True, needs_text=needs_text)
    )
