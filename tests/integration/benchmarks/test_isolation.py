from benchmarks.isolation.__main__ import measure
from benchmarks.isolation.trial import Effort


def test_it_reports_every_figure():
    figures = measure(Effort(share=0.01, tenths=2), ["tool-reply"])
    assert all(figures[name] > 0 for name in ("worst_stall_ms", "growth_10x", "peak_rss_mib"))
    assert (figures["heavy_answered"], figures["heavy_failed"], figures["light_failed"]) == (3, 0, 0)


def test_a_router_that_passes_the_cap_is_killed_and_fails_its_callers():
    figures = measure(Effort(share=0.01, tenths=2, cap_mib=1), ["prompt"])
    assert figures["routers_killed"] == 1
    assert figures["light_failed"] > 0
