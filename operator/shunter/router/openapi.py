"""The OpenAPI document of the router's routes. `python -m shunter.router.openapi` prints it."""

import json
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from shunter import __version__
from shunter.models.protocols.chat import CHAT
from shunter.router.model_routes import APIS, CONVERSATIONS
from shunter.spec.formats import conversation, costs, durable, overview, replay, runs, status, trajectory
from shunter.spec.formats.delivery import ROUTER_PORT

Model = type[BaseModel]

_SCHEMAS = "#/components/schemas/"
_OBJECT = {"type": "object"}
_MODEL_CALL = {"type": "object", "required": ["model"], "properties": {"model": {"type": "string"}}}
_FULL, _PASSED = "A workflow, a step or a backend", "Passed to the backend that `model` names"
_TAGS = ("Shunter-Workflow", "Shunter-Step", "Shunter-Run", "Shunter-Language", "Shunter-Spend-Limit")


@dataclass(frozen=True)
class _Route:
    method: str
    path: str
    name: str
    summary: str
    replies: tuple[Model, ...] = ()  # none: any object
    body: Model | None = None
    query: Model | None = None


def _routes() -> list[_Route]:
    t, d, c, whole = trajectory, durable, conversation, (trajectory.Trajectory,)
    return [
        _Route("post", runs.START_PATH, "run", "Run a workflow", (runs.Run, runs.DryRun), runs.RunRequest),
        _Route("get", "/v1/workflows/{name}/bundle", "getWorkflowBundle", "The plan bundle being served"),
        _Route("get", t.RUNS_PATH, "listRuns", "List runs, newest first", (t.RunPage,), query=t.RunFilter),
        _Route(
            "get", t.RUN_PATH, "getRun", "A run's trajectory, or how it stands", (runs.EndedRun, runs.LiveRun)
        ),
        _Route("get", runs.EVENTS_PATH, "followRun", "A durable run's events, after Last-Event-ID"),
        _Route("post", d.CANCELLATION_PATH, "cancelRun", "Cancel a durable run", (runs.LiveRun,)),
        _Route("post", d.ANSWERS_PATH, "answerApproval", "Answer an approval", (d.Approval,), d.Answer),
        _Route(
            "get",
            d.APPROVALS_PATH,
            "listApprovals",
            "Open approvals",
            (d.ApprovalPage,),
            query=d.ApprovalQuery,
        ),
        _Route("get", c.CONVERSATION_PATH, "getConversation", "Its values", (c.Values,), query=c.Whose),
        _Route("delete", c.CONVERSATION_PATH, "deleteConversation", "Forget it", (c.Deleted,), query=c.Whose),
        _Route("delete", t.RUN_PATH, "deleteRun", "Delete a run"),
        _Route("get", t.BUNDLE_PATH, "getRunBundle", "The plan bundle that a run used"),
        _Route("post", t.FEEDBACK_PATH, "giveFeedback", "Say whether a run was right", whole, t.Feedback),
        _Route("put", t.ATTRIBUTION_PATH, "attribute", "Record the step at fault", whole, t.Attribution),
        _Route(
            "post", replay.REPLAYS_PATH, "replay", "Replay a run", (replay.Replayed,), replay.ReplayRequest
        ),
        _Route("post", t.LEASES_PATH, "lease", "Lease failed runs to attribute", (t.Leases,), t.LeaseRequest),
        _Route("get", t.FAILURES_PATH, "listFailures", "Failed runs by step", (t.Failures,), query=t.Period),
        _Route(
            "get",
            costs.COSTS_PATH,
            "getCosts",
            "Calls, tokens and cost",
            (costs.Costs,),
            query=costs.CostQuery,
        ),
        _Route("put", overview.PROPOSALS_PATH, "propose", "Keep what optimize found", (), overview.Proposals),
        _Route("get", t.BUNDLES_PATH, "listBundles", "Each workflow's latest revision", (t.Bundles,)),
        _Route("get", t.REVISION_PATH, "getBundle", "A plan bundle"),
        _Route("get", status.STATUS_PATH, "getStatus", "Load and tiers", (status.Overview,)),
        _Route("get", status.GRANTED_PATH, "getGranted", "What other namespaces have granted, as manifests"),
        _Route("get", "/v1/models", "listModels", "What `model` may be"),
        _Route("get", "/v1/models/{model}", "getModel", "One of those"),
        _Route("get", "/healthz", "health", "Whether the process answers"),
        _Route("get", "/readyz", "readiness", "Whether it has its plans, and their revisions"),
        _Route("get", "/metrics", "metrics", "Prometheus metrics"),
        _Route("get", "/openapi.json", "openApi", "This document"),
        _Route(
            "post", f"/v1{CHAT.path}", "chat", "OpenAI's chat completions: a workflow, a step or a backend"
        ),
        *(
            _Route(
                "post",
                f"/v1{api.path}",
                api.path[1:].replace("/count_t", "CountT"),
                _FULL if api in CONVERSATIONS else _PASSED,
            )
            for api in APIS
            if api is not CHAT
        ),
    ]


@cache
def document() -> dict[str, Any]:
    routes = _routes()
    models: dict[Model, None] = dict.fromkeys(
        [runs.Failure, *(m for route in routes for m in (*route.replies, route.body) if m)]
    )
    _, schemas = models_json_schema(
        [(model, "validation") for model in models], ref_template=_SCHEMAS + "{model}"
    )
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method] = _operation(route)
    key = {"type": "http", "scheme": "bearer", "description": "For a shared router. A sidecar needs none."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Shunter's router", "version": __version__},
        "servers": [{"url": f"http://127.0.0.1:{ROUTER_PORT}"}],
        "security": [{}, {"key": []}],
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": {"key": key}},
    }


def _operation(route: _Route) -> dict[str, Any]:
    text, calls_a_model = {"schema": {"type": "string"}}, route.path in [f"/v1{api.path}" for api in APIS]
    parameters = [
        {"name": name, "in": "path", "required": True, **text}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    fields = route.query.model_json_schema()["properties"] if route.query else {}
    parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    parameters += [
        {"name": name, "in": "header", **text}
        for name in _TAGS
        if route.path in [f"/v1{api.path}" for api in CONVERSATIONS]
    ]
    content = {"text/plain": text} if route.path == "/metrics" else _json(*route.replies)
    if route.path == runs.EVENTS_PATH:
        content = {"text/event-stream": text}
        parameters.append({"name": "Last-Event-ID", "in": "header", **text})
    if calls_a_model or route.body is runs.RunRequest:
        content["text/event-stream"] = text
    operation: dict[str, Any] = {
        "operationId": route.name,
        "summary": route.summary,
        "parameters": parameters,
        "responses": {
            "200": {"description": "Success.", "content": content},
            "default": {"description": "Any failure.", "content": _json(runs.Failure)},
        },
    }
    if route.path == runs.START_PATH:
        parameters.append({"name": runs.IDEMPOTENCY_HEADER, "in": "header", **text})
    if route.path in (runs.START_PATH, durable.CANCELLATION_PATH):
        going_on = {"description": "A durable run has not ended yet.", "content": _json(runs.LiveRun)}
        operation["responses"]["202"] = going_on
    if route.body or calls_a_model:
        body = _json(route.body) if route.body else {"application/json": {"schema": _MODEL_CALL}}
        operation["requestBody"] = {"content": body}
    return operation


def _json(*models: Model) -> dict[str, Any]:
    schemas = [{"$ref": _SCHEMAS + model.__name__} for model in models] or [_OBJECT]
    return {"application/json": {"schema": {"anyOf": schemas} if schemas[1:] else schemas[0]}}


if __name__ == "__main__":
    print(json.dumps(document(), indent=1))
