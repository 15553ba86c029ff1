"""What can be read off one of Shunter's own trajectories. Nothing here does I/O."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from shunter.quality.attribution.formats.messages import text_of
from shunter.quality.attribution.log import Entry, Log
from shunter.spec.formats.trajectory import Attribution, Step, Trajectory
from shunter.spec.graph.templates import as_text

AGREED_VOTES, AGREED_CONFIDENCE = 3, 0.7

_IMAGE = re.compile(r"(data:image/[\w.+-]+;base64,)[A-Za-z0-9+/=]{32,}")


def in_order(run: Trajectory) -> list[Step]:
    """The steps that began: each after all that it read, and otherwise in the workflow's order.

    Which of two parallel steps began first is chance, and must not decide which is the earlier.
    """
    places = {step.name: at for at, step in enumerate(run.steps)}
    waits = {step.name: {name for name in step.reads if name in places} - {step.name} for step in run.steps}
    readers = defaultdict(list)
    for name, reads in waits.items():
        for read in reads:
            readers[read].append(name)
    ready, ordered = [places[name] for name, reads in waits.items() if not reads], []
    heapq.heapify(ready)
    while ready:
        ordered.append(step := run.steps[heapq.heappop(ready)])
        for reader in readers[step.name]:
            waits[reader].discard(step.name)
            if not waits[reader]:
                heapq.heappush(ready, places[reader])
    ordered += [step for step in run.steps if waits[step.name]]  # an application's steps may go round
    return [step for step in ordered if step.status in ("succeeded", "failed") or step.attempts]


def behind(run: Trajectory, names: Iterable[str]) -> set[str]:
    """Those steps, and all that they waited for."""
    reads = {step.name: step.reads for step in run.steps}
    found = set(pending := list(names))
    while pending:
        fresh = set(reads.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def actors(run: Trajectory) -> list[Step]:
    """The steps that can be wrong of their own accord, earliest first."""
    return [step for step in in_order(run) if step.kind != "value" and not step.given]


def is_agreed(attribution: Attribution) -> bool:
    """Every evaluator named the step, with confidence, and no replay speaks against it."""
    votes = attribution.votes
    refuted = any(r.step == attribution.step and r.saved is False for r in attribution.replays)
    unanimous = len(votes) >= AGREED_VOTES and all(vote.step == attribution.step for vote in votes)
    return unanimous and attribution.confidence >= AGREED_CONFIDENCE and not refuted


def trusted_step(run: Trajectory) -> str | None:
    """The step at fault, where that is sure enough to learn from."""
    found = run.attribution
    return found.step if found and run.failure and (found.confirmed or is_agreed(found)) else None


def new_messages(run: Trajectory) -> dict[str, list[Any]]:
    """Of an application's calls, by step: the prompt less what it repeats of the call before."""
    found, before = {}, list[Any]()
    for step in in_order(run) if run.by_application else ():
        if step.content and isinstance(prompt := step.content.prompt, list):
            repeats = len(prompt) > len(before) and prompt[: len(before)] == before
            found[step.name], before = prompt[len(before) :] if repeats else prompt, prompt
    return found


def log_of(run: Trajectory) -> Log:
    steps, blamed = in_order(run), trusted_step(run)
    prompts, has_inputs = new_messages(run), not run.by_application
    return Log(
        run.id,
        _less_images(f"Workflow {run.workflow}, with inputs {as_text(run.content.inputs)}")
        if run.content and has_inputs
        else "",
        tuple(Entry(step.name, step.agent, _told(step, prompts.get(step.name))) for step in steps),
        _outcome(run),
        next((at for at, step in enumerate(steps) if step.name == blamed), None),
        next((step.agent for step in steps if step.name == blamed), None),
    )


def has_content(run: Trajectory) -> bool:
    return any(step.content and step.content.output is not None for step in run.steps)


def _told(step: Step, messages: list[Any] | None) -> str:
    lines = [f'"{step.name}"' + (f", after {', '.join(step.reads)}" if step.reads else "")]
    lines += ["Its answer was cut off at a token limit."] if step.truncated else []
    if content := step.content:
        prompt = messages or (content.prompt if isinstance(content.prompt, list) else [content.prompt])
        lines += [f"Prompt: {text_of(message)}" for message in prompt if message is not None]
        lines += [f"Call: {as_text(content.call)}"] if content.call is not None else []
        lines += [f"Output: {as_text(content.output)}"] if step.status == "succeeded" else []
    if step.status != "succeeded":
        lines.append(f"Error: {(step.content and step.content.error) or step.error_code or step.status}")
    return _less_images("\n".join(lines))


def _less_images(text: str) -> str:
    """A judge cannot see an image in its spelling, which would fill many windows."""
    return _IMAGE.sub(r"\1...", text)


def _outcome(run: Trajectory) -> str:
    said = []
    if run.error_code:
        said.append(f"It failed: {(run.content and run.content.error) or run.error_code}.")
    if run.failed_checks:
        said.append(f"The check on {', '.join(run.failed_checks)} did not hold.")
    if run.feedback and run.feedback.expected:
        said.append(f"The right answer was {as_text(run.feedback.expected)}.")
    elif run.feedback and not run.feedback.ok:
        said.append("Its user said that it was wrong.")
    if run.content and run.content.outputs:
        said.append(f"It answered {as_text(run.content.outputs)}.")
    return _less_images(" ".join(said))
