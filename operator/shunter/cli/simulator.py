"""`shunter simulator`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from shunter.cli.common import Format, FormatOption
from shunter.runtime.errors import FatalError
from shunter.runtime.printing import say

if TYPE_CHECKING:
    from shunter.simulation.mock.settings import Settings


class MetricNames(StrEnum):
    CURRENT = "current"
    OLD = "old"
    BOTH = "both"


def simulator(
    model: Annotated[str, Option(help="The model name to answer to.")] = "simulated",
    host: Annotated[str, Option(help="Address to listen on. In a pod, 0.0.0.0.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    first_token_seconds: Annotated[float, Option(help="Time to the first token, once running.")] = 0,
    tokens_per_second: Annotated[float | None, Option(help="For each request. Default: instant.")] = None,
    reply_tokens: Annotated[int | None, Option(help="Length of a text reply. Default: a sentence.")] = None,
    concurrency: Annotated[int, Option(help="Requests that run at once; others queue.")] = 32,
    max_queue: Annotated[int | None, Option(help="Beyond it, answer 503. Default: unbounded.")] = None,
    context_tokens: Annotated[int, Option(help="Longer requests get a 400.")] = 32768,
    api_key: Annotated[
        str | None, Option(envvar="SHUNTER_SIMULATOR_API_KEY", help="Require this bearer token.")
    ] = None,
    metric_names: Annotated[MetricNames, Option(help="Which vLLM's names to use.")] = MetricNames.CURRENT,
    startup_seconds: Annotated[float, Option(min=0, help="Wait before listening, as if loading.")] = 0,
    output: FormatOption = Format.TEXT,
) -> None:
    """Serve a simulated vLLM backend. No model runs."""
    from pydantic import ValidationError

    from shunter.runtime.process import run
    from shunter.simulation.mock.settings import Settings

    try:
        settings = Settings(
            model=model,
            first_token_seconds=first_token_seconds,
            tokens_per_second=tokens_per_second,
            reply_tokens=reply_tokens,
            concurrency=concurrency,
            max_queue=max_queue,
            context_tokens=context_tokens,
            api_key=api_key,
            metric_names=metric_names.value,
        )
    except ValidationError as error:
        faults = (f"--{str(one['loc'][0]).replace('_', '-')}: {one['msg']}" for one in error.errors())
        raise FatalError("\n".join(faults)) from None
    run(_serve(settings, host, port, startup_seconds, output))


async def _serve(settings: "Settings", host: str, port: int, startup_seconds: float, output: Format) -> None:
    import asyncio
    import json
    from contextlib import suppress

    from shunter.runtime.listener import listening
    from shunter.runtime.process import stop_signal
    from shunter.simulation.mock.server import Simulator

    stop = stop_signal()
    with suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), startup_seconds)
    if stop.is_set():
        return
    async with listening(Simulator(settings).app(), host, port) as bound:
        url = f"http://{f'[{host}]' if ':' in host else host}:{bound}/v1"
        if output is Format.JSON:
            say(json.dumps({"url": url, "model": settings.model}))
        else:
            say(f'Simulating "{settings.model}" at {url}. No model runs.')
        await stop.wait()
