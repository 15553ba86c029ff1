"""Pure: the last few plans of one workflow. Only what its status lists is believed of the ConfigMap."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shunter.runtime.kube.client import Object
from shunter.spec.formats.bundle import MAX_BYTES, BundleError, Release
from shunter.spec.formats.history import packed, unpacked
from shunter.spec.kinds.workflow import KEPT_PLANS


@dataclass
class History:
    entries: list[Object] = field(default_factory=list)  # as the status lists them, latest first
    texts: dict[str, str] = field(default_factory=dict)  # packed, by revision

    @classmethod
    def restored(cls, entries: list[Object], stored: Mapping[str, str]) -> "History":
        kept = [entry for entry in entries if entry["revision"] in stored]
        return cls(kept, {entry["revision"]: stored[entry["revision"]] for entry in kept})

    def find(self, revision: str) -> tuple[Release, int] | None:
        """With the generation that it was made from."""
        entry = next((entry for entry in self.entries if entry["revision"] == revision), None)
        try:
            return (unpacked(revision, self.texts[revision]), entry["generation"]) if entry else None
        except BundleError:
            return None

    def add(self, release: Release, generation: int, now: str, pinned: str | None) -> None:
        """The oldest go until the rest fit in a ConfigMap. The pinned one never does."""
        entry = {"revision": release.revision, "generation": generation, "replacedAt": now}
        entries = [entry, *(other for other in self.entries if other["revision"] != release.revision)]
        texts = self.texts | {release.revision: packed(release)}
        kept: dict[str, str] = {}
        room = MAX_BYTES
        for revision in sorted((entry["revision"] for entry in entries), key=lambda one: one != pinned):
            if len(kept) < KEPT_PLANS and len(texts[revision]) <= room:
                kept[revision], room = texts[revision], room - len(texts[revision])
        self.entries, self.texts = [entry for entry in entries if entry["revision"] in kept], kept
