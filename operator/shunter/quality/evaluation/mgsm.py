"""MGSM as its publisher lays it out: `mgsm_LANGUAGE.tsv`, a problem and its answer on each line."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from shunter.quality.evaluation.records import Record, fault

_NAME = re.compile(r"mgsm_([a-z]{2})\.tsv", re.I)
# Answers are written as in English, whatever the problem's language. No field is quoted.
_ROW = re.compile(r"([^\S\t]*+\S[^\t]*+)\t\s*+(-?(?:\d{1,99}|\d{1,3}(?:,\d{3}){1,32}))\s*", re.A)


def is_mgsm(path: str) -> bool:
    return bool(_NAME.fullmatch(PurePath(path).name))


def records(path: str, text: str, inputs: Sequence[str], outputs: Sequence[str]) -> Iterator[Record]:
    """A line's number names its problem in every language."""
    question, answer = _the(path, "question", inputs, "input"), _the(path, "answer", outputs, "output")
    lines = re.split(r"\r\n|\r|\n", text.rstrip())
    for number, line in enumerate(lines, 1):
        if not (row := _ROW.fullmatch(line)):
            raise fault(path, number, "MGSM has a problem, a tab and a whole number on every line")
        value = int(row[2].replace(",", ""))
        fields = {
            "inputs": {question: row[1]},
            "reference": {answer: value},
            "checks": [{"of": answer, "lastNumber": value}],
            "language": PurePath(path).stem[-2:],
            "task": f"mgsm-{number:03}",
            "domain": "arithmetic",
        }
        yield Record(number, {f"case.{key}": item for key, item in fields.items()})


def _the(path: str, usual: str, names: Sequence[str], kind: str) -> str:
    if usual not in names and len(names) != 1:
        raise fault(path, None, f'MGSM needs a workflow with one {kind}, or with an {kind} "{usual}"')
    return usual if usual in names else names[0]
