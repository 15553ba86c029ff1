"""Whether `shunter optimize` finds the steps of mixed traffic, and whether its matches hold later."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from benchmarks.optimize.prompts import Application, Kind
from benchmarks.optimize.styles import STYLES
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.models.protocols.chat import CHAT
from shunter.models.traits import traits_of
from shunter.quality.optimizing.discovery import find_steps
from shunter.router.recording.content import exchange_of
from shunter.spec.formats.trajectory import NO_REVISION, UNTAGGED, Trajectory
from shunter.spec.graph.matching import Matcher, Pattern
from shunter.spec.kinds.backend import ModelBackendSpec

BACKENDS = {
    name: ModelBackendSpec.model_validate({"url": "http://127.0.0.1:1/v1", "model": name})
    for name in ("large", "medium")
}

Made = tuple[int, dict[str, Any]]  # a call's true step, and its body


def measure(seed: int = 0, applications: int = 12, calls: int = 1500) -> dict[str, float]:
    """Means over the applications.

    `step_purity` is the share of grouped calls that are of their group's commonest step. `step_wholeness` is
    the share of all calls that are in their step's largest group. `fresh_calls_claimed` is the share of a
    later day's calls, from new users, that the right step alone claims.
    """
    scores = [score(random.Random(f"{seed}/{number}"), calls) for number in range(applications)]
    return {name: fmean(one[name] for one in scores) for name in scores[0]}


def is_sorted(style: str, seed: int = 0, calls: int = 300) -> bool:
    """Whether each kind of call in that style becomes one step, whose match holds on a later day."""
    rng = random.Random(f"{seed}/{style}")
    return min(score(rng, calls, STYLES[style]).values()) >= 0.98


def score(rng: random.Random, calls: int, kinds: Sequence[Kind] = ()) -> dict[str, float]:
    application = Application(rng, kinds)
    recorded = list(traffic(application, rng, calls))
    runs = [as_run(f"run-{number}", [body for _, body in made]) for number, made in enumerate(recorded)]
    found = find_steps(runs, [], BACKENDS, namespace="default").workflows
    steps = [step for workflow in found for step in workflow.workflow.spec.steps]
    matcher = Matcher((step.name, Pattern(step.llm.match)) for step in steps if step.llm and step.llm.match)

    def claimant(body: dict[str, Any]) -> str | None:
        names = matcher.claimants(traits_of(CHAT, body, body["messages"], with_user=True))
        return names[0] if len(names) == 1 else None

    pairs = Counter((kind, claimant(body)) for made in recorded for kind, body in made)
    kind_of, largest = dict[str, int](), dict[int, int]()
    for (kind, name), number in pairs.most_common():
        if name:
            kind_of.setdefault(name, kind)
            largest.setdefault(kind, number)
    claimed = sum(number for (_, name), number in pairs.items() if name)
    fresh = [one for made in traffic(application, rng, calls // 4, later=True) for one in made]
    return {
        "step_purity": sum(pairs[kind, name] for name, kind in kind_of.items()) / max(1, claimed),
        "step_wholeness": sum(largest.values()) / pairs.total(),
        "fresh_calls_claimed": fmean(kind_of.get(claimant(body) or "") == kind for kind, body in fresh),
    }


def traffic(
    application: Application, rng: random.Random, calls: int, *, later: bool = False
) -> Iterator[list[Made]]:
    """Runs of one to three calls, in no fixed order. Some steps are ten times as common as others."""
    kinds = application.kinds
    weights = [random.Random(kind.system + kind.user).choice((1, 3, 10)) for kind in kinds]
    while calls > 0:
        values = application.values(rng, later=later)
        chosen = rng.choices(range(len(kinds)), weights, k=rng.randint(1, 3))
        calls -= len(chosen)
        yield [(at, _body(kinds[at], application.messages(kinds[at], values, rng))) for at in chosen]


def _body(kind: Kind, messages: list[dict[str, str]]) -> dict[str, Any]:
    return {"model": kind.model, "messages": messages, **kind.body}


def as_run(run: str, bodies: list[dict[str, Any]]) -> Trajectory:
    """As a router records it. Every answer is the same, so only the requests tell steps apart."""
    steps = [
        {
            "name": f"call_{at + 1}",
            "agent": f"call_{at + 1}",
            "status": "succeeded",
            "backend": body["model"],
            "startSeconds": at,
            "seconds": 0.5,
            "iterations": 1,
            "content": exchange_of(ModelRequest(body), body["messages"], Completion("ok")),
        }
        for at, body in enumerate(bodies)
    ]
    head = {"id": run, "workflow": UNTAGGED, "revision": NO_REVISION, "status": "succeeded", "startedAt": 0}
    return Trajectory.model_validate(head | {"byApplication": True, "steps": steps})
