"""How a simulated server behaves, and the faults that it can be given."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

FaultKind = Literal["status", "hang", "reset", "truncate", "abort", "free_text", "malformed"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)

    model: str = Field("simulated", min_length=1)
    first_token_seconds: float = Field(0, ge=0)
    tokens_per_second: float | None = Field(None, gt=0, description="For each request. None: instant.")
    concurrency: int = Field(32, ge=1)
    batch_slowdown: float = Field(0, ge=0, description="How much longer a token takes in a full batch.")
    max_queue: int | None = Field(None, ge=0, description="None: unbounded, as in vLLM.")
    context_tokens: int = Field(32768, ge=1)
    api_key: str | None = Field(None, repr=False)
    reply_tokens: int | None = Field(None, ge=1, le=1_000_000, description="Length of the default reply.")
    metric_names: Literal["current", "old", "both"] = "current"


class Fault(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: FaultKind
    status: int = Field(503, ge=400, le=599, description="For `status`.")
    retry_after: float | None = Field(None, ge=0, description="For `status`: the Retry-After header.")
    count: int | None = Field(1, ge=1, description="Requests to affect. None: all, until cleared.")
    after_tokens: int | None = Field(
        None,
        ge=0,
        description="Where a reply breaks. None: `hang` and `reset` at once, `truncate` and `abort` halfway.",
    )
