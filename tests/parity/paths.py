"""Every path on which Shunter calls a model, each driven from outside as far as it can be.

The backend `first` is the one that each path prefers. `spare` has a longer context, and always answers.
"""

import json
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from shunter.engine.workspace import Workspace
from shunter.models.http import new_session
from shunter.quality.attribution.chat import HttpChat
from shunter.quality.attribution.judge import JudgeUnavailable, TooLong
from shunter.quality.attribution.prompts import Question
from shunter.quality.evaluation.running.command import Options, evaluate
from shunter.quality.profiling.calls import Limits
from shunter.quality.profiling.command import measure
from shunter.runtime.errors import FatalError
from tests.parity.servers import Says, Server
from tests.support.cli import save
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, llm

SPARE = "from the spare"
QUICK = {"backoff": "1ms"}


@dataclass
class Seen:
    """`answer` if the path gave one; else `error`, with its code where the path has codes."""

    answer: str | None = None
    error: str | None = None
    status: int | None = None
    cost: float | None = None  # in millionths, so that it equals the tokens at the default price
    stopped: bool = False  # a job ended without a figure


class Stage:
    def __init__(self, rig, folder, streamed):
        self.rig, self.folder, self.streamed = rig, folder, streamed

    async def set(self, *script, alone=False, **spec):
        self.first = Server(*script, streamed=self.streamed)
        self.spare = Server(Says((SPARE,)), streamed=self.streamed)
        urls = [await self.rig.serve(server.app()) + "/v1" for server in (self.first, self.spare)]
        self.url, self.backends = urls[0], ["first"] if alone else ["first", "spare"]
        key = {"apiKeySecretRef": {"name": "keys", "key": "first"}}
        self.rig.secrets["keys", "first"] = "a-made-up-key"
        self.fleet = [
            a_backend("first", url=urls[0], contextTokens=4096, **key, **spec),
            a_backend("spare", url=urls[1], contextTokens=100_000),
        ]

    def apply(self, step, **spec):
        self.rig.apply(a_workflow(step, backends=self.backends, **spec), *self.fleet)

    def files(self, step, backend):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}}
        secret["stringData"] = {"first": "a-made-up-key"}
        manifests = a_workflow(step, backends=[backend]), *self.fleet, secret
        return Workspace.read([str(save(self.folder / "app.yaml", *manifests))])

    def examples(self, **row):
        (path := self.folder / "cases.jsonl").write_text(json.dumps({"inputs": {"q": "x"}, **row}))
        return str(path)

    async def metric(self, name, **labels):
        families = text_string_to_metric_families(await self.rig.metrics())
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


async def _run(stage, using=None, **spec):
    if not stage.rig.catalog.workflows:
        stage.apply(llm("a", using=using, retry=QUICK), **spec)
    reply = await stage.rig.run()
    if "error" in reply.body:
        cost = reply.body.get("cost", 0) * 1e6
        return Seen(error=f"{reply.code}: {reply.message}", status=reply.status, cost=cost)
    return Seen(reply.body["outputs"]["a"], cost=reply.body["cost"] * 1e6)


async def step(stage):
    return await _run(stage)


async def verifier(stage):
    """Each backend is its own partner, so that one option is left when the other backend fails."""
    for name, accuracy in (("first", 0.9), ("spare", 0.8)):
        checked = a_row("write", accuracy, verifier="check", partners=[{"backend": name}])
        stage.fleet.append(a_profile(name, a_row("write", accuracy), checked))
    return await _run(stage, {"verifiers": ["check"], "check": {"expression": "true"}})


async def tool_loop(stage):
    tool = {"name": "archive", "http": {"url": f"{stage.rig.tool_url}/archive", "method": "POST"}}
    return await _run(stage, {"tools": ["archive"]}, tools=[tool])


async def _call(stage, model, path="chat/completions", **spec):
    if not stage.rig.catalog.workflows:
        stage.apply({"name": "a", "llm": {}, "retry": QUICK}, outputs={"none": "1"}, **spec)
    said = {"input" if path == "responses" else "messages": [{"role": "user", "content": "x"}]}
    before = await stage.metric("shunter_cost_total")
    async with stage.rig.http.post(
        f"/v1/{path}", json={"model": model, "stream": stage.streamed} | said
    ) as reply:
        text = await reply.text()
    seen = Seen("", status=reply.status, cost=(await stage.metric("shunter_cost_total") - before) * 1e6)
    lines = [line[6:] for line in text.splitlines() if line.startswith("data: ")] or [text]
    for line in (line for line in lines if line != "[DONE]"):
        document = json.loads(line) if line.startswith("{") else {"error": line}
        if document.get("error"):
            seen.answer, seen.error = None, line
            break
        seen.answer += "".join(_texts_in(document))
    return seen


def _texts_in(document):
    match document:
        case {"choices": choices}:
            contents = [
                (one.get("delta") or one.get("message") or {}).get("content") or "" for one in choices
            ]
            return [content if isinstance(content, str) else json.dumps(content) for content in contents]
        case {"delta": str(text) | {"text": text}}:
            return [text]
        case {"output": [{"content": parts}]} | {"content": parts}:
            return [part["text"] for part in parts]
    return []


async def planned(stage):
    return await _call(stage, "workflow:support/a")


async def shadow(stage):
    return await _call(stage, "workflow:support/a", rollout={"mode": "Shadow"})


async def passed(stage):
    return await _call(stage, "first")


async def planned_response(stage):
    return await _call(stage, "workflow:support/a", "responses")


async def passed_response(stage):
    return await _call(stage, "first", "responses")


async def planned_message(stage):
    return await _call(stage, "workflow:support/a", "messages")


async def passed_message(stage):
    return await _call(stage, "first", "messages")


async def profiler(stage):
    workspace = stage.files(llm("a", "{{ inputs.q }}", retry=QUICK), "first")
    examples = stage.examples(expected={"a": "yes"})
    try:
        report = await measure(workspace, None, examples, stage.folder / "journal", Limits(), [], None)
    except FatalError as error:
        return Seen(error=str(error), stopped=True)
    (row,) = report["profiles"][0]["spec"]["skills"]
    if row["accuracy"] == 1:
        return Seen("yes", cost=report["cost"] * 1e6)
    return Seen(error=" ".join(report["notes"]), cost=report["cost"] * 1e6)


async def _evaluate(stage, backend, judge=None, **row):
    workspace = stage.files(llm("a", "{{ inputs.q }}", retry=QUICK), backend)
    options = Options([stage.examples(**row)], workspace, judge=judge, resume=stage.folder / "journal")
    (case,) = (await evaluate(options)).cases
    return case


async def evaluation(stage):
    try:
        case = await _evaluate(stage, "first", expected={"a": "yes"})
    except FatalError as error:
        return Seen(error=str(error), stopped=True)
    return Seen(error=" ".join(case.faults)) if case.faults else Seen("yes")


async def evaluation_judge(stage):
    try:
        case = await _evaluate(stage, "spare", "first", checks=[{"of": "a", "rubric": "It is polite."}])
    except FatalError as error:
        return Seen(error=str(error), stopped=True)
    (judgement,) = case.judgements
    return Seen(error="no verdict") if judgement.passed is None else Seen(judgement.said)


async def attribution_judge(stage):
    question = Question([{"role": "user", "content": "x"}], [0])
    async with new_session() as session:
        try:
            said = await HttpChat(session, stage.url, "first", "a-made-up-key").ask(question)
        except JudgeUnavailable as error:
            return Seen(error=str(error), stopped=True)
        except TooLong:
            return Seen(error="context_length_exceeded")
    return Seen(said) if said else Seen(error="no verdict")


RUNS = [step, verifier, tool_loop]
PLANNED = [planned, planned_response, planned_message]
MOVABLE = [*RUNS, *PLANNED]  # may move to another backend
PASSED = [shadow, passed, passed_response, passed_message]  # cannot move, and keep the server's reply
JUDGES = [evaluation_judge, attribution_judge]
PINNED = [profiler, evaluation, *JUDGES]  # measure or consult one backend, and so never move
