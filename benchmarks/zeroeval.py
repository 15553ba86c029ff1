"""Reads and scores ZeroEval's recorded answers: one greedy reply for each model and question."""

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.common import DataError, file_named, find_under

SOURCE = "https://github.com/WildEval/ZeroEval"
TASKS = ("crux", "math-l5")
LADDER = tuple(f"Qwen2.5-{size}B-Instruct" for size in (3, 7, 32, 72))
CHARACTERS_PER_TOKEN = 4  # the set has no token counts

_ANSWER_FIELD = re.compile(r'"answer"\s*:\s*("(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?)', re.DOTALL)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


@dataclass(frozen=True)
class Answer:
    id: str
    prompt: str
    output: str
    answer: str | None  # the `answer` field of the reply's JSON, if it has one
    gold: str
    correct: bool


@dataclass(frozen=True)
class Sheet:
    """One model's answers to one task."""

    task: str
    model: str
    answers: tuple[Answer, ...]

    @property
    def accuracy(self) -> float:
        return fmean(answer.correct for answer in self.answers)

    @property
    def input_tokens(self) -> float:
        return fmean(len(answer.prompt) for answer in self.answers) / CHARACTERS_PER_TOKEN

    @property
    def output_tokens(self) -> float:
        return fmean(len(answer.output) for answer in self.answers) / CHARACTERS_PER_TOKEN


def add_models_flag(
    parser: argparse.ArgumentParser, default: Sequence[str] = LADDER, flag: str = "--models"
) -> None:
    parser.add_argument(
        flag,
        type=lambda text: tuple(name.strip().removesuffix(".json") for name in text.split(",")),
        default=tuple(default),
        metavar="A,B,C",
        help=f"Names of files, smallest model first (default: {','.join(default)})",
    )


def find(folder: Path) -> Path | None:
    """The `result_dirs` folder at or under `folder`."""
    if (folder / TASKS[0]).is_dir():
        return folder
    found = find_under(folder, f"result_dirs/{TASKS[0]}", depth=1)
    return found.parent if found else None


def read(folder: Path | None, task: str, models: Sequence[str] = LADDER) -> Mapping[str, Sheet]:
    """Sheets by model, cut down to the questions that all have answered, in the same order."""
    results = find(folder) if folder else None
    if results is None:
        where = f"{folder} holds no result_dirs/{TASKS[0]}" if folder else "no data was given"
        raise DataError(f"{where}; clone {SOURCE} and give its folder")
    files = sorted((results / task).glob("*.json"))
    sheets = {model: _read_file(file_named(results / task, files, model), task) for model in models}
    shared = [key for key in sheets[models[0]] if all(key in sheet for sheet in sheets.values())]
    if not shared:
        raise DataError(f"{', '.join(models)} have no question of {task} in common")
    return {model: Sheet(task, model, tuple(sheet[key] for key in shared)) for model, sheet in sheets.items()}


def extract(output: str) -> str | None:
    """Replies are often not quite JSON, with raw newlines or LaTeX, so the field is also sought by itself."""
    start = output.find("{")
    try:
        value = json.JSONDecoder().raw_decode(output, max(start, 0))[0]["answer"]
    except (ValueError, LookupError, TypeError, RecursionError):
        found = _ANSWER_FIELD.search(output)
        return found[1].removeprefix('"').removesuffix('"') if found else None
    return None if value is None else str(value)


def canonical(task: str, answer: str | None) -> str | None:
    """What is compared: for `crux` the text without its quotes, and for sums its first number."""
    if answer is None:
        return None
    if task == "crux":
        return answer.strip("'\"").replace("\n", "\\n")
    found = _NUMBER.search(answer.replace(",", ""))
    return repr(float(found[0])) if found else None


def is_correct(task: str, answer: str | None, gold: str) -> bool:
    given = canonical(task, answer)
    return given is not None and given == canonical(task, gold)


def _read_file(path: Path, task: str) -> dict[str, Answer]:
    answers = {}
    try:
        for row in json.loads(path.read_text(encoding="utf-8")):
            key, output, gold = str(row["id"]), row["output"][0] or "", str(row["answer"])
            answer = extract(output)
            right = is_correct(task, answer, gold)
            answers[key] = Answer(key, row["chat_history"][0], output, answer, gold, right)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DataError(f"{path} is not a ZeroEval result file ({error!r}); see {SOURCE}") from None
    return answers
