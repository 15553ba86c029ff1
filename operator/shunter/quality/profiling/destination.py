"""The file that `shunter profile` is to replace. A slip must not overwrite what it took hours to measure."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shunter.runtime.errors import FatalError
from shunter.spec.manifests.documents import read_documents
from shunter.spec.manifests.sources import read_text


@dataclass(frozen=True)
class Destination:
    path: Path
    held: list[dict[str, Any]]  # its Profiles, which need not be valid

    @classmethod
    def of(cls, path: Path) -> "Destination":
        """Call it before any call is paid for."""
        if not path.parent.is_dir():
            raise FatalError(f"{path}: there is no folder {path.parent}")
        documents = read_documents(read_text(str(path)), str(path)) if path.is_file() else ()
        held = [document.root.value for document in documents]
        if any(not isinstance(value, dict) or value.get("kind") != "Profile" for value in held):
            raise FatalError(f"{path}: it holds more than Profiles, and would be overwritten; name another")
        return cls(path, held)

    def require_no_other_workflow(self, measured: Collection[str]) -> None:
        for row in _rows(self.held, "steps"):
            if isinstance(name := row.get("workflow"), str) and name not in measured:
                raise FatalError(
                    f'{self.path}: it holds figures for "{name}", which would be lost; name another file'
                )

    def holds_more_than(self, profiles: Iterable[dict[str, Any]]) -> bool:
        return _samples(self.held) > _samples(profiles)


def _samples(profiles: Iterable[dict[str, Any]]) -> int:
    return sum(count for row in _rows(profiles, "skills") if isinstance(count := row.get("samples"), int))


def _rows(profiles: Iterable[dict[str, Any]], section: str) -> Iterator[dict[str, Any]]:
    for profile in profiles:
        if isinstance(spec := profile.get("spec"), dict) and isinstance(rows := spec.get(section), list):
            yield from (row for row in rows if isinstance(row, dict))
