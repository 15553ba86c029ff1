from benchmarks.store import measure


def test_the_store_benchmark_times_each_query_on_both_stores():
    queries = measure((1, 2000), ["sqlite"], repeats=1)["sqlite"]["queries"]
    assert {"one run", "lease", "overview of a week", "failures of all time"} <= queries.keys()
    assert all(figures["ratio"] == figures["large_ms"] / figures["small_ms"] for figures in queries.values())
