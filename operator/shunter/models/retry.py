"""Tries something again after a fault that may pass, within a step's number of tries and a run's time."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from shunter.runtime.timeouts import Timeout
from shunter.spec.errors import Code, RunError
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.step import Step

MAX_RETRY_WAIT = 60.0

T = TypeVar("T")


@dataclass(slots=True)
class RetryPolicy:
    attempts: int = 1
    backoff: str = "200ms"
    timeout: str | None = None  # of each try
    deadline: float | None = None  # on the event loop's clock

    @classmethod
    def of(cls, step: Step, deadline: float | None = None) -> "RetryPolicy":
        return cls(step.retry.attempts, step.retry.backoff, step.timeout, deadline)

    def wait_after(self, error: RunError, tries: int) -> float | None:
        """None if there is to be no further try."""
        if tries >= self.attempts or not error.transient:
            return None
        backoff = seconds(self.backoff) * 2 ** (tries - 1) * random.uniform(0.75, 1.25)
        wait = max(min(backoff, MAX_RETRY_WAIT), error.retry_after or 0)
        late = self.deadline is not None and asyncio.get_running_loop().time() + wait >= self.deadline
        return None if late or wait > MAX_RETRY_WAIT else wait


async def with_retries(
    policy: RetryPolicy,
    attempt: Callable[[], Awaitable[T]],
    give_up: Callable[[RunError], bool] = lambda _: False,
    tries: int = 0,
) -> T:
    """`tries` have been made already."""
    while True:
        tries += 1
        try:
            if policy.timeout is None:
                return await attempt()
            with Timeout(asyncio.get_running_loop().time() + seconds(policy.timeout)):
                return await attempt()
        except TimeoutError:
            error = RunError(Code.STEP_TIMEOUT, f"no answer within {policy.timeout}", transient=True)
        except RunError as failure:
            error = failure
        if (wait := policy.wait_after(error, tries)) is None or give_up(error):
            raise error
        await asyncio.sleep(wait)
