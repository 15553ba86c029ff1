"""What to answer a chat request with. Nothing here waits or does I/O."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from shunter.simulation.mock.sampling import Unsatisfied, sample
from shunter.simulation.mock.settings import Settings
from shunter.simulation.mock.wire import Json, Refusal, Reply


@dataclass(frozen=True)
class Call:
    """A responder's answer that calls a tool. With no `arguments`, they are made to fit the tool's schema."""

    tool: str
    arguments: Json | None = None


Responder = Callable[[dict[str, Any]], str | Call | None]

FREE_TEXT = "Certainly! Here is a simulated answer in prose."

_TOKEN = re.compile(r"\s*(?:\w{1,12}|\S)|\s+")
_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_IMAGE = 256


class _Message(BaseModel):
    role: str
    content: str | list[Json] | None = None

    @property
    def characters(self) -> int:
        """An image counts the same however long its URL is."""
        if not isinstance(self.content, list):
            return len(self.content or "")
        rest = [part for part in self.content if part.get("type") != "image_url"]
        return (
            len(str(rest or "")) + (len(self.content) - len(rest)) * _TOKENS_PER_IMAGE * _CHARACTERS_PER_TOKEN
        )


class _Function(BaseModel):
    name: str
    parameters: Json | None = None


class _Tool(BaseModel):
    function: _Function


class _JsonSchema(BaseModel):
    name: str
    definition: Json | None = Field(None, alias="schema")


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _JsonSchema | None = None


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class ChatRequest(BaseModel):
    """The fields that change the answer. Others are ignored, as vLLM ignores those that it does not know."""

    model: str | None = None
    messages: list[_Message] = Field(min_length=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    response_format: _ResponseFormat | None = None
    tools: list[_Tool] | None = None
    tool_choice: Literal["none", "auto", "required"] | _Tool | None = None

    @property
    def include_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    @property
    def limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def prompt_tokens(self) -> int:
        characters = sum(message.characters for message in self.messages)
        return characters // _CHARACTERS_PER_TOKEN + _TOKENS_PER_MESSAGE * len(self.messages)


def admit(body: Json, settings: Settings) -> ChatRequest:
    """Raises the `Refusal` that vLLM would give before it queued the request."""
    chat = parse(body, settings)
    _check_length(chat.prompt_tokens, chat.limit, settings.context_tokens)
    return chat


def parse(body: Json, settings: Settings) -> ChatRequest:
    try:
        chat = ChatRequest.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        param = ".".join(map(str, first["loc"]))
        raise Refusal(400, f"{param}: {first['msg']}", param) from None
    if chat.model not in (None, settings.model):
        message = f"The model `{chat.model}` does not exist. Valid aliases: {settings.model}."
        raise Refusal(404, message, "model")
    if chat.stream_options and not chat.stream:
        raise Refusal(400, "Stream options can only be defined when `stream=True`.", "stream_options")
    return chat


def _check_length(prompt: int, limit: int | None, context: int) -> None:
    if prompt + (limit or 1) <= context:
        return
    cause = f"your prompt contains at least {prompt} input tokens, which exceeds this limit"
    if prompt > context:
        cause += " even without any output tokens"
    else:
        cause = f"you requested {limit or 1} output tokens and {cause}"
    raise Refusal(
        400,
        f"This model's maximum context length is {context} tokens. However, {cause}. Please reduce the "
        f"length of the input prompt. (parameter=input_tokens, value={prompt})",
        "input_tokens",
    )


def answer(chat: ChatRequest, said: str | Call | None, settings: Settings) -> Reply:
    """The reply that holds `said`, or by default something of the form that the request asks for."""
    tool = _forced_tool(chat)
    if isinstance(said, Call):
        offered = (one.function for one in chat.tools or () if one.function.name == said.tool)
        tool = next(offered, _Function(name=said.tool))
        text = None if said.arguments is None else json.dumps(said.arguments, ensure_ascii=False)
    else:
        text = said
    if text is None and (schema := _schema(chat, tool)) is not None:
        try:
            text = json.dumps(sample(schema), ensure_ascii=False)
        except Unsatisfied as error:
            raise Refusal(400, str(error), "tools" if tool else "response_format") from None
    tokens = _default_tokens(settings) if text is None else _TOKEN.findall(text)

    limit = chat.limit or settings.context_tokens - chat.prompt_tokens
    # A tool forced by name ends in "stop".
    finish_reason = "tool_calls" if tool and not isinstance(chat.tool_choice, _Tool) else "stop"
    if len(tokens) > limit:
        finish_reason = "length"
    return Reply(
        settings.model, chat.prompt_tokens, tokens[:limit], finish_reason, tool.name if tool else None
    )


def _forced_tool(chat: ChatRequest) -> _Function | None:
    if chat.tool_choice in (None, "none", "auto"):
        return None
    for tool in chat.tools or ():
        if not isinstance(chat.tool_choice, _Tool) or tool.function.name == chat.tool_choice.function.name:
            return tool.function
    raise Refusal(400, "`tool_choice` does not match any of the specified `tools`.", "tool_choice")


def _schema(chat: ChatRequest, tool: _Function | None) -> Json | None:
    if tool:
        return tool.parameters or {"type": "object"}
    wanted = chat.response_format
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"const": {"answer": "simulated"}}
    if wanted.json_schema is None:
        raise Refusal(400, "A `json_schema` response format needs `json_schema`.", "response_format")
    return wanted.json_schema.definition or {"type": "object"}


def _default_tokens(settings: Settings) -> list[str]:
    tokens = _TOKEN.findall(f" This is a simulated reply from {settings.model}.")
    tokens = list(islice(cycle(tokens), settings.reply_tokens or len(tokens)))
    return [tokens[0].lstrip(), *tokens[1:]]
