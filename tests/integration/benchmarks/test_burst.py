import json
import math
from dataclasses import replace

import pytest

from benchmarks import burst
from benchmarks.bursts import batching, data, fixed, relaxation, rivals, scenarios, tuning
from benchmarks.bursts.contests import Contests
from benchmarks.bursts.elastic import Point, Result, cheapest
from benchmarks.bursts.stage import Stage
from benchmarks.common import DataError
from shunter.simulation.setting import Arrival
from shunter.simulation.summary import Service
from tests.support.datasets import save_azure, save_zeroeval


def a_stage(ladder=data.STATED, **assumed):
    return Stage(scenarios.manifests(ladder, elastic=True), assumed=replace(scenarios.ASSUMED, **assumed))


def test_the_benchmark_reports_every_figure_from_a_folder_of_both_sets(tmp_path, capsys):
    save_azure(tmp_path / "AzurePublicDataset/data", seconds=40)
    save_zeroeval(tmp_path / "ZeroEval", {"a1": 0.4, "b2": 0.7, "c3": 0.8})
    options = burst.parse(
        ["--data", str(tmp_path), "--models", "a1,b2,c3", "--only", "narrow", "--jobs", "1"]
    )
    figures = burst.measure(options, live_shape=[(0.1, 30)], workflows=5)
    goodput = figures["goodput"]
    assert list(goodput) == ["light", "bursts", "overload", "small overloaded"]
    assert figures["goodput_vs_best_static"] == min(g["shunter"] / g["best static"] for g in goodput.values())
    assert goodput["overload"]["shunter"] > goodput["overload"]["preferred plan"]
    assert figures["gpu_hours_vs_autoscaler"] > 0
    assert figures["gpu_hours_vs_best_rival"] == max(f["vs_best_rival"] for f in figures["by_loss"].values())
    assert {"gpu_hours_vs_relaxation", "headroom_captured", "loss_vs_objective_steady"} <= figures.keys()
    assert figures["fleet_ilp_cut_short"] == 0
    assert figures["real_time_check"].keys() == {"virtual", "real"}
    assert "ZeroEval's answers by a1, b2, c3" in capsys.readouterr().out


def test_each_figure_is_the_worse_of_the_ladders():
    narrow = {"headroom_captured": 0.2, "gpu_hours_vs_best_rival": 0.7, "gpu_hours_vs_autoscaler": 0.8}
    wide = {"headroom_captured": 0.5, "gpu_hours_vs_best_rival": 0.9}
    assert burst.worse_of({"narrow": narrow, "wide": wide}) == narrow | {"gpu_hours_vs_best_rival": 0.9}


@pytest.mark.parametrize("flag", ["--only=medium", "--only=wide,scaler", "--slowdown=-1", "--slowdown=nan"])
def test_a_bad_flag_is_named(flag, capsys):
    with pytest.raises(SystemExit):
        burst.parse([flag])
    assert f"argument {flag.partition('=')[0]}" in capsys.readouterr().err


def test_the_wide_ladder_is_read_from_mmlu_pro_or_else_stated(tmp_path):
    (folder := tmp_path / "data").mkdir()
    ladder, source = data.read_wide_ladder(folder, None, burst.mmlu_pro.LADDER)
    assert ladder == data.STATED_WIDE
    assert "stated constants" in source
    (results := folder / "MMLU-Pro/eval_results").mkdir(parents=True)
    question = {"question": "?", "options": ["yes", "no"], "answer": "A"}
    for right, model in enumerate(("x1", "y2", "z3"), 1):
        said = [f"The answer is ({'A' if n < right else 'B'})" for n in range(4)]
        rows = [question | {"question_id": n, "model_outputs": text} for n, text in enumerate(said)]
        (results / f"{model}.json").write_text(json.dumps(rows))
    ladder, _ = data.read_wide_ladder(folder, None, ("x1", "y2", "z3"))
    assert [figures.accuracy for figures in ladder["crux"].values()] == [0.25, 0.5, 0.75]


def test_the_warm_up_is_played_and_not_scored():
    first = scenarios.Half([Arrival(50, "tutor"), Arrival(500, "tutor")], [], 1000)
    half = scenarios.warmed(first, scenarios.Half([Arrival(3600, "review")], [], 3600))
    assert half.arrivals == [Arrival(400, "tutor"), Arrival(4500, "review")]
    stage = a_stage()
    world = stage.world(scenarios.FIXED[0], half, rivals.static(stage.preferred), plan=stage.preferred).play()
    point = Point.of(world, half)
    assert point.goodput == pytest.approx(stage.qualities(stage.preferred)["review"])
    assert point.gpu_hours == pytest.approx(1, abs=0.01)  # a replica that is not scaled counts as one GPU


@pytest.mark.parametrize("slowdown", [0, 1])
def test_the_limit_of_a_crush_is_what_the_slots_can_do_by_the_deadline(slowdown):
    half = scenarios.Half([Arrival(0, "tutor")] * 1000, [], 1)
    right = sum(  # the window is a bin longer than the deadline
        31
        * server.slots
        / scenarios.call_seconds(data.STATED, "math-l5", role)
        * data.STATED["math-l5"][role].accuracy
        for role, server in scenarios.SERVERS.items()
    )
    limit = relaxation.most_goodput(a_stage(variation=0, batch_slowdown=slowdown), half)
    assert limit == pytest.approx(right / (1 + slowdown) / 1000, rel=1e-3)


@pytest.mark.parametrize("ladder", [data.STATED, data.STATED_WIDE])
def test_no_policy_beats_the_relaxation(tmp_path, ladder):
    stage, traces = a_stage(ladder, variation=0), data.read_traces(save_azure(tmp_path / "a", 200))
    half, _ = scenarios.halves(scenarios.ELASTIC[0], traces, ladder)
    limit = relaxation.most_goodput(stage, half)
    for policies in (None, rivals.static(stage.preferred), rivals.fallback({"large": 2, "medium": 2})):
        assert Point.of(stage.world(scenarios.FIXED[1], half, policies).play(), half).goodput <= limit
        scaled = Point.of(stage.world(scenarios.ELASTIC[0], half, policies).play(), half)
        assert relaxation.fewest_gpu_hours(stage, half, scaled.goodput) <= scaled.gpu_hours
    assert math.isnan(relaxation.fewest_gpu_hours(stage, half, 0.99))


def test_the_frontier_leaves_out_a_model_that_costs_more_than_it_gains():
    half = scenarios.Half([Arrival(0, name) for name in scenarios.TENANTS], [], 1)
    used = [set(plan.values()) for plan in tuning.frontier(a_stage(data.STATED_WIDE), half)]
    assert used == [{"small"}, *[{"small", "large"}] * (len(used) - 2), {"large"}]


def test_giving_up_on_beaten_rivals_loses_no_setting_that_counts(tmp_path):
    stage, scenario = a_stage(replica_start_seconds=20), scenarios.ELASTIC[0]
    first, second = scenarios.halves(scenario, data.read_traces(save_azure(tmp_path / "a", 140)), data.STATED)
    kept = tuning.curves(stage, scenario, first, second, full=False).preferred_on_first
    for autoscaler, floor in tuning.grid(full=False):
        rival = tuning.Rival(tuple(stage.preferred.items()), autoscaler, (("large", floor),))
        point = Point.of(rival.world(stage, scenario, first).play(), first)
        assert cheapest(point.goodput, kept).gpu_hours <= point.gpu_hours


def test_the_cache_serves_equal_inputs_and_no_others(tmp_path):
    scenario = scenarios.FIXED[1]
    halves = {scenario: (scenarios.Half([Arrival(0, "tutor")] * 500, [], 1),) * 2}
    contests = Contests(data.STATED, halves, 0.0, False, tmp_path)
    assert contests.goodput_limit(scenario) == contests.goodput_limit(scenario)
    assert len(list(tmp_path.iterdir())) == 1
    assert replace(contests, slowdown=1.0).goodput_limit(scenario) < contests.goodput_limit(scenario)


def test_the_fit_gives_the_slowdown_of_a_full_batch():
    assert batching.fit({1: 2.0, 3: 2.5, 5: 3.0})["batch_slowdown"] == pytest.approx(0.5)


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
    assert Result.at_equal_goodput(Point(0.7, 4), points).is_upper_bound


def test_missing_arrivals_stop_it_and_missing_answers_do_not(tmp_path):
    (folder := tmp_path / "empty").mkdir()
    with pytest.raises(DataError, match="Azure/AzurePublicDataset"):
        data.read_traces(folder)
    ladder, source = data.read_ladder(folder, None, data.MODELS)
    assert (ladder, "stated constants" in source) == (data.STATED, True)
    with pytest.raises(DataError, match="WildEval/ZeroEval"):
        data.read_ladder(folder, folder, data.MODELS)
