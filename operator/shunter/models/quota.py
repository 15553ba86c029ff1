"""A call's claim on its team's quota. Only calls to a granted backend come here."""

import math
from contextlib import suppress
from typing import Any

from shunter.load.backend_state import FlowQueue
from shunter.load.leases import Claim
from shunter.models.call import CallRecord
from shunter.models.errors import ServerError
from shunter.models.protocols.chat import COMPLETIONS
from shunter.models.protocols.conversation import ConversationApi
from shunter.models.protocols.messages import COUNT_TOKENS
from shunter.spec.data import dumps
from shunter.spec.errors import Code

MAX_TOKENS = 10**8  # beyond this, a count is nonsense
IMAGE_BYTES = (
    16 * 1024
)  # a request with an image is taken to be this long: its size says little of its tokens

_LENGTHS = ("max_completion_tokens", "max_tokens", "max_output_tokens")


def claim_for(call: CallRecord, flow: FlowQueue, now: float) -> Claim | None:
    """Raises RunError if the quota is used up."""
    granted, request = call.endpoint.granted, call.request
    if not granted or not (key := granted.quota(flow.spec.team)) or request.api is COUNT_TOKENS:
        return None
    body = request.body
    most = next(filter(None, (_count(body.get(name)) for name in _LENGTHS)), math.inf)
    prompts = body.get("prompt")  # /v1/completions takes several, each a text or a list of token ids
    several = len(prompts) if isinstance(prompts, list) and prompts and not _count(prompts[0]) else 1
    answers = several * (_count(body.get("n")) or 1)
    if not isinstance(request.api, ConversationApi) and request.api is not COMPLETIONS:
        answers = 0
    size = len(request.raw or dumps(body))
    if size > IMAGE_BYTES and request.api.has_image(body):
        size = IMAGE_BYTES
    return flow.state.leases.of(key).claim(granted.limits, call.endpoint.cost, size, most, answers, now)


def settle(call: CallRecord, claim: Claim) -> None:
    reply, error = call.reply, call.error
    read, written = min(reply.input_tokens, MAX_TOKENS), min(reply.output_tokens, MAX_TOKENS)
    unsent = call.permit is not None and not call.permit.was_sent
    turned_down = error is not None and (
        error.had_no_effect or isinstance(error, ServerError) or error.code is Code.BACKEND_FAILED
    )
    if (call.status != "cancelled" and (read or written)) or unsent or (turned_down and not claim.events):
        claim.counted(read, written, claim.prices.of(read, written, min(reply.cached_tokens, read)))
    else:
        claim.uncounted(read, written, streams=call.request.streams)


def _count(value: Any) -> int:
    """As leniently as a server may read it. 0 if it is no count."""
    with suppress(ValueError, TypeError, OverflowError):
        return min(max(int(value), 0), MAX_TOKENS)
    return 0
