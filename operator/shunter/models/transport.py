"""One try at one call, over HTTP: keys, timers, size limits and redaction.

A stream is relayed in whole events, so that one which breaks can still be ended with an error. Its last
events are held back, so that no client takes for good an answer that the caller goes on to reject.
"""

import asyncio
from collections.abc import Set
from dataclasses import dataclass

import aiohttp

from shunter.models import http
from shunter.models.call import CallRecord
from shunter.models.completion import Completion
from shunter.models.connection import credentials_for, url_for
from shunter.models.dialect import Dialect, encode, newly_refused
from shunter.models.errors import ServerError, fault, server_error
from shunter.models.protocols.base import ErrorInReply, Reader
from shunter.models.secrets import Secrets, redact
from shunter.models.sse import END, SseParser, data_of
from shunter.runtime.timeouts import Timeout
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.duration import seconds

WHOLE_REPLY = "10m"  # with no stream there is no first token to wait for
LINGER_SECONDS = 0.25  # for the end of a reply after its last event, so that the connection can be reused
MAX_DIALECTS = 4096

_FAILED = Code.BACKEND_FAILED


class HttpTransport:
    def __init__(self, session: aiohttp.ClientSession, secrets: Secrets) -> None:
        self._session, self._secrets = session, secrets
        self._dialects: dict[tuple[str, str], Dialect] = {}

    async def complete(self, call: CallRecord) -> Completion:
        """A request is sent again at once without a field that the server refuses and Shunter can spare."""
        key = call.endpoint.url, call.endpoint.model
        if (dialect := self._dialects.get(key)) is None:
            if len(self._dialects) >= MAX_DIALECTS:
                self._dialects.clear()
            dialect = self._dialects[key] = Dialect()
        refused: Set[str] = frozenset() if call.output.verbatim else dialect.refused
        while True:
            try:
                reply = await self._exchange(call, dialect, refused)
            except ServerError as error:
                if (
                    call.output.verbatim
                    or call.spoken
                    or not (more := newly_refused(error, call.request, refused))
                ):
                    raise
                refused |= more
            else:
                if refused:  # only now is it certain that those fields were the cause
                    dialect.refused |= refused
                return reply

    async def get(self, endpoint: Endpoint, path: str) -> bytes:
        """For what a server says of itself, such as `/models`. Raises RunError."""
        server, credentials = http.server_of(endpoint.url), credentials_for(endpoint, self._secrets)
        try:
            async with (
                asyncio.timeout(seconds(endpoint.timeouts.first_token)),
                self._session.get(
                    url_for(endpoint, path),
                    headers=credentials.headers,
                    ssl=credentials.trust,
                    allow_redirects=False,
                ) as response,
            ):
                body = redact(await http.read_body(response, _FAILED), credentials.secrets)
        except (aiohttp.ClientError, ValueError) as error:
            raise http.transport_error(_FAILED, server, error) from None
        except TimeoutError:
            raise fault(server, f"gave no answer in {endpoint.timeouts.first_token}") from None
        if response.status != 200:
            raise server_error(server, response.status, body)
        return body

    async def _exchange(self, call: CallRecord, dialect: Dialect, refused: Set[str]) -> Completion:
        endpoint, request, output = call.endpoint, call.request, call.output
        server = http.server_of(endpoint.url)
        try:
            credentials = credentials_for(endpoint, self._secrets)
        except RunError as error:
            error.blamed, error.refusal = True, str(error)
            raise
        headers, our_key = {**(request.headers or {}), "Content-Type": "application/json"}, True
        # The caller's own key goes only to the backend that it named, and only if that has none.
        if request.own_key is not None and request.body.get("model") in (call.backend, endpoint.model):
            has_own = any(name.lower() == "authorization" for name in credentials.headers)
            our_key = has_own or (bool(credentials.secrets) and not request.own_key)
            if request.own_key and not has_own:
                headers["Authorization"] = request.own_key

        reader = request.api.reader(server, request.body)
        call.reply, reader.keeps_text = reader.reply, output.needs_text
        reader.reasoning, reader.unopened = endpoint.reasoning, dialect.unopened
        exchange = _Exchange(call, reader, credentials.secrets, our_key)
        if output.on_text:
            reader.on_text = exchange.say
        exchange.limit = endpoint.timeouts.first_token if request.streams else WHOLE_REPLY
        try:
            with Timeout(asyncio.get_running_loop().time() + seconds(exchange.limit)) as silence:
                async with self._session.post(
                    url_for(endpoint, request.api.path),
                    data=aiohttp.BytesPayload(encode(request, endpoint, refused)),
                    headers=headers | credentials.headers,
                    ssl=credentials.trust,
                    allow_redirects=False,
                ) as response:
                    if output.sink:
                        output.sink.pass_headers(response.headers)
                    kind = reader.reply.content_type = http.media_type(response)
                    if response.status == 200 and kind == "text/event-stream":
                        await exchange.read_stream(response, silence)
                    else:
                        exchange.read_whole(response, await http.read_body(response, _FAILED))
        except (aiohttp.ClientError, ValueError) as error:
            if not reader.done:
                raise http.transport_error(_FAILED, server, error) from None
        except TimeoutError:
            if not reader.done:
                raise exchange.lapse() from None
        reply = reader.finish()
        reader.on_text = None  # or only the cycle collector could free the call
        if output.needs_text:
            dialect.unopened = reader.unopened
        if reply.fault and not output.verbatim:
            raise reply.fault
        if not reader.done:
            reply.ending += reader.last_event
        return reply


@dataclass(slots=True)
class _Exchange:
    """Takes one reply from the connection to its reader, and on to the call's output."""

    call: CallRecord
    reader: Reader
    secrets: list[str]
    our_key: bool
    limit: str = ""  # of the timer that runs
    writing: bool = False

    def say(self, text: str) -> None:
        assert self.call.output.on_text is not None
        self.call.spoken = True
        self.call.output.on_text(text)

    def lapse(self) -> RunError:
        if self.writing:
            return RunError(Code.STEP_TIMEOUT, f"the caller read nothing of the stream for {self.limit}")
        what = "fell silent for" if self.reader.started else "sent no token in"
        return fault(self.reader.server, f"{what} {self.limit}")

    def read_whole(self, response: aiohttp.ClientResponse, body: bytes) -> None:
        reply = self.reader.reply
        if response.status != 200:
            raise self._error(response.status, body, http.retry_after(response.headers))
        reply.body = body
        try:
            self.reader.feed(body, whole=True)
        except ErrorInReply:
            if (error := self._error(200, body)).code is Code.CONTEXT_LENGTH_EXCEEDED:
                raise error from None
            reply.body, reply.fault, self.reader.done = error.body, error, True

    async def read_stream(self, response: aiohttp.ClientResponse, silence: Timeout) -> None:
        call, reader, sink = self.call, self.reader, self.call.output.sink
        parser, held, size = SseParser(), bytearray(), 0
        clock, patience = asyncio.get_running_loop().time, seconds(self.limit)
        while chunk := await response.content.readany():
            size = size + len(chunk) if reader.keeps_text or not call.spoken else len(parser.partial)
            if size > http.MAX_REPLY_BYTES:
                if not call.spoken or not sink or not reader.keeps_text:
                    raise http.too_large(_FAILED)
                reader.keeps_text = False
            events = parser.whole_events(chunk)
            if events and not (reader.started and not reader.keeps_text and reader.can_skip(events)):
                await self._read_events(events, held)
                if reader.started and call.first_token_at is None:
                    call.first_token()
                    self.limit = call.endpoint.timeouts.idle
                    silence.reschedule(clock() + (patience := seconds(self.limit)))
                if reader.done:
                    break
            silence.at = clock() + patience
            if sink is None or not events:
                continue
            if not call.spoken:  # until then another backend can take over, or an error can have a status
                held += events if b"data:" in events else b""
                if not (reader.started or (call.output.verbatim and held)):
                    continue
                events, call.spoken = bytes(held), True
                held.clear()
            self.writing = True
            await sink.write(events)
            self.writing = False
        if sink:
            reader.reply.ending = bytes(held + events) if reader.done else bytes(held)
        if reader.done and not response.content.is_eof():
            silence.reschedule(clock() + LINGER_SECONDS)
            await response.content.wait_eof()

    async def _read_events(self, events: bytes, held: bytearray) -> None:
        call, reader, at = self.call, self.reader, 0
        for one in events.split(END):
            if (data := data_of(one) if one else None) is not None and not reader.done:
                try:
                    reader.feed(data)
                except ErrorInReply:
                    if call.output.sink and (call.spoken or call.output.verbatim) and b"data:" in events[:at]:
                        call.spoken = True
                        await call.output.sink.write(bytes(held) + events[:at])
                    raise self._error(200, data) from None
                if reader.reply.fault and not call.output.verbatim and not reader.reply.finish:
                    raise reader.reply.fault  # after a finish reason, it reads on for the usage
            at += len(one) + len(END)

    def _error(self, status: int, body: bytes, retry_after: float | None = None) -> ServerError:
        body = redact(body, self.secrets)
        return server_error(self.reader.server, status, body, our_key=self.our_key, retry_after=retry_after)
