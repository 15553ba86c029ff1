"""Conditions and their reasons. Reasons are API: add to them, never rename one."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from shunter.spec.kinds.base import ApiModel, Column, Unique


class Reason(StrEnum):
    PLANNED = "Planned"
    ACCEPTED = "Accepted"
    INVALID_SPEC = "InvalidSpec"
    HOST_NOT_ALLOWED = "HostNotAllowed"
    SUSPENDED = "Suspended"
    INFEASIBLE = "Infeasible"
    PLAN_TOO_LARGE = "PlanTooLarge"
    BACKEND_NOT_FOUND = "BackendNotFound"
    WORKFLOW_NOT_FOUND = "WorkflowNotFound"
    CONFIG_MAP_CONFLICT = "ConfigMapConflict"
    RECONCILE_FAILED = "ReconcileFailed"
    MEASURED = "Measured"
    SCALED_TO_ZERO = "ScaledToZero"
    NO_READY_REPLICA = "NoReadyReplica"
    METRICS_UNAVAILABLE = "MetricsUnavailable"
    METRICS_AMBIGUOUS = "MetricsAmbiguous"
    METRICS_OFF = "MetricsOff"
    METRICS_NOT_ALLOWED = "MetricsNotAllowed"
    MANAGING = "Managing"
    RECOMMENDING = "Recommending"
    TARGET_NOT_FOUND = "TargetNotFound"
    TARGET_NOT_SCALABLE = "TargetNotScalable"
    SCALING_CONFLICT = "ScalingConflict"
    SCALING_FAILED = "ScalingFailed"
    GPU_BUDGET = "GpuBudget"
    GPU_COUNT_UNKNOWN = "GpuCountUnknown"
    UNSCHEDULABLE = "Unschedulable"
    CALLS_REFUSED = "CallsRefused"
    SERVING = "Serving"
    CALLS_FAILING = "CallsFailing"
    RUNS_FAILING = "RunsFailing"
    MODEL_CHANGED = "ModelChanged"
    PROFILE_TOO_OLD = "ProfileTooOld"
    QUALITY_UNVERIFIED = "QualityUnverified"
    PINNED = "Pinned"
    REVISION_NOT_FOUND = "RevisionNotFound"
    BACKEND_WITHDRAWN = "BackendWithdrawn"
    GATEWAY_REQUIRED = "GatewayRequired"
    URL_RESERVED = "UrlReserved"
    NOT_FLEET_OWNER = "NotFleetOwner"
    LIVE_FIGURES_DIFFER = "LiveFiguresDiffer"
    DISAGREEMENT_OVER_LIMIT = "DisagreementOverLimit"
    OVER_QUOTA = "OverQuota"
    QUALITY_LOSS_EXCEEDED = "QualityLossExceeded"
    QUALITY_LOSS_UNUSED = "QualityLossUnused"


# Every other reason calls for someone's attention.
UNTROUBLED = frozenset(
    (
        *(Reason.PLANNED, Reason.ACCEPTED, Reason.MANAGING, Reason.RECOMMENDING),
        *(Reason.MEASURED, Reason.SCALED_TO_ZERO, Reason.METRICS_OFF, Reason.SERVING),
    )
)

MEANINGS: dict[Reason, str] = {
    Reason.PLANNED: "The plans for this generation are published.",
    Reason.ACCEPTED: "The object is valid and available to workflows.",
    Reason.INVALID_SPEC: "A static check failed. `shunter validate` gives the file and line.",
    Reason.HOST_NOT_ALLOWED: "A URL's host is not in the chart's `allowedHosts`. Change one or the other.",
    Reason.SUSPENDED: "`spec.suspend` is set, so nothing is planned or scaled. Remove it to resume.",
    Reason.INFEASIBLE: "No plan meets the objective. The message names the limit and a value that would do.",
    Reason.PLAN_TOO_LARGE: "The plans do not fit in a ConfigMap. Split the workflow or shorten its prompts.",
    Reason.BACKEND_NOT_FOUND: "A backend that it names is missing or not granted. Apply it or its grant.",
    Reason.WORKFLOW_NOT_FOUND: "An AgentWorkflow that a step names is not in the namespace. Apply it.",
    Reason.CONFIG_MAP_CONFLICT: "Something else owns a ConfigMap with the plan's name. Rename or delete it.",
    Reason.RECONCILE_FAILED: "The controller met an error and is retrying. The message has the cause.",
    Reason.MEASURED: "`LoadKnown`: every replica's metrics are being read.",
    Reason.SCALED_TO_ZERO: "`LoadKnown`, and not `Available`: it has no replica until a router wakes it.",
    Reason.NO_READY_REPLICA: "Not `Available` or `LoadKnown`: no replica is ready.",
    Reason.METRICS_UNAVAILABLE: "Not `LoadKnown`: the query or URL in the message gave no usable number.",
    Reason.METRICS_AMBIGUOUS: "Not `LoadKnown`: the series belong to several fleets. Set `metrics.selector`.",
    Reason.METRICS_OFF: "Not `LoadKnown`: the source is `None`, or the engine's metrics are not known.",
    Reason.METRICS_NOT_ALLOWED: "Not `LoadKnown`: `metrics` asks for what the chart's values do not allow.",
    Reason.MANAGING: "`ScalingActive`: Shunter sets the workload's replica count.",
    Reason.RECOMMENDING: "`ScalingActive`: Shunter reports a replica count, and writes none.",
    Reason.TARGET_NOT_FOUND: "Not `ScalingActive`: the workload is not in this namespace.",
    Reason.TARGET_NOT_SCALABLE: "Not `ScalingActive`: it has not opted in, or its kind cannot be used.",
    Reason.SCALING_CONFLICT: "Not `ScalingActive`: something else, named in the message, sets the count.",
    Reason.SCALING_FAILED: "Not `ScalingActive`: the workload cannot be read or written. It is retried.",
    Reason.GPU_BUDGET: "`ScalingLimited`: the GPU budget leaves fewer replicas than demand calls for.",
    Reason.GPU_COUNT_UNKNOWN: "`ScalingLimited`: it cannot grow under a budget. Set `gpusPerReplica`.",
    Reason.UNSCHEDULABLE: "`ScalingLimited`: the cluster has no room for some of its pods.",
    Reason.CALLS_REFUSED: "`Refusing`: the server turns down the key or model. Check the Secret and `model`.",
    Reason.SERVING: "`Available`: a replica is ready, and no router reports that its calls fail.",
    Reason.CALLS_FAILING: "Not `Available`: its calls keep failing, so some router avoids it.",
    Reason.RUNS_FAILING: "`Failing`: at some router, most of the workflow's latest runs or calls failed.",
    Reason.MODEL_CHANGED: "`Stale`: rows measured on a model that is no longer served are left out.",
    Reason.PROFILE_TOO_OLD: "`Stale`: rows older than the backend's `maxProfileAge` are left out.",
    Reason.QUALITY_UNVERIFIED: "`FloorUnverified`: no figures bear out `minQuality`. Run `shunter profile`.",
    Reason.PINNED: "`spec.pinnedRevision` is served, and edits wait. Remove it to resume.",
    Reason.REVISION_NOT_FOUND: "`spec.pinnedRevision` is not kept. Choose one from `shunter history`.",
    Reason.BACKEND_WITHDRAWN: "A suspended or pinned plan has lost a backend. Restore it, or resume.",
    Reason.GATEWAY_REQUIRED: "A granted backend needs a Secret. Its owner must give the grant a `gateway`.",
    Reason.URL_RESERVED: "The URL's owner refuses copies. Ask for a ModelGrant, and name `OWNER/NAME`.",
    Reason.NOT_FLEET_OWNER: "It asks for what only a namespace in the chart's `fleetOwners` may do.",
    Reason.LIVE_FIGURES_DIFFER: "`Drifted`: live speed or token counts are far from the Profile's.",
    Reason.DISAGREEMENT_OVER_LIMIT: "`PromiseBroken`: a step failed its audit, and is back on its reference.",
    Reason.OVER_QUOTA: "`QuotaReached`: a namespace's calls are refused or moved. Raise the limit, or wait.",
    Reason.QUALITY_LOSS_EXCEEDED: "Not `QualityLossKept`: too few replicas are allowed for `maxQualityLoss`.",
    Reason.QUALITY_LOSS_UNUSED: "Not `QualityLossKept`: no backend is scaled or hosted, so nothing is saved.",
}


class Condition(ApiModel):
    """One aspect of an object's state, in the standard Kubernetes shape."""

    type: str = Field(
        max_length=316,
        description="`Ready`; `Stalled` or `Reconciling`, only while true; or one that a reason below names.",
    )
    status: Literal["True", "False", "Unknown"] = Field(description="Whether the condition holds.")
    reason: str = Field(max_length=1024, description="The cause, as one word for programs.")
    message: str = Field(max_length=32768, description="The cause, for people.")
    observed_generation: int = Field(0, ge=0, description="The generation that this describes.")
    last_transition_time: str = Field(
        max_length=64, description="When `status` last changed.", json_schema_extra={"format": "date-time"}
    )


class Status(ApiModel):
    """What the controller last observed."""

    observed_generation: int = Field(
        -1, ge=-1, description="The generation that the controller last acted on; -1 until it has."
    )
    conditions: Annotated[list[Condition], Field(max_length=16), Unique("type")] = Field(
        [], description="The object's conditions, in the form that `kubectl wait` and kstatus read."
    )


READY_COLUMNS = (
    Column("Ready", "string", '.status.conditions[?(@.type=="Ready")].status'),
    Column("Reason", "string", '.status.conditions[?(@.type=="Ready")].reason'),
    Column("Message", "string", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    Column("Age", "date", ".metadata.creationTimestamp"),
)
