"""The ModelBackend kind."""

import re
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, JsonValue, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from shunter.spec.kinds.base import (
    ADDED,
    NO_NULLS,
    TRANSPORT_HEADERS,
    WHOLE,
    ApiModel,
    Column,
    ObjectName,
    Resource,
    Rule,
    SecretHeader,
    SecretKeyRef,
    Unique,
)
from shunter.spec.kinds.duration import Duration, seconds
from shunter.spec.kinds.problems import FieldPath
from shunter.spec.kinds.status import READY_COLUMNS, Reason, Status

# No user or password: credentials belong in Secrets, and URLs are copied into ConfigMaps and messages.
ServerUrl = Annotated[str, Field(max_length=2048, pattern=r"^https?://[^/?#@\s]+(/[^?#\s]*)?$")]
Labels = Annotated[dict[str, Annotated[str, Field(max_length=256)]], Field(max_length=16), NO_NULLS]
Query = Annotated[str, Field(min_length=1, max_length=2048)]

Reasoning = Literal["Tagged", "Open", "None"]
HeaderValue = Annotated[str, Field(max_length=2048, pattern=r"^[ -~]*$")]

API_VERSION = r"^[a-z0-9][a-z0-9.-]*/[a-z0-9]+$"

_LABEL_NAME = "^_?[A-Za-z][A-Za-z0-9_]*$"
_HEADER_NAME = "^[A-Za-z0-9_-]+$"
_OWN_HEADERS = ("content-type", *TRANSPORT_HEADERS)
_OWN_FIELDS = ("model", "messages", "stream")


def edition(model: str, revision: str | None) -> str:
    """The model, as Profiles name it."""
    return f"{model}@{revision}" if revision else model


class Cost(ApiModel):
    """Prices, in any currency that all backends share."""

    input_per_million_tokens: float = Field(0, ge=0, le=1e6, description="Price of a million prompt tokens.")
    output_per_million_tokens: float = Field(0, ge=0, le=1e6, description="Price of a million output tokens.")
    cached_input_per_million_tokens: float | None = Field(
        None,
        ge=0,
        le=1e6,
        description="Price of a million prompt tokens that the server had cached. Absent: as any other.",
        json_schema_extra=ADDED,
    )

    def of(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        """`cached_tokens` are among the `input_tokens`."""
        price = input_tokens * self.input_per_million_tokens + output_tokens * self.output_per_million_tokens
        if cached_tokens and self.cached_input_per_million_tokens is not None:
            price -= cached_tokens * (self.input_per_million_tokens - self.cached_input_per_million_tokens)
        return price / 1e6


class Capabilities(ApiModel):
    """What the server can do with this model."""

    structured_output: bool = Field(
        True, description="Whether it honours `response_format`, which steps with an `outputSchema` need."
    )
    tools: bool = Field(True, description="Whether it can call tools, which steps with `llm.tools` need.")
    vision: bool = Field(
        True,
        description="Whether it can read images, which calls that hold one need.",
        json_schema_extra=ADDED,
    )
    responses: bool = Field(
        True,
        description="Whether it serves `/responses`. A router also finds out by trying.",
        json_schema_extra=ADDED,
    )
    messages: bool = Field(
        True,
        description="Whether it serves `/messages`. A router also finds out by trying.",
        json_schema_extra=ADDED,
    )


class Tls(ApiModel):
    """How to trust the server."""

    ca_secret_ref: SecretKeyRef | None = Field(
        None, description="Certificates in PEM form, trusted for this server in place of the system's."
    )


class Timeouts(ApiModel):
    """Silences after which a call is given up and counted against the server."""

    first_token: Duration = Field(
        "60s", description="From sending a call to its first token, queueing included."
    )
    idle: Duration = Field("30s", description="Between one token and the next.")


class TargetRef(ApiModel):
    """The workload that serves the model, in the same namespace."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "has(self.apiVersion) || self.kind in ['Deployment', 'StatefulSet']",
            lambda self: self.api_version is not None or self.kind in ("Deployment", "StatefulSet"),
            "a kind other than Deployment or StatefulSet needs apiVersion",
        ),
    )

    api_version: str | None = Field(
        None,
        max_length=317,
        pattern=API_VERSION,
        description="As in `leaderworkerset.x-k8s.io/v1`. Absent: `apps/v1`.",
        json_schema_extra=ADDED,
    )
    kind: str = Field(
        "Deployment", min_length=1, max_length=63, description="Kind of the workload: any that has `/scale`."
    )
    name: ObjectName = Field(description="Name of the workload.")

    @property
    def group(self) -> str:
        return (self.api_version or "apps/v1").partition("/")[0]


class Scaling(ApiModel):
    """How many replicas may serve the model."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "self.minReplicas <= self.maxReplicas",
            lambda self: self.min_replicas <= self.max_replicas,
            "minReplicas must not exceed maxReplicas",
        ),
        Rule(
            "duration(self.scaleUpWindow) <= duration('1h')",
            lambda self: seconds(self.scale_up_window) <= 3600,
            "scaleUpWindow must not exceed 1h",
        ),
    )

    target_ref: TargetRef = Field(description="The workload to scale.")
    mode: Literal["Manage", "Recommend"] = Field(
        "Manage", description="`Manage` writes the replica count; `Recommend` only reports it."
    )
    min_replicas: Annotated[int, Field(ge=0, le=10_000), WHOLE] = Field(1, description="Fewest replicas.")
    max_replicas: Annotated[int, Field(ge=1, le=10_000), WHOLE] = Field(description="Most replicas.")
    gpus_per_replica: Annotated[int, Field(ge=0, le=1024), WHOLE] | None = Field(
        None,
        description="GPUs that one replica takes from the budget. "
        "Absent: the sum of the `*/gpu` limits in the workload's pod template.",
    )
    target_utilization: float = Field(
        0.8, ge=0.05, le=1, description="The share of each replica's concurrency that demand should fill."
    )
    scale_up_window: Duration = Field(
        "3m",
        description="Demand is averaged over this time. Set it near a replica's start time, "
        "since a shorter burst is over before its replicas are ready.",
    )
    scale_down_window: Duration = Field(
        "5m", description="Replicas are kept for the highest demand within this time."
    )


class Queries(ApiModel):
    """PromQL to use in place of the engine's own metrics. Each must give one number for all replicas."""

    running: Query | None = Field(None, description="Requests being served.")
    waiting: Query | None = Field(None, description="Requests in the queue.")
    kv_cache: Query | None = Field(None, description="Share of the KV cache in use, from 0 to 1.")
    first_token_seconds: Query | None = Field(None, description="Mean time to the first token.")
    service_seconds: Query | None = Field(None, description="Mean time of a request, without queueing.")


class Metrics(ApiModel):
    """Where the server's load is read."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            f"!has(self.selector) || self.selector.all(name, name.matches('{_LABEL_NAME}'))",
            lambda self: all(re.fullmatch(_LABEL_NAME, name) for name in self.selector or ()),
            "the keys of selector must be Prometheus label names",
        ),
    )

    source: Literal["Auto", "Prometheus", "Direct", "None"] = Field(
        "Auto",
        description="`Direct` reads the server's `/metrics`. "
        "`Auto` is `Prometheus` if Shunter has been given one, else `Direct`.",
    )
    selector: Labels | None = Field(
        None, description="Labels, with exact values, that the server's series have in Prometheus."
    )
    queries: Queries = Field(
        Queries(), description="PromQL for each signal. The chart must set `prometheus.allowQueries`."
    )


class ModelBackendSpec(ApiModel):
    """One model on one OpenAI-compatible server or gateway."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            f"!has(self.headers) || self.headers.all(name, name.matches('{_HEADER_NAME}'))",
            lambda self: all(re.fullmatch(_HEADER_NAME, name) for name in self.headers),
            "the keys of headers must be header names: letters, digits, _ and -",
        ),
    )

    url: ServerUrl = Field(description="Base URL of the OpenAI-compatible API, usually ending in `/v1`.")
    model: str = Field(min_length=1, max_length=512, description="The model's name on that server.")
    revision: str | None = Field(
        None,
        max_length=64,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$",
        description="Change it when the weights change under the same name. "
        "Profiles then give the model as `MODEL@REVISION`, and rows for another are stale.",
        json_schema_extra=ADDED,
    )
    max_profile_age: Duration | None = Field(
        None,
        description="Profile rows for it are stale once `measuredAt` is this old, or if they have none.",
        json_schema_extra=ADDED,
    )
    exclusive: bool = Field(
        False,
        description="Refuses other namespaces' ModelBackends for this host, which must be a Service of this "
        "namespace unless the chart's `fleetOwners` names the namespace.",
        json_schema_extra=ADDED,
    )
    engine: Literal["vllm", "sglang", "llamacpp", "other"] = Field(
        "vllm", description="The server's software, which decides the names of its metrics."
    )
    api_key_secret_ref: SecretKeyRef | None = Field(None, description="API key, sent as a bearer token.")
    headers: Annotated[dict[str, HeaderValue], Field(max_length=16), NO_NULLS] = Field(
        {}, description="Headers to send with every call.", json_schema_extra=ADDED
    )
    secret_headers: Annotated[list[SecretHeader], Field(max_length=16), Unique("name")] = Field(
        [], description="Headers whose values come from Secrets, such as `api-key`.", json_schema_extra=ADDED
    )
    query: Labels = Field(
        {},
        description="Parameters to add to the URL of every call, such as `api-version`.",
        json_schema_extra=ADDED,
    )
    extra_body: dict[str, JsonValue] = Field(
        {},
        description="Fields to add to every request that lacks them, such as `chat_template_kwargs`. "
        "Not `model`, `messages` or `stream`.",
        json_schema_extra=ADDED,
    )
    tls: Tls = Field(Tls(), description="How to trust the server.", json_schema_extra=ADDED)
    reasoning: Reasoning = Field(
        "Tagged",
        description="How reasoning stands in a reply's text. `Tagged`: first, between `<think>` and "
        "`</think>`. `Open`: the reply begins inside the tag. `None`: all of the text is the answer.",
        json_schema_extra=ADDED,
    )
    context_tokens: Annotated[int, Field(ge=1, le=100_000_000), WHOLE] | None = Field(
        None, description="Context length. Steps that are expected to need more are planned elsewhere."
    )
    capabilities: Capabilities = Field(Capabilities(), description="What the server can do with this model.")
    concurrency_per_replica: Annotated[int, Field(ge=1, le=100_000), WHOLE] | None = Field(
        None,
        description="Requests that one replica serves at once before others queue. "
        "Absent: learnt from its metrics when it first queues.",
    )
    timeouts: Timeouts = Field(
        Timeouts(), description="Silences after which the server is taken to be frozen."
    )
    cost: Cost = Field(Cost(), description="Prices, in any currency that all backends share.")
    metrics: Metrics = Field(Metrics(), description="Where the server's load is read.")
    scaling: Scaling | None = Field(None, description="How to scale the server. Absent: it is never scaled.")
    suspend: bool = Field(False, description="Stops the controller from scaling it. It still serves calls.")

    @property
    def edition(self) -> str:
        return edition(self.model, self.revision)

    @model_validator(mode="after")
    def _check_additions(self) -> Self:
        """Not `rules`: CEL cannot see into `extraBody`, and a rule cannot point to one entry."""
        errors = [
            InitErrorDetails(type=PydanticCustomError("rule", cause), loc=path, input=None)
            for path, cause in self._conflicts()
        ]
        if errors:
            raise ValidationError.from_exception_data(type(self).__name__, errors)
        return self

    def _conflicts(self) -> Iterator[tuple[FieldPath, str]]:
        for name in _OWN_FIELDS:
            if name in self.extra_body:
                yield ("extraBody", name), "Shunter sets this field for each call; remove it"
        headers: list[tuple[FieldPath, str]] = [(("headers", name), name) for name in self.headers]
        headers += [(("secretHeaders", at), header.name) for at, header in enumerate(self.secret_headers)]
        set_by = {"authorization": "apiKeySecretRef"} if self.api_key_secret_ref else {}
        for path, name in headers:
            if name.lower() in _OWN_HEADERS:
                yield path, f'Shunter sets the header "{name}" for each call; remove it'
            elif name.lower() in set_by:
                yield path, f'the header "{name}" is already set by {set_by[name.lower()]}; keep one of them'
            set_by.setdefault(name.lower(), str(path[0]))


class LoadStatus(ApiModel):
    """Recent medians over all replicas, rewritten only when they have moved far."""

    source: Literal["Prometheus", "Direct", "None"] = Field(description="Where load is read.")
    running: int | None = Field(None, ge=0, description="Requests being served. Absent while unknown.")
    waiting: int | None = Field(None, ge=0, description="Requests in the queue. Absent while unknown.")
    demand: int = Field(
        0, ge=0, description="Requests that it would be serving if none waited or were sent elsewhere."
    )


class BackendStatus(Status):
    """What the controller last observed."""

    load: LoadStatus | None = Field(None, description="The server's load, coarsely.")
    replicas: int | None = Field(None, ge=0, description="The replica count that the workload has been set.")
    ready_replicas: int | None = Field(None, ge=0, description="Replicas that are ready.")
    recommended_replicas: int | None = Field(
        None, ge=0, description="The count that demand calls for, within the bounds and the GPU budget."
    )


class ModelBackend(Resource):
    """A model that workflows may use: those of its namespace, and of any that a ModelGrant names."""

    kind = "ModelBackend"
    plural = "modelbackends"
    short_names = ("mb",)
    columns = (
        Column("Model", "string", ".spec.model"),
        Column("URL", "string", ".spec.url", wide=True),
        Column("Running", "integer", ".status.load.running"),
        Column("Waiting", "integer", ".status.load.waiting"),
        Column("Demand", "integer", ".status.load.demand", wide=True),
        Column("Source", "string", ".status.load.source", wide=True),
        Column("Replicas", "integer", ".status.replicas"),
        Column("Recommended", "integer", ".status.recommendedReplicas", wide=True),
        # `Ready` says only that the object is valid, so it must not read as if the model were up.
        Column("Spec", "string", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Available", "string", '.status.conditions[?(@.type=="Available")].status'),
        Column("Reason", "string", '.status.conditions[?(@.type=="Available")].reason'),
        *(column for column in READY_COLUMNS if column.name not in ("Ready", "Reason")),
    )
    status_model = BackendStatus
    reasons = (
        *(Reason.ACCEPTED, Reason.INVALID_SPEC, Reason.HOST_NOT_ALLOWED, Reason.RECONCILE_FAILED),
        *(Reason.SERVING, Reason.CALLS_FAILING),
        *(Reason.MEASURED, Reason.SCALED_TO_ZERO, Reason.NO_READY_REPLICA, Reason.METRICS_UNAVAILABLE),
        *(Reason.METRICS_AMBIGUOUS, Reason.METRICS_OFF, Reason.METRICS_NOT_ALLOWED),
        *(Reason.MANAGING, Reason.RECOMMENDING, Reason.TARGET_NOT_FOUND, Reason.TARGET_NOT_SCALABLE),
        *(Reason.SCALING_CONFLICT, Reason.SCALING_FAILED, Reason.SUSPENDED),
        *(Reason.GPU_BUDGET, Reason.GPU_COUNT_UNKNOWN, Reason.UNSCHEDULABLE, Reason.CALLS_REFUSED),
        *(Reason.URL_RESERVED, Reason.NOT_FLEET_OWNER),
    )

    spec: ModelBackendSpec
