"""jsonschema's validators, changed so that no value makes one slow. Verdicts and messages stay theirs.

Long lists and maps are first sifted in slices by jsonschema-rs, and only a slice that it refuses is walked.
Given a whole value, it would hold the interpreter throughout, and copy the value into each error.
"""

import json
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from importlib import import_module
from itertools import islice
from types import SimpleNamespace
from typing import Any

import jsonschema
from jsonschema import ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from referencing import Registry

from shunter.spec.graph.patterns import Matcher

LONG = 100  # items; jsonschema-rs takes about 10 MiB, so it is imported for the first value that has so many
MAX_ERRORS = 100  # of one list or map, among which the most telling is chosen

_SIFTED_DRAFTS = {
    jsonschema.Draft6Validator: "Draft6Validator",
    jsonschema.Draft7Validator: "Draft7Validator",
    jsonschema.Draft201909Validator: "Draft201909Validator",
    jsonschema.Draft202012Validator: "Draft202012Validator",
}
_DEFINITIONS = "$defs", "definitions"
# The libraries read these differently. jsonschema-rs calls back for the first, and is spared the rest.
_CALLED_BACK = "pattern", "multipleOf", "uniqueItems"
_NOT_SIFTED = {"patternProperties", "dependencies", "contentEncoding", "contentMediaType", "$schema"}
_NOT_SIFTED |= {"unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef"}
# These put the whole value in a message, even in a branch that does not decide.
_QUOTING = {"type", "enum", "anyOf", "oneOf", "not", "contains"}
_QUOTING |= {"minItems", "maxItems", "minProperties", "maxProperties"}

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Any, Any, Any], Errors]

_matcher: ContextVar[Matcher] = ContextVar("matcher")
_validator: ContextVar["Validator"] = ContextVar("validator")


def _search(pattern: str, text: str) -> bool:
    return (_matcher.get(None) or Matcher()).search(pattern, text)


# Four keywords search with `re`, and jsonschema has no setting for another engine.
for _module in ("_keywords", "_legacy_keywords", "_utils"):
    vars(import_module(f"jsonschema.{_module}"))["re"] = SimpleNamespace(search=_search)


class Validator:
    def __init__(self, dialect: Any, schema: dict[str, Any]) -> None:
        # A reference to a root that names its draft would lead back to the unchanged validator.
        self._root = {key: item for key, item in schema.items() if key != "$schema"}
        self._dialect = dialect
        self._walker = _changed(dialect)(self._root, registry=Registry())
        self._sieves: dict[int, Any] = {}

    def best_error(self, value: Any) -> ValidationError | None:
        """Raises Undecided."""
        matcher = Matcher()
        mine, its = _validator.set(self), _matcher.set(matcher)
        try:
            error: ValidationError | None = best_match(self._walker.iter_errors(value))
        finally:
            _validator.reset(mine)
            _matcher.reset(its)
        if matcher.undecided:  # jsonschema-rs takes a callback's exception for a mismatch
            raise matcher.undecided
        return error

    def suspects(self, schema: dict[str, Any], values: list[Any]) -> Iterator[int]:
        """The positions of the values that may not fit `schema`, which is a part of this one."""
        if id(schema) not in self._sieves:
            self._sieves[id(schema)] = self._sieve(schema)
        sieve, size = self._sieves[id(schema)], min(len(values) // LONG, 256)
        for start in range(0, len(values), size):
            part = values[start : start + size]
            try:
                fits = sieve and sieve.is_valid(part)
            except ValueError:  # not JSON, as with a lone surrogate
                fits = False
            if not fits:
                yield from range(start, start + len(part))

    def _sieve(self, schema: dict[str, Any]) -> Any:
        whole = {"items": schema} | {key: self._root[key] for key in _DEFINITIONS if key in self._root}
        rebased = any("$id" in node for node in maps_in(list(self._root.values())))
        if rebased or self._dialect not in _SIFTED_DRAFTS or not all(map(_can_be_sifted, maps_in(whole))):
            return None
        return _compiled_sieve(self._dialect, json.dumps(whole))


def maps_in(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from maps_in(item)


def _can_be_sifted(node: dict[str, Any]) -> bool:
    inside = tuple(f"#/{key}/" for key in _DEFINITIONS)
    return _NOT_SIFTED.isdisjoint(node) and ("$ref" not in node or str(node["$ref"]).startswith(inside))


@lru_cache(maxsize=128)
def _compiled_sieve(dialect: Any, schema: str) -> Any:
    import jsonschema_rs

    walker = _changed(dialect)({})

    def called_back(name: str) -> type:
        class Callback:
            def __init__(self, parent: Any, wanted: Any, path: Any) -> None:
                self._parent, self._wanted = parent, wanted

            def validate(self, value: Any) -> None:
                for error in walker.VALIDATORS[name](walker, self._wanted, value, self._parent):
                    raise error

        return Callback

    keywords = {name: called_back(name) for name in _CALLED_BACK}
    try:
        build = getattr(jsonschema_rs, _SIFTED_DRAFTS[dialect])
        return build(json.loads(schema), validate_formats=False, offline=True, keywords=keywords)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


@cache
def _changed(dialect: Any) -> Any:
    stock = dialect.VALIDATORS
    keywords = {name: _unquoting(stock[name]) for name in _QUOTING & stock.keys()}
    keywords["items"] = _sifting_items(stock["items"])
    keywords["additionalProperties"] = _sifting_properties(stock["additionalProperties"])
    extending: Any = extend
    return extending(dialect, keywords | {"uniqueItems": _unique_items})


def _sifting_items(stock: Keyword) -> Keyword:
    def items(walker: Any, wanted: Any, value: Any, schema: Any) -> Errors:
        if not _is_long(value, list, wanted) or "prefixItems" in schema:
            return stock(walker, wanted, value, schema)
        suspects = _validator.get().suspects(wanted, value)
        return islice((e for at in suspects for e in walker.descend(value[at], wanted, path=at)), MAX_ERRORS)

    return items


def _sifting_properties(stock: Keyword) -> Keyword:
    def properties(walker: Any, wanted: Any, value: Any, schema: Any) -> Errors:
        if not _is_long(value, dict, wanted):
            return stock(walker, wanted, value, schema)
        keys, values = list(value), list(value.values())
        suspects = ({keys[at]: values[at]} for at in _validator.get().suspects(wanted, values))
        return islice((e for one in suspects for e in stock(walker, wanted, one, schema)), MAX_ERRORS)

    return properties


def _is_long(value: Any, kind: Any, wanted: Any) -> bool:
    return isinstance(value, kind) and len(value) >= LONG and isinstance(wanted, dict)


class _List(list[Any]):
    def __repr__(self) -> str:
        return "a list"


class _Map(dict[str, Any]):
    def __repr__(self) -> str:
        return "a map"


def _unquoting(stock: Keyword) -> Keyword:
    def keyword(walker: Any, wanted: Any, value: Any, schema: Any) -> Errors:
        brief = _List(value) if type(value) is list else _Map(value) if type(value) is dict else value
        return stock(walker, wanted, brief, schema)

    return keyword


def _unique_items(walker: Any, wanted: bool, items: Any, schema: Any) -> Errors:
    """jsonschema would compare every pair of objects."""
    if (
        wanted
        and isinstance(items, list)
        and len({json.dumps(i, sort_keys=True) for i in items}) < len(items)
    ):
        yield ValidationError("has equal items")
