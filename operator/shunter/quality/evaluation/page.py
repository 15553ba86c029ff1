"""A report as one HTML page, with no script and nothing to fetch."""

from dataclasses import asdict
from importlib.resources import files

import minijinja

from shunter.quality.evaluation.layout import Cell, Table, summary_lines, tables
from shunter.quality.evaluation.results import UNSTATED, Report
from shunter.spec.graph.templates import as_text

MAX_TASKS = 300  # in the heat map
MAX_CASES = 1000  # shown in full
MAX_OUTPUT = 4000  # characters


def as_html(report: Report) -> str:
    faulty = [case for case in report.cases if case.faults]
    anchors = {case.id: f"case-{at}" for at, case in enumerate(faulty[:MAX_CASES])}
    template = files("shunter.quality.evaluation").joinpath("page.html").read_text(encoding="utf-8")
    return minijinja.Environment(
        templates={"page.html": template}, undefined_behavior="strict"
    ).render_template(
        "page.html",  # whose name turns escaping on
        report=report.model_dump(exclude={"cases"}),
        tables=[asdict(table) for table in (*tables(report), *_by_task(report, anchors))],
        lines=list(summary_lines(report)),
        omitted=len(faulty[MAX_CASES:]),
        cases=[
            {
                **case.model_dump(include={"id", "score", "run", "file", "line", "judgements"}),
                "anchor": anchors[case.id],
                "language": case.languages.get("output") or case.language or "",
                "faults": case.faults,
                "outputs": {name: as_text(value)[:MAX_OUTPUT] for name, value in case.outputs.items()},
            }
            for case in faulty[:MAX_CASES]
        ],
    )


def _by_task(report: Report, anchors: dict[str, str]) -> list[Table]:
    cells: dict[str, dict[str, Cell]] = {}
    for case in report.cases:
        if case.score is not None:
            cell = Cell(
                f"{case.score:.2f}", "language" * case.strays, 1 - case.score, anchors.get(case.id, "")
            )
            cells.setdefault(case.item, {})[case.language or UNSTATED] = cell
    shared = [item for item, own in cells.items() if len(own) > 1]
    rows = {item: [cells[item].get(tag, Cell()) for tag in report.languages] for item in shared[:MAX_TASKS]}
    title = "Score by task" + (f", for the first {MAX_TASKS}" if shared[MAX_TASKS:] else "")
    return [Table(title, ["task", *report.languages], rows)] if rows else []
