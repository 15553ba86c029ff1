"""Each process's metrics, read from the calls that declare them.

The source is parsed and not run, because many metrics exist only while a process has something to report.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from shunter.controller.load_metrics import BACKEND_GAUGES, BACKEND_LABELS
from testbed import REPOSITORY

_TYPES = ("Counter", "Gauge", "Histogram")


@dataclass(frozen=True)
class Metric:
    name: str
    type: str
    labels: list[str]
    meaning: str


def metrics_of(process: str) -> list[Metric]:
    files = (REPOSITORY / "operator" / "shunter" / process).rglob("*.py")
    found = [metric for path in files for metric in _declared(ast.parse(path.read_text()))]
    if process == "controller":
        found += [
            Metric(f"shunter_backend_{name}", "gauge", BACKEND_LABELS, meaning)
            for name, meaning in BACKEND_GAUGES.items()
        ]
    return sorted(found, key=lambda metric: metric.name)


def _declared(module: ast.Module) -> Iterator[Metric]:
    for node in ast.walk(module):
        match node:
            case ast.Call(
                ast.Name(maker), [ast.Constant(str(name)), ast.Constant(str(meaning)), *rest], named
            ):
                if (kind := maker.removesuffix("MetricFamily")) not in _TYPES:
                    continue
                lists = [one.value for one in named if one.arg == "labels"]
                lists += [one for one in rest if isinstance(one, ast.List)]
                labels = ast.literal_eval(lists[0]) if lists else []
                yield Metric(f"{name}_total" if kind == "Counter" else name, kind.lower(), labels, meaning)
