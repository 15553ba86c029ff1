"""Which backends a step's recorded content may be sent to, and by what way."""

import ipaddress
from collections.abc import Collection, Mapping

from yarl import URL

from shunter.models.direct import PASS_HEADER
from shunter.quality.optimizing.found import FoundStep
from shunter.spec.formats.bundle import Endpoint, GrantedBackendSpec
from shunter.spec.formats.status import Overview
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.base import SecretKeyRef
from shunter.spec.kinds.step import Llm

ROUTERS_KEY = SecretKeyRef(name="shunter-api-key.given", key="key")

_OWN_DOMAINS = (".svc", ".cluster.local", ".local", ".localhost", ".internal")


def is_hosted(backend: ModelBackendSpec) -> bool:
    """Whether it may be another party's. Only an address that cannot be outside shows that it is not."""
    if isinstance(backend, GrantedBackendSpec) and backend.granted.gateway:  # which hides the address
        return True
    host = (URL(backend.url).host or "").removesuffix(".")
    try:
        inside = not ipaddress.ip_address(host).is_global
    except ValueError:
        inside = "." not in host or host.endswith(_OWN_DOMAINS)
    return backend.engine == "other" or not inside


def candidates(
    found: FoundStep,
    llm: Llm,
    listed: Collection[str] | None,
    fleet: Mapping[str, ModelBackendSpec],
    named: Collection[str],
) -> tuple[list[str], dict[str, str]]:
    """The backends to try, and why each other one is left out.

    `listed` are the backends of the user's own workflow, or None for a draft. `named` are those of --backend.
    """
    prices = fleet[found.reference].cost
    needs = {need for one in found.samples for need in one.request.api.needs(one.request.body)}
    allowed = [llm.backend] if llm.backend else llm.backends or listed
    left_out = {}
    for name, backend in fleet.items():
        cheaper = backend.cost.of(1, 0) < prices.of(1, 0) or backend.cost.of(0, 1) < prices.of(0, 1)
        lacking = sorted(need for need, has in backend.capabilities if need in needs and not has)
        if listed is not None and name not in (allowed or ()):
            where = "`backend`" if llm.backend else "`backends`"
            left_out[name] = f"the workflow's {where} does not allow it for this step"
        elif not prices.of(1, 1):
            left_out[name] = f"{found.reference} has no price to save"
        elif named and name not in named:
            left_out[name] = "--backend does not name it"
        elif not backend.cost.of(1, 1):
            left_out[name] = "it has no price"
        elif not cheaper:
            left_out[name] = "it is no cheaper"
        elif lacking:
            left_out[name] = f"it lacks {' and '.join(lacking)}"
        elif listed is None and not named and is_hosted(backend):
            left_out[name] = f"it may be hosted by another party; allow it with --backend {name}"
    others = [name for name in fleet if name != found.reference]
    return [name for name in others if name not in left_out], {
        n: left_out[n] for n in others if n in left_out
    }


def endpoints(
    fleet: Mapping[str, ModelBackendSpec], router: Overview, url: str, *, has_key: bool
) -> dict[str, Endpoint]:
    """Through the router, which has the Secrets and counts the load. One that it lacks is called itself."""
    served = {backend.name: backend.model for backend in router.backends}
    return {
        name: Endpoint(
            url=f"{url}/v1",
            model=name,
            headers={PASS_HEADER: "true"},
            api_key_secret_ref=ROUTERS_KEY if has_key else None,
            reasoning=spec.reasoning,
            cost=spec.cost,
            timeouts=spec.timeouts,
        )
        if served.get(name) == spec.model
        else Endpoint.of(spec)
        for name, spec in fleet.items()
    }
