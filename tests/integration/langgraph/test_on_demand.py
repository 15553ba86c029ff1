import operator
import random
from typing import Annotated, Literal, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

from shunter.langgraph import Uses, on_demand


class State(TypedDict, total=False):
    a: int
    b: int
    c: int
    d: int
    e: int
    f: int
    parts: Annotated[list, operator.add]


class Sketch:
    def __init__(self):
        self.builder, self.uses, self.ran = StateGraph(State), {}, []

    def node(self, name, reads="", writes=None, does=None, **options):
        def run(state):
            self.ran.append(name)
            return does(state) if does else {writes or name: 1 + sum(state[key] for key in reads)}

        self.builder.add_node(f"make_{name}", run, **options)
        self.uses[f"make_{name}"] = Uses(reads=list(reads), writes=[writes or name])

    def edges(self, *pairs):
        for start, end in pairs:
            self.builder.add_edge(START if start == "^" else f"make_{start}", f"make_{end}")

    def only(self, *outputs, **options):
        self.ran.clear()
        return on_demand(self.builder.compile(**options), outputs, self.uses)


@pytest.mark.parametrize("seed", range(40))
def test_on_random_graphs_the_outputs_are_the_same_and_only_their_ancestors_run(seed):
    rng, sketch, reads = random.Random(seed), Sketch(), {}
    for at, name in enumerate("abcdef"):
        before = rng.sample("abcdef"[:at], rng.randint(0, at))
        reads[name] = [key for key in before if rng.random() < 0.6]
        sketch.node(name, reads[name])
        sketch.builder.add_edge([f"make_{key}" for key in before] or START, f"make_{name}")
    whole, outputs = sketch.builder.compile().invoke({}), rng.sample("abcdef", rng.randint(1, 2))

    def behind(key):
        return {key}.union(*map(behind, reads[key]))

    needed = set().union(*map(behind, outputs))
    assert sketch.only(*outputs).invoke({}) == {key: whole[key] for key in needed} | {"parts": []}
    assert sorted(sketch.ran) == sorted(needed)


def looping():
    """`b` counts to three, and the router reads it. `c` comes after that loop, and `d` beside it."""

    def again(state) -> Literal["make_b", "make_c"]:
        return "make_b" if state["b"] < 3 else "make_c"

    sketch = Sketch()
    sketch.node("a")
    sketch.node("b", "b", does=lambda state: {"b": state.get("b", 0) + 1})
    sketch.node("c")
    sketch.node("d")
    sketch.edges("^a", "ab", "^d")
    sketch.builder.add_conditional_edges("make_b", again)
    sketch.uses["again"] = Uses(reads=["b"])
    return sketch


@pytest.mark.parametrize(("output", "ran"), [("a", "a"), ("d", "d"), ("c", "bbbc")])
async def test_a_router_and_what_it_reads_run_only_if_they_lead_to_something_wanted(output, ran):
    sketch = looping()
    assert (await sketch.only(output).ainvoke({}))[output] == 1
    assert "".join(sketch.ran) == ran


def test_what_is_not_declared_runs_and_keeps_every_writer():
    sketch = looping()
    del sketch.uses["make_d"]
    sketch.only("a").invoke({})
    assert sorted(sketch.ran) == list("abbbcd")


@pytest.mark.parametrize("destinations", [("make_b", END), None])
def test_a_node_that_jumps_runs_for_the_sake_of_its_target(destinations):
    sketch = Sketch()
    sketch.node("a", does=lambda state: Command(goto="make_b"), destinations=destinations)
    sketch.node("b")
    sketch.edges("^a")
    assert sketch.only("b").invoke({})["b"] == 1


def test_a_jump_that_is_not_declared_is_seen_though_its_target_has_another_way_in():
    def gate(state):
        return Command(goto="make_b")

    sketch = Sketch()
    sketch.node("a")
    sketch.node("b")
    sketch.edges("^a")
    sketch.builder.add_node(gate).add_edge(START, "gate")
    sketch.builder.add_conditional_edges("make_a", lambda state: END, ["make_b", END])
    sketch.uses["gate"] = Uses()
    assert sketch.only("b").invoke({})["b"] == 1


def test_a_fan_out_is_sent_only_when_wanted():
    sketch = Sketch()
    sketch.node("parts", does=lambda state: {"parts": [state]})
    sketch.node("a")
    sketch.edges("^a")
    sketch.builder.add_conditional_edges(
        "make_a", lambda s: [Send("make_parts", n) for n in (1, 2)], ["make_parts"]
    )
    assert sketch.only("a").invoke({}) == {"a": 1, "parts": []}
    assert sketch.only("parts").invoke({})["parts"] == [1, 2]


def test_the_original_is_untouched_and_the_copy_keeps_its_checkpointer_and_interrupts():
    sketch, thread = looping(), {"configurable": {"thread_id": "1"}}
    graph = sketch.only("c", checkpointer=InMemorySaver(), interrupt_before=["make_a", "make_c"])
    assert graph.invoke({}, thread) == {"b": 3, "parts": []}
    assert graph.invoke(None, thread)["c"] == 1
    assert sketch.builder.compile().invoke({}).keys() == {*"abcd", "parts"}


@pytest.mark.parametrize(
    ("outputs", "uses", "message"),
    [
        (["part"], {}, '"part", which is not a key of the state; did you mean "parts"'),
        ("a", {}, r"write \['a'\]"),
        (["a"], {"make_z": Uses()}, '"make_z", which is not a node or a router function'),
        (["a"], {"make_a": Uses(reads=["z"])}, 'make_a uses "z"'),
    ],
)
def test_a_wrong_declaration_is_named(outputs, uses, message):
    with pytest.raises((ValueError, TypeError), match=message):
        on_demand(looping().builder.compile(), outputs, uses)
