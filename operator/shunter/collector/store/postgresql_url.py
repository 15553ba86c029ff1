"""Turns a URL that was written for libpq into one for asyncpg, and never weakens it.

asyncpg sends what it does not know to the server as a setting, which refuses an unknown one by name.
"""

import ssl
from dataclasses import dataclass
from urllib.parse import quote, unquote

CONNECT_SECONDS = 5

# These tune a connection, and say nothing of who may read it.
_TUNING = (
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"),
    *("load_balance_hosts", "sslcompression"),
)
# Of these, asyncpg can honour only the values listed, which it does without being told.
_ONLY = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
    "requiressl": ("0",),
    **dict.fromkeys(("require_auth", "requirepeer", "sslcrldir", "hostaddr"), ()),
}


@dataclass(frozen=True)
class Address:
    url: str
    connect_seconds: float | None
    notes: list[str]  # what was changed or left out, for the log


def for_asyncpg(url: str) -> Address:
    """Raises ValueError, whose message quotes no value."""
    base, _, query = url.strip().partition("?")
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("its URL is malformed; percent-encode the password")
    given = {unquote(name): unquote(value) for name, _, value in pairs}
    notes = _secure(given)
    for name, honoured in _ONLY.items():
        if given.pop(name, "") not in ("", *honoured):
            raise ValueError(
                f"the driver cannot enforce {name} as its URL sets it; "
                "remove that, and have the server checked with sslmode=verify-full"
            )
    if tuning := [name for name in _TUNING if given.pop(name, None) is not None]:
        notes.append(f"{', '.join(tuning)}: not applied; each connection is tested before it is used")
    if fallback := given.pop("fallback_application_name", None):
        given.setdefault("application_name", fallback)
    try:
        seconds = int(given.pop("connect_timeout", CONNECT_SECONDS))
    except ValueError:
        raise ValueError("connect_timeout in its URL must be a whole number of seconds") from None
    query = "&".join(f"{quote(name)}={quote(value)}" for name, value in given.items())
    return Address(f"{base}?{query}" if query else base, seconds if seconds > 0 else None, notes)


def _secure(given: dict[str, str]) -> list[str]:
    """Rewrites what asks for TLS, or for proof of the server, in asyncpg's terms."""
    notes = []
    for name, value in (("ssl", "true"), ("requiressl", "1")):
        if given.get(name) == value:
            del given[name]
            if given.get("sslmode") not in ("verify-ca", "verify-full"):
                given["sslmode"] = "require"
    if given.get("channel_binding") == "require":
        # It is there to expose a server in the middle, and so does checking the certificate.
        del given["channel_binding"]
        given["sslmode"] = "verify-full"
        given.setdefault("sslrootcert", "system")
        notes.append("channel_binding=require: the driver lacks it, so sslmode=verify-full takes its place")
    if given.get("sslrootcert") == "system":
        if given.setdefault("sslmode", "verify-full") != "verify-full":
            raise ValueError("sslrootcert=system in its URL needs sslmode=verify-full")
        if (authorities := ssl.get_default_verify_paths().cafile) is None:
            raise ValueError("this system has no file of certificate authorities; name one in sslrootcert")
        given["sslrootcert"] = authorities
    return notes
