"""A recording router whose two backends answer from tables, and judges that follow a script."""

import json
import re
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp

from shunter.cli.local.recording import recording_here
from shunter.models.secrets import local_secrets
from shunter.quality.attribution.attribute import Attributor
from shunter.quality.attribution.budget import Budget
from shunter.quality.attribution.log import Entry, Log
from shunter.quality.attribution.server import Server
from shunter.router.app import Router
from shunter.simulation.mock.server import Simulator
from shunter.simulation.mock.settings import Settings
from shunter.spec.formats.recording import Recording
from shunter.spec.kinds.workflow import Capture
from tests.support.factories import a_workflow, llm
from tests.support.rig import Rig

CHEAPEST = {"optimize": "Cost"}


class Yard(Rig):
    """A backend echoes its prompt unless its table has it. A list in a table is used up, but for its last."""

    async def simulate(self, name, **settings):
        table = self.answers[name] = {}

        def respond(request):
            prompt = request["messages"][-1]["content"]
            self.asked.append((name, prompt))
            answer = table.get(prompt, table.get("*", prompt))
            return (answer.pop(0) if answer[1:] else answer[0]) if isinstance(answer, list) else answer

        self.sims[name] = Simulator(Settings(model=name, **settings), respond)
        self.urls[name] = await self.serve(self.sims[name].app()) + "/v1"
        return self.sims[name]

    async def start(self):
        self.asked, enter = [], self._stack.enter_async_context
        await super().start()
        recorder = await enter(recording_here(self.catalog, local_secrets(self.secrets), None))
        self.router = Router(
            self.catalog, self.ports, recorder=recorder, recording=Recording(Capture(content=True))
        )
        self.url = await self.serve(self.router.app())
        self.http = await enter(aiohttp.ClientSession(self.url))
        self.session = await enter(aiohttp.ClientSession())
        self.server = Server(self.session, self.url)

    def chain(self, *steps, **spec):
        """By default a, b and c on `small`, each putting its name before what it is given."""
        steps = steps or (
            llm("a", "a {{ inputs.q }}", agent="reader"),
            llm("b", "b {{ steps.a.output }}", agent="solver"),
            llm("c", "c {{ steps.b.output }}", agent="writer"),
        )
        self.apply(a_workflow(*steps, objective=CHEAPEST, **spec))

    async def wrong(self, expected, q="q", **body):
        """Runs the workflow and says that it was wrong. Returns the run's id."""
        run = (await self.run({"q": q}, **body)).body["id"]
        reply = await self.request(
            "POST", f"/v1/runs/{run}/feedback", json={"ok": False, "expected": expected}
        )
        assert reply.status == 200
        self.asked.clear()
        return run

    async def replay(self, run, **body):
        return await self.request("POST", f"/v1/runs/{run}/replays", json=body)

    async def blame(self, run, judge=None, calls=100, **options):
        attributor = Attributor.at(self.server, judge)
        return await attributor.attribute(await self.server.run(run), Budget(calls), **options)


@asynccontextmanager
async def a_yard():
    async with AsyncExitStack() as stack:
        yard = Yard(stack)
        await yard.start()
        yield yard


class Scripted:
    """Gives its replies in order, and then repeats the last. A reply may be a function of the question."""

    def __init__(self, *replies):
        self.replies, self.questions = replies, []

    async def ask(self, question):
        reply = self.replies[min(len(self.questions), len(self.replies) - 1)]
        self.questions.append(question)
        return reply(question) if callable(reply) else reply

    @property
    def texts(self):
        return [question.messages[-1]["content"] for question in self.questions]


def says(step, confidence=0.9, quote="", reason="it is wrong"):
    return json.dumps({"step": step, "confidence": confidence, "quote": quote, "reason": reason})


def finds(word):
    """A judge that names the first step in which it is shown the word."""

    def reply(question):
        shown = re.split(r"^\[Step (\d+)", question.messages[-1]["content"], flags=re.M)[1:]
        guilty = (int(at) for at, text in zip(shown[::2], shown[1::2], strict=True) if word in text)
        return says(next((at for at in guilty if at in question.allowed), None), quote=word)

    return reply


def a_log(*texts, task="Add it up.", label=None):
    entries = tuple(Entry(f"s{at}", f"agent{at}", text) for at, text in enumerate(texts))
    return Log("log", task, entries, label=label)
