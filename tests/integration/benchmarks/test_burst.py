from argparse import Namespace

import pytest

from benchmarks import burst
from benchmarks.bursts import data, fixed, rivals, scenarios
from benchmarks.bursts.elastic import Point, Result
from benchmarks.bursts.stage import Stage
from benchmarks.common import DataError
from shunter.simulation.summary import Service
from tests.support.datasets import save_azure, save_zeroeval


def test_the_benchmark_reports_every_figure_from_a_folder_of_both_sets(tmp_path, capsys):
    save_azure(tmp_path / "AzurePublicDataset/data", seconds=60)
    save_zeroeval(tmp_path / "ZeroEval", {"a1": 0.4, "b2": 0.7, "c3": 0.8})
    options = Namespace(data=tmp_path, zeroeval=None, models=("a1", "b2", "c3"), full=False, plot=None)
    figures = burst.measure(options, live_shape=[(0.1, 30)])
    goodput = figures["goodput"]
    assert list(goodput) == ["light", "bursts", "overload", "small overloaded"]
    assert figures["goodput_vs_best_static"] == min(g["shunter"] / g["best static"] for g in goodput.values())
    assert goodput["overload"]["shunter"] > goodput["overload"]["preferred plan"]
    assert figures["gpu_hours_vs_autoscaler"] > 0
    assert figures["real_time_check"].keys() == {"virtual", "real"}
    assert "ZeroEval's answers by a1, b2, c3" in capsys.readouterr().out


def test_cutting_the_search_short_never_loses_the_best_static_plan(tmp_path):
    scenario, stage = scenarios.FIXED[2], Stage(scenarios.manifests(data.STATED, elastic=False))
    half, _ = scenarios.halves(scenario, data.read_traces(save_azure(tmp_path / "a", 60)), data.STATED)

    def goodput(plan):
        return Service.of(stage.world(scenario, half, rivals.static(plan)).play().outcomes).goodput

    best = fixed.best_static(stage, scenario, half, full=True)
    others = [best | {step: backend} for step in best for backend in scenarios.SERVERS]
    assert goodput(best) == pytest.approx(max(map(goodput, others)))


def test_gpu_hours_are_compared_at_equal_goodput():
    points = [Point(0.4, 4), Point(0.45, 9), Point(0.6, 8)]
    assert Result.at_equal_goodput(Point(0.5, 3), points).ratio == pytest.approx(3 / 6)
    assert Result.at_equal_goodput(Point(0.7, 4), points).rival == Point(0.6, 8)


def test_missing_arrivals_stop_it_and_missing_answers_do_not(tmp_path):
    (folder := tmp_path / "empty").mkdir()
    with pytest.raises(DataError, match="Azure/AzurePublicDataset"):
        data.read_traces(folder)
    ladder, source = data.read_ladder(folder, None, data.MODELS)
    assert (ladder, "stated constants" in source) == (data.STATED, True)
    with pytest.raises(DataError, match="WildEval/ZeroEval"):
        data.read_ladder(folder, folder, data.MODELS)
