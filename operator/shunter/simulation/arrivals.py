"""From a trace's rows, or from nothing, to the arrivals that a simulation plays."""

import json
import math
import random
from collections.abc import Sequence

from shunter.runtime.errors import FatalError
from shunter.simulation.setting import Arrival
from shunter.simulation.trace import Row
from shunter.spec.kinds.problems import suggestion

MAX_ARRIVALS = 2_000_000
COPY_SPREAD_SECONDS = 1.0
# Seconds, and load as a share of what the first replicas can serve.
BURST = ((180, 0.5), (420, 2.5), (900, 0.5))


def dealt(rows: Sequence[Row], workflows: Sequence[str], path: str) -> list[Arrival]:
    """Rows that name no workflow are dealt out evenly, at random, within their namespace if they name one."""
    rng = random.Random("deal")
    known: dict[str, str] = {}
    among: dict[str | None, Sequence[str]] = {None: workflows}
    for row in rows:
        if row.workflow is not None and row.workflow not in known:
            known[row.workflow] = meant(
                row.workflow, workflows, f"{path}:{row.line}: the files hold no AgentWorkflow", "they hold"
            )
        if row.workflow is None and row.namespace not in among:
            among[row.namespace] = [name for name in workflows if name.startswith(f"{row.namespace}/")]
            if not among[row.namespace]:
                space = json.dumps(str(row.namespace)[:63])
                raise FatalError(f"{path}:{row.line}: the files hold no AgentWorkflow in namespace {space}")
    return [
        Arrival(row.at, known[row.workflow] if row.workflow else rng.choice(among[row.namespace]))
        for row in rows
    ]


def meant(given: str, names: Sequence[str], lack: str, offer: str) -> str:
    """The one of `names` that is `given`, or that is `NAMESPACE/given`."""
    found = [given] if given in names else [name for name in names if name.rpartition("/")[2] == given]
    if len(found) == 1:
        return found[0]
    if found:
        hint = f" by that name alone; write {' or '.join(found)}"
    else:
        hint = suggestion(given, names) or f"; {offer} {', '.join(names) or 'none'}"
    raise FatalError(f"{lack} {json.dumps(given[:253])}{hint}")


def scaled(arrivals: Sequence[Arrival], factor: float) -> list[Arrival]:
    """Drops or copies arrivals at random. Unlike playing them faster, this keeps each burst's length."""
    _require_few(len(arrivals) * factor)
    rng = random.Random("scale")
    return sorted(
        Arrival(at + (rng.uniform(0, COPY_SPREAD_SECONDS) if copy else 0), workflow)
        for at, workflow in arrivals
        for copy in range(math.floor(factor + rng.random()))
    )


def burst(workflows: Sequence[str], capacity: float) -> list[Arrival]:
    """Poisson arrivals in the shape of BURST. `capacity` is in runs a second."""
    _require_few(sum(seconds * load for seconds, load in BURST) * capacity)
    rng, arrivals, start = random.Random("burst"), [], 0.0
    for seconds, load in BURST:
        at = start
        while (at := at + rng.expovariate(load * capacity)) < start + seconds:
            arrivals.append(Arrival(at, rng.choice(workflows)))
        start += seconds
    return arrivals


def _require_few(count: float) -> None:
    if count > MAX_ARRIVALS:
        raise FatalError(f"that makes {count:,.0f} runs, and at most {MAX_ARRIVALS:,} can be simulated")
