"""The benchmark's public data: Azure's arrivals, and the accuracies and lengths of a ladder of models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import zeroeval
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
    if len(set(models)) != len(ROLES):
        raise DataError(f"--models takes three names here: {', '.join(ROLES)}")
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
