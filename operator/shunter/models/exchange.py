"""Takes one reply from its connection to its reader, and on to the call's output.

A stream is relayed in whole events, so that one which breaks can still be ended with an error. Its last
events are held back, so that no client takes for good an answer that the caller goes on to reject. It is
read no faster than its output takes it.
"""

import asyncio
import math
from dataclasses import dataclass, field

import aiohttp

from shunter.models import http
from shunter.models.call import CallRecord
from shunter.models.errors import ServerError, fault, raise_own_error, server_error
from shunter.models.protocols.base import ErrorInReply, Reader
from shunter.models.protocols.chat import CHAT
from shunter.models.protocols.conversation import ConversationApi
from shunter.models.secrets import redact
from shunter.models.sse import END, SseParser, data_of
from shunter.runtime import memory
from shunter.runtime.fairness import off_loop, take_turn
from shunter.runtime.timeouts import Timeout
from shunter.spec.data import LARGE_BYTES, size_when_parsed
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.duration import seconds

LINGER_SECONDS = 0.25  # for the end of a reply after its last event, so that the connection can be reused
PIECE_BYTES = 16 * 1024  # of a stream, read at a time
BUFFER_BYTES = 640 * 1024  # that the two connections of a stream hold once it is behind


@dataclass(slots=True)
class TextSender:
    """Gives an answer's pieces to `on_text`. A reader holds it, so in an Exchange it would make a cycle."""

    call: CallRecord
    _unsaid: list[str] = field(default_factory=list)

    def say(self, text: str) -> None:
        self._unsaid.append(text)
        if self.call.spoken or sum(map(len, self._unsaid)) > self.call.output.held:
            self.say_the_rest()

    def say_the_rest(self) -> None:
        for text in self._unsaid:
            assert self.call.output.on_text is not None
            self.call.spoken = True
            self.call.output.on_text(text)
        self._unsaid.clear()


@dataclass(slots=True)
class Exchange:
    call: CallRecord
    reader: Reader
    secrets: list[str]
    our_key: bool
    limit: str = ""  # of the timer that runs
    writing: bool = False
    borrowed: int = 0  # bytes that are charged to the request only until the reply has come
    _behind: bool = False
    _covered: int = 0

    def borrow(self, size: int) -> None:
        memory.charge(size)
        self.borrowed += size

    def lapse(self) -> RunError:
        if self.writing:
            return RunError(Code.STEP_TIMEOUT, f"the caller read nothing of the stream for {self.limit}")
        what = "fell silent for" if self.reader.started else "sent no token in"
        return fault(self.reader.server, f"{what} {self.limit}")

    async def read_whole(self, response: aiohttp.ClientResponse, silence: Timeout) -> None:
        def renew() -> None:  # some servers keep a connection alive with white space
            silence.at = asyncio.get_running_loop().time() + seconds(self.limit)

        body, reply = await http.read_body(response, Code.BACKEND_FAILED, renew), self.reader.reply
        if response.status != 200:
            if self.call.is_relayed:
                raise_own_error(body, http.retry_after(response.headers))
            raise self._error(response.status, body, http.retry_after(response.headers))
        reply.body = body
        try:
            if len(body) > LARGE_BYTES:
                self.borrow(await off_loop(size_when_parsed, body))
                await off_loop(lambda: self.reader.feed(body, whole=True))
            else:
                self.reader.feed(body, whole=True)
        except ErrorInReply:
            if (error := self._error(200, body)).code is Code.CONTEXT_LENGTH_EXCEEDED:
                raise error from None
            reply.body, reply.fault, self.reader.done = error.body, error, True

    async def read_stream(self, response: aiohttp.ClientResponse, silence: Timeout) -> None:
        call, reader, sink = self.call, self.reader, self.call.output.sink
        parser, held, size = SseParser(), bytearray(), 0
        clock, patience = asyncio.get_running_loop().time, seconds(self.limit)
        while chunk := await response.content.read(PIECE_BYTES):
            if len(chunk) == PIECE_BYTES:  # more is waiting, so reading would not give way by itself
                self._behind, silence.at = True, math.inf
                await take_turn()
                silence.reschedule(clock() + patience)
            if self._behind or reader.kept > PIECE_BYTES:
                self._cover(reader.kept + len(parser.partial) + len(held))
            size = size + len(chunk) if reader.keeps_text or not call.spoken else len(parser.partial)
            if size > http.MAX_REPLY_BYTES:
                if not call.spoken or not sink or not reader.keeps_text:
                    raise http.too_large(Code.BACKEND_FAILED)
                reader.keeps_text = False
            events = parser.whole_events(chunk)
            if call.claim:
                call.claim.events += events.count(END)
            if events and not (reader.started and reader.can_skip(events)):
                events = await self._read_events(events, held)
                if reader.started and call.first_token_at is None:
                    call.first_token()
                    self.limit = call.endpoint.timeouts.idle
                    silence.reschedule(clock() + (patience := seconds(self.limit)))
                if reader.done:
                    break
            if reader.failure:  # nothing more is relayed, but its usage may yet come
                silence.reschedule(min(silence.at, clock() + LINGER_SECONDS))
                continue
            silence.at = clock() + patience
            if call.output.room:
                self.writing = True
                await call.output.room()
                self.writing, silence.at = False, clock() + patience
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
            self.writing, silence.at = False, clock() + patience
        if sink:
            reader.reply.ending = bytes(held + events) if reader.done else bytes(held)
        if reader.done and not response.content.is_eof():
            silence.reschedule(clock() + LINGER_SECONDS)
            await response.content.wait_eof()

    def _cover(self, size: int) -> None:
        if (needed := self._behind * BUFFER_BYTES + 2 * size) > self._covered:
            self.borrow(needed - self._covered)
            self._covered = needed

    async def _read_events(self, events: bytes, held: bytearray) -> bytes:
        """Returns those to relay."""
        call, reader, at, unasked = self.call, self.reader, 0, None
        for one in events.split(END):
            if (data := data_of(one) if one else None) is not None and not reader.done:
                try:
                    reader.feed(data)
                except ErrorInReply as error:
                    if call.output.verbatim and error.ends_reply:
                        reader.reply.fault, reader.done = self._error(200, data), True
                        break
                    if call.output.sink and (call.spoken or call.output.verbatim) and b"data:" in events[:at]:
                        call.spoken = True
                        await call.output.sink.write(bytes(held) + events[:at])
                    raise self._error(200, data) from None
                if reader.reply.fault and not call.output.verbatim and not reader.reply.finish:
                    raise reader.reply.fault  # after a finish reason, it reads on for the usage
                if call.output.sink and reader.is_only_usage(data) and call.request.lacks_usage:
                    unasked = one + END
            at += len(one) + len(END)
        return events.replace(unasked, b"") if unasked else events

    def _error(self, status: int, body: bytes, retry_after: float | None = None) -> ServerError:
        body = redact(body, self.secrets)
        error = server_error(self.reader.server, status, body, our_key=self.our_key, retry_after=retry_after)
        api, body_sent = self.call.request.api, self.call.request.body
        if error.code is Code.BACKEND_FAILED:
            if body_sent.get("previous_response_id") and error.lacks_state():
                error.lacks = "state"
            elif error.lacks_vision() and api.has_image(body_sent):
                error.lacks = "vision"
            elif api is not CHAT and error.lacks_item():
                error.lacks = "state"
            elif api is not CHAT and error.lacks_route():
                # A server that cannot count tokens may well answer messages.
                error.lacks = api.name if isinstance(api, ConversationApi) else "route"
        if error.lacks:  # it may serve other calls well
            error.transient, error.blamed, error.refusal = False, False, None
        return error
