"""Writing sidecars into YAML text.

A document with no edit is copied as written. An edited one keeps its comments and quoting, and is read
back to prove that it means what it should; if it does not, it is written afresh from its values.
"""

import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from shunter.controller.injector.sidecar import Sidecar
from shunter.spec.kinds.problems import FieldPath
from shunter.spec.manifests.documents import Document, read_documents
from shunter.spec.manifests.findings import ManifestError
from shunter.spec.manifests.scalars import resolve

# YAML allows this marker nowhere but at the start of a document, not even inside a scalar.
_DOCUMENT_START = re.compile(r"^---(?=\s|\Z)", re.MULTILINE)


@dataclass(frozen=True)
class Edit:
    """`pod_spec` is a path from the root of the document."""

    pod_spec: FieldPath
    sidecar: Sidecar


def edited(value: Any, edits: Sequence[Edit]) -> Any:
    """A copy of a document's value, with its sidecars."""
    # Unlike `deepcopy`, this parts what YAML aliases share, so that an edit lands in one place only.
    return _apply(json.loads(json.dumps(value)), edits, lambda plain: plain)


def rewrite(text: str, documents: Sequence[tuple[Document, Sequence[Edit]]]) -> str:
    """`text` with its edits, and with a `---` before each document so that files can be joined."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    pieces = []
    first_line = 1
    for index, part in enumerate(_DOCUMENT_START.split(text.removesuffix("\n") + "\n")):
        lines = range(first_line, first_line + part.count("\n"))
        first_line = lines.stop
        inside = [(document, edits) for document, edits in documents if document.root.line in lines]
        part = f"\n{part}" if index == 0 else part
        if not inside:
            pieces += [f"{line}\n" for line in part.split("\n") if line.startswith("#")]
        elif len(inside) > 1:
            pieces += ["---\n" + _afresh(edited(document.root.value, edits)) for document, edits in inside]
        else:
            pieces.append("---" + _document(part, *inside[0]))
    return "".join(pieces)


def _document(text: str, document: Document, edits: Sequence[Edit]) -> str:
    wanted = edited(document.root.value, edits)
    if wanted == document.root.value:
        return text
    if not text.lstrip().startswith("{"):
        try:
            yaml = _yaml(indent_lists=_indents_lists(text))
            rewritten = "\n" + _dump(yaml, _apply(yaml.load(text), edits, _quoted)).lstrip("\n")
            if [again.root.value for again in read_documents(rewritten, "")] == [wanted]:
                return rewritten
        except (YAMLError, ManifestError, ValueError):
            pass
    return "\n" + _afresh(wanted)


def _apply(root: Any, edits: Sequence[Edit], convert: Callable[[Any], Any]) -> Any:
    for edit in edits:
        spec = root
        for key in edit.pod_spec:
            spec = spec[key]
        for key in ("initContainers", "volumes"):
            if not spec.get(key):
                spec[key] = []
            elif isinstance(spec[key], CommentedSeq):
                spec[key].fa.set_block_style()
        sidecar = Sidecar(convert(edit.sidecar.container), convert(edit.sidecar.volumes))
        sidecar.add_to(spec["initContainers"], spec["volumes"])
    return root


def _quoted(value: Any) -> Any:
    """Quotes text that kubectl would take for something else, such as a Secret named `no`."""
    if isinstance(value, dict):
        return {_quoted(key): _quoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_quoted(item) for item in value]
    if isinstance(value, str) and not isinstance(resolve(value), str):
        return DoubleQuotedScalarString(value)
    return value


def _afresh(value: Any) -> str:
    return _dump(_yaml(indent_lists=False), _quoted(value))


def _indents_lists(text: str) -> bool:
    found = re.search(r"^( *)[\w-]+: *\n( *)- ", text, re.MULTILINE)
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
