"""An unchanged application is recorded by `shunter serve`, and its calls then go where a proposal says."""

import aiohttp

from shunter.quality.optimizing.discovery import find_steps
from shunter.quality.optimizing.proposal import proposal
from shunter.quality.optimizing.traffic import read_runs
from shunter.quality.router import Router
from shunter.spec.kinds.profile import OptionFigures
from shunter.spec.kinds.step import Promise
from shunter.spec.manifests.reader import read_manifests
from tests.support.cli import save, serving
from tests.support.factories import a_backend


async def handle_a_ticket(http, url, number, user):
    """Returns the backend that answered each of its calls."""
    ticket = f"Order {number} never came; write to {user.lower()}@example.com about the lamp that was in it."
    system = f"You work for a shop. You are talking to {user}. Draft a short reply."
    calls = {
        "responses": {"input": f"Classify the ticket as billing or shipping.\n\n{ticket}"},
        "messages": {"system": system, "max_tokens": 50, "messages": [{"role": "user", "content": ticket}]},
    }
    backends = []
    for route, body in calls.items():
        headers = {"Shunter-Run": f"ticket-{number}"}
        async with http.post(f"{url}/v1/{route}", json=body | {"model": "large"}, headers=headers) as reply:
            assert reply.status == 200, await reply.text()
            backends.append(reply.headers["Shunter-Backend"])
    return backends


def on_the_small_model(step):
    usage = [{"backend": "large", "model": "large"}, {"backend": "small", "model": "small", "calls": 1}]
    row = {"workflow": "app", "step": step, "reference": "large", "arms": [{"backend": "small"}]}
    bound = {"estimate": 0, "upper": 0.04, "confidence": 0.95}
    return OptionFigures.model_validate(row | {"usage": usage, "disagreement": bound, "samples": 100})


async def test_recorded_calls_become_steps_whose_matches_claim_a_new_users_calls(rig, tmp_path):
    (folder := tmp_path / "manifests").mkdir()
    prices = {"large": 10, "small": 1}
    save(folder / "fleet.yaml", *(a_backend(name, prices[name], url=url) for name, url in rig.urls.items()))
    flags = "-f", folder, "--data", tmp_path / "data", "--record", "content", "--record-redact", r"\w+@[\w.]+"
    async with aiohttp.ClientSession() as http:
        async with serving(*flags) as (_, url):
            for number in range(8):
                await handle_a_ticket(http, url, number, ("Ann", "Bo")[number % 2])
            runs = await read_runs(Router(http, url), since=None, workflow=None, limit=100, progress=print)
        source = read_manifests([str(folder)])
        (found,) = find_steps(
            runs, [], {one.name: one.spec for one in source.backends}, namespace="default"
        ).workflows
        assert [(step.name, len(step.samples)) for step in found.steps] == [
            ("classify_ticket", 8),
            ("draft_short", 8),
        ]
        assert found.workflow.spec.steps[1].after == ["classify_ticket"]

        promises, options = (
            {"classify_ticket": Promise(reference="large")},
            [on_the_small_model("classify_ticket")],
        )
        for name, text in proposal(found, promises, options, [], 100, source, out=folder).items():
            (folder / name).write_text(text, encoding="utf-8")
        async with serving(*flags) as (_, url):
            assert await handle_a_ticket(http, url, 99, "Cy") == ["small", "large"]
            latest, *_ = await read_runs(
                Router(http, url), since=None, workflow="app", limit=1, progress=print
            )
    assert "@example.com" not in latest.model_dump_json()
