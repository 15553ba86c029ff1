"""Trajectories: what runs did, what was said of them, and who was at fault.

Every router serves these routes, for its own namespace, by passing them on to the collector.

    GET    /v1/runs                  RunFilter as the query -> RunPage, newest first
    GET    /v1/runs/ID               -> Trajectory; a router finds a run as soon as it has answered it
    DELETE /v1/runs/ID               -> {"id", "deleted": true}
    GET    /v1/runs/ID/bundle        -> the plan bundle that it ran on, as `read_release` takes it
    POST   /v1/runs/ID/feedback      Feedback -> Trajectory
    PUT    /v1/runs/ID/attribution   Attribution -> Trajectory; replaces any earlier one, and ends the lease
    POST   /v1/attribution/leases    LeaseRequest -> Leases, oldest first
    GET    /v1/failures              `workflow`, `since` and `until` as the query -> Failures
    GET    /v1/bundles               -> Bundles: the latest revision of each workflow
    GET    /v1/bundles/REVISION      -> that plan bundle

Fields at their defaults may be left out of any reply, so read replies through these models.
"""

from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import Field, JsonValue

from shunter.spec.formats.base import Record
from shunter.spec.formats.plans import NORMAL

FORMAT = 1

RUNS_PATH = "/v1/runs"
RUN_PATH = "/v1/runs/{id}"
BUNDLE_PATH = "/v1/runs/{id}/bundle"
FEEDBACK_PATH = "/v1/runs/{id}/feedback"
ATTRIBUTION_PATH = "/v1/runs/{id}/attribution"
LEASES_PATH = "/v1/attribution/leases"
FAILURES_PATH = "/v1/failures"
BUNDLES_PATH = "/v1/bundles"
REVISION_PATH = "/v1/bundles/{id}"

MAX_PAGE = 500
# The workflow and the revision of a run whose calls named no workflow. It has no bundle.
UNTAGGED, NO_REVISION = "(untagged)", "none"

Name = Annotated[str, Field(min_length=1, max_length=253, pattern=r"^[^\x00]*$")]
StepName = Annotated[str, Field(min_length=1, max_length=2048, pattern=r"^[^\x00]*$")]
Time = Annotated[float, Field(ge=0, le=1e11)]  # seconds since 1970
Share = Annotated[float, Field(ge=0, le=1)]

RunStatus = Literal["succeeded", "failed", "cancelled"]
StepStatus = Literal["succeeded", "failed", "cancelled", "skipped", "notDemanded"]
Parting = Literal["none", "tools", "value", "wording"]  # a value is JSON, or a short text
Failure = Literal["error", "check", "feedback"]
# It failed a check; it was itself called wrong; it gave the original's wrong answer, or the expected one;
# or, with no more known, it gave the original's answer or another.
ReplayOutcome = Literal["check", "feedback", "repeated", "expected", "same", "changed"]


def path_of(route: str, run: str) -> str:
    """One of the routes above, for one run."""
    return route.format(id=quote(run, safe=""))


class Content(Record):
    """Present only where content is captured."""

    error: str | None = None  # the message, which may quote a reply
    cut: list[str] = Field(default_factory=list)  # its fields that a size cap has shortened, to text
    redacted: list[str] = Field(default_factory=list)  # its fields in which something was replaced

    def is_exact(self, field: str) -> bool:
        """Whether the field holds what the run saw, so that a replay may rely on it."""
        return field not in self.cut and field not in self.redacted


class RunContent(Content):
    inputs: JsonValue = None  # by name
    outputs: JsonValue = None  # by name


class TurnContent(Content):
    """One item of a `forEach`, or one iteration of a `repeat`."""

    index: int
    ended: bool = False  # it gave its output
    item: JsonValue = None
    prompt: JsonValue = None
    call: JsonValue = None
    output: JsonValue = None


class StepContent(Content):
    """Of a step that looped or ran again, `prompt` and `call` are the last."""

    prompt: JsonValue = None  # the messages sent to the model, as chat messages whatever the API
    # Of an application's call: its API, and its request less `model` and `stream`. A chat request's messages
    # are only in `prompt`.
    api: str | None = None  # chat, responses or messages
    model: str | None = None  # as the call named it
    request: JsonValue = None
    call: JsonValue = None  # {"method", "url", "body"}, or {"url", "tool", "arguments"}; never a header
    output: JsonValue = None
    turns: list[TurnContent] | None = None  # of a loop, in order; a long one has only some


class Step(Record):
    name: StepName
    status: StepStatus
    agent: StepName
    kind: str = "llm"  # llm, http, mcp or value; or tool, for one that an application ran
    reads: list[str] = Field(
        default_factory=list
    )  # the steps that it waited for, those of its condition included
    start_seconds: float | None = None  # after the run's start; None if it never began
    seconds: float = 0.0
    skill: str | None = None
    impact: float | None = None  # as declared
    backend: str | None = None
    verifier: str | None = None
    tier: str | None = None
    verdict: str | None = None
    answered_by: str | None = None
    would_use: str | None = None
    attempts: int = 0
    iterations: int = 0
    tool_calls: int = 0
    cache_hits: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    truncated: bool = False  # the answer stopped at a token limit
    given: bool = False  # the caller supplied its output
    fields: list[str] | None = None  # the only fields of its output that were asked for
    side_effects: bool = False  # it sent a call that is not idempotent
    error_code: str | None = None
    fallback: str | None = None  # the code of the error after which its `onError` gave its output
    condition: str | None = None  # of a skipped step: its `when`, as written
    failovers: dict[str, str] | None = None  # the backends that it left, each with the code of its error
    reused: bool | None = None  # in a replay: it kept the original's output
    withheld: bool | None = None  # in a replay: its side effect was not sent
    content: StepContent | None = None

    @property
    def option(self) -> str | None:
        """The key of its option, as in plans."""
        return self.backend if self.verifier in (None, "none") else f"{self.backend}+{self.verifier}"


class Feedback(Record):
    ok: bool = Field(strict=True)
    expected: dict[str, JsonValue] | None = None  # right outputs, by name; it is content, and kept as such


class Citation(Record):
    step: str
    quote: str  # text that is in the log
    line: int | None = None


class Vote(Record):
    evaluator: str
    agent: str | None = None
    step: str | None = None  # None: it abstained
    confidence: Share = 0.0
    reason: str = ""


class Replay(Record):
    step: str  # the one that was repaired
    option: str | None = None  # what it ran on instead
    saved: bool | None = None  # whether the run then succeeded; None if that could not be told
    note: str = ""
    calls: int = 0


class Comparison(Record):
    """One of an application's calls, put to the strongest backend."""

    step: str
    backend: str | None = None  # None if no answer was had, and `note` says why
    parting: Parting | None = None  # in what the answers differ; None if that could not be told
    recorded: str = ""  # the start of each answer
    answer: str = ""
    note: str = ""


class Attribution(Record):
    agent: StepName | None = None
    step: StepName | None = None
    confidence: Share = 0.0
    confirmed: bool = False  # repairing that step saved the run
    abstained: bool = False  # no step is named, and `reason` says why
    method: str = Field(max_length=63)  # such as rule, judge, replay or comparison
    reason: str = ""
    evidence: list[Citation] = Field(default_factory=list)
    votes: list[Vote] = Field(default_factory=list)
    replays: list[Replay] = Field(default_factory=list)
    comparisons: list[Comparison] = Field(default_factory=list)
    calls: int = 0  # to models, those of replays included


class Avoided(Record):
    steps: int = 0
    cost: float = 0.0


class Repair(Record):
    rejected_by: str
    redone: dict[str, str]  # each step's new option


class Summary(Record):
    """What a trajectory and its row in a list share."""

    id: Name
    workflow: Name
    revision: Name
    status: RunStatus  # how it ended; a wrong answer has `succeeded`
    failure: Failure | None = None  # the first of the three that holds
    started_at: Time
    seconds: float = 0.0
    cost: float = 0.0
    tier: Annotated[str, Field(pattern=r"^[^\x00]*$")] = NORMAL
    error_code: Name | None = None
    replay_of: Name | None = None  # such a run is never leased, nor counted among failures


class Trajectory(Summary):
    format: Literal[1] = 1
    sequence: int = Field(1, ge=1, le=2**62)  # a run that goes on is sent again, with a higher one
    by_application: bool = False  # the application made the calls, so the router cannot run it again
    part: Name | None = None  # of such a run, each router that sees calls sends its own part
    retention_seconds: float | None = Field(None, gt=0)  # the workflow's own
    language: str | None = None  # as asked for
    plan_language: str | None = None
    tier_reason: str = ""
    demanded: list[str] = Field(default_factory=list)  # the outputs asked for
    failed_checks: list[str] = Field(default_factory=list)  # the outputs whose `check` did not hold
    would_stop: str | None = None  # in shadow: the code of the error with which its plan would have ended it
    avoided: Avoided = Avoided()
    repairs: list[Repair] = Field(default_factory=list)
    steps: list[Step]  # in the workflow's order; steps that were added come last
    content: RunContent | None = None
    feedback: Feedback | None = None
    attribution: Attribution | None = None

    def judged(self, feedback: Feedback | None) -> "Trajectory":
        """With this feedback, and the `failure` that follows."""
        failure = None
        if self.status == "failed":
            failure = "error"
        elif self.failed_checks:
            failure = "check"
        elif feedback and not feedback.ok:
            failure = "feedback"
        if (failure, feedback) == (self.failure, self.feedback):
            return self
        return self.model_copy(update={"feedback": feedback, "failure": failure})

    def without_content(self) -> "Trajectory":
        """Less what was said, and what quotes it."""
        blame = self.attribution
        quoting: dict[str, object] = {
            "reason": "",
            "evidence": [],
            "votes": [],
            "replays": [],
            "comparisons": [],
        }
        update = {
            "content": None,
            "steps": [step.model_copy(update={"content": None}) for step in self.steps],
            "feedback": self.feedback and Feedback(ok=self.feedback.ok),
            "attribution": blame and blame.model_copy(update=quoting),
        }
        return self.model_copy(update=update)

    def fails_as(self, other: "Trajectory") -> bool:
        """Whether what is found of the one's failure holds for the other's."""
        own, its = ((run.failure, run.feedback and run.feedback.expected) for run in (self, other))
        return own == its


class RunRow(Summary):
    blamed_agent: str | None = None
    blamed_step: str | None = None
    confirmed: bool = False
    replay_outcome: ReplayOutcome | None = None  # only if the filter has `replays=true`


class Period(Record):
    workflow: Name | None = None
    since: Time | None = None
    until: Time | None = None


class RunFilter(Period):
    status: RunStatus | None = None
    failed: bool | None = None  # for any of the three reasons
    failure: Failure | None = None
    attributed: bool | None = None  # abstentions included
    blamed_step: StepName | None = None
    confirmed: bool | None = None  # whether a replay confirmed the blame
    suspect_step: StepName | None = None  # the blamed step, else the one that raised the error
    suspected: bool | None = None  # whether there is such a step
    replays: bool | None = None  # false leaves them out; true says what came of each
    id_prefix: Name | None = None
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    after: str | None = Field(None, max_length=2048)  # the `next` of the page before
    before: str | None = Field(None, max_length=2048)  # the `previous` of the page after


class RunPage(Record):
    runs: list[RunRow]
    next: str | None = None
    previous: str | None = None


class LeaseRequest(Record):
    """Asks for failed runs that have no attribution and no current lease."""

    limit: int = Field(1, ge=1, le=100)
    seconds: float = Field(600, gt=0, le=86_400)
    max_attempts: int = Field(3, ge=1, le=100)  # a run that has been leased this often is left alone
    only_asked: bool = False  # only runs whose attribution a person has asked for
    workflow: Name | None = None


class Lease(Record):
    run: str
    workflow: str
    attempt: int  # from 1
    expires_at: float


class Leases(Record):
    leases: list[Lease]


class StepFailures(Record):
    workflow: str
    step: str | None = None  # the blamed step, else the one that raised the error; None if neither is known
    agent: str | None = None
    runs: int  # failed runs
    blamed: int = 0  # those of them whose attribution names it
    confirmed: int = 0


class BundleRow(Record):
    workflow: Name
    revision: Name
    published_at: Time


class Bundles(Record):
    bundles: list[BundleRow]


class Failures(Record):
    steps: list[StepFailures]  # most runs first
