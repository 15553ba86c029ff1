"""Writing sidecars into YAML text. A document with no edit is copied as written."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml.comments import CommentedSeq

from shunter.controller.injector.sidecar import Sidecar
from shunter.spec.kinds.problems import FieldPath
from shunter.spec.manifests.documents import Document
from shunter.spec.manifests.writing import DOCUMENT_START, afresh, edited_text, quoted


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
    for index, part in enumerate(DOCUMENT_START.split(text.removesuffix("\n") + "\n")):
        lines = range(first_line, first_line + part.count("\n"))
        first_line = lines.stop
        inside = [(document, edits) for document, edits in documents if document.root.line in lines]
        part = f"\n{part}" if index == 0 else part
        if not inside:
            pieces += [f"{line}\n" for line in part.split("\n") if line.startswith("#")]
        elif len(inside) > 1:
            pieces += ["---\n" + afresh(edited(document.root.value, edits)) for document, edits in inside]
        else:
            pieces.append("---" + _document(part, *inside[0]))
    return "".join(pieces)


def _document(text: str, document: Document, edits: Sequence[Edit]) -> str:
    wanted = edited(document.root.value, edits)
    if wanted == document.root.value:
        return text
    return edited_text(text, wanted, lambda tree: _apply(tree, edits, quoted))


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
