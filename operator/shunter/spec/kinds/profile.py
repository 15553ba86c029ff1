"""The Profile kind."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from shunter.spec.kinds.base import (
    ADDED,
    WHOLE,
    ApiModel,
    BackendName,
    Column,
    Fraction,
    Identifier,
    Language,
    ObjectName,
    Resource,
    Rule,
    Skill,
    Unique,
    Verifier,
)
from shunter.spec.kinds.status import READY_COLUMNS, Reason, Status

Count = Annotated[int, Field(ge=0, le=1_000_000_000), WHOLE]
Figure = Literal["tokensPerSecond", "inputTokens", "outputTokens"]


class Speed(ApiModel):
    """How fast one request is served when nothing is queued."""

    first_token_seconds: float = Field(0, ge=0, le=3600, description="Time to the first token.")
    tokens_per_second: float = Field(ge=0.001, le=1e6, description="Output tokens a second after the first.")


class Partner(ApiModel):
    """Another backend that a verifier calls."""

    backend: BackendName = Field(description="The ModelBackend.")
    model: str | None = Field(None, max_length=512, description="Its model when this was measured.")
    input_tokens: float | None = Field(
        None, ge=0, le=1e8, description="Mean prompt tokens sent to it per step."
    )
    output_tokens: float | None = Field(
        None, ge=0, le=1e8, description="Mean tokens that it writes per step."
    )


class AfterFailure(ApiModel):
    """How the backend does on questions that one backend got wrong, when shown the rejected answer."""

    backend: BackendName = Field(description="The ModelBackend that got them wrong, which may be this one.")
    model: str | None = Field(
        None, max_length=512, description="Its model then. Once that differs, this is not used."
    )
    accuracy: Fraction = Field(description="Share of the new answers that are right.")
    samples: Count | None = Field(None, description="Answers behind the figure. Under 20 it is not used.")


class SkillFigures(ApiModel):
    """How well the backend does one kind of work."""

    skill: Skill = Field(description="The kind of work, as steps name it in `llm.skill`.")
    language: Language | None = Field(None, description="Language tag. Absent: the general figure.")
    verifier: Verifier = Field("none", description="The verifier that the figures were measured with.")
    accuracy: Fraction = Field(description="Share of answers that are right.")
    samples: Count | None = Field(
        None, description="Answers behind the figure. Under 20 it is not used. Absent: it is taken on trust."
    )
    input_tokens: float | None = Field(
        None,
        ge=0,
        le=1e8,
        description="Mean prompt tokens sent to this backend for one step, over all its calls.",
    )
    output_tokens: float | None = Field(
        None,
        ge=0,
        le=1e8,
        description="Mean tokens that this backend writes for one step, over all its calls.",
    )
    partners: Annotated[list[Partner], Field(max_length=2), Unique("backend")] = Field(
        [],
        description="The backend that it consults, then the one that it escalates to; one may do both. "
        "Absent: the most accurate other backend of the workflow.",
    )
    escalation_rate: Fraction | None = Field(
        None, description="Share of steps on which the verifier escalates. Absent: the unverified error rate."
    )
    model: str | None = Field(
        None,
        max_length=512,
        description="The model measured, with any `@REVISION`. Once the backend's differs, the row is stale.",
    )
    measured_at: str | None = Field(None, max_length=64, description="When it was measured, as an ISO date.")
    reference: str | None = Field(
        None,
        max_length=512,
        description="Set if there were no labels: `accuracy` is then agreement with this model's answers. "
        "In the model's own row, that is agreement between two of its answers.",
    )
    after_failure: Annotated[list[AfterFailure], Field(max_length=64), Unique("backend")] = Field(
        [],
        description="What an unverified repair on this backend gains. Absent: estimated from `accuracy`.",
        json_schema_extra=ADDED,
    )


class StepFigures(ApiModel):
    """What was measured of one step of a workflow. A value that the step declares takes precedence."""

    workflow: ObjectName = Field(description="The AgentWorkflow.")
    step: Identifier = Field(description="The step.")
    impact: Fraction | None = Field(None, description="Share of injected faults that changed an output.")
    probability: Fraction | None = Field(None, description="Share of runs in which its `when` held.")
    samples: Count | None = Field(None, description="Trials behind the figures. Under 20 they are not used.")
    measured_at: str | None = Field(None, max_length=64, description="When it was measured, as an ISO date.")


Gate = Annotated[list[Annotated[float, Field(ge=-1e9, le=1e9)]], Field(max_length=16)]


class Arm(ApiModel):
    """One way to answer a call: a backend alone, under a verifier, or as the first of a cascade."""

    backend: BackendName = Field(description="The backend that answers first.")
    verifier: Literal[Verifier, "cascade"] = Field("none", description="How that answer is checked.")
    partners: Annotated[list[BackendName], Field(max_length=3)] = Field(
        [], description="The verifier's partners, or the cascade's further backends in their order."
    )
    gates: Annotated[list[Gate], Field(max_length=3)] = Field(
        [], description="A cascade's weights, a list for each partner: whether to go on to it."
    )
    share: Fraction = Field(1, description="In a mix, the share of runs that take this arm.")


class Usage(ApiModel):
    """What an option asks of one backend, on average over the step's calls."""

    backend: BackendName = Field(description="The ModelBackend.")
    model: str = Field(max_length=512, description="Its model then. Once that differs, the row is stale.")
    calls: float = Field(0, ge=0, le=1e4, description="Mean calls to it.")
    input_tokens: float = Field(0, ge=0, le=1e8, description="Mean prompt tokens sent to it.")
    output_tokens: float = Field(0, ge=0, le=1e8, description="Mean tokens that it writes.")


class Disagreement(ApiModel):
    """The share of calls whose answers differ from the reference's."""

    estimate: Fraction = Field(description="On samples that played no part in choosing the option.")
    upper: Fraction = Field(description="The bound on it, which a step's promise is held against.")
    confidence: float = Field(ge=0.5, le=0.9999, description="With which that bound holds.")


class OptionFigures(ApiModel):
    """One way to run a step, measured against a reference. Only a step with a `promise` reads these."""

    rules: ClassVar[tuple[Rule, ...]] = (
        Rule(
            "self.usage.exists(u, u.backend == self.reference)",
            lambda self: any(one.backend == self.reference for one in self.usage),
            "usage must list the reference, even if it gets no calls, so that its model is known",
        ),
    )

    workflow: ObjectName = Field(description="The AgentWorkflow.")
    step: Identifier = Field(description="The step.")
    reference: BackendName = Field(description="The backend that it was compared with.")
    arms: Annotated[list[Arm], Field(min_length=1, max_length=2)] = Field(
        description="How calls are answered. Two make a mix, by a hash of the run's id."
    )
    usage: Annotated[list[Usage], Field(min_length=1, max_length=9), Unique("backend")] = Field(
        description="For the reference, and for each backend of the arms."
    )
    disagreement: Disagreement = Field(description="How often it differs from the reference.")
    accuracy: Fraction | None = Field(None, description="Share of answers that are right, if labels show it.")
    samples: Count | None = Field(None, description="Runs behind the bound.")
    measured_at: str | None = Field(None, max_length=64, description="When it was measured, as an ISO date.")


class ProfileSpec(ApiModel):
    """Figures for one backend."""

    backend: BackendName = Field(description="The ModelBackend that the figures describe, or a granted one.")
    speed: Speed | None = Field(None, description="How fast one request is served when nothing is queued.")
    skills: list[SkillFigures] = Field(
        [],
        max_length=4096,
        description="Figures by skill, language and verifier. Of two rows for the same three, "
        "in this Profile or another, one with no `reference` is used, then the one with more samples.",
    )
    steps: list[StepFigures] = Field(
        [], max_length=10_000, description="Figures for steps of workflows that list this backend."
    )
    options: list[OptionFigures] = Field(
        [],
        max_length=1000,
        description="Options of steps whose reference is this backend. `shunter optimize` writes them.",
        json_schema_extra=ADDED,
    )


class Drift(ApiModel):
    """A figure that live answers contradict."""

    figure: Figure = Field(description="The field of `speed`, or of the skill's unverified row.")
    skill: Skill | None = Field(None, description="The row's skill. Absent for speed.")
    language: Language | None = Field(None, description="The row's language.")
    profiled: float = Field(ge=0, description="What the Profile says.")
    live: float = Field(ge=0, description="The recent mean. It is rewritten only when it has moved far.")


class ProfileStatus(Status):
    """What the controller last observed."""

    drift: list[Drift] = Field([], max_length=32, description="The figures behind the `Drifted` condition.")


class Profile(Resource):
    """Accuracy, tokens and speed of one ModelBackend, from which plans are made."""

    kind = "Profile"
    plural = "profiles"
    short_names = ("mprof",)
    columns = (
        Column("Backend", "string", ".spec.backend"),
        Column("Stale", "string", '.status.conditions[?(@.type=="Stale")].status'),
        Column("Drifted", "string", '.status.conditions[?(@.type=="Drifted")].status'),
        *READY_COLUMNS,
    )
    status_model = ProfileStatus
    reasons = (
        *(Reason.ACCEPTED, Reason.INVALID_SPEC, Reason.BACKEND_NOT_FOUND, Reason.RECONCILE_FAILED),
        *(Reason.MODEL_CHANGED, Reason.PROFILE_TOO_OLD, Reason.LIVE_FIGURES_DIFFER),
    )

    spec: ProfileSpec
