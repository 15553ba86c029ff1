"""The cache, the queue and the status, without a cluster."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.controller.cache import Cache, Key
from shunter.controller.queue import WorkQueue
from shunter.controller.status import Reconciled, merge_patch, status_for
from shunter.runtime.kube.client import Listing
from shunter.spec.kinds.registry import WORKFLOWS
from shunter.spec.kinds.status import Reason
from tests.support.properties import seeded
from tests.support.waiting import eventually


def a_body(name, version):
    return {"metadata": {"namespace": "shop", "name": name, "resourceVersion": str(version)}}


@seeded(400)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans()), min_size=1, max_size=8), st.data())
def test_the_cache_holds_the_latest_word_on_each_object_in_any_order(history, data):
    """Events and listings are lost, repeated and shuffled."""
    state, messages = {}, []
    for version, (name, exists) in enumerate(history, 1):
        state[name] = a_body(name, version) if exists else None
        messages += [("event", version, {name: state[name]}), ("list", version, dict.fromkeys("ab") | state)]
    cache, latest = Cache(lambda *_: None), {}
    for how, version, facts in data.draw(st.lists(st.sampled_from(messages), max_size=12)):
        if how == "list":
            cache.relist(WORKFLOWS, Listing([body for body in facts.values() if body], str(version)))
        for name, body in facts.items():
            if how == "event" and body:
                cache.put(WORKFLOWS, body)
            elif how == "event":
                cache.delete(Key(WORKFLOWS, "shop", name), version)
            if version > latest.get(name, (0,))[0]:
                latest[name] = version, body
        for name, (_, body) in latest.items():
            assert cache.get(Key(WORKFLOWS, "shop", name)) == body


async def test_the_queue_merges_additions_and_lets_no_key_wait_for_another():
    handled, release = [], asyncio.Event()

    async def handle(key):
        handled.append(key)
        if key == "slow":
            await release.wait()

    queue = WorkQueue(handle)
    queue.add("slow")
    await asyncio.sleep(0)
    assert handled == []
    queue.open()
    await eventually(lambda: handled)
    for key in ("slow", "slow", "quick", "quick"):
        queue.add(key)
    await eventually(lambda: len(queue) == 1)
    assert handled == ["slow", "quick"]
    release.set()
    await eventually(lambda: len(queue) == 0)
    assert handled == ["slow", "quick", "slow"]


async def test_the_queue_retries_until_it_succeeds():
    faults = [OSError(), ValueError()]

    async def handle(key):
        if faults:
            raise faults.pop()

    queue = WorkQueue(handle, first_wait=0.001)
    queue.open()
    queue.add("key")
    await eventually(lambda: len(queue) == 0)
    assert faults == []


def patched(target, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    base = target if isinstance(target, dict) else {}
    merged = base | {key: patched(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.integers(0, 2) | st.lists(KEYS, max_size=2), lambda inner: st.dictionaries(KEYS, inner), max_leaves=6
)


@seeded()
@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_a_merge_patch_turns_old_into_new_and_is_empty_only_for_equals(old, new):
    patch = merge_patch(old, new)
    assert patched(old, patch) == new
    assert bool(patch) == (old != new)


@pytest.mark.parametrize("first", Reason)
def test_a_status_changes_only_with_its_finding(first):
    body = {"metadata": {"generation": 3}}
    before = Reconciled(first, "x" * 50_000)
    body["status"] = status_for(body, before, "then")
    assert status_for(body, before, "now") == body["status"]
    for second in Reason:
        after = Reconciled(second, "why")
        ready, *others = status_for(body, after, "now")["conditions"]
        assert ready["lastTransitionTime"] == ("then" if before.ready == after.ready else "now")
        assert (ready["reason"], ready["observedGeneration"]) == (second, 3)
        assert [other["status"] for other in others] == ([] if after.ready else ["True"])
