"""Templates and expressions. Only a spec's own text is ever evaluated: inputs and outputs are data."""

import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeVar

import minijinja

from shunter.spec.graph import scan
from shunter.spec.graph.filters import FILTERS, regex
from shunter.spec.graph.values import (
    TemplateError,
    Use,
    as_data,
    as_text,
    is_integer,
    is_number,
    map_without,
    prepared,
    to_json,
)
from shunter.spec.kinds.problems import suggestion

__all__ = [
    "Reference",
    "Scope",
    "Template",
    "TemplateError",
    "as_data",
    "as_text",
    "evaluate",
    "templates_in",
]

FUEL = 1_000_000

_BUILT_IN = {"range", "dict", "namespace", "loop", "run"}
_RUN_FIELDS = ("startedAt", "startedAtSeconds")
_RUN_FIELD = re.compile(r"(?<![\w.])run\s*\.\s*(\w+)")
_LITERAL_PATTERN = re.compile(r'\|\s*regex_\w+\s*\(\s*("+)\s*[,)]')  # in code, whose strings are blanked
_FILTER_OR_TEST = re.compile(r"(\||\bis\s++(?:not\s++)?)\s*([A-Za-z_]\w*)")
_MUTATOR = re.compile(
    r"\.\s*(append|extend|insert|remove|pop|popitem|clear|update|setdefault|sort|reverse)\s*\("
)

_METHODS = "|".join(name for name in dir(dict) if not name.startswith("_"))
_METHOD_AS_FIELD = re.compile(rf"""(?:\.\s*|\[\s*['"])({_METHODS})\b(?!\s*\()""")

_PATH = re.compile(r"\{\{\s*(\w+(?:\.[A-Za-z_]\w*)*)\s*\}\}")
_ORDERS = re.compile(r"[<>]|\b(sort|dictsort|min|max|[lg][te]|lessthan|greaterthan)\b")
_INT_FILTER = re.compile(r"\|\s*int\b")
_CLAMPED = str(2**127)[:-1]  # `int` clamps a larger number of either sign to one that begins so
# A method of a list or a map is Python's, and so are its errors.
_FAILURES = minijinja.TemplateError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError
_PLAIN = dict, list, str, int, float, bool, type(None)

Escape = Callable[[Any], str]
T = TypeVar("T")


@cache
def _today() -> float:
    """The start of a run that is only measured. It must stand still, or no answer could be used twice."""
    return time.time() // 86_400 * 86_400


@dataclass
class Scope:
    """What templates of one run can see. `steps` maps a name to `{"output": value}`."""

    inputs: Mapping[str, Any]
    steps: dict[str, dict[str, Any]] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)
    local: Mapping[str, Any] = field(default_factory=dict)  # names that only some fields have
    started_at: float = field(default_factory=_today)  # of the run
    # By name, each value as MiniJinja was given it, so that a loop's items do not prepare it again.
    _given: dict[str, dict[Any, tuple[Any, Any]]] = field(
        default_factory=lambda: {"inputs": {}, "steps": {}}, repr=False, compare=False
    )

    def plus(self, **names: Any) -> "Scope":
        given = {**self._given, **{name: dict[Any, tuple[Any, Any]]() for name in names}}
        return Scope(self.inputs, self.steps, self.skipped, {**self.local, **names}, self.started_at, given)

    def renamed(self, aliases: Mapping[str, str]) -> "Scope":
        """Just those steps, each under the name that stands for it."""
        steps = {name: self.steps[actual] for name, actual in aliases.items() if actual in self.steps}
        skipped = {name for name, actual in aliases.items() if actual in self.skipped}
        return Scope(self.inputs, steps, skipped, self.local, self.started_at, self._given)

    @property
    def run(self) -> dict[str, Any]:
        seconds = int(round(self.started_at, 6))  # as a trajectory has it
        text = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
        return dict(zip(_RUN_FIELDS, (text, seconds), strict=True))

    def prepared(self, name: str, part: str, value: Any, use: Use) -> Any:
        if isinstance(value, str):
            return value
        given = self._given.setdefault(name, {})
        if (known := given.get((part, use))) is None or known[0] is not value:
            known = given[part, use] = value, prepared(value, use)
        return known[1]


def _environment(escape: Escape | None = None) -> minijinja.Environment:
    return _environment_of(threading.get_ident(), escape)


@lru_cache(maxsize=64)
def _environment_of(thread: int, escape: Escape | None) -> minijinja.Environment:
    """One for each thread, since an environment is locked while it renders."""
    return minijinja.Environment(
        undefined_behavior="strict",
        fuel=FUEL,
        keep_trailing_newline=True,
        finalizer=escape or as_text,
        filters={"tojson": to_json, **FILTERS},
        tests={"number": is_number, "integer": is_integer, "int": is_integer},
    )


class Template:
    """One string of a spec. Building it checks it; `steps` and `inputs` name what it reads."""

    def __init__(self, source: str, local: Collection[str] = ()) -> None:
        self.source = source
        self.constant = not re.search(r"\{[{%#]", source)
        try:
            names = set() if self.constant else _environment().undeclared_variables_in_str(source)
        except minijinja.TemplateError as error:
            raise TemplateError(f"does not parse: {error.detail or error.kind}") from None
        code = scan.code_only(source)
        _check_names(names - set(local), code, local)
        _check_patterns(source, code)
        self.reads_run = "run" in names
        for name in _RUN_FIELD.findall(code) if self.reads_run else ():
            if name not in _RUN_FIELDS:
                raise TemplateError(f"reads run.{name}; a run has only {' and '.join(_RUN_FIELDS)}")
        self.reads = tuple(scan.reads(source, code))
        for read in self.reads:
            _check_read(read.path)
        self.steps = _named(self.reads, "steps")
        self.inputs = _named(self.reads, "inputs")
        guarded = {read.path[1:] for read in self.reads if read.path[0] == "inputs" and read.guarded}
        self.required_inputs = tuple(name for name in self.inputs if (name,) not in guarded)
        self._use = Use(frozenset(_METHOD_AS_FIELD.findall(source)), bool(_ORDERS.search(code)))
        self.code = code
        self._sole = _is_one_expression(source)
        self._path = path[1].split(".") if (path := _PATH.fullmatch(source)) else None
        self._local = frozenset(re.findall(r"\w+", code))
        self._map = map_without(self._use.fields)
        self._all_inputs = any(read.path == ("inputs",) for read in self.reads)
        self._clamps = bool(_INT_FILTER.search(code))

    @classmethod
    def expression(cls, source: str, local: Collection[str] = ()) -> "Template":
        """An expression, with or without the braces."""
        template = cls(source.strip() if source.lstrip().startswith("{{") else f"{{{{ {source} }}}}", local)
        if not template._sole:
            raise TemplateError("must be a single expression")
        return template

    def text(self, scope: Scope, escape: Escape | None = None) -> str:
        """The rendered text. `escape` turns inserted values, never the spec's own words, into text."""
        if self.constant:
            return self.source
        try:
            return self._exact(_environment(escape).render_str(self._for(scope), **self._names(scope)))
        except _FAILURES as error:
            raise _failure(error) from None

    def value(self, scope: Scope) -> Any:
        """The value of a template that is exactly one expression; else its text."""
        if not self._sole:
            return self.text(scope)
        if self._path and scope.skipped.isdisjoint(self.steps):
            found = _at(self._path, {"inputs": scope.inputs, "steps": scope.steps, **scope.local})
            if type(found) in _PLAIN:  # shared, not copied: nothing changes a value
                return found
        code = re.sub(r"^\{\{[-+]?|[-+]?\}\}$", "", self._for(scope)).strip()
        evaluate, names = _environment().eval_expr, self._names(scope)
        try:
            value = evaluate(code, **names)
            # Even strict mode turns a missing field into none when it is the whole expression.
            if value is None and not evaluate(f"({code}) is defined", **names):
                raise TemplateError(f"reads {code}, which is not there")
        except _FAILURES as error:
            raise _failure(error) from None
        return self._exact(as_data(value))

    def _exact(self, result: T) -> T:
        if self._clamps and _CLAMPED in as_text(result):
            raise TemplateError("gives `int` a number of more than 38 digits, which it cannot hold")
        return result

    def _names(self, scope: Scope) -> dict[str, Any]:
        """Only what the template mentions."""
        use, ready = self._use, scope.prepared
        names = {name: ready(name, "", scope.local[name], use) for name in self._local if name in scope.local}
        if self.reads_run:
            names["run"] = scope.run
        if self._all_inputs:
            names["inputs"] = ready("inputs", "", scope.inputs, use)
        elif self.inputs:
            inputs = names["inputs"] = self._map()
            for name in self.inputs:
                if name in scope.inputs:
                    inputs[name] = ready("inputs", name, scope.inputs[name], use)
        if self.steps:
            steps = names["steps"] = self._map()
            for name in self.steps:
                if name in scope.steps:
                    steps[name] = {"output": ready("steps", name, scope.steps[name]["output"], use)}
        return names

    def _for(self, scope: Scope) -> str:
        """The source with `none` in place of each read of a skipped step, however deep it reaches."""
        if scope.skipped.isdisjoint(self.steps):
            return self.source
        parts, position = [], 0
        for read in self.reads:
            if read.start >= position and read.path[0] == "steps" and read.path[1] in scope.skipped:
                parts += [
                    self.source[position : read.start],
                    "(dict().nothing)" if read.defaulted else "none",
                ]
                position = read.end
        return "".join(parts) + self.source[position:]


def _at(path: list[str], value: Any) -> Any:
    """`...` if there is nothing."""
    for name in path:
        value = value.get(name, ...) if isinstance(value, dict) else ...
    return value


class Reference(Template):
    """The whole output of one step, whatever its name."""

    def __init__(self, step: str) -> None:
        super().__init__("")
        self.steps = (step,)

    def value(self, scope: Scope) -> Any:
        return scope.steps[self.steps[0]]["output"]


def _named(reads: tuple[scan.Read, ...], root: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(read.path[1] for read in reads if read.path[0] == root and read.path[1:]))


def _is_one_expression(source: str) -> bool:
    return source.startswith("{{") and list(scan.tags(source)) == [(2, len(source) - 2)]


def _check_names(names: set[str], code: str, local: Collection[str]) -> None:
    for name in sorted(names - _BUILT_IN - {"inputs", "steps"}):
        hint = (
            suggestion(name, ["inputs", "steps", *local]) or f"; write inputs.{name} or steps.{name}.output"
        )
        raise TemplateError(f'uses the unknown name "{name}"{hint}')
    for operator, name in _FILTER_OR_TEST.findall(code):
        kind = "filter" if operator == "|" else "test"
        if not _environment().eval_expr(f"name is {kind}", name=name):
            raise TemplateError(f'uses the unknown {kind} "{name}"')
    if mutator := _MUTATOR.search(code):
        raise TemplateError(f"calls .{mutator[1]}(), which would change a value that other steps share")
    if keyword := re.search(r";[-+]?\s*(include|import|extends|from)\b", code):
        raise TemplateError(f"uses {keyword[1]}, but there are no other templates to load")


def _check_patterns(source: str, code: str) -> None:
    for found in _LITERAL_PATTERN.finditer(code):
        try:
            regex(_environment().eval_expr(source[found.start(1) : found.end(1)]))
        except ValueError as error:
            raise TemplateError(f"cannot be used: {error}") from None


def _check_read(path: tuple[str, ...]) -> None:
    if path[0] != "steps":
        return
    if len(path) == 1:
        raise TemplateError("reads steps as a whole or by subscript; name the step, as in steps.NAME.output")
    if path[2:3] != ("output",):
        raise TemplateError(f"reads {'.'.join(path[:3])}; a step's result is steps.{path[1]}.output")


def _failure(error: Exception) -> TemplateError:
    if not isinstance(error, minijinja.TemplateError):
        return TemplateError(f"cannot be evaluated: {str(error)[:200]}")
    if error.kind == "OutOfFuel":
        return TemplateError(f"takes more than {FUEL:,} operations to render")
    return TemplateError(f"cannot be evaluated: {error.detail or error.message}")


def templates_in(tree: Any) -> Iterator[Template]:
    """The templates in a list or map whose strings have been replaced by templates."""
    if isinstance(tree, Template):
        yield tree
    elif isinstance(tree, dict | list):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from templates_in(item)


def evaluate(tree: Any, scope: Scope) -> Any:
    if isinstance(tree, Template):
        return tree.value(scope)
    if isinstance(tree, dict):
        return {key: evaluate(item, scope) for key, item in tree.items()}
    if isinstance(tree, list):
        return [evaluate(item, scope) for item in tree]
    return tree
