"""TLS between Shunter's parts: the certificate that a server presents, and whom clients trust."""

import asyncio
import logging
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path

from shunter.runtime.errors import FatalError
from shunter.runtime.process import background

CA_VARIABLE = "SHUNTER_CA"
RELOAD_SECONDS = 1.0

_FILES = "tls.crt", "tls.key"  # as in a Secret of type kubernetes.io/tls

log = logging.getLogger(__name__)


def trust() -> ssl.SSLContext | bool:
    """The system's authorities, and those of SHUNTER_CA, which holds PEM or a file's path."""
    given = os.environ.get(CA_VARIABLE, "").strip()
    return _trusting(given) if given else True


@lru_cache(maxsize=4)
def _trusting(given: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        text = given.encode(errors="ignore") if "-----BEGIN" in given else Path(given).read_bytes()
        context.load_verify_locations(cadata=text.decode("ascii", "ignore"))
    except (OSError, ValueError):
        raise FatalError(f"{CA_VARIABLE} must be certificates in PEM form, or a file that has them") from None
    return context


class Certificate:
    """Each new connection gets the latest pair that could be loaded. Open ones keep what they began with."""

    def __init__(self, folder: Path) -> None:
        self._paths = [folder / name for name in _FILES]
        self._seen = self._read()
        try:
            self.context = self._latest = self._load()
        except OSError as error:
            raise FatalError(f"cannot use {' and '.join(_FILES)} in {folder}: {error}") from None
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self._latest)

    def reload(self) -> None:
        if (found := self._read()) == self._seen:
            return
        self._seen = found
        try:
            self._latest = self._load()
        except OSError as error:
            log.error("keeping the last good certificate, as the new one cannot be used: %s", error)
        else:
            log.info("presenting a new certificate")

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            self.reload()

    def _read(self) -> list[bytes]:
        with suppress(OSError):
            return [path.read_bytes() for path in self._paths]
        return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self._paths[0], self._paths[1], password=b"")  # it must never prompt for one
        return context


@asynccontextmanager
async def presenting(folder: Path | None) -> AsyncIterator[ssl.SSLContext | None]:
    """With no `folder`, there is no TLS."""
    if folder is None:
        yield None
        return
    certificate = Certificate(folder)
    async with background(certificate.follow()):
        yield certificate.context
