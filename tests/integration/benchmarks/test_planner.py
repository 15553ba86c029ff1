from benchmarks.planner import measure


def test_the_planner_benchmark_gives_its_figures(capsys):
    figures = measure({4: 3, 6: 3, 16: 1}, compile_steps=6, large_steps=4)

    assert figures["replan_speedup"] > 0
    assert figures["compile_p95_ms"] > 0
    assert figures["compile_p95_16_steps_ms"] == figures["by_steps"][16]["compile_p95_ms"]
    assert figures["replan_loss_p95"] <= 0.02
    assert figures["replan_missed"] == 0
    large = figures["large_workflow"]
    assert (large["options"], large["goals"], large["gap_max"]) == (20, 3, 0)
    assert "speedup" in capsys.readouterr().out
