"""The admission endpoint. It only reads, so a dry run is answered like any other request."""

import asyncio
import base64
import logging
from typing import TypeVar

import orjson
from aiohttp import web
from pydantic import ValidationError

from shunter.controller.injector.mounts import InjectionError, choose_mounts, named_gateways, named_workflows
from shunter.controller.injector.sidecar import Object, Settings, build_sidecar, with_recording
from shunter.runtime.kube.client import Kube, KubeError
from shunter.runtime.kube.kinds import Kind
from shunter.spec.kinds.backend import ModelBackendSpec
from shunter.spec.kinds.base import ApiModel
from shunter.spec.kinds.registry import BACKENDS, WORKFLOWS
from shunter.spec.kinds.workflow import AgentWorkflowSpec

log = logging.getLogger(__name__)

Spec = TypeVar("Spec", bound=ApiModel)

# The API server's own limit on an object is 3 MiB.
_MAX_REVIEW_BYTES = 8 * 2**20


def webhook_app(kube: Kube, settings: Settings) -> web.Application:
    async def inject(request: web.Request) -> web.Response:
        try:
            review = orjson.loads(await request.read())["request"]
            uid, namespace, pod = review["uid"], review["namespace"], review["object"]
        except (ValueError, KeyError, TypeError):
            raise web.HTTPBadRequest(text="expected an AdmissionReview of a pod") from None
        try:
            verdict = await _admit(kube, settings, namespace, pod)
        except InjectionError as error:
            verdict = {"allowed": False, "status": {"code": 400, "message": str(error)}}
        except KubeError as error:
            # Not a refusal: an HTTP error leaves the decision to the webhook's failurePolicy.
            log.warning("cannot list the workflows of %s: %s", namespace, error)
            raise web.HTTPServiceUnavailable(text=f"cannot list workflows: {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            log.warning("cannot read the pod in a review", exc_info=True)
            raise web.HTTPBadRequest(text="expected an AdmissionReview of a pod") from None
        response = {"uid": uid, **verdict}
        return web.json_response(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )

    app = web.Application(client_max_size=_MAX_REVIEW_BYTES)
    app.router.add_post("/inject", inject)
    return app


async def _admit(kube: Kube, settings: Settings, namespace: str, pod: Object) -> Object:
    annotations = pod["metadata"].get("annotations") or {}
    named, settings = named_workflows(annotations), with_recording(settings, annotations)
    # Read afresh, not from a cache, so that a pod sees the workflows that were applied just before it.
    (workflows, bad_workflows), (backends, bad_backends) = await asyncio.gather(
        _specs(kube, WORKFLOWS, AgentWorkflowSpec, namespace),
        _specs(kube, BACKENDS, ModelBackendSpec, namespace),
    )
    mounts = choose_mounts(named, workflows, backends, namespace, named_gateways(annotations))
    spec = pod["spec"]
    init_containers, volumes = list(spec.get("initContainers") or ()), list(spec.get("volumes") or ())
    build_sidecar(spec, mounts, settings).add_to(init_containers, volumes)
    patch = [
        {"op": "add", "path": "/spec/initContainers", "value": init_containers},
        {"op": "add", "path": "/spec/volumes", "value": volumes},
    ]
    return {
        "allowed": True,
        "patchType": "JSONPatch",
        "patch": base64.b64encode(orjson.dumps(patch)).decode(),
        "warnings": [f"shunter: {text}" for text in (*bad_workflows, *bad_backends, *mounts.warnings)],
    }


async def _specs(
    kube: Kube, kind: Kind, model: type[Spec], namespace: str
) -> tuple[dict[str, Spec], list[str]]:
    """Specs by name, and a warning for each that we cannot read: one such object must not block pods."""
    specs, warnings = {}, []
    for item in (await kube.list(kind, namespace)).items:
        name = item["metadata"]["name"]
        try:
            specs[name] = model.model_validate(item.get("spec"))
        except ValidationError:
            warnings.append(f'ignored the invalid {item["kind"]} "{name}"; see its status')
    return specs, warnings
