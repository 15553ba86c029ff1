"""A report for a terminal."""

from shunter.quality.evaluation.layout import summary_lines, tables
from shunter.quality.evaluation.results import Report
from shunter.runtime.printing import printable
from shunter.runtime.terminal import indented, new_console, table

MAX_FAILURES = 5


def show_report(report: Report) -> None:
    console = new_console()
    for grid in tables(report):
        rows = [
            [printable(name), *(f"{c.text} ({c.detail})" if c.detail else c.text for c in cells)]
            for name, cells in grid.rows.items()
        ]
        console.print(grid.title, style="bold")
        # Too many columns for the screen are shown a few at a time, so that no figure is cut short.
        widths = [max(map(len, column)) + 2 for column in zip(grid.headings, *rows, strict=True)]
        first = 1
        while first < len(widths):
            last = first + 1
            while last < len(widths) and widths[0] + sum(widths[first : last + 1]) <= console.width:
                last += 1
            headings, *body = ([row[0], *row[first:last]] for row in (grid.headings, *rows))
            indented(console, table(list(map(printable, headings)), body))
            first = last

    lines = list(summary_lines(report))
    faulty = [case for case in report.cases if case.faults]
    for case in faulty[:MAX_FAILURES]:
        lines.append(f"{case.file}:{case.line}: {case.id}: {' '.join(case.faults[0].split())[:200]}")
    if more := len(faulty[MAX_FAILURES:]):
        lines.append(f"{more} more cases have faults; --report FILE lists them all.")
    lines += [f"Note: {note}" for note in report.notes]
    lines += [f"FAILED {gate.name}: {gate.message}." for gate in report.gates if not gate.passed]
    if report.gates and report.passed:
        lines.append("Every threshold is met.")
    for line in lines:
        console.print(printable(line), soft_wrap=True)
