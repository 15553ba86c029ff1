import json
from collections import Counter
from dataclasses import replace

import pytest

from shunter.models.completion import Completion
from shunter.planner.report import warnings_about
from shunter.quality.evaluation.example import Example
from shunter.quality.profiling.calls import BackendFailed
from shunter.quality.profiling.journal import open_journal
from shunter.runtime.errors import FatalError
from shunter.spec.errors import MID_ANSWER, Code, RunError
from tests.support.factories import a_backend, a_profile, a_row, a_workflow, compiled, llm, tool
from tests.support.profiling import FLEET, asked, echo, numbered, profile
from tests.support.scripted import Models

ONE = a_workflow(llm("a", "{{ inputs.n }}"))


def two_models():
    return Models(large=echo(lambda n: n % 10 == 0), small=echo(lambda n: n % 4 == 1))


async def test_each_row_has_its_accuracy_tokens_samples_model_and_date():
    result = await profile(ONE, numbered(40), models := two_models(), verifiers=())
    row = result.row("small")
    assert row.pop("measuredAt").startswith("20")
    tokens = {"inputTokens": 900, "outputTokens": 100}
    assert row == {"skill": "write", "accuracy": 0.75, "samples": 40, "model": "small"} | tokens
    assert (result.row("large")["accuracy"], len(models.calls), result.notes) == (0.9, 80, "")
    assert compiled(ONE, *FLEET, *result.profiles).release.bundle.main_plan.quality == pytest.approx(0.9)


async def test_agree_reuses_plain_answers_and_is_charged_for_them():
    models = Models(large=echo(), mid=echo(lambda n: n % 2, "m"), small=echo(lambda n: n % 4 == 0, "s"))
    workflow = a_workflow(llm("a", "{{ inputs.n }}", using={"verifiers": ["agree"]}), backends=models.answers)
    fleet = a_backend("large", 10), a_backend("mid", 2), a_backend("small", 1)
    result = await profile(workflow, numbered(80), models, *fleet)
    row = result.row("mid", "agree")  # dearer than `small`, but clearly weaker
    assert (row["accuracy"], row["escalationRate"], row["outputTokens"]) == (1, 0.75, 100)
    assert [(p["backend"], p["outputTokens"]) for p in row["partners"]] == [("small", 100), ("large", 75)]
    assert sum(len(request["messages"]) == 1 for request in models.requests) == 3 * 80


async def test_speed_comes_from_calls_that_had_the_backend_to_themselves():
    class Timed:
        now = 0.0

        async def complete(self, call):
            self.now += 0.5
            call.first_token()
            self.now += 2
            return Completion("0", 10, 100)

    result = await profile(ONE, numbered(12), timed := Timed(), verifiers=(), clock=lambda: timed.now)
    assert result.profiles[0]["spec"]["speed"] == {"firstTokenSeconds": 0.5, "tokensPerSecond": 50}


async def test_languages_get_rows_of_their_own():
    examples = [replace(e, language="ja-jp" if e.line < 20 else "en") for e in numbered(45)]
    examples[-1] = replace(examples[-1], language="de")
    result = await profile(ONE, examples, Models(large=echo(), small=echo(lambda n: n < 15)), verifiers=())
    rows = [result.row("small", language=tag) for tag in (None, "ja", "en", "ja-jp")]
    assert [row and (row["accuracy"], row["samples"]) for row in rows] == [
        (0.6667, 45),
        (0.25, 20),
        (1, 24),
        None,
    ]
    assert "under 20 samples in de" in result.notes


async def test_with_no_labels_the_first_backend_is_the_reference_and_the_plan_says_so():
    result = await profile(ONE, numbered(20, label=None), two_models())
    assert [(result.row(b)["accuracy"], result.row(b)["reference"]) for b in ("large", "small")] == [
        (1, "large"),
        (0.65, "large"),
    ]
    assert len(result.profiles[0]["spec"]["skills"]) == 1  # no verifier could be seen to improve it
    assert "agreement with large" in result.notes
    assert "agreement with large" in warnings_about(compiled(ONE, *FLEET, *result.profiles))[0]
    labelled = a_profile("large", a_row("write", 0.9, samples=20), name="z")
    assert compiled(ONE, *FLEET, *result.profiles, labelled).release.bundle.main_plan.quality < 0.91


def wavering():
    """A model whose answer to every fourth number is different each time."""
    seen = Counter()

    def say(request):
        seen[number := asked(request)] += 1
        return number if int(number) % 4 else f"guess {seen[number]}"

    return [say]


async def test_the_reference_is_measured_against_another_answer_of_its_own():
    result = await profile(ONE, numbered(20, None), Models(large=wavering(), small=echo()), verifiers=())
    assert [result.row(name)["accuracy"] for name in ("large", "small")] == [0.75, 0.75]
    assert "agrees with itself on 75%" in result.notes


async def test_a_verifier_gets_no_credit_for_reusing_the_references_answer():
    step = llm(
        "a", "{{ inputs.n }}", using={"verifiers": ["check"], "check": {"expression": "output != 'bad'"}}
    )
    models = Models(large=wavering(), small=echo())
    result = await profile(a_workflow(step), numbered(20, None), models)
    assert result.row("large", "check")["accuracy"] == 0.75


async def test_with_some_labels_a_disagreement_costs_the_accuracy_gap_over_the_disagreement_rate():
    # Of the 20 with labels, they differ on 8 and small gets 4 fewer right. Of 80 more, they differ on 16.
    large, small = echo(lambda n: n < 2, "one"), echo(lambda n: 2 <= n < 8 or n >= 84, "other")
    examples = [*numbered(20), *numbered(100, None)[20:]]
    result = await profile(ONE, examples, Models(large=large, small=small), verifiers=())
    assert result.row("large")["accuracy"] == 0.9
    assert result.row("small")["accuracy"] == pytest.approx(0.9 - 4 / 8 * 24 / 100)
    assert (result.row("small")["samples"], result.row("small").get("reference")) == (20, None)


def learning(request):
    """Wrong on odd numbers, and on half of those even when told so."""
    return "wrong" if int(asked(request)) % (4 if request["messages"][1:] else 2) == 1 else asked(request)


@pytest.mark.parametrize(("repairs", "small", "large"), [(2, [0.5], [1]), (0, [], [])])
async def test_a_step_that_may_be_repaired_is_asked_again_about_each_wrong_answer(repairs, small, large):
    posting = {"method": "POST", "body": "{{ steps.a.output }}"}
    order = tool("order", "http://shop/order", using=posting, retry={"repairs": repairs})
    workflow = a_workflow(llm("a", "{{ inputs.n }}"), order)
    result = await profile(workflow, numbered(40), Models(large=echo(), small=[learning]), verifiers=())
    for backend, shares in (("small", small), ("large", large)):
        wanted = [{"backend": "small", "model": "small", "accuracy": one, "samples": 20} for one in shares]
        assert result.row(backend).get("afterFailure", []) == wanted


async def test_a_label_is_for_the_compared_part_or_an_output_made_from_the_step():
    step = llm("a", "{{ inputs.n }}", using={"compare": "output.n"}, outputSchema={"type": "object"})
    double = {"name": "double", "value": "steps.a.output.n * 2"}
    workflow = a_workflow(step, double, outputs={"twice": "steps.double.output"})
    says = [lambda request: json.dumps({"why": "so", "n": min(int(asked(request)), 2)})]
    labels = [{"a": "0"}, {"a": {"n": 1, "why": "because"}}, {"twice": "4.0"}, {"twice": 6}]
    examples = [Example(n, {"n": n}, label) for n, label in enumerate(labels)]
    result = await profile(workflow, examples, Models(large=says, small=["not JSON"]), verifiers=())
    assert [result.row(b)["accuracy"] for b in ("large", "small")] == [0.75, 0]
    assert result.row("small")["outputTokens"] == 200  # a run would have tried twice
    assert "small gave no usable answer to 4 of 4" in result.notes
    assert "has 4 labelled samples, and the planner needs 20" in result.notes


async def test_a_step_is_not_blamed_for_the_mistake_before_it():
    workflow = a_workflow(
        llm("a", "{{ inputs.n }}", "first"), llm("b", "then {{ steps.a.output }}", "second")
    )
    says = [lambda request: asked(request)[5:] if "then" in asked(request) else "wrong"]
    examples = [Example(n, {"n": n}, {"a": n, "b": n}) for n in range(5)]
    result = await profile(workflow, examples, Models(large=says, small=says), verifiers=())
    assert [result.row("large", skill=skill)["accuracy"] for skill in ("first", "second")] == [0, 1]


async def test_the_same_question_twice_is_one_sample():
    result = await profile(ONE, numbered(10) * 3, two_models(), verifiers=())
    assert (result.row("large")["samples"], "20 questions of write repeat" in result.notes) == (10, True)


async def test_a_pinned_steps_prompts_go_to_no_other_backend():
    pinned = a_workflow(llm("a", "{{ inputs.n }}", using={"backend": "small"}))
    result = await profile(pinned, numbered(4), models := two_models())
    assert (set(models.calls), result.row("small")["accuracy"]) == ({"small"}, 0.75)


async def test_a_verifier_that_cannot_win_is_stopped_and_one_that_can_is_not():
    def small(request):
        if request["messages"][1:]:
            return "harmful"
        return "wrong" if int(asked(request)) % 2 and "seed" not in request else asked(request)

    models = Models(large=echo(), small=[small])
    result = await profile(ONE, numbered(100), models, verifiers=("vote", "refine"))
    assert (result.row("small", "vote")["accuracy"], result.row("small", "vote")["samples"]) == (1, 100)
    assert result.row("small", "refine") is None
    assert sum(len(request["messages"]) > 1 for request in models.requests) == 2 * 20
    assert models.calls.count("large") == 100


@pytest.mark.parametrize(("cap", "calls"), [({"calls": 7}, 7), ({"cost": 0.02, "concurrency": 1}, 4)])
async def test_a_cap_stops_the_calls_and_keeps_what_was_measured(cap, calls):
    result = await profile(ONE, numbered(40), models := two_models(), **cap)
    assert calls - 1 <= len(models.calls) <= calls
    assert 0 < result.row("large")["samples"] < 40
    assert "It stopped at --max-" in result.notes


async def test_a_resumed_job_repeats_no_call_and_ends_with_the_same_figures(tmp_path):
    whole = await profile(ONE, numbered(30), unbroken := two_models())
    models, path = two_models(), tmp_path / "resume"
    for _ in range(100):
        with open_journal(path) as journal:
            result = await profile(ONE, numbered(30), models, journal=journal, calls=37)
        if not result.found.stopped_by:
            break
        path.write_bytes(path.read_bytes() + b'{"key": "cut sh')
    assert len(models.calls) == len(unbroken.calls) > 100
    assert [p["spec"]["skills"][0]["accuracy"] for p in result.profiles] == [0.9, 0.7333]
    assert result.found.skills[0].dropped == whole.found.skills[0].dropped


@pytest.mark.parametrize(
    ("content", "message"),
    [("my notes\n", "not a resume file"), ('{"kind":"shunter profile replies","format":2}\n', "format 2")],
)
def test_another_file_is_not_taken_for_a_resume_file(tmp_path, content, message):
    (path := tmp_path / "resume").write_text(content)
    with pytest.raises(FatalError, match=message), open_journal(path):
        pass
    assert path.read_text() == content


async def test_an_outage_is_not_scored_as_a_wrong_answer():
    models = Models(large=echo(), small=[RunError(Code.BACKEND_FAILED, "connection refused")])
    with pytest.raises(BackendFailed, match="on small: connection refused"):
        await profile(ONE, numbered(30), models)
    assert models.calls.count("small") == 1


async def test_an_answer_that_the_server_breaks_off_is_wrong_and_stops_nothing():
    broken = RunError(Code.BACKEND_FAILED, f"the server {MID_ANSWER}: cannot parse")
    workflow = a_workflow(llm("a", "{{ inputs.n }}"))
    result = await profile(workflow, numbered(3), Models(large=echo(), small=[broken]), verifiers=())
    assert (result.row("large")["accuracy"], result.row("small")["accuracy"]) == (1, 0)
