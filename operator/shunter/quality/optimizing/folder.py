"""Where in the output folder each proposed manifest goes, so that no object is there twice and none is lost.

An object that the folder holds is edited where it is. One that the user keeps elsewhere is edited in a copy
of its file, which has Shunter's objects and nothing else. A new one gets a file of its own.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from shunter.spec.kinds.base import API_VERSION
from shunter.spec.manifests.documents import read_documents
from shunter.spec.manifests.findings import ManifestError
from shunter.spec.manifests.reader import Manifests
from shunter.spec.manifests.sources import SUFFIXES, files_of, read_text
from shunter.spec.manifests.writing import DOCUMENT_START, as_yaml, edited_text, quoted

Json = dict[str, Any]
Identity = tuple[str, str, str]


class Folder:
    def __init__(self, path: Path, source: Manifests, earlier: Mapping[str, str]) -> None:
        self._path, self.files = path, dict(earlier)
        self._origins = {
            (one.kind, one.namespace, one.name): source.file_of(one)
            for one in (*source.workflows, *source.profiles)
        }
        self._texts, self._holders = dict[str, str](), dict[Identity, str]()
        for name, text in (*_texts_in(path), *earlier.items()):
            with suppress(ManifestError):
                self._hold(name, text)

    def put(self, manifest: Json) -> None:
        identity = _identity(manifest)
        name, origin = self._holders.get(identity), self._origins.get(identity)
        if origin is not None and not (origin.lower().endswith(SUFFIXES) and Path(origin).is_file()):
            origin = None  # such as standard input
        if name is not None and (name in self.files or origin is None or self._is(name, origin)):
            text = self._texts[name]
        elif origin is not None:
            # An earlier proposal's copy is made again, unless something has been added to it.
            copy = self._copy(origin, name)
            is_lost = name is not None and not {*_identities(self._texts[name])} <= {*_identities(copy)}
            text = self._texts[name] if name and is_lost else copy
            name = name or self._free(Path(origin).stem, Path(origin).suffix)
        else:
            name = self._free(identity[2], ".yaml")
            text = as_yaml([manifest], ["Proposed by `shunter optimize`."])
        self.files[name] = text = _with(text, manifest, as_json=name.lower().endswith(".json"))
        self._hold(name, text)

    def _hold(self, name: str, text: str) -> None:
        self._holders |= dict.fromkeys(_identities(text), name)
        self._texts[name] = text

    def _is(self, name: str, file: str) -> bool:
        return (self._path / name).resolve() == Path(file).resolve()

    def _free(self, stem: str, suffix: str) -> str:
        stem = stem.lstrip(".")[:240]
        names = (f"{stem}{'' if number == 1 else f'-{number}'}{suffix}" for number in count(1))
        return next(one for one in names if one not in self._texts and not os.path.lexists(self._path / one))

    def _copy(self, file: str, into: str | None) -> str:
        def is_kept(value: Any) -> bool:
            is_ours = isinstance(value, dict) and value.get("apiVersion") == API_VERSION
            return is_ours and self._holders.get(_identity(value), into) == into

        parts, is_whole = [], True
        for start, text, values in _parts(read_text(file)):
            objects = [one for value in values for one in _objects(value)]
            if all(map(is_kept, objects)):
                parts.append(start + text)
            else:
                parts.append(as_yaml(filter(is_kept, objects)))
                is_whole = False
        remark = f"Part of {Path(file).name}. Keep that file's other objects when you take this in."
        return as_yaml((), () if is_whole else [remark]) + "".join(parts)


def _texts_in(folder: Path) -> Iterator[tuple[str, str]]:
    """A file that cannot be read holds no manifest, and is left alone."""
    with suppress(ManifestError):
        for file in files_of(str(folder)) if folder.is_dir() else ():
            with suppress(ManifestError):
                yield str(Path(file).relative_to(folder)), read_text(file)


def _parts(text: str) -> Iterator[tuple[str, str, list[Any]]]:
    """Each `---`, the text up to the next, and its values. Only JSON has several."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    documents, line = list(read_documents(text, "")), 1
    for at, part in enumerate(DOCUMENT_START.split(text.removesuffix("\n") + "\n")):
        lines = range(line, line := line + part.count("\n"))
        yield "---" if at else "", part, [one.root.value for one in documents if one.root.line in lines]


def _objects(value: Any) -> Iterator[Any]:
    if (
        isinstance(value, dict)
        and str(value.get("kind")).endswith("List")
        and isinstance(value.get("items"), list)
    ):
        for item in value["items"]:
            yield from _objects(item)
    else:
        yield value


def _identity(value: Any) -> Identity:
    metadata = value.get("metadata") if isinstance(value, dict) else None
    if not isinstance(metadata, dict):
        return "", "", ""
    return str(value.get("kind")), str(metadata.get("namespace") or "default"), str(metadata.get("name"))


def _identities(text: str) -> list[Identity]:
    return [_identity(one) for document in read_documents(text, "") for one in _objects(document.root.value)]


def _with(text: str, manifest: Json, *, as_json: bool) -> str:
    """The text with `manifest` in place of the object of its name. Other documents stay as they are."""
    parts, everything = [], []
    for start, part, values in _parts(text):
        wanted = json.loads(json.dumps(values))
        for one in (
            one for value in wanted for one in _objects(value) if _identity(one) == _identity(manifest)
        ):
            one.clear()
            one.update(manifest)
        everything += wanted
        if wanted == values:
            parts.append(start + part)
        elif len(wanted) > 1:
            parts.append(as_yaml(wanted))
        else:
            edit = partial(_brought, old=values[0], new=wanted[0])
            again = edited_text(part if start else f"\n{part}", wanted[0], edit)
            parts.append(start + again if start else again[1:])
    if as_json:
        return "".join(json.dumps(one, indent=2, ensure_ascii=False) + "\n" for one in everything)
    return "".join(parts).replace("\n", "\r\n" if "\r\n" in text else "\n")


def _brought(tree: Any, old: Any, new: Any) -> Any:
    """Changes in a document's tree only what differs between its value and the one that is wanted."""
    if old == new:
        return tree
    if isinstance(old, dict) and isinstance(new, dict) and old and old.keys() <= new.keys() & tree.keys():
        for key in new:
            if key not in old:
                # Comments and blank lines that follow a map belong to its last entry, so that stays last.
                tree.insert(len(tree) - 1, key, quoted(new[key]))
            elif old[key] != new[key]:
                tree[key] = _brought(tree[key], old[key], new[key])
        return tree
    if isinstance(old, list) and isinstance(new, list) and 0 < len(old) <= len(new):
        for at, item in enumerate(old):
            if item != new[at]:
                tree[at] = _brought(tree[at], item, new[at])
        tree.extend(quoted(new[len(old) :]))
        return tree
    return quoted(new)
