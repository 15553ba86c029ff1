"""Whose a caller's token is. Tokens are kept only as hashes."""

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
class Identity:
    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def namespace(self) -> str | None:
        """None unless it is a ServiceAccount."""
        match self.name.split(":"):
            case ["system", "serviceaccount", namespace, _]:
                return namespace
        return None

    @property
    def account(self) -> str:
        return self.name.rpartition(":")[2] if self.namespace else self.name


@dataclass(frozen=True)
class _Accepted:
    identity: Identity
    reviewed_at: float
    review_again_at: float


class TokenReviewer:
    """Callers with the same token share one review, which outlives any of them that is cancelled.

    Refusals are cached apart from acceptances, so that a flood of bad tokens evicts no good one.
    """

    def __init__(
        self,
        kube: Kube,
        audience: str | None,
        clock: Callable[[], float] = time.monotonic,
        capacity: int = 20_000,
    ) -> None:
        """With no `audience`, it takes the tokens that the API server itself takes."""
        self._kube = kube
        self._audience = audience
        self._clock = clock
        self._capacity = capacity
        self._accepted: OrderedDict[bytes, _Accepted] = OrderedDict()
        self._refused_until: OrderedDict[bytes, float] = OrderedDict()
        self._open: dict[bytes, asyncio.Task[Identity | KubeError | None]] = {}

    async def namespace_of(self, token: str) -> str | None:
        """None unless the token is a ServiceAccount's, for our audience. It raises as `identity_of` does."""
        identity = await self.identity_of(token)
        return identity.namespace if identity else None

    async def identity_of(self, token: str) -> Identity | None:
        """None unless the token is for our audience.

        Raises `KubeError` if the API server cannot say and the token was not accepted recently.
        """
        if not token or len(token) > _MAX_TOKEN_LENGTH or not token.isascii():
            return None
        key = hashlib.sha256(token.encode()).digest()
        now = self._clock()
        known = self._accepted.get(key)
        if known and now < known.review_again_at:
            return known.identity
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

    async def _refresh(self, key: bytes, token: str) -> Identity | KubeError | None:
        """Returns its error, since every caller may have left and nobody would catch it."""
        try:
            identity = await self._review(token)
        except KubeError as error:
            known, now = self._accepted.get(key), self._clock()
            if known is None or now >= known.reviewed_at + OUTAGE_SECONDS:
                return error
            retry_at = min(now + ACCEPTED_SECONDS, known.reviewed_at + OUTAGE_SECONDS)
            self._accepted[key] = _Accepted(known.identity, known.reviewed_at, retry_at)
            return known.identity
        finally:
            del self._open[key]
        self._remember(key, identity)
        return identity

    def _remember(self, key: bytes, identity: Identity | None) -> None:
        now = self._clock()
        self._accepted.pop(key, None)
        self._refused_until.pop(key, None)
        if identity is None:
            self._refused_until[key] = now + REFUSED_SECONDS
        else:
            self._accepted[key] = _Accepted(identity, now, now + ACCEPTED_SECONDS)
        for cache in (self._accepted, self._refused_until):
            if len(cache) > self._capacity:
                cache.popitem(last=False)

    async def _review(self, token: str) -> Identity | None:
        review = {
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenReview",
            "spec": {"token": token, "audiences": [self._audience] if self._audience else []},
        }
        status = (await self._kube.create(TOKEN_REVIEWS, None, review)).get("status", {})
        # An authenticator that ignores audiences accepts the token but does not echo ours.
        if not status.get("authenticated") or self._audience not in (None, *status.get("audiences", ())):
            return None
        user = status.get("user", {})
        extra = tuple((name, tuple(values)) for name, values in user.get("extra", {}).items())
        return Identity(user.get("username", ""), tuple(user.get("groups", ())), user.get("uid", ""), extra)
