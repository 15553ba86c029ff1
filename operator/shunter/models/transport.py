"""One try at one call, over HTTP: its keys, its body and its timer."""

import asyncio
from collections.abc import Callable, Set

import aiohttp

from shunter.load.backend_state import Outage
from shunter.models import http
from shunter.models.call import CallRecord
from shunter.models.completion import Completion
from shunter.models.connection import credentials_for, url_for
from shunter.models.dialect import Dialect, encode, spareable
from shunter.models.errors import ServerError, fault, server_error
from shunter.models.exchange import Exchange, TextSender
from shunter.models.secrets import Secrets, redact
from shunter.runtime import memory
from shunter.runtime.fairness import is_heavy, off_loop
from shunter.runtime.timeouts import Timeout
from shunter.spec.data import LARGE_BYTES
from shunter.spec.errors import Code, RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.duration import seconds

WHOLE_REPLY = "10m"  # with no stream there is no first token to wait for
MAX_DIALECTS = 4096

_FAILED = Code.BACKEND_FAILED


def withdrawn(backend: str) -> RunError:
    return RunError(Code.BACKEND_WITHDRAWN, f"{backend} {Outage.WITHDRAWN.value}", had_no_effect=True)


class HttpTransport:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        secrets: Secrets,
        is_withdrawn: Callable[[str], bool] | None = None,
    ) -> None:
        self._session, self._secrets, self._is_withdrawn = session, secrets, is_withdrawn
        self._dialects: dict[tuple[str, str], Dialect] = {}

    async def complete(self, call: CallRecord) -> Completion:
        """A request is sent again at once without a field that the server refuses and Shunter can spare."""
        if call.endpoint.withdrawn or (self._is_withdrawn and self._is_withdrawn(call.backend)):
            raise withdrawn(call.backend)
        key = call.endpoint.url, call.endpoint.model
        if (dialect := self._dialects.get(key)) is None:
            if len(self._dialects) >= MAX_DIALECTS:
                self._dialects.clear()
            dialect = self._dialects[key] = Dialect()
        request, verbatim = call.request, call.output.verbatim
        refused = dialect.refused and dialect.refused & spareable(request, verbatim=verbatim)
        while True:
            try:
                reply = await self._exchange(call, dialect, refused)
            except ServerError as error:
                more = {
                    name for name in spareable(request, verbatim=verbatim) - refused if error.rejects(name)
                }
                if call.spoken or not more:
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
            credentials = credentials_for(endpoint, self._secrets, request.api)
        except RunError as error:
            error.blamed, error.refusal = True, str(error)
            raise
        headers, our_key = {**(request.headers or {}), "Content-Type": "application/json"}, True
        if call.tags:
            headers |= call.tags
        # The caller's own key goes only to the backend that it named, if that is ours and has none.
        named = request.body.get("model") in (call.backend, endpoint.model)
        if request.own_keys is not None and named and not endpoint.granted:
            our_key = bool(credentials.secrets) or "authorization" in map(str.lower, credentials.headers)
            headers |= {} if our_key else request.own_keys

        reader = request.api.reader(server, request.body)
        call.reply, reader.keeps_text = reader.reply, output.needs_text
        if output.sink:  # the application gets the text as it is
            reader.relayed = True
        else:
            reader.reasoning, reader.unopened = endpoint.reasoning, dialect.unopened
        exchange = Exchange(call, reader, credentials.secrets, our_key)
        if sender := output.on_text and TextSender(call):
            reader.on_text = sender.say
        exchange.limit = endpoint.timeouts.first_token if request.streams else WHOLE_REPLY
        body = (
            await off_loop(encode, request, endpoint, refused)
            if is_heavy()
            else encode(request, endpoint, refused)
        )
        if len(body) > LARGE_BYTES and body is not request.raw:
            exchange.borrow(len(body))
        try:
            with Timeout(asyncio.get_running_loop().time() + seconds(exchange.limit)) as silence:
                async with self._session.post(
                    url_for(endpoint, request.api.path),
                    data=http.payload_of(body),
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
                        await exchange.read_whole(response, silence)
        except (aiohttp.ClientError, ValueError) as error:
            if not (reader.done or reader.failure):
                raise http.transport_error(_FAILED, server, error) from None
        except TimeoutError:
            if not (reader.done or reader.failure):
                raise exchange.lapse() from None
        finally:
            if exchange.borrowed:
                memory.charge(-exchange.borrowed)
        if reader.failure:
            raise reader.failure
        reply = (
            await off_loop(reader.finish)
            if reader.kept > LARGE_BYTES and not output.on_text
            else reader.finish()
        )
        if (
            sender
            and output.held
            and not (reply.tool_uses or reply.fault or reply.unanswered or reply.declined)
        ):
            sender.say_the_rest()
        if reader.kept > 4096:
            memory.charge(len(reply.text))
        if not output.sink:
            dialect.unopened = reader.unopened
        if reply.fault and not output.verbatim:
            raise reply.fault
        if not reader.done:
            reply.ending += reader.last_event
        return reply
