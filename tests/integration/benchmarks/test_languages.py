from benchmarks.languages import _suite_in, measure_detector
from shunter.quality.evaluation.records import maps_in


def test_the_detector_is_scored_on_the_start_of_each_problem(tmp_path):
    (tmp_path / "mgsm_en.tsv").write_text(
        "1 + 2 + 3 + 4 + 5 + 6 + 7 is how many eggs that she has in the morning?\t28\n"
    )
    (tmp_path / "mgsm_ja.tsv").write_text("りんごが三個あります。全部でいくつですか。\t3\n", encoding="utf-8")
    assert measure_detector(tmp_path) == {"detected": {"25": 0.5, "50": 1, "100": 1, "600": 1}}


def test_the_suite_can_be_cut_down_to_some_languages(tmp_path):
    texts = [path.read_text(encoding="utf-8") for path in _suite_in(["ja"], tmp_path).glob("*.yaml")]
    cases = [case for text in texts for _, task in maps_in("suite", text) for case in task.value["cases"]]
    assert [case["language"] for case in cases] == ["ja"] * 15
