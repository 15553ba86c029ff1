"""An authenticating proxy, whose word on who is asking counts only beside a secret that it shares.

Its address would prove nothing: `kubectl port-forward` arrives on loopback, as a proxy in the same pod does.
"""

import hmac
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from shunter.collector.errors import RefusalError
from shunter.runtime.text import decode, well_formed

if TYPE_CHECKING:
    from shunter.runtime.kube.tokens import Identity

SECRET_HEADER = "Shunter-Proxy-Secret"
MIN_SECRET_LENGTH = 16

_RESERVED = "system:"  # for Kubernetes' own users and groups, such as system:masters

log = logging.getLogger(__name__)


def secret_in(file: Path) -> str:
    """Raises ValueError."""
    try:
        secret = decode(file.read_bytes(), "utf-8").text.strip()
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    if len(secret) < MIN_SECRET_LENGTH or not (secret.isascii() and secret.isprintable()):
        raise ValueError(f"{file}: a token must be {MIN_SECRET_LENGTH} or more printable ASCII characters")
    return secret


@dataclass(frozen=True)
class Proxy:
    secret_file: Path  # read at each use, so that it can be rotated
    user_header: str
    groups_header: str
    prefix: str  # of users and groups, as role bindings name them

    def identity_in(self, request: web.Request) -> "Identity | None":
        """None unless the request claims to come from the proxy. Raises RefusalError."""
        from shunter.runtime.kube.tokens import Identity

        if (given := request.headers.get(SECRET_HEADER)) is None:
            return None
        if not self._is_secret(given):
            raise RefusalError(401, "invalid_token", f"{SECRET_HEADER} is not the proxy's secret")
        users = [well_formed(user).strip() for user in request.headers.getall(self.user_header, [])]
        if len(users) != 1 or not users[0] or (self.prefix + users[0]).startswith(_RESERVED):
            message = f'the proxy must send one {self.user_header}, which does not begin with "{_RESERVED}"'
            raise RefusalError(401, "invalid_token", message)
        listed = well_formed(",".join(request.headers.getall(self.groups_header, []))).split(",")
        groups = [self.prefix + group.strip() for group in listed if group.strip()]
        groups = [group for group in groups if not group.startswith(_RESERVED)]
        return Identity(self.prefix + users[0], (*groups, "system:authenticated"))

    def _is_secret(self, given: str) -> bool:
        try:
            return given.isascii() and hmac.compare_digest(given, secret_in(self.secret_file))
        except ValueError as error:
            log.error("the proxy's requests are refused: %s", error)
            return False
