"""Logs that may say which step was at fault: Who&When files, and Shunter's own trajectories."""

from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from shunter.quality.attribution.formats.messages import agent_name, text_of
from shunter.quality.attribution.log import Entry, Log
from shunter.quality.attribution.recorded import has_content, in_order, log_of
from shunter.quality.attribution.rules import SETTLED, by_rule
from shunter.spec.formats.trajectory import Attribution, Trajectory
from shunter.spec.graph.templates import as_text


def read_who_and_when(name: str, item: dict[str, Any]) -> Log:
    """Steps count from 0. `Orchestrator (thought)` and `Orchestrator (-> WebSurfer)` are one agent."""
    if not isinstance(history := item["history"], list):
        raise ValueError('"history" must be a list')
    entries = []
    for at, message in enumerate(history):
        speaker = agent_name(message.get("name") or message.get("role")) if isinstance(message, dict) else ""
        if not speaker:
            raise ValueError(f'history[{at}] must be an object with a "name" or a "role"')
        agent, opening, aside = speaker.partition(" (")
        text = f"({aside} {text_of(message)}" if opening else text_of(message)
        entries.append(Entry(str(at), agent, text, agent != "human"))
    truth, step = item.get("ground_truth"), str(item.get("mistake_step")).strip()
    return Log(
        name,
        as_text(item.get("question") or ""),
        tuple(entries),
        "" if truth is None else f"The right answer was {as_text(truth)}",
        next((at for at, entry in enumerate(entries) if entry.step == step), None),
        agent_name(item.get("mistake_agent")) or None,
    )


def read_trajectory(item: dict[str, Any]) -> Log | None:
    """None for a run that did not fail, and for a replay."""
    try:
        run = Trajectory.model_validate(item)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if not run.failure or run.replay_of or not in_order(run):
        return None
    ruled = by_rule(run, log := log_of(run))
    if has_content(run) and not (ruled and ruled.confidence >= SETTLED):
        return log
    unread = Attribution(method="none", abstained=True, reason="a judge would have nothing to read")
    return replace(log, settled=ruled or unread)
