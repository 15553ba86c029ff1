"""The conversation that a model step sends."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from shunter.spec.kinds.base import ApiModel, Expression

Prompt = Annotated[str, Field(min_length=1, max_length=262_144)]


class Message(ApiModel):
    """One message, or all those of a history."""

    exactly_one_of: ClassVar[tuple[str, ...]] = ("user", "assistant", "history")

    user: Prompt | None = Field(None, description="Template of a user message.")
    assistant: Prompt | None = Field(None, description="Template of an assistant message.")
    history: Expression | None = Field(
        None, description="Expression that gives a list of chat messages, each with `role` and `content`."
    )
    images: Expression | None = Field(
        None, description="With `user`: expression that gives an image's URL or `data:` URL, or a list."
    )
    other_roles: Literal["Refuse", "Omit"] | None = Field(
        None,
        description="With `history`: what becomes of system messages, tool calls and their results, "
        "which are never sent. Absent: `Refuse`, which fails the step.",
    )
