"""How many wrong answers the engine's recovery repairs, and at what cost, against fixed rules.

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
from shunter.quality.evaluation.example import Example
from shunter.quality.profiling.calls import Calls, Limits
from shunter.quality.profiling.figures import manifests, profiles
from shunter.quality.profiling.journal import Journal
from shunter.quality.profiling.profiler import Profiler
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.base import API_VERSION, Resource
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.profile import Profile
from shunter.spec.kinds.workflow import AgentWorkflow

DRAWS, FULL_DRAWS = 10, 50
PROFILED_DRAWS = 5
RESAMPLES = 1000
TOKENS = 500  # each way. The set has no counts, so all calls are alike, and priced by parameters.


ALL = tuple(BILLIONS)


@dataclass(frozen=True)
class Policy:
    """A workflow that may use these backends. The planner and the engine decide the rest."""

    title: str
    backends: tuple[str, ...]
    tries: int
    measured: bool = True  # its Profiles have `afterFailure`
    climbs: bool = False  # with no engine, it asks each backend in turn, and then stays on the last


POLICIES = {
    "retry": Policy("7B, three tries", ("7b",), 3),
    "ladder": Policy("ladder, three tries", ALL, 3, climbs=True),
    "shunter": Policy("Shunter, three tries", ALL, 3),
    "largest_retry": Policy("34B, three tries", ("34b",), 3),
    "retry_four": Policy("7B, four tries", ("7b",), 4),
    "ladder_four": Policy("ladder, four tries", ALL, 4, climbs=True),
    "shunter_four": Policy("Shunter, four tries", ALL, 4),
    "retry_six": Policy("7B, six tries", ("7b",), 6),
    "ladder_six": Policy("ladder, six tries", ALL, 6, climbs=True),
    "shunter_six": Policy("Shunter, six tries", ALL, 6),
    "unmeasured_six": Policy("the same with no afterFailure", ALL, 6, measured=False),
    "largest_once": Policy("34B once", ("34b",), 1),
}


@dataclass
class Replay:
    """The models and the tool of one run. No sample is given twice, and every policy meets the same order."""

    question: Question
    seed: int
    draw: int
    given: list[tuple[str, Sample]] = field(default_factory=list)

    def next_from(self, model: str) -> Sample:
        samples = self.question[model]
        # Draws rotate one shuffle, so that each sample comes first as often as any other.
        order = random.Random(f"{self.seed} {model} {self.draw // len(samples)}").sample(
            samples, len(samples)
        )
        sample = order[(self.draw + sum(name == model for name, _ in self.given)) % len(order)]
        self.given.append((model, sample))
        return sample

    async def complete(self, call: CallRecord) -> Completion:
        return Completion(self.next_from(call.endpoint.model).text, TOKENS, TOKENS)

    async def call(self, call: ToolCall) -> Any:
        answer = json.loads(call.body or b"{}")["answer"]
        if not next(sample for _, sample in reversed(self.given) if sample.text == answer).correct:
            raise RunError(Code.TOOL_REJECTED, "the assertion failed", had_no_effect=True)
        return answer

    async def use(self, call: McpCall) -> NoReturn:
        raise RunError(Code.TOOL_FAILED, "the workflow has no MCP tool")

    describe = use


@dataclass(frozen=True)
class Scores:
    """The models as the profiler meets them. A prompt is a question's number and a draw."""

    questions: Sequence[Question]

    async def complete(self, call: CallRecord) -> Completion:
        first, *rejection = call.request.body["messages"]
        at, draw = map(int, first["content"].split())
        sample = Replay(self.questions[at], at, draw + bool(rejection)).next_from(call.endpoint.model)
        return Completion("right" if sample.correct else "wrong", TOKENS, TOKENS)


@dataclass(frozen=True)
class Trial:
    models: tuple[str, ...]  # in the order asked
    solved: bool
    cost: float  # in calls of the smallest model

    @property
    def recovered(self) -> bool:
        return self.solved and len(self.models) > 1


def sources_for(policy: Policy, measured: Sequence[Profile] = ()) -> Sources:
    def manifest(kind: type[Resource], name: str, **spec: Any) -> Any:
        body = {"apiVersion": API_VERSION, "kind": kind.kind, "metadata": {"name": name}, "spec": spec}
        return parse_resource(kind, body)

    backends = []
    for name in policy.backends:
        price = _price(name) * 1e6 / (2 * TOKENS)
        cost = {"inputPerMillionTokens": price, "outputPerMillionTokens": price}
        backends.append(manifest(ModelBackend, name, url="http://replay/v1", model=name, cost=cost))
    test = {"url": "http://replay/test", "method": "POST", "body": {"answer": "{{ steps.predict.output }}"}}
    workflow = manifest(
        AgentWorkflow,
        "cruxeval",
        backends=list(policy.backends),
        objective={"optimize": "Cost"},
        steps=[
            {"name": "predict", "llm": {"prompt": "{{ inputs.question }}"}, "impact": 1},
            {"name": "test", "http": test, "retry": {"repairs": policy.tries - 1}},
        ],
        outputs=[{"name": "answer", "value": "steps.test.output"}],
    )
    return Sources.gather(workflow, backends, measured)


def _price(model: str) -> float:
    return BILLIONS[model] / min(BILLIONS.values())


async def profile(known: Sequence[Question]) -> list[Profile]:
    """By the real profiler, which never sends the tool's POST."""
    sources = sources_for(POLICIES["shunter"])
    examples = [
        Example(at, {"question": f"{at} {draw}"}, {"predict": "right"})
        for at in range(len(known))
        for draw in range(PROFILED_DRAWS)
    ]
    endpoints = {name: Endpoint.of(spec) for name, spec in sources.backends.items()}
    calls = Calls(endpoints, Scores(known), Replay({}, 0, 0), Journal(), Limits(), clock=lambda: 0.0)
    return profiles(manifests([await Profiler(sources, examples, calls, ()).measure()], calls.replies))


def _accuracy_only(one: Profile) -> Profile:
    rows = [row.model_copy(update={"after_failure": []}) for row in one.spec.skills]
    return one.model_copy(update={"spec": one.spec.model_copy(update={"skills": rows})})


def climb(policy: Policy, replay: Replay) -> Trial:
    rungs = (policy.backends[min(at, len(policy.backends) - 1)] for at in range(policy.tries))
    solved = any(replay.next_from(model).correct for model in rungs)
    models = tuple(name for name, _ in replay.given)
    return Trial(models, solved, sum(map(_price, models)))


async def attempt(loaded: LoadedWorkflow, replay: Replay) -> Trial:
    record = await Executor(
        loaded, RunRequest({"question": "What does it return?"}), Ports(replay, replay)
    ).execute()
    if record.error and record.error.code is not Code.TOOL_REJECTED:
        raise record.error
    return Trial(tuple(name for name, _ in replay.given), record.error is None, record.steps["predict"].cost)


async def trials_of(
    policy: Policy, questions: Sequence[Question], halves: Sequence[Sequence[Profile]], draws: int
) -> list[list[Trial]]:
    """By question. Alternate questions make two halves, and each runs on Profiles of the other."""
    replays = [[Replay(question, at, draw) for draw in range(draws)] for at, question in enumerate(questions)]
    if policy.climbs:
        return [[climb(policy, replay) for replay in some] for some in replays]
    known = [half if policy.measured else list(map(_accuracy_only, half)) for half in halves]
    workflows = [LoadedWorkflow(compile_workflow(sources_for(policy, half), 0).release) for half in known]
    return [
        [await attempt(workflows[1 - at % 2], replay) for replay in some] for at, some in enumerate(replays)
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
    halves = [asyncio.run(profile(questions[half::2])) for half in (0, 1)]
    trials = {
        key: asyncio.run(trials_of(policy, questions, halves, draws)) for key, policy in POLICIES.items()
    }
    rows = {key: summary(found) for key, found in trials.items()}
    print_table(
        f"{len(questions)} questions, {draws} draws of each. Cost is in calls of 7B, by parameters.",
        ["policy", *rows["ladder"]],
        [[POLICIES[key].title, *row.values()] for key, row in rows.items()],
    )
    print("Recorded samples cannot react to the tool's complaint, under any policy.\n")
    longest = {
        key: sorted({trial.models for some in trials[key] for trial in some if not trial.solved})
        for key in POLICIES
    }
    return {
        "recovered_vs_retry": _ratio(rows["shunter"]["recovered"], rows["retry"]["recovered"]),
        "recovered_vs_retry_95": interval(trials["shunter"], trials["retry"]),
        "cost_shunter": rows["shunter"]["cost"],
        "cost_ladder": rows["ladder"]["cost"],
        "cost_retry": rows["retry"]["cost"],
        "ladders_climbed": longest["shunter"],
        "series_tried": {
            key: longest[key] for key, one in POLICIES.items() if one.backends[1:] and not one.climbs
        },
        "questions": len(questions),
        "policies": rows,
    }


def main() -> None:
    parser = new_parser("recovery", __doc__, f"a checkout of {cruxeval.SOURCE}, or a folder laid out like it")
    arguments = parser.parse_args()
    run(lambda: measure(arguments.data, FULL_DRAWS if arguments.full else DRAWS))


if __name__ == "__main__":
    main()
