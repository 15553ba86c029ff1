"""An Overview from what the controller has written, read with the user's own rights."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from shunter.cli.inspection.drain import drain_problem
from shunter.controller.status import condition
from shunter.controller.targets import read_target
from shunter.controller.workloads import pod_specs
from shunter.runtime.errors import FatalError
from shunter.runtime.kube.client import Kube, KubeError, Object, connect
from shunter.runtime.kube.kinds import CONFIG_MAPS
from shunter.spec.formats.bundle import BundleError, read_release
from shunter.spec.formats.delivery import BUNDLE_KEY
from shunter.spec.formats.promises import PromiseState, statuses_in
from shunter.spec.formats.quotas import QuotaState, uses_in
from shunter.spec.formats.status import BackendState, Notice, Overview, WorkflowState
from shunter.spec.kinds.backend import TargetRef
from shunter.spec.kinds.grant import Limits
from shunter.spec.kinds.registry import BACKENDS, GRANTS, PROFILES, WORKFLOWS
from shunter.spec.kinds.status import UNTROUBLED


async def read_cluster(kubeconfig: Path | None, namespace: str | None) -> Overview:
    """A `namespace` of None means all."""
    async with connect(kubeconfig) as kube:
        try:
            backends, workflows, profiles = [
                (await kube.list(kind, namespace)).items for kind in (BACKENDS, WORKFLOWS, PROFILES)
            ]
        except KubeError as error:
            if error.status == 404:
                raise FatalError("this cluster does not have Shunter's CRDs; install the chart") from None
            raise FatalError(f"cannot read the cluster: {error}") from None
        grants: list[Object] = []
        with suppress(KubeError):  # an older cluster has none, and a team may not be allowed to see them
            grants = (await kube.list(GRANTS, namespace)).items
        lent: list[Object] = []
        with suppress(KubeError):
            lent = (await kube.list(GRANTS, None)).items if namespace else []
        granted, outages = await _granted(kube, workflows) if namespace else ([], [])
        turn = asyncio.Semaphore(16)
        drains = await asyncio.gather(*(_check_drain(kube, backend, turn) for backend in backends))
    conditions = [
        notice for body in (*backends, *workflows, *profiles, *grants) for notice in _troubles(body)
    ]
    return Overview(
        backends=[*map(_backend, backends), *granted],
        workflows=list(map(_workflow, workflows)),
        promises=[state for body in workflows for state in _promises(body)],
        quotas=[one for body in grants for one in _quotas(body)]
        + [one for body in lent for one in _quotas(body) if one.namespace == namespace],
        warnings=[*conditions, *outages, *filter(None, drains)],
    )


async def _granted(kube: Kube, workflows: list[Object]) -> tuple[list[BackendState], list[Notice]]:
    """Other namespaces' backends, as these plans have them. Load and outages need the right to read them."""
    found: dict[str, BackendState] = {}
    outages: list[Notice] = []
    for body in workflows:
        namespace, plan = body["metadata"]["namespace"], body.get("status", {}).get("plan")
        if not plan or all("/" not in name or name in found for name in body["spec"].get("backends", ())):
            continue
        with suppress(KubeError, BundleError):
            stored = await kube.get(CONFIG_MAPS, namespace, plan["configMap"]) or {}
            for name, to in read_release(stored.get("data", {}).get(BUNDLE_KEY, "")).bundle.backends.items():
                if to.granted and name not in found:
                    found[name] = BackendState(namespace=namespace, name=name, model=to.model, cost=to.cost)
                    with suppress(KubeError):
                        if owners := await kube.get(BACKENDS, to.granted.owner, to.granted.backend):
                            known_as = {"namespace": namespace, "name": name}
                            found[name] = _backend(owners).model_copy(update=known_as)
                            outages += [one.model_copy(update=known_as) for one in _outage(owners)]
    return list(found.values()), outages


def _outage(backend: Object) -> Iterator[Notice]:
    available = condition(backend, "Available")
    if available and available["reason"] not in UNTROUBLED:
        yield _notice(backend, available["reason"], available["message"])


def _identity(body: Object) -> Object:
    return {"namespace": body["metadata"]["namespace"], "name": body["metadata"]["name"]}


def _backend(body: Object) -> BackendState:
    status = body.get("status", {})
    return BackendState.model_validate(
        status
        | status.get("load", {})
        | _identity(body)
        | {"model": body["spec"]["model"], "cost": body["spec"].get("cost")}
    )


def _workflow(body: Object) -> WorkflowState:
    status = body.get("status", {})
    revision = status.get("plan", {}).get("revision")
    return WorkflowState(**_identity(body), revision=revision, tier=status.get("tier"))


def _promises(body: Object) -> Iterator[PromiseState]:
    for status in statuses_in(body.get("status", {})):
        yield PromiseState.of(status, body["metadata"]["name"], body["metadata"]["namespace"])


def _quotas(grant: Object) -> Iterator[QuotaState]:
    name = "{namespace}/{name}".format(**_identity(grant))
    with suppress(ValidationError):  # its own status says what is wrong
        limits = Limits.model_validate(grant["spec"].get("limits", {}))
        for use in uses_in(grant.get("status", {})):
            yield QuotaState.of(use.namespace, name, limits, (use.tokens_last_minute, use.spent))


def _notice(body: Object, reason: str, message: str) -> Notice:
    return Notice(kind=body["kind"], **_identity(body), reason=reason, message=message)


def _troubles(body: Object) -> Iterator[Notice]:
    status = body.get("status", {})
    if status.get("observedGeneration") != body["metadata"]["generation"]:
        message = "the controller has not acted on its latest edit; if that lasts, see whether it is running"
        yield _notice(body, "NotObserved", message)
    # `Stalled` and `Reconciling` repeat the reason of `Ready`.
    messages = {one["reason"]: one["message"] for one in status.get("conditions", ())}
    for reason, message in messages.items():
        if reason not in UNTROUBLED:
            yield _notice(body, reason, message)


async def _check_drain(kube: Kube, backend: Object, turn: asyncio.Semaphore) -> Notice | None:
    if not (scaling := backend["spec"].get("scaling")):
        return None
    target = TargetRef.model_validate(scaling["targetRef"])
    kind, name = target.kind, target.name
    try:
        async with turn:
            found = await read_target(kube, backend["metadata"]["namespace"], target)
    except KubeError as error:
        return _notice(backend, "DrainUnknown", f"cannot check how {kind} {name} drains: {error}")
    specs = pod_specs(found.body) if found else []
    problem = drain_problem(specs[0][1], backend["spec"]["engine"]) if specs else None
    return _notice(backend, "NoDrain", f"{kind} {name}: {problem}") if problem else None
