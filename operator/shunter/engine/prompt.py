"""One model step's question, in the forms in which verifiers put it. It does not care who answers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from shunter.comparison.cascade import features, prompt_length
from shunter.engine.disagreement import agree_in_substance
from shunter.engine.model_step import model_output, model_request
from shunter.engine.ports import ToolCall
from shunter.engine.tool_step import accepted, tool_call
from shunter.models.answers import schema_asked_by
from shunter.models.call import ModelRequest
from shunter.models.completion import Completion
from shunter.models.protocols.chat import CHAT
from shunter.models.protocols.conversation import ConversationApi
from shunter.runtime.fairness import off_loop
from shunter.spec.data import LARGE_BYTES
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope, TemplateError, as_data, as_text

SAMPLING_TEMPERATURE = 0.7

T = TypeVar("T")
Turn = dict[str, str]


class Consult(Protocol):
    def __call__(self, backend: str, request: ModelRequest, read: Callable[[Completion], T]) -> Awaitable[T]:
        """Sends a request and reads the reply, trying again after a fault that may pass."""


@dataclass(slots=True)
class Answer:
    backend: str
    text: str
    value: Any = None
    fault: RunError | None = None  # why it is no usable output
    truncated: bool = False
    reply_id: str | None = None


def follow_up(said: str, reply: str) -> list[Turn]:
    return [{"role": "assistant", "content": said}, {"role": "user", "content": reply}]


class Prompt:
    def __init__(
        self,
        node: Node,
        scope: Scope,
        consult: Consult,
        call_tool: Callable[[ToolCall], Awaitable[Any]],
        history: Sequence[Turn] = (),
        request: ModelRequest | None = None,
    ) -> None:
        """`history` follows the prompt in every request: an earlier answer, and why it was rejected."""
        assert node.step.llm is not None
        self._node, self._llm, self._scope = node, node.step.llm, scope
        self._consult, self._call_tool = consult, call_tool
        self._api = request.api if request and isinstance(request.api, ConversationApi) else CHAT
        self._headers = request.headers if request else None
        self._request = request.body if request else model_request(node, self._llm, scope)
        self._request = self._with(history) if history else self._request
        self._schema = schema_asked_by(request) if request else node.schema
        self._demanded_by = "response_format" if request else "outputSchema"

    @property
    def messages(self) -> Any:
        return self._request["messages"]

    async def insist(self, backend: str, turns: Sequence[Turn] = ()) -> Answer:
        """A usable answer, or RunError."""
        return await self._consult(
            backend, self._hinted(self._with(turns), {}), lambda reply: self._read(backend, reply)
        )

    async def attempt(self, backend: str, turns: Sequence[Turn] = (), sample: int = 0) -> Answer:
        """An answer that may have a `fault`. Each `sample` above 0 is a different random draw."""
        sampling = {"temperature": max(self._llm.temperature or 0, SAMPLING_TEMPERATURE)}
        sampling |= {"seed": (self._llm.seed or 0) + sample} if self._api.has_seed else {}
        request = self._hinted(self._with(turns), sampling if sample else {})

        def read(reply: Completion) -> Answer:
            try:
                return self._read(backend, reply)
            except RunError as error:
                return Answer(backend, reply.text, fault=error)

        return await self._consult(backend, request, read)

    async def remark(self, backend: str, turns: Sequence[Turn], most_tokens: int | None = None) -> str:
        """Free text about an answer, bound by no schema."""
        request = self._api.unconstrained(self._with(turns))
        if self._llm.stop:  # those are for the answer
            request = {name: value for name, value in request.items() if name != "stop"}
        terse: dict[str, Any] = {}
        if most_tokens:
            limit = "max_completion_tokens" if "max_completion_tokens" in request else self._api.limit_field
            terse = {limit: min(most_tokens, self._llm.max_tokens or most_tokens), "temperature": 0}
        return await self._consult(backend, self._hinted(request, terse), lambda reply: reply.text)

    def gist(self, answer: Answer) -> str | None:
        """The part by which answers are compared, less case and spacing; None for one that is unusable."""
        if answer.fault:
            return None
        compare = self._node.parts.get("compare")
        try:
            part = compare.value(self._scope.plus(output=answer.value)) if compare else answer.value
        except TemplateError:  # it lacks that part
            return None
        return " ".join(as_text(_sorted(as_data(part))).casefold().split()).rstrip(".")

    async def features(self, answer: Answer, earlier: Sequence[Answer]) -> list[float]:
        """What a cascade's gate weighs."""

        def read() -> list[float]:
            agrees = any(
                agree_in_substance(self._node, self._scope, one.value, answer.value) for one in earlier
            )
            length = prompt_length(self._api.messages(self._request))
            return features(length, answer.text, usable=not answer.truncated, agrees=agrees)

        return await off_loop(read) if len(answer.text) > LARGE_BYTES else read()

    async def objection(self, answer: Answer) -> str | None:
        """Why the step's schema or check turns the answer down, or None."""
        if answer.fault:
            return str(answer.fault)
        check, parts = self._llm.check, self._node.parts
        scope = self._scope.plus(output=answer.value)
        try:
            if check and check.expression and not parts["expression"].value(scope):
                return f"it does not satisfy: {check.expression}"
            if check and check.http:
                call = replace(tool_call(parts["check"], check.http, scope), effect=check.effect)
                accepted(parts["check"], await self._call_tool(call), scope)
        except TemplateError as error:
            return f"checking it {error}"
        except RunError as error:
            if error.code is not Code.TOOL_REJECTED:
                raise
            return str(error)
        return None

    def _with(self, turns: Sequence[Turn]) -> dict[str, Any]:
        return self._api.followed_by(self._request, turns) if turns else self._request

    def _read(self, backend: str, reply: Completion) -> Answer:
        value = model_output(self._schema, reply, self._demanded_by)
        return Answer(backend, reply.text, value, truncated=reply.truncated, reply_id=reply.reply_id)

    def _hinted(self, body: dict[str, Any], own: dict[str, Any]) -> ModelRequest:
        """A field that the user has set too is one that the server takes."""
        return ModelRequest(body | own, own.keys() - body.keys(), self._api, headers=self._headers)


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value
