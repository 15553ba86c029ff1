"""Puts each call of an application's run to the strongest backend, through the router. No tool is run.

The application cannot be run again, so where the answers part is evidence, and never proof.
"""

from contextlib import suppress
from dataclasses import dataclass, field

from shunter.models.direct import DirectModel
from shunter.models.errors import is_refusal
from shunter.models.repeating import NotComparable, request_of
from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.comparing import by_price, by_strength, parting
from shunter.quality.attribution.recorded import actors
from shunter.quality.attribution.server import Server
from shunter.runtime.errors import FatalError
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.trajectory import NO_REVISION, UNTAGGED, Comparison, Step, Trajectory
from shunter.spec.graph.templates import as_text

MAX_QUOTED = 1000  # characters of an answer

_UNFIT = (Code.INVALID_REQUEST, Code.MODEL_NOT_FOUND, Code.CONTEXT_LENGTH_EXCEEDED)


@dataclass
class Opinions:
    comparisons: list[Comparison] = field(default_factory=list)
    outage: str = ""  # why a backend that might have answered did not


@dataclass(frozen=True)
class SecondOpinion:
    server: Server
    backend: str | None = None  # in place of the strongest

    async def of(self, run: Trajectory, budget: Budget) -> Opinions:
        steps = [step for step in actors(run) if step.kind == "llm" and step.status == "succeeded"]
        found, ranked = Opinions(), await self._candidates(run, steps)
        for step in steps:
            try:
                compared = await self._compare(run, step, ranked[step.name], budget, found)
            except NotComparable as cause:
                compared = Comparison(step=step.name, note=str(cause))
            found.comparisons.append(compared)
        return found

    async def _candidates(self, run: Trajectory, steps: list[Step]) -> dict[str, list[str]]:
        """By step, strongest first. A tagged call stays on the backends that its workflow allows it."""
        if self.backend:
            return {step.name: [self.backend] for step in steps}
        costs = {one.name: one.cost for one in (await self.server.status()).backends if one.cost}
        bundle = None
        if run.revision != NO_REVISION:
            with suppress(FatalError):  # then each call goes only where it went before
                bundle = await self.server.bundle(run.id)

        def ranked(step: Step) -> list[str]:
            if run.workflow == UNTAGGED or step.name.startswith(f"{UNTAGGED}/"):
                return by_price(costs, step.backend)
            if bundle and "/" not in step.name:  # else it is another workflow's
                return by_strength(bundle, step, run.plan_language)
            return [step.backend] if step.backend else []

        return {step.name: ranked(step) for step in steps}

    async def _compare(
        self, run: Trajectory, step: Step, backends: list[str], budget: Budget, found: Opinions
    ) -> Comparison:
        """A backend that refuses the call is passed over, down to the one that first answered it."""
        request, cause = (
            request_of(step),
            "the router lists no backend with a price; name one with --strongest",
        )
        assert step.content is not None
        own = step.answered_by or step.backend
        model = DirectModel(self.server.session, f"{self.server.url}/v1", self.server.key)
        for backend in backends[: backends.index(own) + 1] if own in backends else backends:
            if found.outage or not budget.left:
                raise NotComparable(found.outage or "the call budget ran out")
            await budget.wait_turn()
            budget.spent += 1
            try:
                reply = await model.ask(backend, request)
            except RunError as error:
                # A server's message may quote the request.
                cause = f"{backend} did not answer ({error.code})"
                if not (
                    error.code in _UNFIT
                    or error.lacks
                    or is_refusal(error.code, str(error))
                    or _is_404(error)
                ):
                    found.outage = cause
                continue
            if reply.truncated or reply.unanswered:
                raise NotComparable(f"{backend} gave no whole answer")
            notes = {
                "it is the backend that gave the recorded answer": backend == own,
                "it was sent the redacted request": {"prompt", "request"} & {*step.content.redacted},
                "the recorded answer is redacted": "output" in step.content.redacted,
            }
            return Comparison(
                step=step.name,
                backend=backend,
                parting=parting(step.content.output, reply.said, run.language),
                recorded=as_text(step.content.output)[:MAX_QUOTED],
                answer=as_text(reply.said)[:MAX_QUOTED],
                note="; ".join(note for note, holds in notes.items() if holds),
            )
        raise NotComparable(cause)


def _is_404(error: RunError) -> bool:
    """The router has no such backend, or the backend lacks the API."""
    return getattr(error, "status", None) == 404
