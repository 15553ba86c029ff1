"""Values to YAML that kubectl reads as they are meant, and edits to YAML that somebody wrote.

An edited document keeps its comments and quoting, and is read back to prove that it means what it should. If
it does not, it is written afresh from its values.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from shunter.runtime.printing import printable
from shunter.spec.manifests.documents import read_documents
from shunter.spec.manifests.findings import ManifestError
from shunter.spec.manifests.scalars import resolve

# YAML allows this marker nowhere but at the start of a document, not even inside a scalar.
DOCUMENT_START = re.compile(r"^---(?=\s|\Z)", re.MULTILINE)

_MAX_COMPARED = 5000  # lines


def as_yaml(documents: Iterable[Any], comments: Iterable[str] = ()) -> str:
    """Block style, with a value to a line, so that the next version makes a readable diff."""
    head = [f"# {printable(' '.join(comment.split()))}\n" for comment in comments]
    return "".join([*head, *("---\n" + afresh(value, indent_lists=True) for value in documents)])


def afresh(value: Any, *, indent_lists: bool = False) -> str:
    return _dump(_yaml(indent_lists=indent_lists), quoted(value))


def edited_text(text: str, wanted: Any, edit: Callable[[Any], Any]) -> str:
    """`text` is what follows a `---`. `edit` takes its tree, and returns one that means `wanted`."""
    indent_lists = _indents_lists(text)
    if not text.lstrip().startswith("{"):
        try:
            yaml = _yaml(indent_lists=indent_lists)
            before, after = (
                "\n" + _dump(yaml, tree).lstrip("\n") for tree in (yaml.load(text), edit(yaml.load(text)))
            )
            for version in (_as_written(text, before, after), after):
                if _means(version, wanted):
                    return version
        except (YAMLError, ValueError):
            pass
    return "\n" + afresh(wanted, indent_lists=indent_lists)


def quoted(value: Any) -> Any:
    """Quotes text that kubectl would take for something else, such as a Secret named `no`."""
    if isinstance(value, dict):
        return {quoted(key): quoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [quoted(item) for item in value]
    if isinstance(value, str) and not (isinstance(resolve(value), str) and value.isprintable()):
        return DoubleQuotedScalarString(value)
    return value


def _means(text: str, wanted: Any) -> bool:
    try:
        return [(again.root.value, again.faults) for again in read_documents(text, "")] == [(wanted, ())]
    except ManifestError:
        return False


def _as_written(text: str, before: str, after: str) -> str:
    """`after`, with the author's own lines wherever a dump respaces or refolds what the edit leaves alone."""
    own, plain, edited = (version.splitlines(keepends=True) for version in (text, before, after))
    if len(plain) > _MAX_COMPARED:
        return after
    edits = list(_changes(plain, edited))
    restored = [
        (start, end, lines)
        for start, end, lines in _changes(plain, own)
        if not any(start < their_end and their_start < end for their_start, their_end, _ in edits)
    ]
    for start, end, lines in sorted([*edits, *restored], reverse=True):
        plain[start:end] = lines
    return "".join(plain)


def _changes(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, list[str]]]:
    for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if kind == "replace" and end - start == last - first:
            yield from ((start + at, start + at + 1, [new[first + at]]) for at in range(end - start))
        elif kind != "equal":
            yield start, end, list(new[first:last])


def _indents_lists(text: str) -> bool:
    found = re.search(r"^( *)[\w-]+: *\n(?: *#.*\n)*+( *)- ", text, re.MULTILINE)
    return found is not None and len(found[2]) > len(found[1])


def _yaml(*, indent_lists: bool) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 2**20
    if indent_lists:
        yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _dump(yaml: YAML, value: Any) -> str:
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue()
