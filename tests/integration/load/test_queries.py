"""Queries against a real Prometheus that scrapes real servers' text. Each case has a namespace of its own."""

import time

import pytest

from shunter.controller.monitoring.readers import Readers
from shunter.load.fleets import Place
from shunter.load.meter import Meter
from shunter.load.presets import PRESETS
from shunter.runtime.prometheus import Prometheus, PrometheusSettings
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from testbed.processes import closed_address
from tests.support.factories import a_backend
from tests.support.prometheus import NOW, capture, labelled, stamped

MODEL = "smol-360M"
POD, OTHER_POD, BIG_POD = "smol-7d9f8c6b5-zxwvt", "smol-7d9f8c6b5-bcdfg", "smol-big-6b5c7d9f8-cdfgh"
AWKWARD = 'a"} or {b=~".*\\ 😀'
VLLM = "\n".join(line for line in capture().splitlines() if "_bucket" not in line)
OLD = VLLM.replace("kv_cache_usage_perc", "gpu_cache_usage_perc")
SGLANG = "\n".join(
    f'sglang:{name}{{model_name="{MODEL}",dp_rank="{dp}",tp_rank="{tp}"}} {value}'
    for dp in (0, 1)
    for tp in (0, 1)
    for name, value in {
        "num_running_reqs": 4,
        "num_queue_reqs": 1,
        "token_usage": 0.5,
        "e2e_request_latency_seconds_sum": 30,
        "e2e_request_latency_seconds_count": 10,
        "queue_time_seconds_sum": 10,
        "queue_time_seconds_count": 10,
    }.items()
)


@pytest.fixture(scope="module")
def scraped(prometheus):
    def pod(namespace, text=VLLM, name=POD, at=NOW, **labels):
        return stamped(labelled(text, namespace=namespace, pod=name, **labels), at)

    long_ago = int((time.time() - 100) * 1000)
    prometheus.publish(
        pod("new"),
        pod("old", OLD),
        pod("both", f'{VLLM}\nvllm:gpu_cache_usage_perc{{engine="0",model_name="{MODEL}"}} 0.0049'),
        pod("underscores", VLLM.replace("vllm:", "vllm_")),
        pod("renamed", VLLM.replace("num_requests_running", "requests_in_flight")),
        pod("nan", capture(num_requests_waiting="NaN")),
        pod("inf", capture(num_requests_running="+Inf")),
        pod("stale", at=long_ago),
        pod("two", app="small"),
        pod("two", name=OTHER_POD, app="small"),
        pod("two", capture(num_requests_running=50), name=BIG_POD, app=AWKWARD),
        pod("twice", job="pods"),
        pod("twice", job="services"),
        pod("parallel"),
        pod("parallel", VLLM.replace('engine="0"', 'engine="1"')),
        pod("federated", cluster="east"),
        pod("federated", cluster="west"),
        pod("llamacpp", capture("llamacpp")),
        pod("sglang", SGLANG),
        stamped(labelled(VLLM, instance=closed_address())),
    )
    return prometheus


@pytest.fixture
def read(scraped):
    async def read(namespace, pods=(POD,), *, trusted=False, engine="vllm", **metrics):
        manifest = a_backend(model=MODEL, engine=engine, metrics=metrics)
        manifest["metadata"]["namespace"] = namespace
        client = Prometheus(PrometheusSettings(scraped.url, None, None, None, ""))
        readers = Readers(None, client, allow_queries=trusted, namespaced=True)
        names = frozenset(pods)
        place = Place((), 1, namespace, None, names, True, names) if pods else Place(())
        meter = Meter(PRESETS[engine]) if engine in PRESETS else None
        return await readers.read(parse_resource(ModelBackend, manifest), place, meter, 0)

    return read


def counts(reading):
    assert reading.problem is None
    return reading.sample.running, reading.sample.waiting, reading.sample.replicas


@pytest.mark.parametrize("namespace", ["new", "old", "both", "underscores", "twice"])
async def test_old_names_new_names_or_both_give_one_reading(read, namespace):
    reading = await read(namespace)
    assert counts(reading) == (1, 3, 1)
    sample = reading.sample
    means = sample.kv_cache, sample.first_token_seconds, sample.service_seconds
    assert means == pytest.approx((0.0049, 0.62, 4.726), rel=0.001)


async def test_a_renamed_metric_is_unknown_and_the_query_is_named(read):
    reading = await read("renamed")
    assert reading.sample is None
    assert str(reading.problem).startswith('the query vllm:num_requests_running{namespace="renamed",pod=~')


@pytest.mark.parametrize(
    ("namespace", "words"),
    [
        ("empty", "matches nothing"),
        ("nan", "not a count"),
        ("inf", "not a count"),
        ("stale", "nothing newer"),
    ],
)
async def test_empty_nan_infinite_or_stale_is_unknown_and_never_idle(read, namespace, words):
    reading = await read(namespace)
    assert reading.sample is None
    assert words in str(reading.problem)


async def test_two_fleets_of_one_model_never_share_series(read):
    assert counts(await read("two", [POD, OTHER_POD])) == (2, 6, 2)
    assert counts(await read("two", [BIG_POD])) == (50, 3, 1)
    assert counts(await read("two", [], selector={"app": "small"})) == (2, 6, 2)
    assert counts(await read("two", [])) == (1, 3, 1)  # the series whose instance is its URL's host


async def test_a_match_that_spans_fleets_is_unknown(read):
    for reading in await read("two", [], selector={"job": "models"}), await read("federated"):
        assert (reading.sample, reading.problem.reason) == (None, "MetricsAmbiguous")
    assert counts(await read("federated", selector={"cluster": "east"})) == (1, 3, 1)


async def test_a_selector_s_text_is_data(read):
    assert counts(await read("two", [], selector={"app": AWKWARD})) == (50, 3, 1)


async def test_a_ready_pod_with_no_series_makes_the_reading_a_floor(read):
    reading = await read("new", [POD, OTHER_POD])
    assert (reading.sample.running, reading.sample.partial) == (1, True)
    assert OTHER_POD in str(reading.problem)


async def test_data_parallel_engines_add_up_to_one_replica(read):
    assert counts(await read("parallel")) == (2, 6, 1)


async def test_the_presets_of_other_engines(read):
    assert counts(await read("llamacpp", engine="llamacpp")) == (1, 3, 1)
    reading = await read("sglang", engine="sglang")
    assert counts(reading) == (8, 2, 1)
    assert (reading.sample.kv_cache, reading.sample.service_seconds) == (0.5, 2)


@pytest.mark.parametrize(
    "metrics", [{"queries": {"running": "vector(1)"}}, {"selector": {"namespace": "old"}}]
)
async def test_a_tenant_reads_beyond_its_namespace_only_if_allowed(read, metrics):
    assert (await read("new", **metrics)).problem.reason == "MetricsNotAllowed"
    assert counts(await read("new", trusted=True, **metrics)) == (1, 3, 1)


async def test_queries_replace_signals_one_by_one_or_stand_alone(read):
    assert counts(await read("new", trusted=True, queries={"waiting": "7"})) == (1, 7, 1)
    queries = {"running": 'sum(vllm:num_requests_running{namespace="two"})', "waiting": "0", "kvCache": "0/0"}
    reading = await read("new", trusted=True, engine="other", queries=queries)
    assert (*counts(reading), reading.sample.kv_cache) == (52, 0, None, None)


@pytest.mark.parametrize(
    "query", ["missing", "0/0", "1/0", "-1", "sum(", "up[1m]", "vllm:num_requests_waiting"]
)
async def test_a_query_that_gives_no_single_count_is_unknown_and_is_named(read, query):
    reading = await read("new", trusted=True, queries={"running": query})
    assert reading.sample is None
    assert str(reading.problem).startswith(f"the query {query} ")
