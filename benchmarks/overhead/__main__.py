"""CPU, memory and latency of the router, in one run beside bare Python and, with --peers, other routers."""

import itertools
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import aiohttp
import uvloop

from benchmarks import common
from benchmarks.overhead import load
from benchmarks.overhead.contestants import Stage
from benchmarks.overhead.load import Call, Server
from benchmarks.overhead.shape import GRAPH


@dataclass(frozen=True)
class Effort:
    rounds: int = 3
    seconds: float = 1.5  # of load, for one server and one kind of call in one round
    settle: float = 0.5
    lone_calls: int = 1000
    requests: int = 100_000
    soak_seconds: float = 130  # cuts those requests short on a slow machine


FULL = Effort(rounds=9, seconds=4, lone_calls=5000, soak_seconds=1800)
_CALLS = {"proxy": load.PLAIN, "large": load.LARGE, "stream": load.STREAM}
_MIX = [load.PLAIN] * 13 + [load.PLANNED] * 5 + [load.LARGE, load.RUN]

Work = Mapping[str, Sequence[tuple[Server, Call]]]  # by the name of the figure; the floor comes first


def main() -> None:
    parser = common.new_parser("overhead", __doc__, "not used: this benchmark needs no data")
    parser.add_argument("--peers", action="store_true", help="also LiteLLM, vllm-router and LangGraph")
    flags = parser.parse_args()
    common.run(lambda: measure(FULL if flags.full else Effort(), peers=flags.peers))


def measure(effort: Effort, *, peers: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stage = Stage(Path(folder), stack)
        backend = stage.backend()
        floor, ours = stage.floor(backend), stage.shunter(backend)
        litellm = [stage.litellm(backend)] if peers else []
        proxies = [floor, ours, *litellm, *([stage.vllm_router(backend)] if peers else [])]
        engines = [floor, ours, *([stage.langgraph(backend)] if peers else [])]
        work = {name: [(server, call) for server in proxies] for name, call in _CALLS.items()}
        work["planned"] = [(floor, load.PLAIN), (ours, load.PLANNED)]
        work["step"] = [(server, load.RUN) for server in engines]
        for name, call, servers in (
            ("recorded", load.PLAIN, [stage.shunter(backend, None, "--record", "content"), *litellm]),
            ("matched", load.MATCHED, [stage.matching(backend), *litellm]),
            ("responses", load.RESPONSES, [ours, *litellm]),
            ("messages", load.MESSAGES, [ours, *([stage.litellm(backend, "anthropic")] if peers else [])]),
        ):
            work[name] = [(server, call) for server in (floor, *servers)]
        return uvloop.run(_contest(backend, ours, work, effort))


async def _contest(backend: Server, ours: Server, work: Work, effort: Effort) -> dict[str, Any]:
    cpu = await _cpu(work, effort)
    servers = list(dict.fromkeys(server for name in ("proxy", "step") for server, _ in work[name]))
    added = await _added_latency(backend, [server for server, _ in work["proxy"]], effort.lone_calls)
    common.print_table(
        f"CPU milliseconds a request at concurrency {load.CONCURRENCY}, and as a multiple of the floor's.",
        ("", *(heading for name in work for heading in (name, "x"))),
        [(s.name, *(f for name in work for f in cpu[name].get(s.name, (None, None)))) for s in servers],
    )
    common.print_table(
        "Milliseconds added to a lone call, and memory after the load.",
        ("", "p50", "p99", "MiB"),
        [(server.name, *added.get(server.name, (None, None)), server.rss_mib()) for server in servers],
    )
    figures: dict[str, Any] = {f"{name}_vs_floor": cpu[name][ours.name][1] for name in work}
    figures["added_p50_ms"], figures["added_p99_ms"] = added[ours.name]
    peers = {
        server.name: {
            f"{name}_vs_floor": cpu[name][server.name][1] for name in work if server.name in cpu[name]
        }
        for server in servers[2:]
    }
    figures |= await _soak(ours, effort)
    async with aiohttp.ClientSession() as session, session.get(f"{backend.url}/health") as counts:
        figures["trajectories_collected"] = (await counts.json()).get("trajectories", 0)
    return figures | ({"peers": peers} if peers else {})


async def _cpu(work: Work, effort: Effort) -> dict[str, dict[str, tuple[float, float]]]:
    """Medians over rounds. A ratio is taken within a round, so that a machine's moods cancel."""
    found: dict[str, dict[str, tuple[float, float]]] = {}
    for name, pairs in work.items():
        calls = len(GRAPH) if name == "step" else 1
        for server, call in pairs:
            await load.send(
                server.url, load.for_seconds([call], effort.seconds / 5, at_least=1), concurrency=4
            )
        rounds = [
            [await load.cpu_ms(server, call, effort.seconds, effort.settle) / calls for server, call in pairs]
            for _ in range(effort.rounds)
        ]
        found[name] = {
            server.name: (median(r[at] for r in rounds), median(r[at] / r[0] for r in rounds))
            for at, (server, _) in enumerate(pairs)
        }
    return found


async def _added_latency(
    backend: Server, proxies: list[Server], calls: int
) -> dict[str, tuple[float, float]]:
    latencies: dict[Server, list[float]] = {server: [] for server in (backend, *proxies)}
    for _, (server, seen) in itertools.product(range(5), latencies.items()):
        seen += (await load.send(server.url, [load.PLAIN] * (calls // 5 + 1), concurrency=1))[1:]
    cuts = {server: quantiles(seen, n=100, method="inclusive") for server, seen in latencies.items()}
    direct = cuts.pop(backend)
    return {s.name: (1000 * (own[49] - direct[49]), 1000 * (own[98] - direct[98])) for s, own in cuts.items()}


async def _soak(ours: Server, effort: Effort) -> dict[str, Any]:
    """Memory over mixed requests. Bounded tables fill in the first half, so growth is over the second."""
    end, sizes, sent = time.monotonic() + effort.soak_seconds, list[float](), 0
    while sent < effort.requests and (time.monotonic() < end or not sizes):
        sent += len(await load.send(ours.url, itertools.islice(itertools.cycle(_MIX), effort.requests // 20)))
        sizes.append(ours.rss_mib())
    half = sizes[(len(sizes) - 1) // 2]
    common.print_table(
        f"The router's memory over {sent:,} mixed requests.",
        ("MiB at first", "half way", "at the end"),
        [(sizes[0], half, sizes[-1])],
    )
    return {"rss_mib": max(sizes), "rss_growth_mib": sizes[-1] - half, "rss_requests": sent}


if __name__ == "__main__":
    main()
