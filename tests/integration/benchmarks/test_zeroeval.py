import json

import pytest

from benchmarks import zeroeval
from benchmarks.common import DataError
from tests.support.datasets import save_zeroeval, zeroeval_row


@pytest.mark.parametrize(
    ("task", "output", "gold", "right"),
    [
        ("crux", '```json\n{"reasoning": "x", "answer": "[1, 2]"}\n```', "[1, 2]", True),
        ("crux", '{"answer": "abc"}', "'abc'", True),
        ("crux", '{"answer": "[1,2]"}', "[1, 2]", False),
        ("crux", "I cannot say.", "None", False),
        ("math-l5", '{"reasoning": "\\(x\\)\n", "answer": "x = 1,200"}', "1200.0", True),
        ("math-l5", '{"answer": -3}', "3", False),
        ("math-l5", '{"answer": "none"}', "\\pi", False),
    ],
)
def test_replies_are_scored_by_their_answer_field(task, output, gold, right):
    assert zeroeval.is_correct(task, zeroeval.extract(output), gold) is right


def test_a_ladder_is_picked_by_file_name_and_cut_to_the_shared_questions(tmp_path):
    folder = save_zeroeval(tmp_path / "ZeroEval", {"tiny-1B": 0.25, "huge-9B": 0.5})
    rows = [zeroeval_row(3, '{"answer": "3"}', "3"), zeroeval_row(99, "", "1")]
    (folder / "result_dirs/crux/odd.json").write_text(json.dumps(rows))
    assert [s.accuracy for s in zeroeval.read(tmp_path, "crux", ["tiny", "huge"]).values()] == [0.25, 0.5]
    sheet = zeroeval.read(folder, "crux", ["tiny", "odd"])["tiny"]
    assert [(a.id, a.prompt, a.answer, a.correct) for a in sheet.answers] == [("3", "question 3", "3", True)]


def test_missing_data_says_where_to_get_it_and_what_is_there(tmp_path):
    with pytest.raises(DataError, match="WildEval/ZeroEval"):
        zeroeval.read(tmp_path, "crux")
    with pytest.raises(DataError, match="may name tiny"):
        zeroeval.read(save_zeroeval(tmp_path, {"tiny": 1}), "crux", ["huge"])
