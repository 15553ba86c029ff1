"""A report as one HTML page, with no script and nothing to fetch. It quotes recorded calls."""

from dataclasses import asdict
from importlib.resources import files
from typing import Any

import minijinja

from shunter.quality.optimizing.report import Report, StepReport
from shunter.quality.optimizing.views import plot, words
from shunter.runtime.printing import printable
from shunter.runtime.terminal import number


def as_html(report: Report) -> str:
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    dearest = max((max(step.cost_now, step.cost_then) for step in report.steps), default=0) or 1
    return minijinja.Environment(
        templates={"page.html": template}, undefined_behavior="strict"
    ).render_template(
        "page.html",  # whose name turns escaping on
        headline=words.headline(report),
        promise=words.promise(report),
        figures=[
            ("cost now", number(report.cost_now)),
            ("cost then", number(report.cost_then)),
            ("live audit", number(report.audit_cost)),
            ("measuring, once", number(report.spent)),
        ],
        totals=list(words.totals(report)),
        notes=list(map(printable, report.notes)),
        headings=words.HEADINGS,
        key=words.KEY,
        limit=words.percent(report.max_disagreement),
        frame={"left": plot.LEFT, "right": plot.RIGHT, "top": plot.TOP, "bottom": plot.BOTTOM},
        steps=[
            _step(step, step.max_disagreement or report.max_disagreement, dearest) for step in report.steps
        ],
    )


def _step(step: StepReport, limit: float, dearest: float) -> dict[str, Any]:
    return {
        "title": words.title(step),
        "moves": words.moves(step),
        "outcome": f"{step.before} to {step.description}" if words.moves(step) else f"stays on {step.before}",
        "reference": step.reference,
        "samples": step.samples,
        "tested_on": step.tested_on,
        "cells": words.row(step)[1:],
        "bars": [
            {"when": when, "width": round(100 * cost / dearest, 1), "label": number(cost)}
            for when, cost in (("now", step.cost_now), ("then", step.cost_then))
        ],
        "plot": asdict(plot.plot(step, limit)),
        "notes": list(map(printable, words.step_notes(step))),
        "examples": [{name: printable(text) for name, text in example} for example in step.examples],
    }
