"""From recorded runs to workflows, their steps, and samples of each step's calls. There is no I/O."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from shunter.quality.optimizing.calls import Call, Recorded, call_of, model_steps
from shunter.quality.optimizing.found import Findings, FoundWorkflow
from shunter.quality.optimizing.grouping import MIN_RUNS, grouped
from shunter.quality.optimizing.matches import Group, with_matches
from shunter.quality.optimizing.naming import names_for
from shunter.quality.optimizing.ordering import order_of
from shunter.quality.optimizing.requests import calls_made
from shunter.quality.optimizing.sampling import found_step
from shunter.spec.formats.trajectory import UNTAGGED, Trajectory
from shunter.spec.graph.build import build_graph
from shunter.spec.graph.matching import Matcher, Pattern
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.workflow import AgentWorkflow

Steps = dict[str, list[Recorded]]


def find_steps(
    runs: Sequence[Trajectory],
    workflows: Sequence[AgentWorkflow],
    backends: Mapping[str, ModelBackendSpec],
    *,
    name: str = "app",
    namespace: str,
) -> Findings:
    """Calls that name no workflow, and that no step claims, become steps of the workflow `name`."""
    runs = [run for run in runs if run.replay_of is None]
    own = {workflow.name: workflow for workflow in workflows if workflow.namespace == namespace}
    search = _Search(own, backends)
    for run in runs:
        for workflow, step, recorded in model_steps(run):
            search.recorded[workflow][step].append(recorded)
    untagged = [one for calls in search.recorded.pop(UNTAGGED, {}).values() for one in calls]
    if untagged:
        search.sort_untagged(untagged, _home(name, own), namespace)
    found = [search.found(workflow, is_draft=workflow not in own) for workflow in sorted(search.recorded)]
    starts = [run.started_at for run in runs] or [0]
    with_steps = [one for one in found if one and one.steps]
    return Findings(with_steps, len(runs), max(starts) - min(starts), search.notes)


def _home(name: str, workflows: Mapping[str, AgentWorkflow]) -> str:
    """An earlier draft is extended. A workflow that the router runs keeps its name to itself."""
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(
        one
        for one in names
        if one not in workflows or any(step.is_applications for step in workflows[one].spec.steps)
    )


class _Search:
    def __init__(
        self, workflows: Mapping[str, AgentWorkflow], backends: Mapping[str, ModelBackendSpec]
    ) -> None:
        self.workflows, self.backends = dict(workflows), backends
        self.recorded = defaultdict[str, Steps](lambda: defaultdict(list))
        self.added = defaultdict[str, list[str]](list)
        self.notes: list[str] = []

    def sort_untagged(self, untagged: list[Recorded], home: str, namespace: str) -> None:
        declared = {
            (workflow.name, step.name): step.llm.match
            for workflow in self.workflows.values()
            for step in workflow.spec.steps
            if step.llm and step.llm.match
        }
        calls = [call for call in map(call_of, untagged) if call]
        self._left_out(len(untagged) - len(calls), "no content was recorded; use `--record content`")
        matched = (
            one for workflow, step in declared for one in self.recorded.get(workflow, {}).get(step, ())
        )
        taken = [call for call in map(call_of, matched) if call]
        # These were recorded before the steps that claim them were applied.
        matcher, free = Matcher((owner, Pattern(match)) for owner, match in declared.items()), list[Call]()
        ambiguous = 0
        for call in calls:
            owners = matcher.claimants(call.traits) if matcher else []
            (taken if owners else free).append(call)
            if len(owners) == 1:
                self.recorded[owners[0][0]][owners[0][1]].append(call.recorded)
            ambiguous += len(owners) > 1
        self._left_out(ambiguous, "the matches of several steps claim each")
        for backend, number in sorted(Counter(call.recorded.backend or "" for call in free).items()):
            if backend not in self.backends:
                self._left_out(number, f'the manifests have no ModelBackend "{backend}"')
        free = [call for call in free if call.recorded.backend in self.backends]
        result = with_matches(grouped([call for call in free if call.is_whole]), taken, [*declared.values()])
        self._left_out(len(result.small), f"fewer than {MIN_RUNS} runs have a call like each")
        self._left_out(
            len(result.unclaimable),
            "a match for them would claim other steps' calls too; tag them with Shunter-Step",
        )
        self._place_cut([call for call in free if not call.is_whole], result.groups)
        if result.groups:
            self._draft(result.groups, home, namespace)

    def _place_cut(self, calls: list[Call], groups: list[Group]) -> None:
        matcher, lost = Matcher((group, Pattern(group.match)) for group in groups), 0
        for call in calls:
            # What would have ruled it out may be in the part that is missing.
            if len(claimants := matcher.claimants(call.traits)) == 1 and not claimants[0].match.unless:
                claimants[0].calls.append(call)
            else:
                lost += 1
        self._left_out(lost, "too much of each was cut to tell its step; raise `--record-max-bytes`")

    def _draft(self, groups: list[Group], home: str, namespace: str) -> None:
        earlier = self.workflows.get(home)
        spec: dict[str, Any] = earlier.spec.to_json() if earlier else {"objective": {"optimize": "Cost"}}
        declared = [step.name for step in (*earlier.spec.steps, *earlier.spec.templates)] if earlier else []
        groups = sorted(groups, key=lambda group: group.match.model_dump_json())
        named = dict(zip(names_for(groups, declared), groups, strict=True))
        steps = self.recorded[home]
        steps |= {name: [call.recorded for call in group.calls] for name, group in named.items()}
        for name, after in order_of(
            {name: steps[name] for name in (*named, *declared) if name in steps}
        ).items():
            if name not in named:
                continue
            reference = self._commonest(steps[name])
            llm = {"backends": [reference], "match": named[name].match.to_json()}
            spec["steps"] = [*spec.get("steps", ()), {"name": name, "after": after[:256], "llm": llm}]
            spec["backends"] = [*dict.fromkeys([*spec.get("backends", ()), reference])]
            self.added[home].append(name)
            if named[name].is_mixed:
                self.notes.append(
                    f"{home}/{name} may hold several kinds of call: some have text or tools that the rest "
                    "lack, which were taken to be optional. To plan each alone, tag them with Shunter-Step "
                    "or part them with `match.unless`."
                )
        kept_for = {one.run.retention_seconds for name in named for one in steps[name]}
        if not earlier and (shortest := min(filter(None, kept_for), default=None)):
            spec["capture"] = {"retention": f"{math.ceil(shortest)}s"}
        metadata = {"name": home, "namespace": namespace}
        self.workflows[home] = AgentWorkflow.model_validate({"metadata": metadata, "spec": spec})

    def found(self, name: str, *, is_draft: bool) -> FoundWorkflow | None:
        recorded = self.recorded[name]
        if (workflow := self.workflows.get(name)) is None:
            number = sum(calls_made(one.step) for calls in recorded.values() for one in calls)
            self._left_out(number, f'they are of the workflow "{name}", whose manifest was not given')
            return None
        graph, steps = build_graph(workflow.spec), []
        for step in workflow.spec.steps:
            if step.llm and (calls := recorded.pop(step.name, None)):
                reference = step.llm.promise.reference if step.llm.promise else self._commonest(calls)
                if reference in self.backends:
                    steps.append(found_step(step.name, reference, calls, graph))
                else:
                    cause = (
                        f'the manifests have no ModelBackend "{reference}", which answers {name}/{step.name}'
                    )
                    self._left_out(len(calls), cause)
        if recorded:
            shown = ", ".join(one[:64] for one in sorted(recorded)[:5]) + (
                ", ..." if len(recorded) > 5 else ""
            )
            self._left_out(
                sum(calls_made(one.step) for calls in recorded.values() for one in calls),
                f"they are not of the model steps that {name} itself declares ({shown})",
            )
        return FoundWorkflow(workflow, is_draft, steps, self.added[name])

    @staticmethod
    def _commonest(calls: Sequence[Recorded]) -> str:
        counts = Counter[str]()
        for call in calls:
            counts[call.backend or ""] += calls_made(call.step)
        return min(counts, key=lambda backend: (-counts[backend], backend))

    def _left_out(self, number: int, cause: str) -> None:
        if number:
            self.notes.append(f"{number} {'call was' if number == 1 else 'calls were'} left out: {cause}.")
