"""Replicas of a shared router that serve one run."""

import random
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from shunter.engine.record import StepRecord
from shunter.models.http import new_session
from shunter.router import peers as module
from shunter.router.accounts import Account, Accounts, run_digest
from shunter.router.callers import Callers
from shunter.router.peers import PEERS_PATH, Peers
from shunter.router.sessions import IDLE_SECONDS, Sessions
from shunter.runtime.listener import listening
from testbed.processes import free_port
from tests.support.factories import a_workflow, loaded_workflow
from tests.support.waiting import eventually


@pytest.mark.parametrize("seed", range(5))
def test_accounts_agree_in_any_order_and_if_heard_twice(seed):
    dice, accounts = random.Random(seed), Accounts()
    news = [Account(run="r", age=n, limit=20 - n, spent={"ab"[n % 2]: n}) for n in range(10)] * 2
    dice.shuffle(news)
    *_, last = (accounts.merge(one, 100) for one in news)
    assert last == Account(run="r", age=9, limit=11, spent={"a": 8, "b": 9})


def test_an_id_that_has_been_idle_begins_a_new_run():
    accounts = Accounts()
    accounts.merge(Account(run="r", spent={"a": 1}), 0)
    assert accounts.merge(Account(run="r"), IDLE_SECONDS + 1) == Account(run="r")


class Replica:
    def __init__(self, peers, loaded):
        self.peers, self.loaded, self.sessions, self.life = peers, loaded, Sessions(), AsyncExitStack()

    async def call(self, cost, limit=None):
        """The run's state after it, once the others have been told."""
        language = self.loaded.language_of("en", {})
        session = self.sessions.get("support", "r") or self.sessions.begin(
            self.loaded, "r", language, kept=True
        )
        await self.peers.ask(session, "r", limit)
        self.peers.bring_up_to_date(session, state := session.enter())
        state.spent += cost
        session.leave(StepRecord("a"))
        self.peers.tell(session, state)
        await eventually(lambda: not self.peers._telling)
        return state


@pytest.fixture
async def replicas(tmp_path, monkeypatch):
    """Three that share a key, and one that has another."""
    monkeypatch.setattr(module, "ANSWER_SECONDS", 30)
    loaded = loaded_workflow(a_workflow(objective={"deadline": "60s", "spendLimit": 10}))
    addresses, made = [("127.0.0.1", free_port()) for _ in range(4)], []
    async with new_session() as session, AsyncExitStack() as stack:
        for address, key in zip(addresses, "aaab", strict=True):
            (folder := tmp_path / key).mkdir(exist_ok=True)
            (folder / "shop").write_text(key * 16)
            made.append(replica := Replica(Peers(addresses, session), loaded))
            replica.peers.signer = Callers(folder, None)
            await replica.peers.look_up()
            app = web.Application()
            app.router.add_post(PEERS_PATH, replica.peers.answer)
            await stack.enter_async_context(replica.life)
            await replica.life.enter_async_context(listening(app, *address))
        yield made


async def test_spend_adds_up_wherever_calls_land(replicas):
    assert [(await replicas[at].call(1)).spent for at in (0, 1, 0, 2, 1, 1)] == [1, 2, 3, 4, 5, 6]


async def test_the_deadline_counts_from_the_first_call_anywhere(replicas):
    first, second, *_ = replicas
    await first.peers._exchange(Account(run=run_digest("support", "r"), age=3000))
    state = await second.call(0)
    assert state.deadline == pytest.approx(state.started_at + 60, abs=0.01)
    assert state.deadline < module.time.time() - 2900


async def test_a_limit_that_one_call_lowered_binds_the_others(replicas):
    await replicas[0].call(1, limit=2)
    assert (await replicas[1].call(0)).spend_limit == 2


async def test_what_a_lost_replica_spent_still_counts(replicas):
    await replicas[0].call(7)
    await replicas[0].life.aclose()
    assert (await replicas[1].call(1)).spent == 8


async def test_one_without_a_callers_key_is_neither_heard_nor_told(replicas):
    await replicas[3].call(100)
    assert (await replicas[0].call(1)).spent == 1
    assert (await replicas[3].call(0)).spent == 100
