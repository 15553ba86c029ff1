"""Text in any script comes out of every path as it went in: not normalised, trimmed or escaped."""

import csv
import json
from urllib.parse import unquote

import aiohttp

from tests.support.cli import serving, shunter
from tests.support.evaluation import suite_of
from tests.support.factories import a_workflow, llm, tool

TEXT = (
    "ﾃｽﾄ３６円 𠮷野家 か\u3099が 한글 \u1112\u1161\u11ab e\u0301é İıß \u200fمرحبا ٣٦ می\u200cخواهم שָׁלוֹם "
    "क्\u200dष น้ำ\u200bแข็ง Ελλάς ё ሰላም 👩\u200d🔧\u2028\u00a0\u3000end"
)


def write_app(rig, path):
    said = "{{ steps.say.output }}"
    call = {"method": "POST", "body": {"text": said}, "headers": {"X-Text": said}}
    workflow = a_workflow(
        llm("say", "{{ inputs.message }}"),
        tool("send", f"{rig.tool_url}/{said}?q={said}", using=call),
        llm("reply", f"{TEXT}{said}", after=["send"]),
    )
    documents = (json.dumps(item, ensure_ascii=False) for item in (workflow, *rig.fleet()))
    path.write_text("\n".join(documents), encoding="utf-8")
    return path


async def test_through_a_bundle_a_model_a_tool_every_route_and_the_store(rig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_app(rig, tmp_path / "app.json")
    async with serving("-f", "app.json") as (_, url), aiohttp.ClientSession(url) as http:

        async def post(path, **body):
            async with http.post(path, json=body) as reply:
                return await reply.text()

        def frames(stream):
            return [json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data: {")]

        runs, inputs = "/v1/workflows/support/runs", {"message": TEXT}
        run = json.loads(await post(runs, inputs=inputs))
        assert run["outputs"] == {"reply": TEXT * 2}
        tokens = frames(await post(runs, inputs=inputs, stream=True))
        assert "".join(frame.get("text", "") for frame in tokens) == TEXT * 2

        for model, times in (("workflow:support", 2), ("workflow:support/say", 1), ("small", 1)):
            body = {"model": model, "messages": [{"role": "user", "content": TEXT}]}
            whole = json.loads(await post("/v1/chat/completions", **body))
            chunks = frames(await post("/v1/chat/completions", **body, stream=True))
            streamed = "".join(c["delta"].get("content") or "" for chunk in chunks for c in chunk["choices"])
            assert (whole["choices"][0]["message"]["content"], streamed) == (TEXT * times, TEXT * times)

        await post(f"/v1/runs/{run['id']}/feedback", ok=False, expected={"reply": TEXT})
        stored = await (await http.get(f"/v1/runs/{run['id']}")).json()
    assert (stored["content"]["inputs"], stored["feedback"]["expected"]) == (inputs, {"reply": TEXT})
    call = rig.tool.calls[0]
    assert (unquote(call.target), unquote(call.headers["X-Text"])) == (f"/{TEXT}?q={TEXT}", TEXT)
    assert json.loads(call.body) == {"text": TEXT}


async def test_through_the_command_line_whatever_the_locale(rig, tmp_path):
    app = write_app(rig, tmp_path / "app.json")
    result = await shunter("run", "support", "-f", app, "--input", f"message={TEXT}", env={"LC_ALL": "C"})
    assert f"reply: {TEXT * 2}" in result.out


def test_through_every_kind_of_suite_file(tmp_path):
    with (tmp_path / "a.csv").open("w", encoding="utf-16", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows([["message"], [TEXT]])
    files = {
        "b.jsonl": json.dumps({"message": TEXT}, ensure_ascii=False),
        "c.json": json.dumps([{"message": TEXT}]),
        "d.yaml": "- files.message: text.txt",
        "e.yaml": f'task: t\ncases:\n- message: "{TEXT}"',
        "text.txt": TEXT,
    }
    assert [case.example.inputs["message"] for case in suite_of(tmp_path, files).cases] == [TEXT] * 5
