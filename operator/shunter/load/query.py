"""The one PromQL query that fetches a fleet's series, and the sifting of its result.

It selects and does not aggregate: a sum would hide a second fleet, a stale pod, or a pod scraped twice.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from shunter.load.fleets import Address, Place
from shunter.load.meter import Unknown, of_model, require_one_fleet
from shunter.load.presets import Preset
from shunter.runtime.prometheus import Series
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.status import Reason

STALE_SECONDS = 90.0  # longer than Prometheus' default scrape interval, and shorter than its lookback
_AGE, _NAME = "shunter_age", "shunter_n"


@dataclass(frozen=True)
class Scope:
    matchers: str
    pods: frozenset[str]  # if not empty, other pods' series are dropped


def scope_of(
    backend: ModelBackend, preset: Preset, place: Place, *, namespace: str | None, trusted: bool
) -> Scope:
    """`namespace` is where a selector looks. Only a `trusted` one may name another."""
    selector, pods = backend.spec.metrics.selector, place.pods
    equal: Mapping[str, str]
    if selector:
        if not trusted and selector.get("namespace", namespace) != namespace:
            message = "a selector may name another namespace only if the chart sets prometheus.allowQueries"
            raise Unknown(message, Reason.METRICS_NOT_ALLOWED)
        pods = pods if place.pods_of_target else frozenset()
        model = {"model_name": backend.spec.model} if preset.labels_model and not pods else {}
        equal = ({"namespace": namespace} if namespace else {}) | model | selector
    elif place.namespace and pods:
        equal = {"namespace": place.namespace}
    elif place.namespace and place.service:
        equal = {"namespace": place.namespace, "service": place.service}
    else:
        equal = {"instance": Address.of(backend).authority}
    matchers = [f"{name}={_quoted(value)}" for name, value in equal.items()]
    if pods and not selector:
        prefix = os.path.commonprefix(list(pods))  # noqa: RUF071 - these are names, not paths
        matchers.append(f"pod=~{_quoted(re.escape(prefix) + '.*')}")
    return Scope(",".join(matchers), pods)


def query_for(preset: Preset, scope: Scope) -> str:
    ages = " or ".join(f"timestamp({name}{{{scope.matchers}}})" for name in preset.running)
    # Managed services refuse a pattern on `__name__`. `or` ignores names, so each gets a label of its own.
    series = " or ".join(
        f'label_replace({name}{{{scope.matchers}}},"{_NAME}","{at}","","")'
        for at, name in enumerate(preset.names)
    )
    return f'{series} or label_replace(time() - ({ages}),"{_AGE}","true","","")'


def describe(preset: Preset, scope: Scope) -> str:
    """The part of the query that a person would try first."""
    return f"{preset.running[0]}{{{scope.matchers}}}"


def sift(result: Sequence[Series], scope: Scope, model: str) -> Sequence[Series]:
    if scope.pods:
        result = [one for one in result if "pod" not in one.labels or one.labels["pod"] in scope.pods]
    if not result:
        raise Unknown("matches nothing")
    fresh = {one.replica for one in result if _AGE in one.labels and one.value <= STALE_SECONDS}
    stale = {one.replica for one in result if _AGE in one.labels} - fresh
    if stale and not fresh:
        raise Unknown(f"has nothing newer than {STALE_SECONDS:g} s")
    series = of_model([one for one in result if _AGE not in one.labels and one.replica not in stale], model)
    require_one_fleet(series, pods_known=bool(scope.pods) and all("pod" in one.labels for one in series))
    return series


def _quoted(text: str) -> str:
    """PromQL reads JSON's escapes, except for surrogate pairs."""
    return json.dumps(text, ensure_ascii=False)
