"""Tests an accusation: the earliest step whose repair saves the run is the one at fault.

A repair runs the steps after it again, and one of those may come right by chance. So a repair that saves
the run counts only if running just those steps again, with the suspect's own answer, does not.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from shunter.comparison.grading import matches
from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.recorded import actors, behind
from shunter.spec.errors import NOT_GRANTED, Code
from shunter.spec.formats.replay import Replayed, ReplayRequest
from shunter.spec.formats.trajectory import Replay, Step, Trajectory
from shunter.spec.graph.redaction import REDACTED
from shunter.spec.graph.templates import as_text
from shunter.spec.kinds.problems import suggestion

OPTIONS_PER_STEP = 2

# Errors of a replay that say nothing of the repair.
_PASSING = {
    *(Code.BACKEND_FAILED, Code.BACKEND_UNAVAILABLE, Code.OVERLOADED, Code.STEP_TIMEOUT),
    *(Code.TOOL_FAILED, Code.SECRET_UNAVAILABLE, *NOT_GRANTED),
}

Replayer = Callable[[str, ReplayRequest], Awaitable[Replayed]]


class NotReplayable(Exception):
    """The message says why."""


@dataclass
class Findings:
    replays: list[Replay] = field(default_factory=list)
    culprit: Step | None = None  # its repair saves the run
    proven: bool = False  # and nothing was left untried that might have shown otherwise
    movers: list[Step] = field(default_factory=list)  # whose repair changed the outcome without saving it
    interrupted: bool = False  # a replay met a fault that may pass
    refusal: str = ""


def wrong_outputs(run: Trajectory) -> list[str]:
    expected = (run.feedback and not run.feedback.ok and run.feedback.expected) or {}
    given = run.content.outputs if run.content and isinstance(run.content.outputs, dict) else {}
    wrong = [
        name for name in expected if name in given and not matches(given[name], expected[name], run.language)
    ]
    return list(dict.fromkeys([*wrong, *run.failed_checks]))


def why_unchecked(run: Trajectory) -> str | None:
    """Why no replay could tell whether the run is saved."""
    if run.by_application:
        return "the application made its calls, so it cannot be replayed"
    if run.content is None:
        return "its content was not captured, so it cannot be replayed"
    if run.error_code or wrong_outputs(run):
        return None
    if not (expected := run.feedback and run.feedback.expected):
        return 'it has no failed check, and no "expected" in its feedback, to test a repair against'
    if unknown := [name[:100] for name in expected if name not in run.demanded]:
        hint = suggestion(unknown[0], run.demanded)
        return f'the feedback expects "{unknown[0]}", which is not an output of this run{hint}'
    if not run.content.is_exact("outputs"):
        return 'its outputs were cut or redacted, so they cannot be compared with "expected"'
    return 'the feedback\'s "expected" differs from none of its outputs'


def is_saved(run: Trajectory, replayed: Replayed) -> tuple[bool | None, str]:
    """None where it cannot be told, with the cause."""
    if replayed.error_code in _PASSING or replayed.error_code == Code.REPLAY_STOPPED:
        return None, f"the replay ended in {replayed.error_code}"
    if replayed.unrecorded:
        return None, f"the recorded value of {replayed.unrecorded[0]} is cut or redacted"
    expected = (run.feedback and run.feedback.expected) or {}
    judged = {name for name in expected if name in run.demanded}
    if hidden := sorted(name for name in judged if REDACTED in as_text(expected[name])):
        return None, f"the expected value of {hidden[0]} is redacted"
    good = (
        replayed.status == "succeeded"
        and not replayed.failed_checks
        and all(matches(replayed.outputs.get(name), expected[name], run.language) for name in judged)
    )
    # With a stand-in for a side effect, the right answer itself is proof, and nothing less is.
    unsure = set(replayed.unsure_outputs) & {*run.failed_checks, *replayed.failed_checks, *judged}
    if replayed.withheld and (run.error_code or replayed.error_code or unsure - (judged if good else set())):
        return None, f"the side effect of {replayed.withheld[0]} was not sent"
    return good, ""


class Trial:
    def __init__(self, run: Trajectory, replay: Replayer, budget: Budget) -> None:
        self._run, self._replay, self._budget = run, replay, budget
        # An added step is repaired with the step that added it, and no write or question is sent twice.
        self._steps = [
            step
            for step in actors(run)
            if "." not in step.name
            and (step.kind == "llm" or not (step.side_effects or step.kind == "approval"))
        ]
        self._places = {step.name: at for at, step in enumerate(self._steps)}
        self._found = Findings()
        self._others: dict[str, list[str]] = {}  # the stronger options that are left, by step
        self._unsettled: set[str] = {step.name for step in self._steps}

    async def hold(self, suspect: str | None) -> Findings:
        """The suspect goes first, so that a short budget is spent where it is likeliest to tell."""
        found = self._found
        try:
            for step in sorted(self._steps, key=lambda step: step.name != suspect):
                if not found.culprit or self._places[step.name] < self._places[found.culprit.name]:
                    await self._try(step, None)
            for _ in range(OPTIONS_PER_STEP - 1):
                for step in self._steps:
                    if self._others.get(step.name) and self._could_have_misled(step):
                        await self._try(step, self._others[step.name][0])
        except NotReplayable as error:
            found.refusal = str(error)
        if found.culprit:
            found.proven = self._unsettled.isdisjoint(behind(self._run, [found.culprit.name]))
        found.movers.sort(key=lambda step: self._places[step.name])
        return found

    def _could_have_misled(self, step: Step) -> bool:
        culprit = self._found.culprit
        return culprit is None or (step is not culprit and step.name in behind(self._run, [culprit.name]))

    async def _try(self, step: Step, option: str | None) -> None:
        if (repair := await self._send(ReplayRequest(step=step.name, option=option))) is None:
            return
        tried = {repair.option, *(r.option for r in self._found.replays if r.step == step.name)}
        self._others[step.name] = [key for key in repair.stronger if key not in tried]
        (saved, note), calls = is_saved(self._run, repair), repair.calls
        if saved and step.name not in repair.changed:
            saved, note = False, "its answer was the same, so the run was saved by chance"
        if saved and (later := [name for name in repair.ran if name != step.name and "." not in name]):
            control = await self._send(ReplayRequest(again=later))
            anyway, cause = is_saved(self._run, control) if control else (None, "the call budget ran out")
            calls += control.calls if control else 0
            if anyway:
                saved, note = False, "the steps after it also save the run when they only run again"
            elif anyway is None:
                self._unsettled.add(step.name)
                self._note(step, repair, True, f"chance was not ruled out: {cause}", calls)
                return
        if saved is False and not note:
            note = "it gave another answer" if step.name in repair.changed else "it gave the same answer"
            # Any output differs from one that was cut or redacted.
            comparable = self._run.content and self._run.content.is_exact("outputs") and not repair.error_code
            if comparable and set(repair.changed_outputs) & set(wrong_outputs(self._run)):
                self._found.movers.append(step)
                note += ", and the run another wrong one"
        # A repair that a side effect stands in the way of will never tell, so it is not waited for.
        if saved is not None or (repair.withheld and repair.error_code not in _PASSING):
            self._unsettled.discard(step.name)
        self._note(step, repair, saved, note, calls)

    def _note(self, step: Step, repair: Replayed, saved: bool | None, note: str, calls: int) -> None:
        self._found.replays.append(
            Replay(step=step.name, option=repair.option, saved=saved, note=note, calls=calls)
        )
        if saved:
            self._found.culprit = step

    async def _send(self, request: ReplayRequest) -> Replayed | None:
        if not self._budget.left:
            return None
        await self._budget.wait_turn()
        replayed = await self._replay(
            self._run.id, request.model_copy(update={"max_calls": self._budget.left})
        )
        self._budget.spent += replayed.calls
        self._found.interrupted |= replayed.error_code in _PASSING
        return replayed
