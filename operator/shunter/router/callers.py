"""Who may call a shared router: whoever holds a key from a mounted Secret. Keys are kept only as hashes."""

import asyncio
import hashlib
import hmac
import logging
import re
from collections.abc import Mapping
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from shunter.router.metrics import Metrics
from shunter.router.recording.sums import current_caller
from shunter.router.replies import error_body, in_shape, json_reply
from shunter.runtime.text import decode

RELOAD_SECONDS = 1.0
SIGNING_KEYS = 4
MIN_KEY_LENGTH, MAX_KEY_LENGTH = 16, 1024

_KEY = re.compile(rb"[!-~]{%d,%d}" % (MIN_KEY_LENGTH, MAX_KEY_LENGTH))
OPEN_PATHS = ("/healthz", "/readyz")  # for load balancers

log = logging.getLogger(__name__)


def _digest(key: bytes) -> bytes:
    """Looking up a hash takes a time that says nothing of how much of a key was right."""
    return hashlib.sha256(key).digest()


def _signature(digest: bytes, message: bytes) -> str:
    return hmac.digest(digest, message, "sha256").hex()


def key_in(request: web.Request) -> str:
    """As OpenAI's clients send it, or Anthropic's."""
    scheme, _, key = request.headers.get("Authorization", "").partition(" ")
    return (key if scheme.lower() == "bearer" else request.headers.get("x-api-key", "")).strip()


def callers_by_digest(files: Mapping[str, bytes]) -> tuple[dict[bytes, str], list[str]]:
    """From each caller's name and key: the names by digest, and the names of those with no usable key."""
    keys = {name: decode(text, "utf-8").text.strip().encode() for name, text in sorted(files.items())}
    usable = {_digest(key): name for name, key in keys.items() if _KEY.fullmatch(key)}
    return usable, [name for name, key in keys.items() if not _KEY.fullmatch(key)]


class Callers:
    """`folder` has a file for each caller. With no usable key in it, nobody is let in."""

    def __init__(self, folder: Path, metrics: Metrics) -> None:
        self._folder, self._metrics = folder, metrics
        self._known: tuple[dict[bytes, str], list[str]] | None = None
        self._names: dict[bytes, str] = {}
        self._unreadable = False
        self.reload()

    def reload(self) -> None:
        try:
            # The kubelet's own entries begin with two dots.
            paths = [path for path in self._folder.iterdir() if path.name[:2] != ".." and path.is_file()]
            known = callers_by_digest({path.name: path.read_bytes() for path in paths})
        except OSError as error:
            # Once may be the kubelet swapping the folder. After that, a revoked key must not live on.
            if self._unreadable and self._names:
                log.error("cannot read the callers' keys, so every call is refused: %s", error)
                self._known, self._names = None, {}
            self._unreadable = True
            return
        self._unreadable = False
        if known == self._known:
            return
        self._known, (self._names, unusable) = known, known
        for name in unusable:
            rule = f"{MIN_KEY_LENGTH} to {MAX_KEY_LENGTH} printable ASCII characters with no space"
            log.error('ignoring the key of caller "%s": it must be %s', name, rule)
        if self._names:
            log.info("accepting the keys of %s", ", ".join(self._names.values()))
        else:
            log.error("%s holds no usable key, so every call is refused", self._folder)

    @property
    def any(self) -> bool:
        return bool(self._names)

    def sign(self, message: bytes) -> str:
        """For another replica. With several keys, since the two may see a change of keys a minute apart."""
        return " ".join(_signature(digest, message) for digest in list(self._names)[:SIGNING_KEYS])

    def has_signed(self, message: bytes, signatures: str) -> bool:
        given = [one.encode(errors="replace") for one in signatures.split()[:SIGNING_KEYS]]
        ours = (_signature(digest, message).encode() for digest in self._names)
        return any(hmac.compare_digest(own, one) for own in ours for one in given)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(RELOAD_SECONDS)
            self.reload()

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in OPEN_PATHS:
            return await handler(request)
        given = bool(key := key_in(request))
        if given and (name := self._names.get(_digest(key.encode(errors="surrogateescape")))):
            self._metrics.admitted.labels(name).inc()
            current_caller.set(name)
            return await handler(request)
        self._metrics.rejected.labels("invalid_api_key").inc()
        message = "the key is not one of this router's" if given else 'send "Authorization: Bearer KEY"'
        refusal = json_reply(error_body(401, "invalid_api_key", message), 401, {"WWW-Authenticate": "Bearer"})
        return in_shape(request, refusal)
