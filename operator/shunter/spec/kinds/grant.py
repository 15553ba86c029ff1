"""The ModelGrant kind."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from shunter.spec.kinds.backend import ServerUrl
from shunter.spec.kinds.base import (
    NO_NULLS,
    WHOLE,
    ApiModel,
    Column,
    NamespaceName,
    ObjectName,
    Resource,
    Rule,
    Unique,
)
from shunter.spec.kinds.status import READY_COLUMNS, Reason, Status

LabelKey = Annotated[str, Field(min_length=1, max_length=317)]
LabelValue = Annotated[str, Field(max_length=63)]
LISTED_NAMESPACES = 100
COUNTED_NAMESPACES = 2048
SAVED_ROUTERS = 100


class Requirement(ApiModel):
    """A test of one label."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            lambda self: (self.operator in ("In", "NotIn")) == bool(self.values),
            "In and NotIn need values, and Exists and DoesNotExist take none",
        ),
    )

    key: LabelKey = Field(description="The label's name.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(description="How it is tested.")
    values: list[LabelValue] = Field([], max_length=256, description="For `In` and `NotIn`.")

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        found = labels.get(self.key) in self.values if self.values else self.key in labels
        return found == (self.operator in ("In", "Exists"))


class NamespaceSelector(ApiModel):
    """A Kubernetes label selector. An empty one selects every namespace."""

    match_labels: Annotated[dict[str, LabelValue], Field(max_length=16), NO_NULLS] = Field(
        {}, description="Labels that the namespace must have, with these values."
    )
    match_expressions: list[Requirement] = Field(
        [], max_length=16, description="Tests that its labels must all pass."
    )

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.match_labels.items() <= labels.items() and all(
            requirement.is_met_by(labels) for requirement in self.match_expressions
        )


class Grantees(ApiModel):
    """Who may use the backends."""

    exactly_one_of = ("namespaces", "namespace_selector")

    namespaces: Annotated[list[NamespaceName], Field(max_length=1024), Unique()] | None = Field(
        None, description="Namespaces, by name."
    )
    namespace_selector: NamespaceSelector | None = Field(
        None, description="Namespaces, by their labels. `{}` is every namespace."
    )


class Spend(ApiModel):
    """What a namespace may spend in each period."""

    limit: float = Field(gt=0, le=1e12, description="The amount, at the backends' prices.")
    per: Literal["Hour", "Day", "Week", "Month"] = Field(
        "Month", description="The period, by the calendar in UTC. A week begins on Monday."
    )


class Limits(ApiModel):
    """What each namespace may take. An absent limit is no limit."""

    max_priority: Annotated[int, Field(ge=1, le=1000), WHOLE] | None = Field(
        None,
        description="The highest `priority` of any of its workflows on these backends, and of all together.",
    )
    tokens_per_minute: Annotated[int, Field(ge=1, le=10**12), WHOLE] | None = Field(
        None, description="Prompt and output tokens a minute, over all of these backends."
    )
    spend: Spend | None = Field(None, description="Spending in a period, over all of these backends.")
    gpus: Annotated[int, Field(ge=0, le=1_000_000), WHOLE] | None = Field(
        None,
        description="GPUs that the namespace's own ModelBackends may take from the GPU budget, "
        "`minReplicas` included. It holds only if the chart's `fleetOwners` names this grant's namespace.",
    )


class Gateway(ApiModel):
    """The owner's gateway, which holds the backends' keys and checks each caller's token."""

    url: ServerUrl = Field(description="Its base URL, which teams' routers call in place of the backends'.")


class ModelGrantSpec(ApiModel):
    """Which backends, for whom, and within which limits."""

    backends: Annotated[list[ObjectName], Field(min_length=1, max_length=64), Unique()] = Field(
        description="ModelBackends in this namespace. Others name them as `NAMESPACE/NAME`."
    )
    to: Grantees = Field(description="Who may use them.")
    limits: Limits = Field(Limits(), description="What each namespace may take. Absent: no limit.")
    gateway: Gateway | None = Field(
        None, description="The way to the backends. One that needs a Secret is usable only through it."
    )


class TeamUse(ApiModel):
    """One namespace's use of the grant. It is written every 30 seconds while it changes."""

    namespace: NamespaceName = Field(description="Whose it is.")
    tokens_last_minute: int = Field(0, ge=0, description="Tokens in the minute before `time`.")
    spent: float = Field(0, ge=0, description="What it has spent in this period.")
    since: str = Field(max_length=32, description="The start of the period.")
    reached: Literal["Tokens", "Spend"] | None = Field(None, description="The limit that is holding it back.")
    time: str = Field(
        max_length=32, description="When this was counted.", json_schema_extra={"format": "date-time"}
    )
    routers: dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]] = Field(
        {},
        max_length=SAVED_ROUTERS,
        description="The running totals of tokens and cost that are included, so that none is counted again.",
    )


class GrantStatus(Status):
    """What the controller last observed."""

    namespace_count: int | None = Field(None, ge=0, description="How many namespaces it covers.")
    namespaces: list[NamespaceName] = Field(
        [], max_length=LISTED_NAMESPACES, description=f"The first {LISTED_NAMESPACES} of them, by name."
    )
    workflows: int | None = Field(None, ge=0, description="Workflows that name a backend under this grant.")
    usage: Annotated[list[TeamUse], Field(max_length=COUNTED_NAMESPACES), Unique("namespace")] = Field(
        [], description="For a grant with a quota: each namespace that has used it in this period."
    )


class ModelGrant(Resource):
    """Lets other namespaces use ModelBackends of this one."""

    kind = "ModelGrant"
    plural = "modelgrants"
    short_names = ("mg",)
    columns = (
        Column("Backends", "string", ".spec.backends"),
        Column("Namespaces", "integer", ".status.namespaceCount"),
        Column("Workflows", "integer", ".status.workflows"),
        Column("Gateway", "string", ".spec.gateway.url", wide=True),
        *READY_COLUMNS,
    )
    status_model = GrantStatus
    reasons = (
        *(Reason.ACCEPTED, Reason.INVALID_SPEC, Reason.HOST_NOT_ALLOWED, Reason.BACKEND_NOT_FOUND),
        *(
            Reason.RECONCILE_FAILED,
            Reason.OVER_QUOTA,
            Reason.GATEWAY_REQUIRED,
            Reason.URL_RESERVED,
            Reason.NOT_FLEET_OWNER,
        ),
    )

    spec: ModelGrantSpec
