"""The plan bundle: all that a router needs to serve one workflow, and no secret value.

A reader refuses a bundle whole unless it knows its `format`, all its `features` and every field of its
workflow. Fields at their defaults are left out, so only workflows that use a new field are refused.
A reader overlooks a field of an Endpoint that it does not know, so each one that matters is a feature.
"""

import hashlib
import json
import re
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from shunter.spec.formats.base import Record
from shunter.spec.formats.plans import Goal, Level, Option, Pace, Plan
from shunter.spec.formats.quotas import QuotaKey
from shunter.spec.kinds.backend import Capabilities, Cost, ModelBackendSpec, Reasoning, Timeouts, Tls, edition
from shunter.spec.kinds.base import SecretHeader, SecretKeyRef
from shunter.spec.kinds.grant import Limits, ModelGrant
from shunter.spec.kinds.secrets import backend_secret_refs
from shunter.spec.kinds.workflow import AgentWorkflowSpec

FORMAT = 1
FEATURES = frozenset(
    {"llm", "http", "mcp", "value", "one_of", "check", "vote", "agree", "judge", "refine", "debate"}
    | {"language", "workflow", "read_only"}
    | {"headers", "secret_headers", "query", "extra_body", "tls", "reasoning", "vision", "cached_price"}
    | {"responses", "messages", "match", "spend_limit", "promise", "cascade", "mix"}
    | {"grant", "gateway", "max_priority", "token_quota", "spend_quota", "withdrawn"}
    | {"conversation", "durable", "approval", "filters"}
)
GENERAL = "*"  # in place of a language

# A router refuses a filter that it lacks if it stands after a `|`, but not if it is named in these ways.
_NAMED_FILTER = re.compile(r"""(\bmap\(\s*\\?["']|\{%[-+]?\s*filter\s+)(fromjson|regex_\w+|strftime)\b""")

# A ConfigMap holds 1 MiB, keys included.
MAX_BYTES = 1_048_576 - 1024


class BundleError(Exception):
    """The text is not a bundle that this release can serve."""


class Granted(Record):
    """The terms on which a namespace uses another's backend. Quotas are for each grant and namespace."""

    owner: str  # the namespace of the backend and of the grant
    backend: str  # its name there
    grant: str
    limits: Limits = Limits()
    gateway: str | None = None  # the gateway's URL, which is then the endpoint's too

    @property
    def features(self) -> set[str]:
        used = {
            "gateway": self.gateway,
            "max_priority": self.limits.max_priority,
            "token_quota": self.limits.tokens_per_minute,
            "spend_quota": self.limits.spend,
        }
        return {"grant", *(feature for feature, value in used.items() if value is not None)}

    def quota(self, team: str = "") -> QuotaKey | None:
        """The one that a router must keep. Calls through a gateway are the gateway's to count."""
        limited = (self.limits.tokens_per_minute or self.limits.spend) and not self.gateway
        return QuotaKey(self.owner, self.grant, team) if limited else None

    @classmethod
    def of(cls, grant: ModelGrant, backend: str) -> "Granted":
        return cls(
            owner=grant.namespace,
            backend=backend,
            grant=grant.name,
            limits=grant.spec.limits.model_copy(update={"gpus": None}),  # which is the controller's to keep
            gateway=grant.spec.gateway.url if grant.spec.gateway else None,
        )


class GrantedBackendSpec(ModelBackendSpec):
    """Another namespace's backend, as a team may use it."""

    granted: Granted


class Endpoint(Record):
    """The part of a ModelBackend that a router uses."""

    url: str
    model: str
    revision: str | None = None
    api_key_secret_ref: SecretKeyRef | None = None
    headers: dict[str, str] = Field({})
    secret_headers: list[SecretHeader] = Field([])
    query: dict[str, str] = Field({})
    extra_body: dict[str, Any] = Field({})
    tls: Tls = Tls()
    reasoning: Reasoning = "Tagged"
    engine: str = "vllm"
    cost: Cost = Cost()
    context_tokens: int | None = None
    concurrency_per_replica: int | None = None
    capabilities: Capabilities = Capabilities()
    timeouts: Timeouts = Timeouts()
    granted: Granted | None = None  # if it is another namespace's
    withdrawn: bool = False  # it is deleted or no longer granted, and has no URL
    planned_for: str | None = None  # under a `minQuality`: the model that a kept plan's figures are of
    # Under a `minQuality` and a `maxProfileAge`: when the oldest of the plan's figures was measured.
    measured_at: float | None = None
    figures_expired: bool = False  # a kept plan has outlived that age

    @property
    def edition(self) -> str:
        return edition(self.model, self.revision)

    def priority_for(self, asked: int) -> int:
        return min(asked, (self.granted and self.granted.limits.max_priority) or asked)

    @property
    def address(self) -> str:
        return f"{self.url} {self.model}"

    @property
    def secret_refs(self) -> list[SecretKeyRef]:
        return backend_secret_refs(self)

    @property
    def features(self) -> set[str]:
        """What a router must know, to call it as declared."""
        used = {
            "withdrawn": self.withdrawn,
            "headers": self.headers,
            "secret_headers": self.secret_headers,
            "query": self.query,
            "extra_body": self.extra_body,
            "tls": self.tls.ca_secret_ref,
            "reasoning": self.reasoning != "Tagged",
            "vision": not self.capabilities.vision,
            "responses": not self.capabilities.responses,
            "messages": not self.capabilities.messages,
            "cached_price": self.cost.cached_input_per_million_tokens is not None,
        }
        features = {feature for feature, in_use in used.items() if in_use}
        return features | self.granted.features if self.granted else features

    @classmethod
    def of(cls, backend: ModelBackendSpec) -> "Endpoint":
        fields = {name: getattr(backend, name) for name in cls.model_fields if hasattr(backend, name)}
        # Routers tell only `other` from the rest, so a change among the rest is no new revision.
        return cls(**fields | {"engine": "other" if backend.engine == "other" else "vllm"})


class Bundle(Record):
    namespace: str
    name: str
    workflow: AgentWorkflowSpec
    backends: dict[str, Endpoint]
    paces: dict[str, Pace]  # for each backend that some option uses
    menus: list[list[Option]]  # each distinct list of options, once
    step_menus: dict[str, dict[str, int]]  # by language and step; a language lists only where it differs
    tiers: list[dict[str, Level]]  # the first is the normal one
    plans: list[Plan]
    goals: list[Goal]  # the first is all outputs together, in no particular language
    rolled_back: dict[str, str] = Field({})  # steps that are back on their references, with the broken terms

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        used = {use.backend for menu in self.menus for option in menu for use in option.uses}
        if not used <= self.backends.keys() & self.paces.keys():
            raise ValueError("an option names a backend that is not there")
        if not self.goals or self.tiers[:1] != [{}]:
            raise ValueError("the normal tier is not there")
        try:
            keys = {
                language: {
                    step: {option.key for option in menu} for step, menu in self.menus_in(language).items()
                }
                for language in {goal.language for goal in self.goals}
            }
            for goal in self.goals:
                chosen = (
                    item for at in set(goal.plans) if at is not None for item in self.plans[at].steps.items()
                )
                known = all(key in keys[goal.language][step] for step, key in chosen)
                if not known or len(goal.plans) != len(self.tiers) or goal.plans[0] is None:
                    raise LookupError
        except LookupError:
            raise ValueError("a goal names a plan or an option that is not there") from None
        return self

    def menus_in(self, language: str | None) -> dict[str, list[Option]]:
        places = self.step_menus[GENERAL] | self.step_menus.get(language or GENERAL, {})
        return {step: self.menus[place] for step, place in places.items()}

    @property
    def withdrawn(self) -> list[str]:
        return [name for name, to in self.backends.items() if to.withdrawn]

    @property
    def main_plan(self) -> Plan:
        return self.plans[self.goals[0].plans[0] or 0]

    @property
    def features(self) -> list[str]:
        steps = self.workflow.steps
        kinds = {kind for step in steps for kind in step.exactly_one_of if getattr(step, kind) is not None}
        verifiers = {option.verifier.partition("-")[0] for menu in self.menus for option in menu} - {"none"}
        of_tools = {"read_only" for _, call in self.workflow.calls() if call.read_only}
        kinds |= {
            key for key in ("match", "promise") for step in steps if step.llm and getattr(step.llm, key)
        }
        kinds |= set() if self.workflow.objective.spend_limit is None else {"spend_limit"}
        kinds |= {key for key in ("durable", "conversation") if getattr(self.workflow, key)}
        kinds |= {"filters"} if _NAMED_FILTER.search(self.workflow.model_dump_json()) else set()
        return sorted(kinds.union(verifiers, of_tools, *(to.features for to in self.backends.values())))


class Release(Record):
    """A bundle as published. Of two copies of a workflow, the one published later is the newer."""

    bundle: Bundle
    revision: str
    published_at: float
    text: str


def publish(bundle: Bundle, now: float) -> Release:
    """Equal bundles get equal revisions, whenever they are published."""
    content = bundle.model_dump(mode="json", exclude_defaults=True)
    content |= {"format": FORMAT, "features": bundle.features}
    return read_release(_canonical(content | {"revision": digest(content), "publishedAt": now}))


def read_release(text: str) -> Release:
    try:
        content = json.loads(text)
        _check_readable(content["format"], content["features"])
        revision, published_at = content.pop("revision"), content.pop("publishedAt")
        if revision != digest(content):
            raise BundleError("its content does not match its revision")
        bundle = Bundle.model_validate(content)
        return Release(bundle=bundle, revision=revision, published_at=published_at, text=text)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the bundle"
        raise BundleError(f"this release cannot read {place}: {first['msg']}") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BundleError("it is not a plan bundle") from None


def digest(content: Any) -> str:
    return hashlib.sha256(_canonical(content).encode()).hexdigest()[:16]


def _check_readable(format_: int, features: list[str]) -> None:
    if format_ != FORMAT:
        raise BundleError(
            f"it has format {format_} and this release reads format {FORMAT}; upgrade the router"
        )
    if unknown := sorted(set(features) - FEATURES):
        raise BundleError(
            f"it needs features that this release lacks ({', '.join(unknown)}); upgrade the router"
        )


def _canonical(content: Any) -> str:
    return json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
