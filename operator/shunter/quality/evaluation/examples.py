"""Examples of one workflow: its inputs, and perhaps the right answers and what its tools would reply."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shunter.comparison.grading import is_ambiguous
from shunter.comparison.numbers import number_in
from shunter.quality.evaluation import mgsm
from shunter.quality.evaluation.checks import Check, parse_check
from shunter.quality.evaluation.example import ROLES, Example
from shunter.quality.evaluation.records import Record, read_records, text_of
from shunter.spec import data
from shunter.spec.graph.graph import Graph
from shunter.spec.graph.templates import as_text, templates_in
from shunter.spec.kinds.base import Language
from shunter.spec.kinds.language import normalise
from shunter.spec.kinds.problems import suggestion
from shunter.spec.manifests.findings import Finding, ManifestError
from shunter.spec.manifests.scalars import is_rounded, rounded_in
from shunter.spec.manifests.sources import display_name

_LANGUAGE: TypeAdapter[str] = TypeAdapter(Language)
_GROUPS = ("inputs", "expected", "given")
_MORE_GROUPS = ("files", "reference")
_EVERYDAY = ("task", "domain", "checks", "files", "reference", "lang", "locale")  # their likes are no slips
_KINDS = {"inputs": "input", "files": "input", "given": "step", "prose": "output"}
_SINGLE = ("language", *(f"{role}Language" for role in ROLES), "task", "domain", "checks")
_MOST_DIGITS = 1000
_TOO_FINE = "has more digits than can be kept; shorten it, or make it text"

Place = tuple[str, str]  # a group and a name in it; the name is empty for the whole group


class Wrong(Exception):
    """What is wrong with one record."""


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


class Reader:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._defaults = {item.name: item.default for item in graph.spec.inputs if item.default is not None}
        trees = [[node.when, dict(node.parts)] for node in (*graph.nodes.values(), *graph.templates.values())]
        trees += [[dict(tool.parts)] for tool in graph.tools.values()]
        read = templates_in([trees, [output.value for output in graph.outputs.values()]])
        declared = [item.name for item in graph.spec.inputs]
        self.inputs = list(dict.fromkeys(declared or (name for t in read for name in t.inputs)))
        self.unused: dict[str, None] = {}
        self.notes: list[str] = []
        self.files: set[str] = set()  # those that examples name

        sure = [graph.nodes[name] for name in graph.behind(graph.outputs, sure=True)]
        reads = [node.gate if node.when else node.needs for node in sure]
        reads += [output.needs for output in graph.outputs.values()]
        self._required = {name for entry in reads for name in entry.inputs}
        self._names: dict[str, Collection[str]] = {
            "inputs": self.inputs,
            "expected": [*graph.outputs, *graph.nodes],
            "given": graph.nodes,
            "files": self.inputs,
            "prose": graph.outputs,
            "reference": [*graph.outputs, *graph.nodes],
        }
        # Of two meanings for one heading, the later wins.
        self._places: dict[str, Place] = {group: (group, "") for group in (*_MORE_GROUPS, *_SINGLE)}
        self._places |= dict.fromkeys(("lang", "locale"), ("language", ""))
        self._places |= {name: ("expected", name) for name in graph.outputs}
        self._places |= {group: (group, "") for group in (*_GROUPS, "language")}
        self._places |= {
            f"{g}.{name}": (g, name) for g in (*_GROUPS, *_MORE_GROUPS) for name in self._names[g]
        }
        self._places |= {name: ("inputs", name) for name in self.inputs}
        self._places |= {f"case.{key}": (key, "") for key in (*_GROUPS, *_MORE_GROUPS, *_SINGLE)}
        self._loosely = {_plain(key): place for key, place in self._places.items()}

    def place(self, heading: str) -> Place | None:
        return self._places.get(heading) or self._loosely.get(_plain(heading))

    def read(self, path: str, text: str, shared: Example | None = None) -> tuple[Example, ...]:
        if mgsm.is_mgsm(path):
            return self.examples(
                path, mgsm.records(path, text, self.inputs, list(self._graph.outputs)), shared
            )
        hint = f'name a column for each input ({", ".join(self.inputs) or "it has none"}), and one "expected"'
        records = read_records(path, text, lambda cell: bool(self.place(cell)), hint, self.notes.append)
        return self.examples(path, records, shared)

    def examples(
        self, path: str, records: Iterable[Record], shared: Example | None = None
    ) -> tuple[Example, ...]:
        """Each has what is in `shared`, unless it says otherwise."""
        items, findings = [], dict[str, Finding]()
        for record in records:
            try:
                example = self.example(path, record).over(shared)
                items.append(self._checked(replace(example, inputs={**self._defaults, **example.inputs})))
            except Wrong as error:
                findings.setdefault(str(error), Finding(display_name(path), record.line, str(error)))
        if findings:
            raise ManifestError(findings.values())
        return tuple(items)

    def example(self, path: str, record: Record) -> Example:
        """Just what the record says. Raises Wrong."""
        groups: dict[str, dict[str, Any]] = {group: {} for group in (*_GROUPS, *_MORE_GROUPS, *_SINGLE)}
        for (group, name), value in self._entries(record):
            if name in groups[group]:
                raise Wrong(f"{group}{name and '.'}{name} is given twice")
            groups[group][name] = value
        inputs, expected, given = (groups[group] for group in _GROUPS)
        single = {name: groups[name].get("") for name in _SINGLE}
        roles = {role: tag for role in ROLES if (tag := _language(single[f"{role}Language"]))}
        language = _language(single["language"]) or next(iter(roles.values()), None)
        if language is None:  # a workflow may well take the tag as an input too
            with suppress(Wrong):
                language = _language(inputs.get("language"))
        checks, doubtful = single["checks"], {}
        if record.delimiter:
            doubtful = {n: text for n, text in inputs.items() if self._is_typed(n) and is_ambiguous(text)}
            first = next(filter(is_ambiguous, [*expected.values(), *doubtful.values()]), None)
            if first and record.delimiter == ";" and not language:
                raise Wrong(f'"{first}" may have a decimal or a thousands mark; add a column "language"')
            inputs = {name: self._typed(name, text, language) for name, text in inputs.items()}
            given = {name: _json_or_text(text) for name, text in given.items()}
            checks = checks and _json_or_text(checks)
        if both := inputs.keys() & groups["files"].keys():
            raise Wrong(f'the input "{min(both)}" has both a value and a file')
        folder = Path(path).parent
        inputs |= {name: self._file(name, folder, file, language) for name, file in groups["files"].items()}
        task, domain = (None if single[key] is None else as_text(single[key]) for key in ("task", "domain"))
        return Example(
            *(record.line, inputs, expected, given, language, roles, task, domain),
            checks=self._checks(checks, folder),
            reference=groups["reference"],
            file=display_name(path),
            doubtful=doubtful,
        )

    def _file(self, name: str, folder: Path, file: Any, language: str | None) -> Any:
        return self._typed(name, self.beside(folder, file)[1], language)

    def beside(self, folder: Path, file: Any) -> tuple[str, str]:
        """The path and text of a file that is named. Suites get shared, so none may leave its folder."""
        path = folder / as_text(file).replace("\\", "/")
        if "\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder)):
            raise Wrong(f'the file "{as_text(file)[:200]}" is outside the folder of the file that names it')
        self.files.add(os.path.realpath(path))
        try:
            return str(path), text_of(str(path), self.notes.append)
        except ManifestError as error:
            raise Wrong(str(error)) from None

    def _checks(self, written: Any, folder: Path) -> list[Check]:
        if not isinstance(written, list | None):
            raise Wrong('"checks" must be a list, such as [{"of": "reply", "contains": [36]}]')
        try:
            checks = [parse_check(item, lambda file: self.beside(folder, file)[1]) for item in written or ()]
        except ValueError as error:
            raise Wrong(str(error)) from None
        for check in checks:
            self.known("expected", check.subject)
        return checks

    def _entries(self, record: Record) -> Iterator[tuple[Place, Any]]:
        for key, value in record.fields.items():
            if (place := self.place(key)) is None:
                self._pass_over(key, record)
                continue
            group, name = place
            if record.delimiter and not self._keeps_spaces(place, value):
                value = value.strip()
            if value is None or value == "":
                if group == "inputs" and name and not record.delimiter:
                    yield place, value
            elif name or group in _SINGLE:
                yield place, value
            elif group in ("expected", "reference") and not self._is_by_name(value):
                yield (group, self._sole_output()), value
            elif not isinstance(value, dict):
                raise Wrong(f'"{key}" must be a map by name; in a table, have columns such as {group}.NAME')
            else:
                yield from (((group, self.known(group, inner)), item) for inner, item in value.items())

    def _keeps_spaces(self, place: Place, text: str) -> bool:
        """What a model is to read does. A label, a tag and a number do not, even in quotes."""
        group, name = place
        return (group == "inputs" and not self._is_typed(name)) or (group == "given" and not text.isspace())

    def _pass_over(self, key: str, record: Record) -> None:
        """A column of notes does no harm, but a misspelt one would lose its values."""
        if record.fields[key] is None and re.fullmatch(r"\d+(\.\d+)?", key):  # YAML's {expected: 1,234}
            raise Wrong(f'a comma cuts "{key[:60]}" off from the value before it; put quotes round the value')
        if record.delimiter and key in self.unused:  # every row has the same columns
            return
        group, dot, name = key.partition(".")
        if dot and group in (*_GROUPS, *_MORE_GROUPS):
            self.known(group, name)
        taken = {self.place(other) for other in record.fields}
        free = {_plain(heading): heading for heading, place in self._places.items() if place not in taken}
        free = {
            plain: heading
            for plain, heading in free.items()
            if heading.removeprefix("case.") not in _EVERYDAY
        }
        if near := get_close_matches(_plain(key), free, n=1, cutoff=0.8):
            raise Wrong(f'"{key[:60]}" means nothing to the workflow; did you mean "{free[near[0]]}"?')
        if _plain(key).startswith("expected"):
            raise Wrong(f'"{key[:60]}" names no output or step; write "expected" or "expected.NAME"')
        self.unused[key] = None

    def known(self, group: str, name: str) -> str:
        if name not in (names := self._names[group]):
            kind = _KINDS.get(group, "output or step")
            hint = suggestion(name, names) or f"; it has {', '.join(list(dict.fromkeys(names))[:20])}"
            raise Wrong(f'the workflow has no {kind} "{name[:60]}"{hint}')
        return name

    def _is_by_name(self, value: Any) -> bool:
        """A map is the only output's own value if the workflow is known to make one with those keys."""
        if not isinstance(value, dict):
            return False
        first, *others = self._graph.outputs.values()
        if others or all(key in self._names["expected"] for key in value):
            return True
        schemas = [
            schema.document for step in first.needs.steps if (schema := self._graph.nodes[step].schema)
        ]
        shapes = [first.value, *(schema.get("properties") for schema in schemas)]
        return not any(isinstance(shape, dict) and value.keys() <= shape.keys() for shape in shapes)

    def _sole_output(self) -> str:
        first, *others = self._graph.outputs
        if others:
            raise Wrong(
                f'"expected" could be for any of the outputs {", ".join([first, *others][:20])}; '
                f'say which, as in "expected.{first}"'
            )
        return first

    def _is_typed(self, name: str) -> bool:
        schema = self._graph.input_schemas.get(name)
        return schema is not None and "string" not in str(schema.document.get("type", "string"))

    def _typed(self, name: str, text: str, language: str | None) -> Any:
        """A cell is text, so that 007 stays 007, unless the input's schema has another type."""
        if not self._is_typed(name):
            return text
        if (number := number_in(text, language)) is not None:
            if number == number.to_integral_value() and number.adjusted() < _MOST_DIGITS:
                return int(number)
            if is_rounded(str(number), float(number)):
                raise Wrong(f'"{text[:60]}" {_TOO_FINE}')
            return float(number)
        return _json_or_text(text.lower() if text.isalpha() else text)

    def _checked(self, example: Example) -> Example:
        inputs, given = example.inputs, example.given
        if missing := sorted(self._required - inputs.keys()):
            unused = f" (not used: {', '.join(list(self.unused)[:5])})" if self.unused else ""
            raise Wrong(f'there is no value for the input "{missing[0]}"{unused}')
        for name, value in inputs.items():
            if (schema := self._graph.input_schemas.get(name)) and (violation := schema.violation(value)):
                raise Wrong(f'input "{name}" breaks its schema: {violation}')
        for name, value in given.items():
            if (schema := self._graph.nodes[name].schema) and (violation := schema.violation(value)):
                raise Wrong(f"given.{name} breaks the step's outputSchema: {violation}")
        return example


def _language(value: Any) -> str | None:
    try:
        return None if value is None else normalise(_LANGUAGE.validate_python(value))
    except ValidationError:
        raise Wrong(f'the language "{str(value)[:40]}" is not a tag such as en or pt-BR') from None


def _json_or_text(text: str) -> Any:
    try:
        value, number = data.loads(text.encode()), rounded_in(text)
    except ValueError:
        return text
    if number:
        raise Wrong(f'"{number[:60]}" {_TOO_FINE}')
    return value
