"""The doctor in a cluster, with the user's own rights. It stores nothing and reads no Secret."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import aiohttp

from shunter.cli.inspection.doctor.checks import About, Check
from shunter.cli.inspection.doctor.connections import ANSWER_SECONDS, Line, proxied, without_secrets
from shunter.cli.inspection.doctor.installation import check_crds, check_webhook
from shunter.cli.inspection.doctor.remedies import remedy_for
from shunter.cli.inspection.doctor.servers import check_server
from shunter.cli.inspection.drain import drain_problem
from shunter.controller.targets import read_target
from shunter.controller.workloads import pod_specs
from shunter.load.fleets import Address, Service
from shunter.models.http import new_session
from shunter.runtime.errors import FatalError
from shunter.runtime.kube.client import Kube, KubeError, Object, connect
from shunter.runtime.kube.kinds import AUTOSCALERS, SERVICES
from shunter.spec.formats.bundle import Endpoint
from shunter.spec.kinds.backend import ModelBackend
from shunter.spec.kinds.parse import parse_resource
from shunter.spec.kinds.problems import SpecError
from shunter.spec.kinds.registry import BACKENDS, GRANTS, PROFILES, WORKFLOWS
from shunter.spec.kinds.status import UNTROUBLED, Reason

_CHECK_OF = {"Ready": "ready", "LoadKnown": "metrics", "ScalingActive": "scaling", "ScalingLimited": "limits"}
_RIGHTS = "run the doctor with the right to read it"


async def check_cluster(kubeconfig: Path | None, namespace: str | None, *, calls: bool) -> list[Check]:
    """A `namespace` of None means all."""
    async with connect(kubeconfig, timeout=ANSWER_SECONDS) as kube, new_session(reuse=False) as session:
        bodies: list[Object] = []
        for kind in (BACKENDS, WORKFLOWS, PROFILES, GRANTS):
            try:
                bodies += (await kube.list(kind, namespace)).items
            except KubeError as error:
                # The check of its CRD reports a 404, and a team need not be allowed to see grants.
                if error.status != 404 and (kind, error.status) != (GRANTS, 403):
                    raise FatalError(f"cannot read the cluster: {error}") from None
        found = [check async for check in check_crds(kube)]
        for space in sorted({body["metadata"]["namespace"] for body in bodies}) or [namespace or "default"]:
            found.append(await check_webhook(kube, space))
        turn = asyncio.Semaphore(8)

        async def one(body: Object) -> list[Check]:
            subject = f"{body['kind']} {body['metadata']['namespace']}/{body['metadata']['name']}"
            checks = list(conditions(subject, body))
            with suppress(SpecError):  # its conditions say why
                if body["kind"] == ModelBackend.kind and not _host_refused(body):
                    backend = parse_resource(ModelBackend, body)
                    async with turn:
                        checks += [c async for c in _backend(kube, session, backend, subject, calls=calls)]
            return checks

        return found + [check for some in await asyncio.gather(*map(one, bodies)) for check in some]


def conditions(subject: str, body: Object) -> Iterator[Check]:
    status = body.get("status", {})
    if status.get("observedGeneration") != body["metadata"]["generation"]:
        remedy = "see that the controller is running and watches this namespace, and read its log"
        yield About(subject, "ready").failed("the controller has not acted on its latest edit", remedy)
        return
    for one in status["conditions"]:
        if one["type"] in ("Stalled", "Reconciling"):  # they repeat `Ready`
            continue
        about = About(subject, _CHECK_OF.get(one["type"], one["type"].lower()))
        remedy = remedy_for(one["reason"])
        detail = f"{one['reason']}: {one['message']}"
        if one["reason"] in UNTROUBLED:
            yield about.ok(one["message"])
        elif one["type"] in ("Ready", "Available", "Failing") and one["reason"] != Reason.SUSPENDED:
            yield about.failed(detail, remedy)
        else:
            yield about.warning(detail, remedy)


def _host_refused(body: Object) -> bool:
    """The doctor may have an administrator's rights and network, and must not call what routers may not."""
    return any(
        one["reason"] == Reason.HOST_NOT_ALLOWED for one in body.get("status", {}).get("conditions", ())
    )


async def _backend(
    kube: Kube, session: aiohttp.ClientSession, backend: ModelBackend, subject: str, *, calls: bool
) -> AsyncIterator[Check]:
    asleep = False
    if scaling := backend.spec.scaling:
        target, drain = scaling.target_ref, About(subject, "drain")
        try:
            found = await read_target(kube, backend.namespace, target)
        except KubeError as error:
            yield drain.unknown(str(error), _RIGHTS)
        else:
            asleep = found is not None and found.desired == 0
            if found and (specs := pod_specs(found.body)):  # if it is missing, a condition says so
                problem = drain_problem(specs[0][1], backend.spec.engine)
                detail, _, remedy = (problem or "").partition("; ")
                yield (
                    drain.warning(detail, remedy) if problem else drain.ok("no setting cuts live generations")
                )
        yield await _autoscalers(kube, backend, About(subject, "autoscalers"))
    if ".." in unquote(Address.of(backend).path).split("/"):
        # Behind the API server's proxy it would lead out of the Service, to the API itself.
        yield About(subject, "reach").failed('its URL has ".." in its path', "write spec.url without it")
        return
    if asleep:
        yield About(subject, "reach").unknown("it has no replica", "send it a call, and run the doctor again")
        return
    async with _line_to(kube, session, backend) as line:
        async for check in check_server(backend, subject, line, calls=calls):
            yield check


@asynccontextmanager
async def _line_to(kube: Kube, session: aiohttp.ClientSession, backend: ModelBackend) -> AsyncIterator[Line]:
    address, endpoint = Address.of(backend), Endpoint.of(backend.spec)
    if address.service and await _exists(kube, address.service):
        async with kube.session() as (api, server):
            yield proxied(api, server, endpoint, address, address.service)
    else:
        yield without_secrets(session, endpoint)


async def _exists(kube: Kube, service: Service) -> bool:
    with suppress(KubeError):
        return service.certain or bool(await kube.get(SERVICES, service.namespace, service.name))
    return False


async def _autoscalers(kube: Kube, backend: ModelBackend, about: About) -> Check:
    assert backend.spec.scaling
    target = backend.spec.scaling.target_ref
    try:
        listing = await kube.list(AUTOSCALERS, backend.namespace)
    except KubeError as error:
        return about.unknown(str(error), _RIGHTS)
    rivals = [
        one["metadata"]["name"]
        for one in listing.items
        if (one["spec"]["scaleTargetRef"]["kind"], one["spec"]["scaleTargetRef"]["name"])
        == (target.kind, target.name)
    ]
    if not rivals:
        return about.ok(f"no HorizontalPodAutoscaler scales {target.name}")
    detail = f"HorizontalPodAutoscaler {rivals[0]} scales {target.name}"
    if backend.spec.scaling.mode == "Recommend":
        return about.ok(f"{detail}, and Shunter only recommends")
    return about.failed(detail, "delete it, or its KEDA ScaledObject; or set spec.scaling.mode: Recommend")
