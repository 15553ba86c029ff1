"""Reads and scores MMLU-Pro's recorded replies: one for each model and question."""

import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from benchmarks.common import DataError, file_named, find_under
from benchmarks.zeroeval import Answer, Sheet

SOURCE = "https://github.com/TIGER-AI-Lab/MMLU-Pro"
TASK = "mmlu-pro"
LADDER = ("Phi-3-mini-4k-instruct", "Meta-Llama-3_1-8B-Instruct", "Meta-Llama-3_1-70B-Instruct")

_ASKING = 'Think step by step, and finish with "The answer is (X)", where X is the letter of your choice.'
_STATED = re.compile(r"answer is \(?([A-J])\b"), re.compile(r"[aA]nswer:\s*\(?([A-J])\b")


def read(folder: Path | None, models: Sequence[str] = LADDER) -> Mapping[str, Sheet]:
    """Sheets by model, cut down to the questions that all have answered, in the same order."""
    results = find_under(folder, "eval_results", depth=1) if folder else None
    if results is None:
        where = f"{folder} holds no eval_results" if folder else "no data was given"
        raise DataError(f"{where}; clone {SOURCE} and give its folder")
    files = sorted([*results.glob("*.zip"), *results.glob("*.json")])
    sheets = {model: _read_file(file_named(results, files, model)) for model in models}
    shared = [key for key in sheets[models[0]] if all(key in sheet for sheet in sheets.values())]
    if not shared:
        raise DataError(f"{', '.join(models)} have no question in common")
    return {model: Sheet(TASK, model, tuple(sheet[key] for key in shared)) for model, sheet in sheets.items()}


def extract(output: str) -> str | None:
    return next((found[1] for pattern in _STATED if (found := pattern.search(output))), None)


def _read_file(path: Path) -> dict[str, Answer]:
    answers = {}
    try:
        for row in _rows(path):
            options = (
                f"{letter}. {text}" for letter, text in zip(ascii_uppercase, row["options"], strict=False)
            )
            prompt = "\n".join([f"{_ASKING}\nQuestion: {row['question']}\nOptions:", *options])
            key, output = str(row["question_id"]), row.get("generated_text") or row.get("model_outputs") or ""
            given = extract(output)
            answers[key] = Answer(key, prompt, output, given, row["answer"], given == row["answer"])
    except (OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} is not an MMLU-Pro result file ({error!r}); see {SOURCE}") from None
    return answers


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    """An archive may hold other files, and a file rows that are not objects."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".json") and "__MACOSX" not in name]
            documents = [json.loads(archive.read(name)) for name in names]
    else:
        documents = [json.loads(path.read_bytes())]
    rows = (row for document in documents if isinstance(document, list) for row in document)
    return (row for row in rows if isinstance(row, dict) and "question_id" in row)
