"""Plans and runs for a terminal."""

import json
from typing import Any

from rich.console import Console

from shunter.runtime.printing import printable
from shunter.runtime.terminal import indented, number, table
from shunter.spec.formats.plans import NORMAL


def show_workflow(console: Console, workflow: dict[str, Any]) -> None:
    limits = dict(workflow["objective"])
    aim = f"optimising {limits.pop('optimize').lower()}"
    shown = [f"{name} {value if isinstance(value, str) else number(value)}" for name, value in limits.items()]
    console.print(
        f"{workflow['name']}: {aim}" + (f" within {', '.join(shown)}" if shown else ""), style="bold"
    )
    console.print()
    normal = [plan for plan in workflow["plans"] if plan["tier"] == NORMAL]
    for plan in normal:
        show_plan(console, plan)
        show_tiers(console, [other for other in workflow["plans"] if _goal(other) == _goal(plan)])
    for note in dict.fromkeys(note for part in (workflow, *normal) for note in part.get("notes", ())):
        console.print(f"Note: {note}", soft_wrap=True)


def _goal(plan: dict[str, Any]) -> object:
    return plan["outputs"], plan["language"]


def show_tiers(console: Console, plans: list[dict[str, Any]]) -> None:
    """`plans` are those of one goal, the normal one first."""
    normal, *others = plans
    rows = []
    for plan in others:
        moves = [f"{name} to {_choice(c)}" for name, c in plan["steps"].items() if c != normal["steps"][name]]
        shown = ", ".join(moves[:6]) + (f" and {len(moves) - 6} more" if moves[6:] else "")
        rows.append(
            (plan["tier"], number(plan["quality"]), shown + (f" ({_gap(plan)})" if plan["gap"] else ""))
        )
    if refused := normal["refusedTiers"]:
        rows.append(
            (refused[0], "-", "refuse" + (f", as in {len(refused) - 1} more tiers" if refused[1:] else ""))
        )
    if rows:
        indented(console, table(("under load, from tier", normal["measure"], ""), rows))


def _gap(plan: dict[str, Any]) -> str:
    return f"within {number(100 * plan['gap'], '%')} of the best" if plan["gap"] else ""


def _choice(choice: dict[str, str]) -> str:
    return choice["backend"] + ("" if choice["verifier"] == "none" else f"+{choice['verifier']}")


def show_plan(console: Console, plan: dict[str, Any]) -> None:
    language = f", in {plan['language']}" if plan["language"] else ""
    console.print(f"Plan for {' + '.join(plan['outputs'])}{language}", style="bold")
    if not plan["steps"]:
        indented(console, "No model is called.")
        return
    steps = [
        (
            name,
            _choice(choice),
            number(why["accuracy"]) + (" (agreement)" if why["reference"] else ""),
            str(why["samples"] or "-"),
            number(why["impact"]),
            why["why"],
        )
        for name, choice in plan["steps"].items()
        for why in [plan["reasons"][name]]
    ]
    indented(console, table(("step", "backend", "accuracy", "samples", "impact", "why"), steps))
    rivals = [
        ("this plan", plan, _gap(plan)),
        *((f"{b['backend']} everywhere", b, b["verdict"]) for b in plan["singleBackend"]),
    ]
    totals = [
        (label, number(row["quality"]), number(row["latencySeconds"], "s"), number(row["cost"]), verdict)
        for label, row, verdict in rivals
    ]
    indented(console, table(("predicted", plan["measure"], "latency", "cost", ""), totals))


def show_preview(console: Console, preview: dict[str, Any]) -> None:
    steps = [
        (
            step["name"],
            step["forecast"],
            *((_choice(step), number(step["expectedCost"])) if "backend" in step else ("", "")),
        )
        for step in preview["steps"]
    ]
    indented(console, table(("step", "forecast", "backend", "cost"), steps))
    cost, latency = number(preview["expectedCost"]), number(preview["latencySeconds"], "s")
    console.print(f"  Expected cost {cost}, in {latency}. Nothing was called.")
    if missing := preview["missingInputs"]:
        console.print(printable(f"  A real run would also need: {', '.join(missing)}"))


def show_run(console: Console, run: dict[str, Any]) -> None:
    steps = [
        (
            step["name"],
            step["status"],
            step.get("backend", ""),
            number(step["seconds"], "s") if "seconds" in step else "",
        )
        for step in run["steps"]
    ]
    indented(console, table(("step", "status", "backend", "time"), steps))
    if reason := run.get("languageReason"):
        console.print(f"  Language {run['language'] or 'unknown'}: {reason}.", soft_wrap=True)
    for name, value in run["outputs"].items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        console.print(f"  {name}: {printable(text)}", soft_wrap=True)
