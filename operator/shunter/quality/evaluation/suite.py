"""A suite: files of tasks, each with its cases, and plain files of examples."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from shunter.comparison.grading import folded, is_ambiguous
from shunter.comparison.numbers import number_in
from shunter.quality.evaluation import mgsm
from shunter.quality.evaluation.example import Example
from shunter.quality.evaluation.examples import Reader, Wrong
from shunter.quality.evaluation.records import SUFFIXES, Record, fault, is_structured, maps_in, text_of
from shunter.spec.formats.bundle import digest
from shunter.spec.graph.graph import Graph
from shunter.spec.kinds.problems import suggestion
from shunter.spec.manifests.documents import Node
from shunter.spec.manifests.findings import Finding, ManifestError
from shunter.spec.manifests.sources import STDIN, display_name

FORMAT = 1

_REPORT = re.compile(r'\{\s*"kind":\s*"shunter eval report"')
_MENTIONS = re.compile(r"""\b(contains|excludes)["']{0,2}\s*:\s*\[([^][]*)\]""")
_IN_QUOTES = re.compile(r""""{1,2}[^"]*"{1,2}|'[^']*'""")
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(,\d{3})+(?!\d)")
_SAVED_BY_SPREADSHEETS = (".txt", ".xlsx", ".xls", ".ods", ".numbers")
_SHARED = ("task", "domain", "inputs", "files", "given", "expected", "reference", "checks")
_LANGUAGES = ("instructionLanguage", "sourceLanguage", "outputLanguage")
_FIELDS = ("format", "workflow", *_SHARED, *_LANGUAGES, "tools", "prose", "wrong", "cases")

# Finds a workflow by its name, or by none. Raises LookupError with the cause.
Workflows = Callable[[str | None], tuple[str, Graph]]


@dataclass(frozen=True)
class Case:
    workflow: str
    item: str  # the same for the same work in each language
    example: Example

    @property
    def id(self) -> str:
        return f"{self.item}/{self.example.language}" if self.example.language else self.item


@dataclass
class Suite:
    cases: list[Case] = field(default_factory=list)
    graphs: dict[str, Graph] = field(default_factory=dict)
    tools: dict[str, Any] = field(default_factory=dict)  # replies, by path and query
    notes: list[str] = field(default_factory=list)

    def only(
        self, workflow: str | None, languages: Sequence[str] = (), most_tasks: int | None = None
    ) -> "Suite":
        """`languages` are normalised tags; `pt` takes in `pt-br`."""
        wanted = tuple(f"{tag}-" for tag in languages) or ("",)
        cases = [case for case in self.cases if workflow in (None, case.workflow)]
        cases = [case for case in cases if f"{case.example.language}-".startswith(wanted)]
        items = set(list(dict.fromkeys(case.item for case in cases))[:most_tasks])
        return replace(self, cases=[case for case in cases if case.item in items])


def chosen(wanted: str | None, names: list[str]) -> str:
    """Raises LookupError with the cause."""
    listed = ", ".join(names[:20]) or "none"
    if wanted is None and len(names) != 1:
        raise LookupError(f'name the workflow, on the command line or as a task\'s "workflow": {listed}')
    if wanted is not None and wanted not in names:
        raise LookupError(
            f'there is no workflow "{wanted[:100]}"{suggestion(wanted, names) or f"; try {listed}"}'
        )
    return wanted or names[0]


def suite_files(paths: Sequence[str]) -> list[str]:
    """The files that may hold cases. Some may turn out to be files that cases name."""
    found = []
    for path in paths:
        if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name too long)
            found.append(path)
            continue
        if not (shown := _files_in(path, SUFFIXES)):
            raise fault(path, None, f"the folder has no file that ends in {', '.join(SUFFIXES)}")
        found += shown
    return list({os.path.realpath(file): file for file in found}.values())


def _files_in(folder: str, suffixes: Sequence[str]) -> list[str]:
    files = (file for file in sorted(Path(folder).rglob("*")) if file.suffix.lower() in suffixes)
    hidden = (".", "~$")  # other tools' settings, and the locks of spreadsheets
    return [str(f) for f in files if not any(part.startswith(hidden) for part in f.relative_to(folder).parts)]


def read_suite(paths: Sequence[str], workflows: Workflows) -> Suite:
    """Raises ManifestError with the faults of every file."""
    reading, faults = _Reading(workflows), dict[str, list[Finding]]()
    found: dict[str, list[tuple[str, Example]]] = {}
    for file in suite_files(paths):
        try:
            found[file] = reading.file(file)
        except ManifestError as error:
            faults[file] = error.findings
    named = {file for reader in reading.readers.values() for file in reader.files}
    if findings := [f for file, own in faults.items() if os.path.realpath(file) not in named for f in own]:
        raise ManifestError(findings)
    reading.suite.notes += [note for file, note in reading.notes if os.path.realpath(file) not in named]
    suite, seen, spelt = reading.suite, Counter[tuple[str, str | None]](), dict[str, str]()

    def as_first_spelt(name: str | None) -> str | None:
        return name and spelt.setdefault(folded(name), name.strip())

    for workflow, example in (e for f, own in found.items() if os.path.realpath(f) not in named for e in own):
        # With no task to name it, a case is known by its inputs, so that reordering a file changes nothing.
        task = as_first_spelt(example.task) or digest([workflow, example.inputs])[:8]
        seen[task, example.language] += 1
        count = seen[task, example.language]
        placed = replace(example, domain=as_first_spelt(example.domain))
        suite.cases.append(Case(workflow, task if count == 1 else f"{task}#{count}", placed))
    if not suite.cases:
        raise fault(display_name(paths[0]), None, "it holds no cases")
    suite.notes += _doubts([case.example for case in suite.cases])
    suite.notes += _unread(paths, named | set(map(os.path.realpath, found)))
    return suite


def _unread(paths: Sequence[str], read: Collection[str]) -> Iterator[str]:
    """A language saved from a spreadsheet in another form would otherwise just be missing."""
    folders = (path for path in paths if path != STDIN and os.path.isdir(path))  # noqa: PTH112
    files = (file for folder in folders for file in _files_in(folder, _SAVED_BY_SPREADSHEETS))
    if unread := [file for file in files if os.path.realpath(file) not in read]:
        more = f" and {len(unread) - 5} more" if unread[5:] else ""
        yield f"Not read: {', '.join(unread[:5])}{more}. If they hold cases, save them as CSV."


def _doubts(examples: Sequence[Example]) -> Iterator[str]:
    """What may have been meant another way."""
    numbers, empty = [], []
    for example in examples:
        where, language = f"{example.file}:{example.line}", example.language_of("output")
        numbers += [
            f'{where}: "{text}" is read as {float(number_in(text, language) or 0):.15g}'
            for text in example.expected.values()
            if isinstance(text, str) and is_ambiguous(text)
        ]
        numbers += [
            f'{where}: "{text}" is read as {example.inputs[n]}' for n, text in example.doubtful.items()
        ]
        empty += [f"{where}: {name}" for name, value in example.inputs.items() if value is None]
    if numbers:
        yield (
            f"{len(numbers)} numbers could have a decimal or a thousands mark, and are read by "
            f"their language ({'; '.join(numbers[:3])}). Write 1500 or 1.5000 to leave no doubt."
        )
    if empty:
        yield f"{len(empty)} inputs are null ({'; '.join(empty[:3])})."


def _split_numbers(path: str, text: str) -> Iterator[str]:
    """Only the text tells `[1,234]`, which may be meant as one number, from `[1, 234]`."""
    lists = ((found, _IN_QUOTES.sub("", found[2])) for found in _MENTIONS.finditer(text))
    if doubts := [(found, split[0]) for found, items in lists if (split := _GROUPED.search(items))]:
        found, number = doubts[0]
        line = text.count("\n", 0, found.start()) + 1
        more = f" {len(doubts) - 1} more lists are like it." if doubts[1:] else ""
        yield (
            f"{display_name(path)}:{line}: {found[1]} takes {number[:40]} for several items. If it is one "
            f"number, write {number.replace(',', '')[:40]}; if not, put a space after each comma.{more}"
        )


class _Reading:
    def __init__(self, workflows: Workflows) -> None:
        self._workflows = workflows
        self.suite, self.readers = Suite(), dict[str, Reader]()
        self.notes: list[tuple[str, str]] = []  # each with the file that was being read

    def file(self, path: str) -> list[tuple[str, Example]]:
        """Notes on the files that it names count as notes on it."""
        notes: list[str] = []
        for reader in self.readers.values():
            reader.notes.clear()
        found = list(self._cases(path, text_of(path, notes.append)))
        notes += [note for reader in self.readers.values() for note in reader.notes]
        self.notes += [(path, note) for note in dict.fromkeys(notes)]
        return found

    def _cases(self, path: str, text: str) -> Iterator[tuple[str, Example]]:
        name = display_name(path)
        if _REPORT.match(text):
            return
        maps = list(maps_in(name, text)) if is_structured(path, text) and not mgsm.is_mgsm(path) else []
        if maps and all(node.value.keys() >= {"apiVersion", "kind"} for _, node in maps):
            return  # manifests, like reports, may lie in the same folder
        if not any(_is_task(node.value) for _, node in maps):
            workflow, reader = self._reader(None, name, None)
            yield from ((workflow, example) for example in self._table(reader, path, text, None))
            return
        for _, node in maps:
            yield from self._task(path, node)
        self.notes += [(path, note) for note in _split_numbers(path, text)]

    def _reader(self, wanted: str | None, file: str, line: int | None) -> tuple[str, Reader]:
        try:
            name, graph = self._workflows(wanted)
        except LookupError as error:
            raise fault(file, line, error.args[0]) from None
        if name not in self.readers:
            self.suite.graphs[name], self.readers[name] = graph, Reader(graph)
        return name, self.readers[name]

    def _table(self, reader: Reader, path: str, text: str, shared: Example | None) -> Sequence[Example]:
        reader.unused.clear()
        examples = reader.read(path, text, shared)
        if reader.unused:
            reader.notes.append(f"Not used in {display_name(path)}: {', '.join(reader.unused)}.")
        reader.notes += _split_numbers(path, text)
        return examples

    def _task(self, path: str, node: Node) -> Iterator[tuple[str, Example]]:
        name, task = display_name(path), node.value

        def wrong(key: str, message: str) -> ManifestError:
            return fault(name, node.line_of((key,)), message)

        if task.get("format", FORMAT) != FORMAT:
            raise wrong("format", f"it has format {task['format']} and this release reads {FORMAT}")
        for key in task:
            if key not in _FIELDS:
                raise wrong(key, f'a task has no field "{key[:60]}"{suggestion(key, _FIELDS)}')
        for key, (holds, meaning) in _SHAPES.items():
            if (key in task or key in ("task", "cases")) and not holds(task.get(key)):
                raise wrong(key, f'"{key}" must be {meaning}')
        workflow, reader = self._reader(task.get("workflow"), name, node.line_of(("workflow",)))
        shared = Example(node.line, {}, task=str(task["task"]), file=name)
        for key in (key for key in task if key in (*_SHARED[1:], *_LANGUAGES, "prose", "wrong")):
            try:
                shared = self._sharing(reader, path, shared, key, task[key])
            except Wrong as error:
                raise wrong(key, str(error)) from None
        for target, reply in task.get("tools", {}).items():
            if self.suite.tools.setdefault(unquote(target), reply) != reply:
                raise wrong("tools", f"another task has another reply for {target[:200]}")

        if isinstance(task["cases"], str):
            try:
                table, text = reader.beside(Path(path).parent, task["cases"])
            except Wrong as error:
                raise wrong("cases", str(error)) from None
            examples = self._table(reader, table, text, shared)
        else:
            records = [Record(line, case.value) for line, case in node.children["cases"][1].children.values()]
            examples = reader.examples(path, records, shared)
            for line, key in ((r.line, key) for r in records for key in r.fields if not reader.place(key)):
                raise fault(name, line, f'"{key[:60]}" means nothing to the workflow')
        yield from ((workflow, example) for example in examples)

    def _sharing(self, reader: Reader, path: str, shared: Example, key: str, value: Any) -> Example:
        if key in ("prose", "wrong"):
            for name in value if key == "prose" else (name for answers in value for name in answers):
                reader.known("prose" if key == "prose" else "given", name)
            return replace(shared, **{key: value})
        return replace(reader.example(path, Record(shared.line, {f"case.{key}": value})), language=None).over(
            shared
        )


def _is_task(fields: dict[str, Any]) -> bool:
    """Even one with a slip in it, so that the error is about the slip."""
    marks = fields.keys() & {"cases", "format", "workflow", "tools", "prose", "wrong"}
    return len(marks) >= 3 or ("cases" in marks and ("task" in fields or _is_list(fields["cases"], dict)))


def _is_list(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


_SHAPES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "task": (lambda value: type(value) in (str, int) and value != "", "the task's name"),
    "workflow": (lambda value: isinstance(value, str), "the name of an AgentWorkflow"),
    "domain": (lambda value: isinstance(value, str), "text"),
    "cases": (
        lambda value: bool(value) and (isinstance(value, str) or _is_list(value, dict)),
        "a list of maps, or the name of a file of examples",
    ),
    "tools": (
        lambda value: isinstance(value, dict) and all(key.startswith("/") for key in value),
        "a map from paths, such as /orders/7, to replies",
    ),
    "prose": (lambda value: _is_list(value, str), "a list of outputs"),
    "wrong": (lambda value: _is_list(value, dict), "a list of maps, from steps to wrong answers"),
}
