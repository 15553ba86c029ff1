"""What a model's reply holds, whichever API it came by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shunter.spec.errors import RunError


@dataclass(frozen=True)
class ToolUse:
    """A call that a model asks for."""

    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON
    extra: Mapping[str, Any] = field(default_factory=dict)  # such as a signature; it goes back with the call


@dataclass(slots=True)
class Completion:
    text: str = ""  # without any reasoning
    input_tokens: int = 0
    output_tokens: int = 0
    truncated: bool = False  # it stopped at a token limit
    tool_uses: Sequence[ToolUse] = ()
    cached_tokens: int = 0  # of the input tokens
    finish: str | None = None  # in the server's word
    reply_id: str | None = None  # if the server may have stored it for a later request to refer to
    declined: bool = False
    unanswered: bool = False  # it has only reasoning, or announces a tool call and makes none
    echo: Mapping[str, Any] | None = None  # fields of the message that the server wants back with its calls

    # The rest is for a reply that is relayed.
    body: bytes | None = None  # as it came, if it was not streamed
    content_type: str = "application/json"
    ending: bytes = b""  # a stream's last events, held back until the reply has been accepted
    fault: RunError | None = None  # what is wrong with a reply that is passed on all the same

    @property
    def said(self) -> Any:
        """As a trajectory holds it: the text, or with tool calls, the message."""
        calls = [{"name": use.name, "arguments": use.arguments} for use in self.tool_uses]
        return {"content": self.text, "toolCalls": calls} if calls else self.text
