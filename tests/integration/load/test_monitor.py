"""Reading servers directly, talking to Prometheus, and keeping one FleetLoad for each fleet."""

import asyncio
import json
import ssl
from urllib.parse import parse_qs, urlsplit

import pytest

from shunter.controller.monitoring.readers import Readers
from shunter.controller.monitoring.scrape import MAX_BYTES, parse
from shunter.load.fleets import Place
from shunter.load.meter import Meter
from shunter.load.presets import PRESETS
from shunter.models.http import new_session
from shunter.runtime.prometheus import Prometheus, PrometheusSettings, QueryFailed
from testbed.pki import Authority
from tests.support.monitoring import backend, following
from tests.support.prometheus import Exporter, capture
from tests.support.waiting import eventually

NO_SERIES = '{"data": {"result": []}}'


async def read(place, **spec):
    async with new_session() as session:
        readers = Readers(session, secrets=lambda _: "sesame")
        return await readers.read(backend(**spec), place, Meter(PRESETS["vllm"]), 0)


async def test_a_server_is_read_beside_its_api_with_its_key(exporter):
    exporter.text = capture()
    key = {"name": "keys", "key": "model"}
    reading = await read(Place((exporter.address,)), url=f"{exporter.url}/smol/v1/", apiKeySecretRef=key)
    assert (reading.sample.running, reading.sample.waiting, reading.problem) == (1, 3, None)
    [(path, headers)] = exporter.requests
    assert (path, headers["Authorization"]) == ("/smol/metrics", "Bearer sesame")


async def test_pods_add_up_and_one_that_fails_makes_the_reading_a_floor(exporter):
    with Exporter().serving() as other:
        exporter.text, other.text = capture(), capture(num_requests_running=4)
        place = Place((exporter.address, other.address))
        sample = (await read(place)).sample
        assert (sample.running, sample.replicas, sample.partial) == (5, 2, False)
        other.status = 500
        reading = await read(place)
        assert (reading.sample.running, reading.sample.partial) == (1, True)
        assert str(reading.problem) == f"{other.url}/metrics answered 500"


async def test_one_pod_behind_a_load_balancer_stands_for_every_ready_replica(exporter):
    exporter.text = capture()
    sample = (await read(Place((exporter.address,), behind_each=3))).sample
    assert (sample.running, sample.waiting, sample.replicas) == (3, 9, 3)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<html>a secret</html>", "is spec.engine right?"),
        (capture("llamacpp"), "has no vllm:num_requests_running"),
        (capture(num_requests_waiting=None), "has no vllm:num_requests_waiting"),
        (capture(num_requests_running="NaN"), "not a count"),
        ("vllm:num_requests_running a secret", "text format"),
        ("#" * (MAX_BYTES + 1), "larger than"),
    ],
    ids=["a page", "another engine", "half", "NaN", "malformed", "huge"],
)
async def test_a_bad_reply_is_unknown_and_is_not_quoted(exporter, text, words):
    exporter.text = text
    reading = await read(Place((exporter.address,)))
    assert reading.sample is None
    assert words in str(reading.problem)
    assert "secret" not in str(reading.problem)


def test_latencies_are_recent_means_that_survive_a_server_s_restart():
    meter = Meter(PRESETS["vllm"])

    def sample(now, seconds, requests):
        text = capture(
            request_inference_time_seconds_sum=seconds,
            request_inference_time_seconds_count=requests,
            prompt_tokens_total=requests,
        )
        got = meter.read(parse(text, meter.preset.names, "a"), now)
        return got.service_seconds, got.active

    assert [sample(0, 1000, 100), sample(50, 1000, 100)] == [(10, False), (10, False)]
    assert [sample(70, 1020, 110), sample(120, 1020, 110)] == [(2, True), (2, False)]
    assert sample(140, 3, 1) == (3, True)


async def test_a_hung_query_ends_and_delays_no_other_backend(exporter):
    with Exporter().serving() as hung:
        exporter.text, hung.hung = capture(), True
        prometheus = Prometheus(PrometheusSettings(hung.url, None, None, None, ""))
        direct = {"source": "Direct"}
        async with following(
            backend("queried"),
            backend("frozen", url=hung.url, metrics=direct),
            backend("well", url=exporter.url, metrics=direct),
            prometheus=prometheus,
        ) as monitor:
            queried, frozen, well = (monitor.fleet_of("default", n) for n in ("queried", "frozen", "well"))
            await eventually(lambda: well.reading)
            assert (queried.reading, frozen.reading, well.reading.problem) == (None, None, None)
            await eventually(lambda: queried.reading and frozen.reading)
            assert "no answer from Prometheus within 4 s" in str(queried.reading.problem)
            assert "no answer within 4 s" in str(frozen.reading.problem)
            assert not queried.fleet_load.known(asyncio.get_running_loop().time())


async def test_prometheus_gets_the_current_token_and_the_tenant_over_verified_tls(tmp_path):
    authority, tls = Authority(tmp_path / "pki"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pair, token = authority.issue("prometheus", "CN=prometheus", ["127.0.0.1"]), tmp_path / "token"
    tls.load_cert_chain(pair.certificate, pair.key)
    with Exporter().serving(tls) as server:
        server.text = NO_SERIES
        client = Prometheus(PrometheusSettings(server.url, token, authority.certificate, "team", "X-Tenant"))
        for value in ("first", "rotated"):
            token.write_text(value + "\n")
            assert await client.query("up") == []
            _, headers = server.requests[-1]
            assert (headers["Authorization"], headers["X-Tenant"]) == (f"Bearer {value}", "team")
        with pytest.raises(QueryFailed, match="TLS"):
            await Prometheus(PrometheusSettings(server.url, token, None, None, "")).query("up")


async def test_a_failed_query_is_not_retried(exporter):
    exporter.status = 503
    with pytest.raises(QueryFailed, match="answered 503"):
        await Prometheus(PrometheusSettings(exporter.url, None, None, None, "")).query("up")
    assert len(exporter.requests) == 1


@pytest.mark.parametrize("mark", [{"warnings": ["store a secret is away"]}, {"isPartial": True}])
async def test_a_partial_result_is_a_failure_and_is_not_quoted(exporter, mark):
    exporter.text = json.dumps(json.loads(NO_SERIES) | mark)
    with pytest.raises(QueryFailed, match=r"^got a result with warnings, which may be partial$"):
        await Prometheus(PrometheusSettings(exporter.url, None, None, None, "")).query("up")


async def test_a_remark_on_a_querys_form_is_no_failure(exporter):
    exporter.text = json.dumps(json.loads(NO_SERIES) | {"warnings": ["PromQL info: not a counter"]})
    assert await Prometheus(PrometheusSettings(exporter.url, None, None, None, "")).query("up") == []


async def test_a_refused_query_is_quoted_as_sent_and_matches_no_name_by_pattern(exporter):
    exporter.status = 400
    prometheus = Prometheus(PrometheusSettings(exporter.url, None, None, None, ""))
    async with following(backend(), prometheus=prometheus) as monitor:
        reading = await eventually(lambda: monitor.fleet_of("default", "large").reading)
    [sent] = parse_qs(urlsplit(exporter.requests[0][0]).query)["query"]
    assert str(reading.problem).endswith(f"answered 400. It is: {sent}")
    assert "__name__" not in sent


def test_sglangs_streamed_and_whole_requests_add_up():
    text = "sglang:num_running_reqs 1\nsglang:num_queue_reqs 0\n" + "".join(
        f'sglang:time_to_first_token_seconds_{part}{{is_streaming="{streamed}"}} {value}\n'
        for streamed, seconds, requests in (("true", 3, 30), ("false", 17, 10))
        for part, value in (("sum", seconds), ("count", requests))
    )
    meter = Meter(PRESETS["sglang"])
    assert meter.read(parse(text, meter.preset.names, "a"), 0).first_token_seconds == 0.5
