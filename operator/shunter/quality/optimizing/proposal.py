"""What `shunter optimize` proposes: a workflow with its promises, and the Profiles behind them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shunter.quality.optimizing.calls import drawn
from shunter.quality.optimizing.folder import Folder
from shunter.quality.optimizing.found import FoundWorkflow
from shunter.spec.kinds.access import name_after
from shunter.spec.kinds.base import API_VERSION
from shunter.spec.kinds.profile import OptionFigures, Profile
from shunter.spec.kinds.step import Promise
from shunter.spec.kinds.workflow import AgentWorkflow, Rollout
from shunter.spec.manifests.reader import Manifests

MAX_NAME = 200

Json = dict[str, Any]


def proposal(
    found: FoundWorkflow,
    promises: Mapping[str, Promise],
    options: Sequence[OptionFigures],
    backends_used: Sequence[str],
    percent: float,
    source: Manifests,
    *,
    out: Path,
    earlier: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Files by their paths within `out`, which is read and not written.

    `earlier` is the proposal for other workflows, which may share this one's file. The result includes it.
    """
    folder, workflow = Folder(out, source, earlier or {}), found.workflow
    written = _written(source, source.workflows, workflow.name, workflow.namespace)
    manifest = written or _new(AgentWorkflow.kind, workflow.name, _place(workflow), {})
    spec, had = manifest["spec"], manifest["spec"].get("backends") or []
    if written:
        spec["steps"] += [step.to_json() for step in workflow.spec.steps if step.name in found.added]
    else:
        spec |= {"backends": [], "objective": {"optimize": "Cost"}, "rollout": {}} | workflow.spec.to_json()
    needed = [*workflow.spec.backends, *backends_used]
    for step in spec["steps"]:
        if promise := promises.get(step["name"]):
            needed += _promise(step["llm"], promise, [one for one in options if one.step == step["name"]])
    _allow(spec, had, needed)
    if not written or (promises and is_below(workflow.spec.rollout, percent)):
        rollout = spec["rollout"] = spec.get("rollout") or {}
        rollout |= {"percent": _number(percent)} | ({"mode": "Planned"} if "mode" in rollout else {})
    folder.put(manifest)
    measured = {*promises, *(one.step for one in options)}
    for reference in sorted({one.reference for one in options}):
        rows = [one.to_json() for one in options if one.reference == reference]
        folder.put(_profile(manifest["metadata"], reference, rows, measured, source))
    return folder.files


def _promise(llm: Json, promise: Promise, options: Sequence[OptionFigures]) -> list[str]:
    """Returns the backends that the workflow must then list."""
    llm["promise"] = promise.model_dump(mode="json", exclude_none=True)  # a reviewer should see the limits
    used = [promise.reference, *(one.backend for option in options for one in option.usage)]
    if llm.get("backends"):
        llm["backends"] = [*dict.fromkeys([*llm["backends"], *used])]
    return [*used, *filter(None, [promise.judge])]


def _allow(spec: Json, had: list[str], needed: list[str]) -> None:
    """A backend that is added for one step, or to judge, is not thereby opened to the other steps."""
    spec["backends"] = [*dict.fromkeys([*had, *needed])]
    for step in (*spec["steps"], *(spec.get("templates") or ())) if had and spec["backends"] != had else ():
        llm = step.get("llm")
        if llm is not None and not any(map(llm.get, ("backend", "backends", "promise"))):
            llm["backends"] = list(had)


def is_below(rollout: Rollout, percent: float) -> bool:
    return rollout.mode != "Planned" or rollout.percent < percent


def _profile(workflow: Json, reference: str, rows: list[Json], measured: set[str], source: Manifests) -> Json:
    """Steps that were not measured this time keep the rows that their promises rest on."""
    name = name_after(f"{workflow['name']}-options", reference)
    if len(name) > MAX_NAME:
        name = f"{name[: MAX_NAME - 17].rstrip('-.')}-{drawn(name):016x}"
    place = {"namespace": workflow["namespace"]} if workflow.get("namespace") else {}
    manifest = _written(source, source.profiles, name, place.get("namespace", "default"))
    manifest = manifest or _new(Profile.kind, name, place, {"backend": reference})
    kept = [
        row
        for row in manifest["spec"].get("options") or ()
        if row["workflow"] != workflow["name"] or row["step"] not in measured
    ]
    manifest["spec"]["options"] = sorted([*kept, *rows], key=lambda row: (row["workflow"], row["step"]))
    return manifest


def _written(
    source: Manifests, among: Sequence[AgentWorkflow | Profile], name: str, namespace: str
) -> Json | None:
    """A copy of what the user wrote. Unlike `deepcopy`, this parts what YAML aliases share."""
    found = next((one for one in among if (one.name, one.namespace) == (name, namespace)), None)
    return json.loads(json.dumps(source.as_written(found))) if found else None


def _new(kind: str, name: str, place: Json, spec: Json) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, **place}, "spec": spec}


def _place(workflow: AgentWorkflow) -> Json:
    """With no namespace, it goes where `kubectl --namespace` puts the backends."""
    return {} if workflow.namespace == "default" else {"namespace": workflow.namespace}


def _number(value: float) -> float:
    return int(value) if value == int(value) else value
