"""What is stored of a request, so that any router can run it."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from shunter.engine.language import RequestLanguage
from shunter.engine.run import RunRequest
from shunter.spec import data

FORMAT = 1  # of the request, and of its run's journal

# How the caller wants its answer, which is no part of the run.
_OF_THE_CALL = frozenset({"dry_run", "stream", "background", "recall", "checked"})


class UnknownFormat(Exception):
    """A later release began the run."""


@dataclass(frozen=True)
class StoredRequest:
    asked: RunRequest  # checked, and with its language settled
    started_at: float
    caller: str = ""  # whose costs they are

    def dumps(self) -> str:
        asked = {
            f.name: getattr(self.asked, f.name) for f in fields(RunRequest) if f.name not in _OF_THE_CALL
        }
        asked["settled_language"] = self.asked.settled_language and asdict(self.asked.settled_language)
        asked = {name: value for name, value in asked.items() if value is not None}
        whole = {"format": FORMAT, "asked": asked, "startedAt": self.started_at, "caller": self.caller}
        return data.dumps(whole).decode()

    @classmethod
    async def loads(cls, text: str) -> "StoredRequest":
        whole = await data.parsed_own(text.encode())
        if whole["format"] != FORMAT or whole["asked"].keys() - {f.name for f in fields(RunRequest)}:
            raise UnknownFormat
        language = RequestLanguage(**whole["asked"]["settled_language"])
        asked = replace(RunRequest(**whole["asked"]), settled_language=language, checked=True)
        return cls(asked, whole["startedAt"], whole["caller"])


def digest_of(body: dict[str, Any]) -> str:
    """Neither the order of a body's keys nor the way that it wants its answer makes it another request."""
    said = {name: value for name, value in body.items() if name not in ("stream", "background")}
    return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()
