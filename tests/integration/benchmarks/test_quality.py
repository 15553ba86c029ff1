import json
from xml.etree import ElementTree

import pytest

from benchmarks.common import DataError
from benchmarks.quality.__main__ import measure
from benchmarks.quality.replay import Recordings
from benchmarks.quality.rivals import Half
from tests.support.datasets import save_zeroeval, zeroeval_row

MODELS = {"tiny-1B": 0.1, "mid-2B": 0.5, "huge-10B": 1.0}


def test_planning_gains_where_only_one_task_needs_the_large_model(tmp_path, capsys):
    folder = save_zeroeval(tmp_path, MODELS, questions=40)
    (folder / "result_dirs/crux/mid-2B.json").write_text(
        (folder / "result_dirs/crux/huge-10B.json").read_text()
    )
    figures = measure(folder, list(MODELS), 1, tmp_path / "plot.svg", 60)
    assert figures["gain_points"] > 10
    assert figures["regret_points"] < figures["gain_points"]
    assert "verify all" in capsys.readouterr().out
    assert ElementTree.parse(tmp_path / "plot.svg").findall("{*}polyline")


def test_a_cascade_stops_at_agreement_and_two_missing_answers_do_not_agree(tmp_path):
    folder = save_zeroeval(tmp_path, MODELS, questions=2)
    for model in ("tiny-1B", "mid-2B"):
        rows = [zeroeval_row(0, '{"answer": "9"}', "0"), zeroeval_row(1, "no idea", "1")]
        (folder / f"result_dirs/crux/{model}.json").write_text(json.dumps(rows))
    held_out = Half(Recordings.read(folder, list(MODELS)), {"crux": [0, 1]})
    agreed, escalated = (held_out.scored(["crux"], (held_out.ladder,), [[number]]) for number in (0, 1))
    assert (agreed.quality, escalated.quality) == (0, 1)
    assert agreed.cost == pytest.approx((1 + 2) * (15 + 10 / 10) / 1e6)


def test_a_model_must_give_its_size(tmp_path):
    with pytest.raises(DataError, match="does not give its size"):
        Recordings.read(save_zeroeval(tmp_path, {"a-1B": 1, "secret": 1}), ["a-1B", "secret"])
