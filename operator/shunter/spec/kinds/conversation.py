"""What a workflow carries over between runs."""

from typing import Annotated

from pydantic import Field

from shunter.spec.kinds.base import WHOLE, ApiModel, Identifier, Unique
from shunter.spec.kinds.duration import Duration

MAX_CONVERSATION_BYTES = 1024 * 1024


class Conversation(ApiModel):
    """Values that carry over between the runs that name one conversation. It needs a collector."""

    values: Annotated[list[Identifier], Field(min_length=1, max_length=64), Unique()] = Field(
        description="Each is the name of an input and of an output. One run's output is the next run's input."
    )
    max_bytes: Annotated[int, Field(ge=64, le=MAX_CONVERSATION_BYTES), WHOLE] = Field(
        65_536, description="The most that they may take together, as JSON. A run that would pass it fails."
    )
    expiry: Duration = Field("24h", description="They are deleted this long after the last run.")
