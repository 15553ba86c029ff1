"""A run's trajectory less its content, as plain dicts with defaults left out: this is paid for every step."""

from typing import Any
from weakref import WeakKeyDictionary

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.record import Status, StepRecord
from shunter.engine.snapshot import RunSnapshot
from shunter.spec.graph.graph import Node
from shunter.spec.kinds.duration import seconds

Json = dict[str, Any]

MAX_LISTED = 32  # steps; an application's run of a larger workflow lists only those that it called

_NOT_CALLED = StepRecord("")
_DECLARED: WeakKeyDictionary[LoadedWorkflow, dict[str, Json]] = WeakKeyDictionary()


def outline(snapshot: RunSnapshot) -> Json:
    record, loaded = snapshot.state.record, snapshot.loaded
    steps, cost, code = list[Json](), 0.0, record.error.code if record.error else None
    declared, records = _declared_by(loaded) if loaded else {}, record.steps
    if loaded and snapshot.state.part and len(declared) <= MAX_LISTED:
        planned = (name for name, entry in declared.items() if entry["kind"] == "llm")
        records = dict.fromkeys(planned, _NOT_CALLED) | records
    for name, step in records.items():
        entry = declared[name].copy() if name in declared else _added(name, snapshot)
        if loaded is None:  # each follows the one before
            entry |= {"reads": [before["name"] for before in steps[-1:]]} | (
                {"kind": "tool", "agent": step.tool} if step.tool else {}
            )
        if "oneOf" in entry:
            del entry["oneOf"]
            if name in snapshot.nodes:
                entry["reads"] = snapshot.nodes[name].parents
        if name in snapshot.originals and not snapshot.originals[name].step.grow:  # it looped, or fell back
            entry["reads"] = list(dict.fromkeys([*entry.get("reads", ()), *snapshot.nodes[name].parents]))
        entry["status"] = step.status
        if step.began is not None:
            cost += _note_work(entry, step)
        if step.status is Status.FAILED:
            entry["errorCode"] = step.error_code
            code = code or step.error_code
        elif step.status is Status.SKIPPED and name in snapshot.nodes:
            entry["condition"] = snapshot.nodes[name].step.when
        steps.append(entry)
    if record.replay_of:
        for mark, names in (("reused", set(record.reused)), ("withheld", set(record.withheld))):
            for entry in (entry for entry in steps if entry["name"] in names):
                entry[mark] = True
    run: Json = {
        "format": 1,
        "id": record.id,
        "workflow": record.workflow,
        "revision": record.revision,
        "status": record.status,
        "startedAt": round(snapshot.state.started_at, 6),
        "seconds": round(record.seconds, 4),
        "cost": cost,
        "tier": record.tier,
        "demanded": snapshot.demanded,
        "steps": steps,
    }
    retention = snapshot.capture.retention
    for key, value in (
        ("errorCode", code),
        ("tierReason", record.tier_reason),
        ("language", snapshot.language),
        ("planLanguage", record.language),
        ("failedChecks", record.failed_checks),
        ("wouldStop", record.would_stop),
        ("repairs", record.repairs),
        ("replayOf", record.replay_of),
        ("retentionSeconds", retention and seconds(retention)),
    ):
        if value:
            run[key] = value
    if record.avoided_steps:
        run["avoided"] = {"steps": record.avoided_steps, "cost": record.avoided_cost}
    if snapshot.state.part:
        run |= {
            "byApplication": True,
            "part": snapshot.state.part,
            "sequence": max(1, snapshot.state.sequence),
        }
    return run


def _declared_by(loaded: LoadedWorkflow) -> dict[str, Json]:
    if (declared := _DECLARED.get(loaded)) is None:
        declared = _DECLARED[loaded] = {
            name: _declared(name, node) for name, node in loaded.graph.nodes.items()
        }
    return declared


def _declared(name: str, node: Node) -> Json:
    step = node.step
    kind = next((kind for kind in ("llm", "http", "mcp", "approval") if getattr(step, kind)), "value")
    entry: Json = {"name": name, "agent": step.agent or name, "kind": kind}
    extras = {
        "reads": list(dict.fromkeys(node.gate.steps + node.needs.steps)) or None,
        "skill": step.llm.skill if step.llm else None,
        "impact": step.impact,
        "oneOf": step.one_of or None,
    }
    return entry | {key: value for key, value in extras.items() if value is not None}


def _added(name: str, snapshot: RunSnapshot) -> Json:
    """A step that was added or copied, or one that the application named and the workflow lacks."""
    node = snapshot.nodes.get(name)
    if name in snapshot.originals and not snapshot.originals[name].step.grow:
        node = snapshot.originals[name]
    if node is None:
        shown = name or "(unnamed)"
        return {"name": shown, "agent": shown}
    entry = _declared(name, node)
    if "." not in name:
        return entry
    return entry | {"reads": list(dict.fromkeys([name.rpartition(".")[0], *entry.get("reads", ())]))}


def _note_work(entry: Json, step: StepRecord) -> float:
    """Returns the step's cost."""
    entry["startSeconds"] = round(step.began or 0, 4)
    entry["seconds"] = round(step.seconds, 4)
    entry["attempts"] = step.attempts
    cost = 0.0
    if step.backend:
        read = written = 0
        for spent in step.spending.values():
            read += spent.input_tokens
            written += spent.output_tokens
            cost += spent.cost
        entry["backend"], entry["verifier"], entry["tier"] = step.backend, step.verifier, step.tier
        entry["inputTokens"], entry["outputTokens"], entry["cost"] = read, written, cost
        entry["answeredBy"] = step.answered_by
    for key, value in (
        ("verdict", step.verdict),
        ("wouldUse", step.would_use),
        ("iterations", step.iterations),
        ("toolCalls", step.tool_calls),
        ("cacheHits", step.cache_hits),
        ("truncated", step.truncated),
        ("given", step.supplied),
        ("fallback", step.fallback),
        ("failovers", step.failovers),
        ("fields", step.fields),
        ("sideEffects", step.effects > 0),
    ):
        if value:
            entry[key] = value
    return cost
