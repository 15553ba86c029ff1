import shutil

import pytest
from aiohttp import web

from testbed.processes import closed_address
from tests.support.cli import EXAMPLES, save, serving, shunter
from tests.support.factories import a_backend, a_fleet, a_workflow, llm
from tests.support.waiting import eventually


def edited_example(tmp_path, *edits):
    folder = shutil.copytree(EXAMPLES / "support", tmp_path / "support")
    for file in folder.iterdir():
        text = file.read_text()
        for old, new in edits:
            text = text.replace(old, new)
        file.write_text(text)
    return folder


@pytest.mark.parametrize(
    ("old", "new", "file", "cause"),
    [
        (
            "steps.topic.output.topic ==",
            "steps.topik.output.topic ==",
            "workflow.yaml",
            'did you mean "topic"?',
        ),
        ("[large, small]", "[large, smal]", "workflow.yaml", 'no ModelBackend "smal"'),
        ("maxCost: 0.001", "maxCost: 0.00001", "workflow.yaml", "raise maxCost to 0.000096"),
        ("backend: small", "backend: tiny", "fleet.yaml", "no such ModelBackend"),
    ],
)
async def test_validate_gives_file_line_and_cause(tmp_path, old, new, file, cause):
    folder = edited_example(tmp_path, (old, new))
    line = next(at for at, text in enumerate((folder / file).read_text().splitlines(), 1) if new in text)
    result = await shunter("validate", "-f", folder, "-o", "json")
    assert result.code == 1
    assert result.err.splitlines()[-1].startswith(f"{folder / file}:{line}: ")
    assert cause in result.err
    assert result.json["findings"][-1]["line"] == line


async def test_plan_has_the_documented_shape_and_reads_standard_input():
    text = "\n---\n".join(file.read_text() for file in (EXAMPLES / "support").iterdir())
    (workflow,) = (await shunter("plan", "-f", "-", "-o", "json", stdin=text)).json["workflows"]
    plan = workflow["plans"][0]
    assert (workflow["name"], plan["outputs"], plan["tier"], plan["language"]) == (
        "support",
        ["topic", "reply"],
        "normal",
        None,
    )
    assert plan["steps"] == {
        "topic": {"backend": "small", "verifier": "none"},
        "reply": {"backend": "large", "verifier": "none"},
    }
    assert (plan["quality"], plan["cost"]) == pytest.approx(((1 - 0.9 * 0.07) * 0.95, 0.000976))
    assert plan["latencySeconds"] == pytest.approx(0.1 + 5 / 90 + 0.2 + 0.4 + 250 / 30)


async def test_plan_explains_itself_in_text():
    out = (await shunter("plan", "-f", EXAMPLES / "support")).out
    assert "large is more accurate but breaks maxCost" in out
    assert "small everywhere" in out


async def test_the_support_example_runs(rig, tmp_path):
    rig.answers["Is this about shipping, billing or other? where?"] = '{"topic": "shipping"}'
    rig.tool.script.append(web.json_response({"state": "sent"}))
    folder = edited_example(
        tmp_path,
        ("http://qwen-72b:8000/v1", rig.urls["large"]),
        ("http://qwen-7b:8000/v1", rig.urls["small"]),
        ("Qwen/Qwen2.5-72B-Instruct", "large"),
        ("Qwen/Qwen2.5-7B-Instruct", "small"),
        ("http://orders", rig.tool_url),
    )
    inputs = ("--input", "message=where?", "--input", "order_id=007")
    env = {"SHUNTER_SECRET_ORDERS_TOKEN": "t0ken"}
    result = await shunter(
        "run", "support", "-f", folder, *inputs, "--output", "reply", "-o", "json", env=env
    )
    assert result.json["outputs"] == {"reply": 'Customer: where?\nTheir order: {"state": "sent"}'}
    assert (rig.tool.calls[0].target, rig.tool.calls[0].headers["Authorization"]) == (
        "/orders/007",
        "Bearer t0ken",
    )


async def test_the_minimal_example_runs_and_prints_text_as_text(rig):
    await rig.simulate("simulated")
    text = (EXAMPLES / "minimal.yaml").read_text().replace("http://127.0.0.1:8000/v1", rig.urls["simulated"])
    given = "text=[/bold] a=b \x1b[2J 日本"
    result = await shunter("run", "notes", "-f", "-", "--input", given, "--output", "summary", stdin=text)
    assert "[/bold] a=b \\x1b[2J 日本" in result.out
    assert "notDemanded" in result.out


async def test_run_takes_json_inputs_and_fails_with_the_cause(tmp_path):
    inputs = [{"name": "n", "schema": {"type": "integer"}}, {"name": "more"}]
    steps = {"name": "total", "value": "inputs.n + inputs.more | sum"}, llm("ask")
    file = save(tmp_path / "w.yaml", a_workflow(*steps, outputs=["total", "ask"], inputs=inputs), *a_fleet())
    asked = ("run", "support", "-f", file, "--input", "n=1", "--input", "more:=[2, 3]")
    assert (await shunter(*asked, "--output", "total", "-o", "json")).json["outputs"] == {"total": 6}
    failed = await shunter(*asked)
    assert failed.code == 1
    assert f"cannot connect to {closed_address()}: connection refused" in failed.err


async def test_references_stay_inside_a_namespace(tmp_path):
    workflow, backend = a_workflow(llm("a"), backends=["large"]), a_backend()
    workflow["metadata"]["namespace"] = "team-a"
    assert (await shunter("validate", "-f", save(tmp_path / "w.yaml", workflow, backend))).code == 0
    backend["metadata"]["namespace"] = "team-b"
    result = await shunter("validate", "-f", save(tmp_path / "w.yaml", workflow, backend))
    assert 'no ModelBackend "large" in namespace team-a' in result.err


async def test_serve_follows_edits_and_survives_a_bad_one(rig, tmp_path):
    file = save(tmp_path / "w.yaml", a_workflow(llm("a", "first")), *rig.fleet())
    async with serving("-f", file) as (process, url):

        async def answer():
            return (await rig.request("POST", f"{url}/v1/workflows/support/runs")).body["outputs"]["a"]

        async def edited():
            return await answer() == "the second"

        assert await answer() == "first"
        save(file, a_workflow(llm("a", "the second")), *rig.fleet())
        await eventually(edited)
        save(file, a_workflow(llm("a", "{{ steps.nope.output }}")), *rig.fleet())
        while b"steps.nope" not in await process.stderr.readuntil():
            pass
        assert await edited()


async def test_a_port_in_use_is_a_clear_error(rig):
    result = await shunter("serve", "-f", EXAMPLES / "minimal.yaml", "--port", rig.url.rpartition(":")[2])
    assert result.code == 1
    assert "already in use" in result.err


async def test_the_demo_optimises_an_agent_rolls_back_and_tours_a_workflow(tmp_path):
    seen = (await shunter("demo", "--out", tmp_path, "-o", "json")).json
    assert_the_story_was_told(seen["story"], tmp_path)
    assert_the_tour_showed_spared_steps_a_moved_one_and_a_burst(seen)


def assert_the_story_was_told(story, out):
    plan = {step["name"]: step["to"] for step in story["report"]["steps"]}
    assert plan == {"classify_ticket": "small", "fetch_order": "small", "calculate_refund": "large"}
    assert "My order" not in (out / "report.md").read_text()
    assert "discount" in (out / "report.html").read_text()
    cheaper = {
        one["step"]
        for one in story["rollout"]
        if one["canary"]["costPerCall"] < one["control"]["costPerCall"] / 2
    }
    assert cheaper == {"classify_ticket", "fetch_order"}
    assert {one["step"] for one in story["rollback"]["promises"] if not one["holds"]} == cheaper
    assert story["rollback"]["smallCallsAfter"] == 0


def assert_the_tour_showed_spared_steps_a_moved_one_and_a_burst(seen):
    assert seen["simulated"]
    assert [plan["steps"]["reply"]["backend"] for plan in seen["plans"][:2]] == ["large", "small"]
    assert {step["status"] for run in seen["runs"] for step in run["steps"]} == {
        "succeeded",
        "skipped",
        "notDemanded",
    }
    assert [step["forecast"] for step in seen["dryRun"]["steps"]] == [
        "willRun",
        "mightRun",
        "willRun",
        "notDemanded",
    ]
    burst, after = (
        [(run["tier"] == "normal", run["steps"][2]["backend"]) for run in seen["burst"][phase]]
        for phase in ("burst", "after")
    )
    assert (False, "small") in burst
    assert after[-1] == (True, "large")


async def test_the_demo_runs_on_one_server_of_the_users(rig):
    sim = await rig.simulate("theirs", api_key="their-key")
    refused = await shunter("demo", "--server", rig.urls["theirs"])
    assert "SHUNTER_DEMO_API_KEY" in refused.err
    result = await shunter(
        "demo", "--server", rig.urls["theirs"].removesuffix("/v1"), env={"SHUNTER_DEMO_API_KEY": "their-key"}
    )
    assert (result.code, "SIMULATED" in result.out) == (0, False)
    assert sim.received >= 4
    assert "burst" not in result.out
    assert "optimize" not in result.out


HI = [{"role": "user", "content": "hello there you"}]


async def test_serve_needs_no_workflow(rig, tmp_path):
    async with serving("-f", save(tmp_path / "b.yaml", a_backend(url=rig.urls["large"]))) as (_, url):
        reply = await rig.request(
            "POST", f"{url}/v1/chat/completions", json={"model": "large", "messages": HI}
        )
    assert reply.body["choices"][0]["message"]["content"] == "hello there you"
