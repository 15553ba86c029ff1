"""The benchmark's public data: Azure's arrivals, and the accuracies and lengths of two ladders of models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import mmlu_pro, zeroeval
from benchmarks.common import DataError, find_under
from shunter.runtime.errors import FatalError
from shunter.simulation.trace import Row, read_trace

AZURE = "https://github.com/Azure/AzurePublicDataset"
ROLES = ("small", "medium", "large")
MODELS = zeroeval.LADDER[1:]


@dataclass(frozen=True)
class Figures:
    accuracy: float
    output_tokens: float


Ladder = Mapping[str, Mapping[str, Figures]]  # by task and role

# MODELS on 400 and 361 of ZeroEval's questions, for when its files are not at hand.
STATED: Ladder = {
    "crux": {"small": Figures(0.542, 159), "medium": Figures(0.708, 166), "large": Figures(0.750, 154)},
    "math-l5": {"small": Figures(0.507, 423), "medium": Figures(0.593, 337), "large": Figures(0.604, 321)},
}
# mmlu_pro.LADDER on 6,019 of MMLU-Pro's questions, likewise.
STATED_WIDE: Ladder = {
    task: {"small": Figures(0.414, 100), "medium": Figures(0.426, 229), "large": Figures(0.624, 126)}
    for task in zeroeval.TASKS
}


def read_traces(folder: Path | None) -> dict[str, list[Row]]:
    traces = {}
    for name in ("code", "conv"):
        file = f"AzureLLMInferenceTrace_{name}.csv"
        if (path := find_under(folder, file) if folder else None) is None:
            where = f"{folder} holds no {file}" if folder else "the arrival traces are needed"
            raise DataError(f"{where}; clone {AZURE} and give its folder as --data")
        try:
            traces[name] = read_trace(str(path))
        except FatalError as error:
            raise DataError(str(error)) from None
    return traces


def read_ladder(data: Path, given: Path | None, models: Sequence[str]) -> tuple[Ladder, str]:
    """Also says where the figures are from."""
    _require_three(models, "--models")
    folder = given or zeroeval.find(data) or zeroeval.find(data.resolve().parent)
    if folder is None and tuple(models) == MODELS:
        return (
            STATED,
            f"stated constants for {', '.join(models)}, since ZeroEval was not found (see --zeroeval)",
        )
    ladder = {
        task: {
            role: Figures(sheet.accuracy, sheet.output_tokens)
            for role, sheet in zip(ROLES, zeroeval.read(folder or data, task, models).values(), strict=True)
        }
        for task in zeroeval.TASKS
    }
    return ladder, f"ZeroEval's answers by {', '.join(models)}"


def read_wide_ladder(data: Path, given: Path | None, models: Sequence[str]) -> tuple[Ladder, str]:
    """The same tenants, with a question of MMLU-Pro at every step, whatever its task."""
    _require_three(models, "--mmlu-models")
    near = (find_under(root, "eval_results", depth=1) for root in (data, data.resolve().parent))
    folder = given or next((found.parent for found in near if found), None)
    if folder is None and tuple(models) == mmlu_pro.LADDER:
        absent = "since MMLU-Pro was not found (see --mmlu-pro)"
        return STATED_WIDE, f"stated constants for {', '.join(models)}, {absent}"
    sheets = mmlu_pro.read(folder or data, models).values()
    figures = {role: Figures(s.accuracy, s.output_tokens) for role, s in zip(ROLES, sheets, strict=True)}
    return dict.fromkeys(zeroeval.TASKS, figures), f"MMLU-Pro's answers by {', '.join(models)}"


def _require_three(models: Sequence[str], flag: str) -> None:
    if len(models) != len(ROLES) or len(set(models)) != len(ROLES):
        raise DataError(f"{flag} takes three names here: {', '.join(ROLES)}")
