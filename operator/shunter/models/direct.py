"""A model that is known by a URL alone, such as a judge behind a router or a gateway."""

import aiohttp
import orjson

from shunter.models.call import CallRecord, ModelRequest
from shunter.models.caller import ModelCaller, Observer, Pinned
from shunter.models.completion import Completion
from shunter.models.retry import RetryPolicy
from shunter.models.transport import HttpTransport
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.backend import Timeouts
from shunter.spec.kinds.base import SecretKeyRef

PASS_HEADER = "Shunter-Pass"  # a router neither matches such a call to a step nor records it

_KEY = SecretKeyRef(name="given", key="key")
_PATIENT = RetryPolicy(3, "250ms", "5m")


class DirectModel(Observer):
    """It counts the tokens of its calls."""

    def __init__(self, session: aiohttp.ClientSession, url: str, key: str | None) -> None:
        self._transport = HttpTransport(session, lambda _: key or "")
        self._endpoint = Endpoint(
            url=url,
            model="",
            headers={PASS_HEADER: "true"},
            api_key_secret_ref=_KEY if key else None,
            timeouts=Timeouts(firstToken="5m"),
        )
        self.input_tokens = self.output_tokens = 0

    async def ask(self, model: str, request: ModelRequest) -> Completion:
        """Raises RunError."""
        pinned = Pinned(self._endpoint.model_copy(update={"model": model}))
        return await ModelCaller(self._transport, pinned, _PATIENT, self).call(
            model, request, lambda reply: reply
        )

    async def models(self) -> list[str]:
        """Those that the server lists. Raises RunError."""
        listing = await self._transport.get(self._endpoint, "/models")
        try:
            return [str(item["id"]) for item in orjson.loads(listing)["data"]]
        except (ValueError, LookupError, TypeError):
            return []

    def call_ended(self, call: CallRecord) -> None:
        self.input_tokens += call.reply.input_tokens
        self.output_tokens += call.reply.output_tokens
