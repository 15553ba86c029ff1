import asyncio

import pytest

from shunter.runtime.timeouts import TICK_SECONDS, AwakeTimeout, Timeout

pytestmark = pytest.mark.usefixtures("idle_clock")


def after(seconds):
    return asyncio.get_running_loop().time() + seconds


async def test_each_timeout_fires_for_its_own_task_in_order():
    fired = []

    async def wait(seconds):
        with pytest.raises(TimeoutError), Timeout(after(seconds)):
            await asyncio.Event().wait()
        fired.append(seconds)

    with Timeout(None):
        await asyncio.gather(wait(0.3), wait(0.01))
    assert fired == [0.01, 0.3]


async def test_one_that_is_put_off_or_left_does_not_fire():
    with Timeout(after(0.01)):
        pass
    with Timeout(after(0.01)) as timeout:
        timeout.at = after(3600)
        await asyncio.sleep(0.03)
    assert asyncio.current_task().cancelling() == 0


async def test_a_wait_that_is_not_counted_leaves_the_rest_of_the_time():
    began = after(0)
    with pytest.raises(TimeoutError), Timeout(after(0.05)) as timeout:  # noqa: PT012
        await timeout.not_counting(asyncio.sleep(0.1))
        await asyncio.Event().wait()
    assert after(0) - began == pytest.approx(0.15, abs=0.01)


async def test_one_can_be_brought_forward():
    with pytest.raises(TimeoutError), Timeout(after(3600)) as timeout:  # noqa: PT012
        timeout.reschedule(after(0))
        await asyncio.Event().wait()


async def test_an_inner_timeout_leaves_an_outer_one_that_fires_with_it_to_be_seen():
    with pytest.raises(TimeoutError), Timeout(at := after(0.01)):  # noqa: PT012
        try:
            with Timeout(at):
                await asyncio.Event().wait()
        except TimeoutError:
            pytest.fail("the inner one took the outer one's cancellation")


async def test_a_cancellation_is_no_timeout():
    async def wait():
        with Timeout(after(3600)):
            await asyncio.Event().wait()

    task = asyncio.create_task(wait())
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("seconds", [0.01, TICK_SECONDS, 0.6])
async def test_an_awake_timeout_takes_its_time_when_nothing_holds_the_loop_up(seconds):
    began = after(0)
    with pytest.raises(TimeoutError), AwakeTimeout(seconds):
        await asyncio.Event().wait()
    assert after(0) - began == pytest.approx(seconds, abs=0.02)
