"""The ways in which each model step may run, and why the others are ruled out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from shunter.planner.evidence import MIN_SAMPLES, Evidence, Incumbent, cautious_accuracy, is_thin
from shunter.planner.verified import NEEDS_PARTNER, VERIFIERS, Figures, verified_option
from shunter.spec.formats.plans import Option, Use
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.profile import SkillFigures, Speed
from shunter.spec.kinds.step import Llm, Step

# Stand-ins where a Profile is silent. A plan is never refused on their account.
ASSUMED_SPEED = Speed.model_validate({"firstTokenSeconds": 0.5, "tokensPerSecond": 30})
ASSUMED_OUTPUT_TOKENS = 256
ASSUMED_INSERTED_TOKENS = 100
CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Candidate:
    option: Option
    samples: int | None
    unfit: str | None  # why it cannot run the step at all
    stale: bool = False  # it had figures for the skill, from another model
    reference: str | None = None  # the model that its accuracy is agreement with
    general: bool = False  # its figures are not of any one language
    level_with: str | None = None  # the backend that it leads only within noise


@dataclass(frozen=True)
class Field:
    """Every way to run one step, by key. Each backend with no verifier is among them."""

    candidates: Mapping[str, Candidate]
    ruled_out: Mapping[str, str]  # the reason

    @property
    def allowed(self) -> list[Candidate]:
        return [candidate for key, candidate in self.candidates.items() if key not in self.ruled_out]

    @property
    def menu(self) -> list[Option]:
        return [
            c.option for key, c in self.candidates.items() if c.option.standby or key not in self.ruled_out
        ]

    @property
    def unprofiled(self) -> bool:
        return any(candidate.option.accuracy is None for candidate in self.allowed)


def field_for(
    step: Step,
    llm: Llm,
    backends: Mapping[str, ModelBackendSpec],
    evidence: Evidence,
    language: str | None,
    *,
    standby: bool,
) -> Field:
    """`backends` is in the workflow's order. A step leaves the first that fits only on evidence.

    With `standby`, the backends that lack it are kept for when the others are down.
    """
    backends = {name: backends[name] for name in (*llm.backends, *backends)}
    first, *rivals = backends
    language = llm.language_for(language)
    rows = {first: evidence.figures(first, llm.skill, language)}
    rows |= {name: evidence.rival_figures(name, first, llm.skill, language) for name in rivals}
    plain, figures = {}, {}
    for name, spec in backends.items():
        plain[name], figures[name] = _unverified(step, llm, name, spec, rows, evidence.speed(name))
        if evidence.went_stale(name, llm.skill):
            plain[name] = replace(plain[name], stale=True)

    ruled_out = {name: candidate.unfit for name, candidate in plain.items() if candidate.unfit}
    if llm.backend:
        ruled_out |= {
            name: f"the step is pinned to {llm.backend}" for name in backends if name != llm.backend
        }
    fit = [name for name in plain if name not in ruled_out]
    for name in fit[1:]:
        candidate = plain[name]
        if lacking := next((c for c in (plain[fit[0]], candidate) if c.option.accuracy is None), None):
            ruled_out[name] = lack_of_evidence(lacking, llm.skill)
            plain[name] = _changed(candidate, standby=standby and "none" in (llm.verifiers or ["none"]))

    measured = {n: row for n in fit if n not in ruled_out and (row := rows[n]) and not is_thin(row)}
    incumbent = evidence.incumbent(measured, llm.skill) if measured else None
    for name, row in measured.items():
        accuracy = row.accuracy if name == fit[0] else cautious_accuracy(row)
        after = {
            one.backend: one.accuracy
            for one in row.after_failure
            if one.backend in backends
            and one.model in (None, backends[one.backend].edition)
            and not is_thin(one)
        }
        plain[name] = _credited(_changed(plain[name], after_failure=after), row, accuracy, incumbent)

    candidates = dict(plain)
    for name in (name for name in fit if name not in ruled_out):
        for candidate in _verified(step, llm, plain[name], plain, figures, evidence, language, incumbent):
            candidates[candidate.option.key] = candidate
        if llm.verifiers and "none" not in llm.verifiers:
            ruled_out[name] = f"the step must use {' or '.join(llm.verifiers)}"
    return Field(candidates, ruled_out)


def lack_of_evidence(candidate: Candidate, skill: str) -> str:
    backend = candidate.option.backend
    if candidate.samples is None and candidate.stale:
        return f"{backend}'s Profile for {skill} is stale"
    if candidate.samples is None:
        return f"{backend} has no Profile for {skill}"
    return f"{backend} has {candidate.samples} samples for {skill}, and {MIN_SAMPLES} are needed"


def tidy(number: float, digits: int = 9) -> float:
    """Hides the last-bit differences between platforms, so that revisions agree."""
    return float(f"{number:.{digits}g}")


def _changed(candidate: Candidate, **fields: object) -> Candidate:
    return replace(candidate, option=candidate.option.model_copy(update=fields))


def _credited(
    candidate: Candidate, row: SkillFigures, accuracy: float, incumbent: Incumbent | None
) -> Candidate:
    if incumbent and incumbent.doubts(candidate.option.backend, row, accuracy):
        return _changed(replace(candidate, level_with=incumbent.backend), accuracy=incumbent.level(row))
    return _changed(candidate, accuracy=accuracy)


def _verified(
    step: Step,
    llm: Llm,
    own: Candidate,
    plain: Mapping[str, Candidate],
    figures: Mapping[str, Figures],
    evidence: Evidence,
    language: str | None,
    incumbent: Incumbent | None,
) -> Iterator[Candidate]:
    """A verifier is offered on evidence, or because the step insists; it is then credited with no gain."""
    backend = own.option.backend
    others = [name for name, candidate in plain.items() if name != backend and not candidate.unfit]
    insisted = bool(llm.verifiers) and "none" not in llm.verifiers
    for verifier in () if llm.tools else VERIFIERS:
        nothing_to_check = verifier == "check" and llm.check is None and step.output_schema is None
        only_if_listed = bool(llm.verifiers) or verifier == "language"  # its detector is large
        if nothing_to_check or (only_if_listed and verifier not in llm.verifiers):
            continue
        row = (
            evidence.verified_figures(backend, llm.skill, language, verifier)
            if own.option.accuracy is not None
            else None
        )
        partners = [partner.backend for partner in row.partners] if row else []
        if not set(partners) <= {backend, *others}:  # measured with a backend that this step may not use
            row, partners = None, []
        if verifier in NEEDS_PARTNER and not partners:
            strongest = max(others, key=lambda name: plain[name].option.accuracy or 0, default=backend)
            row, partners = row if others else None, [strongest]
        if row or insisted:
            option = verified_option(_changed(own, after_failure={}).option, verifier, partners, row, figures)
            candidate = Candidate(option, row.samples if row else own.samples, None, reference=own.reference)
            yield _credited(candidate, row, cautious_accuracy(row), incumbent) if row else candidate


def _unverified(
    step: Step,
    llm: Llm,
    name: str,
    backend: ModelBackendSpec,
    rows: Mapping[str, SkillFigures | None],
    speed: Speed | None,
) -> tuple[Candidate, Figures]:
    row = rows[name]
    # Token counts differ little between models, so another backend's are better than a guess.
    known = [other for other in (row, *rows.values()) if other]
    measured_in = next((other.input_tokens for other in known if other.input_tokens is not None), None)
    measured_out = next((other.output_tokens for other in known if other.output_tokens is not None), None)
    turns = "".join(message.user or message.assistant or "{{" for message in llm.messages or ())
    text = (turns + (llm.prompt or "") or "{{") + (llm.system or "")
    written = len(text) / CHARACTERS_PER_TOKEN
    tokens_in = written + ASSUMED_INSERTED_TOKENS * text.count("{{") if measured_in is None else measured_in
    tokens_out = ASSUMED_OUTPUT_TOKENS if measured_out is None else measured_out
    tokens_out = min(tokens_out, llm.max_tokens or tokens_out)

    # A server refuses a request whose prompt and maxTokens together pass its context.
    needed = round(max(written, measured_in or 0) + (llm.max_tokens or measured_out or 0))
    unfit = None
    if llm.backends and name not in llm.backends:
        unfit = "it is not among the step's backends"
    elif llm.tools and not backend.capabilities.tools:
        unfit = "it cannot call tools"
    elif llm.shows_images and not backend.capabilities.vision:
        unfit = "it cannot read images"
    elif (step.output_schema is not None or step.grow) and not backend.capabilities.structured_output:
        unfit = "it has no structured output, which outputSchema needs"
    elif backend.context_tokens and needed > backend.context_tokens:
        unfit = f"the step needs about {needed} tokens and its context is {backend.context_tokens}"

    figures = Figures(tokens_in, tokens_out, speed or ASSUMED_SPEED, backend.cost)
    seconds = tidy(figures.seconds(tokens_out), 12)
    option = Option(
        backend=name,
        accuracy=None if row is None or is_thin(row) else row.accuracy,
        cost=tidy(backend.cost.of(tokens_in, tokens_out), 12),
        seconds=seconds,
        uses=[Use(backend=name, seconds=tidy(seconds, 4))],
        cost_is_assumed=measured_in is None or measured_out is None,
        seconds_are_assumed=speed is None or measured_out is None,
    )
    if row is None:
        return Candidate(option, None, unfit), figures
    return Candidate(option, row.samples, unfit, reference=row.reference, general=not row.language), figures
