"""What this router has counted of each promise, and its own verdicts while no controller gives any."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from shunter.engine.loaded import LoadedWorkflow
from shunter.engine.record import Status, StepRecord
from shunter.load.verdicts import Statuses, carried_over, counted, describe, to_roll_back, untested
from shunter.spec.formats.delivery import config_map_name
from shunter.spec.formats.promises import MAX_COUNTS, PromiseCounts
from shunter.spec.kinds.audit import PromiseStatus

PROMISES_FOLDER = "promises"  # under a router's state, with a file for each workflow
SAVE_SECONDS = 60.0  # between saves of counts; a verdict is saved at once

_SIDES = {"planned": "canary", "shadow": "control"}
_STATUSES = TypeAdapter(list[PromiseStatus])

log = logging.getLogger(__name__)


class _Sums:
    """Counts by workflow, step and terms, until they are taken."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, str, str], defaultdict[str, float]] = {}

    def add(self, key: tuple[str, str, str], amounts: dict[str, float]) -> None:
        if key in self._sums or len(self._sums) < MAX_COUNTS:
            sums = self._sums.setdefault(key, defaultdict(int))
            for name, amount in amounts.items():
                sums[name] += amount

    def take(self) -> Iterator[PromiseCounts]:
        taken, self._sums = self._sums, {}
        for (workflow, step, terms), sums in taken.items():
            fields: dict[str, Any] = {"workflow": workflow, "step": step, "terms": terms}
            for path, amount in sums.items():
                side, _, name = path.rpartition(".")
                (fields.setdefault(side, {}) if side else fields)[name] = amount
            yield PromiseCounts.model_validate(fields)


class Promises:
    def __init__(self, folder: Path | None = None) -> None:
        """With no `folder`, a verdict lasts as long as the process."""
        self.statuses: dict[str, Statuses] = {}  # of the workflows being served that have promises
        self._folder = folder
        self._judging = True
        self._fresh, self._unsent = _Sums(), _Sums()
        self._unsaved: set[str] = set()
        self._save_at = 0.0

    def note_call(self, loaded: LoadedWorkflow, call: StepRecord, mode: str) -> None:
        """One that its caller left, or that the cache answered, says nothing of either side."""
        failed = call.status is Status.FAILED
        if (side := _SIDES.get(mode)) and (failed or (call.status is Status.SUCCEEDED and call.attempts)):
            amounts = {"calls": 1, "errors": int(failed), "cost": call.cost, "seconds": max(0, call.seconds)}
            self.note(loaded, call.name, {f"{side}.{name}": amount for name, amount in amounts.items()})

    def note(self, loaded: LoadedWorkflow, step: str, amounts: dict[str, float]) -> None:
        """`amounts` are by their paths in PromiseCounts."""
        if (promised := loaded.promises.get(step)) and not promised.broken:
            for sums in (self._fresh, self._unsent):
                sums.add((loaded.bundle.name, step, promised.terms), amounts)

    def unsent(self) -> list[PromiseCounts]:
        """For the controller. They are given once, since counting them twice would be false evidence."""
        return list(self._unsent.take())

    def judge(self, *, alone: bool) -> None:
        """While a controller answers, its one test over all routers decides, and this router's is void."""
        if self._judging and not alone:
            for workflow, statuses in self.statuses.items():
                statuses |= {step: untested(status) for step, status in statuses.items()}
                self._save(workflow)
        self._judging = alone

    def to_roll_back(self, loaded: LoadedWorkflow) -> list[str]:
        return to_roll_back(self._known(loaded.bundle.name), loaded.promises) if loaded.promises else []

    def follow(self, loaded: LoadedWorkflow) -> None:
        """That bundle is now served."""
        name = loaded.bundle.name
        if loaded.promises or name in self.statuses:
            known = self._known(name)
            self.statuses[name] = statuses = carried_over(known, loaded.promises)
            if known and known != list(statuses.values()):
                self._save(name)

    def forget(self, workflow: str) -> None:
        """Its file stays, so that taking the workflow away and bringing it back clears no verdict."""
        self.statuses.pop(workflow, None)
        self._unsaved.discard(workflow)

    def review(self, now: float) -> None:
        """Adds up what has been counted since the last call."""
        for counts in self._fresh.take():
            statuses = self.statuses.get(counts.workflow, {})
            if (status := statuses.get(counts.step)) and not status.broken:
                statuses[counts.step] = status = counted(status, counts, tested=self._judging)
                self._unsaved.add(counts.workflow)
                if status.broken:
                    about = {"workflow": counts.workflow, "steps": [counts.step]}
                    log.warning(
                        "a promise of %s is broken: %s", counts.workflow, describe(status), extra=about
                    )
                    self._save(counts.workflow)
        if now >= self._save_at:
            self._save_at = now + SAVE_SECONDS
            self.save()

    def save(self) -> None:
        for workflow in list(self._unsaved):
            self._save(workflow)

    def _known(self, name: str) -> list[PromiseStatus]:
        known = list(self.statuses[name].values()) if name in self.statuses else self._read(name)
        return known if self._judging else list(map(untested, known))

    def _read(self, workflow: str) -> list[PromiseStatus]:
        if self._folder is None:
            return []
        try:
            return _STATUSES.validate_json((path := _file_of(self._folder, workflow)).read_bytes())
        except FileNotFoundError:
            return []
        except (OSError, ValidationError) as error:
            cause = error if isinstance(error, OSError) else "it is damaged"
            log.warning("cannot read %s, so the audit of %s starts afresh: %s", path, workflow, cause)
            return []

    def _save(self, workflow: str) -> None:
        self._unsaved.discard(workflow)
        if self._folder is None:
            return
        path = _file_of(self._folder, workflow)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".tmp")
            draft.write_bytes(_STATUSES.dump_json(list(self.statuses[workflow].values())))
            draft.replace(path)
        except OSError as error:
            log.warning("cannot save %s, so a restart will begin its audits afresh: %s", path, error)


def _file_of(folder: Path, workflow: str) -> Path:
    return folder / f"{config_map_name(workflow).removeprefix(config_map_name(''))}.json"
