"""The starter suite on two real small models, the Profiles measured from it, and the plans that follow.

It runs the commands that a user would. With --data it also measures the language detector on MGSM.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from benchmarks.common import DataError, find_under, new_parser, print_table, run
from shunter.engine.detector import detector
from shunter.quality.evaluation import mgsm
from shunter.quality.evaluation.gates import read_report
from shunter.quality.evaluation.layout import summary_lines, tables
from shunter.quality.evaluation.records import text_of
from testbed.models import LARGE, SMALL, serve
from testbed.serve import PORTS

STARTER = Path(__file__).parents[1] / "examples" / "starter"
MODELS = {"large": LARGE, "small": SMALL}
SLOTS = 8  # a CPU writes eight answers at once in little more time than one
LENGTHS = (25, 50, 100, 600)


def shunter(*arguments: object) -> Any:
    command = [sys.executable, "-m", "shunter", *map(str, arguments), "-o", "json"]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise DataError(f"shunter {arguments[0]} failed")
    return json.loads(result.stdout)


def _suite_in(languages: list[str], work: Path) -> Path:
    """A copy of the suite with only those languages, since `shunter profile` takes all that it is given."""
    suite, yaml = shutil.copytree(STARTER / "suite", work / "suite", dirs_exist_ok=True), YAML()
    for path in suite.glob("*.yaml"):
        tasks = list(yaml.load_all(path))
        for task in tasks:
            task["cases"] = [case for case in task["cases"] if case["language"] in languages]
        yaml.dump_all(tasks, path)
    return suite


def measure_models(work: Path, languages: list[str], *, full: bool) -> dict[str, Any]:
    """One resume file serves every command, so that no question is put twice."""
    replies, profiles, fleet = work / "replies.jsonl", work / "profiles.yaml", work / "fleet.yaml"
    written = (STARTER / "fleet.yaml").read_text()
    with ExitStack() as stack:
        for model in MODELS.values():
            server = stack.enter_context(serve(model, slots=SLOTS))
            written = written.replace(f":{PORTS[model]}/", f":{server.port}/")
        fleet.write_text(written.replace("  engine:", "  timeouts: {firstToken: 5m, idle: 5m}\n  engine:"))
        files = ("-f", STARTER / "workflows", "-f", fleet)
        suite = _suite_in(languages, work) if languages else STARTER / "suite"
        common = (*files, "--resume", replies, "--concurrency", SLOTS)

        def evaluate(backend: str, *more: object) -> None:
            reports = (f"--report={work / backend}.{form}" for form in ("json", "html"))
            some = () if full else ("--max-tasks", 1)
            shunter("eval", *common, "--suite", suite, "--backend", backend, *reports, *some, *more)

        with ThreadPoolExecutor() as pool:
            list(pool.map(evaluate, MODELS))
        if full:
            shunter("profile", *common, "--examples", suite, "--verifier", "none", "--out", profiles)
            evaluate("large", "--judge", "large")
    figures = {backend: _show_report(backend, work / f"{backend}.json") for backend in MODELS}
    return figures | (
        _show_plans(shunter("plan", *files), shunter("plan", *files, "-f", profiles)) if full else {}
    )


def _show_report(backend: str, path: Path) -> dict[str, Any]:
    report = read_report(str(path))
    for table in tables(report):
        rows = (
            [name, *(f"{c.text} {c.detail}".strip() for c in cells)] for name, cells in table.rows.items()
        )
        print_table(f"{MODELS[backend]}: {table.title}", table.headings, rows)
    print(*summary_lines(report), sep="\n", end="\n\n")
    return {tag: group.score and group.score.mean for tag, group in report.languages.items()}


def _whole_plans(planned: Any) -> Iterator[tuple[str, str | None, dict[str, Any]]]:
    for workflow in planned["workflows"]:
        for plan in workflow["plans"]:
            if plan["tier"] == "normal" and plan["outputs"] == workflow["plans"][0]["outputs"]:
                yield workflow["name"], plan["language"], plan["steps"]


def _show_plans(before: Any, after: Any) -> dict[str, Any]:
    unprofiled = {name: steps for name, _, steps in _whole_plans(before)}
    changed, total = Counter[str](), Counter[str]()
    for name, language, steps in _whole_plans(after):
        total[language or "general"] += 1
        changed[language or "general"] += steps != unprofiled[name]
    print_table("Plans", ("language", "workflows", "changed"), ((t, total[t], changed[t]) for t in total))
    return {"plans_changed": dict(changed)}


def measure_detector(data: Path) -> dict[str, Any]:
    if not (first := find_under(data, "mgsm_en.tsv")):
        raise DataError(f"{data} has no mgsm_en.tsv; clone https://github.com/google-research/url-nlp")
    problems = [
        (record.fields["case.language"], record.fields["case.inputs"]["question"])
        for path in map(str, sorted(first.parent.glob("mgsm_*.tsv")))
        for record in mgsm.records(path, text_of(path), ["question"], ["answer"])
    ]
    rows = []
    for length in LENGTHS:
        found = [(tag, detector().identify(text[:length])) for tag, text in problems]
        right, unknown = sum(a == b for a, b in found), sum(b is None for _, b in found)
        alarms = sum(detector().is_in(text[:length], tag) is False for tag, text in problems)
        rows.append((length, right, unknown, len(found) - right - unknown, alarms))
    headings = ("characters", "right", "unknown", "wrong", "falsely called the wrong language")
    print_table(f"Detection on the start of {len(problems)} MGSM problems", headings, rows)
    return {"detected": {str(row[0]): row[1] / len(problems) for row in rows}}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    figures = measure_detector(options.data) if options.data else {}
    with tempfile.TemporaryDirectory() as scratch:
        (work := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        return figures | measure_models(work, options.languages, full=options.full)


if __name__ == "__main__":
    parser = new_parser("languages", __doc__, "a checkout of google-research/url-nlp, for MGSM")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep reports here, and resume from them")
    parser.add_argument("--languages", nargs="+", default=[], metavar="TAG", help="only these of the eight")
    run(lambda: measure(parser.parse_args()))
