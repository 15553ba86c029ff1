"""What a suite asks of an output or a step, and the structural layer of grading."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from shunter.comparison.grading import folded, is_ambiguous, matches, parsed
from shunter.comparison.numbers import ascii_digits, number_in, numbers_in, readings
from shunter.spec.graph.patterns import Matcher, Undecided
from shunter.spec.graph.schemas import Schema
from shunter.spec.graph.templates import as_text
from shunter.spec.kinds.problems import suggestion

KINDS = ("equals", "contains", "excludes", "lastNumber", "pattern", "schema", "test", "testFile", "rubric")
_OPTIONS = {"weight": 1e6, "tolerance": 1e18, "seconds": 600, "megabytes": 65_536}  # and the most of each
_ONLY_WITH = {"tolerance": ("equals", "lastNumber"), "seconds": ("test",), "megabytes": ("test",)}
_SHOWN = 80


@dataclass(frozen=True)
class Check:
    of: str  # an output or a step, and then any fields, with dots between
    kind: str
    value: Any
    weight: float = 1.0
    tolerance: float = 0.0
    seconds: float = 10.0
    megabytes: float = 512
    schema: Schema | None = field(default=None, compare=False, repr=False)

    @property
    def subject(self) -> str:
        return self.of.partition(".")[0]

    @property
    def layer(self) -> str:
        return {"test": "executable", "rubric": "semantic"}.get(self.kind, "structural")

    def part_of(self, value: Any) -> Any:
        """Raises LookupError."""
        for key in self.of.split(".")[1:]:
            value = parsed(value)
            if not isinstance(value, dict | list) or (isinstance(value, list) and not key.isdecimal()):
                raise LookupError(key)
            value = value[key] if isinstance(value, dict) else value[int(key)]
        return value


@dataclass(frozen=True)
class Mark:
    score: float
    why: str = ""  # it is not full marks
    ambiguous: tuple[str, ...] = ()  # numbers that another country would read another way


def parse_check(written: Any, read_file: Callable[[Any], str]) -> Check:
    """Raises ValueError with the cause."""
    if not isinstance(written, dict) or not isinstance(of := written.get("of"), str):
        raise ValueError('a check must be a map with "of": the output or step that it is about')
    owner, known = f'the check of "{of[:60]}"', ("of", *KINDS, *_OPTIONS)
    if unknown := [key for key in written if key not in known]:
        raise ValueError(f'{owner} has an unknown field "{unknown[0][:60]}"{suggestion(unknown[0], known)}')
    if len(kinds := [kind for kind in KINDS if kind in written]) != 1:
        raise ValueError(f"{owner} must have exactly one of {', '.join(KINDS)}")
    kind, value = kinds[0], written[kinds[0]]
    if kind == "testFile":
        kind, value = "test", read_file(value)
    options = {name: written[name] for name in _OPTIONS if name in written}
    for name, number in options.items():
        if type(number) not in (int, float) or not 0 < number <= _OPTIONS[name]:
            raise ValueError(f"{owner}: {name} must be a number above 0, and at most {_OPTIONS[name]:g}")
        if kind not in _ONLY_WITH.get(name, KINDS):
            raise ValueError(f"{owner}: {name} goes only with {' or '.join(_ONLY_WITH[name])}")
    try:
        value = _argument(kind, value, inexact="tolerance" in options)
        return Check(of, kind, value, **options, schema=Schema(value) if kind == "schema" else None)
    except (ValueError, SyntaxError, re.error) as error:
        raise ValueError(f"{owner}: {kind}: {error}") from None


def _argument(kind: str, value: Any, *, inexact: bool) -> Any:
    if kind in ("contains", "excludes"):
        items = value if isinstance(value, list) else [value]
        if not items or any(type(item) not in (str, int, float) or item == "" for item in items):
            raise ValueError("it must list texts or numbers")
        return items
    if (kind == "lastNumber" or inexact) and type(value) not in (int, float):
        raise ValueError("it must be a number, with no quotes and no marks between thousands")
    if kind == "schema" and not isinstance(value, dict):
        raise ValueError("it must be a JSON Schema")
    if kind in ("pattern", "test", "rubric") and not (isinstance(value, str) and value.strip()):
        raise ValueError("it must be text")
    if kind == "pattern":
        re.compile(value)
    if kind == "test":
        compile(value, "its code", "exec")
    return value


def checks_for(expected: Mapping[str, Any]) -> Iterator[Check]:
    """An expected map earns a share for each field."""
    for name, value in expected.items():
        fields = parsed(value)
        if isinstance(fields, dict) and fields and not any("." in key for key in fields):
            yield from (Check(f"{name}.{key}", "equals", v, 1 / len(fields)) for key, v in fields.items())
        else:
            yield Check(name, "equals", value)


def structural(check: Check, answer: Any, language: str | None) -> Mark:
    text, wanted = as_text(answer), check.value
    if check.schema:
        violation = check.schema.violation(answer) and check.schema.violation(parsed(answer))
        return Mark(0, violation) if violation else Mark(1)
    if check.kind == "pattern":
        pattern, composed = (unicodedata.normalize("NFC", each) for each in (wanted, text))
        try:
            found = any(Matcher().search(pattern, form) for form in {composed, ascii_digits(composed)})
        except Undecided as error:
            return Mark(0, str(error))
        return Mark(1) if found else Mark(0, f"it does not match {shown(wanted)}")
    if check.kind in ("contains", "excludes"):
        return _mentions(check, answer, language)
    number = (numbers_in(text) or [""])[-1] if check.kind == "lastNumber" else text.strip()
    if check.kind == "equals" and not check.tolerance:
        right = matches(answer, wanted, language)
    else:
        right = _spells(number, wanted, language if isinstance(answer, str) else None, check.tolerance)
    # A number that came as JSON has one reading.
    spelt = [number] * isinstance(answer, str) + [wanted] * isinstance(wanted, str)
    doubtful = tuple(dict.fromkeys(filter(is_ambiguous, spelt)))
    got = (
        f"its last number is {number or 'missing'}"
        if check.kind == "lastNumber"
        else f"it is {shown(answer)}"
    )
    return Mark(int(right), "" if right else f"{got}, not {shown(wanted)}", doubtful)


def shown(value: Any) -> str:
    text = as_text(value)
    text = text if len(text) <= _SHOWN else text[:_SHOWN] + "…"
    return f'"{text}"' if isinstance(value, str) else text


def _mentions(check: Check, answer: Any, language: str | None) -> Mark:
    leaves = list(_leaves(answer))
    prose, faulty, doubtful = "\n".join(folded(as_text(leaf)) for leaf in leaves), [], []
    numbers = [number for leaf in leaves if isinstance(leaf, str) for number in numbers_in(leaf)]
    exact = [leaf for leaf in leaves if type(leaf) in (int, float)]
    for item in check.value:
        if isinstance(item, str):
            there = folded(item) in prose
        else:
            there = item in exact or any(_spells(number, item, language) for number in numbers)
            doubtful += [n for n in numbers if is_ambiguous(n) and Decimal(repr(item)) in readings(n)]
        if there != (check.kind == "contains"):
            faulty.append(item)
    why = f"it {'lacks' if check.kind == 'contains' else 'has'} {', '.join(map(shown, faulty))}"
    return Mark(1 - len(faulty) / len(check.value), why if faulty else "", tuple(dict.fromkeys(doubtful)))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _spells(text: str, wanted: float, language: str | None, tolerance: float = 0) -> bool:
    """Asked in German, a model may write numbers either way, so both of its readings count."""
    found = (number for tag in (None, language) if (number := number_in(text, tag)) is not None)
    return any(abs(number - Decimal(repr(wanted))) <= Decimal(repr(tolerance)) for number in found)
