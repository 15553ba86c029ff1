"""What is recorded of each item and iteration of a loop."""

from aiohttp import web

from shunter.engine.turns import MAX_CHARACTERS, MAX_TURNS
from tests.support.factories import a_workflow, llm, tool


async def turns_of(rig, step, items=(), **spec):
    rig.apply(a_workflow(step, **spec))
    run = (await rig.run({"items": items})).body["id"]
    return (await rig.request("GET", f"/v1/runs/{run}")).body["steps"][0]["content"].get("turns", [])


async def test_items_that_run_at_once_keep_their_own_prompts_and_each_is_redacted_and_cut(rig):
    step = llm("each", "say {{ item }}", forEach={"items": "inputs.items"})
    capture = {"redactPatterns": ["card-[0-9]+"], "maxBytes": 1024}
    turns = await turns_of(rig, step, ["a", "b", "card-4111", "x" * 2000], capture=capture)
    assert [turn["prompt"][0]["content"] for turn in turns[:2]] == ["say a", "say b"]
    assert "4111" not in str(turns)
    assert turns[2]["redacted"] == turns[3]["cut"] == ["item", "prompt", "output"]


async def test_each_iteration_keeps_its_own_prompt(rig):
    turns = await turns_of(rig, llm("again", "try {{ index }}", repeat={"until": "index == 1"}))
    assert [turn["output"] for turn in turns] == ["try 0", "try 1"]


async def test_a_long_loop_keeps_its_first_turns_and_the_one_that_failed(rig):
    loop = {"items": "inputs.items", "concurrency": 1, "maxItems": 200}
    rig.tool.script[:] = [*(web.json_response(1) for _ in range(MAX_TURNS + 2)), web.Response(status=400)]
    turns = await turns_of(rig, tool("each", f"{rig.tool_url}/{{{{ item }}}}", forEach=loop), [*range(110)])
    assert [turn["index"] for turn in turns] == [*range(MAX_TURNS), MAX_TURNS + 2]
    assert turns[-1]["call"]["url"].endswith(f"/{MAX_TURNS + 2}")
    assert not turns[-1]["ended"]


async def test_large_items_are_kept_only_up_to_a_size(rig):
    step = tool("each", rig.tool_url, forEach={"items": "inputs.items"})
    assert len(await turns_of(rig, step, ["x" * (MAX_CHARACTERS // 3)] * 4)) == 2
