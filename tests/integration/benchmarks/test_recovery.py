import json

import pytest

from benchmarks import cruxeval
from benchmarks.common import DataError
from benchmarks.recovery import measure


def save_cruxeval(folder, right):
    """`right` gives, by model, how many of the ten samples of each question are right."""
    (results := folder / "evaluation_results").mkdir()
    for model, counts in right.items():
        scores = {f"sample_{at}": [n < count for n in range(10)] for at, count in enumerate(counts)}
        texts = {key: ["[1]" if score else "{{ 2 }}" for score in row] for key, row in scores.items()}
        content = {"raw_generations": texts, "raw_scored_generations": scores}
        (results / cruxeval.file_name(model)).write_text(json.dumps(content))
    return folder


def test_the_figures_are_those_worked_out_by_hand(tmp_path, capsys):
    right = {"7b": [1, 1, 0, 0, 0, 0], "13b": [10, 10, 0, 0, 0, 0], "34b": [10, 10, 10, 10, 0, 0]}

    figures = measure(save_cruxeval(tmp_path, {model: 2 * counts for model, counts in right.items()}))

    # The questions come twice, so that each half has the samples for a Profile.
    # Of 60 first tries 58 fail. Retrying mends 2 in each of two questions; 13B mends 18, and 34B 20 more.
    assert figures["policies"]["ladder"]["recovered"] == pytest.approx(38 / 58)
    assert figures["policies"]["retry"]["recovered"] == pytest.approx(4 / 58)
    assert figures["cost_retry"] == pytest.approx((60 + 58 + 56) / 60)
    assert figures["cost_ladder"] == pytest.approx((60 + 58 * 13 / 7 + 40 * 34 / 7) / 60)
    assert figures["recovered_vs_retry"] == pytest.approx(38 / 4)  # the engine mends as many as the ladder
    assert figures["policies"]["largest_once"]["solved"] == pytest.approx(4 / 6)
    assert "cannot react" in capsys.readouterr().out


def test_missing_data_says_what_to_do(tmp_path):
    with pytest.raises(DataError, match="clone"):
        measure(tmp_path)
    with pytest.raises(DataError, match="13b"):
        measure(save_cruxeval(tmp_path, {"7b": [1, 1]}))
