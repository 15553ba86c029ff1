from benchmarks.overhead.__main__ import Effort, measure


def test_it_reports_every_figure_with_trajectories_on():
    figures = measure(Effort(rounds=1, seconds=0.4, settle=0.1, lone_calls=10, requests=200))
    kinds = ("proxy", "large", "stream", "planned", "step", "recorded", "matched", "responses", "messages")
    ratios = [figures[f"{name}_vs_floor"] for name in kinds]
    assert all(ratio > 0 for ratio in ratios)
    assert (figures["rss_requests"], figures["trajectories_collected"] > 0) == (200, True)
