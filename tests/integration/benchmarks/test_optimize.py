import json
import zipfile

import pytest

from benchmarks import mmlu_pro
from benchmarks.common import DataError
from benchmarks.optimize import labelled, live, unlabelled
from benchmarks.optimize.curves import accuracy_at, cost_of, upper_hull
from benchmarks.optimize.recorded import Traffic
from testbed.models import LARGE, SMALL

WORKING = "It takes some working out, and here is all of that working. "


def save_mmlu_pro(folder, questions=240):
    """The small model stops with no answer on a third of the questions, and is right on the rest."""
    (results := folder / "eval_results").mkdir()
    for model in ("tiny-1B", "huge-70B"):
        rows = [
            {
                "question_id": n,
                "question": f"What is number {n}?",
                "options": ["this", "that"],
                "answer": "AB"[n % 2],
                "generated_text": WORKING
                + ("" if model == "tiny-1B" and n % 3 == 0 else f"The answer is ({'AB'[n % 2]})."),
            }
            for n in range(questions)
        ]
        with zipfile.ZipFile(results / f"model_outputs_{model}_5shots.zip", "w") as archive:
            archive.writestr("outputs.json", json.dumps(["other", *rows]))
            archive.writestr("notes.txt", "not results")
    return Traffic.of("made up", [mmlu_pro.read(folder, ["tiny-1B", "huge-70B"])])


async def test_a_cascade_that_the_data_allow_is_found_and_routed(tmp_path):
    scored = await labelled.score(save_mmlu_pro(tmp_path), 0)
    assert scored.cost_within_a_point["shunter"] == pytest.approx(0.3, abs=0.07)
    assert scored.cost_within_a_point["mix"] > 0.95


async def test_with_no_labels_the_promise_is_kept_and_saves(tmp_path):
    traffic = save_mmlu_pro(tmp_path)
    kept = unlabelled.kept(traffic, await unlabelled.measured(traffic), 0.05, 5)
    assert kept.broken == 0
    assert kept.cost < 0.5


def test_missing_data_is_named(tmp_path):
    with pytest.raises(DataError, match="holds no eval_results"):
        mmlu_pro.read(tmp_path)


def test_a_mix_lies_between_the_models_on_the_hull():
    hull = upper_hull([(0.1, 0.4), (0.5, 0.45), (1.0, 0.7), (0.2, 0.3)])
    assert hull == [(0.1, 0.4), (1.0, 0.7)]
    assert accuracy_at(hull, 0.4) == pytest.approx(0.5)
    assert cost_of(hull, 0.6) == pytest.approx(0.7)


# It starts servers of its own, and so must not run beside the other tests of real models.
@pytest.mark.usefixtures("real_models")
@pytest.mark.timeout(900)  # about 80 calls to models on a shared CPU
def test_an_unchanged_agent_on_real_models_gets_cheaper_and_a_bad_model_is_rolled_back():
    found = live.measure(LARGE, SMALL, runs=15, steps=1, limit=0.5, audit=100)
    assert found["moved"] == ["order_number"]
    assert found["measured_saving"] > 0.4
    assert found["held_until_the_swap"]
    assert found["tickets_to_roll_back"] is not None
