"""The sidecar for a pod, as a pure function. The application's own containers are never changed."""

from collections.abc import Mapping, MutableSequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from shunter.controller.injector.mounts import InjectionError, Mounts
from shunter.controller.injector.recording import recording_variables
from shunter.spec.formats import delivery

Object = dict[str, Any]

CONTAINER = "shunter"

_PROBE_PORT_NAME = "shunter-metrics"
_IMAGE_USER = 65532
_BUNDLES, _SECRETS, _TOKEN, _STATE = (f"shunter-{name}" for name in ("bundles", "secrets", "token", "state"))

_MESH_PROXIES = ("istio-proxy", "linkerd-proxy")
# It imports next to nothing, since it runs every few seconds.
_ASK = (
    "import socket, sys; s = socket.create_connection(('127.0.0.1', int(sys.argv[1])), 5); "
    "s.sendall(f'GET {sys.argv[2]} HTTP/1.0\\r\\n\\r\\n'.encode()); "
    "sys.exit(s.makefile('rb').read().split()[1:2] != [b'200'])"
)

DEFAULT_RESOURCES: Object = {"requests": {"cpu": "50m", "memory": "96Mi"}, "limits": {"memory": "512Mi"}}


@dataclass(frozen=True)
class Settings:
    """What is the same for every pod."""

    image: str
    controller_url: str | None = None
    collector_url: str | None = None
    image_pull_policy: str | None = None
    log_level: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    resources: Object = field(default_factory=lambda: DEFAULT_RESOURCES)


@dataclass(frozen=True)
class Sidecar:
    container: Object
    volumes: list[Object]

    def add_to(self, init_containers: MutableSequence[Any], volumes: MutableSequence[Any]) -> None:
        """Replaces an earlier sidecar where it stands. A new one goes first, for init containers to use."""
        _put(init_containers, self.container, default_index=0)
        for volume in self.volumes:
            _put(volumes, volume, default_index=len(volumes))


def _put(items: MutableSequence[Any], item: Object, default_index: int) -> None:
    names = [existing.get("name") for existing in items]
    if item["name"] in names:
        items[names.index(item["name"])] = item
    else:
        items.insert(default_index, item)


def with_recording(settings: Settings, annotations: Mapping[str, object]) -> Settings:
    recording = recording_variables(annotations, collected=bool(settings.collector_url))
    return replace(settings, env={**settings.env, **recording})


def build_sidecar(pod_spec: Mapping[str, Any], mounts: Mounts, settings: Settings) -> Sidecar:
    _check_fit(pod_spec)
    return Sidecar(_container(pod_spec, mounts, settings), _volumes(mounts))


def _check_fit(pod_spec: Mapping[str, Any]) -> None:
    if pod_spec.get("hostNetwork"):
        raise InjectionError(
            "a hostNetwork pod cannot have the sidecar: it trusts whoever reaches its loopback address,"
            " which would be the node's"
        )
    ours = {_BUNDLES, _SECRETS, _TOKEN, _STATE}
    others = [init for init in pod_spec.get("initContainers") or () if not _is_sidecar(init)]
    for container in (*others, *(pod_spec.get("containers") or ())):
        name = container.get("name")
        if name == CONTAINER:
            raise InjectionError(f'the container name "{CONTAINER}" is the sidecar\'s; rename yours')
        if taken := ours & _mounted(container):
            raise InjectionError(
                f'container "{name}" mounts "{min(taken)}", a volume name that the sidecar needs'
            )
        for port in container.get("ports") or ():
            number = port.get("containerPort")
            if number in (delivery.ROUTER_PORT, delivery.PROBE_PORT) and port.get("protocol", "TCP") == "TCP":
                raise InjectionError(f'container "{name}" uses port {number}, which the sidecar needs')


def _mounted(container: Mapping[str, Any]) -> set[str]:
    return {mount.get("name") for mount in container.get("volumeMounts") or ()}


def _is_sidecar(container: Mapping[str, Any]) -> bool:
    return container.get("name") == CONTAINER and _BUNDLES in _mounted(container)


def _container(pod_spec: Mapping[str, Any], mounts: Mounts, settings: Settings) -> Object:
    env = {
        **settings.env,
        "SHUNTER_CONTROLLER_URL": settings.controller_url,
        "SHUNTER_COLLECTOR_URL": settings.collector_url,
        "SHUNTER_WORKFLOWS": ",".join(mounts.workflows) if mounts.named else None,
        "SHUNTER_LOG_LEVEL": settings.log_level,
    }
    container = {
        "name": CONTAINER,
        "image": settings.image,
        "imagePullPolicy": settings.image_pull_policy,
        "args": ["router"],
        "restartPolicy": "Always",
        "env": [{"name": name, "value": value} for name, value in env.items() if value],
        "ports": [{"name": _PROBE_PORT_NAME, "containerPort": delivery.PROBE_PORT}],
        "resources": deepcopy(settings.resources),
        "securityContext": _security_context(pod_spec.get("securityContext") or {}),
        # The application starts once this passes. With no readiness probe, we never take it out of service.
        "startupProbe": _probe(pod_spec, "/readyz", period=1, timeout=2, failures=300),
        "livenessProbe": _probe(pod_spec, "/healthz", period=10, timeout=5, failures=6),
        "volumeMounts": [
            {"name": _BUNDLES, "mountPath": str(delivery.BUNDLES_DIR), "readOnly": True},
            {"name": _SECRETS, "mountPath": str(delivery.SECRETS_DIR), "readOnly": True},
            {"name": _TOKEN, "mountPath": str(delivery.TOKEN_FILE.parent), "readOnly": True},
            {"name": _STATE, "mountPath": str(delivery.STATE_DIR)},
        ],
    }
    return {key: value for key, value in container.items() if value}


def _probe(pod_spec: Mapping[str, Any], path: str, *, period: int, timeout: int, failures: int) -> Object:
    """A mesh whose proxy is already there will not rewrite our probes, and may refuse the kubelet's."""
    action: Object = {"httpGet": {"path": path, "port": delivery.PROBE_PORT}}
    containers = (*(pod_spec.get("initContainers") or ()), *(pod_spec.get("containers") or ()))
    if any(container.get("name") in _MESH_PROXIES for container in containers):
        action = {"exec": {"command": ["python", "-I", "-S", "-c", _ASK, str(delivery.PROBE_PORT), path]}}
    return {
        **action,
        "periodSeconds": period,
        "timeoutSeconds": timeout,
        "failureThreshold": failures,
    }


def _security_context(pod_context: Mapping[str, Any]) -> Object:
    """Inherits the pod's user, which OpenShift assigns, and its seccomp profile, unless either is unsafe."""
    context: Object = {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    if pod_context.get("runAsUser") == 0:
        context["runAsUser"] = _IMAGE_USER
    if (pod_context.get("seccompProfile") or {}).get("type") != "Localhost":
        context["seccompProfile"] = {"type": "RuntimeDefault"}
    return context


def _volumes(mounts: Mounts) -> list[Object]:
    bundles = [
        _source("configMap", name, {delivery.BUNDLE_KEY: f"{name}.json"})
        for name in map(delivery.config_map_name, mounts.workflows)
    ]
    secrets = [
        _source("secret", name, {ref.key: f"{name}/{ref.key}" for ref in refs})
        for name, refs in groupby(mounts.secrets, key=lambda ref: ref.name)
    ]
    secrets += [
        _token(delivery.gateway_audience(owner), f"{delivery.GATEWAY_TOKENS}/{owner}")
        for owner in mounts.gateways
    ]
    return [
        {"name": _BUNDLES, "projected": {"sources": bundles}},
        {"name": _SECRETS, "projected": {"sources": secrets}},
        {
            "name": _TOKEN,
            "projected": {"sources": [_token(delivery.TOKEN_AUDIENCE, delivery.TOKEN_FILE.name)]},
        },
        {"name": _STATE, "emptyDir": {"sizeLimit": "256Mi"}},
    ]


def _token(audience: str, path: str) -> Object:
    return {"serviceAccountToken": {"audience": audience, "expirationSeconds": 3600, "path": path}}


def _source(kind: str, name: str, paths: Mapping[str, str]) -> Object:
    """Optional, so that the pod starts without the object and the files appear when it does."""
    items = [{"key": key, "path": path} for key, path in paths.items()]
    return {kind: {"name": name, "optional": True, "items": items}}
