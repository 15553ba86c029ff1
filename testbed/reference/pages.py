"""Renders each template, with the functions that read the source."""

from pathlib import Path

from minijinja import Environment

from testbed import REPOSITORY
from testbed.reference import chart, errors, limits, metrics

TEMPLATES = Path(__file__).parent / "templates"


def pages() -> dict[Path, str]:
    renderer = Environment(undefined_behavior="strict", trim_blocks=True, keep_trailing_newline=True)
    readers = {
        "values": chart.values,
        "metrics": metrics.metrics_of,
        "error": errors.row_start,
        "count": limits.count,
        "size": limits.size,
        "field": limits.field,
    }
    return {
        REPOSITORY / "docs" / "reference" / template.stem: renderer.render_str(
            template.read_text(), **readers
        )
        for template in sorted(TEMPLATES.glob("*.md.jinja"))
    }
