"""HTTP sessions for calls to backends and tools, and the meaning of their failures."""

import errno
import io
import ipaddress
import math
import socket
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.connector import Connection
from aiohttp.tracing import Trace

from shunter import __version__
from shunter.runtime import memory
from shunter.runtime.fairness import is_heavy, off_loop, take_turn
from shunter.runtime.text import decode
from shunter.runtime.timeouts import AwakeTimeout, Timeout
from shunter.runtime.tls import trust
from shunter.spec.errors import Code, RunError

MAX_REPLY_BYTES = 32 * 1024 * 1024
CONNECT_SECONDS = 5
KEEP_ALIVE_SECONDS = 4  # vLLM drops an idle connection after 5 s
CONNECTION_SECONDS = 10  # an older connection is used once more
EXCERPT = 400

_OTHER_METADATA_ADDRESSES = ("fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "100.100.100.200")
_UNLIMITED = aiohttp.ClientTimeout()


class _Connector(aiohttp.TCPConnector):
    """Keeps the limit on connecting itself, so that no server is blamed for a pause of this process."""

    def __init__(self, **options: Any) -> None:
        super().__init__(limit=0, socket_factory=open_socket, ssl=trust(), **options)

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        with AwakeTimeout(timeout.connect or math.inf):
            return await super().connect(req, traces, _UNLIMITED)


class _RenewingConnector(_Connector):
    """A Service balances connections, not calls, so ones kept for ever would leave a new replica idle."""

    def __init__(self) -> None:
        super().__init__(keepalive_timeout=KEEP_ALIVE_SECONDS)
        self._opened_at: WeakKeyDictionary[object, float] = WeakKeyDictionary()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        connection = await super().connect(*args, **options)
        protocol, now = connection.protocol, time.monotonic()
        if protocol is not None and now - self._opened_at.setdefault(protocol, now) >= CONNECTION_SECONDS:
            protocol.force_close()
        return connection


def new_session(
    *, reuse: bool = True, traces: list[aiohttp.TraceConfig] | None = None
) -> aiohttp.ClientSession:
    """No cap on connections or total time, and no cookies, which would pass from one run to another."""
    return aiohttp.ClientSession(
        connector=_RenewingConnector() if reuse else _Connector(force_close=True),
        timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"shunter/{__version__}"},
        trace_configs=traces,
    )


def open_socket(info: aiohttp.AddrInfoType) -> socket.socket:
    """Refuses link-local addresses, where clouds serve credentials. It sees the address after DNS."""
    family, kind, protocol, _, target = info
    address = ipaddress.ip_address(str(target[0]).partition("%")[0])
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_link_local or str(address) in _OTHER_METADATA_ADDRESSES:
        raise OSError(errno.EACCES, "link-local and cloud metadata addresses are refused")
    return socket.socket(family, kind, protocol)


async def read_body(
    response: aiohttp.ClientResponse, code: Code, on_chunk: Callable[[], None] | None = None
) -> bytes:
    """In UTF-8, if it declares another charset. Secrets are looked for only after that."""
    if (body := await read_at_most(response.content, MAX_REPLY_BYTES, on_chunk)) is None:
        raise too_large(code)
    if ";" in response.headers.get("Content-Type", "") and (response.charset or "utf-8").lower() != "utf-8":
        return await off_loop(lambda: decode(body, response.charset).text.encode())
    return body


async def read_at_most(
    content: aiohttp.StreamReader,
    limit: int,
    on_chunk: Callable[[], None] | None = None,
    timeout: Timeout | None = None,
) -> bytes | None:
    """None if there is more. It is charged to the request as it comes."""
    with io.BytesIO() as body:  # whose value, unlike a join's, is no second copy
        try:
            while not content.at_eof():
                chunk = await content.readany()
                if body.tell() + len(chunk) > limit:
                    return None
                if content.at_eof() and not body.tell():
                    memory.charge(len(chunk))
                    return chunk
                memory.charge(2 * len(chunk))  # it will need as much again, so a crowd is refused early
                body.write(chunk)
                if on_chunk:
                    on_chunk()
                if is_heavy():
                    await (timeout.not_counting(take_turn()) if timeout else take_turn())
        finally:  # at once, so that one of that crowd can go on
            memory.charge(-2 * body.tell())
        memory.charge(body.tell())
        return body.getvalue()


def payload_of(body: bytes) -> aiohttp.Payload:
    """aiohttp would copy a large body to join it to its headers."""
    return aiohttp.BytesPayload(body) if len(body) < 1 << 20 else aiohttp.BytesIOPayload(io.BytesIO(body))


def too_large(code: Code) -> RunError:
    return RunError(code, f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")


def transport_error(code: Code, server: str, error: Exception) -> RunError:
    """Uses no text of aiohttp's own, since that may quote a URL with inserted values, or headers."""
    transient = unsent = True
    if isinstance(error, aiohttp.ClientSSLError):
        message, transient = f"TLS to {server} failed: {error.os_error}", False
    elif isinstance(error, aiohttp.ClientConnectorError):
        cause = "connection refused" if error.errno == errno.ECONNREFUSED else error.strerror or "no route"
        message = f"cannot connect to {server}: {cause}"
    elif isinstance(error, aiohttp.ConnectionTimeoutError):
        message = f"cannot connect to {server}: timed out"
    elif isinstance(error, ValueError):
        message, transient = f"{server} is not a usable address", False
    else:
        message, unsent = f"the connection to {server} broke ({type(error).__name__})", False
    return RunError(
        code, message, transient=transient, had_no_effect=unsent, blamed=code is Code.BACKEND_FAILED
    )


def is_transient(status: int) -> bool:
    return status in (408, 429) or status >= 500


def media_type(response: aiohttp.ClientResponse) -> str:
    return response.headers.get("Content-Type", "application/json").partition(";")[0].strip().lower()


def server_of(url: str) -> str:
    return url.split("/", 3)[2].partition("?")[0]


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds."""
    header, milliseconds = headers.get("Retry-After", ""), headers.get("retry-after-ms", "")
    try:
        if milliseconds[:1].isdigit():
            wait = float(milliseconds) / 1000
        else:
            wait = (
                float(header)
                if header[:1].isdigit()
                else parsedate_to_datetime(header).timestamp() - time.time()
            )
    except ValueError:
        return None
    return max(wait, 0.0) if math.isfinite(wait) else None
