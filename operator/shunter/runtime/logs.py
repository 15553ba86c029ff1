"""Logs on standard error: one JSON object a line for collectors, plain text for a terminal."""

import json
import logging
import os
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from shunter.runtime.printing import printable

# Each request has a task of its own, so setting it names the run in all that the request then logs.
current_run: ContextVar[str | None] = ContextVar("current_run", default=None)

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    """Whatever a call passes as `extra` becomes a field."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **({"run": run} if (run := current_run.get()) else {}),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def configure_logs(*, as_json: bool = False) -> None:
    """`SHUNTER_LOG_LEVEL` sets the level of Shunter's own logs; libraries report warnings only."""
    handler = logging.StreamHandler()
    plain = PlainFormatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
    handler.setFormatter(plain if sys.stderr.isatty() and not as_json else JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    level = os.environ.get("SHUNTER_LOG_LEVEL", "info").upper()
    logging.getLogger("shunter").setLevel(logging.getLevelNamesMapping().get(level, logging.INFO))
