"""A failed run as a judge reads it, whichever system it came from."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from shunter.runtime.text import well_formed
from shunter.spec.formats.trajectory import Attribution, Citation

MIN_QUOTE, MAX_QUOTE = 3, 300
HELD_OUT_ONE_IN = 4


@dataclass(frozen=True)
class Entry:
    step: str
    agent: str
    text: str
    accountable: bool = True  # false for what is only context, such as the user's own words


@dataclass(frozen=True)
class Log:
    name: str
    task: str
    entries: tuple[Entry, ...]
    outcome: str = ""  # how it failed, with the right answer if that is known
    label: int | None = None  # the entry at fault, if that is known. No judge is shown it
    labelled_agent: str | None = None
    settled: Attribution | None = None  # the answer, where there is nothing to ask a judge

    @property
    def held_out(self) -> bool:
        """Whether it is kept from training. All runs of one task fall on the same side, for good."""
        task = " ".join(self.task.split()) or self.name
        return hashlib.sha256(well_formed(task).encode()).digest()[0] % HELD_OUT_ONE_IN == 0

    @cached_property
    def _first_lines(self) -> list[int]:
        return list(accumulate((entry.text.count("\n") + 1 for entry in self.entries), initial=1))

    def cite(self, index: int, quote: str) -> Citation | None:
        """The log's own words for a quote from that entry, or None if the entry does not hold it.

        Lines are counted from 1 through the entries' texts, one after another.
        """
        entry, quote = self.entries[index], quote.strip()[:MAX_QUOTE]
        for wanted in (quote, quote.strip("\"'“”`.… ")):
            if len(wanted) < min(MIN_QUOTE, len(entry.text.strip())) or not wanted:
                continue
            if found := re.search(r"\s+".join(map(re.escape, wanted.split())), entry.text):
                line = self._first_lines[index] + entry.text.count("\n", 0, found.start())
                return Citation(step=entry.step, quote=found[0], line=line)
        return None

    def cite_last_line(self, index: int) -> Citation | None:
        entry = self.entries[index]
        if not (text := entry.text.rstrip()):
            return None
        line = self._first_lines[index] + text.count("\n")
        return Citation(step=entry.step, quote=text.rpartition("\n")[2].strip()[:MAX_QUOTE], line=line)

    def index_of(self, step: str | None) -> int | None:
        return next((at for at, entry in enumerate(self.entries) if entry.step == step), None)
