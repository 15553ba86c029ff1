"""How the plans of two sets of manifests differ, for the review of a pull request."""

import logging
from collections.abc import Iterator, Sequence
from typing import Literal

from shunter.engine.workspace import Workspace
from shunter.planner.compile import Compiled, compile_workflow
from shunter.runtime.errors import FatalError
from shunter.runtime.terminal import number
from shunter.spec.formats.base import Record
from shunter.spec.formats.bundle import Bundle, Release
from shunter.spec.formats.plans import Plan, tier_name
from shunter.spec.kinds.problems import SpecError
from shunter.spec.manifests.reader import ManifestError, Manifests, read_manifests

MAX_ROWS = 30  # of one table; a comment on a pull request has a size limit

Key = tuple[str, str]
GoalKey = tuple[tuple[str, ...], str | None]

log = logging.getLogger(__name__)


class Figures(Record):
    steps: dict[str, str]  # each model step's option
    quality: float | None
    latency_seconds: float
    cost: float


class GoalChange(Record):
    outputs: list[str]
    language: str | None
    before: Figures | None
    after: Figures | None


class Change(Record):
    namespace: str
    name: str
    change: Literal["added", "removed", "changed", "unchanged"]
    goals: list[GoalChange]  # those whose plan with no load differs
    notes: list[str]


def changes_between(
    base: Sequence[str], files: Sequence[str], name: str | None, namespace: str | None
) -> list[Change]:
    """The new manifests must compile. The old ones need not, since the change may be what mends them."""
    new = Workspace.read(files, namespace)
    remarks: list[str] = []
    try:
        manifests = read_manifests(base)
    except ManifestError as error:
        log.warning("comparing with nothing, since the base cannot be read: %s", error)
        manifests, remarks = Manifests(), ["It counts as new: the earlier manifests are missing or invalid."]
    old = Workspace(manifests, new.home, namespace)
    chosen = [w for w in new.among(new.manifests.workflows, namespace) if name in (None, w.name)]
    after = {(new.namespace_of(w), w.name): one for w, one in zip(chosen, new.compile(chosen), strict=True)}
    before: dict[Key, Compiled | None] = {}
    for workflow in old.among(manifests.workflows, namespace):
        if name in (None, workflow.name):
            try:
                compiled = compile_workflow(old.sources(workflow), 0.0)
            except SpecError:
                compiled = None
            before[old.namespace_of(workflow), workflow.name] = compiled
    if name and not (before or after):
        raise FatalError(f'neither set of manifests holds an AgentWorkflow "{name}"')
    keys = sorted({*before, *after})
    return [_change(key, before.get(key), after.get(key), key in before, remarks) for key in keys]


def change_of(old: Release, new: Release) -> Change:
    """Between two published plans of one workflow."""
    return Change(
        namespace=new.bundle.namespace,
        name=new.bundle.name,
        change="unchanged" if old.revision == new.revision else "changed",
        goals=_goal_changes(old, new),
        notes=list(_notes(old, new)),
    )


def _change(
    key: Key, old: Compiled | None, new: Compiled | None, existed: bool, remarks: list[str]
) -> Change:
    goals = _goal_changes(old.release if old else None, new.release) if new else []
    same = old and new and old.release.revision == new.release.revision
    notes = list(_notes(old.release, new.release)) if old and new else []
    for side, compiled in (("Before", old), ("Now", new)):
        if goals and compiled and any(case.references for case in compiled.cases):
            notes.append(f"{side}, the figure under Quality is only agreement with a reference model.")
    if existed and new and not old:
        notes.append("It had no plan before: the earlier manifests do not compile.")
    return Change(
        namespace=key[0],
        name=key[1],
        change="removed" if not new else "added" if not existed else "unchanged" if same else "changed",
        goals=goals,
        notes=notes + remarks,
    )


def _goal_changes(old: Release | None, new: Release) -> list[GoalChange]:
    before, after = _figures_by_goal(old.bundle) if old else {}, _figures_by_goal(new.bundle)
    return [
        GoalChange(outputs=list(goal[0]), language=goal[1], before=before.get(goal), after=after.get(goal))
        for goal in after | before
        if before.get(goal) != after.get(goal)
    ]


def _figures_by_goal(bundle: Bundle) -> dict[GoalKey, Figures]:
    return {
        (tuple(goal.outputs), goal.language): _figures(bundle.plans[goal.plans[0] or 0])
        for goal in bundle.goals
    }


def _figures(plan: Plan) -> Figures:
    return Figures(
        steps=plan.steps, quality=plan.quality, latency_seconds=plan.latency_seconds, cost=plan.cost
    )


def _notes(old: Release, new: Release) -> Iterator[str]:
    """What the tables do not show."""
    was, now = old.bundle.workflow, new.bundle.workflow
    old_steps, new_steps = ({step.name: step for step in spec.steps} for spec in (was, now))
    kept = old.bundle.backends.keys() & new.bundle.backends.keys()
    old_tiers, new_tiers = _under_load(old.bundle), _under_load(new.bundle)
    moved = [tier for tier, steps in new_tiers.items() if old_tiers.get(tier, steps) != steps]
    lists = {
        "Steps added": [name for name in new_steps if name not in old_steps],
        "Steps removed": [name for name in old_steps if name not in new_steps],
        "Steps edited": [name for name, step in new_steps.items() if old_steps.get(name, step) != step],
        "Also edited": [field for field, value in now if field != "steps" and getattr(was, field) != value],
        "Backends edited": sorted(n for n in kept if old.bundle.backends[n] != new.bundle.backends[n]),
        "**Newly refused** under load": [tier for tier in moved if new_tiers[tier] is None],
        "Planned differently under load": [tier for tier in moved if new_tiers[tier] is not None],
    }
    for title, names in lists.items():
        if names:
            more = f" and {len(names) - 8} more" if len(names) > 8 else ""
            yield f"{title}: {', '.join(f'`{name}`' for name in names[:8])}{more}."


def _under_load(bundle: Bundle) -> dict[str, dict[str, str] | None]:
    pairs = zip(bundle.tiers[1:], bundle.goals[0].plans[1:], strict=True)
    return {tier_name(tier): None if at is None else bundle.plans[at].steps for tier, at in pairs}


def as_markdown(changes: Sequence[Change]) -> str:
    """Only names and numbers appear, and the API's patterns keep markup out of names."""
    changed = [change for change in changes if change.change != "unchanged"]
    lines = [f"### Shunter: {len(changed)} of {len(changes)} workflows change"]
    for change in changed:
        lines += ["", f"#### `{change.namespace}/{change.name}`: {change.change}"]
        if change.goals:
            lines += ["", "| Outputs | Steps | Quality | Latency | Cost |", "| --- | --- | --- | --- | --- |"]
            lines += map(_row, change.goals[:MAX_ROWS])
        if change.goals[MAX_ROWS:]:
            lines += ["", f"{len(change.goals) - MAX_ROWS} more plans change; `-o json` has them all."]
        if change.change == "changed" and not change.goals:
            lines += ["", "With no load, every choice and prediction stays as it was."]
        if change.notes:
            lines += ["", *(f"- {note}" for note in change.notes)]
    return "\n".join(lines)


def _row(goal: GoalChange) -> str:
    old, new = (side.steps if side else {} for side in (goal.before, goal.after))
    moves = [
        f"`{step}`: {_arrow(old.get(step), new.get(step), goal)}"
        for step in new | old
        if old.get(step) != new.get(step)
    ]
    figures = [
        _arrow(_shown(goal.before, field, unit), _shown(goal.after, field, unit), goal)
        for field, unit in (("quality", ""), ("latency_seconds", " s"), ("cost", ""))
    ]
    outputs = ", ".join(f"`{name}`" for name in goal.outputs) or "all"
    outputs += f" in `{goal.language}`" if goal.language else ""
    shown = [*moves[:MAX_ROWS], *(["…"] if moves[MAX_ROWS:] else [])]
    return f"| {outputs} | {'<br>'.join(shown) or 'the same'} | {' | '.join(figures)} |"


def _shown(figures: Figures | None, field: str, unit: str) -> str | None:
    return number(getattr(figures, field), unit) if figures else None


def _arrow(old: str | None, new: str | None, goal: GoalChange) -> str:
    return str(new) if old == new or goal.before is None else f"{old or 'none'} → {new or 'none'}"
