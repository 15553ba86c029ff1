"""What a router has measured of backends' answers since its last poll. It holds no content."""

from typing import Annotated

from pydantic import Field

from shunter.spec.formats.base import Record

MAX_TALLIES = 1024

_Sum = Annotated[float, Field(ge=0, le=1e30)]

Moments = tuple[_Sum, _Sum, _Sum]  # the number of values, their sum, and the sum of their squares

NOTHING: Moments = (0, 0, 0)


class Tally(Record):
    """Answers of one backend at one skill, of the kind that a Profile's unverified row describes."""

    backend: str
    model: str
    skill: str = Field(max_length=63)
    language: str | None = Field(None, max_length=35)  # that of the plan
    input_tokens: Moments = NOTHING
    output_tokens: Moments = NOTHING
    seconds_per_token: Moments = NOTHING  # after the first, of those that could be timed
