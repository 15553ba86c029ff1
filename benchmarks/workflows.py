"""A seeded workflow with twenty options a step, and the backends and Profiles that give them."""

import random
from typing import Any

from benchmarks.problems import SIZES, parents_of
from shunter.planner.cases import cases_for
from shunter.planner.evidence import Evidence
from shunter.planner.problem import Axis
from shunter.planner.sources import Sources
from shunter.spec.graph.build import build_graph
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow

SKILLS = 12
ERRORS_LEFT = {"none": 1.0, "vote": 0.75, "refine": 0.65, "debate": 0.5}
TIGHTNESS = 0.35  # of the way from the least possible to what the most accurate plan takes


def a_workflow(seed: int, steps: int, shape: str = "layered") -> Sources:
    """Its outputs are its middle step and its last, which reads every step that no other does."""
    rng = random.Random(f"{seed} {steps}")
    names = [f"m{size}" for size in reversed(SIZES)]
    skills = [(rng.uniform(0.02, 0.12), rng.randint(20, 500)) for _ in range(SKILLS)]
    backends = [parse_resource(ModelBackend, _backend(size)) for size in SIZES]
    profiles = [parse_resource(Profile, _profile(rng, size, skills)) for size in SIZES]
    parents = parents_of(rng, steps, shape)
    parents[-1] += sorted(set(range(steps - 1)).difference(*parents))
    spec = {
        "backends": names,
        "steps": [
            {
                "name": f"s{at}",
                "impact": round(rng.uniform(0.3, 1), 2),
                "llm": {
                    "skill": f"skill{rng.randrange(SKILLS)}",
                    "prompt": "Go on." + "".join(f" {{{{ steps.s{parent}.output }}}}" for parent in own),
                },
            }
            for at, own in enumerate(parents)
        ],
        "outputs": [
            {"name": "draft", "value": f"steps.s{steps // 2}.output"},
            {"name": "result", "value": f"steps.s{steps - 1}.output"},
        ],
    }

    def sources(**objective: object) -> Sources:
        manifest = _manifest("AgentWorkflow", "large", spec | {"objective": objective})
        return Sources.gather(parse_resource(AgentWorkflow, manifest), backends, profiles)

    free = sources()
    problem = cases_for(build_graph(free.workflow.spec), free.backends, Evidence(free.profiles))[0].problem
    wanted = problem.predict(problem.best_on(Axis.LOSS))
    cost, seconds = (
        (1 - TIGHTNESS) * problem.predict(problem.best_on(axis))[axis] + TIGHTNESS * wanted[axis]
        for axis in (Axis.COST, Axis.LATENCY)
    )
    return sources(maxCost=cost, deadline=f"{seconds:.2f}s")


def _manifest(kind: str, name: str, spec: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": "shunter.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _backend(size: int) -> dict[str, Any]:
    cost = {"inputPerMillionTokens": size / 100, "outputPerMillionTokens": size / 30}
    return _manifest(
        "ModelBackend", f"m{size}", {"url": "http://model.invalid/v1", "model": "m", "cost": cost}
    )


def _profile(rng: random.Random, size: int, skills: list[tuple[float, int]]) -> dict[str, Any]:
    rows = []
    for at, (difficulty, tokens) in enumerate(skills):
        error = difficulty * size**-0.4 * rng.uniform(0.75, 1.25)
        for verifier, left in ERRORS_LEFT.items():
            row = {"skill": f"skill{at}", "verifier": verifier, "accuracy": 1 - error * left}
            rows.append(row | ({"inputTokens": 600, "outputTokens": tokens} if verifier == "none" else {}))
    speed = {"firstTokenSeconds": 0.1, "tokensPerSecond": 250 / size**0.45}
    return _manifest("Profile", f"m{size}", {"backend": f"m{size}", "speed": speed, "skills": rows})
