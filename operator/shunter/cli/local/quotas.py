"""`shunter serve` counts its own use of each quota, and keeps the counts in a file."""

import logging
import math
import time
import uuid
from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from shunter.load.leases import Leases
from shunter.load.ledger import Ledger, is_news
from shunter.runtime.errors import FatalError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.grant import Limits, TeamUse

QUOTAS_FILE = "quotas.v1.json"
SAVE_SECONDS = 3.0

_STORED = TypeAdapter(dict[str, TeamUse])  # by OWNER/GRANT/NAMESPACE

log = logging.getLogger(__name__)


class LocalQuotas:
    def __init__(self, leases: Leases, data: Path | None) -> None:
        self._leases, self._path, self._router = leases, data and data / QUOTAS_FILE, uuid.uuid4().hex[:12]
        self._stored = self._read()
        self._ledgers = {name: Ledger.restored(use, time.time()) for name, use in self._stored.items()}
        self._limits: dict[str, Limits] = {}
        self._saved_at = -math.inf

    def exchange(self, namespace: str, endpoints: Iterable[Endpoint], now: float) -> None:
        self._limits |= {
            f"{to.granted.owner}/{to.granted.grant}/{namespace}": to.granted.limits
            for to in endpoints
            if to.granted
        }
        reports, leases = self._leases.reports(), []
        for report in reports:
            if limits := self._limits.get(name := f"{report.key.owner}/{report.key.grant}/{namespace}"):
                ledger = self._ledgers.setdefault(name, Ledger())
                leases.append(ledger.exchange(self._router, report, limits, time.time()))
        self._leases.absorb(reports, leases, now)
        if now - self._saved_at >= SAVE_SECONDS:
            self._saved_at = now
            self.save()

    def save(self) -> None:
        uses = self._stored | {
            name: ledger.summary(name.rpartition("/")[2], self._limits[name], time.time())
            for name, ledger in self._ledgers.items()
            if name in self._limits
        }
        if self._path is None or not is_news(list(uses.values()), list(self._stored.values())):
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            (draft := self._path.with_suffix(".tmp")).write_bytes(_STORED.dump_json(uses))
            draft.replace(self._path)
        except OSError as error:
            log.warning("cannot save %s, so a restart would forget what was spent: %s", self._path, error)
        self._stored = uses

    def _read(self) -> dict[str, TeamUse]:
        try:
            return (
                _STORED.validate_json(self._path.read_bytes()) if self._path and self._path.exists() else {}
            )
        except (OSError, ValidationError):
            raise FatalError(f"cannot read {self._path}; delete it to count quotas from nothing") from None
