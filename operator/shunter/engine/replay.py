"""Runs a recorded run again, through the same executor. No side effect is ever sent.

The bundle is narrowed to one option for each step and stripped of its limits, so that no load, deadline or
recovery can change more than was asked for.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from shunter.engine.guard import Guard, ReplayAllowlist
from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.loops import trial_delay
from shunter.engine.ports import Ports
from shunter.engine.record import Status
from shunter.engine.recorded_outputs import RecordedOutputs
from shunter.engine.run import Executor, RunRequest
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import GENERAL, Bundle, Release
from shunter.spec.formats.plans import QUEUEING, Goal, Option, Pace, Plan, Use
from shunter.spec.formats.replay import Replayed, ReplayRequest
from shunter.spec.formats.trajectory import Trajectory
from shunter.spec.graph.bodies import planned_name
from shunter.spec.kinds.problems import suggestion
from shunter.spec.kinds.step import Step
from shunter.spec.kinds.workflow import Objective

_NO_PACE = Pace(service_seconds=1, first_token_seconds=1, waits=[1e9] * len(QUEUEING))


class Replay:
    def __init__(
        self, release: Release, recorded: Trajectory, request: ReplayRequest, allowlist: ReplayAllowlist
    ) -> None:
        """Raises RunError if the run cannot be replayed, or not as asked."""
        self._recorded, self._request, self._allowlist = recorded, request, allowlist
        inputs, given = _sources(recorded)
        backends = {name: allowlist.endpoint(name, to) for name, to in release.bundle.backends.items()}
        bundle = release.bundle.model_copy(update={"backends": backends})
        specs = {step.name: step for step in bundle.workflow.steps}
        _check(request, recorded, specs)
        menus = bundle.menus_in(recorded.plan_language)
        chosen = _recorded_options(bundle, recorded)
        self._option, self._stronger = None, list[Option]()
        if (spec := specs.get(planned_name(request.step or ""))) and spec.llm:
            others = _options_of(bundle, spec, menus[spec.name])
            self._stronger = stronger(bundle, chosen[spec.name], others)
            self._option = chosen[spec.name] = _pick(request, [*self._stronger, chosen[spec.name], *others])
        elif request.option:
            raise RunError(Code.INVALID_REQUEST, '"option" needs a model step as "step"')
        for template in bundle.workflow.templates if spec and spec.grow else ():
            if template.llm:
                own = chosen[template.name]
                chosen[template.name] = [*stronger(bundle, own, menus[template.name]), own][0]

        self._loaded = LoadedWorkflow(
            release.model_copy(update={"bundle": _narrowed(bundle, recorded, chosen)})
        )
        named = {*request.again, *filter(None, [request.step])}
        loops = tuple(f"{name}__" for name in named if name in specs and specs[name].workflow)
        named |= {name for name in specs if name.startswith(loops)}  # a loop is the steps inside it
        self._recorded_outputs = RecordedOutputs(recorded, named or None)
        self._asked = RunRequest(
            inputs,
            recorded.demanded,
            recorded.language,
            given,
            recall=self._recorded_outputs.recall,
            started_at=recorded.started_at,
        )

    def begin(self, ports: Ports) -> Executor:
        self._guard = guard = Guard(ports, self._allowlist, self._request.max_calls)
        # Traffic of its own: an old bundle's backend may have another model, which would reset the flows.
        self._run = Executor(
            self._loaded,
            self._asked,
            replace(ports, models=guard, tools=guard, traffic=ports.traffic.apart()),
        )
        record, recorded_outputs = self._run.record, self._recorded_outputs
        record.replay_of = self._recorded.id
        record.reused, record.withheld = recorded_outputs.reused, recorded_outputs.withheld  # they grow
        return self._run

    def result(self) -> Replayed:
        """Once the run has been executed."""
        record, recorded_outputs, graph = self._run.record, self._recorded_outputs, self._loaded.graph
        values, before = self._run.values, self._recorded.content and self._recorded.content.outputs
        ran = [name for name, step in record.steps.items() if step.attempts]
        withheld = [*recorded_outputs.withheld]
        if self._guard.withheld:
            withheld += [name for name, step in record.steps.items() if step.status is Status.FAILED]
        return Replayed(
            id=record.id,
            replay_of=self._recorded.id,
            status=record.status.value,
            outputs=record.outputs,
            failed_checks=list(record.failed_checks),
            error_code=record.error.code if record.error else None,
            error=str(record.error) if record.error else None,
            step=self._request.step,
            option=self._option.key if self._option else None,
            stronger=[option.key for option in self._stronger],
            ran=ran,
            reused=recorded_outputs.reused,
            changed=[
                name
                for name in values
                if planned_name(name) in graph.nodes and recorded_outputs.differs(name, values[name])
            ],
            withheld=withheld,
            unrecorded=recorded_outputs.unrecorded,
            changed_outputs=[
                name
                for name, value in record.outputs.items()
                if not isinstance(before, dict) or before.get(name) != value
            ],
            unsure_outputs=[
                name
                for name in self._recorded.demanded
                if graph.behind([name]) & {*map(planned_name, withheld)}
            ],
            calls=self._guard.calls,
            cost=sum(step.cost for step in record.steps.values()),
        )


def stronger(bundle: Bundle, own: Option, others: list[Option]) -> list[Option]:
    """Best first. Where Profiles cannot compare two options, one on a backend that costs no less may be."""

    def price(option: Option) -> float:
        return bundle.backends[option.backend].cost.of(1, 1)

    rivals = [option for option in others if option.key != own.key]
    known = [o for o in rivals if o.accuracy is not None and own.accuracy is not None]
    guessed = [o for o in rivals if o not in known and o.backend != own.backend and price(o) >= price(own)]
    better = [o for o in known if (o.accuracy or 0) > (own.accuracy or 0)]
    return sorted(better, key=lambda o: (-(o.accuracy or 0), o.cost)) + sorted(
        guessed, key=lambda o: -price(o)
    )


def _sources(recorded: Trajectory) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the caller gave: inputs, and steps' outputs."""

    def refusal(cause: str) -> RunError:
        return RunError(Code.NOT_REPLAYABLE, f"the run cannot be replayed: {cause}")

    if recorded.by_application:
        raise refusal("the application made its calls")
    if recorded.content is None:
        raise refusal("its content was not captured")
    if not recorded.content.is_exact("inputs") or not isinstance(
        inputs := recorded.content.inputs or {}, dict
    ):
        raise refusal("its inputs were cut or redacted")
    given = {}
    for step in (step for step in recorded.steps if step.given):
        if step.content is None or not step.content.is_exact("output"):
            raise refusal(f'the value given for "{step.name}" was cut or redacted')
        given[step.name] = step.content.output
    return inputs, given


def _check(request: ReplayRequest, recorded: Trajectory, specs: Mapping[str, Step]) -> None:
    ran = [
        step.name
        for step in recorded.steps
        if planned_name(step.name) in specs
        and not step.given
        and step.status not in ("skipped", "notDemanded")
    ]
    for name in filter(None, [request.step]):
        if name not in ran and name not in map(planned_name, ran):
            hint = suggestion(name[:100], ran) or f"; those are {', '.join(ran[:20])}"
            raise RunError(
                Code.INVALID_REQUEST, f'"{name[:100]}" is not one of the workflow\'s steps that ran{hint}'
            )
    for name in request.again:
        if planned_name(name) not in specs:
            raise RunError(
                Code.INVALID_REQUEST,
                f'the workflow has no step "{name[:100]}"{suggestion(name[:100], specs)}',
            )


def _plain(backend: str) -> Option:
    return Option(backend=backend, cost=0, seconds=0, uses=[Use(backend=backend, seconds=1)])


def _goal_of(bundle: Bundle, recorded: Trajectory) -> Goal:
    goals = [goal for goal in bundle.goals if goal.language == recorded.plan_language] or bundle.goals
    return next((goal for goal in goals if set(goal.outputs) == set(recorded.demanded)), goals[0])


def _recorded_options(bundle: Bundle, recorded: Trajectory) -> dict[str, Option]:
    """A step that did not run has the option that the plan has for it."""
    keys = bundle.plans[_goal_of(bundle, recorded).plans[0] or 0].steps
    keys = keys | {planned_name(step.name): step.option for step in recorded.steps if step.option}
    return {
        name: next((option for option in menu if option.key == keys.get(name)), menu[0])
        for name, menu in bundle.menus_in(recorded.plan_language).items()
    }


def _options_of(bundle: Bundle, step: Step, menu: list[Option]) -> list[Option]:
    """A pin binds only plans. `llm.backends` says where a step's content may go, and binds a repair too."""
    assert step.llm is not None
    listed = {option.backend for option in menu}
    allowed = step.llm.backends or bundle.workflow.backends
    able = {
        name for name, to in bundle.backends.items() if to.capabilities.vision or not step.llm.shows_images
    }
    return [*menu, *(_plain(name) for name in allowed if name not in listed and name in able)]


def _pick(request: ReplayRequest, options: list[Option]) -> Option:
    for option in options:
        if request.option in (None, option.key):
            return option
    keys = ", ".join(dict.fromkeys(option.key for option in options))
    raise RunError(
        Code.INVALID_REQUEST, f'step "{request.step}" has no option "{request.option}"; it has {keys}'
    )


def _narrowed(bundle: Bundle, recorded: Trajectory, chosen: Mapping[str, Option]) -> Bundle:
    def bare(step: Any) -> Any:
        changes = {"cache": None, "retry": step.retry.model_copy(update={"repairs": 0})}
        if step.repeat and step.repeat.delay:
            delay = f"{max(trial_delay(step.repeat), 0.001):.3f}s"
            changes["repeat"] = step.repeat.model_copy(update={"delay": delay})
        return step.model_copy(update=changes)

    spec = bundle.workflow
    changes = {"steps": [*map(bare, spec.steps)], "templates": [*map(bare, spec.templates)]}
    ran = {
        planned_name(step.name) for step in recorded.steps if step.status not in ("notDemanded", "cancelled")
    }
    taken = {step.name: way for step in spec.steps for way in reversed(step.one_of or ()) if way in ran}
    alternatives = bundle.goals[0].alternatives | _goal_of(bundle, recorded).alternatives | taken
    plan = Plan(steps={name: option.key for name, option in chosen.items()}, latency_seconds=0, cost=0)
    return bundle.model_copy(
        update={
            "workflow": spec.model_copy(update=changes | {"objective": Objective()}),
            "paces": dict.fromkeys(bundle.backends, _NO_PACE),
            "menus": [[option.model_copy(update={"standby": False})] for option in chosen.values()],
            "step_menus": {GENERAL: {name: at for at, name in enumerate(chosen)}},
            "tiers": [{}],
            "plans": [plan],
            "goals": [
                Goal(outputs=outputs, alternatives=alternatives, plans=[0])
                for outputs in (bundle.goals[0].outputs, recorded.demanded)
            ],
        }
    )
