"""An application's own call to a model, as the router reads it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile

from shunter.models.call import ModelRequest
from shunter.models.protocols.conversation import ConversationApi, Json
from shunter.models.traits import INSTRUCTING, traits_of
from shunter.router.requests import LANGUAGE, parse_spend_limit
from shunter.router.sink import HttpSink
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.matching import Traits

SPEND_HEADER = "Shunter-Spend-Limit"


@dataclass(slots=True)
class AppCall:
    request: ModelRequest
    headers: Mapping[str, str]
    sink: HttpSink
    run: str = ""  # these three once it has been identified
    goes_on: bool = False  # other calls may join its run
    opening: str | None = None  # where its run is known by its conversation
    _messages: list[Json] | None = None

    @property
    def api(self) -> ConversationApi:
        """Only a conversation can be planned or recorded."""
        assert isinstance(self.request.api, ConversationApi)
        return self.request.api

    @property
    def messages(self) -> list[Json]:
        if self._messages is None:
            try:
                self._messages = self.api.messages(self.request.body)
            except ValueError as error:
                raise RunError(Code.INVALID_REQUEST, str(error)) from None
        return self._messages

    @property
    def is_readable(self) -> bool:
        """If not, it is left for a server to refuse."""
        try:
            return isinstance(self.request.api, ConversationApi) and self.messages is not None
        except RunError:
            return False

    @property
    def results(self) -> list[Json]:
        """Those of tools, with which its conversation ends. A framework may add instructions after them."""
        turns = (message for message in reversed(self.messages) if message.get("role") not in INSTRUCTING)
        return [*takewhile(lambda message: message.get("role") == "tool", turns)][::-1]

    @property
    def last_said(self) -> Json | None:
        return next((message for message in reversed(self.messages) if message.get("role") == "user"), None)

    @property
    def previous_response(self) -> str | None:
        return given if isinstance(given := self.request.body.get("previous_response_id"), str) else None

    @property
    def language(self) -> str | None:
        """Tags must never break an application, so one that is malformed counts as absent."""
        tag = self.headers.get("Shunter-Language", "").strip()
        if tag and not LANGUAGE.fullmatch(tag):
            self.sink.warn("bad_language", "Shunter-Language is not a language tag, and was passed over")
            return None
        return tag or None

    @property
    def spend_limit(self) -> float | None:
        if (given := self.headers.get(SPEND_HEADER)) is None:
            return None
        try:
            return parse_spend_limit(float(given), SPEND_HEADER)
        except ValueError:
            return parse_spend_limit(given, SPEND_HEADER)

    def traits(self, *, with_user: bool) -> Traits:
        return traits_of(self.api, self.request.body, self.messages, with_user=with_user)
