"""One reading of one fleet, from whichever source its backend names."""

import asyncio
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import aiohttp

from shunter.controller.monitoring.scrape import scrape
from shunter.load.fleets import Address, Place
from shunter.load.meter import Meter, Unknown, of_model, usable
from shunter.load.presets import PRESETS
from shunter.load.query import describe, query_for, scope_of, sift
from shunter.load.sample import Sample
from shunter.models.connection import Credentials, credentials_for
from shunter.models.secrets import Secrets
from shunter.runtime.prometheus import Prometheus, QueryFailed, Series
from shunter.spec.errors import RunError
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.backend import ModelBackend, ModelBackendSpec
from shunter.spec.kinds.status import Reason

Source = Literal["Prometheus", "Direct", "None"]
T = TypeVar("T")

MAX_SERVERS = 256


@dataclass(frozen=True)
class Reading:
    """With both, the sample covers only some replicas."""

    sample: Sample | None = None
    problem: Unknown | None = None


@dataclass(frozen=True)
class Readers:
    session: aiohttp.ClientSession
    prometheus: Prometheus | None = None
    allow_queries: bool = True
    allow_direct: bool = True
    namespaced: bool = False  # whether series carry their backend's namespace, as they do in a cluster
    secrets: Secrets | None = None

    def source_of(self, spec: ModelBackendSpec) -> Source:
        if spec.metrics.source != "Auto":
            return spec.metrics.source
        if spec.metrics.queries.to_json():
            return "Prometheus"
        if spec.engine not in PRESETS:
            return "None"
        return "Prometheus" if self.prometheus else "Direct" if self.allow_direct else "None"

    async def read(self, backend: ModelBackend, place: Place, meter: Meter | None, now: float) -> Reading:
        """Ends within five seconds. `meter` is None for an engine whose metrics are not known."""
        source = self.source_of(backend.spec)
        try:
            if source == "Prometheus":
                return await self._query(backend, place, meter, now)
            if source == "Direct" and meter:
                return await self._scrape(backend, place, meter, now)
            raise Unknown("no metrics are read, so only routers' reports count", Reason.METRICS_OFF)
        except Unknown as problem:
            return Reading(problem=problem)

    async def _scrape(self, backend: ModelBackend, place: Place, meter: Meter, now: float) -> Reading:
        if not self.allow_direct:
            raise Unknown("the chart sets metrics.direct to false", Reason.METRICS_NOT_ALLOWED)
        if not place.servers:
            raise Unknown(f"Service {place.namespace}/{place.service} is missing or has no ready endpoint")
        credentials, address = Credentials(backend.spec.headers, []), Address.of(backend)
        if self.secrets:
            try:
                credentials = credentials_for(Endpoint.of(backend.spec), self.secrets)
            except RunError as error:
                raise Unknown(str(error)) from None

        async def one(server: str) -> Sequence[Series]:
            url = address.metrics_url(server)
            with _about(url):
                series = await scrape(self.session, url, meter.preset.names, credentials)
                if not any(one.name in meter.preset.running for one in series):
                    raise Unknown(f"has no {meter.preset.running[0]}; is spec.engine right?")
                return of_model(series, backend.spec.model)

        answers = await asyncio.gather(*(_caught(one(server)) for server in place.servers[:MAX_SERVERS]))
        problems = [answer for answer in answers if isinstance(answer, Unknown)]
        if len(problems) == len(answers):
            raise problems[0]
        if len(place.servers) > MAX_SERVERS:
            problems.append(Unknown(f"only {MAX_SERVERS} replicas are read directly; use Prometheus"))
        with _about(address.metrics_url(address.authority)):
            sample = meter.read((s for some in answers if not isinstance(some, Unknown) for s in some), now)
        if (times := place.behind_each) > 1:
            sample = replace(
                sample, running=sample.running * times, waiting=sample.waiting * times, replicas=times
            )
        return Reading(replace(sample, partial=True), problems[0]) if problems else Reading(sample)

    async def _query(self, backend: ModelBackend, place: Place, meter: Meter | None, now: float) -> Reading:
        if self.prometheus is None:
            raise Unknown("Shunter has been given no Prometheus", Reason.METRICS_NOT_ALLOWED)
        prometheus = self.prometheus
        own = {signal: text for signal, text in backend.spec.metrics.queries if text}
        if own and not self.allow_queries:
            message = "metrics.queries needs the chart to set prometheus.allowQueries"
            raise Unknown(message, Reason.METRICS_NOT_ALLOWED)
        self_sufficient = own.keys() >= {"running", "waiting"}
        if meter is None and not self_sufficient:
            raise Unknown("this engine needs metrics.queries for running and waiting", Reason.METRICS_OFF)
        subject = ""

        async def preset_series() -> Sequence[Series]:
            nonlocal subject
            if meter is None:
                return []
            namespace = backend.namespace if self.namespaced else None
            scope = scope_of(backend, meter.preset, place, namespace=namespace, trusted=self.allow_queries)
            subject, text = f"the query {describe(meter.preset, scope)}", query_for(meter.preset, scope)
            try:
                result = await prometheus.query(text)
            except QueryFailed as problem:  # the cause goes first, since a long message is cut
                raise Unknown(f"the query of its load {problem}. It is: {text}") from None
            with _about(subject):
                return sift(result, scope, backend.spec.model)

        series, numbers = await asyncio.gather(
            _caught(preset_series()),
            asyncio.gather(*(_caught(_number(prometheus, text)) for text in own.values())),
        )
        given = {}
        for signal, number in zip(own, numbers, strict=True):
            if not isinstance(number, Unknown):
                given[signal] = number
            elif signal in ("running", "waiting"):  # a mean latency is NaN whenever a server is idle
                raise number
        if isinstance(series, Unknown):
            if not self_sufficient:
                raise series
            series = []
        with _about(subject):
            sample = (meter or Meter(PRESETS["vllm"])).read(series, now, given)
        if self_sufficient:
            return Reading(replace(sample, replicas=None))
        seen = {one.labels.get("pod") for one in series}
        if seen & place.pods and (missing := place.ready_pods - seen):
            problem = Unknown(f"{subject} has nothing recent from the ready pod {min(missing)}")
            return Reading(replace(sample, partial=True), problem)
        return Reading(sample)


async def _number(prometheus: Prometheus, text: str) -> float:
    with _about(f"the query {text}"):
        result = await prometheus.query(text)
        if not result:
            raise Unknown("matches nothing")
        if len(result) > 1:
            raise Unknown("gives several series, and must give one", Reason.METRICS_AMBIGUOUS)
        if not usable(result[0].value):
            raise Unknown("gives NaN, infinity or a negative number")
        return result[0].value


async def _caught(work: Awaitable[T]) -> T | Unknown:
    try:
        return await work
    except Unknown as problem:
        return problem


@contextmanager
def _about(subject: str) -> Iterator[None]:
    try:
        yield
    except Unknown as problem:
        raise Unknown(f"{subject} {problem}", problem.reason) from None
    except QueryFailed as problem:
        raise Unknown(f"{subject} {problem}") from None
