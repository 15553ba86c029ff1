"""Which namespace a caller's token speaks for. Tokens are kept only as hashes."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from shunter.runtime.kube.client import Kube, KubeError
from shunter.runtime.kube.kinds import TOKEN_REVIEWS

ACCEPTED_SECONDS = 60.0
REFUSED_SECONDS = 5.0
# How long after its last review an accepted token still passes while no review can be had.
OUTAGE_SECONDS = 600.0

_MAX_TOKEN_LENGTH = 16_384
_MAX_OPEN_REVIEWS = 256


@dataclass(frozen=True)
class _Accepted:
    namespace: str
    reviewed_at: float
    review_again_at: float


class TokenReviewer:
    """Callers with the same token share one review, which outlives any of them that is cancelled.

    Refusals are cached apart from acceptances, so that a flood of bad tokens evicts no good one.
    """

    def __init__(
        self, kube: Kube, audience: str, clock: Callable[[], float] = time.monotonic, capacity: int = 20_000
    ) -> None:
        self._kube = kube
        self._audience = audience
        self._clock = clock
        self._capacity = capacity
        self._accepted: OrderedDict[bytes, _Accepted] = OrderedDict()
        self._refused_until: OrderedDict[bytes, float] = OrderedDict()
        self._open: dict[bytes, asyncio.Task[str | KubeError | None]] = {}

    async def namespace_of(self, token: str) -> str | None:
        """None unless the token is a ServiceAccount's, for our audience.

        Raises `KubeError` if the API server cannot say and the token was not accepted recently.
        """
        if not token or len(token) > _MAX_TOKEN_LENGTH or not token.isascii():
            return None
        key = hashlib.sha256(token.encode()).digest()
        now = self._clock()
        known = self._accepted.get(key)
        if known and now < known.review_again_at:
            return known.namespace
        if now < self._refused_until.get(key, now):
            return None
        if key not in self._open:
            if not known and len(self._open) >= _MAX_OPEN_REVIEWS:
                raise KubeError(429, "too many tokens are being reviewed")
            self._open[key] = asyncio.create_task(self._refresh(key, token))
        outcome = await asyncio.shield(self._open[key])
        if isinstance(outcome, KubeError):
            raise outcome
        return outcome

    async def _refresh(self, key: bytes, token: str) -> str | KubeError | None:
        """Returns its error, since every caller may have left and nobody would catch it."""
        try:
            namespace = await self._review(token)
        except KubeError as error:
            known, now = self._accepted.get(key), self._clock()
            if known is None or now >= known.reviewed_at + OUTAGE_SECONDS:
                return error
            retry_at = min(now + ACCEPTED_SECONDS, known.reviewed_at + OUTAGE_SECONDS)
            self._accepted[key] = _Accepted(known.namespace, known.reviewed_at, retry_at)
            return known.namespace
        finally:
            del self._open[key]
        self._remember(key, namespace)
        return namespace

    def _remember(self, key: bytes, namespace: str | None) -> None:
        now = self._clock()
        self._accepted.pop(key, None)
        self._refused_until.pop(key, None)
        if namespace is None:
            self._refused_until[key] = now + REFUSED_SECONDS
        else:
            self._accepted[key] = _Accepted(namespace, now, now + ACCEPTED_SECONDS)
        for cache in (self._accepted, self._refused_until):
            if len(cache) > self._capacity:
                cache.popitem(last=False)

    async def _review(self, token: str) -> str | None:
        review = {
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenReview",
            "spec": {"token": token, "audiences": [self._audience]},
        }
        status = (await self._kube.create(TOKEN_REVIEWS, None, review)).get("status", {})
        # An authenticator that ignores audiences accepts the token but does not echo ours.
        if not status.get("authenticated") or self._audience not in status.get("audiences", ()):
            return None
        match status.get("user", {}).get("username", "").split(":"):
            case ["system", "serviceaccount", namespace, _]:
                return str(namespace)
        return None
