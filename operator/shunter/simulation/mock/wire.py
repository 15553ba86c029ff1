"""The bodies that vLLM 0.35 sends, field for field. `system_fingerprint` says that they are simulated."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any

import orjson

FINGERPRINT = "shunter-simulator"
DONE = b"data: [DONE]\n\n"

Json = dict[str, Any]

_ERROR_TYPES = {
    400: "BadRequestError",
    404: "NotFoundError",
    429: "RateLimitError",
    503: "ServiceUnavailableError",
}
_ENDING = {"stop_reason": None, "token_ids": None, "weight_versions": None}


class Refusal(Exception):
    """A request that is answered with an error body."""

    def __init__(
        self, status: int, message: str, param: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {} if retry_after is None else {"Retry-After": f"{retry_after:g}"}
        kind = _ERROR_TYPES.get(status, "InternalServerError" if status >= 500 else "BadRequestError")
        self.body: Json = {"error": {"message": message, "type": kind, "param": param, "code": status}}
        if status == 401:
            self.body = {"error": "Unauthorized"}


@dataclass(frozen=True)
class Reply:
    """An answer in full, before it is paced out. With a `tool`, the tokens spell its arguments."""

    model: str
    prompt_tokens: int
    tokens: list[str]
    finish_reason: str
    tool: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    created: int = field(default_factory=lambda: int(time.time()))

    @property
    def call_id(self) -> str:
        return f"chatcmpl-tool-{self.id}"


def completion(reply: Reply) -> Json:
    text = "".join(reply.tokens)
    message: Json = {"role": "assistant", "content": text}
    message |= dict.fromkeys(("refusal", "audio", "function_call", "reasoning"))
    if reply.tool:
        message |= {"content": "", "tool_calls": [_call(reply, {"name": reply.tool, "arguments": text})]}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reply.finish_reason}
    usage: Json = _usage(reply) | {"completion_tokens_details": None}
    usage["prompt_tokens_details"]["multimodal_tokens"] = None
    return {
        **_head(reply, "chat.completion"),
        "choices": [choice | _ENDING | {"routed_experts": None}],
        "service_tier": None,
        "system_fingerprint": FINGERPRINT,
        "usage": usage,
        **dict.fromkeys(("prompt_logprobs", "prompt_token_ids", "prompt_text")),
        **dict.fromkeys(("kv_transfer_params", "ec_transfer_params", "metrics")),
    }


def opening_frames(reply: Reply) -> bytes:
    choice = _choice({"role": "assistant", "content": ""})
    frames = _frame(reply, [choice], prompt_token_ids=None, prompt_text=None)
    if reply.tool:
        call = _call(reply, {"name": reply.tool}) | {"index": 0}
        frames += _delta_frame(reply, {"content": None, "tool_calls": [call]})
    return frames


def token_frame(reply: Reply, token: str) -> bytes:
    if reply.tool:
        call = {"index": 0, "function": {"arguments": token}}
        return _delta_frame(reply, {"content": None, "tool_calls": [call]})
    return _delta_frame(reply, {"content": token})


def closing_frames(reply: Reply, include_usage: bool) -> bytes:
    choices = [_choice({}) | {"finish_reason": reply.finish_reason} | _ENDING]
    if not include_usage:
        return _frame(reply, choices, system_fingerprint=FINGERPRINT, kv_transfer_params=None) + DONE
    usage = _frame(reply, [], usage=_usage(reply), system_fingerprint=FINGERPRINT)
    return _frame(reply, choices, kv_transfer_params=None) + usage + DONE


def model_list(model: str, context_tokens: int) -> Json:
    created = int(time.time())
    permission = {
        "id": f"modelperm-{secrets.token_hex(8)}",
        "object": "model_permission",
        "created": created,
        **dict.fromkeys(("allow_sampling", "allow_logprobs", "allow_view"), True),
        **dict.fromkeys(("allow_create_engine", "allow_search_indices", "allow_fine_tuning"), False),
        "organization": "*",
        "group": None,
        "is_blocking": False,
    }
    card = {"id": model, "object": "model", "created": created, "owned_by": FINGERPRINT, "root": model}
    card |= {"parent": None, "max_model_len": context_tokens, "permission": [permission]}
    return {"object": "list", "data": [card]}


def _head(reply: Reply, kind: str) -> Json:
    return {"id": f"chatcmpl-{reply.id}", "object": kind, "created": reply.created, "model": reply.model}


def _call(reply: Reply, function: Json) -> Json:
    return {"id": reply.call_id, "type": "function", "function": function}


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "total_tokens": reply.prompt_tokens + len(reply.tokens),
        "completion_tokens": len(reply.tokens),
        "prompt_tokens_details": {"cached_tokens": 0, "created_cache_tokens": 0},
    }


def _choice(delta: Json) -> Json:
    return {"index": 0, "delta": delta, "logprobs": None, "finish_reason": None}


def _delta_frame(reply: Reply, delta: Json) -> bytes:
    return _frame(reply, [_choice(delta) | {"token_ids": None}], kv_transfer_params=None)


def _frame(reply: Reply, choices: list[Json], **rest: Any) -> bytes:
    return b"data: %b\n\n" % orjson.dumps(_head(reply, "chat.completion.chunk") | {"choices": choices} | rest)
