"""A request's language picks the plan, through a router."""

import random

import pytest

from shunter.engine import detector
from shunter.planner.report import warnings_about
from shunter.spec.formats.bundle import BundleError
from shunter.spec.kinds.problems import SpecError
from tests.support.factories import (
    a_backend,
    a_profile,
    a_row,
    a_workflow,
    compiled,
    graph_of,
    llm,
    loaded_workflow,
)

ENGLISH = "My parcel has not arrived, and I would like to know where it is."
JAPANESE = "荷物がまだ届いていません。どこにあるか教えてください。"
FRENCH = "Mon colis n'est pas arrivé et je voudrais savoir où il se trouve."
CHEAPEST = {"optimize": "Cost", "minQuality": 0.8}


def fleet(**urls):
    """The small model does as well as the large in English, and fails in Japanese."""
    accuracies = {"large": (0.93, 0.95, 0.91), "small": (0.85, 0.94, 0.4)}
    return [
        *(
            a_backend(name, 10 if name == "large" else 1, url=urls.get(name, "http://x/v1"))
            for name in accuracies
        ),
        *(
            a_profile(
                name,
                a_row("write", general),
                a_row("write", english, language="en"),
                a_row("write", japanese, language="ja", inputTokens=2700, outputTokens=300),
            )
            for name, (general, english, japanese) in accuracies.items()
        ),
    ]


def replying(**spec):
    return a_workflow(llm("reply", "{{ inputs.message }}", impact=1), objective=CHEAPEST, **spec)


def chosen(reply):
    return reply.steps("backend")["reply"], reply.body["planLanguage"]


async def test_english_keeps_the_small_model_and_japanese_takes_the_large(rig):
    rig.apply(replying(), *fleet(**rig.urls))
    assert chosen(await rig.run({"message": ENGLISH}, language="en-GB")) == ("small", "en")
    assert (rig.small.received, rig.large.received) == (1, 0)
    for tag in ("ja", "JA", "ja-JP", "ja_jp"):
        assert chosen(await rig.run({"message": JAPANESE}, language=tag)) == ("large", "ja")
    assert (rig.small.received, rig.large.received) == (1, 4)


async def test_an_unmeasured_language_takes_the_general_plan_and_says_so(rig):
    rig.apply(replying(), *fleet(**rig.urls))
    for options in ({}, {"dryRun": True}):
        reply = await rig.run({"message": FRENCH}, language="fr-CA", **options)
        assert (*chosen(reply), reply.body["language"]) == ("small", None, "fr-ca")
        assert "no step has figures for fr-ca, so the general plan was used" in reply.body["languageReason"]


async def test_nothing_is_detected_unless_the_workflow_asks(rig):
    rig.apply(replying(), *fleet(**rig.urls))
    reply = await rig.run({"message": JAPANESE})
    assert chosen(reply) == ("small", None)
    assert "language" not in reply.body


@pytest.mark.parametrize(
    ("message", "declared", "language", "backend", "reason"),
    [
        (JAPANESE, None, "ja", "large", "detected; the plan for ja"),
        (ENGLISH, None, "en", "small", "detected; the plan for en"),
        (FRENCH, None, "fr", "small", "detected; no step has figures for fr"),
        ("OK?", None, None, "small", "too short or too mixed"),
        (ENGLISH, "ja", "ja", "large", "declared"),
    ],
)
async def test_a_language_that_is_not_declared_may_be_detected(
    rig, message, declared, language, backend, reason
):
    rig.apply(replying(detectLanguageFrom=["message"]), *fleet(**rig.urls))
    reply = await rig.run({"message": message}, language=declared)
    assert (reply.body["language"], chosen(reply)[0]) == (language, backend)
    assert reason in reply.body["languageReason"]


@pytest.mark.parametrize("model", ["workflow:support", "workflow:support/reply"])
async def test_the_openai_routes_plan_by_language_too(rig, model):
    rig.apply(replying(detectLanguageFrom=["message"]), *fleet(**rig.urls))
    for text, tag, large in ((ENGLISH, "", 0), (JAPANESE, "", 1), (ENGLISH, "JA", 2), (JAPANESE, "?!", 3)):
        body = {"model": model, "messages": [{"role": "user", "content": text}]}
        reply = await rig.request(
            "POST", "/v1/chat/completions", json=body, headers={"Shunter-Language": tag}
        )
        assert (reply.status, rig.large.received) == (200, large)


async def test_a_step_that_names_its_language_is_planned_in_it_whatever_the_request(rig):
    steps = (
        llm("read", using={"language": "ja-JP"}, impact=1),
        llm("note", "{{ steps.read.output }}", using={"language": "EN"}, impact=1),
    )
    rig.apply(a_workflow(*steps, objective=CHEAPEST), *fleet(**rig.urls))
    for language in (None, "en", "ja"):
        assert (await rig.run(language=language)).steps("backend") == {"read": "large", "note": "small"}
    assert {tally.language for tally in rig.catalog.traffic.tallies.collect()} == {"ja-jp", "en"}


def test_a_languages_token_counts_set_its_cost():
    bundle = compiled(a_workflow(llm("reply"), backends=["large"]), *fleet()).release.bundle
    costs = {goal.language: bundle.plans[goal.plans[0]].cost for goal in bundle.goals}
    assert costs == {None: 0.01, "en": 0.01, "ja": 0.03}


def test_the_plan_says_where_general_figures_stand_in():
    workflow = a_workflow(llm("reply", using={"language": "ko"}))
    assert warnings_about(compiled(workflow, *fleet())) == [
        "In ko, general figures stand in for write on large, write on small."
    ]
    assert warnings_about(compiled(replying(), *fleet())) == []


def test_each_of_twenty_languages_adds_little_to_a_bundle():
    tags = "ar de en es fa fr he hi id it ja ko nl pl pt ru th tr vi zh".split()  # noqa: SIM905
    steps = [
        llm(f"s{n}", "x" * 9000 + (f"{{{{ steps.s{n - 1}.output }}}}" if n else ""), f"k{n}")
        for n in range(3)
    ]
    workflow = a_workflow(*steps, outputs=["s1", "s2"], objective={"maxCost": 0.02})

    def bundle(languages):
        draw = random.Random(1)
        rows = {
            name: [
                a_row(
                    f"k{n}", round(draw.uniform(*span), 3), language=tag, inputTokens=draw.randint(500, 1500)
                )
                for tag in (None, *languages)
                for n in range(3)
            ]
            for name, span in (("large", (0.85, 0.99)), ("small", (0.5, 0.95)))
        }
        profiles = [a_profile(name, *own) for name, own in rows.items()]
        return compiled(workflow, a_backend("large", 10), a_backend("small"), *profiles).release

    one, twenty = bundle([]), bundle(tags)
    assert {goal.language for goal in twenty.bundle.goals} == {None, *tags}
    assert twenty.bundle.tiers == one.bundle.tiers
    assert len(twenty.text) - len(one.text) < 20 * 2500


def test_a_misspelt_input_to_detect_from_is_refused():
    with pytest.raises(SpecError, match='names "mesage", which is not an input; did you mean "message"'):
        graph_of(replying(detectLanguageFrom=["mesage"]))


def test_a_router_without_the_detector_refuses_only_the_bundles_that_need_it(monkeypatch):
    def missing():
        raise detector.DetectorMissing

    monkeypatch.setattr(detector, "_load", missing)
    loaded_workflow(replying(), *fleet())
    with pytest.raises(BundleError, match=r"shunter\[language\]"):
        loaded_workflow(replying(detectLanguageFrom=["message"]), *fleet())
