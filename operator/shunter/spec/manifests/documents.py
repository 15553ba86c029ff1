"""Text to plain documents that know their lines. Nothing here knows a kind.

Values are those that kubectl would send. Where it would silently drop or change what was written, the
document carries a fault, which matters only to a caller that wants that document.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import events

from shunter.runtime.text import well_formed
from shunter.spec.kinds.problems import FieldPath
from shunter.spec.manifests.findings import Finding, ManifestError
from shunter.spec.manifests.scalars import Scalar, as_key, is_rounded, resolve
from shunter.spec.manifests.syntax import ODD_SPACE, QUOTE_TEMPLATE, USE_PLAIN_SPACES, Malformed, parse_events

MAX_DEPTH = 100
# What the aliases of one file may expand to, counting a value as its characters plus `_VALUE_SIZE`.
MAX_ALIASED_SIZE = 16 * 2**20
_VALUE_SIZE = 16

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


@dataclass(frozen=True, slots=True)
class Node:
    """A value and where its parts are. A child's line is that of its key, or of the list item."""

    value: Any = field(repr=False)
    line: int
    children: dict[str | int, tuple[int, "Node"]] = field(default_factory=dict, repr=False)
    size: int = _VALUE_SIZE
    depth: int = 0

    def line_of(self, path: FieldPath) -> int:
        """The line of the deepest part of `path` that exists."""
        line, node = self.line, self
        for part in path:
            if part not in node.children:
                break
            line, node = node.children[part]
        return line


@dataclass(frozen=True)
class Document:
    root: Node
    faults: tuple[Finding, ...]


def read_documents(text: str, file: str, bare: Callable[[str], Scalar] = resolve) -> Iterator[Document]:
    """The documents that are not empty. Raises `ManifestError` on reaching text that cannot be parsed.

    `bare` gives unquoted scalars their meaning, for a file that kubectl will never read.
    """
    try:
        yield from _Composer(parse_events(text), file, bare).documents()
    except Malformed as error:
        raise ManifestError([Finding(file, error.line, str(error))]) from None


class _Composer:
    def __init__(self, stream: Iterator[events.Event], file: str, bare: Callable[[str], Scalar]) -> None:
        self._resolve = bare
        self._events = stream
        self._file = file
        self._anchors: dict[str, Node] = {}
        self._faults: list[Finding] = []
        self._aliased_size = 0

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                self._anchors, self._faults = {}, []
                root = self._node(event, depth=0, in_flow=False)
                if root.value is not None:
                    yield Document(root, tuple(self._faults))

    def _fault(self, line: int, message: str) -> None:
        self._faults.append(Finding(self._file, line, message))

    def _node(self, event: Any, depth: int, in_flow: bool) -> Node:
        line = event.start_mark.line + 1
        aliased = self._alias(event.anchor, line) if isinstance(event, events.AliasEvent) else None
        if depth + (aliased.depth if aliased else 0) > MAX_DEPTH:
            raise Malformed(line, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if aliased:
            return aliased
        if isinstance(event, events.ScalarEvent):
            node = Node(self._scalar(event, line, in_flow), line, size=_VALUE_SIZE + len(event.value))
        elif isinstance(event, events.SequenceStartEvent):
            children = self._items(depth + 1, event.flow_style)
            node = _collection([child.value for _, child in children.values()], line, children)
        else:
            children = self._entries(depth + 1, event.flow_style)
            node = _collection({key: child.value for key, (_, child) in children.items()}, line, children)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _alias(self, anchor: str, line: int) -> Node:
        if anchor not in self._anchors:
            raise Malformed(
                line, "this alias has no finished anchor above it in its document; quote a * that is text"
            )
        node = self._anchors[anchor]
        self._aliased_size += node.size
        if self._aliased_size > MAX_ALIASED_SIZE:
            raise Malformed(line, f"aliases expand to more than the limit of {MAX_ALIASED_SIZE // 2**20} MiB")
        return node

    def _scalar(self, event: events.ScalarEvent, line: int, in_flow: bool) -> Scalar:
        text: str = event.value
        if (whole := well_formed(text)) != text:
            self._fault(line, "a \\u escape here is half of a surrogate pair; write the character itself")
            return whole
        for_kubectl = self._resolve is resolve
        if in_flow and not event.style and "?" in text and for_kubectl:
            self._fault(line, "kubectl cannot read a bare ? between brackets; put the value in quotes")
        tag = event.tag and event.tag.removeprefix(_TAG)
        if tag == "str" or (not tag and event.style):
            return text
        value = self._resolve(text)
        if tag and type(value) not in _TAGGED_TYPES.get(tag, ()):
            self._fault(
                line, "YAML takes a bare ! for a tag, which is not supported; put the value in quotes"
            )
            return text
        if isinstance(value, float) and not math.isfinite(value):
            self._fault(line, "JSON has no infinity or NaN; write a number, or put the text in quotes")
            return text
        # kubectl rounds a long fraction such as a third, and nobody means otherwise.
        if isinstance(value, int | float) and is_rounded(text, value, places=15 if for_kubectl else None):
            self._fault(line, "this number has more digits than can be kept; shorten it, or put it in quotes")
            return text
        return value

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _items(self, depth: int, in_flow: bool) -> dict[str | int, tuple[int, Node]]:
        return {
            index: (event.start_mark.line + 1, self._node(event, depth, in_flow))
            for index, event in enumerate(self._until_end())
        }

    def _entries(self, depth: int, in_flow: bool) -> dict[str | int, tuple[int, Node]]:
        entries: dict[str | int, tuple[int, Node]] = {}
        written: dict[str | int, int] = {}
        for event in self._until_end():
            line = event.start_mark.line + 1
            key = self._node(event, depth, in_flow).value
            bare = isinstance(event, events.ScalarEvent) and not event.style
            if bare and ODD_SPACE.match(event.value):
                raise Malformed(line, USE_PLAIN_SPACES)
            value = self._node(next(self._events), depth, in_flow)
            if bare and key == "<<":
                merged = self._merged(value, line)
                for name in (name for name in written if name in merged):
                    self._fault(line, f'kubectl lets this merge override "{name}" above it; put << first')
                entries |= merged
            elif isinstance(key, dict):
                self._fault(line, QUOTE_TEMPLATE)
            elif key is None or isinstance(key, list):
                self._fault(line, "a key must be text; put it in quotes")
            elif (name := as_key(key)) in written:
                if depth == 1 and name in ("apiVersion", "kind"):
                    # Not a mere fault: what the document is, and so whether it is wanted, is in doubt.
                    raise Malformed(line, f'duplicate key "{name}"; is a --- line missing between objects?')
                self._fault(line, f'duplicate key "{name}"; it is also on line {written[name]}')
            else:
                written[name] = line
                entries[name] = (line, value)
        return entries

    def _merged(self, value: Node, line: int) -> dict[str | int, tuple[int, Node]]:
        sources = [node for _, node in value.children.values()] if isinstance(value.value, list) else [value]
        if not all(isinstance(source.value, dict) for source in sources):
            self._fault(line, "<< merges a map or a list of maps, as in <<: *name")
            return {}
        return {key: child for source in reversed(sources) for key, child in source.children.items()}


def _collection(value: Any, line: int, children: dict[str | int, tuple[int, Node]]) -> Node:
    size = _VALUE_SIZE + sum(len(str(key)) + child.size for key, (_, child) in children.items())
    depth = 1 + max((child.depth for _, child in children.values()), default=-1)
    return Node(value, line, children, size, depth)
