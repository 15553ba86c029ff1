"""`forEach` and `repeat`. Both are bounded before they start."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from shunter.engine.journal import Waiting
from shunter.engine.record import StepRecord
from shunter.engine.turns import Turns
from shunter.runtime import memory
from shunter.runtime.fairness import off_loop, take_turn
from shunter.spec.errors import Code, RunError
from shunter.spec.graph.graph import Node
from shunter.spec.graph.templates import Scope, TemplateError
from shunter.spec.kinds.duration import seconds
from shunter.spec.kinds.step import ForEach, Repeat

Once = Callable[[Scope], Awaitable[Any]]
Pause = Callable[[str, int], Awaitable[None]]  # for a duration, before that iteration

# Seconds. A replay and the profiler have no deadline, and someone waits for them.
LONGEST_TRIAL_DELAY = 5.0


def trial_delay(loop: Repeat) -> float:
    """The seconds that a replay or the profiler waits between two iterations."""
    return min(seconds(loop.delay), LONGEST_TRIAL_DELAY) if loop.delay else 0.0


def items_of(node: Node, loop: ForEach, scope: Scope) -> list[Any]:
    """A list that is none, as from a skipped step, is empty."""
    items = node.parts["items"].value(scope)
    if not isinstance(items, list | None):
        raise TemplateError("has forEach.items that do not give a list")
    if len(items := items or []) > loop.max_items:
        raise RunError(
            Code.LIMIT_EXCEEDED, f"its list has {len(items)} items and maxItems is {loop.max_items}"
        )
    return items


def unfinished(loop: Repeat) -> RunError:
    return RunError(Code.LIMIT_EXCEEDED, f"until is still false after maxIterations, {loop.max_iterations}")


async def for_each(node: Node, loop: ForEach, scope: Scope, record: StepRecord, once: Once) -> list[Any]:
    """After a failure no further item starts."""
    items = await off_loop(items_of, node, loop, scope)
    results: list[Any] = [None] * len(items)
    waiting = list(enumerate(items))[::-1]
    parked: list[int] = []
    record.loop = turns = Turns()

    async def work() -> None:
        while waiting:
            index, item = waiting.pop()
            try:
                with turns.taking(index, item) as noted:
                    results[index] = noted["output"] = await once(scope.plus(item=item, index=index))
            except Waiting:  # the other items need not wait for its approval
                parked.append(index)
                await take_turn()
                continue
            except (RunError, TemplateError) as error:
                waiting.clear()
                error.args = (f"(item {index}) {error}",)
                raise
            record.iterations += 1
            await take_turn()

    workers = [asyncio.create_task(work()) for _ in range(min(loop.concurrency, len(items)))]
    try:
        await asyncio.gather(*workers)
    except (RunError, TemplateError):
        while record.acting and (busy := [worker for worker in workers if not worker.done()]):
            await asyncio.wait(busy, return_when=asyncio.FIRST_COMPLETED)
        raise
    finally:
        for worker in workers:
            worker.cancel()
    if parked:
        raise Waiting
    return results


async def repeat(
    node: Node, loop: Repeat, scope: Scope, record: StepRecord, once: Once, pause: Pause | None = None
) -> Any:
    """With no `pause`, as when a model is only measured, it takes no delay."""
    output, previous_size = None, 0
    record.loop = turns = Turns()
    for index in range(loop.max_iterations):
        if index and loop.delay and pause:
            await pause(loop.delay, index)
        turn = scope.plus(previous=output, index=index)
        with memory.tallying() as charged, turns.taking(index) as noted:
            output = noted["output"] = await once(turn)
        memory.charge(-previous_size)
        previous_size = charged[0]
        record.iterations += 1
        if await off_loop(
            node.parts["until"].value, turn.plus(output=output), like=(node.step.name, "until")
        ):
            return output
        await take_turn()
    raise unfinished(loop)
