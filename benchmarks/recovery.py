"""How many wrong answers the engine's recovery repairs, against asking the same model again.

A model step answers a CRUXEval question by replaying a recorded sample, and a tool rejects it if it is wrong.
Recorded samples cannot react to the tool's complaint, so this measures the choice of model alone.
"""

import asyncio
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, quantiles
from typing import Any, NoReturn

from benchmarks import cruxeval
from benchmarks.common import DataError, new_parser, print_table, run
from benchmarks.cruxeval import BILLIONS, Question, Sample
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.ports import McpCall, Ports, ToolCall
from shunter.engine.run import Executor, RunRequest
from shunter.models.call import CallRecord
from shunter.models.completion import Completion
from shunter.planner.compile import compile_workflow
from shunter.planner.sources import Sources
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import API_VERSION, Resource
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow

DRAWS, FULL_DRAWS = 10, 50
RESAMPLES = 1000
TOKENS = 500  # each way. The set has no counts, so all calls are alike, and priced by parameters.


@dataclass(frozen=True)
class Policy:
    """A workflow that may use these backends. The planner and the engine decide the rest."""

    title: str
    backends: tuple[str, ...]
    tries: int


POLICIES = {
    "retry": Policy("7B, three tries", ("7b",), 3),
    "ladder": Policy("ladder 7B, 13B, 34B", ("7b", "13b", "34b"), 3),
    "retry_six": Policy("7B, six tries", ("7b",), 6),
    "largest_once": Policy("34B once", ("34b",), 1),
    "largest_retry": Policy("34B, three tries", ("34b",), 3),
}


@dataclass
class Replay:
    """The models and the tool of one run. No sample is given twice, and every policy meets the same order."""

    question: Question
    seed: int
    draw: int
    given: list[tuple[str, Sample]] = field(default_factory=list)

    async def complete(self, call: CallRecord) -> Completion:
        model, samples = call.endpoint.model, self.question[call.endpoint.model]
        # Draws rotate one shuffle, so that each sample comes first as often as any other.
        order = random.Random(f"{self.seed} {model} {self.draw // len(samples)}").sample(
            samples, len(samples)
        )
        sample = order[(self.draw + sum(name == model for name, _ in self.given)) % len(order)]
        self.given.append((model, sample))
        return Completion(sample.text, TOKENS, TOKENS)

    async def call(self, call: ToolCall) -> Any:
        answer = json.loads(call.body or b"{}")["answer"]
        if not next(sample for _, sample in reversed(self.given) if sample.text == answer).correct:
            raise RunError(Code.TOOL_REJECTED, "the assertion failed", had_no_effect=True)
        return answer

    async def use(self, call: McpCall) -> NoReturn:
        raise RunError(Code.TOOL_FAILED, "the workflow has no MCP tool")

    describe = use


@dataclass(frozen=True)
class Trial:
    models: tuple[str, ...]  # in the order asked
    solved: bool
    cost: float  # in calls of the smallest model

    @property
    def recovered(self) -> bool:
        return self.solved and len(self.models) > 1


def loaded_for(policy: Policy, known: Sequence[Question]) -> LoadedWorkflow:
    """Profiles are measured on `known`, which is how the engine learns which model is the stronger."""

    def manifest(kind: type[Resource], name: str, **spec: Any) -> Any:
        body = {"apiVersion": API_VERSION, "kind": kind.kind, "metadata": {"name": name}, "spec": spec}
        return parse_resource(kind, body)

    backends, profiles = [], []
    for name in policy.backends:
        price = BILLIONS[name] / min(BILLIONS.values()) * 1e6 / (2 * TOKENS)
        cost = {"inputPerMillionTokens": price, "outputPerMillionTokens": price}
        backends.append(manifest(ModelBackend, name, url="http://replay/v1", model=name, cost=cost))
        scores = [sample.correct for question in known for sample in question[name]]
        row = {"skill": "general", "accuracy": fmean(scores), "samples": len(scores)}
        row |= {"inputTokens": TOKENS, "outputTokens": TOKENS}
        profiles.append(manifest(Profile, name, backend=name, skills=[row]))
    test = {"url": "http://replay/test", "method": "POST", "body": {"answer": "{{ steps.predict.output }}"}}
    workflow = manifest(
        AgentWorkflow,
        "cruxeval",
        backends=list(policy.backends),
        objective={"optimize": "Cost"},
        steps=[
            {"name": "predict", "llm": {"prompt": "What does the function return?"}},
            {"name": "test", "http": test, "retry": {"repairs": policy.tries - 1}},
        ],
        outputs=[{"name": "answer", "value": "steps.test.output"}],
    )
    return LoadedWorkflow(compile_workflow(Sources.gather(workflow, backends, profiles), 0).release)


async def attempt(loaded: LoadedWorkflow, replay: Replay) -> Trial:
    record = await Executor(loaded, RunRequest(), Ports(replay, replay)).execute()
    if record.error and record.error.code is not Code.TOOL_REJECTED:
        raise record.error
    return Trial(tuple(name for name, _ in replay.given), record.error is None, record.steps["predict"].cost)


async def trials_of(policy: Policy, questions: Sequence[Question], draws: int) -> list[list[Trial]]:
    """By question. Alternate questions make two halves, and each runs on Profiles of the other."""
    workflows = [loaded_for(policy, questions[1 - half :: 2]) for half in (0, 1)]
    return [
        [await attempt(workflows[at % 2], Replay(question, at, draw)) for draw in range(draws)]
        for at, question in enumerate(questions)
    ]


def summary(by_question: Sequence[Sequence[Trial]]) -> dict[str, float | None]:
    trials = [trial for some in by_question for trial in some]
    rejected = sum(trial.recovered or not trial.solved for trial in trials)
    solved, cost = fmean(trial.solved for trial in trials), fmean(trial.cost for trial in trials)
    return {
        "first_try": 1 - rejected / len(trials),
        "recovered": _ratio(sum(trial.recovered for trial in trials), rejected),
        "solved": solved,
        "calls": fmean(len(trial.models) for trial in trials),
        "cost": cost,
        "cost_per_solved": _ratio(cost, solved),
    }


def interval(ours: Sequence[Sequence[Trial]], theirs: Sequence[Sequence[Trial]]) -> list[float] | None:
    """95%, for the ratio. It resamples questions, since draws of one are not independent."""
    pairs = [[sum(t.recovered for t in some) for some in both] for both in zip(ours, theirs, strict=True)]
    rng, ratios = random.Random(0), []
    for _ in range(RESAMPLES):
        ratios.append(_ratio(*map(sum, zip(*rng.choices(pairs, k=len(pairs)), strict=True))))
    if None in ratios:
        return None
    cuts = quantiles([ratio or 0 for ratio in ratios], n=40)
    return [cuts[0], cuts[-1]]


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def measure(folder: Path | None, draws: int = DRAWS) -> dict[str, Any]:
    questions = cruxeval.read(folder)
    needed = max(policy.tries for policy in POLICIES.values())
    if any(len(samples) < needed for question in questions for samples in question.values()):
        raise DataError(f"every question needs {needed} samples from each model; see {cruxeval.SOURCE}")
    trials = {key: asyncio.run(trials_of(policy, questions, draws)) for key, policy in POLICIES.items()}
    rows = {key: summary(found) for key, found in trials.items()}
    print_table(
        f"{len(questions)} questions, {draws} draws of each. Cost is in calls of 7B, by parameters.",
        ["policy", *rows["ladder"]],
        [[POLICIES[key].title, *row.values()] for key, row in rows.items()],
    )
    print("Recorded samples cannot react to the tool's complaint, under any policy.\n")
    longest = {trial.models for some in trials["ladder"] for trial in some if not trial.solved}
    return {
        "recovered_vs_retry": _ratio(rows["ladder"]["recovered"], rows["retry"]["recovered"]),
        "recovered_vs_retry_95": interval(trials["ladder"], trials["retry"]),
        "cost_ladder": rows["ladder"]["cost"],
        "cost_retry": rows["retry"]["cost"],
        "ladders_climbed": sorted(longest),
        "questions": len(questions),
        "policies": rows,
    }


def main() -> None:
    parser = new_parser("recovery", __doc__, f"a checkout of {cruxeval.SOURCE}, or a folder laid out like it")
    arguments = parser.parse_args()
    run(lambda: measure(arguments.data, FULL_DRAWS if arguments.full else DRAWS))


if __name__ == "__main__":
    main()
