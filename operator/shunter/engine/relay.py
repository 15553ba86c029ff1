"""Forwards an application's own request to a model server, and its reply back, byte for byte.

Only whole events are passed on, so that a stream which breaks can still be ended with an error frame.
"""

import asyncio
import re
from collections import deque
from collections.abc import Callable

import aiohttp
import orjson

from shunter.engine.model_client import is_error, mid_answer, refusal
from shunter.engine.ports import Forwarding, Refused, Relayed, ResponseSink
from shunter.models import http
from shunter.models.secrets import Secrets, redact
from shunter.models.sse import SseParser
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.duration import seconds

WHOLE_REPLY_SECONDS = 600.0  # with no stream there is no first token to wait for

_FAILED = Code.BACKEND_FAILED
_ABORTED = re.compile(rb'"finish_reason"\s*:\s*"(?:abort|error)"')
_FINISHED = re.compile(rb'"finish_reason"\s*:\s*"[^"]')  # some servers send "" until the end
_RESPONSE_ENDED = re.compile(rb'"type"\s*:\s*"(?:response\.(?:completed|incomplete|failed)|error)"')
_ERROR_FRAME = re.compile(rb'^data: ?(\{\s*"(?:error"|object"\s*:\s*"error").*)', re.M)
_ENDINGS = (b"\n\n", b"\r\n\r\n", b"\r\r")


class RelayClient:
    def __init__(self, session: aiohttp.ClientSession, secrets: Secrets) -> None:
        self._session = session
        self._secrets = secrets

    async def forward(
        self, endpoint: Endpoint, request: Forwarding, sink: ResponseSink, started: Callable[[], None]
    ) -> Relayed:
        keys = [self._secrets(endpoint.api_key_secret_ref)] if endpoint.api_key_secret_ref else []
        headers = {**request.headers, "Content-Type": "application/json"}
        if keys:
            headers["Authorization"] = f"Bearer {keys[0]}"
        server, timeouts = http.server_of(endpoint.url), endpoint.timeouts
        patience = seconds(timeouts.first_token) if request.streams else WHOLE_REPLY_SECONDS
        url = endpoint.url.rstrip("/") + request.path
        try:
            async with (
                asyncio.timeout(patience) as silence,
                self._session.post(
                    url, data=request.body, headers=headers, allow_redirects=False
                ) as response,
            ):
                sink.pass_headers(response.headers)
                if response.status == 200 and response.content_type == "text/event-stream":
                    stream = _Stream(server, keys, request, sink)
                    return await stream.pass_on(response, started, silence, seconds(timeouts.idle))
                body = await http.read_body(response, _FAILED)
        except (aiohttp.ClientError, ValueError) as error:
            raise http.transport_error(_FAILED, server, error) from None
        except TimeoutError:
            raise RunError(_FAILED, f"{server} fell silent", transient=True, silent=True) from None
        if response.status != 200:
            body = redact(body, keys)
            raise Refused(refusal(server, response, body), response.status, body)
        if _ABORTED.search(body):
            raise RunError(_FAILED, f"{server} gave up while answering", transient=True)
        return Relayed(*_tokens([body]), body, response.content_type)


class _Stream:
    def __init__(self, server: str, keys: list[str], request: Forwarding, sink: ResponseSink) -> None:
        self._server, self._keys, self._sink = server, keys, sink
        self._ends_in_done = request.path.endswith("/completions")
        self._choices, self._finished = request.choices, 0
        self._partial = bytearray()
        self._last: deque[bytes] = deque(maxlen=4)

    async def pass_on(
        self,
        response: aiohttp.ClientResponse,
        started: Callable[[], None],
        silence: asyncio.Timeout,
        idle: float,
    ) -> Relayed:
        clock, renewed = asyncio.get_running_loop().time, None
        async for chunk in response.content.iter_any():
            if not (events := self._whole_events(chunk)) or (renewed is None and b"data:" not in events):
                continue
            if b'"abort"' in events or b'"error"' in events:
                await self._raise_any_error(events)
            if renewed is None:
                started()
            if renewed is None or clock() - renewed > idle / 20:  # a timer for each token is costly
                renewed = clock()
                silence.reschedule(renewed + idle * 1.05)
            if self._choices > 1:
                self._finished += len(_FINISHED.findall(events))
            self._last.append(events)
            await self._sink.write(events)
        return await self._finish()

    async def _raise_any_error(self, events: bytes) -> None:
        if _ABORTED.search(events):
            raise self._fault("gave up while answering")
        for found in _ERROR_FRAME.finditer(events):
            frame = redact(found[1], self._keys)
            try:
                parsed = orjson.loads(frame)
            except ValueError:
                parsed = {"error": True}
            if not is_error(parsed):
                continue
            if self._last and found.start():  # with nothing sent yet, another backend can still take over
                await self._sink.write(events[: found.start()])
            meaning = mid_answer(self._server, frame)
            match parsed:
                case {"error": {"code": 400}} | {"code": 400}:  # a bad request must not eject its server
                    meaning.transient = False
            raise Refused(meaning, 502 if meaning.transient else 400, frame)

    def _whole_events(self, chunk: bytes) -> bytes:
        if not self._partial and chunk.endswith(b"\n\n"):
            return chunk
        searched = max(0, len(self._partial) - 3)
        self._partial += chunk
        if len(self._partial) > http.MAX_REPLY_BYTES:
            raise http.too_large(_FAILED)
        cut = max(
            (at + len(end) for end in _ENDINGS if (at := self._partial.rfind(end, searched)) >= 0), default=0
        )
        events = bytes(self._partial[:cut])
        del self._partial[:cut]
        return events

    async def _finish(self) -> Relayed:
        tail = b"".join(self._last)
        done = tail.rstrip().endswith(b"[DONE]")
        if not (done or self._every_answer_ended(tail)):
            raise self._fault("cut its answer short")
        if self._ends_in_done and not done:
            await self._sink.write(b"data: [DONE]\n\n")
        # The last event of /responses has the whole answer before its usage.
        return Relayed(*_tokens(SseParser().feed(tail[-4096:] if self._ends_in_done else tail)), tail=tail)

    def _every_answer_ended(self, tail: bytes) -> bool:
        if self._choices > 1:
            return self._finished >= self._choices
        return bool((_FINISHED if self._ends_in_done else _RESPONSE_ENDED).search(tail))

    def _fault(self, what: str) -> RunError:
        return RunError(_FAILED, f"{self._server} {what}", transient=True)


def _tokens(documents: list[bytes]) -> tuple[int, int]:
    for document in reversed(documents):
        if b'"input_tokens"' in document or b'"prompt_tokens"' in document:
            try:
                reply = orjson.loads(document)
                usage = reply.get("response", reply)["usage"]
                if "prompt_tokens" in usage:
                    counts = usage["prompt_tokens"], usage.get("completion_tokens")
                else:  # as /responses names them
                    counts = usage["input_tokens"], usage.get("output_tokens")
                return abs(int(counts[0])), abs(int(counts[1] or 0))
            except (ValueError, TypeError, LookupError, AttributeError):
                continue
    return 0, 0
