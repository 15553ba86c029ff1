"""Tries something again after a fault that may pass, within a step's number of tries and a run's time."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from shunter.engine.record import StepRecord
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.step import Step

MAX_RETRY_WAIT = 60.0

T = TypeVar("T")


async def with_retries(
    step: Step,
    record: StepRecord,
    attempt: Callable[[], Awaitable[T]],
    deadline: float | None,
    give_up: Callable[[RunError], bool],
) -> T:
    """`deadline` is on the event loop's clock."""
    tries = 0
    while True:
        tries += 1
        record.attempts += 1
        try:
            if _ends_with_its_run(step, deadline):
                return await attempt()
            async with asyncio.timeout(seconds(step.timeout)):
                return await attempt()
        except TimeoutError:
            error = RunError(
                Code.STEP_TIMEOUT, f"no answer within {step.timeout}", transient=True, silent=True
            )
        except RunError as failure:
            error = failure
        backoff = seconds(step.retry.backoff) * 2 ** (tries - 1) * random.uniform(0.75, 1.25)
        wait = max(min(backoff, MAX_RETRY_WAIT), error.retry_after or 0)
        too_late = wait > MAX_RETRY_WAIT or (
            deadline is not None and asyncio.get_running_loop().time() + wait >= deadline
        )
        if tries >= step.retry.attempts or not error.transient or too_late or give_up(error):
            raise error
        await asyncio.sleep(wait)


def _ends_with_its_run(step: Step, deadline: float | None) -> bool:
    """Then its own timer, which is costly, could never fire. A call to a tool may outlive the deadline."""
    if deadline is None or step.llm is None or step.llm.tools:
        return False
    return deadline <= asyncio.get_running_loop().time() + seconds(step.timeout)
