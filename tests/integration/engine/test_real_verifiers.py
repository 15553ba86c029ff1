"""Each verifier on real models. They are far too small to show a gain, so only the mechanics are asserted."""

import pytest

from shunter.planner.verified import VERIFIERS
from tests.support.factories import a_backend, a_workflow, llm

CITIES = ["Paris", "Rome"]
SENTENCES = [f"The capital of France is the city of {city}" for city in CITIES]  # long enough to be English
FEWEST_CALLS = {"check": 2, "vote": 3, "agree": 2, "judge": 2, "refine": 3, "debate": 4, "language": 2}


@pytest.mark.parametrize("verifier", VERIFIERS)
async def test_a_verifier_runs_on_real_models(rig, real_models, verifier):
    fleet = [
        a_backend(
            name, url=server.base_url, model=server.model, engine="llamacpp", timeouts={"firstToken": "4m"}
        )
        for name, server in (("large", real_models.large), ("small", real_models.small))
    ]
    using = {"backend": "small", "verifiers": [verifier], "maxTokens": 24, "temperature": 0}
    using["check"] = {"expression": "output.city == 'Oslo'"}  # cannot hold, so it must escalate
    answers = CITIES
    if verifier == "language":  # no answer can be in it, so this must escalate too
        answers, using = SENTENCES, using | {"language": "ja", "maxTokens": 48}
    schema = {
        "type": "object",
        "properties": {"city": {"enum": answers}},
        "required": ["city"],
        "additionalProperties": False,
    }
    rig.apply(
        a_workflow(llm("a", "Capital of France? Answer in JSON.", using=using, outputSchema=schema)), *fleet
    )
    reply = await rig.run()
    (step,) = reply.body["steps"]
    assert reply.body["outputs"]["a"]["city"] in answers
    assert (step["verifier"], step["attempts"] >= FEWEST_CALLS[verifier], step["outputTokens"] > 0) == (
        verifier,
        True,
        True,
    )
    if verifier in ("check", "language"):
        assert (step["verdict"], step["answeredBy"]) == ("unverified", "large")
