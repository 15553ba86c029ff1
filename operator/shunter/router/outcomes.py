"""What becomes of a run that has ended: its trajectory, its metrics and its line in the log."""

import logging
from dataclasses import dataclass

from shunter.engine.record import Status
from shunter.engine.run import Executor
from shunter.router.catalog import Catalog
from shunter.router.metrics import Metrics
from shunter.router.recording.archive import Archive
from shunter.spec.errors import Code

log = logging.getLogger("shunter.router.runs")


@dataclass(frozen=True)
class RunOutcomes:
    catalog: Catalog
    metrics: Metrics
    archive: Archive

    def note(self, run: Executor) -> None:
        snapshot, record = run.snapshot(), run.record
        if (loaded := snapshot.loaded) and loaded.promises:
            for name in loaded.promises.keys() & record.steps.keys():
                self.catalog.promises.note_call(loaded, record.steps[name], snapshot.state.mode)
        self.metrics.observe(record, snapshot.state.waited)
        self.archive.add(snapshot)
        if record.status is Status.SUCCEEDED:
            if log.isEnabledFor(logging.DEBUG):
                about = {"workflow": record.workflow, "tier": record.tier}
                log.debug("a run of %s succeeded in %.3f s", record.workflow, record.seconds, extra=about)
        else:
            # An error's message may quote a tool's reply, and content stays out of logs.
            failed = [step.name for step in record.steps.values() if step.status is Status.FAILED]
            left = "it was asked to stop" if loaded and loaded.bundle.workflow.durable else "the caller left"
            cause: Code | str = record.error.code if record.error else left
            fields = {"workflow": record.workflow, "steps": failed}
            log.warning("a run of %s %s: %s", record.workflow, record.status, cause, extra=fields)
