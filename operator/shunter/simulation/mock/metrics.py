"""vLLM's load, token, success and latency series, under its names, labels and buckets."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from shunter.simulation.mock.settings import Settings
from shunter.simulation.mock.slots import Slots
from shunter.simulation.mock.wire import Reply

CONTENT_TYPE = "text/plain; version=1.0.0; charset=utf-8"

# fmt: off
_FIRST_TOKEN = (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40,
                80, 160, 640, 2560)
# fmt: on
_PER_TOKEN = (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80)
_PER_REQUEST = (0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680)
_FINISH_REASONS = ("stop", "length", "abort", "error", "repetition")
_OLD_NAMES = {
    "kv_cache_usage_perc": "gpu_cache_usage_perc",
    "inter_token_latency_seconds": "time_per_output_token_seconds",
}
_HELP = "Simulated."


class Metrics:
    """Each simulator has its own registry, so that several can share a process."""

    def __init__(self, settings: Settings, slots: Slots) -> None:
        self._settings = settings
        self._registry = CollectorRegistry()
        self._labels = {"engine": "0", "model_name": settings.model}
        Gauge("shunter_simulator_info", "No model runs here.", registry=self._registry).set(1)

        self._gauge("num_requests_running", lambda: slots.running)
        self._gauge("num_requests_waiting", lambda: slots.waiting)
        self._gauge("kv_cache_usage_perc", lambda: slots.running / settings.concurrency)
        self._prompt_tokens = self._counter("prompt_tokens")
        self._generation_tokens = self._counter("generation_tokens")
        success = Counter(
            "vllm:request_success", _HELP, [*self._labels, "finished_reason"], registry=self._registry
        )
        self._success = {why: success.labels(**self._labels, finished_reason=why) for why in _FINISH_REASONS}

        sizes = tuple(m * 10**e for e in range(9) for m in (1, 2, 5) if m * 10**e <= settings.context_tokens)
        self._prompt_size = self._histogram("request_prompt_tokens", sizes)
        self._reply_size = self._histogram("request_generation_tokens", sizes)
        self._first_token = self._histogram("time_to_first_token_seconds", _FIRST_TOKEN)
        self._inter_token = self._histogram("inter_token_latency_seconds", _PER_TOKEN)
        self._mean_inter_token = self._histogram("request_time_per_output_token_seconds", _PER_TOKEN)
        self._whole = self._histogram("e2e_request_latency_seconds", _PER_REQUEST)
        self._queue = self._histogram("request_queue_time_seconds", _PER_REQUEST)
        self._inference = self._histogram("request_inference_time_seconds", _PER_REQUEST)
        self._prefill = self._histogram("request_prefill_time_seconds", _PER_REQUEST)
        self._decode = self._histogram("request_decode_time_seconds", _PER_REQUEST)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def first_token(self, prompt_tokens: int, since_arrival: float) -> None:
        self._prompt_tokens.inc(prompt_tokens)
        self._generation_tokens.inc()
        self._first_token(since_arrival)

    def later_token(self, since_last: float) -> None:
        self._generation_tokens.inc()
        self._inter_token(since_last)

    def finished(self, reply: Reply, queue: float, prefill: float, decode: float) -> None:
        self._success.get(reply.finish_reason, self._success["stop"]).inc()
        self._prompt_size(reply.prompt_tokens)
        self._reply_size(len(reply.tokens))
        self._mean_inter_token(decode / max(len(reply.tokens) - 1, 1))
        self._whole(queue + prefill + decode)
        self._queue(queue)
        self._inference(prefill + decode)
        self._prefill(prefill)
        self._decode(decode)

    def _names(self, current: str) -> list[str]:
        old = _OLD_NAMES.get(current, current)
        names = {"current": {current}, "old": {old}, "both": {current, old}}[self._settings.metric_names]
        return [f"vllm:{name}" for name in sorted(names)]

    def _gauge(self, current: str, read: Callable[[], float]) -> None:
        for name in self._names(current):
            gauge = Gauge(name, _HELP, self._labels, registry=self._registry)
            gauge.labels(**self._labels).set_function(read)

    def _counter(self, name: str) -> Counter:
        return Counter(f"vllm:{name}", _HELP, self._labels, registry=self._registry).labels(**self._labels)

    def _histogram(self, current: str, buckets: tuple[float, ...]) -> Callable[[float], None]:
        series = [
            Histogram(name, _HELP, self._labels, registry=self._registry, buckets=buckets).labels(
                **self._labels
            )
            for name in self._names(current)
        ]

        def observe(value: float) -> None:
            for one in series:
                one.observe(value)

        return observe
