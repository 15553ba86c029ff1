"""The fleet, the tenants and the loads. They are fixed apart from any policy: change none to help a figure.

Speeds, slots and GPUs are assumed, for models of about 7, 32 and 72 billion parameters.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.bursts.data import Ladder
from shunter.simulation.arrivals import dealt, scaled
from shunter.simulation.setting import Arrival, Assumptions
from shunter.simulation.trace import Row


class Server(NamedTuple):
    first_token_seconds: float
    tokens_per_second: float
    slots: int
    gpus: int


class Tenant(NamedTuple):
    deadline: float
    steps: Mapping[str, tuple[str, float]]  # a chain; each has a task and an impact


SERVERS = {
    "large": Server(0.4, 30, 16, 4),
    "medium": Server(0.3, 35, 16, 2),
    "small": Server(0.1, 90, 32, 1),
}
TENANTS = {
    "review": Tenant(30, {"locate": ("crux", 0.3), "predict": ("crux", 1.0)}),
    "tutor": Tenant(30, {"solve": ("math-l5", 1.0)}),
    "analyst": Tenant(45, {"derive": ("math-l5", 0.6), "compute": ("crux", 1.0)}),
}
ASSUMED = Assumptions(routers=3, replica_start_seconds=180, scrape_seconds=15, variation=0.5)
MAX_REPLICAS = 16
LOSSES = (0.01, 0.02, 0.05)
WARM_SECONDS = 900.0
OUTSIDE_CALL_SECONDS = 8.0
OUTSIDE_PATIENCE_SECONDS = 30.0


@dataclass(frozen=True)
class Scenario:
    """Loads are means over the whole trace, in replicas kept busy. Unless `elastic`, each model has one."""

    name: str
    trace: str
    load: float  # of the large model, if it ran every step
    outside_load: float = 0.0  # on the small model, in the bursts of `code`, from callers that bypass Shunter
    elastic: bool = False


FIXED = (
    Scenario("light", "conv", 0.5),
    Scenario("bursts", "code", 0.9),
    Scenario("overload", "conv", 3.0),
    Scenario("small overloaded", "conv", 2.5, outside_load=1.0),
)
ELASTIC = (
    Scenario("bursts", "code", 2.0, elastic=True),
    Scenario("steady", "conv", 3.0, elastic=True),
)


@dataclass(frozen=True)
class Half:
    arrivals: Sequence[Arrival]
    outsiders: Sequence[Arrival]  # each names a backend
    seconds: float
    scored_from: float = 0.0


def warmed(first: Half, second: Half) -> Half:
    """The second half, after the end of the first, which is played and not scored."""
    lead = min(WARM_SECONDS, first.seconds)
    skipped = first.seconds - lead

    def joined(early: Sequence[Arrival], late: Sequence[Arrival]) -> list[Arrival]:
        kept = [Arrival(at - skipped, name) for at, name in early if at >= skipped]
        return kept + [Arrival(at + lead, name) for at, name in late]

    arrivals, outsiders = joined(first.arrivals, second.arrivals), joined(first.outsiders, second.outsiders)
    return Half(arrivals, outsiders, lead + second.seconds, lead)


def halves(scenario: Scenario, traces: Mapping[str, Sequence[Row]], ladder: Ladder) -> tuple[Half, Half]:
    """The first is for tuning and the second for scoring. Tenants share the arrivals evenly, at random."""
    run_seconds = fmean(
        sum(call_seconds(ladder, task, "large") for task, _ in tenant.steps.values())
        for tenant in TENANTS.values()
    )
    rate = scenario.load * SERVERS["large"].slots / run_seconds
    outside_rate = scenario.outside_load * SERVERS["small"].slots / OUTSIDE_CALL_SECONDS
    first, second = map(
        Half,
        _cut(traces[scenario.trace], list(TENANTS), rate),
        _cut(traces["code"], ["small"], outside_rate),
        [traces[scenario.trace][-1].at / 2] * 2,
    )
    return first, second


def call_seconds(ladder: Ladder, task: str, role: str) -> float:
    server = SERVERS[role]
    return server.first_token_seconds + ladder[task][role].output_tokens / server.tokens_per_second


def manifests(ladder: Ladder, *, elastic: bool, loss: float | None = None) -> list[dict[str, Any]]:
    """Whatever is not given here is at its shipped default. With a `loss`, a model may go to zero."""
    documents = []
    allowed, floor = ({}, {}) if loss is None else ({"maxQualityLoss": loss}, {"minReplicas": 0})
    for role, server in SERVERS.items():
        backend = {"url": f"http://{role}:8000/v1", "model": role, "concurrencyPerReplica": server.slots}
        scaling = {"targetRef": {"name": role}, "maxReplicas": MAX_REPLICAS, "gpusPerReplica": server.gpus}
        speed = {"firstTokenSeconds": server.first_token_seconds, "tokensPerSecond": server.tokens_per_second}
        skills = [
            {"skill": task, "accuracy": by_role[role].accuracy, "outputTokens": by_role[role].output_tokens}
            for task, by_role in ladder.items()
        ]
        documents += [
            _manifest("ModelBackend", role, backend | ({"scaling": scaling | floor} if elastic else {})),
            _manifest("Profile", role, {"backend": role, "speed": speed, "skills": skills}),
        ]
    for name, tenant in TENANTS.items():
        steps, source = [], "inputs.question"
        for step, (task, impact) in tenant.steps.items():
            steps.append(
                {"name": step, "impact": impact, "llm": {"skill": task, "prompt": f"{{{{ {source} }}}}"}}
            )
            source = f"steps.{step}.output"
        spec = {
            "backends": list(SERVERS),
            "objective": {"deadline": f"{round(tenant.deadline * 1000)}ms", **allowed},
            "steps": steps,
            "outputs": [{"name": "answer", "value": source}],
        }
        documents.append(_manifest("AgentWorkflow", name, spec))
    return documents


def _cut(rows: Sequence[Row], names: Sequence[str], rate: float) -> tuple[list[Arrival], list[Arrival]]:
    seconds = rows[-1].at
    arrivals = scaled(dealt(rows, names, "the trace"), rate * seconds / len(rows))
    return (
        [arrival for arrival in arrivals if arrival.at < seconds / 2],
        [Arrival(at - seconds / 2, name) for at, name in arrivals if at >= seconds / 2],
    )


def _manifest(kind: str, name: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    return {"apiVersion": "shunter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
