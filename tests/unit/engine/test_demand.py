"""The executor against a plain recursive evaluator, on random graphs."""

import asyncio
import cProfile
import pstats
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shunter.engine.ports import Ports
from shunter.engine.run import Executor, RunRequest
from shunter.spec.errors import Code, RunError
from tests.support.factories import a_workflow, loaded_workflow, tool
from tests.support.properties import seeded


class Adder:
    """A tool that adds up its body, taking a varying number of turns of the loop."""

    def __init__(self, rng, failing=()):
        self.rng, self.failing, self.called = rng, failing, []

    async def call(self, call):
        name = call.url.rpartition("/")[2]
        self.called.append(name)
        for _ in range(self.rng.randrange(4)):
            await asyncio.sleep(0)
        if name in self.failing:
            raise RunError(Code.TOOL_FAILED, "no")
        return sum(map(int, call.body.strip(b"[]").split(b",")))


def random_graph(rng, size):
    graph = {}
    for at in range(size):
        earlier = list(graph)
        reads, after = (rng.sample(earlier, rng.randint(0, min(most, at))) for most in (3, 1))
        gate = rng.choice(earlier) if earlier and rng.random() < 0.4 else None
        graph[f"s{at}"] = {"own": rng.randrange(10), "reads": reads, "after": after, "gate": gate}
        graph[f"s{at}"]["adds"] = random_additions(rng, earlier) if rng.random() < 0.25 else []
    return graph


def random_additions(rng, earlier):
    """Each reads some of the others, and perhaps a step of the workflow. The last is the result."""
    return [
        {"uses": rng.sample(range(at), rng.randint(0, at)), "static": rng.choice([None, *earlier])}
        for at in range(rng.randint(1, 4))
    ]


def growing_step(name, node, when):
    added, templates = [], []
    for at, addition in enumerate(node["adds"]):
        static = f"{{{{ steps.{addition['static']}.output or 0 }}}}" if addition["static"] else 0
        body = [1, static, "{{ arguments.uses | sum }}"]
        templates.append(tool(f"t_{name}_{at}", f"http://t/{name}.n{at}", using={"body": body}))
        uses = [{"from": f"n{other}"} for other in addition["uses"]]
        added.append({"name": f"n{at}", "template": templates[-1]["name"], "arguments": {"uses": uses}})
    grow = {"templates": [template["name"] for template in templates]}
    value = {"steps": added, "result": added[-1]["name"]}
    return {"name": name, "value": value, "grow": grow, "after": node["after"], **when}, templates


def as_workflow(graph):
    steps, templates = [], []
    for name, node in graph.items():
        body = [node["own"], *(f"{{{{ steps.{read}.output or 0 }}}}" for read in node["reads"])]
        when = {"when": f"(steps.{node['gate']}.output or 0) is even"} if node["gate"] else {}
        if node["adds"]:
            step, more = growing_step(name, node, when)
            steps.append(step)
            templates += more
            continue
        steps.append(tool(name, f"http://t/{name}", using={"body": body}, after=node["after"], **when))
    return a_workflow(*steps, outputs=list(graph), templates=templates)


def reference(graph, outputs):
    values = {}

    def value(name):
        if name not in values:
            node = graph[name]
            if node["gate"] and (value(node["gate"]) or 0) % 2:
                values[name] = None
            else:
                for earlier in node["after"]:
                    value(earlier)
                if node["adds"]:
                    values[name] = added_value(name, len(node["adds"]) - 1)
                else:
                    values[name] = node["own"] + sum(value(read) or 0 for read in node["reads"])
        return values[name]

    def added_value(owner, at):
        addition = graph[owner]["adds"][at]
        static = (value(addition["static"]) or 0) if addition["static"] else 0
        values[f"{owner}.n{at}"] = 1 + static + sum(added_value(owner, other) for other in addition["uses"])
        return values[f"{owner}.n{at}"]

    return {name: value(name) for name in outputs}, values


async def execute(workflow, outputs, tools):
    return await Executor(
        loaded_workflow(workflow), RunRequest(outputs=outputs), Ports(None, tools)
    ).execute()


@seeded(200)
@given(st.integers(0, 2**32))
def test_exactly_the_needed_steps_run_once_each(seed):
    rng = random.Random(seed)
    graph = random_graph(rng, rng.randint(1, 12))
    outputs = rng.sample(list(graph), rng.randint(1, min(3, len(graph))))
    expected, values = reference(graph, outputs)
    needed = {name for name, value in values.items() if value is not None}
    calling = {name for name in needed if name not in graph or not graph[name]["adds"]}
    adder = Adder(rng, failing={name for name in sorted({*graph, *values}) if rng.random() < 0.05})

    record = asyncio.run(execute(as_workflow(graph), outputs, adder))

    statuses = {name: step.status for name, step in record.steps.items()}
    if calling & adder.failing:
        assert record.status == "failed"
        assert set(adder.called) <= calling
        assert {name for name, status in statuses.items() if status == "failed"} <= adder.failing
        assert all(statuses[name] == "notDemanded" for name in graph.keys() - values.keys())
    else:
        assert record.outputs == expected
        assert sorted(adder.called) == sorted(calling)
        assert statuses == {
            name: "succeeded" if name in needed else "skipped" if name in values else "notDemanded"
            for name in {*graph, *values, *statuses}
        }


async def test_a_long_chain_meets_no_recursion_limit():
    steps = [{"name": "s0", "value": 0}]
    steps += [
        {"name": f"s{at}", "value": f"steps.s{at - 1}.output + 1", "when": "true"} for at in range(1, 3000)
    ]
    assert (await execute(a_workflow(*steps), [], None)).outputs == {"s2999": 2999}


def test_the_work_of_a_run_is_linear_in_its_graph():
    """Counted in Python calls, so that no clock is involved."""

    async def calls_for(size):
        steps = [
            tool(
                f"s{at}",
                "http://t/s",
                using={"body": [1]},
                after=[f"s{n}" for n in {at - 1, at // 2} if 0 <= n < at],
            )
            for at in range(size)
        ]
        loaded, profile = loaded_workflow(a_workflow(*steps)), cProfile.Profile()
        with profile:
            record = await Executor(loaded, RunRequest(), Ports(None, Adder(random.Random(0)))).execute()
        assert record.status == "succeeded"
        return pstats.Stats(profile).total_calls

    assert asyncio.run(calls_for(2000)) / asyncio.run(calls_for(500)) == pytest.approx(4, rel=0.1)
